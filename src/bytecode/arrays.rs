//! numpy's functions, on scalars and on arrays of one axis.

use std::sync::Arc;

use super::builtins::wrong_arguments;
use super::library;
use super::machine::Machine;
use super::stop::{Flow, Stop, refuse};
use super::value::{Arguments, Object, Value};
use crate::schedule::{Function, Node, Number, Op, Table};

impl Machine<'_, '_> {
    /// The elements that `np.array(iterable)` would have: all floats if any is one.
    pub fn array_items(&mut self, iterable: Value) -> Flow<Vec<Value>> {
        let items = self.collect(iterable)?;
        if let Some(Object::Array(_)) = self.object(iterable).as_deref() {
            return Ok(items);
        }
        let is = |wanted: fn(Number) -> bool| items.iter().any(|item| matches!(item, Value::Number(number) if wanted(*number)));
        let cast = if is(|number| matches!(number, Number::Float(_) | Number::Np64(_))) { Op::ToNp64 } else { Op::ToNumpy };
        self.charge(items.len())?;
        items.iter().map(|&item| self.compute(cast, &[item])).collect()
    }

    fn constants(&mut self, iterable: Value, function: &str) -> Flow<Vec<f64>> {
        let items = self.collect(iterable)?;
        items.into_iter().map(|item| if let Value::Number(number) = item { Ok(number.real()) } else { wrong_arguments(function) }).collect()
    }

    fn numpy_value(&mut self, value: Value) -> Flow<Value> {
        self.broadcast(Op::ToNumpy, &[value], true)
    }

    pub fn call_numpy(&mut self, name: &'static str, mut arguments: Arguments) -> Flow<Value> {
        arguments.arrange(match name {
            "np.interp" => &["x", "xp", "fp", "left", "right"],
            "np.clip" if arguments.keywords.iter().any(|(key, _)| key.starts_with("a_")) => &["a", "a_min", "a_max"],
            "np.clip" => &["a", "min", "max"],
            "np.round" | "np.round_" | "np.around" => &["a", "decimals"],
            "np.array" | "np.asarray" => &["object", "dtype"],
            "np.linspace" | "np.logspace" | "np.geomspace" => &["start", "stop", "num"],
            "np.searchsorted" => &["a", "v", "side"],
            "np.digitize" => &["x", "bins", "right"],
            "np.average" => &["a", "axis", "weights"],
            "np.select" => &["condlist", "choicelist", "default"],
            _ => &[],
        });
        let args = arguments.only_positional(name)?;
        for group in [Self::elementwise, Self::lookups, Self::rearrangements, Self::reductions] {
            if let Some(result) = group(self, name, args)? {
                return Ok(result);
            }
        }
        wrong_arguments(name)
    }

