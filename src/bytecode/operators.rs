//! Truth, comparison and arithmetic on anything, not only on numbers.

use super::instruction::Collection::{Dict, List, Set, Tuple};
use super::machine::Machine;
use super::stop::{Flow, refuse};
use super::value::{Object, Value};
use crate::schedule::{Number, Op};

impl Machine<'_, '_> {
    pub fn truth(&mut self, value: Value) -> Flow<bool> {
        Ok(match (value, self.object(value).as_deref()) {
            (Value::None, _) => false,
            (Value::Number(number), _) => number.is_true(),
            (Value::Symbol(term), _) => self.paths.decide(term)?,
            (Value::Op(_) | Value::Native(_), _) => true,
            (_, Some(Object::Function(_) | Object::Partial(..) | Object::Table(_) | Object::Class(_) | Object::Iterator(_))) => true,
            (_, Some(Object::Str(_) | Object::Items(..) | Object::Range(_) | Object::Instance(_, _, Some(_)))) => self.len(value)? > 0,
            (_, Some(Object::Instance(..))) if self.lacks(value, &["__bool__", "__len__"])? => true,
            _ => return self.cannot("tests the truth of", value),
        })
    }

    fn lacks(&mut self, instance: Value, methods: &[&str]) -> Flow<bool> {
        methods.iter().try_fold(true, |lacks, method| Ok(lacks && self.special_method(instance, method)?.is_none()))
    }

    /// The truth of a comparison.
    pub fn test(&mut self, op: Op, left: Value, right: Value) -> Flow<bool> {
        let result = self.binary(op, left, right)?;
        self.truth(result)
    }

    pub fn unary(&mut self, op: Op, value: Value) -> Flow<Value> {
        match op {
            Op::Not | Op::ToBool if !value.is_number() => Ok(Value::bool(self.truth(value)? == (op == Op::ToBool))),
            _ => self.broadcast(op, &[value], false),
        }
    }

    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Flow<Value> {
        if left.is_number() && right.is_number() {
            return self.compute(op, &[left, right]);
        }
        self.nested(|machine| match (op, machine.object(left).as_deref(), machine.object(right).as_deref()) {
            (_, Some(Object::Array(_)), _) | (_, _, Some(Object::Array(_))) => machine.broadcast(op, &[left, right], true),
            (Op::Eq | Op::Ne, ..) => Ok(Value::bool(machine.equals(left, right)? == (op == Op::Eq))),
            (Op::Mod, Some(Object::Str(_)), _) | (Op::Add, Some(Object::Opaque), _) | (Op::Add, _, Some(Object::Opaque)) => {
                machine.format(&[right])
            }
            (Op::Add, Some(Object::Str(a)), Some(Object::Str(b))) => {
                machine.reserve((a.len() + b.len()) / 8)?;
                machine.string(&format!("{a}{b}"))
            }
            (Op::Mul, Some(Object::Str(_)), None) | (Op::Mul, None, Some(Object::Str(_))) => machine.format(&[]),
            (_, Some(Object::Str(a)), Some(Object::Str(b))) if op.is_comparison() => {
                machine.charge(a.len() / 16)?;
                machine.compute(op, &[Value::int(a.cmp(b) as i8), Value::int(0)])
            }
            (_, Some(Object::Items(kind @ (List | Tuple), a)), Some(Object::Items(other, b))) if kind == other => match op {
                Op::Add => machine.make(Object::Items(*kind, [&a[..], b].concat())),
                _ if op.is_comparison() => machine.compare_in_order(op, a, b),
                _ => machine.cannot("computes with", left),
            },
            (Op::Mul, Some(Object::Items(kind @ (List | Tuple), items)), None)
            | (Op::Mul, None, Some(Object::Items(kind @ (List | Tuple), items))) => {
                let times = usize::try_from(machine.integer(if left.is_number() { left } else { right })?.max(0)).unwrap_or(usize::MAX);
                machine.reserve(items.len().max(1).saturating_mul(times))?;
                machine.make(Object::Items(*kind, items.repeat(times)))
            }
            _ => machine.cannot("computes with", if left.is_number() { right } else { left }),
        })
    }

    fn compare_in_order(&mut self, op: Op, left: &[Value], right: &[Value]) -> Flow<Value> {
        for (&a, &b) in left.iter().zip(right) {
            if !self.equals(a, b)? {
                return self.binary(op, a, b);
            }
        }
        self.compute(op, &[Value::int(left.len()), Value::int(right.len())])
    }

