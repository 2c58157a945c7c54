//! The library's errors as Python's.

use ckpt_migrate::{Error, ErrorKind, train};
use pyo3::exceptions::{PyException, PyKeyboardInterrupt};
use pyo3::prelude::*;

use crate::keywords::{Found, text};

pyo3::create_exception!(
    ckpt_migrate._native,
    Failure,
    PyException,
    "Its arguments are the kind (refused, spaces or failed), the message, and the findings."
);

/// Any error on its way to Python.
pub struct Fault(PyErr);

pub type Result<T> = std::result::Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        train::Error::from(error).into()
    }
}

impl From<train::Error> for Fault {
    fn from(error: train::Error) -> Self {
        let error = match error {
            // What the environment raised comes through as it is, with its traceback.
            train::Error::Env(cause) => match cause.downcast::<PyErr>() {
                Ok(raised) => return Self(*raised),
                Err(cause) => train::Error::Env(cause),
            },
            train::Error::Stopped => return Self(PyKeyboardInterrupt::new_err(())),
            other => other,
        };
        let kind = match &error {
            train::Error::Checkpoint(error) if error.kind() == ErrorKind::SpaceMismatch => "spaces",
            error if error.is_refusal() => "refused",
            _ => "failed",
        };
        Self(
            match Python::attach(|py| Found::all(py, error.findings())) {
                Ok(findings) => Failure::new_err((kind, text(&error.message()), findings)),
                Err(raised) => raised,
            },
        )
    }
}

impl From<PyErr> for Fault {
    fn from(raised: PyErr) -> Self {
        Self(raised)
    }
}

impl From<Fault> for PyErr {
    fn from(fault: Fault) -> Self {
        fault.0
    }
}
