//! A run: where it stands, its next update, and its last good state.

use crate::agent::Agent;
use crate::algorithm::Loop;
use crate::env::{Envs, Layout, Needs, Purpose, Role, settle};
use crate::error::{Error, Result};
use crate::normalizer::Normalizer;
use crate::off_policy::{HER_CLASS, OffPolicy, take_over};
use crate::options::Options;
use crate::snapshot::Snapshot;
use crate::update::{Metrics, Update};
use crate::vec_env::VecEnv;
use crate::{check, evaluate};
use ckpt_core::Environment;
use ckpt_core::model::{Algorithm, Checkpoint, Progress, ReplayBuffer};

/// A2C and the off-policy algorithms learn every few steps. An update of theirs ends at the next
/// multiple of this.
const STRETCH: u64 = 200;

/// Resumes training a checkpoint, as SB3's `learn(reset_num_timesteps=False)` does. It can move to another
/// thread.
pub struct Trainer {
    /// What training does not change, and the progress as of `good`.
    base: Checkpoint,
    good: Snapshot,
    agent: Agent,
    algorithm: Loop,
    vec_env: VecEnv,
    /// Where it stops, if not at the planned total.
    until: Option<u64>,
    has_failed: bool,
    warnings: Vec<String>,
    role: Role,
    options: Options,
}

impl std::fmt::Debug for Trainer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trainer")
            .field("progress", &self.base.progress)
            .finish_non_exhaustive()
    }
}

impl Trainer {
    /// Takes over the weights, the optimizers, the statistics and the progress of `checkpoint`. An
    /// off-policy agent starts with an empty replay buffer. An agent without statistics adopts those
    /// of a `VecNormalize` in `envs`.
    ///
    /// # Errors
    /// As [`check`](crate::check), or if statistics or the device are missing, or the spaces
    /// are not those of `envs`.
    pub fn new(checkpoint: Checkpoint, envs: impl Into<Envs>, options: &Options) -> Result<Self> {
        let mut envs = envs.into();
        let mut checkpoint = check::trainable(checkpoint)?;
        let role = settle(&mut checkpoint, envs.0.wrapper(), Purpose::Train)?;
        if checkpoint.statistics.is_none() {
            check::forget_statistics(&mut checkpoint)?;
        }
        let (layout, space) = Layout::new(&checkpoint, envs.0.as_ref())?;
        checkpoint.set_observation_space(space);
        record_environment(&mut checkpoint, envs.record(), layout.wraps);
        let needs = Needs::to_act(&checkpoint, envs.0.as_mut(), options)?;
        let mut warnings = Vec::new();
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

        let has_state = checkpoint.optimizers.iter().any(|(_, optimizer)| {
            optimizer
                .parameters()
                .any(|parameter| !parameter.state.is_empty())
        });
        if checkpoint.progress.n_updates > 0 && !has_state {
            warnings.push(
                "the optimizers have no state, as in a slim archive, so they start anew and the reward may dip"
                    .to_owned(),
            );
        }

        let mut agent = Agent::new(&checkpoint, options)?;
        let algorithm = Loop::new(&checkpoint, &mut agent, envs.count())?;
        let mut vec_env = VecEnv::new(
            &checkpoint,
            envs,
            layout,
            Needs {
                last_observations: matches!(algorithm, Loop::Off(_)),
                ..needs
            },
            &options.stop,
        )?;
        let stacks_frames = vec_env
            .normalizer
            .as_ref()
            .is_some_and(Normalizer::sees_frames);
        if stacks_frames && matches!(algorithm, Loop::Off(_)) {
            return Err(Error::unsupported(
                "a replay buffer cannot hold frames that are stacked after VecNormalize".to_owned(),
            ));
        }
        if checkpoint.buffer_class() == Some(HER_CLASS) {
            vec_env.goal_rewards(0, &[], &mut Vec::new())?;
        }
        Ok(Self {
            base: checkpoint,
            good: Snapshot::default(),
            agent,
            algorithm,
            vec_env,
            until: None,
            has_failed: false,
            warnings,
            role,
            options: options.clone(),
        })
    }

