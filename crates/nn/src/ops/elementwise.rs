//! What the operations on single elements share: broadcasting, and indifference to the layout.

use super::Op;
use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{Shape, Type};

/// The shape of the result. The inputs must have the same number of axes.
pub(super) fn broadcast(inputs: &[Type]) -> Result<Shape> {
    let mut shape = Shape::fixed(&[])?;
    for input in inputs {
        ensure!(
            input.shape.len() == inputs[0].shape.len(),
            "the operands have different numbers of axes"
        );
        shape = shape.broadcast(&input.shape)?;
    }
    Ok(shape)
}

impl Graph {
    /// Adds `op`, with numpy's broadcasting.
    ///
    /// A permutation of its inputs is applied to its result instead. Those around a convolution then
    /// meet and cancel, and an image stays channel-last from one convolution to the next.
    pub(super) fn elementwise(&mut self, op: impl Into<Op>, inputs: &[NodeId]) -> Result<NodeId> {
        let mut shape = Shape::fixed(&[])?;
        for &input in inputs {
            shape = shape.broadcast(&self.shape(input))?;
        }
        let mut aligned = Vec::new();
        for &input in inputs {
            aligned.push(self.with_rank(input, shape.len())?);
        }
        let full = aligned.iter().filter(|&&input| self.shape(input) == shape);
        let mut permutations = full.map(|&input| self.as_permuted(input).map(|(_, axes)| axes));
        let Some(Some(permutation)) = permutations.next() else {
            return self.add(op, &aligned);
        };
        if permutations.any(|other| other.as_ref() != Some(&permutation)) {
            return self.add(op, &aligned);
        }
        for input in &mut aligned {
            *input = self.permute(*input, &permutation.inverse().0)?;
        }
        let result = self.add(op, &aligned)?;
        self.permute(result, &permutation.0)
    }

    /// Puts axes of size 1 in front, up to `rank`.
    pub(super) fn with_rank(&mut self, x: NodeId, rank: usize) -> Result<NodeId> {
        let shape = self.shape(x);
        let ones = vec![1; rank.saturating_sub(shape.len())];
        self.reshape(x, &[&ones, &shape[..]].concat())
    }
}
