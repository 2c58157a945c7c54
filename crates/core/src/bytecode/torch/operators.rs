//! Python's operators on tensors and on the batch size.

use super::Item;
use super::recorder::Origin;
use super::tensor::{Element, ON_VALUES, Size};
use crate::bytecode::instruction::Instruction;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::{Flow, refuse};
use crate::bytecode::value::{Frame, Object, Value};
use crate::recovered::Unary;
use crate::schedule::Op;

const ON_BATCH_SIZE: &str =
    "depends on the batch size, so an action would depend on other observations";

/// The operator as it is written, and its function in torch.
fn spelling(op: Op) -> Option<(&'static str, &'static str)> {
    Some(match op {
        Op::Add => ("+", "add"),
        Op::Sub => ("-", "sub"),
        Op::Mul => ("*", "mul"),
        Op::Div => ("/", "div"),
        Op::FloorDiv => ("//", "floor_divide"),
        Op::Mod => ("%", "remainder"),
        Op::Pow => ("**", "pow"),
        Op::Lt => ("<", "lt"),
        Op::Le => ("<=", "le"),
        Op::Gt => (">", "gt"),
        Op::Ge => (">=", "ge"),
        Op::Eq => ("==", "eq"),
        Op::Ne => ("!=", "ne"),
        Op::BitAnd => ("&", "logical_and"),
        Op::BitOr => ("|", "logical_or"),
        Op::BitXor => ("^", "logical_xor"),
        _ => return None,
    })
}

impl Machine<'_, '_> {
    fn batch_size(&mut self, value: Value) -> Option<usize> {
        match self.object(value).as_deref() {
            Some(&Object::Torch(Item::BatchSize(times))) => Some(times),
            _ => None,
        }
    }

    /// `None` if neither operand is a tensor or the batch size.
    pub(in crate::bytecode) fn torch_binary(
        &mut self,
        op: Op,
        left: Value,
        right: Value,
    ) -> Flow<Option<Value>> {
        if self.batch_size(left).or(self.batch_size(right)).is_some() {
            return self.with_batch_size(op, left, right).map(Some);
        }
        let is_comparison_with_none =
            matches!(op, Op::Eq | Op::Ne) && [left, right].contains(&Value::None);
        match spelling(op) {
            _ if !self.is_tensor(left) && !self.is_tensor(right) => {
                self.torch_interpolation(op, left, right)
            }
            _ if is_comparison_with_none => Ok(Some(Value::bool(op == Op::Ne))),
            Some((symbol, function)) => self.operator(symbol, function, left, right).map(Some),
            None => refuse("shifts the bits of a tensor, which cannot be followed"),
        }
    }

    fn operator(
        &mut self,
        symbol: &'static str,
        function: &str,
        left: Value,
        right: Value,
    ) -> Flow<Value> {
        self.require_no_try()?;
        self.torch.operation = symbol;
        let (a, b) = (self.operand_tensor(left)?, self.operand_tensor(right)?);
        if function.starts_with("logical") && a.element.max(b.element) != Element::Bool {
            return self.misuse("works on the bits of integers");
        }
        let Some(result) = self.operation_on(function, &a, &b)? else {
            return self.misuse("cannot be followed");
        };
        let is_torch = [left, right]
            .into_iter()
            .any(|value| self.is_tensor(value) && !self.is_numpy_tensor(value));
        if is_torch {
            self.new_variable(result)
        } else {
            self.new_numpy(result)
        }
    }

    pub(in crate::bytecode) fn matrix_product(&mut self, left: Value, right: Value) -> Flow<Value> {
        if !self.is_tensor(left) && !self.is_tensor(right) {
            return refuse("uses a matrix product, which cannot be followed");
        }
        self.operator("@", "matmul", left, right)
    }

    pub(in crate::bytecode) fn tensor_in_place(
        &mut self,
        op: Op,
        left: Value,
        right: Value,
    ) -> Flow<Value> {
        let result = self.binary(op, left, right)?;
        let result = self.tensor(result)?;
        self.assign(left, result).map(|()| left)
    }

