//! Whether an agent needs the statistics of `VecNormalize`, and how an archive records that.

use super::{Checkpoint, Lookup, Map, Normalized, Statistics, Value};
use crate::error::Result;

/// The attribute with which an archive says that it needs statistics that it does not hold.
pub(crate) const NEEDS_STATISTICS: &str = "_needs_vecnormalize";

impl Normalized {
    pub fn by(statistics: &Statistics) -> Self {
        if statistics.norm_obs {
            Self::Observations
        } else {
            Self::Rewards
        }
    }

    /// Takes `NEEDS_STATISTICS` out of a model's attributes.
    pub fn take_record(data: &mut Map<Value>) -> Option<Self> {
        let record = data.remove(NEEDS_STATISTICS)?;
        // SB3 saves the attribute again, perhaps after training under another wrapper.
        let is_current = record.get("num_timesteps") == data.get("num_timesteps");
        let norm_obs = record.get("norm_obs").and_then(Value::as_bool);
        Some(if is_current && norm_obs == Some(false) {
            Self::Rewards
        } else {
            Self::Observations
        })
    }
}

impl Checkpoint {
    /// Whether training used `VecNormalize`, as far as the archive and its sidecar files show.
    pub fn needs_statistics(&self) -> bool {
        self.normalized()
            .is_some_and(|normalized| normalized != Normalized::Nothing)
    }

    /// `None` if nothing shows it either way.
    #[doc(hidden)]
    pub fn normalized(&self) -> Option<Normalized> {
        let held = self.statistics.as_ref().map(Normalized::by);
        held.or(self.known_normalization)
            .or_else(|| self.evidence().shows())
    }

    /// Fails if the agent would act on other inputs than it learned on.
    #[doc(hidden)]
    pub fn check_statistics_to_act(&self) -> Result<()> {
        if self.known_normalization == Some(Normalized::Rewards) {
            return Ok(());
        }
        self.check_statistics_to_train()
    }

    /// Fails if reading found that statistics are missing, and the caller has not given any since.
    #[doc(hidden)]
    pub fn check_statistics_to_train(&self) -> Result<()> {
        match &self.lookup {
            Lookup::Failed(refusal) if self.statistics.is_none() => Err(refusal.clone()),
            _ => Ok(()),
        }
    }

    /// Has the environment's record say where `VecNormalize` sits, if the statistics show that.
    #[doc(hidden)]
    pub fn place_normalization(&mut self) {
        let Some(environment) = &mut self.environment else {
            return;
        };
        if let Some(statistics) = &self.statistics {
            environment.normalizes_frames =
                statistics.observation_space.flat_len() < self.observation_space.flat_len();
        }
        environment.normalizes_frames &= environment.frame_stack.is_some();
    }

    /// Prepares for an archive without statistics: takes them out, and records any need for them
    /// that the last observations of an on-policy agent do not show.
    pub(crate) fn leave_statistics_out(&mut self) {
        let normalized = self.normalized();
        self.statistics = None;
        let evidence = self.evidence();
        let is_shown = !evidence.is_off_policy() && evidence.shows() == normalized;
        if let Some(normalized @ (Normalized::Rewards | Normalized::Observations)) = normalized
            && !is_shown
        {
            let record = Value::dict([
                ("norm_obs", (normalized == Normalized::Observations).into()),
                ("num_timesteps", self.progress.num_timesteps.into()),
            ]);
            self.attributes.insert(NEEDS_STATISTICS, record);
        }
    }
}
