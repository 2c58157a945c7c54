//! Methods of Python's and numpy's own types.

use super::binding::wrong_arguments;
use super::instruction::Collection::{Dict, List, Set, Tuple};
use super::machine::Machine;
use super::stop::{Flow, Stop};
use super::types::Type;
use super::value::{Arguments, Fields, Object, Value, ViewOf};
use crate::bytecode::signatures::signature;
use crate::schedule::Op;

impl Machine<'_, '_> {
    /// `owner.name`, if the table has it for the type of `owner`.
    pub fn builtin_method(&mut self, owner: Value, name: &str) -> Flow<Option<Value>> {
        let classes: &[&str] = match self.object(owner).as_deref() {
            Some(Object::Str(_)) => &["str"],
            Some(Object::Items(List, _)) => &["list"],
            Some(Object::Items(Tuple, _) | Object::Instance(_, _, Some(_))) => &["tuple"],
            Some(Object::Items(Set, _)) => &["set"],
            Some(Object::Items(Dict, _)) => &["dict"],
            Some(Object::Array(_)) => &["np.ndarray"],
            None if owner.is_number() => match self.type_of(owner)? {
                Type::Bool | Type::Int => &[],
                Type::Float => &["float"],
                Type::Np64 => &["np.generic", "float"],
                _ => &["np.generic"],
            },
            _ => &[],
        };
        let Some(method) = classes
            .iter()
            .find_map(|class| signature::listed(&format!("{class}.{name}")))
        else {
            return Ok(None);
        };
        self.make(Object::Partial(Value::Native(method), [owner].into()))
            .map(Some)
    }

    pub fn call_method(&mut self, name: &str, args: &[Value], keywords: &Fields) -> Flow<Value> {
        match (name, args) {
            ("list.append" | "set.add", &[owner, item]) => self.add_all(owner, &[item])?,
            ("dict.update", &[dict, source]) => self.update_dict(dict, source, keywords)?,
            ("list.extend" | "set.update", &[owner, more]) => self.extend(owner, more)?,
            ("list.insert", &[list, index, item]) => {
                let len = self.len(list)? as i128;
                let index = self.integer(index)?;
                let position = if index < 0 { index + len } else { index };
                self.reserve(1 + len as usize / 8)?;
                self.items_mut(list)?
                    .insert(position.clamp(0, len) as usize, item);
            }
            ("list.reverse", &[list]) => {
                let len = self.len(list)?;
                self.charge(len)?;
                self.items_mut(list)?.reverse();
            }
            ("list.sort", &[list, key, reverse]) => {
                let items = self.collect(list)?;
                let is_reversed = self.truth(reverse)?;
                *self.items_mut(list)? = self.sorted(items, key, is_reversed)?;
            }
            ("object.__init__", _) => {}
            ("str.format", _) => {
                let values = keywords.iter().map(|(_, value)| *value);
                return self.format(&args.iter().copied().chain(values).collect::<Vec<_>>());
            }
            _ if name.starts_with("str.") => return self.call_string_method(name, args),
            _ => return self.call_method_with_result(name, args),
        }
        Ok(Value::None)
    }

