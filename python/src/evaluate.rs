//! Playing episodes.

use std::num::NonZeroU64;
use std::path::PathBuf;

use ckpt_migrate::train::{self, Listener, Options, Score};
use pyo3::prelude::*;

use crate::environments::Source;
use crate::failure::Result;
use crate::interrupt::interruptible;
use crate::keywords::text;
use crate::reading::Reading;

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
    deterministic: bool,
}

#[pyfunction]
pub fn evaluate(
    py: Python<'_>,
    path: PathBuf,
    reading: &Reading,
    source: Source,
    settings: Settings,
    warn: Py<PyAny>,
) -> Result<Evaluation> {
    let agent = py.detach(|| reading.options.open_agent(&path))?;
    let recipe = source.recipe(&agent.checkpoint)?;
    let is_native = recipe
        .as_ref()
        .is_some_and(|recipe| recipe.native_id().is_some());
    let mut envs = source.start(recipe.as_ref(), 1)?;
    for warning in &agent.warnings {
        warn.call1(py, (text(warning),))?;
    }
    let mut options = Options::default();
    options.listener = Listener::new(move |notice| {
        if notice.is_warning {
            // The episodes go on, even where warnings are errors.
            Python::attach(|py| drop(warn.call1(py, (text(&notice.text),))));
        }
    });
    options.max_episode_steps = settings.max_steps;
    options.without_masking = !settings.use_masking;
    options.stochastic = !settings.deterministic;
    options.seed = Some(settings.seed);
    options.seeds_each_episode = true;
    let mut play = || train::evaluate(&agent.checkpoint, &mut envs, settings.episodes, &options);
    let rewards = if is_native {
        interruptible(py, &options.stop, play)??
    } else {
        py.detach(&mut play)?
    };
    let score = Score::of(&rewards)
        .ok_or_else(|| train::Error::Invalid("episodes must be at least 1".into()))?;
    Ok(Evaluation {
        mean_reward: score.mean,
        std_reward: score.std_dev,
        standard_error: score.standard_error,
        rewards,
    })
}
