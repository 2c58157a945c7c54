//! The environments as the policy sees them: rearranged, normalised and watched.

use std::borrow::BorrowMut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ckpt_kernels::all_finite;

use crate::env::{Batch, End, Envs, Episode, Frames, Layout, Needs};
use crate::episodes::Episodes;
use crate::error::{EnvError, Error, Result};
use crate::normalizer::Normalizer;
use ckpt_core::model::Checkpoint;

/// Each list has the environments one after another.
pub(super) struct VecEnv<E = Envs> {
    pub observations: Vec<f32>,
    /// The last observation of each episode that a time limit has just ended.
    pub terminal: Vec<f32>,
    /// The same two before normalising, and the observations before the last step.
    pub raw: Frames,
    pub raw_terminal: Frames,
    pub raw_before: Frames,
    pub rewards: Vec<f32>,
    /// Whether the observation is the first of its episode.
    pub starts: Vec<bool>,
    pub normalizer: Option<Normalizer>,
    pub episodes: Episodes,
    /// Whether every number that the policy sees is a byte.
    pub shows_bytes: bool,
    /// If not, neither the statistics nor the list of episodes change.
    pub is_training: bool,
    previous: Vec<f32>,
    envs: E,
    batch: Batch,
    layout: Layout,
    stop: Arc<AtomicBool>,
}

impl<E: BorrowMut<Envs>> VecEnv<E> {
    pub fn new(
        checkpoint: &Checkpoint,
        mut envs: E,
        layout: Layout,
        needs: Needs,
        stop: &Arc<AtomicBool>,
    ) -> Result<Self> {
        let space = &checkpoint.observation_space;
        let normalizer = match &checkpoint.statistics {
            Some(statistics) => Some(Normalizer::new(statistics.clone(), space)?),
            None => None,
        };
        let is_normalized = checkpoint
            .statistics
            .as_ref()
            .is_some_and(|statistics| statistics.norm_obs);
        let inner = &mut envs.borrow_mut().0;
        inner.watch(stop);
        let batch = Batch::new(inner.as_ref(), needs);
        let frames = Frames::new(inner.as_ref(), layout.len());
        Ok(Self {
            observations: frames.single.clone(),
            terminal: frames.single.clone(),
            previous: frames.single.clone(),
            raw: frames.clone(),
            raw_terminal: frames.clone(),
            raw_before: frames,
            rewards: batch.rewards.clone(),
            starts: vec![true; inner.count()],
            normalizer,
            episodes: Episodes::new(&checkpoint.attributes),
            shows_bytes: !is_normalized && space.parts().iter().all(|(_, part)| part.is_image()),
            is_training: false,
            envs,
            batch,
            layout,
            stop: stop.clone(),
        })
    }

    pub fn count(&self) -> usize {
        self.starts.len()
    }

    pub fn ends(&self) -> &[End] {
        &self.batch.ends
    }

    pub fn raw_rewards(&self) -> &[f32] {
        &self.batch.rewards
    }

    /// For each choice of each environment, whether it is allowed. It is empty without masks.
    pub fn masks(&self) -> &[bool] {
        &self.batch.masks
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

    pub fn reset(&mut self, seed: u64) -> Result<()> {
        self.batch.ends.fill(End::Running);
        self.batch.rewards.fill(0.0);
        let exchange = self.envs.borrow_mut().0.reset(seed, &mut self.batch);
        self.check(exchange)?;
        self.starts.fill(true);
        if let Some(normalizer) = &mut self.normalizer {
            normalizer.forget_returns();
        }
        self.observe();
        Ok(())
    }

    pub fn step(&mut self, actions: &[f32]) -> Result<()> {
        self.batch.episodes.clear();
        let exchange = self.envs.borrow_mut().0.step(actions, &mut self.batch);
        self.check(exchange)?;
        for (is_start, &end) in self.starts.iter_mut().zip(&self.batch.ends) {
            *is_start = end != End::Running;
        }
        self.observe();
        self.rewards.copy_from_slice(&self.batch.rewards);
        if let Some(normalizer) = &mut self.normalizer {
            if self.is_training && normalizer.statistics.training {
                normalizer.learn_rewards(&self.rewards, &self.starts);
            }
            for reward in &mut self.rewards {
                *reward = normalizer.reward(*reward);
            }
        }
        if self.is_training {
            for episode in &self.batch.episodes {
                self.episodes.push(episode);
            }
        }
        Ok(())
    }

    /// HER's `compute_reward`, for `count` achieved goals and as many desired ones.
    pub fn goal_rewards(
        &mut self,
        count: usize,
        goals: &[f64],
        rewards: &mut Vec<f32>,
    ) -> Result<()> {
        let exchange = self.envs.borrow_mut().0.goal_rewards(count, goals, rewards);
        self.go_on()?;
        match exchange.map_err(Error::Env)? {
            false => Err(Error::unsupported(
                "HER needs an environment with compute_reward(), and this one has none",
            )),
            true if all_finite(rewards) => Ok(()),
            true => Err(Error::Env("compute_reward gave NaN or infinity".into())),
        }
    }

    fn check(&self, exchange: Result<(), EnvError>) -> Result<()> {
        // A signal may have ended a Python child too, and that is no failure of the environment.
        self.go_on()?;
        exchange.map_err(Error::Env)?;
        let Batch {
            observations,
            terminal,
            rewards,
            ..
        } = &self.batch;
        let mut ended = (0..self.count()).filter(|&env| self.batch.has_terminal(env));
        if all_finite(&observations.single)
            && all_finite(rewards)
            && ended.all(|env| all_finite(&terminal.single[terminal.row(env)]))
        {
            Ok(())
        } else {
            Err(Error::Env(
                "it gave an observation or a reward that is NaN or infinite".into(),
            ))
        }
    }

    fn observe(&mut self) {
        let envs = self.count();
        std::mem::swap(&mut self.raw, &mut self.raw_before);
        std::mem::swap(&mut self.observations, &mut self.previous);
        for env in 0..envs {
            let earlier = Some(&self.raw_before);
            self.layout.arrange(
                &self.batch.observations,
                earlier.filter(|_| !self.starts[env]),
                env,
                &mut self.raw,
            );
            if self.batch.has_terminal(env) {
                let row = self.raw.row(env);
                self.layout
                    .arrange(&self.batch.terminal, earlier, env, &mut self.raw_terminal);
                self.terminal[row.clone()].copy_from_slice(&self.raw_terminal.single[row]);
            }
        }
        self.observations.copy_from_slice(&self.raw.single);

        let Some(normalizer) = &mut self.normalizer else {
            return;
        };
        if self.is_training && normalizer.statistics.training {
            normalizer.learn_observations(&self.raw, envs);
        }
        for env in 0..envs {
            let row = self.raw.row(env);
            let previous = Some(&self.previous[row.clone()]);
            if self.batch.has_terminal(env) {
                normalizer.observation(
                    &self.raw_terminal,
                    env,
                    previous,
                    &mut self.terminal[row.clone()],
                );
            }
            let previous = if self.starts[env] { None } else { previous };
            normalizer.observation(&self.raw, env, previous, &mut self.observations[row]);
        }
    }
}
