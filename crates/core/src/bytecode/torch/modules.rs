//! `torch.nn.Module`: what it registers, and its methods.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use indexmap::IndexMap;

use super::table::{self, Call, MODULE};
use super::tensor::Element;
use super::{Item, Phase};
use crate::bytecode::binding::wrong_arguments;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::{Flow, refuse};
use crate::bytecode::value::{Arguments, Object, Value, field};

/// What torch itself reads or calls on a module. A class that defines one of these is refused.
const RESERVED: &str = "__bool__ __call__ __contains__ __deepcopy__ __delattr__ __eq__ __iter__ __len__ __setitem__ \
    add_module apply bfloat16 buffers call_super_init children compile cpu cuda double eval float get_buffer get_extra_state \
    get_parameter get_submodule half load_state_dict modules named_buffers named_children named_modules named_parameters \
    parameters register_buffer register_module register_parameter requires_grad_ set_extra_state set_submodule share_memory \
    state_dict to to_empty train type zero_grad _apply _buffers _call_impl _compiled_call_impl _load_from_state_dict _modules \
    _named_members _non_persistent_buffers_set _parameters _save_to_state_dict _slow_forward _wrapped_call_impl";
/// The same for a subclass of one of torch's layers.
const RESERVED_BY_LAYERS: &str = "_check_input_dim _conv_forward _ff_block _reset_parameters _sa_block check_forward_args \
    check_input flatten_parameters get_expected_hidden_size merge_masks permute_hidden reset_parameters reset_running_stats";

pub(super) fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

fn is_reserved(name: &str) -> bool {
    is_among(RESERVED, name)
        || name.ends_with("_hooks")
        || name.starts_with("register_") && name.ends_with("_hook")
}

/// What a module has registered, in order. A value may be `None`.
#[derive(Clone, Default)]
pub(super) struct Members {
    pub parameters: IndexMap<Rc<str>, Value>,
    pub buffers: IndexMap<Rc<str>, Value>,
    pub children: IndexMap<Rc<str>, Value>,
    /// The buffers that the state dict leaves out.
    pub unsaved: HashSet<Rc<str>>,
}

/// A pass may keep a result in an attribute, as long as no pass reads what another has left.
#[derive(Default)]
pub(super) struct PassAttributes {
    pub current: HashMap<(usize, Rc<str>), Value>,
    written: HashSet<(usize, Rc<str>)>,
    read: HashSet<(usize, Rc<str>)>,
}

impl Members {
    fn get(&self, name: &str) -> Option<Value> {
        [&self.parameters, &self.buffers, &self.children]
            .into_iter()
            .find_map(|members| members.get(name))
            .copied()
    }

    fn len(&self) -> usize {
        self.parameters.len() + self.buffers.len() + self.children.len()
    }
}

fn keeps_state<T>(name: &str) -> Flow<T> {
    refuse(format!(
        "changes the attribute `{name}`, and so keeps state between calls"
    ))
}

impl Machine<'_, '_> {
    fn module_index(&self, value: Value) -> Option<usize> {
        match value {
            Value::Fresh(index) if self.torch.modules.contains_key(&index) => Some(index),
            _ => None,
        }
    }

    /// Whether `value` is a module whose `Module.__init__` has run.
    pub(in crate::bytecode) fn is_module(&self, value: Value) -> bool {
        self.module_index(value).is_some()
    }

    pub(super) fn members_of(&mut self, module: Value) -> Flow<Members> {
        let Some(index) = self.module_index(module) else {
            return self.cannot("takes for a module", module);
        };
        let members = self.torch.modules[&index].clone();
        self.charge(1 + members.len() / 4)?;
        Ok(members)
    }

    fn members_mut(&mut self, module: Value) -> Flow<&mut Members> {
        self.reserve(2)?;
        self.object_mut(module, "the members of a module")?;
        match self.module_index(module) {
            Some(index) => Ok(self.torch.modules.entry(index).or_default()),
            None => refuse("registers something before `super().__init__()`"),
        }
    }

    pub(super) fn class_of(&mut self, instance: Value) -> Flow<Value> {
        match self.object(instance).as_deref() {
            Some(&Object::Instance(class, ..)) => Ok(class),
            _ => self.cannot("takes for a module", instance),
        }
    }

