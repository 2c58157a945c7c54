//! Sums and the softmax, along rows or across them.

use fearless_simd::{dispatch, prelude::*};

use crate::Cpu;
use crate::lanes::{self, load};

impl Cpu {
    /// Adds each row of `rows` to `sum`. That is also a bias's gradient, from the `dy` of its
    /// layer.
    pub fn add_rows(&self, rows: &[f32], sum: &mut [f32]) {
        if sum.is_empty() {
            return;
        }
        dispatch!(self.level, simd => add_rows(simd, rows, sum));
    }

    /// The sum of each row.
    pub fn row_sums(&self, rows: &[f32], sums: &mut [f32]) {
        let width = rows.len() / sums.len();
        dispatch!(self.level, simd => {
            for (row, sum) in rows.chunks_exact(width).zip(sums) {
                *sum = row_sum(simd, row);
            }
        });
    }

    /// Replaces each row of `width` by its softmax.
    pub fn softmax(&self, values: &mut [f32], width: usize) {
        dispatch!(self.level, simd => softmax(simd, values, width));
    }
}

#[inline(always)]
fn row_sum<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let vectors = row.chunks_exact(S::f32s::LEN);
    let rest: f32 = vectors.remainder().iter().sum();
    let mut sum = S::f32s::splat(simd, 0.0);
    for vector in vectors {
        sum += load(simd, vector);
    }
    sum.reduce_sum() + rest
}

/// The exponentials are taken over all rows at once, so that short rows fill the vectors too.
#[inline(always)]
fn softmax<S: Simd>(simd: S, values: &mut [f32], width: usize) {
    for row in values.chunks_exact_mut(width) {
        let most = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        for value in row {
            *value -= most;
        }
    }
    lanes::map(
        simd,
        values,
        #[inline(always)]
        |x| lanes::exp(simd, x),
    );
    for row in values.chunks_exact_mut(width) {
        let factor = 1.0 / row_sum(simd, row);
        for value in row {
            *value *= factor;
        }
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
