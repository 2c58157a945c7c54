//! One thing that reading a file found.

use std::fmt;

use super::{Rule, Severity};
use crate::error::{Error, ErrorKind};
use crate::model::Release;
use crate::text::{printable, shortened};
use crate::{Message, Remedy, message};

/// What migration does about a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Fixed, with nothing lost.
    Fixed,
    /// Fixed, with the loss that the message states.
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
    pub message: Message,
    /// What migration does about it.
    pub outcome: Outcome,
    /// The options that settle it.
    pub remedy: Vec<Remedy>,
    /// The key as the file spells it, which is what a remedy must name.
    pub(crate) exact_key: String,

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

    pub(crate) fn new(
        rule: Rule,
        outcome: Outcome,
        key: &str,
        message: impl Into<Message>,
    ) -> Self {
        Self {
            rule,
            key: printable(&shortened(key, 200)),
            message: message.into().shortened(1000),
            outcome,
            remedy: Vec::new(),
            exact_key: key.to_owned(),

            fails_before: None,
            matters_before: None,
            leaves_readable: false,
            hides_setting: false,
        }
    }

    pub(crate) fn fixed(rule: Rule, key: &str, message: impl Into<Message>) -> Self {
        Self::new(rule, Outcome::Fixed, key, message)
    }

    #[doc(hidden)]
    pub fn changed(rule: Rule, key: &str, message: impl Into<Message>) -> Self {
        Self::new(rule, Outcome::Loss, key, message)
    }

    #[doc(hidden)]
    pub fn kept(rule: Rule, key: &str, message: impl Into<Message>) -> Self {
        Self::new(rule, Outcome::Kept, key, message)
    }

    #[doc(hidden)]
    pub fn refused(rule: Rule, key: &str, message: impl Into<Message>) -> Self {
        Self::new(rule, Outcome::Refused, key, message)
    }

    /// Something on which SB3 would fail, though the checkpoint is whole. It opens, so that the
    /// agent can still act.
    pub(crate) fn unfit(rule: Rule, key: &str, message: impl Into<Message>) -> Self {
        Self {
            leaves_readable: true,
            ..Self::refused(rule, key, message)
        }
    }

    /// Something that current SB3 no longer loads, and that migration fixes.
    pub(crate) fn outdated(key: &str, message: impl Into<Message>) -> Self {
        Self::fixed(Rule::Outdated, key, message).failing_before(Release::NONE)
    }

    #[doc(hidden)]
    pub fn with(mut self, remedy: Remedy) -> Self {
        self.remedy.push(remedy);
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
    pub(crate) fn with_caveat(mut self, caveat: impl Into<Message>) -> Self {
        self.message = message![self.message, "; ", caveat];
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

    /// The key, the message and the remedies, as one sentence.
    pub fn in_full(&self) -> Message {
        let mut whole = message![format!("{}: ", self.key), self.message.clone()];
        for (position, remedy) in self.remedy.iter().enumerate() {
            whole = message![
                whole,
                if position == 0 { " (use " } else { " and " },
                remedy.clone()
            ];
        }
        whole.then(if self.remedy.is_empty() { "" } else { ")" })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.in_full().fmt(f)
    }
}

impl Error {
    /// The findings that caused this error, if any did.
    pub fn findings(&self) -> &[Finding] {
        self.attachment::<Vec<Finding>>().map_or(&[], Vec::as_slice)
    }

    #[doc(hidden)]
    pub fn from_findings(kind: ErrorKind, findings: Vec<Finding>) -> Self {
        let causes = findings
            .iter()
            .map(Finding::in_full)
            .reduce(|all, cause| message![all, "; ", cause]);
        Self::new(kind, causes.unwrap_or_default()).with_attachment(findings)
    }
}