    fn elementwise(&mut self, name: &str, args: &[Value]) -> Flow<Option<Value>> {
        let operator = |op, machine: &mut Self, args: &[Value]| {
            let is_typed = args.iter().any(|arg| matches!(arg, Value::Number(number) if number.is_numpy()));
            let first = if is_typed { args[0] } else { machine.numpy_value(args[0])? };
            machine.broadcast(op, &[&[first], &args[1..]].concat(), true)
        };
        Ok(Some(match (name, args) {
            ("np.array" | "np.asarray", &[items] | &[items, Value::None]) => self.numpy_value(items)?,
            ("np.array" | "np.asarray", &[items, dtype]) => self.cast(items, dtype)?,
            ("np.float32", &[x]) => self.cast(x, Value::Native("np.float32"))?,
            ("np.clip", &[x, Value::None, high]) => self.broadcast(Op::NpMin, &[x, high], true)?,
            ("np.clip", &[x, low] | &[x, low, Value::None]) => self.broadcast(Op::NpMax, &[x, low], true)?,
            ("np.clip", &[_, _, _]) => self.broadcast(Op::NpClip, args, true)?,
            ("np.round" | "np.round_" | "np.around", &[x]) => operator(Op::Round, self, &[x, Value::int(0)])?,
            ("np.round" | "np.round_" | "np.around", &[x, digits]) => {
                self.numpy_value(x).and_then(|x| self.broadcast(Op::Round, &[x, digits], true))?
            }
            // Python's own skip a NaN that comes second.
            ("np.fmin" | "np.fmax", &[Value::Number(bound), x] | &[x, Value::Number(bound)]) if !bound.real().is_nan() => {
                if self.may_be_single(x)? {
                    return wrong_arguments(name);
                }
                let (bound, op) = (Value::Number(bound), if name == "np.fmin" { Op::Min } else { Op::Max });
                self.compute(op, &[bound, x]).and_then(|chosen| self.among(chosen, &[bound, x]))?
            }
            ("np.float_power", &[x, y]) => {
                let pair = [self.broadcast(Op::ToNp64, &[x], true)?, self.broadcast(Op::ToNp64, &[y], true)?];
                self.broadcast(Op::NpPow, &pair, true)?
            }
            ("np.isscalar", &[x]) if x.is_number() => Value::bool(true),
            ("np.finfo", &[dtype]) => {
                let [eps, tiny, max] = match dtype {
                    Value::Native("np.float32") => [f32::EPSILON, f32::MIN_POSITIVE, f32::MAX].map(f64::from),
                    Value::Native("float") | Value::Op(Op::ToNp64) => [f64::EPSILON, f64::MIN_POSITIVE, f64::MAX],
                    _ => return wrong_arguments(name),
                };
                let field = |(name, value): (&str, f64)| Ok((name.into(), self.cast(Value::float(value), dtype)?));
                let fields = [("eps", eps), ("tiny", tiny), ("max", max), ("min", -max)].into_iter().map(field).collect::<Flow<_>>()?;
                self.make(Object::Instance(Value::Native("finfo"), fields, None))?
            }
            ("np.square", &[x]) => operator(Op::Mul, self, &[x, x])?,
            ("np.radians" | "np.deg2rad", &[x]) => operator(Op::Mul, self, &[x, Value::float(1f64.to_radians())])?,
            ("np.isnan", &[x]) => operator(Op::Ne, self, &[x, x])?,
            ("np.isfinite", &[x]) => {
                operator(Op::Abs, self, &[x]).and_then(|size| self.binary(Op::Lt, size, Value::float(f64::INFINITY)))?
            }
            ("np.isclose", &[x, y]) => {
                let gap = operator(Op::Sub, self, &[x, y]).and_then(|gap| self.unary(Op::Abs, gap))?;
                let relative = operator(Op::Abs, self, &[y]).and_then(|size| self.binary(Op::Mul, Value::float(1e-5), size))?;
                self.binary(Op::Add, Value::float(1e-8), relative).and_then(|allowed| self.binary(Op::Le, gap, allowed))?
            }
            ("np.logical_not", &[x]) => operator(Op::Eq, self, &[x, Value::int(0)])?,
            ("np.logical_and" | "np.logical_or", &[x, y]) => {
                let (x, y) = (self.broadcast(Op::ToNpBool, &[x], true)?, self.broadcast(Op::ToNpBool, &[y], true)?);
                self.binary(if name == "np.logical_and" { Op::BitAnd } else { Op::BitOr }, x, y)?
            }
            _ => match library::numpy_operator(name) {
                Some(op) if op.takes(args.len()) => operator(op, self, args)?,
                _ => return Ok(None),
            },
        }))
    }

    /// Whether a float32 has any part in `value`.
    fn may_be_single(&mut self, value: Value) -> Flow<bool> {
        let formula = self.term(value).map(|term| self.paths.builder.finish(term))?;
        self.charge(formula.nodes().len())?;
        Ok(formula.nodes().iter().any(|node| match node {
            Node::Constant(number) => number.is_single(),
            other => matches!(other, Node::Apply(Op::ToNp32 | Op::ToNp32V1, _)),
        }))
    }

