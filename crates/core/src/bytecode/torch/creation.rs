//! New tensors, from data and from nothing.

use super::Item;
use super::arguments::python_number;
use super::table::Call;
use super::tensor::{Element, Size, Tensor};
use crate::bytecode::instruction::Collection;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::Flow;
use crate::bytecode::types::Type;
use crate::bytecode::value::{Object, Value};
use crate::model;

const RANDOM: &str = "is random";
pub(super) const NOT_SAVED: &str =
    "starts at values that are not saved, unless the module registers it";

impl Element {
    fn of_number(number: Type) -> Self {
        match number {
            Type::Bool | Type::NpBool => Self::Bool,
            Type::Int | Type::NpInt => Self::Long,
            Type::Float | Type::Np32 | Type::Np32V1 => Self::Float,
            Type::Np64 => Self::Double,
        }
    }
}

impl Machine<'_, '_> {
    pub(super) fn tensor_of_saved(&mut self, saved: &model::Tensor) -> Flow<Tensor> {
        let Some(element) = Element::of(saved.dtype()) else {
            return self.misuse(&format!("gets numbers of type {}", saved.dtype()));
        };
        self.reserve(saved.len() / 4)?;
        self.constant(saved.shape(), saved.to_f32()?, element)
    }

    /// As `torch.tensor` reads a number, an array, or lists of them.
    pub(super) fn tensor_of_data(&mut self, data: Value) -> Flow<Tensor> {
        if self.is_tensor(data) {
            return self.tensor(data);
        }
        let (sizes, items) = match self.object(data).as_deref() {
            None if data.is_number() => (Vec::new(), vec![data]),
            Some(Object::Array(array)) => (array.shape.clone(), array.items.clone()),
            Some(Object::Items(Collection::List | Collection::Tuple, _) | Object::Range(_)) => {
                let items = self.collect(data)?;
                if !items.iter().all(|item| item.is_number()) {
                    let rows = items
                        .into_iter()
                        .map(|item| self.nested(|machine| machine.tensor_of_data(item)));
                    let rows = rows.collect::<Flow<Vec<_>>>()?;
                    let stacked = self.stack(&rows, 0)?;
                    return self.step_on(crate::recovered::Op::Detach, &stacked, &[]);
                }
                (vec![items.len()], items)
            }
            _ => return self.cannot("makes a tensor of", data),
        };
        let numbers: Vec<_> = items.iter().filter_map(|item| item.as_constant()).collect();
        let element = numbers
            .iter()
            .map(|&number| Element::of_number(Type::of(number)))
            .max();
        let values = numbers.iter().map(|number| number.real() as f32).collect();
        self.constant(&sizes, values, element.unwrap_or(Element::Float))
    }

    pub(super) fn filled(&mut self, sizes: &[Size], value: f64, element: Element) -> Flow<Tensor> {
        if sizes.contains(&Size::Free) {
            return self.misuse("gets a negative size");
        }
        let value = self.scalar(value)?;
        let value = self
            .cast_tensor(&value, element.max(Element::Long))?
            .typed(element);
        self.expand(&value, sizes)
    }

    /// A tensor that the state dict will replace.
    pub(super) fn placeholder(&mut self, sizes: &[usize], element: Element) -> Flow<Value> {
        let like = Tensor {
            step: 0,
            sizes: sizes.to_vec(),
            batch: None,
            element,
        };
        let unknown = self.unknown(&like, NOT_SAVED)?;
        self.new_variable(unknown)
    }

    pub(super) fn new_parameter(&mut self, sizes: &[usize], learns: bool) -> Flow<Value> {
        let parameter = self.placeholder(sizes, Element::Float)?;
        self.change_variable(parameter, |variable| variable.learns = Some(learns))?;
        Ok(parameter)
    }

    /// The functions of the table that make a tensor.
    pub(super) fn call_creating(&mut self, call: &Call) -> Flow<Option<Value>> {
        let dtype = call.given("dtype");
        let is_numpy = call.owner.starts_with("numpy");
        let result = match call.name {
            "tensor" | "as_tensor" | "from_numpy" => return self.converted_data(call).map(Some),
            "Parameter" => {
                let (data, learns) = (
                    self.tensor(call["data"])?,
                    self.truth(call["requires_grad"])?,
                );
                self.require_free_axes(&data, data.rank())?;
                // It takes over the memory of its data, which training then changes.
                if self.variable(call["data"]).is_some() {
                    let unknown = self.unknown(&data, "shares the memory of its data")?;
                    self.assign(call["data"], unknown)?;
                }
                return self.new_parameter(&data.sizes, learns).map(Some);
            }
            "Tensor" | "FloatTensor" | "LongTensor" => {
                let element = if call.name == "LongTensor" {
                    Element::Long
                } else {
                    Element::Float
                };
                match self.collect(call["data"])?[..] {
                    // A tuple may be a `torch.Size`, which is taken for a shape.
                    [data]
                        if self.is_of_kind(data, crate::bytecode::signatures::Kind::Tuple)? =>
                    {
                        return self.cannot("makes a tensor of", data);
                    }
                    [data] if !data.is_number() => self
                        .tensor_of_data(data)
                        .and_then(|x| self.cast_tensor(&x, element))?,
                    _ => {
                        return self
                            .naturals(call["data"])
                            .and_then(|sizes| self.placeholder(&sizes, element))
                            .map(Some);
                    }
                }
            }
            "arange" | "linspace" => self.evenly_spaced(call)?,
            "eye" => {
                let rows = self.natural(call["n"])?;
                let columns = call
                    .given("m")
                    .map_or(Ok(rows), |columns| self.natural(columns))?;
                let element = self.element_or(dtype, Element::Float)?;
                self.tabulated(&[rows, columns], element, |at| {
                    (at / columns == at % columns).into()
                })?
            }
            _ => match self.uniform(call)? {
                Some(tensor) => tensor,
                None => return Ok(None),
            },
        };
        if is_numpy {
            self.new_numpy(result)
        } else {
            self.new_variable(result)
        }
        .map(Some)
    }

