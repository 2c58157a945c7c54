//! The file that is looked at, whole or not.

use std::path::{Path, PathBuf};

use crate::api::{ReadOptions, beside, resolve};
use crate::base::text::{printable, shortened};
use crate::base::{Error, ErrorKind, Result};
use crate::formats::sb3::Standalone;
use crate::lint::Finding;
use crate::model::{Checkpoint, Space, Statistics};

pub enum Content {
    Agent(Box<Subject>),
    Beside(Standalone),
}

pub struct Subject {
    pub path: PathBuf,
    pub checkpoint: Checkpoint,
    pub refusals: Vec<Finding>,
    /// The files that lie beside it and could be its own.
    pub statistics_beside: Vec<PathBuf>,
    pub buffers_beside: Vec<PathBuf>,
}

impl Content {
    /// A file that is refused is still shown, without what was refused.
    pub fn read(path: &Path, options: &ReadOptions) -> Result<Self> {
        let (mut report, standalone) = options.examine_any(path);
        let is_readable = report
            .check()
            .err()
            .is_none_or(|error| error.kind() == ErrorKind::Refused);
        if let (true, Some(standalone)) = (is_readable, standalone) {
            return Ok(Self::Beside(standalone));
        }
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
        let path = resolve(path);
        Ok(Self::Agent(Box::new(Subject {
            buffers_beside: beside::buffers_beside(&path, &checkpoint),
            path,
            checkpoint,
            refusals,
            statistics_beside,
        })))
    }
}

impl Subject {
    pub fn read(path: &Path, options: &ReadOptions) -> Result<Self> {
        match Content::read(path, options)? {
            Content::Agent(subject) => Ok(*subject),
            Content::Beside(_) => {
                Err(Error::foreign("this is no checkpoint").within(path.display()))
            }
        }
    }

    /// Those of the archive, or else those of the file that is named after it, with that file.
    pub fn statistics(&self, options: &ReadOptions) -> Option<(Statistics, Option<PathBuf>)> {
        if let Some(statistics) = &self.checkpoint.statistics {
            return Some((statistics.clone(), None));
        }
        let own = beside::own_statistics(&self.path);
        let path = self
            .statistics_beside
            .iter()
            .find(|path| own.contains(path))?;
        match options.examine_any(path).1? {
            Standalone::Statistics(statistics) => Some((*statistics, Some(path.clone()))),
            Standalone::Buffer(_) => None,
        }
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
