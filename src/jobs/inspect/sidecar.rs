//! A summary of statistics or of a replay buffer.

use serde::Serialize;

use ckpt_core::error::Result;
use ckpt_core::formats::sb3::Standalone;
use ckpt_core::model::tensor::Finiteness;
use ckpt_core::model::{Moments, ReplayBuffer, Statistics};

/// A summary of `VecNormalize` statistics or of a replay buffer.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SidecarSummary {
    /// The name of its Python class.
    pub class: String,
    /// The space, as Gymnasium prints it.
    pub observation_space: String,
    /// The same for the actions.
    pub action_space: String,
    /// Whether it is free of NaN and infinity.
    pub finite: bool,
    /// What only its kind has.
    #[serde(flatten)]
    pub content: SidecarContent,
}

/// The numbers of either kind of sidecar file.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the fields have the names of SB3's attributes")]
pub enum SidecarContent {
    /// The attributes of a `VecNormalize`.
    Statistics {
        norm_obs: bool,
        norm_reward: bool,
        training: bool,
        clip_obs: f64,
        clip_reward: f64,
        gamma: f64,
        epsilon: f64,
        observations: Vec<RunningMoments>,
        returns: RunningMoments,
    },
    /// The size of a replay buffer, how many episodes end in it, and its mean reward a step.
    ReplayBuffer {
        transitions: usize,
        capacity: usize,
        n_envs: usize,
        episodes: usize,
        mean_reward: Option<f64>,
    },
}

/// One of SB3's `RunningMeanStd`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunningMoments {
    /// The entry of a `Dict` observation that it is for.
    pub key: Option<String>,
    /// How many samples it has seen.
    pub count: f64,
    /// The mean of each element.
    pub mean: Vec<f64>,
    /// The variance of each element.
    pub var: Vec<f64>,
}

impl From<&Moments> for RunningMoments {
    fn from(moments: &Moments) -> Self {
        Self {
            key: moments.key.clone(),
            count: moments.count,
            mean: moments.mean.clone(),
            var: moments.var.clone(),
        }
    }
}

impl SidecarSummary {
    pub(super) fn new(file: &Standalone) -> Result<Self> {
        match file {
            Standalone::Statistics(statistics) => Ok(Self::of_statistics(statistics)),
            Standalone::Buffer(buffer) => Self::of_buffer(buffer),
        }
    }

    fn of_statistics(statistics: &Statistics) -> Self {
        let class = statistics.class.as_ref().map(ToString::to_string);
        Self {
            class: class.unwrap_or_else(|| "VecNormalize".to_owned()),
            observation_space: statistics.observation_space.to_string(),
            action_space: statistics.action_space.to_string(),
            finite: statistics.is_finite(),
            content: SidecarContent::Statistics {
                norm_obs: statistics.norm_obs,
                norm_reward: statistics.norm_reward,
                training: statistics.training,
                clip_obs: statistics.clip_obs,
                clip_reward: statistics.clip_reward,
                gamma: statistics.gamma,
                epsilon: statistics.epsilon,
                observations: statistics
                    .observations
                    .iter()
                    .map(RunningMoments::from)
                    .collect(),
                returns: RunningMoments::from(&statistics.returns),
            },
        }
    }

    fn of_buffer(buffer: &ReplayBuffer) -> Result<Self> {
        let saved = buffer.transitions()?;
        let count = saved.rows() * saved.n_envs();
        let mut finite = true;
        let observations = saved.observations.iter().chain(&saved.next_observations);
        for array in observations.chain([&saved.actions, &saved.rewards]) {
            finite &= array.finiteness()? == Finiteness::Finite;
        }
        let total: f64 = saved.rewards.to_f64()?[..count].iter().sum();
        let ends = saved.dones.to_f32()?;
        Ok(Self {
            class: buffer.class.name().to_owned(),
            observation_space: buffer.observation_space()?.to_string(),
            action_space: buffer.action_space()?.to_string(),
            finite,
            content: SidecarContent::ReplayBuffer {
                transitions: count,
                capacity: saved.capacity() * saved.n_envs(),
                n_envs: saved.n_envs(),
                episodes: ends[..count].iter().filter(|&&end| end != 0.0).count(),
                mean_reward: (count > 0).then(|| total / count as f64),
            },
        })
    }
}
