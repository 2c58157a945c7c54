//! A checkpoint as JSON.

use std::borrow::Cow;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;

use super::subject::{Subject, cut, space_text};
use crate::api::Reason;
use crate::cli::json;
use crate::graph::network::Network;
use crate::lint::Finding;
use crate::model::{Checkpoint, Map, Tensor, Value};
use crate::schedule::Schedule;

#[derive(Serialize)]
pub struct Record<'a> {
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

fn texts(paths: &[PathBuf]) -> Vec<String> {
    paths
        .iter()
        .map(|path| json::path(path).into_owned())
        .collect()
}

pub fn episodes(checkpoint: &Checkpoint) -> Vec<Episode> {
    let mut episodes = Vec::new();
    for episode in checkpoint.episodes() {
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
    message: &'a str,
    remedy: &'a [String],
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

impl<'a> Record<'a> {
    /// Each schedule is also evaluated `at` these points.
    pub fn new(subject: &'a Subject, at: &[f64]) -> Self {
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
            needs_statistics: checkpoint.needs_statistics(),
            statistics_file: subject.files.statistics.path.as_deref().map(json::path),
            replay_buffer_file: subject.files.replay_buffer.path.as_deref().map(json::path),
            statistics_beside: texts(&subject.statistics_beside()),
            replay_buffers_beside: texts(&subject.buffers_beside()),
            history: &checkpoint.history,
            refused: subject.refusals.iter().map(Refusal::from).collect(),
            episodes: episodes(checkpoint),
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
            message: &finding.message,
            remedy: &finding.remedy,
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
