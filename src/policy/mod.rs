//! SB3's deterministic actions, without libtorch.

mod activation;
mod layer;

use std::ops::Range;

use self::layer::{Buffers, Step};
use crate::base::{Error, Result};
use crate::graph::{Head, Op};
use crate::model::{Checkpoint, Space};

/// A checkpoint's actor, ready to act. It never changes, so threads can share one.
///
/// An observation is flat, as [`Space`] describes, and raw: the policy scales images and applies the checkpoint's
/// `VecNormalize` statistics itself. For observations that are already normalised, set
/// [`Checkpoint::statistics`] to `None` first.
///
/// ```
/// use ckpt_migrate::{Action, Checkpoint, Policy};
///
/// let policy = Policy::new(&Checkpoint::open("fixtures/legacy/recurrent-cuda.zip")?)?;
/// let mut memory = policy.memory(); // a new one for each episode
/// for observation in [[0.0, 0.1, 0.0, -0.1], [0.0, 0.3, 0.0, -0.4]] {
///     assert!(matches!(policy.step(&observation, &mut memory, None)?, Action::Discrete(_)));
/// }
/// assert_eq!(policy.step(&[0.0; 4], &mut memory, Some(&[false, true]))?, Action::Discrete(vec![1]));
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
pub struct Policy {
    observation_len: usize,
    normalizers: Vec<Normalizer>,
    /// The length of each part of the observation, and its own layers.
    inputs: Vec<(usize, Vec<Step>)>,
    layers: Vec<Step>,
    head: Head,
    /// The lowest and highest value of each continuous action.
    bounds: Vec<(f32, f32)>,
}

/// What a policy does, flat and in row-major order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Action {
    /// One index for `Discrete`, one for each element of `MultiDiscrete`, or 0 or 1 for each of `MultiBinary`.
    Discrete(Vec<usize>),
    /// Within the bounds of the `Box`.
    Continuous(Vec<f32>),
}

/// What a recurrent policy remembers of an episode. It is empty for any other.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Memory {
    /// The hidden and the cell state of each LSTM layer.
    pub layers: Vec<[Vec<f32>; 2]>,
}

struct Normalizer {
    range: Range<usize>,
    mean: Vec<f64>,
    deviation: Vec<f64>,
    bounds: Vec<f64>,
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Policy")
            .field("observation_len", &self.observation_len)
            .field("head", &self.head)
            .finish_non_exhaustive()
    }
}

impl Policy {
    /// Copies the actor's weights out of `checkpoint`.
    ///
    /// # Errors
    /// If the actor has a layer that only Python can run, the checkpoint does not add up, or its statistics
    /// were taken before frames were stacked.
    pub fn new(checkpoint: &Checkpoint) -> Result<Self> {
        let graph = checkpoint.checked_graph()?;
        let mut inputs = Vec::new();
        let mut layers = Vec::new();
        let mut is_joined = false;
        for id in graph.leading_to(&[graph.actor.output]) {
            let node = &graph[id];
            match node.op {
                Op::Observation { .. } => inputs.push((node.width.unwrap_or(0), Vec::new())),
                Op::Concat => is_joined = true,
                _ => {}
            }
            let step = Step::new(&node.op, &checkpoint.tensors)?;
            match inputs.last_mut() {
                Some((_, steps)) if !is_joined => steps.extend(step),
                _ => layers.extend(step),
            }
        }
        let bounds = match &checkpoint.action_space {
            Space::Box { low, high } => low.to_f32()?.into_iter().zip(high.to_f32()?).collect(),
            _ => Vec::new(),
        };
        Ok(Self {
            observation_len: inputs.iter().map(|(len, _)| len).sum(),
            normalizers: normalizers(checkpoint)?,
            inputs,
            layers,
            head: graph.actor.head,
            bounds,
        })
    }

    /// The memory at the start of an episode.
    pub fn memory(&self) -> Memory {
        Memory {
            layers: self
                .layers
                .iter()
                .filter_map(Step::hidden_size)
                .map(|size| [vec![0.0; size], vec![0.0; size]])
                .collect(),
        }
    }

    /// SB3's `predict(observation, deterministic=True)`. A recurrent policy acts as at the start of an episode.
    ///
    /// # Errors
    /// If the observation has the wrong length, is NaN, or holds an index outside its space.
    pub fn predict(&self, observation: &[f32]) -> Result<Action> {
        self.step(observation, &mut self.memory(), None)
    }

