//! One run, from its input to its last save.

use std::path::Path;
use std::time::Instant;

use super::best::Judge;
use super::lock::Lock;
use super::options::ResumeOptions;
use super::saves::Saves;
use super::tensorboard::Events;
use super::{buffer, plan, requeue};
use crate::train;
use crate::train::Options;
use crate::train::{Envs, Error, Result, Trainer, Update};
use crate::train::{Listener, Notice};
use ckpt_core::error::Within;
use ckpt_core::model::Checkpoint;
use ckpt_core::read::{Agent, ReadOptions};
use std::num::NonZeroUsize;

/// What `ckpt-resume` does, one update at a time.
///
/// ```
/// use ckpt_migrate::train::Envs;
/// use ckpt_migrate::{ReadOptions, ResumeOptions, Run};
///
/// # let folder = tempfile::tempdir()?;
/// # let new = folder.path().join("new.zip");
/// let mut options = ResumeOptions::default();
/// options.timesteps = Some(1000);
/// let mut run = Run::start(
///     "fixtures/legacy/ppo-cartpole.zip",
///     new,
///     &ReadOptions::new(),
///     &options,
///     |_| Envs::native("CartPole-v1", 1),
///     |notice| eprintln!("{}", notice.text),
/// )?;
/// while !run.trainer().is_finished() {
///     run.update()?;
/// }
/// run.save()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Run {
    trainer: Trainer,
    saves: Saves,
    events: Option<Events>,
    listener: Listener,
    first_step: u64,
    started: Instant,
    steps_per_second: f64,
    training: Options,
    /// Whether the output holds the run as it stands.
    is_saved: bool,
    lock: Option<Lock>,
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run")
            .field("trainer", &self.trainer)
            .finish_non_exhaustive()
    }
}

