//! The operations that keep a tensor's numbers and change how they are arranged.

use ckpt_kernels::Strides;

use super::{At, Op, Operation, Outer, View, exactly, fill};
use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{Shape, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Reshape(pub Shape);

/// `Tensor.detach`
#[derive(Clone, Debug, PartialEq)]
pub struct StopGradient;

/// Axis `i` of the result is axis `self.0[i]` of the input.
#[derive(Clone, Debug, PartialEq)]
pub struct Permute(pub Vec<usize>);

/// Repeats the axes of size 1, and may add the batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Expand(pub Shape);

fn copy(inputs: &[View], y: &mut [f32]) -> Result<()> {
    y.copy_from_slice(inputs[0].values);
    Ok(())
}

impl Operation for Reshape {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = exactly(inputs)?;
        let shape = self.0;
        ensure!(
            x.shape.count() == shape.count() && x.shape.is_batched() == shape.is_batched(),
            "{} cannot be reshaped to {shape}",
            x.shape
        );
        Ok(Type { shape, ..x })
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        graph.reshape_to(dy, graph.shape(at.x())).map(Some)
    }

    fn jvp(&self, graph: &mut Graph, _: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        graph.reshape_to(tangent, self.0).map(Some)
    }

    fn reference(&self, inputs: &[View], _: &Shape, y: &mut [f32]) -> Result<()> {
        copy(inputs, y)
    }
}

impl Operation for StopGradient {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = exactly(inputs)?;
        Ok(x)
    }

    fn gradient(&self, _: &mut Graph, _: &At, _: NodeId) -> Result<Option<NodeId>> {
        Ok(None)
    }

    fn jvp(&self, _: &mut Graph, _: &At, _: NodeId) -> Result<Option<NodeId>> {
        Ok(None)
    }

    fn reference(&self, inputs: &[View], _: &Shape, y: &mut [f32]) -> Result<()> {
        copy(inputs, y)
    }
}

impl Permute {
    pub fn inverse(&self) -> Self {
        let mut axes: Vec<_> = (0..self.0.len()).collect();
        axes.sort_by_key(|&axis| self.0[axis]);
        Self(axes)
    }

    /// `items` in the order of the result's axes.
    pub fn apply<T: Copy>(&self, items: &[T]) -> Vec<T> {
        self.0.iter().map(|&axis| items[axis]).collect()
    }

    /// The strides with which the result reads an input of this shape.
    pub(crate) fn strides(&self, input: &Shape) -> Strides {
        let own = input.strides();
        std::array::from_fn(|axis| self.0.get(axis).map_or(0, |&axis| own[axis]))
    }
}

impl Operation for Permute {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = exactly(inputs)?;
        let axes = &self.0;
        ensure!(
            axes.len() == x.shape.len() && (0..axes.len()).all(|axis| axes.contains(&axis)),
            "{axes:?} is no order of the axes of {}",
            x.shape
        );
        ensure!(
            !x.shape.is_batched() || axes[0] == 0,
            "the batch must stay the first axis"
        );
        let shape = x.shape.with_sizes(&self.apply(&x.shape))?;
        Ok(Type { shape, ..x })
    }

    fn gradient(&self, graph: &mut Graph, _: &At, dy: NodeId) -> Result<Option<NodeId>> {
        graph.permute(dy, &self.inverse().0).map(Some)
    }

    fn jvp(&self, graph: &mut Graph, _: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        graph.permute(tangent, &self.0).map(Some)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        fill(shape, y, |index| {
            let mut source = index;
            for (axis, &from) in self.0.iter().enumerate() {
                source[from] = index[axis];
            }
            inputs[0].at(&source)
        })
    }
}

impl Operation for Expand {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = exactly(inputs)?;
        let shape = self.0;
        ensure!(
            x.shape.len() == shape.len() && x.shape.broadcast(&shape)? == shape,
            "{} cannot be expanded to {shape}",
            x.shape
        );
        Ok(Type { shape, ..x })
    }

    fn gradient(&self, _: &mut Graph, _: &At, dy: NodeId) -> Result<Option<NodeId>> {
        Ok(Some(dy))
    }

    fn jvp(&self, _: &mut Graph, _: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        Ok(Some(tangent))
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        fill(shape, y, |index| inputs[0].at(&index))
    }
}

impl Graph {
    /// If `x` is batched, the first of `sizes` is 1 and stands for the batch.
    pub fn reshape(&mut self, x: NodeId, sizes: &[usize]) -> Result<NodeId> {
        let shape = self.shape(x).with_sizes(sizes)?;
        self.reshape_to(x, shape)
    }

    pub fn reshape_to(&mut self, mut x: NodeId, shape: Shape) -> Result<NodeId> {
        if let Op::Reshape(_) = self[x].op {
            x = self[x].inputs[0];
        }
        if self.shape(x) == shape {
            return Ok(x);
        }
        self.add(Reshape(shape), &[x])
    }

    /// To `[batch, width]`.
    pub fn flatten(&mut self, x: NodeId) -> Result<NodeId> {
        self.reshape(x, &[1, self.shape(x).count()])
    }

    pub fn stop_gradient(&mut self, x: NodeId) -> Result<NodeId> {
        self.add(StopGradient, &[x])
    }

    pub fn permute(&mut self, x: NodeId, axes: &[usize]) -> Result<NodeId> {
        let permutation = Permute(axes.to_vec());
        let shape = permutation.output(&[self.type_of(x)])?.shape;
        let node = &self[x];
        if let Op::Permute(earlier) = &node.op {
            let both = permutation.apply(&earlier.0);
            return self.permute(node.inputs[0], &both);
        }
        let moved = axes.iter().filter(|&&axis| node.shape[axis] > 1);
        match node.inputs[..] {
            _ if moved.is_sorted() => self.reshape_to(x, shape),
            [a, b] if node.op == Outer.into() => self.add(Outer, &[b, a]),
            _ => self.add(permutation, &[x]),
        }
    }

    /// Moves one axis to another place, and keeps the order of the others.
    pub fn move_axis(&mut self, x: NodeId, from: usize, to: usize) -> Result<NodeId> {
        let shape = self.shape(x);
        shape.check_axis(from)?;
        shape.check_axis(to)?;
        let mut axes: Vec<_> = (0..shape.len()).filter(|&axis| axis != from).collect();
        axes.insert(to, from);
        self.permute(x, &axes)
    }

    /// Swaps the last two axes.
    pub fn transpose(&mut self, x: NodeId) -> Result<NodeId> {
        let shape = self.shape(x);
        shape.last::<2>()?;
        self.move_axis(x, shape.len() - 2, shape.len() - 1)
    }

    /// The source and the permutation, if `x` is a batch with permuted axes.
    pub(super) fn as_permuted(&self, x: NodeId) -> Option<(NodeId, Permute)> {
        match &self[x].op {
            Op::Permute(axes) if self[x].shape.is_batched() => {
                Some((self[x].inputs[0], axes.clone()))
            }
            _ => None,
        }
    }

    pub fn expand(&mut self, x: NodeId, shape: Shape) -> Result<NodeId> {
        let x = self.with_rank(x, shape.len())?;
        if self.shape(x) == shape {
            return Ok(x);
        }
        self.add(Expand(shape), &[x])
    }
}
