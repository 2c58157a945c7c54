//! The library's errors as Python's.

use ckpt_migrate::{Error, ErrorKind, Finding, train};
use pyo3::exceptions::{PyException, PyKeyboardInterrupt};
use pyo3::prelude::*;

pyo3::create_exception!(
    ckpt_migrate._native,
    Failure,
    PyException,
    "Its arguments are the message, whether it is a refusal, and the refused findings."
);

/// Any error on its way to Python.
pub struct Fault(PyErr);

pub type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    fn new(message: String, is_refusal: bool, findings: &[Finding]) -> Self {
        let findings: Vec<_> = findings
            .iter()
            .cloned()
            .map(|finding| {
                (
                    finding.rule.id(),
                    finding.key,
                    finding.message,
                    finding.remedy,
                )
            })
            .collect();
        Self(Failure::new_err((message, is_refusal, findings)))
    }

    pub fn invalid(message: String) -> Self {
        Self::new(message, false, &[])
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let is_refusal = matches!(error.kind(), ErrorKind::Refused | ErrorKind::Unsupported);
        Self::new(error.to_string(), is_refusal, error.findings())
    }
}

impl From<train::Error> for Fault {
    fn from(error: train::Error) -> Self {
        match error {
            train::Error::Checkpoint(error) => error.into(),
            train::Error::Unsupported(why) => Self::new(why, true, &[]),
            train::Error::Stopped => Self(PyKeyboardInterrupt::new_err(())),
            // What the environment raised comes through as it is, with its traceback.
            train::Error::Env(cause) => match cause.downcast::<PyErr>() {
                Ok(raised) => Self(*raised),
                Err(cause) => Self::invalid(train::Error::Env(cause).to_string()),
            },
            other => Self::invalid(other.to_string()),
        }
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
