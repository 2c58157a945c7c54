//! One iteration of PPO, in the order that it runs: collect, estimate advantages, optimize.

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;
use tch::{Device, Kind, Tensor};

use crate::distribution::{Distribution, Score};
use crate::env::End;
use crate::network::{Ends, Network};
use crate::optimizer::Optimizer;
use crate::recurrent::{Memory, Recurrence, Sequences};
use crate::settings::{Rates, Settings};
use crate::weights::{Weights, download, indices, sizes, upload};
use crate::world::World;
use crate::{Error, Result};

/// The health of one update. SB3 logs each field as `train/NAME`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Losses {
    /// The mean over the minibatches.
    pub policy_gradient_loss: f64,
    /// The mean over the minibatches.
    pub value_loss: f64,
    /// The mean over the minibatches.
    pub entropy_loss: f64,
    /// The share of rows whose ratio was clipped.
    pub clip_fraction: f64,
    /// The mean over the last epoch.
    pub approx_kl: f64,
    /// The weighted sum, for the last minibatch.
    pub loss: f64,
    /// How much of the returns' variance the values explain. NaN if the returns are all equal.
    pub explained_variance: f64,
    /// The mean deviation of continuous actions.
    pub std: Option<f64>,
}

pub(crate) struct Ppo {
    pub settings: Settings,
    pub weights: Weights,
    pub network: Network,
    pub optimizer: Optimizer,
    pub distribution: Distribution,
    pub device: Device,
    /// How a rollout stores observations: images take a quarter of the memory as bytes.
    pub observation_kind: Kind,
    pub random: Xoshiro256PlusPlus,
}

/// Row `step * envs + env` is one step of one environment.
pub(crate) struct Rollout {
    envs: usize,
    observations: Tensor,
    /// The LSTM states before each row.
    memory: Memory,
    starts: Vec<bool>,
    actions: Vec<f32>,
    log_probs: Vec<f32>,
    rewards: Vec<f32>,
    values: Vec<f32>,
    advantages: Vec<f32>,
}

impl Ppo {
    pub fn collect(&mut self, world: &mut World, memory: &mut Memory) -> Result<Rollout> {
        let _no_gradients = tch::no_grad_guard();
        let (envs, steps, width) = (
            world.count(),
            self.settings.n_steps,
            self.distribution.outputs(),
        );
        let mut rollout = Rollout {
            envs,
            observations: Tensor::f_empty(
                sizes(&[steps * envs, world.observations.len() / envs]),
                (self.observation_kind, self.device),
            )?,
            memory: self.network.memory(steps * envs, self.device)?,
            starts: Vec::new(),
            actions: Vec::new(),
            log_probs: Vec::new(),
            rewards: Vec::new(),
            values: Vec::new(),
            advantages: Vec::new(),
        };
        let ends = if self.network.critic_can_wait() {
            Ends::Actor
        } else {
            Ends::Both
        };
        let (mut exploration, mut slopes) = (None, vec![Score::default(); width]);
        for step in 0..steps {
            if step.is_multiple_of(self.settings.sde_sample_freq.unwrap_or(steps)) {
                exploration = self.exploration(envs)?;
            }
            let observations = self.batch(&world.observations, envs)?;
            rollout
                .observations
                .f_narrow(0, (step * envs) as i64, envs as i64)?
                .f_copy_(&observations)?;
            memory.forget(&world.starts)?;
            memory.record(&rollout.memory, step * envs)?;
            rollout.starts.extend(&world.starts);

            let forward =
                self.network
                    .forward(&observations, ends, &mut Recurrence::Step(memory))?;
            let noise = forward
                .latent
                .zip(exploration.as_ref())
                .map(|(latent, matrices)| download(&latent.f_unsqueeze(1)?.f_bmm(matrices)?))
                .transpose()?;
            let (outputs, first) = (finite(&forward.outputs)?, rollout.actions.len());
            for (env, row) in outputs.chunks(outputs.len() / envs).enumerate() {
                let start = rollout.actions.len();
                let noise = noise.as_ref().map(|noise| &noise[env * width / 2..]);
                self.distribution.sample(
                    &row[..width],
                    noise,
                    &mut self.random,
                    &mut rollout.actions,
                );
                rollout.log_probs.push(
                    self.distribution
                        .score(&row[..width], &rollout.actions[start..], &mut slopes)
                        .log_prob,
                );
                rollout.values.extend(row.get(width));
            }

            // RecurrentPPO only ever clips while it collects.
            world.step(
                &self
                    .distribution
                    .bounded(&rollout.actions[first..], self.network.lstms.is_empty()),
            )?;
            rollout.rewards.extend(&world.rewards);
            // A time limit cuts off rewards that would have followed, so the last value stands in for them.
            if world.ends().contains(&End::Truncated) {
                let values = self.values(&self.batch(&world.terminal, envs)?, memory)?;
                for ((reward, value), end) in rollout.rewards[step * envs..]
                    .iter_mut()
                    .zip(values)
                    .zip(world.ends())
                {
                    *reward += if *end == End::Truncated {
                        self.settings.gamma * value
                    } else {
                        0.0
                    };
                }
            }
        }
        if ends == Ends::Actor {
            for observations in rollout
                .observations
                .f_split(self.settings.batch_size.clamp(64, 4096) as i64, 0)?
            {
                rollout.values.extend(self.values(&observations, memory)?);
            }
        }
        let last_values = self.values(&self.batch(&world.observations, envs)?, memory)?;
        rollout.advantages = self.advantages(&rollout, &last_values, &world.starts);
        Ok(rollout)
    }

