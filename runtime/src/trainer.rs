//! A run: where it stands, its next update, and its last good state.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ckpt_migrate::{Checkpoint, Progress, Value};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tch::{Cuda, Device, Kind};

use crate::distribution::Distribution;
use crate::env::Layout;
use crate::episodes::Episodes;
use crate::network::Network;
use crate::normalizer::Normalizer;
use crate::optimizer::Optimizer;
use crate::ppo::{Losses, Ppo};
use crate::recurrent::Memory;
use crate::settings::{self, Settings};
use crate::snapshot::Snapshot;
use crate::weights::Weights;
use crate::world::World;
use crate::{Envs, Error, Result};

/// Below this many parameters, more threads only slow a network down.
const SMALL_NETWORK: usize = 100_000;

/// How to run. Start from the default and set what you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// With the same threads and device, the same seed gives the same weights. By default the checkpoint's `seed`, or 0.
    pub seed: Option<u64>,
    /// `cpu`, which is the default, `cuda`, `cuda:N` or `mps`.
    pub device: Option<String>,
    /// libtorch's threads, for the whole process. By default one for a small network, and libtorch's choice otherwise.
    pub threads: Option<usize>,
    /// Train although the checkpoint used `VecNormalize` and has no statistics.
    pub allow_missing_statistics: bool,
    /// Set this, from any thread or a signal handler, to end the current call with [`Error::Stopped`].
    pub stop: Arc<AtomicBool>,
}

/// What one rollout and its update gave.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Update {
    /// Environment steps so far, those before the resume included.
    pub num_timesteps: u64,
    /// The mean raw reward of the last episodes, by default 100.
    pub mean_reward: Option<f64>,
    /// Their mean length.
    pub mean_length: Option<f64>,
    /// The mean of their `is_success`, where the environment reports that.
    pub success_rate: Option<f64>,
    /// The rate that this update used.
    pub learning_rate: f64,
    /// The clip range that it used.
    pub clip_range: f64,
    /// The clip range of the values, if there is one.
    pub clip_range_vf: Option<f64>,
    /// Its losses.
    pub losses: Losses,
}

/// Trains a checkpoint on, as SB3's `learn(reset_num_timesteps=False)` does.
pub struct Trainer {
    /// What training does not change, and the progress.
    base: Checkpoint,
    good: Option<Snapshot>,
    ppo: Ppo,
    world: World,
    /// `None` until episodes for training have begun.
    memory: Option<Memory>,
    has_failed: bool,
    warnings: Vec<String>,
}

impl std::fmt::Debug for Trainer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trainer")
            .field("progress", &self.base.progress)
            .finish_non_exhaustive()
    }
}

impl Trainer {
    /// Takes over the weights, the optimizer, the statistics and the plan of `checkpoint`.
    ///
    /// # Errors
    /// As [`check`](crate::check), or if statistics or the device are missing, or the spaces are not those of `envs`.
    pub fn new(mut checkpoint: Checkpoint, Envs(envs): Envs, options: &Options) -> Result<Self> {
        settings::check(&checkpoint)?;
        if checkpoint.needs_statistics()
            && checkpoint.statistics.is_none()
            && !options.allow_missing_statistics
        {
            let advice =
                "give them with --vecnormalize FILE, or train without them with --no-vecnormalize";
            return Err(Error::Unsupported(format!(
                "the agent was trained with VecNormalize, and its statistics are missing; {advice}"
            )));
        }
        let (layout, space) = Layout::new(&checkpoint, envs.as_ref())?;
        let mut warnings = Vec::new();
        if space != checkpoint.observation_space {
            warnings.push(format!(
                "the observation space becomes the environment's {space}; it was {}",
                checkpoint.observation_space
            ));
            checkpoint.set_observation_space(space);
        }
        if checkpoint
            .statistics
            .as_ref()
            .is_some_and(|statistics| !statistics.training)
        {
            warnings.push(
                "the statistics were saved with training=False, so they stay as they are"
                    .to_owned(),
            );
        }

        let (device, plan) = (
            device(options.device.as_deref().unwrap_or("cpu"))?,
            checkpoint.network()?,
        );
        let weights = Weights::new(&checkpoint, device)?;
        if let Some(threads) = options
            .threads
            .or((weights.flat.numel() < SMALL_NETWORK).then_some(1))
        {
            tch::set_num_threads(threads.clamp(1, 1024) as i32);
        }
        let seed = options
            .seed
            .or_else(|| {
                Some(
                    checkpoint
                        .attributes
                        .get("seed")
                        .and_then(Value::as_usize)? as u64,
                )
            })
            .unwrap_or(0);
        let is_normalized = checkpoint
            .statistics
            .as_ref()
            .is_some_and(|statistics| statistics.norm_obs);
        let is_bytes = !is_normalized
            && checkpoint
                .observation_space
                .parts()
                .iter()
                .all(|(_, part)| part.is_image());
        let ppo = Ppo {
            settings: Settings::of(&checkpoint)?,
            network: Network::new(&plan, &weights)?,
            optimizer: Optimizer::new(&checkpoint, &weights)?,
            distribution: Distribution::new(&plan.action, &checkpoint.action_space)?,
            weights,
            device,
            observation_kind: if is_bytes { Kind::Uint8 } else { Kind::Float },
            // The step count keeps successive resumes from replaying the same episodes.
            random: Xoshiro256PlusPlus::seed_from_u64(
                seed ^ checkpoint.progress.num_timesteps.rotate_left(32),
            ),
        };
        let normalizer = checkpoint
            .statistics
            .clone()
            .map(|statistics| Normalizer::new(statistics, &checkpoint.observation_space))
            .transpose()?;
        let world = World::new(
            envs,
            layout,
            normalizer,
            Episodes::load(&checkpoint.attributes),
            options.stop.clone(),
        );
        Ok(Self {
            base: checkpoint,
            good: None,
            ppo,
            world,
            memory: None,
            has_failed: false,
            warnings,
        })
    }

