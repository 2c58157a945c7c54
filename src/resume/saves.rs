//! The files that a run writes: the result, numbered saves, and the best of them.

use std::path::{Path, PathBuf};

use super::best::{Best, Judge};
use super::options::ResumeOptions;
use super::{names, zoo};
use crate::train;
use crate::train::Listener;
use crate::train::{Trainer, Update};
use ckpt_core::error::{Error, ErrorKind, Result, Within};
use ckpt_core::fs::output::{folder_of, is_same_file, named_after};
use ckpt_core::lint::Rule;
use ckpt_core::model::Origin;
use ckpt_core::model::{Checkpoint, ReplayBuffer};
use ckpt_core::read::{Agent, ReadOptions};
use ckpt_core::sidecar;
use ckpt_core::write::{WriteOptions, outputs};
use ckpt_core::{Remedy, message};
use std::collections::VecDeque;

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
    continues: bool,
    keep: Option<usize>,
    /// The steps of this run's numbered saves, from the oldest on, as far as pruning needs them.
    own: VecDeque<u64>,
    /// Those of an archive that the result replaces.
    replaced_steps: Option<u64>,
    listener: Listener,
}

impl Saves {
    /// What would fail at the end of a long run fails here. `agent` is the input, and the run begins at the step `first`.
    pub fn new(
        input: &Path,
        agent: &Agent,
        first: u64,
        output: &Path,
        wanted: &ResumeOptions,
        listener: &Listener,
    ) -> Result<Self> {
        let checkpoint = &agent.checkpoint;
        outputs::check_suffix(input, output)?;
        let every = wanted.save_every.map(u64::from);
        let mut best = Best::on_disk(names::best(output), checkpoint);
        best.is_stale &=
            (wanted.overwrite || wanted.continues) && (every.is_some() || output.exists());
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
            force: wanted.overwrite || wanted.continues,
            every,
            saved_at: first,
            continues: wanted.continues,
            keep: wanted.keep.map(usize::from),
            own: VecDeque::new(),
            replaced_steps: (wanted.overwrite && !wanted.continues && output.is_file())
                .then(|| {
                    Some(
                        ReadOptions::new()
                            .examine(output)
                            .checkpoint?
                            .progress
                            .num_timesteps,
                    )
                })
                .flatten(),
            best,
            listener: listener.clone(),
        };

        let trial = saves.options.clone().overwrite(saves.force).dry_run(true);
        for target in saves.targets() {
            if !saves.force && target.is_file() && !is_same_file(&target, input) {
                let message = message![
                    "the file exists; pass ",
                    Remedy::Continue,
                    " to go on from this run's newest save, or ",
                    Remedy::Overwrite,
                    " to start again and replace it"
                ];
                return Err(Error::new(ErrorKind::Io, message).within(target.display()));
            }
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

    pub fn judge_by(&mut self, judge: Judge) -> train::Result<()> {
        self.best.judge_by(judge)
    }

    /// Finds the saves that earlier starts of this run have left.
    pub fn recall(&mut self, origin: &Origin, read: &ReadOptions) {
        let is_own = |steps: &u64| {
            let saved = read
                .for_own_save()
                .examine(names::numbered(&self.output, *steps))
                .checkpoint;
            saved.is_some_and(|saved| saved.origin.as_ref() == Some(origin))
        };
        let wanted = if self.keep.is_some() {
            usize::MAX
        } else {
            2 * usize::from(self.continues)
        };
        let newest = names::numbered_steps(&self.output)
            .into_iter()
            .rev()
            .filter(|&steps| steps <= self.saved_at)
            .take(wanted);
        self.own = Vec::from_iter(newest.filter(is_own))
            .into_iter()
            .rev()
            .collect();
    }

    /// The save at `steps` is whole, so older ones can go. A run that may be continued needs only its newest buffer.
    fn prune(&mut self, steps: u64) -> Result<()> {
        let remove = |path: PathBuf| match std::fs::remove_file(&path) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(error).within(path.display())
            }
            _ => Ok(()),
        };
        let buffer = |steps| sidecar::buffer_path(&names::numbered(&self.output, steps));
        if self.continues && !self.with_buffers && buffer(steps).is_file() {
            self.own
                .iter()
                .rev()
                .take(2)
                .try_for_each(|&older| remove(buffer(older)))?;
        }
        self.own.push_back(steps);
        while self.own.len() > self.keep.unwrap_or(usize::MAX) {
            let path = names::numbered(&self.output, self.own.pop_front().unwrap_or(steps));
            // The archive goes last, so that a later start still finds what is left of it.
            [
                sidecar::buffer_path(&path),
                named_after(&path, ".vecnormalize.pkl"),
                path,
            ]
            .into_iter()
            .try_for_each(remove)?;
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
            let later = names::numbered_steps(&self.output)
                .into_iter()
                .filter(|&steps| steps > self.saved_at);
            targets.extend(later.map(|steps| names::numbered(&self.output, steps)));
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
        let mut agent = Saved::of(trainer, self.with_buffers || self.continues && is_due)?;
        let buffer = agent.buffer.take();
        // The best comes first, so that a run which is killed between the two does not go on past it.
        let judged = self.keep_if_best(
            &Saved {
                checkpoint: agent.checkpoint.clone(),
                buffer: buffer.clone().filter(|_| self.with_buffers),
            },
            update,
        );
        if is_due {
            agent.buffer = buffer;
            let path = names::numbered(&self.output, update.num_timesteps);
            if self.save_or_step_aside(&agent, &path, self.force)? == path {
                self.prune(update.num_timesteps)?;
            }
        }
        judged
    }

    fn keep_if_best(&mut self, agent: &Saved, update: &Update) -> train::Result<()> {
        let reward = self
            .best
            .reward_of(&agent.checkpoint, update.mean_reward, &self.listener)?;
        if reward > self.best.reward {
            self.best.retire_if_stale(&self.listener)?;
            self.best.path =
                self.save_or_step_aside(agent, &self.best.path, self.force || self.best.is_ours)?;
            (self.best.reward, self.best.is_ours) = (reward, true);
        }
        Ok(())
    }

    /// If the output cannot be written, the training is saved in another place, and the error names
    /// that.
    pub fn last(&mut self, trainer: &Trainer) -> train::Result<()> {
        let agent = Saved::of(trainer, true)?;
        let steps = trainer.progress().num_timesteps;
        let saved = self
            .spare_further_output(steps)
            .and_then(|()| self.save(&agent, &self.output, self.force));
        let Err(error) = saved else {
            if let Err(error) = zoo::complete_run(&agent.checkpoint, &self.output) {
                self.listener.warn(error.message().clone());
            }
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

    fn spare_further_output(&mut self, steps: u64) -> Result<()> {
        if let Some(further) = self
            .replaced_steps
            .filter(|&further| further > steps && self.output.is_file())
        {
            let backup = outputs::set_aside(&self.output)?;
            self.listener.warn(format!(
                "{} had come to step {further}, and is now {}",
                self.output.display(),
                backup.display()
            ));
        }
        self.replaced_steps = None;
        Ok(())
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
            self.replaced_steps.is_none()
                && self.save_without_buffer(agent, &self.output, self.force),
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
