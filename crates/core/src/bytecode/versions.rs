//! What is known of the numpy that ran a schedule. Where too little is, every answer is tried, and
//! all must give one record.

use crate::pickle::Id;

/// What a file shows of its numpy.
#[derive(Clone, Copy)]
pub(super) struct Versions {
    pub is_numpy_1: Option<bool>,
    /// The minor version, if it is numpy 2.
    pub numpy_2_minor: Option<u32>,
    /// Whether the pickle holds int32, which is numpy 1's default on Windows.
    pub has_int32: bool,
}

/// A change to numpy that a schedule can observe.
#[derive(Clone, Copy)]
pub(super) enum NumpyChange {
    /// float32 stays float32 beside a Python number, and `np.bool` is numpy's own.
    OwnScalarRules,
    /// `floor`, `ceil` and `trunc` return integers for integers.
    RoundingKeepsIntegers,
    /// `count_nonzero` returns numpy's integer, and its booleans are no longer indexes.
    StrictScalars,
}

/// The choice of how `sum` rounds. Like those of numpy's changes, it is past every code object.
pub(super) const SUM_VERSION: Id = Id(u32::MAX);
/// The choice of whether a GPU is available.
pub(super) const HAS_GPU: Id = Id(u32::MAX - 8);
