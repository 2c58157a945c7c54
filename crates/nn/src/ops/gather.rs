//! The operations that take indices. An index outside its axis is an error.

use super::{At, Operation, View, exactly, floats};
use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{DType, Shape, Type};

/// `numpy.take(x, indices, axis)`. Only one of the two may have a batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Gather {
    pub axis: usize,
}

/// The gradient of [`Gather`], from `dy` and the indices: it adds each number to where it came from.
#[derive(Clone, Debug, PartialEq)]
pub struct ScatterAdd {
    pub axis: usize,
    pub shape: Shape,
}

/// Replaces each column of `[batch, columns]` by a one-hot vector of its size.
#[derive(Clone, Debug, PartialEq)]
pub struct OneHot(pub Vec<usize>);

fn checked(index: f32, size: usize) -> Result<usize> {
    ensure!(
        (0.0..size as f32).contains(&index) && index.fract() == 0.0,
        "the observation holds {index}, which is not an index below {size}"
    );
    Ok(index as usize)
}

/// Calls `visit` with each run of the gathered tensor and the same run of the `source`.
fn each_run(
    source: &Shape,
    axis: usize,
    indices: &[f32],
    mut visit: impl FnMut(std::ops::Range<usize>, std::ops::Range<usize>),
) -> Result<()> {
    let [outer, size, inner] = source.around(axis..axis + 1);
    let mut to = 0;
    for block in 0..outer {
        for &index in indices {
            let from = (block * size + checked(index, size)?) * inner;
            visit(to..to + inner, from..from + inner);
            to += inner;
        }
    }
    Ok(())
}

impl Operation for Gather {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x, indices] = exactly(inputs)?;
        x.shape.check_axis(self.axis)?;
        let is_batched = indices.shape.is_batched();
        ensure!(
            indices.dtype == DType::Index && (!is_batched || self.axis == 0),
            "{} cannot index axis {} of {}",
            indices.shape,
            self.axis,
            x.shape
        );
        let sizes = [
            &x.shape[..self.axis],
            &indices.shape,
            &x.shape[self.axis + 1..],
        ];
        let shape = Shape::new(&sizes.concat(), is_batched || x.shape.is_batched())?;
        Ok(Type { shape, ..x })
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let scatter = ScatterAdd {
            axis: self.axis,
            shape: graph.shape(at.x()),
        };
        graph.add(scatter, &[dy, at.inputs[1]]).map(Some)
    }

    fn jvp(&self, graph: &mut Graph, at: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        graph.add(self.clone(), &at.with(tangent)).map(Some)
    }

    fn reference(&self, inputs: &[View], _: &Shape, y: &mut [f32]) -> Result<()> {
        let x = inputs[0];
        each_run(&x.shape, self.axis, inputs[1].values, |to, from| {
            y[to].copy_from_slice(&x.values[from]);
        })
    }
}

impl Operation for ScatterAdd {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [dy, indices] = exactly(inputs)?;
        let x = Type::float(self.shape);
        let gathered = Gather { axis: self.axis }.output(&[x, indices])?;
        ensure!(dy == gathered, "{} is not what was gathered", dy.shape);
        Ok(x)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        y.fill(0.0);
        each_run(shape, self.axis, inputs[1].values, |from, to| {
            for (sum, value) in y[to].iter_mut().zip(&inputs[0].values[from]) {
                *sum += value;
            }
        })
    }
}

impl Operation for OneHot {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = floats(inputs)?;
        ensure!(
            x == Shape::batch_of(&[self.0.len()])?,
            "{x} does not have {} columns",
            self.0.len()
        );
        let width = self.0.iter().copied().fold(0, usize::saturating_add);
        Ok(Type::float(Shape::batch_of(&[width])?))
    }

    fn gradient(&self, _: &mut Graph, _: &At, _: NodeId) -> Result<Option<NodeId>> {
        Ok(None)
    }

    fn jvp(&self, _: &mut Graph, _: &At, _: NodeId) -> Result<Option<NodeId>> {
        Ok(None)
    }

    fn reference(&self, inputs: &[View], _: &Shape, y: &mut [f32]) -> Result<()> {
        y.fill(0.0);
        let mut start = 0;
        for (&index, &size) in inputs[0].values.iter().zip(self.0.iter().cycle()) {
            y[start + checked(index, size)?] = 1.0;
            start += size;
        }
        Ok(())
    }
}

impl Graph {
    pub fn gather(&mut self, x: NodeId, axis: usize, indices: NodeId) -> Result<NodeId> {
        let indices = self.cast(indices, DType::Index)?;
        self.add(Gather { axis }, &[x, indices])
    }

    pub fn one_hot(&mut self, x: NodeId, sizes: &[usize]) -> Result<NodeId> {
        let columns = self.flatten(x)?;
        self.add(OneHot(sizes.to_vec()), &[columns])
    }
}
