//! Attributes of modules, classes and instances.

use std::rc::Rc;

use super::library;
use super::machine::Machine;
use super::stop::{Flow, refuse};
use super::torch::table;
use super::value::{Class, Object, Value, field};
use super::versions::NumpyChange;
use crate::bytecode::signatures::always_has;
use crate::pickle::names::Code;

/// With any of these, an instance's attributes are not what the pickle shows.
const HOOKS: [&str; 5] = [
    "__setstate__",
    "__getattribute__",
    "__getattr__",
    "__new__",
    "__get__",
];
/// With any of these, a named tuple is not just its items.
const TUPLE_HOOKS: [&str; 6] = [
    "__init__",
    "__len__",
    "__iter__",
    "__reversed__",
    "__contains__",
    "__bool__",
];
const MOST_ANCESTORS: usize = 32;

impl Machine<'_, '_> {
    /// A name of a module that is not in the file.
    pub fn library(&mut self, module: &str, name: &str) -> Flow<Value> {
        if let Some(value) = self.saved.of_network(module, name) {
            return self.require_no_try().map(|()| value);
        }
        if !always_has(module, name) {
            self.require_no_try()?;
        }
        if (module, name) == ("numpy", "bool") && !self.numpy_has(NumpyChange::OwnScalarRules) {
            return Ok(Value::Native("bool"));
        }
        match library::lookup(module, name) {
            Some(value) => Ok(value),
            None if (module, name) == ("numpy", "math") => self.make(Object::Module("math".into())),
            None if module == "builtins" => self.make(Object::Foreign(name.into())),
            None => self.make(Object::Module(
                crate::text::shortened(&format!("{module}.{name}"), 200).into(),
            )),
        }
    }

    pub fn attribute(&mut self, owner: Value, name: &Rc<str>) -> Flow<Value> {
        match self.find_attribute(owner, name)? {
            Some(value) => Ok(value),
            None => refuse(format!(
                "reads the attribute `{name}`, which is not in the file"
            )),
        }
    }

    /// `None` only where the attribute is certainly missing.
    pub fn find_attribute(&mut self, owner: Value, name: &Rc<str>) -> Flow<Option<Value>> {
        if self.saved.knows_torch
            && let Some(found) = self.torch_attribute(owner, name)?
        {
            return Ok(Some(found));
        }
        match (self.object(owner).as_deref(), &**name) {
            (Some(Object::Module(module)), _) => self.library(module, name).map(Some),
            (None, "__new__") if owner == Value::Native("tuple") => {
                Ok(Some(Value::Native("tuple.__new__")))
            }
            (_, special)
                if special.starts_with("__")
                    && special.ends_with("__")
                    && !matches!(special, "__call__" | "__init__") =>
            {
                refuse(format!("reads `{name}`, which cannot be followed"))
            }
            (Some(Object::Instance(class, fields, items)), _) => {
                self.charge(fields.len() / 4)?;
                let ancestors = self.ancestors(*class, items.is_some())?;
                if let Some(item) = self.named_item(&ancestors, items.as_deref(), name)? {
                    return Ok(Some(item));
                }
                let inherited = self.inherited(&ancestors, name)?;
                let is_property = matches!(
                    inherited.and_then(|found| self.object(found)).as_deref(),
                    Some(Object::Descriptor(Code::Property, _))
                );
                match (field(fields, name).filter(|_| !is_property), inherited) {
                    (None, Some(found)) => self.bound(found, Some(owner), *class).map(Some),
                    (None, None) if items.is_some() => self.builtin_method(owner, name),
                    (None, None) if self.is_module(owner) => self.module_attribute(owner, name),
                    (own, _) => Ok(own),
                }
            }
            (Some(&Object::Super(class, this)), _) => {
                let Some(&Object::Instance(actual, ..)) = self.object(this).as_deref() else {
                    return self.cannot("calls `super()` on", this);
                };
                let later: Vec<_> = self
                    .ancestors(actual, false)?
                    .into_iter()
                    .skip_while(|&ancestor| ancestor != class)
                    .skip(1)
                    .collect();
                match self.inherited(&later, name)? {
                    None if &**name == "__init__" => self
                        .make(Object::Partial(
                            Value::Native("object.__init__"),
                            [this].into(),
                        ))
                        .map(Some),
                    found => found
                        .map(|found| self.bound(found, Some(this), actual))
                        .transpose(),
                }
            }
            (None, "forward") if matches!(owner, Value::Native(class) if table::is_module_class(class)) => {
                self.class_attribute(owner, name)
            }
            (Some(Object::Class(_)), _) | (None, "__call__" | "__init__") => {
                self.class_attribute(owner, name)
            }
            (Some(Object::Member(_, _, value)), "value") => Ok(Some(*value)),
            (Some(Object::Member(_, name, _)), "name") => self.string(name).map(Some),
            (Some(Object::Array(array)), "size") => Ok(Some(Value::int(array.items.len()))),
            (Some(Object::Array(array)), "ndim") => Ok(Some(Value::int(array.shape.len()))),
            (Some(Object::Array(array)), "shape") => self
                .tuple(array.shape.iter().copied().map(Value::int).collect())
                .map(Some),
            _ => match self.builtin_method(owner, name)? {
                Some(method) => Ok(Some(method)),
                None => self.cannot(&format!("reads `{name}` of"), owner),
            },
        }
    }

