//! Environments in this process.

use ckpt_migrate::train::{EnvError, Envs};
use ckpt_migrate::{Checkpoint, Value};
use ckpt_train::Link;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::failure::Result;

#[pyfunction]
pub fn native_ids() -> Vec<&'static str> {
    Envs::native_ids().collect()
}

/// What `Environments.start` returns.
#[derive(FromPyObject)]
pub enum Started {
    /// An id and a count.
    Native(String, usize),
    /// The method `answer` of a `_bridge.Server`.
    Served(Py<PyAny>),
}

impl Started {
    pub fn by(start: &Py<PyAny>, checkpoint: &Checkpoint) -> PyResult<Self> {
        let saved_count = checkpoint.attributes.get("n_envs").and_then(Value::as_f64);
        let arguments = (saved_count.unwrap_or(1.0) as usize,);
        Python::attach(|py| start.call1(py, arguments)?.extract(py))
    }

    pub fn into_envs(self) -> Result<Envs> {
        Ok(match self {
            Self::Native(id, count) => Envs::native(&id, count)?,
            Self::Served(answer) => Envs::linked(Server(answer))?,
        })
    }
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
