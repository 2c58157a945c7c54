//! Max pooling without padding, on `[..., height, width, channels]`. At a tie the first pixel wins.

use ckpt_kernels::Window;

use super::convolution::slid;
use super::{At, Operation, View, floats};
use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{Shape, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct MaxPool(pub Window);

/// From the images and their tangent: the tangent at each window's maximum.
#[derive(Clone, Debug, PartialEq)]
pub struct MaxPoolGather(pub Window);

/// From the images and `dy`: adds each gradient to its window's maximum.
#[derive(Clone, Debug, PartialEq)]
pub struct MaxPoolScatter(pub Window);

fn each_maximum(
    window: Window,
    x: View,
    len: usize,
    visit: impl FnMut(usize, usize),
) -> Result<()> {
    window.each_maximum(x.shape.last()?, x.values, len, visit);
    Ok(())
}

impl Operation for MaxPool {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = floats(inputs)?;
        Ok(Type::float(slid(self.0, &x, x.width())?))
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        graph.add(MaxPoolScatter(self.0), &[at.x(), dy]).map(Some)
    }

    fn jvp(&self, graph: &mut Graph, at: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        graph
            .add(MaxPoolGather(self.0), &[at.x(), tangent])
            .map(Some)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        MaxPoolGather(self.0).reference(&[inputs[0]; 2], shape, y)
    }
}

impl Operation for MaxPoolGather {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x, tangent] = floats(inputs)?;
        ensure!(x == tangent, "the tangent {tangent} does not fit {x}");
        MaxPool(self.0).output(&inputs[..1])
    }

    fn reference(&self, inputs: &[View], _: &Shape, y: &mut [f32]) -> Result<()> {
        each_maximum(self.0, inputs[0], y.len(), |output, pixel| {
            y[output] = inputs[1].values[pixel];
        })
    }
}

impl Operation for MaxPoolScatter {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x, dy] = floats(inputs)?;
        ensure!(
            dy == slid(self.0, &x, x.width())?,
            "{dy} is not the result of pooling {x}"
        );
        Ok(Type::float(x))
    }

    fn reference(&self, inputs: &[View], _: &Shape, dx: &mut [f32]) -> Result<()> {
        let dy = inputs[1].values;
        dx.fill(0.0);
        each_maximum(self.0, inputs[0], dy.len(), |output, pixel| {
            dx[pixel] += dy[output];
        })
    }
}