    /// Acts within an episode. `mask` has one entry for each choice of a discrete action, true where it is allowed.
    ///
    /// # Errors
    /// As [`predict`](Self::predict), or if the memory or the mask does not fit, or the mask allows nothing.
    /// The memory then stays as it was.
    pub fn step(
        &self,
        observation: &[f32],
        memory: &mut Memory,
        mask: Option<&[bool]>,
    ) -> Result<Action> {
        if observation.len() != self.observation_len
            || observation.iter().any(|value| value.is_nan())
        {
            return Err(Error::invalid(format!(
                "an observation must be {} numbers and no NaN; this has {}",
                self.observation_len,
                observation.len()
            )));
        }
        let sizes = self
            .layers
            .iter()
            .filter_map(Step::hidden_size)
            .map(|size| [size; 2]);
        if !sizes.eq(memory
            .layers
            .iter()
            .map(|states| states.each_ref().map(Vec::len)))
        {
            return Err(Error::invalid("the memory is not this policy's"));
        }
        if let Some(mask) = mask {
            self.check_mask(mask)?;
        }
        let (mut buffers, mut features, mut start) = (Buffers::default(), Vec::new(), 0);
        for (len, steps) in &self.inputs {
            buffers.values.clear();
            buffers
                .values
                .extend_from_slice(&observation[start..start + len]);
            self.normalizers
                .iter()
                .for_each(|normalizer| normalizer.apply(start, &mut buffers.values));
            buffers.run(steps, &mut [])?;
            features.extend_from_slice(&buffers.values);
            start += len;
        }
        buffers.values = features;
        let mut next = memory.clone();
        buffers.run(&self.layers, &mut next.layers)?;
        let action = self.action(buffers.values, mask)?;
        *memory = next;
        Ok(action)
    }

    fn check_mask(&self, mask: &[bool]) -> Result<()> {
        match &self.head {
            Head::Categorical(sizes) if sizes.iter().sum::<usize>() == mask.len() => Ok(()),
            _ => Err(Error::invalid(
                "a mask needs one entry for each choice of a discrete action",
            )),
        }
    }

    fn action(&self, mut outputs: Vec<f32>, mask: Option<&[bool]>) -> Result<Action> {
        if outputs.iter().any(|value| value.is_nan()) {
            return Err(Error::invalid("the policy gives NaN for this observation"));
        }
        match &self.head {
            Head::Categorical(sizes) => {
                let mut end = 0;
                let best = |size: &usize| {
                    let start = end;
                    end += size;
                    let allowed =
                        (start..end).filter(|&choice| mask.is_none_or(|mask| mask[choice]));
                    let best = allowed.reduce(|best, choice| {
                        if outputs[choice] > outputs[best] {
                            choice
                        } else {
                            best
                        }
                    });
                    best.map(|choice| choice - start)
                        .ok_or_else(|| Error::invalid("the mask allows no action"))
                };
                sizes
                    .iter()
                    .map(best)
                    .collect::<Result<_>>()
                    .map(Action::Discrete)
            }
            Head::Bernoulli => Ok(Action::Discrete(
                outputs
                    .iter()
                    .map(|&logit| usize::from(logit > 0.0))
                    .collect(),
            )),
            Head::Continuous { tanh, rescale } => {
                for (value, &(low, high)) in outputs.iter_mut().zip(&self.bounds) {
                    let mean = if *tanh { value.tanh() } else { *value };
                    *value = if *rescale {
                        low + 0.5 * (mean + 1.0) * (high - low)
                    } else {
                        mean.max(low).min(high)
                    };
                }
                Ok(Action::Continuous(outputs))
            }
        }
    }
}

fn normalizers(checkpoint: &Checkpoint) -> Result<Vec<Normalizer>> {
    let Some(statistics) = checkpoint
        .statistics
        .as_ref()
        .filter(|statistics| statistics.norm_obs)
    else {
        return Ok(Vec::new());
    };
    statistics.check()?;
    let ranges = statistics.ranges_in(&checkpoint.observation_space).map_err(|error| {
        Error::unsupported(format!("{error}; if frames are stacked, normalise each one yourself and set `statistics` to None"))
    })?;
    let mut normalizers = Vec::new();
    for (moments, range) in statistics.observations.iter().zip(ranges) {
        normalizers.push(Normalizer {
            range,
            mean: moments.mean.clone(),
            deviation: moments
                .var
                .iter()
                .map(|var| (var + statistics.epsilon).sqrt())
                .collect(),
            bounds: statistics.bounds_of(moments)?,
        });
    }
    Ok(normalizers)
}

impl Normalizer {
    /// `part` is the piece of the observation from `start` on.
    fn apply(&self, start: usize, part: &mut [f32]) {
        let Some(values) = self
            .range
            .start
            .checked_sub(start)
            .and_then(|offset| part.get_mut(offset..offset + self.range.len()))
        else {
            return;
        };
        for (((value, mean), deviation), &bound) in values
            .iter_mut()
            .zip(&self.mean)
            .zip(&self.deviation)
            .zip(&self.bounds)
        {
            *value = ((f64::from(*value) - mean) / deviation)
                .max(-bound)
                .min(bound) as f32;
        }
    }
}
