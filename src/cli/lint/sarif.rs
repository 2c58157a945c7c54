//! The findings as SARIF 2.1.0.

use std::path::Path;

use serde_json::{Value, json};

use super::check::{Checked, Run};
use super::render::{default_level, full_message};
use crate::lint::{Finding, Rule};

pub fn log(run: &Run) -> Value {
    let rule = |rule: &Rule| {
        json!({
            "id": rule.id(),
            "shortDescription": { "text": rule.summary() },
            "fullDescription": { "text": rule.why() },
            "help": { "text": rule.cure() },
            "defaultConfiguration": { "level": default_level(*rule) },
        })
    };
    let result = |(file, finding): (&Checked, &Finding)| {
        json!({
            "ruleId": finding.rule.id(),
            "ruleIndex": Rule::ALL.iter().position(|rule| *rule == finding.rule),
            "level": run.level(finding),
            "message": { "text": plain(&full_message(file, finding)) },
            "locations": [{
                // GitHub's code scanning needs a line, even in a binary file.
                "physicalLocation": { "artifactLocation": { "uri": uri(&file.path) }, "region": { "startLine": 1 } },
                "logicalLocations": [{ "fullyQualifiedName": finding.key }],
            }],
        })
    };
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "ckpt-lint", "version": env!("CARGO_PKG_VERSION"), "rules": Rule::ALL.iter().map(rule).collect::<Vec<_>>() } },
            "invocations": [{ "executionSuccessful": run.is_complete() }],
            "results": run.findings().map(result).collect::<Vec<_>>(),
        }],
    })
}

/// In a SARIF message brackets make a link and braces a placeholder.
fn plain(text: &str) -> String {
    text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}")
}

fn uri(path: &Path) -> String {
    let bytes = path.strip_prefix(".").unwrap_or(path).as_os_str().as_encoded_bytes();
    let escape = |&byte: &u8| match char::from(byte) {
        character if std::path::is_separator(character) => "/".to_owned(),
        character if character.is_ascii_alphanumeric() || "-._~".contains(character) => character.to_string(),
        ':' if path.is_absolute() => ":".to_owned(),
        _ => format!("%{byte:02X}"),
    };
    let text: String = bytes.iter().map(escape).collect();
    if path.is_absolute() { format!("file:///{}", text.trim_start_matches('/')) } else { text }
}
