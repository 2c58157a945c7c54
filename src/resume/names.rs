//! The names of a run's saves.

use std::path::{Path, PathBuf};

use ckpt_core::fs::output::{folder_of, named_after};
use ckpt_core::sidecar::callback_name;

/// As SB3's `CheckpointCallback` names its files.
pub(super) fn numbered(output: &Path, steps: u64) -> PathBuf {
    named_after(output, &format!("_{steps}_steps.zip"))
}

pub(super) fn best(output: &Path) -> PathBuf {
    named_after(output, "_best.zip")
}

/// The steps of each numbered save that is there, from the oldest on.
pub(super) fn numbered_steps(output: &Path) -> Vec<u64> {
    let entries = folder_of(output).read_dir().into_iter().flatten().flatten();
    let mut steps: Vec<_> = entries
        .filter_map(|entry| Some(callback_name(&entry.path())?.1))
        .collect();
    steps.sort_unstable();
    steps.dedup();
    steps.retain(|&steps| numbered(output, steps).is_file());
    steps
}
