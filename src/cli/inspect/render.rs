//! A checkpoint as text.

use super::plot::plot;
use super::record::space_text;
use crate::cli::flags;
use crate::cli::program::{BOLD, RED, YELLOW};
use crate::jobs::InspectedAgent;
use crate::jobs::inspect::wording::cut;
use ckpt_core::lowering::network::{Branch, Head, Layer};
use ckpt_core::model::{Checkpoint, Optimizer, Progress, Value};
use ckpt_core::schedule::Schedule;

pub fn text(subject: &InspectedAgent, at: &[f64]) -> String {
    let checkpoint = &subject.checkpoint;
    let mut text = format!(
        "{BOLD}{}{BOLD:#} with {}\n",
        checkpoint.algorithm,
        checkpoint.policy_class.name()
    );
    for (label, fact) in facts(subject) {
        if !fact.is_empty() {
            text += &format!("  {label:<13}{}\n", cut(&fact, 600));
        }
    }
    if checkpoint.needs_statistics() && checkpoint.statistics.is_none() {
        let certainty = if checkpoint.evidence().shows().is_some()
            || subject.files.statistics.passed_over.is_empty()
        {
            "was"
        } else {
            "may have been"
        };
        let warning = format!(
            "It {certainty} trained with VecNormalize, whose statistics are in another file"
        );
        text += &format!(
            "  {YELLOW}{warning}; `ckpt-migrate --vecnormalize FILE` puts them in.{YELLOW:#}\n"
        );
    }
    for (key, schedule) in &checkpoint.schedules {
        text += &schedule_text(key, schedule, checkpoint.progress.remaining, at);
    }
    if !subject.refusals.is_empty() {
        text.push('\n');
    }
    for finding in &subject.refusals {
        text += &format!("{RED}refused{RED:#} {}\n", flags::text(&finding.in_full()));
    }
    text
}

fn schedule_text(key: &str, schedule: &Schedule, now: f64, at: &[f64]) -> String {
    let mut text = format!(
        "\n{BOLD}{}{BOLD:#} = {}\n",
        cut(key, 100),
        cut(&schedule.to_string(), 600)
    );
    if schedule.as_constant().is_none() {
        text += &plot(schedule, now);
    }
    for &progress in at {
        text += &match schedule.at(progress) {
            Ok(value) => format!("  at {progress}: {}\n", Value::Float(value)),
            Err(_) => format!("  at {progress}: no real value\n"),
        };
    }
    text
}

pub fn facts(subject: &InspectedAgent) -> Vec<(&'static str, String)> {
    let checkpoint = &subject.checkpoint;
    let Progress {
        num_timesteps,
        total_timesteps,
        n_updates,
        remaining,
        ..
    } = checkpoint.progress;
    let mut facts = vec![
        ("saved by", saved_by(checkpoint)),
        (
            "progress",
            format!(
                "{num_timesteps} of {total_timesteps} steps, {n_updates} updates; p = {remaining:.4}"
            ),
        ),
        (
            "observations",
            space_text(&checkpoint.observation_space).unwrap_or_default(),
        ),
        (
            "actions",
            space_text(&checkpoint.action_space).unwrap_or_default(),
        ),
    ];
    facts.extend(
        checkpoint
            .environment
            .iter()
            .map(|environment| ("environment", environment.to_string())),
    );
    if let Ok(network) = checkpoint.network() {
        facts.push((
            "actor",
            format!(
                "{} → {}",
                branch(&network.actor, checkpoint),
                head(&network.action)
            ),
        ));
        if let Some(critic) = &network.critic {
            facts.push(("critic", branch(critic, checkpoint)));
        }
    }
    let optimizers: Vec<_> = checkpoint
        .optimizers
        .iter()
        .map(|(name, state)| optimizer(name, state, checkpoint))
        .collect();
    facts.push(("optimizers", optimizers.join(", ")));
    if let Some(statistics) = &checkpoint.statistics {
        facts.push((
            "statistics",
            format!("VecNormalize, over {:.0} steps", statistics.returns.count),
        ));
    }
    facts.push(("settings", settings(checkpoint)));
    facts.push(("history", checkpoint.history.join(", ")));
    let InspectedAgent { files, .. } = subject;
    for (label, choice) in [
        ("sidecar", &files.statistics),
        ("buffer", &files.replay_buffer),
        ("config", &files.environment),
    ] {
        let taken = choice
            .found()
            .map(|path| format!("{} ({})", path.display(), choice.reason));
        let passed_over = choice.passed_over.iter().map(ToString::to_string);
        facts.extend(
            taken
                .into_iter()
                .chain(passed_over)
                .map(|fact| (label, fact)),
        );
    }
    facts
}

