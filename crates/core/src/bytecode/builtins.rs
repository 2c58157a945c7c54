//! Calls a function of the library, and Python's builtins among them.

use super::binding::wrong_arguments;
use super::instruction::Collection;
use super::instruction::Collection::{Dict, List, Set, Tuple};
use super::library;
use super::machine::Machine;
use super::stop::{Flow, Stop};
use super::value::{Arguments, Fields, Object, Value};
use crate::schedule::Op;

/// Longer than any number that a person writes.
const LONGEST_NUMBER: usize = 64;

impl Machine<'_, '_> {
    /// Every call goes through the table, so each function below sees exactly the parameters of one
    /// of its rows.
    pub fn call_native(&mut self, name: &'static str, arguments: Arguments) -> Flow<Value> {
        if self.saved.knows_torch
            && let Some(result) = self.torch_call(name, &arguments)?
        {
            return Ok(result);
        }
        let Arguments {
            positional: args,
            keywords,
        } = self.bind_to_table(name, &arguments)?;
        match name.rsplit_once('.').map_or("", |(owner, _)| owner) {
            "math" => self.call_math(name, &args),
            "np" => self.call_numpy(name, &args),
            "np.ndarray" | "np.generic" => self.call_numpy_method(name, &args),
            "list" | "tuple" | "set" | "dict" | "str" | "float" | "object" => {
                self.call_method(name, &args, &keywords)
            }
            "sb3" | "rl_zoo3" => self.make_ready_made(name, &args),
            "itertools" => self.make_iterator(name, &args),
            "bisect" => self.bisect(name, &args),
            "logging" | "warnings" => self.show(name, &args),
            _ => self.call_builtin(name, &args, keywords),
        }
    }

    fn call_builtin(
        &mut self,
        name: &'static str,
        args: &[Value],
        keywords: Fields,
    ) -> Flow<Value> {
        if let Some(op) = library::operation(name) {
            return match *args {
                [x] => self.unary(op, x),
                [x, y] => self.binary(op, x, y),
                _ => wrong_arguments(name),
            };
        }
        match (name, args) {
            ("round", &[x, Value::None]) => self.compute(Op::Round, &[x]),
            ("round", _) => self.compute(Op::Round, args),
            ("float" | "int", &[x]) => self.number_of(name, x),
            ("divmod", _) => {
                let pair = vec![
                    self.compute(Op::FloorDiv, args)?,
                    self.compute(Op::Mod, args)?,
                ];
                self.tuple(pair)
            }
            ("len", &[items]) => self.len(items).map(Value::int),
            ("range", _) => self.range(args),
            ("slice", &[stop]) => self.make(Object::Slice([Value::None, stop, Value::None])),
            ("slice", &[start, stop, step]) => self.make(Object::Slice([start, stop, step])),
            ("list", &[source]) => self.new_collection(List, source),
            ("tuple", &[source]) => self.new_collection(Tuple, source),
            ("set" | "frozenset", &[source]) => self.new_collection(Set, source),
            ("dict", &[source]) => {
                let dict = self.new_collection(Dict, Value::Null)?;
                self.update_dict(dict, source, &keywords).map(|()| dict)
            }
            ("iter" | "reversed" | "enumerate" | "zip" | "map" | "filter", _) => {
                self.make_iterator(name, args)
            }
            ("next", &[iterator, default]) => self
                .next(iterator)?
                .or(default.if_given())
                .ok_or(Stop::Raises),
            ("any" | "all", &[items]) => self
                .finds(items, name == "any")
                .map(|found| Value::bool(found == (name == "any"))),
            ("sum", &[items, start]) => {
                let items = self.collect(items)?;
                self.sum(start, &items)
            }
            ("min" | "max", _) => self.extreme(name, args),
            ("sorted", &[items, key, reverse]) => {
                let items = self.candidates(items, key)?;
                let is_reversed = self.truth(reverse)?;
                let items = self.sorted(items, key, is_reversed)?;
                self.list(items)
            }
            ("functools.partial", &[function, fixed]) => {
                let positional = self.collect(fixed)?;
                self.make(Object::Partial(
                    function,
                    Arguments {
                        positional,
                        keywords,
                    },
                ))
            }
            ("functools.reduce", &[function, items, initial]) => {
                self.reduce_with(function, items, initial)
            }
            ("operator.itemgetter", &[key]) => self.make(Object::ItemGetter(key)),
            ("isinstance" | "type" | "callable" | "getattr" | "hasattr" | "vars" | "super", _) => {
                self.examine(name, args)
            }
            ("str", &[text]) if self.text(text).is_some() => Ok(text),
            _ => self.show(name, args),
        }
    }