    fn call_method_with_result(&mut self, name: &str, args: &[Value]) -> Flow<Value> {
        match (name, args) {
            ("list.copy", &[list]) => self.new_collection(List, list),
            ("set.copy", &[set]) => self.new_collection(Set, set),
            ("dict.copy", &[dict]) => self.new_collection(Dict, dict),
            ("list.pop", &[list, index]) => {
                let len = self.len(list)?;
                let position = self.position_among(len, index)?;
                self.charge((len - position) / 8)?;
                Ok(self.items_mut(list)?.remove(position))
            }
            ("list.index" | "tuple.index", &[owner, item]) => {
                let items = self.collect(owner)?;
                self.position(&items, 1, item)?
                    .map(Value::int)
                    .ok_or(Stop::Raises)
            }
            ("list.count" | "tuple.count", &[owner, item]) => {
                let mut count = 0;
                for other in self.collect(owner)? {
                    count += usize::from(self.is_same_item(other, item)?);
                }
                Ok(Value::int(count))
            }
            ("dict.get" | "dict.pop", &[dict, key, default]) if !self.contains(dict, key)? => {
                default.if_given().ok_or(Stop::Raises)
            }
            ("dict.setdefault", &[dict, key, default]) if !self.contains(dict, key)? => {
                self.set_item(dict, key, default)?;
                Ok(default)
            }
            ("dict.get" | "dict.setdefault", &[dict, key, _]) => self.item(dict, key),
            ("dict.pop", &[dict, key, _]) => {
                let entries = self.items_mut(dict)?.clone();
                self.charge(entries.len() / 4)?;
                let position = self.position(&entries, 2, key)?.ok_or(Stop::Raises)?;
                self.items_mut(dict)?.drain(position..position + 2);
                Ok(entries[position + 1])
            }
            ("dict.keys", &[dict]) => self.make(Object::View(dict, ViewOf::Keys)),
            ("dict.values", &[dict]) => self.make(Object::View(dict, ViewOf::Values)),
            ("dict.items", &[dict]) => self.make(Object::View(dict, ViewOf::Items)),
            ("tuple.__new__", &[class, items]) if self.is_named_tuple(class)? => {
                let items = self.collect(items)?;
                self.reserve(items.len())?;
                self.make(Object::Instance(class, Vec::new(), Some(items)))
            }
            ("float.is_integer", &[x]) => {
                let fraction = self.compute(Op::Mod, &[x, Value::int(1)])?;
                self.compute(Op::Not, &[fraction])
            }
            _ => wrong_arguments(name),
        }
    }

    fn call_string_method(&mut self, name: &str, args: &[Value]) -> Flow<Value> {
        let texts: Vec<_> = args.iter().filter_map(|&arg| self.text(arg)).collect();
        self.reserve(texts.iter().map(|text| text.len()).sum())?;
        match (name, &texts[..]) {
            ("str.startswith", [text, part]) => Ok(Value::bool(text.starts_with(&**part))),
            ("str.endswith", [text, part]) => Ok(Value::bool(text.ends_with(&**part))),
            ("str.lower", [text]) if text.is_ascii() => self.string(&text.to_lowercase()),
            ("str.upper", [text]) if text.is_ascii() => self.string(&text.to_uppercase()),
            // Python counts four separators as space too.
            ("str.strip", [text]) => self.string(text.trim_matches(|next: char| {
                next.is_whitespace() || ('\x1c'..='\x1f').contains(&next)
            })),
            ("str.split", [text, separator]) if !separator.is_empty() => {
                let parts = text
                    .split(&**separator)
                    .map(|part| self.string(part))
                    .collect::<Flow<_>>()?;
                self.list(parts)
            }
            _ => wrong_arguments(name),
        }
    }

    pub fn call_numpy_method(&mut self, name: &str, args: &[Value]) -> Flow<Value> {
        match (name, args) {
            ("np.ndarray.item" | "np.generic.item", &[owner]) => {
                match self.array_of(owner)?.items[..] {
                    [only] => self.without_numpy(only),
                    _ => Err(Stop::Raises),
                }
            }
            ("np.ndarray.tolist", &[array]) => self.without_numpy(array),
            ("np.ndarray.astype", &[array, dtype]) => self.cast(array, dtype),
            ("np.generic.astype", &[number, dtype]) => self.scalar_or_array(number, dtype),
            // The others are numpy's functions of the same name.
            _ => match name
                .rsplit('.')
                .next()
                .and_then(|method| signature::listed(&format!("np.{method}")))
            {
                Some(function) => self.call_native(
                    function,
                    Arguments {
                        positional: args.to_vec(),
                        keywords: Vec::new(),
                    },
                ),
                None => wrong_arguments(name),
            },
        }
    }

    /// Python's numbers and lists for numpy's scalars and arrays.
    fn without_numpy(&mut self, value: Value) -> Flow<Value> {
        let value = self.unboxed(value);
        if !value.is_number() {
            let items = self
                .collect(value)?
                .into_iter()
                .map(|item| self.without_numpy(item))
                .collect::<Flow<_>>()?;
            return self.list(items);
        }
        let plain = match self.type_of(value)? {
            Type::Bool | Type::NpBool => Type::Bool,
            Type::Int | Type::NpInt => Type::Int,
            _ => Type::Float,
        };
        self.converted(value, plain)
    }
}
