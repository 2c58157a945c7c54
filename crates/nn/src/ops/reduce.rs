//! Sums, maxima and means. The reduced axes stay, with size 1.

use std::ops::Range;

use super::{At, Binary, Operation, View, floats};
use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{DType, Shape, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Sum,
    /// `torch.amax`, which shares the gradient among ties.
    Max,
}

/// Over neighbouring axes. If the batch is among them, the result has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Reduce {
    pub reduction: Reduction,
    pub axes: Range<usize>,
}

/// The position of the first of the greatest along the last axis.
#[derive(Clone, Debug, PartialEq)]
pub struct ArgMax;

impl Reduce {
    /// For a maximum, each input's share of the gradient.
    fn shares(&self, graph: &mut Graph, at: &At) -> Result<NodeId> {
        let wins = graph.indicator(Binary::Equal, at.x(), at.output)?;
        let winners = graph.sum(wins, self.axes.clone())?;
        graph.div(wins, winners)
    }
}

impl Operation for Reduce {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = floats(inputs)?;
        let axes = self.axes.clone();
        ensure!(
            !axes.is_empty() && axes.end <= x.len(),
            "{x} has no axes {axes:?}"
        );
        let mut sizes = x.to_vec();
        sizes[axes.clone()].fill(1);
        Ok(Type::float(Shape::new(
            &sizes,
            x.is_batched() && axes.start > 0,
        )?))
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        if self.reduction == Reduction::Sum {
            return Ok(Some(dy));
        }
        let shares = self.shares(graph, at)?;
        graph.mul(dy, shares).map(Some)
    }

    fn jvp(&self, graph: &mut Graph, at: &At, mut tangent: NodeId) -> Result<Option<NodeId>> {
        if self.reduction == Reduction::Max {
            let shares = self.shares(graph, at)?;
            tangent = graph.mul(tangent, shares)?;
        }
        graph.sum(tangent, self.axes.clone()).map(Some)
    }

    fn reference(&self, inputs: &[View], _: &Shape, y: &mut [f32]) -> Result<()> {
        let [_, size, inner] = inputs[0].shape.around(self.axes.clone());
        let combine = match self.reduction {
            Reduction::Sum => Binary::Add,
            Reduction::Max => Binary::Max,
        };
        for (x, y) in inputs[0]
            .values
            .chunks(size * inner)
            .zip(y.chunks_mut(inner))
        {
            y.copy_from_slice(&x[..inner]);
            for row in x.chunks(inner).skip(1) {
                for (y, &x) in y.iter_mut().zip(row) {
                    *y = combine.value(*y, x);
                }
            }
        }
        Ok(())
    }
}

/// It needs no derivative, since its result is no float.
impl Operation for ArgMax {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = floats(inputs)?;
        x.last::<1>()?;
        Ok(Type {
            dtype: DType::Index,
            shape: x.with_last(1, &[1])?,
        })
    }

    fn reference(&self, inputs: &[View], _: &Shape, y: &mut [f32]) -> Result<()> {
        for (row, y) in inputs[0].values.chunks(inputs[0].shape.width()).zip(y) {
            let better = |best: usize, at: usize| if row[at] > row[best] { at } else { best };
            *y = (0..row.len()).fold(0, better) as f32;
        }
        Ok(())
    }
}

impl Graph {
    /// Reduces over `axes`, which may be in any order and need not be neighbours.
    pub fn reduce(
        &mut self,
        reduction: Reduction,
        x: NodeId,
        axes: impl IntoIterator<Item = usize>,
    ) -> Result<NodeId> {
        let shape = self.shape(x);
        let axes: Vec<_> = axes.into_iter().collect();
        ensure!(
            axes.iter().all(|&axis| axis < shape.len()),
            "{shape} lacks one of the axes {axes:?}"
        );
        if let Some((source, permutation)) = self.as_permuted(x) {
            let of_source: Vec<_> = axes.iter().map(|&axis| permutation.0[axis]).collect();
            let reduced = self.reduce(reduction, source, of_source)?;
            return self.permute(reduced, &permutation.0);
        }
        let is_single = |axis: usize| shape[axis] == 1 && (axis > 0 || !shape.is_batched());
        let mut result = x;
        let mut start = 0;
        while start < shape.len() {
            let mut end = start + 1;
            if axes.contains(&start) && !is_single(start) {
                while end < shape.len() && (axes.contains(&end) || is_single(end)) {
                    end += 1;
                }
                let axes = start..end;
                result = self.add(Reduce { reduction, axes }, &[result])?;
            }
            start = end;
        }
        Ok(result)
    }

    pub fn sum(&mut self, x: NodeId, axes: impl IntoIterator<Item = usize>) -> Result<NodeId> {
        self.reduce(Reduction::Sum, x, axes)
    }

    pub fn mean(&mut self, x: NodeId, axes: &[usize]) -> Result<NodeId> {
        let sum = self.sum(x, axes.iter().copied())?;
        let count = self.count_along(x, axes)?;
        self.div(sum, count)
    }

    /// How many numbers a reduction over `axes` combines.
    pub(crate) fn count_along(&mut self, x: NodeId, axes: &[usize]) -> Result<NodeId> {
        let shape = self.shape(x);
        let reduced = (0..shape.len()).filter(|axis| axes.contains(axis));
        let count = reduced.map(|axis| shape[axis]).product::<usize>() as f32;
        if shape.is_batched() && axes.contains(&0) {
            let rows = self.batch_size()?;
            return self.scale(rows, count);
        }
        self.scalar(count)
    }

    /// Sums over the axes along which `shape` was broadcast to that of `x`.
    pub(crate) fn sum_to(&mut self, x: NodeId, shape: Shape) -> Result<NodeId> {
        let is_broadcast = |&axis: &usize| shape[axis] == 1 && (axis > 0 || !shape.is_batched());
        self.sum(x, (0..shape.len()).filter(is_broadcast))
    }

    pub fn argmax(&mut self, x: NodeId) -> Result<NodeId> {
        self.add(ArgMax, &[x])
    }
}
