//! Truth, comparison and arithmetic on anything, not only on numbers.

use super::instruction::Collection::{Dict, List, Set, Tuple};
use super::machine::Machine;
use super::stop::{Flow, Stop, refuse};
use super::types::Type;
use super::value::{Object, Value};
use crate::bytecode::signatures::Kind;
use crate::schedule::Op;

impl Machine<'_, '_> {
    pub fn truth(&mut self, value: Value) -> Flow<bool> {
        if let Some(truth) = self.torch_truth(value)? {
            return Ok(truth);
        }
        Ok(match (value, self.object(value).as_deref()) {
            (Value::None, _) => false,
            (Value::Number(number), _) => number.is_true(),
            (Value::Symbol(term), _) => self.paths.decide(term)?,
            (Value::Native(_), _) => true,
            (_, Some(Object::Array(array))) if array.items.len() == 1 => {
                self.truth(array.items[0])?
            }
            (
                _,
                Some(
                    Object::Function(_)
                    | Object::Partial(..)
                    | Object::Table(_)
                    | Object::Class(_)
                    | Object::Iterator(_),
                ),
            ) => true,
            (
                _,
                Some(
                    Object::Str(_)
                    | Object::Items(..)
                    | Object::Range(_)
                    | Object::View(..)
                    | Object::Instance(_, _, Some(_)),
                ),
            ) => self.len(value)? > 0,
            (_, Some(Object::Instance(..))) if self.lacks(value, &["__bool__", "__len__"])? => true,
            _ => return self.cannot("tests the truth of", value),
        })
    }

    fn lacks(&mut self, instance: Value, methods: &[&str]) -> Flow<bool> {
        methods.iter().try_fold(true, |lacks, method| {
            Ok(lacks && self.special_method(instance, method)?.is_none())
        })
    }

    /// The truth of a comparison.
    pub fn test(&mut self, op: Op, left: Value, right: Value) -> Flow<bool> {
        let result = self.binary(op, left, right)?;
        self.truth(result)
    }

    pub fn unary(&mut self, op: Op, value: Value) -> Flow<Value> {
        match op {
            _ if self.is_tensor(value) => self.tensor_unary(op, value),
            Op::Not | Op::ToBool if !value.is_number() => {
                Ok(Value::bool(self.truth(value)? == (op == Op::ToBool)))
            }
            _ if self.is_of_kind(value, Kind::Ndarray)? => self.broadcast(op, &[value]),
            _ => self.compute(op, &[value]),
        }
    }

    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Flow<Value> {
        if left.is_number() && right.is_number() {
            return self.compute(op, &[left, right]);
        }
        if self.saved.knows_torch
            && let Some(result) = self.torch_binary(op, left, right)?
        {
            return Ok(result);
        }
        self.require_no_hidden_array(left, right)?;
        self.nested(|machine| {
            match (
                op,
                machine.object(left).as_deref(),
                machine.object(right).as_deref(),
            ) {
                (_, Some(Object::Array(_)), _) | (_, _, Some(Object::Array(_))) => {
                    machine.with_array(op, left, right)
                }
                (Op::Eq | Op::Ne, ..) => {
                    Ok(Value::bool(machine.equals(left, right)? == (op == Op::Eq)))
                }
                (Op::Mod, Some(Object::Str(_)), _)
                | (Op::Add, Some(Object::Opaque), _)
                | (Op::Add, _, Some(Object::Opaque)) => machine.format(&[right]),
                (Op::Add, Some(Object::Str(a)), Some(Object::Str(b))) => {
                    machine.reserve((a.len() + b.len()) / 8)?;
                    machine.string(&format!("{a}{b}"))
                }
                (Op::Mul, Some(Object::Str(_)), None) | (Op::Mul, None, Some(Object::Str(_))) => {
                    machine.require_index(if left.is_number() { left } else { right })?;
                    machine.format(&[])
                }
                (_, Some(Object::Str(a)), Some(Object::Str(b))) if op.is_comparison() => {
                    machine.charge(a.len() / 16)?;
                    machine.compute(op, &[Value::int(a.cmp(b) as i8), Value::int(0)])
                }
                (
                    _,
                    Some(Object::Items(kind @ (List | Tuple), a)),
                    Some(Object::Items(other, b)),
                ) if kind == other => match op {
                    Op::Add => machine.make(Object::Items(*kind, [&a[..], b].concat())),
                    _ if op.is_comparison() => machine.compare_in_order(op, a, b),
                    _ => machine.cannot("computes with", left),
                },
                (Op::Mul, Some(Object::Items(kind @ (List | Tuple), items)), None)
                | (Op::Mul, None, Some(Object::Items(kind @ (List | Tuple), items))) => {
                    let times = usize::try_from(
                        machine
                            .integer(if left.is_number() { left } else { right })?
                            .max(0),
                    )
                    .unwrap_or(usize::MAX);
                    machine.reserve(items.len().max(1).saturating_mul(times))?;
                    machine.make(Object::Items(*kind, items.repeat(times)))
                }
                _ => machine.cannot("computes with", if left.is_number() { right } else { left }),
            }
        })
    }

