//! The functions behind the layers: linear, convolution, pooling, normalisation, embedding and dropout.

use super::Phase;
use super::recorder::Origin;
use super::table::Call;
use super::tensor::{Element, Size, Tensor};
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::Flow;
use crate::bytecode::value::Value;
use crate::recovered::{Binary, Op};

/// A function of one spatial axis is one of two, with a height of 1.
fn spatial_axes(call: &Call) -> usize {
    if call.name.ends_with("1d") { 1 } else { 2 }
}

fn as_pair<T: Copy>(values: &[T], neutral: T) -> [T; 2] {
    match *values {
        [height, width] => [height, width],
        _ => [neutral, values[0]],
    }
}

/// How many windows fit, as torch counts them.
fn window_count(size: usize, [span, stride, padding]: [usize; 3], rounds_up: bool) -> usize {
    let Some(room) = (size + 2 * padding)
        .checked_sub(span)
        .or((rounds_up && size + 2 * padding + stride > span).then_some(0))
    else {
        return 0;
    };
    let count = if rounds_up {
        room.div_ceil(stride)
    } else {
        room / stride
    } + 1;
    count - usize::from(rounds_up && (count - 1) * stride >= size + padding)
}

impl Machine<'_, '_> {
    pub(super) fn call_functional(&mut self, x: &Tensor, call: &Call) -> Flow<Option<Tensor>> {
        let weight = self.optional_tensor(call.given("weight"))?;
        let bias = self.optional_tensor(call.given("bias"))?;
        let affine = [weight.as_ref(), bias.as_ref()];
        let result = match (call.name, &weight) {
            ("linear", Some(weight)) => self.linear(x, weight, bias.as_ref()),
            ("conv1d" | "conv2d", Some(weight)) => self.convolve(x, weight, bias.as_ref(), call),
            ("embedding", Some(weight)) => self.embed(x, weight, call.given("padding_idx")),
            ("max_pool1d" | "max_pool2d" | "avg_pool1d" | "avg_pool2d", _) => self.pool(x, call),
            (name, _) if name.starts_with("adaptive_") => self.pool_to_size(x, call),
            ("layer_norm" | "rms_norm", _) => self.normalize_last_axes(x, affine, call),
            ("group_norm", _) => self.group_norm(x, affine, call),
            ("batch_norm", _) => self.batch_norm(x, affine, call),
            ("dropout" | "dropout1d" | "dropout2d", _) => {
                let rate = if self.truth(call["training"])? {
                    self.real(call["p"])?
                } else {
                    0.0
                };
                match (call.name, x.rank()) {
                    ("dropout", _) => self.dropout(x, rate, &[]),
                    ("dropout1d", 3) => self.dropout(x, rate, &[2]),
                    ("dropout2d", 4) => self.dropout(x, rate, &[2, 3]),
                    _ => {
                        self.misuse("gets a number of axes that torch's releases treat differently")
                    }
                }
            }
            _ => return Ok(None),
        };
        result.map(Some)
    }

    pub(super) fn linear(
        &mut self,
        x: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
    ) -> Flow<Tensor> {
        self.require_free_axes(x, 1)?;
        self.step_on(Op::Linear, x, &[Some(weight), bias])
    }

    pub(super) fn dropout(&mut self, x: &Tensor, rate: f64, shared: &[usize]) -> Flow<Tensor> {
        let shared = shared
            .iter()
            .map(|&axis| self.free_axis(x, axis))
            .collect::<Flow<_>>()?;
        match rate {
            0.0 => Ok(x.clone()),
            1.0 => self.with_number(Binary::Mul, x, 0.0),
            _ if self.torch.is_training => self.step_on(
                Op::Dropout {
                    rate: rate.into(),
                    shared,
                },
                x,
                &[],
            ),
            _ => self.unknown(x, "is random, also outside training"),
        }
    }

    fn embed(&mut self, indices: &Tensor, weight: &Tensor, padding: Option<Value>) -> Flow<Tensor> {
        self.require_free_axes(weight, 2)?;
        let mut table = weight.clone();
        if let Some(padding) = padding {
            let row = self.axis(padding, weight.sizes[0])?;
            let is_padding = self.tabulated(&[weight.sizes[0], 1], Element::Bool, |at| {
                (at == row).into()
            })?;
            let frozen = self.step_on(Op::Detach, weight, &[])?;
            table = self.choose(&is_padding, &frozen, weight)?;
        }
        self.gather(&table, 0, indices)
    }

    /// Runs `op` on `x` as images.
    fn on_images(
        &mut self,
        op: Op,
        x: &Tensor,
        axes: usize,
        others: &[Option<&Tensor>],
    ) -> Flow<Tensor> {
        self.require_free_axes(x, axes + 1)?;
        if axes == 2 {
            return self.step_on(op, x, others);
        }
        let height = x.rank() - 1;
        let images = self.unsqueeze(x, height)?;
        let result = self.step_on(op, &images, others)?;
        self.squeeze(&result, &[height])
    }

