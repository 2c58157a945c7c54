//! The replay buffer that a run starts with.

use std::path::{Path, PathBuf};

use super::notice::Listener;
use super::options::ResumeOptions;
use crate::api::ReadOptions;
use crate::api::beside::buffers_beside;
use crate::base::text::shell_path;
use crate::model::{Checkpoint, ReplayBuffer};
use crate::train::{Error, Result, Trainer};

pub(super) struct Saved {
    pub path: PathBuf,
    buffer: ReplayBuffer,
}

/// The one that was named, or else the one beside the checkpoint.
pub(super) fn find(
    input: &Path,
    checkpoint: &Checkpoint,
    read: &ReadOptions,
    options: &ResumeOptions,
) -> Result<Option<Saved>> {
    let mut paths = Vec::from_iter(options.replay_buffer.clone());
    if paths.is_empty() && !options.without_replay_buffer {
        paths = buffers_beside(input, checkpoint);
    }
    match &paths[..] {
        [] => Ok(None),
        [path] => Ok(Some(Saved {
            path: path.clone(),
            buffer: read.for_side_file().open_replay_buffer(path)?,
        })),
        [first, second, ..] => Err(Error::Invalid(format!(
            "several replay buffers lie beside {}; choose one, as with --replay-buffer {} or --replay-buffer {}",
            input.display(),
            shell_path(first),
            shell_path(second)
        ))),
    }
}

pub(super) fn fill(
    trainer: &mut Trainer,
    saved: Option<Saved>,
    refill: Option<usize>,
    listener: &Listener,
) -> Result<()> {
    if let Some(Saved { path, buffer }) = &saved {
        trainer
            .set_replay_buffer(buffer)
            .map_err(|error| error.within(path))?;
        let transitions = buffer.transitions()?;
        listener.note(format!(
            "read {} transitions from {}",
            transitions.rows() * transitions.n_envs(),
            path.display()
        ));
    }
    for warning in trainer.warnings() {
        listener.warn(warning);
    }
    let has_learned = trainer.progress().n_updates > 0;
    let is_off_policy = trainer.replay_buffer()?.is_some();
    match refill {
        Some(_) if !is_off_policy => {
            let why = "--refill is for an agent with a replay buffer, and this one is on-policy";
            return Err(Error::Invalid(why.to_owned()));
        }
        Some(transitions) => {
            listener.note(format!(
                "refilling the replay buffer with {transitions} steps of the trained policy"
            ));
            trainer.refill(transitions)?;
        }
        None if saved.is_none() && has_learned && is_off_policy => listener.warn(
            "there is no replay buffer, so the first updates learn from a few steps and the \
             reward may dip; give one with --replay-buffer FILE. --refill 10000 first plays some \
             steps, which helps less",
        ),
        None => {}
    }
    Ok(())
}
