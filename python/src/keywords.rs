//! Spells remedies as the keyword arguments of a Python call.

use ckpt_migrate::{Finding, Message, Outcome, Remedy};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use pyo3::{IntoPyObjectExt, PyResult};

/// The value of a keyword argument.
enum Argument<'py> {
    Value(Bound<'py, PyAny>),
    /// Only the user knows it.
    Placeholder(&'static str),
}

fn keyword<'py>(py: Python<'py>, remedy: &Remedy) -> PyResult<(&'static str, Argument<'py>)> {
    fn value<'py>(py: Python<'py>, value: impl IntoPyObject<'py>) -> PyResult<Argument<'py>> {
        value.into_bound_py_any(py).map(Argument::Value)
    }
    Ok(match remedy {
        Remedy::Set { key, value: text } => ("set", value(py, [(key, text)].into_py_dict(py)?)?),
        Remedy::Drop(key) => ("drop", value(py, [key])?),
        Remedy::Allow(class) => ("allow", value(py, [class])?),
        Remedy::Import(module) => ("imports", value(py, [module])?),
        Remedy::Statistics(Some(path)) => ("vecnormalize", value(py, path.as_os_str())?),
        Remedy::Statistics(None) => ("vecnormalize", Argument::Placeholder("FILE")),
        Remedy::NoStatistics => ("vecnormalize", value(py, false)?),
        Remedy::PortableFormat => ("format", value(py, "portable")?),
        Remedy::OldestSb3(release) => ("sb3", value(py, release.to_string())?),
        Remedy::MaxSize(bytes) if bytes % (1 << 30) == 0 => {
            ("max_size", value(py, format!("{}G", bytes >> 30))?)
        }
        Remedy::MaxSize(bytes) => ("max_size", value(py, bytes)?),
        Remedy::Overwrite => ("force", value(py, true)?),
        Remedy::Migrate { old, new } => ("migrate", value(py, (old.as_os_str(), new.as_os_str()))?),
        Remedy::Timesteps => ("timesteps", Argument::Placeholder("N")),
        Remedy::Until => ("until", Argument::Placeholder("STEP")),
        Remedy::ReplayBuffer(path) => ("replay_buffer", value(py, path.as_os_str())?),
        Remedy::NoReplayBuffer => ("replay_buffer", value(py, false)?),
        Remedy::Refill => ("refill", Argument::Placeholder("N")),
        Remedy::OneEnvironment => ("n_envs", value(py, 1)?),
        Remedy::MaxSteps => ("max_steps", Argument::Placeholder("N")),
        Remedy::Environment => ("env", Argument::Placeholder("ID")),
        Remedy::Factory => ("env", Argument::Placeholder("FUNCTION")),
        Remedy::FrameStack(frames) => ("frame_stack", value(py, frames)?),
        Remedy::TimeLimit => ("time_limit", Argument::Placeholder("N")),
        Remedy::RawFrames => ("raw_frames", value(py, true)?),
        Remedy::Continue => ("continue_run", value(py, true)?),
        Remedy::Python => ("python", Argument::Placeholder("PY")),
        Remedy::NoMasking => ("use_masking", value(py, false)?),
    })
}

fn spelled(py: Python<'_>, remedy: &Remedy) -> PyResult<String> {
    Ok(match keyword(py, remedy)? {
        (name, Argument::Value(paths)) if matches!(remedy, Remedy::Migrate { .. }) => {
            format!("{name}{}", paths.repr()?)
        }
        (name, Argument::Value(value)) => format!("{name}={}", value.repr()?),
        (name, Argument::Placeholder(word)) => format!("{name}={word}"),
    })
}

pub fn text(message: &Message) -> String {
    Python::attach(|py| {
        message.spelled(|remedy| spelled(py, remedy).unwrap_or_else(|_| remedy.to_string()))
    })
}

/// The fields of Python's `Finding`, but for its path.
#[derive(IntoPyObject)]
pub struct Found {
    rule: &'static str,
    key: String,
    message: String,
    outcome: &'static str,
    /// The keyword arguments. A value in capitals is a placeholder.
    remedy: Vec<(&'static str, Py<PyAny>)>,
    pub severity: Option<&'static str>,
}

impl Found {
    pub fn new(py: Python<'_>, finding: &Finding) -> PyResult<Self> {
        let mut remedy = Vec::new();
        for each in &finding.remedy {
            remedy.push(match keyword(py, each)? {
                (name, Argument::Value(value)) => (name, value.unbind()),
                (name, Argument::Placeholder(word)) => (name, word.into_py_any(py)?),
            });
        }
        Ok(Self {
            rule: finding.rule.id(),
            key: finding.key.clone(),
            message: text(&finding.message),
            outcome: match finding.outcome {
                Outcome::Fixed => "mended",
                Outcome::Loss => "loss",
                Outcome::Refused => "refused",
                _ => "kept",
            },
            remedy,
            severity: None,
        })
    }

    pub fn all(py: Python<'_>, findings: &[Finding]) -> PyResult<Vec<Self>> {
        findings
            .iter()
            .map(|finding| Self::new(py, finding))
            .collect()
    }
}
