//! The back end on libtorch, for GPUs. Each array is one flat tensor, so that a step is a few
//! operations.

use std::ops::Range;
use std::sync::Arc;

use ckpt_kernels::{Adam, Decay, RmsProp};
use tch::{Cuda, Device, Kind, Tensor};

use super::interface::{Array, Backend, Method, Step};
use super::pass::Pass;
use super::torch_layers::{Layers, download, upload};
use crate::error::Result;
use crate::forward::Input;
use crate::program::Program;
use crate::weights::Weights;

pub struct Torch {
    program: Arc<Program>,
    weights: Tensor,
    /// A view of each slot, whose gradient libtorch tracks.
    leaves: Vec<Tensor>,
    gradient: Tensor,
    moments: [Tensor; 3],
}

/// The device with this name, or why there is none.
pub fn device(name: &str) -> Result<Device, String> {
    let index = name
        .strip_prefix("cuda:")
        .and_then(|index| index.parse().ok())
        .unwrap_or(0_u16);
    match name {
        "torch-cpu" => Ok(Device::Cpu),
        "mps" if tch::utils::has_mps() => Ok(Device::Mps),
        "mps" => Err("this libtorch has no MPS".to_owned()),
        _ if i64::from(index) < Cuda::device_count() => Ok(Device::Cuda(index.into())),
        _ if tch::utils::has_cuda() => Err(format!(
            "libtorch sees {} CUDA devices",
            Cuda::device_count()
        )),
        _ => Err(
            "this machine has no CUDA device, or this libtorch was built without CUDA".to_owned(),
        ),
    }
}

fn part(flat: &Tensor, range: &Range<usize>) -> Result<Tensor> {
    Ok(flat.f_narrow(0, range.start as i64, range.len() as i64)?)
}

/// For an operation in place, which returns its own tensor.
fn done(result: Result<Tensor, tch::TchError>) -> Result<()> {
    Ok(result.map(drop)?)
}

impl Torch {
    pub fn new(
        device: Device,
        threads: usize,
        program: Arc<Program>,
        weights: &Weights,
    ) -> Result<Self> {
        tch::set_num_threads(threads as i32);
        let weights = upload(weights.all(), &[-1], device)?;
        let mut leaves = Vec::new();
        for slot in &program.slots {
            let shape: Vec<_> = slot.shape.iter().map(|&size| size as i64).collect();
            // `data` has a version of its own, so a step of one network spoils no other's tape.
            let view = part(&weights, &slot.range)?
                .f_view(shape.as_slice())?
                .f_data()?;
            leaves.push(view.f_set_requires_grad(true)?);
        }
        let zeros = || weights.f_zeros_like();
        Ok(Self {
            program,
            leaves,
            gradient: zeros()?,
            moments: [zeros()?, zeros()?, zeros()?],
            weights,
        })
    }

    fn array(&self, array: Array) -> &Tensor {
        match array {
            Array::Weights => &self.weights,
            Array::Gradient => &self.gradient,
            Array::Moment(which) => &self.moments[which],
        }
    }

    fn leaves_of(&self, pass: &Pass) -> Vec<&Tensor> {
        pass.slots.iter().map(|slot| &self.leaves[slot.0]).collect()
    }
}

/// `Σ a b` over all pairs, whose gradient by `a` is `b`.
fn inner_product<'a>(pairs: impl Iterator<Item = (&'a Tensor, &'a Tensor)>) -> Result<Tensor> {
    let mut terms = Vec::new();
    for (a, b) in pairs {
        terms.push(a.f_reshape(-1)?.f_dot(&b.f_reshape(-1)?)?);
    }
    Ok(Tensor::f_stack(&terms, 0)?.f_sum(Kind::Float)?)
}

impl Backend for Torch {
    fn forward(&mut self, pass: &mut Pass, input: Input) -> Result<()> {
        let _no_gradients = if pass.needs_grads.contains(&true) {
            None
        } else {
            Some(tch::no_grad_guard())
        };
        Layers::new(&self.program, &self.leaves, input)?.run(pass)
    }

    fn backward(&mut self, pass: &mut Pass) -> Result<()> {
        let mut outputs = Vec::new();
        let mut grads = Vec::new();
        for (output, recorded) in pass.outputs.iter().zip(&pass.tape) {
            if !output.grads.is_empty() {
                outputs.push(recorded);
                grads.push(upload(&output.grads, &[-1], self.weights.device())?);
            }
        }
        let loss = inner_product(outputs.into_iter().zip(&grads))?;
        if pass.slots.is_empty() {
            let action = &pass.tape[pass.outputs.len()..];
            let grads = Tensor::f_run_backward(&[loss], action, false, false)?;
            return download(&grads[0], &mut pass.action_grads);
        }
        // TRPO goes backward many times.
        let gradients = Tensor::f_run_backward(&[loss], &self.leaves_of(pass), true, false)?;
        for (&slot, gradient) in pass.slots.iter().zip(gradients) {
            part(&self.gradient, &self.program[slot].range)?.f_copy_(&gradient.f_reshape(-1)?)?;
        }
        Ok(())
    }

