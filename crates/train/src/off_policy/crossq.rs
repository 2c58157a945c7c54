//! CrossQ: SAC without target networks. Batch renormalisation over present and next steps together
//! keeps it stable.

use super::collect::Learner;
use super::critics::{Critics, least};
use super::replay::Sample;
use super::soft::{Entropy, SoftActor};
use crate::agent::Agent;
use crate::error::Result;
use crate::settings::Settings;
use ckpt_core::model::keys;
use ckpt_nn::forward::{Input, Measuring};

/// The settings have SB3's names and meaning.
pub(crate) struct CrossQ {
    policy_delay: f64,
    batch_norm_momentum: f32,
    renorm_warmup_steps: f64,
    /// How many batches each had measured when it was saved.
    actor_batches: f64,
    critic_batches: f64,
    actor: SoftActor,
    entropy: Entropy,
    critics: Critics,
    /// Those of the sample, and then the next ones.
    observations: Vec<f32>,
    actions: Vec<f32>,
    targets: Vec<f32>,
}

/// All layers of a network have counted the same.
fn saved_batches(settings: Settings, network: &str) -> Result<f64> {
    let mut tensors = settings.0.tensors.iter();
    match tensors.find(|(name, _)| name.starts_with(network) && name.ends_with(".steps")) {
        Some((_, steps)) => Ok(steps.to_f64()?.pop().unwrap_or(0.0)),
        None => Ok(0.0),
    }
}

impl CrossQ {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let critic_nodes = agent.graph.critics.clone();
        let kwargs = &settings.0.policy_kwargs;
        Ok(Self {
            policy_delay: settings.period(keys::POLICY_DELAY)?,
            batch_norm_momentum: kwargs.setting(keys::BATCH_NORM_MOMENTUM).unwrap_or(0.01) as f32,
            renorm_warmup_steps: kwargs
                .setting(keys::RENORM_WARMUP_STEPS)
                .unwrap_or(100_000.0),
            actor_batches: saved_batches(settings, "actor.")?,
            critic_batches: saved_batches(settings, "critic.")?,
            actor: SoftActor::new(settings, agent)?,
            entropy: Entropy::new(settings, agent)?,
            critics: Critics::new(settings, agent, &critic_nodes)?,
            observations: Vec::new(),
            actions: Vec::new(),
            targets: Vec::new(),
        })
    }

    /// Counts a batch of a network that had seen `saved`.
    fn measure(&self, saved: f64, since: &mut u64) -> Option<Measuring> {
        let is_warm = saved + *since as f64 > self.renorm_warmup_steps;
        *since += 1;
        Some(Measuring {
            is_warm,
            momentum: self.batch_norm_momentum,
        })
    }
}

impl Learner for CrossQ {
    fn act(
        &mut self,
        agent: &mut Agent,
        observations: &[f32],
        actions: &mut Vec<f32>,
    ) -> Result<()> {
        self.actor.act(agent, observations, actions)
    }

    fn reset_noise(&mut self, agent: &mut Agent, envs: usize) -> Result<()> {
        self.actor.reset_noise(agent, envs)
    }

    fn train(&mut self, agent: &mut Agent, sample: &Sample, _: usize) -> Result<()> {
        self.actor.reset_noise(agent, 1)?;
        let alpha = self.entropy.alpha(agent)?;

        self.actor
            .draw(agent, Input::of(&sample.next_observations))?;
        self.observations.clone_from(&sample.observations);
        self.observations.extend(&sample.next_observations);
        self.actions.clone_from(&sample.actions);
        self.actions.extend(&self.actor.actions);
        let measuring = self.measure(self.critic_batches, &mut agent.counters.critic_batches);
        let both = Input {
            actions: &self.actions,
            measuring,
            ..Input::of(&self.observations)
        };
        agent.forward(&mut self.critics.learning, both)?;

        self.targets.clear();
        for (row, log_prob) in self.actor.log_probs.iter().enumerate() {
            let soft_value = least(&self.critics.learning, sample.len() + row).1 - alpha * log_prob;
            self.targets.push(sample.target(row, soft_value));
        }
        self.critics.regress(agent, &self.targets, 0.5)?;
        if agent.counters.progress.n_updates as f64 % self.policy_delay != 0.0 {
            return Ok(());
        }

        let measuring = self.measure(self.actor_batches, &mut agent.counters.actor_batches);
        self.actor.draw(
            agent,
            Input {
                measuring,
                ..Input::of(&sample.observations)
            },
        )?;
        self.entropy
            .learn(agent, alpha, self.actor.mean_log_prob())?;
        let value = self
            .critics
            .min_q_value(agent, sample, &self.actor.actions)?;
        self.actor
            .improve(agent, alpha, value, &self.critics.action_pass.action_grads)
    }
}
