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

#[cfg(test)]
mod tests {
    use ckpt_kernels::Activation;

    use super::*;
    use crate::backend::Goal;
    use crate::graph::{Actor, Graph, Head, Node, NodeId, Op};
    use crate::program::Tensors;

    const OUTPUT: NodeId = NodeId(5);
    const OBSERVATIONS: [f32; 4] = [0.5, -1.0, 2.0, 0.25];

    /// `out(concat(tanh(hidden(x)), hidden(x)))`, so that a gradient arrives at `hidden` twice.
    fn graph() -> Graph {
        let linear = |name: &str| Op::Linear {
            weight: name.to_owned(),
            bias: Some(format!("{name}.bias")),
        };
        let node = |op, inputs: &[usize], width| Node {
            op,
            inputs: inputs.iter().copied().map(NodeId).collect(),
            width: Some(width),
        };
        let shapes = [
            ("hidden", vec![3, 2]),
            ("hidden.bias", vec![3]),
            ("out", vec![1, 6]),
            ("out.bias", vec![1]),
        ];
        Graph {
            nodes: vec![
                node(
                    Op::Observation {
                        key: None,
                        shape: vec![2],
                        offset: 0,
                    },
                    &[],
                    2,
                ),
                node(linear("hidden"), &[0], 3),
                node(Op::Activation(Activation::Tanh), &[1], 3),
                node(Op::Concat, &[2, 1], 6),
                node(linear("out"), &[3], 1),
                node(Op::Concat, &[4], 1),
            ],
            actor: Actor {
                output: OUTPUT,
                head: Head::Bernoulli,
                exploration: None,
            },
            value: None,
            critics: Vec::new(),
            target_actor: None,
            target_critics: Vec::new(),
            shapes: shapes.map(|(name, shape)| (name.to_owned(), shape)).into(),
            observation_len: 2,
            is_open: false,
        }
    }

    impl Tensors for Graph {
        fn first_name(&self, name: &str) -> String {
            name.to_owned()
        }
        fn shape(&self, name: &str) -> Option<&[usize]> {
            self.shapes.get(name).map(Vec::as_slice)
        }
    }

    /// The weights of each tensor count up from 0.1.
    fn executor() -> (OwnKernels, Pass) {
        let graph = graph();
        let mut program = Program::default();
        program.compile(&graph, &graph, &[OUTPUT]).unwrap();
        let counting = |name: &str| {
            Ok::<_, ()>(
                (1..=graph.shapes[name].iter().product())
                    .map(|n: usize| n as f32 / 10.0)
                    .collect(),
            )
        };
        let weights = Weights::load(&program, counting).unwrap();
        let pass = Pass::new(&graph, &program, &[OUTPUT], Goal::WEIGHTS);
        (
            OwnKernels::new(Cpu::new(), Arc::new(program), weights),
            pass,
        )
    }

    fn summed_output(backend: &mut OwnKernels, pass: &mut Pass) -> f32 {
        backend.forward(pass, Input::of(&OBSERVATIONS)).unwrap();
        pass.outputs[0].values.iter().sum()
    }

    #[test]
    fn the_forward_pass_computes_the_graph() {
        let (mut backend, mut pass) = executor();
        summed_output(&mut backend, &mut pass);
        // For the first row, each hidden unit is -0.05.
        let hidden = -0.05_f32;
        let expected = 0.1 + 0.6 * hidden.tanh() + 1.5 * hidden;
        assert!(
            (pass.outputs[0].values[0] - expected).abs() < 1e-6,
            "{:?}",
            pass.outputs[0].values
        );
    }

    #[test]
    fn the_gradient_agrees_with_finite_differences() {
        const STEP: f32 = 1e-2;
        let (mut backend, mut pass) = executor();
        summed_output(&mut backend, &mut pass);
        pass.outputs[0].with_grads().1.fill(1.0);
        backend.backward(&mut pass).unwrap();
        let gradient = backend.array(Array::Gradient).to_vec();
        let program = backend.program.clone();
        for index in program.slots.iter().flat_map(|slot| slot.range.clone()) {
            let weight = backend.array(Array::Weights)[index];
            let [above, below, _] = [STEP, -STEP, 0.0].map(|step| {
                backend
                    .write(Array::Weights, index, &[weight + step])
                    .unwrap();
                summed_output(&mut backend, &mut pass)
            });
            let numeric = (above - below) / (2.0 * STEP);
            assert!(
                (gradient[index] - numeric).abs() < 1e-3,
                "weight {index}: {} and {numeric}",
                gradient[index]
            );
        }
    }

    #[test]
    fn a_missing_weight_is_named() {
        let mut tensors = graph();
        tensors.shapes.shift_remove("out.bias");
        let error = Program::default()
            .compile(&tensors, &graph(), &[OUTPUT])
            .unwrap_err();
        assert_eq!(error.to_string(), "`out.bias` is missing");
    }
}
