//! The page of an evaluation.

use std::path::Path;

use maud::{Markup, html};

use super::chart::{Chart, Role, bar};
use super::{name, page};
use crate::cli::findings::counted;
use crate::cli::flags;
use crate::jobs::Ranking;
use crate::jobs::inspect::wording::{cut, short};
use crate::train::Score;

const MOST_BARS: usize = 500;
const MOST_CHARTS: usize = 24;

/// Two standard errors on either side.
fn margin(score: &Score) -> f64 {
    2.0 * score.standard_error.unwrap_or(0.0)
}

fn with_margin(score: &Score) -> String {
    score.standard_error.map_or_else(
        || short(score.mean),
        |_| format!("{} ± {}", short(score.mean), short(margin(score))),
    )
}

fn rewards(title: &str, rewards: &[f64], mean: f64) -> Chart {
    let ends = [1.0, rewards.len() as f64].map(|episode| (episode, mean));
    Chart::new(title, ["episode", "reward"])
        .line("mean", Role::Second, ends)
        .dots(
            "reward",
            Role::Main,
            (1..).map(f64::from).zip(rewards.iter().copied()),
        )
}

pub fn ranking(ranking: &Ranking) -> String {
    let agents = &ranking.agents;
    let paths = || {
        agents
            .iter()
            .map(|agent| &agent.path)
            .chain(ranking.failed.iter().map(|(path, _)| path))
    };
    let root = paths()
        .next()
        .and_then(|first| {
            first
                .ancestors()
                .skip(1)
                .find(|folder| paths().all(|path| path.starts_with(folder)))
        })
        .unwrap_or(Path::new(""));
    let low = agents
        .iter()
        .map(|agent| agent.score.mean - margin(&agent.score))
        .fold(f64::INFINITY, f64::min);
    let high = agents
        .iter()
        .map(|agent| agent.score.mean + margin(&agent.score))
        .fold(f64::NEG_INFINITY, f64::max);
    let body: Markup = html! {
        @if let Some(best) = agents.first() {
            p.card {
                strong { "Best over " (counted(best.rewards.len(), "episode")) ": " } (name(&best.path, root)) ", with " (with_margin(&best.score)) "."
                @if let tied @ (1..) = ranking.tied_with_best() { " Its lead over " (counted(tied, "other")) " may be chance." }
            }
            h2 { "Ranking" }
            p.muted { "The mean reward, with two standard errors on either side. The axis runs from " (short(low)) " to " (short(high)) "." }
            @for (rank, agent) in (1..).zip(agents).take(MOST_BARS) {
                @let shares = [-1.0, 0.0, 1.0].map(|side| (agent.score.mean + side * margin(&agent.score) - low) / (high - low));
                (bar(&format!("{rank}. {}", name(&agent.path, root)), shares, &with_margin(&agent.score)))
            }
            h2 { "Each episode" }
            @if agents.len() > MOST_CHARTS { p.muted { "These are the best " (MOST_CHARTS) " of " (agents.len()) "." } }
            div.charts { @for agent in agents.iter().take(MOST_CHARTS) { (rewards(&name(&agent.path, root), &agent.rewards, agent.score.mean).render()) } }
        }
        @for (path, error) in ranking.failed.iter().take(MOST_BARS) {
            p.card.error { strong { (name(path, root)) } " " (cut(flags::text(&error.message()).trim_start_matches(&format!("{}: ", path.display())), 600)) }
        }
    };
    page("Evaluation", &body)
}

/// The page of one agent's rewards, which Python shows in a notebook.
pub fn episodes(all: &[f64]) -> String {
    let body = html! {
        @if let Some(score) = Score::of(all) {
            p.card { "The mean reward over " (counted(all.len(), "episode")) " is " (with_margin(&score)) ", with two standard errors." }
            (rewards("Each episode", all, score.mean).wide().render())
        }
    };
    page("Evaluation", &body)
}
