//! Findings as people and programs read them.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::flags;
use super::program::RED;
use ckpt_core::Error;
use ckpt_core::Message;
use ckpt_core::lint::{Finding, Outcome, Rule};
use ckpt_core::read::FileKind;
use ckpt_core::text::printable;

/// How many files of a group are named, if they have failed and if not.
pub const NAMED_FAILURES: usize = 10;
pub const NAMED_OTHERS: usize = 3;

pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn outcome(finding: &Finding) -> &'static str {
    match finding.outcome {
        Outcome::Fixed => "mended",
        Outcome::Loss => "loss",
        Outcome::Refused => "refused",
        _ => "kept",
    }
}

/// Findings that differ only in their key, as the first of them and all the keys.
pub fn grouped<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<(&'a Finding, String)> {
    let mut groups = IndexMap::new();
    for finding in findings {
        let likeness = (
            finding.rule,
            &finding.message,
            &finding.remedy,
            outcome(finding),
        );
        let (_, keys) = groups.entry(likeness).or_insert((finding, Vec::new()));
        keys.push(finding.key.as_str());
    }
    groups
        .into_values()
        .map(|(first, keys)| (first, keys.join(", ")))
        .collect()
}

/// What to do about a finding that no flag settles.
pub fn fix(kind: Option<FileKind>, finding: &Finding) -> String {
    let is_of_code = matches!(
        finding.rule,
        Rule::Bytecode | Rule::UnknownName | Rule::DangerousName | Rule::HiddenCall
    );
    match kind {
        _ if !is_of_code || !finding.remedy.is_empty() => flags::fix(finding.rule),
        Some(FileKind::Checkpoint) => {
            "The weights cannot be read without it; get the file from a source that you trust.".to_owned()
        }
        _ => {
            "No flag can fix this file. Load it only if you trust whoever saved it; ckpt-lint's setting `exclude` skips it.".to_owned()
        }
    }
}

/// As in `a, b, c and 30 more`.
pub fn some_files(paths: &[&Path], most: usize) -> String {
    let names: Vec<_> = paths.iter().take(most).map(|path| shown(path)).collect();
    match paths.len().saturating_sub(most) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

/// The errors of some files, each cause once. An error begins with the name of its file.
pub fn failures(errors: &[(PathBuf, Error)]) -> String {
    failure_lines(
        errors
            .iter()
            .map(|(path, error)| (path, error.message().clone())),
    )
}

/// The same from the errors' messages.
pub fn failure_lines<'a>(errors: impl Iterator<Item = (&'a PathBuf, Message)>) -> String {
    let mut causes: IndexMap<_, Vec<&Path>> = IndexMap::new();
    for (path, error) in errors {
        let error = flags::text(&error);
        let cause = error
            .strip_prefix(&format!("{}: ", shown(path)))
            .unwrap_or(&error);
        causes.entry(cause.to_owned()).or_default().push(path);
    }
    let mut text = String::new();
    for (cause, paths) in causes {
        let files = some_files(&paths, NAMED_FAILURES);
        text += &format!("{RED}error:{RED:#} {files}: {}\n", cause);
    }
    text
}

/// Messages that differ only in their numbers and paths have one cause.
pub fn outline(message: &str) -> String {
    let words = message
        .split(' ')
        .filter(|word| word.len() == 1 || !word.contains('/'));
    words
        .flat_map(str::chars)
        .filter(|character| !character.is_ascii_digit())
        .collect()
}
