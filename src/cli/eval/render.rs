//! A ranking as text and as JSON.

use std::borrow::Cow;
use std::path::Path;

use ckpt_core::text::rounded;
use ckpt_core::{Finding, Remedy};
use indexmap::IndexMap;
use serde::Serialize;

use crate::cli::command::Command;
use crate::cli::findings::{NAMED_OTHERS, counted, failure_lines, outline, shown, some_files};
use crate::cli::program::{BOLD, YELLOW};
use crate::cli::{flags, json, table};
use crate::jobs::Ranking;

#[derive(Serialize)]
pub struct Record<'a> {
    version: u32,
    episodes: usize,
    seed: u32,
    checkpoints: Vec<Entry<'a>>,
    failed: Vec<json::Failure<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    path: Cow<'a, str>,
    algorithm: &'static str,
    num_timesteps: u64,
    mean_reward: f64,
    std_reward: f64,
    standard_error: Option<f64>,
    rewards: &'a [f64],
    normalizes: bool,
    statistics_file: Option<Cow<'a, str>>,
    notes: Vec<String>,
    warnings: Vec<String>,
}

impl<'a> Record<'a> {
    pub fn new(ranking: &'a Ranking, episodes: usize, seed: u32) -> Self {
        let entries = ranking.agents.iter().map(|agent| Entry {
            path: json::path(&agent.path),
            algorithm: agent.algorithm.name(),
            num_timesteps: agent.num_timesteps,
            mean_reward: agent.score.mean,
            std_reward: agent.score.std_dev,
            standard_error: agent.score.standard_error,
            rewards: &agent.rewards,
            normalizes: agent.normalizes,
            statistics_file: agent.statistics_file.as_deref().map(json::path),
            notes: agent.notes.iter().map(flags::text).collect(),
            warnings: agent.warnings.iter().map(flags::text).collect(),
        });
        let failed = ranking.failed.iter().map(|(path, error)| json::Failure {
            path: json::path(path),
            error: flags::text(&error.message()),
        });
        Self {
            version: json::VERSION,
            episodes,
            seed,
            checkpoints: entries.collect(),
            failed: failed.collect(),
        }
    }
}

pub fn text(ranking: &Ranking) -> String {
    let Some(best) = ranking.agents.first() else {
        return String::new();
    };
    let rows = ranking.agents.iter().zip(1_usize..).map(|(agent, rank)| {
        let error = agent
            .score
            .standard_error
            .map_or_else(|| "-".to_owned(), rounded);
        vec![
            rank.to_string(),
            rounded(agent.score.mean),
            error,
            agent.num_timesteps.to_string(),
            shown(&agent.path),
        ]
    });
    let mut text = table::text(&["rank", "reward", "std err", "steps", "checkpoint"], rows);
    let episodes = counted(best.rewards.len(), "episode");
    text += &format!(
        "\n{BOLD}Best over {episodes}:{BOLD:#} {}\n",
        shown(&best.path)
    );
    if let count @ 1.. = ranking.tied_with_best() {
        text += &format!(
            "It has no clear lead over {}; more --episodes may show one.\n",
            counted(count, "other")
        );
    }
    text
}

pub fn complaints(ranking: &Ranking, command: &Command) -> String {
    let mut warned: IndexMap<_, (_, Vec<&Path>)> = IndexMap::new();
    for agent in &ranking.agents {
        let notes = agent.notes.iter().map(|note| ("note:".to_owned(), note));
        let warnings = agent
            .warnings
            .iter()
            .map(|warning| (format!("{YELLOW}warning:{YELLOW:#}"), warning));
        for (label, warning) in notes.chain(warnings) {
            let (_, paths) = warned
                .entry((label, outline(warning)))
                .or_insert((warning, Vec::new()));
            paths.push(&agent.path);
        }
    }
    let mut text = String::new();
    for ((label, _), (warning, paths)) in warned {
        let files = some_files(&paths, NAMED_OTHERS);
        let first = if paths.len() > 1 {
            "as the first says, "
        } else {
            ""
        };
        text += &format!("{label} {files}: {first}{}\n", flags::text(warning));
    }
    let errors = ranking
        .failed
        .iter()
        .map(|(path, error)| (path, error.message()));
    text + &failure_lines(errors) + &advice(ranking, command).unwrap_or_default()
}

fn advice(ranking: &Ranking, command: &Command) -> Option<String> {
    let refusals: Vec<Finding> = ranking
        .failed
        .iter()
        .flat_map(|(_, error)| error.findings())
        .cloned()
        .collect();
    let names_statistics =
        |finding: &Finding| matches!(finding.remedy[..], [Remedy::Statistics(_), ..]);
    if ranking.agents.len() + ranking.failed.len() > 1 && refusals.iter().any(names_statistics) {
        return Some(
            "--vecnormalize applies to every agent of a command, so play each of those alone.\n"
                .to_owned(),
        );
    }
    command.advice(&refusals)
}
