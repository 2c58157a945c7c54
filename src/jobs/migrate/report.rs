//! What became of each file. It holds no tensors, so a whole folder's results fit in memory.

use std::path::{Path, PathBuf};

use serde::Serialize;

use ckpt_core::Algorithm;
use ckpt_core::error::{Error, ErrorKind};
use ckpt_core::lint::{Finding, Rule};
use ckpt_core::read::{FileKind, Report};

/// What became of one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// The output was written.
    Migrated,
    /// The output was already there, byte for byte.
    UpToDate,
    /// The file was understood and rejected. Its findings say why.
    Refused,
    /// The file could not be read, or its output could not be written.
    #[default]
    Failed,
}

/// The migration of one file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MigratedFile {
    /// The input.
    pub old: PathBuf,
    /// What became of it.
    pub status: Status,
    /// Why it was refused or failed.
    pub error: Option<Error>,
    /// Where its output belongs, if it is one of many.
    pub target: Option<PathBuf>,
    /// What it holds, if that became clear.
    pub kind: Option<FileKind>,
    /// What was fixed, changed, kept or refused.
    pub findings: Vec<Finding>,
    /// The keys of the edits that were skipped because the file lacks them.
    pub absent_keys: Vec<String>,
    /// The algorithm and the number of timesteps, if it is a checkpoint.
    pub agent: Option<(Algorithm, u64)>,
    /// The output and its sidecar files.
    pub written: Vec<PathBuf>,
    /// The sidecar file that the statistics were taken from.
    pub statistics: Option<PathBuf>,
    /// Where the input was kept, if it was replaced.
    pub backup: Option<PathBuf>,
}

impl MigratedFile {
    pub(super) fn new(old: &Path, report: Report) -> Self {
        let error = report.check().err();
        let status = match &error {
            Some(error) if error.kind() == ErrorKind::Refused => Status::Refused,
            Some(_) => Status::Failed,
            None if report.was_done => Status::UpToDate,
            None => Status::Migrated,
        };
        Self {
            old: old.to_owned(),
            status,
            error,
            kind: report.kind,
            statistics: report.files.statistics.path,
            findings: report.findings,
            absent_keys: report.absent_keys,
            agent: report
                .checkpoint
                .map(|agent| (agent.algorithm, agent.progress.num_timesteps)),
            written: report.written,
            backup: report.backup,
            ..Self::default()
        }
    }

    pub(super) fn failed(old: &Path, error: Error) -> Self {
        Self {
            old: old.to_owned(),
            error: Some(error),
            ..Self::default()
        }
    }

    /// For a pickle that SB3 may load, and that would run code. It is not copied.
    pub(super) fn held_back(old: &Path, findings: Vec<Finding>) -> Self {
        let (status, error) = match findings
            .iter()
            .find(|finding| finding.rule == Rule::Unreadable)
        {
            Some(unreadable) => (Status::Failed, Error::damaged(unreadable.message.clone())),
            None => (
                Status::Refused,
                Error::new(ErrorKind::Refused, "loading it would run code"),
            ),
        };
        let error = Some(error.within(old.display()));
        Self {
            old: old.to_owned(),
            status,
            error,
            kind: Some(FileKind::Pickle),
            findings,
            ..Self::default()
        }
    }

    /// The findings that stopped its migration.
    pub fn refusals(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|finding| finding.is_refusal() && finding.rule != Rule::Unreadable)
    }
}

/// What a migration did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MigrationReport {
    /// Whether the input was a folder or several files.
    pub is_of_many: bool,
    /// Each checkpoint, file of statistics and replay buffer, and any other file that failed.
    pub files: Vec<MigratedFile>,
    /// How many files were copied, or left where they are.
    pub other_files: usize,
    /// The pickles among those.
    pub pickles: Vec<PathBuf>,
    /// The replay buffers that cannot follow to other spaces, and why.
    pub left_behind: Vec<(PathBuf, String)>,
    /// Links to folders elsewhere.
    pub links_out: Vec<PathBuf>,
}

/// How many files have each [`Status`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named after its status")]
pub struct Summary {
    pub migrated: usize,
    pub up_to_date: usize,
    pub refused: usize,
    pub failed: usize,
    pub other_files: usize,
}

impl MigrationReport {
    /// The counts.
    pub fn summary(&self) -> Summary {
        Summary {
            migrated: self.count(Status::Migrated),
            up_to_date: self.count(Status::UpToDate),
            refused: self.count(Status::Refused),
            failed: self.count(Status::Failed),
            other_files: self.other_files,
        }
    }

    fn count(&self, status: Status) -> usize {
        self.files
            .iter()
            .filter(|file| file.status == status)
            .count()
    }
}
