//! The files that a run writes: the result, numbered saves, and the best of them.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::arguments::Arguments;
use super::watch::tell;
use crate::api::{ReadOptions, WriteOptions, beside};
use crate::base::Result;
use crate::base::output::{folder_of, named_after};
use crate::cli::files;
use crate::lint::Rule;
use crate::model::{Checkpoint, ReplayBuffer, Value, keys};
use crate::train::{self, Trainer, Update};

/// What goes into one archive and the files beside it.
struct Agent {
    checkpoint: Checkpoint,
    buffer: Option<ReplayBuffer>,
}

pub struct Saves {
    output: PathBuf,
    options: WriteOptions,
    force: bool,
    every: Option<u64>,
    /// Whether the periodic saves get a replay buffer.
    with_buffers: bool,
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
    /// What would fail at the end of a long run fails here. `buffer` is the replay buffer that the
    /// run reads.
    pub fn new(
        arguments: &Arguments,
        checkpoint: &Checkpoint,
        buffer: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let output = arguments
            .output
            .clone()
            .context("name the archive to write, as in `ckpt-resume old.zip new.zip`")?;
        files::check_suffix(&arguments.input, &output)?;
        let every = arguments.save_every.map(u64::from);
        let mut best = Best::on_disk(named_after(&output, "_best.zip"), checkpoint);
        best.is_stale &= arguments.force && (every.is_some() || output.exists());
        if same_file::is_same_file(&best.path, &arguments.input).unwrap_or(false) {
            if every.is_some() {
                bail!(
                    "--save-every would replace {}, which is the input; name another output, or copy the input first",
                    best.path.display()
                );
            }
            best.is_stale = false;
        }
        let mut options =
            WriteOptions::new().made_from(&arguments.input, &arguments.read_options()?);
        if let Some(buffer) = buffer {
            options = options.protect(buffer);
        }
        let saves = Self {
            options,
            with_buffers: arguments.save_buffers,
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
            trial.save(checkpoint, target).map_err(train::Error::from)?;
        }
        let folder = folder_of(&saves.output);
        std::fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempfile_in(folder))
            .with_context(|| folder.display().to_string())?;
        if let (Some(reward), Some(_)) = (saves.best.reward, every) {
            tell(&format!(
                "{} stays unless its mean reward of {reward:.4} is beaten",
                saves.best.path.display()
            ));
        }
        Ok(saves)
    }

    /// The same for the result's replay buffer.
    pub fn check_buffer(&self, trainer: &Trainer) -> train::Result<()> {
        if let Some(buffer) = trainer.replay_buffer()? {
            let trial = self.options.clone().overwrite(self.force).dry_run(true);
            trial.save_replay_buffer(&buffer, beside::own_buffer(&self.output))?;
        }
        Ok(())
    }

    /// The step of the next periodic save.
    pub fn next_due(&self) -> u64 {
        self.every.map_or(u64::MAX, |every| {
            (self.saved_at / every + 1).saturating_mul(every)
        })
    }

    /// The result, and those of the other files that may be in the way.
    fn targets(&self) -> Vec<PathBuf> {
        let mut targets = vec![self.output.clone()];
        if self.every.is_some() {
            for entry in folder_of(&self.output)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
            {
                match steps_in(&entry.file_name().to_string_lossy()) {
                    Some(steps) if steps > self.saved_at => targets.push(self.numbered(steps)),
                    _ => {}
                }
            }
            targets.push(self.best.path.clone());
        }
        targets
    }

    /// Saves after the first update at or past each multiple of the period, and counts the last
    /// update toward the best.
    pub fn record(&mut self, trainer: &Trainer, update: &Update) -> anyhow::Result<()> {
        let Some(every) = self.every else {
            return Ok(());
        };
        let is_due = update.num_timesteps / every > self.saved_at / every;
        if !is_due && !trainer.is_finished() {
            return Ok(());
        }
        self.saved_at = update.num_timesteps;
        let agent = Agent::of(trainer, self.with_buffers)?;
        if is_due {
            self.save_or_step_aside(&agent, &self.numbered(update.num_timesteps), self.force)?;
        }
        if update.mean_reward > self.best.reward {
            self.best.retire_if_stale()?;
            self.best.path =
                self.save_or_step_aside(&agent, &self.best.path, self.force || self.best.is_ours)?;
            self.best.reward = update.mean_reward;
            self.best.is_ours = true;
        }
        Ok(())
    }

    /// If the output cannot be written, the training is saved in another place, and the error names
    /// that.
    pub fn last(&mut self, trainer: &Trainer) -> anyhow::Result<()> {
        let agent = Agent::of(trainer, true)?;
        let steps = trainer.progress().num_timesteps;
        let Err(error) = self.save(&agent, &self.output, self.force) else {
            tell(&format!("saved {} at step {steps}", self.output.display()));
            return self.best.retire_if_stale();
        };
        let name = self.output.file_name().unwrap_or_default();
        for place in [
            self.output.clone(),
            name.into(),
            std::env::temp_dir().join(name),
        ] {
            if let Ok(other) = self.save_under_free_name(&agent, &place) {
                bail!(
                    "{error}. Step {steps} is saved as {} instead",
                    other.display()
                );
            }
        }
        bail!("{error}. It could not be saved in the working folder or the temporary folder either")
    }

    fn save(&self, agent: &Agent, path: &Path, overwrite: bool) -> Result<()> {
        let findings = files::save(
            &self
                .options
                .clone()
                .overwrite(overwrite)
                .replay_buffer(agent.buffer.clone()),
            &agent.checkpoint,
            path,
        )?;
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
        agent: &Agent,
        path: &Path,
        overwrite: bool,
    ) -> anyhow::Result<PathBuf> {
        match self.save(agent, path, overwrite) {
            Ok(()) => Ok(path.to_owned()),
            Err(_) if !overwrite && path.exists() => {
                let other = self.save_under_free_name(agent, path)?;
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
    fn save_under_free_name(&self, agent: &Agent, wanted: &Path) -> Result<PathBuf> {
        let mut number = 0;
        loop {
            number += 1;
            let path = named_after(wanted, &format!(".{number}.zip"));
            match self.save(agent, &path, false) {
                Err(_) if path.symlink_metadata().is_ok() => {}
                result => return result.map(|()| path),
            }
        }
    }

    /// As SB3's `CheckpointCallback` names its files.
    fn numbered(&self, steps: u64) -> PathBuf {
        named_after(&self.output, &format!("_{steps}_steps.zip"))
    }
}

fn steps_in(name: &str) -> Option<u64> {
    let (_, steps) = name.strip_suffix("_steps.zip")?.rsplit_once('_')?;
    steps.parse().ok()
}

impl Agent {
    fn of(trainer: &Trainer, with_buffer: bool) -> train::Result<Self> {
        Ok(Self {
            checkpoint: trainer.checkpoint()?,
            buffer: if with_buffer {
                trainer.replay_buffer()?
            } else {
                None
            },
        })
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
        .get(keys::EP_INFO_BUFFER.name)
        .and_then(Value::as_items)
        .filter(|episodes| !episodes.is_empty())?;
    let total: Option<f64> = episodes
        .iter()
        .map(|episode| episode.get("r")?.as_f64())
        .sum();
    Some(total? / episodes.len() as f64)
}
