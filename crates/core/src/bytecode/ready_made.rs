//! The schedule classes of SB3 and RL Zoo, and the older functions that make the same schedules.

use super::binding::wrong_arguments;
use super::library;
use super::machine::Machine;
use super::stop::{Flow, refuse};
use super::types::Type;
use super::value::{Arguments, Object, Value};
use crate::schedule::Op;

/// Marks what `get_schedule_fn` gave, which casts to float only from SB3 2.3.1 on. Python cannot
/// name it.
const MAY_NOT_CAST: &str = "may not cast";

impl Machine<'_, '_> {
    pub fn make_ready_made(&mut self, name: &'static str, args: &[Value]) -> Flow<Value> {
        let class = match name {
            "sb3.get_linear_fn" => "sb3.LinearSchedule",
            "sb3.get_schedule_fn" => "sb3.FloatSchedule",
            "sb3.constant_fn" => "sb3.ConstantSchedule",
            "rl_zoo3.linear_schedule" => "rl_zoo3.SimpleLinearSchedule",
            class => class,
        };
        let instance = self.make(Object::Instance(Value::Native(class), Vec::new(), None))?;
        self.initialise(class, instance, args)?;
        if name == "sb3.get_schedule_fn" {
            self.set_attribute(instance, &MAY_NOT_CAST.into(), Value::None)?;
        }
        Ok(instance)
    }

    /// `__init__` or `__call__`, with the instance as the first argument.
    pub fn call_ready_made_method(
        &mut self,
        class: &'static str,
        method: &str,
        mut arguments: Arguments,
    ) -> Flow<Value> {
        if arguments.positional.is_empty() {
            return wrong_arguments(class);
        }
        let instance = arguments.positional.remove(0);
        if method == "__init__" {
            let bound = self.bind_to_table(class, &arguments)?;
            self.initialise(class, instance, &bound.positional)?;
            return Ok(Value::None);
        }
        let parameter = if class == "sb3.ConstantSchedule" {
            "_"
        } else {
            "progress_remaining"
        };
        let progress = match (&arguments.positional[..], &arguments.keywords[..]) {
            (&[progress], []) => progress,
            ([], [(keyword, progress)]) if **keyword == *parameter => *progress,
            _ => return wrong_arguments(class),
        };
        self.note_progress_parameter(progress);
        self.evaluate_ready_made(class, instance, progress)
    }

    fn initialise(&mut self, class: &str, instance: Value, values: &[Value]) -> Flow<()> {
        for (&field, &value) in library::schedule_fields(class)
            .unwrap_or_default()
            .iter()
            .zip(values)
        {
            let value = match class {
                "sb3.FloatSchedule" if value.is_number() => {
                    // SB3 takes anything but an `int` or a `float` for a function.
                    if !matches!(
                        self.type_of(value)?,
                        Type::Bool | Type::Int | Type::Float | Type::Np64
                    ) {
                        return wrong_arguments(class);
                    }
                    let constant = self.number_of("float", value)?;
                    self.make_ready_made("sb3.ConstantSchedule", &[constant])?
                }
                "rl_zoo3.SimpleLinearSchedule" => self.number_of("float", value)?,
                _ => value,
            };
            self.set_attribute(instance, &field.into(), value)?;
        }
        Ok(())
    }

    fn evaluate_ready_made(
        &mut self,
        class: &str,
        instance: Value,
        progress: Value,
    ) -> Flow<Value> {
        let fields = library::schedule_fields(class).unwrap_or_default();
        let values = fields
            .iter()
            .map(|&field| self.attribute(instance, &field.into()))
            .collect::<Flow<Vec<_>>>()?;
        match (class, &values[..]) {
            ("sb3.FloatSchedule", &[inner]) => {
                let value = self.call(inner, [progress].into())?;
                let may_not_cast = matches!(self.object(instance).as_deref(), Some(Object::Instance(_, fields, _))
                    if fields.iter().any(|(name, _)| **name == *MAY_NOT_CAST));
                if may_not_cast && self.type_of(value)? != Type::Float {
                    return refuse(
                        "calls `get_schedule_fn` on a function that gives no float, which SB3's releases treat differently",
                    );
                }
                self.call_native("float", [value].into())
            }
            ("sb3.ConstantSchedule", &[value]) => Ok(value),
            ("sb3.LinearSchedule", &[start, end, fraction]) => {
                self.ramp(progress, start, end, fraction)
            }
            ("rl_zoo3.SimpleLinearSchedule", &[initial]) => {
                self.compute(Op::Mul, &[progress, initial])
            }
            _ => wrong_arguments(class),
        }
    }

    /// The same operations in the same order as SB3's class and its older closure, so that both
    /// give one record.
    fn ramp(&mut self, progress: Value, start: Value, end: Value, fraction: Value) -> Flow<Value> {
        let elapsed = self.compute(Op::Sub, &[Value::int(1), progress])?;
        if self.test(Op::Gt, elapsed, fraction)? {
            return Ok(end);
        }
        let change = self.compute(Op::Sub, &[end, start])?;
        let scaled = self.compute(Op::Mul, &[elapsed, change])?;
        let so_far = self.compute(Op::Div, &[scaled, fraction])?;
        self.compute(Op::Add, &[start, so_far])
    }
}
