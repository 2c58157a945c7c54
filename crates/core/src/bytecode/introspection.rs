//! What a schedule can ask about a value: its class, its attributes, and whether it fits a pattern.

use super::binding::wrong_arguments;
use super::instruction::Collection::{Dict, List, Set, Tuple};
use super::library;
use super::machine::Machine;
use super::stop::{Flow, Stop};
use super::types::Type;
use super::value::{Object, Value};
use crate::bytecode::signatures::Kind;
use crate::schedule::Op;

/// The classes of the library that `isinstance` can test for.
const TESTABLE: [&str; 17] = [
    "bool",
    "int",
    "float",
    "str",
    "list",
    "tuple",
    "dict",
    "numbers.Number",
    "numbers.Real",
    "np.ndarray",
    "np.generic",
    "np.floating",
    "np.integer",
    "np.bool_",
    "np.int64",
    "np.float64",
    "np.float32",
];

impl Machine<'_, '_> {
    pub fn examine(&mut self, name: &str, args: &[Value]) -> Flow<Value> {
        match (name, args) {
            ("super", &[class, this]) => self.make(Object::Super(class, this)),
            ("isinstance", &[value, classes]) => self.is_instance(value, classes).map(Value::bool),
            ("type", &[number]) => Ok(Value::Native(self.classes_of_number(number)?[0])),
            ("callable", &[value]) => match self.is_callable(value)? {
                Some(is_callable) => Ok(Value::bool(is_callable)),
                None => self.cannot("tests", value),
            },
            ("getattr", &[owner, attribute, Value::Null]) => {
                let attribute = self.text(attribute).unwrap_or_default();
                self.attribute(owner, &attribute)
            }
            ("getattr", &[owner, attribute, default]) => Ok(self
                .optional_attribute(owner, attribute)?
                .unwrap_or(default)),
            ("hasattr", &[owner, attribute]) => Ok(Value::bool(
                self.optional_attribute(owner, attribute)?.is_some(),
            )),
            // A copy would hide a change to it, so it is taken from the file's own dict, which
            // cannot change.
            ("vars", &[Value::Saved(id)]) => {
                match self.saved.graph.call(id).and_then(|call| call.state) {
                    Some(state) if self.saved.graph.dict(state).is_some() => {
                        Ok(Value::Saved(state))
                    }
                    _ => wrong_arguments(name),
                }
            }
            _ => wrong_arguments(name),
        }
    }

    /// Only for an instance whose attributes are all in the file.
    fn optional_attribute(&mut self, owner: Value, name: Value) -> Flow<Option<Value>> {
        let object = self.object(owner);
        let Some(&Object::Instance(class, _, None)) = object.as_deref() else {
            return self.cannot("looks into", owner);
        };
        if class == Value::Native("np.finfo") {
            return self.cannot("looks into", owner);
        }
        let name = self.text(name).unwrap_or_default();
        // Python would catch an `AttributeError` from a property.
        let was_in_try = std::mem::replace(&mut self.in_try, true);
        let found = self.find_attribute(owner, &name);
        self.in_try = was_in_try;
        found
    }

    /// `None` if it cannot be told.
    pub fn is_callable(&mut self, value: Value) -> Flow<Option<bool>> {
        Ok(Some(match self.object(value).as_deref() {
            None => matches!(value, Value::Native(_)),
            Some(
                Object::Function(_) | Object::Partial(..) | Object::Table(_) | Object::Class(_),
            ) => true,
            Some(Object::ItemGetter(_) | Object::Composition(_) | Object::ReadyMadeMethod(..)) => {
                true
            }
            Some(
                Object::Str(_)
                | Object::Items(..)
                | Object::Array(_)
                | Object::Range(_)
                | Object::View(..)
                | Object::Iterator(_),
            ) => false,
            Some(Object::Instance(..)) => self.special_method(value, "__call__")?.is_some(),
            Some(Object::Attribute(owner, name)) => {
                let attribute = self.attribute(*owner, name)?;
                return self.nested(|machine| machine.is_callable(attribute));
            }
            _ => return Ok(None),
        }))
    }