impl Run {
    /// Reads `old` and its replay buffer, and proves that `new` can be written. Only then does it
    /// call `make_envs`.
    ///
    /// # Errors
    /// As [`ReadOptions::open_agent`], [`Trainer::new`] and `make_envs`, or if no step is left to
    /// train, or an output is in the way.
    pub fn start<E: From<Error>>(
        old: impl AsRef<Path>,
        new: impl AsRef<Path>,
        read: &ReadOptions,
        options: &ResumeOptions,
        make_envs: impl FnOnce(&Checkpoint) -> Result<Envs, E>,
        on_notice: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Result<Self, E> {
        let (old, new) = (old.as_ref(), new.as_ref());
        let listener = Listener::new(on_notice);
        let mut input = trainable(old, read, options, &listener)?;
        let mut origin = requeue::origin(old, &input, options)?;
        let (mut lock, mut newest) = (None, None);
        if options.continues && !ckpt_core::fs::output::is_same_file(old, new) {
            lock = Some(Lock::take(new, &options.training, &listener)?);
            newest = requeue::newest(new, &origin, read, &listener)?;
        }
        let mut buffer = match &newest {
            Some((path, save)) => {
                input.files.find_replay_buffer(&input.checkpoint, read);
                buffer::Start::of_own_save(path, &save.checkpoint, read)?
            }
            None => buffer::Start::find(&mut input, read, options, &listener)?,
        };
        let first = newest
            .as_ref()
            .map_or(&input, |(_, save)| save)
            .checkpoint
            .progress
            .num_timesteps;
        let mut saves =
            Saves::new(old, &input, first, new, options, &listener).map_err(Error::from)?;
        let envs = make_envs(&input.checkpoint)?;
        requeue::add_environments(&mut origin, &envs);
        saves.recall(&origin, read);
        let (source, mut checkpoint) = newest.map_or((None, input.checkpoint), |(path, save)| {
            (Some(path), save.checkpoint)
        });
        if let Some(path) = &source {
            requeue::check(path, checkpoint.origin.as_ref(), &origin)?;
            listener.note(format!("going on from {}", path.display()));
        }
        checkpoint.origin = Some(origin);
        let count = envs.count();
        let saved = checkpoint.progress;
        let schedules = checkpoint.schedules.clone();

        let mut training = options.training.clone();
        training.listener = listener.clone();
        let mut trainer =
            Trainer::new(checkpoint, envs, &training).map_err(|error| error.within(old))?;
        saves.check_sidecars(&trainer)?;
        // A save has the total that its first run planned.
        if let (Some(timesteps), None) = (options.timesteps, &source) {
            trainer.extend(timesteps);
        }
        if let Some(step) = options.until {
            trainer.stop_at(step);
        }
        let is_saved = trainer.is_finished() && source.as_deref() == Some(new);
        if is_saved {
            listener.note(format!("the run is finished, at step {first}"));
        } else {
            begin(&mut trainer, &mut buffer, count, &listener)?;
            plan::tell_schedules(&schedules, saved.remaining, &trainer, &listener)?;
        }
        let events = match options.tensorboard.as_ref().filter(|_| !is_saved) {
            Some(folder) => Some(
                Events::create(folder, source.map(|_| first))
                    .within(folder.display())
                    .map_err(Error::from)?,
            ),
            None => None,
        };
        Ok(Self {
            trainer,
            saves,
            events,
            listener,
            first_step: saved.num_timesteps,
            started: Instant::now(),
            steps_per_second: 0.0,
            training,
            is_saved,
            lock,
        })
    }

    /// Chooses the best save by `episodes` episodes in `envs`, the same ones each time, and not by the reward of training.
    ///
    /// # Errors
    /// As [`evaluate`](crate::train::evaluate), for a best save that is there already.
    pub fn judge_by(&mut self, envs: Envs, episodes: NonZeroUsize) -> Result<()> {
        let mut options = self.training.clone();
        (options.seed, options.seeds_each_episode, options.listener) =
            (Some(0), true, Listener::default());
        self.saves.judge_by(Judge {
            envs,
            episodes: episodes.get(),
            options,
        })
    }

    /// Where it stands.
    pub fn trainer(&self) -> &Trainer {
        &self.trainer
    }

    /// From the start to the last update.
    pub fn steps_per_second(&self) -> f64 {
        self.steps_per_second
    }

    /// [`Trainer::update`], with the charts and the periodic saves. Training is worth more than
    /// either, so their failures are warnings.
    ///
    /// # Errors
    /// As [`Trainer::update`]. [`save`](Self::save) then still writes the last finished update.
    pub fn update(&mut self) -> Result<Update> {
        let update = self.trainer.update_before(self.saves.next_due())?;
        let steps = update.num_timesteps - self.first_step;
        self.steps_per_second = steps as f64 / self.started.elapsed().as_secs_f64();
        self.chart(&update);
        self.is_saved = false;
        match self.saves.record(&self.trainer, &update) {
            Ok(()) => {}
            Err(error @ (Error::Stopped | Error::Env(_))) => return Err(error),
            Err(error) => self.listener.warn(error.message().clone()),
        }
        Ok(update)
    }

    /// Writes the archive, with its statistics and its replay buffer beside it.
    ///
    /// # Errors
    /// If it cannot be written. It is then saved in another place, which the error names.
    pub fn save(&mut self) -> Result<()> {
        if self.is_saved {
            Ok(())
        } else {
            self.saves.last(&self.trainer)
        }
    }

    /// Lets another run write the output.
    #[doc(hidden)]
    pub fn release(&mut self) {
        self.lock = None;
    }

    /// The trainer, to evaluate or to train further.
    pub fn into_trainer(self) -> Trainer {
        self.trainer
    }

    fn chart(&mut self, update: &Update) {
        let Some(events) = &mut self.events else {
            return;
        };
        let scalars = update
            .metrics()
            .chain([("time/fps", self.steps_per_second.floor())])
            .map(|(tag, value)| (tag, value as f32));
        if let Err(error) = events.scalars(update.num_timesteps, scalars) {
            // A record that is cut off spoils all that follow.
            self.events = None;
            self.listener
                .warn(format!("TensorBoard events are no longer written: {error}"));
        }
    }
}

fn trainable(
    old: &Path,
    read: &ReadOptions,
    options: &ResumeOptions,
    listener: &Listener,
) -> Result<Agent> {
    let agent = read.open_agent(old)?;
    let checkpoint = &agent.checkpoint;
    train::check(checkpoint)
        .and_then(|()| plan::check(options, checkpoint, listener))
        .map_err(|error| error.within(old))?;
    agent
        .statistics_note()
        .into_iter()
        .for_each(|note| listener.note(note));
    for warning in agent.warnings.iter().chain(&agent.training_warnings) {
        listener.warn(warning.clone());
    }
    Ok(agent)
}

/// Gives the trainer its replay buffer, and says how it starts.
fn begin(
    trainer: &mut Trainer,
    buffer: &mut buffer::Start,
    count: usize,
    listener: &Listener,
) -> Result<()> {
    buffer.load(trainer, listener)?;
    trainer
        .statistics_note()
        .into_iter()
        .for_each(|note| listener.note(note));
    trainer
        .warnings()
        .iter()
        .for_each(|warning| listener.warn(warning));
    buffer.refill(trainer, listener)?;
    let plural = if count == 1 { "" } else { "s" };
    listener.note(format!(
        "resuming at step {} of {}, on {count} environment{plural}, with seed {}",
        trainer.progress().num_timesteps,
        trainer.last_step(),
        trainer.seed()
    ));
    Ok(())
}
