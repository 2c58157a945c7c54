//! A checkpoint as text and as JSON.

use std::path::PathBuf;

use serde_json::json;

use super::plot::plot;
use crate::base::text::printable;
use crate::cli::program::{BOLD, RED, YELLOW};
use crate::graph::network::{Branch, Head, Layer};
use crate::lint::Finding;
use crate::model::{Checkpoint, Map, Space, Value};
use crate::schedule::Schedule;

/// The files that lie beside the checkpoint and could be its own.
pub struct Beside {
    pub statistics: Vec<PathBuf>,
    pub buffers: Vec<PathBuf>,
}

fn names(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

/// Keeps a huge value from flooding the terminal; `--json` has a schedule's whole record.
fn cut(text: &str, most: usize) -> String {
    printable(&text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end])))
}

/// A space that was refused is held as an empty tuple.
fn space_text(space: &Space) -> Option<String> {
    (*space != Space::Tuple(Vec::new())).then(|| space.to_string())
}

pub fn json(checkpoint: &Checkpoint, beside: &Beside, refusals: &[Finding], at: &[f64]) -> serde_json::Value {
    fn object<T>(map: &Map<T>, convert: impl Fn(&T) -> serde_json::Value) -> serde_json::Value {
        map.iter().map(|(key, value)| (key, convert(value))).collect()
    }
    let schedule = |schedule: &Schedule| {
        let mut fields = json!({ "record": schedule, "formula": schedule.to_string() });
        if !at.is_empty() {
            fields["values"] = at.iter().map(|&progress| schedule.at(progress).ok()).collect();
        }
        fields
    };
    let value = |value: &Value| match value {
        Value::None => serde_json::Value::Null,
        Value::Bool(flag) => json!(flag),
        Value::Int(number) if i64::try_from(*number).is_ok() => json!(number),
        Value::Float(number) if number.is_finite() => json!(number),
        Value::Str(text) => json!(text),
        other => json!(cut(&other.to_string(), 300)),
    };
    let progress = checkpoint.progress;
    json!({
        "version": 1,
        "algorithm": checkpoint.algorithm.name(),
        "policy_class": checkpoint.policy_class.to_string(),
        "num_timesteps": progress.num_timesteps,
        "total_timesteps": progress.total_timesteps,
        "progress_remaining": progress.remaining,
        "n_updates": progress.n_updates,
        "saved_by": object(&checkpoint.saved_by, |text| json!(text)),
        "observation_space": space_text(&checkpoint.observation_space),
        "action_space": space_text(&checkpoint.action_space),
        "schedules": object(&checkpoint.schedules, schedule),
        "policy_kwargs": object(&checkpoint.policy_kwargs, value),
        "attributes": object(&checkpoint.attributes, value),
        "network": checkpoint.network().ok(),
        "tensors": object(&checkpoint.tensors, |tensor| json!({ "dtype": tensor.dtype().name(), "shape": tensor.shape() })),
        "optimizers": checkpoint.optimizers.names().collect::<Vec<_>>(),
        "has_statistics": checkpoint.statistics.is_some(),
        "needs_statistics": checkpoint.needs_statistics(),
        "statistics_beside": names(&beside.statistics),
        "replay_buffers_beside": names(&beside.buffers),
        "history": checkpoint.history,
        "refused": refusals.iter().map(|finding| json!({ "rule": finding.rule.id(), "key": finding.key, "message": finding.message, "remedy": finding.remedy })).collect::<Vec<_>>(),
    })
}

pub fn text(checkpoint: &Checkpoint, beside: &Beside, refusals: &[Finding], at: &[f64]) -> String {
    let mut text = format!("{BOLD}{}{BOLD:#} with {}\n", checkpoint.algorithm, checkpoint.policy_class.name());
    text.extend(
        facts(checkpoint)
            .into_iter()
            .filter(|(_, fact)| !fact.is_empty())
            .map(|(label, fact)| format!("  {label:<13}{}\n", cut(&fact, 600))),
    );
    let side_files = [names(&beside.statistics), names(&beside.buffers)].concat();
    if !side_files.is_empty() {
        text += &format!("  {:<13}{}\n", "beside it", cut(&side_files.join(", "), 600));
    }
    if checkpoint.needs_statistics() && checkpoint.statistics.is_none() {
        let certainty = if checkpoint.shows_statistics().is_some() { "was" } else { "may have been" };
        let advice = "`ckpt-migrate --vecnormalize FILE` puts them in";
        text += &format!("  {YELLOW}It {certainty} trained with VecNormalize, whose statistics are in another file; {advice}.{YELLOW:#}\n");
    }
    for (key, schedule) in checkpoint.schedules.iter() {
        text += &format!("\n{BOLD}{}{BOLD:#} = {}\n", cut(key, 100), cut(&schedule.to_string(), 600));
        if schedule.as_constant().is_none() {
            text.extend(plot(schedule, checkpoint.progress.remaining).into_iter().map(|row| row + "\n"));
        }
        let value = |progress| schedule.at(progress).map_or_else(|_| "no real value".to_owned(), |value| Value::Float(value).to_string());
        text.extend(at.iter().map(|&progress| format!("  at {progress}: {}\n", value(progress))));
    }
    text.extend((!refusals.is_empty()).then_some("\n"));
    text.extend(refusals.iter().map(|finding| format!("{RED}refused{RED:#} {finding}\n")));
    text
}

