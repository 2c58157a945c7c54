//! One layer of `torch.nn.LSTM`, over runs of consecutive rows that need no padding.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use crate::cpu::with_scratch;
use crate::lanes::{load, sigmoid, store, tanh};
use crate::{Cpu, Left, Matrix, Start};

/// With the gates in torch's order, `c' = f c + i g` and `h' = o tanh(c')`.
#[derive(Clone, Copy, Debug)]
pub struct Lstm {
    /// The width of each state.
    pub hidden: usize,
}

/// What a pass leaves for each row. A state is `[rows, hidden]`.
#[derive(Clone, Debug, Default)]
pub struct LstmRows {
    /// `[rows, 4 * hidden]`. The caller puts in the input's share with the biases, `forward` leaves
    /// the gates there, and `backward` the gradient of that share.
    pub gates: Vec<f32>,
    /// The hidden and the cell state before each row. The caller gives them for the first row of
    /// each run.
    pub before: [Vec<f32>; 2],
    /// The same after each row. The hidden state is the layer's output.
    pub after: [Vec<f32>; 2],
}

/// The row of each run that is long enough for this step, with the run's position.
fn rows_at(runs: &[Range<usize>], step: usize) -> impl Iterator<Item = (usize, usize)> {
    runs.iter()
        .enumerate()
        .filter(move |(_, run)| step < run.len())
        .map(move |(index, run)| (index, run.start + step))
}

fn longest(runs: &[Range<usize>]) -> usize {
    runs.iter().map(Range::len).max().unwrap_or(0)
}

impl Lstm {
    fn state(self, row: usize) -> Range<usize> {
        row * self.hidden..(row + 1) * self.hidden
    }

    fn gates(self, row: usize) -> Range<usize> {
        4 * row * self.hidden..4 * (row + 1) * self.hidden
    }

    /// All runs take each step together, so that it is one matmul with `weight_hhᵀ`.
    pub fn forward(self, cpu: &Cpu, weight_hh: Matrix, runs: &[Range<usize>], rows: &mut LstmRows) {
        for after in &mut rows.after {
            after.resize(rows.gates.len() / 4, 0.0);
        }
        with_scratch(5 * runs.len() * self.hidden, |scratch| {
            let (states, shares) = scratch.split_at_mut(runs.len() * self.hidden);
            for step in 0..longest(runs) {
                let mut count = 0;
                for (_, row) in rows_at(runs, step) {
                    if step > 0 {
                        for (before, after) in rows.before.iter_mut().zip(&rows.after) {
                            before[self.state(row)].copy_from_slice(&after[self.state(row - 1)]);
                        }
                    }
                    states[self.state(count)].copy_from_slice(&rows.before[0][self.state(row)]);
                    count += 1;
                }
                let shares = &mut shares[..4 * count * self.hidden];
                cpu.multiply(
                    Left::new(states, count, self.hidden),
                    weight_hh.transposed,
                    4 * self.hidden,
                    Start::Zero,
                    shares,
                );
                for (position, (_, row)) in rows_at(runs, step).enumerate() {
                    dispatch!(cpu.level, simd => self.forward_row(simd, &shares[self.gates(position)], rows, row));
                }
            }
        });
    }

    #[inline(always)]
    fn forward_row<S: Simd>(
        self,
        simd: S,
        recurrent_share: &[f32],
        rows: &mut LstmRows,
        row: usize,
    ) {
        let gates = &mut rows.gates[self.gates(row)];
        for unit in (0..self.hidden).step_by(S::f32s::LEN) {
            let mut values = [S::f32s::splat(simd, 0.0); 4];
            for (gate, value) in values.iter_mut().enumerate() {
                let gate_values = &mut gates[self.state(gate)][unit..];
                let sum = load(simd, gate_values)
                    + load(simd, &recurrent_share[self.state(gate)][unit..]);
                *value = if gate == 2 {
                    tanh(simd, sum)
                } else {
                    sigmoid(simd, sum)
                };
                store::<S>(*value, gate_values);
            }
            let [input, forget, candidate, output] = values;
            let cell = forget.mul_add(
                load(simd, &rows.before[1][self.state(row)][unit..]),
                input * candidate,
            );
            store::<S>(cell, &mut rows.after[1][self.state(row)][unit..]);
            store::<S>(
                output * tanh(simd, cell),
                &mut rows.after[0][self.state(row)][unit..],
            );
        }
    }

