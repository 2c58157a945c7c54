//! The networks and the update of an SB3 model that is alive in Python. SB3's own loop collects, and calls these.

use std::ops::Range;

use ckpt_core::model::{Algorithm, Checkpoint};
use ckpt_nn::backend::Array;
use ckpt_nn::pass::Pass;

use crate::actor::Actor;
use crate::agent::{Agent, Input, Purpose};
use crate::algorithm::{off_policy_learner, on_policy_learner};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::settings::Settings;
use crate::update::{Metrics, Update};
use crate::{check, off_policy, on_policy};

pub use crate::agent::Scheduled;
pub use crate::observations::Observations;
pub use crate::off_policy::Sample;
pub use crate::on_policy::Rollout;
pub use crate::optimizer::Moved;

pub struct Live {
    agent: Agent,
    family: Family,
}

enum Family {
    On {
        actor: Box<Actor>,
        critic: Pass,
        learner: Box<dyn on_policy::Learner>,
    },
    Off(Box<dyn off_policy::Learner>),
    /// sb3-contrib's own update is one product, so ARS only acts here.
    Search(Pass),
}

fn other_family() -> Error {
    Error::invalid("the algorithm has no such step")
}

impl Live {
    pub fn new(checkpoint: Checkpoint, options: &Options) -> Result<Self> {
        let checkpoint = check::trainable(checkpoint)?;
        let (settings, mut agent) = (Settings(&checkpoint), Agent::new(&checkpoint, options)?);
        let value = agent.blueprint.value;
        let family = if checkpoint.algorithm == Algorithm::Ars {
            Family::Search(agent.pass(&[agent.blueprint.actor.output], Purpose::Act)?)
        } else if checkpoint.algorithm.family().is_on_policy() {
            Family::On {
                learner: on_policy_learner(settings, &mut agent)?,
                actor: Actor::new(&mut agent, value, Purpose::Act)?.into(),
                critic: agent.pass(value.as_slice(), Purpose::Act)?,
            }
        } else {
            Family::Off(off_policy_learner(settings, &mut agent)?)
        };
        // SB3's `predict` explores by itself.
        agent.counters.epsilon_state = None;
        Ok(Self { agent, family })
    }

    /// The place of each tensor and variable in the flat arrays.
    pub fn slots(&self) -> Vec<(String, Range<usize>)> {
        self.agent
            .slots
            .iter()
            .map(|(name, slot)| (name.to_owned(), slot.range.clone()))
            .collect()
    }

    /// The parameters that the optimizers move.
    pub fn moved(&self) -> Vec<Moved> {
        self.agent
            .optimizers
            .iter()
            .flat_map(|optimizer| optimizer.moved(&self.agent.slots))
            .collect()
    }

    /// The weights, or one of the optimizers' moments.
    pub fn read(&self, moment: Option<usize>, values: &mut Vec<f32>) -> Result<()> {
        values.resize(
            if moment.is_some() {
                self.agent.trained_len
            } else {
                self.agent.slots.array_len()
            },
            0.0,
        );
        Ok(self
            .agent
            .backend
            .read(moment.map_or(Array::Weights, Array::Moment), 0, values)?)
    }

    pub fn write_weights(&mut self, start: usize, values: &[f32]) -> Result<()> {
        if start + values.len() > self.agent.slots.array_len() {
            return Err(Error::invalid("these are not the policy's weights"));
        }
        Ok(self.agent.backend.write(Array::Weights, start, values)?)
    }

    /// Draws gSDE's noise for each environment.
    pub fn reset_noise(&mut self, envs: usize) -> Result<()> {
        match &mut self.family {
            Family::On { actor, .. } => actor.reset_noise(&mut self.agent, envs),
            Family::Off(learner) => learner.reset_noise(&mut self.agent, envs),
            Family::Search(_) => Ok(()),
        }
    }

