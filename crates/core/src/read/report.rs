//! What came of reading or migrating one file.

use std::path::PathBuf;

use super::FileKind;
use crate::error::{Error, ErrorKind, Result};
use crate::lint::{Finding, Rule};
use crate::model::Checkpoint;
use crate::sidecar::AgentFiles;

/// Everything that was found in one file, as data.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// use ckpt_migrate::{ReadOptions, Rule};
///
/// let report = ReadOptions::new().examine("fixtures/legacy/ppo-cartpole.zip");
/// assert!(report.findings.iter().any(|finding| finding.rule == Rule::Bytecode));
/// assert!(report.check().is_ok(), "migration fixes all of them");
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// What the file is, if that became clear.
    pub kind: Option<FileKind>,
    /// As much of the checkpoint as could be taken. One that lacks what was refused can be shown,
    /// and not saved.
    pub checkpoint: Option<Checkpoint>,
    /// Where the checkpoint's statistics come from, and why.
    pub files: AgentFiles,
    /// In the order in which they were found. A file that could not be read ends with
    /// [`Rule::Unreadable`].
    pub findings: Vec<Finding>,
    /// The files that [`migrate`](crate::migrate()) wrote, or would write in a dry run.
    pub written: Vec<PathBuf>,
    /// Where the input was kept, if it was replaced.
    #[doc(hidden)]
    pub backup: Option<PathBuf>,
    /// Whether the output was already there, byte for byte.
    #[doc(hidden)]
    pub was_done: bool,
    /// The keys of edits that were passed over, since the file has none such.
    #[doc(hidden)]
    pub absent_keys: Vec<String>,
    path: Option<PathBuf>,
    pub(crate) failure: Option<Error>,
}

impl Report {
    pub(crate) fn of(path: Option<PathBuf>) -> Self {
        Self {
            kind: None,
            checkpoint: None,
            findings: Vec::new(),
            written: Vec::new(),
            backup: None,
            was_done: false,
            absent_keys: Vec::new(),
            files: AgentFiles {
                archive: path.clone(),
                ..AgentFiles::default()
            },
            path,
            failure: None,
        }
    }

    fn located(&self, error: Error) -> Error {
        self.path
            .as_ref()
            .map_or(error.clone(), |path| error.within(path.display()))
    }

    pub(crate) fn fail(&mut self, error: Error) {
        self.findings.push(Finding::refused(
            Rule::Unreadable,
            "file",
            error.message().clone(),
        ));
        self.failure = Some(self.located(error));
    }

    /// Whether the file was read to its end and nothing was refused.
    ///
    /// # Errors
    /// Why not. A refusal is of kind [`ErrorKind::Refused`] and carries its findings.
    pub fn check(&self) -> Result<()> {
        self.check_for(Finding::is_refusal)
    }

    fn check_for(&self, is_obstacle: fn(&Finding) -> bool) -> Result<()> {
        let refusals: Vec<_> = self
            .findings
            .iter()
            .filter(|finding| is_obstacle(finding))
            .cloned()
            .collect();
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None if refusals.is_empty() => Ok(()),
            None => Err(self.located(Error::from_findings(ErrorKind::Refused, refusals))),
        }
    }

    /// The whole checkpoint. One whose settings SB3 could not train with is given too: it acts, and
    /// is saved once they are fixed.
    ///
    /// # Errors
    /// As [`check`](Self::check), or if the file holds statistics or a replay buffer.
    pub fn into_checkpoint(mut self) -> Result<Checkpoint> {
        self.check_for(|finding| finding.is_refusal() && !finding.leaves_readable)?;
        self.checkpoint.take().ok_or_else(|| {
            self.located(Error::foreign(
                "this holds statistics or a replay buffer; pass the model's .zip",
            ))
        })
    }
}
