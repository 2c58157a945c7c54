//! Environments in this process.

use ckpt_migrate::Checkpoint;
use ckpt_migrate::train::{EnvError, EnvOptions, Envs};
use ckpt_train::{Link, Recipe};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::failure::Result;

/// What we read of an `_environments.Environments`.
#[derive(FromPyObject)]
pub struct Source {
    id: Option<String>,
    pub is_complete: bool,
    pub count: Option<usize>,
    /// From a count and a record to the method `answer` of a `_bridge.Server`.
    start: Py<PyAny>,
}

impl Source {
    /// `None` if the caller makes the whole environment.
    pub fn recipe(&self, checkpoint: &Checkpoint) -> Result<Option<Recipe>> {
        let mut options = EnvOptions::default();
        options.id.clone_from(&self.id);
        Ok((!self.is_complete)
            .then(|| options.recipe(checkpoint))
            .transpose()?)
    }

    pub fn start(&self, recipe: Option<&Recipe>, count: usize) -> Result<Envs> {
        if let Some(id) = recipe.and_then(Recipe::native_id) {
            return Ok(Envs::native(id, count)?);
        }
        let record = recipe.map(record_text).transpose()?.flatten();
        Ok(Envs::linked(Server(Python::attach(|py| {
            self.start.call1(py, (count, record))
        })?))?)
    }
}

pub fn record_text(recipe: &Recipe) -> PyResult<Option<String>> {
    let Recipe::Record(record) = recipe else {
        return Ok(None);
    };
    serde_json::to_string(record)
        .map(Some)
        .map_err(|error| PyValueError::new_err(error.to_string()))
}

struct Server(Py<PyAny>);

impl Link for Server {
    fn ask(&mut self, request: &[u8], answer: &mut Vec<u8>) -> std::result::Result<(), EnvError> {
        Python::attach(|py| {
            let answered = self.0.bind(py).call1((PyBytes::new(py, request),))?;
            answered
                .extract::<&[u8]>()
                .map_err(PyErr::from)?
                .clone_into(answer);
            Ok(())
        })
    }
}
