//! numpy's functions that make arrays or work on each element, and the way to its others.

use super::arithmetic::NARROW;
use super::binding::wrong_arguments;
use super::library;
use super::machine::Machine;
use super::stop::{Flow, Stop, refuse};
use super::types::Type;
use super::value::{Object, Value};
use crate::schedule::{Function, Number, Op};

impl Machine<'_, '_> {
    pub fn call_numpy(&mut self, name: &'static str, args: &[Value]) -> Flow<Value> {
        if let Some(op) = library::operation(name) {
            return self.for_each_element(args, |machine, numbers| machine.ufunc(op, numbers));
        }
        match (name, args) {
            // The same array, so that a change to one is a change to the other.
            ("np.asarray", &[array, dtype]) if self.is_array_of(array, dtype) => Ok(array),
            ("np.array" | "np.asarray", &[value, dtype]) => self.cast(value, dtype),
            (
                "np.float64" | "np.double" | "np.float_" | "np.float32" | "np.int64" | "np.int_",
                &[value],
            ) => self.scalar_or_array(value, Value::Native(name)),
            ("np.isscalar", &[value]) => {
                Ok(Value::bool(value.is_number() || self.text(value).is_some()))
            }
            ("np.finfo", &[dtype]) => self.float_limits(dtype),
            ("np.clip", &[x, low, high]) => self.clip(x, low, high),
            ("np.round" | "np.round_" | "np.around", &[x, digits]) => {
                self.for_each_element(&[x], |machine, numbers| {
                    let x = machine.compute(Op::ToNumpy, numbers)?;
                    machine.compute(Op::Round, &[x, digits])
                })
            }
            (
                "np.square" | "np.isnan" | "np.isfinite" | "np.logical_not" | "np.logical_and"
                | "np.logical_or" | "np.float_power",
                _,
            ) => self.for_each_element(args, |machine, numbers| {
                machine.composed_ufunc(name, numbers)
            }),
            ("np.interp" | "np.searchsorted" | "np.digitize", _) => self.look_up(name, args),
            _ => {
                self.require_no_single(name, args)?;
                self.call_numpy_on_doubles(name, args)
            }
        }
    }

    fn call_numpy_on_doubles(&mut self, name: &'static str, args: &[Value]) -> Flow<Value> {
        match (name, args) {
            (
                "np.radians" | "np.deg2rad" | "np.heaviside" | "np.fmin" | "np.fmax" | "np.isclose",
                _,
            ) => self.for_each_element(args, |machine, numbers| {
                machine.composed_ufunc(name, numbers)
            }),
            ("np.arange", _) => {
                let range = self.range(args)?;
                self.cast(range, Value::Native("int"))
            }
            (
                "np.linspace" | "np.logspace" | "np.geomspace",
                &[start, stop, count, endpoint, ref base @ ..],
            ) => {
                let count = usize::try_from(self.integer(count)?).map_err(|_| Stop::Raises)?;
                let has_end = self.truth(endpoint)?;
                match base {
                    [] if name == "np.geomspace" => self.geomspace(start, stop, count, has_end),
                    [] => self.linspace(start, stop, count, has_end),
                    _ => {
                        let exponents = self.linspace(start, stop, count, has_end)?;
                        self.broadcast(Op::NpPow, &[base[0], exponents])
                    }
                }
            }
            (
                "np.flip" | "np.sort" | "np.diff" | "np.nonzero" | "np.flatnonzero" | "np.where",
                &[row],
            ) => self.rearranged(name, row),
            ("np.where" | "np.select" | "np.piecewise", _) => self.look_up(name, args),
            _ => self.reduce(name, args),
        }
    }

    fn is_array_of(&mut self, value: Value, dtype: Value) -> bool {
        let wanted = self.dtype_named(dtype);
        matches!(self.object(value).as_deref(), Some(Object::Array(array))
            if wanted.is_none_or(|wanted| wanted == array.dtype))
    }

    pub fn scalar_or_array(&mut self, value: Value, dtype: Value) -> Flow<Value> {
        let number = self.unboxed(value);
        match self.dtype_named(dtype) {
            Some(wanted) if number.is_number() => self.converted(number, wanted),
            _ => self.cast(value, dtype),
        }
    }

    /// `op` by numpy's rules, even on Python's numbers.
    fn ufunc(&mut self, op: Op, numbers: &[Value]) -> Flow<Value> {
        let mut numbers = numbers.to_vec();
        let is_operator = !matches!(op, Op::Numpy(_) | Op::NpMin | Op::NpMax | Op::NpPow);
        if is_operator && self.are_all(&numbers, |member| !member.is_numpy())? {
            numbers[0] = self.compute(Op::ToNumpy, &numbers[..1])?;
        }
        self.compute(op, &numbers)
    }

