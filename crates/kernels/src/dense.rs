//! `torch.nn.Linear`: `y = x Wᵀ + b`.

use fearless_simd::{dispatch, prelude::*};

use crate::cpu::with_scratch;
use crate::lanes::load;
use crate::{Cpu, Left, Start};

/// Up to this many columns would leave most lanes of a matmul idle, so the transposed problem is solved.
const NARROW: usize = 4;

/// The sizes of one call. `x` is `[rows, inputs]`, `W` is `[outputs, inputs]` and `y` is `[rows,
/// outputs]`.
#[derive(Clone, Copy, Debug)]
pub struct Dense {
    /// How many samples there are.
    pub rows: usize,
    /// The width of `x`.
    pub inputs: usize,
    /// The width of `y`.
    pub outputs: usize,
}

/// A weight in both orders, since each matmul is fastest with one of them. More numbers may follow
/// each.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    /// `W`
    pub values: &'a [f32],
    /// `Wᵀ`
    pub transposed: &'a [f32],
}

impl Dense {
    /// `y = start + x Wᵀ`
    pub fn forward(self, cpu: &Cpu, x: &[f32], weight: Matrix, start: Start, y: &mut [f32]) {
        if self.outputs <= NARROW && self.inputs > NARROW {
            dispatch!(cpu.level, simd => multiply_by_rows(simd, self, x, weight.values, start, y));
        } else {
            let left = Left::new(x, self.rows, self.inputs);
            cpu.multiply(left, weight.transposed, self.outputs, start, y);
        }
    }

    /// `dx = dy W`
    pub fn backward(self, cpu: &Cpu, dy: &[f32], weight: Matrix, dx: &mut [f32]) {
        let reverse = Self {
            inputs: self.outputs,
            outputs: self.inputs,
            ..self
        };
        let weight = Matrix {
            values: weight.transposed,
            transposed: weight.values,
        };
        reverse.forward(cpu, dy, weight, Start::Zero, dx);
    }

    /// `dW += dyᵀ x`
    pub fn add_weight_gradient(self, cpu: &Cpu, x: &[f32], dy: &[f32], d_weight: &mut [f32]) {
        if self.inputs > 2 * NARROW || self.outputs <= self.inputs {
            let left = Left::transposed(dy, self.outputs, self.rows);
            return cpu.multiply(left, x, self.inputs, Start::Kept, d_weight);
        }
        with_scratch(d_weight.len(), |transposed| {
            let left = Left::transposed(x, self.inputs, self.rows);
            cpu.multiply(left, dy, self.outputs, Start::Zero, transposed);
            for (input, sums) in transposed.chunks_exact(self.outputs).enumerate() {
                for (row, sum) in d_weight.chunks_exact_mut(self.inputs).zip(sums) {
                    row[input] += sum;
                }
            }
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

impl Cpu {
    /// Adds each row of `rows` to `sum`. That is also a bias's gradient, from the `dy` of its
    /// layer.
    pub fn add_rows(&self, rows: &[f32], sum: &mut [f32]) {
        if sum.is_empty() {
            return;
        }
        dispatch!(self.level, simd => add_rows(simd, rows, sum));
    }
}

#[inline(always)]
fn add_rows<S: Simd>(simd: S, rows: &[f32], sum: &mut [f32]) {
    let lanes = S::f32s::LEN;
    let width = sum.len();
    let whole = width - width % lanes;
    // A block of columns stays in registers, unless there is only one row to add.
    const VECTORS: usize = 4;
    let blocked = if rows.len() > width {
        width - width % (VECTORS * lanes)
    } else {
        0
    };
    for column in (0..blocked).step_by(VECTORS * lanes) {
        let mut totals = [S::f32s::splat(simd, 0.0); VECTORS];
        for row in rows.chunks_exact(width) {
            let block = &row[column..][..VECTORS * lanes];
            for (index, total) in totals.iter_mut().enumerate() {
                *total += load(simd, &block[index * lanes..]);
            }
        }
        for (total, sum) in totals.iter().zip(sum[column..].chunks_exact_mut(lanes)) {
            (load(simd, sum) + *total).store_slice(sum);
        }
    }
    if blocked < whole {
        for row in rows.chunks_exact(width) {
            for (total, values) in sum[blocked..]
                .chunks_exact_mut(lanes)
                .zip(row[blocked..].chunks_exact(lanes))
            {
                (load(simd, total) + load(simd, values)).store_slice(total);
            }
        }
    }
    for (column, total) in sum.iter_mut().enumerate().skip(whole) {
        *total += rows.iter().skip(column).step_by(width).sum::<f32>();
    }
}
