//! The matmuls of a linear layer, with their special cases for very few columns.

use fearless_simd::{dispatch, prelude::*};

use crate::cpu::with_scratch;
use crate::{Cpu, Left, Start};

/// Up to this many columns would leave most lanes of a matmul idle, so the transposed problem is solved.
const NARROW: usize = 4;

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
        dispatch!(cpu.level, simd => multiply_by_rows(simd, self, x, weight, start, y));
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
