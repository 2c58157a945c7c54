//! The operations without inputs.

use std::sync::Arc;

use ckpt_kernels::{Buffer, PADDING};

use super::{Op, Operation, View};
use crate::error::{Error, Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{DType, Shape, Type};
use crate::slots::SlotId;

/// What the caller gives at each run, by its position.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub position: usize,
    pub shape: Shape,
}

/// A tensor that a back end holds: a weight, or state such as a running mean.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub slot: SlotId,
    pub shape: Shape,
}

#[derive(Clone)]
pub struct Constant {
    /// Zeros follow the numbers, so that a matmul can read whole vectors.
    pub(crate) padded: Arc<Buffer>,
    pub kind: Type,
}

/// The number of rows in the batch, as a scalar.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchSize;

/// 0 at this rate, and else `1 / (1 - rate)`. It is drawn anew at each run.
#[derive(Clone, Debug, PartialEq)]
pub struct DropoutMask {
    pub rate: f32,
    pub shape: Shape,
}

impl Constant {
    pub(crate) fn new(kind: Type, values: &[f32]) -> Self {
        let mut padded = Buffer::zeros(values.len() + PADDING);
        padded[..values.len()].copy_from_slice(values);
        Self {
            padded: padded.into(),
            kind,
        }
    }

    pub fn values(&self) -> &[f32] {
        &self.padded[..self.kind.shape.count()]
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.values() == other.values()
    }
}

impl std::fmt::Debug for Constant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Constant {}", self.kind.shape)
    }
}

fn comes_from_outside(op: &dyn Operation) -> Result<()> {
    Err(Error::Invalid(format!("{op:?} has no value of its own")))
}

impl Operation for Input {
    fn output(&self, _: &[Type]) -> Result<Type> {
        Ok(Type::float(self.shape))
    }

    fn reference(&self, _: &[View], _: &Shape, _: &mut [f32]) -> Result<()> {
        comes_from_outside(self)
    }
}

impl Operation for Parameter {
    fn output(&self, _: &[Type]) -> Result<Type> {
        Ok(Type::float(self.shape))
    }

    fn reference(&self, _: &[View], _: &Shape, _: &mut [f32]) -> Result<()> {
        comes_from_outside(self)
    }
}

impl Operation for Constant {
    fn output(&self, _: &[Type]) -> Result<Type> {
        Ok(self.kind)
    }

    fn reference(&self, _: &[View], _: &Shape, y: &mut [f32]) -> Result<()> {
        y.copy_from_slice(self.values());
        Ok(())
    }
}

impl Operation for BatchSize {
    fn output(&self, _: &[Type]) -> Result<Type> {
        Ok(Type::float(Shape::fixed(&[])?))
    }

    fn reference(&self, _: &[View], _: &Shape, _: &mut [f32]) -> Result<()> {
        comes_from_outside(self)
    }
}

impl Operation for DropoutMask {
    fn output(&self, _: &[Type]) -> Result<Type> {
        let rate = self.rate;
        ensure!(
            (0.0..=1.0).contains(&rate),
            "the dropout rate {rate} is not between 0 and 1"
        );
        Ok(Type::float(self.shape))
    }

    fn reference(&self, _: &[View], _: &Shape, _: &mut [f32]) -> Result<()> {
        comes_from_outside(self)
    }
}

impl Graph {
    /// The next input. Inputs are given in the order in which they were added.
    pub fn input(&mut self, shape: Shape) -> Result<NodeId> {
        let position = self.input_count;
        self.input_count += 1;
        self.add(Input { position, shape }, &[])
    }

    /// Add each slot only once, so that its gradients are summed.
    pub fn parameter(&mut self, slot: SlotId, sizes: &[usize]) -> Result<NodeId> {
        let shape = Shape::fixed(sizes)?;
        self.add(Parameter { slot, shape }, &[])
    }

    pub fn constant(&mut self, sizes: &[usize], values: &[f32]) -> Result<NodeId> {
        let shape = Shape::fixed(sizes)?;
        ensure!(
            values.len() == shape.count(),
            "{} numbers do not fill {shape}",
            values.len()
        );
        self.add(Constant::new(Type::float(shape), values), &[])
    }

    pub fn scalar(&mut self, value: f32) -> Result<NodeId> {
        if let Some(&known) = self.scalars.get(&value.to_bits()) {
            return Ok(known);
        }
        let scalar = self.constant(&[], &[value])?;
        self.scalars.insert(value.to_bits(), scalar);
        Ok(scalar)
    }

    /// A constant list of indices.
    pub fn indices(&mut self, indices: impl IntoIterator<Item = usize>) -> Result<NodeId> {
        let values: Vec<_> = indices.into_iter().map(|index| index as f32).collect();
        let list = self.constant(&[values.len()], &values)?;
        self.cast(list, DType::Index)
    }

    pub fn batch_size(&mut self) -> Result<NodeId> {
        self.add(BatchSize, &[])
    }

    /// The value of a node that is a scalar constant.
    pub(crate) fn scalar_value(&self, node: NodeId) -> Option<f32> {
        match &self[node].op {
            Op::Constant(constant) if constant.values().len() == 1 => Some(constant.values()[0]),
            _ => None,
        }
    }
}