    /// The gradient is linear in the output's gradients, so going backward through it gives the
    /// JVP. Only the first output has one.
    fn jvp(&mut self, pass: &mut Pass, direction: &[f32]) -> Result<()> {
        let direction = upload(direction, &[-1], self.weights.device())?;
        let grads = pass.tape[0].f_zeros_like()?.f_set_requires_grad(true)?;
        let loss = pass.tape[0].f_mul(&grads)?.f_sum(Kind::Float)?;
        let gradients = Tensor::f_run_backward(&[loss], &self.leaves_of(pass), true, true)?;
        let parts = pass
            .slots
            .iter()
            .map(|&slot| part(&direction, &self.program[slot].range));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let along = inner_product(gradients.iter().zip(&parts))?;
        let moves = Tensor::f_run_backward(&[along], &[grads], true, false)?;
        download(&moves[0], &mut pass.outputs[0].grads)
    }

    fn squared_gradient(&self, range: Range<usize>) -> Result<f64> {
        Ok(part(&self.gradient, &range)?
            .f_norm()?
            .f_double_value(&[])?
            .powi(2))
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        let Decay {
            clip,
            coupled,
            shrink,
        } = step.decay;
        let mut weights = part(&self.weights, &step.range)?;
        let mut gradient = part(&self.gradient, &step.range)?;
        if clip != 1.0 {
            gradient = gradient.f_mul_scalar(f64::from(clip))?;
        }
        if coupled != 0.0 {
            gradient = gradient.f_add(&weights.f_mul_scalar(f64::from(coupled))?)?;
        }
        if shrink != 1.0 {
            done(weights.f_mul_scalar_(f64::from(shrink)))?;
        }
        let [mean, square, third] = self
            .moments
            .each_ref()
            .map(|moment| part(moment, &step.range));
        let moments = [mean?, square?, third?];
        let change = match step.method {
            Method::Adam(adam) => adam_change(adam, &gradient, moments, step.has_moment)?,
            Method::RmsProp(rms) => rms_prop_change(rms, &gradient, moments, step.has_moment)?,
        };
        done(weights.f_sub_(&change))
    }

    fn average(&mut self, online: Range<usize>, target: Range<usize>, tau: f32) -> Result<()> {
        done(part(&self.weights, &target)?.f_lerp_(&part(&self.weights, &online)?, f64::from(tau)))
    }

    fn is_finite(&self, array: Array) -> Result<bool> {
        Ok(self
            .array(array)
            .f_isfinite()?
            .f_all()?
            .f_int64_value(&[])?
            != 0)
    }

    fn read(&self, array: Array, start: usize, values: &mut [f32]) -> Result<()> {
        let len = values.len();
        Ok(part(self.array(array), &(start..start + len))?.f_copy_data(values, len)?)
    }

    fn write(&mut self, array: Array, start: usize, values: &[f32]) -> Result<()> {
        Ok(part(self.array(array), &(start..start + values.len()))?
            .f_copy_(&Tensor::f_from_slice(values)?)?)
    }
}

fn adam_change(
    adam: Adam,
    gradient: &Tensor,
    [mut mean, mut square, mut greatest]: [Tensor; 3],
    has_moment: [bool; 3],
) -> Result<Tensor> {
    done(mean.f_lerp_(gradient, 1.0 - adam.betas[0]))?;
    done(square.f_lerp_(&gradient.f_square()?, 1.0 - adam.betas[1]))?;
    if has_moment[2] {
        square = greatest.f_clamp_min_tensor_(&square)?;
    }
    // The bias correction of the square is moved out of the root, which saves a pass.
    let [first, second] = adam.betas.map(|beta| 1.0 - beta.powf(adam.step));
    let root = square.f_sqrt()?.f_add_scalar_(adam.eps * second.sqrt())?;
    Ok(mean
        .f_div(&root)?
        .f_mul_scalar_(adam.rate * second.sqrt() / first)?)
}

fn rms_prop_change(
    rms: RmsProp,
    gradient: &Tensor,
    [mut mean, mut square, mut velocity]: [Tensor; 3],
    has_moment: [bool; 3],
) -> Result<Tensor> {
    let mut variance = square.f_lerp_(&gradient.f_square()?, 1.0 - rms.alpha)?;
    if has_moment[0] {
        variance = variance.f_sub(&mean.f_lerp_(gradient, 1.0 - rms.alpha)?.f_square()?)?;
    }
    let root = if rms.is_eps_inside {
        variance.f_add_scalar(rms.eps)?.f_sqrt()?
    } else {
        variance.f_sqrt()?.f_add_scalar(rms.eps)?
    };
    let mut direction = gradient.f_div(&root)?;
    if has_moment[2] {
        direction = velocity.f_mul_scalar_(rms.momentum)?.f_add_(&direction)?;
    }
    Ok(direction.f_mul_scalar(rms.rate)?)
}
