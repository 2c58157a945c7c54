//! CrossQ: SAC without target networks. Batch renormalisation over present and next steps together
//! keeps it stable.

use super::collect::Learner;
use super::critics::{Critics, least};
use super::replay::Sample;
use super::soft::{Entropy, SoftActor};
use crate::agent::Agent;
use crate::agent::Input;
use crate::error::Result;
use crate::observations::Observations;
use crate::settings::Settings;
use ckpt_core::model::keys;

/// The settings have SB3's names and meaning.
pub(crate) struct CrossQ {
    policy_delay: f64,
    actor: SoftActor,
    entropy: Entropy,
    critics: Critics,
    /// Those of the sample, and then the next ones.
    observations: Observations,
    actions: Vec<f32>,
    targets: Vec<f32>,
}

impl CrossQ {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let critic_parts = agent.blueprint.critics.clone();
        Ok(Self {
            policy_delay: settings.period(keys::POLICY_DELAY)?,
            actor: SoftActor::new(settings, agent)?,
            entropy: Entropy::new(settings, agent)?,
            critics: Critics::new(settings, agent, &critic_parts)?,
            observations: Observations::default(),
            actions: Vec::new(),
            targets: Vec::new(),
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
        self.actor.reset_training_noise(agent)?;
        let alpha = self.entropy.alpha(agent)?;

        self.actor
            .next
            .draw(agent, sample.next_observations.input())?;
        let all = 0..sample.observations.len();
        self.observations
            .gather(&sample.observations, std::iter::once(all.clone()));
        self.observations.append(&sample.next_observations, all);
        self.actions.clone_from(&sample.actions);
        self.actions.extend(&self.actor.next.actions);
        let both = Input {
            actions: &self.actions,
            ..self.observations.input()
        };
        agent.forward(&mut self.critics.learning, both)?;

        self.targets.clear();
        for (row, log_prob) in self.actor.next.log_probs.iter().enumerate() {
            let soft_value = least(&self.critics.learning, sample.len() + row).1 - alpha * log_prob;
            self.targets.push(sample.target(row, soft_value));
        }
        self.critics.regress(agent, &self.targets, 0.5)?;
        if agent.counters.progress.n_updates as f64 % self.policy_delay != 0.0 {
            return Ok(());
        }

        self.actor
            .present
            .draw(agent, sample.observations.input())?;
        self.entropy
            .learn(agent, alpha, self.actor.present.mean_log_prob())?;
        let value = self
            .critics
            .min_q_value(agent, sample, &self.actor.present.actions)?;
        self.actor
            .improve(agent, alpha, value, &self.critics.action_pass.input_grads)
    }
}
