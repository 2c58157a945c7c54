//! Python's builtins, and the few functions of its standard library that schedules use.

use super::instruction::Collection::{Dict, List, Set, Tuple};
use super::library;
use super::machine::Machine;
use super::stop::{Flow, Stop, refuse};
use super::value::{Arguments, Iter, Object, Value};
use crate::schedule::{Function, MOST_TERMS, Number, Op};

impl Arguments {
    /// Takes a keyword argument out.
    pub fn take(&mut self, name: &str) -> Option<Value> {
        let position = self.keywords.iter().position(|(key, _)| **key == *name)?;
        Some(self.keywords.remove(position).1)
    }

    /// Moves keyword arguments into the positions that `names` gives them. A gap becomes `None`.
    pub fn arrange(&mut self, names: &[&str]) {
        for (position, name) in names.iter().enumerate().skip(self.positional.len()) {
            if let Some(value) = self.take(name) {
                self.positional.resize(position, Value::None);
                self.positional.push(value);
            }
        }
    }

    /// The positional arguments, once no keyword is left over.
    pub fn only_positional(&self, function: &str) -> Flow<&[Value]> {
        self.keywords
            .first()
            .map_or(Ok(&self.positional), |(name, _)| refuse(format!("passes `{name}` to `{function}`, which cannot be followed")))
    }
}

pub(super) fn wrong_arguments<T>(function: &str) -> Flow<T> {
    refuse(format!("calls `{function}` in a way that cannot be followed"))
}

impl Machine<'_, '_> {
    pub fn call_op(&mut self, op: Op, mut arguments: Arguments) -> Flow<Value> {
        arguments.arrange(if op == Op::Round { &["number", "ndigits"] } else { &[] });
        match (op, arguments.only_positional(&op.name())?) {
            (Op::Round, &[x, Value::None]) => self.compute(op, &[x]),
            (_, args) if !op.takes(args.len()) => wrong_arguments(&op.name()),
            (Op::Math(_) | Op::Round, args) => self.compute(op, args),
            (Op::Numpy(_) | Op::NpMin | Op::NpMax | Op::NpPow | Op::ToNp64 | Op::ToNpInt, args) | (_, args @ [_]) => {
                self.broadcast(op, args, op != Op::Abs && op != Op::Neg)
            }
            (_, args) => self.binary(op, args[0], args[1]),
        }
    }

    pub fn call_native(&mut self, name: &'static str, mut arguments: Arguments) -> Flow<Value> {
        match name {
            "print" | "warn" | "debug" | "info" | "warning" | "error" => return self.format(&arguments.positional).map(|_| Value::None),
            "exception" | "repr" | "format" => return self.format(&arguments.positional),
            "min" | "max" => return self.extreme(name, arguments),
            "sorted" => return self.sorted(arguments).and_then(|items| self.list(items)),
            "bisect" | "bisect_left" | "bisect_right" => return self.bisect(name, arguments),
            "partial" if !arguments.positional.is_empty() => return self.make(Object::Partial(arguments.positional.remove(0), arguments)),
            "dict" => return self.new_dict(arguments),
            "math.isclose" => return self.is_close(arguments),
            "sum" | "math.prod" | "enumerate" => arguments.arrange(&["iterable", "start"]),
            _ if name.starts_with("np.") || library::numpy_operator(name).is_some() => return self.call_numpy(name, arguments),
            _ if library::schedule_fields(name).is_some() => return self.instantiate(Value::Native(name), arguments),
            "get_linear_fn" => return self.instantiate(Value::Native("LinearSchedule"), arguments),
            "get_schedule_fn" => return self.instantiate(Value::Native("FloatSchedule"), arguments),
            "constant_fn" => return self.instantiate(Value::Native("ConstantSchedule"), arguments),
            "linear_schedule" => return self.instantiate(Value::Native("SimpleLinearSchedule"), arguments),
            _ => {}
        }
        let args = arguments.only_positional(name)?;
        for group in [Self::on_numbers, Self::on_iterables, Self::on_objects] {
            if let Some(result) = group(self, name, args)? {
                return Ok(result);
            }
        }
        wrong_arguments(name)
    }

