//! From a name of the table to the code that models it.

use super::Item;
use super::table::{self, Call, SB3_LAYERS};
use super::tensor::{Element, Size, Tensor};
use crate::bytecode::binding::wrong_arguments;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::{Flow, refuse};
use crate::bytecode::value::{Arguments, Object, Value};
use crate::bytecode::versions::HAS_GPU;

impl Machine<'_, '_> {
    /// Calls a function or a class of the table.
    pub(super) fn call_listed(
        &mut self,
        function: &'static str,
        arguments: Arguments,
    ) -> Flow<Value> {
        // torch raises for more than is modelled here, such as a wrong dtype.
        self.require_no_try()?;
        if table::is_module_class(function) {
            return self.instantiate(Value::Native(function), arguments);
        }
        if function == "collections.OrderedDict" {
            return self.call_native("dict", arguments);
        }
        let call = self.bind_call(function, &arguments)?;
        self.run_call(function, &call)
    }

    /// Calls something of the table by its name as the table spells it.
    pub(super) fn call_named(
        &mut self,
        name: &str,
        arguments: impl Into<Arguments>,
    ) -> Flow<Value> {
        let function = table::listed(name).map_or_else(|| wrong_arguments(name), Ok)?;
        self.call(Value::Native(function), arguments.into())
    }

    pub(super) fn run_call(&mut self, function: &'static str, call: &Call) -> Flow<Value> {
        self.torch.operation = function;
        match (call.owner, call.name) {
            ("torch.nn.init", "calculate_gain") => self.placeholder(&[], Element::Double),
            ("torch.nn.init", _) => self.initialize(call["tensor"]),
            (_, "uniform" | "normal") => self.initialize(call["input"]),
            (_, "device" | "get_device") => self.new_item(Item::Device),
            (_, "no_grad" | "inference_mode") => self.new_item(Item::NoGrad),
            (_, "is_available") => Ok(Value::bool(self.choices.choose(HAS_GPU, 2) == 1)),
            (_, "manual_seed") => self.make(Object::Opaque),
            (_, "Size") => self
                .collect(call["sizes"])
                .and_then(|sizes| self.tuple(sizes)),
            (_, "is_tensor") => Ok(Value::bool(
                self.is_tensor(call["input"]) && !self.is_numpy_tensor(call["input"]),
            )),
            (_, "setattr") => {
                let name = self.text_argument(call["name"])?;
                self.set_attribute(call["obj"], &name, call["value"])
                    .map(|()| Value::None)
            }
            (_, "find") => self.find_in_text(call["text"], call["part"]),
            (_, "deepcopy") => self.deep_copy(call["x"]),
            (SB3_LAYERS, _) => self.create_mlp(call),
            (owner, _) if owner.contains("spaces") || owner.ends_with("preprocessing") => {
                self.call_on_space(call)
            }
            (_, "cat" | "concat" | "concatenate" | "stack" | "hstack") => {
                self.call_joining(call).and_then(|x| self.new_variable(x))
            }
            (_, "einsum") => self.einsum(call).and_then(|x| self.new_variable(x)),
            (_, "scaled_dot_product_attention") => self
                .scaled_dot_product(call)
                .and_then(|x| self.new_variable(x)),
            (_, "generate_square_subsequent_mask") => {
                let len = self.positive(call["sz"])?;
                self.causal_mask([len, len])
                    .and_then(|mask| self.new_variable(mask))
            }
            (_, "chunk" | "split" | "unbind") => self.call_splitting(call),
            (
                _,
                "sum" | "mean" | "amax" | "amin" | "any" | "all" | "argmax" | "argmin"
                | "logsumexp" | "max" | "min" | "std" | "var" | "norm" | "prod",
            ) => self.call_reduction(call),
            _ => match self.call_creating(call)? {
                Some(created) => Ok(created),
                None => self.call_on_tensor(call),
            },
        }
    }