    /// What differs from the checkpoint, and does not stop training.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Where the run stands, as of the last finished update.
    pub fn progress(&self) -> Progress {
        self.base.progress
    }

    /// Plans to end `timesteps` from here. That moves the schedules, which follow the share of the total that is left.
    pub fn extend(&mut self, timesteps: u64) {
        self.base.progress.total_timesteps =
            self.base.progress.num_timesteps.saturating_add(timesteps) as f64;
    }

    /// Whether the planned total is reached.
    pub fn is_finished(&self) -> bool {
        self.base.progress.num_timesteps as f64 >= self.base.progress.total_timesteps
    }

    /// Collects one rollout and learns from it.
    ///
    /// # Errors
    /// If the environment fails, the update diverges or the run is stopped. [`checkpoint`](Self::checkpoint)
    /// then still gives the last finished update, and a new trainer can go on from that.
    pub fn update(&mut self) -> Result<Update> {
        self.check_usable()?;
        if self.is_finished() {
            return Err(Error::Invalid(
                "the run has reached its planned total; extend it first".to_owned(),
            ));
        }
        self.has_failed = true;
        let mut memory = match self.memory.take() {
            Some(memory) => memory,
            None => self.begin_episodes(true)?,
        };
        let rollout = self.ppo.collect(&mut self.world, &mut memory)?;
        let mut progress = self.base.progress;
        progress.num_timesteps = progress
            .num_timesteps
            .saturating_add((self.ppo.settings.n_steps * self.world.count()) as u64);
        progress.remaining = 1.0 - progress.num_timesteps as f64 / progress.total_timesteps;
        let rates = self.ppo.settings.rates(progress.remaining)?;
        let (losses, epochs) = self.ppo.optimize(&rollout, rates, || self.world.go_on())?;
        progress.n_updates = progress.n_updates.saturating_add(epochs);

        self.good = Some(Snapshot::take(
            &self.ppo,
            &self.world,
            &memory,
            rates.learning_rate,
        )?);
        (self.base.progress, self.memory, self.has_failed) = (progress, Some(memory), false);
        Ok(Update {
            num_timesteps: progress.num_timesteps,
            mean_reward: self.world.episodes.mean("r"),
            mean_length: self.world.episodes.mean("l"),
            success_rate: self.world.episodes.success_rate(),
            learning_rate: rates.learning_rate,
            clip_range: rates.clip_range,
            clip_range_vf: rates.clip_range_vf,
            losses,
        })
    }

    /// The raw reward of each of `episodes` new episodes, with deterministic actions and frozen statistics.
    ///
    /// # Errors
    /// If the environment fails or the run is stopped.
    pub fn evaluate(&mut self, episodes: usize) -> Result<Vec<f64>> {
        self.check_usable()?;
        self.memory = None;
        let (mut memory, envs) = (self.begin_episodes(false)?, self.world.count());
        // A fixed share for each environment, or short episodes would be counted more often.
        let mut left: Vec<_> = (0..envs)
            .map(|env| episodes.saturating_add(env) / envs)
            .collect();
        let mut rewards = Vec::new();
        while left.iter().any(|&left| left > 0) {
            self.world
                .step(&self.ppo.predict(&self.world, &mut memory)?)?;
            for episode in self.world.finished() {
                rewards.extend((left[episode.env] > 0).then_some(episode.reward));
                left[episode.env] = left[episode.env].saturating_sub(1);
            }
        }
        Ok(rewards)
    }

    /// The last finished update, as a checkpoint to save.
    ///
    /// # Errors
    /// If libtorch cannot copy the LSTM states from the device.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = self.base.clone();
        self.good
            .iter()
            .try_for_each(|good| good.store(&self.ppo, &mut checkpoint))?;
        Ok(checkpoint)
    }

    fn begin_episodes(&mut self, is_training: bool) -> Result<Memory> {
        // numpy's legacy generator takes 32 bits, and each environment adds its index.
        self.world
            .reset(self.ppo.random.random_range(0..1 << 31), is_training)?;
        self.ppo.network.memory(self.world.count(), self.ppo.device)
    }

    fn check_usable(&self) -> Result<()> {
        if self.has_failed {
            Err(Error::Invalid(
                "an update failed; start a new trainer from this one's checkpoint".to_owned(),
            ))
        } else {
            Ok(())
        }
    }
}

fn device(name: &str) -> Result<Device> {
    let index = if name == "cuda" {
        Some(0)
    } else {
        name.strip_prefix("cuda:")
            .and_then(|index| index.parse::<u16>().ok())
    };
    let why = match (name, index) {
        ("cpu", _) => return Ok(Device::Cpu),
        ("mps", _) if tch::utils::has_mps() => return Ok(Device::Mps),
        (_, Some(index)) if i64::from(index) < Cuda::device_count() => {
            return Ok(Device::Cuda(index.into()));
        }
        (_, Some(_)) if tch::utils::has_cuda() => {
            format!("libtorch sees {} CUDA devices", Cuda::device_count())
        }
        (_, Some(_)) => {
            "this machine has no CUDA device, or this libtorch was built without CUDA".to_owned()
        }
        ("mps", _) => "this libtorch has no MPS".to_owned(),
        _ => "expected cpu, cuda, cuda:N or mps".to_owned(),
    };
    Err(Error::Invalid(format!(
        "the device `{name}` cannot be used: {why}"
    )))
}