    /// For each spatial axis, the padding before and after.
    pub(super) fn convolution_padding(
        &mut self,
        padding: Value,
        kernel: &[usize],
        dilation: &[usize],
    ) -> Flow<Vec<[usize; 2]>> {
        Ok(match self.text(padding).as_deref() {
            Some("valid") => vec![[0; 2]; kernel.len()],
            Some("same") => {
                let totals = kernel
                    .iter()
                    .zip(dilation)
                    .map(|(kernel, dilation)| (kernel - 1) * dilation);
                totals.map(|total| [total / 2, total - total / 2]).collect()
            }
            _ => self
                .for_each_axis(padding, kernel.len())?
                .into_iter()
                .map(|side| [side; 2])
                .collect(),
        })
    }

    fn convolve(
        &mut self,
        x: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
        call: &Call,
    ) -> Flow<Tensor> {
        let axes = spatial_axes(call);
        if weight.rank() != axes + 2 {
            return self.misuse("gets a weight with the wrong number of axes");
        }
        let dilation = self.for_each_axis(call["dilation"], axes)?;
        let op = Op::Conv2d {
            stride: as_pair(&self.for_each_axis(call["stride"], axes)?, 1),
            padding: as_pair(
                &self.convolution_padding(call["padding"], &weight.sizes[2..], &dilation)?,
                [0; 2],
            ),
            dilation: as_pair(&dilation, 1),
            groups: self.positive(call["groups"])?,
        };
        let weight = if axes == 1 {
            self.unsqueeze(weight, 2)?
        } else {
            weight.clone()
        };
        self.on_images(op, x, axes, &[Some(&weight), bias])
    }

    fn pool(&mut self, x: &Tensor, call: &Call) -> Flow<Tensor> {
        let axes = spatial_axes(call);
        self.require_free_axes(x, axes)?;
        let kernel = self.for_each_axis(call["kernel_size"], axes)?;
        let stride = call.given("stride").map_or(Ok(kernel.clone()), |stride| {
            self.for_each_axis(stride, axes)
        })?;
        let dilation = self.for_each_axis(call.given("dilation").unwrap_or(Value::int(1)), axes)?;
        let padding = self.for_each_axis(call["padding"], axes)?;
        if [&kernel, &stride, &dilation]
            .iter()
            .any(|sizes| sizes.contains(&0))
        {
            return self.misuse("gets a size of 0");
        }
        let rounds_up = self.truth(call["ceil_mode"])?;
        let mut result = x.clone();
        let mut sides = Vec::new();
        for at in 0..axes {
            let axis = x.rank() - axes + at;
            let (size, span) = (x.sizes[axis], (kernel[at] - 1) * dilation[at] + 1);
            let (stride, padding) = (stride[at], padding[at]);
            let count = window_count(size, [span, stride, padding], rounds_up);
            if count == 0 || 2 * padding > kernel[at] {
                return self.misuse(&format!("cannot pool {size} numbers with those windows"));
            }
            sides.push([
                padding,
                ((count - 1) * stride + span).saturating_sub(size + padding),
            ]);
            if call.name.starts_with("avg") {
                let counts_padding = self.truth(call["count_include_pad"])?;
                result = self.average(&result, axis, count, |window| {
                    let padded = window * stride..(window * stride + span).min(size + 2 * padding);
                    let (start, stop) = (
                        padded.start.saturating_sub(padding),
                        (padded.end - padding).min(size),
                    );
                    [
                        start,
                        stop,
                        if counts_padding {
                            padded.len()
                        } else {
                            stop.saturating_sub(start)
                        },
                    ]
                })?;
            }
        }
        if call.name.starts_with("avg") {
            return Ok(result);
        }
        let [kernel, stride, dilation] = [kernel, stride, dilation].map(|sizes| as_pair(&sizes, 1));
        self.max_pool(
            x,
            Op::MaxPool2d {
                kernel,
                stride,
                dilation,
                padding: as_pair(&sides, [0; 2]),
            },
            axes,
        )
    }

    /// Pooling treats the channels alike, so the batch may stand in their place.
    fn max_pool(&mut self, x: &Tensor, op: Op, axes: usize) -> Flow<Tensor> {
        let first = x.rank() - axes;
        if first > 0 && !x.has_batch_at(first - 1) {
            return self.on_images(op, x, axes, &[]);
        }
        let images = self.unsqueeze(x, first)?;
        let result = self.on_images(op, &images, axes, &[])?;
        self.squeeze(&result, &[first])
    }

    fn average(
        &mut self,
        x: &Tensor,
        axis: usize,
        count: usize,
        window: impl Fn(usize) -> [usize; 3],
    ) -> Flow<Tensor> {
        self.reserve(count)?;
        let windows = (0..count).map(window).collect();
        self.step_on(
            Op::Average {
                axis: self.free_axis(x, axis)?,
                windows,
            },
            x,
            &[],
        )
    }

