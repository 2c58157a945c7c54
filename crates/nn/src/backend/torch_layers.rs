//! A program's layers on libtorch.

use ckpt_kernels::{Activation, Convolution, Renorm, Tuned};
use tch::{Device, Kind as Type, TchError, Tensor};

use super::pass::Pass;
use crate::error::Result;
use crate::forward::Input;
use crate::graph::NodeId;
use crate::program::{Kind, Program, RenormSlots};

pub(super) fn upload(values: &[f32], shape: &[i64], device: Device) -> Result<Tensor> {
    Ok(Tensor::f_from_slice(values)?.f_view(shape)?.f_to(device)?)
}

pub(super) fn download(tensor: &Tensor, values: &mut Vec<f32>) -> Result<()> {
    let len = tensor.numel();
    values.resize(len, 0.0);
    Ok(tensor.f_copy_data(values, len)?)
}

/// One pass.
pub(super) struct Layers<'a> {
    program: &'a Program,
    leaves: &'a [Tensor],
    input: Input<'a>,
    rows: i64,
    observations: Tensor,
    /// Each node's result. That of a convolution keeps its four axes.
    results: Vec<Tensor>,
    actions: Vec<Tensor>,
}

impl<'a> Layers<'a> {
    pub fn new(program: &'a Program, leaves: &'a [Tensor], input: Input<'a>) -> Result<Self> {
        let rows = input.rows(program) as i64;
        Ok(Self {
            program,
            leaves,
            input,
            rows,
            observations: upload(input.observations, &[rows, -1], leaves[0].device())?,
            results: program.layers.iter().map(|_| Tensor::new()).collect(),
            actions: Vec::new(),
        })
    }

    pub fn run(mut self, pass: &mut Pass) -> Result<()> {
        pass.rows = self.rows as usize;
        self.input.memory.clone_into(&mut pass.memory);
        for &node in &pass.nodes {
            self.results[node.0] = self.layer(node, &mut pass.memory)?;
        }
        pass.tape.clear();
        for output in &mut pass.outputs {
            let result = self.results[output.node.0].shallow_clone();
            download(&result, &mut output.values)?;
            output.grads.clear();
            pass.tape.push(result);
        }
        pass.tape.append(&mut self.actions);
        Ok(())
    }

    fn layer(&mut self, node: NodeId, memory: &mut [f32]) -> Result<Tensor> {
        let layer = &self.program[node];
        let x = layer
            .inputs
            .first()
            .map_or(&self.observations, |input| &self.results[input.0]);
        Ok(match &layer.kind {
            Kind::Unused
            | Kind::Same {
                stops_gradient: false,
            } => x.shallow_clone(),
            Kind::Same {
                stops_gradient: true,
            } => x.f_detach()?,
            Kind::Observation { offset } => x.f_narrow(1, *offset as i64, layer.width as i64)?,
            Kind::Action => {
                let actions = upload(self.input.actions, &[self.rows, -1], x.device())?
                    .f_set_requires_grad(true)?;
                self.actions.push(actions.shallow_clone());
                actions
            }
            Kind::Concat => {
                let parts: Vec<_> = layer
                    .inputs
                    .iter()
                    .map(|part| &self.results[part.0])
                    .collect();
                Tensor::f_cat(&parts, 1)?
            }
            Kind::ScaleImage => x.f_div_scalar(255.0)?,
            Kind::OneHot(sizes) => one_hot(x, sizes)?,
            Kind::Linear { weight, bias } => x.f_flatten(1, -1)?.f_linear(
                &self.leaves[weight.0],
                bias.map(|bias| &self.leaves[bias.0]),
            )?,
            Kind::Convolution {
                sizes,
                weight,
                bias,
            } => convolve(x, *sizes, &self.leaves[weight.0], &self.leaves[bias.0])?,
            Kind::Activation(function) => activate(*function, x)?,
            Kind::Lstm {
                weight_ih,
                weight_hh,
                biases,
                memory: start,
            } => {
                let slots = [weight_ih, weight_hh].into_iter().chain(biases);
                let parameters: Vec<_> = slots.map(|slot| &self.leaves[slot.0]).collect();
                self.lstm(x, &parameters, *start, layer.width, memory)?
            }
            Kind::Renorm(slots) => self.renorm(x, slots)?,
            Kind::Clamp(bound) => x.f_clamp(f64::from(-bound), f64::from(*bound))?,
            Kind::QuantileMean(quantiles) => x
                .f_view([self.rows, *quantiles as i64, -1])?
                .f_mean_dim(1, false, Type::Float)?,
        })
    }

