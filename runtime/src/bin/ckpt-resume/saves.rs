//! The files that a run writes: the result, numbered saves, and the best of them.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use ckpt_migrate::cli::files;
use ckpt_migrate::{Checkpoint, ReadOptions, Rule, Value, WriteOptions};
use ckpt_resume::{Trainer, Update};

use crate::arguments::Arguments;
use crate::watch::tell;

pub struct Saves {
    output: PathBuf,
    options: WriteOptions,
    force: bool,
    every: Option<u64>,
    /// The step count at the last periodic save, or at the start.
    saved_at: u64,
    best: Best,
}

struct Best {
    path: PathBuf,
    /// The reward to beat. A run that goes on starts with that of the file.
    reward: Option<f64>,
    /// Whether this run has written the file.
    is_ours: bool,
    /// Whether the file is another agent's, and goes with the archive that this run replaces.
    is_stale: bool,
}

impl Saves {
    /// `None` if the run only evaluates. What would fail at the end of a long run fails here.
    pub fn new(arguments: &Arguments, checkpoint: &Checkpoint) -> anyhow::Result<Option<Self>> {
        if arguments.timesteps == Some(0) {
            return Ok(None);
        }
        let output = arguments
            .output
            .clone()
            .context("name the archive to write, as in `ckpt-resume old.zip new.zip`")?;
        files::check_suffix(&arguments.input, &output)?;
        let every = arguments.save_every.map(u64::from);
        let mut best = Best::on_disk(files::named_after(&output, "_best.zip"), checkpoint);
        best.is_stale &= arguments.force && (every.is_some() || output.exists());
        let saves = Self {
            options: files::made_from(&arguments.input, &arguments.read_options()?),
            output,
            force: arguments.force,
            every,
            saved_at: checkpoint.progress.num_timesteps,
            best,
        };

        let trial = saves
            .options
            .clone()
            .overwrite(arguments.force)
            .dry_run(true);
        for target in saves.targets() {
            trial
                .save(checkpoint, target)
                .map_err(ckpt_resume::Error::from)?;
        }
        let folder = files::folder_of(&saves.output);
        std::fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempfile_in(folder))
            .with_context(|| folder.display().to_string())?;
        if let (Some(reward), Some(_)) = (saves.best.reward, every) {
            tell(&format!(
                "{} stays unless its mean reward of {reward:.4} is beaten",
                saves.best.path.display()
            ));
        }
        Ok(Some(saves))
    }

    /// The result, and those of the other files that may be in the way.
    fn targets(&self) -> Vec<PathBuf> {
        let mut targets = vec![self.output.clone()];
        if self.every.is_some() {
            let existing = files::folder_of(&self.output)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten();
            let steps = existing.filter_map(|entry| {
                entry
                    .file_name()
                    .to_str()?
                    .strip_suffix("_steps.zip")?
                    .rsplit_once('_')?
                    .1
                    .parse()
                    .ok()
            });
            targets.extend(
                steps
                    .filter(|&steps| steps > self.saved_at)
                    .map(|steps| self.numbered(steps)),
            );
            targets.push(self.best.path.clone());
        }
        targets
    }

    /// Saves after the first update at or past each multiple of the period, and counts the last update toward the best.
    pub fn record(&mut self, trainer: &Trainer, update: &Update) -> anyhow::Result<()> {
        let Some(every) = self.every else {
            return Ok(());
        };
        let is_due = update.num_timesteps / every > self.saved_at / every;
        if !is_due && !trainer.is_finished() {
            return Ok(());
        }
        self.saved_at = update.num_timesteps;
        let checkpoint = trainer.checkpoint()?;
        if is_due {
            self.save_or_step_aside(
                &checkpoint,
                &self.numbered(update.num_timesteps),
                self.force,
            )?;
        }
        if update.mean_reward > self.best.reward {
            self.best.retire_if_stale()?;
            self.best.path = self.save_or_step_aside(
                &checkpoint,
                &self.best.path,
                self.force || self.best.is_ours,
            )?;
            self.best.reward = update.mean_reward;
            self.best.is_ours = true;
        }
        Ok(())
    }

    /// If the output cannot be written, the training is saved in another place, and the error names that.
    pub fn last(&mut self, trainer: &Trainer) -> anyhow::Result<()> {
        let checkpoint = trainer.checkpoint()?;
        let steps = trainer.progress().num_timesteps;
        let Err(error) = self.save(&checkpoint, &self.output, self.force) else {
            tell(&format!("saved {} at step {steps}", self.output.display()));
            return self.best.retire_if_stale();
        };
        let name = self.output.file_name().unwrap_or_default();
        for place in [
            self.output.clone(),
            name.into(),
            std::env::temp_dir().join(name),
        ] {
            if let Ok(other) = self.save_under_free_name(&checkpoint, &place) {
                bail!(
                    "{error}. Step {steps} is saved as {} instead",
                    other.display()
                );
            }
        }
        bail!("{error}. It could not be saved in the working folder or the temporary folder either")
    }

    fn save(
        &self,
        checkpoint: &Checkpoint,
        path: &Path,
        overwrite: bool,
    ) -> ckpt_migrate::Result<()> {
        let findings = files::save(&self.options.clone().overwrite(overwrite), checkpoint, path)?;
        for finding in findings
            .iter()
            .filter(|finding| finding.rule == Rule::SideFile)
        {
            tell(&format!("warning: {} {}", finding.key, finding.message));
        }
        Ok(())
    }

    /// Another run may have taken the name since this one began.
    fn save_or_step_aside(
        &self,
        checkpoint: &Checkpoint,
        path: &Path,
        overwrite: bool,
    ) -> anyhow::Result<PathBuf> {
        match self.save(checkpoint, path, overwrite) {
            Ok(()) => Ok(path.to_owned()),
            Err(_) if !overwrite && path.exists() => {
                let other = self.save_under_free_name(checkpoint, path)?;
                tell(&format!(
                    "warning: another run has written {}, so this one's is {}",
                    path.display(),
                    other.display()
                ));
                Ok(other)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// As `NAME.1.zip`, or with the next number that is free.
    fn save_under_free_name(
        &self,
        checkpoint: &Checkpoint,
        wanted: &Path,
    ) -> ckpt_migrate::Result<PathBuf> {
        let mut number = 0;
        loop {
            number += 1;
            let path = files::named_after(wanted, &format!(".{number}.zip"));
            match self.save(checkpoint, &path, false) {
                Err(_) if path.symlink_metadata().is_ok() => {}
                result => return result.map(|()| path),
            }
        }
    }

    /// As SB3's `CheckpointCallback` names its files.
    fn numbered(&self, steps: u64) -> PathBuf {
        files::named_after(&self.output, &format!("_{steps}_steps.zip"))
    }
}

impl Best {
    fn on_disk(path: PathBuf, input: &Checkpoint) -> Self {
        let saved = if path.is_file() {
            ReadOptions::new().examine(&path).checkpoint
        } else {
            None
        };
        let own = saved.filter(|saved| is_same_agent(saved, input));
        Self {
            reward: own.as_ref().and_then(mean_reward),
            is_ours: false,
            is_stale: own.is_none() && path.is_file(),
            path,
        }
    }

    fn retire_if_stale(&mut self) -> anyhow::Result<()> {
        if std::mem::take(&mut self.is_stale) {
            let backup = files::set_aside(&self.path)?;
            tell(&format!(
                "warning: {} was another agent's, and is now {}",
                self.path.display(),
                backup.display()
            ));
        }
        Ok(())
    }
}

/// SB3 notes when `learn` began, and resuming here leaves that as it is.
fn is_same_agent(a: &Checkpoint, b: &Checkpoint) -> bool {
    a.attributes.get("start_time") == b.attributes.get("start_time")
        && a.action_space == b.action_space
        && a.network().ok() == b.network().ok()
}

fn mean_reward(checkpoint: &Checkpoint) -> Option<f64> {
    let episodes = checkpoint
        .attributes
        .get("ep_info_buffer")
        .and_then(Value::as_items)
        .filter(|episodes| !episodes.is_empty())?;
    let total: Option<f64> = episodes
        .iter()
        .map(|episode| episode.get("r")?.as_f64())
        .sum();
    Some(total? / episodes.len() as f64)
}
