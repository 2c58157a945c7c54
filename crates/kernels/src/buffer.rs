//! Memory for numbers that starts on a cache line.

use std::ops::{Deref, DerefMut};

const CACHE_LINE: usize = 64;

/// A list of numbers whose vectors never straddle two cache lines. It keeps its memory when it
/// shrinks.
#[derive(Debug, Default)]
pub struct Buffer {
    memory: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// A part that starts at a multiple of this also starts on a cache line.
    pub const ALIGNMENT: usize = CACHE_LINE / size_of::<f32>();

    /// `len` zeros.
    pub fn zeros(len: usize) -> Self {
        let memory = vec![0.0; len + Self::ALIGNMENT];
        let start = memory
            .as_ptr()
            .align_offset(CACHE_LINE)
            .min(Self::ALIGNMENT);
        Self { memory, start, len }
    }

    /// Makes it `len` numbers of any value.
    #[inline]
    pub fn reuse(&mut self, len: usize) -> &mut [f32] {
        if self.start + len > self.memory.len() {
            *self = Self::zeros(len);
        }
        self.len = len;
        self
    }

    /// Makes it a copy of `values`.
    #[inline]
    pub fn assign(&mut self, values: &[f32]) -> &mut [f32] {
        self.reuse(values.len()).copy_from_slice(values);
        self
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.assign(self);
        copy
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.memory[self.start..self.start + self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.memory[self.start..self.start + self.len]
    }
}

/// Whether none is NaN or infinite. It has no early exit, so that it is vectorised.
pub fn all_finite(values: &[f32]) -> bool {
    values
        .iter()
        .fold(true, |all, value| all & value.is_finite())
}
