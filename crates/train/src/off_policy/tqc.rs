//! TQC: SAC with critics that give quantiles, of which the targets drop the highest.

use ckpt_kernels::Cpu;

use super::collect::Learner;
use super::critics::Critics;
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
pub(crate) struct Tqc {
    tau: f32,
    target_update_interval: f64,
    /// How many of all target critics' quantiles are kept.
    kept: usize,
    actor: SoftActor,
    entropy: Entropy,
    critics: Critics,
    target_critics: Pass,
    slow_copies: Targets,
    /// `[rows, kept]`
    targets: Vec<f32>,
}

impl Tqc {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let critic_parts = agent.blueprint.critics.clone();
        let quantiles = agent.blueprint[critic_parts[0]].width.unwrap_or(0);
        let dropped = settings.whole(keys::TOP_QUANTILES_TO_DROP_PER_NET)?;
        if dropped >= quantiles {
            return Err(settings.wrong(
                keys::TOP_QUANTILES_TO_DROP_PER_NET.name,
                &format!("below {quantiles}"),
            ));
        }
        Ok(Self {
            tau: settings.number(keys::TAU)? as f32,
            target_update_interval: settings.period(keys::TARGET_UPDATE_INTERVAL)?,
            kept: (quantiles - dropped) * critic_parts.len(),
            actor: SoftActor::new(settings, agent)?,
            entropy: Entropy::new(settings, agent)?,
            critics: Critics::new(settings, agent, &critic_parts)?,
            target_critics: agent.pass(&agent.blueprint.target_critics.clone(), Purpose::Act)?,
            slow_copies: agent.targets(settings.0, "critic"),
            targets: Vec::new(),
        })
    }

    fn truncate_targets(&mut self, sample: &Sample, alpha: f32) {
        self.targets.clear();
        for (row, log_prob) in self.actor.next.log_probs.iter().enumerate() {
            let start = self.targets.len();
            for critic in &self.target_critics.outputs {
                self.targets.extend(critic.row(row));
            }
            // The loss does not depend on the order of those that are kept.
            self.targets[start..].select_nth_unstable_by(self.kept - 1, f32::total_cmp);
            self.targets.truncate(start + self.kept);
            for quantile in &mut self.targets[start..] {
                *quantile = sample.target(row, *quantile - alpha * log_prob);
            }
        }
    }

    /// The mean over all rows, critics, quantiles and targets.
    fn quantile_loss(&mut self) -> f32 {
        let cpu = Cpu::new();
        let critics = &mut self.critics.learning.outputs;
        let width = critics[0].width;
        let share = 1.0 / (critics.len() * width * self.targets.len()) as f32;
        let mut loss = 0.0;
        for critic in critics {
            let (values, grads) = critic.with_grads();
            for ((quantiles, grads), targets) in values
                .chunks(width)
                .zip(grads.chunks_mut(width))
                .zip(self.targets.chunks(self.kept))
            {
                loss += share * cpu.quantile_loss(quantiles, targets, share, grads);
            }
        }
        loss
    }

    /// As [`Critics::min_q_value`], with the mean of all quantiles.
    fn mean_q_value(&mut self, agent: &mut Agent, sample: &Sample) -> Result<f32> {
        let action_pass = &mut self.critics.action_pass;
        agent.forward(
            action_pass,
            Input {
                actions: &self.actor.present.actions,
                ..sample.taken()
            },
        )?;
        let share = 1.0 / (action_pass.outputs.len() * action_pass.outputs[0].values.len()) as f32;
        let mut mean = 0.0;
        for critic in &mut action_pass.outputs {
            let (values, grads) = critic.with_grads();
            grads.fill(-share);
            mean += share * values.iter().sum::<f32>();
        }
        agent.backward(action_pass)?;
        Ok(mean)
    }
}

impl Learner for Tqc {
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
        self.truncate_targets(sample, alpha);

        agent.forward(&mut self.critics.learning, sample.taken())?;
        let loss = self.quantile_loss();
        self.critics.step(agent, loss)?;

        let value = self.mean_q_value(agent, sample)?;
        self.actor
            .improve(agent, alpha, value, &self.critics.action_pass.input_grads)?;

        if step as f64 % self.target_update_interval == 0.0 {
            agent.follow(&self.slow_copies, self.tau)?;
        }
        Ok(())
    }
}