    /// Turns the gates into their gradient, given `dy` for the hidden state after each row. None
    /// goes to a run's first states.
    pub fn backward(
        self,
        cpu: &Cpu,
        weight_hh: Matrix,
        runs: &[Range<usize>],
        dy: &[f32],
        rows: &mut LstmRows,
    ) {
        let len = runs.len() * self.hidden;
        with_scratch(7 * len, |scratch| {
            let (carried, scratch) = scratch.split_at_mut(2 * len);
            let (d_gates, d_states) = scratch.split_at_mut(4 * len);
            carried.fill(0.0);
            let (d_hidden, d_cell) = carried.split_at_mut(len);
            for step in (0..longest(runs)).rev() {
                let mut count = 0;
                for (run, row) in rows_at(runs, step) {
                    let from_above = [&dy[self.state(row)], &d_hidden[self.state(run)]];
                    dispatch!(cpu.level, simd => self.backward_row(simd, from_above, &mut d_cell[self.state(run)], rows, row));
                    d_gates[self.gates(count)].copy_from_slice(&rows.gates[self.gates(row)]);
                    count += 1;
                }
                if step == 0 {
                    break;
                }
                let d_states = &mut d_states[..count * self.hidden];
                cpu.multiply(
                    Left::new(d_gates, count, 4 * self.hidden),
                    weight_hh.values,
                    self.hidden,
                    Start::Zero,
                    d_states,
                );
                for (position, (run, _)) in rows_at(runs, step).enumerate() {
                    d_hidden[self.state(run)].copy_from_slice(&d_states[self.state(position)]);
                }
            }
        });
    }

    /// A sigmoid's derivative is `s (1 - s)`, and that of `tanh` is `1 - t²`.
    #[inline(always)]
    fn backward_row<S: Simd>(
        self,
        simd: S,
        d_hidden: [&[f32]; 2],
        d_cell: &mut [f32],
        rows: &mut LstmRows,
        row: usize,
    ) {
        let gates = &mut rows.gates[self.gates(row)];
        let one = S::f32s::splat(simd, 1.0);
        for unit in (0..self.hidden).step_by(S::f32s::LEN) {
            let input = load(simd, &gates[self.state(0)][unit..]);
            let forget = load(simd, &gates[self.state(1)][unit..]);
            let candidate = load(simd, &gates[self.state(2)][unit..]);
            let output = load(simd, &gates[self.state(3)][unit..]);
            let cell_before = load(simd, &rows.before[1][self.state(row)][unit..]);
            let squashed = tanh(simd, load(simd, &rows.after[1][self.state(row)][unit..]));

            let dh = load(simd, &d_hidden[0][unit..]) + load(simd, &d_hidden[1][unit..]);
            let dc = load(simd, &d_cell[unit..]) + dh * output * (one - squashed * squashed);
            store::<S>(dc * forget, &mut d_cell[unit..]);
            store::<S>(
                dc * candidate * input * (one - input),
                &mut gates[self.state(0)][unit..],
            );
            store::<S>(
                dc * cell_before * forget * (one - forget),
                &mut gates[self.state(1)][unit..],
            );
            store::<S>(
                dc * input * (one - candidate * candidate),
                &mut gates[self.state(2)][unit..],
            );
            store::<S>(
                dh * squashed * output * (one - output),
                &mut gates[self.state(3)][unit..],
            );
        }
    }
}
