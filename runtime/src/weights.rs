//! All parameters as views of one flat tensor, so that clipping and an optimizer step are a few operations.

use std::ops::Range;

use ckpt_migrate::Checkpoint;
use tch::{Device, Kind, Tensor};

use crate::{Error, Result, optimizer};

/// Where one parameter lies in the flat tensor.
pub(crate) struct Slot {
    pub name: String,
    pub shape: Vec<usize>,
    pub range: Range<usize>,
}

pub(crate) struct Weights {
    pub flat: Tensor,
    /// In the optimizer's order.
    pub slots: Vec<Slot>,
    leaves: Vec<Tensor>,
}

impl Weights {
    pub fn new(checkpoint: &Checkpoint, device: Device) -> Result<Self> {
        let (mut slots, mut values) = (Vec::new(), Vec::new());
        for parameter in optimizer::saved(checkpoint)?.parameters() {
            let named = parameter
                .name
                .as_ref()
                .and_then(|name| Some((name, checkpoint.tensors.get(name)?)));
            let (name, tensor) = named.ok_or_else(|| {
                Error::Invalid("the optimizer's parameters are not named tensors".to_owned())
            })?;
            let start = values.len();
            values.extend(tensor.to_f32()?);
            slots.push(Slot {
                name: name.clone(),
                shape: tensor.shape().to_vec(),
                range: start..values.len(),
            });
        }
        let flat = upload(&values, &[values.len()], device)?;
        let leaf = |slot: &Slot| {
            Ok(part(&flat, &slot.range)?
                .f_view(sizes(&slot.shape).as_slice())?
                .f_detach()?
                .f_set_requires_grad(true)?)
        };
        let leaves = slots.iter().map(leaf).collect::<Result<_>>()?;
        Ok(Self {
            flat,
            slots,
            leaves,
        })
    }

    pub fn get(&self, name: &str) -> Result<Tensor> {
        let position = self.slots.iter().position(|slot| slot.name == name);
        position
            .map(|position| self.leaves[position].shallow_clone())
            .ok_or_else(|| Error::Invalid(format!("no optimizer holds `{name}`")))
    }

    /// The gradient of a scalar, laid out like [`flat`](Self::flat).
    pub fn gradient(&self, of: &Tensor) -> Result<Tensor> {
        let parts = Tensor::f_run_backward(&[of], &self.leaves, false, false)?;
        Ok(Tensor::f_flatten_dense_tensors(&parts)?)
    }
}

pub(crate) fn sizes(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&size| size as i64).collect()
}

pub(crate) fn part(flat: &Tensor, range: &Range<usize>) -> Result<Tensor> {
    Ok(flat.f_narrow(0, range.start as i64, range.len() as i64)?)
}

pub(crate) fn upload(values: &[f32], shape: &[usize], device: Device) -> Result<Tensor> {
    Ok(Tensor::f_from_slice(values)?
        .f_view(sizes(shape).as_slice())?
        .f_to(device)?)
}

pub(crate) fn indices(values: impl IntoIterator<Item = usize>, device: Device) -> Result<Tensor> {
    Ok(Tensor::f_from_slice(
        &values
            .into_iter()
            .map(|value| value as i64)
            .collect::<Vec<_>>(),
    )?
    .f_to(device)?)
}

pub(crate) fn download(tensor: &Tensor) -> Result<Vec<f32>> {
    let len = tensor.numel();
    let mut values = vec![0.0; len];
    tensor.f_copy_data(&mut values, len)?;
    Ok(values)
}

pub(crate) fn zeros(shape: &[usize], device: Device) -> Result<Tensor> {
    Ok(Tensor::f_zeros(sizes(shape), (Kind::Float, device))?)
}
