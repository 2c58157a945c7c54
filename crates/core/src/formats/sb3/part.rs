//! Works out the SB3 part of a checkpoint: what a plain `PPO.load` is given.

use std::collections::HashMap;

use super::encode_schedule::{Caller, Form, Forms};
use super::layout::Layout;
use super::{Parts, newer_features, untie};
use crate::Message;
use crate::Remedy;
use crate::error::{ErrorKind, Result};
use crate::lint::{Finding, Outcome, Rule, Severity};
use crate::model::parameters::online_name;
use crate::model::{
    Checkpoint, ClassName, Family, Map, Optimizer, ParameterGroup, Release, SCHEDULE_KEYS, Tensor,
    Value, keys, sb3_schedule_key,
};
use crate::schedule::Schedule;

pub(crate) struct Sb3Part {
    pub(super) parts: Parts,
    pub(super) forms: Forms,
    /// The positions in `policy.pth` of second names, each with that of the first.
    pub(super) aliases: HashMap<usize, usize>,
    /// The losses that concern only this part, and whatever keeps it from being written.
    pub findings: Vec<Finding>,
}

fn is_dqn(checkpoint: &Checkpoint) -> bool {
    matches!(checkpoint.algorithm.family(), Family::Dqn | Family::QrDqn)
}

fn only_portable(rule: Rule, key: &str, message: impl Into<Message>) -> Finding {
    Finding::refused(rule, key, message).with(Remedy::PortableFormat)
}

impl Sb3Part {
    /// The part for SB3 `oldest` and later, with a note for each schedule.
    pub fn new(checkpoint: &Checkpoint, oldest: Option<Release>) -> Result<Self> {
        // DQN's optimizer changed in 2.4. By default a file keeps the layout that it has.
        let saver = checkpoint.saver();
        let is_new_dqn = is_dqn(checkpoint) && saver.is_known() && !saver.is_before(2, 4);
        let usual = if is_new_dqn {
            Release::v2(4)
        } else {
            checkpoint.algorithm.first_release()
        };
        let mut part = Self::unchecked(checkpoint, oldest.unwrap_or(usual), Layout::Current);
        part.findings.extend(unchecked_classes(checkpoint));
        let too_new = newer_features(checkpoint)
            .into_iter()
            .filter(|finding| finding.severity(oldest) == Severity::Error);
        part.findings.extend(too_new.map(Finding::into_refusal));
        part.findings.extend(
            unbuildable(checkpoint)
                .into_iter()
                .map(Finding::into_refusal),
        );
        for (key, value) in part.parts.data.iter() {
            let mut schedules = Vec::new();
            value.walk(&mut |value, _| {
                schedules.extend(if let Value::Schedule(schedule) = value {
                    Some(schedule)
                } else {
                    None
                })
            });
            for schedule in schedules {
                part.findings
                    .extend(schedule_note(key, schedule, &part.forms)?);
            }
        }
        Ok(part)
    }

    pub(super) fn unchecked(checkpoint: &Checkpoint, release: Release, layout: Layout) -> Self {
        let (untied, finding) = untie::untied(checkpoint, layout).unzip();
        let mut findings: Vec<_> = finding.into_iter().collect();
        let checkpoint = untied.as_ref().unwrap_or(checkpoint);
        let data = checkpoint.data().into_iter().map(sb3_entry).collect();

        let mut states = Map::from_iter([
            ("pytorch_variables", state_dict(&checkpoint.variables)),
            ("policy", state_dict(&checkpoint.tensors)),
        ]);
        // Every SB3 2 loads the longer list of the releases before 2.4, which has the target
        // network too.
        let is_padded = release < Release::v2(4) && is_dqn(checkpoint);
        if is_padded && !checkpoint.saver().is_before(2, 4) {
            let message = "also lists the target network, as SB3 before 2.4 needs. Later \
                           releases then warn in `load` that the file is old, and their \
                           `set_parameters` rejects it";
            findings.push(
                Finding::changed(Rule::NewerFeature, "policy.optimizer", message)
                    .with(Remedy::OldestSb3(Release::v2(4))),
            );
        }
        for (name, optimizer) in checkpoint.optimizers.iter() {
            let joined = if layout == Layout::Current {
                joined_groups(checkpoint, name, optimizer, &mut findings)
            } else {
                None
            };
            states.insert(
                name,
                optimizer_state(
                    joined.as_ref().unwrap_or(optimizer),
                    is_padded && name == "policy.optimizer",
                ),
            );
        }
        states.extend(
            checkpoint
                .modules
                .iter()
                .map(|(name, tensors)| (name, state_dict(tensors))),
        );
        let parts = Parts {
            data,
            states,
            saved_by: checkpoint.saved_by.clone(),
        };
        Self {
            parts,
            forms: Forms::new(release),
            aliases: aliases(checkpoint),
            findings,
        }
    }

