//! The functions of `math` that a formula has no single operation for, and `sum`.

use super::binding::wrong_arguments;
use super::machine::Machine;
use super::stop::{Flow, Stop};
use super::types::Type;
use super::value::Value;
use super::versions::SUM_VERSION;
use crate::schedule::{Function, MOST_TERMS, Op};

const FABS: Op = Op::Math(Function::Fabs);
const INFINITY: Value = Value::Number(crate::schedule::Number::Float(f64::INFINITY));
/// A float has the power of two for any exponent up to this size.
const SAFE_EXPONENT: i32 = 1000;

impl Machine<'_, '_> {
    pub fn call_math(&mut self, name: &str, args: &[Value]) -> Flow<Value> {
        let log = Op::Math(Function::Log);
        match (name, args) {
            ("math.log", &[x, Value::Null]) => self.compute(log, &[x]),
            ("math.log", &[x, base]) => {
                let logs = [self.compute(log, &[x])?, self.compute(log, &[base])?];
                self.compute(Op::Div, &logs)
            }
            ("math.radians" | "math.degrees", &[x]) => {
                let factor = if name == "math.radians" {
                    1f64.to_radians()
                } else {
                    1f64.to_degrees()
                };
                let x = self.compute(Op::ToFloat, &[x])?;
                self.compute(Op::Mul, &[x, Value::float(factor)])
            }
            ("math.isnan" | "math.isinf" | "math.isfinite", &[x]) => {
                let size = self.compute(FABS, &[x])?;
                match name {
                    "math.isnan" => self.compute(Op::Ne, &[size, size]),
                    "math.isinf" => self.compute(Op::Eq, &[size, INFINITY]),
                    _ => self.compute(Op::Lt, &[size, INFINITY]),
                }
            }
            ("math.factorial", &[n]) => self.falling_product(n, n, false),
            ("math.comb", &[n, k]) => self.falling_product(n, k, true),
            ("math.ldexp", &[x, exponent]) => self.ldexp(x, exponent),
            ("math.modf", &[x]) => self.modf(x),
            ("math.isclose", &[a, b, relative, absolute]) => {
                self.is_close(a, b, relative, absolute)
            }
            ("math.fsum", &[items]) => self.fsum(items),
            ("math.prod", &[items, start]) => {
                let items = self.collect(items)?;
                self.fold(Op::Mul, start, &items)
            }
            _ => match name.strip_prefix("math.").and_then(Function::named) {
                Some(function) => self.compute(Op::Math(function), args),
                None => wrong_arguments(name),
            },
        }
    }

    /// `n * (n - 1) * ...` over `count` factors, divided by the factorial of `count` if it
    /// `counts_subsets`.
    fn falling_product(&mut self, n: Value, count: Value, counts_subsets: bool) -> Flow<Value> {
        let n = self.integer(n)?;
        let count = self.integer(count)?;
        if n < 0 || count < 0 {
            return Err(Stop::Raises);
        }
        (0..count).try_fold(Value::int(1), |product, step| {
            self.charge(4)?;
            let product = self.compute(Op::Mul, &[product, Value::int(n - step)])?;
            self.compute(
                Op::FloorDiv,
                &[
                    product,
                    Value::int(if counts_subsets { step + 1 } else { 1 }),
                ],
            )
        })
    }

    fn ldexp(&mut self, x: Value, exponent: Value) -> Flow<Value> {
        if self.type_of(exponent)?.is_numpy() {
            return wrong_arguments("math.ldexp");
        }
        let x = self.compute(Op::ToFloat, &[x])?;
        let mut result = x;
        let mut remaining = exponent;
        // Three such factors take any float to zero or to infinity.
        for _ in 0..3 {
            let raised = self.compute(Op::Max, &[remaining, Value::int(-SAFE_EXPONENT)])?;
            let part = self.compute(Op::Min, &[raised, Value::int(SAFE_EXPONENT)])?;
            let factor = self.compute(Op::Math(Function::Pow), &[Value::int(2), part])?;
            result = self.compute(Op::Mul, &[result, factor])?;
            remaining = self.compute(Op::Sub, &[remaining, part])?;
        }
        if !self.is_finite(result)? && self.is_finite(x)? {
            return Err(Stop::Raises);
        }
        Ok(result)
    }

