//! TRPO: a natural-gradient step within a trust region for the actor, and then plain steps for the
//! critic.

use ckpt_kernels::Cpu;

use super::collect::Learner;
use super::divergence::{apply_fisher, divergence};
use super::rollout::{Minibatch, Rollout};
use crate::actor::Actor;
use crate::agent::Purpose;
use crate::agent::{Agent, OptimizerId};
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::update::Metric;
use ckpt_core::model::keys;
use ckpt_core::policy::distribution::{Row, Score};
use ckpt_nn::backend::Array;
use ckpt_nn::pass::Pass;

/// The conjugate gradients stop at this squared residual.
const TOLERANCE: f64 = 1e-10;

/// The settings have SB3's names and meaning.
pub(crate) struct Trpo {
    batch_size: usize,
    cg_max_steps: usize,
    cg_damping: f32,
    line_search_shrinking_factor: f32,
    line_search_max_iter: usize,
    n_critic_updates: usize,
    target_kl: f64,
    normalize_advantage: bool,
    sub_sampling_factor: usize,
    actor: Actor,
    critic: Pass,
    optimizer: OptimizerId,
    rows: Vec<usize>,
    batch: Minibatch,
    /// The actor's outputs and standard deviations before the step.
    old: [Vec<f32>; 2],
}