    /// Replaces `answer` by an action for each observation. An on-policy algorithm then adds their values, their
    /// log-probabilities and the next LSTM states. Any other gives what an environment takes.
    pub fn act(
        &mut self,
        observations: &[f32],
        memory: &[f32],
        masks: &[bool],
        answer: &mut Vec<f32>,
    ) -> Result<()> {
        let (agent, input) = (
            &mut self.agent,
            Input {
                memory,
                ..Input::of(observations)
            },
        );
        let rows = agent.rows(input);
        match &mut self.family {
            Family::On { actor, .. } => {
                if !masks.is_empty() && masks.len() != rows * agent.distribution.outputs {
                    return Err(Error::invalid(format!(
                        "a mask needs {} entries",
                        agent.distribution.outputs
                    )));
                }
                actor.forward(agent, input, masks)?;
                actor.sample(agent, answer);
                let width = agent.distribution.action_len();
                answer.extend(actor.values());
                for row in 0..rows {
                    answer.push(actor.score(row, &answer[row * width..][..width]).log_prob);
                }
                if agent.memory_len > 0 {
                    answer.extend(actor.next_memory());
                }
            }
            Family::Off(learner) => {
                learner.act(agent, observations, answer)?;
                agent.distribution.bound(answer, true);
            }
            Family::Search(pass) => {
                agent.forward(pass, input)?;
                answer.clear();
                (0..rows).for_each(|row| agent.distribution.mode(pass.outputs[0].row(row), answer));
                agent
                    .distribution
                    .bound(answer, agent.distribution.rescales());
            }
        }
        Ok(())
    }

    pub fn values(&mut self, observations: &[f32], memory: &[f32]) -> Result<&[f32]> {
        let Family::On { critic, .. } = &mut self.family else {
            return Err(other_family());
        };
        self.agent.forward(
            critic,
            Input {
                memory,
                ..Input::of(observations)
            },
        )?;
        Ok(&critic.outputs[0].values)
    }

    /// Begins one call of SB3's `train`.
    pub fn begin(&mut self, n_updates: u64, scheduled: Scheduled) -> Result<()> {
        self.agent.counters.progress.n_updates = n_updates;
        (self.agent.given, self.agent.metrics) = (Some(scheduled), Metrics::default());
        self.agent.update_learning_rate()
    }

    pub fn learn_rollout(&mut self, rollout: &Rollout) -> Result<()> {
        let Family::On { actor, learner, .. } = &mut self.family else {
            return Err(other_family());
        };
        rollout.check(&self.agent)?;
        learner.train(&mut self.agent, rollout)?;
        on_policy::log_update(&mut self.agent, actor, rollout)
    }

    /// `step` counts from 0 in each call of `train`.
    pub fn learn_sample(&mut self, sample: &Sample, step: usize) -> Result<()> {
        let Family::Off(learner) = &mut self.family else {
            return Err(other_family());
        };
        let (rows, agent) = (sample.len(), &mut self.agent);
        let lens = [
            sample.observations.len(),
            sample.next_observations.len(),
            sample.actions.len(),
            sample.discounts.len(),
        ];
        let widths = [
            agent.blueprint.observation_len,
            agent.blueprint.observation_len,
            agent.distribution.action_len(),
            1,
        ];
        if rows == 0
            || lens != widths.map(|width| rows * width)
            || !agent.distribution.holds(&sample.actions)
        {
            return Err(Error::invalid(
                "the replay buffer's sample does not fit the policy",
            ));
        }
        agent.count_update();
        learner.train(agent, sample, step)
    }

    /// Ends that call. Returns `_n_updates`, and what SB3 logs.
    pub fn finish(&mut self) -> Result<(u64, Update)> {
        if !self.agent.backend.is_finite(Array::Weights)? {
            return Err(Error::NonFinite);
        }
        Ok((
            self.agent.counters.progress.n_updates,
            Update::new(0, self.agent.metrics),
        ))
    }
}
