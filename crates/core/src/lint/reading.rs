//! What one read of a file has found so far, and what the user has already settled.

use std::collections::HashSet;

use super::{Finding, Outcome, Rule};
use crate::limits::Budget;
use crate::model::{ClassName, keys};
use crate::text::is_within;
use crate::{Message, Remedy};

/// The classes of their own that the user allows: each as the file names it, and as it is to be
/// named.
#[derive(Clone, Debug, Default)]
pub struct Allowed(Vec<(ClassName, ClassName)>);

impl Allowed {
    pub fn add(&mut self, old: ClassName, new: ClassName) {
        self.0.push((old, new));
    }

    /// A class may be allowed under either of its names, so that the same options read what they
    /// wrote.
    pub fn name_for(&self, class: &ClassName) -> Option<ClassName> {
        let by_old_name = self.0.iter().rev().find(|(old, _)| old == class);
        let (_, new) = by_old_name.or_else(|| self.0.iter().find(|(_, new)| new == class))?;
        Some(new.clone())
    }

    /// The same classes under both their names, with none renamed.
    pub fn without_renaming(&self) -> Self {
        let names = self.0.iter().flat_map(|(old, new)| [old, new]);
        Self(names.map(|class| (class.clone(), class.clone())).collect())
    }
}

pub struct Reading<'a> {
    pub allowed: &'a Allowed,
    /// A pickle of the classes that the user has imported.
    pub imported: Option<&'a [u8]>,
    /// The keys that are set or dropped.
    pub edited: Vec<&'a str>,
    pub budget: &'a Budget,
    pub findings: Vec<Finding>,
    reported: HashSet<(Rule, String, Message)>,
    /// Keys whose values are missing, because they were refused.
    pub refused: Vec<String>,
    /// Keys whose values are missing, and which an edit replaces.
    pub settled: Vec<String>,
    /// The keys of edits that were passed over, since the file has none such.
    pub absent: Vec<String>,
    /// Each allowed class that the file names, with its new name.
    pub kept_classes: Vec<(ClassName, ClassName)>,
}

impl<'a> Reading<'a> {
    pub fn new(allowed: &'a Allowed, edited: Vec<&'a str>, budget: &'a Budget) -> Self {
        Self {
            allowed,
            imported: None,
            edited,
            budget,
            findings: Vec::new(),
            reported: HashSet::new(),
            refused: Vec::new(),
            settled: Vec::new(),
            absent: Vec::new(),
            kept_classes: Vec::new(),
        }
    }

    /// Whether an edit replaces the value at `key`, or the one that it is derived from.
    pub fn is_edited(&self, key: &str) -> bool {
        let source = match key {
            "lr_schedule" => keys::schedule::LEARNING_RATE,
            "delta_std_schedule" => "delta_std",
            other => other,
        };
        self.edited
            .iter()
            .any(|&edited| is_within(key, edited) || source == edited)
    }

    pub fn report(&mut self, finding: Finding) {
        if self
            .reported
            .insert((finding.rule, finding.key.clone(), finding.message.clone()))
        {
            self.findings.push(finding);
        }
    }

    /// Reports why the value at `key` cannot be taken. That stops a migration, unless the user has
    /// replaced it.
    pub fn refuse(&mut self, key: &str, mut finding: Finding) {
        let is_edited = self.is_edited(key);
        if is_edited {
            finding.outcome = Outcome::Loss;
            finding = finding.with_caveat("it is left out");
            finding.remedy.clear();
        }
        self.report(finding);
        (if is_edited {
            &mut self.settled
        } else {
            &mut self.refused
        })
        .push(key.to_owned());
    }

    /// Takes back what was found and refused at the keys that pass `test`, whose values have been replaced.
    pub(crate) fn withdraw(&mut self, test: impl Fn(&str) -> bool) {
        let is_withdrawn = |finding: &Finding| {
            test(&finding.exact_key)
                && matches!(
                    finding.rule,
                    Rule::UserClass | Rule::Bytecode | Rule::UnknownName | Rule::UnsupportedValue
                )
        };
        let (withdrawn, kept): (Vec<_>, Vec<_>) = std::mem::take(&mut self.findings)
            .into_iter()
            .partition(is_withdrawn);
        self.findings = kept;
        self.refused.retain(|key| !test(key));
        for remedy in withdrawn.iter().flat_map(|finding| &finding.remedy) {
            if let Remedy::Allow(class) = remedy
                && !self
                    .findings
                    .iter()
                    .any(|finding| finding.remedy.contains(remedy))
            {
                self.refused
                    .retain(|refused| *refused != format!("the class {class}"));
            }
        }
    }

    /// The name to keep for the class at `key`. A user's class that was not allowed is reported,
    /// and kept only to be shown.
    pub fn class(&mut self, key: &str, class: ClassName, is_embedded: bool) -> ClassName {
        if self.is_edited(key) && self.allowed.name_for(&class).is_none() {
            return class;
        }
        self.class_that_stays(key, class, is_embedded)
    }

    /// As [`class`](Self::class), for a class that no edit takes away.
    pub fn class_that_stays(
        &mut self,
        key: &str,
        class: ClassName,
        is_embedded: bool,
    ) -> ClassName {
        if let Some(new) = self.allowed.name_for(&class) {
            let entry = (class, new.clone());
            if !self.kept_classes.contains(&entry) {
                self.kept_classes.push(entry);
            }
            return new;
        }
        if class.is_users() {
            let how = if is_embedded {
                "and holds a copy of its code"
            } else {
                "which loading would import"
            };
            let message = format!("names the class {class}, {how}");
            let mut finding = Finding::refused(Rule::UserClass, key, message)
                .with(Remedy::Allow(class.to_string()));
            if is_embedded {
                finding.message = finding.message.then(format!(
                    ". Only the name can be kept: define the class in `{}` where you load, or add \
                     `=module.{}` to the name if it lives elsewhere",
                    class.module(),
                    class.name()
                ));
            }
            self.report(finding);
            self.refused.push(format!("the class {class}"));
        }
        class
    }
}
