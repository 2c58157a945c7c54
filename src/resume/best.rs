//! The best save of a run so far.

use std::path::PathBuf;

use crate::train::{self, Envs, Listener, Options, Score};
use ckpt_core::error::Result;
use ckpt_core::model::Checkpoint;
use ckpt_core::read::ReadOptions;
use ckpt_core::write::outputs;

pub(super) struct Best {
    pub path: PathBuf,
    /// The reward to beat. A resumed run starts with that of the file.
    pub reward: Option<f64>,
    /// Whether this run has written the file.
    pub is_ours: bool,
    /// Whether the file is another agent's, and goes with the archive that this run replaces.
    pub is_stale: bool,
    /// What the file held at the start, if that is this agent.
    saved: Option<Checkpoint>,
    /// Without one, the reward of training counts.
    judge: Option<Judge>,
}

/// Plays the same episodes with each save.
pub(super) struct Judge {
    pub envs: Envs,
    pub episodes: usize,
    pub options: Options,
}

impl Judge {
    fn reward(&mut self, checkpoint: &Checkpoint) -> train::Result<Option<f64>> {
        let rewards = train::evaluate(checkpoint, &mut self.envs, self.episodes, &self.options)?;
        Ok(Score::of(&rewards).map(|score| score.mean))
    }
}

impl Best {
    pub fn on_disk(path: PathBuf, input: &Checkpoint) -> Self {
        let saved = path
            .is_file()
            .then(|| ReadOptions::new().examine(&path).checkpoint)
            .flatten();
        let own = saved.filter(|saved| is_same_agent(saved, input));
        Self {
            reward: own.as_ref().and_then(Checkpoint::recent_reward),
            is_ours: false,
            is_stale: own.is_none() && path.is_file(),
            saved: own,
            judge: None,
            path,
        }
    }

    pub fn judge_by(&mut self, mut judge: Judge) -> train::Result<()> {
        self.reward = self
            .saved
            .take()
            .map(|saved| judge.reward(&saved))
            .transpose()?
            .flatten();
        self.judge = Some(judge);
        Ok(())
    }

    /// `in_training` is the mean reward of its last episodes.
    pub fn reward_of(
        &mut self,
        checkpoint: &Checkpoint,
        in_training: Option<f64>,
        listener: &Listener,
    ) -> train::Result<Option<f64>> {
        let Some(judge) = &mut self.judge else {
            return Ok(in_training);
        };
        let reward = judge.reward(checkpoint)?;
        let steps = checkpoint.progress.num_timesteps;
        reward.iter().for_each(|&reward| {
            listener.note(format!(
                "step {steps} scores {} over {} episodes",
                ckpt_core::text::rounded(reward),
                judge.episodes
            ))
        });
        Ok(reward)
    }

    pub fn retire_if_stale(&mut self, listener: &Listener) -> Result<()> {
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
