//! Reshapes each kind of file, and reports what that means for the agent.

use super::list::{Reshape, dropped};
use super::plan::{Plan, changes, numbered};
use super::spaces::Actions;
use super::{buffer, network, state};
use crate::edit::Edit;
use crate::error::{Error, Result};
use crate::lint::{Finding, Reading, Rule};
use crate::lowering::blueprint::{Blueprint, Head};
use crate::model::{Algorithm, Checkpoint, ReplayBuffer, Statistics, keys};
use crate::{Remedy, message};

/// `edits` are those that the reshape [awaits](Reshape::awaits).
pub(crate) fn reshape_checkpoint(
    checkpoint: &mut Checkpoint,
    reshape: &Reshape,
    edits: &[Edit],
    reading: &mut Reading,
) -> Result<()> {
    let blueprint = known_blueprint(checkpoint)?;
    let plan = Plan::new(
        [&checkpoint.observation_space, &checkpoint.action_space],
        reshape,
        edits,
        reading,
    )?;
    if let Some(statistics) = &checkpoint.statistics {
        state::check_statistics(statistics, &plan)?;
    }
    let mut found = plan.findings(edits);
    found.extend(feature_findings(checkpoint, &plan));
    found.extend(action_findings(checkpoint, &blueprint, &plan)?);

    network::reshape(checkpoint, &blueprint, &plan)?;
    state::attributes(checkpoint, &plan)?;
    if let Some(statistics) = &mut checkpoint.statistics {
        state::statistics(statistics, &plan)?;
    }
    state::action_noise(checkpoint, &plan)?;
    if !reading.is_edited(keys::TARGET_ENTROPY.name) {
        found.extend(state::target_entropy(checkpoint, &plan));
    }
    checkpoint.observation_space = plan.observation_space;
    checkpoint.action_space = plan.action_space;
    checkpoint
        .history
        .extend(reshape.lists.iter().map(|list| list.whole_text()));
    checkpoint
        .history
        .extend(edits.iter().map(Edit::history_entry));
    checkpoint.check_structure()?;

    // That finding is of the old features.
    reading
        .findings
        .retain(|finding| finding.rule != Rule::ObservationBounds || plan.parts.is_empty());
    found.extend(
        checkpoint
            .findings()?
            .into_iter()
            .filter(Finding::is_refusal),
    );
    found
        .into_iter()
        .for_each(|finding| reading.report(finding));
    Ok(())
}

pub(crate) fn reshape_statistics(
    statistics: &mut Statistics,
    reshape: &Reshape,
    edits: &[Edit],
    reading: &mut Reading,
) -> Result<()> {
    let plan = Plan::new(
        [&statistics.observation_space, &statistics.action_space],
        reshape,
        edits,
        reading,
    )?;
    state::check_statistics(statistics, &plan)?;
    state::statistics(statistics, &plan)?;
    plan.findings(edits)
        .into_iter()
        .for_each(|finding| reading.report(finding));
    statistics.check()
}

/// One that would not be exact is refused.
pub(crate) fn reshape_buffer(
    saved: &mut ReplayBuffer,
    reshape: &Reshape,
    edits: &[Edit],
    reading: &mut Reading,
) -> Result<()> {
    let plan = Plan::new(
        [saved.observation_space()?, saved.action_space()?],
        reshape,
        edits,
        reading,
    )?;
    if let Some(why) = buffer::obstacle(saved, &plan)? {
        reading.report(Finding::refused(
            Rule::Reshaped,
            "buffer",
            format!("would not be exact: {why}"),
        ));
        return Ok(());
    }
    plan.findings(edits)
        .into_iter()
        .for_each(|finding| reading.report(finding));
    buffer::reshape(saved, &plan)
}

pub(crate) fn unknown_network(part: &str) -> Error {
    Error::unsupported(format!(
        "the network has {part}, whose layers only Python knows, so it cannot take other features or actions"
    ))
}

/// Proves that we know every tensor and moment that depends on the spaces.
fn known_blueprint(checkpoint: &Checkpoint) -> Result<Blueprint> {
    let blueprint = checkpoint.checked_blueprint()?;
    let unknown = blueprint
        .foreign()
        .map(str::to_owned)
        .or_else(|| {
            blueprint
                .is_open
                .then(|| format!("`{}`", keys::SDE_NET_ARCH))
        })
        .or_else(|| {
            checkpoint
                .modules
                .names()
                .next()
                .map(|name| format!("the module `{name}`"))
        });
    if let Some(name) = unknown {
        return Err(unknown_network(&name));
    }
    let mut optimizers = checkpoint.optimizers.iter();
    let unnamed = optimizers.find(|(_, optimizer)| {
        optimizer
            .parameters()
            .any(|parameter| parameter.name.is_none() && !parameter.state.is_empty())
    });
    let embedded = ["replay_buffer", "rollout_buffer"].into_iter().find(|key| {
        checkpoint
            .attributes
            .get(key)
            .is_some_and(|value| !value.is_none())
    });
    match unnamed.map(|(key, _)| key).or(embedded) {
        Some(key) => Err(Error::unsupported(message![
            format!("`{key}` cannot follow the change; add "),
            Remedy::drop(key)
        ])),
        None => Ok(blueprint),
    }
}

