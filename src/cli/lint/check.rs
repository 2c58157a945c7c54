//! Finds the files and checks them, in parallel and in a stable order.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::config::Settings;
use crate::api::screen::{Screening, screen};
use crate::api::{FileKind, Identified};
use crate::base::output::folder_of;
use crate::base::shell::shell_path;
use crate::cli::command::remedies;
use crate::cli::program::{DONE, FAILED, REJECTED};
use crate::cli::walk;
use crate::lint::{Finding, Outcome, Rule, Severity};
use crate::model::Release;

pub struct Checked {
    pub path: PathBuf,
    pub kind: Option<FileKind>,
    pub findings: Vec<Finding>,
    /// The flags that migrate it, if any can.
    flags: Option<String>,
}

pub struct Run {
    pub files: Vec<Checked>,
    pub left_alone: usize,
    /// Those of them that are other libraries' pickles.
    pub unchecked: Vec<PathBuf>,
    pub ignored: usize,
    /// How many findings the baseline accepts.
    pub baselined: usize,
    /// The files that differ from their entries in it.
    pub changed: Vec<PathBuf>,
    /// How many of its entries are no longer needed.
    pub outdated: usize,
    /// The files that are excluded or in the baseline, which no cure may touch.
    pub exempt: Vec<PathBuf>,
    is_scan: bool,
    oldest: Option<Release>,
}

enum Verdict {
    /// With the number of findings that were ignored.
    Checked(Checked, usize),
    LeftAlone,
    Excluded(PathBuf),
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
        } else if is_scan && FileKind::of(path).ok() == Some(FileKind::Member) {
            // A hook is handed the member that changed, where CI checks the whole.
            is_named.entry(folder_of(path).to_owned()).or_default();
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
        baselined: 0,
        changed: Vec::new(),
        outdated: 0,
        exempt: Vec::new(),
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
            Verdict::Excluded(path) => {
                run.left_alone += 1;
                run.exempt.push(path);
            }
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
        return if path.is_dir() {
            Verdict::NotAFile
        } else {
            Verdict::Excluded(path.to_owned())
        };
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
                            flags: None,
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
    let mut flags = None;
    if obstacles.clone().all(|finding| !finding.remedy.is_empty()) {
        flags = Some(settings.flags.clone() + &remedies(obstacles));
    }
    judged(
        Checked {
            path: path.to_owned(),
            kind: report.kind,
            findings: report.findings,
            flags,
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
    /// The flags with which `ckpt-migrate` mends this finding, if any do. Each has a space in
    /// front.
    pub fn flags_for(&self, finding: &Finding) -> Option<String> {
        let flags = self.flags.as_ref()?;
        match finding.outcome {
            Outcome::Kept if finding.remedy.is_empty() => None,
            Outcome::Kept if !flags.contains(&finding.remedy_line()) => {
                Some(format!("{flags} {}", finding.remedy_line()))
            }
            _ => Some(flags.clone()),
        }
    }

    pub fn command_for(&self, finding: &Finding) -> Option<String> {
        let new = if self.kind == Some(FileKind::Checkpoint) {
            "NEW.zip"
        } else {
            "NEW.pkl"
        };
        let flags = self.flags_for(finding)?;
        Some(format!(
            "ckpt-migrate {} {new}{flags}",
            shell_path(&self.path)
        ))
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
            _ if !self.is_complete() || denies_warnings && !self.unchecked.is_empty() => FAILED,
            (errors, warnings) if errors > 0 || denies_warnings && warnings > 0 => REJECTED,
            _ => DONE,
        }
    }
}
