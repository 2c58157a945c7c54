//! What Python's builtins and statements do with tensors, modules and spaces.
//!
//! Each method that returns an `Option` gives `None` for what is the rest of the executor's to decide.

use std::rc::Rc;

use super::Item;
use super::table;
use super::tensor::{Batch, Element, Tensor};
use crate::bytecode::instruction::Collection;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::{Flow, refuse};
use crate::bytecode::value::{Arguments, Object, Value, field};
use crate::recovered::Op;

impl Machine<'_, '_> {
    /// The function and the line that are running.
    pub(super) fn place(&self) -> String {
        self.torch.place.as_ref().map_or_else(
            || "it".to_owned(),
            |(program, minor, offset)| {
                format!("the function {}", program.code.place(*minor, *offset))
            },
        )
    }

    /// A call of a function of either table.
    pub(in crate::bytecode) fn torch_call(
        &mut self,
        name: &'static str,
        arguments: &Arguments,
    ) -> Flow<Option<Value>> {
        if table::has(name) {
            return self.call_listed(name, arguments.clone()).map(Some);
        }
        if !arguments.keywords.is_empty() {
            return Ok(None);
        }
        let result = match (name, &arguments.positional[..]) {
            ("str", &[value]) => self.joined_text(&[value]),
            ("str.format", &[template, ref values @ ..]) => {
                return self.torch_format(template, values);
            }
            ("len", &[x]) if self.is_tensor(x) => {
                let shape = self.tensor(x).and_then(|x| self.shape_value(&x))?;
                self.item(shape, Value::int(0))
            }
            ("len", &[items]) => {
                return self
                    .torch_collection(items)?
                    .map(|items| self.len(items).map(Value::int))
                    .transpose();
            }
            ("int", &[size]) if self.is_batch_size(size) => Ok(size),
            ("int" | "float", &[x]) if self.is_undecided(x)? => self.call_named("Tensor.item", [x]),
            ("int" | "float", &[x]) if self.is_tensor(x) => self
                .plain_number(x)
                .and_then(|number| self.number_of(name, number)),
            ("abs", &[x]) if self.is_tensor(x) => self.unary(crate::schedule::Op::Abs, x),
            ("sum", &[items]) => {
                let items = self.collect(items)?;
                if items.iter().any(|&item| self.is_tensor(item)) {
                    items.into_iter().try_fold(Value::int(0), |sum, item| {
                        self.binary(crate::schedule::Op::Add, sum, item)
                    })
                } else {
                    self.sum(Value::int(0), &items)
                }
            }
            ("type", &[value]) if self.is_module(value) => {
                self.attribute(value, &"__class__".into())
            }
            ("type", &[value]) if self.torch_item(value).is_some() => self.class_of_item(value),
            ("hasattr" | "getattr", &[owner, attribute, ref default @ ..])
                if self.torch_item(owner).is_some() =>
            {
                let attribute = self.text_argument(attribute)?;
                match (self.item_attribute(owner, &attribute)?, name, default) {
                    (found, "hasattr", []) => Ok(Value::bool(found.is_some())),
                    (Some(found), ..) | (None, _, &[found]) => Ok(found),
                    _ => self.attribute(owner, &attribute),
                }
            }
            _ => return Ok(None),
        };
        result.map(Some)
    }

    fn torch_item(&mut self, value: Value) -> Option<Item> {
        match self.object(value).as_deref() {
            Some(Object::Torch(item)) => Some(item.clone()),
            _ => None,
        }
    }

    fn is_batch_size(&mut self, value: Value) -> bool {
        matches!(self.torch_item(value), Some(Item::BatchSize(_)))
    }

    /// `__enter__` or `__exit__` of a context manager.
    pub(in crate::bytecode) fn context_method(
        &mut self,
        manager: Value,
        method: &'static str,
    ) -> Flow<Value> {
        match self.torch_item(manager) {
            Some(Item::NoGrad) => {
                self.make(Object::ReadyMadeMethod("torch.no_grad", method.into()))
            }
            _ if self.saved.knows_torch => self.cannot("has a `with` statement on", manager),
            _ => refuse("uses a `with` statement, which cannot be followed"),
        }
    }

    /// A method that a class of the table defines. Its first argument is the instance.
    pub(in crate::bytecode) fn call_torch_method(
        &mut self,
        class: &'static str,
        method: &str,
        arguments: Arguments,
    ) -> Flow<Value> {
        match method {
            "__enter__" => self.torch.no_grad_depth += 1,
            "__exit__" => self.torch.no_grad_depth = self.torch.no_grad_depth.saturating_sub(1),
            _ => return self.call_module_method(class, method, arguments),
        }
        Ok(Value::None)
    }

