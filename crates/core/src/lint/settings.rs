//! Each setting against its algorithm's table.

use super::{Finding, Rule};
use crate::Remedy;
use crate::model::domain::Domain;
use crate::model::settings::{
    CNN, COMBINED, HINDSIGHT, N_STEP_REPLAY, RECOVERED, REPLAY, Setting, Table, find, policy_tables,
};
use crate::model::{Checkpoint, Extractor, Map, Role, Value, keys};
use crate::text::shortened;

impl Checkpoint {
    /// Each setting that is outside its table.
    pub(super) fn wrong_settings(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        for setting in self.algorithm.tables().iter().copied().flatten() {
            if let Some(value) = self.attributes.get(setting.key) {
                found.extend(setting.check_value_of(setting.key, value));
            } else if self.schedules.contains(setting.key) {
                let message = format!(
                    "is a schedule, where SB3's own {} needs a number",
                    self.algorithm
                );
                found.push(Finding::kept(Rule::OddSetting, setting.key, message));
            } else if setting.is_needed && !self.is_refused(setting.key) {
                found.push(Finding::kept(
                    Rule::OddSetting,
                    setting.key,
                    "is missing, and SB3's `load` may need it",
                ));
            }
        }
        self.check_policy_kwargs(&mut found);
        if let Some((class, tables)) = self.buffer_tables() {
            let key = if self.algorithm.family().is_on_policy() {
                keys::ROLLOUT_BUFFER_KWARGS.name
            } else {
                keys::REPLAY_BUFFER_KWARGS.name
            };
            check_arguments(
                key,
                &arguments(self.attributes.get(key)),
                class,
                tables,
                &mut found,
            );
        }
        found
    }

    fn check_policy_kwargs(&self, found: &mut Vec<Finding>) {
        let Some(Role::Policy(family, default_extractor)) = self.policy_class.role() else {
            return;
        };
        let trunk = self.policy_class.is_of_networks().then_some(RECOVERED);
        let tables: Vec<_> = policy_tables(family).iter().copied().chain(trunk).collect();
        check_arguments(
            "policy_kwargs",
            &self.policy_kwargs,
            self.policy_class.name(),
            &tables,
            found,
        );
        let extractor = match self
            .policy_kwargs
            .get(keys::FEATURES_EXTRACTOR_CLASS.name)
            .and_then(Value::as_class)
        {
            Some(class) => class.role(),
            None if self.is_refused("policy_kwargs") => None,
            None => Some(Role::Extractor(default_extractor)),
        };
        let Some(Role::Extractor(extractor)) = extractor else {
            return;
        };
        let table = match extractor {
            Extractor::Flatten => &[],
            Extractor::Cnn => CNN,
            Extractor::Combined => COMBINED,
            Extractor::Recovered => RECOVERED,
        };
        let given = arguments(self.policy_kwargs.get(keys::FEATURES_EXTRACTOR_KWARGS.name));
        check_arguments(
            "policy_kwargs.features_extractor_kwargs",
            &given,
            extractor.class(),
            &[table],
            found,
        );
    }

    /// The buffer's class and its arguments, unless it is the user's.
    fn buffer_tables(&self) -> Option<(&str, &'static [Table])> {
        let class = self.buffer_class()?;
        let tables: &[Table] = match class {
            "HerReplayBuffer" => &[REPLAY, HINDSIGHT],
            "NStepReplayBuffer" => &[REPLAY, N_STEP_REPLAY],
            "ReplayBuffer" | "DictReplayBuffer" => &[REPLAY],
            _ => &[],
        };
        Some((class, tables))
    }
}

fn arguments(dict: Option<&Value>) -> Map<Value> {
    dict.cloned().and_then(Value::into_map).unwrap_or_default()
}

/// Python's constructors raise on a keyword that they do not have.
fn check_arguments(
    parent: &str,
    given: &Map<Value>,
    class: &str,
    tables: &[Table],
    found: &mut Vec<Finding>,
) {
    for (name, value) in given.iter() {
        let key = format!("{parent}.{name}");
        match find(tables, name) {
            Some(setting) => found.extend(setting.check_value_of(&key, value)),
            None => found.push(no_argument(&key, class)),
        }
    }
}

pub(super) fn no_argument(key: &str, class: &str) -> Finding {
    Finding::unfit(Rule::BadSetting, key, format!("is no argument of {class}"))
        .with(Remedy::drop(key))
}

pub(super) fn outside_domain(key: &str, value: &Value, domain: Domain) -> Finding {
    let message = format!(
        "is {}, and SB3 needs {}",
        shortened(&value.to_string(), 80),
        domain.describe()
    );
    Finding::unfit(Rule::BadSetting, key, message)
}

impl Setting {
    fn check_value_of(&self, key: &str, value: &Value) -> Option<Finding> {
        if !self.domain.contains(value) {
            let finding = outside_domain(key, value, self.domain);
            return Some(if self.is_needed {
                finding
            } else {
                finding.with(Remedy::drop(key))
            });
        }
        let number = value.as_scalar()?;
        let (side, bound) = if number < *self.usual.start() {
            ("below", self.usual.start())
        } else if number > *self.usual.end() {
            ("above", self.usual.end())
        } else {
            return None;
        };
        Some(Finding::kept(
            Rule::OddSetting,
            key,
            format!("is {value}, and training is unlikely to work {side} {bound}"),
        ))
    }
}