    pub fn class_attribute(&mut self, class: Value, name: &str) -> Flow<Option<Value>> {
        let ancestors = self.ancestors(class, true)?;
        self.inherited(&ancestors, name)?
            .map(|found| self.bound(found, None, class))
            .transpose()
    }

    /// Whether `class` is a named tuple, or a subclass that leaves its items as they are.
    pub fn is_named_tuple(&mut self, class: Value) -> Flow<bool> {
        let ancestors = self.ancestors(class, true)?;
        let is_tuple = ancestors
            .iter()
            .any(|&ancestor| match self.object(ancestor).as_deref() {
                Some(Object::Class(class)) => makes_tuples(class),
                _ => false,
            });
        if !is_tuple {
            return Ok(false);
        }
        for hook in TUPLE_HOOKS {
            if self.inherited(&ancestors, hook)?.is_some() {
                return refuse(format!(
                    "uses a named tuple whose `{hook}` cannot be followed"
                ));
            }
        }
        Ok(true)
    }

    pub fn set_attribute(&mut self, owner: Value, name: &Rc<str>, value: Value) -> Flow<()> {
        if self.is_tensor(owner) {
            return self.set_tensor_attribute(owner, name, value);
        }
        if !self.is_module(owner) {
            self.object_mut(owner, &format!("the attribute `{name}`"))?;
        }
        let Some(&Object::Instance(class, ..)) = self.object(owner).as_deref() else {
            return self.cannot("sets an attribute of", owner);
        };
        let ancestors = self.ancestors(class, false)?;
        let inherited = self
            .inherited(&ancestors, name)?
            .and_then(|found| self.object(found));
        if self.inherited(&ancestors, "__setattr__")?.is_some()
            || matches!(inherited.as_deref(), Some(Object::Descriptor(..)))
        {
            return refuse(format!("sets `{name}` through code of its class"));
        }
        if self.is_module(owner) {
            return self.set_module_attribute(owner, name, value);
        }
        self.reserve(1)?;
        if let Object::Instance(_, fields, _) = self.object_mut(owner, name)? {
            fields.push((Rc::clone(name), value));
        }
        Ok(())
    }

    /// A method such as `__call__`, which Python looks up on the class alone.
    pub fn special_method(&mut self, instance: Value, name: &str) -> Flow<Option<Value>> {
        let Some(Object::Instance(class, _, items)) = self.object(instance).as_deref().cloned()
        else {
            return Ok(None);
        };
        let ancestors = self.ancestors(class, items.is_some())?;
        self.inherited(&ancestors, name)?
            .map(|found| self.bound(found, Some(instance), class))
            .transpose()
    }