    /// A target network that equals its trained one then takes no room.
    pub fn share_targets(&mut self, checkpoint: &Checkpoint) {
        let tensors = &checkpoint.tensors;
        let positions: HashMap<_, _> = tensors.names().zip(0..).collect();
        for (name, tensor) in tensors {
            let online = online_name(name).filter(|online| tensors.get(online) == Some(tensor));
            if let Some(first) = online.map(|online| positions[online.as_str()]) {
                let first = self.aliases.get(&first).copied().unwrap_or(first);
                self.aliases.insert(positions[name], first);
            }
        }
    }
}

/// The arguments of a policy that today's SB3 cannot build, and that no migration can fix.
pub(crate) fn unbuildable(checkpoint: &Checkpoint) -> Vec<Finding> {
    let outdated = |key, message| {
        Finding::kept(Rule::Outdated, key, message)
            .failing_before(Release::NONE)
            .with(Remedy::PortableFormat)
    };
    let mut found = Vec::new();
    let given = |key| {
        checkpoint
            .policy_kwargs
            .get(key)
            .filter(|value| !value.is_none())
    };
    if given(keys::SDE_NET_ARCH.name).is_some() {
        found.push(outdated(
            "policy_kwargs.sde_net_arch",
            "gives gSDE layers of its own, which no SB3 2 can build",
        ));
    }
    let is_set = |value: Option<&Value>| value.and_then(Value::as_bool) == Some(true);
    if checkpoint.algorithm.family().is_on_policy()
        && is_set(given(keys::SQUASH_OUTPUT.name))
        && !is_set(checkpoint.attributes.get(keys::USE_SDE.name))
    {
        found.push(outdated(
            "policy_kwargs.squash_output",
            "is set without gSDE, which SB3 2.2 and later refuse",
        ));
    }
    found
}

fn sb3_entry((key, value): (String, Value)) -> (String, Value) {
    match value {
        // ARS calls what it loads, where the others wrap a number.
        Value::Schedule(schedule) if key == "delta_std" => {
            (sb3_schedule_key(&key).to_owned(), Value::Schedule(schedule))
        }
        Value::Schedule(schedule) if SCHEDULE_KEYS.contains(&key.as_str()) => (
            key,
            schedule
                .as_constant()
                .map_or(Value::Schedule(schedule), Value::Float),
        ),
        other => (key, other),
    }
}

fn aliases(checkpoint: &Checkpoint) -> HashMap<usize, usize> {
    let tensors = &checkpoint.tensors;
    let positions: HashMap<_, _> = tensors.names().zip(0..).collect();
    let twin = |(name, tensor)| {
        let original = checkpoint
            .original_of(name)
            .filter(|original| tensors.get(original) == Some(tensor))?;
        Some((positions[name], *positions.get(original.as_str())?))
    };
    tensors.iter().filter_map(twin).collect()
}

fn state_dict(tensors: &Map<Tensor>) -> Value {
    Value::dict(
        tensors
            .iter()
            .map(|(name, tensor)| (name, Value::Tensor(tensor.clone()))),
    )
}

fn optimizer_state(optimizer: &Optimizer, is_padded: bool) -> Value {
    let with_state = optimizer
        .parameters()
        .enumerate()
        .filter(|(_, parameter)| !parameter.state.is_empty());
    let state = with_state
        .map(|(id, parameter)| (id.into(), parameter.state.clone().into()))
        .collect();
    let mut ids = (0usize..).map(Value::from);
    let groups = optimizer.groups.iter().map(|group| {
        let count = group.parameters.len()
            * if is_padded && optimizer.groups.len() == 1 {
                2
            } else {
                1
            };
        let mut settings = group.settings.clone();
        settings.insert("params", Value::List(ids.by_ref().take(count).collect()));
        settings.into()
    });
    let standard = [
        ("state", Value::Dict(state)),
        ("param_groups", Value::List(groups.collect())),
    ];
    Value::dict(
        standard.into_iter().chain(
            optimizer
                .extras
                .iter()
                .map(|(key, value)| (key, value.clone())),
        ),
    )
}

/// What the SB3 part will do about each optimizer with several groups, for a file that is only read.
pub(crate) fn several_groups(checkpoint: &Checkpoint) -> Vec<Finding> {
    let mut found = Vec::new();
    for (key, optimizer) in checkpoint.optimizers.iter() {
        joined_groups(checkpoint, key, optimizer, &mut found);
    }
    // The portable part can hold any groups, so only the SB3 part refuses them.
    for finding in found.iter_mut().filter(|finding| finding.is_refusal()) {
        finding.outcome = Outcome::Kept;
    }
    found
}