    /// Its states lie from `start` on in each row of `memory`.
    fn lstm(
        &self,
        x: &Tensor,
        parameters: &[&Tensor],
        start: usize,
        hidden: usize,
        memory: &mut [f32],
    ) -> Result<Tensor> {
        let all = upload(
            self.input.memory,
            &[-1, self.program.memory_len as i64],
            x.device(),
        )?;
        let states = all
            .f_narrow(1, start as i64, 2 * hidden as i64)?
            .f_chunk(2, 1)?;
        if !self.input.runs.is_empty() {
            return self.lstm_over_runs(x, parameters, &states);
        }
        let states = [&states[0], &states[1]];
        let biases = [2, 3].map(|position| parameters.get(position).copied());
        let (output, cell) =
            x.f_lstm_cell(&states, parameters[0], parameters[1], biases[0], biases[1])?;
        let mut after = Vec::new();
        download(&Tensor::f_cat(&[&output, &cell], 1)?, &mut after)?;
        for (row, states) in memory
            .chunks_mut(self.program.memory_len)
            .zip(after.chunks(2 * hidden))
        {
            row[start..start + 2 * hidden].copy_from_slice(states);
        }
        Ok(output)
    }

    /// Pads the runs to `[longest, count]`. Padding repeats a row, and no output of it is used.
    fn lstm_over_runs(
        &self,
        x: &Tensor,
        parameters: &[&Tensor],
        states: &[Tensor],
    ) -> Result<Tensor> {
        let runs = self.input.runs;
        let longest = rounded_up(runs.iter().map(ExactSizeIterator::len).max().unwrap_or(0));
        let count = rounded_up(runs.len());
        let mut places = Vec::new();
        let mut padded = vec![0; longest * count];
        for (index, run) in runs.iter().enumerate() {
            for (step, row) in run.clone().enumerate() {
                places.push(step * count + index);
                padded[step * count + index] = row;
            }
        }
        let firsts: Vec<_> = (0..runs.len()).cycle().take(count).collect();
        let initial = [
            select(&states[0], &firsts)?.f_unsqueeze(0)?,
            select(&states[1], &firsts)?.f_unsqueeze(0)?,
        ];
        let sequences = select(x, &padded)?.f_view([longest as i64, count as i64, -1])?;
        let has_biases = parameters.len() > 2;
        let (outputs, ..) = sequences.f_lstm(
            &initial.each_ref(),
            parameters,
            has_biases,
            1,
            0.0,
            true,
            false,
            false,
        )?;
        Ok(select(&outputs.f_flatten(0, 1)?, &places)?)
    }

    fn renorm(&self, x: &Tensor, slots: &RenormSlots) -> Result<Tensor, TchError> {
        let epsilon = f64::from(slots.epsilon);
        let mut running_mean = self.leaves[slots.mean.0].f_detach()?;
        let mut running_var = self.leaves[slots.var.0].f_detach()?;
        let mut mean = running_mean.shallow_clone();
        let mut var = running_var.shallow_clone();
        if let Some(measuring) = self.input.measuring {
            mean = x.f_mean_dim(0, false, Type::Float)?;
            var = x.f_var_dim(0, true, false)?;
            let measured = [mean.f_detach()?, var.f_detach()?];
            if measuring.is_warm {
                let [most_ratio, most_shift] =
                    [Renorm::MOST_RATIO, Renorm::MOST_SHIFT].map(f64::from);
                let std_dev = running_var.f_add_scalar(epsilon)?.f_sqrt()?;
                let r = measured[1]
                    .f_add_scalar(epsilon)?
                    .f_sqrt()?
                    .f_div(&std_dev)?
                    .f_clamp(1.0 / most_ratio, most_ratio)?;
                let d = measured[0]
                    .f_sub(&running_mean)?
                    .f_div(&std_dev)?
                    .f_clamp(-most_shift, most_shift)?;
                mean = mean.f_sub(&d.f_mul(&var.f_sqrt()?)?.f_div(&r)?)?;
                var = var.f_div(&r.f_square()?)?;
            }
            drop(running_mean.f_lerp_(&measured[0], f64::from(measuring.momentum))?);
            drop(running_var.f_lerp_(&measured[1], f64::from(measuring.momentum))?);
        }
        let normalized = x
            .f_sub(&mean)?
            .f_div(&var.f_add_scalar(epsilon)?.f_sqrt()?)?;
        normalized
            .f_mul(&self.leaves[slots.scale.0])?
            .f_add(&self.leaves[slots.bias.0])
    }
}

/// To the next of 1, 2, 3, 4, 6, 8, 12 and so on. libtorch keeps a kernel for each shape that it
/// sees, so memory grows with their number.
fn rounded_up(size: usize) -> usize {
    size.next_multiple_of((size.next_power_of_two() / 4).max(1))
}