fn feature_findings(checkpoint: &Checkpoint, plan: &Plan) -> Vec<Finding> {
    let mut found = Vec::new();
    for part in &plan.parts {
        let key = part.key.as_deref();
        let lost = dropped(&part.sources, part.old_len);
        let has_mean = lost
            .iter()
            .all(|&index| network::usual_feature(checkpoint, key, index).is_some());
        let if_dropped = if has_mean
            || checkpoint.algorithm == Algorithm::CrossQ
                && checkpoint.tensors.contains("actor.latent_pi.0.ra_mean")
        {
            "Behaviour changes: the agent acts as if that were always at its mean"
        } else {
            "Behaviour changes: no statistics give a mean, so the agent acts as if that were always 0"
        };
        let mut if_added =
            "What is new has weights of 0, so the agent ignores it until it trains".to_owned();
        let mut moments = checkpoint
            .statistics
            .iter()
            .flat_map(|statistics| &statistics.observations);
        if let Some(moments) = moments.find(|moments| moments.key.as_deref() == key) {
            if_added += &format!(
                ". Its statistics start at mean 0 and variance 1, and count as {:.0} steps, so give it about that scale",
                moments.count
            );
        }
        let name = key.map_or("observation_space".to_owned(), |key| {
            format!("observation_space.{key}")
        });
        found.extend(changes(
            &name,
            "feature",
            &part.sources,
            part.old_len,
            [&if_added, if_dropped],
        ));
    }
    if !plan.parts.is_empty() && checkpoint.statistics.is_none() && checkpoint.needs_statistics() {
        let message = message![
            "are not in the archive, and need the same change, once. Unless this migration of a folder covers their file, pass the old one as ",
            Remedy::Statistics(None)
        ];
        found.push(Finding::kept(Rule::Reshaped, "statistics", message));
    }
    found
}

fn action_findings(
    checkpoint: &Checkpoint,
    blueprint: &Blueprint,
    plan: &Plan,
) -> Result<Vec<Finding>> {
    const KEY: &str = "action_space";
    let mut found = Vec::new();
    if let Some((old_len, sources)) = plan.continuous() {
        let sentences = [
            "A new action starts at the middle of its range, with the others' standard deviation",
            "Behaviour changes: the agent gives the other actions as before, without it",
        ];
        found.extend(changes(KEY, "action", sources, old_len, sentences));
        let rebounded = plan.rebounded()?;
        if !rebounded.is_empty() {
            let is_rescaled =
                matches!(blueprint.actor.head, Head::Continuous { rescale: true, .. });
            let effect = if is_rescaled { "stretches" } else { "clips" };
            let message = format!(
                "has other bounds for {}. Behaviour changes: the agent {effect} its actions to them",
                numbered("action", &rebounded)
            );
            found.push(Finding::changed(Rule::Reshaped, KEY, message));
        }
    }
    let Some(Actions::Discrete(groups)) = &plan.actions else {
        return Ok(found);
    };
    let sizes = plan.old_actions.choices().unwrap_or_default();
    let sources = groups.iter().map(|group| group.source).collect();
    let sentences = [
        "What is new is explored evenly, and its greedy choice is the first",
        "Behaviour changes with that",
    ];
    found.extend(changes(KEY, "action", &sources, sizes.len(), sentences));
    let if_added = if checkpoint.algorithm == Algorithm::MaskablePpo {
        "A new choice can be explored, and is the greedy choice only where a mask forbids the better ones"
    } else if checkpoint.algorithm == Algorithm::Ars
        && !checkpoint
            .tensors
            .names()
            .any(|name| name.ends_with(".bias"))
    {
        "A new choice can be explored, and is the greedy choice at first only where all choices tie"
    } else if checkpoint.attributes.setting(keys::EXPLORATION_RATE) == Some(0.0) {
        "A new choice is never the greedy choice at first, and exploration_rate is 0; set exploration_final_eps to 0.05 to explore it"
    } else {
        "A new choice can be explored, and is never the greedy choice at first"
    };
    for (place, group) in groups.iter().enumerate() {
        let Some(source) = group.source else { continue };
        let name = if plan.action_space.shape() == Some(&[]) {
            KEY.to_owned()
        } else {
            format!("{KEY}[{place}]")
        };
        let sentences = [
            if_added,
            "Behaviour changes: where that was best, the agent takes the next best",
        ];
        found.extend(changes(
            &name,
            "choice",
            &group.choices,
            sizes[source],
            sentences,
        ));
    }
    Ok(found)
}
