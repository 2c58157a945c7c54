//! SAC: a stochastic actor that maximises value and entropy, under the least of its critics.

use super::collect::Learner;
use super::critics::{Critics, least};
use super::replay::Sample;
use super::soft::{Entropy, SoftActor};
use crate::agent::Input;
use crate::agent::Purpose;
use crate::agent::{Agent, Targets};
use crate::error::Result;
use crate::settings::Settings;
use ckpt_core::model::keys;
use ckpt_nn::pass::Pass;

/// The settings have SB3's names and meaning.
pub(crate) struct Sac {
    tau: f32,
    target_update_interval: f64,
    actor: SoftActor,
    entropy: Entropy,
    critics: Critics,
    target_critics: Pass,
    slow_copies: Targets,
    targets: Vec<f32>,
}

impl Sac {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let critic_parts = agent.blueprint.critics.clone();
        Ok(Self {
            tau: settings.number(keys::TAU)? as f32,
            target_update_interval: settings.period(keys::TARGET_UPDATE_INTERVAL)?,
            actor: SoftActor::new(settings, agent)?,
            entropy: Entropy::new(settings, agent)?,
            critics: Critics::new(settings, agent, &critic_parts)?,
            target_critics: agent.pass(&agent.blueprint.target_critics.clone(), Purpose::Act)?,
            slow_copies: agent.targets(settings.0, "critic"),
            targets: Vec::new(),
        })
    }
}

impl Learner for Sac {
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

    fn train(&mut self, agent: &mut Agent, sample: &Sample, step: usize) -> Result<()> {
        self.actor.reset_training_noise(agent)?;
        let alpha = self.entropy.alpha(agent)?;
        self.actor
            .present
            .draw(agent, sample.observations.input())?;
        self.entropy
            .learn(agent, alpha, self.actor.present.mean_log_prob())?;

        let next = sample.next_observations.input();
        self.actor.next.draw(agent, next)?;
        agent.forward(
            &mut self.target_critics,
            Input {
                actions: &self.actor.next.actions,
                ..next
            },
        )?;
        self.targets.clear();
        for (row, log_prob) in self.actor.next.log_probs.iter().enumerate() {
            let soft_value = least(&self.target_critics, row).1 - alpha * log_prob;
            self.targets.push(sample.target(row, soft_value));
        }

        agent.forward(&mut self.critics.learning, sample.taken())?;
        self.critics.regress(agent, &self.targets, 0.5)?;

        let value = self
            .critics
            .min_q_value(agent, sample, &self.actor.present.actions)?;
        self.actor
            .improve(agent, alpha, value, &self.critics.action_pass.input_grads)?;

        if step as f64 % self.target_update_interval == 0.0 {
            agent.follow(&self.slow_copies, self.tau)?;
        }
        Ok(())
    }
}
