//! What must follow an edit, because SB3 saves it too and would load the old value over the new.

use super::Edit;
use crate::lint::{Finding, Rule};
use crate::model::domain::Entropy;
use crate::model::{Algorithm, Checkpoint, Map, Tensor, Value, keys};
use crate::text::is_within;

pub(super) fn follow_edits(checkpoint: &mut Checkpoint, edits: &[Edit]) -> Vec<Finding> {
    let touches = |key: &str| {
        edits
            .iter()
            .any(|edit| is_within(key, &edit.key) || is_within(&edit.key, key))
    };
    let mut found = Vec::new();
    if touches(keys::ENT_COEF.name) {
        found.extend(entropy_variable(checkpoint));
    }
    if touches(keys::TARGET_ENTROPY.name) {
        found.extend(target_entropy(checkpoint));
    }
    if touches(keys::N_DELTA.name) && checkpoint.algorithm == Algorithm::Ars {
        population(checkpoint, &touches, &mut found);
    }
    for key in [keys::GAMMA.name, keys::N_STEPS.name] {
        if touches(key) && !touches(keys::REPLAY_BUFFER_KWARGS.name) {
            found.extend(n_step_buffer(checkpoint, key));
        }
    }
    let arguments = checkpoint.optimizer_arguments();
    let edited = arguments
        .into_iter()
        .filter(|(name, _)| touches(&format!("policy_kwargs.optimizer_kwargs.{name}")))
        .collect();
    optimizer_settings(checkpoint, &edited);
    found
}

fn follows(key: &str, value: &Value, cause: &str) -> Finding {
    Finding::changed(
        Rule::FollowsEdit,
        key,
        format!("becomes {value}, to go with {cause}"),
    )
}

/// SAC keeps the coefficient that it uses as a tensor, under one of two names.
fn entropy_variable(checkpoint: &mut Checkpoint) -> Option<Finding> {
    let (name, other, shape, value): (_, _, &[usize], _) = match checkpoint.entropy()? {
        Entropy::Fixed(value) => ("ent_coef_tensor", "log_ent_coef", &[], value),
        Entropy::Learned { .. } if checkpoint.variables.contains("log_ent_coef") => return None,
        Entropy::Learned { first } => ("log_ent_coef", "ent_coef_tensor", &[1], first.ln()),
    };
    let tensor = Tensor::from_f32(shape, &[value as f32]).ok()?;
    checkpoint.variables.remove(other);
    if checkpoint.variables.insert(name, tensor.clone()) == Some(tensor) {
        return None;
    }
    Some(follows(name, &value.into(), keys::ENT_COEF.name))
}

/// SB3 works `auto` out from an environment, which `load` may not have.
fn target_entropy(checkpoint: &mut Checkpoint) -> Option<Finding> {
    checkpoint.entropy()?;
    if checkpoint
        .attributes
        .get(keys::TARGET_ENTROPY.name)
        .is_some_and(|value| value.as_str() != Some("auto"))
    {
        return None;
    }
    let value = Value::Float(-(checkpoint.action_space.flat_len()? as f64));
    checkpoint
        .attributes
        .insert(keys::TARGET_ENTROPY.name, value.clone());
    Some(follows(
        keys::TARGET_ENTROPY.name,
        &value,
        "the action space",
    ))
}

/// ARS's constructor derives both from `n_delta`.
fn population(
    checkpoint: &mut Checkpoint,
    touches: &dyn Fn(&str) -> bool,
    found: &mut Vec<Finding>,
) {
    let count = |key| checkpoint.attributes.get(key).and_then(Value::as_usize);
    let Some(directions) = count(keys::N_DELTA.name).filter(|&directions| directions > 0) else {
        return;
    };
    let top = count(keys::N_TOP.name).map_or(directions, |top| top.min(directions));
    for (key, value) in [
        (
            keys::POP_SIZE.name,
            Value::from(directions.saturating_mul(2)),
        ),
        (keys::N_TOP.name, top.into()),
    ] {
        if !touches(key)
            && checkpoint.attributes.insert(key, value.clone()).as_ref() != Some(&value)
        {
            found.push(follows(key, &value, keys::N_DELTA.name));
        }
    }
}

/// SB3 copies `gamma` and `n_steps` into the arguments of an n-step buffer only when it first makes
/// one.
fn n_step_buffer(checkpoint: &mut Checkpoint, key: &str) -> Option<Finding> {
    if checkpoint.buffer_class()? != "NStepReplayBuffer" {
        return None;
    }
    let value = checkpoint.attributes.get(key)?.clone();
    let mut arguments = checkpoint
        .attributes
        .get(keys::REPLAY_BUFFER_KWARGS.name)?
        .clone()
        .into_map()?;
    if *arguments.get(key)? == value {
        return None;
    }
    arguments.insert(key, value.clone());
    checkpoint
        .attributes
        .insert(keys::REPLAY_BUFFER_KWARGS.name, arguments.into());
    Some(follows(&format!("replay_buffer_kwargs.{key}"), &value, key))
}

/// torch loads the saved groups over the arguments that the optimizer was made with.
fn optimizer_settings(checkpoint: &mut Checkpoint, edited: &Map<Value>) {
    for key in checkpoint.algorithm.optimizers() {
        if !checkpoint.is_state_of_its_class(key) {
            continue;
        }
        for group in checkpoint
            .optimizers
            .get_mut(key)
            .into_iter()
            .flat_map(|optimizer| &mut optimizer.groups)
        {
            group
                .settings
                .extend(edited.iter().map(|(name, value)| (name, value.clone())));
        }
    }
}