    fn on_numbers(&mut self, name: &str, args: &[Value]) -> Flow<Option<Value>> {
        let log = Op::Math(Function::Log);
        Ok(Some(match (name, args) {
            ("float" | "int", &[x]) => match self.text(x).map(|text| text.trim().replace('_', "")) {
                Some(text) if text.len() > 64 => return wrong_arguments(name),
                Some(text) if name == "float" => text.parse().map_or_else(|_| wrong_arguments(name), |value| Ok(Value::float(value)))?,
                Some(text) => text.parse::<i64>().map_or_else(|_| wrong_arguments(name), |value| Ok(Value::int(value)))?,
                None if x == Value::None => return Err(Stop::Raises),
                None => self.compute(if name == "float" { Op::ToFloat } else { Op::ToInt }, &[x])?,
            },
            ("bool", &[x]) => self.unary(Op::ToBool, x)?,
            ("str", &[x]) => self.text(x).map_or_else(|| self.format(&[x]), |_| Ok(x))?,
            ("divmod", &[x, y]) => {
                let pair = vec![self.compute(Op::FloorDiv, &[x, y])?, self.compute(Op::Mod, &[x, y])?];
                self.tuple(pair)?
            }
            ("math.log", &[x]) => self.compute(log, &[x])?,
            ("math.log", &[x, base]) => {
                let logs = [self.compute(log, &[x])?, self.compute(log, &[base])?];
                self.compute(Op::Div, &logs)?
            }
            ("math.radians" | "math.degrees", &[x]) => {
                let (x, factor) =
                    (self.compute(Op::ToFloat, &[x])?, if name == "math.radians" { 1f64.to_radians() } else { 1f64.to_degrees() });
                self.compute(Op::Mul, &[x, Value::float(factor)])?
            }
            ("math.isnan" | "math.isinf" | "math.isfinite", &[x]) => {
                let size = self.compute(Op::Math(Function::Fabs), &[x])?;
                let infinity = Value::float(f64::INFINITY);
                let (op, other) = [("math.isnan", Op::Ne, size), ("math.isinf", Op::Eq, infinity)]
                    .iter()
                    .find(|test| test.0 == name)
                    .map_or((Op::Lt, infinity), |test| (test.1, test.2));
                self.compute(op, &[size, other])?
            }
            ("math.factorial", &[n]) => self.falling_product(n, n, false)?,
            ("math.comb", &[n, k]) => self.falling_product(n, k, true)?,
            ("math.ldexp", &[x, power]) => {
                let factor = self.compute(Op::Math(Function::Pow), &[Value::int(2), power])?;
                self.compute(Op::ToFloat, &[x]).and_then(|x| self.compute(Op::Mul, &[x, factor]))?
            }
            ("math.modf", &[x]) => {
                let (x, fraction) = (self.compute(Op::ToFloat, &[x])?, self.compute(Op::Math(Function::Fmod), &[x, Value::int(1)])?);
                self.compute(Op::Sub, &[x, fraction]).and_then(|whole| self.tuple(vec![fraction, whole]))?
            }
            ("range", [_] | [_, _] | [_, _, _]) => {
                let mut bounds = [0, 0, 1];
                for (bound, &arg) in bounds.iter_mut().skip(usize::from(args.len() == 1)).zip(args) {
                    *bound = i64::try_from(self.integer(arg)?).map_or_else(|_| wrong_arguments(name), |bound| Ok(bound.into()))?;
                }
                if bounds[2] == 0 { Err(Stop::Raises) } else { self.make(Object::Range(bounds)) }?
            }
            ("slice", &[stop]) => self.make(Object::Slice([Value::None, stop, Value::None]))?,
            ("slice", &[start, stop, ref step @ ..]) => {
                self.make(Object::Slice([start, stop, step.first().copied().unwrap_or(Value::None)]))?
            }
            _ => return Ok(None),
        }))
    }

    /// `n * (n - 1) * ...` over `count` factors, divided by the factorial of `count` if it `counts_subsets`.
    fn falling_product(&mut self, n: Value, count: Value, counts_subsets: bool) -> Flow<Value> {
        let (n, count) = (self.integer(n)?, self.integer(count)?);
        if n < 0 || count < 0 {
            return Err(Stop::Raises);
        }
        (0..count).try_fold(Value::int(1), |product, step| {
            self.charge(4)?;
            let product = self.compute(Op::Mul, &[product, Value::int(n - step)])?;
            self.compute(Op::FloorDiv, &[product, Value::int(if counts_subsets { step + 1 } else { 1 })])
        })
    }

