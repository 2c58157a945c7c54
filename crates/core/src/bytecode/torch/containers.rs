//! `Sequential`, `ModuleList`, `ModuleDict` and `ParameterList`.

use super::table::{self, Call};
use crate::bytecode::instruction::Collection;
use crate::bytecode::machine::Machine;
use crate::bytecode::signatures::Kind;
use crate::bytecode::stop::Flow;
use crate::bytecode::value::{Arguments, Object, Value};

impl Machine<'_, '_> {
    /// The class of torch's that makes `value` a container, if it is one.
    fn container_class(&mut self, value: Value) -> Flow<Option<&'static str>> {
        if !self.is_module(value) {
            return Ok(None);
        }
        let (_, class) = table::split(self.native_class(value)?);
        Ok(matches!(
            class,
            "Sequential" | "ModuleList" | "ModuleDict" | "ParameterList"
        )
        .then_some(class))
    }

    /// A list of its items, or for a `ModuleDict` a dict.
    pub(super) fn container_items(&mut self, container: Value) -> Flow<Option<Value>> {
        let Some(class) = self.container_class(container)? else {
            return Ok(None);
        };
        let members = self.members_of(container)?;
        let mut items = Vec::new();
        for (name, item) in if class == "ParameterList" {
            members.parameters
        } else {
            members.children
        } {
            if class == "ModuleDict" {
                items.push(self.string(&name)?);
            }
            items.push(item);
        }
        let kind = if class == "ModuleDict" {
            Collection::Dict
        } else {
            Collection::List
        };
        self.make(Object::Items(kind, items)).map(Some)
    }

    /// A container of the same class with these items. It is not registered anywhere, so their names do not matter.
    pub(super) fn container_slice(&mut self, container: Value, items: Value) -> Flow<Value> {
        let class = self.class_of(container)?;
        match class {
            Value::Native("torch.nn.ModuleList") => self.call(class, [items].into()),
            Value::Native("torch.nn.Sequential") => self.sequential(items),
            _ => self.cannot("slices", container),
        }
    }

    pub(super) fn sequential(&mut self, items: Value) -> Flow<Value> {
        let positional = self.collect(items)?;
        self.call_named(
            "nn.Sequential",
            Arguments {
                positional,
                keywords: Vec::new(),
            },
        )
    }

    /// Whether `container` is one.
    pub(super) fn set_container_item(
        &mut self,
        container: Value,
        key: Value,
        item: Value,
    ) -> Flow<bool> {
        let name = match self.container_class(container)? {
            Some("ModuleDict") => self.text_argument(key)?,
            Some("Sequential" | "ModuleList") => {
                let children = self.members_of(container)?.children;
                let position = self.position_among(children.len(), key)?;
                children.into_keys().nth(position).unwrap_or_default()
            }
            _ => return Ok(false),
        };
        self.add_child(container, &name, item).map(|()| true)
    }

    pub(super) fn extend_container(&mut self, container: Value, items: &[Value]) -> Flow<()> {
        let holds_parameters = self.container_class(container)? == Some("ParameterList");
        for &item in items {
            let members = self.members_of(container)?;
            if holds_parameters {
                if self
                    .variable(item)
                    .is_none_or(|variable| variable.learns.is_none())
                {
                    return self.cannot("takes for a parameter", item);
                }
                self.register(
                    container,
                    &members.parameters.len().to_string(),
                    item,
                    |members| &mut members.parameters,
                )?;
            } else {
                self.add_child(container, &members.children.len().to_string(), item)?;
            }
        }
        Ok(())
    }

    /// From a dict, a `ModuleDict` or pairs.
    fn update_container(&mut self, container: Value, entries: Value) -> Flow<()> {
        for (name, child) in self.entries(entries)? {
            let name = self.text_argument(name)?;
            self.add_child(container, &name, child)?;
        }
        Ok(())
    }

    pub(super) fn fill_container(&mut self, container: Value, call: &Call) -> Flow<()> {
        let Some(given) = ["args", "modules", "values"]
            .into_iter()
            .find_map(|name| call.given(name))
        else {
            return Ok(());
        };
        if call.name == "ModuleDict" {
            return self.update_container(container, given);
        }
        match self.collect(given)?[..] {
            [named] if call.name == "Sequential" && self.is_of_kind(named, Kind::Dict)? => {
                self.update_container(container, named)
            }
            ref items => self.extend_container(container, items),
        }
    }

    pub(super) fn call_container_method(&mut self, container: Value, call: &Call) -> Flow<Value> {
        match call.name {
            "forward" => {
                let mut layers = self.members_of(container)?.children.into_values();
                return layers.try_fold(call["input"], |x, layer| self.call(layer, [x].into()));
            }
            "append" => {
                self.extend_container(container, &[call.given("value").unwrap_or(call["module"])])?
            }
            "extend" => self
                .collect(call["modules"])
                .and_then(|items| self.extend_container(container, &items))?,
            "update" => {
                return self
                    .update_container(container, call["modules"])
                    .map(|()| Value::None);
            }
            view => {
                let items = self.container_items(container)?.unwrap_or(Value::None);
                return self
                    .get(items, view)
                    .and_then(|method| self.call(method, Arguments::default()));
            }
        }
        Ok(container)
    }

    /// `+=` on a `ModuleList` or a `Sequential`. Returns whether `container` is one.
    pub(in crate::bytecode) fn extend_in_place(
        &mut self,
        container: Value,
        more: Value,
    ) -> Flow<bool> {
        if !matches!(
            self.container_class(container)?,
            Some("ModuleList" | "Sequential" | "ParameterList")
        ) {
            return Ok(false);
        }
        let items = self.collect(more)?;
        self.extend_container(container, &items).map(|()| true)
    }
}
