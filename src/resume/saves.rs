//! The files that a run writes: the result, numbered saves, and the best of them.

use std::path::{Path, PathBuf};

use super::options::ResumeOptions;
use crate::train;
use crate::train::Listener;
use crate::train::{Trainer, Update};
use ckpt_core::error::{Error, ErrorKind, Result, Within};
use ckpt_core::fs::output::{folder_of, is_same_file, named_after};
use ckpt_core::lint::Rule;
use ckpt_core::model::{Checkpoint, ReplayBuffer};
use ckpt_core::read::{Agent, ReadOptions};
use ckpt_core::sidecar;
use ckpt_core::write::{WriteOptions, outputs};

/// What goes into one archive and its sidecar files.
struct Saved {
    checkpoint: Checkpoint,
    buffer: Option<ReplayBuffer>,
}

pub(super) struct Saves {
    output: PathBuf,
    options: WriteOptions,
    force: bool,
    every: Option<u64>,
    /// Whether the periodic saves get a replay buffer.
    with_buffers: bool,
    /// The step count at the last periodic save, or at the start.
    saved_at: u64,
    best: Best,
    listener: Listener,
}

struct Best {
    path: PathBuf,
    /// The reward to beat. A resumed run starts with that of the file.
    reward: Option<f64>,
    /// Whether this run has written the file.
    is_ours: bool,
    /// Whether the file is another agent's, and goes with the archive that this run replaces.
    is_stale: bool,
}

