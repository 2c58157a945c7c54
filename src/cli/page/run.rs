//! The page of a run: its curves, its health, and the first checkpoint that went wrong.

use std::path::Path;

use ckpt_core::fs::output::folder_of;
use maud::{Markup, html};

use super::chart::{Chart, Role};
use super::{name, page, table};
use crate::cli::findings::counted;
use crate::cli::inspect::run::COLUMNS;
use crate::jobs::inspect::wording::{cut, short};
use crate::jobs::{CheckpointHealth, Logs, RunHealth};

/// These keep a page small enough to attach.
const MOST_SECTIONS: usize = 8;
const MOST_ROWS: usize = 200;
const MOST_LOGGED: usize = 16;

struct Section<'a> {
    rows: Vec<&'a CheckpointHealth>,
    logs: Vec<&'a Logs>,
}

/// `rows` come run by run.
pub fn run(folder: &Path, rows: &[CheckpointHealth], health: &RunHealth) -> String {
    let sections = sections(rows, &health.logs);
    let (charted, rest) = sections.split_at(sections.len().min(MOST_SECTIONS));
    let body = html! {
        @for section in charted {
            @if sections.len() > 1 { h2 { (name(section.folder(), folder)) } }
            (section.render(folder))
        }
        @if !rest.is_empty() {
            h2 { (counted(rest.len(), "further run")) }
            p.muted { "Name the folder of one to get its charts." }
            @for section in rest.iter().filter(|section| section.first_wrong().is_some()).take(MOST_ROWS) { (section.verdict(folder)) }
            (rows_table(&Vec::from_iter(rest.iter().flat_map(|section| section.rows.clone())), folder))
        }
        @for (path, error) in health.unreadable.iter().take(MOST_ROWS) {
            p.card.error { (cut(&error.to_string().replace(&*path.to_string_lossy(), &name(path, folder)), 400)) }
        }
    };
    page(&name(folder, folder), &body)
}

/// A run gets the logs in its folder and below, and those of the nearest folder above. A lone run gets all.
fn sections<'a>(rows: &'a [CheckpointHealth], logs: &'a [Logs]) -> Vec<Section<'a>> {
    let mut sections: Vec<_> = rows
        .chunk_by(|a, b| a.run == b.run)
        .map(|run| Section {
            rows: run.iter().collect(),
            logs: Vec::new(),
        })
        .collect();
    let runs = sections.len();
    for each in logs {
        let is_near = |section: &&mut Section| {
            runs == 1
                || each.folder.starts_with(section.folder())
                || section.folder().starts_with(&each.folder)
        };
        let has_own = sections[..runs]
            .iter()
            .any(|section| section.folder() == each.folder);
        let near = sections[..runs]
            .iter_mut()
            .filter(is_near)
            .filter(|section| !has_own || section.folder() == each.folder);
        if near.map(|section| section.logs.push(each)).count() == 0 {
            sections.push(Section {
                rows: Vec::new(),
                logs: vec![each],
            });
        }
    }
    sections
}