fn select(matrix: &Tensor, rows: &[usize]) -> Result<Tensor, TchError> {
    let rows: Vec<_> = rows.iter().map(|&row| row as i64).collect();
    matrix.f_index_select(0, &Tensor::f_from_slice(&rows)?.f_to(matrix.device())?)
}

fn one_hot(x: &Tensor, sizes: &[usize]) -> Result<Tensor, TchError> {
    let choices = x.f_to_kind(Type::Int64)?;
    let mut vectors = Vec::new();
    for (column, &size) in (0..).zip(sizes) {
        vectors.push(choices.f_select(1, column)?.f_one_hot(size as i64)?);
    }
    Tensor::f_cat(&vectors, 1)?.f_to_kind(Type::Float)
}

fn convolve(
    x: &Tensor,
    sizes: Convolution,
    weight: &Tensor,
    bias: &Tensor,
) -> Result<Tensor, TchError> {
    let [channels, height, width] = sizes.image.map(|size| size as i64);
    // With its channels side by side in memory, a convolution takes half the time.
    let by_pixel = x
        .f_reshape([-1, channels, height, width])?
        .f_permute([0, 2, 3, 1])?
        .f_contiguous()?;
    by_pixel.f_permute([0, 3, 1, 2])?.f_conv2d(
        weight,
        Some(bias),
        [sizes.stride as i64; 2],
        [0; 2],
        [1; 2],
        1,
    )
}

fn activate(function: Activation, x: &Tensor) -> Result<Tensor, TchError> {
    match function {
        Activation::Tuned(function) => activate_tuned(function, x),
        Activation::Identity => Ok(x.shallow_clone()),
        Activation::Tanh => x.f_tanh(),
        Activation::ReLU => x.f_relu(),
        Activation::ReLU6 => x.f_relu6(),
        Activation::LeakyReLU => x.f_leaky_relu(),
        Activation::RReLU => x.f_rrelu(false),
        Activation::ELU => x.f_elu(),
        Activation::CELU => x.f_celu(),
        Activation::SELU => x.f_selu(),
        Activation::GELU => x.f_gelu("none"),
        Activation::SiLU => x.f_silu(),
        Activation::Mish => x.f_mish(),
        Activation::Sigmoid => x.f_sigmoid(),
        Activation::LogSigmoid => x.f_log_sigmoid(),
        Activation::Softplus => x.f_softplus(),
        Activation::Softsign => x.f_div(&x.f_abs()?.f_add_scalar(1.0)?),
        Activation::Softshrink => x.f_softshrink(),
        Activation::Hardshrink => x.f_hardshrink(),
        Activation::Hardsigmoid => x.f_hardsigmoid(),
        Activation::Hardswish => x.f_hardswish(),
        Activation::Hardtanh => x.f_hardtanh(),
        Activation::Tanhshrink => x.f_sub(&x.f_tanh()?),
        Activation::Softmax => x.f_softmax(1, Type::Float),
        Activation::LogSoftmax => x.f_log_softmax(1, Type::Float),
        Activation::Softmin => x.f_neg()?.f_softmax(1, Type::Float),
    }
}

/// tch does not pass these arguments on, so each is written out.
fn activate_tuned(function: Tuned, x: &Tensor) -> Result<Tensor, TchError> {
    let above_zero_or = |below: Tensor| x.f_where_self(&x.f_gt(0.0)?, &below);
    let times = |x: &Tensor, factor: f32| x.f_mul_scalar(f64::from(factor));
    match function {
        Tuned::LeakyReLU { negative_slope } => above_zero_or(times(x, negative_slope)?),
        Tuned::ELU { alpha } => above_zero_or(times(&x.f_clamp_max(0.0)?.f_expm1()?, alpha)?),
        Tuned::CELU { alpha } => above_zero_or(times(
            &times(&x.f_clamp_max(0.0)?, alpha.recip())?.f_expm1()?,
            alpha,
        )?),
        Tuned::Hardtanh { min_val, max_val } => x.f_clamp(f64::from(min_val), f64::from(max_val)),
        Tuned::Softplus { beta, threshold } => {
            let scaled = times(x, beta)?;
            x.f_where_self(
                &scaled.f_gt(f64::from(threshold))?,
                &times(&scaled.f_softplus()?, beta.recip())?,
            )
        }
        Tuned::Softshrink { lambd } => x.f_sub(&x.f_clamp(f64::from(-lambd), f64::from(lambd))?),
        Tuned::Hardshrink { lambd } => x.f_mul(&x.f_abs()?.f_gt(f64::from(lambd))?),
        Tuned::GELUTanh => x.f_gelu("tanh"),
    }
}
