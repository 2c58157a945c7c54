//! The names outside a file that a schedule may use. Each is a pure function, implemented here and never imported.

use std::f64::consts;

use super::value::Value;
use crate::schedule::{Function, Op};

/// For each module, the functions and classes that `call_native` knows.
#[rustfmt::skip]
const NATIVES: &[(&str, &[&str])] = &[
    ("builtins", &[
        "min", "max", "sum", "len", "range", "enumerate", "zip", "reversed", "sorted", "list", "tuple", "dict", "set", "frozenset",
        "any", "all", "next", "iter", "map", "filter", "divmod", "isinstance", "callable", "getattr", "hasattr", "print", "slice",
        "super", "object", "float", "int", "bool", "str", "repr", "format", "type", "vars",
    ]),
    ("math", &[
        "math.log", "math.radians", "math.degrees", "math.isclose", "math.isnan", "math.isinf", "math.isfinite", "math.prod",
        "math.fsum", "math.factorial", "math.comb", "math.ldexp", "math.modf",
    ]),
    ("numpy", &[
        "np.interp", "np.where", "np.select", "np.array", "np.asarray", "np.linspace", "np.logspace", "np.arange",
        "np.searchsorted", "np.digitize", "np.sum", "np.count_nonzero", "np.prod", "np.mean", "np.min", "np.amin", "np.max",
        "np.amax", "np.any", "np.all", "np.argmax", "np.argmin", "np.cumsum", "np.dot", "np.polyval", "np.clip", "np.round",
        "np.round_", "np.around", "np.square", "np.float32", "np.radians", "np.deg2rad", "np.isclose", "np.isnan", "np.isfinite",
        "np.logical_and", "np.logical_or", "np.logical_not", "np.ndarray", "np.floating",
        "np.piecewise", "np.geomspace", "np.heaviside", "np.fmin", "np.fmax", "np.float_power", "np.isscalar", "np.finfo",
        "np.flip", "np.sort", "np.diff", "np.nonzero", "np.flatnonzero", "np.average",
    ]),
    ("bisect", &["bisect", "bisect_left", "bisect_right"]),
    ("functools", &["partial", "reduce"]),
    ("itertools", &["count", "accumulate", "chain", "pairwise", "takewhile"]),
    ("numbers", &["Number", "Real"]),
    ("sys.float_info", &[]),
    ("operator", &["itemgetter"]),
    ("warnings", &["warn"]),
    ("logging", &["getLogger", "debug", "info", "warning", "error"]),
    ("abc", &["ABC"]),
    ("stable_baselines3.common.utils", &[
        "FloatSchedule", "ConstantSchedule", "LinearSchedule", "get_linear_fn", "get_schedule_fn", "constant_fn",
    ]),
    ("rl_zoo3.utils", &["SimpleLinearSchedule", "linear_schedule"]),
];

const EXCEPTIONS: &[&str] = &[
    "Exception", "ValueError", "TypeError", "AssertionError", "RuntimeError", "NotImplementedError", "KeyError", "IndexError",
    "ZeroDivisionError", "ArithmeticError", "OverflowError", "AttributeError", "UserWarning",
];

/// The names that `operator` and numpy have for Python's operators.
const OPERATORS: &[(&str, &str, Op)] = &[
    ("add", "add", Op::Add),
    ("sub", "subtract", Op::Sub),
    ("mul", "multiply", Op::Mul),
    ("truediv", "divide", Op::Div),
    ("truediv", "true_divide", Op::Div),
    ("floordiv", "floor_divide", Op::FloorDiv),
    ("mod", "mod", Op::Mod),
    ("mod", "remainder", Op::Mod),
    ("neg", "negative", Op::Neg),
    ("abs", "abs", Op::Abs),
    ("abs", "absolute", Op::Abs),
    ("lt", "less", Op::Lt),
    ("le", "less_equal", Op::Le),
    ("gt", "greater", Op::Gt),
    ("ge", "greater_equal", Op::Ge),
    ("eq", "equal", Op::Eq),
    ("ne", "not_equal", Op::Ne),
];

pub(super) fn lookup(module: &str, name: &str) -> Option<Value> {
    let module = match module {
        "_operator" | "_bisect" | "_functools" | "_warnings" => &module[1..],
        "numpy.core._multiarray_umath" | "numpy._core._multiarray_umath" => "numpy",
        other => other,
    };
    let natives = NATIVES.iter().find(|(known, _)| *known == module)?.1;
    if let Some(native) = natives.iter().find(|native| native.rsplit('.').next() == Some(name)) {
        return Some(Value::Native(native));
    }
    Some(match (module, name) {
        ("builtins", "None") => Value::None,
        ("builtins", "True" | "False") => Value::bool(name == "True"),
        ("builtins" | "operator", "pow") => Value::Op(Op::Pow),
        ("builtins", "abs") => Value::Op(Op::Abs),
        ("builtins", "round") => Value::Op(Op::Round),
        ("builtins", _) if EXCEPTIONS.contains(&name) => Value::Native("exception"),
        ("math" | "numpy", "pi") => Value::float(consts::PI),
        ("math" | "numpy", "e") => Value::float(consts::E),
        ("math" | "numpy", "inf") => Value::float(f64::INFINITY),
        ("math" | "numpy", "nan") => Value::float(f64::NAN),
        ("sys.float_info", "epsilon") => Value::float(f64::EPSILON),
        ("sys.float_info", "min") => Value::float(f64::MIN_POSITIVE),
        ("sys.float_info", "max") => Value::float(f64::MAX),
        ("math", "tau") => Value::float(consts::TAU),
        ("math", _) => Value::Op(Op::Math(Function::named(name)?)),
        ("operator", _) => Value::Op(OPERATORS.iter().find(|(known, ..)| *known == name)?.2),
        ("numpy", "minimum") => Value::Op(Op::NpMin),
        ("numpy", "maximum") => Value::Op(Op::NpMax),
        ("numpy", "power" | "pow") => Value::Op(Op::NpPow),
        ("numpy", "float64" | "double" | "float_") => Value::Op(Op::ToNp64),
        ("numpy", "int64" | "int_") => Value::Op(Op::ToNpInt),
        ("numpy", "float") => Value::Native("float"),
        ("numpy", "int") => Value::Native("int"),
        ("numpy", _) => match OPERATORS.iter().find(|(_, known, _)| *known == name) {
            Some((_, native, _)) => Value::Native(native),
            None => Value::Op(Op::Numpy(Function::named(name)?)),
        },
        _ => return None,
    })
}

/// The operator behind one of numpy's names for it, such as `multiply`.
pub(super) fn numpy_operator(native: &str) -> Option<Op> {
    OPERATORS.iter().find(|(_, known, _)| *known == native).map(|(.., op)| *op)
}

/// The attributes of a ready-made schedule class, in the order of its constructor's arguments.
pub(super) fn schedule_fields(class: &str) -> Option<&'static [&'static str]> {
    Some(match class {
        "FloatSchedule" => &["value_schedule"],
        "ConstantSchedule" => &["val"],
        "LinearSchedule" => &["start", "end", "end_fraction"],
        "SimpleLinearSchedule" => &["initial_value"],
        _ => return None,
    })
}

/// Why a name outside the library is refused.
pub(super) fn why_not(name: &str) -> String {
    const WELL_KNOWN: [&str; 15] = [
        "builtins", "collections", "copy", "decimal", "fractions", "functools", "itertools", "math", "numpy", "operator", "os", "scipy",
        "statistics", "sys", "torch",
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
