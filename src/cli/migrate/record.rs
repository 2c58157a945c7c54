//! What `ckpt-migrate --json` prints.

use std::borrow::Cow;

use serde::Serialize;

use super::result::{Migrated, Status, Summary};
use crate::cli::json::{self, FindingRecord};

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
    error: Option<&'a str>,
    findings: Vec<FindingRecord<'a>>,
}

impl<'a> Record<'a> {
    pub fn new(files: &'a [Migrated], dry_run: bool) -> Self {
        Self {
            version: json::VERSION,
            dry_run,
            files: files.iter().map(File::from).collect(),
            folder: None,
        }
    }
}

impl<'a> From<&'a Migrated> for File<'a> {
    fn from(migrated: &'a Migrated) -> Self {
        Self {
            path: json::path(&migrated.old),
            status: migrated.status,
            written: json::paths(&migrated.written),
            statistics: migrated.statistics.as_deref().map(json::path),
            backup: migrated.backup.as_deref().map(json::path),
            error: migrated.error.as_deref(),
            findings: migrated.findings.iter().map(FindingRecord::from).collect(),
        }
    }
}
