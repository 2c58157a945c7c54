//! The networks and the update of a live SB3 model, over flat bytes. `_learn.py` has SB3's loop call them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use ckpt_migrate::train::Options;
use ckpt_train::live::{self, Observations, Rollout, Sample, Scheduled};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::actor::numbers;
use crate::failure::Result;
use crate::reading::Reading;
use crate::run::locked;

/// The optimizer, the parameter's position there, its start and its end, its steps, and its moments.
type Moved = (
    &'static str,
    usize,
    usize,
    usize,
    f64,
    Vec<(usize, &'static str)>,
);

#[pyclass(frozen, module = "ckpt_migrate._native")]
pub struct Live {
    /// With room for an answer.
    state: Mutex<(live::Live, Vec<f32>)>,
    /// Those of a `Dict`, in the order of a flat observation.
    #[pyo3(get)]
    keys: Vec<String>,
}

fn singles(bytes: &[u8]) -> Vec<f32> {
    numbers(bytes, f32::from_ne_bytes)
}

fn switches(bytes: &[u8]) -> Vec<bool> {
    bytes.iter().map(|&byte| byte != 0).collect()
}

fn packed<'py>(py: Python<'py>, values: &[f32]) -> Result<Bound<'py, PyByteArray>> {
    Ok(PyByteArray::new_with(py, size_of_val(values), |bytes| {
        bytes
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(values)
            .for_each(|(bytes, value)| *bytes = value.to_ne_bytes());
        Ok(())
    })?)
}

#[pymethods]
impl Live {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        reading: &Reading,
        seed: u64,
        threads: Option<usize>,
    ) -> Result<Self> {
        let checkpoint = py.detach(|| reading.options.open_agent(&path))?.checkpoint;
        let parts = checkpoint.observation_space.parts();
        let keys = parts
            .into_iter()
            .filter_map(|(key, _)| key.map(str::to_owned))
            .collect();
        let mut options = Options::default();
        (options.seed, options.threads) = (Some(seed), threads);
        Ok(Self {
            state: Mutex::new((live::Live::new(checkpoint, &options)?, Vec::new())),
            keys,
        })
    }

    fn slots(&self) -> Vec<(String, usize, usize)> {
        locked(&self.state)
            .0
            .slots()
            .into_iter()
            .map(|(name, range)| (name, range.start, range.end))
            .collect()
    }

    fn moved(&self) -> Vec<Moved> {
        let moved = locked(&self.state).0.moved().into_iter();
        moved
            .map(|each| {
                (
                    each.optimizer,
                    each.position,
                    each.range.start,
                    each.range.end,
                    each.steps,
                    each.moments,
                )
            })
            .collect()
    }

    fn read<'py>(&self, py: Python<'py>, moment: Option<usize>) -> Result<Bound<'py, PyByteArray>> {
        let (live, answer) = &mut *locked(&self.state);
        live.read(moment, answer)?;
        packed(py, answer)
    }

    fn write_weights(&self, start: usize, values: &[u8]) -> Result<()> {
        Ok(locked(&self.state)
            .0
            .write_weights(start, &singles(values))?)
    }

    fn reset_noise(&self, envs: usize) -> Result<()> {
        Ok(locked(&self.state).0.reset_noise(envs)?)
    }

    fn act<'py>(
        &self,
        py: Python<'py>,
        observations: &[u8],
        memory: &[u8],
        masks: &[u8],
    ) -> Result<Bound<'py, PyByteArray>> {
        let (live, answer) = &mut *locked(&self.state);
        live.act(
            &singles(observations),
            &singles(memory),
            &switches(masks),
            answer,
        )?;
        packed(py, answer)
    }

    fn values<'py>(
        &self,
        py: Python<'py>,
        observations: &[u8],
        memory: &[u8],
    ) -> Result<Bound<'py, PyByteArray>> {
        packed(
            py,
            locked(&self.state)
                .0
                .values(&singles(observations), &singles(memory))?,
        )
    }

    fn begin(
        &self,
        n_updates: u64,
        learning_rate: f64,
        clip_range: Option<f64>,
        clip_range_vf: Option<f64>,
    ) -> Result<()> {
        Ok(locked(&self.state).0.begin(
            n_updates,
            Scheduled {
                learning_rate,
                clip_range,
                clip_range_vf,
            },
        )?)
    }

    /// `arrays` has `pixels` in place of `observations` if those are bytes.
    fn learn_rollout(
        &self,
        py: Python<'_>,
        envs: usize,
        arrays: HashMap<String, Bound<'_, pyo3::types::PyBytes>>,
    ) -> Result<()> {
        let array = |name: &str| arrays.get(name).map_or(&[][..], |bytes| bytes.as_bytes());
        let rollout = Rollout {
            envs,
            observations: match array("pixels") {
                [] => Observations::Numbers(singles(array("observations"))),
                pixels => Observations::Bytes(pixels.to_vec()),
            },
            memory: singles(array("memory")),
            masks: switches(array("masks")),
            starts: switches(array("starts")),
            actions: singles(array("actions")),
            log_probs: singles(array("log_probs")),
            rewards: singles(array("rewards")),
            values: singles(array("values")),
            advantages: singles(array("advantages")),
            returns: singles(array("returns")),
        };
        Ok(py.detach(|| locked(&self.state).0.learn_rollout(&rollout))?)
    }

    /// `arrays` are the observations, the actions, the next observations, the rewards and the discounts.
    fn learn_sample(
        &self,
        py: Python<'_>,
        step: usize,
        arrays: [Bound<'_, pyo3::types::PyBytes>; 5],
    ) -> Result<()> {
        let [observations, actions, next_observations, rewards, discounts] =
            arrays.map(|bytes| singles(bytes.as_bytes()));
        let sample = Sample {
            observations: Observations::Numbers(observations),
            actions,
            next_observations: Observations::Numbers(next_observations),
            rewards,
            discounts,
        };
        Ok(py.detach(|| locked(&self.state).0.learn_sample(&sample, step))?)
    }

    fn finish(&self) -> Result<(u64, Vec<(&'static str, f64)>)> {
        let (n_updates, update) = locked(&self.state).0.finish()?;
        Ok((n_updates, update.metrics().collect()))
    }
}
