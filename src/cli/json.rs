//! The JSON that the programs print.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::findings;
use crate::lint::Finding;

/// Fields are only ever added, so this stays.
pub const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct FindingRecord<'a> {
    rule: &'static str,
    key: &'a str,
    message: &'a str,
    outcome: &'static str,
    remedy: &'a [String],
}

impl<'a> From<&'a Finding> for FindingRecord<'a> {
    fn from(finding: &'a Finding) -> Self {
        Self {
            rule: finding.rule.id(),
            key: &finding.key,
            message: &finding.message,
            outcome: findings::outcome(finding),
            remedy: &finding.remedy,
        }
    }
}

#[derive(Serialize)]
pub struct Failure<'a> {
    path: Cow<'a, str>,
    error: &'a str,
}

pub fn failures(errors: &[(PathBuf, String)]) -> Vec<Failure<'_>> {
    errors
        .iter()
        .map(|(file, error)| Failure {
            path: path(file),
            error,
        })
        .collect()
}

pub fn path(path: &Path) -> Cow<'_, str> {
    path.to_string_lossy()
}

pub fn paths(paths: &[PathBuf]) -> Vec<Cow<'_, str>> {
    paths.iter().map(|path| path.to_string_lossy()).collect()
}

pub fn text(report: &impl Serialize) -> anyhow::Result<String> {
    Ok(escaped(&serde_json::to_string_pretty(report)?) + "\n")
}

/// On one line, and without its end.
pub fn line(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(escaped(&serde_json::to_string(value)?))
}

/// Nothing in the result can act on a terminal or a CI runner: serde escapes only the ASCII
/// controls.
fn escaped(json: &str) -> String {
    let mut text = String::new();
    for character in json.replace("##[", r"#\u0023[").chars() {
        if character.is_ascii() && character != '\x7f' {
            text.push(character);
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                text += &format!("\\u{unit:04x}");
            }
        }
    }
    text
}