    /// A numpy scalar takes a sequence beside it for an array, for some operators and versions.
    fn require_no_hidden_array(&mut self, left: Value, right: Value) -> Flow<()> {
        for (number, other) in [(left, right), (right, left)] {
            let is_collection = matches!(
                self.object(other).as_deref(),
                Some(Object::Items(..) | Object::Range(_) | Object::Instance(..))
            );
            if is_collection && number.is_number() && self.are_all(&[number], Type::is_numpy)? {
                return self.cannot("combines a numpy scalar with", other);
            }
        }
        Ok(())
    }

    fn with_array(&mut self, op: Op, left: Value, right: Value) -> Flow<Value> {
        for operand in [left, right] {
            if !self.is_of_kind(operand, Kind::Numeric)? {
                return self.cannot("combines an array with", operand);
            }
        }
        self.broadcast(op, &[left, right])
    }

    fn compare_in_order(&mut self, op: Op, left: &[Value], right: &[Value]) -> Flow<Value> {
        for (&a, &b) in left.iter().zip(right) {
            if !self.is_same_item(a, b)? {
                return if op == Op::Eq {
                    Ok(Value::bool(false))
                } else {
                    self.binary(op, a, b)
                };
            }
        }
        self.compute(op, &[Value::int(left.len()), Value::int(right.len())])
    }

    /// `+=` changes a list or an array where it is, so every other reference sees it.
    pub fn in_place(&mut self, op: Op, left: Value, right: Value) -> Flow<Value> {
        if self.is_tensor(left) {
            return self.tensor_in_place(op, left, right);
        }
        if op == Op::Add && self.extend_in_place(left, right)? {
            return Ok(left);
        }
        match self.object(left).as_deref() {
            Some(Object::Items(List, _))
                if op == Op::Add && !self.is_of_kind(right, Kind::Ndarray)? =>
            {
                self.extend(left, right)?;
                return Ok(left);
            }
            Some(Object::Items(List, _)) if op == Op::Mul && right.is_number() => {}
            Some(Object::Items(List, _)) => return self.cannot("computes with", left),
            Some(Object::Array(array)) if array.shape.is_empty() => {
                return self.update_boxed(op, left, array.dtype, right);
            }
            // A slice or a row would share the change.
            Some(Object::Array(_)) => return refuse(IN_PLACE),
            _ => return self.binary(op, left, right),
        }
        let result = self.binary(op, left, right)?;
        let Some(object) = self.object(result) else {
            return self.cannot("computes with", left);
        };
        *self.object_mut(left, "a list")? = Object::clone(&object);
        Ok(left)
    }

    fn update_boxed(&mut self, op: Op, array: Value, dtype: Type, operand: Value) -> Flow<Value> {
        let result = self.binary(op, array, operand)?;
        if !result.is_number() || self.type_of(result)? != dtype {
            return refuse(IN_PLACE);
        }
        let updated = self.array_of(result)?;
        *self.object_mut(array, "an array")? = Object::Array(updated);
        Ok(array)
    }

    /// Equality as a collection tests it: an object is the same item as itself, even a NaN.
    pub fn is_same_item(&mut self, left: Value, right: Value) -> Flow<bool> {
        if self.equals(left, right)? {
            return Ok(true);
        }
        if left == right {
            return Err(Stop::Unmodelled(
                "looks for NaN in a collection, which cannot be followed".to_owned(),
            ));
        }
        Ok(false)
    }

