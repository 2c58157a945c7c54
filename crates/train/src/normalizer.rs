//! SB3's `VecNormalize`.

use crate::env::Frames;
use crate::error::Result;
use ckpt_core::lowering::Scaling;
use ckpt_core::model::{Moments, Space, Statistics};

pub(super) struct Normalizer {
    pub statistics: Statistics,
    /// One for each of the statistics' moments.
    scalings: Vec<Scaling>,
    /// The discounted return of each environment.
    returns: Vec<f64>,
}

impl Normalizer {
    pub fn new(statistics: Statistics, space: &Space) -> Result<Self> {
        let scalings = if statistics.norm_obs {
            Scaling::for_space(&statistics, space)?
        } else {
            Vec::new()
        };
        Ok(Self {
            scalings,
            statistics,
            returns: Vec::new(),
        })
    }

    /// Whether frames are stacked after normalising. Only the newest is then normalised.
    pub fn sees_frames(&self) -> bool {
        self.scalings.iter().any(|scaling| scaling.frames > 1)
    }

    /// Counts the observation of each environment.
    pub fn learn_observations(&mut self, raw: &Frames, envs: usize) {
        for (moments, scaling) in self
            .statistics
            .observations
            .iter_mut()
            .zip(&mut self.scalings)
        {
            if !scaling.range.is_empty() {
                update(moments, envs, |env, element| {
                    raw.exact(raw.row(env).start + scaling.frame(0).start + element)
                });
                scaling.follow(moments, self.statistics.epsilon);
            }
        }
    }

    pub fn learn_rewards(&mut self, rewards: &[f32], is_done: &[bool]) {
        self.returns.resize(rewards.len(), 0.0);
        for (total, &reward) in self.returns.iter_mut().zip(rewards) {
            *total = *total * self.statistics.gamma + f64::from(reward);
        }
        update(&mut self.statistics.returns, rewards.len(), |env, _| {
            self.returns[env]
        });
        for (total, &is_done) in self.returns.iter_mut().zip(is_done) {
            if is_done {
                *total = 0.0;
            }
        }
    }

    pub fn forget_returns(&mut self) {
        self.returns.clear();
    }

    /// Writes the parts of one observation that are normalised.
    pub fn scale<T: Copy + Into<f64>>(&self, raw: &[T], observation: &mut [f32]) {
        for scaling in &self.scalings {
            scaling.apply_to_newest(1, raw, observation);
        }
    }

    /// The same for one environment. `previous` is its normalised observation before, unless an
    /// episode starts.
    pub fn observation(
        &self,
        raw: &Frames,
        env: usize,
        previous: Option<&[f32]>,
        observation: &mut [f32],
    ) {
        match raw.double.get(raw.row(env)) {
            Some(exact) => self.scale(exact, observation),
            None => self.scale(&raw.single[raw.row(env)], observation),
        }
        for scaling in self.scalings.iter().filter(|scaling| scaling.frames > 1) {
            let older = &mut observation[scaling.range.start..scaling.frame(0).start];
            match previous {
                Some(previous) => {
                    older.copy_from_slice(&previous[scaling.range.clone()][scaling.mean.len()..])
                }
                None => older.fill(0.0),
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
        if !norm_reward {
            return reward;
        }
        let scaled = f64::from(reward) / (returns.var[0] + epsilon).sqrt();
        scaled.max(-clip_reward).min(clip_reward) as f32
    }
}

/// Merges a batch into running moments. `sample` takes an environment and an element.
fn update(moments: &mut Moments, envs: usize, sample: impl Fn(usize, usize) -> f64) {
    let before = moments.count;
    let added = envs as f64;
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
