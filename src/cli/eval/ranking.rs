//! The agents from best to worst, as text and as JSON.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::play::{Outcome, Played};
use crate::base::ErrorKind;
use crate::base::text::{printable, rounded};
use crate::cli::command::Command;
use crate::cli::findings::{NAMED_OTHERS, counted, failures, outline, shown, some_files};
use crate::cli::json;
use crate::cli::program::{BOLD, DONE, FAILED, REJECTED, YELLOW};
use crate::lint::Finding;
use crate::train::{Error, Score};

/// A lead of fewer standard errors may be chance.
const CLEAR_LEAD: f64 = 2.0;

pub struct Ranking {
    ranked: Vec<(PathBuf, Played, Score)>,
    failed: Vec<(PathBuf, String)>,
    refusals: Vec<Finding>,
    exit_code: u8,
}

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
    notes: &'a [String],
    warnings: &'a [String],
}

impl Ranking {
    pub fn new(outcomes: Vec<Outcome>, unreadable: Vec<(PathBuf, String)>) -> Self {
        let mut ranking = Self {
            ranked: Vec::new(),
            exit_code: if unreadable.is_empty() { DONE } else { FAILED },
            failed: unreadable,
            refusals: Vec::new(),
        };
        for (path, outcome) in outcomes {
            match outcome {
                Ok(played) => {
                    let score = Score::of(&played.rewards);
                    ranking
                        .ranked
                        .extend(score.map(|score| (path, played, score)));
                }
                Err(error) => ranking.fail(path, &error),
            }
        }
        // Of equals, the one that has trained longest comes first.
        ranking.ranked.sort_by(|(_, a, of_a), (_, b, of_b)| {
            of_b.mean
                .total_cmp(&of_a.mean)
                .then(b.num_timesteps.cmp(&a.num_timesteps))
        });
        ranking
    }

    fn fail(&mut self, path: PathBuf, error: &Error) {
        if let Error::Checkpoint(error) = error {
            self.refusals.extend_from_slice(error.findings());
        }
        let code = match error {
            Error::Checkpoint(error)
                if matches!(error.kind(), ErrorKind::Refused | ErrorKind::Unsupported) =>
            {
                REJECTED
            }
            Error::Unsupported(_) => REJECTED,
            _ => FAILED,
        };
        self.exit_code = self.exit_code.max(code);
        self.failed.push((path, error.to_string()));
    }

    pub fn exit_code(&self) -> u8 {
        self.exit_code
    }

    pub fn record(&self, episodes: usize, seed: u32) -> Record<'_> {
        let entries = self.ranked.iter().map(|(path, played, score)| Entry {
            path: json::path(path),
            algorithm: played.algorithm,
            num_timesteps: played.num_timesteps,
            mean_reward: score.mean,
            std_reward: score.deviation,
            standard_error: score.standard_error,
            rewards: &played.rewards,
            normalizes: played.normalizes,
            statistics_file: played.statistics_file.as_deref().map(json::path),
            notes: &played.notes,
            warnings: &played.warnings,
        });
        Record {
            version: json::VERSION,
            episodes,
            seed,
            checkpoints: entries.collect(),
            failed: json::failures(&self.failed),
        }
    }

    pub fn text(&self) -> String {
        let Some((best_path, best, _)) = self.ranked.first() else {
            return String::new();
        };
        let mut text =
            format!("{BOLD}rank      reward   std err       steps  checkpoint{BOLD:#}\n");
        for (position, (path, played, score)) in self.ranked.iter().enumerate() {
            let error = score.standard_error.map_or_else(|| "-".to_owned(), rounded);
            text += &format!(
                "{:>4}{:>12}{error:>10}{:>12}  {}\n",
                position + 1,
                rounded(score.mean),
                played.num_timesteps,
                shown(path)
            );
        }
        let episodes = counted(best.rewards.len(), "episode");
        text += &format!(
            "\n{BOLD}Best over {episodes}:{BOLD:#} {}\n",
            shown(best_path)
        );
        let rivals = self.ranked[1..]
            .iter()
            .filter(|(_, other, _)| !leads(best, other));
        match rivals.count() {
            0 => text,
            count => {
                text + &format!(
                    "It has no clear lead over {}; more --episodes may show one.\n",
                    counted(count, "other")
                )
            }
        }
    }

    pub fn complaints(&self, command: &Command) -> String {
        let mut warned: IndexMap<_, (_, Vec<&Path>)> = IndexMap::new();
        for (path, played, _) in &self.ranked {
            let notes = played.notes.iter().map(|note| ("note:".to_owned(), note));
            let warnings = played
                .warnings
                .iter()
                .map(|warning| (format!("{YELLOW}warning:{YELLOW:#}"), warning));
            for (label, warning) in notes.chain(warnings) {
                let (_, paths) = warned
                    .entry((label, outline(warning)))
                    .or_insert((warning, Vec::new()));
                paths.push(path);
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
            text += &format!("{label} {files}: {first}{}\n", printable(warning));
        }
        // Those statistics would be applied to every agent of the command.
        let names_statistics = |finding: &Finding| {
            finding
                .remedy
                .first()
                .is_some_and(|flag| flag == "--vecnormalize")
        };
        let advice = if self.ranked.len() + self.failed.len() > 1
            && self.refusals.iter().any(names_statistics)
        {
            Some("--vecnormalize applies to every agent of a command, so play each of those alone.\n".to_owned())
        } else {
            command.advice(&self.refusals)
        };
        text + &failures(&self.failed) + &advice.unwrap_or_default()
    }
}

/// Both have played the same episodes, so the test is on their differences.
fn leads(best: &Played, other: &Played) -> bool {
    let leads: Vec<_> = best
        .rewards
        .iter()
        .zip(&other.rewards)
        .map(|(best, other)| best - other)
        .collect();
    Score::of(&leads).is_some_and(|lead| {
        lead.standard_error
            .is_some_and(|error| lead.mean > CLEAR_LEAD * error)
    })
}
