//! Cutting a tensor, and joining or padding it.

use std::ops::Range;

use super::{At, Op, Operation, View, exactly, fill, floats};
use crate::error::{Error, Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{Shape, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    pub axis: usize,
    pub range: Range<usize>,
}

/// Puts `value` before and after the input, along one axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Pad {
    pub axis: usize,
    pub before: usize,
    pub after: usize,
    pub value: f32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Concat {
    pub axis: usize,
}

impl Operation for Slice {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = exactly(inputs)?;
        let shape = x.shape.with_size(self.axis, self.range.len())?;
        ensure!(
            self.range.end <= x.shape[self.axis],
            "{:?} is outside axis {} of {}",
            self.range,
            self.axis,
            x.shape
        );
        Ok(Type { shape, ..x })
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let after = graph.shape(at.x())[self.axis] - self.range.end;
        graph
            .pad(dy, self.axis, [self.range.start, after], 0.0)
            .map(Some)
    }

    fn jvp(&self, graph: &mut Graph, _: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        graph
            .slice(tangent, self.axis, self.range.clone())
            .map(Some)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        fill(shape, y, |mut index| {
            index[self.axis] += self.range.start;
            inputs[0].at(&index)
        })
    }
}

impl Operation for Pad {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = floats(inputs)?;
        x.check_axis(self.axis)?;
        let padding = self.before.saturating_add(self.after);
        let size = x[self.axis].saturating_add(padding);
        Ok(Type::float(x.with_size(self.axis, size)?))
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let end = self.before + graph.shape(at.x())[self.axis];
        graph.slice(dy, self.axis, self.before..end).map(Some)
    }

    fn jvp(&self, graph: &mut Graph, _: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        let padding = [self.before, self.after];
        graph.pad(tangent, self.axis, padding, 0.0).map(Some)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        let inside = self.before..self.before + inputs[0].shape[self.axis];
        fill(shape, y, |mut index| {
            if !inside.contains(&index[self.axis]) {
                return self.value;
            }
            index[self.axis] -= self.before;
            inputs[0].at(&index)
        })
    }
}

impl Concat {
    /// Where the input that varies lies in the result.
    fn range(&self, graph: &Graph, at: &At) -> Range<usize> {
        let size = |&part: &NodeId| graph.shape(part)[self.axis];
        let start = at.inputs[..at.input].iter().map(size).sum();
        start..start + size(&at.x())
    }
}

impl Operation for Concat {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let no_parts = || Error::Invalid("there is nothing to concatenate".to_owned());
        let first = inputs.first().ok_or_else(no_parts)?;
        let others = first.shape.with_size(self.axis, 1)?;
        let mut size = 0_usize;
        for part in inputs {
            ensure!(
                part.dtype == first.dtype && part.shape.with_size(self.axis, 1)? == others,
                "{} and {} cannot be joined along axis {}",
                first.shape,
                part.shape,
                self.axis
            );
            size = size.saturating_add(part.shape[self.axis]);
        }
        let shape = others.with_size(self.axis, size)?;
        Ok(Type { shape, ..*first })
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        graph.slice(dy, self.axis, self.range(graph, at)).map(Some)
    }

    fn jvp(&self, graph: &mut Graph, at: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        let range = self.range(graph, at);
        let after = graph.shape(at.output)[self.axis] - range.end;
        graph
            .pad(tangent, self.axis, [range.start, after], 0.0)
            .map(Some)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        fill(shape, y, |mut index| {
            let mut part = 0;
            while index[self.axis] >= inputs[part].shape[self.axis] {
                index[self.axis] -= inputs[part].shape[self.axis];
                part += 1;
            }
            inputs[part].at(&index)
        })
    }
}

impl Graph {
    pub fn slice(&mut self, x: NodeId, axis: usize, range: Range<usize>) -> Result<NodeId> {
        let slice = Slice { axis, range };
        let result = slice.output(&[self.type_of(x)])?;
        let node = &self[x];
        match &node.op {
            _ if result.shape == node.shape => Ok(x),
            Op::Slice(earlier) if earlier.axis == axis => {
                let start = earlier.range.start + slice.range.start;
                self.slice(node.inputs[0], axis, start..start + slice.range.len())
            }
            Op::Pad(pad)
                if pad.axis == axis
                    && slice.range == (pad.before..node.shape[axis] - pad.after) =>
            {
                Ok(node.inputs[0])
            }
            _ => self.add(slice, &[x]),
        }
    }

    /// Cuts `x` into `N` equal parts along its last axis.
    pub fn split<const N: usize>(&mut self, x: NodeId) -> Result<[NodeId; N]> {
        let shape = self.shape(x);
        let [width] = shape.last()?;
        ensure!(width % N == 0, "{shape} has no {N} equal parts");
        let mut parts = [x; N];
        for (index, part) in parts.iter_mut().enumerate() {
            let start = index * width / N;
            *part = self.slice(x, shape.len() - 1, start..start + width / N)?;
        }
        Ok(parts)
    }

    pub fn pad(
        &mut self,
        x: NodeId,
        axis: usize,
        [before, after]: [usize; 2],
        value: f32,
    ) -> Result<NodeId> {
        if before == 0 && after == 0 {
            return Ok(x);
        }
        let pad = Pad {
            axis,
            before,
            after,
            value,
        };
        self.add(pad, &[x])
    }

    /// A part without a batch is repeated for each row, if another part has one.
    pub fn concat(&mut self, parts: &[NodeId], axis: usize) -> Result<NodeId> {
        let is_batched = parts.iter().any(|&part| self.shape(part).is_batched());
        let mut expanded = Vec::new();
        for &part in parts {
            let shape = Shape::new(&self.shape(part), is_batched)?;
            expanded.push(self.expand(part, shape)?);
        }
        match expanded[..] {
            [only] => self.shape(only).check_axis(axis).map(|()| only),
            _ => self.add(Concat { axis }, &expanded),
        }
    }
}
