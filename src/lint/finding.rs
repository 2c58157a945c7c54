//! One thing that reading a file found.

use std::fmt;
use std::path::{Path, PathBuf};

use super::{Rule, Severity};
use crate::base::shell::{shell_path, shell_word};
use crate::base::text::{printable, shortened};
use crate::base::{Error, ErrorKind};
use crate::model::Release;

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
    remedy_path: Option<PathBuf>,
    fails_before: Option<Release>,
    /// From this release on it does not matter.
    matters_before: Option<Release>,
    /// A refusal that only keeps the checkpoint from being written.
    pub(crate) leaves_readable: bool,
    /// It keeps a setting from being checked, so it is an error under any rule.
    pub(crate) hides_setting: bool,
}

impl Finding {
    /// Whether it refuses a class of the user's that is part of the policy.
    pub(crate) fn is_users_network(&self) -> bool {
        let is_of_policy = self.key == "policy_class" || self.key.starts_with("policy_kwargs.");
        self.is_refusal()
            && self.rule == Rule::UserClass
            && is_of_policy
            && self.key != "policy_kwargs.optimizer_class"
    }

    pub(crate) fn new(rule: Rule, outcome: Outcome, key: &str, message: impl AsRef<str>) -> Self {
        Self {
            rule,
            key: printable(&shortened(key, 200)),
            message: printable(&shortened(message.as_ref(), 1000)),
            outcome,
            remedy: Vec::new(),
            exact_key: key.to_owned(),
            remedy_path: None,
            fails_before: None,
            matters_before: None,
            leaves_readable: false,
            hides_setting: false,
        }
    }

    pub(crate) fn mended(rule: Rule, key: &str, message: impl AsRef<str>) -> Self {
        Self::new(rule, Outcome::Mended, key, message)
    }

    pub(crate) fn changed(rule: Rule, key: &str, message: impl AsRef<str>) -> Self {
        Self::new(rule, Outcome::Loss, key, message)
    }

    pub(crate) fn kept(rule: Rule, key: &str, message: impl AsRef<str>) -> Self {
        Self::new(rule, Outcome::Kept, key, message)
    }

    pub(crate) fn refused(rule: Rule, key: &str, message: impl AsRef<str>) -> Self {
        Self::new(rule, Outcome::Refused, key, message)
    }

    /// Something on which SB3 would fail, though the checkpoint is whole. It opens, so that the
    /// agent can still act.
    pub(crate) fn unfit(rule: Rule, key: &str, message: impl AsRef<str>) -> Self {
        Self {
            leaves_readable: true,
            ..Self::refused(rule, key, message)
        }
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

    /// The remedy keeps the path as it is, which need not be UTF-8.
    pub(crate) fn with_path(mut self, flag: &str, path: &Path) -> Self {
        self.remedy
            .extend([flag.to_owned(), path.to_string_lossy().into_owned()]);
        self.remedy_path = Some(path.to_owned());
        self
    }

    pub(crate) fn into_refusal(self) -> Self {
        Self {
            outcome: Outcome::Refused,
            ..self
        }
    }

    pub(crate) fn failing_before(mut self, release: Release) -> Self {
        self.fails_before = Some(release);
        self.mattering_before(release)
    }

    pub(crate) fn mattering_before(mut self, release: Release) -> Self {
        self.matters_before = Some(release);
        self
    }

    /// Adds to the message that the remedy holds a value which is not the file's.
    pub(crate) fn with_caveat(mut self, caveat: &str) -> Self {
        self.message = format!("{}; {}", self.message, printable(caveat));
        self
    }

    /// Whether this stops a migration.
    pub fn is_refusal(&self) -> bool {
        self.outcome == Outcome::Refused
    }

    /// The severity for a user whose oldest SB3 is `oldest`, if they named one. What fails to load in
    /// the newest release is an error for everyone.
    pub fn severity(&self, oldest: Option<Release>) -> Severity {
        if self.hides_setting || self.fails_before == Some(Release::NONE) {
            return Severity::Error;
        }
        let Some(oldest) = oldest else {
            return self.rule.severity();
        };
        if self
            .fails_before
            .is_some_and(|first_working| oldest < first_working)
        {
            Severity::Error
        } else if self
            .matters_before
            .is_some_and(|first_unaffected| oldest >= first_unaffected)
        {
            Severity::Note
        } else {
            self.rule.severity()
        }
    }

    /// [`remedy`](Self::remedy) quoted for a shell.
    pub fn remedy_line(&self) -> String {
        let mut words: Vec<_> = self.remedy.iter().map(|word| shell_word(word)).collect();
        if let (Some(last), Some(path)) = (words.last_mut(), &self.remedy_path) {
            *last = shell_path(path);
        }
        words.join(" ")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.message)?;
        if self.remedy.is_empty() {
            Ok(())
        } else {
            write!(f, " (use {})", self.remedy_line())
        }
    }
}

impl Error {
    /// The findings that caused this error, if any did.
    pub fn findings(&self) -> &[Finding] {
        self.attachment::<Vec<Finding>>().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn from_findings(kind: ErrorKind, findings: Vec<Finding>) -> Self {
        let causes: Vec<_> = findings.iter().map(Finding::to_string).collect();
        Self::new(kind, causes.join("; ")).with_attachment(findings)
    }
}
