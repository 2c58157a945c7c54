//! The matmul that every layer is built on.
//!
//! A tile of the result stays in registers while the rows of the right matrix stream past. The left
//! matrix is read one number at a time, so it may be transposed for free. Small matrices are used
//! where they lie, which is what general libraries lose on.

use fearless_simd::{dispatch, prelude::*};

use crate::Cpu;
use crate::cpu::{PASS_COST, with_scratch};
use crate::lanes::{load, store};

/// A right matrix that is followed by this many more numbers never needs to be copied for its last
/// columns.
pub const PADDING: usize = 16;
/// This many rows of a panel of the right matrix fit in the first-level cache.
const DEPTH: usize = 128;
const WIDEST_PANEL: usize = 128;
/// From this many rows on, a wide right matrix is worth copying into panels.
const ROWS_TO_COPY_FOR: usize = 16;

/// The left matrix of a matmul.
#[derive(Clone, Copy)]
pub struct Left<'a> {
    values: &'a [f32],
    rows: usize,
    depth: usize,
    stride: usize,
    is_transposed: bool,
}

impl<'a> Left<'a> {
    /// `values` is `[rows, depth]`.
    pub fn new(values: &'a [f32], rows: usize, depth: usize) -> Self {
        Self {
            values,
            rows,
            depth,
            stride: depth,
            is_transposed: false,
        }
    }

    /// `values` is `[depth, rows]`.
    pub fn transposed(values: &'a [f32], rows: usize, depth: usize) -> Self {
        Self {
            values,
            rows,
            depth,
            stride: rows,
            is_transposed: true,
        }
    }

    #[inline(always)]
    fn part(self, first_row: usize, rows: usize, first_term: usize, depth: usize) -> Self {
        let offset = if self.is_transposed {
            first_term * self.stride + first_row
        } else {
            first_row * self.stride + first_term
        };
        Self {
            values: &self.values[offset..],
            rows,
            depth,
            ..self
        }
    }
}

/// What the result of a matmul is added to.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// Nothing.
    Zero,
    /// This, in every row.
    Row(&'a [f32]),
    /// What the result already holds.
    Kept,
}

impl Cpu {
    /// `out = start + left · right`, where `right` is `[depth, columns]` and `out` is `[rows,
    /// columns]`.
    pub fn multiply(
        &self,
        left: Left,
        right: &[f32],
        columns: usize,
        start: Start,
        out: &mut [f32],
    ) {
        assert_eq!(out.len(), left.rows * columns);
        if out.is_empty() {
            return;
        }
        let parts = self.parts_for(out.len() * left.depth);
        if left.rows == 1
            && let Some(width) = self.part_len(columns, left.depth * PASS_COST / 4)
        {
            // One row is bound by reading the right matrix, of which each thread then reads a share.
            return self.each(out.chunks_mut(width).enumerate(), |cpu, (index, out)| {
                let start = match start {
                    Start::Row(row) => Start::Row(&row[index * width..]),
                    other => other,
                };
                let right = &right[index * width..];
                dispatch!(cpu.level, simd => multiply(simd, left, (right, columns), out.len(), start, out));
            });
        } else if parts == 1 {
            return dispatch!(self.level, simd => multiply(simd, left, (right, columns), columns, start, out));
        }
        let rows = left.rows.div_ceil(parts);
        self.each(
            out.chunks_mut(rows * columns).enumerate(),
            |cpu, (index, out)| {
                let left = left.part(index * rows, out.len() / columns, 0, left.depth);
                cpu.multiply(left, right, columns, start, out);
            },
        );
    }
}

/// Some columns of the right matrix, and the same columns of the result.
struct Panel<'a> {
    right: &'a [f32],
    right_stride: usize,
    width: usize,
    start: Start<'a>,
    out: &'a mut [f32],
    out_stride: usize,
}

#[inline(always)]
fn multiply<S: Simd>(
    simd: S,
    left: Left,
    (right, right_stride): (&[f32], usize),
    columns: usize,
    start: Start,
    out: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    // With few rows, only more columns keep the multipliers busy. AVX2 has half the registers of
    // AVX-512 and NEON.
    let most_vectors = match left.rows {
        1 => 8,
        _ if lanes == 16 || cfg!(target_arch = "aarch64") => 4,
        _ => 2,
    };
    for first_term in (0..left.depth.max(1)).step_by(DEPTH) {
        let left = left.part(0, left.rows, first_term, DEPTH.min(left.depth - first_term));
        let mut column = 0;
        while column < columns {
            let vectors = 1 << ((columns - column) / lanes).clamp(1, most_vectors).ilog2();
            let width = (vectors * lanes).min(columns - column);
            let panel = Panel {
                right: right
                    .get(first_term * right_stride + column..)
                    .unwrap_or_default(),
                right_stride,
                width,
                start: match start {
                    _ if first_term > 0 => Start::Kept,
                    Start::Row(row) => Start::Row(&row[column..]),
                    other => other,
                },
                out: &mut out[column..],
                out_stride: columns,
            };
            // What lies beyond a narrow panel may be read, since it only reaches lanes that are not
            // stored.
            let reaches_beyond =
                panel.right.len() + right_stride < left.depth * right_stride + vectors * lanes;
            if reaches_beyond || left.rows >= ROWS_TO_COPY_FOR && columns > WIDEST_PANEL {
                with_copied_panel(simd, left, panel, vectors);
            } else {
                multiply_panel(simd, left, panel, vectors);
            }
            column += width;
        }
    }
}