    pub fn cast(&mut self, value: Value, dtype: Value) -> Flow<Value> {
        let op = match dtype {
            Value::Native("float") | Value::Op(Op::ToNp64) => Op::ToNp64,
            Value::Native("int") | Value::Op(Op::ToNpInt) => Op::ToNpInt,
            // numpy 2 needs Python 3.9, and numpy 1 stops at 3.12.
            Value::Native("np.float32") => {
                let by_python = (self.minors.1 < 9).then_some(true).or((self.minors.0 > 12).then_some(false));
                let is_v1 = self.is_numpy_1.or(by_python).unwrap_or_else(|| self.choices.choose(super::NUMPY_VERSION, 2) == 1);
                if is_v1 { Op::ToNp32V1 } else { Op::ToNp32 }
            }
            _ => return refuse("converts to a numpy type that cannot be followed"),
        };
        self.broadcast(op, &[value], true)
    }

    fn lookups(&mut self, name: &str, args: &[Value]) -> Flow<Option<Value>> {
        Ok(Some(match (name, args) {
            ("np.interp", &[x, knots, values, ref outside @ ..]) => {
                let table = Table::new(self.constants(knots, name)?, self.constants(values, name)?)?;
                self.charge(table.knots().len())?;
                let ends = [(Op::Lt, table.knots()[0]), (Op::Gt, table.knots()[table.knots().len() - 1])];
                for (&value, (beyond, end)) in outside.iter().zip(ends).filter(|(value, _)| **value != Value::None) {
                    if self.test(beyond, x, Value::float(end))? {
                        return self.compute(Op::ToNp64, &[value]).map(Some);
                    }
                }
                self.interp(x, Arc::new(table))?
            }
            ("np.where", &[test, then, otherwise]) if args.iter().all(|arg| arg.is_number()) => {
                let chosen = if self.truth(test)? { then } else { otherwise };
                self.among(chosen, &[then, otherwise])?
            }
            ("np.select", &[tests, choices, ref default @ ..]) => {
                let choices = [self.collect(choices)?, vec![default.first().copied().unwrap_or(Value::int(0))]].concat();
                let tests = self.collect(tests)?;
                let first = tests.iter().map(|&test| self.truth(test)).enumerate().find(|(_, holds)| !matches!(holds, Ok(false)));
                let position = first.map_or(Ok(tests.len()), |(position, holds)| holds.map(|_| position))?;
                self.among(*choices.get(position).filter(|_| choices.len() == tests.len() + 1).ok_or(Stop::Raises)?, &choices)?
            }
            ("np.searchsorted", &[items, x, ref side @ ..]) if x.is_number() => {
                let is_right = side.first().and_then(|&side| self.text(side)).as_deref() == Some("right");
                let items = self.array_items(items)?;
                Value::Number(Number::NpInt(self.insertion_point(&items, x, is_right, None)? as i64))
            }
            ("np.digitize", &[x, bins, ref right @ ..]) if x.is_number() => {
                let (is_rising, mut items) = (self.constants(bins, name)?.is_sorted(), self.array_items(bins)?);
                let after_equals = !self.truth(right.first().copied().unwrap_or(Value::None))?;
                if !is_rising {
                    items.reverse();
                }
                let position = self.insertion_point(&items, x, after_equals, None)?;
                Value::Number(Number::NpInt(if is_rising { position } else { items.len() - position } as i64))
            }
            ("np.linspace" | "np.logspace", &[start, stop, ref count @ ..]) => {
                let count = self.integer(count.first().copied().unwrap_or(Value::int(50)))?;
                let line = self.linspace(start, stop, count.try_into().map_err(|_| Stop::Raises)?)?;
                if name == "np.logspace" { self.broadcast(Op::NpPow, &[Value::float(10.0), line], true)? } else { line }
            }
            ("np.geomspace", &[Value::Number(start), Value::Number(stop), count]) if start.real() > 0.0 && stop.real() > 0.0 => {
                let ends = [start, stop].map(|end| Value::Number(Number::Np64(end.real())));
                let log = Op::Numpy(Function::Log10);
                let logs = [self.compute(log, &ends[..1])?, self.compute(log, &ends[1..])?, count];
                let mut points = self.call_numpy("np.logspace", logs.into()).and_then(|points| self.collect(points))?;
                // numpy puts the ends back exactly.
                points.last_mut().into_iter().for_each(|last| *last = ends[1]);
                points.first_mut().into_iter().for_each(|first| *first = ends[0]);
                self.make(Object::Array(points))?
            }
            ("np.heaviside", &[x, at_zero]) if x.is_number() && !self.sample(x)?.is_single() => {
                let zero = Value::int(0);
                let step = if self.test(Op::Eq, x, zero)? { at_zero } else { self.compute(Op::Numpy(Function::Sign), &[x])? };
                let step = if step == at_zero { step } else { self.compute(Op::NpMax, &[step, zero])? };
                self.compute(Op::ToNp64, &[step])?
            }
            ("np.piecewise", &[x, tests, pieces]) if matches!(self.sample(x)?, Number::Float(_) | Number::Np64(_)) => {
                self.piecewise(x, tests, pieces)?
            }
            ("np.arange", _) if args.iter().all(|arg| matches!(arg, Value::Number(Number::Int(_)))) => self
                .call_native("range", Arguments { positional: args.to_vec(), keywords: Vec::new() })
                .and_then(|range| self.numpy_value(range))?,
            _ => return Ok(None),
        }))
    }