impl Saves {
    /// What would fail at the end of a long run fails here.
    pub fn new(
        input: &Path,
        agent: &Agent,
        output: &Path,
        wanted: &ResumeOptions,
        listener: &Listener,
    ) -> Result<Self> {
        let checkpoint = &agent.checkpoint;
        outputs::check_suffix(input, output)?;
        let every = wanted.save_every.map(u64::from);
        let mut best = Best::on_disk(named_after(output, "_best.zip"), checkpoint);
        best.is_stale &= wanted.overwrite && (every.is_some() || output.exists());
        if is_same_file(&best.path, input) {
            if every.is_some() {
                return Err(Error::invalid(format!(
                    "a periodic save would replace {}, which is the input; name another output, or copy the input first",
                    best.path.display()
                )));
            }
            best.is_stale = false;
        }
        let mut options =
            WriteOptions::new().made_from(input, agent.files.statistics.path.as_deref());
        if let Some(buffer) = &agent.files.replay_buffer.path {
            options = options.protect(buffer);
        }
        let saves = Self {
            options,
            with_buffers: wanted.save_buffers,
            output: output.to_owned(),
            force: wanted.overwrite,
            every,
            saved_at: checkpoint.progress.num_timesteps,
            best,
            listener: listener.clone(),
        };

        let trial = saves.options.clone().overwrite(saves.force).dry_run(true);
        for target in saves.targets() {
            trial.save(checkpoint, target)?;
        }
        let folder = folder_of(output);
        std::fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempfile_in(folder))
            .within(folder.display())?;
        if let (Some(reward), Some(_)) = (saves.best.reward, every) {
            listener.note(format!(
                "{} stays unless its mean reward of {reward:.4} is beaten",
                saves.best.path.display()
            ));
        }
        Ok(saves)
    }

    /// The same for the result's replay buffer, and for statistics that came with the environment.
    pub fn check_sidecars(&self, trainer: &Trainer) -> train::Result<()> {
        let trial = self.options.clone().overwrite(self.force).dry_run(true);
        if trainer.statistics_note().is_some() {
            trial.save(&trainer.checkpoint()?, &self.output)?;
        }
        if let Some(buffer) = trainer.replay_buffer()? {
            trial.save_replay_buffer(&buffer, sidecar::buffer_path(&self.output))?;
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
    pub fn record(&mut self, trainer: &Trainer, update: &Update) -> train::Result<()> {
        let Some(every) = self.every else {
            return Ok(());
        };
        let is_due = update.num_timesteps / every > self.saved_at / every;
        if !is_due && !trainer.is_finished() {
            return Ok(());
        }
        self.saved_at = update.num_timesteps;
        let agent = Saved::of(trainer, self.with_buffers)?;
        if is_due {
            self.save_or_step_aside(&agent, &self.numbered(update.num_timesteps), self.force)?;
        }
        if update.mean_reward > self.best.reward {
            self.best.retire_if_stale(&self.listener)?;
            self.best.path =
                self.save_or_step_aside(&agent, &self.best.path, self.force || self.best.is_ours)?;
            self.best.reward = update.mean_reward;
            self.best.is_ours = true;
        }
        Ok(())
    }

    /// If the output cannot be written, the training is saved in another place, and the error names
    /// that.
    pub fn last(&mut self, trainer: &Trainer) -> train::Result<()> {
        let agent = Saved::of(trainer, true)?;
        let steps = trainer.progress().num_timesteps;
        let Err(error) = self.save(&agent, &self.output, self.force) else {
            self.listener
                .note(format!("saved {} at step {steps}", self.output.display()));
            return Ok(self.best.retire_if_stale(&self.listener)?);
        };
        let fate = self.rescue(&agent).map_or_else(
            || {
                "It could not be saved in the working folder or the temporary folder either"
                    .to_owned()
            },
            |place| format!("Step {steps} is saved {place}"),
        );
        Err(Error::new(ErrorKind::Io, format!("{error}. {fate}")).into())
    }

    /// Saves as much as any place has room for, and says where.
    fn rescue(&self, agent: &Saved) -> Option<String> {
        let name = self.output.file_name().unwrap_or_default();
        let places = [
            self.output.clone(),
            name.into(),
            std::env::temp_dir().join(name),
        ];
        let elsewhere = |agent| {
            places
                .iter()
                .find_map(|place| self.save_under_free_name(agent, place).ok())
        };
        if let (Some(buffer), true) = (
            &agent.buffer,
            self.save_without_buffer(agent, &self.output, self.force),
        ) {
            let mut spare = places[1..].iter().map(|place| sidecar::buffer_path(place));
            let spare = spare.find(|path| self.options.save_replay_buffer(buffer, path).is_ok());
            return Some(match spare {
                Some(path) => format!(
                    "as {}, and its replay buffer as {}",
                    self.output.display(),
                    path.display()
                ),
                None => format!("as {}, without its replay buffer", self.output.display()),
            });
        }
        if let Some(other) = elsewhere(agent) {
            return Some(format!("as {} instead", other.display()));
        }
        let alone = agent.without_buffer()?;
        Some(format!(
            "as {} instead, without its replay buffer",
            elsewhere(&alone)?.display()
        ))
    }

    /// For a disk that has room for the archive alone. Another run's buffer must not end up beside it.
    fn save_without_buffer(&self, agent: &Saved, path: &Path, overwrite: bool) -> bool {
        let is_clear = overwrite || !sidecar::buffer_path(path).exists();
        is_clear
            && agent
                .without_buffer()
                .is_some_and(|alone| self.save(&alone, path, overwrite).is_ok())
    }

    fn save(&self, agent: &Saved, path: &Path, overwrite: bool) -> Result<()> {
        let findings = outputs::save(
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
            .filter(|finding| finding.rule == Rule::Sidecar)
        {
            self.listener
                .warn(format!("{} {}", finding.key, finding.message));
        }
        Ok(())
    }

    /// Another run may have taken the name since this one began.
    fn save_or_step_aside(&self, agent: &Saved, path: &Path, overwrite: bool) -> Result<PathBuf> {
        match self.save(agent, path, overwrite) {
            Ok(()) => Ok(path.to_owned()),
            Err(_) if !overwrite && path.exists() => {
                let other = self.save_under_free_name(agent, path)?;
                self.listener.warn(format!(
                    "another run has written {}, so this one's is {}",
                    path.display(),
                    other.display()
                ));
                Ok(other)
            }
            Err(error) if self.save_without_buffer(agent, path, overwrite) => {
                self.listener.warn(format!(
                    "{error}. {} is saved without its replay buffer",
                    path.display()
                ));
                Ok(path.to_owned())
            }
            Err(error) => Err(error),
        }
    }

    /// As `NAME.1.zip`, or with the next number that is free.
    fn save_under_free_name(&self, agent: &Saved, wanted: &Path) -> Result<PathBuf> {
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

impl Saved {
    /// `None` if it has none anyway.
    fn without_buffer(&self) -> Option<Self> {
        self.buffer.as_ref().map(|_| Self {
            checkpoint: self.checkpoint.clone(),
            buffer: None,
        })
    }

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
            reward: own.as_ref().and_then(Checkpoint::recent_reward),
            is_ours: false,
            is_stale: own.is_none() && path.is_file(),
            path,
        }
    }

    fn retire_if_stale(&mut self, listener: &Listener) -> Result<()> {
        if std::mem::take(&mut self.is_stale) {
            let backup = outputs::set_aside(&self.path)?;
            listener.warn(format!(
                "{} was another agent's, and is now {}",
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
