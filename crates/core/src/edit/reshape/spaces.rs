//! The new spaces, before any edit of their bounds.

use super::gather;
use super::gather::Fill;
use super::list::{List, Reshape, Side, Sources, unchanged};
use crate::error::{Error, Result, Within};
use crate::model::{Space, Tensor};
use crate::text::listed;

/// One flat `Box` of the observation.
pub(super) struct Part {
    pub key: Option<String>,
    pub old_len: usize,
    pub sources: Sources,
}

pub(super) enum Actions {
    Continuous(Sources),
    /// `Discrete` is one group of choices, and `MultiDiscrete` several.
    Discrete(Vec<Group>),
}

pub(super) struct Group {
    /// Which old group it is.
    pub source: Option<usize>,
    /// Its choices, counted within that group.
    pub choices: Sources,
}

/// How many choices a new action of a `MultiDiscrete` has by default.
const NEW_CHOICES: usize = 2;

pub(super) fn observations(old: &Space, reshape: &Reshape) -> Result<(Space, Vec<Part>)> {
    let mut space = old.clone();
    let mut parts = Vec::new();
    for list in reshape.of(Side::Observations) {
        let part = part_for(&mut space, list).within(list)?;
        let (low, high) = flat_bounds(part, "observation").within(list)?;
        let old_len = low.len();
        list.check(old_len, "features")?;
        let fills = if low.dtype().name().contains("float") {
            [f64::NEG_INFINITY, f64::INFINITY]
        } else {
            widest(&low, &high)?
        };
        *part = with_bounds([&low, &high], &list.sources, fills)?;
        parts.push(Part {
            key: list.key.clone(),
            old_len,
            sources: list.sources.clone(),
        });
    }
    Ok((space, parts))
}

fn part_for<'a>(space: &'a mut Space, list: &List) -> Result<&'a mut Space> {
    match (space, &list.key) {
        (Space::Dict(entries), key) => {
            let keys = listed(&Vec::from_iter(entries.names()));
            key.as_ref()
                .and_then(|key| entries.get_mut(key))
                .ok_or_else(|| {
                    Error::invalid(format!(
                        "the observation is a Dict, so give one KEY=LIST for each entry that changes, with one of its keys: {keys}"
                    ))
                })
        }
        (whole, None) => Ok(whole),
        (whole, Some(_)) => Err(Error::invalid(format!(
            "the observation is {whole}, which has no keys"
        ))),
    }
}

fn flat_bounds(space: &Space, what: &str) -> Result<(Tensor, Tensor)> {
    match space {
        Space::Box { low, high } if low.shape().len() == 1 => Ok((low.clone(), high.clone())),
        image if image.is_image() => Err(Error::unsupported(format!(
            "the {what} is an image, {image}, and only a flat Box has features to list"
        ))),
        other => Err(Error::unsupported(format!(
            "the {what} is {other}, which is not a flat Box"
        ))),
    }
}

fn widest(low: &Tensor, high: &Tensor) -> Result<[f64; 2]> {
    Ok([
        low.to_f64()?.into_iter().fold(f64::INFINITY, f64::min),
        high.to_f64()?.into_iter().fold(f64::NEG_INFINITY, f64::max),
    ])
}

fn with_bounds(
    [low, high]: [&Tensor; 2],
    sources: &Sources,
    [least, most]: [f64; 2],
) -> Result<Space> {
    Space::bounded(
        gather::along(low, 0, sources, Fill::Number(least))?,
        gather::along(high, 0, sources, Fill::Number(most))?,
    )
}

pub(super) fn actions(old: &Space, reshape: &Reshape) -> Result<(Space, Option<Actions>)> {
    let lists: Vec<_> = reshape.of(Side::Actions).collect();
    let Some(&list) = lists.first() else {
        return Ok((old.clone(), None));
    };
    if let Space::MultiDiscrete { counts, start } = old
        && counts.shape().len() == 1
    {
        let groups = groups(&old.choices().unwrap_or_default(), &lists)?;
        let sizes: Vec<_> = groups
            .iter()
            .map(|group| group.choices.len() as f64)
            .collect();
        let sources = groups.iter().map(|group| group.source).collect();
        let space = Space::MultiDiscrete {
            counts: Tensor::from_f64_as(counts.dtype(), &[sizes.len()], &sizes)?,
            start: start
                .as_ref()
                .map(|start| gather::along(start, 0, &sources, gather::ZERO))
                .transpose()?,
        };
        return Ok((space, Some(Actions::Discrete(groups))));
    }
    if let Some(keyed) = lists.iter().find(|list| list.key.is_some()) {
        return Err(Error::invalid(format!(
            "N=LIST is for a MultiDiscrete, and the action is {old}"
        ))
        .within(keyed));
    }
    let sources = list.sources.clone();
    if let Space::Discrete { n, start, dtype } = *old {
        list.check(n, "actions")?;
        let space = Space::Discrete {
            n: sources.len(),
            start,
            dtype,
        };
        return Ok((
            space,
            Some(Actions::Discrete(vec![Group {
                source: Some(0),
                choices: sources,
            }])),
        ));
    }
    let (low, high) = flat_bounds(old, "action").within(list)?;
    list.check(low.len(), "actions")?;
    let [least, most] = widest(&low, &high)?;
    let are_alike = low.to_f64()?.iter().all(|&bound| bound == least)
        && high.to_f64()?.iter().all(|&bound| bound == most);
    let fills = if are_alike {
        [least, most]
    } else {
        [-1.0, 1.0]
    };
    Ok((
        with_bounds([&low, &high], &sources, fills)?,
        Some(Actions::Continuous(sources)),
    ))
}

/// A plain list has the actions, and `N=LIST` the choices of the old action N.
fn groups(sizes: &[usize], lists: &[&List]) -> Result<Vec<Group>> {
    let mut sources = unchanged(sizes.len());
    if let Some(list) = lists.iter().find(|list| list.key.is_none()) {
        list.check(
            sizes.len(),
            "actions in the MultiDiscrete (N=LIST has the choices of action N)",
        )?;
        sources.clone_from(&list.sources);
    }
    let mut groups: Vec<_> = sources
        .into_iter()
        .map(|source| Group {
            source,
            choices: source.map_or(vec![None; NEW_CHOICES], |index| unchanged(sizes[index])),
        })
        .collect();
    for list in lists {
        let Some(key) = &list.key else { continue };
        let index = key.parse().ok();
        let group = groups
            .iter_mut()
            .find(|group| index.is_some() && group.source == index);
        let group = group.ok_or_else(|| {
            Error::invalid(format!(
                "`{key}` is not the old index of an action that is kept"
            ))
            .within(list)
        })?;
        list.check(group.choices.len(), "choices")?;
        group.choices.clone_from(&list.sources);
    }
    Ok(groups)
}
