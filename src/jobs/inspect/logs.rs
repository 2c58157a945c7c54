//! What SB3 writes during a run: monitor files, `evaluations.npz` and `progress.csv`.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::table::Table;
use ckpt_core::error::{Error, Result};
use ckpt_core::formats::npz;
use ckpt_core::fs::output::folder_of;

const MONITOR: &str = "monitor.csv";
const EVALUATIONS: &str = "evaluations.npz";
const PROGRESS: &str = "progress.csv";
/// SB3 before 1.2 wrote the second.
const STEPS: [&str; 2] = ["time/total_timesteps", "time/total timesteps"];

/// Values against the steps of training.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Curve {
    /// Where each value lies.
    pub steps: Vec<f64>,
    /// As many as `steps`.
    pub values: Vec<f64>,
}

/// The logs of one folder.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Logs {
    /// Where they are.
    #[serde(skip)]
    pub folder: PathBuf,
    /// How many monitor files were read.
    pub monitor_files: usize,
    /// The id in their header.
    pub env_id: Option<String>,
    /// The reward of each episode of all monitor files, in order of time.
    pub episodes: Curve,
    /// The mean reward of each evaluation of `EvalCallback`.
    pub evaluations: Curve,
    /// Each numeric column of `progress.csv`, under its tag.
    pub progress: IndexMap<String, Curve>,
    /// Each file or line that was left out, and why.
    pub notes: Vec<String>,
}

impl Curve {
    /// Each value with its step.
    pub fn points(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.steps.iter().copied().zip(self.values.iter().copied())
    }

    /// The mean of the last `window` finite values at each of those.
    pub fn smoothed(&self, window: usize) -> Self {
        let finite: Self = self
            .points()
            .filter(|(_, value)| value.is_finite())
            .collect();
        let means = (0..finite.values.len()).map(|last| {
            let values = &finite.values[(last + 1).saturating_sub(window.max(1))..=last];
            values.iter().sum::<f64>() / values.len() as f64
        });
        Self {
            values: means.collect(),
            steps: finite.steps,
        }
    }
}

impl FromIterator<(f64, f64)> for Curve {
    fn from_iter<I: IntoIterator<Item = (f64, f64)>>(points: I) -> Self {
        let (steps, values) = points.into_iter().unzip();
        Self { steps, values }
    }
}

pub(crate) fn is_log(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with("._")
        && (name.ends_with(MONITOR) || name == EVALUATIONS || name == PROGRESS)
        && path.is_file()
}

pub(super) fn read(paths: &[PathBuf]) -> Vec<Logs> {
    let mut folders: IndexMap<_, Vec<_>> = IndexMap::new();
    paths
        .iter()
        .for_each(|path| folders.entry(folder_of(path)).or_default().push(path));
    let read_folder = |(folder, paths): (&Path, Vec<&PathBuf>)| {
        let mut logs = Logs {
            folder: folder.to_owned(),
            ..Logs::default()
        };
        let mut episodes = Vec::new();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let outcome = match &*name {
                EVALUATIONS => logs.read_evaluations(path),
                PROGRESS => logs.read_progress(path),
                _ => logs.read_monitor(path, &mut episodes),
            };
            match outcome {
                Ok(false) => {}
                Ok(true) => logs.notes.push(format!(
                    "{name}: its last line may be cut off, and is left out"
                )),
                Err(error) => logs.notes.push(format!("{name} is left out: {error}")),
            }
        }
        episodes.sort_by(|a: &[f64; 3], b| a[0].total_cmp(&b[0]));
        let ends = episodes.iter().scan(0.0, |steps, [_, length, reward]| {
            *steps += length;
            Some((*steps, *reward))
        });
        logs.episodes = ends.collect();
        logs
    };
    folders.into_iter().map(read_folder).collect()
}

/// Each reader returns whether it has left out a last line.
impl Logs {
    /// Appends each episode's time, length and reward.
    fn read_monitor(&mut self, path: &Path, episodes: &mut Vec<[f64; 3]>) -> Result<bool> {
        let mut table = Table::read(path, &["t", "l", "r"])?;
        let start: f64 = table
            .noted("t_start")
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| Error::damaged("its first line has no `t_start`"))?;
        // The time comes last in a line, and one that has lost digits mostly lies before the one above.
        let is_cut = table.is_open
            && match table.columns[0][..] {
                [.., last] if last.is_nan() => true,
                [.., before, last] => last < before,
                _ => false,
            };
        if is_cut {
            table.drop_last_row();
        }
        self.env_id = self.env_id.take().or(table
            .noted("env_id")
            .filter(|id| !["None", "null"].contains(id))
            .map(str::to_owned));
        self.monitor_files += 1;
        let columns = &table.columns;
        // A later run that appends to the file counts its time from 0 again.
        let (mut origin, mut before) = (start, 0.0);
        for ((&time, &length), &reward) in columns[0].iter().zip(&columns[1]).zip(&columns[2]) {
            if time < before {
                origin += before;
            }
            before = time;
            episodes.push([origin + time, length, reward]);
        }
        if origin > start {
            self.notes.push(format!(
                "{}: its times begin again, as when a later run appends to it, so its lines keep their order",
                path.file_name().unwrap_or_default().to_string_lossy()
            ));
        }
        Ok(is_cut)
    }

    fn read_evaluations(&mut self, path: &Path) -> Result<bool> {
        let [steps, rewards] = [npz::array(path, "timesteps")?, npz::array(path, "results")?];
        let (&[count], &[rows, episodes @ (1..)]) = (steps.shape(), rewards.shape()) else {
            return Err(Error::damaged("`results` is no table of rewards"));
        };
        if count != rows {
            return Err(Error::damaged(format!(
                "it has {count} `timesteps` and {rows} `results`"
            )));
        }
        let means = Vec::from_iter(
            rewards
                .to_f64()?
                .chunks(episodes)
                .map(|row| row.iter().sum::<f64>() / episodes as f64),
        );
        self.evaluations = steps.to_f64()?.into_iter().zip(means).collect();
        Ok(false)
    }

    fn read_progress(&mut self, path: &Path) -> Result<bool> {
        let mut table = Table::read(path, &[])?;
        let place = table
            .header
            .iter()
            .position(|tag| STEPS.contains(&tag.as_str()));
        let place =
            place.ok_or_else(|| Error::damaged(format!("it has no column `{}`", STEPS[0])))?;
        if table.is_open {
            table.drop_last_row();
        }
        for (tag, column) in table
            .header
            .iter()
            .zip(&table.columns)
            .filter(|(tag, _)| !STEPS.contains(&tag.as_str()))
        {
            let points = table.columns[place]
                .iter()
                .copied()
                .zip(column.iter().copied());
            let curve: Curve = points
                .filter(|(step, value)| !step.is_nan() && !value.is_nan())
                .collect();
            self.progress
                .extend((!curve.steps.is_empty()).then(|| (tag.clone(), curve)));
        }
        Ok(table.is_open)
    }
}
