//! SB3's `VecNormalize`.

use std::ops::Range;

use ckpt_migrate::{Moments, Space, Statistics};

use crate::Result;

pub(crate) struct Normalizer {
    pub statistics: Statistics,
    /// For each of the statistics' moments, its part of a flat observation.
    ranges: Vec<Range<usize>>,
    /// And the bound on each of its elements.
    bounds: Vec<Vec<f64>>,
    /// If frames are stacked after normalising, the length of one. Only the newest is then normalised.
    frame: Option<usize>,
    /// The discounted return of each environment.
    returns: Vec<f64>,
}

impl Normalizer {
    pub fn new(statistics: Statistics, space: &Space) -> Result<Self> {
        let (ranges, frame) = match (statistics.observations.as_slice(), space.shape()) {
            _ if !statistics.norm_obs => (Vec::new(), None),
            ([Moments { shape, .. }], Some(&[len]))
                if shape.len() == 1 && len > shape[0] && len.is_multiple_of(shape[0]) =>
            {
                (
                    std::iter::once(len - shape[0]..len).collect(),
                    Some(shape[0]),
                )
            }
            _ => (statistics.ranges_in(space)?, None),
        };
        let bounds = statistics
            .observations
            .iter()
            .map(|moments| statistics.bounds_of(moments))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            statistics,
            ranges,
            bounds,
            frame,
            returns: Vec::new(),
        })
    }

    /// Counts one observation of `len` numbers from each environment.
    pub fn learn_observations<T: Copy + Into<f64>>(&mut self, observations: &[T], len: usize) {
        for (moments, range) in self
            .statistics
            .observations
            .iter_mut()
            .zip(&self.ranges)
            .filter(|(_, range)| !range.is_empty())
        {
            update(moments, observations.len() / len, |env, index| {
                observations[env * len + range.start + index].into()
            });
        }
    }

    pub fn learn_rewards(&mut self, rewards: &[f32], is_done: &[bool]) {
        self.returns.resize(rewards.len(), 0.0);
        self.returns
            .iter_mut()
            .zip(rewards)
            .for_each(|(total, &reward)| {
                *total = *total * self.statistics.gamma + f64::from(reward)
            });
        update(&mut self.statistics.returns, rewards.len(), |env, _| {
            self.returns[env]
        });
        self.returns
            .iter_mut()
            .zip(is_done)
            .filter(|(_, is_done)| **is_done)
            .for_each(|(total, _)| *total = 0.0);
    }

    pub fn forget_returns(&mut self) {
        self.returns.clear();
    }

    /// `exact` is the same observation in float64, or empty. `previous` is the normalised one before it, unless an episode starts.
    pub fn observation(&self, observation: &mut [f32], exact: &[f64], previous: Option<&[f32]>) {
        for ((moments, range), bounds) in self
            .statistics
            .observations
            .iter()
            .zip(&self.ranges)
            .zip(&self.bounds)
        {
            for (element, place) in range.clone().enumerate() {
                let raw = exact
                    .get(place)
                    .copied()
                    .unwrap_or(observation[place].into());
                let normalized = (raw - moments.mean[element])
                    / (moments.var[element] + self.statistics.epsilon).sqrt();
                observation[place] = normalized.max(-bounds[element]).min(bounds[element]) as f32;
            }
        }
        if let Some(frame) = self.frame {
            let older = observation.len() - frame;
            match previous {
                Some(previous) => observation[..older].copy_from_slice(&previous[frame..]),
                None => observation[..older].fill(0.0),
            }
        }
    }

    pub fn reward(&self, reward: f32) -> f32 {
        let Statistics {
            norm_reward,
            epsilon,
            clip_reward,
            ref returns,
            ..
        } = self.statistics;
        if norm_reward {
            (f64::from(reward) / (returns.var[0] + epsilon).sqrt())
                .max(-clip_reward)
                .min(clip_reward) as f32
        } else {
            reward
        }
    }
}

/// Merges a batch into running moments. `sample` takes an environment and an element.
fn update(moments: &mut Moments, envs: usize, sample: impl Fn(usize, usize) -> f64) {
    let (before, added) = (moments.count, envs as f64);
    moments.count += added;
    for (index, (mean, var)) in moments.mean.iter_mut().zip(&mut moments.var).enumerate() {
        let batch_mean = (0..envs).map(|env| sample(env, index)).sum::<f64>() / added;
        let squares: f64 = (0..envs)
            .map(|env| (sample(env, index) - batch_mean).powi(2))
            .sum();
        let delta = batch_mean - *mean;
        *mean += delta * added / moments.count;
        *var = (*var * before + squares + delta * delta * before * added / moments.count)
            / moments.count;
    }
}
