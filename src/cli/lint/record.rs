//! The findings as JSON.

use std::borrow::Cow;

use serde::Serialize;

use super::render::command_for;
use crate::cli::json;
use crate::cli::json::FindingRecord;
use crate::jobs::{LintReport, LintedFile};
use ckpt_core::read::FileKind;

#[derive(Serialize)]
pub struct Record<'a> {
    version: u32,
    files: Vec<File<'a>>,
    unchecked: Vec<Cow<'a, str>>,
    summary: Summary,
}

#[derive(Serialize)]
struct File<'a> {
    path: Cow<'a, str>,
    kind: Option<&'static str>,
    findings: Vec<LintFinding<'a>>,
}

#[derive(Serialize)]
struct LintFinding<'a> {
    #[serde(flatten)]
    finding: FindingRecord<'a>,
    severity: &'static str,
    why: &'static str,
    command: Option<String>,
}

#[derive(Serialize)]
struct Summary {
    checked: usize,
    errors: usize,
    warnings: usize,
    ignored: usize,
    baselined: usize,
    left_alone: usize,
}

impl<'a> Record<'a> {
    pub fn new(run: &'a LintReport) -> Self {
        let (errors, warnings) = run.totals();
        Self {
            version: json::VERSION,
            files: run.files.iter().map(|file| File::new(file, run)).collect(),
            unchecked: json::paths(&run.unchecked),
            summary: Summary {
                checked: run.files.len(),
                errors,
                warnings,
                ignored: run.ignored,
                baselined: run.baselined,
                left_alone: run.left_alone,
            },
        }
    }
}

impl<'a> File<'a> {
    fn new(file: &'a LintedFile, run: &LintReport) -> Self {
        let mut findings = Vec::new();
        for finding in &file.findings {
            findings.push(LintFinding {
                finding: finding.into(),
                severity: run.level(finding),
                why: finding.rule.why(),
                command: command_for(file, finding),
            });
        }
        Self {
            path: json::path(&file.path),
            kind: file.kind.map(kind_name),
            findings,
        }
    }
}

fn kind_name(kind: FileKind) -> &'static str {
    match kind {
        FileKind::Checkpoint | FileKind::Member => "checkpoint",
        FileKind::Statistics => "statistics",
        FileKind::ReplayBuffer => "replay-buffer",
        FileKind::Pickle => "pickle",
        _ => "settings",
    }
}
