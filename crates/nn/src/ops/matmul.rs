//! The matmul of two stacks of matrices, as in attention.

use super::{At, Operation, View, fill, floats};
use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{Shape, Type};

/// Over the last two axes. The other axes of both inputs are the same.
#[derive(Clone, Debug, PartialEq)]
pub struct MatMul;

impl Operation for MatMul {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [a, b] = floats(inputs)?;
        let ([rows, depth], [_, columns]) = (a.last()?, b.last()?);
        ensure!(
            a.with_last(2, &[depth, columns])? == b,
            "{a} and {b} cannot be multiplied"
        );
        Ok(Type::float(a.with_last(2, &[rows, columns])?))
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let other = graph.transpose(at.inputs[1 - at.input])?;
        let factors = if at.input == 0 {
            [dy, other]
        } else {
            [other, dy]
        };
        graph.add(Self, &factors).map(Some)
    }

    fn jvp(&self, graph: &mut Graph, at: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        graph.add(Self, &at.with(tangent)).map(Some)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        let last = shape.len() - 1;
        fill(shape, y, |index| {
            let (mut left, mut right) = (index, index);
            let terms = (0..inputs[0].shape.width()).map(|term| {
                (left[last], right[last - 1]) = (term, term);
                inputs[0].at(&left) * inputs[1].at(&right)
            });
            terms.sum()
        })
    }
}

impl Graph {
    /// `torch.matmul` of two tensors with at least two axes besides the batch. The other axes broadcast.
    pub fn matmul(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        let [left, right] = [a, b].map(|factor| self.shape(factor));
        if right.len() == 2 && !right.is_batched() {
            return self.multiply(a, b, false, None);
        }
        let stack = (left.with_last(2, &[])?).broadcast(&right.with_last(2, &[])?)?;
        let a = self.expand(a, stack.with_last(0, &left.last::<2>()?)?)?;
        let b = self.expand(b, stack.with_last(0, &right.last::<2>()?)?)?;
        self.add(MatMul, &[a, b])
    }
}
