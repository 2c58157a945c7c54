//! Whether an environment fits a checkpoint, and how its observations must be rearranged.

use super::batch::{Frames, VecEnv};
use crate::error::{Error, Result};
use ckpt_core::Remedy;
use ckpt_core::error::ErrorKind;
use ckpt_core::lint::{Finding, Rule};
use ckpt_core::model::{Checkpoint, Space, Tensor};

pub(crate) struct Layout {
    /// For each number that the policy sees, its place in the environment's observation.
    sources: Vec<usize>,
    is_identity: bool,
}

impl Layout {
    /// Also returns the checkpoint's observation space as the environment spells it.
    pub fn new(checkpoint: &Checkpoint, envs: &dyn VecEnv) -> Result<(Self, Space)> {
        let ours = &checkpoint.observation_space;
        let (sources, space) = sources(checkpoint, envs.observation_space())
            .ok_or_else(|| mismatch("observation", ours, envs.observation_space()))?;
        check_bounds(ours, &space)?;
        if !has_same_bounds(&checkpoint.action_space, envs.action_space())? {
            return Err(mismatch(
                "action",
                &checkpoint.action_space,
                envs.action_space(),
            ));
        }
        if sources.is_empty() || checkpoint.action_space.flat_len() == Some(0) {
            return Err(Error::invalid(
                "an observation or an action holds no number".to_owned(),
            ));
        }
        let is_identity = sources.iter().copied().eq(0..sources.len());
        Ok((
            Self {
                sources,
                is_identity,
            },
            space,
        ))
    }

    pub fn len(&self) -> usize {
        self.sources.len()
    }

    /// Copies the observation of one environment.
    pub fn arrange(&self, theirs: &Frames, env: usize, ours: &mut Frames) {
        let row = theirs.row(env);
        self.arrange_numbers(&theirs.single[row.clone()], &mut ours.single[row.clone()]);
        if !theirs.double.is_empty() {
            self.arrange_numbers(&theirs.double[row.clone()], &mut ours.double[row]);
        }
    }

    fn arrange_numbers<T: Copy>(&self, theirs: &[T], ours: &mut [T]) {
        if self.is_identity {
            return ours.copy_from_slice(theirs);
        }
        for (value, &source) in ours.iter_mut().zip(&self.sources) {
            *value = theirs[source];
        }
    }
}

fn mismatch(what: &str, ours: &Space, theirs: &Space) -> Error {
    ckpt_core::Error::new(ErrorKind::SpaceMismatch, format!("the {what} spaces do not match: the checkpoint has {ours}, and the environment has {theirs}")).into()
}

/// Matches the entries of a `Dict` by key, and turns a channel-last image.
fn sources(checkpoint: &Checkpoint, theirs: &Space) -> Option<(Vec<usize>, Space)> {
    let ours = &checkpoint.observation_space;
    let offered = theirs.parts();
    let mut sources = Vec::new();
    let mut parts = Vec::new();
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
        // `VecNormalize` gives an image a float space, and leaves its axes as they are.
        let is_normalized_image =
            theirs.is_image() && !ours.is_image() && is_normalized(checkpoint, key);
        if is_alike(ours, theirs) && (ours.is_image() == theirs.is_image() || is_normalized_image) {
            sources.extend(start..start + theirs.flat_len()?);
            parts.push((key, if is_normalized_image { ours } else { theirs }.clone()));
        } else if let &[height, width, channels] = theirs.shape()?
            && (ours.is_image() || is_normalized_image)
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

fn is_normalized(checkpoint: &Checkpoint, key: Option<&str>) -> bool {
    checkpoint.statistics.as_ref().is_some_and(|statistics| {
        statistics.norm_obs
            && statistics
                .observations
                .iter()
                .any(|moments| moments.key.as_deref() == key)
    })
}

/// Other bounds are mostly the only sign of a forgotten wrapper, so SB3 refuses them too. Both
/// spaces have the same parts, in the same order.
fn check_bounds(ours: &Space, theirs: &Space) -> Result<()> {
    let message = "the observation spaces do not match";
    let mut differing = Vec::new();
    for ((key, ours), (_, theirs)) in ours.parts().into_iter().zip(theirs.parts()) {
        if !has_same_bounds(ours, theirs)? {
            let key = key.map_or("observation_space".to_owned(), |key| {
                format!("observation_space.{key}")
            });
            let message = format!(
                "{message}: the checkpoint has {ours}, and the environment has {theirs}. Wrap the \
                 environment as in training, or accept its bounds if the observations mean the same"
            );
            let finding = Finding::refused(Rule::ObservationBounds, &key, message);
            differing.push(finding.with(Remedy::set(key, theirs.literal())));
        }
    }
    if differing.is_empty() {
        return Ok(());
    }
    Err(ckpt_core::error::Error::from_findings(ErrorKind::SpaceMismatch, differing).into())
}

/// The same kind, shape and number of choices.
pub(crate) fn is_alike(ours: &Space, theirs: &Space) -> bool {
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

/// Alike, and with the same bounds or the same first value.
pub(crate) fn has_same_bounds(ours: &Space, theirs: &Space) -> Result<bool> {
    match (ours, theirs) {
        _ if !is_alike(ours, theirs) => Ok(false),
        (Space::Discrete { start: ours, .. }, Space::Discrete { start: theirs, .. }) => {
            Ok(ours == theirs)
        }
        (Space::MultiDiscrete { start: ours, .. }, Space::MultiDiscrete { start: theirs, .. }) => {
            let offsets = |start: &Option<Tensor>| {
                let offsets = start.as_ref().and_then(|start| start.to_f64().ok());
                offsets.filter(|offsets| offsets.iter().any(|&offset| offset != 0.0))
            };
            Ok(offsets(ours) == offsets(theirs))
        }
        (
            Space::Box { low, high },
            Space::Box {
                low: their_low,
                high: their_high,
            },
        ) => Ok(is_close(low, their_low)? && is_close(high, their_high)?),
        _ => Ok(true),
    }
}

/// With the tolerance of Gymnasium's own comparison. The largest float32 stands for infinity.
fn is_close(ours: &Tensor, theirs: &Tensor) -> Result<bool> {
    let finite = |bound: f64| bound.clamp(f32::MIN.into(), f32::MAX.into());
    let mut pairs = ours
        .to_f64()?
        .into_iter()
        .map(finite)
        .zip(theirs.to_f64()?.into_iter().map(finite));
    Ok(pairs.all(|(a, b)| (a - b).abs() <= 1e-8 + 1e-5 * a.abs().min(b.abs())))
}