    /// Generalized advantage estimation.
    fn advantages(&self, rollout: &Rollout, last_values: &[f32], last_starts: &[bool]) -> Vec<f32> {
        let Settings {
            gamma, gae_lambda, ..
        } = self.settings;
        let (values, starts) = (
            [&rollout.values, last_values].concat(),
            [&rollout.starts, last_starts].concat(),
        );
        let mut advantages = vec![0.0; values.len()];
        for (row, reward) in rollout.rewards.iter().enumerate().rev() {
            let next = row + rollout.envs;
            let future = if starts[next] {
                0.0
            } else {
                gamma * (values[next] + gae_lambda * advantages[next])
            };
            advantages[row] = reward + future - values[row];
        }
        advantages.truncate(rollout.rewards.len());
        advantages
    }

    /// Returns the losses, and how many epochs were begun.
    pub fn optimize(
        &mut self,
        rollout: &Rollout,
        rates: Rates,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<(Losses, u64)> {
        let (mut all, mut epochs, mut last_epoch) = (Vec::new(), 0, 0);
        'epochs: for _ in 0..self.settings.n_epochs {
            (epochs, last_epoch) = (epochs + 1, all.len());
            for rows in self.order(rollout).chunks(self.settings.batch_size) {
                go_on()?;
                let outputs = self.replay(rollout, rows)?;
                let (losses, slopes) = self.loss(rollout, rows, &finite(&outputs)?, rates);
                all.push(losses);
                if self
                    .settings
                    .target_kl
                    .is_some_and(|target| losses.approx_kl > 1.5 * target)
                {
                    break 'epochs;
                }
                // This product has the loss's gradient.
                let mut gradient = self.weights.gradient(
                    &outputs
                        .f_view(-1)?
                        .f_dot(&upload(&slopes, &[slopes.len()], self.device)?)?,
                )?;
                let scale =
                    self.settings.max_grad_norm / (gradient.f_norm()?.f_double_value(&[])? + 1e-6);
                if scale < 1.0 {
                    drop(gradient.f_mul_scalar_(scale)?);
                }
                self.optimizer.step(&gradient, rates.learning_rate)?;
            }
        }
        let mean = |losses: &[Losses], field: fn(&Losses) -> f64| {
            losses.iter().map(field).sum::<f64>() / losses.len() as f64
        };
        let returns: Vec<_> = rollout
            .advantages
            .iter()
            .zip(&rollout.values)
            .map(|(advantage, value)| advantage + value)
            .collect();
        let (total, unexplained) = (spread(&returns).1, spread(&rollout.advantages).1);
        let losses = Losses {
            policy_gradient_loss: mean(&all, |losses| losses.policy_gradient_loss),
            value_loss: mean(&all, |losses| losses.value_loss),
            entropy_loss: mean(&all, |losses| losses.entropy_loss),
            clip_fraction: mean(&all, |losses| losses.clip_fraction),
            approx_kl: mean(&all[last_epoch..], |losses| losses.approx_kl),
            loss: all.last().map_or(f64::NAN, |losses| losses.loss),
            explained_variance: if total == 0.0 {
                f64::NAN
            } else {
                1.0 - unexplained / total
            },
            std: self.network.mean_deviation()?,
        };
        Ok((losses, epochs))
    }

    /// Shuffled, or for an LSTM one environment after another from a random place on.
    fn order(&mut self, rollout: &Rollout) -> Vec<usize> {
        let len = rollout.rewards.len();
        let mut rows: Vec<_> = (0..rollout.envs)
            .flat_map(|env| (env..len).step_by(rollout.envs))
            .collect();
        if self.network.lstms.is_empty() {
            rows.shuffle(&mut self.random);
        } else {
            rows.rotate_left(self.random.random_range(0..len));
        }
        rows
    }

    fn replay(&self, rollout: &Rollout, rows: &[usize]) -> Result<Tensor> {
        let observations = rollout
            .observations
            .f_index_select(0, &indices(rows.iter().copied(), self.device)?)?;
        let mut recurrence = if self.network.lstms.is_empty() {
            Recurrence::Step(&mut Memory::default())
        } else {
            Recurrence::Sequences(Sequences::new(
                rows,
                |row| row < rollout.envs || rollout.starts[row],
                &rollout.memory,
                self.device,
            )?)
        };
        Ok(self
            .network
            .forward(&observations, Ends::Both, &mut recurrence)?
            .outputs)
    }

