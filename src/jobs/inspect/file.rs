//! Reads one file, whole or not.

use std::path::Path;

use super::sidecar::SidecarSummary;
use ckpt_core::error::{Error, ErrorKind, Result};
use ckpt_core::formats::sb3::Standalone;
use ckpt_core::lint::Finding;
use ckpt_core::model::Checkpoint;
use ckpt_core::read::ReadOptions;
use ckpt_core::sidecar::AgentFiles;

/// What a file holds.
#[derive(Clone, Debug)]
pub enum Inspection {
    /// A checkpoint.
    Agent(Box<InspectedAgent>),
    /// `VecNormalize` statistics or a replay buffer.
    Sidecar(Box<SidecarSummary>),
}

/// As much of a checkpoint as could be read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InspectedAgent {
    /// The checkpoint, without whatever was refused.
    pub checkpoint: Checkpoint,
    /// What was refused, and why.
    pub refusals: Vec<Finding>,
    /// Every finding, those included.
    pub findings: Vec<Finding>,
    /// Its sidecar files.
    pub files: AgentFiles,
}

/// Reads a checkpoint, statistics or a replay buffer, even one that a migration would refuse.
///
/// # Errors
/// If the file cannot be read, or is none of those.
pub fn inspect(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Inspection> {
    Ok(match Content::read(path.as_ref(), options)? {
        Content::Agent(mut agent) => {
            agent.files.find_replay_buffer(&agent.checkpoint, options);
            Inspection::Agent(agent)
        }
        Content::Sidecar(file) => Inspection::Sidecar(Box::new(SidecarSummary::new(&file)?)),
    })
}

pub(super) enum Content {
    Agent(Box<InspectedAgent>),
    Sidecar(Standalone),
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
            return Ok(Self::Sidecar(standalone));
        }
        let refusals = report
            .findings
            .iter()
            .filter(|finding| finding.is_refusal())
            .cloned()
            .collect();
        let findings = report.findings.clone();
        let files = std::mem::take(&mut report.files);
        let checkpoint = match report.checkpoint.take() {
            Some(checkpoint) if is_readable => checkpoint,
            _ => report.into_checkpoint()?,
        };
        Ok(Self::Agent(Box::new(InspectedAgent {
            checkpoint,
            refusals,
            findings,
            files,
        })))
    }
}

impl InspectedAgent {
    pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Self> {
        match Content::read(path, options)? {
            Content::Agent(subject) => Ok(*subject),
            Content::Sidecar(_) => {
                Err(Error::foreign("this is no checkpoint").within(path.display()))
            }
        }
    }
}
