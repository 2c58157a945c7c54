//! Between tensors and Python's numbers.

use super::tensor::{element_count, unreadable};
use super::{DType, Tensor, Value};
use crate::error::{Error, Result};
use crate::limits::Budget;

impl Tensor {
    /// From numbers in row-major order, or from one number for every element.
    pub(crate) fn from_numbers(
        dtype: DType,
        shape: &[usize],
        numbers: &[Value],
        budget: &Budget,
    ) -> Result<Self> {
        let mut bytes = Vec::new();
        for number in numbers {
            let encoded = match number {
                Value::Int(value) => dtype.encode_integer(*value, &mut bytes),
                other => other
                    .as_f64()
                    .and_then(|value| dtype.encode(value, &mut bytes)),
            };
            encoded.ok_or_else(|| Error::invalid(format!("{dtype} cannot hold {number}")))?;
        }
        if numbers.len() == 1 {
            let len = element_count(shape)?;
            budget.expanded.charge((len * dtype.size()) as u64)?;
            bytes = bytes.repeat(len);
        }
        Self::from_bytes(dtype, shape, bytes)
    }

    /// The elements as Python numbers, exactly. If all are the same, only one is returned.
    pub(crate) fn distinct_numbers(&self) -> Result<Vec<Value>> {
        let dtype = self.dtype();
        let bytes = self.to_bytes()?;
        let is_uniform = bytes
            .chunks(dtype.size())
            .all(|element| bytes.starts_with(element));
        let elements = bytes
            .chunks(dtype.size())
            .take(if is_uniform { 1 } else { usize::MAX });
        elements
            .map(|element| Value::decode(dtype, element).ok_or_else(|| unreadable(dtype)))
            .collect()
    }
}
