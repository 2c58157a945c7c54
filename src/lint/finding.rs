//! One thing that reading a file found.

use std::fmt;

use super::Rule;
use crate::Release;
use crate::text::{printable, shell_word, shortened};

/// How much a finding matters to a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    /// Worth knowing; the file may still be fine for you.
    Warning,
    /// The file holds or names code, is broken, or fails on an SB3 release that was asked for.
    Error,
}

/// What migration does about a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Mended, with nothing lost.
    Mended,
    /// Mended, with the loss that the message states.
    Loss,
    /// Carried over as it is.
    Kept,
    /// Migration stops until the user decides.
    Refused,
}

/// One thing that reading a file found. Its texts are safe to print.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// The rule that it falls under.
    pub rule: Rule,
    /// The `data` key, dotted where it is nested, or the archive member.
    pub key: String,
    /// What is there.
    pub message: String,
    /// What migration does about it.
    pub outcome: Outcome,
    /// Arguments for `ckpt-migrate` that settle it, unquoted, such as `["--drop", "sym"]`.
    pub remedy: Vec<String>,
    /// The key as the file spells it, which is what a flag must name.
    pub(crate) exact_key: String,
    fails_before: Option<Release>,
}

impl Finding {
    pub(crate) fn new(rule: Rule, outcome: Outcome, key: &str, message: impl AsRef<str>) -> Self {
        Self {
            rule,
            key: printable(&shortened(key, 200)),
            message: printable(&shortened(message.as_ref(), 1000)),
            outcome,
            remedy: Vec::new(),
            exact_key: key.to_owned(),
            fails_before: None,
        }
    }

    pub(crate) fn mended(rule: Rule, key: &str, message: impl AsRef<str>) -> Self {
        Self::new(rule, Outcome::Mended, key, message)
    }

    pub(crate) fn kept(rule: Rule, key: &str, message: impl AsRef<str>) -> Self {
        Self::new(rule, Outcome::Kept, key, message)
    }

    pub(crate) fn refused(rule: Rule, key: &str, message: impl AsRef<str>) -> Self {
        Self::new(rule, Outcome::Refused, key, message)
    }

    /// Something that current SB3 no longer loads, and that migration mends.
    pub(crate) fn outdated(key: &str, message: impl AsRef<str>) -> Self {
        Self::mended(Rule::Outdated, key, message).failing_before(Release::NONE)
    }

    pub(crate) fn with(mut self, flag: &str, argument: impl Into<String>) -> Self {
        let argument = argument.into();
        // An argument that starts with a dash would be read as a flag of its own.
        if argument.starts_with('-') {
            self.remedy.push(format!("{flag}={argument}"));
        } else {
            self.remedy.extend([flag.to_owned(), argument]);
        }
        self
    }

    pub(crate) fn into_refusal(self) -> Self {
        Self { outcome: Outcome::Refused, ..self }
    }

    pub(crate) fn failing_before(mut self, release: Release) -> Self {
        self.fails_before = Some(release);
        self
    }

    /// Whether this stops a migration.
    pub fn is_refusal(&self) -> bool {
        self.outcome == Outcome::Refused
    }

    /// The severity for a user whose oldest SB3 is `oldest`, if they named one.
    pub fn severity(&self, oldest: Option<Release>) -> Severity {
        match (oldest, self.fails_before) {
            (Some(oldest), Some(first_working)) if oldest < first_working => Severity::Error,
            _ => self.rule.severity(),
        }
    }

    /// [`remedy`](Self::remedy) quoted for a shell.
    pub fn remedy_line(&self) -> String {
        self.remedy.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.message)?;
        if self.remedy.is_empty() { Ok(()) } else { write!(f, " (use {})", self.remedy_line()) }
    }
}
