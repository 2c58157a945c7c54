//! Prints a record as the Python expression that `parse` reads back.

use std::fmt;

use super::{Formula, Node, Number, Op, Record, Schedule, Table};
use crate::text::python_float;

/// How tightly an expression binds, as in Python.
pub(super) mod binds {
    pub const IF: u8 = 0;
    pub const NOT: u8 = 3;
    pub const COMPARISON: u8 = 4;
    pub const SIGN: u8 = 11;
    pub const POWER: u8 = 12;
    pub const ATOM: u8 = 13;
}

/// Longer symbols come first, so that a parser can take the first match.
pub(super) const INFIX: &[(Op, &str, u8)] = &[
    (Op::Pow, "**", binds::POWER),
    (Op::FloorDiv, "//", 10),
    (Op::ShiftLeft, "<<", 8),
    (Op::ShiftRight, ">>", 8),
    (Op::Le, "<=", binds::COMPARISON),
    (Op::Ge, ">=", binds::COMPARISON),
    (Op::Eq, "==", binds::COMPARISON),
    (Op::Ne, "!=", binds::COMPARISON),
    (Op::Lt, "<", binds::COMPARISON),
    (Op::Gt, ">", binds::COMPARISON),
    (Op::Mul, "*", 10),
    (Op::Div, "/", 10),
    (Op::Mod, "%", 10),
    (Op::Add, "+", 9),
    (Op::Sub, "-", 9),
    (Op::BitAnd, "&", 7),
    (Op::BitXor, "^", 6),
    (Op::BitOr, "|", 5),
    (Op::And, "and", 2),
    (Op::Or, "or", 1),
];

/// A part that is used twice and is longer than this gets a name, so the text grows as the nodes
/// do.
const LONGEST_REPEAT: usize = 24;
/// So does a part nested deeper than this, which keeps the text within the parser's depth.
const DEEPEST: usize = 16;

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Record::Constant(value) => f.write_str(&python_float(*value)),
            Record::Linear { start, end: 0.0 } => write!(f, "{} * p", python_float(*start)),
            Record::Linear { start: 0.0, end } => write!(f, "{} * (1 - p)", python_float(*end)),
            Record::Linear { start, end } => write!(
                f,
                "{} * p + {} * (1 - p)",
                python_float(*start),
                python_float(*end)
            ),
            Record::Table(table) => f.write_str(&interp("p", table)),
            Record::Formula(formula) => write_formula(f, formula),
        }
    }
}

#[derive(Clone, Default)]
struct Text {
    text: String,
    binds: u8,
    depth: usize,
}

impl Text {
    fn binding(self, at_least: u8) -> String {
        if self.binds >= at_least {
            self.text
        } else {
            format!("({})", self.text)
        }
    }
}

fn write_formula(f: &mut fmt::Formatter<'_>, formula: &Formula) -> fmt::Result {
    let nodes = formula.nodes();
    let mut uses = vec![0; nodes.len()];
    for &operand in nodes.iter().flat_map(Node::operands) {
        uses[operand] += 1;
    }
    let mut texts = Vec::<Text>::new();
    let mut names = 0;
    for (node, &used) in nodes.iter().zip(&uses) {
        let take = |&operand: &usize| match uses[operand] {
            1 => std::mem::take(&mut texts[operand]),
            _ => texts[operand].clone(),
        };
        let mut text = expression(node, node.operands().iter().map(take).collect());
        let repeated = used > 1 && text.text.len() > LONGEST_REPEAT && !node.operands().is_empty();
        if repeated || (used > 0 && text.depth > DEEPEST) {
            names += 1;
            write!(f, "t{names} = {}; ", text.text)?;
            text = Text {
                text: format!("t{names}"),
                binds: binds::ATOM,
                depth: 0,
            };
        }
        texts.push(text);
    }
    texts
        .last()
        .map_or(Ok(()), |result| f.write_str(&result.text))
}

