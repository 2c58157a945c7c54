//! numpy's functions that choose a value or find a position.

use std::sync::Arc;

use super::binding::wrong_arguments;
use super::machine::Machine;
use super::numpy::numpy_integer;
use super::stop::{Flow, Stop};
use super::types::Type;
use super::value::Value;
use crate::bytecode::signatures::Kind;
use crate::schedule::{Number, Op, Table};

impl Machine<'_, '_> {
    pub fn look_up(&mut self, name: &str, args: &[Value]) -> Flow<Value> {
        match (name, args) {
            ("np.interp", &[x, knots, values, left, right]) => {
                let table = Arc::new(Table::new(self.constants(knots)?, self.constants(values)?)?);
                self.for_each_element(&[x], |machine, numbers| {
                    machine.interp_within(numbers[0], &table, left, right)
                })
            }
            ("np.where", [_, _, _]) => {
                let result = self.for_each_element(args, |machine, numbers| {
                    let chosen = if machine.truth(numbers[0])? {
                        numbers[1]
                    } else {
                        numbers[2]
                    };
                    machine.among(chosen, &numbers[1..])
                })?;
                if result.is_number() {
                    self.boxed(result)
                } else {
                    Ok(result)
                }
            }
            ("np.select", &[tests, choices, default]) => self.select(tests, choices, default),
            ("np.piecewise", &[x, tests, pieces]) => self.piecewise(x, tests, pieces),
            ("np.searchsorted", &[items, x, side]) => {
                let items = self.array_of(items)?.items;
                let after_equals = self.text(side).as_deref() == Some("right");
                self.for_each_element(&[x], |machine, numbers| {
                    machine
                        .sorted_position(&items, numbers[0], after_equals)
                        .map(numpy_integer)
                })
            }
            ("np.digitize", &[x, bins, right]) => self.digitize(x, bins, right),
            _ => wrong_arguments(name),
        }
    }

    fn constants(&mut self, row: Value) -> Flow<Vec<f64>> {
        let numbers: Option<Vec<_>> = self
            .array_of(row)?
            .items
            .into_iter()
            .map(Value::as_constant)
            .collect();
        let Some(numbers) = numbers else {
            return wrong_arguments("np.interp");
        };
        Ok(numbers.into_iter().map(Number::real).collect())
    }

    fn interp_within(
        &mut self,
        x: Value,
        table: &Arc<Table>,
        left: Value,
        right: Value,
    ) -> Flow<Value> {
        let knots = table.knots();
        let x = self.widened(x)?;
        if left != Value::None && self.test(Op::Lt, x, Value::float(knots[0]))? {
            return self.converted(left, Type::Np64);
        }
        if right != Value::None && self.test(Op::Gt, x, Value::float(knots[knots.len() - 1]))? {
            return self.converted(right, Type::Np64);
        }
        self.interp(x, Arc::clone(table))
    }

    pub fn interp(&mut self, x: Value, table: Arc<Table>) -> Flow<Value> {
        self.charge(table.knots().len() / 2)?;
        // With one knot, numpy gives its value even for NaN.
        if table.knots().len() == 1 && self.is_nan(x)? {
            return Ok(Value::Number(Number::Np64(table.values()[0])));
        }
        let x = self.term(x)?;
        let term = self.paths.builder.interp(x, table)?;
        self.symbol(term)
    }

    /// `chosen` with the type that numpy gives it beside the values that were not chosen.
    pub fn among(&mut self, chosen: Value, all: &[Value]) -> Flow<Value> {
        for &value in all {
            // One that is complex makes the result complex, chosen or not.
            self.compute(Op::ToFloat, &[value])?;
        }
        let dtype = self.common_type(all)?;
        self.converted(chosen, dtype)
    }

    /// The first test that holds wins.
    fn select(&mut self, tests: Value, choices: Value, default: Value) -> Flow<Value> {
        let tests = self.array_of(tests)?.items;
        let mut choices: Vec<Value> = self
            .collect(choices)?
            .into_iter()
            .map(|choice| self.unboxed(choice))
            .collect();
        if tests.len() != choices.len() || tests.is_empty() {
            return wrong_arguments("np.select");
        }
        let mut chosen = default;
        for (&test, &choice) in tests.iter().zip(&choices) {
            if self.truth(test)? {
                chosen = choice;
                break;
            }
        }
        choices.push(default);
        let result = self.among(chosen, &choices)?;
        self.boxed(result)
    }

    /// The last test that holds wins, and a piece without a test is the default. A function is
    /// given an array of one element.
    fn piecewise(&mut self, x: Value, tests: Value, pieces: Value) -> Flow<Value> {
        if self.type_of(x)?.is_whole() {
            return wrong_arguments("np.piecewise");
        }
        let tests = self.array_of(tests)?.items;
        let pieces = self.collect(pieces)?;
        if !(tests.len()..=tests.len() + 1).contains(&pieces.len()) {
            return Err(Stop::Raises);
        }
        let mut positions = self.true_positions(&tests)?;
        if positions.is_empty() && pieces.len() > tests.len() {
            positions.push(tests.len());
        }
        let x = self.converted(x, Type::Np64)?;
        let mut result = Value::Number(Number::Np64(0.0));
        for position in positions {
            let mut value = pieces[position];
            if self.is_of_kind(value, Kind::Function)? {
                let argument = self.row(Type::Np64, vec![x])?;
                value = self.call(value, [argument].into())?;
            }
            let array = self.array_of(value)?;
            if array.items.len() != 1 || array.shape.len() > 1 {
                return wrong_arguments("np.piecewise");
            }
            result = self.converted(array.items[0], Type::Np64)?;
        }
        self.boxed(result)
    }

    /// float32 as float64, and any other number as it is.
    fn widened(&mut self, x: Value) -> Flow<Value> {
        if self.possible_types(x)?.any(Type::is_single) {
            self.converted(x, Type::Np64)
        } else {
            Ok(x)
        }
    }

    /// numpy sorts NaN after everything.
    fn sorted_position(&mut self, items: &[Value], x: Value, after_equals: bool) -> Flow<usize> {
        if self.is_nan(x)? {
            return Ok(items.len());
        }
        let x = self.widened(x)?;
        let x = self.compute(Op::ToNumpy, &[x])?;
        self.insertion_point(items, x, after_equals, Value::None)
    }

    fn digitize(&mut self, x: Value, bins: Value, right: Value) -> Flow<Value> {
        let is_rising = self.is_of_kind(bins, Kind::Rising)?;
        let after_equals = !self.truth(right)?;
        let mut edges = self.array_of(bins)?.items;
        if !is_rising {
            edges.reverse();
        }
        self.for_each_element(&[x], |machine, numbers| {
            let position = machine.sorted_position(&edges, numbers[0], after_equals)?;
            Ok(numpy_integer(if is_rising {
                position
            } else {
                edges.len() - position
            }))
        })
    }
}
