//! What `ckpt-inspect --json` prints.

use std::borrow::Cow;
use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;

use crate::cli::flags;
use crate::cli::json;
use crate::jobs::inspect::wording::cut;
use crate::jobs::{
    self, CheckpointHealth, Control, InspectedAgent, Inspection, Metrics, RunHealth, walk,
};
use ckpt_core::lint::Finding;
use ckpt_core::lowering::network::Network;
use ckpt_core::model::{Map, Tensor, Value};
use ckpt_core::schedule::Schedule;
use ckpt_core::sidecar::Reason;
use ckpt_core::{Choice, Environment, ReadOptions, Space};
use serde_json::json;

#[derive(Serialize)]
pub struct AgentRecord<'a> {
    version: u32,
    algorithm: &'static str,
    policy_class: String,
    num_timesteps: u64,
    total_timesteps: f64,
    progress_remaining: f64,
    n_updates: u64,
    saved_by: IndexMap<&'a str, &'a String>,
    observation_space: Option<String>,
    action_space: Option<String>,
    schedules: IndexMap<&'a str, ScheduleRecord<'a>>,
    policy_kwargs: IndexMap<&'a str, Plain>,
    attributes: IndexMap<&'a str, Plain>,
    network: Option<Network>,
    tensors: IndexMap<&'a str, TensorRecord<'a>>,
    optimizers: Vec<&'a str>,
    environment: Option<&'a Environment>,
    has_statistics: bool,
    needs_statistics: bool,
    statistics_file: Option<Cow<'a, str>>,
    replay_buffer_file: Option<Cow<'a, str>>,
    statistics_beside: Vec<String>,
    replay_buffers_beside: Vec<String>,
    history: &'a [String],
    refused: Vec<Refusal<'a>>,
    episodes: Vec<Episode>,
}

/// One entry of `ep_info_buffer`, under SB3's keys.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Episode(IndexMap<String, Plain>);

#[derive(Serialize)]
pub struct HealthRecord<'a> {
    path: Cow<'a, str>,
    run: usize,
    algorithm: &'static str,
    #[serde(flatten)]
    metrics: Metrics,
    has_statistics: bool,
    statistics_file: Option<Cow<'a, str>>,
    troubles: &'a [String],
    episodes: Vec<Episode>,
}

impl<'a> HealthRecord<'a> {
    pub fn new(health: &'a CheckpointHealth) -> Self {
        Self {
            path: json::path(&health.path),
            run: health.run,
            algorithm: health.algorithm.name(),
            metrics: health.metrics,
            has_statistics: health.has_statistics,
            statistics_file: health.statistics_file.as_deref().map(json::path),
            troubles: &health.troubles,
            episodes: episodes(&health.episodes),
        }
    }
}

/// What follows the checkpoints of a folder.
#[derive(Serialize)]
pub struct RunRecord<'a> {
    first_wrong: Option<Cow<'a, str>>,
    logs: Vec<LogsRecord<'a>>,
    side_files: Vec<Cow<'a, str>>,
    unreadable: Vec<json::Failure<'a>>,
}

#[derive(Serialize)]
struct LogsRecord<'a> {
    folder: Cow<'a, str>,
    #[serde(flatten)]
    logs: &'a jobs::Logs,
}

impl<'a> RunRecord<'a> {
    pub fn new(health: &'a RunHealth) -> Self {
        Self {
            first_wrong: health.first_wrong.as_deref().map(json::path),
            logs: health
                .logs
                .iter()
                .map(|logs| LogsRecord {
                    folder: json::path(&logs.folder),
                    logs,
                })
                .collect(),
            side_files: json::paths(&health.sidecars),
            unreadable: json::failures(&health.unreadable),
        }
    }
}

/// The report on a file or a folder as a value, which Python's `inspect` returns.
///
/// # Errors
/// As [`jobs::inspect`] and [`jobs::check_run`].
pub fn json_of(
    path: &Path,
    at: &[f64],
    options: &ReadOptions,
    control: &Control,
) -> ckpt_core::Result<serde_json::Value> {
    if !walk::is_searched(path) {
        return Ok(match jobs::inspect(path, options)? {
            Inspection::Agent(agent) => json!(AgentRecord::new(&agent, at)),
            Inspection::Sidecar(summary) => json!(json::versioned(summary)),
        });
    }
    let mut checkpoints = Vec::new();
    let health = jobs::check_run(path, options, control, |checkpoint| {
        checkpoints.push(json!(HealthRecord::new(&checkpoint)));
        Ok::<_, ckpt_core::Error>(())
    })?;
    let mut report = json!(json::versioned(RunRecord::new(&health)));
    report["checkpoints"] = checkpoints.into();
    Ok(report)
}

