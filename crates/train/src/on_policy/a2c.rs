//! A2C: one step along the policy gradient of the whole rollout.

use super::collect::Learner;
use super::rollout::{Minibatch, Rollout};
use crate::actor::Actor;
use crate::agent::Purpose;
use crate::agent::{Agent, OptimizerId};
use crate::error::Result;
use crate::settings::Settings;
use crate::update::Metric;
use ckpt_core::model::keys;
use ckpt_core::policy::distribution::Score;

/// The settings have SB3's names and meaning.
pub(crate) struct A2c {
    ent_coef: f32,
    vf_coef: f32,
    max_grad_norm: f64,
    normalize_advantage: bool,
    actor: Actor,
    optimizer: OptimizerId,
    rows: Vec<usize>,
    batch: Minibatch,
}

impl A2c {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let actor = Actor::new(agent, agent.blueprint.value, Purpose::Learn)?;
        Ok(Self {
            ent_coef: settings.number(keys::ENT_COEF)? as f32,
            vf_coef: settings.number(keys::VF_COEF)? as f32,
            max_grad_norm: settings.number(keys::MAX_GRAD_NORM)?,
            normalize_advantage: settings.get(keys::NORMALIZE_ADVANTAGE).unwrap_or(false),
            optimizer: agent.optimizer(settings.0, keys::optimizer::POLICY, &actor.slots())?,
            actor,
            rows: Vec::new(),
            batch: Minibatch::default(),
        })
    }
}

impl Learner for A2c {
    fn train(&mut self, agent: &mut Agent, rollout: &Rollout) -> Result<()> {
        self.rows.clear();
        self.rows.extend(0..rollout.len());
        self.batch.gather(rollout, &self.rows);
        self.actor.forward(agent, self.batch.input(), &[])?;
        if self.normalize_advantage {
            self.batch.normalize_advantages();
        }
        let share = 1.0 / rollout.len() as f32;
        for (row, advantage) in self.batch.advantages.iter().enumerate() {
            let score = self.actor.score(row, rollout.action(row));
            self.actor.weigh(
                row,
                Score {
                    log_prob: -share * advantage,
                    entropy: -share * self.ent_coef,
                },
            );
            let error = self.actor.values()[row] - rollout.returns[row];
            self.actor.value_grads()[row] = share * self.vf_coef * 2.0 * error;

            agent
                .metrics
                .add(Metric::PolicyLoss, -advantage * score.log_prob);
            agent.metrics.add(Metric::EntropyLoss, -score.entropy);
            agent.metrics.add(Metric::ValueLoss, error * error);
        }
        self.actor.backward(agent)?;
        agent.step(self.optimizer, Some(self.max_grad_norm))?;
        agent.count_update();
        Ok(())
    }
}
