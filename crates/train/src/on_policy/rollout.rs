//! The steps that one update learns from, and minibatches of them.

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use crate::agent::Agent;
use crate::agent::Input;
use crate::error::{Error, Result};
use crate::observations::Observations;
use crate::settings::zeros;
use crate::vec_env::VecEnv;

/// Row `step * envs + env` is one step of one environment.
pub struct Rollout {
    pub envs: usize,
    pub observations: Observations,
    /// The LSTM states before each row.
    pub memory: Vec<f32>,
    pub masks: Vec<bool>,
    pub starts: Vec<bool>,
    pub actions: Vec<f32>,
    pub log_probs: Vec<f32>,
    pub rewards: Vec<f32>,
    pub values: Vec<f32>,
    pub advantages: Vec<f32>,
    /// What the critic learns: the advantages plus the values, unless a callback has changed either.
    pub returns: Vec<f32>,
}

/// Some rows of a rollout, side by side.
#[derive(Default)]
pub(super) struct Minibatch {
    observations: Observations,
    memory: Vec<f32>,
    starts: Vec<f32>,
    pub masks: Vec<bool>,
    pub advantages: Vec<f32>,
}

fn row_of<T>(all: &[T], row: usize, rows: usize) -> &[T] {
    let width = all.len() / rows;
    &all[row * width..][..width]
}

fn put<T: Copy>(all: &mut [T], step: usize, values: &[T]) {
    all[step * values.len()..][..values.len()].copy_from_slice(values);
}

impl Rollout {
    pub(crate) fn new(agent: &Agent, vec_env: &VecEnv, steps: usize) -> Result<Self> {
        const WHAT: &str = "a rollout of `n_steps` steps";
        let envs = vec_env.count();
        let rows = [steps, envs];
        let observations = [steps, vec_env.observations.len()];
        Ok(Self {
            envs,
            observations: if vec_env.shows_bytes {
                Observations::Bytes(zeros(&observations, WHAT)?)
            } else {
                Observations::Numbers(zeros(&observations, WHAT)?)
            },
            memory: zeros(&[steps, envs, agent.memory_len], WHAT)?,
            masks: zeros(&[steps, vec_env.masks().len()], WHAT)?,
            starts: zeros(&rows, WHAT)?,
            actions: zeros(&[steps, envs, agent.distribution.action_len()], WHAT)?,
            log_probs: zeros(&rows, WHAT)?,
            rewards: zeros(&rows, WHAT)?,
            values: zeros(&rows, WHAT)?,
            advantages: zeros(&rows, WHAT)?,
            returns: zeros(&rows, WHAT)?,
        })
    }

    /// For one that was collected elsewhere.
    pub(crate) fn check(&self, agent: &Agent) -> Result<()> {
        let mask_len = if self.masks.is_empty() {
            0
        } else {
            agent.distribution.outputs
        };
        let lens = [
            self.observations.len(),
            self.memory.len(),
            self.masks.len(),
            self.actions.len(),
            self.starts.len(),
            self.log_probs.len(),
            self.values.len(),
            self.advantages.len(),
            self.returns.len(),
        ];
        let widths = [
            agent.blueprint.observation_len,
            agent.memory_len,
            mask_len,
            agent.distribution.action_len(),
            1,
            1,
            1,
            1,
            1,
        ];
        if self.len() == 0
            || self.envs == 0
            || lens != widths.map(|width| width * self.len())
            || !agent.distribution.holds(&self.actions)
        {
            return Err(Error::invalid("the rollout buffer does not fit the policy"));
        }
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.rewards.len()
    }

    pub(crate) fn action(&self, row: usize) -> &[f32] {
        row_of(&self.actions, row, self.len())
    }