    /// The functions whose only effect is text for a person to read.
    fn show(&mut self, name: &str, args: &[Value]) -> Flow<Value> {
        if name == "logging.getLogger" {
            return self.make(Object::Module("logging".into()));
        }
        let text = self.format(args)?;
        Ok(if name == "print" || name.contains('.') {
            Value::None
        } else {
            text
        })
    }

    /// `float(x)` or `int(x)`
    pub fn number_of(&mut self, name: &str, x: Value) -> Flow<Value> {
        if x == Value::None {
            return Err(Stop::Raises);
        }
        let Some(text) = self.text(x) else {
            let x = self.unboxed(x);
            return self.compute(
                if name == "float" {
                    Op::ToFloat
                } else {
                    Op::ToInt
                },
                &[x],
            );
        };
        match parse_number(text.trim(), name == "float") {
            Some(number) => Ok(number),
            None => wrong_arguments(name),
        }
    }

    pub fn range(&mut self, args: &[Value]) -> Flow<Value> {
        let mut bounds = [0, 0, 1];
        let skipped = usize::from(args.len() == 1);
        for (bound, &arg) in bounds.iter_mut().skip(skipped).zip(args) {
            *bound = self.integer(arg)?;
            if i64::try_from(*bound).is_err() {
                return wrong_arguments("range");
            }
        }
        if bounds[2] == 0 {
            return Err(Stop::Raises);
        }
        self.make(Object::Range(bounds))
    }

    pub fn new_collection(&mut self, kind: Collection, source: Value) -> Flow<Value> {
        let collection = self.make(Object::Items(kind, Vec::new()))?;
        if source != Value::Null {
            self.extend(collection, source)?;
        }
        Ok(collection)
    }

    /// `source` may be left out.
    pub fn update_dict(&mut self, dict: Value, source: Value, keywords: &Fields) -> Flow<()> {
        if source != Value::Null {
            self.extend(dict, source)?;
        }
        for (name, value) in keywords {
            let key = self.string(name)?;
            self.add_all(dict, &[key, *value])?;
        }
        Ok(())
    }

    /// Whether some item's truth is `wanted`. Later items are not asked for.
    fn finds(&mut self, iterable: Value, wanted: bool) -> Flow<bool> {
        let iterator = self.iterate(iterable)?;
        while let Some(item) = self.next(iterator)? {
            if self.truth(item)? == wanted {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn reduce_with(&mut self, function: Value, iterable: Value, initial: Value) -> Flow<Value> {
        let iterator = self.iterate(iterable)?;
        let mut result = if initial == Value::Null {
            self.next(iterator)?.ok_or(Stop::Raises)?
        } else {
            initial
        };
        while let Some(item) = self.next(iterator)? {
            result = self.call(function, [result, item].into())?;
        }
        Ok(result)
    }
}

fn parse_number(text: &str, is_float: bool) -> Option<Value> {
    if text.len() > LONGEST_NUMBER {
        return None;
    }
    // Python takes an underscore only between two digits.
    for (position, _) in text.match_indices('_') {
        let neighbours = [
            text[..position].chars().next_back()?,
            text[position + 1..].chars().next()?,
        ];
        if !neighbours.iter().all(char::is_ascii_digit) {
            return None;
        }
    }
    let digits = text.replace('_', "");
    if is_float {
        digits.parse().ok().map(Value::float)
    } else {
        digits.parse::<i64>().ok().map(Value::int)
    }
}
