//! The environments as the policy sees them: rearranged, normalised and watched.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::env::{Batch, End, Episode, Layout, VecEnv};
use crate::episodes::Episodes;
use crate::normalizer::Normalizer;
use crate::{EnvError, Error, Result};

/// Each list has the environments one after another.
pub(crate) struct World {
    pub observations: Vec<f32>,
    /// The same before normalising.
    raw: Vec<f32>,
    /// And again in float64, if the environment's need that.
    exact: Vec<f64>,
    /// The last observation of each episode that a time limit has just ended.
    pub terminal: Vec<f32>,
    pub rewards: Vec<f32>,
    /// Whether the observation is the first of its episode.
    pub starts: Vec<bool>,
    pub normalizer: Option<Normalizer>,
    pub episodes: Episodes,
    /// Evaluation changes neither the statistics nor the list of episodes.
    is_training: bool,
    envs: Box<dyn VecEnv>,
    batch: Batch,
    layout: Layout,
    stop: Arc<AtomicBool>,
}

impl World {
    pub fn new(
        mut envs: Box<dyn VecEnv>,
        layout: Layout,
        normalizer: Option<Normalizer>,
        episodes: Episodes,
        stop: Arc<AtomicBool>,
    ) -> Self {
        envs.watch(&stop);
        let (count, len) = (envs.count(), layout.len());
        let batch = Batch::new(count, len, envs.is_wide());
        Self {
            exact: batch.exact.clone(),
            observations: vec![0.0; count * len],
            raw: vec![0.0; count * len],
            terminal: vec![0.0; count * len],
            rewards: vec![0.0; count],
            starts: vec![true; count],
            normalizer,
            episodes,
            is_training: true,
            envs,
            batch,
            layout,
            stop,
        }
    }

    pub fn count(&self) -> usize {
        self.starts.len()
    }

    pub fn ends(&self) -> &[End] {
        &self.batch.ends
    }

    /// The episodes that the last step ended.
    pub fn finished(&self) -> &[Episode] {
        &self.batch.episodes
    }

    pub fn go_on(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            Err(Error::Stopped)
        } else {
            Ok(())
        }
    }

    pub fn reset(&mut self, seed: u64, is_training: bool) -> Result<()> {
        self.is_training = is_training;
        self.batch = Batch::new(self.count(), self.layout.len(), self.envs.is_wide());
        let result = self.envs.reset(seed, &mut self.batch);
        self.starts.fill(true);
        self.normalizer
            .iter_mut()
            .for_each(Normalizer::forget_returns);
        self.observe(result)
    }

    pub fn step(&mut self, actions: &[f32]) -> Result<()> {
        self.batch.episodes.clear();
        let result = self.envs.step(actions, &mut self.batch);
        self.starts
            .iter_mut()
            .zip(&self.batch.ends)
            .for_each(|(start, end)| *start = *end != End::Running);
        self.observe(result)?;
        self.rewards.copy_from_slice(&self.batch.rewards);
        if let Some(normalizer) = &mut self.normalizer {
            if self.is_training && normalizer.statistics.training {
                normalizer.learn_rewards(&self.rewards, &self.starts);
            }
            self.rewards
                .iter_mut()
                .for_each(|reward| *reward = normalizer.reward(*reward));
        }
        self.batch
            .episodes
            .iter()
            .filter(|_| self.is_training)
            .for_each(|episode| self.episodes.push(episode));
        Ok(())
    }

    fn observe(&mut self, exchange: Result<(), EnvError>) -> Result<()> {
        // A signal may have ended a Python child too, and that is no failure of the environment.
        self.go_on()?;
        exchange.map_err(Error::Env)?;
        let len = self.layout.len();
        let cut_off = || {
            (0..self.starts.len())
                .filter(|&env| self.batch.ends[env] == End::Truncated)
                .map(|env| env * len..(env + 1) * len)
        };
        let is_finite = |values: &[f32]| {
            values
                .iter()
                .fold(true, |all, value| all & value.is_finite())
        };
        if !(is_finite(&self.batch.observations)
            && is_finite(&self.batch.rewards)
            && cut_off().all(|row| is_finite(&self.batch.terminal[row])))
        {
            return Err(Error::Env(
                "it gave an observation or a reward that is NaN or infinite".into(),
            ));
        }
        self.layout.arrange(&self.batch.observations, &mut self.raw);
        cut_off().for_each(|row| {
            self.layout
                .arrange(&self.batch.terminal[row.clone()], &mut self.terminal[row])
        });
        self.layout.arrange(&self.batch.exact, &mut self.exact);
        let Some(normalizer) = &mut self.normalizer else {
            self.observations.copy_from_slice(&self.raw);
            return Ok(());
        };
        let is_wide = !self.exact.is_empty();
        if self.is_training && normalizer.statistics.training {
            if is_wide {
                normalizer.learn_observations(&self.exact, len);
            } else {
                normalizer.learn_observations(&self.raw, len);
            }
        }
        let previous = std::mem::replace(&mut self.observations, self.raw.clone());
        let mut exact_terminal = vec![0.0; if is_wide { len } else { 0 }];
        for row in cut_off() {
            self.layout.arrange(
                self.batch
                    .exact_terminal
                    .get(row.clone())
                    .unwrap_or_default(),
                &mut exact_terminal,
            );
            normalizer.observation(
                &mut self.terminal[row.clone()],
                &exact_terminal,
                Some(&previous[row]),
            );
        }
        for (env, &is_start) in self.starts.iter().enumerate() {
            let row = env * len..(env + 1) * len;
            let before = if is_start {
                None
            } else {
                Some(&previous[row.clone()])
            };
            normalizer.observation(
                &mut self.observations[row.clone()],
                self.exact.get(row).unwrap_or_default(),
                before,
            );
        }
        Ok(())
    }

    /// The observations before normalising, as exactly as the environment gave them.
    pub fn originals(&self) -> Vec<f64> {
        if self.exact.is_empty() {
            self.raw.iter().copied().map(f64::from).collect()
        } else {
            self.exact.clone()
        }
    }
}
