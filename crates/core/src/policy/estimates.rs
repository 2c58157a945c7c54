//! What the networks estimate besides the action: probabilities, Q-values and values.

use super::actor::Policy;
use super::batch::Batch;
use crate::error::{Error, Result};
use crate::export::ExtraOutput;
use crate::lowering::blueprint::Head;

impl Policy {
    /// [`Batch::probabilities`] for one observation.
    ///
    /// ```
    /// # use ckpt_core as ckpt_migrate;
    /// # std::env::set_current_dir("../..").unwrap();
    /// use ckpt_migrate::{Checkpoint, Policy};
    ///
    /// let policy = Policy::new(&Checkpoint::open("fixtures/legacy/ppo-cartpole.zip")?)?;
    /// let probabilities = policy.probabilities(&[0.0, 0.1, 0.0, -0.1])?;
    /// assert!((probabilities[0] + probabilities[1] - 1.0).abs() < 1e-6);
    /// # Ok::<(), ckpt_migrate::Error>(())
    /// ```
    ///
    /// # Errors
    /// As that.
    pub fn probabilities(&self, observation: &[f32]) -> Result<Vec<f32>> {
        self.batch(observation).single()?.probabilities()
    }

    /// [`Batch::q_values`] for one observation.
    ///
    /// # Errors
    /// As that.
    pub fn q_values(&self, observation: &[f32]) -> Result<Vec<f32>> {
        self.batch(observation).single()?.q_values()
    }

    /// [`Batch::values`] for one observation.
    ///
    /// # Errors
    /// As that.
    pub fn value(&self, observation: &[f32]) -> Result<f32> {
        Ok(self.batch(observation).single()?.values()?[0])
    }
}

impl Batch<'_> {
    /// For each observation, the probability of each choice of a discrete action, one group after another.
    ///
    /// A `MultiBinary` element has that of a 1. MaskablePPO gives it two entries, as its mask has.
    ///
    /// # Errors
    /// As [`Policy::step`], or if the action is continuous or the algorithm is not on-policy.
    pub fn probabilities(self) -> Result<Vec<f32>> {
        let policy = self.policy;
        let distribution = &policy.distribution;
        if matches!(distribution.head, Head::Continuous { .. }) || !policy.has_probabilities() {
            return Err(ExtraOutput::Probabilities.lacked_by(policy.algorithm));
        }
        let mut all = Vec::new();
        self.each_output(|logits| distribution.probabilities(logits, &mut all))?;
        Ok(all)
    }

    /// For each observation, the Q-value of each action in DQN and QR-DQN.
    ///
    /// In SAC, TQC, CrossQ, TD3 and DDPG it is each critic's Q-value of the action that
    /// [`actions`](Self::actions) would give. Quantiles are averaged.
    ///
    /// # Errors
    /// As [`Policy::step`], or if the algorithm has no Q-values.
    pub fn q_values(self) -> Result<Vec<f32>> {
        let policy = self.policy;
        if let Some(critics) = &policy.critics {
            return self.criticize(critics);
        } else if policy.exploration_rate.is_none() {
            return Err(ExtraOutput::QValues.lacked_by(policy.algorithm));
        }
        let mut all = Vec::new();
        self.each_output(|q_values| all.extend(q_values))?;
        Ok(all)
    }

    /// For each observation, an on-policy critic's value, or the action's Q-value in DQN and QR-DQN.
    /// It is in normalised rewards if training used those.
    ///
    /// # Errors
    /// As [`Policy::step`], or if the algorithm has no value, or a memory lacks the critic's LSTM states.
    pub fn values(self) -> Result<Vec<f32>> {
        let policy = self.policy;
        if !policy.has_value && policy.exploration_rate.is_none() {
            return Err(ExtraOutput::Value.lacked_by(policy.algorithm));
        }
        let values = self.decisions()?.into_iter().map(|decision| decision.value);
        values.collect::<Option<_>>().ok_or_else(|| {
            Error::invalid(
                "the critic has an LSTM of its own, which has not seen the episode's earlier steps",
            )
        })
    }
}
