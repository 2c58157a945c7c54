//! Gives an executor the tensors of a checkpoint.

use ckpt_nn::program::{Program, Tensors};
use ckpt_nn::weights::Weights;

use crate::error::{Error, Result};
use crate::model::{Checkpoint, Tensor};

#[doc(hidden)]
impl Tensors for Checkpoint {
    fn first_name(&self, name: &str) -> String {
        self.original_of(name).unwrap_or_else(|| name.to_owned())
    }

    fn shape(&self, name: &str) -> Option<&[usize]> {
        tensor_named(self, name).map(Tensor::shape)
    }
}

pub fn load_weights(program: &Program, checkpoint: &Checkpoint) -> Result<Weights> {
    Weights::load(program, |name| {
        tensor_named(checkpoint, name)
            .ok_or_else(|| Error::invalid(format!("`{name}` is missing")))?
            .to_f32()
    })
}

fn tensor_named<'a>(checkpoint: &'a Checkpoint, name: &str) -> Option<&'a Tensor> {
    checkpoint
        .tensors
        .get(name)
        .or_else(|| checkpoint.variables.get(name))
}
