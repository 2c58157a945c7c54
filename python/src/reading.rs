//! How a file is read.

use std::path::PathBuf;

use ckpt_migrate::{Environment, ReadOptions, RecoveredNetwork, Schedule, parse_size};
use pyo3::prelude::*;

use crate::failure::Result;

#[pyclass(frozen, module = "ckpt_migrate._native")]
pub struct Reading {
    pub options: ReadOptions,
}

#[pymethods]
impl Reading {
    #[new]
    fn new(
        allow: Vec<String>,
        drop: Vec<String>,
        set: Vec<(String, String)>,
        vecnormalize: Option<PathBuf>,
        without_statistics: bool,
        max_size: Option<&str>,
        imported: Option<&[u8]>,
    ) -> Result<Self> {
        let mut options = ReadOptions::new();
        for class in &allow {
            options = options.allow(class)?;
        }
        for key in &drop {
            options = options.drop(key);
        }
        for (key, value) in &set {
            options = options.set(key, value);
        }
        if let Some(path) = vecnormalize {
            options = options.vecnormalize(path);
        }
        if without_statistics {
            options = options.no_vecnormalize();
        }
        if let Some(size) = max_size {
            options = options.max_size(parse_size(size)?);
        }
        if let Some(pickle) = imported {
            options = options.imported(pickle);
        }
        Ok(Self { options })
    }

    /// `record` is the JSON of a live environment. One that could not be built again is left out.
    fn on_environment(
        &self,
        frame_stack: Option<usize>,
        time_limit: Option<u64>,
        record: Option<&str>,
    ) -> Self {
        let record = record
            .and_then(|text| serde_json::from_str::<Environment>(text).ok())
            .filter(|record| record.check().is_ok());
        let options = record
            .into_iter()
            .fold(self.options.clone(), ReadOptions::environment);
        let options = frame_stack
            .into_iter()
            .fold(options, ReadOptions::frame_stack);
        Self {
            options: time_limit
                .into_iter()
                .fold(options, ReadOptions::time_limit),
        }
    }
}

#[pyfunction]
pub fn formula(py: Python<'_>, pickle: &[u8], numpy: Option<&str>) -> Result<String> {
    Ok(py
        .detach(|| Schedule::from_pickle(pickle, numpy))?
        .to_string())
}

/// The description as the library writes it, so that Python reads nothing that was not checked.
#[pyfunction]
pub fn checked_network(description: &str) -> Result<String> {
    Ok(RecoveredNetwork::from_json(description)?.to_json()?)
}
