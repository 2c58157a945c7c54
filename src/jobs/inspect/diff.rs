//! What differs between two checkpoints, or two files of statistics.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::file::{Content, InspectedAgent};
use super::wording::feature_name;
use crate::jobs::walk;
use ckpt_core::error::{Error, Result};
use ckpt_core::formats::sb3::Standalone;
use ckpt_core::model::{Checkpoint, Map, Moments, Statistics, Tensor, Value, keys};
use ckpt_core::read::ReadOptions;
use ckpt_core::schedule::Schedule;

/// What every step of training changes. These are only named.
const RUNNING_STATE: [&str; 7] = [
    keys::LAST_OBS.name,
    keys::LAST_ORIGINAL_OBS.name,
    keys::LAST_EPISODE_STARTS.name,
    keys::EP_INFO_BUFFER.name,
    keys::EP_SUCCESS_BUFFER.name,
    "_last_lstm_states",
    "start_time",
];

/// What differs between two files.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Whether nothing that was compared differs.
    pub same: bool,
    /// The settings, schedules, spaces, shapes and statistics that differ.
    pub differences: Vec<ChangedValue>,
    /// The layers whose weights differ.
    pub layers: Vec<MovedLayer>,
    /// How many layers have the same weights.
    pub unmoved_layers: usize,
    /// The names of the running state and the optimizers that differ.
    pub state: Vec<String>,
    /// The keys that were refused in either file.
    pub not_compared: IndexSet<String>,
}

/// A key whose value differs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChangedValue {
    /// The key, dotted where it is nested.
    pub key: String,
    /// Its value in the first file, if it has the key.
    pub a: Option<String>,
    /// Its value in the second file.
    pub b: Option<String>,
}

/// How far the weights of a layer have moved.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MovedLayer {
    /// The layer's name in the `state_dict`.
    pub name: String,
    /// The Euclidean distance, over all its tensors.
    pub distance: f64,
    /// The distance divided by the layer's norm in the first file.
    pub relative: f64,
    /// The most that one weight has moved.
    pub largest: f64,
}

/// Compares two checkpoints, or two files of statistics.
///
/// # Errors
/// If either cannot be read, or they are not two of one kind.
pub fn diff(a: impl AsRef<Path>, b: impl AsRef<Path>, options: &ReadOptions) -> Result<Difference> {
    let (a, b) = (a.as_ref(), b.as_ref());
    if let Some(folder) = [a, b].into_iter().find(|path| walk::is_searched(path)) {
        return Err(
            Error::invalid("a diff compares two files, and this is a folder")
                .within(folder.display()),
        );
    }
    let mut difference = Difference::default();
    match (Content::read(a, options)?, Content::read(b, options)?) {
        (Content::Agent(a), Content::Agent(b)) => difference.agents(&a, &b)?,
        (
            Content::Sidecar(Standalone::Statistics(a)),
            Content::Sidecar(Standalone::Statistics(b)),
        ) => difference.statistics(&a, &b),
        _ => {
            return Err(Error::invalid(format!(
                "a diff compares two checkpoints, or two files of statistics, and {} and {} are neither",
                a.display(),
                b.display()
            )));
        }
    }
    difference.same = difference.differences.is_empty()
        && difference.layers.is_empty()
        && difference.state.is_empty();
    Ok(difference)
}

impl Difference {
    fn agents(&mut self, a: &InspectedAgent, b: &InspectedAgent) -> Result<()> {
        let both = [a, b].map(|subject| &subject.checkpoint);
        self.not_compared = both
            .iter()
            .flat_map(|checkpoint| &checkpoint.refused)
            .cloned()
            .collect();
        self.values("", both.map(settings).each_ref());
        match both.map(|checkpoint| checkpoint.statistics.as_ref()) {
            [Some(a), Some(b)] => self.statistics(a, b),
            [None, None] => {}
            either => {
                let [a, b] = either.map(|given| given.map(|_| "VecNormalize".to_owned()));
                self.changed("statistics", a, b);
            }
        }
        self.tensors(both.map(tensors))?;
        for name in all_names(both.map(|checkpoint| &checkpoint.optimizers)) {
            if a.checkpoint.optimizers.get(name) != b.checkpoint.optimizers.get(name) {
                self.state.push(name.to_owned());
            }
        }
        Ok(())
    }

    fn changed(&mut self, key: &str, a: Option<String>, b: Option<String>) {
        self.differences.push(ChangedValue {
            key: key.to_owned(),
            a,
            b,
        });
    }

    /// A dict on both sides is compared key by key.
    fn values(&mut self, prefix: &str, both: [&Map<Value>; 2]) {
        for name in all_names(both) {
            let key = format!("{prefix}{name}");
            let [a, b] = both.map(|values| values.get(name));
            let is_same = a
                .zip(b)
                .is_some_and(|(a, b)| a.is_like(b, is_same_schedule));
            if is_same || self.not_compared.contains(&key) {
                continue;
            }
            if RUNNING_STATE.contains(&key.as_str()) {
                self.state.push(key);
            } else if let [Some(a), Some(b)] = [a, b].map(|value| value.cloned()?.into_map()) {
                self.values(&format!("{key}."), [&a, &b]);
            } else {
                self.changed(&key, a.map(text_of), b.map(text_of));
            }
        }
    }

    fn statistics(&mut self, a: &Statistics, b: &Statistics) {
        self.values("statistics.", [a, b].map(statistics_settings).each_ref());
        for of_a in &a.observations {
            let is_same_part = |of_b: &&Moments| of_b.key == of_a.key && of_b.shape == of_a.shape;
            if let Some(of_b) = b.observations.iter().find(is_same_part) {
                self.moments(of_a, of_b, |index| feature_name(of_a.key.as_deref(), index));
            }
        }
        self.moments(&a.returns, &b.returns, |_| "the return".to_owned());
    }

