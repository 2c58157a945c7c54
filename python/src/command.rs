//! The programs that the wheel installs.

use std::ffi::OsString;

use ckpt_migrate::cli::Program;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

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
