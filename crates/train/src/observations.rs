//! Rows of observations, as a rollout, a minibatch or a replay sample holds them.

use std::ops::Range;

use crate::agent::Input;

/// Images take a quarter of the memory as bytes.
pub enum Observations {
    Bytes(Vec<u8>),
    Numbers(Vec<f32>),
}

impl Default for Observations {
    fn default() -> Self {
        Self::Numbers(Vec::new())
    }
}

impl Observations {
    /// How many values all rows have.
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Numbers(numbers) => numbers.len(),
        }
    }

    pub(crate) fn input(&self) -> Input<'_> {
        match self {
            Self::Bytes(bytes) => Input {
                pixels: Some(bytes),
                ..Input::default()
            },
            Self::Numbers(numbers) => Input::of(numbers),
        }
    }

    /// Empties it, to be filled with bytes or with numbers. It keeps its memory if it held those.
    pub(crate) fn clear_for(&mut self, are_bytes: bool) {
        match (&mut *self, are_bytes) {
            (Self::Bytes(bytes), true) => bytes.clear(),
            (Self::Numbers(numbers), false) => numbers.clear(),
            (_, true) => *self = Self::Bytes(Vec::new()),
            (_, false) => *self = Self::default(),
        }
    }

    /// Becomes these `ranges` of the values of `source`, one after another.
    pub(crate) fn gather(&mut self, source: &Self, ranges: impl Iterator<Item = Range<usize>>) {
        self.clear_for(matches!(source, Self::Bytes(_)));
        ranges.for_each(|range| self.append(source, range));
    }

    /// Both must hold bytes, or both numbers.
    pub(crate) fn append(&mut self, source: &Self, range: Range<usize>) {
        match (self, source) {
            (Self::Bytes(own), Self::Bytes(bytes)) => own.extend_from_slice(&bytes[range]),
            (Self::Numbers(own), Self::Numbers(numbers)) => own.extend_from_slice(&numbers[range]),
            _ => debug_assert!(false, "bytes and numbers are mixed"),
        }
    }
}