    pub(in crate::bytecode) fn torch_attribute(
        &mut self,
        owner: Value,
        name: &Rc<str>,
    ) -> Flow<Option<Value>> {
        let found = match (self.object(owner).as_deref(), &**name) {
            (Some(Object::Torch(_)), _) => match self.item_attribute(owner, name)? {
                Some(found) => Ok(found),
                None => self.cannot(&format!("reads `{name}` of"), owner),
            },
            (Some(&Object::Instance(class, ..)), "__class__") => Ok(class),
            (Some(Object::Instance(..)), _) => return self.attribute_of_pass(owner, name),
            (Some(Object::Class(class)), "__name__") => self.string(&class.name),
            (None, "__name__") => match owner {
                Value::Native(class) if table::is_module_class(class) => {
                    self.string(table::split(class).1)
                }
                _ => return Ok(None),
            },
            (Some(Object::Str(_)), "find") => self
                .method_of("builtins.str", "find", owner)
                .map(|found| found.unwrap_or(Value::None)),
            // A `torch.Size`, and what `torch.max` returns.
            (Some(Object::Items(Collection::Tuple, _)), "numel") => {
                self.make(Object::Partial(Value::Native("math.prod"), [owner].into()))
            }
            (Some(Object::Items(Collection::Tuple, items)), "values" | "indices")
                if items.len() == 2 =>
            {
                Ok(items[usize::from(**name == *"indices")])
            }
            _ => return Ok(None),
        };
        found.map(Some)
    }

    pub(super) fn method_of(
        &mut self,
        class: &str,
        name: &str,
        owner: Value,
    ) -> Flow<Option<Value>> {
        let method = table::listed(&format!("{class}.{name}"));
        method
            .map(|method| self.make(Object::Partial(Value::Native(method), [owner].into())))
            .transpose()
    }

    /// `None` only where the attribute is certainly missing.
    fn item_attribute(&mut self, owner: Value, name: &str) -> Flow<Option<Value>> {
        if let Some(Item::Space(space)) = self.torch_item(owner) {
            return self.space_attribute(owner, &space, name);
        }
        if !self.is_tensor(owner) {
            return self.cannot(&format!("reads `{name}` of"), owner);
        }
        let x = self.tensor(owner)?;
        let is_numpy = self.is_numpy_tensor(owner);
        let found = match (name, is_numpy) {
            ("shape", _) => self.shape_value(&x),
            ("ndim", _) => Ok(Value::int(x.rank())),
            ("size", true) => Ok(Value::int(x.count())),
            ("T", _) => self
                .permute(&x, &Vec::from_iter((0..x.rank()).rev()))
                .and_then(|view| self.new_view(owner, view, None)),
            ("data", false) => self
                .step_on(Op::Detach, &x, &[])
                .and_then(|view| self.new_view(owner, view, None)),
            ("device", false) => self.new_item(Item::Device),
            ("dtype", false) if x.element == Element::Float => Ok(Value::Native("torch.float32")),
            ("dtype", false) if x.element == Element::Double => Ok(Value::Native("torch.float64")),
            ("dtype", false) if x.element == Element::Bool => Ok(Value::Native("torch.bool")),
            ("dtype", false) if x.element == Element::Long => Ok(Value::Native("torch.int64")),
            _ => {
                let learns = self
                    .variable(owner)
                    .and_then(|variable| variable.learns)
                    .filter(|_| name == "requires_grad");
                let class = if is_numpy { "numpy.ndarray" } else { "Tensor" };
                match learns
                    .map(Value::bool)
                    .or(self.method_of(class, name, owner)?)
                {
                    Some(found) => Ok(found),
                    None => refuse(format!(
                        "uses `{}.{name}`, which cannot be followed",
                        table::split(class).1
                    )),
                }
            }
        };
        found.map(Some)
    }

    pub(in crate::bytecode) fn set_tensor_attribute(
        &mut self,
        owner: Value,
        name: &str,
        value: Value,
    ) -> Flow<()> {
        self.torch.operation = "Tensor.data";
        match name {
            "requires_grad" => self
                .truth(value)
                .and_then(|learns| self.set_requires_grad(owner, learns)),
            "data" if self.tensor(value)?.sizes == self.tensor(owner)?.sizes => {
                self.share_memory(owner, value)
            }
            _ => refuse(format!(
                "sets `{name}` of a tensor, which cannot be followed"
            )),
        }
    }

    /// The list or the dict that a container, a space or a tensor is when Python goes through it.
    pub(in crate::bytecode) fn torch_collection(&mut self, value: Value) -> Flow<Option<Value>> {
        match self.torch_item(value) {
            Some(Item::Space(space)) => self.subspaces(&space),
            Some(Item::Tensor(_) | Item::SavedTensor(_)) => {
                self.require_visible_shape()?;
                self.call_named("Tensor.unbind", [value]).map(Some)
            }
            Some(_) => Ok(None),
            None => self.container_items(value),
        }
    }

    pub(in crate::bytecode) fn torch_subscript(
        &mut self,
        owner: Value,
        key: Value,
    ) -> Flow<Option<Value>> {
        if self.is_tensor(owner) {
            self.require_no_try()?;
            self.torch.operation = "[]";
            return self.tensor_item(owner, key).map(Some);
        }
        let Some(items) = self.torch_collection(owner)? else {
            return Ok(None);
        };
        let item = self.item(items, key)?;
        let is_slice = matches!(self.object(key).as_deref(), Some(Object::Slice(_)));
        if is_slice && self.is_module(owner) {
            self.container_slice(owner, item)
        } else {
            Ok(item)
        }
        .map(Some)
    }

