//! What both exports are written from.

use serde::Serialize;

use crate::environment::Feed;
use crate::error::{Error, Result};
use crate::lowering::Scaling;
use crate::lowering::blueprint::{Blueprint, Head};
use crate::model::{Algorithm, Checkpoint, DType, Space};

/// One input or output of an exported agent.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the ONNX blueprint, or the C function's parameter.
    pub name: String,
    /// numpy's name of its type, or C's.
    pub dtype: &'static str,
    /// `None` is the batch, which has any size.
    pub shape: Vec<Option<usize>>,
}

/// What an export can give besides the action. Each is what the method of that name gives in a [`Batch`](crate::policy::Batch).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExtraOutput {
    /// Those of a discrete action, in an on-policy algorithm.
    Probabilities,
    /// Those of each action in DQN and QR-DQN, or each critic's of the action that is taken.
    QValues,
    /// An on-policy critic's value, or the greatest Q-value in DQN and QR-DQN.
    Value,
}

impl ExtraOutput {
    /// Its name in the ONNX graph, and the C function's parameter.
    pub fn name(self) -> &'static str {
        match self {
            Self::Probabilities => "probabilities",
            Self::QValues => "q_values",
            Self::Value => "value",
        }
    }

    pub(crate) fn lacked_by(self, algorithm: Algorithm) -> Error {
        let owners = match self {
            Self::Probabilities => "only an on-policy algorithm with discrete actions has them",
            Self::QValues => "only the off-policy algorithms have them",
            Self::Value => "only the on-policy algorithms, DQN and QR-DQN have one",
        };
        Error::unsupported(format!(
            "this {algorithm} agent has no `{}`: {owners}",
            self.name()
        ))
    }

    fn is_in(self, blueprint: &Blueprint) -> bool {
        let is_discrete = !matches!(blueprint.actor.head, Head::Continuous { .. });
        match self {
            Self::Probabilities => blueprint.value.is_some() && is_discrete,
            Self::QValues => blueprint.has_q_head() || !blueprint.critics.is_empty(),
            Self::Value => blueprint.has_q_head() || blueprint.value.is_some(),
        }
    }
}

impl std::str::FromStr for ExtraOutput {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim() {
            "probabilities" => Ok(Self::Probabilities),
            "q_values" | "q-values" => Ok(Self::QValues),
            "value" | "values" => Ok(Self::Value),
            _ => Err(Error::invalid(
                "an output is probabilities, q_values or value; the action is always there",
            )),
        }
    }
}

/// A file's bytes, and what it reads and writes.
pub struct Exported {
    pub bytes: Vec<u8>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub opset: Option<u32>,
}

pub struct Plan<'a> {
    pub checkpoint: &'a Checkpoint,
    pub blueprint: Blueprint,
    pub extras: Vec<ExtraOutput>,
    pub scalings: Vec<Scaling>,
    /// It is there if the export takes one raw frame at a time.
    pub feed: Option<Feed>,
    /// The SHA-256 of the file that it was read from.
    pub source_hash: String,
    /// Whether the agent was trained with statistics that its user now has to apply.
    pub lacks_statistics: bool,
}

impl<'a> Plan<'a> {
    pub fn new(
        checkpoint: &'a Checkpoint,
        extras: &[ExtraOutput],
        source_hash: String,
        lacks_statistics: bool,
    ) -> Result<Self> {
        let mut plan = Self {
            checkpoint,
            blueprint: checkpoint.checked_blueprint()?,
            extras: Vec::new(),
            scalings: Scaling::of(checkpoint)?,
            feed: None,
            source_hash,
            lacks_statistics,
        };
        for &extra in extras {
            if !extra.is_in(&plan.blueprint) {
                return Err(extra.lacked_by(checkpoint.algorithm));
            } else if !plan.extras.contains(&extra) {
                plan.extras.push(extra);
            }
        }
        Ok(plan)
    }

    /// Has it take one raw frame at a time.
    pub fn with_raw_frames(mut self) -> Result<Self> {
        let nothing = || {
            Error::invalid(
                "the agent's environment has neither stacked frames nor a time feature on record, so it takes raw observations already",
            )
        };
        self.feed = Some(Feed::of(self.checkpoint)?.ok_or_else(nothing)?);
        Ok(self)
    }