    pub fn interp(&mut self, x: Value, table: Arc<Table>) -> Flow<Value> {
        self.charge(table.knots().len() / 2)?;
        let x = self.term(x)?;
        let term = self.paths.builder.interp(x, table)?;
        self.symbol(term)
    }

    /// The last test that holds wins, and a piece without a test is the default.
    fn piecewise(&mut self, x: Value, tests: Value, pieces: Value) -> Flow<Value> {
        let (tests, pieces) = (self.collect(tests)?, self.collect(pieces)?);
        if !(tests.len()..=tests.len() + 1).contains(&pieces.len()) {
            return Err(Stop::Raises);
        }
        let mut chosen = Vec::new();
        for (&test, &piece) in tests.iter().zip(&pieces) {
            chosen.extend(self.truth(test)?.then_some(piece));
        }
        chosen.extend(pieces.get(tests.len()).filter(|_| chosen.is_empty()));
        chosen.into_iter().try_fold(Value::Number(Number::Np64(0.0)), |_, piece| {
            let x = self.compute(Op::ToNp64, &[x])?;
            let value = if piece.is_number() { piece } else { self.call(piece, [x].into())? };
            self.compute(Op::ToNp64, &[value])
        })
    }

    /// `chosen` with the type that numpy gives it beside the values that were not chosen.
    fn among(&mut self, chosen: Value, all: &[Value]) -> Flow<Value> {
        if all.iter().any(|value| matches!(value, Value::Number(number) if number.is_single())) {
            return refuse("chooses between numbers of different precision");
        }
        let mut has_float = false;
        for &value in all {
            // One that is complex makes the result complex, chosen or not.
            self.compute(Op::ToFloat, &[value])?;
            has_float |= self.sample(value).is_ok_and(|number| number.integer().is_none());
        }
        self.compute(if has_float { Op::ToNp64 } else { Op::ToNumpy }, &[chosen])
    }

    fn linspace(&mut self, start: Value, stop: Value, count: usize) -> Flow<Value> {
        self.reserve(count)?;
        self.charge(count)?;
        let (start, stop) = (self.compute(Op::ToNp64, &[start])?, self.compute(Op::ToNp64, &[stop])?);
        let step = self.compute(Op::Sub, &[stop, start]).and_then(|width| self.compute(Op::Div, &[width, Value::int(count.max(2) - 1)]))?;
        let point = |at: usize| match at {
            1.. if at + 1 == count => Ok(stop),
            _ => self.compute(Op::Mul, &[Value::int(at), step]).and_then(|offset| self.compute(Op::Add, &[offset, start])),
        };
        let points = (0..count).map(point).collect::<Flow<_>>()?;
        self.make(Object::Array(points))
    }