    fn call_on_tensor(&mut self, call: &Call) -> Flow<Value> {
        let input = call["input"];
        let x = self.operand_tensor(input)?;
        if let Some(answer) = self.answer(input, &x, call)? {
            return Ok(answer);
        }
        if let Some(view) = self.call_view(&x, call)? {
            let view = self.new_view(input, view, None)?;
            self.change_variable(view, |variable| {
                variable.is_numpy = call.owner.starts_with("numpy")
            })?;
            return Ok(view);
        }
        let mut result = None;
        for group in [
            Self::call_rearranging,
            Self::call_along_axis,
            Self::call_functional,
        ] {
            if result.is_none() {
                result = group(self, &x, call)?;
            }
        }
        let Some(result) =
            result.map_or_else(|| self.call_elementwise(call), |result| Ok(Some(result)))?
        else {
            return wrong_arguments(self.torch.operation);
        };
        if call.name.starts_with("dropout") && result.step == x.step {
            return Ok(input);
        }
        if call.is_in_place
            || call
                .given("inplace")
                .map_or(Ok(false), |flag| self.truth(flag))?
        {
            return self.assign(input, result).map(|()| input);
        }
        if call.owner.starts_with("numpy") {
            self.new_numpy(result)
        } else {
            self.new_variable(result)
        }
    }

    pub(super) fn require_visible_shape(&self) -> Flow<()> {
        if self.torch.hides_shapes {
            refuse("depends on the width of its input, which differs from layer to layer")
        } else {
            Ok(())
        }
    }

    pub(super) fn shape_value(&mut self, x: &Tensor) -> Flow<Value> {
        self.require_visible_shape()?;
        let sizes = x
            .shape()
            .into_iter()
            .map(|size| self.size_value(size))
            .collect::<Flow<_>>()?;
        self.tuple(sizes)
    }

    /// The methods that ask about a tensor, and the casts.
    fn answer(&mut self, input: Value, x: &Tensor, call: &Call) -> Flow<Option<Value>> {
        let answer = match call.name {
            "size" => {
                let shape = self.shape_value(x)?;
                call.given("dim")
                    .map_or(Ok(shape), |dim| self.item(shape, dim))
            }
            "dim" | "ndimension" => Ok(Value::int(x.rank())),
            "numel" => self
                .require_visible_shape()
                .and_then(|()| self.size_value(Size::product(&x.shape()))),
            "is_floating_point" => Ok(Value::bool(x.element.is_float())),
            // What is not known can still be printed, or be checked.
            "item" | "tolist" if *self.origin(x) != super::recorder::Origin::Constant => {
                let shown = self.unknown(x, "lets Python depend on the values of a tensor")?;
                self.new_variable(shown)
            }
            "item" => self.plain_number(input),
            "tolist" => self
                .values(x)
                .and_then(|values| self.nested_lists(&values, &x.sizes, x.element)),
            "requires_grad" => {
                let learns = self.truth(call["requires_grad"])?;
                self.set_requires_grad(input, learns).map(|()| input)
            }
            "cpu" | "cuda" => Ok(input),
            _ => {
                let Some(element) = self.cast_target(x, call)? else {
                    return Ok(None);
                };
                match self.cast_tensor(x, element)? {
                    cast if call.name == "astype" => self.new_numpy(cast),
                    _ if element == x.element => Ok(input),
                    cast => self.new_variable(cast),
                }
            }
        };
        answer.map(Some)
    }

    pub(super) fn set_requires_grad(&mut self, tensor: Value, learns: bool) -> Flow<()> {
        self.change_variable(tensor, |variable| {
            variable.learns = variable.learns.map(|_| learns)
        })
    }

    fn cast_target(&mut self, x: &Tensor, call: &Call) -> Flow<Option<Element>> {
        Ok(Some(match call.name {
            "float" => Element::Float,
            "double" => Element::Double,
            "long" | "int" => Element::Long,
            "bool" => Element::Bool,
            "type" | "astype" => self.element_or(Some(call["dtype"]), x.element)?,
            "type_as" => self.tensor(call["other"])?.element,
            "to" => self.element_of_targets(call, x.element)?,
            _ => return Ok(None),
        }))
    }

    /// The dtype that the arguments of `to` ask for.
    pub(super) fn element_of_targets(&mut self, call: &Call, own: Element) -> Flow<Element> {
        let mut element = self.element_or(call.given("dtype"), own)?;
        for target in self.collect(call["targets"])? {
            element = match self.object(target).as_deref() {
                Some(Object::Torch(Item::Device) | Object::Str(_)) => element,
                _ if self.is_tensor(target) => self.tensor(target)?.element,
                _ => self.element_or(Some(target), element)?,
            };
        }
        Ok(element)
    }
}