    pub fn equals(&mut self, left: Value, right: Value) -> Flow<bool> {
        if left.is_number() && right.is_number() {
            self.charge(1)?;
            return self.test(Op::Eq, left, right);
        }
        if self.saved.knows_torch
            && let Some(is_equal) = self.torch_equals(left, right)?
        {
            return Ok(is_equal);
        }
        self.require_no_hidden_array(left, right)?;
        self.require_distinct_names(left, right)?;
        self.nested(|machine| {
            Ok(
                match (
                    machine.object(left).as_deref(),
                    machine.object(right).as_deref(),
                ) {
                    (Some(Object::Str(a)), Some(Object::Str(b))) => {
                        machine.charge(a.len() / 16)?;
                        a == b
                    }
                    (Some(Object::Member(class, _, a)), Some(Object::Member(other, _, b)))
                        if class == other =>
                    {
                        machine.equals(*a, *b)?
                    }
                    (
                        Some(Object::Items(kind @ (List | Tuple), a)),
                        Some(Object::Items(other, b)),
                    ) => {
                        kind == other
                            && a.len() == b.len()
                            && machine
                                .compare_in_order(Op::Eq, a, b)
                                .and_then(|same| machine.truth(same))?
                    }
                    (Some(Object::Items(Set | Dict, _)), Some(Object::Items(..))) => {
                        return machine.cannot("compares", left);
                    }
                    (
                        None | Some(Object::Str(_) | Object::Items(..) | Object::Function(_)),
                        None | Some(Object::Str(_) | Object::Items(..) | Object::Function(_)),
                    ) => left == right,
                    (None | Some(Object::Str(_) | Object::Items(..)), _) => {
                        return machine.cannot("compares", right);
                    }
                    _ => return machine.cannot("compares", left),
                },
            )
        })
    }

    /// The library has several names for some things, such as `np.double` and `np.float64`.
    fn require_distinct_names(&mut self, left: Value, right: Value) -> Flow<()> {
        const TYPES: [&str; 7] = [
            "bool",
            "int",
            "float",
            "np.bool_",
            "np.int64",
            "np.float64",
            "np.float32",
        ];
        match (left, right) {
            (Value::Native(a), Value::Native(b))
                if a != b
                    && ![a, b].into_iter().any(super::torch::table::has)
                    && ![a, b].iter().all(|name| TYPES.contains(name)) =>
            {
                self.cannot("compares", left)
            }
            _ => Ok(()),
        }
    }

    /// `is`, wherever the answer does not depend on how CPython happens to share objects.
    pub fn is_identical(&mut self, left: Value, right: Value) -> Flow<bool> {
        self.require_distinct_names(left, right)?;
        for (value, other) in [(left, right), (right, left)] {
            match (value, self.object(value).as_deref()) {
                (_, Some(Object::Module(_))) => return self.cannot("compares", value),
                // Whether an operation returns its input itself is not modelled.
                (_, Some(Object::Torch(_))) if self.object(other).is_some() => {
                    return self.cannot("compares", value);
                }
                (_, Some(Object::Foreign(_)))
                    if other != Value::None || matches!(value, Value::Fresh(_)) =>
                {
                    return self.cannot("compares", value);
                }
                _ if value.is_number()
                    && other.is_number()
                    && self.possible_types(value)? == Type::Bool.into() =>
                {
                    return Ok(self.is_exactly(other, Type::Bool)? && self.equals(value, other)?);
                }
                _ => {}
            }
        }
        match (self.object(left).as_deref(), self.object(right).as_deref()) {
            (Some(Object::Member(..)), Some(Object::Member(..))) => self.equals(left, right),
            (Some(Object::Str(_)), Some(Object::Str(_)))
            | (Some(Object::Items(Tuple, _)), Some(Object::Items(Tuple, _))) => refuse(IDENTITY),
            _ if left.is_number() && right.is_number() => refuse(IDENTITY),
            _ => Ok(left == right),
        }
    }
}

const IN_PLACE: &str = "changes an array in place, which cannot be followed";
const IDENTITY: &str = "compares values with `is`, whose answer depends on the interpreter";
