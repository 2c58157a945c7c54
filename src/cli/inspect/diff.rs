//! What differs between two checkpoints, or two files of statistics.

use std::path::Path;

use anyhow::bail;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::plot::short;
use super::side_file::feature_name;
use super::subject::{Content, Subject, cut};
use crate::api::ReadOptions;
use crate::base::Result;
use crate::base::text::listed;
use crate::cli::program::{BOLD, YELLOW};
use crate::cli::{json, walk};
use crate::formats::sb3::Standalone;
use crate::model::{Checkpoint, Map, Moments, Statistics, Tensor, Value, keys};
use crate::schedule::Schedule;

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
const LONGEST_VALUE: usize = 200;

#[derive(Default, Serialize)]
pub struct Difference {
    version: u32,
    same: bool,
    differences: Vec<Changed>,
    layers: Vec<Moved>,
    unmoved_layers: usize,
    /// The names of the running state and the optimizers that differ.
    state: Vec<String>,
    /// The keys that were refused in either file.
    not_compared: IndexSet<String>,
}

/// A side that lacks the key has `None`.
#[derive(Serialize)]
struct Changed {
    key: String,
    a: Option<String>,
    b: Option<String>,
}

#[derive(Default, Serialize)]
struct Moved {
    name: String,
    /// Euclidean, over all its tensors.
    distance: f64,
    /// That over its norm in the first file.
    relative: f64,
    /// The most that one number has moved.
    largest: f64,
}

impl Difference {
    pub fn of(a: &Path, b: &Path, options: &ReadOptions) -> anyhow::Result<Self> {
        if let Some(folder) = [a, b].into_iter().find(|path| walk::is_searched(path)) {
            bail!(
                "{}: --diff compares two files, and this is a folder",
                folder.display()
            );
        }
        let mut difference = Self {
            version: json::VERSION,
            ..Self::default()
        };
        match (Content::read(a, options)?, Content::read(b, options)?) {
            (Content::Agent(a), Content::Agent(b)) => difference.agents(&a, &b)?,
            (
                Content::Beside(Standalone::Statistics(a)),
                Content::Beside(Standalone::Statistics(b)),
            ) => {
                difference.statistics(&a, &b);
            }
            _ => bail!(
                "--diff compares two checkpoints, or two files of statistics, and {} and {} are neither",
                a.display(),
                b.display()
            ),
        }
        difference.same = difference.differences.is_empty()
            && difference.layers.is_empty()
            && difference.state.is_empty();
        Ok(difference)
    }

    fn agents(&mut self, a: &Subject, b: &Subject) -> Result<()> {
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
        self.differences.push(Changed {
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
            let is_twin = |of_b: &&Moments| of_b.key == of_a.key && of_b.shape == of_a.shape;
            if let Some(of_b) = b.observations.iter().find(is_twin) {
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
            self.layers.push(Moved {
                name: name.to_owned(),
                distance: moves.sqrt(),
                relative: (moves / olds).sqrt(),
                largest,
            });
        }
        Ok(())
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for Changed { key, a, b } in &self.differences {
            let [a, b] = [a, b].map(|side| cut(side.as_deref().unwrap_or("(none)"), LONGEST_VALUE));
            let note = if a == b {
                " (they differ beyond what is shown)"
            } else {
                ""
            };
            text += &format!("{BOLD}{}{BOLD:#}  {a} → {b}{note}\n", cut(key, 120));
        }
        if !self.state.is_empty() {
            text += &format!(
                "The state of training differs in {}.\n",
                cut(&self.state.join(", "), 600)
            );
        }
        if self.same {
            text += "There is no difference.\n";
        } else if self.layers.is_empty() && self.unmoved_layers > 0 {
            text += "No layer that both have has moved.\n";
        } else if !self.layers.is_empty() {
            text += &self.layers_text();
        }
        if !self.not_compared.is_empty() {
            let keys = cut(&listed(&Vec::from_iter(&self.not_compared)), 600);
            text +=
                &format!("{YELLOW}not compared{YELLOW:#}, since a file's was refused: {keys}\n");
        }
        text
    }

    fn layers_text(&self) -> String {
        let mut text = format!(
            "\n{BOLD}{:>10}{:>10}{:>10}  layer{BOLD:#}\n",
            "moved by", "relative", "largest"
        );
        for layer in &self.layers {
            let [distance, relative, largest] =
                [layer.distance, layer.relative, layer.largest].map(short);
            text += &format!(
                "{distance:>10}{relative:>10}{largest:>10}  {}\n",
                cut(&layer.name, 120)
            );
        }
        match self.unmoved_layers {
            0 => text,
            count => text + &format!("{:32}and {count} not at all\n", ""),
        }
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

/// A curve and its table in the SB3 view are the same schedule.
fn is_same_schedule(a: &Schedule, b: &Schedule) -> bool {
    match a.as_constant().zip(b.as_constant()) {
        Some((a, b)) => a == b,
        None => a == b || a.agrees_with_view(b),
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
