//! The types of Python's and numpy's numbers, and sets of them.

use Type::{Bool, Float, Int, Np32, Np32V1, Np64, NpBool, NpInt};

use crate::schedule::{Number, Op};

/// The variants of [`Number`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Bool,
    Int,
    Float,
    NpBool,
    NpInt,
    Np64,
    Np32,
    Np32V1,
}

impl Type {
    pub fn of(number: Number) -> Self {
        match number {
            Number::Bool(_) => Bool,
            Number::Int(_) => Int,
            Number::Float(_) => Float,
            Number::NpBool(_) => NpBool,
            Number::NpInt(_) => NpInt,
            Number::Np64(_) => Np64,
            Number::Np32(_) => Np32,
            Number::Np32V1(_) => Np32V1,
        }
    }

    pub fn one(self) -> Number {
        match self {
            Bool => Number::Bool(true),
            Int => Number::Int(1),
            Float => Number::Float(1.0),
            NpBool => Number::NpBool(true),
            NpInt => Number::NpInt(1),
            Np64 => Number::Np64(1.0),
            Np32 => Number::Np32(1.0),
            Np32V1 => Number::Np32V1(1.0),
        }
    }

    /// The operation that converts to this type.
    pub fn conversion(self) -> Op {
        match self {
            Bool => Op::ToBool,
            Int => Op::ToInt,
            Float => Op::ToFloat,
            NpBool => Op::ToNpBool,
            NpInt => Op::ToNpInt,
            Np64 => Op::ToNp64,
            Np32 => Op::ToNp32,
            Np32V1 => Op::ToNp32V1,
        }
    }

    pub fn is_numpy(self) -> bool {
        self.one().is_numpy()
    }

    pub fn is_single(self) -> bool {
        self.one().is_single()
    }

    pub fn is_bool(self) -> bool {
        self.one().is_bool()
    }

    /// A boolean or an integer.
    pub fn is_whole(self) -> bool {
        self.one().integer().is_some()
    }

    /// Whether every version of Python and numpy takes it as an index.
    pub fn is_index(self) -> bool {
        matches!(self, Bool | Int | NpInt)
    }
}

/// A set of types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Types(u8);

impl From<Type> for Types {
    fn from(only: Type) -> Self {
        Self(1 << only as u8)
    }
}

impl FromIterator<Types> for Types {
    fn from_iter<I: IntoIterator<Item = Types>>(sets: I) -> Self {
        sets.into_iter().fold(Self::default(), Self::union)
    }
}

impl Types {
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = Type> {
        [Bool, Int, Float, NpBool, NpInt, Np64, Np32, Np32V1]
            .into_iter()
            .filter(move |&member| self.has(member))
    }

    pub fn has(self, member: Type) -> bool {
        self.0 & Self::from(member).0 != 0
    }

    pub fn any(self, test: impl Fn(Type) -> bool) -> bool {
        self.iter().any(test)
    }

    pub fn all(self, test: impl Fn(Type) -> bool) -> bool {
        self.iter().all(test)
    }

    pub fn only(self) -> Option<Type> {
        self.iter().find(|&member| self == member.into())
    }
}
