//! What SAC, TQC and CrossQ share: an actor of squashed Gaussian actions, and the entropy
//! coefficient α.

use ckpt_kernels::{Activation, Cpu};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::actor::Actor;
use crate::agent::Input;
use crate::agent::Purpose;
use crate::agent::{Agent, OptimizerId};
use crate::error::Result;
use crate::settings::Settings;
use crate::update::Metric;
use ckpt_core::model::{ENTROPY, domain, keys};
use ckpt_core::policy::action_std::EPSILON;
use ckpt_core::policy::distribution::{LOG_ROOT_TWO_PI, invertible};
use ckpt_nn::backend::Array;
use ckpt_nn::slots::SlotId;

/// `action = tanh(mean + noise)`, through which the gradient goes.
pub(super) struct SoftActor {
    acting: Actor,
    /// For a sample's observations, and for the next ones.
    pub present: Draws,
    pub next: Draws,
    optimizer: OptimizerId,
}

/// The actions of one pass.
pub(super) struct Draws {
    actor: Actor,
    pub actions: Vec<f32>,
    pub log_probs: Vec<f32>,
    /// Each action's noise, in standard deviations.
    z: Vec<f32>,
}

impl SoftActor {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let present = Draws::new(agent, Purpose::Learn)?;
        Ok(Self {
            optimizer: agent.optimizer(
                settings.0,
                keys::optimizer::ACTOR,
                &present.actor.slots(),
            )?,
            acting: Actor::new(agent, None, Purpose::Act)?,
            present,
            next: Draws::new(agent, Purpose::Sample)?,
        })
    }

    /// Draws gSDE's noise for each environment.
    pub fn reset_noise(&mut self, agent: &mut Agent, envs: usize) -> Result<()> {
        self.acting.reset_noise(agent, envs)
    }

    /// Draws it for one gradient step.
    pub fn reset_training_noise(&mut self, agent: &mut Agent) -> Result<()> {
        let actor = &mut self.present.actor;
        actor.reset_noise(agent, 1)?;
        self.next.actor.share_noise(actor);
        let std = &actor.action_std.std;
        if !std.is_empty() {
            let mean = f64::from(std.iter().sum::<f32>()) / std.len() as f64;
            agent.metrics.set(Metric::Std, Some(mean));
        }
        Ok(())
    }

    pub fn act(
        &mut self,
        agent: &mut Agent,
        observations: &[f32],
        actions: &mut Vec<f32>,
    ) -> Result<()> {
        self.acting.forward(agent, Input::of(observations), &[])?;
        self.acting.sample(agent, actions);
        Ok(())
    }

    /// One step on the mean of `α log π - Q`, given the mean `value` of the present draw and the
    /// actions' gradients of its negative.
    pub fn improve(
        &mut self,
        agent: &mut Agent,
        alpha: f32,
        value: f32,
        action_grads: &[f32],
    ) -> Result<()> {
        let loss = alpha * self.present.mean_log_prob() - value;
        agent.metrics.add(Metric::ActorLoss, loss);
        self.present.backward(agent, alpha, action_grads)?;
        agent.step(self.optimizer, None)
    }
}

impl Draws {
    fn new(agent: &mut Agent, purpose: Purpose) -> Result<Self> {
        Ok(Self {
            actor: Actor::new(agent, None, purpose)?,
            actions: Vec::new(),
            log_probs: Vec::new(),
            z: Vec::new(),
        })
    }

    /// Fills the actions and their log-probabilities.
    pub fn draw(&mut self, agent: &mut Agent, input: Input) -> Result<()> {
        self.actor.forward(agent, input, &[])?;
        let means = &self.actor.pass.outputs[0].values;
        let std_devs = &self.actor.std_devs.values;
        self.z.clear();
        if self.actor.action_std.is_state_dependent() {
            self.actor.sample(agent, &mut self.actions);
            // SB3 recovers the noise from the action here.
            for ((&action, mean), std_dev) in self.actions.iter().zip(means).zip(std_devs) {
                self.z.push((invertible(action).atanh() - mean) / std_dev);
            }
        } else {
            self.actions.clear();
            for (mean, std_dev) in means.iter().zip(std_devs) {
                let z: f32 = agent.random.sample(StandardNormal);
                self.z.push(z);
                self.actions.push(mean + std_dev * z);
            }
            Activation::Tanh.forward(&Cpu::new(), &mut self.actions);
        }

        let width = self.actor.action_std.actions;
        self.log_probs.clear();
        self.log_probs.resize(self.actor.pass.rows, 0.0);
        for (place, &action) in self.actions.iter().enumerate() {
            let scale = std_devs[place] * (self.squeeze(action) + EPSILON);
            self.log_probs[place / width] -=
                0.5 * self.z[place].powi(2) + scale.ln() + LOG_ROOT_TWO_PI;
        }
        Ok(())
    }