    /// Whether the graph stacks frames or tells them apart, which it does in float32.
    pub fn handles_frames(&self) -> bool {
        self.feed.is_some() || self.scalings.iter().any(|scaling| scaling.frames > 1)
    }

    /// Where the part of the observation at `offset` begins in what the caller gives, and its shape there.
    pub(super) fn given(&self, offset: usize, part: &Space) -> (usize, Vec<usize>) {
        match self
            .feed
            .iter()
            .flat_map(|feed| &feed.parts)
            .rfind(|fed| fed.offset == offset)
        {
            Some(fed) => (fed.frame_offset, fed.frame_shape.clone()),
            None => (offset, part.shape().unwrap_or_default().to_vec()),
        }
    }

    /// The steps so far, and the older frames of each part.
    pub(super) fn history_len(&self) -> Option<usize> {
        self.feed
            .as_ref()
            .map(|feed| 1 + feed.len - feed.len / feed.frames)
    }

    pub(super) fn check_finite(&self, name: &str) -> Result<()> {
        // A mask may hold infinity.
        let values = self.checkpoint.tensor_named(name)?.to_f32()?;
        if ckpt_kernels::all_finite(&values)
            || self.checkpoint.is_constant(name) && !values.iter().any(|value| value.is_nan())
        {
            return Ok(());
        }
        Err(Error::unsupported(format!(
            "`{name}` holds NaN or infinity, so the agent cannot act"
        )))
    }

    /// Each part of the observation that holds numbers, with where it begins and its key.
    pub(super) fn observation_parts(&self) -> Vec<(usize, Option<&'a str>, &'a Space)> {
        let mut parts = Vec::new();
        let mut offset = 0;
        for (key, part) in self.checkpoint.observation_space.parts() {
            let len = part.flat_len().unwrap_or(0);
            parts.extend((len > 0).then_some((offset, key, part)));
            offset += len;
        }
        parts
    }

    /// That of the part of the observation which begins at `offset`.
    pub fn scaling(&self, offset: usize) -> Option<&Scaling> {
        self.scalings
            .iter()
            .find(|scaling| scaling.range.start == offset && !scaling.range.is_empty())
    }

    /// Whether the changes of some feature are too fine for float32, though its space holds them.
    pub fn needs_double(&self) -> bool {
        // In standard deviations.
        const COARSEST_STEP: f64 = 1e-4;
        for (offset, _, part) in self.observation_parts() {
            if let Some(scaling) = self.scaling(offset)
                && part.dtype().size() >= size_of::<f32>()
                && part.dtype() != DType::F32
            {
                let mut elements = scaling.mean.iter().zip(&scaling.std_dev);
                let is_too_fine = |(mean, std_dev): (&f64, &f64)| {
                    mean.abs() * f64::from(f32::EPSILON) > COARSEST_STEP * std_dev
                };
                if elements.any(is_too_fine) {
                    return true;
                }
            }
        }
        false
    }

    /// For the actor's LSTM and then the critic's, as far as they run: what the names of their states begin with, and their
    /// number of layers and their size.
    pub(super) fn memory(&self) -> Vec<(&'static str, [usize; 2])> {
        let networks = 1 + usize::from(self.extras.contains(&ExtraOutput::Value));
        let lstms = ["", "critic_"]
            .into_iter()
            .zip(self.blueprint.lstms_by_network());
        let sizes = lstms
            .take(networks)
            .filter_map(|(owner, lstms)| Some((owner, [lstms.len(), lstms.first()?.hidden()])));
        sizes.collect()
    }

    /// The entries of a mask, if the agent takes one.
    pub fn mask_len(&self) -> Option<usize> {
        match self.blueprint.actor.head {
            Head::Categorical(_) if self.checkpoint.algorithm == Algorithm::MaskablePpo => {
                self.blueprint[self.blueprint.actor.output].width
            }
            _ => None,
        }
    }
}

/// The nearest finite float32 of each.
pub(super) fn single(values: &[f64]) -> Vec<f32> {
    values
        .iter()
        .map(|&value| (value as f32).clamp(f32::MIN, f32::MAX))
        .collect()
}