    fn converted_data(&mut self, call: &Call) -> Flow<Value> {
        let data = call["data"];
        let mut x = self.tensor_of_data(data)?;
        let element = self.element_or(call.given("dtype"), x.element)?;
        if call.name == "tensor" {
            x = self.step_on(crate::recovered::Op::Detach, &x, &[])?;
        }
        let result = self.cast_tensor(&x, element)?;
        let is_array = matches!(self.object(data).as_deref(), Some(Object::Array(_)));
        if call.name == "tensor" || !is_array && !self.is_tensor(data) {
            return self.new_variable(result);
        }
        if is_array {
            let borrowed = self.new_variable(result)?;
            self.torch
                .storages
                .last_mut()
                .into_iter()
                .for_each(|storage| storage.is_borrowed = true);
            return Ok(borrowed);
        }
        let view = self.new_view(data, result, None)?;
        self.change_variable(view, |variable| variable.is_numpy = false)?;
        Ok(view)
    }

    /// `zeros` and its kin.
    fn uniform(&mut self, call: &Call) -> Flow<Option<Tensor>> {
        let kind = call
            .name
            .trim_start_matches("new_")
            .trim_end_matches("_like");
        let value = match kind {
            "zeros" | "empty" | "rand" | "randn" => 0.0,
            "ones" => 1.0,
            "full" => self.real(call["fill_value"])?,
            _ => return Ok(None),
        };
        let like = self.optional_tensor(call.given("input"))?;
        let default = match &like {
            Some(like) => like.element,
            None if call.owner.starts_with("numpy") => Element::Double,
            None if kind == "full" => self.operand_tensor(call["fill_value"])?.element,
            None => Element::Float,
        };
        let element = self.element_or(call.given("dtype"), default)?;
        let result = match like.filter(|_| call.name.ends_with("_like")) {
            Some(like) => self
                .full_like(
                    &like,
                    if element.is_float() {
                        value
                    } else {
                        value.trunc()
                    },
                )?
                .typed(element),
            None => self
                .sizes(call.given("size").unwrap_or(call["shape"]))
                .and_then(|sizes| self.filled(&sizes, value, element))?,
        };
        Ok(Some(match kind {
            "empty" => self.unknown(&result, "holds whatever was in its memory")?,
            "rand" | "randn" => self.unknown(&result, RANDOM)?,
            _ => result,
        }))
    }

    fn evenly_spaced(&mut self, call: &Call) -> Flow<Tensor> {
        let bounds = [
            call.given("start").unwrap_or(Value::int(0)),
            call["end"],
            call.given("step").unwrap_or(Value::int(1)),
        ];
        let mut is_whole = call.name == "arange";
        let mut numbers = [0.0; 3];
        for (number, bound) in numbers.iter_mut().zip(bounds) {
            *number = self.real(bound)?;
            is_whole &= !self.operand_tensor(bound)?.element.is_float();
        }
        let [start, end, mut step] = numbers;
        let mut len = ((end - start) / step).ceil() as usize;
        if call.name == "linspace" {
            len = self.natural(call["steps"])?;
            step = (end - start) / len.saturating_sub(1).max(1) as f64;
        }
        let element = self.element_or(
            call.given("dtype"),
            if is_whole {
                Element::Long
            } else {
                Element::Float
            },
        )?;
        if !element.is_float() && !is_whole {
            return self.misuse("rounds its steps to integers");
        }
        self.tabulated(&[len], element, |at| start + step * at as f64)
    }

    /// `tolist` of a constant.
    pub(super) fn nested_lists(
        &mut self,
        values: &[f32],
        sizes: &[usize],
        element: Element,
    ) -> Flow<Value> {
        let Some((&len, inner)) = sizes.split_first() else {
            return Ok(python_number(values[0], element));
        };
        self.reserve(len)?;
        let rows = values
            .chunks(values.len() / len)
            .map(|row| self.nested_lists(row, inner, element));
        let rows = rows.collect::<Flow<_>>()?;
        self.list(rows)
    }

    pub(super) fn new_item(&mut self, item: Item) -> Flow<Value> {
        self.make(Object::Torch(item))
    }

    /// `torch.nn.init`, and the methods that fill a tensor at random.
    pub(super) fn initialize(&mut self, target: Value) -> Flow<Value> {
        let old = self.tensor(target)?;
        let new = self.unknown(&old, NOT_SAVED)?;
        self.assign(target, new)?;
        Ok(target)
    }
}