fn with_copied_panel<S: Simd>(simd: S, left: Left, panel: Panel, vectors: usize) {
    with_scratch(DEPTH * WIDEST_PANEL, |copy| {
        let stride = vectors * S::f32s::LEN;
        simd.vectorize(
            #[inline(always)]
            || {
                for (row, copied) in panel
                    .right
                    .chunks(panel.right_stride)
                    .zip(copy.chunks_exact_mut(stride))
                    .take(left.depth)
                {
                    for (from, to) in row[..panel.width]
                        .chunks(S::f32s::LEN)
                        .zip(copied.chunks_exact_mut(S::f32s::LEN))
                    {
                        load(simd, from).store_slice(to);
                    }
                }
            },
        );
        multiply_panel(
            simd,
            left,
            Panel {
                right: copy,
                right_stride: stride,
                ..panel
            },
            vectors,
        );
    });
}

fn multiply_panel<S: Simd>(simd: S, left: Left, mut panel: Panel, vectors: usize) {
    let mut row = 0;
    macro_rules! tiles {
        ($vectors:literal, [$($rows:literal),*]) => {{$(
            simd.vectorize(#[inline(always)] || {
                while left.rows - row >= $rows {
                    tile::<S, $rows, $vectors>(simd, left.part(row, $rows, 0, left.depth), &mut panel, row);
                    row += $rows;
                }
            });
        )*}};
    }
    match vectors {
        8 => tiles!(8, [1]),
        4 if left.rows < 4 => tiles!(4, [3, 2, 1]),
        4 => tiles!(4, [6, 4, 2, 1]),
        2 => tiles!(2, [6, 4, 2, 1]),
        _ => tiles!(1, [8, 4, 2, 1]),
    }
}

#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "loops over constants unroll, which keeps the sums in registers"
)]
fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    left: Left,
    panel: &mut Panel,
    first_row: usize,
) {
    let lanes = S::f32s::LEN;
    // Only a panel of one vector can be narrower than its vectors.
    let width = if VECTORS == 1 {
        panel.width
    } else {
        VECTORS * lanes
    };
    let out = &mut panel.out[first_row * panel.out_stride..];
    let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
    match panel.start {
        Start::Zero => {}
        Start::Row(row) => sums = [vectors_of(simd, &row[..width]); ROWS],
        Start::Kept => {
            for row in 0..ROWS {
                sums[row] = vectors_of(simd, &out[row * panel.out_stride..][..width]);
            }
        }
    }

    if left.is_transposed {
        for term in 0..left.depth {
            let right: [_; VECTORS] = vectors_of(
                simd,
                &panel.right[term * panel.right_stride..][..VECTORS * lanes],
            );
            let factors = &left.values[term * left.stride..][..ROWS];
            for row in 0..ROWS {
                add_multiple(simd, factors[row], &right, &mut sums[row]);
            }
        }
    } else {
        let mut factors = [&left.values[..left.depth]; ROWS];
        for row in 0..ROWS {
            factors[row] = &left.values[row * left.stride..][..left.depth];
        }
        for term in 0..left.depth {
            let right: [_; VECTORS] = vectors_of(
                simd,
                &panel.right[term * panel.right_stride..][..VECTORS * lanes],
            );
            for row in 0..ROWS {
                add_multiple(simd, factors[row][term], &right, &mut sums[row]);
            }
        }
    }

    for row in 0..ROWS {
        let out = &mut out[row * panel.out_stride..][..width];
        for vector in 0..VECTORS {
            store::<S>(sums[row][vector], &mut out[vector * lanes..]);
        }
    }
}

#[inline(always)]
fn vectors_of<S: Simd, const VECTORS: usize>(simd: S, values: &[f32]) -> [S::f32s; VECTORS] {
    let mut vectors = [S::f32s::splat(simd, 0.0); VECTORS];
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = load(simd, &values[index * S::f32s::LEN..]);
    }
    vectors
}

#[inline(always)]
fn add_multiple<S: Simd, const VECTORS: usize>(
    simd: S,
    factor: f32,
    vectors: &[S::f32s; VECTORS],
    sums: &mut [S::f32s; VECTORS],
) {
    let factor = S::f32s::splat(simd, factor);
    for index in 0..VECTORS {
        sums[index] = factor.mul_add(vectors[index], sums[index]);
    }
}
