//! Environments: a user's own in Rust, the native five, and any other through Python.

mod bridge;
mod classic;
mod layout;
mod local;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use bridge::Python;
use ckpt_migrate::Space;
pub(crate) use layout::Layout;

use crate::{Error, Result};

/// More than this can only be a mistake, and would exhaust memory before anything said so.
const MOST_ENVS: usize = 1 << 16;

/// Whatever an environment fails with.
pub type EnvError = Box<dyn std::error::Error + Send + Sync>;

/// One environment, as Gymnasium defines it. `examples/own_env.rs` has a whole one.
///
/// Observations and actions are flat, as [`Space`] describes. Images may be channel-first or channel-last.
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
}

/// What came of one action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    reward: f64,
    end: End,
}

impl Step {
    /// `terminated` ends the episode by the task's own rules, and `truncated` by a limit from outside, such as time.
    pub fn new(reward: f64, terminated: bool, truncated: bool) -> Self {
        let limited = if truncated {
            End::Truncated
        } else {
            End::Running
        };
        Self {
            reward,
            end: if terminated { End::Terminated } else { limited },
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

/// Environments that step together, and start a new episode when one ends.
pub struct Envs(pub(crate) Box<dyn VecEnv>);

impl std::fmt::Debug for Envs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Envs")
            .field("count", &self.count())
            .finish_non_exhaustive()
    }
}

impl Envs {
    /// Copies of your own environment.
    ///
    /// # Errors
    /// If there are none, or their spaces differ.
    pub fn new<E: Env + 'static>(envs: Vec<E>) -> Result<Self> {
        check_count(envs.len())?;
        Ok(Self(Box::new(local::Local::new(envs)?)))
    }

    /// The Gymnasium ids that [`native`](Self::native) knows.
    pub fn native_ids() -> impl Iterator<Item = &'static str> {
        classic::TASKS.iter().map(|(id, ..)| *id)
    }

    /// `count` copies of one of Gymnasium's classic control tasks, without Python.
    ///
    /// # Errors
    /// If no native environment has that id.
    pub fn native(id: &str, count: usize) -> Result<Self> {
        check_count(count)?;
        Self::new(vec![classic::Classic::named(id)?; count])
    }

    /// `count` environments in one Python child process. A factory's `VecEnv` may have another count.
    ///
    /// # Errors
    /// If Python does not start, or cannot make them.
    pub fn python(python: &Python, count: usize) -> Result<Self> {
        check_count(count)?;
        Ok(Self(Box::new(
            bridge::Bridge::start(python, count).map_err(Error::Env)?,
        )))
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.0.count()
    }
}

fn check_count(count: usize) -> Result<()> {
    let wrong = || {
        Error::Invalid(format!(
            "there must be 1 to {MOST_ENVS} environments, not {count}"
        ))
    };
    (1..=MOST_ENVS)
        .contains(&count)
        .then_some(())
        .ok_or_else(wrong)
}

pub(crate) trait VecEnv {
    fn count(&self) -> usize;
    fn observation_space(&self) -> &Space;
    fn action_space(&self) -> &Space;
    /// Whether its observations need more than float32, so that it also fills the batch's exact ones.
    fn is_wide(&self) -> bool {
        false
    }
    /// Writes only the observations.
    fn reset(&mut self, seed: u64, batch: &mut Batch) -> Result<(), EnvError>;
    fn step(&mut self, actions: &[f32], batch: &mut Batch) -> Result<(), EnvError>;
    /// Once `stop` is set, a call that hangs should end.
    fn watch(&mut self, _stop: &Arc<AtomicBool>) {}
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    Running,
    Terminated,
    /// By a time limit, and not also terminated.
    Truncated,
}

/// One step of every environment. Where an episode ended, the observation is the first of the next.
pub(crate) struct Batch {
    pub observations: Vec<f32>,
    /// The last observation of a truncated episode. Other rows hold nothing of use.
    pub terminal: Vec<f32>,
    /// Both again in float64, in which SB3 normalises them. They are empty unless the environment is wide.
    pub exact: Vec<f64>,
    pub exact_terminal: Vec<f64>,
    pub rewards: Vec<f32>,
    pub ends: Vec<End>,
    pub episodes: Vec<Episode>,
}

impl Batch {
    pub fn new(count: usize, len: usize, is_wide: bool) -> Self {
        let observations = vec![0.0; count * len];
        let exact = vec![0.0; if is_wide { count * len } else { 0 }];
        Self {
            exact_terminal: exact.clone(),
            exact,
            terminal: observations.clone(),
            observations,
            rewards: vec![0.0; count],
            ends: vec![End::Running; count],
            episodes: Vec::new(),
        }
    }
}

/// A finished episode, as SB3's `Monitor` counts it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Episode {
    pub env: usize,
    pub reward: f64,
    pub length: u64,
    pub is_success: Option<bool>,
}
