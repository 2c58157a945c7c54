//! A folder as text: a row for each checkpoint, and below them each run's plots and verdict.

use std::path::Path;

use super::health::Signs;
use super::plot::{short, sparkline};
use crate::cli::findings::{counted, shown};
use crate::cli::program::{BOLD, Printer, RED};

/// A heading, the name of its plot, and its number.
type Column = (&'static str, &'static str, fn(&Signs) -> Option<f64>);

const COLUMNS: [Column; 6] = [
    ("reward", "reward", |signs| signs.mean_reward),
    ("rate", "learning rate", |signs| signs.learning_rate),
    ("weights", "weight norm", |signs| Some(signs.weight_norm)),
    ("spread", "action spread", |signs| signs.action_spread),
    ("obs var", "obs variance", |signs| {
        signs.observation_variance
    }),
    ("ret var", "ret variance", |signs| signs.return_variance),
];
const SHOWN_TROUBLES: usize = 3;

struct Row<'a> {
    path: &'a Path,
    run: usize,
    signs: Signs,
    is_troubled: bool,
    /// Only the first troubled row of a run keeps them.
    troubles: Vec<String>,
}

/// Its rows come in order of steps.
pub struct Table<'a> {
    root: &'a Path,
    rows: Vec<Row<'a>>,
    troubled_runs: std::collections::HashSet<usize>,
}

impl<'a> Table<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self {
            root,
            rows: Vec::new(),
            troubled_runs: Default::default(),
        }
    }

    pub fn add(&mut self, path: &'a Path, run: usize, signs: Signs, troubles: &[String]) {
        let is_troubled = !troubles.is_empty();
        let is_first = is_troubled && self.troubled_runs.insert(run);
        let troubles = if is_first {
            troubles.to_vec()
        } else {
            Vec::new()
        };
        self.rows.push(Row {
            path,
            run,
            signs,
            is_troubled,
            troubles,
        });
    }

    pub fn first_wrong(&self) -> Option<&Path> {
        Some(self.rows.iter().find(|row| row.is_troubled)?.path)
    }

    pub fn print(mut self, print: Printer) -> anyhow::Result<()> {
        self.rows.sort_by_key(|row| row.run);
        let (runs, alone): (Vec<_>, Vec<_>) = self
            .rows
            .chunk_by(|a, b| a.run == b.run)
            .partition(|run| run.len() > 1);
        let mut alone: Vec<_> = alone.into_iter().flatten().collect();
        alone.sort_by_key(|row| row.signs.num_timesteps);
        if !alone.is_empty() {
            self.print_rows(&alone, print)?;
            for row in alone.iter().filter(|row| row.is_troubled) {
                print(&verdict(row, None))?;
            }
        }
        for (position, run) in runs.iter().enumerate() {
            if position > 0 || !alone.is_empty() {
                print("\n")?;
            }
            self.print_rows(&Vec::from_iter(*run), print)?;
            print(&summary(run))?;
        }
        Ok(())
    }

    /// A column that no row has a number for is left out.
    fn print_rows(&self, rows: &[&Row], print: Printer) -> anyhow::Result<()> {
        let columns: Vec<_> = COLUMNS
            .into_iter()
            .filter(|(_, _, number)| rows.iter().any(|row| number(&row.signs).is_some()))
            .collect();
        let headings: String = columns
            .iter()
            .map(|(heading, ..)| format!("{heading:>10}"))
            .collect();
        print(&format!(
            "{BOLD}{:>11}{headings}  finite  checkpoint{BOLD:#}\n",
            "steps"
        ))?;
        for row in rows {
            let mut line = format!("{:>11}", row.signs.num_timesteps);
            for (_, _, number) in &columns {
                line += &format!(
                    "{:>10}",
                    number(&row.signs).map_or_else(|| "-".to_owned(), short)
                );
            }
            let finite = if row.signs.finite { "yes" } else { "NO" };
            line += &format!(
                "  {finite:<6}  {}",
                shown(row.path.strip_prefix(self.root).unwrap_or(row.path))
            );
            if row.is_troubled {
                line = format!("{RED}{line} !{RED:#}");
            }
            print(&(line + "\n"))?;
        }
        Ok(())
    }
}

fn summary(run: &[Row]) -> String {
    let mut text = "\n".to_owned();
    for (_, name, number) in COLUMNS {
        let values: Vec<_> = run.iter().map(|row| number(&row.signs)).collect();
        if let Some(line) = sparkline(&values) {
            text += &format!("{name:>13}  {line}\n");
        }
    }
    text.push('\n');
    let rewarded = run.iter().filter_map(|row| {
        Some((
            row,
            row.signs.mean_reward.filter(|reward| reward.is_finite())?,
        ))
    });
    let best = rewarded
        .clone()
        .filter(|(row, _)| !row.is_troubled)
        .max_by(|(_, a), (_, b)| a.total_cmp(b));
    if let Some(((row, highest), (_, last))) = best.zip(rewarded.clone().next_back()) {
        text += &format!(
            "The reward is highest at {}, {}, and last known at {}.\n",
            shown(row.path),
            short(highest),
            short(last)
        );
    }
    text + &match run.iter().position(|row| row.is_troubled) {
        Some(position) => verdict(&run[position], run[..position].last()),
        None => format!(
            "In these {} all is finite, and no weight or variance leaps.\n",
            counted(run.len(), "checkpoint")
        ),
    }
}

fn verdict(row: &Row, before: Option<&Row>) -> String {
    let mut text = format!(
        "{RED}First wrong:{RED:#} {}, at step {}\n",
        shown(row.path),
        row.signs.num_timesteps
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
        text += &format!("The one before it is {}.\n", shown(before.path));
    }
    text
}