    fn on_iterables(&mut self, name: &str, args: &[Value]) -> Flow<Option<Value>> {
        let or = |rest: &[Value], default| rest.first().copied().unwrap_or(default);
        let state = match (name, args) {
            ("count", _) => Iter::Count(or(args, Value::int(0)), or(args.get(1..).unwrap_or_default(), Value::int(1))),
            ("enumerate", &[items, ref start @ ..]) => {
                Iter::Zip(vec![self.make(Object::Iterator(Iter::Count(or(start, Value::int(0)), Value::int(1))))?, self.iterate(items)?])
            }
            ("zip", _) => Iter::Zip(self.iterate_all(args)?),
            ("map", &[function, ref iterables @ ..]) => Iter::Map(function, self.iterate_all(iterables)?),
            ("filter", &[test, items]) => Iter::Filter(test, self.iterate(items)?),
            ("takewhile", &[test, items]) => Iter::While(test, Some(self.iterate(items)?)),
            ("reversed" | "chain" | "pairwise" | "accumulate", [_, ..]) => {
                let items = self.rearranged(name, args)?;
                Iter::Over(self.list(items)?, 0)
            }
            _ => return self.consume(name, args),
        };
        self.make(Object::Iterator(state)).map(Some)
    }

    fn iterate_all(&mut self, iterables: &[Value]) -> Flow<Vec<Value>> {
        self.reserve(iterables.len())?;
        iterables.iter().map(|&iterable| self.iterate(iterable)).collect()
    }

    fn rearranged(&mut self, name: &str, args: &[Value]) -> Flow<Vec<Value>> {
        let mut items = self.collect(args[0])?;
        match (name, &args[1..]) {
            ("reversed", []) => items.reverse(),
            ("pairwise", []) => return items.windows(2).map(|pair| self.tuple(pair.to_vec())).collect(),
            ("accumulate", []) => {
                for at in 1..items.len() {
                    items[at] = self.binary(Op::Add, items[at - 1], items[at])?;
                }
            }
            ("chain", others) => {
                for &other in others {
                    let more = self.collect(other)?;
                    self.reserve(more.len())?;
                    items.extend(more);
                }
            }
            _ => return wrong_arguments(name),
        }
        Ok(items)
    }

    fn consume(&mut self, name: &str, args: &[Value]) -> Flow<Option<Value>> {
        Ok(Some(match (name, args) {
            ("iter", &[items]) => self.iterate(items)?,
            ("len", &[items]) => Value::int(self.len(items)?),
            ("next", &[iterator, ref default @ ..]) => self.next(iterator)?.or(default.first().copied()).ok_or(Stop::Raises)?,
            ("list" | "tuple" | "set" | "frozenset", [] | [_]) => {
                let collection = self.make(Object::Items(
                    if name == "list" {
                        List
                    } else if name == "tuple" {
                        Tuple
                    } else {
                        Set
                    },
                    Vec::new(),
                ))?;
                args.iter().try_for_each(|&items| self.extend(collection, items)).map(|()| collection)?
            }
            ("any" | "all", &[items]) => {
                let iterator = self.iterate(items)?;
                while let Some(item) = self.next(iterator)? {
                    if self.truth(item)? == (name == "any") {
                        return Ok(Some(Value::bool(name == "any")));
                    }
                }
                Value::bool(name == "all")
            }
            ("sum" | "math.fsum", &[items, ref start @ ..]) => {
                let (items, is_exact) = (self.collect(items)?, name == "math.fsum");
                self.sum(start.first().copied().unwrap_or(if is_exact { Value::float(0.0) } else { Value::int(0) }), &items, is_exact)?
            }
            ("math.prod", &[items, ref start @ ..]) => {
                let items = self.collect(items)?;
                self.fold(Op::Mul, start.first().copied().unwrap_or(Value::int(1)), &items)?
            }
            ("reduce", &[function, items, ref start @ ..]) => {
                let mut items = [start.to_vec(), self.collect(items)?].concat().into_iter();
                let first = items.next().ok_or(Stop::Raises)?;
                items.try_fold(first, |so_far, item| self.call(function, [so_far, item].into()))?
            }
            _ => return Ok(None),
        }))
    }

