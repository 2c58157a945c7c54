//! What becomes of each feature and each action, and how to say that.

use super::list::{Reshape, Side, Sources, added, dropped, unchanged};
use super::spaces;
use super::spaces::{Actions, Part};
use crate::edit::Edit;
use crate::edit::apply::edited_space;
use crate::error::{Error, Result};
use crate::limits::LIST;
use crate::lint::{Finding, Reading, Rule};
use crate::model::Space;
use crate::text::listed;
use crate::{Remedy, message};

pub(super) struct Plan {
    pub parts: Vec<Part>,
    pub actions: Option<Actions>,
    pub old_actions: Space,
    pub observation_space: Space,
    pub action_space: Space,
}

impl Plan {
    /// `edits` are those of the new spaces.
    pub fn new(
        [observations, actions]: [&Space; 2],
        reshape: &Reshape,
        edits: &[Edit],
        reading: &Reading,
    ) -> Result<Self> {
        let (by_list, parts) = spaces::observations(observations, reshape)?;
        let edited = edited_space(
            by_list.clone(),
            Side::Observations.space_key(),
            edits,
            reading,
        )?;
        let observation_space = in_order_of(&by_list, &edited)
            .ok_or_else(|| misfit(Side::Observations, &by_list, &edited))?;

        let (by_list, mut change) = spaces::actions(actions, reshape)?;
        let action_space =
            edited_space(by_list.clone(), Side::Actions.space_key(), edits, reading)?;
        let mut fits =
            by_list.kind() == action_space.kind() && by_list.shape() == action_space.shape();
        if change.is_none() && action_space != *actions {
            // Other bounds alone change what the agent does, too.
            fits &= by_list.choices() == action_space.choices();
            if let (Space::Box { .. }, Some(&[len])) = (actions, actions.shape()) {
                change = Some(Actions::Continuous(unchanged(len)));
            }
        }
        if action_space != *actions
            && !bounds(&action_space)?
                .as_flattened()
                .iter()
                .all(|bound| bound.is_finite())
        {
            return Err(Error::invalid(format!(
                "SB3 needs finite bounds for actions, not {action_space}"
            )));
        }
        if let Some(Actions::Discrete(groups)) = &mut change {
            for (group, size) in groups
                .iter_mut()
                .zip(action_space.choices().unwrap_or_default())
            {
                LIST.check(size)?;
                if group.source.is_none() {
                    group.choices = vec![None; size];
                }
                fits &= group.choices.len() == size;
            }
        }
        if !fits {
            return Err(misfit(Side::Actions, &by_list, &action_space));
        }
        Ok(Self {
            parts,
            actions: change,
            old_actions: actions.clone(),
            observation_space,
            action_space,
        })
    }

    pub fn part(&self, key: Option<&str>) -> Option<&Part> {
        self.parts.iter().find(|part| part.key.as_deref() == key)
    }

    /// Of a continuous action, with how many there were.
    pub fn continuous(&self) -> Option<(usize, &Sources)> {
        match &self.actions {
            Some(Actions::Continuous(sources)) => Some((self.old_actions.flat_len()?, sources)),
            _ => None,
        }
    }

    /// The new places of the continuous actions that are kept with other bounds.
    pub fn rebounded(&self) -> Result<Vec<usize>> {
        let Some((_, sources)) = self.continuous() else {
            return Ok(Vec::new());
        };
        let old = bounds(&self.old_actions)?;
        let new = bounds(&self.action_space)?;
        let is_other = |&place: &usize| {
            sources[place].is_some_and(|index| {
                old[index].map(|bound| bound as f32) != new[place].map(|bound| bound as f32)
            })
        };
        Ok((0..sources.len()).filter(is_other).collect())
    }

    /// The new spaces. `edits` are theirs.
    pub fn findings(&self, edits: &[Edit]) -> Vec<Finding> {
        let new_features = self.parts.iter().any(|part| part.sources.contains(&None));
        let new_actions = match &self.actions {
            Some(Actions::Continuous(sources)) => sources.contains(&None),
            Some(Actions::Discrete(groups)) => groups.iter().any(|group| group.source.is_none()),
            None => false,
        };
        let sides = [
            (
                Side::Observations,
                &self.observation_space,
                !self.parts.is_empty(),
                new_features,
            ),
            (
                Side::Actions,
                &self.action_space,
                self.actions.is_some(),
                new_actions,
            ),
        ];
        let mut found = Vec::new();
        for (side, space, is_changed, has_new) in sides {
            let key = side.space_key();
            let mut message = message![format!("becomes {space}")];
            if has_new && !edits.iter().any(|edit| edit.key.starts_with(key)) {
                message = message![
                    message,
                    ". The bounds of the new elements are defaults; SB3 needs those of your environment, so pass ",
                    Remedy::set(key, "SPACE")
                ];
            }
            if is_changed {
                found.push(Finding::changed(Rule::Reshaped, key, message));
            }
        }
        found
    }
}

pub(super) fn bounds(space: &Space) -> Result<Vec<[f64; 2]>> {
    let Space::Box { low, high } = space else {
        return Ok(Vec::new());
    };
    Ok(low
        .to_f64()?
        .into_iter()
        .zip(high.to_f64()?)
        .map(Into::into)
        .collect())
}

/// `given` with the keys of `wanted` in their order, which the weights follow. `None` if it has
/// other shapes.
fn in_order_of(wanted: &Space, given: &Space) -> Option<Space> {
    match (wanted, given) {
        (Space::Dict(wanted), Space::Dict(given)) if wanted.len() == given.len() => {
            let entries = wanted
                .iter()
                .map(|(key, part)| Some((key, in_order_of(part, given.get(key)?)?)));
            entries.collect::<Option<_>>().map(Space::Dict)
        }
        (Space::Dict(_), _) => None,
        _ => {
            let is_alike = wanted.kind() == given.kind()
                && wanted.shape() == given.shape()
                && wanted.choices() == given.choices()
                && wanted.is_image() == given.is_image();
            is_alike.then(|| given.clone())
        }
    }
}

fn misfit(side: Side, by_list: &Space, given: &Space) -> Error {
    let hint = match given {
        Space::MultiDiscrete { .. } => "; N=LIST changes the choices of action N",
        _ => "",
    };
    Error::invalid(format!(
        "{} is set to {given}, but the list of {} makes it {by_list}{hint}",
        side.space_key(),
        side.name()
    ))
}

/// As in `features 3, 4`.
pub(super) fn numbered(noun: &str, indices: &[usize]) -> String {
    let plural = if indices.len() == 1 { "" } else { "s" };
    let numbers: Vec<_> = indices.iter().map(usize::to_string).collect();
    format!("{noun}{plural} {}", listed(&numbers))
}

/// What is added and what is dropped, each with the sentence that follows it.
pub(super) fn changes(
    key: &str,
    noun: &str,
    sources: &Sources,
    old_len: usize,
    [if_added, if_dropped]: [&str; 2],
) -> Vec<Finding> {
    let mut found = Vec::new();
    let kept: Vec<_> = sources.iter().flatten().copied().collect();
    if !kept.is_sorted() {
        let message = format!("has its old {}, in that order", numbered(noun, &kept));
        found.push(Finding::changed(Rule::Reshaped, key, message));
    }
    for (indices, verb, sentence) in [
        (added(sources), "gains", if_added),
        (dropped(sources, old_len), "loses its old", if_dropped),
    ] {
        if !indices.is_empty() {
            let message = format!("{verb} {}. {sentence}", numbered(noun, &indices));
            found.push(Finding::changed(Rule::Reshaped, key, message));
        }
    }
    found
}
