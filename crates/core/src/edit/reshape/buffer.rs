//! Moves a replay buffer, where the result is what the new environment would have recorded.

use super::gather;
use super::gather::ZERO;
use super::list::{Sources, dropped};
use super::plan::{Plan, numbered};
use super::spaces::{Actions, Part};
use crate::error::Result;
use crate::model::{ReplayBuffer, Tensor, Transitions};

/// Why its transitions are not those of the new environment.
pub(super) fn obstacle(buffer: &ReplayBuffer, plan: &Plan) -> Result<Option<String>> {
    if buffer.class.is_users() {
        return Ok(Some(format!(
            "it is of your class {}, which may hold more for each feature",
            buffer.class
        )));
    }
    if plan.parts.iter().any(|part| part.sources.contains(&None)) {
        return Ok(Some("it has no record of the new features".to_owned()));
    }
    let goals = ["achieved_goal", "desired_goal"].map(|key| plan.part(Some(key)));
    if buffer.class.name() == "HerReplayBuffer" && goals.iter().any(Option::is_some) {
        let is_reordered = |[achieved, desired]: [&Part; 2]| {
            achieved.sources == desired.sources && achieved.sources.len() == achieved.old_len
        };
        if !goals[0]
            .zip(goals[1])
            .is_some_and(|both| is_reordered(both.into()))
        {
            return Ok(Some("its rewards are those of the old goals".to_owned()));
        }
    }
    let why = match &plan.actions {
        Some(Actions::Continuous(sources)) if sources.contains(&None) => {
            "it has no record of the new actions".to_owned()
        }
        Some(Actions::Continuous(sources))
            if Some(sources.len()) != plan.old_actions.flat_len() =>
        {
            "its transitions came about with the actions that are dropped".to_owned()
        }
        Some(Actions::Continuous(_)) if !plan.rebounded()?.is_empty() => {
            "its actions are scaled to the old bounds".to_owned()
        }
        Some(Actions::Discrete(groups)) => {
            let (&[count], [group]) = (
                &plan.old_actions.choices().unwrap_or_default()[..],
                &groups[..],
            ) else {
                return Ok(Some(
                    "no algorithm of SB3's replays such actions".to_owned(),
                ));
            };
            let saved = buffer.transitions()?;
            let mut taken = saved.actions.to_f64()?;
            taken.truncate(saved.rows() * saved.n_envs());
            let mut lost = dropped(&group.choices, count);
            lost.retain(|&choice| taken.contains(&(choice as f64)));
            if lost.is_empty() {
                return Ok(None);
            }
            format!(
                "it has transitions with the dropped {}",
                numbered("action", &lost)
            )
        }
        _ => return Ok(None),
    };
    Ok(Some(why))
}

pub(super) fn reshape(buffer: &mut ReplayBuffer, plan: &Plan) -> Result<()> {
    let mut saved = buffer.transitions()?;
    let Transitions {
        observations,
        next_observations,
        actions,
        ..
    } = &mut saved;
    for arrays in [observations, next_observations] {
        for (array, (key, _)) in arrays.iter_mut().zip(plan.observation_space.parts()) {
            if let Some(part) = plan.part(key) {
                *array = gather::along(array, 2, &part.sources, ZERO)?;
            }
        }
    }
    match &plan.actions {
        Some(Actions::Continuous(sources)) => *actions = gather::along(actions, 2, sources, ZERO)?,
        Some(Actions::Discrete(groups)) => *actions = renumbered(actions, &groups[0].choices)?,
        None => {}
    }
    buffer.set_spaces(plan.observation_space.clone(), plan.action_space.clone());
    buffer.set_transitions(saved)
}

fn renumbered(actions: &Tensor, choices: &Sources) -> Result<Tensor> {
    let places: std::collections::HashMap<_, _> = choices.iter().zip(0u32..).collect();
    // Only a row that was never written has none.
    let place = |old: f64| {
        places
            .get(&Some(old as usize))
            .map_or(0.0, |&place| place.into())
    };
    let values: Vec<_> = actions.to_f64()?.into_iter().map(place).collect();
    Tensor::from_f64_as(actions.dtype(), actions.shape(), &values)
}
