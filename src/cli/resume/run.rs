//! One run, from its inputs to its summary.

use std::path::PathBuf;

use anyhow::{Context, bail};
use serde::Serialize;

use super::arguments::Arguments;
use super::inputs;
use super::saves::Saves;
use super::watch::{self, Watch, rounded, tell};
use crate::cli::program;
use crate::model::{Checkpoint, Progress, ReplayBuffer};
use crate::train::{self, Error, Options, Trainer};

#[derive(Default, Serialize)]
struct Summary {
    #[serde(skip_serializing_if = "Option::is_none")]
    steps_per_second: Option<f64>,
    num_timesteps: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    mean_reward: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    std_reward: Option<f64>,
}

pub fn run(arguments: &Arguments, options: &Options) -> anyhow::Result<()> {
    let checkpoint = inputs::checkpoint(arguments)?;
    let episodes = arguments.eval_episodes.map_or(0, usize::from);
    let mut summary = Summary {
        num_timesteps: checkpoint.progress.num_timesteps,
        ..Summary::default()
    };
    let rewards = if arguments.only_evaluates() {
        let mut envs = arguments.envs(&checkpoint, options)?;
        if let Some(warning) = envs.warning_for(&checkpoint) {
            tell(&format!("warning: {warning}"));
        }
        train::evaluate(&checkpoint, &mut envs, episodes, options)
            .with_context(|| arguments.input.display().to_string())
    } else {
        let (mut trainer, outcome) = resume(arguments, checkpoint, options, &mut summary)?;
        match outcome {
            Ok(()) if episodes > 0 => trainer.evaluate(episodes).map_err(Into::into),
            Ok(()) => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        }
    };
    if let Ok(rewards @ [_, ..]) = rewards.as_deref() {
        let count = rewards.len() as f64;
        let mean = rewards.iter().sum::<f64>() / count;
        let deviation = (rewards
            .iter()
            .map(|reward| (reward - mean).powi(2))
            .sum::<f64>()
            / count)
            .sqrt();
        tell(&format!(
            "mean reward {} +/- {} over {count} episodes",
            rounded(mean),
            rounded(deviation)
        ));
        summary.mean_reward = Some(mean);
        summary.std_reward = Some(deviation);
    }
    if arguments.json && (rewards.is_ok() || !arguments.only_evaluates()) {
        program::say(&(serde_json::to_string(&summary)? + "\n"))?;
    }
    rewards.map(drop)
}

fn check_steps_are_left(arguments: &Arguments, progress: Progress) -> anyhow::Result<()> {
    let Progress {
        num_timesteps,
        total_timesteps,
        ..
    } = progress;
    let input = arguments.input.display();
    match arguments.until {
        Some(step) if step <= num_timesteps => {
            bail!("{input}: --until is {step}, and the run is at step {num_timesteps} already")
        }
        None if arguments.timesteps.is_none() && num_timesteps as f64 >= total_timesteps => bail!(
            "{input}: the run is finished, at {num_timesteps} of {total_timesteps} steps; pass \
             --timesteps N to train N more, which moves the schedules, or --until STEP, which \
             holds them, or --timesteps 0 --eval-episodes N to evaluate"
        ),
        _ => Ok(()),
    }
}

/// Trains and saves. It saves even if the training fails, and returns that failure beside the
/// trainer.
fn resume(
    arguments: &Arguments,
    checkpoint: Checkpoint,
    options: &Options,
    summary: &mut Summary,
) -> anyhow::Result<(Trainer, train::Result<()>)> {
    let saved = checkpoint.progress;
    check_steps_are_left(arguments, saved)?;
    let buffer = inputs::replay_buffer(arguments, &checkpoint)?;
    let mut saves = Saves::new(
        arguments,
        &checkpoint,
        buffer.as_ref().map(|(path, _)| path.as_path()),
    )?;
    let schedules = checkpoint.schedules.clone();
    let envs = arguments.envs(&checkpoint, options)?;
    let count = envs.count();
    let mut trainer = Trainer::new(checkpoint, envs, options)
        .with_context(|| arguments.input.display().to_string())?;
    saves.check_buffer(&trainer)?;
    if let Some(timesteps) = arguments.timesteps {
        trainer.extend(timesteps);
    }
    if let Some(step) = arguments.until {
        trainer.stop_at(step);
    }
    fill_buffer(arguments, buffer, &mut trainer)?;

    let plural = if count == 1 { "" } else { "s" };
    tell(&format!(
        "resuming at step {} of {}, on {count} environment{plural}",
        saved.num_timesteps,
        trainer.last_step()
    ));
    watch::tell_schedules(&schedules, saved.remaining, &trainer)?;
    let mut watch = Watch::new(&trainer, arguments.tensorboard.as_deref())?;
    let outcome = train(&mut trainer, &mut watch, &mut saves);
    summary.steps_per_second = Some(watch.finish());
    summary.num_timesteps = trainer.progress().num_timesteps;
    saves.last(&trainer).with_context(|| match &outcome {
        Ok(()) => "the result is not where it was asked for".to_owned(),
        Err(error) => format!("{error}, and the result is not where it was asked for"),
    })?;
    Ok((trainer, outcome))
}

fn fill_buffer(
    arguments: &Arguments,
    buffer: Option<(PathBuf, ReplayBuffer)>,
    trainer: &mut Trainer,
) -> anyhow::Result<()> {
    if let Some((path, buffer)) = &buffer {
        trainer
            .set_replay_buffer(buffer)
            .with_context(|| path.display().to_string())?;
        let saved = buffer.transitions()?;
        tell(&format!(
            "read {} transitions from {}",
            saved.rows() * saved.n_envs(),
            path.display()
        ));
    }
    for warning in trainer.warnings() {
        tell(&format!("warning: {warning}"));
    }
    let has_learned = trainer.progress().n_updates > 0;
    match arguments.refill {
        Some(_) if trainer.replay_buffer()?.is_none() => {
            bail!("--refill is for an agent with a replay buffer, and this one is on-policy")
        }
        Some(transitions) => {
            tell(&format!(
                "refilling the replay buffer with {transitions} steps of the trained policy"
            ));
            trainer.refill(transitions)?;
        }
        None if buffer.is_none() && has_learned && trainer.replay_buffer()?.is_some() => tell(
            "warning: there is no replay buffer, so the first updates learn from a few steps and \
             the reward may dip; give one with --replay-buffer FILE. --refill 10000 first plays \
             some steps, which helps less",
        ),
        None => {}
    }
    Ok(())
}

fn train(trainer: &mut Trainer, watch: &mut Watch, saves: &mut Saves) -> Result<(), Error> {
    while !trainer.is_finished() {
        let update = trainer.update_before(saves.next_due())?;
        // Training is worth more than a chart or one periodic save, so it goes on.
        for result in [watch.record(&update), saves.record(trainer, &update)] {
            if let Err(error) = result {
                watch.warn(&program::describe(&error));
            }
        }
    }
    Ok(())
}
