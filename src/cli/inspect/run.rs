//! A folder as text: a row for each checkpoint, and below them each run's plots and verdict.

use std::path::Path;

use super::plot::sparkline;
use crate::cli::findings::{counted, shown};
use crate::cli::program::RED;
use crate::cli::table;
use crate::jobs::inspect::wording::{cut, short};
use crate::jobs::{CheckpointHealth, Control, Logs, Metrics, RunHealth, check_run};
use ckpt_core::ReadOptions;

/// A heading, the name of its plot, and its number.
pub type Column = (&'static str, &'static str, fn(&Metrics) -> Option<f64>);

pub const COLUMNS: [Column; 6] = [
    ("reward", "reward", |metrics| metrics.mean_reward),
    ("rate", "learning rate", |metrics| metrics.learning_rate),
    ("weights", "weight norm", |metrics| {
        Some(metrics.weight_norm)
    }),
    ("noise", "action noise", |metrics| metrics.action_noise),
    ("obs var", "obs variance", |metrics| {
        metrics.observation_variance
    }),
    ("ret var", "ret variance", |metrics| metrics.return_variance),
];
const SHOWN_TROUBLES: usize = 3;

/// The rows come run by run, and hold no more than is shown.
pub fn check(
    folder: &Path,
    options: &ReadOptions,
    control: &Control,
) -> ckpt_core::Result<(Vec<CheckpointHealth>, RunHealth)> {
    let mut rows = Vec::new();
    let mut troubled_runs = std::collections::HashSet::new();
    let health = check_run(folder, options, control, |mut row| {
        row.episodes = Vec::new();
        // Only those of a run's first wrong checkpoint are shown. One marks any later row.
        if !row.troubles.is_empty() && !troubled_runs.insert(row.run) {
            row.troubles.truncate(1);
            row.troubles.shrink_to_fit();
        }
        rows.push(row);
        Ok::<_, ckpt_core::Error>(())
    })?;
    rows.sort_by_key(|row| row.run);
    Ok((rows, health))
}

pub fn text(folder: &Path, rows: &[CheckpointHealth], health: &RunHealth) -> String {
    let (runs, alone): (Vec<_>, Vec<_>) = rows
        .chunk_by(|a, b| a.run == b.run)
        .partition(|run| run.len() > 1);
    let mut alone: Vec<_> = alone.into_iter().flatten().collect();
    alone.sort_by_key(|row| row.metrics.num_timesteps);
    let mut parts = Vec::new();
    if !alone.is_empty() {
        let troubled = alone.iter().filter(|row| !row.troubles.is_empty());
        parts.push(
            rows_text(&alone, folder) + &String::from_iter(troubled.map(|row| verdict(row, None))),
        );
    }
    parts.extend(
        runs.iter()
            .map(|run| rows_text(&Vec::from_iter(*run), folder) + &summary(run)),
    );
    parts.extend(health.logs.iter().map(logs_text));
    parts.join("\n")
}

fn logs_text(logs: &Logs) -> String {
    let mut text = format!("Logs in {}\n", shown(&logs.folder));
    let from_monitors = format!(
        "{} in {}, as means of 100",
        counted(logs.episodes.steps.len(), "episode"),
        counted(logs.monitor_files, "monitor file")
    );
    let logged = logs
        .progress
        .get("rollout/ep_rew_mean")
        .cloned()
        .unwrap_or_default();
    for (name, curve, source) in [
        ("reward", &logs.episodes.smoothed(100), from_monitors),
        (
            "evaluation",
            &logs.evaluations,
            counted(logs.evaluations.steps.len(), "evaluation"),
        ),
        (
            "logged reward",
            &logged,
            format!("{} in progress.csv", counted(logs.progress.len(), "column")),
        ),
    ] {
        let values: Vec<_> = curve.values.iter().copied().map(Some).collect();
        if let Some((line, (step, last))) = sparkline(&values).zip(curve.points().last()) {
            text += &format!(
                "{name:>13}  {line}\n{:15}{source}; {} at step {step}\n",
                "",
                short(last)
            );
        }
    }
    text + &String::from_iter(
        logs.notes
            .iter()
            .map(|note| format!("  {}\n", cut(note, 300))),
    )
}

/// A column that no row has a number for is left out.
fn rows_text(rows: &[&CheckpointHealth], folder: &Path) -> String {
    let mut columns = COLUMNS.to_vec();
    columns.retain(|(_, _, number)| rows.iter().any(|row| number(&row.metrics).is_some()));
    let mut headings = vec!["steps"];
    headings.extend(
        columns
            .iter()
            .map(|&(heading, ..)| heading)
            .chain(["finite", "checkpoint"]),
    );
    let cells = rows.iter().map(|row| {
        let mut cells = vec![row.metrics.num_timesteps.to_string()];
        cells.extend(
            columns
                .iter()
                .map(|(_, _, number)| number(&row.metrics).map_or_else(|| "-".to_owned(), short)),
        );
        cells.push(if row.metrics.finite { "yes" } else { "NO" }.to_owned());
        cells.push(shown(row.path.strip_prefix(folder).unwrap_or(&row.path)));
        cells
    });
    let lines = table::lines(&headings, cells);
    let mut text = format!("{}\n", lines[0]);
    for (row, line) in rows.iter().zip(&lines[1..]) {
        text += &if row.troubles.is_empty() {
            format!("{line}\n")
        } else {
            format!("{RED}{line} !{RED:#}\n")
        };
    }
    text
}

fn summary(run: &[CheckpointHealth]) -> String {
    let mut text = "\n".to_owned();
    for (_, name, number) in COLUMNS {
        let values: Vec<_> = run.iter().map(|row| number(&row.metrics)).collect();
        if let Some(line) = sparkline(&values) {
            text += &format!("{name:>13}  {line}\n");
        }
    }
    text.push('\n');
    let rewarded = run.iter().filter_map(|row| {
        Some((
            row,
            row.metrics
                .mean_reward
                .filter(|reward| reward.is_finite())?,
        ))
    });
    let best = rewarded
        .clone()
        .filter(|(row, _)| row.troubles.is_empty())
        .max_by(|(_, a), (_, b)| a.total_cmp(b));
    if let Some(((row, highest), (_, last))) = best.zip(rewarded.clone().next_back()) {
        text += &format!(
            "The reward is highest at {}, {}, and last known at {}.\n",
            shown(&row.path),
            short(highest),
            short(last)
        );
    }
    text + &match run.iter().position(|row| !row.troubles.is_empty()) {
        Some(position) => verdict(&run[position], run[..position].last()),
        None => format!(
            "In these {} all is finite, and no weight or variance leaps.\n",
            counted(run.len(), "checkpoint")
        ),
    }
}

fn verdict(row: &CheckpointHealth, before: Option<&CheckpointHealth>) -> String {
    let mut text = format!(
        "{RED}First wrong:{RED:#} {}, at step {}\n",
        shown(&row.path),
        row.metrics.num_timesteps
    );
    for trouble in row.troubles.iter().take(SHOWN_TROUBLES) {
        text += &format!("  {trouble}\n");
    }
    if row.troubles.len() > SHOWN_TROUBLES {
        text += &format!(
            "  and {} more, which --json gives\n",
            row.troubles.len() - SHOWN_TROUBLES
        );
    }
    if let Some(before) = before {
        text += &format!("The one before it is {}.\n", shown(&before.path));
    }
    text
}
