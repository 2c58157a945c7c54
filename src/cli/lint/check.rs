//! Finds the files and checks them, in parallel and in a stable order.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::config::Settings;
use crate::api::screen::{Screening, screen};
use crate::api::{FileKind, Identified};
use crate::base::text::shell_path;
use crate::cli::command::remedies;
use crate::cli::program::{DONE, FAILED, REJECTED};
use crate::cli::walk;
use crate::lint::{Finding, Outcome, Rule, Severity};
use crate::model::Release;

pub struct Checked {
    pub path: PathBuf,
    pub kind: Option<FileKind>,
    pub findings: Vec<Finding>,
    /// The command that migrates it, with the flags that its refusals need.
    command: Option<String>,
}

pub struct Run {
    pub files: Vec<Checked>,
    pub left_alone: usize,
    /// Those of them that are other libraries' pickles.
    pub unchecked: Vec<PathBuf>,
    pub ignored: usize,
    is_scan: bool,
    oldest: Option<Release>,
}

enum Verdict {
    /// With the number of findings that were ignored.
    Checked(Checked, usize),
    LeftAlone,
    Unchecked(PathBuf),
    /// A folder, or a member of an unpacked checkpoint.
    NotAFile,
}

pub fn run(paths: &[PathBuf], is_scan: bool, settings: &Settings) -> Run {
    // A file that the user names is checked whatever it holds.
    let mut is_named = IndexMap::new();
    for path in paths {
        if path.is_dir() {
            // An unpacked checkpoint is checked itself, and may hold others.
            is_named.entry(path.clone()).or_default();
            for found in walk::walk(path, true) {
                let (path, is_unlisted) =
                    found.map_or_else(|(path, _)| (path, true), |path| (path, false));
                *is_named.entry(path).or_default() |= is_unlisted;
            }
        } else {
            is_named.insert(path.clone(), !is_scan || !path.exists());
        }
    }
    let (paths, progress): (Vec<_>, _) = (
        is_named.iter().collect(),
        ProgressBar::new(is_named.len() as u64),
    );
    let verdicts: Vec<_> = paths
        .par_iter()
        .with_max_len(1)
        .map(|(path, is_named)| verdict(path, **is_named, settings))
        .inspect(|_| progress.inc(1))
        .collect();
    progress.finish_and_clear();
    let mut run = Run {
        files: Vec::new(),
        left_alone: 0,
        unchecked: Vec::new(),
        ignored: 0,
        is_scan,
        oldest: settings.oldest,
    };
    for verdict in verdicts {
        match verdict {
            Verdict::Checked(checked, ignored) => {
                run.files.push(checked);
                run.ignored += ignored;
            }
            Verdict::LeftAlone => run.left_alone += 1,
            Verdict::Unchecked(path) => {
                run.left_alone += 1;
                run.unchecked.push(path);
            }
            Verdict::NotAFile => {}
        }
    }
    run
}

