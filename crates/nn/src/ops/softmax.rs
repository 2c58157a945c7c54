//! The softmax along the last axis.

use super::{At, Operation, Reduction, Unary, View, floats};
use crate::error::Result;
use crate::graph::{Graph, NodeId};
use crate::shape::{Shape, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Softmax;

impl Operation for Softmax {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = floats(inputs)?;
        x.last::<1>()?;
        Ok(Type::float(x))
    }

    /// `dx = y (dy - Σ y dy)`
    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let weighted = graph.mul(dy, at.output)?;
        let total = graph.sum(weighted, [graph.shape(dy).len() - 1])?;
        let centred = graph.minus(dy, total)?;
        graph.mul(centred, at.output).map(Some)
    }

    /// The Jacobian is symmetric.
    fn jvp(&self, graph: &mut Graph, at: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        self.gradient(graph, at, tangent)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        let width = shape.width();
        for (x, y) in inputs[0].values.chunks(width).zip(y.chunks_mut(width)) {
            let most = x.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            let total: f32 = x.iter().map(|x| (x - most).exp()).sum();
            for (x, y) in x.iter().zip(y) {
                *y = (x - most).exp() / total;
            }
        }
        Ok(())
    }
}

impl Graph {
    pub fn softmax(&mut self, x: NodeId, axis: usize) -> Result<NodeId> {
        let last = self.shape(x).len().saturating_sub(1);
        let moved = self.move_axis(x, axis, last)?;
        let shares = self.add(Softmax, &[moved])?;
        self.move_axis(shares, last, axis)
    }

    pub fn log_softmax(&mut self, x: NodeId, axis: usize) -> Result<NodeId> {
        self.shape(x).check_axis(axis)?;
        let most = self.reduce(Reduction::Max, x, [axis])?;
        let most = self.stop_gradient(most)?;
        let shifted = self.minus(x, most)?;
        let exponentials = self.unary(Unary::Exp, shifted)?;
        let total = self.sum(exponentials, [axis])?;
        let logarithm = self.unary(Unary::Log, total)?;
        self.minus(shifted, logarithm)
    }
}