    fn rearrangements(&mut self, name: &str, args: &[Value]) -> Flow<Option<Value>> {
        let items = match (name, args) {
            ("np.flip", &[items]) => self.row(items, name)?.into_iter().rev().collect(),
            ("np.sort", &[items]) => {
                let items = self.row(items, name).and_then(|items| self.list(items))?;
                self.sorted([items].into())?
            }
            ("np.diff", &[items]) => {
                self.row(items, name)?.windows(2).map(|pair| self.compute(Op::Sub, &[pair[1], pair[0]])).collect::<Flow<_>>()?
            }
            ("np.where" | "np.nonzero" | "np.flatnonzero", &[tests]) => {
                let mut positions = Vec::new();
                for (test, position) in self.row(tests, name)?.into_iter().zip(0..) {
                    positions.extend(self.truth(test)?.then_some(Value::Number(Number::NpInt(position))));
                }
                positions
            }
            _ => return Ok(None),
        };
        let array = self.make(Object::Array(items))?;
        Ok(Some(if matches!(name, "np.where" | "np.nonzero") { self.tuple(vec![array])? } else { array }))
    }

    /// The elements of an array of one axis.
    fn row(&mut self, iterable: Value, function: &str) -> Flow<Vec<Value>> {
        let items = self.array_items(iterable)?;
        self.charge(items.len())?;
        if items.iter().all(|item| item.is_number()) { Ok(items) } else { wrong_arguments(function) }
    }

    fn reductions(&mut self, name: &str, args: &[Value]) -> Flow<Option<Value>> {
        let [zero, one] = [0, 1].map(|value| Value::Number(Number::NpInt(value)));
        let items = match (name, args) {
            ("np.dot", &[x, y]) => self.numpy_value(x).and_then(|x| self.broadcast(Op::Mul, &[x, y], true))?,
            ("np.average", &[items, Value::None, weights]) => {
                let totals = [self.call_numpy("np.dot", [items, weights].into())?, self.call_numpy("np.sum", [weights].into())?];
                // Unlike numpy's division, this raises at 0.
                return if self.truth(totals[1])? { self.compute(Op::Div, &totals).map(Some) } else { Err(Stop::Raises) };
            }
            ("np.polyval", &[coefficients, _]) => coefficients,
            (_, &[items]) => items,
            _ => return Ok(None),
        };
        let items = if items.is_number() { vec![self.numpy_value(items)?] } else { self.array_items(items)? };
        let start =
            if items.first().is_some_and(|item| matches!(item, Value::Number(number) if number.is_single())) { None } else { Some(zero) };
        let Some(zero) = start else { return refuse("reduces an array of float32, which cannot be followed") };
        let first = items.first().copied().ok_or(Stop::Raises);
        Ok(Some(match name {
            "np.sum" | "np.dot" => self.fold(Op::Add, zero, &items)?,
            "np.prod" => self.fold(Op::Mul, one, &items)?,
            "np.mean" | "np.average" => {
                self.fold(Op::Add, zero, &items).and_then(|total| self.compute(Op::Div, &[total, Value::int(items.len())]))?
            }
            "np.min" | "np.amin" => self.fold(Op::NpMin, first?, &items[1..])?,
            "np.max" | "np.amax" => self.fold(Op::NpMax, first?, &items[1..])?,
            "np.argmin" | "np.argmax" => Value::Number(Number::NpInt(
                first.and_then(|_| self.best(if name == "np.argmin" { Op::Lt } else { Op::Gt }, &items))? as i64,
            )),
            "np.count_nonzero" | "np.any" | "np.all" => {
                let count = Value::int(items.iter().try_fold(0, |count, &item| self.truth(item).map(|holds| count + usize::from(holds)))?);
                match name {
                    "np.any" => self.compute(Op::Gt, &[count, zero])?,
                    "np.all" => self.compute(Op::Eq, &[count, Value::Number(Number::NpInt(items.len() as i64))])?,
                    _ => count,
                }
            }
            "np.cumsum" => {
                let mut total = zero;
                let totals =
                    items.iter().map(|&item| self.compute(Op::Add, &[total, item]).inspect(|&sum| total = sum)).collect::<Flow<_>>()?;
                self.make(Object::Array(totals))?
            }
            "np.polyval" => items.iter().try_fold(zero, |so_far, &coefficient| {
                self.binary(Op::Mul, so_far, args[args.len() - 1]).and_then(|scaled| self.binary(Op::Add, scaled, coefficient))
            })?,
            _ => return Ok(None),
        }))
    }
}
