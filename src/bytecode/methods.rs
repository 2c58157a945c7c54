//! Methods of Python's own types, and of the schedule classes of SB3 and RL Zoo.

use std::rc::Rc;

use super::builtins::wrong_arguments;
use super::instruction::Collection::{Dict, List, Set, Tuple};
use super::library;
use super::machine::Machine;
use super::stop::{Flow, Stop};
use super::value::{Arguments, Object, Value};
use crate::schedule::{Number, Op};

impl Machine<'_, '_> {
    pub fn call_method(&mut self, owner: Value, name: &Rc<str>, mut arguments: Arguments) -> Flow<Value> {
        if let Value::Native(class) = owner {
            return self.schedule_method(class, name, arguments);
        }
        // The object is let go before a method changes it, or each `append` would copy it.
        let kind = match self.object(owner).as_deref() {
            Some(Object::Items(kind, _)) => *kind,
            Some(Object::Str(_)) if &**name == "format" => return self.format(&arguments.positional),
            Some(Object::Str(text)) => return self.string_method(text, name, arguments.only_positional(name)?),
            None | Some(Object::Array(_)) => return self.numpy_method(owner, name, arguments),
            // A bound method that the pickle names with `getattr`.
            _ => return self.attribute(owner, name).and_then(|method| self.call(method, arguments)),
        };
        if (kind, &**name) == (List, "sort") {
            arguments.positional.insert(0, owner);
            let sorted = self.sorted(arguments)?;
            return self.items_mut(owner).map(|items| *items = sorted).map(|()| Value::None);
        }
        let done = |()| Value::None;
        match (kind, &**name, arguments.only_positional(name)?) {
            (List, "append", args @ [_]) | (Set, "add", args @ [_]) => self.add_all(owner, args).map(done),
            (List, "extend", &[more]) | (Dict | Set, "update", &[more]) => self.extend(owner, more).map(done),
            (List, "insert", &[at, item]) => {
                let (len, at) = (self.len(owner)? as i128, self.integer(at)?);
                self.reserve(1 + len as usize / 8)?;
                self.items_mut(owner).map(|items| items.insert(if at < 0 { at + len } else { at }.clamp(0, len) as usize, item)).map(done)
            }
            (Dict, "setdefault", &[key, default]) => {
                if !self.contains(owner, key)? {
                    self.set_item(owner, key, default)?;
                }
                self.item(owner, key)
            }
            (List, "reverse", []) => {
                self.len(owner).and_then(|len| self.charge(len)).and_then(|()| self.items_mut(owner)).map(|items| items.reverse()).map(done)
            }
            (List, "pop", at @ ([] | [_])) => {
                let position = self.index(owner, at.first().copied().unwrap_or(Value::int(-1)))?;
                self.len(owner).and_then(|len| self.charge((len - position) / 8))?;
                Ok(self.items_mut(owner)?.remove(position))
            }
            (List | Dict | Set, "copy", []) => {
                self.make(Object::Items(kind, Vec::new())).and_then(|copy| self.extend(copy, owner).map(|()| copy))
            }
            (List | Tuple, "index", &[item]) => {
                self.collect(owner).and_then(|items| self.position(&items, 1, item))?.map(Value::int).ok_or(Stop::Raises)
            }
            (List | Tuple, "count", &[item]) => self
                .collect(owner)?
                .into_iter()
                .try_fold(0, |count, other| Ok(count + usize::from(self.equals(other, item)?)))
                .map(Value::int),
            (Dict, "get", &[key, ref default @ ..]) => {
                if self.contains(owner, key)? {
                    self.item(owner, key)
                } else {
                    Ok(default.first().copied().unwrap_or(Value::None))
                }
            }
            (Dict, "keys" | "values" | "items", []) => {
                let entries = self.entries(owner)?;
                let view = |(key, value)| {
                    if &**name == "items" { self.tuple(vec![key, value]) } else { Ok(if &**name == "keys" { key } else { value }) }
                };
                let items = entries.into_iter().map(view).collect::<Flow<_>>()?;
                self.tuple(items)
            }
            _ => wrong_arguments(name),
        }
    }

