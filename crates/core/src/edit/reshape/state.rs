//! Moves what lies outside the networks: statistics, the last observations, noise and entropy.

use super::gather;
use super::gather::{Fill, ZERO};
use super::plan::Plan;
use crate::error::{Error, Result};
use crate::lint::{Finding, Rule};
use crate::model::{Algorithm, Checkpoint, Space, Statistics, Value, keys};

pub(super) fn statistics(statistics: &mut Statistics, plan: &Plan) -> Result<()> {
    if let Some(class) = &statistics.class {
        return Err(Error::unsupported(format!(
            "the statistics are those of {class}, which may depend on the features"
        )));
    }
    let is_single = statistics.observations.len() == 1;
    for moments in &mut statistics.observations {
        let Some(part) = plan.part(moments.key.as_deref()) else {
            continue;
        };
        if let Some(bounds) = statistics
            .clip_obs_by_element
            .as_mut()
            .filter(|bounds| bounds.len() > 1)
        {
            if !is_single {
                return Err(Error::unsupported(
                    "the array clip_obs is shared by several keys of the observation",
                ));
            }
            let fill = Fill::Number(statistics.clip_obs);
            *bounds = gather::along(bounds, bounds.shape().len() - 1, &part.sources, fill)?;
            statistics.clip_obs = bounds
                .to_f64()?
                .into_iter()
                .fold(f64::NEG_INFINITY, f64::max);
        }
        moments.mean = gather::numbers(&moments.mean, &part.sources, ZERO);
        moments.var = gather::numbers(&moments.var, &part.sources, Fill::Number(1.0));
        moments.shape = vec![part.sources.len()];
    }
    if let Some(last) = statistics.attributes.get_mut("old_obs") {
        observation(last, plan)?;
    }
    if plan.actions.is_some() {
        statistics.action_space = plan.action_space.clone();
    }
    if let (Space::Dict(own), Space::Dict(new)) =
        (&mut statistics.observation_space, &plan.observation_space)
    {
        // Its images may be channel-last.
        for key in plan.parts.iter().filter_map(|part| part.key.as_deref()) {
            own.extend(new.get(key).map(|part| (key, part.clone())));
        }
    } else if statistics.observation_space.shape() == plan.observation_space.shape()
        || !plan.parts.is_empty()
    {
        statistics.observation_space = plan.observation_space.clone();
    }
    Ok(())
}

/// Proves that the statistics are of the very features that the lists count.
pub(super) fn check_statistics(statistics: &Statistics, plan: &Plan) -> Result<()> {
    let own = statistics.observation_space.parts();
    for part in &plan.parts {
        let key = part.key.as_deref();
        let space_fits = own
            .iter()
            .any(|(name, space)| *name == key && space.shape() == Some(&[part.old_len]));
        let mut moments = statistics
            .observations
            .iter()
            .filter(|moments| moments.key.as_deref() == key);
        if !space_fits || moments.any(|moments| moments.shape != [part.old_len]) {
            return Err(Error::unsupported(format!(
                "the statistics are of {}, not of the {} features that the agent sees, as with stacked frames or the HER of SB3 before 1.1",
                statistics.observation_space, part.old_len
            )));
        }
    }
    Ok(())
}

/// One observation for each environment. A new feature is 0.
fn observation(value: &mut Value, plan: &Plan) -> Result<()> {
    let Value::Dict(entries) = value else {
        return plan.part(None).map_or(Ok(()), |part| {
            gather::in_value(value, part.old_len, &part.sources, ZERO)
        });
    };
    for (key, entry) in entries {
        if let Some(part) = plan.part(key.as_str()) {
            gather::in_value(entry, part.old_len, &part.sources, ZERO)?;
        }
    }
    Ok(())
}

/// The networks are the new ones already.
pub(super) fn attributes(checkpoint: &mut Checkpoint, plan: &Plan) -> Result<()> {
    for key in [keys::LAST_OBS.name, keys::LAST_ORIGINAL_OBS.name] {
        if let Some(last) = checkpoint.attributes.get_mut(key) {
            observation(last, plan)?;
        }
    }
    if checkpoint.algorithm == Algorithm::Ars {
        // SB3 makes both anew from the policy.
        checkpoint.attributes.remove("weights");
        let count: usize = checkpoint
            .tensors
            .iter()
            .map(|(_, tensor)| tensor.len())
            .sum();
        if let Some(saved) = checkpoint.attributes.get_mut("n_params") {
            *saved = count.into();
        }
    }
    Ok(())
}

pub(super) fn action_noise(checkpoint: &mut Checkpoint, plan: &Plan) -> Result<()> {
    let noise = checkpoint.attributes.get_mut(keys::ACTION_NOISE.name);
    if let (Some(Value::Object(_, fields)), Some((old_len, sources))) = (noise, plan.continuous()) {
        for (name, field) in fields.iter_mut() {
            let fill = if matches!(name, "_sigma" | "_theta") {
                Fill::Mean
            } else {
                ZERO
            };
            gather::in_value(field, old_len, sources, fill)?;
        }
    }
    Ok(())
}

/// It stays the same for each action, as SB3's `auto` does.
pub(super) fn target_entropy(checkpoint: &mut Checkpoint, plan: &Plan) -> Option<Finding> {
    let (old_len, sources) = plan
        .continuous()
        .filter(|(old_len, sources)| *old_len != sources.len())?;
    let old = checkpoint.attributes.setting(keys::TARGET_ENTROPY)?;
    let new = Value::Float(old * sources.len() as f64 / old_len as f64);
    let message = format!("becomes {new}, to go with the number of actions");
    checkpoint.attributes.insert(keys::TARGET_ENTROPY.name, new);
    Some(Finding::changed(
        Rule::FollowsEdit,
        keys::TARGET_ENTROPY.name,
        message,
    ))
}