    fn pool_to_size(&mut self, x: &Tensor, call: &Call) -> Flow<Tensor> {
        let axes = spatial_axes(call);
        self.require_free_axes(x, axes)?;
        let wanted = self.listed(call["output_size"])?;
        if wanted.len() != 1 && wanted.len() != axes {
            return self.misuse("gets too many sizes");
        }
        let mut result = x.clone();
        // The width goes first, so that the first of the greatest is the one that torch finds.
        for (axis, &wanted) in (0..x.rank())
            .rev()
            .take(axes)
            .zip(wanted.iter().rev().cycle())
        {
            let size = x.sizes[axis];
            let count = if wanted == Value::None {
                size
            } else {
                self.positive(wanted)?
            };
            let window = |at: usize| at * size / count..((at + 1) * size).div_ceil(count);
            result = if count == size {
                result
            } else if call.name.contains("avg") {
                self.average(&result, axis, count, |at| {
                    [window(at).start, window(at).end, window(at).len()]
                })?
            } else {
                let mut parts = Vec::new();
                for at in 0..count {
                    let inside = self.slice_along(&result, axis, window(at))?;
                    parts.push(self.max_along(&inside, axis)?);
                }
                self.concat(&parts, axis)?
            };
        }
        Ok(result)
    }

    fn scale_and_shift(
        &mut self,
        mut x: Tensor,
        [weight, bias]: [Option<&Tensor>; 2],
    ) -> Flow<Tensor> {
        for (function, operand) in [(Binary::Mul, weight), (Binary::Add, bias)] {
            if let Some(operand) = operand {
                x = self.combine(function, &x, operand)?;
            }
        }
        Ok(x)
    }

    fn normalize_last_axes(
        &mut self,
        x: &Tensor,
        affine: [Option<&Tensor>; 2],
        call: &Call,
    ) -> Flow<Tensor> {
        let sizes = self.naturals(call["normalized_shape"])?;
        self.require_free_axes(x, sizes.len())?;
        if !x.sizes.ends_with(&sizes) {
            return self.misuse(&format!("normalises {sizes:?}, and gets {:?}", x.sizes));
        }
        let epsilon = call
            .given("eps")
            .map_or(Ok(f32::EPSILON.into()), |epsilon| self.real(epsilon))?;
        if call.name == "layer_norm" {
            return self.step_on(
                Op::LayerNorm {
                    axes: sizes.len(),
                    epsilon: epsilon.into(),
                },
                x,
                &affine,
            );
        }
        let squares = self.combine(Binary::Mul, x, x)?;
        let mean = self.mean_over(&squares, &Vec::from_iter(x.rank() - sizes.len()..x.rank()))?;
        let padded = self.with_number(Binary::Add, &mean, epsilon)?;
        let root = self.map(crate::recovered::Unary::Sqrt, &padded)?;
        let normalized = self.combine(Binary::Div, x, &root)?;
        self.scale_and_shift(normalized, affine)
    }

    fn group_norm(
        &mut self,
        x: &Tensor,
        affine: [Option<&Tensor>; 2],
        call: &Call,
    ) -> Flow<Tensor> {
        self.require_free_axes(x, x.rank().max(2) - 1)?;
        let (groups, epsilon) = (self.positive(call["num_groups"])?, self.real(call["eps"])?);
        if x.rank() < 2 || !x.sizes[1].is_multiple_of(groups) {
            return self.misuse(&format!(
                "finds no {groups} equal groups of channels in {:?}",
                x.sizes
            ));
        }
        let grouped = self.reshape(x, &[x.size(0), Size::Fixed(groups), Size::Free])?;
        let normalized = self.step_on(
            Op::LayerNorm {
                axes: 1,
                epsilon: epsilon.into(),
            },
            &grouped,
            &[None, None],
        )?;
        let normalized = self.reshape(&normalized, &x.shape())?;
        let [weight, bias] =
            affine.map(|vector| vector.map(|vector| self.per_channel(vector, x)).transpose());
        self.scale_and_shift(normalized, [weight?.as_ref(), bias?.as_ref()])
    }

    fn batch_norm(
        &mut self,
        x: &Tensor,
        affine: [Option<&Tensor>; 2],
        call: &Call,
    ) -> Flow<Tensor> {
        let training = self.truth(call["training"])?;
        // `no_grad` does not keep the statistics from moving, so they are read as they are.
        let [mean, variance, batches] = ["running_mean", "running_var", "num_batches_tracked"]
            .map(|name| self.variable(call[name]).map(|variable| variable.tensor));
        let (Some(mean), Some(variance), 2..) = (mean, variance, x.rank()) else {
            return self.misuse(
                "has no running statistics, so an action would depend on other observations",
            );
        };
        if training
            && self.torch.phase == Phase::Construction
            && *self.origin(&mean) == Origin::Constant
        {
            return self.misuse("moves its statistics while the module is built");
        }
        if training && !self.torch.is_training {
            return self.unknown(x, "measures the batch outside training, so an action would depend on other observations");
        }
        let op = Op::BatchNorm {
            axis: self.free_axis(x, 1)?,
            epsilon: self.real(call["eps"])?.into(),
            momentum: call
                .given("momentum")
                .map(|share| self.real(share))
                .transpose()?
                .map(Into::into),
            training,
        };
        self.step_on(
            op,
            x,
            &[
                Some(&mean),
                Some(&variance),
                affine[0],
                affine[1],
                batches.as_ref(),
            ],
        )
    }
}
