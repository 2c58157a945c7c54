//! Whether an environment fits a checkpoint, and how its observations must be rearranged.

use ckpt_migrate::{Checkpoint, Space, Tensor};

use super::VecEnv;
use crate::{Error, Result};

pub(crate) struct Layout {
    /// For each number that the policy sees, its place in the environment's observation.
    sources: Vec<usize>,
    is_identity: bool,
}

impl Layout {
    /// Also returns the checkpoint's observation space with the environment's bounds.
    pub fn new(checkpoint: &Checkpoint, envs: &dyn VecEnv) -> Result<(Self, Space)> {
        let mismatch = |what, ours: &Space, theirs: &Space| {
            Error::Invalid(format!(
                "the {what} spaces do not match: the checkpoint has {ours}, and the environment has {theirs}"
            ))
        };
        let (ours, theirs) = (&checkpoint.observation_space, envs.observation_space());
        let (sources, space) =
            sources(ours, theirs).ok_or_else(|| mismatch("observation", ours, theirs))?;
        let (ours, theirs) = (&checkpoint.action_space, envs.action_space());
        if !is_alike(ours, theirs) || !has_same_bounds(ours, theirs)? {
            return Err(mismatch("action", ours, theirs));
        }
        if sources.is_empty() || ours.flat_len() == Some(0) {
            return Err(Error::Invalid(
                "an observation or an action holds no number".to_owned(),
            ));
        }
        Ok((
            Self {
                is_identity: sources.iter().copied().eq(0..sources.len()),
                sources,
            },
            space,
        ))
    }

    pub fn len(&self) -> usize {
        self.sources.len()
    }

    /// Both hold whole observations.
    pub fn arrange<T: Copy>(&self, theirs: &[T], ours: &mut [T]) {
        if self.is_identity {
            return ours.copy_from_slice(theirs);
        }
        for (theirs, ours) in theirs.chunks(self.len()).zip(ours.chunks_mut(self.len())) {
            ours.iter_mut()
                .zip(&self.sources)
                .for_each(|(value, &source)| *value = theirs[source]);
        }
    }
}

/// Matches the entries of a `Dict` by key, and turns a channel-last image.
fn sources(ours: &Space, theirs: &Space) -> Option<(Vec<usize>, Space)> {
    let (offered, mut sources, mut parts) = (theirs.parts(), Vec::new(), Vec::new());
    if offered.len() != ours.parts().len() {
        return None;
    }
    for (key, ours) in ours.parts() {
        let position = offered.iter().position(|(other, _)| *other == key)?;
        let start: usize = offered[..position]
            .iter()
            .map(|(_, part)| part.flat_len())
            .sum::<Option<_>>()?;
        let theirs = offered[position].1;
        if is_alike(ours, theirs) && ours.is_image() == theirs.is_image() {
            sources.extend(start..start + theirs.flat_len()?);
            parts.push((key, theirs.clone()));
        } else if let &[height, width, channels] = theirs.shape()?
            && ours.is_image()
            && theirs.is_image()
            && ours.shape()? == [channels, height, width]
        {
            sources.extend((0..channels).flat_map(|channel| {
                (0..height * width).map(move |pixel| start + pixel * channels + channel)
            }));
            parts.push((key, ours.clone()));
        } else {
            return None;
        }
    }
    let space = match ours {
        Space::Dict(_) => Space::Dict(
            parts
                .into_iter()
                .map(|(key, part)| (key.unwrap_or_default(), part))
                .collect(),
        ),
        _ => parts.pop()?.1,
    };
    Some((sources, space))
}

/// The same kind, shape and number of choices.
fn is_alike(ours: &Space, theirs: &Space) -> bool {
    match (ours, theirs) {
        (Space::Box { .. }, Space::Box { .. })
        | (Space::MultiBinary { .. }, Space::MultiBinary { .. }) => ours.shape() == theirs.shape(),
        (Space::Discrete { n: ours, .. }, Space::Discrete { n: theirs, .. }) => ours == theirs,
        (
            Space::MultiDiscrete { counts: ours, .. },
            Space::MultiDiscrete { counts: theirs, .. },
        ) => ours.shape() == theirs.shape() && ours.to_f64().ok() == theirs.to_f64().ok(),
        _ => false,
    }
}

/// With the tolerance of Gymnasium's own comparison.
fn has_same_bounds(ours: &Space, theirs: &Space) -> Result<bool> {
    let (
        Space::Box { low, high, .. },
        Space::Box {
            low: their_low,
            high: their_high,
            ..
        },
    ) = (ours, theirs)
    else {
        return Ok(true);
    };
    let is_close = |ours: &Tensor, theirs: &Tensor| -> Result<bool> {
        Ok(ours
            .to_f64()?
            .into_iter()
            .zip(theirs.to_f64()?)
            .all(|(a, b)| a == b || (a - b).abs() <= 1e-8 + 1e-5 * a.abs().min(b.abs())))
    };
    Ok(is_close(low, their_low)? && is_close(high, their_high)?)
}
