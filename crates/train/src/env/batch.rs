//! Environments that step together, and what one step of them gives.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::single::End;
use super::wrapper::Wrapper;
use crate::error::{EnvError, Error};
use crate::options::Options;
use ckpt_core::model::{Algorithm, Checkpoint, Space};
use ckpt_core::{Environment, Remedy, message};

pub(crate) trait VecEnv: Send {
    fn count(&self) -> usize;
    fn observation_space(&self) -> &Space;
    fn action_space(&self) -> &Space;
    /// Whether its observations need more than float32, so that it also fills the frames' doubles.
    fn is_wide(&self) -> bool {
        false
    }
    /// Only MaskablePPO asks, since not every `VecEnv` can answer.
    fn has_masks(&mut self) -> Result<bool, EnvError>;
    fn wrapper(&self) -> Option<&Wrapper> {
        None
    }
    fn record(&self) -> Option<&Environment>;
    /// HER's `compute_reward` for `count` pairs of goals. `goals` has the achieved ones, and then the desired ones.
    /// Returns whether the environment has that function.
    fn goal_rewards(
        &mut self,
        count: usize,
        goals: &[f64],
        rewards: &mut Vec<f32>,
    ) -> Result<bool, EnvError>;
    /// Writes only the observations and the masks.
    fn reset(&mut self, seed: u64, batch: &mut Batch) -> Result<(), EnvError>;
    fn step(&mut self, actions: &[f32], batch: &mut Batch) -> Result<(), EnvError>;
    /// Once `stop` is set, a call that hangs should end.
    fn watch(&mut self, _stop: &Arc<AtomicBool>) {}
}

/// What only some algorithms ask for.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    /// The entries of one mask, or 0.
    pub mask_len: usize,
    /// The last observation of every episode, and not only of one that a time limit ends.
    pub last_observations: bool,
    /// A seed for every episode, and not only for each environment's first.
    pub seeds: bool,
    /// The environment's own `VecNormalize`, which is otherwise turned off.
    pub wrapper: bool,
}

impl Needs {
    pub fn to_act(
        checkpoint: &Checkpoint,
        envs: &mut dyn VecEnv,
        options: &Options,
    ) -> Result<Self, Error> {
        let mut needs = Self {
            mask_len: 0,
            last_observations: false,
            seeds: false,
            wrapper: false,
        };
        if checkpoint.algorithm != Algorithm::MaskablePpo || options.without_masking {
            return Ok(needs);
        }
        if !envs.has_masks().map_err(Error::Env)? {
            return Err(Error::unsupported(message![
                "MaskablePPO needs an environment with action_masks(), and this one has none; add the ActionMasker of training, or allow every action with ",
                Remedy::NoMasking
            ]));
        }
        let space = &checkpoint.action_space;
        needs.mask_len = match space.choices() {
            Some(sizes) => sizes.iter().sum(),
            // Each element of a MultiBinary is a choice between two.
            None => 2 * space.flat_len().unwrap_or(0),
        };
        Ok(needs)
    }
}

/// One observation of each environment.
#[derive(Clone)]
pub(crate) struct Frames {
    pub single: Vec<f32>,
    /// The same in float64, in which SB3 normalises and stores them. It is empty unless the
    /// environment is wide.
    pub double: Vec<f64>,
    len: usize,
}

impl Frames {
    /// For observations of `len` numbers.
    pub fn new(envs: &dyn VecEnv, len: usize) -> Self {
        let doubles = if envs.is_wide() {
            envs.count() * len
        } else {
            0
        };
        Self {
            single: vec![0.0; envs.count() * len],
            double: vec![0.0; doubles],
            len,
        }
    }

    pub fn row(&self, env: usize) -> Range<usize> {
        env * self.len..(env + 1) * self.len
    }

    pub fn exact(&self, place: usize) -> f64 {
        self.double
            .get(place)
            .copied()
            .unwrap_or(self.single[place].into())
    }
}

/// One step of every environment. Where an episode ended, the observation is the first of the next.
pub(crate) struct Batch {
    pub observations: Frames,
    /// The last observation of an episode, where it [has one](Self::has_terminal).
    pub terminal: Frames,
    pub rewards: Vec<f32>,
    pub ends: Vec<End>,
    pub episodes: Vec<Episode>,
    /// Empty unless they are needed.
    pub masks: Vec<bool>,
    pub needs: Needs,
}

impl Batch {
    pub fn new(envs: &dyn VecEnv, needs: Needs) -> Self {
        let count = envs.count();
        let frames = Frames::new(envs, envs.observation_space().flat_len().unwrap_or(0));
        Self {
            terminal: frames.clone(),
            observations: frames,
            rewards: vec![0.0; count],
            ends: vec![End::Running; count],
            episodes: Vec::with_capacity(count),
            masks: vec![true; count * needs.mask_len],
            needs,
        }
    }

    pub fn has_terminal(&self, env: usize) -> bool {
        match self.ends[env] {
            End::Running => false,
            End::Terminated => self.needs.last_observations,
            End::Truncated => true,
        }
    }

    pub fn mask_mut(&mut self, env: usize) -> &mut [bool] {
        &mut self.masks[env * self.needs.mask_len..][..self.needs.mask_len]
    }
}

/// An episode, as SB3's `Monitor` counts it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Episode {
    pub env: usize,
    pub reward: f64,
    pub length: u64,
    pub is_success: Option<bool>,
}
