//! Training, one update at a time. Python holds the loop.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ckpt_migrate::{Notice, ResumeOptions};
use pyo3::prelude::*;

use crate::environments::{Source, record_text};
use crate::failure::Result;
use crate::interrupt::interruptible;
use crate::reading::Reading;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    timesteps: Option<u64>,
    until: Option<u64>,
    replay_buffer: Option<PathBuf>,
    without_replay_buffer: bool,
    refill: Option<usize>,
    save_every: Option<NonZeroU64>,
    save_buffers: bool,
    keep: Option<NonZeroUsize>,
    continues: bool,
    eval_episodes: Option<NonZeroUsize>,
    tensorboard: Option<PathBuf>,
    force: bool,
    use_masking: bool,
    seed: Option<u64>,
    threads: Option<usize>,
}

impl Settings {
    fn into_options(self) -> ResumeOptions {
        let mut options = ResumeOptions::default();
        options.timesteps = self.timesteps;
        options.until = self.until;
        options.training.without_masking = !self.use_masking;
        options.replay_buffer = self.replay_buffer;
        options.without_replay_buffer = self.without_replay_buffer;
        options.refill = self.refill;
        options.save_every = self.save_every;
        options.save_buffers = self.save_buffers;
        options.keep = self.keep;
        options.continues = self.continues;
        options.tensorboard = self.tensorboard;
        options.overwrite = self.force;
        options.training.seed = self.seed;
        options.training.threads = self.threads;
        options
    }
}

#[pyclass(frozen, module = "ckpt_migrate._native")]
pub struct Run {
    run: Mutex<ckpt_migrate::Run>,
    notices: Mutex<Receiver<Notice>>,
    /// The JSON of the environment that was made, unless the caller made it.
    #[pyo3(get)]
    record: Option<String>,
}

#[pymethods]
impl Run {
    #[new]
    fn new(
        py: Python<'_>,
        old: PathBuf,
        new: PathBuf,
        reading: &Reading,
        settings: Settings,
        source: Source,
        judges: Option<Source>,
    ) -> Result<Self> {
        let episodes = settings.eval_episodes;
        let options = settings.into_options();
        let (sender, notices) = mpsc::channel();
        let start = || -> Result<_> {
            let mut recipe = None;
            let make_envs = |checkpoint: &ckpt_migrate::Checkpoint| {
                recipe = source.recipe(checkpoint)?;
                let saved_count = checkpoint
                    .attributes
                    .get("n_envs")
                    .and_then(ckpt_migrate::Value::as_usize);
                source.start(recipe.as_ref(), source.count.or(saved_count).unwrap_or(1))
            };
            let mut run = ckpt_migrate::Run::start(
                old,
                new,
                &reading.options,
                &options,
                make_envs,
                move |notice| drop(sender.send(notice)),
            )?;
            if let Some((judges, episodes)) = judges.zip(episodes) {
                run.judge_by(judges.start(recipe.as_ref(), 1)?, episodes)?;
            }
            Ok((run, recipe))
        };
        // The caller's own environments stay on the caller's thread, where Python sees Ctrl-C by itself.
        let (run, recipe) = if source.is_complete {
            py.detach(start)?
        } else {
            interruptible(py, &options.training.stop, start)??
        };
        Ok(Self {
            run: Mutex::new(run),
            notices: Mutex::new(notices),
            record: recipe.as_ref().map(record_text).transpose()?.flatten(),
        })
    }

    /// Lets another run write the output, while Python may still hold on to this one.
    fn release(&self) {
        locked(&self.run).release();
    }

    #[getter]
    fn num_timesteps(&self) -> u64 {
        locked(&self.run).trainer().progress().num_timesteps
    }

    #[getter]
    fn seed(&self) -> u64 {
        locked(&self.run).trainer().seed()
    }

    #[getter]
    fn last_step(&self) -> f64 {
        locked(&self.run).trainer().last_step()
    }

    #[getter]
    fn steps_per_second(&self) -> f64 {
        locked(&self.run).steps_per_second()
    }

    fn update(&self, py: Python<'_>) -> Result<Vec<(&'static str, f64)>> {
        Ok(py
            .detach(|| locked(&self.run).update())?
            .metrics()
            .collect())
    }

    fn save(&self, py: Python<'_>) -> Result<()> {
        Ok(py.detach(|| locked(&self.run).save())?)
    }

    fn take_notices(&self) -> Vec<(String, bool)> {
        locked(&self.notices)
            .try_iter()
            .map(|notice| (crate::keywords::text(&notice.text), notice.is_warning))
            .collect()
    }
}

/// A Python class must be `Sync`, though only one call ever holds a run.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Fails now if `new` could not be written after a run on `old`.
#[pyfunction]
pub fn check_output(old: PathBuf, new: PathBuf, reading: &Reading, force: bool) -> Result<()> {
    let trial = ckpt_migrate::WriteOptions::new()
        .protect(&old)
        .overwrite(force)
        .dry_run(true);
    Ok(trial
        .save(&reading.options.open_agent(&old)?.checkpoint, new)
        .map(drop)?)
}

/// Writes the agent in `archive` to `new`, together with its sidecar files.
#[pyfunction]
pub fn place(archive: PathBuf, buffer: Option<PathBuf>, new: PathBuf, force: bool) -> Result<()> {
    let buffer = buffer.map(ckpt_migrate::ReplayBuffer::open).transpose()?;
    let options = ckpt_migrate::WriteOptions::new()
        .overwrite(force)
        .replay_buffer(buffer);
    Ok(
        ckpt_core::write::outputs::save(&options, &ckpt_migrate::Checkpoint::open(archive)?, &new)
            .map(drop)?,
    )
}
