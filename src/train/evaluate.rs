//! Plays episodes with deterministic actions.

use std::borrow::BorrowMut;

use super::check;
use super::env::{Envs, Layout, Needs};
use super::error::Result;
use super::options::Options;
use super::world::World;
use crate::model::Checkpoint;
use crate::policy::Policy;

/// What the rewards of some episodes say.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// Their mean.
    pub mean: f64,
    /// Their standard deviation, as SB3's `evaluate_policy` gives it.
    pub deviation: f64,
    /// The standard error of the mean. One episode gives none.
    pub standard_error: Option<f64>,
}

impl Score {
    /// `None` if there are no rewards.
    pub fn of(rewards: &[f64]) -> Option<Self> {
        if rewards.is_empty() {
            return None;
        }
        let count = rewards.len() as f64;
        let mean = rewards.iter().sum::<f64>() / count;
        let squares: f64 = rewards.iter().map(|reward| (reward - mean).powi(2)).sum();
        let deviation = (squares / count).sqrt();
        let standard_error = if count > 1.0 {
            Some(deviation / (count - 1.0).sqrt())
        } else {
            None
        };
        Some(Self {
            mean,
            deviation,
            standard_error,
        })
    }
}

/// The raw reward of each of `episodes` new episodes, with deterministic actions and frozen
/// statistics.
///
/// It takes every agent that [`Policy`] runs, ARS and HER included. The same seed, by default 0,
/// starts every agent on the same episodes.
///
/// ```
/// use ckpt_migrate::Checkpoint;
/// use ckpt_migrate::train::{Envs, Options, evaluate};
///
/// let agent = Checkpoint::open("fixtures/legacy/ppo-cartpole.zip")?;
/// let mut envs = Envs::native("CartPole-v1", 1)?;
/// assert_eq!(evaluate(&agent, &mut envs, 5, &Options::default())?.len(), 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If only Python can run the agent, its statistics are missing, the spaces do not match, the
/// environment fails or the run is stopped.
pub fn evaluate(
    checkpoint: &Checkpoint,
    envs: &mut Envs,
    episodes: usize,
    options: &Options,
) -> Result<Vec<f64>> {
    check::has_statistics(checkpoint, options)?;
    let (layout, _) = Layout::new(checkpoint, envs.0.as_ref())?;
    let needs = Needs {
        seeds: options.seeds_each_episode,
        ..Needs::to_act(checkpoint)
    };
    let mut world = World::new(checkpoint, envs, layout, needs, &options.stop)?;
    play(
        checkpoint.clone(),
        &mut world,
        episodes,
        options.seed.unwrap_or(0),
    )
}

pub(super) fn play<E: BorrowMut<Envs>>(
    mut checkpoint: Checkpoint,
    world: &mut World<E>,
    episodes: usize,
    seed: u64,
) -> Result<Vec<f64>> {
    // The world applies them, since it also knows stacked frames.
    checkpoint.statistics = None;
    let policy = Policy::new(&checkpoint)?;
    let envs = world.count();
    world.is_training = false;
    world.reset(seed)?;
    let mut memories = vec![policy.memory(); envs];
    // A fixed share for each environment, or short episodes would be counted more often.
    let mut left: Vec<_> = (0..envs)
        .map(|env| episodes.saturating_add(env) / envs)
        .collect();
    let mut rewards = Vec::new();
    let mut actions = Vec::new();
    while rewards.len() < episodes {
        let mut batch = policy.batch(&world.observations).memories(&mut memories);
        if !world.masks().is_empty() {
            batch = batch.masks(world.masks());
        }
        actions.clear();
        for action in batch.actions()? {
            action.append_to(&mut actions);
        }
        world.step(&actions)?;
        for env in (0..envs).filter(|&env| world.starts[env]) {
            memories[env] = policy.memory();
        }
        for episode in world.finished() {
            if left[episode.env] > 0 {
                left[episode.env] -= 1;
                rewards.push(episode.reward);
            }
        }
    }
    Ok(rewards)
}
