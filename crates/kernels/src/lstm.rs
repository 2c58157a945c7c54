//! One layer of `torch.nn.LSTM`: a single step, or sequences of consecutive rows that need no padding.

use fearless_simd::{dispatch, prelude::*};

use crate::cpu::with_scratch;
use crate::lanes::{load, sigmoid, store, tanh};
use crate::{Cpu, Left, Start};

/// With the gates in torch's order, `c' = f c + i g` and `h' = o tanh(c')`.
///
/// For sequences, `starts` has a number for each row. It is not 0 where a sequence begins, which the first row always does.
#[derive(Clone, Copy, Debug)]
pub struct Lstm {
    /// The width of each state.
    pub hidden: usize,
}

/// The parts of a row that [`Lstm::forward`] saves.
const HIDDEN: usize = 0;
const CELL: usize = 1;
const HIDDEN_BEFORE: usize = Lstm::HIDDEN_BEFORE;
const CELL_BEFORE: usize = 3;
const GATES: usize = 4;

/// The rows that are `step` rows past the start of their sequence.
fn rows_at(starts: &[f32], step: usize) -> impl Iterator<Item = usize> {
    let mut start = 0;
    (0..starts.len()).filter(move |&row| {
        if starts[row] != 0.0 {
            start = row;
        }
        row - start == step
    })
}

impl Lstm {
    /// A saved row has this many parts of `hidden` numbers: the hidden and the cell state after the
    /// step, the same before it, and the four gates.
    pub const SAVED_PARTS: usize = 8;
    pub const HIDDEN_BEFORE: usize = 2;

    #[inline(always)]
    fn part(self, index: usize) -> std::ops::Range<usize> {
        index * self.hidden..(index + 1) * self.hidden
    }

    #[inline(always)]
    fn parts(self, row: usize, count: usize) -> std::ops::Range<usize> {
        row * count * self.hidden..(row + 1) * count * self.hidden
    }

    /// `c'` for each row, from the gates before their activations.
    pub fn next_cell(self, cpu: &Cpu, gates: &[f32], cell: &[f32], out: &mut [f32]) {
        dispatch!(cpu.level, simd => self.step::<_, false>(simd, gates, cell, out));
    }

    /// `h'` for each row, from the same gates and `c'`.
    pub fn next_hidden(self, cpu: &Cpu, gates: &[f32], cell: &[f32], out: &mut [f32]) {
        dispatch!(cpu.level, simd => self.step::<_, true>(simd, gates, cell, out));
    }

    #[inline(always)]
    fn step<S: Simd, const IS_HIDDEN: bool>(
        self,
        simd: S,
        gates: &[f32],
        cell: &[f32],
        out: &mut [f32],
    ) {
        for (row, out) in out.chunks_exact_mut(self.hidden).enumerate() {
            for unit in (0..self.hidden).step_by(S::f32s::LEN) {
                let gates = &gates[self.parts(row, 4)][unit..];
                let cell = load(simd, &cell[self.part(row)][unit..]);
                let result = if IS_HIDDEN {
                    sigmoid(simd, load(simd, &gates[3 * self.hidden..])) * tanh(simd, cell)
                } else {
                    let input = sigmoid(simd, load(simd, gates));
                    let forget = sigmoid(simd, load(simd, &gates[self.hidden..]));
                    let candidate = tanh(simd, load(simd, &gates[2 * self.hidden..]));
                    forget.mul_add(cell, input * candidate)
                };
                store::<S>(result, &mut out[unit..]);
            }
        }
    }

    /// `inputs` is the input's share of the gates, with the biases. `initial` has the hidden and the
    /// cell state of each row, which count where a sequence starts.
    ///
    /// All sequences take each step together, so that it is one matmul with `transposed`, which is `weight_hhᵀ`.
    pub fn forward(
        self,
        cpu: &Cpu,
        [inputs, transposed, initial, starts]: [&[f32]; 4],
        saved: &mut [f32],
    ) {
        let len = rows_at(starts, 0).count() * self.hidden;
        let width = Self::SAVED_PARTS * self.hidden;
        with_scratch(5 * len, |scratch| {
            let (states, shares) = scratch.split_at_mut(len);
            for step in 0.. {
                let mut count = 0;
                for row in rows_at(starts, step) {
                    let (earlier, own) = saved.split_at_mut(row * width);
                    let before = match step {
                        0 => &initial[self.parts(row, 2)],
                        _ => &earlier[(row - 1) * width..][..2 * self.hidden],
                    };
                    own[HIDDEN_BEFORE * self.hidden..][..before.len()].copy_from_slice(before);
                    states[self.part(count)].copy_from_slice(&before[..self.hidden]);
                    count += 1;
                }
                if count == 0 {
                    break;
                }
                let shares = &mut shares[..4 * count * self.hidden];
                let left = Left::new(states, count, self.hidden);
                cpu.multiply(left, transposed, 4 * self.hidden, Start::Zero, shares);
                for (position, row) in rows_at(starts, step).enumerate() {
                    let shares = [
                        &inputs[self.parts(row, 4)],
                        &shares[self.parts(position, 4)],
                    ];
                    let saved = &mut saved[self.parts(row, Self::SAVED_PARTS)];
                    dispatch!(cpu.level, simd => self.forward_row(simd, shares, saved));
                }
            }
        });
    }

