//! The state on the device. Each array is one flat tensor, so that an optimizer step is a few operations.

use std::ops::Range;

use ckpt_kernels::{Adam, Decay, RmsProp};
use tch::{Cuda, Device, Kind, Tensor};

use super::compute::{Sources, compute, download};
use crate::backend::{Array, Backend, Method, ProgramId, Run, Seeds, Sink, Stage, Step};
use crate::error::Result;
use crate::graph::{Graph, NodeId};
use crate::ops::Op;
use crate::slots::Slots;

pub struct Torch {
    slots: Slots,
    weights: Tensor,
    gradient: Tensor,
    moments: [Tensor; 3],
    programs: Vec<Program>,
    seeds: Seeds,
}

struct Program {
    graph: Graph,
    stages: Vec<Stage>,
    /// The nodes that each stage computes. Constants are computed only once.
    orders: Vec<Vec<NodeId>>,
    /// What each node last gave.
    values: Vec<Tensor>,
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
    /// Its arrays start as zeros. `seed` is for dropout.
    pub fn new(device: Device, threads: usize, slots: &Slots, seed: u64) -> Result<Self> {
        tch::set_num_threads(threads as i32);
        let zeros = || Tensor::f_zeros([slots.array_len() as i64], (Kind::Float, device));
        Ok(Self {
            slots: slots.clone(),
            weights: zeros()?,
            gradient: zeros()?,
            moments: [zeros()?, zeros()?, zeros()?],
            programs: Vec::new(),
            seeds: Seeds(seed),
        })
    }

    fn array(&self, array: Array) -> &Tensor {
        match array {
            Array::Weights => &self.weights,
            Array::Gradient => &self.gradient,
            Array::Moment(which) => &self.moments[which],
        }
    }
}

impl Backend for Torch {
    fn load(&mut self, graph: Graph, stages: Vec<Stage>) -> Result<ProgramId> {
        let mut orders: Vec<Vec<NodeId>> = Vec::new();
        for stage in &stages {
            let results: Vec<_> = stage.iter().map(|result| result.0).collect();
            let mut order = graph.leading_to(&results);
            if let Some(first) = orders.first() {
                order.retain(|node| first.binary_search(node).is_err());
            }
            orders.push(order);
        }
        self.programs.push(Program {
            values: graph.nodes.iter().map(|_| Tensor::new()).collect(),
            graph,
            stages,
            orders,
        });
        Ok(ProgramId(self.programs.len() - 1))
    }

    fn run(&mut self, run: Run) -> Result<()> {
        let program = &mut self.programs[run.program.0];
        let mut sources = Sources {
            rows: run.rows,
            input: &|position| (run.input)(position),
            pixels: run.pixels,
            weights: &self.weights,
            slots: &self.slots,
            seeds: &mut self.seeds,
        };
        for &id in &program.orders[run.stage] {
            let node = &program.graph[id];
            if !matches!(node.op, Op::Constant(_)) || !program.values[id.0].defined() {
                let inputs: Vec<_> = node
                    .inputs
                    .iter()
                    .map(|input| &program.values[input.0])
                    .collect();
                program.values[id.0] = compute(node, &inputs, &mut sources)?;
            }
        }
        let mut numbers = Vec::new();
        for &(node, sink) in &program.stages[run.stage] {
            let value = &program.values[node.0];
            let (array, slot) = match sink {
                Sink::Output(position) => {
                    download(value, &mut numbers)?;
                    (run.output)(position, &numbers);
                    continue;
                }
                Sink::Gradient(slot) => (&self.gradient, slot),
                Sink::State(slot) => (&self.weights, slot),
            };
            part(array, &self.slots[slot].range)?.f_copy_(&value.f_reshape(-1)?)?;
        }
        Ok(())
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