impl Trpo {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        // sb3-contrib takes every parameter with this word in its name for the critic's.
        let named_value = agent
            .slots
            .iter()
            .filter(|(name, _)| name.contains("value"));
        let of_critic: Vec<_> = named_value
            .filter_map(|(name, _)| agent.slot(name))
            .collect();
        let actor = Actor::new(agent, None, Purpose::CurvatureBut(&of_critic))?;
        let value = agent.blueprint.value;
        let critic = agent.pass(value.as_slice(), Purpose::LearnBut(&actor.slots()))?;
        Ok(Self {
            batch_size: settings
                .optional_count(keys::BATCH_SIZE)?
                .unwrap_or(usize::MAX),
            cg_max_steps: settings.whole(keys::CG_MAX_STEPS)?,
            cg_damping: settings.number(keys::CG_DAMPING)? as f32,
            line_search_shrinking_factor: settings.number(keys::LINE_SEARCH_SHRINKING_FACTOR)?
                as f32,
            line_search_max_iter: settings.whole(keys::LINE_SEARCH_MAX_ITER)?,
            n_critic_updates: settings.whole(keys::N_CRITIC_UPDATES)?,
            target_kl: settings.number(keys::TARGET_KL)?,
            normalize_advantage: settings.get(keys::NORMALIZE_ADVANTAGE).unwrap_or(true),
            sub_sampling_factor: settings.count(keys::SUB_SAMPLING_FACTOR)?,
            optimizer: agent.optimizer(settings.0, keys::optimizer::POLICY, &critic.slots)?,
            actor,
            critic,
            rows: Vec::new(),
            batch: Minibatch::default(),
            old: Default::default(),
        })
    }

    fn improve_actor(&mut self, agent: &mut Agent, rollout: &Rollout) -> Result<()> {
        rollout.order(&mut agent.random, &mut self.rows);
        self.rows
            .truncate(rollout.len().div_ceil(self.sub_sampling_factor));
        self.batch.gather(rollout, &self.rows);
        if self.normalize_advantage {
            self.batch.normalize_advantages();
        }
        // sb3-contrib runs the batch once more, for the old distribution. That moves batch norm's statistics.
        if !self.actor.pass.updated.is_empty() {
            self.actor.forward(agent, self.batch.input(), &[])?;
        }
        let objective = self.objective(agent, rollout)?;
        self.old[0].clone_from(&self.actor.pass.outputs[0].values);
        self.old[1].clone_from(&self.actor.std_devs.values);

        let mut gradient = vec![0.0; agent.trained_len];
        self.actor_gradient(agent, &mut gradient)?;
        let mut direction = self.conjugate_gradients(agent, gradient)?;
        let mut curved = vec![0.0; direction.len()];
        self.curve(agent, &direction, &mut curved)?;
        let longest = (2.0 * self.target_kl / Cpu::new().dot(&direction, &curved)).sqrt();
        for moved in &mut direction {
            *moved *= longest as f32;
        }

        let found = self.line_search(agent, rollout, &direction, objective)?;
        let (objective, divergence) = found.unwrap_or((objective, 0.0));
        agent
            .metrics
            .add(Metric::IsLineSearchSuccess, found.is_some());
        agent.metrics.add(Metric::PolicyObjective, objective);
        agent.metrics.add(Metric::KlDivergenceLoss, divergence);
        Ok(())
    }

    /// The surrogate objective: the mean of advantage times ratio. The actor gets its gradient.
    fn objective(&mut self, agent: &mut Agent, rollout: &Rollout) -> Result<f64> {
        self.actor.forward(agent, self.batch.input(), &[])?;
        let share = 1.0 / self.rows.len() as f32;
        let mut objective = 0.0;
        for (place, (&row, advantage)) in self.rows.iter().zip(&self.batch.advantages).enumerate() {
            let log_prob = self.actor.score(place, rollout.action(row)).log_prob;
            let term = share * advantage * (log_prob - rollout.log_probs[row]).exp();
            self.actor.weigh(
                place,
                Score {
                    log_prob: term,
                    entropy: 0.0,
                },
            );
            objective += f64::from(term);
        }
        Ok(objective)
    }

    /// Goes backward, and leaves the critic's part of `gradient` as it is.
    fn actor_gradient(&mut self, agent: &mut Agent, gradient: &mut [f32]) -> Result<()> {
        self.actor.backward(agent)?;
        for slot in self.actor.slots() {
            let range = agent.slots[slot].range.clone();
            agent
                .backend
                .read(Array::Gradient, range.start, &mut gradient[range])?;
        }
        Ok(())
    }

    /// `product = (Fisher + damping) vector`
    fn curve(&mut self, agent: &mut Agent, vector: &[f32], product: &mut [f32]) -> Result<()> {
        self.actor.jvp(agent, vector)?;
        let rows = self.rows.len();
        let [outputs, std_devs] = self.actor.grads();
        for row in 0..rows {
            let moves = [&mut *outputs, &mut *std_devs].map(|all| {
                let width = all.len() / rows;
                &mut all[row * width..][..width]
            });
            apply_fisher(
                &agent.distribution.head,
                row_of(&self.old, row, rows),
                1.0 / rows as f32,
                moves,
            );
        }
        product.fill(0.0);
        self.actor_gradient(agent, product)?;
        add_multiple(product, self.cg_damping, vector);
        Ok(())
    }

    /// Solves `curve(x) = residual`.
    fn conjugate_gradients(
        &mut self,
        agent: &mut Agent,
        mut residual: Vec<f32>,
    ) -> Result<Vec<f32>> {
        let cpu = Cpu::new();
        let mut solution = vec![0.0; residual.len()];
        let mut curved = solution.clone();
        let mut search = residual.clone();
        let mut squares = cpu.dot(&residual, &residual);
        for _ in 0..self.cg_max_steps {
            if squares < TOLERANCE {
                break;
            }
            agent.go_on()?;
            self.curve(agent, &search, &mut curved)?;
            let length = (squares / cpu.dot(&search, &curved)) as f32;
            add_multiple(&mut solution, length, &search);
            add_multiple(&mut residual, -length, &curved);
            let before = std::mem::replace(&mut squares, cpu.dot(&residual, &residual));
            for (search, residual) in search.iter_mut().zip(&residual) {
                *search = residual + (squares / before) as f32 * *search;
            }
        }
        Ok(solution)
    }

    /// Takes the longest part of `step` that stays in the region and beats `objective`, or none.
    /// Returns its objective and divergence.
    fn line_search(
        &mut self,
        agent: &mut Agent,
        rollout: &Rollout,
        step: &[f32],
        objective: f64,
    ) -> Result<Option<(f64, f64)>> {
        let mut original = vec![0.0; step.len()];
        agent.backend.read(Array::Weights, 0, &mut original)?;
        let mut part = 1.0;
        for _ in 0..self.line_search_max_iter {
            let mut moved = original.clone();
            add_multiple(&mut moved, part, step);
            agent.backend.write(Array::Weights, 0, &moved)?;
            match self.objective(agent, rollout) {
                Ok(reached) if reached > objective && self.divergence() < self.target_kl => {
                    return Ok(Some((reached, self.divergence())));
                }
                Ok(_) | Err(Error::NonFinite) => part *= self.line_search_shrinking_factor,
                Err(error) => return Err(error),
            }
        }
        agent.backend.write(Array::Weights, 0, &original)?;
        Ok(None)
    }

    fn divergence(&self) -> f64 {
        let rows = self.rows.len();
        let head = &self.actor.distribution.head;
        let each = (0..rows)
            .map(|row| divergence(head, self.actor.row(row), row_of(&self.old, row, rows)));
        each.map(f64::from).sum::<f64>() / rows as f64
    }

    fn improve_critic(&mut self, agent: &mut Agent, rollout: &Rollout) -> Result<()> {
        rollout.order(&mut agent.random, &mut self.rows);
        for rows in self.rows.chunks(self.batch_size) {
            agent.go_on()?;
            self.batch.gather(rollout, rows);
            agent.forward(&mut self.critic, self.batch.input())?;
            let (values, grads) = self.critic.outputs[0].with_grads();
            for ((value, grad), &row) in values.iter().zip(grads).zip(rows) {
                let error = value - rollout.returns[row];
                *grad = 2.0 * error / rows.len() as f32;
                agent.metrics.add(Metric::ValueLoss, error * error);
            }
            agent.backward(&mut self.critic)?;
            agent.step(self.optimizer, None)?;
        }
        Ok(())
    }
}

impl Learner for Trpo {
    fn train(&mut self, agent: &mut Agent, rollout: &Rollout) -> Result<()> {
        self.improve_actor(agent, rollout)?;
        for _ in 0..self.n_critic_updates {
            self.improve_critic(agent, rollout)?;
        }
        agent.count_update();
        Ok(())
    }
}

fn row_of(all: &[Vec<f32>; 2], row: usize, rows: usize) -> Row<'_> {
    let [outputs, std_devs] = all
        .each_ref()
        .map(|all| &all[row * all.len() / rows..][..all.len() / rows]);
    Row { outputs, std_devs }
}

fn add_multiple(sum: &mut [f32], factor: f32, vector: &[f32]) {
    for (sum, value) in sum.iter_mut().zip(vector) {
        *sum += factor * value;
    }
}