    /// `+=` changes a list or an array where it is, so every other reference sees it.
    pub fn in_place(&mut self, op: Op, left: Value, right: Value) -> Flow<Value> {
        let is_list = match self.object(left).as_deref() {
            Some(Object::Items(List, _)) => true,
            Some(Object::Array(_)) => false,
            _ => return self.binary(op, left, right),
        };
        if is_list && op == Op::Add {
            return self.extend(left, right).map(|()| left);
        }
        if !is_list {
            return refuse("changes an array in place, which cannot be followed");
        }
        let result = self.binary(op, left, right)?;
        let Some(object) = self.object(result) else { return self.cannot("computes with", left) };
        *self.object_mut(left, "a list")? = Object::clone(&object);
        Ok(left)
    }

    pub fn equals(&mut self, left: Value, right: Value) -> Flow<bool> {
        if left.is_number() && right.is_number() {
            self.charge(1)?;
            return self.test(Op::Eq, left, right);
        }
        self.nested(|machine| {
            Ok(match (machine.object(left).as_deref(), machine.object(right).as_deref()) {
                (Some(Object::Str(a)), Some(Object::Str(b))) => machine.charge(a.len() / 16).map(|()| a == b)?,
                (Some(Object::Member(class, _, a)), Some(Object::Member(other, _, b))) if class == other => machine.equals(*a, *b)?,
                (Some(Object::Items(kind @ (List | Tuple), a)), Some(Object::Items(other, b))) => {
                    kind == other && a.len() == b.len() && machine.compare_in_order(Op::Eq, a, b).and_then(|same| machine.truth(same))?
                }
                (Some(Object::Items(Set | Dict, _)), Some(Object::Items(..))) => return machine.cannot("compares", left),
                (
                    None | Some(Object::Str(_) | Object::Items(..) | Object::Function(_)),
                    None | Some(Object::Str(_) | Object::Items(..) | Object::Function(_)),
                ) => left == right,
                (None | Some(Object::Str(_) | Object::Items(..)), _) => return machine.cannot("compares", right),
                _ => return machine.cannot("compares", left),
            })
        })
    }

    /// `is`, wherever the answer does not depend on how CPython happens to share objects.
    pub fn is_identical(&mut self, left: Value, right: Value) -> Flow<bool> {
        for (value, other) in [(left, right), (right, left)] {
            match (value, self.object(value).as_deref()) {
                (_, Some(Object::Module(_))) => return self.cannot("compares", value),
                (_, Some(Object::Foreign(_))) if other != Value::None || matches!(value, Value::Fresh(_)) => {
                    return self.cannot("compares", value);
                }
                (Value::Number(Number::Bool(_)), _) if other.is_number() => {
                    return Ok(matches!(self.sample(other)?, Number::Bool(_)) && self.equals(value, other)?);
                }
                _ => {}
            }
        }
        match (self.object(left).as_deref(), self.object(right).as_deref()) {
            (Some(Object::Member(..)), Some(Object::Member(..))) => self.equals(left, right),
            (Some(Object::Str(_)), Some(Object::Str(_))) | (Some(Object::Items(Tuple, _)), Some(Object::Items(Tuple, _))) => {
                refuse(IDENTITY)
            }
            _ if left.is_number() && right.is_number() => refuse(IDENTITY),
            _ => Ok(left == right),
        }
    }

    /// `op` on numbers, or on each element where an argument is an array. numpy's functions take lists for arrays too.
    pub fn broadcast(&mut self, op: Op, args: &[Value], takes_lists: bool) -> Flow<Value> {
        let mut columns = Vec::new();
        for &arg in args {
            columns.push(match self.object(arg).as_deref() {
                Some(Object::Array(_)) => Some(self.array_items(arg)?),
                Some(Object::Items(List | Tuple, _) | Object::Range(_)) if takes_lists => Some(self.array_items(arg)?),
                _ => None,
            });
        }
        let Some(len) = columns.iter().flatten().map(Vec::len).next() else { return self.compute(op, args) };
        // numpy 1 promotes a float32 array by the values of the other operand, and a scalar by its type.
        let is_odd = |items: &Vec<Value>| items.len() != len || items.iter().any(|item| matches!(item, Value::Number(Number::Np32V1(_))));
        if columns.iter().flatten().any(is_odd) {
            return refuse("combines arrays in a way that cannot be followed");
        }
        let row =
            |at: usize| args.iter().zip(&columns).map(|(&arg, column)| column.as_ref().map_or(arg, |items| items[at])).collect::<Vec<_>>();
        self.charge(len)?;
        let results = (0..len).map(|at| self.compute(op, &row(at))).collect::<Flow<_>>()?;
        self.make(Object::Array(results))
    }
}

const IDENTITY: &str = "compares values with `is`, whose answer depends on the interpreter";