fn expression(node: &Node, operands: Vec<Text>) -> Text {
    let depth = operands
        .iter()
        .map(|operand| operand.depth + 1)
        .max()
        .unwrap_or(0);
    let mut operands = operands.into_iter();
    let mut next = |at_least| operands.next().unwrap_or_default().binding(at_least);
    let (text, binds) = match node {
        Node::Progress => ("p".to_owned(), binds::ATOM),
        Node::Constant(number) => {
            let text = constant(*number);
            let binds = if text.starts_with('-') {
                binds::SIGN
            } else {
                binds::ATOM
            };
            (text, binds)
        }
        Node::Interp(_, table) => (interp(&next(binds::IF), table), binds::ATOM),
        Node::Apply(Op::If, _) => {
            let test = next(binds::IF + 1);
            let then = next(binds::IF + 1);
            (
                format!("{then} if {test} else {}", next(binds::IF)),
                binds::IF,
            )
        }
        Node::Apply(Op::Not, _) => (format!("not {}", next(binds::NOT)), binds::NOT),
        Node::Apply(Op::Neg, _) => (format!("-{}", next(binds::SIGN)), binds::SIGN),
        Node::Apply(Op::Undefined, _) => ("undefined".to_owned(), binds::ATOM),
        Node::Apply(Op::Pick, args) => {
            let index = next(binds::IF);
            let items: Vec<_> = args[1..].iter().map(|_| next(binds::IF)).collect();
            (format!("[{}][{index}]", items.join(", ")), binds::ATOM)
        }
        Node::Apply(op, args) => match INFIX.iter().find(|(infix, ..)| infix == op) {
            Some(&(_, symbol, level)) => {
                let (left, right) = match level {
                    binds::POWER => (binds::ATOM, binds::SIGN),
                    binds::COMPARISON => (level + 1, level + 1),
                    _ => (level, level + 1),
                };
                (format!("{} {symbol} {}", next(left), next(right)), level)
            }
            None => {
                let args: Vec<_> = args.iter().map(|_| next(binds::IF)).collect();
                (format!("{}({})", op.name(), args.join(", ")), binds::ATOM)
            }
        },
    };
    Text { text, binds, depth }
}

fn interp(x: &str, table: &Table) -> String {
    format!(
        "np.interp({x}, [{}], [{}])",
        float_list(table.knots()),
        float_list(table.values())
    )
}

fn float_list(numbers: &[f64]) -> String {
    numbers
        .iter()
        .copied()
        .map(python_float)
        .collect::<Vec<_>>()
        .join(", ")
}

fn constant(number: Number) -> String {
    let (cast, plain) = number.as_cast();
    let text = match plain {
        Number::Bool(value) => if value { "True" } else { "False" }.to_owned(),
        Number::Int(value) => value.to_string(),
        _ if plain.real() == std::f64::consts::PI => "pi".to_owned(),
        _ => python_float(plain.real()),
    };
    cast.map_or_else(|| text.clone(), |cast| format!("{}({text})", cast.name()))
}

impl Number {
    /// A numpy scalar as a conversion of a Python number; a Python number as itself.
    pub(crate) fn as_cast(self) -> (Option<Op>, Self) {
        let single = |value: f32| {
            let short = value
                .to_string()
                .parse::<f64>()
                .ok()
                .filter(|&short| short as f32 == value);
            Self::Float(short.unwrap_or(value.into()))
        };
        match self {
            Self::NpBool(value) => (Some(Op::ToNpBool), Self::Bool(value)),
            Self::NpInt(value) => (Some(Op::ToNpInt), Self::Int(value.into())),
            Self::Np64(value) => (Some(Op::ToNp64), Self::Float(value)),
            Self::Np32(value) => (Some(Op::ToNp32), single(value)),
            Self::Np32V1(value) => (Some(Op::ToNp32V1), single(value)),
            plain => (None, plain),
        }
    }
}
