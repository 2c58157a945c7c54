//! Runs a program's layers on a batch of rows.

use std::ops::Range;

use ckpt_kernels::{Buffer, Cpu, Dense, Lstm, LstmRows, Renorm, RenormBatch, Start};

use crate::error::{Error, Result};
use crate::graph::NodeId;
use crate::program::{Kind, Program, RenormSlots};
use crate::weights::Weights;

/// Each list has its rows one after another.
#[derive(Clone, Copy, Default)]
pub struct Input<'a> {
    /// Normalised already.
    pub observations: &'a [f32],
    /// A critic's input actions.
    pub actions: &'a [f32],
    /// The LSTM states before each run.
    pub memory: &'a [f32],
    /// The rows that follow each other in time. Without any, each row is a run.
    pub runs: &'a [Range<usize>],
    /// Without it, batch renormalisation uses its running statistics.
    pub measuring: Option<Measuring>,
}

/// How batch renormalisation works while it learns.
#[derive(Clone, Copy)]
pub struct Measuring {
    pub is_warm: bool,
    pub momentum: f32,
}

/// What each node last gave. The memory is kept from call to call.
#[derive(Default)]
pub struct Activations {
    values: Vec<Buffer>,
    pub lstms: Vec<LstmRows>,
    pub renorms: Vec<RenormBatch>,
    pub runs: Vec<Range<usize>>,
}

impl<'a> Input<'a> {
    pub fn of(observations: &'a [f32]) -> Self {
        Self {
            observations,
            ..Self::default()
        }
    }

    #[inline]
    pub fn rows(&self, program: &Program) -> usize {
        self.observations.len() / program.observation_len
    }

    /// The runs, also where each row is one.
    pub fn all_runs(self, rows: usize) -> impl Iterator<Item = Range<usize>> + 'a {
        let singles = if self.runs.is_empty() { rows } else { 0 };
        self.runs
            .iter()
            .cloned()
            .chain((0..singles).map(|row| row..row + 1))
    }
}

impl RenormSlots {
    #[inline]
    pub fn layer<'a>(&self, weights: &'a Weights) -> Renorm<'a> {
        Renorm {
            scale: weights.get(self.scale),
            bias: weights.get(self.bias),
            running_mean: weights.get(self.mean),
            running_var: weights.get(self.var),
            epsilon: self.epsilon,
        }
    }
}

/// What does not change during a pass.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub cpu: &'a Cpu,
    pub program: &'a Program,
    pub weights: &'a Weights,
}

impl Machine<'_> {
    /// The sizes of the matmul that `node` begins with.
    pub fn dense(self, node: NodeId, rows: usize) -> Dense {
        let layer = &self.program[node];
        let gates = if matches!(layer.kind, Kind::Lstm { .. }) {
            4
        } else {
            1
        };
        Dense {
            rows,
            inputs: self.program[layer.inputs[0]].width,
            outputs: gates * layer.width,
        }
    }
}

impl Activations {
    pub fn of(&self, program: &Program, node: NodeId) -> &[f32] {
        &self.values[program[node].holder.0]
    }

    /// `nodes` are in an order in which they can run, and their weights are refreshed.
    pub fn run(&mut self, machine: Machine, nodes: &[NodeId], input: Input) -> Result<()> {
        let count = machine.program.layers.len();
        if self.values.len() < count {
            self.values.resize_with(count, Buffer::default);
            self.lstms.resize_with(count, LstmRows::default);
            self.renorms.resize_with(count, RenormBatch::default);
        }
        let rows = input.rows(machine.program);
        for &node in nodes {
            let layer = &machine.program[node];
            if let Kind::Same { .. } = layer.kind {
                continue;
            }
            let mut result = std::mem::take(&mut self.values[layer.holder.0]);
            let outcome =
                self.run_layer(machine, node, input, rows, result.reuse(rows * layer.width));
            self.values[layer.holder.0] = result;
            outcome?;
        }
        Ok(())
    }

