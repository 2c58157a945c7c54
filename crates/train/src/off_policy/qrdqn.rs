//! QR-DQN: DQN with quantiles of each action's return in place of its mean.

use ckpt_kernels::Cpu;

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

pub(crate) struct QrDqn {
    max_grad_norm: Option<f64>,
    greedy: EpsilonGreedy,
    /// It gives `[quantiles, actions]` for each row.
    online: Pass,
    /// It gives the means, and then the same.
    target: Pass,
    optimizer: OptimizerId,
    /// Those of one row's action.
    quantiles: Vec<f32>,
    targets: Vec<f32>,
    grads: Vec<f32>,
}

impl QrDqn {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let blueprint = &agent.blueprint;
        let quantiles = blueprint[blueprint.actor.output].inputs[0];
        let of_target: Vec<_> = blueprint
            .target_actor
            .iter()
            .flat_map(|&means| [means, blueprint[means].inputs[0]])
            .collect();
        let online = agent.pass(&[quantiles], Purpose::Learn)?;
        Ok(Self {
            max_grad_norm: settings.optional_number(keys::MAX_GRAD_NORM)?,
            target: agent.pass(&of_target, Purpose::Act)?,
            greedy: EpsilonGreedy::new(settings, agent, "quantile_net")?,
            optimizer: agent.optimizer(settings.0, keys::optimizer::POLICY, &online.slots)?,
            online,
            quantiles: Vec::new(),
            targets: Vec::new(),
            grads: Vec::new(),
        })
    }
}

impl Learner for QrDqn {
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
        let cpu = Cpu::new();
        let choices = agent.distribution.outputs;
        let width = self.online.outputs[0].width;
        let count = width / choices;
        // The loss sums over a row's own quantiles, and averages over the target's.
        let share = 1.0 / (sample.len() * count) as f32;
        self.grads.resize(count, 0.0);
        let (values, grads) = self.online.outputs[0].with_grads();
        for (row, &action) in sample.actions.iter().enumerate() {
            let next_action = best(self.target.outputs[0].row(row));
            let next_quantiles = self.target.outputs[1].row(row)[next_action..]
                .iter()
                .step_by(choices);
            self.targets.clear();
            self.targets
                .extend(next_quantiles.map(|&next| sample.target(row, next)));

            let taken = (row * width + action as usize..(row + 1) * width).step_by(choices);
            self.quantiles.clear();
            self.quantiles
                .extend(taken.clone().map(|place| values[place]));
            let loss = cpu.quantile_loss(&self.quantiles, &self.targets, share, &mut self.grads);
            for (place, &grad) in taken.zip(&self.grads) {
                grads[place] = grad;
            }
            agent.metrics.add(Metric::Loss, loss / count as f32);
        }
        agent.backward(&mut self.online)?;
        agent.step(self.optimizer, self.max_grad_norm)
    }
}
