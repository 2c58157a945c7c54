//! Whether an environment fits a checkpoint, and how its observations must be rearranged.

use super::batch::{Frames, VecEnv};
use super::mismatch::explanation;
use super::stacking::{self, Origin};
use crate::error::{Error, Result};
use ckpt_core::error::ErrorKind;
use ckpt_core::lint::{Finding, Rule};
use ckpt_core::model::{Checkpoint, Space, Tensor};
use ckpt_core::{Message, Remedy, message};

pub(crate) struct Layout {
    /// What the policy sees, from front to back: where each run of numbers begins, and its length.
    runs: Vec<(Origin, usize)>,
    len: usize,
    /// Whether the environment lacks the stack or the joining that the agent has on record, which is then done here.
    pub wraps: bool,
}

impl Layout {
    /// Also returns the checkpoint's observation space as the environment spells it.
    pub fn new(checkpoint: &Checkpoint, envs: &dyn VecEnv) -> Result<(Self, Space)> {
        let (ours, theirs) = (&checkpoint.observation_space, envs.observation_space());
        let frames = checkpoint
            .environment
            .as_ref()
            .map_or(1, |environment| environment.frames());
        let is_one_frame = frames > 1
            && theirs.flat_len().and_then(|len| len.checked_mul(frames)) == ours.flat_len();
        let wrapped = if is_one_frame {
            stacking::stacked(theirs, frames)
        } else if joins_goal(checkpoint) {
            stacking::joined(theirs)
        } else {
            None
        };
        let wraps = wrapped.is_some();
        let fitted = wrapped
            .or_else(|| stacking::unchanged(theirs))
            .and_then(|(space, origins)| Some((sources(checkpoint, &space)?, origins)));
        let ((sources, space), origins) = fitted.ok_or_else(|| {
            mismatch(
                "observation",
                ours,
                theirs,
                explanation(ours, theirs, frames),
            )
        })?;
        check_bounds(ours, &space)?;
        if !has_same_bounds(&checkpoint.action_space, envs.action_space())? {
            return Err(mismatch(
                "action",
                &checkpoint.action_space,
                envs.action_space(),
                None,
            ));
        }
        if sources.is_empty() || checkpoint.action_space.flat_len() == Some(0) {
            return Err(Error::invalid(
                "an observation or an action holds no number".to_owned(),
            ));
        }
        Ok((
            Self {
                runs: runs(&sources, &origins),
                len: sources.len(),
                wraps,
            },
            space,
        ))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Writes the observation of one environment. `earlier` has the one before, unless an episode starts.
    pub fn arrange(
        &self,
        theirs: &Frames,
        earlier: Option<&Frames>,
        env: usize,
        ours: &mut Frames,
    ) {
        let (given, row) = (theirs.row(env), ours.row(env));
        self.arrange_numbers(
            &theirs.single[given.clone()],
            earlier.map(|earlier| &earlier.single[row.clone()]),
            &mut ours.single[row.clone()],
        );
        if !theirs.double.is_empty() {
            self.arrange_numbers(
                &theirs.double[given],
                earlier.map(|earlier| &earlier.double[row.clone()]),
                &mut ours.double[row],
            );
        }
    }

    fn arrange_numbers<T: Copy + Default>(
        &self,
        theirs: &[T],
        earlier: Option<&[T]>,
        mut ours: &mut [T],
    ) {
        for &(origin, len) in &self.runs {
            let run;
            (run, ours) = ours.split_at_mut(len);
            match (origin, earlier, run) {
                (Origin::Fresh(start), _, [one]) => *one = theirs[start],
                (Origin::Fresh(start), _, run) => run.copy_from_slice(&theirs[start..][..len]),
                (Origin::Earlier(start), Some(earlier), run) => {
                    run.copy_from_slice(&earlier[start..][..len])
                }
                (Origin::Earlier(_), None, run) => run.fill(T::default()),
            }
        }
    }
}

/// Statistics with keys, for an agent that sees none, show it as well as the record does.
fn joins_goal(checkpoint: &Checkpoint) -> bool {
    let mut moments = checkpoint
        .statistics
        .iter()
        .flat_map(|statistics| &statistics.observations);
    let has_keyed_moments = moments.any(|moments| moments.key.is_some())
        && !matches!(checkpoint.observation_space, Space::Dict(_));
    has_keyed_moments
        || checkpoint
            .environment
            .as_ref()
            .is_some_and(|environment| environment.joins_goal)
}

/// `sources` has, for each number that the policy sees, its place among `origins`.
fn runs(sources: &[usize], origins: &[Origin]) -> Vec<(Origin, usize)> {
    let mut places = vec![0; origins.len()];
    sources
        .iter()
        .enumerate()
        .for_each(|(place, &source)| places[source] = place);
    let mut runs: Vec<(Origin, usize)> = Vec::new();
    for &source in sources {
        let origin = match origins[source] {
            Origin::Earlier(source) => Origin::Earlier(places[source]),
            fresh => fresh,
        };
        match (runs.last_mut(), origin) {
            (Some((Origin::Fresh(start), len)), Origin::Fresh(next))
            | (Some((Origin::Earlier(start), len)), Origin::Earlier(next))
                if *start + *len == next =>
            {
                *len += 1
            }
            _ => runs.push((origin, 1)),
        }
    }
    runs
}

fn mismatch(what: &str, ours: &Space, theirs: &Space, explanation: Option<Message>) -> Error {
    let mut text = message![format!(
        "the {what} spaces do not match: the checkpoint has {ours}, and the environment has {theirs}"
    )];
    if let Some(explanation) = explanation {
        text = message![text, ". ", explanation];
    }
    ckpt_core::Error::new(ErrorKind::SpaceMismatch, text).into()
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
    Some((sources, stacking::rebuilt(ours, parts)?))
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
