//! The findings as SARIF 2.1.0.

use std::path::Path;

use serde::Serialize;

use super::render::{default_level, full_message};
use crate::jobs::{LintReport, LintedFile};
use ckpt_core::lint::{Finding, Rule};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// Declares the few of SARIF's objects that we write, under its own names.
macro_rules! objects {
    ($($item:item)*) => {$(
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

objects! {
    pub struct Log {
        #[serde(rename = "$schema")]
        schema: &'static str,
        version: &'static str,
        runs: [ToolRun; 1],
    }

    struct ToolRun { tool: Tool, invocations: [Invocation; 1], results: Vec<Alert> }
    struct Tool { driver: Driver }
    struct Driver { name: &'static str, version: &'static str, rules: Vec<Descriptor> }
    struct Invocation { execution_successful: bool }
    struct Message { text: String }
    struct Configuration { level: &'static str }

    struct Descriptor {
        id: &'static str,
        short_description: Message,
        full_description: Message,
        help: Message,
        default_configuration: Configuration,
    }

    struct Alert {
        rule_id: &'static str,
        rule_index: Option<usize>,
        level: &'static str,
        message: Message,
        locations: [Location; 1],
    }

    struct Location { physical_location: Physical, logical_locations: [Logical; 1] }
    struct Physical { artifact_location: Artifact, region: Region }
    struct Artifact { uri: String }
    struct Region { start_line: u32 }
    struct Logical { fully_qualified_name: String }
}

impl Log {
    pub fn new(run: &LintReport) -> Self {
        let rules = Rule::ALL.iter().copied().map(Descriptor::of).collect();
        let driver = Driver {
            name: "ckpt-lint",
            version: env!("CARGO_PKG_VERSION"),
            rules,
        };
        let tool_run = ToolRun {
            tool: Tool { driver },
            invocations: [Invocation {
                execution_successful: run.is_complete(),
            }],
            results: run
                .findings()
                .map(|(file, finding)| Alert::new(run, file, finding))
                .collect(),
        };
        Self {
            schema: SCHEMA,
            version: "2.1.0",
            runs: [tool_run],
        }
    }
}

impl Descriptor {
    fn of(rule: Rule) -> Self {
        Self {
            id: rule.id(),
            short_description: Message {
                text: rule.summary().to_owned(),
            },
            full_description: Message {
                text: rule.why().to_owned(),
            },
            help: Message {
                text: crate::cli::flags::fix(rule),
            },
            default_configuration: Configuration {
                level: default_level(rule),
            },
        }
    }
}

impl Alert {
    fn new(run: &LintReport, file: &LintedFile, finding: &Finding) -> Self {
        // GitHub's code scanning needs a line, even in a binary file.
        let physical_location = Physical {
            artifact_location: Artifact {
                uri: uri(&file.path),
            },
            region: Region { start_line: 1 },
        };
        let logical_locations = [Logical {
            fully_qualified_name: finding.key.clone(),
        }];
        Self {
            rule_id: finding.rule.id(),
            rule_index: Rule::ALL.iter().position(|rule| *rule == finding.rule),
            level: run.level(finding),
            message: Message {
                text: plain(&full_message(file, finding)),
            },
            locations: [Location {
                physical_location,
                logical_locations,
            }],
        }
    }
}

/// In a SARIF message brackets make a link and braces a placeholder.
fn plain(text: &str) -> String {
    text.replace('\\', r"\\")
        .replace('[', r"\[")
        .replace(']', r"\]")
        .replace('{', "{{")
        .replace('}', "}}")
}

fn uri(path: &Path) -> String {
    let bytes = path
        .strip_prefix(".")
        .unwrap_or(path)
        .as_os_str()
        .as_encoded_bytes();
    let escape = |&byte: &u8| match char::from(byte) {
        character if std::path::is_separator(character) => "/".to_owned(),
        character if character.is_ascii_alphanumeric() || "-._~".contains(character) => {
            character.to_string()
        }
        ':' if path.is_absolute() => ":".to_owned(),
        _ => format!("%{byte:02X}"),
    };
    let text: String = bytes.iter().map(escape).collect();
    if path.is_absolute() {
        format!("file:///{}", text.trim_start_matches('/'))
    } else {
        text
    }
}