    /// The derivative of `tanh` at an action, as its log-probability sees it.
    fn squeeze(&self, action: f32) -> f32 {
        let action = if self.actor.action_std.is_state_dependent() {
            invertible(action)
        } else {
            action
        };
        1.0 - action * action
    }

    pub fn mean_log_prob(&self) -> f32 {
        self.log_probs.iter().sum::<f32>() / self.log_probs.len() as f32
    }

    /// The gradient of `α log π - Q`, given that of `-Q` for each action.
    fn backward(&mut self, agent: &mut Agent, alpha: f32, action_grads: &[f32]) -> Result<()> {
        let weight = alpha / self.log_probs.len() as f32;
        for (place, &action) in self.actions.iter().enumerate() {
            let z = self.z[place];
            let std_dev = self.actor.std_devs.values[place];
            let squeeze = self.squeeze(action);
            // By the number that was squashed: through the action, and through the density's
            // correction.
            let through_action = action_grads[place] * (1.0 - action * action);
            let through_correction = weight * 2.0 * action * squeeze / (squeeze + EPSILON);
            let (by_mean, by_std_dev);
            if self.actor.action_std.is_state_dependent() {
                let pull = weight * z / std_dev;
                let is_recovered = invertible(action) == action;
                let by_noise =
                    through_action + f32::from(is_recovered) * (through_correction - pull);
                self.actor.noise_grads.push(by_noise);
                by_mean = by_noise + pull;
                by_std_dev = weight * (z * z - 1.0) / std_dev;
            } else {
                by_mean = through_action + through_correction;
                by_std_dev = by_mean * z - weight / std_dev;
            }
            let [means, std_devs] = self.actor.grads();
            means[place] = by_mean;
            std_devs[place] = by_std_dev;
        }
        self.actor.backward(agent)
    }
}

pub(super) enum Entropy {
    Fixed(f32),
    Learned {
        log_alpha: SlotId,
        optimizer: OptimizerId,
        target: f32,
    },
}

impl Entropy {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let checkpoint = settings.0;
        let log_alpha = match (checkpoint.entropy(), agent.slot("log_ent_coef")) {
            (Some(domain::Entropy::Fixed(alpha)), _) => return Ok(Self::Fixed(alpha as f32)),
            (Some(domain::Entropy::Learned { .. }), Some(slot)) => slot,
            _ => return Err(settings.wrong(keys::ENT_COEF.name, "a number or 'auto'")),
        };
        let target = match checkpoint
            .attributes
            .get(keys::TARGET_ENTROPY.name)
            .and_then(|value| value.as_str())
        {
            Some("auto") => -(agent.distribution.outputs as f32),
            _ => settings.number(keys::TARGET_ENTROPY)? as f32,
        };
        Ok(Self::Learned {
            log_alpha,
            optimizer: agent.optimizer(checkpoint, ENTROPY, &[log_alpha])?,
            target,
        })
    }

    pub fn alpha(&self, agent: &mut Agent) -> Result<f32> {
        let alpha = match *self {
            Self::Fixed(alpha) => alpha,
            Self::Learned { log_alpha, .. } => {
                let mut value = [0.0];
                agent.backend.read(
                    Array::Weights,
                    agent.slots[log_alpha].range.start,
                    &mut value,
                )?;
                value[0].exp()
            }
        };
        agent.metrics.add(Metric::EntCoef, alpha);
        Ok(alpha)
    }

    /// One step on `-log α (log π + target)`.
    pub fn learn(&self, agent: &mut Agent, alpha: f32, mean_log_prob: f32) -> Result<()> {
        let Self::Learned {
            log_alpha,
            optimizer,
            target,
        } = *self
        else {
            return Ok(());
        };
        let grad = -(mean_log_prob + target);
        agent.metrics.add(Metric::EntCoefLoss, alpha.ln() * grad);
        agent
            .backend
            .write(Array::Gradient, agent.slots[log_alpha].range.start, &[grad])?;
        agent.step(optimizer, None)
    }
}
