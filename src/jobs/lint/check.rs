//! Finds the files and checks them, in parallel and in a stable order.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use rayon::prelude::*;

use super::config::Lint;
use super::report::{LintReport, LintedFile};
use crate::jobs::walk;
use ckpt_core::Remedy;
use ckpt_core::error::Result;
use ckpt_core::fs::output::folder_of;
use ckpt_core::lint::{Finding, Outcome, Rule, Severity};
use ckpt_core::read::other_files::{Screening, screen};
use ckpt_core::read::{FileKind, Identified};

enum Entry {
    /// With the number of findings that were ignored.
    Checked(LintedFile, usize),
    LeftAlone,
    Excluded(PathBuf),
    Unchecked(PathBuf),
    /// A folder, or a member of an unpacked checkpoint.
    NotAFile,
}

pub(super) fn run(paths: &[PathBuf], settings: &Lint) -> Result<LintReport> {
    let is_scan = settings.scan;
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
    let paths = Vec::from_iter(is_named);
    let count_one = settings.control.counter(paths.len());
    let check = |(path, is_named): &(PathBuf, bool)| {
        settings.control.check()?;
        Ok(check_file(path, *is_named, settings))
    };
    let entries = paths
        .par_iter()
        .with_max_len(1)
        .map(check)
        .inspect(|_| count_one());
    let entries: Vec<_> = entries.collect::<Result<_>>()?;
    let mut run = LintReport {
        is_scan,
        denies_warnings: settings.deny_warnings,
        oldest: settings.oldest_sb3,
        ..LintReport::default()
    };
    for entry in entries {
        match entry {
            Entry::Checked(checked, ignored) => {
                run.files.push(checked);
                run.ignored += ignored;
            }
            Entry::LeftAlone => run.left_alone += 1,
            Entry::Excluded(path) => {
                run.left_alone += 1;
                run.exempt.push(path);
            }
            Entry::Unchecked(path) => {
                run.left_alone += 1;
                run.unchecked.push(path);
            }
            Entry::NotAFile => {}
        }
    }
    Ok(run)
}

fn check_file(path: &Path, is_named: bool, settings: &Lint) -> Entry {
    if settings.excludes(path) {
        return if path.is_dir() {
            Entry::NotAFile
        } else {
            Entry::Excluded(path.to_owned())
        };
    }
    let report = match Identified::new(path) {
        Ok(Identified {
            kind: FileKind::Member,
            ..
        }) if !is_named => return Entry::NotAFile,
        Ok(
            identified @ Identified {
                kind: kind @ (FileKind::Other | FileKind::Pickle),
                ..
            },
        ) => {
            match screen(path, identified, &settings.read) {
                Screening::Findings(findings)
                    if !is_named || kind == FileKind::Other || is_of_policy(&findings) =>
                {
                    return filtered(
                        LintedFile {
                            path: path.to_owned(),
                            kind: Some(kind),
                            findings,
                            remedies: None,
                        },
                        settings,
                    );
                }
                Screening::Unchecked if !is_named => return Entry::Unchecked(path.to_owned()),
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
            && finding.severity(settings.oldest_sb3) == Severity::Error;
        finding.is_refusal()
            || finding.outcome == Outcome::Kept
                && (is_too_new || finding.rule == Rule::OptimizerMismatch)
    };
    let obstacles = report.findings.iter().filter(is_obstacle);
    let remedies = obstacles
        .clone()
        .all(|finding| !finding.remedy.is_empty())
        .then(|| {
            let mut remedies = settings.repeated.clone();
            remedies.extend(settings.oldest_sb3.map(Remedy::OldestSb3));
            remedies.extend(obstacles.flat_map(|finding| finding.remedy.clone()));
            remedies
        });
    filtered(
        LintedFile {
            path: path.to_owned(),
            kind: report.kind,
            findings: report.findings,
            remedies,
        },
        settings,
    )
}

fn passed_over(path: &Path) -> Entry {
    if path.is_dir() {
        Entry::NotAFile
    } else {
        Entry::LeftAlone
    }
}

fn is_of_policy(findings: &[Finding]) -> bool {
    findings
        .iter()
        .any(|finding| finding.rule == Rule::PolicyFile)
}

/// Leaves out the findings that only tell of a migration, that concern only older releases, or that
/// are to be ignored.
fn filtered(mut checked: LintedFile, settings: &Lint) -> Entry {
    checked
        .findings
        .retain(|finding| finding.severity(settings.oldest_sb3) != Severity::Note);
    let ignored = settings.ignored_in(&checked.path);
    let count = checked.findings.len();
    checked
        .findings
        .retain(|finding| !ignored.contains(&finding.rule));
    let skipped = count - checked.findings.len();
    Entry::Checked(checked, skipped)
}
