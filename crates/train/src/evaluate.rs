//! Plays episodes without learning.

use std::borrow::BorrowMut;

use crate::env::{Envs, Layout, Needs, Purpose, Role, settle};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::vec_env::VecEnv;
use ckpt_core::model::Checkpoint;
use ckpt_core::model::Lookup;
use ckpt_core::policy::Policy;
use ckpt_core::{Remedy, message};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

/// What the rewards of some episodes say.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// Their mean.
    pub mean: f64,
    /// Their standard deviation, as SB3's `evaluate_policy` gives it.
    pub std_dev: f64,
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
        let std_dev = (squares / count).sqrt();
        let standard_error = if count > 1.0 {
            Some(std_dev / (count - 1.0).sqrt())
        } else {
            None
        };
        Some(Self {
            mean,
            std_dev,
            standard_error,
        })
    }
}

/// The raw reward of each of `episodes` new episodes, with frozen statistics, and by default with
/// deterministic actions.
///
/// It takes every agent that [`Policy`] runs. The same seed, by default 0,
/// starts every agent on the same episodes.
///
/// ```
/// # mod ckpt_migrate { pub use {ckpt_core::Checkpoint, ckpt_train as train}; }
/// # std::env::set_current_dir("../..")?;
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
    Ok(play_episodes(checkpoint.clone(), envs, episodes, options)?.rewards)
}

pub struct Evaluation {
    pub rewards: Vec<f64>,
    /// Whether statistics were applied, the agent's or the environment's.
    pub normalizes: bool,
}

pub fn play_episodes(
    mut checkpoint: Checkpoint,
    envs: &mut Envs,
    episodes: usize,
    options: &Options,
) -> Result<Evaluation> {
    let role = settle(&mut checkpoint, envs.0.wrapper(), Purpose::Act)?;
    let (layout, _) = Layout::new(&checkpoint, envs.0.as_ref())?;
    let needs = Needs {
        seeds: options.seeds_each_episode,
        wrapper: role == Role::Kept,
        ..Needs::to_act(&checkpoint, envs.0.as_mut(), options)?
    };
    if let Some(note) = role.note() {
        options.listener.note(note);
    }
    let mut vec_env = VecEnv::new(&checkpoint, envs, layout, needs, &options.stop)?;
    Ok(Evaluation {
        normalizes: checkpoint.statistics.is_some(),
        rewards: play(
            checkpoint,
            &mut vec_env,
            episodes,
            options.seed.unwrap_or(0),
            options,
        )?,
    })
}

/// The episode that one environment is in.
#[derive(Clone, Default)]
struct Lane {
    /// How many more of its episodes count.
    left: usize,
    steps: u64,
    reward: f64,
    /// One environment cannot be reset alone, so after a cut it waits for the others.
    is_cut: bool,
}

pub(super) fn play<E: BorrowMut<Envs>>(
    mut checkpoint: Checkpoint,
    vec_env: &mut VecEnv<E>,
    episodes: usize,
    seed: u64,
    options: &Options,
) -> Result<Vec<f64>> {
    // `VecEnv` applies them, since it also knows stacked frames.
    checkpoint.statistics = None;
    checkpoint.lookup = Lookup::Declined;
    let policy = Policy::without_critics(&checkpoint)?;
    let envs = vec_env.count();
    vec_env.is_training = false;
    vec_env.reset(seed)?;
    let mut memories = vec![policy.memory(); envs];
    // A fixed share for each environment, or short episodes would be counted more often.
    let mut lanes: Vec<_> = (0..envs)
        .map(|env| Lane {
            left: episodes.saturating_add(env) / envs,
            ..Lane::default()
        })
        .collect();
    let mut watch = Watch::new(options);
    let mut rewards = Vec::new();
    let mut actions = Vec::new();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    while rewards.len() < episodes {
        if lanes.iter().all(|lane| lane.is_cut || lane.left == 0) {
            vec_env.reset(seed.wrapping_add(rewards.len() as u64))?;
            memories.fill(policy.memory());
            lanes.iter_mut().for_each(Lane::restart);
        }
        let mut batch = policy.batch(&vec_env.observations).memories(&mut memories);
        if !vec_env.masks().is_empty() {
            batch = batch.masks(vec_env.masks());
        }
        if options.stochastic {
            batch = batch.sampled(random.next_u64());
        }
        actions.clear();
        for action in batch.actions()? {
            action.append_to(&mut actions);
        }
        vec_env.step(&actions)?;
        for (env, lane) in lanes.iter_mut().enumerate() {
            if vec_env.starts[env] {
                memories[env] = policy.memory();
            }
            lane.steps += 1;
            lane.reward += f64::from(vec_env.raw_rewards()[env]);
            let counts = lane.left > 0 && !lane.is_cut;
            let reward = match vec_env.finished().iter().find(|episode| episode.env == env) {
                Some(episode) => {
                    lane.restart();
                    episode.reward
                }
                None if counts && watch.cuts(lane.steps)? => {
                    lane.is_cut = true;
                    lane.reward
                }
                None => continue,
            };
            if counts {
                lane.left -= 1;
                rewards.push(reward);
            }
        }
    }
    watch.finish(episodes);
    Ok(rewards)
}

impl Lane {
    fn restart(&mut self) {
        *self = Self {
            left: self.left,
            ..Self::default()
        };
    }
}

/// Keeps an episode without an end from holding everything up in silence.
struct Watch<'a> {
    options: &'a Options,
    has_warned: bool,
    cut: usize,
}

impl<'a> Watch<'a> {
    /// Above Atari's limit of 108,000 frames, at four frames a step.
    const LONG: u64 = 30_000;
    const ENDLESS: u64 = 1_000_000;

    fn new(options: &'a Options) -> Self {
        Self {
            options,
            has_warned: false,
            cut: 0,
        }
    }

    /// Whether an episode that has not ended after this many steps is cut off.
    fn cuts(&mut self, steps: u64) -> Result<bool> {
        let with_advice = |problem| {
            message![
                format!("{problem} after {steps} steps; "),
                Remedy::MaxSteps,
                " cuts episodes off"
            ]
        };
        if let Some(most) = self.options.max_episode_steps {
            self.cut += usize::from(steps >= most.get());
            return Ok(steps >= most.get());
        }
        if steps == Self::LONG && !std::mem::replace(&mut self.has_warned, true) {
            self.options
                .listener
                .warn(with_advice("an episode is still going on"));
        }
        if steps == Self::ENDLESS {
            return Err(Error::invalid(with_advice("an episode has not ended")));
        }
        Ok(false)
    }

    fn finish(self, episodes: usize) {
        if let (1.., Some(most)) = (self.cut, self.options.max_episode_steps) {
            self.options.listener.note(format!(
                "{} of {episodes} episodes were cut off after {most} steps",
                self.cut
            ));
        }
    }
}
