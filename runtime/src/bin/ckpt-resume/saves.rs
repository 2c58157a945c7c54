//! The files that a run writes: the result, numbered saves, and the best of them.

use std::path::{Path, PathBuf};

use anyhow::Context;
use ckpt_migrate::{Checkpoint, WriteOptions};
use ckpt_resume::{Trainer, Update};

use crate::arguments::Arguments;
use crate::watch::tell;

pub struct Saves {
    output: PathBuf,
    options: WriteOptions,
    every: Option<u64>,
    /// The step count at the last periodic save, or at the start.
    saved_at: u64,
    best_reward: Option<f64>,
}

impl Saves {
    /// `None` if the run only evaluates. What would fail at the end of a long run fails here.
    pub fn new(arguments: &Arguments, checkpoint: &Checkpoint) -> anyhow::Result<Option<Self>> {
        if arguments.timesteps == Some(0) {
            return Ok(None);
        }
        let output = arguments.output.clone().context("name the archive to write, as in `ckpt-resume old.zip new.zip`")?;
        let mut zipped = arguments.input.clone().into_os_string();
        zipped.push(".zip");
        let inputs = [&arguments.input, &zipped.into()].into_iter().chain(&arguments.vecnormalize).cloned().collect::<Vec<_>>();
        let options = inputs.iter().fold(WriteOptions::new(), WriteOptions::protect);
        let every = arguments.save_every.map(u64::from);
        let saves =
            Self { output, options: options.overwrite(true), every, saved_at: checkpoint.progress.num_timesteps, best_reward: None };

        let folder = saves.output.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let mut targets = vec![saves.output.clone()];
        if every.is_some() {
            let existing = folder.read_dir().into_iter().flatten().flatten();
            let steps =
                existing.filter_map(|entry| entry.file_name().to_str()?.strip_suffix("_steps.zip")?.rsplit_once('_')?.1.parse().ok());
            targets.extend(steps.filter(|&steps| steps > saves.saved_at).map(|steps| saves.numbered(steps)).chain([saves.sibling("best")]));
        }
        let trial = saves.options.clone().overwrite(arguments.force).dry_run(true);
        targets.iter().try_for_each(|target| trial.save(checkpoint, target).map(drop)).map_err(ckpt_resume::Error::from)?;
        std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).with_context(|| folder.display().to_string())?;
        Ok(Some(saves))
    }

    /// Saves after the first update at or past each multiple of the period, and counts the last update toward the best.
    pub fn record(&mut self, trainer: &Trainer, update: &Update) -> anyhow::Result<()> {
        let Some(every) = self.every else { return Ok(()) };
        let is_due = update.num_timesteps / every > self.saved_at / every;
        if !is_due && !trainer.is_finished() {
            return Ok(());
        }
        self.saved_at = update.num_timesteps;
        let checkpoint = trainer.checkpoint()?;
        if is_due {
            self.options.save(&checkpoint, self.numbered(update.num_timesteps))?;
        }
        if update.mean_reward > self.best_reward {
            self.options.save(&checkpoint, self.sibling("best"))?;
            self.best_reward = update.mean_reward;
        }
        Ok(())
    }

    pub fn last(&self, trainer: &Trainer) -> anyhow::Result<()> {
        self.options.save(&trainer.checkpoint()?, &self.output)?;
        tell(&format!("saved {} at step {}", self.output.display(), trainer.progress().num_timesteps));
        Ok(())
    }

    /// As SB3's `CheckpointCallback` names its files.
    fn numbered(&self, steps: u64) -> PathBuf {
        self.sibling(&format!("{steps}_steps"))
    }

    fn sibling(&self, suffix: &str) -> PathBuf {
        let is_zip = self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip"));
        let mut name = if is_zip { self.output.with_extension("") } else { self.output.clone() }.into_os_string();
        name.push(format!("_{suffix}.zip"));
        name.into()
    }
}
