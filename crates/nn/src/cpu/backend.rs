//! The back end on our own kernels.

use std::ops::Range;

use ckpt_kernels::{Buffer, Cpu, all_finite};

use super::machine::Machine;
use super::weights::Weights;
use crate::backend::{Array, Backend, Method, ProgramId, Run, Seeds, Sink, Stage, Step};
use crate::error::Result;
use crate::graph::Graph;
use crate::plan::{Kernel, Place, Plan, Routine};
use crate::slots::Slots;

pub struct OwnKernels {
    cpu: Cpu,
    weights: Weights,
    gradient: Buffer,
    moments: [Buffer; 3],
    programs: Vec<Program>,
    /// All programs share these, so that they stay in the cache.
    scratch: Vec<Buffer>,
    /// The pixels as floats, for a routine that needs those.
    widened: Buffer,
    seeds: Seeds,
}

struct Program {
    plan: Plan,
    kept: Vec<Buffer>,
    /// The permuted weights that each stage reads.
    permuted: Vec<Vec<usize>>,
}

impl OwnKernels {
    /// Its arrays start as zeros. `seed` is for dropout.
    pub fn new(cpu: Cpu, slots: &Slots, seed: u64) -> Self {
        Self {
            cpu,
            weights: Weights::zeros(slots.clone()),
            gradient: Buffer::zeros(slots.array_len()),
            moments: std::array::from_fn(|_| Buffer::zeros(slots.array_len())),
            programs: Vec::new(),
            scratch: Vec::new(),
            widened: Buffer::default(),
            seeds: Seeds(seed),
        }
    }

    fn array(&self, array: Array) -> &[f32] {
        match array {
            Array::Weights => self.weights.all(),
            Array::Gradient => &self.gradient,
            Array::Moment(which) => &self.moments[which],
        }
    }
}

fn needs_floats(routine: &Routine) -> bool {
    let others = routine
        .instructions
        .iter()
        .filter(|instruction| !matches!(instruction.kernel, Kernel::ScaledImages(_)));
    others
        .flat_map(|instruction| &instruction.inputs)
        .any(|operand| matches!(operand.place, Place::Input(0)))
}

impl Backend for OwnKernels {
    fn load(&mut self, mut graph: Graph, stages: Vec<Stage>) -> Result<ProgramId> {
        graph.read_large_weights_in_place();
        let plan = Plan::new(&graph, &stages, &mut self.weights.permuted);
        self.weights.allocate_copies();
        let buffers = plan.scratch.len().max(self.scratch.len());
        self.scratch.resize_with(buffers, Buffer::default);
        let permuted = plan.routines.iter().map(|routine| {
            let operands = routine
                .instructions
                .iter()
                .flat_map(|instruction| &instruction.inputs);
            let indices = operands.filter_map(|operand| match operand.place {
                Place::Permuted(index) => Some(index),
                _ => None,
            });
            indices.collect()
        });
        self.programs.push(Program {
            kept: vec![Buffer::default(); plan.kept],
            permuted: permuted.collect(),
            plan,
        });
        Ok(ProgramId(self.programs.len() - 1))
    }

    fn run(&mut self, run: Run) -> Result<()> {
        let program = &mut self.programs[run.program.0];
        for &index in &program.permuted[run.stage] {
            self.weights.refresh(&self.cpu, index);
        }
        let routine = &program.plan.routines[run.stage];
        if let Some(pixels) = run.pixels.filter(|_| needs_floats(routine)) {
            self.cpu
                .scale_pixels(pixels, 1.0, self.widened.reuse(pixels.len()));
        }
        let mut machine = Machine {
            cpu: &self.cpu,
            rows: run.rows,
            input: &|position| match (position, run.pixels) {
                (0, Some(_)) => &self.widened,
                _ => (run.input)(position),
            },
            pixels: run.pixels,
            weights: &self.weights,
            scratch: &mut self.scratch,
            kept: &mut program.kept,
            gradient: &mut self.gradient,
        };
        machine.run(routine, &mut self.seeds)?;
        for (result, sink) in &routine.results {
            let values: &[f32] = match result.place {
                Place::Scratch(index) => &self.scratch[index],
                Place::Kept(index) => &program.kept[index],
                _ => &[],
            };
            match *sink {
                Sink::Output(position) => (run.output)(position, values),
                Sink::State(slot) => {
                    let range = self.weights.slots[slot].range.clone();
                    self.weights.change(&range)[range].copy_from_slice(values);
                }
                Sink::Gradient(_) => {}
            }
        }
        Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;
    use crate::pass::{Goal, Pass};

    #[test]
    fn pixels_give_what_floats_give_whoever_reads_them() {
        let pixels = Vec::from_iter((0..2 * 3 * 20).map(|index| (index * 7) as u8));
        let floats = Vec::from_iter(pixels.iter().copied().map(f32::from));
        let mut graph = Graph::default();
        let x = graph.input(Shape::batch_of(&[3, 4, 5]).unwrap()).unwrap();
        let scaled = graph.with_scalar(crate::Binary::Div, x, 255.0).unwrap();
        let moved = graph.move_axis(scaled, 1, 3).unwrap();
        graph.fold_constants(&[moved]).unwrap();
        for outputs in [&[moved][..], &[moved, scaled]] {
            let mut backend = OwnKernels::new(Cpu::new(), &Slots::default(), 0);
            let mut pass = Pass::new(&mut backend, graph.clone(), outputs, Goal::Nothing).unwrap();
            let [narrow, wide] =
                [(&[][..], Some(&pixels[..])), (&floats, None)].map(|(floats, pixels)| {
                    pass.forward(&mut backend, 2, &[floats], pixels).unwrap();
                    Vec::from_iter(pass.outputs.iter().map(|output| output.values.clone()))
                });
            assert_eq!(narrow, wide);
            assert_eq!(narrow[0][60 + 7 * 3 + 2], floats[60 + 2 * 20 + 7] / 255.0);
            assert_eq!(backend.widened.is_empty(), outputs.len() == 1);
        }
    }

    #[test]
    fn a_large_weight_goes_both_ways_without_a_copy() {
        const SIZES: [usize; 2] = [512, 1024];
        let (mut graph, mut slots) = (Graph::default(), Slots::default());
        let x = graph.input(Shape::batch_of(&SIZES[1..]).unwrap()).unwrap();
        let weight = graph
            .parameter(slots.place("weight", &SIZES), &SIZES)
            .unwrap();
        let y = graph.linear(x, weight, None).unwrap();
        let mut backend = OwnKernels::new(Cpu::new(), &slots, 0);
        backend
            .write(Array::Weights, 3 * SIZES[1] + 7, &[2.0])
            .unwrap();
        let mut pass = Pass::new(&mut backend, graph, &[y], Goal::Input(x)).unwrap();
        assert!(backend.weights.permuted.is_empty());

        let ramp = Vec::from_iter((0..SIZES[1]).map(|index| index as f32));
        pass.forward(&mut backend, 1, &[&ramp], None).unwrap();
        pass.outputs[0]
            .with_grads()
            .1
            .copy_from_slice(&ramp[..SIZES[0]]);
        pass.backward(&mut backend).unwrap();
        assert_eq!(
            (pass.outputs[0].values[3], pass.input_grads[7]),
            (14.0, 6.0)
        );
    }
}