    /// The class and its bases in the order of lookup. `new_is_known` is for named tuples, whose
    /// `__new__` only stores.
    pub fn ancestors(&mut self, class: Value, new_is_known: bool) -> Flow<Vec<Value>> {
        let mut found = Vec::new();
        let mut pending = vec![class];
        while let Some(next) = pending.pop() {
            match self.object(next).as_deref() {
                None if matches!(next, Value::Native("object" | "abc.ABC" | "np.finfo")) => {
                    continue;
                }
                // As in `class Net(BaseFeaturesExtractor, nn.Module)`.
                None if found.last() == Some(&next) => continue,
                // Without a diamond, depth first is Python's order.
                _ if found.contains(&next) || found.len() > MOST_ANCESTORS => {
                    return refuse("uses a class that inherits from one base twice");
                }
                Some(Object::Class(class)) => {
                    self.charge(class.fields.len() + class.bases.len())?;
                    let is_tuple = new_is_known && makes_tuples(class);
                    if let Some(hook) = HOOKS.iter().find(|&&hook| {
                        field(&class.fields, hook).is_some() && !(is_tuple && hook == "__new__")
                    }) {
                        return refuse(format!(
                            "uses the class `{}`, whose `{hook}` cannot be followed",
                            class.name
                        ));
                    }
                    if !is_tuple {
                        pending.extend(class.bases.iter().rev());
                    }
                }
                None if matches!(next, Value::Native(name)
                    if library::schedule_fields(name).is_some()) => {}
                None if matches!(next, Value::Native(name) if table::is_module_class(name)) => {
                    pending.extend(table::base_of(next).map(Value::Native));
                }
                _ => return self.cannot("inherits from", next),
            }
            found.push(next);
        }
        Ok(found)
    }

    fn inherited(&mut self, ancestors: &[Value], name: &str) -> Flow<Option<Value>> {
        for &ancestor in ancestors {
            match (ancestor, self.object(ancestor).as_deref()) {
                (_, Some(Object::Class(class))) if field(&class.fields, name).is_some() => {
                    return Ok(field(&class.fields, name));
                }
                (Value::Native(class), _) if has_method(class, name) => {
                    return self
                        .make(Object::ReadyMadeMethod(class, name.into()))
                        .map(Some);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn named_item(
        &mut self,
        ancestors: &[Value],
        items: Option<&[Value]>,
        name: &str,
    ) -> Flow<Option<Value>> {
        let Some(items) = items else { return Ok(None) };
        let Some(names) = self.inherited(ancestors, "_fields")? else {
            return refuse("uses an object that was made with arguments");
        };
        // A subclass can put something else in a field's place.
        for &ancestor in ancestors {
            match self.object(ancestor).as_deref() {
                Some(Object::Class(class)) if makes_tuples(class) => break,
                Some(Object::Class(class)) if field(&class.fields, name).is_some() => {
                    return Ok(None);
                }
                _ => {}
            }
        }
        let position = self
            .collect(names)?
            .into_iter()
            .position(|field| self.text(field).as_deref() == Some(name));
        Ok(position.and_then(|position| items.get(position).copied()))
    }

    /// What Python's descriptors make of something found on a class.
    fn bound(&mut self, found: Value, instance: Option<Value>, class: Value) -> Flow<Value> {
        match (self.object(found).as_deref(), instance) {
            (Some(Object::Function(_) | Object::ReadyMadeMethod(..)), Some(this)) => {
                self.make(Object::Partial(found, [this].into()))
            }
            (Some(&Object::Descriptor(Code::ClassMethod, function)), _) => {
                self.make(Object::Partial(function, [class].into()))
            }
            (Some(&Object::Descriptor(Code::StaticMethod, function)), _) => Ok(function),
            (Some(&Object::Descriptor(_, getter)), Some(this)) => self.call(getter, [this].into()),
            _ => Ok(found),
        }
    }
}

/// Whether `namedtuple` made this very class. cloudpickle saves the base as it was written, which
/// may be `typing.NamedTuple`.
fn makes_tuples(class: &Class) -> bool {
    matches!(
        class.bases[..],
        [Value::Native("tuple" | "typing.NamedTuple")]
    ) && field(&class.fields, "_fields").is_some()
}

/// Whether this very class of the library defines `method`.
fn has_method(class: &str, method: &str) -> bool {
    if library::schedule_fields(class).is_some() {
        matches!(method, "__call__" | "__init__")
    } else {
        table::has_method(class, method)
    }
}
