//! One environment in Rust.

use crate::error::EnvError;
use ckpt_core::model::Space;

/// One environment, as Gymnasium defines it. `examples/own_env.rs` has a whole one.
///
/// Observations and actions are flat, as [`Space`] describes. Images may be channel-first or
/// channel-last.
pub trait Env {
    /// What it shows.
    fn observation_space(&self) -> Space;

    /// What it takes.
    fn action_space(&self) -> Space;

    /// Starts an episode and writes its first observation. Each episode gets a new seed.
    ///
    /// # Errors
    /// Any error ends the run at its last finished update.
    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), EnvError>;

    /// Takes one action and writes the next observation.
    ///
    /// # Errors
    /// As [`reset`](Self::reset).
    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, EnvError>;

    /// For MaskablePPO: whether each choice is allowed now. A `MultiBinary` element has two entries, for off and
    /// on.
    ///
    /// An environment has masks always or never.
    fn action_masks(&self) -> Option<&[bool]> {
        None
    }

    /// For HER: the reward of a step that has reached the goal `achieved`, had it aimed at `desired`.
    fn compute_reward(&self, _achieved: &[f64], _desired: &[f64]) -> Option<f64> {
        None
    }
}

/// What came of one action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub(super) reward: f64,
    pub(super) end: End,
}

impl Step {
    /// `terminated` ends the episode by the task's own rules, and `truncated` by a limit from
    /// outside, such as time.
    pub fn new(reward: f64, terminated: bool, truncated: bool) -> Self {
        Self {
            reward,
            end: End::new(terminated, truncated),
        }
    }

    /// What the action earned.
    pub fn reward(&self) -> f64 {
        self.reward
    }

    /// Whether the task's own rules ended the episode.
    pub fn terminated(&self) -> bool {
        self.end == End::Terminated
    }

    /// Whether only a limit from outside ended it.
    pub fn truncated(&self) -> bool {
        self.end == End::Truncated
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    Running,
    Terminated,
    /// By a time limit, and not also terminated.
    Truncated,
}

impl End {
    pub fn new(terminated: bool, truncated: bool) -> Self {
        match (terminated, truncated) {
            (true, _) => Self::Terminated,
            (false, true) => Self::Truncated,
            (false, false) => Self::Running,
        }
    }
}