    /// Both parts have the sign of `x`, and infinity has no fraction.
    fn modf(&mut self, x: Value) -> Flow<Value> {
        let x = self.compute(Op::ToFloat, &[x])?;
        let whole = self.compute(Op::Numpy(Function::Trunc), &[x])?;
        let whole = self.compute(Op::ToFloat, &[whole])?;
        let size = self.compute(FABS, &[x])?;
        let fraction = if self.test(Op::Eq, size, INFINITY)? {
            self.compute(Op::Math(Function::Copysign), &[Value::int(0), x])?
        } else {
            self.compute(Op::Math(Function::Fmod), &[x, Value::int(1)])?
        };
        self.tuple(vec![fraction, whole])
    }

    fn is_close(&mut self, a: Value, b: Value, relative: Value, absolute: Value) -> Flow<Value> {
        if self.test(Op::Lt, relative, Value::int(0))?
            || self.test(Op::Lt, absolute, Value::int(0))?
        {
            return Err(Stop::Raises);
        }
        let a = self.compute(Op::ToFloat, &[a])?;
        let b = self.compute(Op::ToFloat, &[b])?;
        if !self.is_finite(a)? || !self.is_finite(b)? {
            return self.compute(Op::Eq, &[a, b]);
        }
        let relative = self.compute(Op::ToFloat, &[relative])?;
        let absolute = self.compute(Op::ToFloat, &[absolute])?;
        let difference = self.compute(Op::Sub, &[a, b])?;
        let gap = self.compute(FABS, &[difference])?;
        let sizes = [self.compute(FABS, &[a])?, self.compute(FABS, &[b])?];
        let larger = self.compute(Op::Max, &sizes)?;
        let share = self.compute(Op::Mul, &[relative, larger])?;
        // From zero, so that a NaN is passed over.
        let allowed = self.fold(Op::Max, Value::float(0.0), &[absolute, share])?;
        self.compute(Op::Le, &[gap, allowed])
    }

    pub fn fold(&mut self, op: Op, start: Value, items: &[Value]) -> Flow<Value> {
        self.charge(items.len())?;
        items
            .iter()
            .try_fold(start, |so_far, &item| self.binary(op, so_far, item))
    }

    fn fsum(&mut self, iterable: Value) -> Flow<Value> {
        let mut terms = vec![Value::float(0.0)];
        for item in self.collect(iterable)? {
            let item = self.unboxed(item);
            terms.push(self.compute(Op::ToFloat, &[item])?);
        }
        let total = self.compensated_sum(&terms)?;
        if !self.is_finite(total)? {
            return Err(Stop::Unmodelled(
                "passes NaN or infinity to `math.fsum`, which cannot be followed".to_owned(),
            ));
        }
        Ok(total)
    }

    /// From Python 3.12 on, `sum` carries the rounding error of Python's floats along, up to the
    /// first item of another type.
    pub fn sum(&mut self, start: Value, items: &[Value]) -> Flow<Value> {
        let mut terms = if start == Value::int(0) {
            Vec::new()
        } else {
            vec![start]
        };
        terms.extend(items);
        let mut count = 0;
        while count < terms.len()
            && terms[count].is_number()
            && !self.are_all(&terms[count..=count], Type::is_numpy)?
        {
            count += 1;
        }
        let total = self.fold(Op::Add, start, items)?;
        if count < 3 || self.minors.1 < 12 {
            return Ok(total);
        }
        let leading = self.compensated_sum(&terms[..count])?;
        let exact = self.fold(Op::Add, leading, &terms[count..])?;
        let is_compensated =
            exact == total || self.minors.0 >= 12 || self.choices.choose(SUM_VERSION, 2) == 1;
        Ok(if is_compensated { exact } else { total })
    }

    fn compensated_sum(&mut self, terms: &[Value]) -> Flow<Value> {
        terms[1..]
            .chunks(MOST_TERMS - 1)
            .try_fold(terms[0], |so_far, more| {
                self.compute(Op::Sum, &[&[so_far], more].concat())
            })
    }
}
