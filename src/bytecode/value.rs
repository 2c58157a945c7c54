//! The values of the executor. Objects live in flat tables and refer to each other by index, so nothing is dropped recursively.

use std::rc::Rc;
use std::sync::Arc;

use super::code::Code;
use super::decode::Reading;
use super::instruction::Collection;
use crate::pickle::Id;
use crate::schedule::{Number, Op, Table, Term};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    /// An unbound variable, or the placeholder beside a callable.
    Null,
    None,
    Number(Number),
    /// A number that depends on progress.
    Symbol(Term),
    /// A function of numbers, such as `math.cos`.
    Op(Op),
    /// Any other function or class of the library, by its short name.
    Native(&'static str),
    /// An object from the pickle. It never changes.
    Saved(Id),
    /// An object made during this call.
    Fresh(usize),
}

impl Value {
    pub fn bool(value: bool) -> Self {
        Self::Number(Number::Bool(value))
    }

    pub fn int(value: impl TryInto<i128>) -> Self {
        Self::Number(Number::Int(value.try_into().unwrap_or_default()))
    }

    pub fn float(value: f64) -> Self {
        Self::Number(Number::Float(value))
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Number(_) | Self::Symbol(_))
    }
}

pub(super) type Fields = Vec<(Rc<str>, Value)>;

pub(super) fn field(fields: &Fields, name: &str) -> Option<Value> {
    fields.iter().rev().find(|(key, _)| **key == *name).map(|(_, value)| *value)
}

#[derive(Clone, Default)]
pub(super) struct Arguments {
    pub positional: Vec<Value>,
    pub keywords: Fields,
}

impl<const N: usize> From<[Value; N]> for Arguments {
    fn from(positional: [Value; N]) -> Self {
        Self { positional: positional.into(), keywords: Vec::new() }
    }
}

#[derive(Clone)]
pub(super) enum Object {
    Str(Rc<str>),
    /// A formatted string or an exception, which may be printed or raised and nothing else.
    Opaque,
    /// A dict's items are its keys and values in turn.
    Items(Collection, Vec<Value>),
    /// A numpy array. Its items are numbers, or rows.
    Array(Vec<Value>),
    Range([i128; 3]),
    Slice([Value; 3]),
    Cell(Value),
    Code(Id),
    Function(Function),
    Partial(Value, Arguments),
    /// `partial(numpy.interp, xp=..., fp=...)`, as the SB3 view writes it. It may be far too long to take number by number.
    Table(Arc<Table>),
    /// A method of a builtin type, bound to its object.
    Method(Value, Rc<str>),
    Class(Class),
    /// The third part holds the items of a named tuple.
    Instance(Value, Fields, Option<Vec<Value>>),
    /// A member of an `Enum`: its class, name and value.
    Member(Id, Rc<str>, Value),
    /// `staticmethod`, `classmethod` or `property` around a function.
    Descriptor(crate::names::Code, Value),
    /// `super()`: a class, and an instance.
    Super(Value, Value),
    Module(Rc<str>),
    Iterator(Iter),
    /// Something outside the file and the library, by its name. Any use of it is refused.
    Foreign(Rc<str>),
}

#[derive(Clone)]
pub(super) struct Function {
    pub code: Id,
    /// Dicts of the pickle, searched in order.
    pub globals: [Option<Id>; 2],
    /// Each is `None`, or the tuple or dict that Python would hold.
    pub defaults: Value,
    pub keyword_defaults: Value,
    pub closure: Value,
}

#[derive(Clone)]
pub(super) struct Class {
    pub name: Rc<str>,
    pub bases: Vec<Value>,
    pub fields: Fields,
}

#[derive(Clone)]
pub(super) enum Iter {
    /// A sequence, and the next position in it.
    Over(Value, usize),
    Count(Value, Value),
    Zip(Vec<Value>),
    Map(Value, Vec<Value>),
    Filter(Value, Value),
    /// A test, and an iterator until that has failed.
    While(Value, Option<Value>),
    /// Empty while it runs, and once it has ended.
    Generator(Option<Box<Frame>>),
}

pub(super) struct Program {
    pub code: Code,
    pub readings: Vec<Reading>,
}

#[derive(Clone)]
pub(super) struct Frame {
    pub program: Rc<Program>,
    pub reading: usize,
    pub globals: [Option<Id>; 2],
    pub slots: Vec<Value>,
    pub stack: Vec<Value>,
    /// Open blocks of 3.10 and older: a loop's end or else a `try`, with the stack's depth at its start.
    pub blocks: Vec<(Option<usize>, usize)>,
    pub next: usize,
}
