//! A convolution without padding or groups, and its two gradients.
//!
//! Images are `[..., height, width, channels]`, and the weight is `[kernel height, kernel width,
//! channels, filters]`. [`Graph::conv2d`] takes torch's layout.

use ckpt_kernels::Window;

use super::linear::{bias_gradient, with_bias};
use super::{At, Operation, View, floats};
use crate::error::{Error, Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{Shape, Type};

/// From the images, the weight and an optional bias.
#[derive(Clone, Debug, PartialEq)]
pub struct Convolution(pub Window);

/// From `dy`, and the weight with its filters first.
#[derive(Clone, Debug, PartialEq)]
pub struct ConvolutionInputGradient {
    pub window: Window,
    pub images: Shape,
}

/// From the images and `dy`.
#[derive(Clone, Debug, PartialEq)]
pub struct ConvolutionWeightGradient(pub Window);

/// The shape that `window` makes of `images`, with other `channels`.
pub(super) fn slid(window: Window, images: &Shape, channels: usize) -> Result<Shape> {
    let [height, width, _] = images.last()?;
    let too_small = || {
        Error::Invalid(format!(
            "a window of {:?} does not fit {height} by {width} pixels",
            window.kernel
        ))
    };
    ensure!(!window.dilation.contains(&0), "the dilation is 0");
    let [rows, columns] = window.positions([height, width]).ok_or_else(too_small)?;
    images.with_last(3, &[rows, columns, channels])
}

/// Calls `visit` with the place in the images, the weight and the output of each product.
fn each_product(window: Window, images: &Shape, output: &Shape, mut visit: impl FnMut([usize; 3])) {
    let (channels, filters, last) = (images.width(), output.width(), output.len() - 1);
    for (place, index) in output.indices().enumerate() {
        for term in 0..window.kernel[0] * window.kernel[1] * channels {
            let pixel = [
                term / channels / window.kernel[1],
                term / channels % window.kernel[1],
            ];
            let mut source = index;
            for (axis, pixel) in pixel.into_iter().enumerate() {
                let corner = index[last - 2 + axis] * window.stride[axis];
                source[last - 2 + axis] = corner + pixel * window.dilation[axis];
            }
            source[last] = term % channels;
            visit([images.offset(&source), term * filters + index[last], place]);
        }
    }
}

fn weight_shape(window: Window, channels: usize, filters: usize) -> Result<Shape> {
    Shape::fixed(&[window.kernel[0], window.kernel[1], channels, filters])
}

impl Operation for Convolution {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x, weight] = with_bias(inputs, Shape::width)?;
        ensure!(
            weight == weight_shape(self.0, x.width(), weight.width())?,
            "the convolution's weight does not fit {} channels",
            x.width()
        );
        Ok(Type::float(slid(self.0, &x, weight.width())?))
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let (x, window) = (at.inputs[0], self.0);
        let gradient = match at.input {
            0 => {
                let by_filter = graph.move_axis(at.inputs[1], 3, 0)?;
                let images = graph.shape(x);
                graph.add(
                    ConvolutionInputGradient { window, images },
                    &[dy, by_filter],
                )
            }
            1 => graph.add(ConvolutionWeightGradient(window), &[x, dy]),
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

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        for (place, y) in y.iter_mut().enumerate() {
            *y = inputs
                .get(2)
                .map_or(0.0, |bias| bias.values[place % shape.width()]);
        }
        each_product(
            self.0,
            &inputs[0].shape,
            shape,
            |[pixel, weight, output]| {
                y[output] += inputs[0].values[pixel] * inputs[1].values[weight];
            },
        );
        Ok(())
    }
}

impl Operation for ConvolutionInputGradient {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [dy, weight] = floats(inputs)?;
        let [height, width] = self.window.kernel;
        ensure!(
            dy == slid(self.window, &self.images, dy.width())?
                && weight[..] == [dy.width(), height, width, self.images.width()],
            "{dy} and {weight} are not those of a convolution of {}",
            self.images
        );
        Ok(Type::float(self.images))
    }

    fn reference(&self, inputs: &[View], shape: &Shape, dx: &mut [f32]) -> Result<()> {
        let (dy, weights) = (inputs[0], inputs[1].values);
        let filters = dy.shape.width();
        dx.fill(0.0);
        each_product(self.window, shape, &dy.shape, |[pixel, weight, output]| {
            let transposed = weight % filters * (weights.len() / filters) + weight / filters;
            dx[pixel] += dy.values[output] * weights[transposed];
        });
        Ok(())
    }
}

impl Operation for ConvolutionWeightGradient {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x, dy] = floats(inputs)?;
        ensure!(
            dy == slid(self.0, &x, dy.width())?,
            "{dy} is not the result of a convolution of {x}"
        );
        Ok(Type::float(weight_shape(self.0, x.width(), dy.width())?))
    }

    fn reference(&self, inputs: &[View], _: &Shape, d_weight: &mut [f32]) -> Result<()> {
        let (x, dy) = (inputs[0], inputs[1]);
        d_weight.fill(0.0);
        each_product(self.0, &x.shape, &dy.shape, |[pixel, weight, output]| {
            d_weight[weight] += x.values[pixel] * dy.values[output];
        });
        Ok(())
    }
}
