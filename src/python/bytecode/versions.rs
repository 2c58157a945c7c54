//! What is known of the numpy that ran a schedule. Where too little is, every answer is tried, and all must give one record.

use super::machine::Machine;
use crate::python::pickle::Id;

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

impl Machine<'_, '_> {
    /// Python 3.9 is the last that those releases run on.
    pub fn may_be_numpy_before_1_20(&self) -> bool {
        self.versions.is_numpy_1 != Some(false) && self.minors.0 <= 9
    }

    pub fn numpy_has(&mut self, change: NumpyChange) -> bool {
        // The release of numpy 2 that made it, and the oldest Python that this runs on.
        let (release, oldest_python) = match change {
            NumpyChange::OwnScalarRules => (0, 9),
            NumpyChange::RoundingKeepsIntegers => (1, 10),
            NumpyChange::StrictScalars => (3, 11),
        };
        let newest_python_without = if release == 3 { 13 } else { 12 };
        match (self.versions.is_numpy_1, self.versions.numpy_2_minor) {
            (Some(true), _) => false,
            (_, Some(minor)) => minor >= release,
            (Some(false), _) if release == 0 => true,
            _ if self.minors.1 < oldest_python => false,
            _ if self.minors.0 > newest_python_without => true,
            _ => self.choices.choose(Id(SUM_VERSION.0 - 1 - release), 2) == 0,
        }
    }
}
