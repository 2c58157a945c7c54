//! Works out the SB3 view of a checkpoint: what a plain `PPO.load` is given.

use std::collections::HashMap;

use super::encode::Form;
use super::{Parts, newer_features, untie};
use crate::checkpoint::{SCHEDULE_KEYS, sb3_schedule_key};
use crate::names::Family;
use crate::schedule::{Sampled, SamplingBudget};
use crate::{Checkpoint, ErrorKind, Finding, Map, Optimizer, Outcome, Release, Result, Rule, Schedule, Severity, Tensor, Value};

pub(crate) struct View {
    pub(super) parts: Parts,
    pub(super) release: Release,
    /// The positions in `policy.pth` of second names, each with that of the first.
    pub(super) twins: HashMap<usize, usize>,
    /// The losses that concern only the view, and whatever keeps it from being written.
    pub findings: Vec<Finding>,
}

fn only_portable(rule: Rule, key: &str, message: impl AsRef<str>) -> Finding {
    Finding::refused(rule, key, message).with("--format", "portable")
}

impl View {
    /// The view for SB3 `oldest` and later, with a note for each schedule.
    pub fn new(checkpoint: &Checkpoint, oldest: Option<Release>) -> Result<Self> {
        let mut view = Self::unchecked(checkpoint, oldest.unwrap_or(checkpoint.algorithm.first_release()));
        let too_new = newer_features(checkpoint).into_iter().filter(|finding| finding.severity(oldest) == Severity::Error);
        view.findings.extend(too_new.map(Finding::into_refusal));
        let given = |key| checkpoint.policy_kwargs.get(key).filter(|value| !value.is_none());
        if given("sde_net_arch").is_some() {
            view.findings.push(only_portable(
                Rule::Outdated,
                "policy_kwargs.sde_net_arch",
                "gives gSDE layers of its own, which no SB3 2 can build",
            ));
        }
        let is_set = |value: Option<&Value>| value.and_then(Value::as_bool) == Some(true);
        if checkpoint.algorithm.family().is_on_policy() && is_set(given("squash_output")) && !is_set(checkpoint.attributes.get("use_sde")) {
            view.findings.push(only_portable(
                Rule::Outdated,
                "policy_kwargs.squash_output",
                "is set without gSDE, which SB3 2.2 and later refuse",
            ));
        }
        let budget = SamplingBudget::new();
        for (key, value) in view.parts.data.iter() {
            let mut schedules = Vec::new();
            value.walk(&mut |value, _| schedules.extend(if let Value::Schedule(schedule) = value { Some(schedule) } else { None }));
            for schedule in schedules {
                view.findings.extend(schedule_note(key, schedule, view.release, &budget)?);
            }
        }
        Ok(view)
    }

    pub(super) fn unchecked(checkpoint: &Checkpoint, release: Release) -> Self {
        let (untied, finding) = untie::untied(checkpoint).unzip();
        let checkpoint = untied.as_ref().unwrap_or(checkpoint);
        let entry = |(key, value): (String, Value)| match value {
            // ARS calls what it loads, where the others wrap a number.
            Value::Schedule(schedule) if key == "delta_std" => (sb3_schedule_key(&key).to_owned(), Value::Schedule(schedule)),
            Value::Schedule(schedule) if SCHEDULE_KEYS.contains(&key.as_str()) => {
                (key, schedule.as_constant().map_or(Value::Schedule(schedule), Value::Float))
            }
            other => (key, other),
        };
        let data = checkpoint.data().into_entries().map(entry).collect();

        let mut states =
            Map::from_iter([("pytorch_variables", state_dict(&checkpoint.variables)), ("policy", state_dict(&checkpoint.tensors))]);
        // Every SB3 2 loads the longer list of the releases before 2.4, which has the target network too.
        let is_padded = release < Release::v2(4) && matches!(checkpoint.algorithm.family(), Family::Dqn | Family::QrDqn);
        states.extend(
            checkpoint
                .optimizers
                .iter()
                .map(|(name, optimizer)| (name, optimizer_state(optimizer, is_padded && name == "policy.optimizer"))),
        );
        states.extend(checkpoint.modules.iter().map(|(name, tensors)| (name, state_dict(tensors))));
        let parts = Parts { data, states, saved_by: checkpoint.saved_by.clone() };
        Self { parts, release, twins: twins(checkpoint), findings: finding.into_iter().collect() }
    }
}

fn twins(checkpoint: &Checkpoint) -> HashMap<usize, usize> {
    let tensors = &checkpoint.tensors;
    let positions: HashMap<_, _> = tensors.names().zip(0..).collect();
    let twin = |(name, tensor)| {
        let original = checkpoint.original_of(name).filter(|original| tensors.get(original) == Some(tensor))?;
        Some((positions[name], *positions.get(original.as_str())?))
    };
    tensors.iter().filter_map(twin).collect()
}

fn state_dict(tensors: &Map<Tensor>) -> Value {
    Value::dict(tensors.iter().map(|(name, tensor)| (name, Value::Tensor(tensor.clone()))))
}

fn optimizer_state(optimizer: &Optimizer, is_padded: bool) -> Value {
    let with_state = optimizer.parameters().enumerate().filter(|(_, parameter)| !parameter.state.is_empty());
    let state = with_state.map(|(id, parameter)| (id.into(), parameter.state.clone().into())).collect();
    let mut ids = (0usize..).map(Value::from);
    let groups = optimizer.groups.iter().map(|group| {
        let count = group.parameters.len() * if is_padded && optimizer.groups.len() == 1 { 2 } else { 1 };
        let mut settings = group.settings.clone();
        settings.insert("params", Value::List(ids.by_ref().take(count).collect()));
        settings.into()
    });
    Value::dict([("state", Value::Dict(state)), ("param_groups", Value::List(groups.collect()))])
}

/// Says how the view holds a schedule that it cannot simply spell.
fn schedule_note(key: &str, schedule: &Schedule, release: Release, budget: &SamplingBudget) -> Result<Option<Finding>> {
    let Sampled { table, is_exact, holds_from, has_tail } = match Form::of(schedule, release, budget) {
        Ok(Form::Table(sampled)) if schedule.as_constant().is_none() => sampled,
        Ok(_) => return Ok(None),
        Err(error) if error.kind() == ErrorKind::Io => return Err(error),
        Err(error) => return Ok(Some(only_portable(Rule::ViewTable, key, format!("cannot be made a table for the SB3 view: {error}")))),
    };
    let mut message = format!("is a table of {} knots in the SB3 view, ", table.knots().len());
    message += if is_exact { "which is exact" } else { "sampled to within 1e-5 of its largest value" };
    if let Some(progress) = holds_from {
        message += &format!("; from progress {progress:.3} on it has no real value, and the table holds the last one");
    } else if !has_tail {
        message += "; below progress -1 the table is flat";
    }
    Ok(Some(Finding::new(Rule::ViewTable, if is_exact && holds_from.is_none() { Outcome::Mended } else { Outcome::Loss }, key, message)))
}
