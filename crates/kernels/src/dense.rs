//! The matmuls of a linear layer, with their special cases for very few columns and for large weights.

use fearless_simd::{dispatch, prelude::*};

use crate::cpu::PASS_COST;
use crate::cpu::with_scratch;
use crate::lanes::load;
use crate::matmul::is_large;
use crate::tile::runs_of;
use crate::{Cpu, Left, Start};

/// Up to this many columns would leave most lanes of a matmul idle, so the transposed problem is solved.
const NARROW: usize = 4;
/// With fewer rows, a transposed problem would leave many lanes idle.
const ROWS_TO_TRANSPOSE: usize = 12;

/// The sizes of one call. `x` is `[rows, inputs]` and `y` is `[rows, outputs]`.
#[derive(Clone, Copy, Debug)]
pub struct Dense {
    /// How many samples there are.
    pub rows: usize,
    /// The width of `x`.
    pub inputs: usize,
    /// The width of `y`.
    pub outputs: usize,
}

impl Dense {
    /// Whether [`forward_by_rows`](Self::forward_by_rows) is faster than [`forward`](Self::forward).
    pub fn prefers_rows(inputs: usize, outputs: usize) -> bool {
        outputs <= NARROW && inputs > NARROW
    }

    /// Whether a transposed copy of the weight costs more than it saves, if each update needs a new one.
    pub fn is_too_large_to_copy(inputs: usize, outputs: usize) -> bool {
        is_large(inputs * outputs)
    }

    /// `y = start + x W`, where `W` is `[inputs, outputs]`. More numbers may follow it.
    #[inline]
    pub fn forward(self, cpu: &Cpu, x: &[f32], weight: &[f32], start: Start, y: &mut [f32]) {
        let left = Left::new(x, self.rows, self.inputs);
        cpu.multiply(left, weight, self.outputs, start, y);
    }

    /// `y = start + x Wᵀ`, where `W` is `[outputs, inputs]`.
    pub fn forward_by_rows(
        self,
        cpu: &Cpu,
        x: &[f32],
        weight: &[f32],
        start: Start,
        y: &mut [f32],
    ) {
        if self.outputs <= NARROW {
            return dispatch!(cpu.level, simd => multiply_by_rows(simd, self, x, weight, start, y));
        }
        with_scratch(2 * y.len(), |products| {
            let (by_output, by_row) = products.split_at_mut(y.len());
            self.transposed_product(cpu, x, weight, by_output);
            cpu.transpose(by_output, self.outputs, self.rows, by_row);
            match start {
                Start::Zero => y.fill(0.0),
                Start::Row(bias) => y
                    .chunks_exact_mut(self.outputs)
                    .for_each(|y| y.copy_from_slice(&bias[..self.outputs])),
                Start::Kept => {}
            }
            cpu.add_rows(by_row, y);
        });
    }

    /// `out = W xᵀ`. It reads `W` once from end to end, and each thread only a share.
    fn transposed_product(self, cpu: &Cpu, x: &[f32], weight: &[f32], out: &mut [f32]) {
        if self.rows >= ROWS_TO_TRANSPOSE {
            return with_scratch(x.len() + crate::PADDING, |transposed| {
                cpu.transpose(x, self.rows, self.inputs, transposed);
                let left = Left::new(weight, self.outputs, self.inputs);
                cpu.multiply(left, transposed, self.rows, Start::Zero, out);
            });
        }
        let count = cpu
            .part_len(self.outputs, self.inputs * (self.rows + PASS_COST / 4))
            .unwrap_or(self.outputs);
        let parts = weight
            .chunks(count * self.inputs)
            .zip(out.chunks_mut(count * self.rows));
        cpu.each(parts, |cpu, (weight, out)| {
            dispatch!(cpu.level, simd => dot_products(simd, self, x, weight, out));
        });
    }

    /// `out = xᵀ y`, which is `[inputs, outputs]`.
    pub fn outer(self, cpu: &Cpu, x: &[f32], y: &[f32], out: &mut [f32]) {
        if self.outputs > 2 * NARROW || self.inputs <= self.outputs {
            let left = Left::transposed(x, self.inputs, self.rows);
            return cpu.multiply(left, y, self.outputs, Start::Zero, out);
        }
        with_scratch(out.len(), |transposed| {
            let left = Left::transposed(y, self.outputs, self.rows);
            cpu.multiply(left, x, self.inputs, Start::Zero, transposed);
            cpu.transpose(transposed, self.outputs, self.inputs, out);
        });
    }
}

/// Each output as the dot product of two rows.
#[inline(always)]
fn multiply_by_rows<S: Simd>(
    simd: S,
    sizes: Dense,
    x: &[f32],
    weight: &[f32],
    start: Start,
    y: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    let whole = sizes.inputs - sizes.inputs % lanes;
    for (output, weight) in weight
        .chunks_exact(sizes.inputs)
        .take(sizes.outputs)
        .enumerate()
    {
        for (row, x) in x.chunks_exact(sizes.inputs).enumerate() {
            let mut sum = S::f32s::splat(simd, 0.0);
            for (x, weight) in x[..whole]
                .chunks_exact(lanes)
                .zip(weight[..whole].chunks_exact(lanes))
            {
                sum = S::f32s::from_slice(simd, x).mul_add(S::f32s::from_slice(simd, weight), sum);
            }
            let mut total = sum.reduce_sum();
            for (x, weight) in x[whole..].iter().zip(&weight[whole..]) {
                total += x * weight;
            }
            let y = &mut y[row * sizes.outputs + output];
            *y = match start {
                Start::Zero => total,
                Start::Row(bias) => total + bias[output],
                Start::Kept => total + *y,
            };
        }
    }
}

/// Of each row of `weight` with each of `x`.
#[inline(always)]
fn dot_products<S: Simd>(simd: S, sizes: Dense, x: &[f32], weight: &[f32], out: &mut [f32]) {
    // Several sums at once hide the latency of each.
    const TOGETHER: usize = 8;
    let lanes = S::f32s::LEN;
    let whole = sizes.inputs - sizes.inputs % lanes;
    for (weight, out) in weight
        .chunks(TOGETHER * sizes.inputs)
        .zip(out.chunks_mut(TOGETHER * sizes.rows))
    {
        let last = out.len() / sizes.rows - 1;
        let weights = runs_of::<TOGETHER>(weight, sizes.inputs, |output| {
            output.min(last) * sizes.inputs
        });
        for (row, x) in x.chunks_exact(sizes.inputs).enumerate() {
            let mut sums = weights.map(
                #[inline(always)]
                |weight| load(simd, &x[whole..]) * load(simd, &weight[whole..]),
            );
            for at in (0..whole).step_by(lanes) {
                let x = S::f32s::from_slice(simd, &x[at..at + lanes]);
                for (sum, weight) in sums.iter_mut().zip(weights) {
                    *sum = x.mul_add(S::f32s::from_slice(simd, &weight[at..at + lanes]), *sum);
                }
            }
            for (out, sum) in out.chunks_exact_mut(sizes.rows).zip(sums) {
                out[row] = sum.reduce_sum();
            }
        }
    }
}
