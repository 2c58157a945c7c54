//! What became of each file. It holds no tensors, so a whole folder's results fit in memory.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::api::{FileKind, Report};
use crate::base::ErrorKind;
use crate::base::text::printable;
use crate::cli::findings::shown;
use crate::cli::program::{DONE, FAILED, REJECTED};
use crate::lint::{Finding, Rule};

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Migrated,
    /// The output was already there, byte for byte.
    UpToDate,
    Refused,
    #[default]
    Failed,
}

impl Status {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Migrated | Self::UpToDate => DONE,
            Self::Refused => REJECTED,
            Self::Failed => FAILED,
        }
    }
}

#[derive(Default)]
pub struct Migrated {
    pub old: PathBuf,
    pub status: Status,
    /// Why it was refused or failed.
    pub error: Option<String>,
    /// Where a folder's run would put it.
    pub target: Option<PathBuf>,
    pub kind: Option<FileKind>,
    pub findings: Vec<Finding>,
    pub absent_keys: Vec<String>,
    /// As in `PPO, 1000 steps`.
    pub description: Option<String>,
    pub written: Vec<PathBuf>,
    pub statistics: Option<PathBuf>,
    pub backup: Option<PathBuf>,
}

impl Migrated {
    pub fn new(old: &Path, report: Report) -> Self {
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
            error: error.map(|error| error.to_string()),
            kind: report.kind,
            statistics: report.files.statistics.path,
            findings: report.findings,
            absent_keys: report.absent_keys,
            description: report.checkpoint.map(|agent| {
                format!(
                    "{}, {} steps",
                    agent.algorithm, agent.progress.num_timesteps
                )
            }),
            written: report.written,
            backup: report.backup,
            ..Self::default()
        }
    }

    pub fn failed(old: &Path, why: &str) -> Self {
        Self {
            old: old.to_owned(),
            error: Some(printable(why)),
            ..Self::default()
        }
    }

    /// For a pickle that SB3 may load, and that would run code. It is not copied.
    pub fn held_back(old: &Path, findings: Vec<Finding>) -> Self {
        let (status, why) = match findings
            .iter()
            .find(|finding| finding.rule == Rule::Unreadable)
        {
            Some(unreadable) => (Status::Failed, unreadable.message.as_str()),
            None => (Status::Refused, "loading it would run code"),
        };
        let error = Some(format!("{}: {why}", shown(old)));
        Self {
            old: old.to_owned(),
            status,
            error,
            kind: Some(FileKind::Pickle),
            findings,
            ..Self::default()
        }
    }

    pub fn refusals(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|finding| finding.is_refusal() && finding.rule != Rule::Unreadable)
    }
}

/// The results of a whole folder.
#[derive(Default)]
pub struct Results {
    pub files: Vec<Migrated>,
    /// How many files were copied, or left where they are.
    pub other_files: usize,
    /// The pickles among those.
    pub pickles: Vec<PathBuf>,
    /// The replay buffers that cannot follow to other spaces, and why.
    pub left_behind: Vec<(PathBuf, String)>,
    /// Links to folders elsewhere.
    pub links_out: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct Summary {
    pub migrated: usize,
    pub up_to_date: usize,
    pub refused: usize,
    pub failed: usize,
    pub other_files: usize,
}

impl Results {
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
