//! Playing episodes.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use ckpt_migrate::Normalization;
use ckpt_migrate::train::{self, Options, Score};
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

#[pyfunction]
pub fn evaluate(
    py: Python<'_>,
    path: PathBuf,
    reading: &Reading,
    start: Py<PyAny>,
    episodes: usize,
    seed: u64,
    warn: Py<PyAny>,
) -> Result<Evaluation> {
    let agent = py.detach(|| reading.agent(&path, Normalization::Beside))?;
    let started = Started::by(&start, &agent.checkpoint)?;
    let is_native = matches!(started, Started::Native(..));
    let mut envs = started.into_envs()?;
    for warning in agent
        .warnings
        .iter()
        .chain(&envs.warning_for(&agent.checkpoint))
    {
        warn.call1(py, (warning,))?;
    }
    let mut options = Options::default();
    options.seed = Some(seed);
    options.seeds_each_episode = true;
    let mut play = || train::evaluate(&agent.checkpoint, &mut envs, episodes, &options);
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
