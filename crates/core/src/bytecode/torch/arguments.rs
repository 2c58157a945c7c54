//! Reads the arguments of torch's functions.

use super::Item;
use super::tensor::{Element, Size, Tensor};
use crate::bytecode::instruction::Collection;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::{Flow, refuse};
use crate::bytecode::value::{Object, Value};
use crate::model::DType;
use crate::schedule::python_index;

/// More than any size or count that fits into a tensor, and few enough that products of two fit.
const LARGEST: i128 = 1 << 31;

impl Element {
    pub(super) fn of(dtype: DType) -> Option<Self> {
        Some(match dtype {
            DType::Bool => Self::Bool,
            DType::U8 | DType::I8 | DType::I16 | DType::U16 => Self::Byte,
            DType::I32 | DType::I64 => Self::Long,
            DType::F32 => Self::Float,
            DType::F64 => Self::Double,
            _ => return None,
        })
    }
}

impl Machine<'_, '_> {
    /// A number of Python's, also from an array or a constant tensor with one element.
    pub(super) fn plain_number(&mut self, value: Value) -> Flow<Value> {
        if !self.is_tensor(value) {
            return Ok(self.unboxed(value));
        }
        let x = self.tensor(value)?;
        match self.values(&x)?[..] {
            [only] => Ok(python_number(only, x.element)),
            _ => refuse("takes a tensor with several elements for a number"),
        }
    }

    pub(super) fn real(&mut self, value: Value) -> Flow<f64> {
        match self.plain_number(value)? {
            Value::Number(number) => Ok(number.real()),
            other => self.cannot("takes for a number", other),
        }
    }

    pub(super) fn whole(&mut self, value: Value) -> Flow<i64> {
        let number = self.plain_number(value)?;
        Ok(self.integer(number)?.clamp(-LARGEST, LARGEST) as i64)
    }

    pub(super) fn natural(&mut self, value: Value) -> Flow<usize> {
        let number = self.whole(value)?;
        usize::try_from(number).or_else(|_| self.misuse("gets a negative size"))
    }

    pub(super) fn positive(&mut self, value: Value) -> Flow<usize> {
        match self.natural(value)? {
            0 => self.misuse("gets a size of 0"),
            number => Ok(number),
        }
    }

    /// The items of a list, a tuple or an array, and any other value alone. `f(1, 2)` and `f((1, 2))` give the same.
    pub(super) fn listed(&mut self, value: Value) -> Flow<Vec<Value>> {
        let is_list = |machine: &mut Self, value| match machine.object(value).as_deref() {
            Some(Object::Items(Collection::List | Collection::Tuple, _) | Object::Range(_)) => true,
            Some(Object::Array(array)) => !array.shape.is_empty(),
            _ => false,
        };
        let mut items = vec![value];
        for _ in 0..2 {
            if let [only] = items[..]
                && is_list(self, only)
            {
                items = self.collect(only)?;
            }
        }
        Ok(items)
    }

    pub(super) fn naturals(&mut self, value: Value) -> Flow<Vec<usize>> {
        self.listed(value)?
            .into_iter()
            .map(|item| self.natural(item))
            .collect()
    }

    /// One number for each of `count` axes, from one for all or from a list.
    pub(super) fn for_each_axis(&mut self, value: Value, count: usize) -> Flow<Vec<usize>> {
        match self.naturals(value)? {
            numbers if numbers.len() == 1 => Ok(numbers.repeat(count)),
            numbers if numbers.len() == count => Ok(numbers),
            _ => self.misuse(&format!("needs {count} numbers for its axes")),
        }
    }

    pub(super) fn sizes(&mut self, value: Value) -> Flow<Vec<Size>> {
        let items = self.listed(value)?.into_iter();
        let size = |item| match self.object(item).as_deref() {
            Some(&Object::Torch(Item::BatchSize(times))) => Ok(Size::Batches(times)),
            _ if self.whole(item)? == -1 => Ok(Size::Free),
            _ => self.natural(item).map(Size::Fixed),
        };
        items.map(size).collect()
    }

    pub(super) fn size_value(&mut self, size: Size) -> Flow<Value> {
        match size {
            Size::Fixed(size) => Ok(Value::int(size)),
            Size::Batches(times) => self.make(Object::Torch(Item::BatchSize(times))),
            Size::Free => Ok(Value::int(-1)),
        }
    }

    /// The axis that `dim` means among `rank`.
    pub(super) fn axis(&mut self, dim: Value, rank: usize) -> Flow<usize> {
        let dim = self.whole(dim)?;
        python_index(dim.into(), rank)
            .map_or_else(|| self.misuse(&format!("finds no axis {dim}")), Ok)
    }

    pub(super) fn axes(&mut self, dims: Value, rank: usize) -> Flow<Vec<usize>> {
        self.listed(dims)?
            .into_iter()
            .map(|dim| self.axis(dim, rank))
            .collect()
    }

    /// `None` for what is no dtype.
    pub(super) fn element_named(&mut self, dtype: Value) -> Option<Element> {
        let name = match dtype {
            Value::Native(name) => name.into(),
            other => self.text(other)?,
        };
        Some(match &*name {
            "torch.bool" | "bool" | "np.bool_" => Element::Bool,
            "torch.uint8" | "numpy.uint8" | "uint8" => Element::Byte,
            "torch.int64" | "torch.int32" | "torch.LongTensor" | "int" | "np.int64"
            | "numpy.int32" => Element::Long,
            "torch.float32" | "torch.FloatTensor" | "np.float32" | "float32" => Element::Float,
            "torch.float64" | "float" | "np.float64" | "float64" => Element::Double,
            _ => return None,
        })
    }

    /// The dtype that an argument asks for, and else `default`.
    pub(super) fn element_or(&mut self, dtype: Option<Value>, default: Element) -> Flow<Element> {
        match dtype {
            Some(dtype) => self
                .element_named(dtype)
                .map_or_else(|| self.cannot("casts to", dtype), Ok),
            None => Ok(default),
        }
    }

    pub(super) fn tensors(&mut self, list: Value) -> Flow<Vec<Tensor>> {
        self.listed(list)?
            .into_iter()
            .map(|item| self.tensor(item))
            .collect()
    }

    pub(super) fn text_argument(&mut self, value: Value) -> Flow<std::rc::Rc<str>> {
        self.text(value)
            .map_or_else(|| self.cannot("takes for a name", value), Ok)
    }
}

pub(super) fn python_number(number: f32, element: Element) -> Value {
    match element {
        Element::Bool => Value::bool(number != 0.0),
        Element::Byte | Element::Long => Value::int(number as i64),
        Element::Float | Element::Double => Value::float(number.into()),
    }
}