    /// Keeps what the policy saw and did at this step.
    pub(crate) fn record(
        &mut self,
        step: usize,
        vec_env: &VecEnv,
        memory: &[f32],
        actions: &[f32],
    ) {
        match &mut self.observations {
            Observations::Numbers(all) => put(all, step, &vec_env.observations),
            Observations::Bytes(all) => {
                for (byte, &value) in all[step * vec_env.observations.len()..]
                    .iter_mut()
                    .zip(&vec_env.observations)
                {
                    *byte = value as u8;
                }
            }
        }
        put(&mut self.memory, step, memory);
        put(&mut self.masks, step, vec_env.masks());
        put(&mut self.starts, step, &vec_env.starts);
        put(&mut self.actions, step, actions);
    }

    /// Generalized advantage estimation, given the values and the starts that follow the last step.
    pub(crate) fn estimate_advantages(
        &mut self,
        last_values: &[f32],
        last_starts: &[bool],
        gamma: f32,
        lambda: f32,
    ) {
        for row in (0..self.len()).rev() {
            let next = row + self.envs;
            let (is_start, future) = match next.checked_sub(self.len()) {
                Some(env) => (last_starts[env], last_values[env]),
                None => (
                    self.starts[next],
                    self.values[next] + lambda * self.advantages[next],
                ),
            };
            let future = if is_start { 0.0 } else { gamma * future };
            self.advantages[row] = self.rewards[row] + future - self.values[row];
            self.returns[row] = self.advantages[row] + self.values[row];
        }
    }

    /// NaN if the returns are all equal.
    pub(crate) fn explained_variance(&self) -> f64 {
        let total = mean_and_squares(self.returns.iter().copied()).1;
        let unexplained = mean_and_squares(
            self.returns
                .iter()
                .zip(&self.values)
                .map(|(target, value)| target - value),
        )
        .1;
        if total == 0.0 {
            f64::NAN
        } else {
            1.0 - unexplained / total
        }
    }

    /// All rows: shuffled, or for an LSTM one environment after another from a random place on.
    pub(crate) fn order(&self, random: &mut impl Rng, rows: &mut Vec<usize>) {
        rows.clear();
        for env in 0..self.envs {
            rows.extend((env..self.len()).step_by(self.envs));
        }
        if self.memory.is_empty() {
            rows.shuffle(random);
        } else {
            rows.rotate_left(random.random_range(0..self.len()));
        }
    }
}

impl Minibatch {
    pub fn gather(&mut self, rollout: &Rollout, rows: &[usize]) {
        let all = rollout.len();
        let width = rollout.observations.len() / all;
        let ranges = rows.iter().map(|row| row * width..(row + 1) * width);
        self.observations.gather(&rollout.observations, ranges);
        self.memory.clear();
        self.starts.clear();
        self.masks.clear();
        self.advantages.clear();
        for (place, &row) in rows.iter().enumerate() {
            self.advantages.push(rollout.advantages[row]);
            if !rollout.masks.is_empty() {
                self.masks.extend(row_of(&rollout.masks, row, all));
            }
            if rollout.memory.is_empty() {
                continue;
            }
            let goes_on = place > 0 && row >= rollout.envs && !rollout.starts[row];
            self.starts.push(f32::from(!goes_on));
            self.memory.extend(row_of(&rollout.memory, row, all));
        }
    }

    pub fn input(&self) -> Input<'_> {
        Input {
            memory: &self.memory,
            starts: &self.starts,
            ..self.observations.input()
        }
    }

    /// To a mean of 0 and a standard deviation of 1. A lone advantage stays as it is.
    pub fn normalize_advantages(&mut self) {
        if self.advantages.len() < 2 {
            return;
        }
        let (mean, squares) = mean_and_squares(self.advantages.iter().copied());
        let std_dev = (squares / (self.advantages.len() - 1) as f64).sqrt() + 1e-8;
        for advantage in &mut self.advantages {
            *advantage = ((f64::from(*advantage) - mean) / std_dev) as f32;
        }
    }
}

/// The mean, and the sum of squared distances from it.
fn mean_and_squares(values: impl ExactSizeIterator<Item = f32> + Clone) -> (f64, f64) {
    let mean = values.clone().map(f64::from).sum::<f64>() / values.len() as f64;
    let squares = values.map(|value| (f64::from(value) - mean).powi(2)).sum();
    (mean, squares)
}
