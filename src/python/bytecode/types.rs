//! Proves the type of a number that depends on progress.
//!
//! A result's type follows from its operands' types, except where an operation returns one of them, as `max` does, and for a
//! power of integers. There the type differs with progress, and asking for it takes a path for each.

use Type::{Bool, Float, Int, Np32, Np32V1, Np64, NpBool, NpInt};

use super::machine::Machine;
use super::stop::{Flow, Stop};
use super::value::Value;
use crate::schedule::{Function, Node, Number, Op, Term};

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

    fn iter(self) -> impl Iterator<Item = Type> {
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

impl Machine<'_, '_> {
    /// Every type that `value` has at some progress. It takes no path.
    pub fn possible_types(&mut self, value: Value) -> Flow<Types> {
        let term = match value {
            Value::Number(number) => return Ok(Type::of(number).into()),
            other => self.term(other)?,
        };
        // A term refers only to earlier ones.
        while self.term_types.len() <= term {
            let types = self.infer(self.term_types.len());
            self.term_types.push(types);
        }
        Ok(self.term_types[term])
    }

    fn infer(&self, term: Term) -> Types {
        let (op, args) = match &self.paths.builder[term] {
            Node::Progress => return Float.into(),
            Node::Constant(number) => return Type::of(*number).into(),
            Node::Interp(..) => return Np64.into(),
            Node::Apply(op, args) => (*op, args),
        };
        let operands: Vec<Types> = args.iter().map(|&arg| self.term_types[arg]).collect();
        let result = result_types(op, &operands);
        if op == Op::Pow
            && result.has(Int)
            && self
                .paths
                .builder
                .as_constant(args[1])
                .is_none_or(|exponent| exponent.real() < 0.0)
        {
            return result.union(Float.into());
        }
        result
    }

    /// The type of `value` on this path.
    pub fn type_of(&mut self, value: Value) -> Flow<Type> {
        if let Some(only) = self.possible_types(value)?.only() {
            return Ok(only);
        }
        let term = self.term(value)?;
        let Node::Apply(op, args) = self.paths.builder[term].clone() else {
            return Err(Stop::Raises);
        };
        self.charge(args.len())?;
        let operands: Vec<Value> = args.iter().map(|&arg| self.value_of(arg)).collect();
        self.nested(|machine| machine.type_of_result(op, &operands))
    }

    fn type_of_result(&mut self, op: Op, operands: &[Value]) -> Flow<Type> {
        match (op, operands) {
            (Op::Min | Op::Max, &[first, second]) => {
                let beats = if op == Op::Min { Op::Lt } else { Op::Gt };
                let chosen = if self.test(beats, second, first)? {
                    second
                } else {
                    first
                };
                self.type_of(chosen)
            }
            (Op::Pick, &[index, ref items @ ..]) => {
                let position = self.position_among(items.len(), index)?;
                self.type_of(items[position])
            }
            _ => {
                let types: Vec<Types> = self
                    .types_of(operands)?
                    .into_iter()
                    .map(Types::from)
                    .collect();
                let result = result_types(op, &types).only().ok_or(Stop::Raises)?;
                if op == Op::Pow
                    && result == Int
                    && self.test(Op::Lt, operands[1], Value::int(0))?
                {
                    return Ok(Float);
                }
                Ok(result)
            }
        }
    }

    pub fn types_of(&mut self, values: &[Value]) -> Flow<Vec<Type>> {
        values.iter().map(|&value| self.type_of(value)).collect()
    }

    /// Every type that any of `values` has at some progress.
    pub fn possible_types_of_all(&mut self, values: &[Value]) -> Flow<Types> {
        values
            .iter()
            .map(|&value| self.possible_types(value))
            .collect()
    }
}

/// For a power of integers, this takes the exponent not to be negative.
fn result_types(op: Op, operands: &[Types]) -> Types {
    match (op, operands) {
        (Op::Min | Op::Max | Op::And | Op::Or, _) => operands.iter().copied().collect(),
        (Op::If | Op::After | Op::Pick, [_, results @ ..]) => results.iter().copied().collect(),
        (Op::Math(Function::Floor | Function::Ceil | Function::Trunc), _) => Int.into(),
        (Op::Math(_), _) => Float.into(),
        (Op::Sum, _) => operands.iter().fold(Int.into(), |total, &term| {
            result_types(Op::Add, &[total, term])
        }),
        _ => over_combinations(op, &[], operands),
    }
}

/// The types that `op` gives for `chosen` and every choice from the `remaining` operands. No operation left fails on ones by their value.
fn over_combinations(op: Op, chosen: &[Number], remaining: &[Types]) -> Types {
    match remaining {
        [] => op
            .apply(chosen)
            .map(|result| Type::of(result).into())
            .unwrap_or_default(),
        [next, rest @ ..] => next
            .iter()
            .map(|member| over_combinations(op, &[chosen, &[member.one()]].concat(), rest))
            .collect(),
    }
}
