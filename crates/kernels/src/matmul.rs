//! The matmul that every layer is built on.
//!
//! The left matrix may be transposed for free. Small matrices are used where they lie, which is what
//! general libraries lose on.

use fearless_simd::{dispatch, prelude::*};

use crate::Cpu;
use crate::cpu::{PASS_COST, with_scratch};
use crate::lanes::load;
use crate::tile::{DEPTH, Factors, Panel, Right, Sums, has_32_registers, multiply_panel};

/// A right matrix that is followed by this many more numbers never needs to be copied for its last
/// columns.
pub const PADDING: usize = 16;
const WIDEST_PANEL: usize = 128;
/// From this many rows on, a wide right matrix is worth copying into panels.
const ROWS_TO_COPY_FOR: usize = 16;
/// Up to this many rows, reading a large matrix takes about as long as multiplying by it.
const FEW_ROWS: usize = 64;
/// The processor prefetches along this many rows of a large matrix at once, if they are read this far.
const STREAMS: usize = 16;
const LONG_DEPTH: usize = 1024;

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

impl Factors for Left<'_> {
    #[inline(always)]
    fn rows(self) -> usize {
        self.rows
    }

    #[inline(always)]
    fn depth(self) -> usize {
        self.depth
    }

    #[inline(always)]
    fn columns(self, first: usize, depth: usize) -> Self {
        self.part(0, self.rows, first, depth.min(self.depth - first))
    }

    #[inline(always)]
    fn add_product<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        first_row: usize,
        right: Right,
        sums: &mut Sums<S, ROWS, VECTORS>,
    ) {
        if self.is_transposed {
            for term in 0..self.depth {
                let factors = &self.values[term * self.stride + first_row..][..ROWS];
                right.add_multiples(simd, term, |row| factors[row], sums);
            }
        } else {
            let start_of = |row| (first_row + row) * self.stride;
            right.add_runs(simd, self.values, self.depth, start_of, sums);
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
        let right = Right {
            values: right,
            stride: columns,
        };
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
                cpu.multiply_alone(left, right.skip(0, index * width), DEPTH, start, out);
            });
        } else if is_large(left.depth * columns) && (2..=FEW_ROWS).contains(&left.rows) {
            return self.multiply_by_depth(left, right, STREAMS, start, out);
        } else if parts > 1
            && left.rows <= FEW_ROWS
            && left.depth >= parts * DEPTH
            && columns > WIDEST_PANEL
        {
            return self.multiply_by_depth(left, right, DEPTH, start, out);
        }
        let depth =
            if is_large(left.rows * left.depth) && !left.is_transposed && columns <= FEW_ROWS {
                LONG_DEPTH
            } else {
                DEPTH
            };
        // Each part would copy the panels again.
        if parts == 1 || self.is_alone() {
            return self.multiply_alone(left, right, depth, start, out);
        }
        let rows = left.rows.div_ceil(parts);
        self.each(
            out.chunks_mut(rows * columns).enumerate(),
            |cpu, (index, out)| {
                let left = left.part(index * rows, out.len() / columns, 0, left.depth);
                cpu.multiply_alone(left, right, depth, start, out);
            },
        );
    }

    /// Few rows are bound by reading the right matrix. Each thread reads a share of its rows, `block` at a time.
    fn multiply_by_depth(
        &self,
        left: Left,
        right: Right,
        block: usize,
        start: Start,
        out: &mut [f32],
    ) {
        let depth = left.depth.div_ceil(self.parts_for(out.len() * left.depth));
        with_scratch((left.depth.div_ceil(depth) - 1) * out.len(), |others| {
            let sums = others.chunks_mut(out.len());
            let parts = std::iter::once(&mut *out).chain(sums).enumerate();
            self.each(parts, |cpu, (index, sum)| {
                let start = if index == 0 { start } else { Start::Zero };
                let (left, right) = (
                    left.columns(index * depth, depth),
                    right.skip(index * depth, 0),
                );
                cpu.multiply_alone(left, right, block, start, sum);
            });
            self.add_rows(others, out);
        });
    }

    /// On this thread, in blocks of about `depth` terms. A single row of `out` may be shorter than those of `right`.
    #[inline]
    pub(crate) fn multiply_alone(
        &self,
        left: impl Factors,
        right: Right,
        depth: usize,
        start: Start,
        out: &mut [f32],
    ) {
        dispatch!(self.level, simd => multiply(simd, left, right, depth, start, out));
    }
}

/// Whether a matrix of this many numbers outgrows the second-level cache.
#[inline]
pub(crate) fn is_large(numbers: usize) -> bool {
    numbers >= 1 << 19
}

#[inline(always)]
fn multiply<S: Simd>(
    simd: S,
    whole: impl Factors,
    right: Right,
    depth: usize,
    start: Start,
    out: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    let columns = if whole.rows() == 1 {
        out.len()
    } else {
        right.stride
    };
    // With few rows, only more columns keep the multipliers busy.
    let most_vectors = match whole.rows() {
        1 => 8,
        _ if has_32_registers::<S>() => 4,
        _ => 2,
    };
    let mut first_term = 0;
    loop {
        let left = whole.columns(first_term, depth);
        let mut column = 0;
        while column < columns {
            let vectors = 1 << ((columns - column) / lanes).clamp(1, most_vectors).ilog2();
            let width = (vectors * lanes).min(columns - column);
            let panel = Panel {
                right: right.skip(first_term, column),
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
            let reaches_beyond = panel.right.values.len() + right.stride
                < left.depth() * right.stride + vectors * lanes;
            if reaches_beyond || left.rows() >= ROWS_TO_COPY_FOR && columns > WIDEST_PANEL {
                with_copied_panel(simd, left, panel, vectors);
            } else {
                multiply_panel(simd, left, panel, vectors);
            }
            column += width;
        }
        first_term += left.depth();
        if first_term == whole.depth() {
            break;
        }
    }
}

fn with_copied_panel<S: Simd>(simd: S, left: impl Factors, panel: Panel, vectors: usize) {
    let stride = vectors * S::f32s::LEN;
    with_scratch(left.depth() * stride, |copy| {
        simd.vectorize(
            #[inline(always)]
            || {
                let rows = panel.right.values.chunks(panel.right.stride);
                for (row, copied) in rows.zip(copy.chunks_exact_mut(stride)) {
                    for (from, to) in row[..panel.width]
                        .chunks(S::f32s::LEN)
                        .zip(copied.chunks_exact_mut(S::f32s::LEN))
                    {
                        load(simd, from).store_slice(to);
                    }
                }
            },
        );
        let right = Right {
            values: copy,
            stride,
        };
        multiply_panel(simd, left, Panel { right, ..panel }, vectors);
    });
}