    pub fn fold(&mut self, op: Op, start: Value, items: &[Value]) -> Flow<Value> {
        self.charge(items.len())?;
        items.iter().try_fold(start, |so_far, &item| self.binary(op, so_far, item))
    }

    /// `fsum`, and `sum` from Python 3.12 on, carry the rounding error of floats along, which can move a threshold.
    fn sum(&mut self, start: Value, items: &[Value], is_fsum: bool) -> Flow<Value> {
        let total = self.fold(Op::Add, start, items)?;
        let terms: Vec<_> = Some(start).filter(|&start| start != Value::int(0)).into_iter().chain(items.iter().copied()).collect();
        if terms.len() < 3 || !total.is_number() || self.minors.1 < 12 && !is_fsum {
            return Ok(total);
        }
        let exact =
            terms[1..].chunks(MOST_TERMS - 1).try_fold(terms[0], |so_far, more| self.compute(Op::Sum, &[&[so_far], more].concat()))?;
        let is_compensated = exact == total || is_fsum || self.minors.0 >= 12 || self.choices.choose(super::SUM_VERSION, 2) == 1;
        Ok(if is_compensated { exact } else { total })
    }

    fn on_objects(&mut self, name: &str, args: &[Value]) -> Flow<Option<Value>> {
        Ok(Some(match (name, args) {
            ("super", &[class, this]) => self.make(Object::Super(class, this))?,
            ("itemgetter", &[key]) => self.make(Object::Partial(Value::Native("item"), [key].into()))?,
            ("item", &[key, owner]) => self.item(owner, key)?,
            ("isinstance", &[value, classes]) => Value::bool(self.is_instance(value, classes)?),
            ("type", &[value]) if value.is_number() && !self.sample(value)?.is_numpy() => {
                Value::Native(number_classes(self.sample(value)?)[0])
            }
            ("callable", &[value]) => Value::bool(match self.object(value).as_deref() {
                None => matches!(value, Value::Op(_) | Value::Native(_)),
                Some(Object::Function(_) | Object::Partial(..) | Object::Table(_) | Object::Class(_)) => true,
                Some(Object::Str(_) | Object::Items(..) | Object::Array(_)) => false,
                Some(Object::Instance(..)) => self.special_method(value, "__call__")?.is_some(),
                _ => return self.cannot("tests", value),
            }),
            ("getattr" | "hasattr", &[owner, attribute, ref default @ ..]) => match (self.text(attribute), self.object(owner).as_deref()) {
                (Some(attribute), Some(Object::Module(_))) if name == "getattr" && default.is_empty() => {
                    self.attribute(owner, &attribute)?
                }
                (Some(attribute), Some(Object::Instance(_, _, None))) => match self.find_attribute(owner, &attribute)? {
                    found if name == "hasattr" => Value::bool(found.is_some()),
                    found => found.or(default.first().copied()).ok_or(Stop::Raises)?,
                },
                _ => return self.cannot("looks into", owner),
            },
            ("match sequence", &[subject]) => Value::bool(match self.object(subject).as_deref() {
                Some(Object::Items(List | Tuple, _) | Object::Range(_) | Object::Instance(_, _, Some(_))) => true,
                None | Some(Object::Str(_) | Object::Items(..)) => false,
                _ => return self.cannot("matches", subject),
            }),
            ("match mapping", &[subject]) => Value::bool(match self.object(subject).as_deref() {
                Some(Object::Items(kind, _)) => *kind == Dict,
                None | Some(Object::Str(_)) => false,
                _ => return self.cannot("matches", subject),
            }),
            ("match keys", &[subject, keys]) => {
                let mut values = Vec::new();
                for key in self.collect(keys)? {
                    if !self.contains(subject, key)? {
                        return Ok(Some(Value::None));
                    }
                    values.push(self.item(subject, key)?);
                }
                self.tuple(values)?
            }
            // A copy would hide a change to it, so it is taken from the file's own dict, which cannot change.
            ("vars", &[Value::Saved(id)]) if matches!(self.object(args[0]).as_deref(), Some(Object::Instance(_, _, None))) => {
                let state = self.saved.graph.call(id).and_then(|call| call.state).filter(|&state| self.saved.graph.dict(state).is_some());
                state.map_or_else(|| wrong_arguments(name), |state| Ok(Value::Saved(state)))?
            }
            ("getLogger", _) => self.make(Object::Module("logging".into()))?,
            ("match class", &[subject, class @ Value::Native(_), names, count]) if self.len(names)? == 0 => {
                match self.is_instance(subject, class)? {
                    true => self.integer(count).and_then(|count| self.tuple(vec![subject; count.clamp(0, 1) as usize]))?,
                    false => Value::None,
                }
            }
            _ => return Ok(None),
        }))
    }

