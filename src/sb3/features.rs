//! What a model itself needs of SB3, which no way of writing it can spare.

use crate::{Checkpoint, DType, Finding, Release, Rule, Space, Value};

fn space_needs(space: &Space) -> Option<(&'static str, u32)> {
    match space {
        Space::Discrete { dtype, .. } if *dtype != DType::I64 => Some(("the dtype of a Discrete space", 7)),
        Space::MultiDiscrete { start: Some(_), .. } => Some(("the start of a MultiDiscrete space", 1)),
        Space::OneOf(_) => Some(("a OneOf space", 4)),
        Space::Dict(entries) => entries.iter().filter_map(|(_, space)| space_needs(space)).max_by_key(|need| need.1),
        Space::Tuple(spaces) => spaces.iter().filter_map(space_needs).max_by_key(|need| need.1),
        _ => None,
    }
}

/// Each thing in the model that SB3 2.0 lacks.
pub(crate) fn newer_features(checkpoint: &Checkpoint) -> Vec<Finding> {
    let class = |key| checkpoint.attributes.get(key).and_then(Value::as_class);
    let newer = |need: Option<(&'static str, u32)>| need.map(|(what, minor)| (what, Release::v2(minor)));
    [
        ("policy_class", Some((checkpoint.algorithm.name(), checkpoint.algorithm.first_release()))),
        (
            "replay_buffer_class",
            newer(class("replay_buffer_class").filter(|class| class.name() == "NStepReplayBuffer").map(|_| ("NStepReplayBuffer", 7))),
        ),
        (
            "rollout_buffer_class",
            newer(class("rollout_buffer_class").filter(|class| class.is_users()).map(|_| ("a rollout buffer of your own", 2))),
        ),
        ("observation_space", newer(space_needs(&checkpoint.observation_space))),
        ("action_space", newer(space_needs(&checkpoint.action_space))),
    ]
    .into_iter()
    .filter_map(|(key, need)| {
        let (what, release) = need.filter(|(_, release)| *release > Release::OLDEST)?;
        Some(
            Finding::kept(Rule::NewerFeature, key, format!("needs SB3 {release} or later, for {what}"))
                .failing_before(release)
                .with("--sb3", release.to_string()),
        )
    })
    .collect()
}