/// SB3's own policies build one parameter group, and load no other number. `None` if nothing is to
/// be joined.
fn joined_groups(
    checkpoint: &Checkpoint,
    key: &str,
    optimizer: &Optimizer,
    findings: &mut Vec<Finding>,
) -> Option<Optimizer> {
    let is_built_by_sb3 =
        !checkpoint.policy_class.is_users() && !checkpoint.class_of_optimizer(key).is_users();
    let [first, others @ ..] = &optimizer.groups[..] else {
        return None;
    };
    if others.is_empty() || !is_built_by_sb3 || !checkpoint.needed_optimizers().contains(&key) {
        return None;
    }
    let count = optimizer.groups.len();
    // SB3 gives every group the same rate before each update.
    let is_alike = |group: &ParameterGroup| {
        first
            .settings
            .iter()
            .all(|(name, value)| name == "lr" || group.settings.get(name) == Some(value))
    };
    if !others.iter().all(is_alike) {
        let message = format!(
            "has {count} parameter groups with different settings, and SB3's own policy loads \
             only one"
        );
        findings
            .push(Finding::refused(Rule::OptimizerMismatch, key, message).with(Remedy::drop(key)));
        return None;
    }
    let message = format!(
        "has {count} parameter groups, which the SB3 part joins in their order, since SB3's own \
         policy has one. A subclass that makes several no longer loads it"
    );
    findings.push(Finding::changed(Rule::OptimizerMismatch, key, message).with(Remedy::drop(key)));
    let group = ParameterGroup {
        settings: first.settings.clone(),
        parameters: optimizer.parameters().cloned().collect(),
    };
    Some(Optimizer {
        groups: vec![group],
        extras: optimizer.extras.clone(),
    })
}

/// Says what was taken on trust, since only a user's class knows what fits.
fn unchecked_classes(checkpoint: &Checkpoint) -> Vec<Finding> {
    let mut found = Vec::new();
    if checkpoint.saver().is_before(2, 0) {
        note_users_class(
            &mut found,
            "policy_class",
            &checkpoint.policy_class,
            "the defaults of SB3 1 that it may rely on are not written out, and the weights are",
        );
    } else {
        note_users_class(
            &mut found,
            "policy_class",
            &checkpoint.policy_class,
            "its arguments, weights and optimizer state are",
        );
    }
    for (name, what) in [
        (
            keys::FEATURES_EXTRACTOR_CLASS.name,
            "its weights and their optimizer state are",
        ),
        (keys::ACTIVATION_FN.name, "any weights of its own are"),
        (keys::OPTIMIZER_CLASS.name, "its state is"),
    ] {
        if let Some(class) = checkpoint.policy_kwargs.get(name).and_then(Value::as_class) {
            note_users_class(&mut found, &format!("policy_kwargs.{name}"), class, what);
        }
    }
    for key in [
        keys::REPLAY_BUFFER_CLASS.name,
        keys::ROLLOUT_BUFFER_CLASS.name,
    ] {
        if let Some(class) = checkpoint.attributes.get(key).and_then(Value::as_class) {
            note_users_class(&mut found, key, class, "its arguments are");
        }
    }
    found
}

fn note_users_class(found: &mut Vec<Finding>, key: &str, class: &ClassName, what: &str) {
    if class.is_users() {
        found.push(Finding::kept(
            Rule::UncheckedClass,
            key,
            format!("is your {class}, so {what} copied without a check"),
        ));
    }
}

/// Says how the SB3 part holds a schedule that it cannot simply spell.
fn schedule_note(key: &str, schedule: &Schedule, forms: &Forms) -> Result<Option<Finding>> {
    let form = forms.of(schedule, Caller::of(key));
    let sampled = match form.as_deref() {
        Ok(Form::Table(sampled, _)) if schedule.as_constant().is_none() => sampled,
        Ok(Form::Class {
            is_whole: false, ..
        }) => {
            let message = "is one of SB3's own classes in the SB3 part, which is exact from \
                           progress 1 to 0 and differs below 0";
            return Ok(Some(Finding::new(
                Rule::ScheduleTable,
                Outcome::Loss,
                key,
                message,
            )));
        }
        Ok(_) => return Ok(None),
        Err(error) if error.kind() == ErrorKind::Io => return Err(error.clone()),
        Err(error) => {
            return Ok(Some(only_portable(
                Rule::ScheduleTable,
                key,
                format!("cannot be made a table for the SB3 part: {error}"),
            )));
        }
    };
    let is_exact = sampled.is_exact();
    let holds_from = sampled.holds_from;
    let mut message = format!(
        "is a table of {} knots in the SB3 part, ",
        sampled.table.knots().len()
    );
    message += if is_exact {
        "which is exact"
    } else {
        "sampled to within 1e-5 of its largest value"
    };
    if let Some(progress) = holds_from {
        message += &format!(
            "; from progress {progress:.3} on it has no real value, and the table holds the last \
             one"
        );
    } else if !sampled.has_tail {
        message += "; below progress -1 the table is flat";
    }
    Ok(Some(Finding::new(
        Rule::ScheduleTable,
        if is_exact && holds_from.is_none() {
            Outcome::Fixed
        } else {
            Outcome::Loss
        },
        key,
        message,
    )))
}
