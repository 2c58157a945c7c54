//! The patches of images as the left matrix of a matmul. They are read where they lie, so there is no im2col.

use fearless_simd::prelude::*;

use crate::tile::{Factors, Right, Sums};

/// Where the numbers of a patch lie, from its corner on. Each of its lines is one run of memory, or
/// with dilation one for each pixel.
#[derive(Clone, Copy)]
pub(crate) struct Runs {
    pub lines: usize,
    pub line_stride: usize,
    pub per_line: usize,
    pub stride: usize,
    pub len: usize,
}

impl Runs {
    /// Calls `visit` with each run's start in the patch, and in the image.
    #[inline(always)]
    pub fn each(self, mut visit: impl FnMut(usize, usize)) {
        let mut in_patch = 0;
        for line in 0..self.lines {
            for run in 0..self.per_line {
                visit(in_patch, line * self.line_stride + run * self.stride);
                in_patch += self.len;
            }
        }
    }
}

/// A row for each patch.
#[derive(Clone, Copy)]
pub(crate) struct Patches<'a> {
    pub images: &'a [f32],
    pub corners: &'a [usize],
    pub runs: Runs,
}

impl Factors for Patches<'_> {
    #[inline(always)]
    fn rows(self) -> usize {
        self.corners.len()
    }

    #[inline(always)]
    fn depth(self) -> usize {
        self.runs.lines * self.runs.per_line * self.runs.len
    }

    /// It takes whole lines.
    #[inline(always)]
    fn columns(mut self, first: usize, depth: usize) -> Self {
        let line_len = self.runs.per_line * self.runs.len;
        self.images = &self.images[first / line_len * self.runs.line_stride..];
        self.runs.lines = (depth / line_len).clamp(1, self.runs.lines - first / line_len);
        self
    }

    #[inline(always)]
    fn add_product<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        first_row: usize,
        right: Right,
        sums: &mut Sums<S, ROWS, VECTORS>,
    ) {
        let corners = &self.corners[first_row..][..ROWS];
        self.runs.each(
            #[inline(always)]
            |first_term, start| {
                let right = right.skip(first_term, 0);
                right.add_runs(
                    simd,
                    self.images,
                    self.runs.len,
                    |row| corners[row] + start,
                    sums,
                );
            },
        );
    }
}

/// One run of each patch, as a column.
#[derive(Clone, Copy)]
pub(crate) struct TransposedRuns<'a> {
    pub images: &'a [f32],
    pub starts: &'a [usize],
    pub len: usize,
}

impl Factors for TransposedRuns<'_> {
    #[inline(always)]
    fn rows(self) -> usize {
        self.len
    }

    #[inline(always)]
    fn depth(self) -> usize {
        self.starts.len()
    }

    #[inline(always)]
    fn columns(self, first: usize, depth: usize) -> Self {
        let starts = &self.starts[first..self.starts.len().min(first + depth)];
        Self { starts, ..self }
    }

    #[inline(always)]
    fn add_product<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        first_row: usize,
        right: Right,
        sums: &mut Sums<S, ROWS, VECTORS>,
    ) {
        let images = &self.images[first_row..];
        for (term, &start) in self.starts.iter().enumerate() {
            let factors = &images[start..][..ROWS];
            right.add_multiples(simd, term, |row| factors[row], sums);
        }
    }
}