    /// The functions of one element that a formula has no operation for.
    fn composed_ufunc(&mut self, name: &str, numbers: &[Value]) -> Flow<Value> {
        match (name, numbers) {
            ("np.square" | "np.radians" | "np.deg2rad" | "np.heaviside", _)
                if self.are_all(numbers, Type::is_bool)? =>
            {
                refuse(NARROW)
            }
            ("np.square", &[x]) => self.ufunc(Op::Mul, &[x, x]),
            ("np.radians" | "np.deg2rad", &[x]) => {
                self.ufunc(Op::Mul, &[x, Value::float(1f64.to_radians())])
            }
            ("np.isnan", &[x]) => {
                let x = self.compute(Op::ToNumpy, &[x])?;
                self.compute(Op::Ne, &[x, x])
            }
            ("np.isfinite", &[x]) => self.finiteness(x),
            ("np.logical_not", &[x]) => self.ufunc(Op::Eq, &[x, Value::int(0)]),
            ("np.logical_and" | "np.logical_or", &[x, y]) => {
                let truths = [
                    self.converted(x, Type::NpBool)?,
                    self.converted(y, Type::NpBool)?,
                ];
                self.compute(
                    if name == "np.logical_and" {
                        Op::BitAnd
                    } else {
                        Op::BitOr
                    },
                    &truths,
                )
            }
            ("np.float_power", &[x, y]) => {
                let doubles = [
                    self.converted(x, Type::Np64)?,
                    self.converted(y, Type::Np64)?,
                ];
                self.compute(Op::NpPow, &doubles)
            }
            ("np.heaviside", &[x, at_zero]) => {
                if self.test(Op::Eq, x, Value::int(0))? {
                    return self.converted(at_zero, Type::Np64);
                }
                let x = self.converted(x, Type::Np64)?;
                let sign = self.compute(Op::Numpy(Function::Sign), &[x])?;
                self.compute(Op::NpMax, &[sign, Value::int(0)])
            }
            ("np.fmin" | "np.fmax", &[x, y]) => {
                // Python's own skip a NaN that comes second.
                let pair = if self.is_nan(x)? { [y, x] } else { [x, y] };
                let chosen =
                    self.compute(if name == "np.fmin" { Op::Min } else { Op::Max }, &pair)?;
                self.among(chosen, numbers)
            }
            ("np.isclose", &[x, y, relative, absolute]) => {
                self.numpy_is_close(x, y, relative, absolute)
            }
            _ => wrong_arguments(name),
        }
    }

    fn finiteness(&mut self, x: Value) -> Flow<Value> {
        let size = self.ufunc(Op::Abs, &[x])?;
        self.compute(Op::Lt, &[size, Value::float(f64::INFINITY)])
    }

    /// `abs(x - y) <= absolute + relative * abs(y) and isfinite(y) or x == y`
    fn numpy_is_close(
        &mut self,
        x: Value,
        y: Value,
        relative: Value,
        absolute: Value,
    ) -> Flow<Value> {
        for tolerance in [relative, absolute] {
            // numpy 1 does not let an equal pair pass a tolerance that nothing passes.
            if !self.is_finite(tolerance)? || self.test(Op::Lt, tolerance, Value::int(0))? {
                return wrong_arguments("np.isclose");
            }
        }
        let y = self.converted(y, Type::Np64)?;
        let difference = self.compute(Op::Sub, &[x, y])?;
        let gap = self.compute(Op::Abs, &[difference])?;
        let size = self.compute(Op::Abs, &[y])?;
        let share = self.compute(Op::Mul, &[relative, size])?;
        let allowed = self.compute(Op::Add, &[absolute, share])?;
        let conditions = [self.compute(Op::Le, &[gap, allowed])?, self.finiteness(y)?];
        let alternatives = [
            self.compute(Op::BitAnd, &conditions)?,
            self.compute(Op::Eq, &[x, y])?,
        ];
        self.compute(Op::BitOr, &alternatives)
    }

