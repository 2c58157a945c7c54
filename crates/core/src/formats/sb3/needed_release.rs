//! What a model itself needs of SB3, which no way of writing it can spare.

use super::Standalone;
use super::{BUFFER, STATISTICS};
use crate::Remedy;
use crate::lint::{Finding, Rule};
use crate::model::{Checkpoint, DType, Release, Space, Statistics, Value, keys};

/// A thing, and the first minor release of SB3 2 that has it, with its Gymnasium.
type Need = (&'static str, u32);

fn newest(needs: impl Iterator<Item = Option<Need>>) -> Option<Need> {
    needs.flatten().max_by_key(|(_, minor)| *minor)
}

fn of_space(space: &Space) -> Option<Need> {
    match space {
        Space::Discrete { dtype, .. } if *dtype != DType::I64 => {
            Some(("the dtype of a Discrete space", 7))
        }
        Space::MultiDiscrete { start: Some(_), .. } => {
            Some(("the start of a MultiDiscrete space", 1))
        }
        Space::OneOf(spaces) => newest(
            spaces
                .iter()
                .map(of_space)
                .chain([Some(("a OneOf space", 4))]),
        ),
        Space::Dict(entries) => newest(entries.iter().map(|(_, space)| of_space(space))),
        Space::Tuple(spaces) => newest(spaces.iter().map(of_space)),
        Space::Sequence { item, .. } => of_space(item),
        Space::Graph { node, edge } => {
            newest(edge.iter().chain([node]).map(|space| of_space(space)))
        }
        _ => None,
    }
}

fn of_value(value: &Value) -> Option<Need> {
    let mut need = None;
    value.walk(&mut |value, _| {
        let own = match value {
            Value::Space(space) => of_space(space),
            Value::Class(class) | Value::Object(class, _)
                if !class.is_users() && class.name() == "NStepReplayBuffer" =>
            {
                Some(("NStepReplayBuffer", 7))
            }
            _ => None,
        };
        need = newest([need, own].into_iter());
    });
    need
}

fn of_statistics(statistics: &Statistics) -> Option<Need> {
    let spaces = [&statistics.observation_space, &statistics.action_space].map(of_space);
    newest(
        statistics
            .attributes
            .iter()
            .map(|(_, value)| of_value(value))
            .chain(spaces),
    )
}

fn finding(key: &str, what: &str, release: Release) -> Finding {
    Finding::kept(
        Rule::NewerFeature,
        key,
        format!("needs SB3 {release} or later, for {what}"),
    )
    .failing_before(release)
    .with(Remedy::OldestSb3(release))
}

/// The newest need comes last, so that its release wins when all remedies are applied in order.
fn findings(mut needs: Vec<(String, Option<Need>)>) -> Vec<Finding> {
    needs.sort_by_key(|(_, need)| need.map(|(_, minor)| minor));
    needs
        .into_iter()
        .filter_map(|(key, need)| need.map(|(what, minor)| finding(&key, what, Release::v2(minor))))
        .collect()
}

/// Each thing in the model that SB3 2.0 lacks.
pub(crate) fn newer_features(checkpoint: &Checkpoint) -> Vec<Finding> {
    let mut needs = vec![
        (
            "observation_space".to_owned(),
            of_space(&checkpoint.observation_space),
        ),
        (
            "action_space".to_owned(),
            of_space(&checkpoint.action_space),
        ),
        (
            STATISTICS.to_owned(),
            checkpoint.statistics.as_ref().and_then(of_statistics),
        ),
    ];
    needs.extend(
        checkpoint
            .values()
            .map(|(key, value)| (key, of_value(value))),
    );
    let mut add = |key: &str, need| needs.push((key.to_owned(), Some(need)));
    if checkpoint.algorithm.first_release() > Release::OLDEST {
        add(
            "policy_class",
            (
                checkpoint.algorithm.name(),
                checkpoint.algorithm.first_release().minor(),
            ),
        );
    }
    if checkpoint
        .attributes
        .get(keys::ROLLOUT_BUFFER_CLASS.name)
        .and_then(Value::as_class)
        .is_some_and(|class| class.is_users())
    {
        add(
            keys::ROLLOUT_BUFFER_CLASS.name,
            ("a rollout buffer of your own", 2),
        );
    }
    if checkpoint
        .policy_kwargs
        .get(keys::NET_ARCH.name)
        .is_some_and(Value::is_none)
    {
        add("policy_kwargs.net_arch", ("net_arch=None", 4));
    }
    if checkpoint.buffer_class() == Some("NStepReplayBuffer")
        && checkpoint
            .attributes
            .get(keys::REPLAY_BUFFER_CLASS.name)
            .is_none_or(Value::is_none)
    {
        add(keys::N_STEPS.name, ("n-step returns", 7));
    }
    findings(needs)
}

impl Standalone {
    pub fn newer_features(&self) -> Vec<Finding> {
        let (key, need) = match self {
            Self::Statistics(statistics) => (STATISTICS, of_statistics(statistics)),
            Self::Buffer(buffer) => (
                BUFFER,
                of_value(&Value::Object(
                    buffer.class.clone(),
                    Box::new(buffer.attributes.clone()),
                )),
            ),
        };
        findings(vec![(key.to_owned(), need)])
    }
}