fn verdict(path: &Path, is_named: bool, settings: &Settings) -> Verdict {
    if settings.excludes(path) {
        return passed_over(path);
    }
    let report = match Identified::new(path) {
        Ok(Identified {
            kind: FileKind::Member,
            ..
        }) if !is_named => return Verdict::NotAFile,
        Ok(
            identified @ Identified {
                kind: kind @ (FileKind::Other | FileKind::Pickle),
                ..
            },
        ) => {
            match screen(path, identified, &settings.read) {
                Screening::Judged(findings)
                    if !is_named || kind == FileKind::Other || is_of_policy(&findings) =>
                {
                    return judged(
                        Checked {
                            path: path.to_owned(),
                            kind: Some(kind),
                            findings,
                            command: None,
                        },
                        settings,
                    );
                }
                Screening::Unchecked if !is_named => return Verdict::Unchecked(path.to_owned()),
                Screening::Harmless if !is_named => return passed_over(path),
                // Any other file that is named is no checkpoint, and reading it says why.
                _ => settings.read.examine(path),
            }
        }
        Ok(identified) => settings.read.examine_identified(path, identified),
        Err(_) => settings.read.examine(path),
    };
    let is_obstacle = |finding: &&Finding| {
        let is_too_new = finding.rule == Rule::NewerFeature
            && finding.severity(settings.oldest) == Severity::Error;
        finding.is_refusal()
            || finding.outcome == Outcome::Kept
                && (is_too_new || finding.rule == Rule::OptimizerMismatch)
    };
    let obstacles = report.findings.iter().filter(is_obstacle);
    let mut command = None;
    if obstacles.clone().all(|finding| !finding.remedy.is_empty()) {
        let new = if report.kind == Some(FileKind::Checkpoint) {
            "NEW.zip"
        } else {
            "NEW.pkl"
        };
        command = Some(format!(
            "ckpt-migrate {} {new}{}{}",
            shell_path(path),
            settings.flags,
            remedies(obstacles)
        ));
    }
    judged(
        Checked {
            path: path.to_owned(),
            kind: report.kind,
            findings: report.findings,
            command,
        },
        settings,
    )
}

fn passed_over(path: &Path) -> Verdict {
    if path.is_dir() {
        Verdict::NotAFile
    } else {
        Verdict::LeftAlone
    }
}

fn is_of_policy(findings: &[Finding]) -> bool {
    findings
        .iter()
        .any(|finding| finding.rule == Rule::PolicyFile)
}

/// Leaves out the findings that only tell of a migration, that concern only older releases, or that
/// are to be ignored.
fn judged(mut checked: Checked, settings: &Settings) -> Verdict {
    checked
        .findings
        .retain(|finding| finding.severity(settings.oldest) != Severity::Note);
    let ignored = settings.ignored_in(&checked.path);
    let count = checked.findings.len();
    checked
        .findings
        .retain(|finding| !ignored.contains(&finding.rule));
    let skipped = count - checked.findings.len();
    Verdict::Checked(checked, skipped)
}

impl Checked {
    /// The command that mends this finding, if one does.
    pub fn command_for(&self, finding: &Finding) -> Option<String> {
        let command = self.command.as_ref()?;
        match finding.outcome {
            Outcome::Kept if finding.remedy.is_empty() => None,
            Outcome::Kept if !command.contains(&finding.remedy_line()) => {
                Some(format!("{command} {}", finding.remedy_line()))
            }
            _ => Some(command.clone()),
        }
    }
}

impl Run {
    pub fn findings(&self) -> impl Iterator<Item = (&Checked, &Finding)> {
        self.files
            .iter()
            .flat_map(|file| file.findings.iter().map(move |finding| (file, finding)))
    }

    pub fn is_error(&self, finding: &Finding) -> bool {
        finding.severity(self.oldest) == Severity::Error
    }

    pub fn level(&self, finding: &Finding) -> &'static str {
        if self.is_error(finding) {
            "error"
        } else {
            "warning"
        }
    }

    /// The numbers of errors and of warnings.
    pub fn totals(&self) -> (usize, usize) {
        let errors = self
            .findings()
            .filter(|(_, finding)| self.is_error(finding))
            .count();
        (errors, self.findings().count() - errors)
    }

    /// A hook is handed whichever files changed, so there it is normal that none is ours.
    pub fn lacks_files(&self) -> bool {
        self.files.is_empty() && !(self.is_scan && self.left_alone > 0)
    }

    pub fn is_complete(&self) -> bool {
        !self.lacks_files()
            && self
                .findings()
                .all(|(_, finding)| finding.rule != Rule::Unreadable)
    }

    pub fn exit_code(&self, denies_warnings: bool) -> u8 {
        match self.totals() {
            _ if !self.is_complete() => FAILED,
            (errors, warnings) if errors > 0 || denies_warnings && warnings > 0 => REJECTED,
            _ => DONE,
        }
    }
}
