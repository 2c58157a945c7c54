//! The critics of a continuous action, as TD3, DDPG, SAC, TQC and CrossQ use them.

use super::replay::Sample;
use crate::agent::Input;
use crate::agent::Purpose;
use crate::agent::{Agent, OptimizerId};
use crate::error::Result;
use crate::settings::Settings;
use crate::update::Metric;
use ckpt_core::lowering::blueprint::PartId;
use ckpt_core::model::keys;
use ckpt_nn::pass::Pass;

/// Each pass has an output for each critic.
pub(super) struct Critics {
    pub learning: Pass,
    /// For the actor's sake.
    pub action_pass: Pass,
    optimizer: OptimizerId,
}

impl Critics {
    /// The actor follows the `critic_parts`.
    pub fn new(settings: Settings, agent: &mut Agent, critic_parts: &[PartId]) -> Result<Self> {
        let learning = agent.pass(&agent.blueprint.critics.clone(), Purpose::Learn)?;
        Ok(Self {
            action_pass: agent.pass(critic_parts, Purpose::ActionGradient)?,
            optimizer: agent.optimizer(settings.0, keys::optimizer::CRITIC, &learning.slots)?,
            learning,
        })
    }

    /// One step on `weight` times the sum of the critics' mean squared errors. `learning` has run,
    /// and its first rows have `targets`.
    pub fn regress(&mut self, agent: &mut Agent, targets: &[f32], weight: f32) -> Result<()> {
        let share = weight / targets.len() as f32;
        let mut loss = 0.0;
        for critic in &mut self.learning.outputs {
            let (values, grads) = critic.with_grads();
            for ((value, grad), target) in values.iter().zip(grads).zip(targets) {
                let error = value - target;
                *grad = 2.0 * share * error;
                loss += share * error * error;
            }
        }
        self.step(agent, loss)
    }

    /// One optimizer step, from the output gradients of `learning`.
    pub fn step(&mut self, agent: &mut Agent, loss: f32) -> Result<()> {
        agent.metrics.add(Metric::CriticLoss, loss);
        agent.backward(&mut self.learning)?;
        agent.step(self.optimizer, None)
    }

    /// The batch mean of the critics' minimum Q-value for `actions`. `action_pass` gets the action's
    /// gradients of its negative.
    pub fn min_q_value(
        &mut self,
        agent: &mut Agent,
        sample: &Sample,
        actions: &[f32],
    ) -> Result<f32> {
        agent.forward(
            &mut self.action_pass,
            Input {
                actions,
                ..sample.taken()
            },
        )?;
        let share = 1.0 / sample.len() as f32;
        let mut mean = 0.0;
        for row in 0..sample.len() {
            let (critic, value) = least(&self.action_pass, row);
            self.action_pass.outputs[critic].with_grads().1[row] = -share;
            mean += share * value;
        }
        agent.backward(&mut self.action_pass)?;
        Ok(mean)
    }
}

/// The critic that values a row least, and its value.
pub(super) fn least(critics: &Pass, row: usize) -> (usize, f32) {
    let mut least = (0, f32::INFINITY);
    for (critic, output) in critics.outputs.iter().enumerate() {
        if output.values[row] < least.1 {
            least = (critic, output.values[row]);
        }
    }
    least
}