    fn with_batch_size(&mut self, op: Op, left: Value, right: Value) -> Flow<Value> {
        let mut size = |value: Value| match (
            self.batch_size(value),
            value.as_constant().and_then(|number| number.integer()),
        ) {
            (Some(times), _) => Ok(Size::Batches(times)),
            (_, Some(number)) if (0..1 << 31).contains(&number) => Ok(Size::Fixed(number as usize)),
            _ => refuse(ON_BATCH_SIZE),
        };
        use Size::{Batches, Fixed};
        let result = match (op, size(left)?, size(right)?) {
            (Op::Mul, Batches(a), Fixed(b @ 1..)) | (Op::Mul, Fixed(b @ 1..), Batches(a)) => {
                Batches(a.saturating_mul(b))
            }
            (Op::FloorDiv, Batches(a), Fixed(b @ 1..)) if a.is_multiple_of(b) => Batches(a / b),
            (Op::FloorDiv, Batches(a), Batches(b)) => Fixed(a / b),
            (_, Batches(a), Batches(b)) if op.is_comparison() => {
                return self.binary(op, Value::int(a), Value::int(b));
            }
            // A batch is never empty.
            (_, Batches(_), Fixed(0)) if op.is_comparison() => {
                return self.binary(op, Value::int(1), right);
            }
            _ => return refuse(ON_BATCH_SIZE),
        };
        self.size_value(result)
    }

    /// Whether `value` is a tensor whose truth differs from call to call.
    pub(in crate::bytecode) fn is_undecided(&mut self, value: Value) -> Flow<bool> {
        Ok(self.is_tensor(value)
            && self
                .tensor(value)
                .map(|x| *self.origin(&x) != Origin::Constant)?)
    }

    pub(in crate::bytecode) fn tensor_unary(&mut self, op: Op, value: Value) -> Flow<Value> {
        let x = self.tensor(value)?;
        let result = match op {
            Op::Not | Op::ToBool if self.is_undecided(value)? => {
                self.torch.operation = if op == Op::Not { "not" } else { "bool" };
                self.unknown(&x, "lets Python depend on the values of a tensor")?
            }
            Op::Not | Op::ToBool => {
                return Ok(Value::bool(self.truth(value)? == (op == Op::ToBool)));
            }
            Op::Neg if x.element != Element::Byte => self.map(Unary::Neg, &x)?,
            Op::Abs => self.map(Unary::Abs, &x)?,
            Op::Invert if x.element == Element::Bool => self.logical_not(&x)?,
            _ => return self.cannot("computes with", value),
        };
        if self.is_numpy_tensor(value) {
            self.new_numpy(result)
        } else {
            self.new_variable(result)
        }
    }

    /// A branch on the values of a tensor. If one side does nothing but raise, it is a check that every
    /// working call passes, and the other side is taken.
    pub(in crate::bytecode) fn pass_check(&mut self, frame: &mut Frame, target: usize) -> Flow<()> {
        const LONGEST_CHECK: usize = 200;
        self.require_no_try()?;
        self.charge(LONGEST_CHECK)?;
        let instructions = &frame.program.readings[frame.reading].instructions;
        let only_raises = |mut at: usize| {
            for _ in 0..LONGEST_CHECK {
                let Some(mut instruction) = instructions.get(at).copied() else {
                    break;
                };
                let jumps = instruction.target_mut().is_some();
                match instruction {
                    Instruction::Raise => return true,
                    Instruction::Jump(next) => at = next,
                    other if other.falls_through() && other != Instruction::Yield && !jumps => {
                        at += 1
                    }
                    _ => break,
                }
            }
            false
        };
        if only_raises(frame.next) {
            frame.next = target;
        } else if !only_raises(target) {
            return refuse(ON_VALUES);
        }
        Ok(())
    }
}
