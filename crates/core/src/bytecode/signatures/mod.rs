//! The names outside a file that a schedule may use. Each is a constant or a pure function, which
//! is implemented in `bytecode` and never imported.

mod kind;
pub(crate) mod signature;

pub(crate) use kind::Kind;

use std::f64::consts;

/// The classes that a schedule can only test for or inherit from. What it can call is in the table
/// of signatures.
const CLASSES: [&str; 10] = [
    "object",
    "abc.ABC",
    "numbers.Number",
    "numbers.Real",
    "np.ndarray",
    "np.generic",
    "np.floating",
    "np.integer",
    "np.bool_",
    "typing.NamedTuple",
];

/// The modules that every Python with SB3 has, and what the table of signatures puts before their
/// names.
const MODULES: [(&str, &str); 14] = [
    ("builtins", ""),
    ("abc", "abc."),
    ("bisect", "bisect."),
    ("functools", "functools."),
    ("itertools", "itertools."),
    ("logging", "logging."),
    ("math", "math."),
    ("numbers", "numbers."),
    ("numpy", "np."),
    ("operator", "operator."),
    ("sys.float_info", "sys.float_info."),
    ("typing", "typing."),
    ("warnings", "warnings."),
    ("stable_baselines3.common.utils", "sb3."),
];

/// What a name of the library stands for.
pub(crate) enum Member {
    None,
    Bool(bool),
    Float(f64),
    /// A function or a class, by its name in the table of signatures.
    Callable(&'static str),
}

pub(crate) fn lookup(module: &str, name: &str) -> Option<Member> {
    let module = match module {
        "_operator" | "_bisect" | "_functools" | "_warnings" => &module[1..],
        "numpy.core._multiarray_umath" | "numpy._core._multiarray_umath" => "numpy",
        other => other,
    };
    let prefix = if module == "rl_zoo3.utils" {
        "rl_zoo3."
    } else {
        MODULES.iter().find(|(known, _)| *known == module)?.1
    };
    // A dotted name would reach the table's methods.
    if name.contains('.') {
        return None;
    }
    let full_name = format!("{prefix}{name}");
    Some(match full_name.as_str() {
        "None" => Member::None,
        "True" | "False" => Member::Bool(name == "True"),
        "math.pi" | "np.pi" => Member::Float(consts::PI),
        "math.e" | "np.e" => Member::Float(consts::E),
        "math.inf" | "np.inf" => Member::Float(f64::INFINITY),
        "math.nan" | "np.nan" => Member::Float(f64::NAN),
        "math.tau" => Member::Float(consts::TAU),
        "sys.float_info.epsilon" => Member::Float(f64::EPSILON),
        "sys.float_info.min" => Member::Float(f64::MIN_POSITIVE),
        "sys.float_info.max" => Member::Float(f64::MAX),
        "np.float" => Member::Callable("float"),
        "np.bool" => Member::Callable("np.bool_"),
        "np.int" => Member::Callable("int"),
        other => Member::Callable(
            signature::listed(other)
                .or_else(|| CLASSES.into_iter().find(|&class| class == other))?,
        ),
    })
}

/// Whether importing `module` cannot fail.
pub(crate) fn is_always_there(module: &str) -> bool {
    module == "sys" || MODULES.iter().any(|(known, _)| *known == module)
}

/// Whether every version of `module` has `name`.
pub(crate) fn always_has(module: &str, name: &str) -> bool {
    match lookup(module, name) {
        Some(_) if module == "numpy" && matches!(name, "float" | "int" | "bool") => false,
        Some(Member::Callable(function)) => !signature::depends_on_version(function),
        Some(_) => true,
        None => (module, name) == ("sys", "float_info"),
    }
}
