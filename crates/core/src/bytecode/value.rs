//! The values of the executor. Objects live in flat tables and refer to each other by index, so
//! nothing is dropped recursively.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::code::Code;
use super::decode::Reading;
use super::instruction::{Block, Collection};
use super::types::Type;
use crate::pickle::Id;
use crate::schedule::{Number, Table, Term};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    /// An unbound variable, an argument that is left out, or the placeholder beside a callable.
    Null,
    None,
    Number(Number),
    /// A number that depends on progress.
    Symbol(Term),
    /// A function or class of the library, by its name in the table of signatures.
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

    pub fn as_constant(self) -> Option<Number> {
        if let Self::Number(number) = self {
            Some(number)
        } else {
            None
        }
    }

    /// `None` for an argument that is left out.
    pub fn if_given(self) -> Option<Self> {
        if self == Self::Null { None } else { Some(self) }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Number(_) | Self::Symbol(_))
    }
}

pub(super) type Fields = Vec<(Rc<str>, Value)>;

pub(super) fn field(fields: &Fields, name: &str) -> Option<Value> {
    fields
        .iter()
        .rev()
        .find(|(key, _)| **key == *name)
        .map(|(_, value)| *value)
}

#[derive(Clone, Default)]
pub(super) struct Arguments {
    pub positional: Vec<Value>,
    pub keywords: Fields,
}

impl Arguments {
    /// Takes a keyword argument out.
    pub fn take(&mut self, name: &str) -> Option<Value> {
        let position = self.keywords.iter().position(|(key, _)| **key == *name)?;
        Some(self.keywords.remove(position).1)
    }

    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.positional
            .iter()
            .copied()
            .chain(self.keywords.iter().map(|(_, value)| *value))
    }
}

impl<const N: usize> From<[Value; N]> for Arguments {
    fn from(positional: [Value; N]) -> Self {
        Self {
            positional: positional.into(),
            keywords: Vec::new(),
        }
    }
}

#[derive(Clone)]
pub(super) enum Object {
    Str(Rc<str>),
    /// A formatted string or an exception, which may be printed or raised and nothing else.
    Opaque,
    /// A dict's items are its keys and values in turn.
    Items(Collection, Vec<Value>),
    /// The keys, values or items of a dict, which follow its changes.
    View(Value, ViewOf),
    Array(Array),
    Range([i128; 3]),
    Slice([Value; 3]),
    Cell(Value),
    Code(Id),
    Function(Function),
    Partial(Value, Arguments),
    /// `partial(numpy.interp, xp=..., fp=...)`, as the SB3 part writes it. It may be far too long
    /// to take number by number.
    Table(Arc<Table>),
    /// Functions that are applied in turn, as the SB3 part writes a table that gives Python's
    /// float.
    Composition(Vec<Value>),
    /// `operator.itemgetter(key)`
    ItemGetter(Value),
    /// An attribute that the pickle names with `getattr`, such as a bound method.
    Attribute(Value, Rc<str>),
    /// A class of the library, and one of its methods.
    ReadyMadeMethod(&'static str, Rc<str>),
    Class(Class),
    /// The third part holds the items of a named tuple.
    Instance(Value, Fields, Option<Vec<Value>>),
    /// A member of an `Enum`: its class, name and value.
    Member(Id, Rc<str>, Value),
    /// `staticmethod`, `classmethod` or `property` around a function.
    Descriptor(crate::pickle::names::Code, Value),
    /// `super()`: a class, and an instance.
    Super(Value, Value),
    Module(Rc<str>),
    /// An activation that the function has built, as the data that builds it again.
    Activation(crate::model::Value),
    Iterator(Iter),
    Torch(super::torch::Item),
    /// Something outside the file and the library, by its name. Any use of it is refused.
    Foreign(Rc<str>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ViewOf {
    Keys,
    Values,
    Items,
}

/// A numpy array of up to two axes. Its items are numbers of type `dtype`, row by row, and as many
/// as `shape` says.
#[derive(Clone)]
pub(super) struct Array {
    pub dtype: Type,
    pub shape: Vec<usize>,
    pub items: Vec<Value>,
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
    /// `len` is the collection's length at the start.
    Over {
        collection: Value,
        position: usize,
        len: usize,
    },
    /// A sequence, and how many of its items are left.
    Reversed(Value, usize),
    Count(Value, Value),
    Zip(Vec<Value>),
    Map(Value, Vec<Value>),
    Filter(Value, Value),
    /// A test, and an iterator.
    While(Value, Value),
    /// An iterator, and the total so far.
    Accumulate(Value, Option<Value>),
    /// An iterator, and its last item.
    Pairwise(Value, Option<Value>),
    Chain(VecDeque<Value>),
    Generator(Box<Frame>),
    Running,
    Ended,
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
    /// The open blocks of 3.10 and older, each with the stack's depth at its start.
    pub blocks: Vec<(Block, usize)>,
    pub next: usize,
}
