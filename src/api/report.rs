//! What came of reading or migrating one file.

use std::path::{Path, PathBuf};

use super::load::{self, Source};
use crate::{Checkpoint, Error, ErrorKind, FileKind, Finding, ReadOptions, Result, Rule, WriteOptions};

/// Everything that was found in one file, as data.
///
/// ```
/// use ckpt_migrate::{ReadOptions, Rule};
///
/// let report = ReadOptions::new().examine("fixtures/legacy/ppo-cartpole.zip");
/// assert!(report.findings.iter().any(|finding| finding.rule == Rule::Bytecode));
/// assert!(report.check().is_ok(), "migration mends all of them");
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// What the file is, if that became clear.
    pub kind: Option<FileKind>,
    /// As much of the checkpoint as could be taken. One that lacks what was refused can be shown, and not saved.
    pub checkpoint: Option<Checkpoint>,
    /// In the order in which they were found. A file that could not be read ends with [`Rule::Unreadable`].
    pub findings: Vec<Finding>,
    /// The files that [`migrate`] wrote, or would write in a dry run.
    pub written: Vec<PathBuf>,
    path: Option<PathBuf>,
    failure: Option<Error>,
}

impl Report {
    pub(super) fn of(path: Option<PathBuf>) -> Self {
        Self { kind: None, checkpoint: None, findings: Vec::new(), written: Vec::new(), path, failure: None }
    }

    fn located(&self, error: Error) -> Error {
        self.path.as_ref().map_or(error.clone(), |path| error.within(path.display()))
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.findings.push(Finding::refused(Rule::Unreadable, "file", error.to_string()));
        self.failure = Some(self.located(error));
    }

    /// Whether the file was read to its end and nothing was refused.
    ///
    /// # Errors
    /// Why not. A refusal is of kind [`ErrorKind::Refused`] and carries its findings.
    pub fn check(&self) -> Result<()> {
        let refusals: Vec<_> = self.findings.iter().filter(|finding| finding.is_refusal()).cloned().collect();
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None if refusals.is_empty() => Ok(()),
            None => Err(self.located(Error::from_findings(ErrorKind::Refused, refusals))),
        }
    }

    /// The whole checkpoint.
    ///
    /// # Errors
    /// As [`check`](Self::check), or if the file holds statistics or a replay buffer.
    pub fn into_checkpoint(mut self) -> Result<Checkpoint> {
        self.check()?;
        self.checkpoint
            .take()
            .ok_or_else(|| self.located(Error::foreign("this holds statistics or a replay buffer; pass the model's .zip")))
    }
}

/// Reads `old` and writes it to `new`: a checkpoint, `VecNormalize` statistics or a replay buffer.
///
/// No input is ever replaced, under any name. [`Report::check`] tells whether it worked.
///
/// ```
/// use ckpt_migrate::{ReadOptions, WriteOptions, migrate};
///
/// # let folder = tempfile::tempdir()?;
/// # let new = folder.path().join("new.zip");
/// let report = migrate("fixtures/legacy/ppo-cartpole.zip", &new, &ReadOptions::new(), &WriteOptions::new());
/// report.check()?;
/// assert_eq!(report.written, [new]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn migrate(old: impl AsRef<Path>, new: impl AsRef<Path>, read: &ReadOptions, write: &WriteOptions) -> Report {
    let (old, new) = (old.as_ref(), new.as_ref());
    let write = load::inputs(&load::resolve(old)).iter().chain(&read.statistics).fold(write.clone(), WriteOptions::protect);
    if let Err(error) = write.check_target(new) {
        return Report { failure: Some(error), ..Report::of(None) };
    }
    let (mut report, standalone) = load::load(Source::Path(old), read);
    if report.check().is_err() {
        return report;
    }
    let written = match (&report.checkpoint, standalone) {
        (Some(checkpoint), _) => write.save_sound(checkpoint, new, &mut report.findings),
        (None, Some(standalone)) => write.save_standalone(&standalone, new),
        (None, None) => Ok(Vec::new()),
    };
    match written {
        Ok(paths) => report.written = paths,
        Err(error) if error.kind() == ErrorKind::Refused => {}
        Err(error) => report.failure = Some(error),
    }
    report
}
