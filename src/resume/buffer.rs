//! The replay buffer that a run starts with.

use std::path::{Path, PathBuf};

use super::options::ResumeOptions;
use crate::train::{Error, Listener, Result, Trainer};
use ckpt_core::error::ErrorKind;
use ckpt_core::model::{Checkpoint, ReplayBuffer, keys};
use ckpt_core::read::{Agent, ReadOptions};
use ckpt_core::sidecar::{Choice, Reason};
use ckpt_core::{Remedy, message};

/// `docs/benchmarks.md` has the measurements behind this number.
const DEFAULT_REFILL: u64 = 10_000;

pub(super) struct Start {
    pub saved: Option<(PathBuf, ReplayBuffer)>,
    refill: usize,
}

impl Start {
    pub fn find(
        agent: &mut Agent,
        read: &ReadOptions,
        options: &ResumeOptions,
        listener: &Listener,
    ) -> Result<Self> {
        let Agent {
            files, checkpoint, ..
        } = agent;
        if options.refill.is_some() && !checkpoint.algorithm.has_replay_buffer() {
            let why = "this agent is on-policy, so it has no replay buffer to refill";
            return Err(Error::invalid(why.to_owned()));
        }
        match &options.replay_buffer {
            Some(path) => files.replay_buffer = Choice::file(path, Reason::Given),
            None if options.without_replay_buffer => {
                files.replay_buffer = Choice::without_file(Reason::Declined)
            }
            None => files.find_replay_buffer(checkpoint, read),
        }
        let choice = &files.replay_buffer;
        for candidate in &choice.passed_over {
            listener.warn(message![
                format!("{candidate}. If it is the agent's, pass "),
                Remedy::ReplayBuffer(candidate.path.clone())
            ]);
        }
        let saved = match &choice.path {
            Some(path) => Some((
                path.clone(),
                read.for_replay_buffer().open_replay_buffer(path)?,
            )),
            None => None,
        };
        let is_lost = choice.reason == Reason::NotFound && checkpoint.algorithm.has_replay_buffer();
        let usual = if is_lost {
            default_refill(checkpoint)
        } else {
            0
        };
        Ok(Self {
            saved,
            refill: options.refill.unwrap_or(usual),
        })
    }

    /// The run itself has written the buffer beside `archive`, just before that.
    pub fn of_own_save(
        archive: &Path,
        checkpoint: &Checkpoint,
        read: &ReadOptions,
    ) -> Result<Self> {
        let path = ckpt_core::sidecar::buffer_path(archive);
        let with_advice = |error: ckpt_core::Error| match error.kind() {
            kind @ ErrorKind::Damaged => ckpt_core::Error::new(
                kind,
                format!("{error}. Move it away, and the run refills its buffer"),
            ),
            _ => error,
        };
        Ok(
            match (checkpoint.algorithm.has_replay_buffer(), path.is_file()) {
                (true, true) => Self {
                    saved: Some((
                        path.clone(),
                        read.for_replay_buffer()
                            .open_replay_buffer(&path)
                            .map_err(with_advice)?,
                    )),
                    refill: 0,
                },
                (true, false) => Self {
                    saved: None,
                    refill: default_refill(checkpoint),
                },
                (false, _) => Self {
                    saved: None,
                    refill: 0,
                },
            },
        )
    }

    pub fn load(&mut self, trainer: &mut Trainer, listener: &Listener) -> Result<()> {
        if let Some((path, buffer)) = self.saved.take() {
            trainer
                .set_replay_buffer(&buffer)
                .map_err(|error| error.within(&path))?;
            let transitions = buffer.transitions()?;
            let count = transitions.rows() * transitions.n_envs();
            listener.note(format!("read {count} transitions from {}", path.display()));
        }
        Ok(())
    }

    pub fn refill(&self, trainer: &mut Trainer, listener: &Listener) -> Result<()> {
        if self.refill == 0 {
            return Ok(());
        }
        listener.note(format!(
            "refilling the replay buffer with {} steps of the trained policy",
            self.refill
        ));
        trainer.refill(self.refill)
    }
}

/// Never more than the lost buffer held. An agent that has not learned yet continues its warm-up.
fn default_refill(checkpoint: &Checkpoint) -> usize {
    if checkpoint.progress.n_updates == 0 {
        return 0;
    }
    let capacity = checkpoint
        .attributes
        .setting(keys::BUFFER_SIZE)
        .unwrap_or(usize::MAX);
    capacity.min(DEFAULT_REFILL.min(checkpoint.progress.num_timesteps) as usize)
}
