//! The page of one file.

use std::path::Path;

use ckpt_core::lowering::network::{Branch, Layer};
use ckpt_core::{Checkpoint, FileKind, Finding, Outcome, Schedule, Severity, Statistics};
use maud::{Markup, html};

use super::chart::{Chart, Role};
use super::{defaults, name, page, table};
use crate::cli::inspect::{render, sidecar};
use crate::cli::{findings, flags};
use crate::jobs::inspect::wording::{cut, feature_name, short};
use crate::jobs::{InspectedAgent, Inspection};

const MOST_FEATURES: usize = 1000;
const MOST_FINDINGS: usize = 200;
const SCHEDULE_POINTS: u32 = 200;

pub fn file(path: &Path, inspection: &Inspection) -> String {
    let body = match inspection {
        Inspection::Agent(agent) => checkpoint(agent),
        Inspection::Sidecar(summary) => {
            html! { pre { (anstream::adapter::strip_str(&sidecar::text(summary))) } }
        }
    };
    page(&name(path, path), &body)
}

fn checkpoint(agent: &InspectedAgent) -> Markup {
    let checkpoint = &agent.checkpoint;
    let facts = render::facts(agent).into_iter().filter(|(label, fact)| {
        !fact.is_empty() && !["actor", "critic", "settings"].contains(label)
    });
    let notable = agent
        .findings
        .iter()
        .filter(|finding| finding.severity(None) != Severity::Note);
    let (constant, moving): (Vec<_>, Vec<_>) = checkpoint
        .schedules
        .iter()
        .partition(|(_, schedule)| schedule.as_constant().is_some());
    let changed = defaults::changed(checkpoint);
    html! {
        p { strong { (checkpoint.algorithm) } " with " (checkpoint.policy_class.name()) }
        div.scroll { table { @for (label, fact) in facts { tr { th { (label) } td { (cut(&fact, 600)) } } } } }
        h2 { "Findings" }
        @if notable.clone().next().is_none() { p.card { "There is none." } }
        @for (each, keys) in findings::grouped(notable).into_iter().take(MOST_FINDINGS) { (finding(each, &keys)) }
        @if let Ok(network) = checkpoint.network() {
            h2 { "Network" }
            (branch("Actor", &network.actor, render::head(&network.action), checkpoint))
            @if let Some(critic) = &network.critic { (branch("Critic", critic, "value", checkpoint)) }
        }
        h2 { "Schedules" }
        @for (key, schedule) in constant { p { code { (cut(key, 100)) } " is constant, at " (cut(&schedule.to_string(), 100)) "." } }
        div.charts { @for (key, each) in moving.into_iter().take(20) { (schedule(key, each, checkpoint.progress.remaining)) } }
        @if let Some(each) = &checkpoint.statistics { h2 { "Statistics" } (statistics(each)) }
        h2 { "Settings that differ from SB3's defaults" }
        @if changed.is_empty() { p { "There is none." } } @else { (table(&["setting", "value", "default"], 3, changed)) }
    }
}

fn finding(finding: &Finding, keys: &str) -> Markup {
    let is_error = finding.severity(None) == Severity::Error;
    let fix = match finding.outcome {
        Outcome::Kept | Outcome::Refused => findings::fix(Some(FileKind::Checkpoint), finding),
        _ => flags::fix(finding.rule),
    };
    html! {
        div.card.error[is_error].warning[!is_error] {
            p { strong { (finding.rule.id()) } " " code { (cut(keys, 300)) } " " (cut(&flags::text(&finding.message), 1000)) }
            p.muted { "To fix: " (cut(&fix, 1000)) }
        }
    }
}

fn branch(title: &str, branch: &Branch, end: &str, checkpoint: &Checkpoint) -> Markup {
    let boxes = |layers: &[Layer]| {
        html! {
            @for layer in layers {
                @let has_weights = matches!(layer, Layer::Linear { .. } | Layer::Conv2d { .. } | Layer::Lstm { .. } | Layer::Recovered { .. });
                li { span.weights[has_weights] { (cut(&render::layer(layer, checkpoint), 2000)) } }
            }
        }
    };
    let inputs = branch.inputs.iter().map(|input| html! {
        li { span { (cut(input.key.as_deref().unwrap_or("observation"), 100)) " " (format!("{:?}", input.shape)) } }
        (boxes(&input.layers))
    });
    let is_joined = branch.inputs.len() > 1;
    html! {
        h3 { (title) }
        @for input in inputs.clone().filter(|_| is_joined) { ol.flow { (input) } }
        ol.flow {
            @if is_joined { li { span { "joined" } } } @else { @for input in inputs { (input) } }
            (boxes(&branch.layers))
            li { span { (end) } }
        }
    }
}

fn schedule(key: &str, schedule: &Schedule, remaining: f64) -> Markup {
    let point = |remaining: f64| Some((100.0 * (1.0 - remaining), schedule.at(remaining).ok()?));
    let points = (0..=SCHEDULE_POINTS)
        .filter_map(|step| point(f64::from(step) / f64::from(SCHEDULE_POINTS)));
    let chart = Chart::new(key, ["% of training", "schedule"])
        .line("value", Role::Main, points)
        .dots("now", Role::Second, point(remaining));
    html! { div { (chart.render()) code.muted { (cut(&schedule.to_string(), 300)) } } }
}

fn statistics(statistics: &Statistics) -> Markup {
    let features = || {
        statistics
            .observations
            .iter()
            .flat_map(|moments| (0..moments.mean.len()).map(move |index| (moments, index)))
    };
    let along = |number: fn(f64, f64) -> f64| {
        (0..).zip(features()).map(move |(place, (moments, index))| {
            (
                f64::from(place),
                number(moments.mean[index], moments.var[index]),
            )
        })
    };
    let rows = features().take(MOST_FEATURES).map(|(moments, index)| {
        vec![
            feature_name(moments.key.as_deref(), index),
            short(moments.mean[index]),
            short(moments.var[index].sqrt()),
        ]
    });
    let count = features().count();
    html! {
        p { "The return has a standard deviation of " (short(statistics.returns.var[0].sqrt())) "." }
        div.charts {
            (Chart::new("Mean", ["feature", "mean"]).dots("mean", Role::Main, along(|mean, _| mean)).render())
            (Chart::new("Standard deviation", ["feature", "value"]).dots("value", Role::Main, along(|_, var| var.sqrt())).render())
        }
        @if count > 0 {
            details open[count <= 30] {
                summary { (count.min(MOST_FEATURES)) " of " (count) " features" }
                (table(&["feature", "mean", "standard deviation"], 1, rows))
            }
        }
    }
}
