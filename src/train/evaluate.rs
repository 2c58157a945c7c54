//! Plays episodes with deterministic actions.

use std::borrow::BorrowMut;

use super::check;
use super::env::{Envs, Layout, Needs};
use super::error::Result;
use super::options::Options;
use super::world::World;
use crate::model::Checkpoint;
use crate::policy::Policy;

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
    let mut world = World::new(
        checkpoint,
        envs,
        layout,
        Needs::to_act(checkpoint),
        &options.stop,
    )?;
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
