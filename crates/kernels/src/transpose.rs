//! Transposition, a square of vectors at a time.

use fearless_simd::{dispatch, prelude::*};

use crate::Cpu;
use crate::cpu::PASS_COST;

const MOST_LANES: usize = 16;

impl Cpu {
    /// From `[rows, columns]` to `[columns, rows]`.
    pub fn transpose(&self, values: &[f32], rows: usize, columns: usize, out: &mut [f32]) {
        if let Some(width) = self.part_len(columns, rows * 2 * PASS_COST) {
            return self.each(out[..rows * columns].chunks_mut(width * rows).enumerate(), |cpu, (index, out)| {
                dispatch!(cpu.level, simd => transpose(simd, (&values[index * width..], columns), rows, out.len() / rows, out));
            });
        }
        dispatch!(self.level, simd => transpose(simd, (values, columns), rows, columns, out));
    }
}

#[inline(always)]
fn transpose<S: Simd>(
    simd: S,
    (values, stride): (&[f32], usize),
    rows: usize,
    columns: usize,
    out: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    // Images with these numbers of channels are common, and the compiler vectorises a constant one.
    match rows {
        3 => return interleave::<3>(values, stride, columns, out),
        4 => return interleave::<4>(values, stride, columns, out),
        _ => {}
    }
    if rows < lanes || columns < lanes {
        for row in 0..rows {
            for column in 0..columns {
                out[column * rows + row] = values[row * stride + column];
            }
        }
        return;
    }
    // The last square of each axis overlaps the one before.
    for column in (0..columns)
        .step_by(lanes)
        .map(|column| column.min(columns - lanes))
    {
        for row in (0..rows).step_by(lanes).map(|row| row.min(rows - lanes)) {
            let mut square = [S::f32s::splat(simd, 0.0); MOST_LANES];
            for (line, vector) in square[..lanes].iter_mut().enumerate() {
                *vector =
                    S::f32s::from_slice(simd, &values[(row + line) * stride + column..][..lanes]);
            }
            // Each round moves one bit of the index from the line to the lane.
            for _ in 0..lanes.ilog2() {
                let before = square;
                for line in 0..lanes / 2 {
                    (square[2 * line], square[2 * line + 1]) =
                        before[line].interleave(before[line + lanes / 2]);
                }
            }
            for (line, vector) in square[..lanes].iter().enumerate() {
                vector.store_slice(&mut out[(column + line) * rows + row..][..lanes]);
            }
        }
    }
}

#[inline(always)]
fn interleave<const ROWS: usize>(values: &[f32], stride: usize, columns: usize, out: &mut [f32]) {
    let rows: [_; ROWS] = std::array::from_fn(|row| &values[row * stride..][..columns]);
    let out = &mut out.as_chunks_mut::<ROWS>().0[..columns];
    for column in 0..columns {
        for row in 0..ROWS {
            out[column][row] = rows[row][column];
        }
    }
}
