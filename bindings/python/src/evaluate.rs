//! Playing episodes.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use ckpt_migrate::train::{self, Listener, Options, Score};
use pyo3::prelude::*;

use crate::environments::Started;
use crate::failure::{Fault, Result};
use crate::reading::Reading;

const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

#[derive(IntoPyObject)]
pub struct Evaluation {
    mean_reward: f64,
    std_reward: f64,
    standard_error: Option<f64>,
    rewards: Vec<f64>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    episodes: usize,
    seed: u64,
    max_steps: Option<NonZeroU64>,
    use_masking: bool,
}

#[pyfunction]
pub fn evaluate(
    py: Python<'_>,
    path: PathBuf,
    reading: &Reading,
    start: Py<PyAny>,
    settings: Settings,
    warn: Py<PyAny>,
) -> Result<Evaluation> {
    let agent = py.detach(|| reading.options.open_agent(&path))?;
    let started = Started::by(&start, &agent.checkpoint)?;
    let is_native = matches!(started, Started::Native(..));
    let mut envs = started.into_envs()?;
    for warning in &agent.warnings {
        warn.call1(py, (warning,))?;
    }
    let mut options = Options::default();
    options.listener = Listener::new(move |notice| {
        if notice.is_warning {
            // The episodes go on, even where warnings are errors.
            Python::attach(|py| drop(warn.call1(py, (notice.text,))));
        }
    });
    options.max_episode_steps = settings.max_steps;
    options.without_masking = !settings.use_masking;
    options.seed = Some(settings.seed);
    options.seeds_each_episode = true;
    let mut play = || train::evaluate(&agent.checkpoint, &mut envs, settings.episodes, &options);
    let rewards = if is_native {
        py.detach(|| watching_signals(play, &options.stop))??
    } else {
        py.detach(&mut play)?
    };
    let score = Score::of(&rewards)
        .ok_or_else(|| Fault::invalid("episodes must be at least 1".to_owned()))?;
    Ok(Evaluation {
        mean_reward: score.mean,
        std_reward: score.deviation,
        standard_error: score.standard_error,
        rewards,
    })
}

/// Python sees Ctrl-C only on this thread, so work that never calls it runs on another.
fn watching_signals<T: Send>(work: impl FnOnce() -> T + Send, stop: &AtomicBool) -> PyResult<T> {
    let (sender, receiver) = std::sync::mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || sender.send(work()));
        loop {
            match receiver.recv_timeout(SIGNAL_PERIOD) {
                Ok(result) => return Ok(result),
                Err(std::sync::mpsc::RecvTimeoutError::Timeout) => {}
                // The scope passes the worker's panic on.
                Err(gone) => return Err(Fault::invalid(gone.to_string()).into()),
            }
            Python::attach(|py| py.check_signals())
                .inspect_err(|_| stop.store(true, Ordering::Relaxed))?;
        }
    })
}
