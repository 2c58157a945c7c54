//! Tensors as Python objects: which of them share their memory, and what an in-place operation does.

use std::rc::Rc;

use super::indexing::Selection;
use super::recorder::Origin;
use super::tensor::{Element, Tensor};
use super::{Item, Phase};
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::{Flow, refuse};
use crate::bytecode::value::{Object, Value};
use crate::recovered::Op;

#[derive(Clone)]
pub(in crate::bytecode) struct Variable {
    pub(super) tensor: Tensor,
    storage: usize,
    /// That of the storage when `tensor` was last right.
    version: usize,
    /// Where it is the result of indexing: the tensor that a change to it is written back to.
    parent: Option<(Value, Rc<Selection>)>,
    pub(super) is_numpy: bool,
    /// For a `Parameter`, its `requires_grad`.
    pub(super) learns: Option<bool>,
}

/// Memory that views share.
#[derive(Default)]
pub(super) struct Storage {
    version: usize,
    /// Whether a change would be seen outside the pass.
    pub is_protected: bool,
    /// Whether it is that of an array, which cannot change here.
    pub is_borrowed: bool,
    /// Whether a parameter is known to lie in it.
    holds_parameter: bool,
}

impl Machine<'_, '_> {
    pub(super) fn variable(&mut self, value: Value) -> Option<Variable> {
        match self.object(value).as_deref() {
            Some(Object::Torch(Item::Tensor(variable))) => Some(variable.clone()),
            _ => None,
        }
    }

    pub(in crate::bytecode) fn is_tensor(&mut self, value: Value) -> bool {
        matches!(
            self.object(value).as_deref(),
            Some(Object::Torch(Item::Tensor(_) | Item::SavedTensor(_)))
        )
    }

    pub(super) fn is_numpy_tensor(&mut self, value: Value) -> bool {
        self.variable(value)
            .is_some_and(|variable| variable.is_numpy)
    }

    pub(super) fn change_variable(
        &mut self,
        value: Value,
        change: impl FnOnce(&mut Variable),
    ) -> Flow<()> {
        if let Object::Torch(Item::Tensor(variable)) = self.object_mut(value, "a tensor")? {
            change(variable);
        }
        Ok(())
    }

    /// Notes that `value` shows a parameter's memory, if `parameter` is one.
    pub(super) fn note_parameter(&mut self, parameter: Value, value: Value) {
        if let (
            Some(Variable {
                learns: Some(_), ..
            }),
            Some(variable),
        ) = (self.variable(parameter), self.variable(value))
        {
            self.torch.storages[variable.storage].holds_parameter = true;
        }
    }

    /// `owner.data = value`. The two then share their memory, so neither is known any longer.
    pub(super) fn share_memory(&mut self, owner: Value, value: Value) -> Flow<()> {
        self.note_parameter(value, value);
        let [own, given] =
            [owner, value].map(|each| self.variable(each).map(|variable| variable.storage));
        if given.is_some_and(|storage| given != own && self.torch.storages[storage].holds_parameter)
        {
            return refuse(
                "ties two parameters through `data`, which cannot be followed; assign the parameter itself",
            );
        }
        self.note_parameter(owner, value);
        self.initialize(value)?;
        self.initialize(owner).map(drop)
    }

    /// What an operation reads of `value`.
    pub(super) fn tensor(&mut self, value: Value) -> Flow<Tensor> {
        match self.object(value).as_deref() {
            Some(Object::Torch(Item::Tensor(variable))) => {
                let x = &variable.tensor;
                if variable.version != self.torch.storages[variable.storage].version {
                    self.unknown(
                        x,
                        "reads a tensor that was changed in place through another view",
                    )
                } else if self.torch.no_grad_depth > 0 && *self.origin(x) == Origin::Variable {
                    self.step_on(Op::Detach, x, &[])
                } else {
                    Ok(x.clone())
                }
            }
            Some(Object::Torch(Item::SavedTensor(saved))) => self.tensor_of_saved(saved),
            _ => self.cannot("takes for a tensor", value),
        }
    }

