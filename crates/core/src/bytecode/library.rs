//! What the names of the library mean to the executor, and why others are refused.

use super::value::Value;
use crate::bytecode::signatures;
use crate::bytecode::signatures::Member;
use crate::schedule::{Function, Op};

pub(super) fn lookup(module: &str, name: &str) -> Option<Value> {
    Some(match signatures::lookup(module, name)? {
        Member::None => Value::None,
        Member::Bool(flag) => Value::bool(flag),
        Member::Float(number) => Value::float(number),
        Member::Callable(name) => Value::Native(name),
    })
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
pub(super) fn why_not(name: &str, is_network: bool) -> String {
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
    } else if is_network && has(&WELL_KNOWN) {
        "which is not among the functions and layers that we know"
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
