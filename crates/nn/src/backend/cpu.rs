//! The back end on our own kernels.

use std::ops::Range;
use std::sync::Arc;

use ckpt_kernels::{Buffer, Cpu, all_finite};

use super::backward::{Backward, Flow};
use super::interface::{Array, Backend, Method, Step};
use super::jvp;
use super::pass::Pass;
use crate::error::Result;
use crate::forward::{Activations, Input, Machine};
use crate::program::{Kind, Program};
use crate::weights::Weights;

pub struct OwnKernels {
    cpu: Cpu,
    program: Arc<Program>,
    weights: Weights,
    gradient: Buffer,
    moments: [Buffer; 3],
    activations: Activations,
    flow: Flow,
    /// The direction of the last JVP, which matmuls need transposed too.
    direction: Option<Weights>,
}

impl OwnKernels {
    pub fn new(cpu: Cpu, program: Arc<Program>, weights: Weights) -> Self {
        Self {
            cpu,
            weights,
            gradient: Buffer::zeros(program.len()),
            moments: std::array::from_fn(|_| Buffer::zeros(program.len())),
            activations: Activations::default(),
            flow: Flow::new(&program),
            direction: None,
            program,
        }
    }

    fn array(&self, array: Array) -> &[f32] {
        match array {
            Array::Weights => self.weights.all(),
            Array::Gradient => &self.gradient,
            Array::Moment(which) => &self.moments[which],
        }
    }

    /// Moves the running statistics of batch renormalisation toward those of the batch.
    fn follow_batch(&mut self, pass: &Pass, momentum: f32) {
        for &node in &pass.nodes {
            let Kind::Renorm(slots) = &self.program[node].kind else {
                continue;
            };
            let batch = &self.activations.renorms[node.0];
            for (slot, measured) in [(slots.mean, &batch.mean), (slots.var, &batch.var)] {
                let range = self.program[slot].range.clone();
                self.cpu
                    .average(measured, momentum, &mut self.weights.change(&range)[range]);
            }
        }
    }
}

impl Backend for OwnKernels {
    fn forward(&mut self, pass: &mut Pass, input: Input) -> Result<()> {
        self.weights.refresh(&self.cpu, &self.program, &pass.nodes);
        let machine = Machine {
            cpu: &self.cpu,
            program: &self.program,
            weights: &self.weights,
        };
        self.activations.run(machine, &pass.nodes, input)?;
        pass.rows = input.rows(&self.program);
        for output in &mut pass.outputs {
            self.activations
                .of(&self.program, output.node)
                .clone_into(&mut output.values);
            output.grads.clear();
        }
        if !input.memory.is_empty() && input.runs.is_empty() {
            input.memory.clone_into(&mut pass.memory);
            self.activations
                .write_memory(&self.program, &pass.nodes, &mut pass.memory);
        }
        if let Some(measuring) = input.measuring {
            self.follow_batch(pass, measuring.momentum);
        }
        Ok(())
    }

    fn backward(&mut self, pass: &mut Pass) -> Result<()> {
        let machine = Machine {
            cpu: &self.cpu,
            program: &self.program,
            weights: &self.weights,
        };
        Backward {
            machine,
            activations: &mut self.activations,
            flow: &mut self.flow,
            gradient: &mut self.gradient,
            pass,
        }
        .run();
        Ok(())
    }

    fn jvp(&mut self, pass: &mut Pass, direction: &[f32]) -> Result<()> {
        let moves = self
            .direction
            .get_or_insert_with(|| Weights::zeros(&self.program));
        let range = 0..direction.len();
        moves.change(&range)[range].copy_from_slice(direction);
        moves.refresh(&self.cpu, &self.program, &pass.nodes);
        let machine = Machine {
            cpu: &self.cpu,
            program: &self.program,
            weights: &self.weights,
        };
        jvp::run(machine, moves, &self.activations, &mut self.flow, pass)
    }

    fn squared_gradient(&self, range: Range<usize>) -> Result<f64> {
        let gradient = &self.gradient[range];
        Ok(self.cpu.dot(gradient, gradient))
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        let weights = &mut self.weights.change(&step.range)[step.range.clone()];
        let gradient = &self.gradient[step.range.clone()];
        let mut moments = self
            .moments
            .each_mut()
            .map(|moment| &mut moment[step.range.clone()]);
        for (moment, is_used) in moments.iter_mut().zip(step.has_moment) {
            if !is_used {
                *moment = &mut [];
            }
        }
        match step.method {
            Method::Adam(adam) => adam.apply(&self.cpu, step.decay, weights, gradient, moments),
            Method::RmsProp(rms) => rms.apply(&self.cpu, step.decay, weights, gradient, moments),
        }
        Ok(())
    }

    fn average(&mut self, online: Range<usize>, target: Range<usize>, tau: f32) -> Result<()> {
        let (before, rest) = self.weights.change(&target).split_at_mut(target.start);
        self.cpu
            .average(&before[online], tau, &mut rest[..target.len()]);
        Ok(())
    }

    fn is_finite(&self, array: Array) -> Result<bool> {
        Ok(all_finite(self.array(array)))
    }

    fn read(&self, array: Array, start: usize, values: &mut [f32]) -> Result<()> {
        values.copy_from_slice(&self.array(array)[start..start + values.len()]);
        Ok(())
    }

    fn write(&mut self, array: Array, start: usize, values: &[f32]) -> Result<()> {
        let range = start..start + values.len();
        let whole = match array {
            Array::Weights => self.weights.change(&range),
            Array::Gradient => &mut self.gradient,
            Array::Moment(which) => &mut self.moments[which],
        };
        whole[range].copy_from_slice(values);
        Ok(())
    }
}
