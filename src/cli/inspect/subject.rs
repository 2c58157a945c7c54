//! The file that is looked at, whole or not.

use std::path::{Path, PathBuf};

use crate::api::{AgentFiles, Choice, ReadOptions};
use crate::base::text::{printable, shortened};
use crate::base::{Error, ErrorKind, Result};
use crate::formats::sb3::Standalone;
use crate::lint::Finding;
use crate::model::{Checkpoint, Space};

pub enum Content {
    Agent(Box<Subject>),
    Beside(Standalone),
}

pub struct Subject {
    pub checkpoint: Checkpoint,
    pub refusals: Vec<Finding>,
    pub files: AgentFiles,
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
        let files = std::mem::take(&mut report.files);
        let checkpoint = match report.checkpoint.take() {
            Some(checkpoint) if is_readable => checkpoint,
            _ => report.into_checkpoint()?,
        };
        Ok(Self::Agent(Box::new(Subject {
            checkpoint,
            refusals,
            files,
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

    /// The file that the statistics come from, or else those that they may be in.
    pub fn statistics_beside(&self) -> Vec<PathBuf> {
        candidates(&self.files.statistics)
    }

    /// The same for the replay buffer, once it has been looked for.
    pub fn buffers_beside(&self) -> Vec<PathBuf> {
        candidates(&self.files.replay_buffer)
    }
}

fn candidates(choice: &Choice) -> Vec<PathBuf> {
    let possible = choice.possible().map(|candidate| &candidate.path);
    choice.path.iter().chain(possible).cloned().collect()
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
