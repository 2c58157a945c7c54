//! Convolutions and pooling in torch's layout, `[..., channels, height, width]`.

use std::ops::Range;

use ckpt_kernels::Window;

use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::ops::{Convolution, MaxPool};

/// For the height and the width, how many pixels come before and after.
pub type Padding = [[usize; 2]; 2];

/// The arguments of `torch.nn.functional.conv2d`.
#[derive(Clone, Copy, Debug)]
pub struct Conv2d {
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub padding: Padding,
    pub groups: usize,
}

impl Graph {
    /// The weight is `[filters, channels / groups, kernel height, kernel width]`.
    pub fn conv2d(
        &mut self,
        x: NodeId,
        weight: NodeId,
        bias: Option<NodeId>,
        layer: Conv2d,
    ) -> Result<NodeId> {
        let [filters, channels, height, width] = self.shape(weight).last()?;
        let [all_channels, _, _] = self.shape(x).last()?;
        ensure!(
            channels.checked_mul(layer.groups) == Some(all_channels) && filters % layer.groups == 0,
            "a convolution with the weight {} and {} groups cannot read {}",
            self.shape(weight),
            layer.groups,
            self.shape(x)
        );
        let window = Window {
            kernel: [height, width],
            stride: layer.stride,
            dilation: layer.dilation,
        };
        let weight = self.permute(weight, &[2, 3, 1, 0])?;
        let images = self.channels_last(x, layer.padding, 0.0)?;
        let last = self.shape(images).len() - 1;
        let mut groups = Vec::new();
        for group in 0..layer.groups {
            let part = |count: usize| group * count..(group + 1) * count;
            let mut inputs = vec![
                self.slice(images, last, part(channels))?,
                self.slice(weight, 3, part(filters / layer.groups))?,
            ];
            if let Some(bias) = bias {
                ensure!(self.shape(bias)[..] == [filters], "the bias does not fit");
                inputs.push(self.slice(bias, 0, part(filters / layer.groups))?);
            }
            groups.push(self.add(Convolution(window), &inputs)?);
        }
        let output = self.concat(&groups, last)?;
        self.move_axis(output, last, last - 2)
    }

    pub fn max_pool2d(&mut self, x: NodeId, window: Window, padding: Padding) -> Result<NodeId> {
        let images = self.channels_last(x, padding, f32::NEG_INFINITY)?;
        let last = self.shape(images).len() - 1;
        let output = self.add(MaxPool(window), &[images])?;
        self.move_axis(output, last, last - 2)
    }

    fn channels_last(&mut self, x: NodeId, padding: Padding, value: f32) -> Result<NodeId> {
        let shape = self.shape(x);
        shape.last::<3>()?;
        let last = shape.len() - 1;
        let images = self.move_axis(x, last - 2, last)?;
        let images = self.pad(images, last - 2, padding[0], value)?;
        self.pad(images, last - 1, padding[1], value)
    }

    /// `torch.max(x, axis, keepdim=True).values`, whose gradient goes to the first of the greatest.
    pub fn max_along(&mut self, x: NodeId, axis: usize) -> Result<NodeId> {
        let shape = self.shape(x);
        let reduced = shape.with_size(axis, 1)?;
        let [outer, size, inner] = shape.around(axis..axis + 1);
        let column = self.reshape(x, &[1, outer, size, 1, inner])?;
        let window = Window {
            kernel: [size, 1],
            stride: [1, 1],
            dilation: [1, 1],
        };
        let greatest = self.add(MaxPool(window), &[column])?;
        self.reshape_to(greatest, reduced)
    }

    /// Average pooling along one axis: each window's sum, over its divisor. It is a matmul, so any windows will do.
    pub fn average_along(
        &mut self,
        x: NodeId,
        axis: usize,
        windows: &[(Range<usize>, usize)],
    ) -> Result<NodeId> {
        const MOST_WEIGHTS: usize = 1 << 22;
        let shape = self.shape(x);
        shape.check_axis(axis)?;
        let size = shape[axis];
        ensure!(
            size.saturating_mul(windows.len()) <= MOST_WEIGHTS
                && windows.iter().all(|(window, _)| window.end <= size),
            "axis {axis} of {shape} cannot be pooled to {}",
            windows.len()
        );
        if let [(window, divisor)] = windows {
            let inside = self.slice(x, axis, window.clone())?;
            let sum = self.sum(inside, [axis])?;
            return self.scale(sum, 1.0 / *divisor as f32);
        }
        let mut weights = vec![0.0; windows.len() * size];
        for (row, (window, divisor)) in weights.chunks_mut(size).zip(windows) {
            window
                .clone()
                .for_each(|place| row[place] = 1.0 / *divisor as f32);
        }
        let weight = self.constant(&[windows.len(), size], &weights)?;
        let moved = self.move_axis(x, axis, shape.len() - 1)?;
        let pooled = self.linear(moved, weight, None)?;
        self.move_axis(pooled, shape.len() - 1, axis)
    }
}