    /// The nearest class of the table among the ancestors of a module's class.
    pub(super) fn native_class(&mut self, module: Value) -> Flow<&'static str> {
        let class = self.class_of(module)?;
        let mut natives = self
            .ancestors(class, false)?
            .into_iter()
            .filter_map(|ancestor| match ancestor {
                Value::Native(name) => Some(name),
                _ => None,
            });
        Ok(natives.next().unwrap_or(MODULE))
    }

    /// The first name that a class of the user's among these ancestors defines, and that passes `test`.
    pub(super) fn overridden(
        &mut self,
        class: Value,
        test: impl Fn(&str) -> bool,
    ) -> Flow<Option<(Rc<str>, Rc<str>)>> {
        for ancestor in self.ancestors(class, false)? {
            if let Some(Object::Class(class)) = self.object(ancestor).as_deref()
                && let Some((name, _)) = class.fields.iter().find(|(name, _)| test(name))
            {
                return Ok(Some((Rc::clone(&class.name), Rc::clone(name))));
            }
        }
        Ok(None)
    }

    /// `Module.__init__`
    pub(super) fn initialize_module(&mut self, module: Value) -> Flow<()> {
        let class = self.class_of(module)?;
        let is_layer = self
            .native_class(module)?
            .strip_prefix("torch.nn.")
            .is_some_and(|name| name != "Module");
        let is_taken =
            |name: &str| is_reserved(name) || is_layer && is_among(RESERVED_BY_LAYERS, name);
        if let Some((class, name)) = self.overridden(class, is_taken)? {
            return refuse(format!(
                "builds a `{class}`, whose own `{name}` cannot be followed"
            ));
        }
        self.object_mut(module, "a module")?;
        if let Value::Fresh(index) = module {
            self.torch.modules.insert(index, Members::default());
        }
        self.set_plain(module, "training", Value::bool(true))
    }

    /// Puts a value into the instance's `__dict__`, or with `Null` takes it out.
    pub(super) fn set_plain(&mut self, module: Value, name: &str, value: Value) -> Flow<()> {
        self.reserve(1)?;
        if let Object::Instance(_, fields, _) =
            self.object_mut(module, &format!("the attribute `{name}`"))?
        {
            fields.retain(|(own, _)| **own != *name);
            fields.extend(value.if_given().map(|value| (name.into(), value)));
            let count = fields.len();
            self.charge(count / 8)?;
        }
        Ok(())
    }

    pub(super) fn get(&mut self, module: Value, name: &str) -> Flow<Value> {
        self.attribute(module, &name.into())
    }

    /// What this pass has assigned to the attribute. Otherwise it notes that the pass reads an older value.
    pub(super) fn attribute_of_pass(
        &mut self,
        owner: Value,
        name: &Rc<str>,
    ) -> Flow<Option<Value>> {
        let Some(index) = self
            .module_index(owner)
            .filter(|&index| index < self.frozen)
        else {
            return Ok(None);
        };
        let key = (index, Rc::clone(name));
        let attributes = &mut self.torch.attributes;
        match attributes.current.get(&key) {
            Some(&value) => Ok(Some(value)),
            None if attributes.written.contains(&key) => keeps_state(name),
            None => {
                attributes.read.insert(key);
                Ok(None)
            }
        }
    }

    /// `Module.__getattr__`. `None` only where the attribute is certainly missing.
    pub(in crate::bytecode) fn module_attribute(
        &mut self,
        module: Value,
        name: &str,
    ) -> Flow<Option<Value>> {
        let member = self
            .module_index(module)
            .and_then(|index| self.torch.modules[&index].get(name));
        let class = self.native_class(module)?;
        let is_extractor = class.ends_with("Extractor") || class.ends_with("CNN");
        if name == "features_dim" && is_extractor {
            return self.get(module, "_features_dim").map(Some);
        }
        let is_complete = class == MODULE || is_extractor || matches!(name, "weight" | "bias");
        if member.is_none() && (is_reserved(name) || !is_complete) {
            return refuse(format!(
                "reads `{name}` of a `{}`, which cannot be followed",
                table::split(class).1
            ));
        }
        Ok(member)
    }

    /// `Module.__setattr__`
    pub(in crate::bytecode) fn set_module_attribute(
        &mut self,
        module: Value,
        name: &Rc<str>,
        value: Value,
    ) -> Flow<()> {
        let Some(index) = self.module_index(module) else {
            return self.set_plain(module, name, value);
        };
        let is_parameter = self
            .variable(value)
            .is_some_and(|variable| variable.learns.is_some());
        let members = &self.torch.modules[&index];
        let [is_parameter, is_child, is_buffer] = [
            is_parameter || members.parameters.contains_key(name),
            self.is_module(value) || members.children.contains_key(name),
            members.buffers.contains_key(name),
        ];
        if index < self.frozen {
            let key = (index, Rc::clone(name));
            let attributes = &mut self.torch.attributes;
            if is_parameter
                || is_child
                || is_buffer
                || is_reserved(name)
                || attributes.read.contains(&key)
            {
                return keeps_state(name);
            }
            attributes.written.insert(key.clone());
            attributes.current.insert(key, value);
            return Ok(());
        }
        self.check_policy_attribute(module, name, is_parameter || is_child)?;
        if is_reserved(name) && name.starts_with('_') {
            return refuse(format!(
                "sets `{name}` of a module, which cannot be followed"
            ));
        }
        match () {
            () if is_parameter => {
                self.register(module, name, value, |members| &mut members.parameters)
            }
            () if is_child => self.register(module, name, value, |members| &mut members.children),
            () if is_buffer => self.register(module, name, value, |members| &mut members.buffers),
            () => self.set_plain(module, name, value),
        }
    }

    /// A name that is there already keeps its place.
    pub(super) fn register(
        &mut self,
        module: Value,
        name: &str,
        mut value: Value,
        among: fn(&mut Members) -> &mut IndexMap<Rc<str>, Value>,
    ) -> Flow<()> {
        if let Some(Object::Torch(Item::SavedTensor(_))) = self.object(value).as_deref() {
            value = self.tensor(value).and_then(|x| self.new_variable(x))?;
        }
        self.set_plain(module, name, Value::Null)?;
        let members = self.members_mut(module)?;
        if !among(members).contains_key(name) {
            for others in [
                &mut members.parameters,
                &mut members.buffers,
                &mut members.children,
            ] {
                others.shift_remove(name);
            }
        }
        among(members).insert(name.into(), value);
        Ok(())
    }

    pub(super) fn add_child(&mut self, module: Value, name: &str, child: Value) -> Flow<()> {
        self.register(module, name, child, |members| &mut members.children)
    }

    pub(super) fn call_module_method(
        &mut self,
        class: &'static str,
        method: &str,
        mut arguments: Arguments,
    ) -> Flow<Value> {
        if arguments.positional.is_empty() {
            return wrong_arguments(class);
        }
        let module = arguments.positional.remove(0);
        if method == "__call__" {
            let forward = self.get(module, "forward")?;
            let result = self.call(forward, arguments);
            return self.noting_class(module, result);
        }
        self.require_no_try()?;
        let function = if method == "__init__" {
            Some(class)
        } else {
            table::listed(&format!("{class}.{method}"))
        };
        let Some(function) = function else {
            return self.run_layer(class, module, arguments);
        };
        let call = self.bind_call(function, &arguments)?;
        self.torch.operation = function;
        match (method, table::split(class)) {
            ("__init__", (owner, _)) if owner.ends_with(".policies") => {
                self.initialize_policy(class, module, &call)?
            }
            ("__init__", (table::SB3_LAYERS, _)) => self.initialize_sb3_layer(module, &call)?,
            ("__init__", _) => self.initialize_layer(module, &call)?,
            (_, (_, "Module")) => return self.call_base_method(module, &call),
            (_, (table::SB3_LAYERS, name)) => return self.run_sb3_layer(name, module, &call),
            (_, (_, name @ ("LSTM" | "GRU" | "RNN" | "LSTMCell" | "GRUCell"))) => {
                return self.run_recurrent(name, module, &call);
            }
            (_, (_, "MultiheadAttention")) => return self.run_attention(module, &call),
            (_, (_, "TransformerEncoderLayer")) => return self.run_encoder_layer(module, &call),
            (_, (_, "TransformerEncoder")) => return self.run_encoder(module, &call),
            _ => return self.call_container_method(module, &call),
        }
        Ok(Value::None)
    }

    /// Remembers in which of the user's classes a run stopped.
    pub(in crate::bytecode) fn noting_class<T>(
        &mut self,
        instance: Value,
        result: Flow<T>,
    ) -> Flow<T> {
        if result.is_err()
            && self.torch.stopped_in.is_none()
            && let Some(&Object::Instance(class, ..)) = self.object(instance).as_deref()
            && let Some(Object::Class(class)) = self.object(class).as_deref()
        {
            self.torch.stopped_in = Some(Rc::clone(&class.name));
        }
        result
    }

    /// Each module of the tree once, parents first, with its dotted name.
    pub(super) fn named_modules(&mut self, root: Value) -> Flow<Vec<(String, Value)>> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut pending = vec![(String::new(), root)];
        while let Some((name, module)) = pending.pop() {
            if self
                .module_index(module)
                .is_some_and(|index| seen.insert(index))
            {
                self.reserve(1 + name.len() / 8)?;
                let children = self.members_of(module)?.children.into_iter().rev();
                pending.extend(children.map(|(inner, child)| (dotted(&name, &inner), child)));
                found.push((name, module));
            }
        }
        Ok(found)
    }

    fn named_members(&mut self, module: Value, what: &str) -> Flow<Vec<(String, Value)>> {
        let mut named = Vec::new();
        match what {
            "modules" => return self.named_modules(module),
            "children" => named.extend(
                self.members_of(module)?
                    .children
                    .into_iter()
                    .map(|(name, child)| (name.to_string(), child)),
            ),
            _ => {
                for (prefix, inner) in self.named_modules(module)? {
                    named.extend(
                        self.members_of(inner)?
                            .parameters
                            .into_iter()
                            .map(|(name, value)| (dotted(&prefix, &name), value)),
                    );
                }
            }
        }
        let mut seen = HashSet::new();
        named.retain(|(_, value)| matches!(value, Value::Fresh(index) if seen.insert(*index)));
        Ok(named)
    }

    fn call_base_method(&mut self, module: Value, call: &Call) -> Flow<Value> {
        if !matches!(call.name, "to" | "cuda" | "cpu" | "float") && self.is_policy(module)? {
            return self.misuse("reaches the layers that SB3 builds");
        }
        match call.name {
            "add_module" | "register_module" | "register_parameter" | "register_buffer" => {
                let name = self.text_argument(call["name"])?;
                match call.name {
                    "register_parameter" => {
                        self.register(module, &name, call["param"], |members| {
                            &mut members.parameters
                        })?
                    }
                    "register_buffer" => {
                        let is_saved = self.truth(call["persistent"])?;
                        self.register(module, &name, call["tensor"], |members| {
                            &mut members.buffers
                        })?;
                        let unsaved = &mut self.members_mut(module)?.unsaved;
                        if is_saved {
                            unsaved.remove(&name)
                        } else {
                            unsaved.insert(name)
                        };
                    }
                    _ => self.add_child(module, &name, call["module"])?,
                }
                return Ok(Value::None);
            }
            "apply" => {
                for (_, child) in self.named_members(module, "children")? {
                    let apply = self.get(child, "apply")?;
                    self.call(apply, [call["fn"]].into())?;
                }
                self.call(call["fn"], [module].into())?;
            }
            "train" | "eval" => {
                let mode = call.name == "train" && self.truth(call["mode"])?;
                for (_, inner) in self.named_modules(module)? {
                    self.set_module_attribute(inner, &"training".into(), Value::bool(mode))?;
                }
            }
            "requires_grad" => {
                let learns = self.truth(call["requires_grad"])?;
                for (_, parameter) in self.named_members(module, "parameters")? {
                    self.set_requires_grad(parameter, learns)?;
                }
            }
            "to" if self.element_of_targets(call, Element::Float)? != Element::Float => {
                return self.misuse("leaves float32");
            }
            "to" | "cuda" | "cpu" | "float" => {}
            listing => {
                let mut items = Vec::new();
                for (name, value) in
                    self.named_members(module, listing.trim_start_matches("named_"))?
                {
                    let pair = vec![self.string(&name)?, value];
                    items.push(if listing.starts_with("named_") {
                        self.tuple(pair)?
                    } else {
                        value
                    });
                }
                return self.list(items).and_then(|items| self.iterate(items));
            }
        }
        Ok(module)
    }

    /// What SB3 does before a pass.
    pub(super) fn set_mode(&mut self, root: Value, is_training: bool) -> Flow<()> {
        let frozen = std::mem::take(&mut self.frozen);
        for (_, module) in self.named_modules(root)? {
            self.set_plain(module, "training", Value::bool(is_training))?;
        }
        self.frozen = frozen;
        self.torch.attributes.current.clear();
        (self.torch.phase, self.torch.is_training) = (Phase::Pass, is_training);
        Ok(())
    }

    pub(super) fn deep_copy(&mut self, value: Value) -> Flow<Value> {
        if self.torch.phase == Phase::Pass {
            return self.misuse("copies during a pass");
        }
        self.copy_with(value, &mut HashMap::new())
    }

    fn copy_with(&mut self, value: Value, copies: &mut HashMap<usize, Value>) -> Flow<Value> {
        let object = self.object(value);
        let (Value::Fresh(index), Some(object)) = (value, object.as_deref()) else {
            // What the pickle holds never changes, so it can stand for its copy.
            return Ok(value);
        };
        if let Some(&copy) = copies.get(&index) {
            return Ok(copy);
        }
        let copy = match object {
            Object::Torch(Item::Tensor(old)) => {
                let copy = self.tensor(value).and_then(|x| self.new_variable(x))?;
                self.change_variable(copy, |new| {
                    (new.learns, new.is_numpy) = (old.learns, old.is_numpy)
                })?;
                copy
            }
            Object::Items(..) | Object::Instance(_, _, None) => self.make(object.clone())?,
            Object::Str(_)
            | Object::Torch(_)
            | Object::Array(_)
            | Object::Function(_)
            | Object::Range(_)
            | Object::Slice(_) => value,
            _ => return self.cannot("copies", value),
        };
        copies.insert(index, copy);
        let mut copied = |machine: &mut Self, item: &mut Value| {
            machine
                .nested(|machine| machine.copy_with(*item, copies))
                .map(|copy| *item = copy)
        };
        let mut new = object.clone();
        match &mut new {
            Object::Items(_, items) => items.iter_mut().try_for_each(|item| copied(self, item))?,
            Object::Instance(_, fields, _) => fields
                .iter_mut()
                .try_for_each(|(_, item)| copied(self, item))?,
            _ => return Ok(copy),
        }
        *self.object_mut(copy, "a copy")? = new;
        if let (true, Value::Fresh(at)) = (self.is_module(value), copy) {
            let mut members = self.members_of(value)?;
            let Members {
                parameters,
                buffers,
                children,
                ..
            } = &mut members;
            let mut all = parameters
                .values_mut()
                .chain(buffers.values_mut())
                .chain(children.values_mut());
            all.try_for_each(|item| copied(self, item))?;
            self.torch.modules.insert(at, members);
        }
        Ok(copy)
    }

    /// Whether printing a module runs only torch's code.
    pub(in crate::bytecode) fn prints_plainly(&mut self, module: Value) -> Flow<bool> {
        for (_, inner) in self.named_modules(module)? {
            let class = self.class_of(inner)?;
            if self
                .overridden(class, |name| {
                    matches!(name, "__repr__" | "__str__" | "__format__")
                })?
                .is_some()
            {
                return Ok(false);
            }
        }
        Ok(self.is_module(module))
    }

    /// An attribute of the instance itself, if it has one.
    pub(super) fn own_field(&mut self, module: Value, name: &str) -> Option<Value> {
        match self.object(module).as_deref() {
            Some(Object::Instance(_, fields, _)) => field(fields, name),
            _ => None,
        }
    }
}

pub(super) fn dotted(prefix: &str, name: &str) -> String {
    if prefix.is_empty() {
        name.to_owned()
    } else {
        format!("{prefix}.{name}")
    }
}