    /// Its own class comes first.
    fn classes_of_number(&mut self, number: Value) -> Flow<&'static [&'static str]> {
        // A complex number has none of these classes. The formula keeps this where it may meet one,
        // and is then refused.
        self.compute(Op::Abs, &[number])?;
        Ok(match self.type_of(number)? {
            Type::Bool => &["bool", "int", "numbers.Real", "numbers.Number"],
            Type::Int => &["int", "numbers.Real", "numbers.Number"],
            Type::Float => &["float", "numbers.Real", "numbers.Number"],
            Type::NpBool => &["np.bool_", "np.generic"],
            Type::NpInt if self.versions.has_int32 => {
                return self.cannot("tests the type of", number);
            }
            Type::NpInt => &[
                "np.int64",
                "np.integer",
                "np.generic",
                "numbers.Real",
                "numbers.Number",
            ],
            Type::Np64 => &[
                "np.float64",
                "float",
                "np.floating",
                "np.generic",
                "numbers.Real",
                "numbers.Number",
            ],
            Type::Np32 | Type::Np32V1 => &[
                "np.float32",
                "np.floating",
                "np.generic",
                "numbers.Real",
                "numbers.Number",
            ],
        })
    }

    fn is_instance(&mut self, value: Value, wanted: Value) -> Flow<bool> {
        if self.saved.knows_torch
            && let Some(is_instance) = self.torch_is_instance(value, wanted)?
        {
            return Ok(is_instance);
        }
        let wanted_name = match (wanted, self.object(wanted).as_deref()) {
            (_, Some(Object::Items(Tuple, alternatives))) => {
                for &class in alternatives {
                    if self.nested(|machine| machine.is_instance(value, class))? {
                        return Ok(true);
                    }
                }
                return Ok(false);
            }
            (Value::Native(name), _)
                if TESTABLE.contains(&name) || library::schedule_fields(name).is_some() =>
            {
                name
            }
            (_, Some(Object::Class(_))) => "",
            _ => return self.cannot("tests for the type of", wanted),
        };
        let classes: &[&str] = match self.object(value).as_deref() {
            None if value.is_number() => self.classes_of_number(value)?,
            None
            | Some(
                Object::Function(_)
                | Object::Partial(..)
                | Object::Table(_)
                | Object::ItemGetter(_),
            ) => &[],
            Some(
                Object::Range(_) | Object::View(..) | Object::Iterator(_) | Object::Items(Set, _),
            ) => &[],
            Some(Object::Str(_)) => &["str"],
            Some(Object::Items(List, _)) => &["list"],
            Some(Object::Items(Tuple, _)) => &["tuple"],
            Some(Object::Items(Dict, _)) => &["dict"],
            Some(Object::Array(_)) => &["np.ndarray"],
            Some(Object::Instance(class, _, items)) => {
                let is_tuple = items.is_some() && self.is_named_tuple(*class)?;
                return Ok(self.ancestors(*class, is_tuple)?.contains(&wanted)
                    || is_tuple && wanted_name == "tuple");
            }
            _ => return self.cannot("tests the type of", value),
        };
        Ok(classes.contains(&wanted_name))
    }

    /// The steps of a `match` statement.
    pub fn match_pattern(&mut self, step: &str, args: &[Value]) -> Flow<Value> {
        match (step, args) {
            ("match sequence", &[subject]) => match self.object(subject).as_deref() {
                None
                | Some(
                    Object::Str(_)
                    | Object::Items(..)
                    | Object::Range(_)
                    | Object::Instance(_, _, Some(_)),
                ) => self.is_of_kind(subject, Kind::Sequence).map(Value::bool),
                _ => self.cannot("matches", subject),
            },
            ("match mapping", &[subject]) => match self.object(subject).as_deref() {
                None | Some(Object::Str(_) | Object::Items(..)) => {
                    self.is_of_kind(subject, Kind::Dict).map(Value::bool)
                }
                _ => self.cannot("matches", subject),
            },
            ("match keys", &[subject, keys]) => {
                let mut values = Vec::new();
                for key in self.collect(keys)? {
                    if !self.contains(subject, key)? {
                        return Ok(Value::None);
                    }
                    values.push(self.item(subject, key)?);
                }
                self.tuple(values)
            }
            // Only Python's own classes capture the whole subject.
            ("match class", &[subject, class @ Value::Native(name), keywords, count])
                if self.len(keywords)? == 0 =>
            {
                if !self.is_instance(subject, class)? {
                    return Ok(Value::None);
                }
                match self.integer(count)? {
                    0 => self.tuple(Vec::new()),
                    1 if !name.contains('.') => self.tuple(vec![subject]),
                    _ => Err(Stop::Raises),
                }
            }
            _ => wrong_arguments(step),
        }
    }
}