fn facts(checkpoint: &Checkpoint) -> Vec<(&'static str, String)> {
    let (progress, network) = (checkpoint.progress, checkpoint.network().ok());
    let joined = |parts: Vec<String>| parts.join(", ");
    let saved_by = ["Stable-Baselines3", "Python", "PyTorch", "Numpy", "Gymnasium", "Gym"]
        .iter()
        .filter_map(|name| Some(format!("{name} {}", checkpoint.saved_by.get(name)?)));
    let settings =
        checkpoint.attributes.iter().filter(|(key, value)| !key.starts_with('_') && *key != "start_time" && value.as_f64().is_some());
    let optimizers = checkpoint.optimizers.iter().map(|(name, optimizer)| {
        let class = checkpoint.class_of_optimizer(name);
        if !checkpoint.is_state_of_its_class(name) {
            return format!("{name}: not the state of {}", class.name());
        }
        let steps = optimizer.parameters().filter_map(|parameter| parameter.steps()).fold(0.0, f64::max);
        format!("{name}: {} after {steps} steps", class.name())
    });
    vec![
        ("saved by", joined(saved_by.collect())),
        (
            "progress",
            format!(
                "{} of {} steps, {} updates; p = {:.4}",
                progress.num_timesteps, progress.total_timesteps, progress.n_updates, progress.remaining
            ),
        ),
        ("observations", space_text(&checkpoint.observation_space).unwrap_or_default()),
        ("actions", space_text(&checkpoint.action_space).unwrap_or_default()),
        (
            "actor",
            network
                .as_ref()
                .map(|network| format!("{} → {}", branch(&network.actor, checkpoint), head(&network.action)))
                .unwrap_or_default(),
        ),
        (
            "critic",
            network.as_ref().and_then(|network| network.critic.as_ref()).map(|critic| branch(critic, checkpoint)).unwrap_or_default(),
        ),
        ("optimizers", joined(optimizers.collect())),
        (
            "statistics",
            checkpoint
                .statistics
                .as_ref()
                .map(|statistics| format!("VecNormalize, over {:.0} steps", statistics.returns.count))
                .unwrap_or_default(),
        ),
        ("settings", joined(settings.map(|(key, value)| format!("{key}={value}")).collect())),
        ("history", joined(checkpoint.history.clone())),
    ]
}

fn branch(branch: &Branch, checkpoint: &Checkpoint) -> String {
    let rows = |name: &str| checkpoint.tensors.get(name).and_then(|tensor| tensor.shape().first().copied()).unwrap_or_default();
    let layer = |layer: &Layer| match layer {
        Layer::ScaleImage => "/255".to_owned(),
        Layer::OneHot { .. } => "one-hot".to_owned(),
        Layer::Linear { weight, .. } => format!("Linear({})", rows(weight)),
        Layer::Conv2d { weight, .. } => format!("Conv2d({})", rows(weight)),
        Layer::Lstm { weight_ih, .. } => format!("LSTM({})", rows(weight_ih) / 4),
        Layer::Activation { function: name, .. } | Layer::Foreign { name, .. } => name.clone(),
        Layer::Normalize { .. } => "BatchRenorm".to_owned(),
        Layer::Clamp { bound, .. } => format!("clamp({bound})"),
        Layer::QuantileMean { quantiles, .. } => format!("mean of {quantiles} quantiles"),
        other => format!("{other:?}"),
    };
    let chain = |start: String, layers: &[Layer]| [start].into_iter().chain(layers.iter().map(layer)).collect::<Vec<_>>().join(" → ");
    let inputs: Vec<_> = branch
        .inputs
        .iter()
        .map(|input| chain(format!("{}{:?}", input.key.as_deref().unwrap_or_default(), input.shape), &input.layers))
        .collect();
    chain(if let [only] = &inputs[..] { only.clone() } else { format!("({})", inputs.join(", ")) }, &branch.layers)
}

fn head(head: &Head) -> &'static str {
    match head {
        Head::Continuous { tanh: true, .. } => "tanh, scaled to the bounds",
        Head::Continuous { .. } => "clipped to the bounds",
        Head::Bernoulli => "above 0",
        _ => "argmax",
    }
}
