//! The checkpoint that is looked at, whole or not.

use std::path::{Path, PathBuf};

use crate::api::{ReadOptions, beside, resolve};
use crate::base::text::{printable, shortened};
use crate::base::{ErrorKind, Result};
use crate::lint::Finding;
use crate::model::{Checkpoint, Space};

pub struct Subject {
    pub checkpoint: Checkpoint,
    pub refusals: Vec<Finding>,
    /// The files that lie beside it and could be its own.
    pub statistics_beside: Vec<PathBuf>,
    pub buffers_beside: Vec<PathBuf>,
}

impl Subject {
    /// A file that is refused is still shown, without what was refused.
    pub fn read(path: &Path, options: &ReadOptions) -> Result<Self> {
        let mut report = options.examine(path);
        let is_readable = report
            .check()
            .err()
            .is_none_or(|error| error.kind() == ErrorKind::Refused);
        let refusals = report
            .findings
            .iter()
            .filter(|finding| finding.is_refusal())
            .cloned()
            .collect();
        let statistics_beside = std::mem::take(&mut report.statistics_beside);
        let checkpoint = match report.checkpoint.take() {
            Some(checkpoint) if is_readable => checkpoint,
            _ => report.into_checkpoint()?,
        };
        let buffers_beside = beside::buffers_beside(&resolve(path), &checkpoint);
        Ok(Self {
            checkpoint,
            refusals,
            statistics_beside,
            buffers_beside,
        })
    }
}

/// Keeps a huge value from flooding the terminal.
pub fn cut(text: &str, most: usize) -> String {
    printable(&shortened(text, most))
}

/// A space that was refused is held as an empty tuple.
pub fn space_text(space: &Space) -> Option<String> {
    if *space == Space::Tuple(Vec::new()) {
        None
    } else {
        Some(space.to_string())
    }
}