    /// What differs from the checkpoint, and does not stop training.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The seed that repeats this run: the one that was given, the checkpoint's, or one that was drawn.
    pub fn seed(&self) -> u64 {
        self.agent.seed
    }

    #[doc(hidden)]
    pub fn statistics_note(&self) -> Option<&'static str> {
        self.role.note()
    }

    /// Where the run stands, as of the last finished update.
    pub fn progress(&self) -> Progress {
        self.base.progress
    }

    /// Plans to end `timesteps` from here. That moves the schedules, which follow the share of the
    /// total that is left.
    pub fn extend(&mut self, timesteps: u64) {
        let progress = &mut self.base.progress;
        progress.total_timesteps = progress.num_timesteps.saturating_add(timesteps) as f64;
        self.until = None;
        self.agent.least_remaining = f64::NEG_INFINITY;
    }

    /// Ends at `step` and keeps the total timesteps, so the schedules continue as saved. Past
    /// that total they hold their last values.
    pub fn stop_at(&mut self, step: u64) {
        let total = &mut self.base.progress.total_timesteps;
        // An agent that has never learned has no total timesteps.
        if *total <= 0.0 {
            *total = step as f64;
        }
        self.until = Some(step);
        self.agent.least_remaining = if step as f64 > *total {
            0.0
        } else {
            f64::NEG_INFINITY
        };
    }

    /// The step at which the run ends.
    pub fn last_step(&self) -> f64 {
        self.until
            .map_or(self.base.progress.total_timesteps, |step| step as f64)
    }

    /// Whether that step is reached.
    pub fn is_finished(&self) -> bool {
        self.base.progress.num_timesteps as f64 >= self.last_step()
    }

    /// Resumes with the transitions of `buffer`, reshaped to the agent's `buffer_size` and the
    /// number of environments. [`warnings`](Self::warnings) says what that dropped.
    ///
    /// # Errors
    /// If the algorithm has no replay buffer, or this one is damaged or does not fit the agent.
    pub fn set_replay_buffer(&mut self, buffer: &ReplayBuffer) -> Result<()> {
        let off_policy = off_policy(&mut self.algorithm, &self.base)?;
        off_policy.replay =
            take_over(&self.base, self.vec_env.count(), buffer, &mut self.warnings)?;
        Ok(())
    }

    /// The replay buffer, to save beside the checkpoint. `None` for an on-policy algorithm.
    ///
    /// It shares the trainer's arrays, so drop it before the next update, or they are copied.
    ///
    /// # Errors
    /// If the arrays are larger than a tensor can be.
    pub fn replay_buffer(&self) -> Result<Option<ReplayBuffer>> {
        match &self.algorithm {
            Loop::Off(off_policy) => off_policy.replay.buffer().map(Some),
            _ => Ok(None),
        }
    }

    /// Adds this many transitions to the replay buffer, played by the agent as it explores. No step
    /// is counted, and nothing is learned.
    ///
    /// # Errors
    /// If the algorithm has no replay buffer, the environment fails or the run is stopped.
    pub fn refill(&mut self, transitions: usize) -> Result<()> {
        self.check_usable()?;
        let off_policy = off_policy(&mut self.algorithm, &self.base)?;
        self.vec_env.is_training = false;
        self.vec_env.reset(self.agent.draw_seed())?;
        off_policy.refill(&mut self.agent, &mut self.vec_env, transitions)
    }

    /// Collects one rollout and learns from it. A2C and the off-policy algorithms do so again, up
    /// to the next multiple of 200 steps.
    ///
    /// # Errors
    /// If the environment fails, the update diverges or the run is stopped.
    /// [`checkpoint`](Self::checkpoint) then still gives the last finished update, and a new
    /// trainer can continue from that.
    pub fn update(&mut self) -> Result<Update> {
        self.update_before(u64::MAX)
    }

    /// As [`update`](Self::update), but it begins no further rollout at `step` or later.
    #[doc(hidden)]
    pub fn update_before(&mut self, step: u64) -> Result<Update> {
        self.check_usable()?;
        if self.is_finished() {
            return Err(Error::invalid(
                "the run has reached its planned total; extend it first".to_owned(),
            ));
        }
        self.has_failed = true;
        self.agent.counters.progress = self.base.progress;
        self.agent.metrics = Metrics::default();
        // These are never stopped within a step of their optimizers.
        let learns_often =
            self.base.algorithm == Algorithm::A2c || matches!(self.algorithm, Loop::Off(_));
        let next = self.base.progress.num_timesteps.saturating_add(1);
        let end = if learns_often {
            next.checked_next_multiple_of(STRETCH).unwrap_or(next)
        } else {
            next
        };
        let updated = self.advance_to((end.min(step) as f64).min(self.last_step()), learns_often);
        if let Loop::Off(off_policy) = &mut self.algorithm {
            off_policy.replay.roll_back();
        }
        updated
    }

    /// Whatever it has not committed when it fails is no part of the checkpoint.
    fn advance_to(&mut self, end: f64, learns_often: bool) -> Result<Update> {
        let outcome = self.iterate_to(end);

        let has_moved = self.agent.counters.progress != self.base.progress;
        match outcome {
            Ok(()) => {}
            Err(Error::Stopped | Error::Env(_)) if learns_often && has_moved => {}
            Err(error) => return Err(error),
        }
        self.good
            .take(&self.agent, &self.vec_env, self.algorithm.memory())?;
        self.base.progress = self.agent.counters.progress;
        if let Loop::Off(off_policy) = &mut self.algorithm {
            off_policy.replay.commit();
        }
        outcome?;
        self.has_failed = false;
        self.vec_env
            .episodes
            .log(&self.base.attributes, &mut self.agent.metrics);
        Ok(Update::new(
            self.base.progress.num_timesteps,
            self.agent.metrics,
        ))
    }

    fn iterate_to(&mut self, end: f64) -> Result<()> {
        if !self.vec_env.is_training {
            self.vec_env.is_training = true;
            self.vec_env.reset(self.agent.draw_seed())?;
        }
        loop {
            self.algorithm.iterate(&mut self.agent, &mut self.vec_env)?;
            if self.agent.counters.progress.num_timesteps as f64 >= end {
                return Ok(());
            }
        }
    }

    /// The raw reward of each of `episodes` new episodes, with deterministic actions and frozen
    /// statistics.
    ///
    /// # Errors
    /// If the environment fails or the run is stopped.
    pub fn evaluate(&mut self, episodes: usize) -> Result<Vec<f64>> {
        self.check_usable()?;
        let seed = self.agent.draw_seed();
        evaluate::play(
            self.checkpoint()?,
            &mut self.vec_env,
            episodes,
            seed,
            &self.options,
        )
    }

    /// The last finished update, as a checkpoint to save.
    ///
    /// # Errors
    /// If a counter has outgrown the type that it is saved in.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = self.base.clone();
        self.good.store(&self.agent, &mut checkpoint)?;
        Ok(checkpoint)
    }

    fn check_usable(&self) -> Result<()> {
        if self.has_failed {
            return Err(Error::invalid(
                "an update failed; start a new trainer from this one's checkpoint".to_owned(),
            ));
        }
        Ok(())
    }
}

/// The record follows the environment that the agent now trains on. Where that cannot be described, only
/// what the agent's own spaces need stays.
fn record_environment(
    checkpoint: &mut Checkpoint,
    seen: Option<&Environment>,
    is_wrapped_here: bool,
) {
    let old = checkpoint.environment.take();
    let mut record = seen.cloned().unwrap_or_default();
    if let Some(old) = old
        .as_ref()
        .filter(|_| is_wrapped_here || record.id.is_none())
    {
        record.frame_stack = old.frame_stack.or(record.frame_stack);
        record.joins_goal = old.joins_goal;
    }
    checkpoint.environment = Some(record).filter(|_| old.is_some() || seen.is_some());
    checkpoint.place_normalization();
}

fn off_policy<'a>(algorithm: &'a mut Loop, checkpoint: &Checkpoint) -> Result<&'a mut OffPolicy> {
    match algorithm {
        Loop::Off(off_policy) => Ok(off_policy),
        _ => Err(Error::invalid(format!(
            "{} has no replay buffer",
            checkpoint.algorithm
        ))),
    }
}