    /// Of many features, the one whose mean has moved most, and the one whose variance has.
    fn moments(&mut self, a: &Moments, b: &Moments, name: impl Fn(usize) -> String) {
        let shift =
            |index: usize| (a.mean[index] - b.mean[index]).abs() / (a.var[index] + 1e-8).sqrt();
        let growth = |index: usize| ((b.var[index] + 1e-8) / (a.var[index] + 1e-8)).ln().abs();
        let sides: [(_, _, _, &dyn Fn(usize) -> f64); 2] = [
            ("mean", &a.mean, &b.mean, &shift),
            ("variance", &a.var, &b.var, &growth),
        ];
        for (what, of_a, of_b, size) in sides {
            let moved: Vec<_> = (0..of_a.len())
                .filter(|&index| of_a[index].to_bits() != of_b[index].to_bits())
                .collect();
            let Some(&most) = moved
                .iter()
                .max_by(|&&i, &&j| size(i).abs().total_cmp(&size(j).abs()))
            else {
                continue;
            };
            let among = match moved.len() {
                1 => String::new(),
                count => format!(" (most of {count})"),
            };
            let [a, b] = [of_a, of_b].map(|numbers| Some(format!("{:.4e}", numbers[most])));
            self.changed(
                &format!("statistics: {what} of {}{among}", name(most)),
                a,
                b,
            );
        }
    }

    fn tensors(&mut self, both: [Map<&Tensor>; 2]) -> Result<()> {
        // For each layer, the squares of its moves and of its old values, and its largest move.
        let mut layers: IndexMap<&str, [f64; 3]> = IndexMap::new();
        for name in all_names(both.each_ref()) {
            let [a, b] = both.each_ref().map(|tensors| tensors.get(name));
            let Some((a, b)) = a.zip(b).filter(|(a, b)| a.shape() == b.shape()) else {
                let [a, b] =
                    [a, b].map(|tensor| tensor.map(|tensor| format!("shape {:?}", tensor.shape())));
                self.changed(name, a, b);
                continue;
            };
            if a.dtype() != b.dtype() {
                self.changed(
                    name,
                    Some(a.dtype().to_string()),
                    Some(b.dtype().to_string()),
                );
            }
            let layer = name
                .strip_suffix(".weight")
                .or(name.strip_suffix(".bias"))
                .unwrap_or(name);
            let [moves, olds, largest] = layers.entry(layer).or_default();
            for (old, new) in a.to_f64()?.into_iter().zip(b.to_f64()?) {
                let step = if old.to_bits() == new.to_bits() {
                    0.0
                } else {
                    (new - old).abs()
                };
                *moves += step * step;
                *olds += old * old;
                *largest = std::cmp::max_by(*largest, step, f64::total_cmp);
            }
        }
        for (name, [moves, olds, largest]) in layers {
            if moves == 0.0 {
                self.unmoved_layers += 1;
                continue;
            }
            self.layers.push(MovedLayer {
                name: name.to_owned(),
                distance: moves.sqrt(),
                relative: (moves / olds).sqrt(),
                largest,
            });
        }
        Ok(())
    }
}

fn all_names<T>(both: [&Map<T>; 2]) -> IndexSet<&str> {
    both.into_iter().flat_map(Map::names).collect()
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Schedule(schedule) => schedule.to_string(),
        Value::Space(space) => space.to_string(),
        other => other.to_string(),
    }
}

/// A curve and its table in the SB3 part are the same schedule.
fn is_same_schedule(a: &Schedule, b: &Schedule) -> bool {
    match a.as_constant().zip(b.as_constant()) {
        Some((a, b)) => a == b,
        None => a == b || a.agrees_with_sb3_form(b),
    }
}

fn settings(checkpoint: &Checkpoint) -> Map<Value> {
    let mut settings = Map::from_iter([("algorithm", checkpoint.algorithm.name().into())]);
    settings.extend(checkpoint.data());
    for (name, optimizer) in &checkpoint.optimizers {
        for (position, group) in optimizer.groups.iter().enumerate() {
            let mut values = group.settings.clone();
            // It follows the schedule.
            values.remove("lr");
            settings.insert(format!("{name}[{position}]"), values.into());
        }
    }
    settings
}

fn statistics_settings(statistics: &Statistics) -> Map<Value> {
    let shapes = statistics.observations.iter().map(|moments| {
        (
            moments.key.as_deref().unwrap_or("observations"),
            Value::sizes(&moments.shape),
        )
    });
    let bounds = statistics.clip_obs_by_element.clone().map(Value::Array);
    Map::from_iter([
        ("shapes", Value::dict(shapes)),
        (
            "count",
            statistics
                .observations
                .first()
                .unwrap_or(&statistics.returns)
                .count
                .into(),
        ),
        ("norm_obs", statistics.norm_obs.into()),
        ("norm_reward", statistics.norm_reward.into()),
        ("training", statistics.training.into()),
        ("clip_obs", bounds.unwrap_or(statistics.clip_obs.into())),
        ("clip_reward", statistics.clip_reward.into()),
        ("gamma", statistics.gamma.into()),
        ("epsilon", statistics.epsilon.into()),
    ])
}

fn tensors(checkpoint: &Checkpoint) -> Map<&Tensor> {
    let own = checkpoint
        .tensors
        .iter()
        .filter(|(name, _)| checkpoint.original_of(name).is_none());
    let mut tensors: Map<_> = own.chain(&checkpoint.variables).collect();
    for (module, state) in &checkpoint.modules {
        tensors.extend(
            state
                .iter()
                .map(|(name, tensor)| (format!("{module}.{name}"), tensor)),
        );
    }
    tensors
}
