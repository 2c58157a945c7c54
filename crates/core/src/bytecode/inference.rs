//! Proves the type of a number that depends on progress.
//!
//! A result's type follows from its operands' types, except where an operation returns one of them,
//! as `max` does, and for a power of integers. There the type differs with progress, and asking for
//! it takes a path for each.

use super::machine::Machine;
use super::stop::{Flow, Stop};
use super::types::Type;
use super::types::Type::{Float, Int, Np64};
use super::types::Types;
use super::value::Value;
use crate::schedule::{Function, Node, Number, Op, Term};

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

/// The types that `op` gives for `chosen` and every choice from the `remaining` operands. No
/// operation left fails on ones by their value.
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
