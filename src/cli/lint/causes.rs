//! The findings of many files as text: each cause once, with one command that fixes it.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::render::command_for;
use crate::cli::findings::{NAMED_FAILURES, NAMED_OTHERS, counted, fix, outline, some_files};
use crate::cli::flags;
use crate::cli::program::{RED, YELLOW};
use crate::cli::shell::shell_path;
use crate::jobs::walk::is_backup;
use crate::jobs::{LintReport, LintedFile};
use ckpt_core::Remedy;
use ckpt_core::fs::output::named_after;
use ckpt_core::lint::{Finding, Outcome, Rule};
use ckpt_core::read::FileKind;
use ckpt_core::text::listed;

/// How many of a cause's messages and fixes are shown.
const SHOWN: usize = 3;

type Found<'a> = (&'a LintedFile, &'a Finding);

#[derive(PartialEq, Eq, Hash)]
enum Fix {
    /// `ckpt-migrate` with these flags.
    Flags(Vec<Remedy>),
    /// A whole command, or advice.
    Words(String),
}

/// `named` has the paths of the command line.
pub fn text(run: &LintReport, named: &[PathBuf]) -> String {
    let mut causes: IndexMap<_, Vec<Found>> = IndexMap::new();
    for (file, finding) in run.findings() {
        let cause = (!run.is_error(finding), finding.rule);
        causes.entry(cause).or_default().push((file, finding));
    }
    causes.sort_keys();
    let mut text = String::new();
    for ((is_warning, rule), found) in causes {
        let (style, level, named_files) = if is_warning {
            (YELLOW, "warning", NAMED_OTHERS)
        } else {
            (RED, "error", NAMED_FAILURES)
        };
        let paths = files(&found);
        let named_files = if paths.len() > NAMED_FAILURES {
            NAMED_OTHERS
        } else {
            named_files
        };
        let count = counted(paths.len(), "file");
        let _ = writeln!(
            text,
            "{style}{level}[{rule}]{style:#} in {count}: {}",
            some_files(&paths, named_files)
        );
        text += &messages(&found, paths.len());
        let _ = writeln!(text, "  why: {}", rule.why());
        text += &fixes(&found, run, named);
        text.push('\n');
    }
    text
}

fn files<'a>(found: &[Found<'a>]) -> Vec<&'a Path> {
    let paths: IndexSet<_> = found.iter().map(|(file, _)| file.path.as_path()).collect();
    paths.into_iter().collect()
}

/// Those that differ only in their numbers and paths are shown as the first of them.
fn messages(found: &[Found], file_count: usize) -> String {
    let mut alike: IndexMap<_, Vec<Found>> = IndexMap::new();
    for &(file, finding) in found {
        alike
            .entry(outline(&finding.message))
            .or_default()
            .push((file, finding));
    }
    let mut text = String::new();
    for found in alike.values().take(SHOWN) {
        let (first_file, first) = found[0];
        let same = found
            .iter()
            .filter(|(_, other)| other.message == first.message);
        let keys = Vec::from_iter(
            same.clone()
                .map(|(_, finding)| &finding.key)
                .collect::<IndexSet<_>>(),
        );
        let paths = files(found);
        let whose = if same.count() < found.len() {
            format!(" (as in {})", some_files(&[&first_file.path], 1))
        } else if paths.len() < file_count {
            format!(" (in {})", some_files(&paths, 1))
        } else {
            String::new()
        };
        let _ = writeln!(
            text,
            "  {}: {}{whose}",
            listed(&keys),
            flags::text(&first.message)
        );
    }
    if alike.len() > SHOWN {
        let _ = writeln!(
            text,
            "  and {} more, which --per-file shows",
            alike.len() - SHOWN
        );
    }
    text
}