    fn is_instance(&mut self, value: Value, classes: Value) -> Flow<bool> {
        if let Some(Object::Items(Tuple, classes)) = self.object(classes).as_deref() {
            return self.nested(|machine| classes.iter().try_fold(false, |found, &class| Ok(found || machine.is_instance(value, class)?)));
        }
        let own: &[&str] = match self.object(value).as_deref() {
            None if value.is_number() => number_classes(self.sample(value)?),
            None | Some(Object::Function(_) | Object::Partial(..) | Object::Table(_)) => &[],
            Some(Object::Str(_)) => &["str"],
            Some(Object::Items(List, _)) => &["list"],
            Some(Object::Items(Tuple, _)) => &["tuple"],
            Some(Object::Items(Dict, _)) => &["dict"],
            Some(Object::Array(_)) => &["np.ndarray"],
            Some(&Object::Instance(class, _, None)) if !matches!(classes, Value::Native("object" | "Number" | "Real")) => {
                return Ok(self.ancestors(class, false)?.contains(&classes));
            }
            _ => return self.cannot("tests the type of", value),
        };
        match (classes, self.object(classes).as_deref()) {
            (Value::Native(class @ ("int" | "float" | "bool" | "str" | "list" | "tuple" | "dict" | "np.ndarray" | "np.floating")), _) => {
                Ok(own.contains(&class))
            }
            (Value::Native("Number" | "Real"), _) => Ok(value.is_number() && !matches!(self.sample(value)?, Number::NpBool(_))),
            (_, Some(Object::Class(_))) => Ok(false),
            _ => self.cannot("tests for the type of", classes),
        }
    }

    fn new_dict(&mut self, arguments: Arguments) -> Flow<Value> {
        let dict = self.make(Object::Items(Dict, Vec::new()))?;
        arguments.positional.iter().try_for_each(|&source| self.extend(dict, source))?;
        for (name, value) in arguments.keywords {
            let key = self.string(&name)?;
            self.add_all(dict, &[key, value])?;
        }
        Ok(dict)
    }

    fn is_close(&mut self, mut arguments: Arguments) -> Flow<Value> {
        let (relative, absolute) =
            (arguments.take("rel_tol").unwrap_or(Value::float(1e-9)), arguments.take("abs_tol").unwrap_or(Value::float(0.0)));
        let &[a, b] = arguments.only_positional("math.isclose")? else { return wrong_arguments("math.isclose") };
        let size = Op::Math(Function::Fabs);
        let (difference, sizes) = (self.compute(Op::Sub, &[a, b])?, [self.compute(size, &[a])?, self.compute(size, &[b])?]);
        let allowed = self.compute(Op::Max, &sizes).and_then(|larger| self.compute(Op::Mul, &[relative, larger]))?;
        let sides = [self.compute(size, &[difference])?, self.compute(Op::Max, &[allowed, absolute])?];
        self.compute(Op::Le, &sides)
    }
}

fn number_classes(number: Number) -> &'static [&'static str] {
    match number {
        Number::Bool(_) => &["bool", "int"],
        Number::Int(_) => &["int"],
        Number::Float(_) => &["float"],
        Number::Np64(_) => &["float", "np.floating"],
        Number::Np32(_) | Number::Np32V1(_) => &["np.floating"],
        Number::NpBool(_) | Number::NpInt(_) => &[],
    }
}
