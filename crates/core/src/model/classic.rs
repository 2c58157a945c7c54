//! The one classic-control space that Gymnasium 1.0 changed: CartPole's two velocities were bounded
//! by the largest float32, and are now unbounded. SB3 compares the bounds in `load`.

use super::{Checkpoint, Release, Space, Statistics};
use crate::error::Result;

/// The first SB3 release that runs with Gymnasium 1.
pub(crate) const GYMNASIUM_1: Release = Release::v2(4);

fn cartpole(velocity: f32) -> Result<Space> {
    let high = [4.8, velocity, 0.418_879_03, velocity];
    Space::vector(&high.map(|bound| -bound), &high)
}

fn is_old_cartpole(observations: &Space, actions: &Space) -> bool {
    cartpole(f32::MAX).is_ok_and(|old| old == *observations) && actions.choices() == Some(vec![2])
}

impl Checkpoint {
    /// Under Gymnasium 1, or after an edit, those bounds are the user's own.
    pub(crate) fn has_old_cartpole_space(&self) -> bool {
        let is_old = self
            .saved_by
            .get("Gymnasium")
            .is_none_or(|version| version.starts_with("0."));
        let is_edited = self
            .history_of("set")
            .any(|key| key.starts_with("observation_space"));
        is_old && !is_edited && is_old_cartpole(&self.observation_space, &self.action_space)
    }

    pub(crate) fn upgrade_cartpole_space(&mut self) -> Result<()> {
        if self.has_old_cartpole_space() {
            self.set_observation_space(cartpole(f32::INFINITY)?);
        }
        Ok(())
    }
}

impl Statistics {
    /// Returns whether the space has changed. `VecNormalize.load` shows this one to the model.
    pub(crate) fn upgrade_cartpole_space(&mut self) -> Result<bool> {
        let is_old = is_old_cartpole(&self.observation_space, &self.action_space);
        if is_old {
            self.observation_space = cartpole(f32::INFINITY)?;
        }
        Ok(is_old)
    }
}
