//! Findings as people and programs read them.

use std::path::Path;

use crate::{Finding, Outcome, printable, shell_word};
use serde_json::{Value, json};

/// The exit code for a file that was understood and rejected.
pub const REJECTED: u8 = 1;

pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// A path as one argument of a command, which cannot be taken for a flag.
pub fn argument(path: &Path) -> String {
    let text = path.to_string_lossy();
    shell_word(&if text.starts_with('-') { format!("./{text}") } else { text.into_owned() })
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn outcome(finding: &Finding) -> &'static str {
    match finding.outcome {
        Outcome::Mended => "mended",
        Outcome::Loss => "loss",
        Outcome::Refused => "refused",
        _ => "kept",
    }
}

pub fn as_json(finding: &Finding) -> Value {
    json!({ "rule": finding.rule.id(), "key": finding.key, "message": finding.message, "outcome": outcome(finding), "remedy": finding.remedy })
}

/// Findings that differ only in their key, as the first of them and all the keys.
pub fn grouped<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<(&'a Finding, String)> {
    let mut groups = indexmap::IndexMap::<_, (&Finding, Vec<&str>)>::new();
    for finding in findings {
        groups
            .entry((finding.rule, &finding.message, &finding.remedy, outcome(finding)))
            .or_insert((finding, Vec::new()))
            .1
            .push(&finding.key);
    }
    groups.into_values().map(|(first, keys)| (first, keys.join(", "))).collect()
}

/// The flags that settle all of these, each once and with a space in front.
pub fn remedies<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    let lines: indexmap::IndexSet<_> = findings.filter(|finding| !finding.remedy.is_empty()).map(Finding::remedy_line).collect();
    lines.iter().map(|line| format!(" {line}")).collect()
}