impl Section<'_> {
    fn folder(&self) -> &Path {
        self.rows
            .first()
            .map_or_else(|| &*self.logs[0].folder, |row| folder_of(&row.path))
    }

    fn first_wrong(&self) -> Option<&CheckpointHealth> {
        self.rows
            .iter()
            .copied()
            .find(|row| !row.troubles.is_empty())
    }

    fn verdict(&self, root: &Path) -> Markup {
        html! {
            @if let Some(row) = self.first_wrong() {
                div.card.error {
                    p { strong { "First wrong: " } (name(&row.path, root)) ", at step " (row.metrics.num_timesteps) }
                    ul { @for trouble in row.troubles.iter().take(5) { li { (trouble) } } }
                }
            } @else if !self.rows.is_empty() {
                p.card { "In " (counted(self.rows.len(), "checkpoint")) " all is finite, and no weight or variance leaps." }
            }
        }
    }

    /// A folder whose monitor files are those of evaluation has fewer episodes, so the fullest is shown.
    fn rewards(&self) -> Markup {
        let fullest =
            |len: fn(&Logs) -> usize| self.logs.iter().copied().max_by_key(|logs| len(logs));
        let episodes = fullest(|logs| logs.episodes.steps.len()).map(|logs| &logs.episodes);
        let evaluations =
            fullest(|logs| logs.evaluations.steps.len()).map(|logs| &logs.evaluations);
        let logged = self
            .logs
            .iter()
            .find_map(|logs| logs.progress.get("rollout/ep_rew_mean"));
        let smoothed = episodes
            .map(|curve| curve.smoothed(100))
            .filter(|curve| !curve.steps.is_empty());
        let mean = smoothed.as_ref().or(logged);
        // A checkpoint without episodes of its own is marked on the curve.
        let mark = |row: &CheckpointHealth| {
            let steps = row.metrics.num_timesteps as f64;
            let on_curve = mean.and_then(|curve| {
                curve
                    .values
                    .get(
                        curve
                            .steps
                            .partition_point(|&step| step <= steps)
                            .saturating_sub(1),
                    )
                    .copied()
            });
            Some((
                steps,
                row.metrics
                    .mean_reward
                    .filter(|reward| reward.is_finite())
                    .or(on_curve)?,
            ))
        };
        Chart::new("Reward", ["steps", "reward"])
            .wide()
            .line(
                "episodes",
                Role::Raw,
                episodes.iter().flat_map(|curve| curve.points()),
            )
            .line(
                "mean",
                Role::Main,
                mean.iter().flat_map(|curve| curve.points()),
            )
            .line(
                "evaluation",
                Role::Second,
                evaluations.iter().flat_map(|curve| curve.points()),
            )
            .dots(
                "checkpoint",
                Role::Mark,
                self.rows.iter().filter_map(|row| mark(row)),
            )
            .dots(
                "first wrong",
                Role::Wrong,
                self.first_wrong().and_then(mark),
            )
            .render()
    }

    fn render(&self, root: &Path) -> Markup {
        let point = |row: &CheckpointHealth, number: fn(&_) -> Option<f64>| {
            Some((row.metrics.num_timesteps as f64, number(&row.metrics)?))
        };
        let logged = self
            .logs
            .iter()
            .flat_map(|logs| &logs.progress)
            .filter(|(tag, _)| !tag.starts_with("time/") && !tag.ends_with("n_updates"));
        html! {
            (self.verdict(root))
            @for logs in self.logs.iter().take(MOST_ROWS) {
                @if logs.monitor_files > 0 {
                    p.muted {
                        (counted(logs.episodes.steps.len(), "episode")) @if let Some(id) = &logs.env_id { " of " (cut(id, 100)) }
                        ", from " (counted(logs.monitor_files, "monitor file")) " in " (name(&logs.folder, root)) ". The mean is that of the last 100."
                    }
                }
                @for note in logs.notes.iter().take(20) { p.card.warning { (cut(note, 300)) } }
            }
            (self.rewards())
            @if self.rows.len() > 1 {
                h3 { "Health" }
                div.charts { @for (_, title, number) in &COLUMNS[1..] {
                    (Chart::new(title, ["steps", "value"])
                        .line("value", Role::Main, self.rows.iter().filter_map(|row| point(row, *number)))
                        .dots("first wrong", Role::Wrong, self.first_wrong().and_then(|row| point(row, *number)))
                        .render())
                } }
            }
            @if logged.clone().next().is_some() {
                h3 { "From progress.csv" }
                div.charts { @for (tag, curve) in logged.take(MOST_LOGGED) { (Chart::new(tag, ["steps", "value"]).line("value", Role::Main, curve.points()).render()) } }
            }
            @if !self.rows.is_empty() { h3 { "Checkpoints" } (rows_table(&self.rows, root)) }
        }
    }
}

fn rows_table(rows: &[&CheckpointHealth], root: &Path) -> Markup {
    let stride = rows.len().div_ceil(MOST_ROWS).max(1);
    let headings = Vec::from_iter(
        ["checkpoint", "steps"]
            .into_iter()
            .chain(COLUMNS.map(|(_, title, _)| title)),
    );
    let cells = rows.iter().rev().step_by(stride).rev().map(|row| {
        let numbers =
            COLUMNS.map(|(.., number)| number(&row.metrics).map_or_else(|| "-".to_owned(), short));
        let sign = if row.troubles.is_empty() { "" } else { " ⚠" };
        [
            name(&row.path, root) + sign,
            row.metrics.num_timesteps.to_string(),
        ]
        .into_iter()
        .chain(numbers)
        .collect()
    });
    html! {
        @if stride > 1 { p.muted { "One in " (stride) " of " (rows.len()) " is listed. The charts have all." } }
        (table(&headings, 1, cells))
    }
}