/// The file that was taken, or else those that may be the agent's.
fn candidates(choice: &Choice) -> Vec<String> {
    let possible = choice.possible().map(|candidate| &candidate.path);
    choice
        .path
        .iter()
        .chain(possible)
        .map(|path| json::path(path).into_owned())
        .collect()
}

/// A space that was refused is held as an empty tuple.
pub fn space_text(space: &Space) -> Option<String> {
    (*space != Space::Tuple(Vec::new())).then(|| space.to_string())
}

fn episodes(infos: &[Value]) -> Vec<Episode> {
    let mut episodes = Vec::new();
    for episode in infos {
        let entries = episode.clone().into_map().unwrap_or_default().into_iter();
        episodes.push(Episode(
            entries
                .map(|(key, value)| (key, Plain::from(&value)))
                .collect(),
        ));
    }
    episodes
}

#[derive(Serialize)]
struct ScheduleRecord<'a> {
    record: &'a Schedule,
    formula: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<Option<f64>>,
}

#[derive(Serialize)]
struct TensorRecord<'a> {
    dtype: &'static str,
    shape: &'a [usize],
}

#[derive(Serialize)]
struct Refusal<'a> {
    rule: &'static str,
    key: &'a str,
    message: String,
    remedy: Vec<String>,
}

/// A value as itself where JSON has one like it, and else as the start of its text.
#[derive(Serialize)]
#[serde(untagged)]
enum Plain {
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
}

impl<'a> AgentRecord<'a> {
    /// Each schedule is also evaluated `at` these points.
    pub fn new(subject: &'a InspectedAgent, at: &[f64]) -> Self {
        let checkpoint = &subject.checkpoint;
        Self {
            version: json::VERSION,
            algorithm: checkpoint.algorithm.name(),
            policy_class: checkpoint.policy_class.to_string(),
            num_timesteps: checkpoint.progress.num_timesteps,
            total_timesteps: checkpoint.progress.total_timesteps,
            progress_remaining: checkpoint.progress.remaining,
            n_updates: checkpoint.progress.n_updates,
            saved_by: checkpoint.saved_by.iter().collect(),
            observation_space: space_text(&checkpoint.observation_space),
            action_space: space_text(&checkpoint.action_space),
            schedules: converted(&checkpoint.schedules, |schedule| {
                ScheduleRecord::new(schedule, at)
            }),
            policy_kwargs: converted(&checkpoint.policy_kwargs, Plain::from),
            attributes: converted(&checkpoint.attributes, Plain::from),
            network: checkpoint.network().ok(),
            tensors: converted(&checkpoint.tensors, TensorRecord::from),
            optimizers: checkpoint.optimizers.names().collect(),
            has_statistics: subject.files.statistics.reason == Reason::InArchive,
            environment: checkpoint.environment.as_ref(),
            needs_statistics: checkpoint.needs_statistics(),
            statistics_file: subject.files.statistics.path.as_deref().map(json::path),
            replay_buffer_file: subject.files.replay_buffer.path.as_deref().map(json::path),
            statistics_beside: candidates(&subject.files.statistics),
            replay_buffers_beside: candidates(&subject.files.replay_buffer),
            history: &checkpoint.history,
            refused: subject.refusals.iter().map(Refusal::from).collect(),
            episodes: episodes(checkpoint.episodes()),
        }
    }
}

fn converted<'a, T, U>(map: &'a Map<T>, convert: impl Fn(&'a T) -> U) -> IndexMap<&'a str, U> {
    map.iter()
        .map(|(key, value)| (key, convert(value)))
        .collect()
}

impl<'a> ScheduleRecord<'a> {
    fn new(schedule: &'a Schedule, at: &[f64]) -> Self {
        let values = at
            .iter()
            .map(|&progress| schedule.at(progress).ok())
            .collect();
        Self {
            record: schedule,
            formula: schedule.to_string(),
            values,
        }
    }
}

impl<'a> From<&'a Tensor> for TensorRecord<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self {
            dtype: tensor.dtype().name(),
            shape: tensor.shape(),
        }
    }
}

impl<'a> From<&'a Finding> for Refusal<'a> {
    fn from(finding: &'a Finding) -> Self {
        Self {
            rule: finding.rule.id(),
            key: &finding.key,
            message: flags::text(&finding.message),
            remedy: flags::unquoted(&finding.remedy),
        }
    }
}

impl From<&Value> for Plain {
    fn from(value: &Value) -> Self {
        match *value {
            Value::None => Self::None,
            Value::Bool(flag) => Self::Bool(flag),
            Value::Int(number) if i64::try_from(number).is_ok() => Self::Int(number),
            Value::Float(number) if number.is_finite() => Self::Float(number),
            Value::Str(ref text) => Self::Text(text.clone()),
            _ => Self::Text(cut(&value.to_string(), 300)),
        }
    }
}