    /// The loss of one minibatch, and its derivative by each output.
    fn loss(
        &self,
        rollout: &Rollout,
        rows: &[usize],
        outputs: &[f32],
        rates: Rates,
    ) -> (Losses, Vec<f32>) {
        let Settings {
            ent_coef,
            vf_coef,
            normalize_advantage,
            ..
        } = self.settings;
        let (width, action_len) = (
            self.distribution.outputs(),
            rollout.actions.len() / rollout.rewards.len(),
        );
        let (clip, clip_vf) = (
            rates.clip_range as f32,
            rates.clip_range_vf.map(|clip| clip as f32),
        );
        let mut advantages: Vec<_> = rows.iter().map(|&row| rollout.advantages[row]).collect();
        if normalize_advantage && rows.len() > 1 {
            let (mean, squares) = spread(&advantages);
            let deviation = (squares / (rows.len() - 1) as f64).sqrt() + 1e-8;
            advantages.iter_mut().for_each(|advantage| {
                *advantage = ((f64::from(*advantage) - mean) / deviation) as f32
            });
        }
        let share = 1.0 / rows.len() as f32;
        let (mut losses, mut gradient, mut slopes) = (
            Losses::default(),
            Vec::with_capacity(outputs.len()),
            vec![Score::default(); width],
        );
        for ((&row, outputs), advantage) in
            rows.iter().zip(outputs.chunks(width + 1)).zip(advantages)
        {
            let score = self.distribution.score(
                &outputs[..width],
                &rollout.actions[row * action_len..][..action_len],
                &mut slopes,
            );
            let log_ratio = score.log_prob - rollout.log_probs[row];
            let ratio = log_ratio.exp();
            // As in torch, the upper bound wins where a schedule has gone below 0.
            let (plain, clipped) = (
                advantage * ratio,
                advantage * ratio.max(1.0 - clip).min(1.0 + clip),
            );
            let by_log_prob = if plain <= clipped { -plain } else { 0.0 };
            gradient.extend(
                slopes
                    .iter()
                    .map(|slope| share * (by_log_prob * slope.log_prob - ent_coef * slope.entropy)),
            );

            let moved = outputs[width] - rollout.values[row];
            let allowed = clip_vf.map_or(moved, |clip| moved.max(-clip).min(clip));
            let error = allowed - rollout.advantages[row];
            gradient.push(if allowed == moved {
                share * vf_coef * 2.0 * error
            } else {
                0.0
            });

            losses.policy_gradient_loss -= f64::from(share * plain.min(clipped));
            losses.value_loss += f64::from(share * error * error);
            losses.entropy_loss -= f64::from(share * score.entropy);
            losses.clip_fraction += f64::from(share * f32::from((ratio - 1.0).abs() > clip));
            losses.approx_kl += f64::from(share * (log_ratio.exp_m1() - log_ratio));
        }
        losses.loss = losses.policy_gradient_loss
            + f64::from(ent_coef) * losses.entropy_loss
            + f64::from(vf_coef) * losses.value_loss;
        (losses, gradient)
    }

    /// The deterministic actions, as the environments take them.
    pub fn predict(&self, world: &World, memory: &mut Memory) -> Result<Vec<f32>> {
        let _no_gradients = tch::no_grad_guard();
        memory.forget(&world.starts)?;
        let forward = self.network.forward(
            &self.batch(&world.observations, world.count())?,
            Ends::Actor,
            &mut Recurrence::Step(memory),
        )?;
        let mut actions = Vec::new();
        finite(&forward.outputs)?
            .chunks(self.distribution.outputs())
            .for_each(|row| self.distribution.mode(row, &mut actions));
        Ok(self.distribution.bounded(&actions, true))
    }

    /// Leaves `memory` where it is.
    fn values(&self, observations: &Tensor, memory: &Memory) -> Result<Vec<f32>> {
        finite(
            &self
                .network
                .forward(
                    observations,
                    Ends::Critic,
                    &mut Recurrence::Step(&mut memory.copy()),
                )?
                .outputs,
        )
    }

    /// gSDE's noise matrix for each environment.
    fn exploration(&mut self, envs: usize) -> Result<Option<Tensor>> {
        let Some(deviation) = self.network.exploration_deviation()? else {
            return Ok(None);
        };
        let shape = [
            envs,
            deviation.size2()?.0 as usize,
            self.distribution.outputs() / 2,
        ];
        let draws: Vec<f32> = (&mut self.random)
            .sample_iter(StandardNormal)
            .take(shape.iter().product())
            .collect();
        Ok(Some(
            upload(&draws, &shape, self.device)?.f_mul(&deviation)?,
        ))
    }

    fn batch(&self, observations: &[f32], envs: usize) -> Result<Tensor> {
        upload(
            observations,
            &[envs, observations.len() / envs],
            self.device,
        )
    }
}

fn finite(outputs: &Tensor) -> Result<Vec<f32>> {
    Some(download(outputs)?)
        .filter(|values| values.iter().all(|value| value.is_finite()))
        .ok_or(Error::NonFinite)
}

/// The mean, and the sum of squared distances from it.
fn spread(values: &[f32]) -> (f64, f64) {
    let mean = values.iter().copied().map(f64::from).sum::<f64>() / values.len() as f64;
    (
        mean,
        values
            .iter()
            .map(|&value| (f64::from(value) - mean).powi(2))
            .sum(),
    )
}