    /// Whether `owner` was a tensor or a container.
    pub(in crate::bytecode) fn set_torch_item(
        &mut self,
        owner: Value,
        key: Value,
        value: Value,
    ) -> Flow<bool> {
        if !self.is_tensor(owner) {
            return self.set_container_item(owner, key, value);
        }
        self.require_no_try()?;
        self.torch.operation = "[] =";
        self.set_tensor_item(owner, key, value).map(|()| true)
    }

    pub(in crate::bytecode) fn torch_truth(&mut self, value: Value) -> Flow<Option<bool>> {
        Ok(match self.torch_item(value) {
            Some(Item::Tensor(_) | Item::SavedTensor(_)) => Some(self.real(value)? != 0.0),
            Some(Item::BatchSize(_) | Item::Device) => Some(true),
            _ => self
                .container_items(value)?
                .map(|items| self.truth(items))
                .transpose()?,
        })
    }

    fn class_of_item(&mut self, value: Value) -> Flow<Value> {
        Ok(Value::Native(match self.torch_item(value) {
            Some(Item::Space(space)) => return self.class_of_space(&space),
            Some(Item::Tensor(variable)) if variable.is_numpy => "np.ndarray",
            Some(Item::Tensor(variable)) if variable.learns.is_some() => "torch.nn.Parameter",
            Some(Item::Tensor(_) | Item::SavedTensor(_)) => "torch.Tensor",
            Some(Item::BatchSize(_)) => "int",
            _ => return self.cannot("tests the type of", value),
        }))
    }

    pub(in crate::bytecode) fn torch_is_instance(
        &mut self,
        value: Value,
        wanted: Value,
    ) -> Flow<Option<bool>> {
        let Value::Native(name) = wanted else {
            let is_users = matches!(self.object(wanted).as_deref(), Some(Object::Class(_)));
            return Ok((is_users && self.torch_item(value).is_some()).then_some(false));
        };
        let is_space = name.contains(".spaces.");
        let is_testable = table::is_module_class(name)
            || is_space
            || matches!(name, "torch.Tensor" | "torch.nn.Parameter");
        Ok(match self.object(value).as_deref() {
            Some(Object::Torch(_))
                if is_testable
                    || matches!(
                        name,
                        "dict" | "list" | "tuple" | "int" | "float" | "np.ndarray"
                    ) =>
            {
                let Value::Native(class) = self.class_of_item(value)? else {
                    return Ok(None);
                };
                let is_base = name
                    .strip_suffix("Space")
                    .is_some_and(|package| class.starts_with(package))
                    || (class, name) == ("torch.nn.Parameter", "torch.Tensor");
                Some(class == name || is_base)
            }
            _ if !is_testable => None,
            Some(&Object::Instance(class, _, None)) => {
                Some(self.ancestors(class, false)?.contains(&wanted))
            }
            None
            | Some(
                Object::Str(_)
                | Object::Items(..)
                | Object::Array(_)
                | Object::Function(_)
                | Object::Class(_),
            ) => Some(false),
            _ => None,
        })
    }

    pub(in crate::bytecode) fn torch_equals(
        &mut self,
        left: Value,
        right: Value,
    ) -> Flow<Option<bool>> {
        if self.is_batch_size(left) || self.is_batch_size(right) {
            return self.test(crate::schedule::Op::Eq, left, right).map(Some);
        }
        let mut is_unique = |value: Value| match (value, self.object(value).as_deref()) {
            (Value::Native(name), _) => table::has(name),
            (_, Some(Object::Class(_))) => true,
            _ => self.is_module(value),
        };
        let (is_left, is_right) = (is_unique(left), is_unique(right));
        let is_plain = |value| matches!(value, Value::Native(_) | Value::None);
        let is_decided = if is_left {
            is_right || is_plain(right)
        } else {
            is_right && is_plain(left)
        };
        Ok(is_decided.then_some(left == right))
    }

    /// The name of a class as `module.Name`.
    pub(super) fn class_name(&mut self, class: Value) -> String {
        match (class, self.object(class).as_deref()) {
            (Value::Native(name), _) => name.to_owned(),
            (_, Some(Object::Class(class))) => {
                let module =
                    field(&class.fields, "__module__").and_then(|module| self.text(module));
                format!("{}.{}", module.as_deref().unwrap_or("__main__"), class.name)
            }
            _ => String::new(),
        }
    }

    /// A batch of the given shape, as the input at `position`.
    pub(super) fn input(&mut self, position: usize, shape: &[usize]) -> Flow<Tensor> {
        let step = self.torch.recorder.input(position, shape);
        let step = self.recorded(step)?;
        self.tensor_at(step, Some(Batch::at(0)), false, Element::Float)
    }
}
