//! Rearranges a tensor along one axis.

use super::list::Sources;
use crate::error::{Error, Result};
use crate::model::{Tensor, Value};

/// What a new element starts as.
#[derive(Clone, Copy)]
pub(super) enum Fill<'a> {
    Number(f64),
    /// The mean of those that are kept.
    Mean,
    /// From its new index, and the old elements along the axis.
    With(&'a dyn Fn(usize, &[f64]) -> f64),
}

pub(super) const ZERO: Fill = Fill::Number(0.0);

impl Fill<'_> {
    fn value(self, place: usize, old: &[f64], sources: &Sources) -> f64 {
        match self {
            Self::Number(number) => number,
            Self::Mean => mean(sources.iter().flatten().map(|&index| old[index])),
            Self::With(function) => function(place, old),
        }
    }
}

/// 0 if there are none.
pub(super) fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    if count > 0.0 { sum / count } else { 0.0 }
}

pub(super) fn numbers(old: &[f64], sources: &Sources, fill: Fill) -> Vec<f64> {
    let places = sources.iter().enumerate();
    places
        .map(|(place, source)| {
            source.map_or_else(|| fill.value(place, old, sources), |index| old[index])
        })
        .collect()
}

/// The elements that are kept keep their bits.
pub(super) fn along(tensor: &Tensor, axis: usize, sources: &Sources, fill: Fill) -> Result<Tensor> {
    let dtype = tensor.dtype();
    let mut shape = tensor.shape().to_vec();
    let len = shape.get(axis).copied().unwrap_or(0);
    if tensor.len() == 0 || sources.iter().flatten().any(|&index| index >= len) {
        return Err(Error::invalid(format!(
            "{tensor:?} does not fit the old space"
        )));
    }
    let size = dtype.size();
    let inner = size * shape[axis + 1..].iter().product::<usize>();
    let has_new = sources.contains(&None);
    let mut bytes = Vec::new();
    for block in tensor.to_bytes()?.chunks(len * inner) {
        // For each position behind the axis, the old elements along it.
        let mut lanes = vec![Vec::new(); if has_new { inner / size } else { 0 }];
        for slice in block.chunks(inner) {
            for (lane, element) in lanes.iter_mut().zip(slice.chunks(size)) {
                lane.extend(dtype.decode(element));
            }
        }
        for (place, source) in sources.iter().enumerate() {
            if let Some(index) = source {
                bytes.extend(&block[index * inner..][..inner]);
                continue;
            }
            let values: Vec<_> = lanes
                .iter()
                .map(|lane| fill.value(place, lane, sources))
                .collect();
            bytes.extend(Tensor::from_f64_as(dtype, &[values.len()], &values)?.to_bytes()?);
        }
    }
    shape[axis] = sources.len();
    Tensor::from_bytes(dtype, &shape, bytes)
}

/// Along the last axis of an array or a list, if that has `old_len` elements. Anything else stands
/// for all elements at once, or for none.
pub(super) fn in_value(
    value: &mut Value,
    old_len: usize,
    sources: &Sources,
    fill: Fill,
) -> Result<()> {
    match value {
        Value::Array(array) if array.shape().last() == Some(&old_len) => {
            *array = along(array, array.shape().len() - 1, sources, fill)?;
        }
        Value::List(items) | Value::Tuple(items) if items.len() == old_len => {
            let old: Option<Vec<_>> = items.iter().map(Value::as_f64).collect();
            if let Some(old) = old {
                *items = numbers(&old, sources, fill)
                    .into_iter()
                    .map(Value::Float)
                    .collect();
            }
        }
        _ => {}
    }
    Ok(())
}
