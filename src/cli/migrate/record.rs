//! What `ckpt-migrate --json` prints.

use std::borrow::Cow;

use serde::Serialize;

use crate::cli::flags;
use crate::cli::json;
use crate::cli::json::FindingRecord;
use crate::jobs::MigrationReport;
use crate::jobs::{MigratedFile, Status, Summary};

#[derive(Serialize)]
pub struct Record<'a> {
    version: u32,
    dry_run: bool,
    files: Vec<File<'a>>,
    #[serde(flatten)]
    pub folder: Option<Folder<'a>>,
}

/// What only the run on a folder has.
#[derive(Serialize)]
pub struct Folder<'a> {
    pub unread_pickles: Vec<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_behind: Vec<json::Failure<'a>>,
    pub summary: Summary,
}

#[derive(Serialize)]
struct File<'a> {
    path: Cow<'a, str>,
    status: Status,
    written: Vec<Cow<'a, str>>,
    statistics: Option<Cow<'a, str>>,
    backup: Option<Cow<'a, str>>,
    error: Option<String>,
    findings: Vec<FindingRecord<'a>>,
}

impl<'a> Record<'a> {
    pub fn new(report: &'a MigrationReport, dry_run: bool) -> Self {
        Self {
            version: json::VERSION,
            dry_run,
            files: report.files.iter().map(File::from).collect(),
            folder: report.is_of_many.then(|| Folder {
                unread_pickles: json::paths(&report.pickles),
                left_behind: report
                    .left_behind
                    .iter()
                    .map(|(path, why)| json::Failure {
                        path: json::path(path),
                        error: why.clone(),
                    })
                    .collect(),
                summary: report.summary(),
            }),
        }
    }
}

impl<'a> From<&'a MigratedFile> for File<'a> {
    fn from(migrated: &'a MigratedFile) -> Self {
        Self {
            path: json::path(&migrated.old),
            status: migrated.status,
            written: json::paths(&migrated.written),
            statistics: migrated.statistics.as_deref().map(json::path),
            backup: migrated.backup.as_deref().map(json::path),
            error: migrated
                .error
                .as_ref()
                .map(|error| flags::text(error.message())),
            findings: migrated.findings.iter().map(FindingRecord::from).collect(),
        }
    }
}
