//! The JSON that the programs print.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::findings;
use super::flags;
use ckpt_core::Error;
use ckpt_core::lint::Finding;

/// Fields are only ever added, so this stays.
pub const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct FindingRecord<'a> {
    rule: &'static str,
    key: &'a str,
    message: String,
    outcome: &'static str,
    remedy: Vec<String>,
}

impl<'a> From<&'a Finding> for FindingRecord<'a> {
    fn from(finding: &'a Finding) -> Self {
        Self {
            rule: finding.rule.id(),
            key: &finding.key,
            message: flags::text(&finding.message),
            outcome: findings::outcome(finding),
            remedy: flags::unquoted(&finding.remedy),
        }
    }
}

#[derive(Serialize)]
pub struct Failure<'a> {
    pub path: Cow<'a, str>,
    pub error: String,
}

pub fn failures(errors: &[(PathBuf, Error)]) -> Vec<Failure<'_>> {
    errors
        .iter()
        .map(|(file, error)| Failure {
            path: path(file),
            error: flags::text(error.message()),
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

/// A report of the library, with the version in front.
pub fn versioned<T: Serialize>(report: T) -> impl Serialize {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u32,
        #[serde(flatten)]
        report: T,
    }
    Versioned {
        version: VERSION,
        report,
    }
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
