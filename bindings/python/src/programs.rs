//! The programs, as commands and as calls.

use std::ffi::OsString;

use ckpt_migrate::cli::{self, Answer, Program};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The exit code, standard output and standard error.
type Answered = (u8, String, String);

fn answered(answer: Answer) -> Answered {
    (answer.code, answer.output, answer.complaints)
}

#[pyfunction]
pub fn migrate(py: Python<'_>, arguments: Vec<OsString>) -> Answered {
    answered(py.detach(|| cli::migrate(&arguments)))
}

#[pyfunction]
pub fn lint(py: Python<'_>, arguments: Vec<OsString>) -> Answered {
    answered(py.detach(|| cli::lint(&arguments)))
}

#[pyfunction]
pub fn inspect(py: Python<'_>, arguments: Vec<OsString>) -> Answered {
    answered(py.detach(|| cli::inspect(&arguments)))
}

#[pyfunction]
pub fn command(py: Python<'_>, name: &str, arguments: Vec<OsString>) -> PyResult<u8> {
    let program = match name {
        "eval" => Program::Eval,
        "export" => Program::Export,
        "inspect" => Program::Inspect,
        "lint" => Program::Lint,
        "migrate" => Program::Migrate,
        "resume" => Program::Resume,
        _ => return Err(PyValueError::new_err(format!("there is no ckpt-{name}"))),
    };
    Ok(py.detach(|| program.run(&arguments)))
}
