//! The loop of the on-policy algorithms: SB3's `collect_rollouts`, and then the algorithm's
//! `train`.

use super::rollout::{Minibatch, Rollout};
use crate::actor::Actor;
use crate::agent::Agent;
use crate::agent::Input;
use crate::agent::Purpose;
use crate::env::End;
use crate::error::Result;
use crate::settings::Settings;
use crate::update::Metric;
use crate::vec_env::VecEnv;
use ckpt_core::model::keys;
use ckpt_nn::pass::Pass;

/// An algorithm's `train`.
pub(crate) trait Learner: Send {
    /// One that takes more than a step or so asks `agent` whether to go on.
    fn train(&mut self, agent: &mut Agent, rollout: &Rollout) -> Result<()>;
}

pub(crate) struct OnPolicy {
    n_steps: usize,
    gamma: f32,
    gae_lambda: f32,
    sde_sample_freq: Option<usize>,
    learner: Box<dyn Learner>,
    actor: Actor,
    critic: Pass,
    /// Whether the critic runs after the rollout, on many rows at once. That is faster, if it
    /// shares no work and has no memory.
    critic_waits: bool,
    rows: Vec<usize>,
    batch: Minibatch,
    /// It is made once the environments are known.
    rollout: Option<Rollout>,
    /// The LSTM states of each environment.
    pub memory: Vec<f32>,
    actions: Vec<f32>,
}

impl OnPolicy {
    pub fn new(settings: Settings, agent: &mut Agent, learner: Box<dyn Learner>) -> Result<Self> {
        let value = agent.blueprint.value;
        let blueprint = &agent.blueprint;
        let of_actor = blueprint.leading_to(&[blueprint.actor.output]);
        let mut shared = blueprint
            .leading_to(value.as_slice())
            .into_iter()
            .filter(|part| of_actor.contains(part));
        let shares_work = shared.any(|part| blueprint[part].is_costly());
        let critic_waits = agent.memory_len == 0 && !shares_work;
        Ok(Self {
            critic_waits,
            rows: Vec::new(),
            batch: Minibatch::default(),
            n_steps: settings.count(keys::N_STEPS)?,
            gamma: settings.number(keys::GAMMA)? as f32,
            gae_lambda: settings.number(keys::GAE_LAMBDA)? as f32,
            sde_sample_freq: settings.count(keys::SDE_SAMPLE_FREQ).ok(),
            learner,
            actor: Actor::new(agent, if critic_waits { None } else { value }, Purpose::Act)?,
            critic: agent.pass(value.as_slice(), Purpose::Act)?,
            rollout: None,
            memory: Vec::new(),
            actions: Vec::new(),
        })
    }

    pub fn iterate(&mut self, agent: &mut Agent, vec_env: &mut VecEnv) -> Result<()> {
        let mut rollout = match self.rollout.take() {
            Some(rollout) => rollout,
            None => Rollout::new(agent, vec_env, self.n_steps)?,
        };
        self.collect(agent, vec_env, &mut rollout)?;
        agent.advance(rollout.len());
        agent.update_learning_rate()?;
        self.learner.train(agent, &rollout)?;
        log_update(agent, &mut self.actor, &rollout)?;
        self.rollout = Some(rollout);
        Ok(())
    }

    fn collect(
        &mut self,
        agent: &mut Agent,
        vec_env: &mut VecEnv,
        rollout: &mut Rollout,
    ) -> Result<()> {
        let envs = vec_env.count();
        let memory_len = agent.memory_len;
        // RecurrentPPO only ever clips while it collects.
        let rescales = agent.distribution.rescales() && memory_len == 0;
        self.memory.resize(envs * memory_len, 0.0);
        for step in 0..self.n_steps {
            let rows = step * envs..(step + 1) * envs;
            if step.is_multiple_of(self.sde_sample_freq.unwrap_or(self.n_steps)) {
                self.actor.reset_noise(agent, envs)?;
            }
            for env in (0..envs).filter(|&env| vec_env.starts[env]) {
                self.memory[env * memory_len..][..memory_len].fill(0.0);
            }
            let input = Input {
                memory: &self.memory,
                ..Input::of(&vec_env.observations)
            };
            self.actor.forward(agent, input, vec_env.masks())?;
            self.actor.sample(agent, &mut self.actions);
            rollout.record(step, vec_env, &self.memory, &self.actions);
            if !self.critic_waits {
                rollout.values[rows.clone()].copy_from_slice(self.actor.values());
            }
            for (env, row) in rows.clone().enumerate() {
                rollout.log_probs[row] = self.actor.score(env, rollout.action(row)).log_prob;
            }
            if memory_len > 0 {
                self.memory.copy_from_slice(self.actor.next_memory());
            }

            agent.distribution.bound(&mut self.actions, rescales);
            vec_env.step(&self.actions)?;
            rollout.rewards[rows.clone()].copy_from_slice(&vec_env.rewards);
            self.bootstrap(agent, vec_env, &mut rollout.rewards[rows])?;
        }
        if self.critic_waits {
            self.value_all(agent, rollout)?;
        }
        let input = Input {
            memory: &self.memory,
            ..Input::of(&vec_env.observations)
        };
        agent.forward(&mut self.critic, input)?;
        rollout.estimate_advantages(
            &self.critic.outputs[0].values,
            &vec_env.starts,
            self.gamma,
            self.gae_lambda,
        );
        Ok(())
    }

    fn value_all(&mut self, agent: &mut Agent, rollout: &mut Rollout) -> Result<()> {
        const BLOCK: usize = 64;
        for first in (0..rollout.len()).step_by(BLOCK) {
            let block = first..rollout.len().min(first + BLOCK);
            self.rows.clear();
            self.rows.extend(block.clone());
            self.batch.gather(rollout, &self.rows);
            agent.forward(&mut self.critic, self.batch.input())?;
            rollout.values[block].copy_from_slice(&self.critic.outputs[0].values);
        }
        Ok(())
    }

    /// A time limit cuts off rewards that would have followed, so the last value stands in for
    /// them.
    fn bootstrap(
        &mut self,
        agent: &mut Agent,
        vec_env: &VecEnv,
        rewards: &mut [f32],
    ) -> Result<()> {
        let len = agent.blueprint.observation_len;
        let memory_len = agent.memory_len;
        for (env, reward) in rewards.iter_mut().enumerate() {
            if vec_env.ends()[env] == End::Truncated {
                let memory = &self.memory[env * memory_len..][..memory_len];
                agent.forward(
                    &mut self.critic,
                    Input {
                        memory,
                        ..Input::of(&vec_env.terminal[env * len..][..len])
                    },
                )?;
                *reward += self.gamma * self.critic.outputs[0].values[0];
            }
        }
        Ok(())
    }
}

/// What every on-policy algorithm logs.
pub(crate) fn log_update(agent: &mut Agent, actor: &mut Actor, rollout: &Rollout) -> Result<()> {
    agent.metrics.set(
        Metric::ExplainedVariance,
        Some(rollout.explained_variance()),
    );
    actor.read_log_std(agent)?;
    let log_std = &actor.action_std.log_std;
    if !log_std.is_empty() {
        let sum: f32 = log_std.iter().map(|log_std| log_std.exp()).sum();
        agent
            .metrics
            .set(Metric::Std, Some(f64::from(sum) / log_std.len() as f64));
    }
    Ok(())
}