    fn clip(&mut self, x: Value, low: Value, high: Value) -> Flow<Value> {
        let (op, bounds) = match (low, high) {
            (Value::None, Value::None) => return wrong_arguments("np.clip"),
            (Value::None, _) => (Op::NpMin, vec![high]),
            (_, Value::None) => (Op::NpMax, vec![low]),
            _ => (Op::NpClip, vec![low, high]),
        };
        self.for_each_element(&[&[x], &bounds[..]].concat(), |machine, numbers| {
            for &bound in &numbers[1..] {
                // numpy before 1.25 takes it for no bound.
                if machine.is_nan(bound)? {
                    return Err(Stop::Unmodelled(
                        "clips at NaN, which cannot be followed".to_owned(),
                    ));
                }
            }
            let mut numbers = numbers.to_vec();
            if op != Op::NpClip {
                numbers[0] = machine.compute(Op::ToNumpy, &numbers[..1])?;
            }
            if machine
                .possible_types_of_all(&numbers[1..])?
                .any(Type::is_single)
                && machine.are_all(&numbers[..1], Type::is_bool)?
            {
                return wrong_arguments("np.clip");
            }
            machine.compute(op, &numbers)
        })
    }

    fn float_limits(&mut self, dtype: Value) -> Flow<Value> {
        let Some(dtype) = self.dtype_named(dtype).filter(|dtype| !dtype.is_whole()) else {
            return wrong_arguments("np.finfo");
        };
        let [eps, tiny, max] = match dtype {
            Type::Np64 => [f64::EPSILON, f64::MIN_POSITIVE, f64::MAX],
            _ => [f32::EPSILON, f32::MIN_POSITIVE, f32::MAX].map(f64::from),
        };
        let limits = [("eps", eps), ("tiny", tiny), ("max", max), ("min", -max)];
        let fields =
            limits.map(|(name, value)| (name.into(), Value::Number(dtype.one().with_real(value))));
        self.make(Object::Instance(
            Value::Native("np.finfo"),
            fields.into(),
            None,
        ))
    }

    fn linspace(&mut self, start: Value, stop: Value, count: usize, has_end: bool) -> Flow<Value> {
        self.reserve(count)?;
        self.charge(count)?;
        let start = self.converted(start, Type::Np64)?;
        let stop = self.converted(stop, Type::Np64)?;
        let intervals = count.saturating_sub(has_end.into()).max(1);
        let width = self.compute(Op::Sub, &[stop, start])?;
        let step = self.compute(Op::Div, &[width, Value::int(intervals)])?;
        let mut points = Vec::new();
        for position in 0..count {
            let offset = self.compute(Op::Mul, &[Value::int(position), step])?;
            points.push(self.compute(Op::Add, &[offset, start])?);
        }
        if has_end && count > 1 {
            points[count - 1] = stop;
        }
        self.row(Type::Np64, points)
    }

    fn geomspace(&mut self, start: Value, stop: Value, count: usize, has_end: bool) -> Flow<Value> {
        let ends = [
            self.converted(start, Type::Np64)?,
            self.converted(stop, Type::Np64)?,
        ];
        for end in ends {
            if !self.is_finite(end)? || self.test(Op::Le, end, Value::int(0))? {
                return wrong_arguments("np.geomspace");
            }
        }
        let first = self.compute(Op::Numpy(Function::Log10), &ends[..1])?;
        let last = self.compute(Op::Numpy(Function::Log10), &ends[1..])?;
        let exponents = self.linspace(first, last, count, has_end)?;
        let powers = self.broadcast(Op::NpPow, &[Value::float(10.0), exponents])?;
        let mut points = self.collect(powers)?;
        // numpy puts the ends back exactly.
        if count > 0 {
            points[0] = ends[0];
        }
        if has_end && count > 1 {
            points[count - 1] = ends[1];
        }
        self.row(Type::Np64, points)
    }

    fn rearranged(&mut self, name: &str, row: Value) -> Flow<Value> {
        let array = self.array_of(row)?;
        match name {
            "np.flip" => self.row(array.dtype, array.items.into_iter().rev().collect()),
            "np.sort" => {
                let items = self.sorted(array.items, Value::None, false)?;
                self.row(array.dtype, items)
            }
            "np.diff" => {
                let op = if array.dtype == Type::NpBool {
                    Op::Ne
                } else {
                    Op::Sub
                };
                self.charge(array.items.len())?;
                let differences = array
                    .items
                    .windows(2)
                    .map(|pair| self.compute(op, &[pair[1], pair[0]]))
                    .collect::<Flow<_>>()?;
                self.row(array.dtype, differences)
            }
            _ => {
                let positions = self
                    .true_positions(&array.items)?
                    .into_iter()
                    .map(numpy_integer)
                    .collect();
                let positions = self.row(Type::NpInt, positions)?;
                if name == "np.flatnonzero" {
                    Ok(positions)
                } else {
                    self.tuple(vec![positions])
                }
            }
        }
    }
}

pub(super) fn numpy_integer(value: usize) -> Value {
    Value::Number(Number::NpInt(value as i64))
}
