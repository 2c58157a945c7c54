//! What one read of a file has found so far, and what the user has already settled.

use std::collections::HashSet;

use super::{Finding, Outcome, Rule};
use crate::api::ReadOptions;
use crate::base::limits::Budget;
use crate::base::text::is_within;
use crate::model::ClassName;

pub(crate) struct Reading<'a> {
    pub options: &'a ReadOptions,
    pub budget: &'a Budget,
    pub findings: Vec<Finding>,
    reported: HashSet<(Rule, String, String)>,
    /// Keys whose values are missing, because they were refused.
    pub refused: Vec<String>,
    /// Keys whose values are missing, and which `--set` or `--drop` settles.
    pub settled: Vec<String>,
    /// The keys of edits that were passed over, since the file has none such.
    pub absent: Vec<String>,
    /// Each `--allow` that was needed: the class, and what it became.
    pub allowed: Vec<(ClassName, ClassName)>,
}

impl<'a> Reading<'a> {
    pub fn new(options: &'a ReadOptions, budget: &'a Budget) -> Self {
        Self {
            options,
            budget,
            findings: Vec::new(),
            reported: HashSet::new(),
            refused: Vec::new(),
            settled: Vec::new(),
            absent: Vec::new(),
            allowed: Vec::new(),
        }
    }

    /// Whether `--set` or `--drop` replaces the value at `key`, or the one that it is derived from.
    pub fn is_edited(&self, key: &str) -> bool {
        let source = match key {
            "lr_schedule" => "learning_rate",
            "delta_std_schedule" => "delta_std",
            other => other,
        };
        self.options.edits.iter().any(|edit| is_within(key, &edit.key) || source == edit.key)
    }

    pub fn report(&mut self, finding: Finding) {
        if self.reported.insert((finding.rule, finding.key.clone(), finding.message.clone())) {
            self.findings.push(finding);
        }
    }

    /// Reports why the value at `key` cannot be taken. That stops a migration, unless the user has replaced it.
    pub fn refuse(&mut self, key: &str, mut finding: Finding) {
        let is_edited = self.is_edited(key);
        if is_edited {
            finding.outcome = Outcome::Loss;
            finding.message.push_str("; it stays behind");
            finding.remedy.clear();
        }
        self.report(finding);
        (if is_edited { &mut self.settled } else { &mut self.refused }).push(key.to_owned());
    }

    /// The name to keep for the class at `key`. A user's class that was not allowed is reported, and kept only to be shown.
    pub fn class(&mut self, key: &str, class: ClassName, is_embedded: bool) -> ClassName {
        if self.is_edited(key) && self.options.allowed_as(&class).is_none() {
            return class;
        }
        self.class_that_stays(key, class, is_embedded)
    }

    /// As [`class`](Self::class), for a class that no edit takes away.
    pub fn class_that_stays(&mut self, key: &str, class: ClassName, is_embedded: bool) -> ClassName {
        if let Some(new) = self.options.allowed_as(&class) {
            let entry = (class, new.clone());
            if !self.allowed.contains(&entry) {
                self.allowed.push(entry);
            }
            return new;
        }
        if class.is_users() {
            let how = match (is_embedded, class.module()) {
                (false, _) => "which loading would import".to_owned(),
                (true, module) => format!(
                    "and holds a copy of its code. Only the name can be kept: define the class in `{module}` where you load, \
                     or add `=module.{}` to the name if it lives elsewhere",
                    class.name()
                ),
            };
            self.report(
                Finding::refused(Rule::UserClass, key, format!("names the class {class}, {how}")).with("--allow", class.to_string()),
            );
            self.refused.push(format!("the class {class}"));
        }
        class
    }
}
