//! The names outside a file that a schedule may use. Each is a pure function, implemented here and never imported.

use std::f64::consts;

use super::signature;
use super::value::Value;
use crate::schedule::{Function, Op};

/// The classes that a schedule can only test for or inherit from. What it can call is in the table of signatures.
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

/// The modules that every Python with SB3 has, and what the table of signatures puts before their names.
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

pub(super) fn lookup(module: &str, name: &str) -> Option<Value> {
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
        "None" => Value::None,
        "True" | "False" => Value::bool(name == "True"),
        "math.pi" | "np.pi" => Value::float(consts::PI),
        "math.e" | "np.e" => Value::float(consts::E),
        "math.inf" | "np.inf" => Value::float(f64::INFINITY),
        "math.nan" | "np.nan" => Value::float(f64::NAN),
        "math.tau" => Value::float(consts::TAU),
        "sys.float_info.epsilon" => Value::float(f64::EPSILON),
        "sys.float_info.min" => Value::float(f64::MIN_POSITIVE),
        "sys.float_info.max" => Value::float(f64::MAX),
        "np.float" => Value::Native("float"),
        "np.bool" => Value::Native("np.bool_"),
        "np.int" => Value::Native("int"),
        other => Value::Native(
            signature::listed(other)
                .or_else(|| CLASSES.into_iter().find(|&class| class == other))?,
        ),
    })
}

/// Whether importing `module` cannot fail.
pub(super) fn is_always_there(module: &str) -> bool {
    module == "sys" || MODULES.iter().any(|(known, _)| *known == module)
}

/// Whether every version of `module` has `name`.
pub(super) fn always_has(module: &str, name: &str) -> bool {
    match lookup(module, name) {
        Some(_) if module == "numpy" && matches!(name, "float" | "int" | "bool") => false,
        Some(Value::Native(function)) => !signature::depends_on_version(function),
        Some(_) => true,
        None => (module, name) == ("sys", "float_info"),
    }
}

/// The operation of a formula that the function `name` is, where it is one.
pub(super) fn operation(name: &str) -> Option<Op> {
    Some(match name {
        "operator.add" | "np.add" => Op::Add,
        "operator.sub" | "np.subtract" => Op::Sub,
        "operator.mul" | "np.multiply" => Op::Mul,
        "operator.truediv" | "np.divide" | "np.true_divide" => Op::Div,
        "operator.floordiv" | "np.floor_divide" => Op::FloorDiv,
        "operator.mod" | "np.mod" | "np.remainder" => Op::Mod,
        "operator.neg" | "np.negative" => Op::Neg,
        "operator.abs" | "abs" | "np.abs" | "np.absolute" => Op::Abs,
        "operator.lt" | "np.less" => Op::Lt,
        "operator.le" | "np.less_equal" => Op::Le,
        "operator.gt" | "np.greater" => Op::Gt,
        "operator.ge" | "np.greater_equal" => Op::Ge,
        "operator.eq" | "np.equal" => Op::Eq,
        "operator.ne" | "np.not_equal" => Op::Ne,
        "operator.pow" | "pow" => Op::Pow,
        "np.power" | "np.pow" => Op::NpPow,
        "np.minimum" => Op::NpMin,
        "np.maximum" => Op::NpMax,
        "bool" => Op::ToBool,
        _ => Op::Numpy(Function::named(name.strip_prefix("np.")?)?),
    })
}

/// The attributes of a ready-made schedule class, in the order of its constructor's arguments.
pub(super) fn schedule_fields(class: &str) -> Option<&'static [&'static str]> {
    Some(match class {
        "sb3.FloatSchedule" => &["value_schedule"],
        "sb3.ConstantSchedule" => &["val"],
        "sb3.LinearSchedule" => &["start", "end", "end_fraction"],
        "rl_zoo3.SimpleLinearSchedule" => &["initial_value"],
        _ => return None,
    })
}

/// Why a name outside the library is refused.
pub(super) fn why_not(name: &str) -> String {
    const WELL_KNOWN: [&str; 15] = [
        "builtins",
        "collections",
        "copy",
        "decimal",
        "fractions",
        "functools",
        "itertools",
        "math",
        "numpy",
        "operator",
        "os",
        "scipy",
        "statistics",
        "sys",
        "torch",
    ];
    let has = |parts: &[&str]| name.split('.').any(|part| parts.contains(&part));
    let why = if has(&["random", "_random", "secrets", "uuid", "rand", "randn"]) {
        "which is random"
    } else if has(&["time", "datetime", "timeit"]) {
        "which reads the clock"
    } else if has(&["environ", "getenv", "argv", "input"]) {
        "which reads the environment"
    } else if has(&["open", "io", "pathlib", "path", "load", "loadtxt"]) {
        "which reads files"
    } else if has(&WELL_KNOWN) || !name.contains('.') {
        "which is not among the pure functions that we know"
    } else {
        "which is not in the file"
    };
    format!("uses `{name}`, {why}")
}

/// The Python behind an opcode that is not modelled.
pub(super) fn statement(opcode: &str) -> String {
    let has = |part| opcode.contains(part);
    match () {
        () if has("WITHOUT_KEYS") => "`**` in a mapping pattern".to_owned(),
        () if has("WITH") || has("SPECIAL") => "a `with` statement".to_owned(),
        () if has("FINALLY") => "a `finally` clause".to_owned(),
        () if has("CLASS") => "a class definition".to_owned(),
        () => format!("`{opcode}`"),
    }
}