fn saved_by(checkpoint: &Checkpoint) -> String {
    let mut versions = Vec::new();
    for name in [
        "Stable-Baselines3",
        "Python",
        "PyTorch",
        "Numpy",
        "Gymnasium",
        "Gym",
    ] {
        if let Some(version) = checkpoint.saved_by.get(name) {
            versions.push(format!("{name} {version}"));
        }
    }
    versions.join(", ")
}

fn settings(checkpoint: &Checkpoint) -> String {
    let mut settings = Vec::new();
    for (key, value) in &checkpoint.attributes {
        if !key.starts_with('_') && key != "start_time" && value.as_f64().is_some() {
            settings.push(format!("{key}={value}"));
        }
    }
    settings.join(", ")
}

fn optimizer(name: &str, state: &Optimizer, checkpoint: &Checkpoint) -> String {
    let class = checkpoint.class_of_optimizer(name);
    if !checkpoint.is_state_of_its_class(name) {
        return format!("{name}: not the state of {}", class.name());
    }
    let steps = state
        .parameters()
        .filter_map(|parameter| parameter.steps())
        .fold(0.0, f64::max);
    format!("{name}: {} after {steps} steps", class.name())
}

fn branch(branch: &Branch, checkpoint: &Checkpoint) -> String {
    let mut inputs = Vec::new();
    for input in &branch.inputs {
        let start = format!(
            "{}{:?}",
            input.key.as_deref().unwrap_or_default(),
            input.shape
        );
        inputs.push(chain(start, &input.layers, checkpoint));
    }
    let start = if inputs.len() == 1 {
        inputs.concat()
    } else {
        format!("({})", inputs.join(", "))
    };
    chain(start, &branch.layers, checkpoint)
}

fn chain(start: String, layers: &[Layer], checkpoint: &Checkpoint) -> String {
    let mut steps = vec![start];
    steps.extend(layers.iter().map(|each| layer(each, checkpoint)));
    steps.join(" → ")
}

pub fn layer(layer: &Layer, checkpoint: &Checkpoint) -> String {
    match layer {
        Layer::ScaleImage => "/255".to_owned(),
        Layer::OneHot { .. } => "one-hot".to_owned(),
        Layer::Linear { weight, .. } => format!("Linear({})", rows(weight, checkpoint)),
        Layer::Conv2d { weight, .. } => format!("Conv2d({})", rows(weight, checkpoint)),
        Layer::Lstm { weight_ih, .. } => format!("LSTM({})", rows(weight_ih, checkpoint) / 4),
        Layer::Activation {
            function,
            arguments,
            ..
        } if !arguments.is_empty() => {
            let values: Vec<_> = arguments
                .iter()
                .map(|(name, &value)| format!("{name}={}", value as f32))
                .collect();
            format!("{function}({})", values.join(", "))
        }
        Layer::Activation { function: name, .. } | Layer::Foreign { name, .. } => name.clone(),
        Layer::Recovered { name, method, .. } => {
            let network = checkpoint
                .recovered_networks()
                .find(|network| network.class() == name);
            let layers = network
                .map(|network| network.layers(method))
                .unwrap_or_default();
            format!("{name}({})", layers.join(" → "))
        }
        Layer::Normalize { .. } => "BatchRenorm".to_owned(),
        Layer::Clamp { bound, .. } => format!("clamp({bound})"),
        Layer::QuantileMean { quantiles, .. } => format!("mean of {quantiles} quantiles"),
        Layer::StopGradient => "StopGradient".to_owned(),
        other => format!("{other:?}"),
    }
}

fn rows(weight: &str, checkpoint: &Checkpoint) -> usize {
    checkpoint
        .tensors
        .get(weight)
        .and_then(|tensor| tensor.shape().first().copied())
        .unwrap_or(0)
}

pub fn head(head: &Head) -> &'static str {
    match head {
        Head::Continuous { tanh: true, .. } => "tanh, scaled to the bounds",
        Head::Continuous { .. } => "clipped to the bounds",
        Head::Bernoulli => "above 0",
        _ => "argmax",
    }
}
