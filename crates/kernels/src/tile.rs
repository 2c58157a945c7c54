//! The heart of every matmul: a tile of the result stays in registers while the rows of the right matrix stream past.

use fearless_simd::prelude::*;

use crate::Start;
use crate::lanes::{load, store};

/// This many rows of a panel of the right matrix fit in the first-level cache.
pub(crate) const DEPTH: usize = 128;

pub(crate) type Sums<S, const ROWS: usize, const VECTORS: usize> =
    [[<S as Simd>::f32s; VECTORS]; ROWS];

/// A left matrix. It is read one number at a time, so it may have any layout.
pub(crate) trait Factors: Copy {
    fn rows(self) -> usize;

    fn depth(self) -> usize;

    /// The columns from `first` on: about `depth` of them, or all that are left.
    fn columns(self, first: usize, depth: usize) -> Self;

    /// Adds the product of the rows from `first_row` on with `right`.
    fn add_product<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        first_row: usize,
        right: Right,
        sums: &mut Sums<S, ROWS, VECTORS>,
    );
}

/// A right matrix, which may be some columns of a wider one.
#[derive(Clone, Copy)]
pub(crate) struct Right<'a> {
    pub values: &'a [f32],
    pub stride: usize,
}

impl Right<'_> {
    #[inline(always)]
    pub fn skip(self, rows: usize, columns: usize) -> Self {
        let rest = self.values.get(rows * self.stride + columns..);
        Self {
            values: rest.unwrap_or_default(),
            ..self
        }
    }

    /// Adds its product with a left matrix whose rows are runs of `len` of `values`.
    #[inline(always)]
    #[expect(
        clippy::needless_range_loop,
        reason = "`term` indexes each of the runs"
    )]
    pub fn add_runs<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        values: &[f32],
        len: usize,
        start_of: impl Fn(usize) -> usize,
        sums: &mut Sums<S, ROWS, VECTORS>,
    ) {
        let factors = runs_of::<ROWS>(values, len, start_of);
        for term in 0..len {
            self.add_multiples(simd, term, |row| factors[row][term], sums);
        }
    }

    /// Adds row `term`, times a factor, to each row of `sums`.
    #[inline(always)]
    #[expect(
        clippy::needless_range_loop,
        reason = "loops over constants unroll, which keeps the sums in registers"
    )]
    pub fn add_multiples<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        term: usize,
        factor_of: impl Fn(usize) -> f32,
        sums: &mut Sums<S, ROWS, VECTORS>,
    ) {
        let vectors: [_; VECTORS] = vectors_of(
            simd,
            &self.values[term * self.stride..][..VECTORS * S::f32s::LEN],
        );
        for row in 0..ROWS {
            let factor = S::f32s::splat(simd, factor_of(row));
            for index in 0..VECTORS {
                sums[row][index] = factor.mul_add(vectors[index], sums[row][index]);
            }
        }
    }
}

/// Some columns of the right matrix, and the same columns of the result.
pub(crate) struct Panel<'a> {
    pub right: Right<'a>,
    pub width: usize,
    pub start: Start<'a>,
    pub out: &'a mut [f32],
    pub out_stride: usize,
}

/// AVX2 has half the registers of AVX-512 and NEON.
#[inline(always)]
pub(crate) fn has_32_registers<S: Simd>() -> bool {
    S::f32s::LEN == 16 || cfg!(target_arch = "aarch64")
}

pub(crate) fn multiply_panel<S: Simd>(
    simd: S,
    left: impl Factors,
    mut panel: Panel,
    vectors: usize,
) {
    let mut row = 0;
    macro_rules! tiles {
        ($vectors:literal, [$($rows:literal),*]) => {{$(
            simd.vectorize(#[inline(always)] || {
                while left.rows() - row >= $rows {
                    tile::<S, $rows, $vectors>(simd, left, &mut panel, row);
                    row += $rows;
                }
            });
        )*}};
    }
    match vectors {
        8 => tiles!(8, [1]),
        4 if left.rows() < 4 => tiles!(4, [3, 2, 1]),
        4 => tiles!(4, [6, 4, 2, 1]),
        2 if has_32_registers::<S>() => tiles!(2, [8, 4, 2, 1]),
        2 => tiles!(2, [6, 4, 2, 1]),
        _ => tiles!(1, [8, 4, 2, 1]),
    }
}

#[inline(always)]
fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    left: impl Factors,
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
    left.add_product(simd, first_row, panel.right, &mut sums);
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

/// `len` numbers from the start of each row.
#[inline(always)]
pub(crate) fn runs_of<const ROWS: usize>(
    values: &[f32],
    len: usize,
    start_of: impl Fn(usize) -> usize,
) -> [&[f32]; ROWS] {
    let mut runs = [&values[..len]; ROWS];
    for (row, run) in runs.iter_mut().enumerate() {
        *run = &values[start_of(row)..][..len];
    }
    runs
}