    /// Where the layer works in place, `y` holds its input.
    #[inline]
    fn run_layer(
        &mut self,
        machine: Machine,
        node: NodeId,
        input: Input,
        rows: usize,
        y: &mut [f32],
    ) -> Result<()> {
        let Machine {
            cpu,
            program,
            weights,
        } = machine;
        let layer = &program[node];
        let x: &[f32] = match layer.inputs.first() {
            Some(&first) => &self.values[program[first].holder.0],
            None => &[],
        };
        match &layer.kind {
            Kind::Unused | Kind::Same { .. } => {}
            Kind::Observation { .. } if layer.width == program.observation_len => {
                y.copy_from_slice(input.observations)
            }
            Kind::Observation { offset } => {
                copy_columns(input.observations, *offset, y, 0, layer.width, rows)
            }
            Kind::Action => y.copy_from_slice(input.actions),
            Kind::Concat => {
                let mut column = 0;
                for &part in &layer.inputs {
                    copy_columns(
                        self.of(program, part),
                        0,
                        y,
                        column,
                        program[part].width,
                        rows,
                    );
                    column += program[part].width;
                }
            }
            Kind::ScaleImage => {
                copy_unless_in_place(x, y);
                for value in y {
                    *value /= 255.0;
                }
            }
            Kind::OneHot(sizes) => one_hot(x, sizes, y)?,
            Kind::Linear { weight, bias } => {
                let start = bias.map_or(Start::Zero, |bias| Start::Row(weights.get(bias)));
                machine
                    .dense(node, rows)
                    .forward(cpu, x, weights.matrix(*weight), start, y);
            }
            Kind::Convolution {
                sizes,
                weight,
                bias,
            } => sizes.forward(
                cpu,
                x,
                weights.matrix(*weight),
                Start::Row(weights.get(*bias)),
                y,
            ),
            Kind::Activation(function) => {
                copy_unless_in_place(x, y);
                function.forward(cpu, y, layer.width);
            }
            Kind::Lstm { .. } => self.run_lstm(machine, node, input, rows, y),
            Kind::Renorm(slots) => {
                let renorm = slots.layer(weights);
                let batch = &mut self.renorms[node.0];
                match input.measuring {
                    Some(measuring) => renorm.measure(cpu, x, measuring.is_warm, batch),
                    None => renorm.use_running(batch),
                }
                renorm.forward(cpu, batch, x, y);
            }
            Kind::Clamp(bound) => {
                for (x, y) in x.iter().zip(y) {
                    *y = x.clamp(-bound, *bound);
                }
            }
            Kind::QuantileMean(quantiles) => {
                for (x, y) in x
                    .chunks(quantiles * layer.width)
                    .zip(y.chunks_mut(layer.width))
                {
                    y.fill(0.0);
                    cpu.add_rows(x, y);
                    for sum in y {
                        *sum /= *quantiles as f32;
                    }
                }
            }
        }
        Ok(())
    }

    fn run_lstm(
        &mut self,
        machine: Machine,
        node: NodeId,
        input: Input,
        rows: usize,
        y: &mut [f32],
    ) {
        let Machine {
            cpu,
            program,
            weights,
        } = machine;
        let Kind::Lstm {
            weight_ih,
            weight_hh,
            biases,
            memory,
        } = &program[node].kind
        else {
            return;
        };
        let hidden = program[node].width;
        let x = &self.values[program[program[node].inputs[0]].holder.0];
        let lstm = &mut self.lstms[node.0];
        lstm.gates.clear();
        lstm.gates.resize(4 * rows * hidden, 0.0);
        for gates in lstm.gates.chunks_mut(4 * hidden) {
            for &bias in biases {
                cpu.add_rows(weights.get(bias), gates);
            }
        }
        machine.dense(node, rows).forward(
            cpu,
            x,
            weights.matrix(*weight_ih),
            Start::Kept,
            &mut lstm.gates,
        );

        self.runs.clear();
        self.runs.extend(input.all_runs(rows));
        for (which, before) in lstm.before.iter_mut().enumerate() {
            before.resize(rows * hidden, 0.0);
            for (run, states) in self
                .runs
                .iter()
                .zip(input.memory.chunks(program.memory_len))
            {
                before[run.start * hidden..][..hidden]
                    .copy_from_slice(&states[memory + which * hidden..][..hidden]);
            }
        }
        Lstm { hidden }.forward(cpu, weights.matrix(*weight_hh), &self.runs, lstm);
        y.copy_from_slice(&lstm.after[0]);
    }

    /// Writes the states of the LSTMs among `nodes` as they are after each run.
    pub fn write_memory(&self, program: &Program, nodes: &[NodeId], memory: &mut [f32]) {
        for &node in nodes {
            let Kind::Lstm { memory: start, .. } = program[node].kind else {
                continue;
            };
            let hidden = program[node].width;
            for (which, after) in self.lstms[node.0].after.iter().enumerate() {
                for (run, states) in self.runs.iter().zip(memory.chunks_mut(program.memory_len)) {
                    states[start + which * hidden..][..hidden]
                        .copy_from_slice(&after[(run.end - 1) * hidden..][..hidden]);
                }
            }
        }
    }
}

/// The buffer of a layer that works in place is lent out, so its input looks empty.
fn copy_unless_in_place(x: &[f32], y: &mut [f32]) {
    if !x.is_empty() {
        y.copy_from_slice(x);
    }
}

/// Copies `width` columns between two matrices of `rows` rows.
pub fn copy_columns(
    from: &[f32],
    from_column: usize,
    to: &mut [f32],
    to_column: usize,
    width: usize,
    rows: usize,
) {
    let to_width = to.len() / rows;
    for (from, to) in from
        .chunks_exact(from.len() / rows)
        .zip(to.chunks_exact_mut(to_width))
    {
        to[to_column..][..width].copy_from_slice(&from[from_column..][..width]);
    }
}

fn one_hot(indices: &[f32], sizes: &[usize], encoded: &mut [f32]) -> Result<()> {
    encoded.fill(0.0);
    let mut start = 0;
    for (&index, &size) in indices.iter().zip(sizes.iter().cycle()) {
        if !(0.0..size as f32).contains(&index) || index.fract() != 0.0 {
            return Err(Error::Invalid(format!(
                "the observation holds {index}, which is not an index below {size}"
            )));
        }
        encoded[start + index as usize] = 1.0;
        start += size;
    }
    Ok(())
}