    fn string_method(&mut self, text: &str, name: &str, args: &[Value]) -> Flow<Value> {
        self.reserve(text.len())?;
        let texts: Option<Vec<_>> = args.iter().map(|&arg| self.text(arg)).collect();
        match (name, texts.as_deref()) {
            ("startswith", Some([part])) => Ok(Value::bool(text.starts_with(&**part))),
            ("endswith", Some([part])) => Ok(Value::bool(text.ends_with(&**part))),
            ("lower", Some([])) if text.is_ascii() => self.string(&text.to_lowercase()),
            ("upper", Some([])) if text.is_ascii() => self.string(&text.to_uppercase()),
            ("strip", Some([])) => self.string(text.trim()),
            ("split", Some([separator])) if !separator.is_empty() => {
                let parts = text.split(&**separator).map(|part| self.string(part)).collect::<Flow<_>>()?;
                self.list(parts)
            }
            _ => wrong_arguments(name),
        }
    }

    fn numpy_method(&mut self, owner: Value, name: &str, mut arguments: Arguments) -> Flow<Value> {
        let plain = |machine: &mut Self, item: Value| match item {
            Value::Number(number) if number.integer().is_some() => Ok(Value::Number(number.as_cast().1)),
            Value::Symbol(_) if matches!(machine.sample(item), Ok(Number::NpInt(_) | Number::NpBool(_))) => {
                machine.compute(Op::ToInt, &[item])
            }
            _ => machine.compute(Op::ToFloat, &[item]),
        };
        match (name, arguments.positional.as_slice(), library::lookup("numpy", name)) {
            ("item", [], _) => plain(self, owner),
            ("tolist", [], _) => {
                self.collect(owner)?.into_iter().map(|item| plain(self, item)).collect::<Flow<_>>().and_then(|items| self.list(items))
            }
            ("astype", &[dtype], _) => self.cast(owner, dtype),
            ("is_integer", [], _) => self.compute(Op::Mod, &[owner, Value::int(1)]).and_then(|rest| self.compute(Op::Not, &[rest])),
            (
                "clip" | "round" | "sum" | "prod" | "mean" | "min" | "max" | "any" | "all" | "argmin" | "argmax" | "cumsum" | "dot"
                | "searchsorted",
                _,
                Some(function),
            ) => {
                arguments.positional.insert(0, owner);
                self.call(function, arguments)
            }
            _ => wrong_arguments(name),
        }
    }

    /// The `__init__` and `__call__` of a ready-made schedule, with the instance as the first argument.
    fn schedule_method(&mut self, class: &str, name: &str, mut arguments: Arguments) -> Flow<Value> {
        let Some(fields) = library::schedule_fields(class) else { return wrong_arguments(name) };
        arguments.arrange(&[&["self"][..], if name == "__init__" { fields } else { &["progress_remaining"] }].concat());
        match (name, arguments.only_positional(class)?) {
            ("__init__", &[this, ref values @ ..]) if values.len() == fields.len() => {
                for (&field, &value) in fields.iter().zip(values) {
                    let value = match class {
                        "FloatSchedule" if value.is_number() => self.instantiate(Value::Native("ConstantSchedule"), [value].into())?,
                        "SimpleLinearSchedule" => self.call_native("float", [value].into())?,
                        _ => value,
                    };
                    self.set_attribute(this, &field.into(), value)?;
                }
                Ok(Value::None)
            }
            ("__call__", &[this, progress]) => {
                let values = fields.iter().map(|&field| self.attribute(this, &field.into())).collect::<Flow<Vec<_>>>()?;
                match (class, &values[..]) {
                    ("FloatSchedule", &[inner]) => {
                        self.call(inner, [progress].into()).and_then(|value| self.call_native("float", [value].into()))
                    }
                    ("SimpleLinearSchedule", &[initial]) => self.compute(Op::Mul, &[progress, initial]),
                    ("LinearSchedule", &[start, end, fraction]) => self.ramp(progress, start, end, fraction),
                    _ => Ok(values[0]),
                }
            }
            _ => wrong_arguments(class),
        }
    }

    /// The same operations in the same order as SB3's class and its older closure, so that both give one record.
    fn ramp(&mut self, progress: Value, start: Value, end: Value, fraction: Value) -> Flow<Value> {
        let elapsed = self.compute(Op::Sub, &[Value::int(1), progress])?;
        if self.test(Op::Gt, elapsed, fraction)? {
            return Ok(end);
        }
        let change = self.compute(Op::Sub, &[end, start])?;
        let so_far = self.compute(Op::Mul, &[elapsed, change]).and_then(|scaled| self.compute(Op::Div, &[scaled, fraction]))?;
        self.compute(Op::Add, &[start, so_far])
    }
}
