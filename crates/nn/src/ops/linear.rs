//! The matmul of every row with one matrix, and that matrix's gradient.

use ckpt_kernels::Dense;

use super::{At, Op, Operation, Permute, View, floats};
use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{Shape, Type};

/// `x W + b` along the last axis of `x`. The bias is optional.
#[derive(Clone, Debug, PartialEq)]
pub struct Linear {
    /// Whether the weight is `[outputs, inputs]`, as torch keeps it, and not `[inputs, outputs]`.
    pub is_transposed: bool,
}

/// `aᵀ b`, where the rows of both are all their axes but the last.
#[derive(Clone, Debug, PartialEq)]
pub struct Outer;

/// Fails unless the optional third input is a bias for this many `outputs`. Returns the other two.
pub(super) fn with_bias(inputs: &[Type], outputs: impl Fn(&Shape) -> usize) -> Result<[Shape; 2]> {
    if inputs.len() != 3 {
        return floats(inputs);
    }
    let [x, weight, bias] = floats(inputs)?;
    ensure!(
        bias == Shape::fixed(&[outputs(&weight)])?,
        "the bias {bias} does not fit the weight {weight}"
    );
    Ok([x, weight])
}

/// Sums `dy` over all axes but the last.
pub(super) fn bias_gradient(graph: &mut Graph, dy: NodeId) -> Result<NodeId> {
    let shape = graph.shape(dy);
    let sum = graph.sum(dy, 0..shape.len() - 1)?;
    graph.reshape(sum, &[shape.width()])
}

impl Linear {
    /// The inputs and the outputs of a weight with two axes.
    pub(crate) fn sizes(&self, weight: &Shape) -> [usize; 2] {
        let rows = weight.count() / weight.width();
        match self.is_transposed {
            true => [weight.width(), rows],
            false => [rows, weight.width()],
        }
    }
}

impl Operation for Linear {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x, weight] = with_bias(inputs, |weight| self.sizes(weight)[1])?;
        let [width, outputs] = self.sizes(&weight);
        ensure!(
            weight.len() == 2 && !weight.is_batched() && x.last()? == [width],
            "a linear layer with {width} inputs cannot read {x}"
        );
        Ok(Type::float(x.with_last(1, &[outputs])?))
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let (x, weight) = (at.inputs[0], at.inputs[1]);
        let gradient = match at.input {
            0 => graph.multiply(dy, weight, !self.is_transposed, None),
            1 if self.is_transposed => graph.add(Outer, &[dy, x]),
            1 => graph.add(Outer, &[x, dy]),
            _ => bias_gradient(graph, dy),
        };
        gradient.map(Some)
    }

    fn jvp(&self, graph: &mut Graph, at: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        match at.input {
            2 => Ok(Some(tangent)),
            _ => graph.add(self.clone(), &at.with(tangent)[..2]).map(Some),
        }
    }

    fn reference(&self, inputs: &[View], _: &Shape, y: &mut [f32]) -> Result<()> {
        let [width, outputs] = self.sizes(&inputs[1].shape);
        let weight = |input: usize, output: usize| match self.is_transposed {
            true => inputs[1].values[output * width + input],
            false => inputs[1].values[input * outputs + output],
        };
        for (x, y) in inputs[0].values.chunks(width).zip(y.chunks_mut(outputs)) {
            for (output, y) in y.iter_mut().enumerate() {
                let sum: f32 = (0..width)
                    .map(|input| x[input] * weight(input, output))
                    .sum();
                *y = sum + inputs.get(2).map_or(0.0, |bias| bias.values[output]);
            }
        }
        Ok(())
    }
}

impl Operation for Outer {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [a, b] = floats(inputs)?;
        let ([rows], [columns]) = (a.last()?, b.last()?);
        ensure!(
            a.with_last(1, &[columns])? == b,
            "{a} and {b} have different rows"
        );
        Ok(Type::float(Shape::fixed(&[rows, columns])?))
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        y.fill(0.0);
        let [a, b] = [0, 1].map(|which| inputs[which].values.chunks(shape[which]));
        for (a, b) in a.zip(b) {
            for (place, y) in y.iter_mut().enumerate() {
                *y += a[place / shape[1]] * b[place % shape[1]];
            }
        }
        Ok(())
    }
}

impl Graph {
    /// `torch.nn.functional.linear`
    pub fn linear(&mut self, x: NodeId, weight: NodeId, bias: Option<NodeId>) -> Result<NodeId> {
        self.multiply(x, weight, true, bias)
    }

    /// Makes the linear layers do without the transposed copies of large parameters.
    pub(crate) fn read_large_weights_in_place(&mut self) {
        for index in 0..self.nodes.len() {
            let (Op::Linear(linear), Some(&weight)) =
                (&self.nodes[index].op, self.nodes[index].inputs.get(1))
            else {
                continue;
            };
            let [inputs, outputs] = linear.sizes(&self.shape(weight));
            if let (Op::Permute(Permute(axes)), &[stored]) =
                (&self[weight].op, &self[weight].inputs[..])
                && axes[..] == [1, 0]
                && matches!(self[stored].op, Op::Parameter(_))
                && Dense::is_too_large_to_copy(inputs, outputs)
            {
                let is_transposed = !linear.is_transposed;
                self.nodes[index].op = Linear { is_transposed }.into();
                self.nodes[index].inputs[1] = stored;
            }
        }
    }

    /// Transposes the weight where the kernel is faster that way. A back end keeps that copy until the weight changes.
    pub(super) fn multiply(
        &mut self,
        x: NodeId,
        mut weight: NodeId,
        is_transposed: bool,
        bias: Option<NodeId>,
    ) -> Result<NodeId> {
        let [inputs, outputs] = Linear { is_transposed }.sizes(&self.shape(weight));
        let linear = Linear {
            is_transposed: Dense::prefers_rows(inputs, outputs),
        };
        if linear.is_transposed != is_transposed {
            weight = self.transpose(weight)?;
        }
        let inputs: Vec<_> = [x, weight].into_iter().chain(bias).collect();
        self.add(linear, &inputs)
    }
}