    pub(super) fn optional_tensor(&mut self, value: Option<Value>) -> Flow<Option<Tensor>> {
        value
            .filter(|&value| value != Value::None)
            .map(|value| self.tensor(value))
            .transpose()
    }

    /// A tensor with memory of its own.
    pub(super) fn new_variable(&mut self, tensor: Tensor) -> Flow<Value> {
        self.torch.storages.push(Storage::default());
        let storage = self.torch.storages.len() - 1;
        let variable = Variable {
            tensor,
            storage,
            version: 0,
            parent: None,
            is_numpy: false,
            learns: None,
        };
        self.make(Object::Torch(Item::Tensor(variable)))
    }

    pub(super) fn new_numpy(&mut self, tensor: Tensor) -> Flow<Value> {
        let value = self.new_variable(tensor)?;
        self.change_variable(value, |variable| variable.is_numpy = true)?;
        Ok(value)
    }

    /// A tensor that no pass may change.
    pub(super) fn new_protected(&mut self, tensor: Tensor) -> Flow<Value> {
        let value = self.new_variable(tensor)?;
        self.torch
            .storages
            .last_mut()
            .into_iter()
            .for_each(|storage| storage.is_protected = true);
        Ok(value)
    }

    /// A tensor that may share the memory of `source`.
    pub(super) fn new_view(
        &mut self,
        source: Value,
        tensor: Tensor,
        selection: Option<Selection>,
    ) -> Flow<Value> {
        self.note_parameter(source, source);
        let Some(Variable {
            storage, is_numpy, ..
        }) = self.variable(source)
        else {
            return self.new_protected(tensor);
        };
        let version = self.torch.storages[storage].version;
        let parent = selection.map(|selection| (source, Rc::new(selection)));
        let variable = Variable {
            tensor,
            storage,
            version,
            parent,
            is_numpy,
            learns: None,
        };
        self.make(Object::Torch(Item::Tensor(variable)))
    }

    /// An in-place operation has left `new` in `target`.
    pub(super) fn assign(&mut self, target: Value, new: Tensor) -> Flow<()> {
        let variable = self
            .variable(target)
            .filter(|variable| !self.torch.storages[variable.storage].is_protected);
        let Some(Variable {
            tensor: old,
            storage,
            parent,
            ..
        }) = variable
        else {
            return refuse(
                "changes its input or a tensor of the module in place, which outlives the call",
            );
        };
        if self.torch.storages[storage].is_borrowed
            && !matches!(self.origin(&new), Origin::Unknown(_))
        {
            return refuse("changes an array in place, which cannot be followed");
        }
        if (&new.sizes, new.batch) != (&old.sizes, old.batch) {
            return self.misuse("would change the shape of a tensor in place");
        }
        if self.torch.phase == Phase::Pass
            && self.torch.no_grad_depth > 0
            && *self.origin(&old) == Origin::Variable
        {
            return refuse("changes a tensor in place under `no_grad`, which cannot be followed");
        }
        let new = self.cast_tensor(&new, old.element)?;
        if let Some((parent, selection)) = parent {
            let whole = self.tensor(parent)?;
            let whole = self.with_selection(&whole, &selection, &new)?;
            self.nested(|machine| machine.assign(parent, whole))?;
        } else {
            self.torch.storages[storage].version += 1;
        }
        let version = self.torch.storages[storage].version;
        self.change_variable(target, |variable| {
            (variable.tensor, variable.version) = (new, version)
        })
    }

    /// Loading has put other numbers into `target`, which its views would see too.
    pub(super) fn load_into(&mut self, target: Value, step: usize, element: Element) -> Flow<()> {
        let Some(Variable { storage, .. }) = self.variable(target) else {
            return self.cannot("registers", target);
        };
        if std::mem::replace(&mut self.torch.storages[storage].is_protected, true) {
            return refuse(
                "registers two views of one tensor, or a tensor that other modules share",
            );
        }
        self.torch.storages[storage].version += 1;
        let version = self.torch.storages[storage].version;
        self.change_variable(target, |variable| {
            (
                variable.tensor.step,
                variable.tensor.element,
                variable.version,
            ) = (step, element, version);
        })
    }
}
