//! DQN: the value of the action taken learns the reward plus the target network's best next value.

use super::collect::Learner;
use super::epsilon_greedy::EpsilonGreedy;
use super::replay::Sample;
use crate::agent::Purpose;
use crate::agent::{Agent, OptimizerId};
use crate::error::Result;
use crate::settings::Settings;
use crate::update::Metric;
use ckpt_core::model::keys;
use ckpt_core::policy::distribution::best;
use ckpt_nn::pass::Pass;

pub(crate) struct Dqn {
    max_grad_norm: f64,
    greedy: EpsilonGreedy,
    online: Pass,
    target: Pass,
    optimizer: OptimizerId,
}

impl Dqn {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let online = agent.pass(&[agent.blueprint.actor.output], Purpose::Learn)?;
        Ok(Self {
            max_grad_norm: settings.number(keys::MAX_GRAD_NORM)?,
            greedy: EpsilonGreedy::new(settings, agent, "q_net")?,
            target: agent.pass(&Vec::from_iter(agent.blueprint.target_actor), Purpose::Act)?,
            optimizer: agent.optimizer(settings.0, keys::optimizer::POLICY, &online.slots)?,
            online,
        })
    }
}

impl Learner for Dqn {
    fn act(
        &mut self,
        agent: &mut Agent,
        observations: &[f32],
        actions: &mut Vec<f32>,
    ) -> Result<()> {
        self.greedy.act(agent, observations, actions)
    }

    fn after_step(&mut self, agent: &mut Agent, envs: usize) -> Result<()> {
        self.greedy.after_step(agent, envs)
    }

    fn train(&mut self, agent: &mut Agent, sample: &Sample, _: usize) -> Result<()> {
        agent.forward(&mut self.target, sample.next_observations.input())?;
        agent.forward(&mut self.online, sample.observations.input())?;
        let choices = agent.distribution.outputs;
        let (values, grads) = self.online.outputs[0].with_grads();
        for (row, &action) in sample.actions.iter().enumerate() {
            let next_values = self.target.outputs[0].row(row);
            let taken = row * choices + action as usize;
            let error = values[taken] - sample.target(row, next_values[best(next_values)]);
            // Huber's loss.
            let clamped = error.clamp(-1.0, 1.0);
            grads[taken] = clamped / sample.len() as f32;
            agent
                .metrics
                .add(Metric::Loss, clamped * (error - 0.5 * clamped));
        }
        agent.backward(&mut self.online)?;
        agent.step(self.optimizer, Some(self.max_grad_norm))
    }
}
