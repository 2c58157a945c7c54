//! Gymnasium's spaces and SB3's `VecNormalize`, as `_spaces.py` describes them.

use serde::Deserialize;

use super::wrapper::Wrapper;
use crate::error::EnvError;
use ckpt_core::model::{DType, Moments, Space, Statistics, Tensor};

#[derive(Deserialize)]
pub(super) enum Described {
    Box { low: Array, high: Array },
    Discrete { n: usize, start: i64, dtype: String },
    MultiDiscrete { counts: Array, start: Option<Array> },
    MultiBinary { shape: Vec<usize>, is_count: bool },
    Dict(Vec<(String, Described)>),
}

#[derive(Deserialize)]
pub(super) struct Array {
    dtype: String,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

fn dtype_named(name: &str) -> Result<DType, EnvError> {
    Ok(DType::named(name).ok_or(format!("a space of {name} is not supported"))?)
}

impl Array {
    fn tensor(self) -> Result<Tensor, EnvError> {
        Ok(Tensor::from_bytes(
            dtype_named(&self.dtype)?,
            &self.shape,
            self.bytes,
        )?)
    }
}

impl Described {
    pub fn space(self) -> Result<Space, EnvError> {
        Ok(match self {
            Self::Box { low, high } => Space::bounded(low.tensor()?, high.tensor()?)?,
            Self::Discrete { n, start, dtype } => Space::Discrete {
                n,
                start,
                dtype: dtype_named(&dtype)?,
            },
            Self::MultiDiscrete { counts, start } => Space::MultiDiscrete {
                counts: counts.tensor()?,
                start: start.map(Array::tensor).transpose()?,
            },
            Self::MultiBinary { shape, is_count } => Space::MultiBinary { shape, is_count },
            Self::Dict(entries) => {
                let parts = entries
                    .into_iter()
                    .map(|(key, part)| Ok((key, part.space()?)));
                Space::Dict(parts.collect::<Result<_, EnvError>>()?)
            }
        })
    }
}

#[derive(Deserialize)]
pub(super) struct DescribedWrapper {
    observation_space: Described,
    action_space: Described,
    observations: Vec<DescribedMoments>,
    returns: DescribedMoments,
    norm_obs: bool,
    norm_reward: bool,
    training: bool,
    /// These are arrays, since JSON has no infinity.
    clip_obs: Array,
    clip_reward: Array,
    gamma: f64,
    epsilon: f64,
    obstacle: Option<String>,
}

#[derive(Deserialize)]
struct DescribedMoments {
    key: Option<String>,
    mean: Array,
    var: Array,
    count: f64,
}

impl DescribedMoments {
    fn moments(self) -> Result<Moments, EnvError> {
        let mean = self.mean.tensor()?;
        let mut moments = Moments::new(self.key.as_deref(), mean.shape())?;
        moments.mean = mean.to_f64()?;
        moments.var = self.var.tensor()?.to_f64()?;
        moments.count = self.count;
        Ok(moments)
    }
}

impl DescribedWrapper {
    pub fn wrapper(self) -> Result<Wrapper, EnvError> {
        let greatest =
            |bounds: &Tensor| Ok::<_, EnvError>(bounds.to_f64()?.into_iter().fold(0.0, f64::max));
        let clip_obs = self.clip_obs.tensor()?;
        let observations = self.observations.into_iter().map(DescribedMoments::moments);
        let mut statistics =
            Statistics::new(self.observation_space.space()?, self.action_space.space()?)?;
        statistics.observations = observations.collect::<Result<_, _>>()?;
        statistics.returns = self.returns.moments()?;
        statistics.norm_obs = self.norm_obs;
        statistics.norm_reward = self.norm_reward;
        statistics.training = self.training;
        statistics.clip_obs = greatest(&clip_obs)?;
        statistics.clip_obs_by_element = (!clip_obs.shape().is_empty()).then_some(clip_obs);
        statistics.clip_reward = greatest(&self.clip_reward.tensor()?)?;
        statistics.gamma = self.gamma;
        statistics.epsilon = self.epsilon;
        statistics.check()?;
        Ok(Wrapper {
            statistics,
            obstacle: self.obstacle,
        })
    }
}