fn fixes(found: &[Found], run: &LintReport, named: &[PathBuf]) -> String {
    let mut fixes: IndexMap<_, Vec<Found>> = IndexMap::new();
    for &(file, finding) in found {
        if let Some(fix) = fix_of(file, finding) {
            fixes.entry(fix).or_default().push((file, finding));
        }
    }
    fixes.sort_by(|_, a, _, b| b.len().cmp(&a.len()));
    let mut text = String::new();
    for (fix, found) in fixes.iter().take(SHOWN) {
        let paths = files(found);
        let lines = match fix {
            Fix::Words(words) => vec![words.clone()],
            Fix::Flags(flags) => {
                match folder_for(&paths, flags, run, named).filter(|_| paths.len() > 1) {
                    Some(folder) => in_place(&[folder], flags),
                    None => in_place(&paths, flags),
                }
            }
        };
        for line in lines {
            let _ = writeln!(text, "  to fix: {line}");
        }
    }
    if fixes.len() > SHOWN {
        let _ = writeln!(
            text,
            "  and {} more to run, which --per-file shows",
            fixes.len() - SHOWN
        );
    }
    text
}

/// Several commands if one would be too long for cmd, which takes 8,191 characters.
fn in_place(paths: &[&Path], remedies: &[Remedy]) -> Vec<String> {
    const LONGEST: usize = 7000;
    let flags = flags::appended(remedies);
    let mut lists = vec![String::new()];
    for word in paths.iter().map(|path| shell_path(path)) {
        match lists.last_mut() {
            Some(list) if list.is_empty() || list.len() + word.len() + flags.len() < LONGEST => {
                *list += &format!(" {word}")
            }
            _ => lists.push(format!(" {word}")),
        }
    }
    lists
        .iter()
        .map(|list| format!("ckpt-migrate{list} --in-place{flags}"))
        .collect()
}

fn fix_of(file: &LintedFile, finding: &Finding) -> Option<Fix> {
    if finding.rule == Rule::Unreadable {
        return None;
    }
    if is_backup(&file.path) {
        let advice = "Delete the .bak files once you trust their migrations, or exclude them.";
        return Some(Fix::Words(advice.to_owned()));
    }
    let Some(flags) = file.fix_for(finding) else {
        // What migration fixes waits for the refusal that no flag settles.
        let is_waiting = matches!(finding.outcome, Outcome::Fixed | Outcome::Loss);
        return (!is_waiting).then(|| Fix::Words(fix(file.kind, finding)));
    };
    // Alone, it cannot be replaced in place.
    if file.path.is_dir() {
        if named_after(&file.path, ".zip").is_file() {
            let advice = "Delete the unpacked copy of the .zip, or migrate the folder above it with --in-place.";
            return Some(Fix::Words(advice.to_owned()));
        }
        return command_for(file, finding).map(Fix::Words);
    }
    Some(Fix::Flags(Vec::from_iter(IndexSet::<_>::from_iter(flags))))
}

fn has_edits(remedies: &[Remedy]) -> bool {
    remedies
        .iter()
        .any(|remedy| matches!(remedy, Remedy::Set { .. } | Remedy::Drop(_)))
}

/// The deepest folder that holds all of `paths`.
fn common_folder<'a>(paths: &[&'a Path]) -> Option<&'a Path> {
    let mut folders = paths[0].ancestors().skip(1);
    let folder = folders.find(|folder| paths.iter().all(|path| path.starts_with(folder)))?;
    Some(if folder == "" { Path::new(".") } else { folder })
}

/// A folder that was asked about, whose checkpoints all need migrating, and in which an edit among
/// `flags` would reach only `paths`.
fn folder_for<'a>(
    paths: &[&'a Path],
    flags: &[Remedy],
    run: &LintReport,
    named: &[PathBuf],
) -> Option<&'a Path> {
    let folder = common_folder(paths)?;
    let is_inside = |path: &Path| path.starts_with(folder);
    if !named.iter().any(|named| folder.starts_with(named))
        || run
            .exempt
            .iter()
            .any(|path| is_inside(path) && !is_backup(path))
        || FileKind::of(folder).ok() == Some(FileKind::Checkpoint)
        || flags
            .iter()
            .any(|remedy| matches!(remedy, Remedy::Statistics(_)))
    {
        return None;
    }
    let affected: IndexSet<_> = paths.iter().copied().collect();
    let has_bystander = run.files.iter().any(|file| {
        file.kind == Some(FileKind::Checkpoint)
            && is_inside(&file.path)
            && !is_backup(&file.path)
            && !affected.contains(file.path.as_path())
            && (has_edits(flags) || file.findings.is_empty())
    });
    (!has_bystander).then_some(folder)
}
