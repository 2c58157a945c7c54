//! Migrating, linting and inspecting.

use std::ffi::OsString;
use std::path::PathBuf;

use ckpt_migrate::jobs::{Control, Lint, Migration, Status};
use ckpt_migrate::{WriteOptions, parse_size};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use serde_json::Value;

use crate::failure::Result;
use crate::interrupt::interruptible;
use crate::keywords::{Found, text};
use crate::reading::Reading;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct MigrateSettings {
    format: String,
    sb3: Option<String>,
    observations: Vec<String>,
    actions: Vec<String>,
    slim: bool,
    force: bool,
    keep_replay_buffer: bool,
}

/// What became of one file.
#[derive(IntoPyObject)]
pub struct File {
    path: OsString,
    findings: Vec<Found>,
    /// Why it could not be read or written.
    failure: Option<String>,
    is_refused: bool,
    written: Vec<OsString>,
}

#[pyfunction]
pub fn migrate(
    py: Python<'_>,
    old: PathBuf,
    new: PathBuf,
    reading: &Reading,
    settings: MigrateSettings,
) -> Result<Vec<File>> {
    let mut job = Migration::default();
    job.read = reading.options.clone();
    for list in &settings.observations {
        job.read = job.read.observations(list)?;
    }
    for list in &settings.actions {
        job.read = job.read.actions(list)?;
    }
    job.write = WriteOptions::new()
        .format(settings.format.parse()?)
        .slim(settings.slim)
        .overwrite(settings.force)
        .keep_replay_buffer(settings.keep_replay_buffer);
    if let Some(release) = &settings.sb3 {
        job.write = job.write.oldest_sb3(release.parse()?);
    }
    let report = interruptible(py, &job.control.stop, || job.run(old, new))??;
    let files = report.files.into_iter().map(|file| {
        let failure = file.error.filter(|_| file.status == Status::Failed);
        Ok(File {
            path: file.old.into(),
            findings: Found::all(py, &file.findings)?,
            failure: failure.map(|error| text(error.message())),
            is_refused: file.status == Status::Refused,
            written: file.written.into_iter().map(OsString::from).collect(),
        })
    });
    files.collect()
}

/// Returns each file that was checked, with its findings.
#[pyfunction]
pub fn lint(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    allow: Vec<String>,
    ignore: Vec<String>,
    sb3: Option<&str>,
    max_size: Option<&str>,
) -> Result<Vec<(OsString, Vec<Found>)>> {
    let mut lint = Lint::new();
    for class in &allow {
        lint = lint.allow(class)?;
    }
    for rule in &ignore {
        lint = lint.ignore(rule.parse()?)?;
    }
    if let Some(size) = max_size {
        lint = lint.max_size(parse_size(size)?);
    }
    lint.oldest_sb3 = sb3.map(str::parse).transpose()?;
    let report = interruptible(py, &lint.control.stop, || lint.run(&paths))??;
    let mut files = Vec::new();
    for file in &report.files {
        let mut findings = Found::all(py, &file.findings)?;
        for (found, finding) in findings.iter_mut().zip(&file.findings) {
            found.severity = Some(report.level(finding));
        }
        files.push((file.path.clone().into(), findings));
    }
    Ok(files)
}

#[pyfunction]
pub fn inspect<'py>(
    py: Python<'py>,
    path: PathBuf,
    at: Vec<f64>,
    reading: &Reading,
) -> Result<Bound<'py, PyAny>> {
    let control = Control::default();
    let inspect = || ckpt_migrate::cli::json_of(&path, &at, &reading.options, &control);
    Ok(object(py, &interruptible(py, &control.stop, inspect)??)?)
}

#[pyfunction]
pub fn page(py: Python<'_>, path: PathBuf, reading: &Reading) -> Result<String> {
    let control = Control::default();
    Ok(interruptible(py, &control.stop, || {
        ckpt_migrate::cli::page::of(&path, &reading.options, &control)
    })??)
}

#[pyfunction]
pub fn episodes_page(rewards: Vec<f64>) -> String {
    ckpt_migrate::cli::page::episodes(&rewards)
}

fn object<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Null => py.None().into_bound_py_any(py),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Number(number) => match number.as_i128() {
            Some(whole) => whole.into_bound_py_any(py),
            None => number.as_f64().into_bound_py_any(py),
        },
        Value::String(text) => text.into_bound_py_any(py),
        Value::Array(items) => {
            let items = items.iter().map(|item| object(py, item));
            Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
        }
        Value::Object(entries) => {
            let dict = PyDict::new(py);
            for (key, entry) in entries {
                dict.set_item(key, object(py, entry)?)?;
            }
            Ok(dict.into_any())
        }
    }
}
