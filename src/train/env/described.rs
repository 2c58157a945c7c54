//! Gymnasium's spaces and SB3's `VecNormalize`, as `_bridge.py` describes them.

use serde::Deserialize;

use super::wrapper::Wrapper;
use crate::model::{DType, Moments, Space, Statistics, Tensor};
use crate::train::error::EnvError;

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
        Ok(Moments {
            key: self.key,
            shape: mean.shape().to_vec(),
            mean: mean.to_f64()?,
            var: self.var.tensor()?.to_f64()?,
            count: self.count,
        })
    }
}

impl DescribedWrapper {
    pub fn wrapper(self) -> Result<Wrapper, EnvError> {
        let greatest =
            |bounds: &Tensor| Ok::<_, EnvError>(bounds.to_f64()?.into_iter().fold(0.0, f64::max));
        let clip_obs = self.clip_obs.tensor()?;
        let observations = self.observations.into_iter().map(DescribedMoments::moments);
        let statistics = Statistics {
            observations: observations.collect::<Result<_, _>>()?,
            returns: self.returns.moments()?,
            norm_obs: self.norm_obs,
            norm_reward: self.norm_reward,
            training: self.training,
            clip_obs: greatest(&clip_obs)?,
            clip_obs_by_element: (!clip_obs.shape().is_empty()).then_some(clip_obs),
            clip_reward: greatest(&self.clip_reward.tensor()?)?,
            gamma: self.gamma,
            epsilon: self.epsilon,
            ..Statistics::new(self.observation_space.space()?, self.action_space.space()?)?
        };
        statistics.check()?;
        Ok(Wrapper {
            statistics,
            obstacle: self.obstacle,
        })
    }
}