    #[inline(always)]
    fn forward_row<S: Simd>(self, simd: S, shares: [&[f32]; 2], saved: &mut [f32]) {
        for unit in (0..self.hidden).step_by(S::f32s::LEN) {
            let mut values = [S::f32s::splat(simd, 0.0); 4];
            for (gate, value) in values.iter_mut().enumerate() {
                let sum = load(simd, &shares[0][self.part(gate)][unit..])
                    + load(simd, &shares[1][self.part(gate)][unit..]);
                *value = if gate == 2 {
                    tanh(simd, sum)
                } else {
                    sigmoid(simd, sum)
                };
                store::<S>(*value, &mut saved[self.part(GATES + gate)][unit..]);
            }
            let [input, forget, candidate, output] = values;
            let before = load(simd, &saved[self.part(CELL_BEFORE)][unit..]);
            let cell = forget.mul_add(before, input * candidate);
            store::<S>(cell, &mut saved[self.part(CELL)][unit..]);
            let hidden = output * tanh(simd, cell);
            store::<S>(hidden, &mut saved[self.part(HIDDEN)][unit..]);
        }
    }

    /// The gradient of the gates before their activations, given `dy` for the hidden state after each
    /// row. None goes to the initial states.
    pub fn backward(
        self,
        cpu: &Cpu,
        [saved, weight_hh, dy, starts]: [&[f32]; 4],
        d_gates: &mut [f32],
    ) {
        let len = rows_at(starts, 0).count() * self.hidden;
        let longest = (0..).take_while(|&step| rows_at(starts, step).next().is_some());
        let longest = longest.count();
        with_scratch(2 * dy.len() + 5 * len, |scratch| {
            // For each row, the gradients that the next row sends to its hidden and its cell state.
            let (carried, scratch) = scratch.split_at_mut(2 * dy.len());
            let (stacked, d_states) = scratch.split_at_mut(4 * len);
            carried.fill(0.0);
            for step in (0..longest).rev() {
                let mut count = 0;
                for row in rows_at(starts, step) {
                    let saved = &saved[self.parts(row, Self::SAVED_PARTS)];
                    let d_gates = &mut d_gates[self.parts(row, 4)];
                    let own = &mut carried[self.parts(row, 2)];
                    dispatch!(cpu.level, simd => self.backward_row(simd, saved, &dy[self.part(row)], own, d_gates));
                    stacked[self.parts(count, 4)].copy_from_slice(d_gates);
                    count += 1;
                }
                if step == 0 {
                    break;
                }
                let d_states = &mut d_states[..count * self.hidden];
                let left = Left::new(stacked, count, 4 * self.hidden);
                cpu.multiply(left, weight_hh, self.hidden, Start::Zero, d_states);
                for (position, row) in rows_at(starts, step).enumerate() {
                    carried[self.part(2 * row - 2)].copy_from_slice(&d_states[self.part(position)]);
                    carried.copy_within(self.part(2 * row + 1), self.part(2 * row - 1).start);
                }
            }
        });
    }

    /// Leaves the gradient of the cell state before the row in `carried`. A sigmoid's derivative is
    /// `s (1 - s)`, and that of `tanh` is `1 - t²`.
    #[inline(always)]
    fn backward_row<S: Simd>(
        self,
        simd: S,
        saved: &[f32],
        dy: &[f32],
        carried: &mut [f32],
        d_gates: &mut [f32],
    ) {
        let (d_hidden, d_cell) = carried.split_at_mut(self.hidden);
        let one = S::f32s::splat(simd, 1.0);
        for unit in (0..self.hidden).step_by(S::f32s::LEN) {
            let input = load(simd, &saved[self.part(GATES)][unit..]);
            let forget = load(simd, &saved[self.part(GATES + 1)][unit..]);
            let candidate = load(simd, &saved[self.part(GATES + 2)][unit..]);
            let output = load(simd, &saved[self.part(GATES + 3)][unit..]);
            let cell_before = load(simd, &saved[self.part(CELL_BEFORE)][unit..]);
            let squashed = tanh(simd, load(simd, &saved[self.part(CELL)][unit..]));

            let dh = load(simd, &dy[unit..]) + load(simd, &d_hidden[unit..]);
            let dc = load(simd, &d_cell[unit..]) + dh * output * (one - squashed * squashed);
            store::<S>(dc * forget, &mut d_cell[unit..]);
            let gradients = [
                dc * candidate * input * (one - input),
                dc * cell_before * forget * (one - forget),
                dc * input * (one - candidate * candidate),
                dh * squashed * output * (one - output),
            ];
            for (gate, gradient) in gradients.into_iter().enumerate() {
                store::<S>(gradient, &mut d_gates[self.part(gate)][unit..]);
            }
        }
    }
}
