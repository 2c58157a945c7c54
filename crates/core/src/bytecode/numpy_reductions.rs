//! numpy's functions that combine all the elements of an array.

use super::binding::wrong_arguments;
use super::machine::Machine;
use super::numpy::numpy_integer;
use super::stop::{Flow, Stop};
use super::types::Type;
use super::value::{Array, Value};
use super::versions::NumpyChange;
use crate::schedule::{Number, Op};

/// numpy adds floats in this many running sums, and halves a list that is longer than a block.
const LANES: usize = 8;
const BLOCK: usize = 128;

impl Machine<'_, '_> {
    pub fn reduce(&mut self, name: &str, args: &[Value]) -> Flow<Value> {
        let Some((&first, others)) = args.split_first() else {
            return wrong_arguments(name);
        };
        let array = self.array_of(first)?;
        let items = &array.items;
        match (name, others) {
            ("np.sum", _) => self.total(&array),
            ("np.prod", _) => self.fold(Op::Mul, Value::Number(accumulator(&array).one()), items),
            ("np.mean", _) | ("np.average", [_, Value::None]) => {
                let doubles = self.doubles(array)?;
                let total = self.total(&doubles)?;
                self.compute(Op::Div, &[total, Value::int(doubles.items.len())])
            }
            ("np.average", &[_, weights]) => self.weighted_mean(array, weights),
            ("np.min" | "np.amin" | "np.max" | "np.amax", _) => {
                let (&first, rest) = items.split_first().ok_or(Stop::Raises)?;
                self.fold(
                    if name.ends_with("min") {
                        Op::NpMin
                    } else {
                        Op::NpMax
                    },
                    first,
                    rest,
                )
            }
            ("np.argmin", _) => self.extreme_position(Op::Lt, items),
            ("np.argmax", _) => self.extreme_position(Op::Gt, items),
            ("np.any" | "np.all" | "np.count_nonzero", _) => {
                let count = self.true_positions(items)?.len();
                Ok(match name {
                    "np.any" => Value::Number(Number::NpBool(count > 0)),
                    "np.all" => Value::Number(Number::NpBool(count == items.len())),
                    _ if self.numpy_has(NumpyChange::StrictScalars) => numpy_integer(count),
                    _ => Value::int(count),
                })
            }
            ("np.cumsum", _) => self.running_totals(&array),
            ("np.dot", &[other]) => self.dot(&array, other),
            ("np.polyval", &[x]) => self.for_each_element(&[x], |machine, numbers| {
                machine.polynomial(items, numbers[0])
            }),
            _ => wrong_arguments(name),
        }
    }

    fn doubles(&mut self, array: Array) -> Flow<Array> {
        let items = array
            .items
            .iter()
            .map(|&item| self.converted(item, Type::Np64))
            .collect::<Flow<_>>()?;
        Ok(Array {
            dtype: Type::Np64,
            items,
            ..array
        })
    }

    fn total(&mut self, array: &Array) -> Flow<Value> {
        if array.dtype.is_whole() {
            self.fold(Op::Add, numpy_integer(0), &array.items)
        } else {
            self.pairwise_sum(&array.items)
        }
    }

    /// In numpy's order, since rounding can move a threshold.
    fn pairwise_sum(&mut self, items: &[Value]) -> Flow<Value> {
        if items.len() < LANES {
            return self.fold(Op::Add, Value::Number(Number::Np64(0.0)), items);
        }
        if items.len() > BLOCK {
            let (left, right) = items.split_at(items.len() / 2 / LANES * LANES);
            let parts = [self.pairwise_sum(left)?, self.pairwise_sum(right)?];
            return self.compute(Op::Add, &parts);
        }
        self.charge(items.len())?;
        let (rounds, rest) = items.as_chunks::<LANES>();
        let mut sums = rounds[0].to_vec();
        for round in &rounds[1..] {
            for (sum, &item) in sums.iter_mut().zip(round) {
                *sum = self.compute(Op::Add, &[*sum, item])?;
            }
        }
        while sums.len() > 1 {
            sums = sums
                .chunks(2)
                .map(|pair| self.compute(Op::Add, pair))
                .collect::<Flow<_>>()?;
        }
        self.fold(Op::Add, sums[0], rest)
    }

    fn weighted_mean(&mut self, array: Array, weights: Value) -> Flow<Value> {
        let weights = self.array_of(weights)?;
        let weights = self.doubles(weights)?;
        let products = self.products(&array, &weights, "np.average")?;
        let totals = [self.pairwise_sum(&products)?, self.total(&weights)?];
        // Unlike numpy's division, this raises at 0.
        if !self.truth(totals[1])? {
            return Err(Stop::Raises);
        }
        self.compute(Op::Div, &totals)
    }

    fn products(&mut self, left: &Array, right: &Array, function: &str) -> Flow<Vec<Value>> {
        if left.shape.len() != 1 || left.shape != right.shape {
            return wrong_arguments(function);
        }
        self.charge(left.items.len())?;
        left.items
            .iter()
            .zip(&right.items)
            .map(|(&x, &y)| self.compute(Op::Mul, &[x, y]))
            .collect()
    }

    fn dot(&mut self, left: &Array, right: Value) -> Flow<Value> {
        let right = self.array_of(right)?;
        let products = self.products(left, &right, "np.dot")?;
        let Some((&first, rest)) = products.split_first() else {
            return wrong_arguments("np.dot");
        };
        self.fold(Op::Add, first, rest)
    }

    /// The first NaN, or else the first item that no other beats.
    fn extreme_position(&mut self, beats: Op, items: &[Value]) -> Flow<Value> {
        if items.is_empty() {
            return Err(Stop::Raises);
        }
        for (position, &item) in items.iter().enumerate() {
            if self.is_nan(item)? {
                return Ok(numpy_integer(position));
            }
        }
        self.best(beats, items).map(numpy_integer)
    }

    fn running_totals(&mut self, array: &Array) -> Flow<Value> {
        let dtype = accumulator(array);
        self.charge(array.items.len())?;
        let mut totals = Vec::new();
        for &item in &array.items {
            totals.push(match totals.last() {
                Some(&total) => self.compute(Op::Add, &[total, item])?,
                None => self.converted(item, dtype)?,
            });
        }
        self.row(dtype, totals)
    }

    /// Horner's rule, from a zero of the type of `x`.
    fn polynomial(&mut self, coefficients: &[Value], x: Value) -> Flow<Value> {
        if coefficients.is_empty() {
            return wrong_arguments("np.polyval");
        }
        let dtype = self.common_type(&[x])?;
        let mut result = self.converted(Value::int(0), dtype)?;
        self.charge(coefficients.len())?;
        for &coefficient in coefficients {
            let scaled = self.compute(Op::Mul, &[result, x])?;
            result = self.compute(Op::Add, &[scaled, coefficient])?;
        }
        Ok(result)
    }
}

/// The type in which numpy adds or multiplies the elements.
fn accumulator(array: &Array) -> Type {
    if array.dtype.is_whole() {
        Type::NpInt
    } else {
        array.dtype
    }
}
