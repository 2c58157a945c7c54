//! One run or one evaluation, and its summary.

use anyhow::Context;
use serde::Serialize;

use super::arguments::Arguments;
use super::watch::Watch;
use crate::cli::flags;
use crate::cli::program;
use crate::cli::program::tell;
use crate::resume::{ResumeOptions, Run};
use crate::train;
use crate::train::{Error, Listener, Score};
use ckpt_core::text::rounded;

#[derive(Default, Serialize)]
struct Summary {
    #[serde(skip_serializing_if = "Option::is_none")]
    steps_per_second: Option<f64>,
    num_timesteps: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    seed: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mean_reward: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    std_reward: Option<f64>,
}

pub fn run(arguments: &Arguments, options: &ResumeOptions) -> anyhow::Result<()> {
    let mut summary = Summary::default();
    let rewards = if arguments.only_evaluates() {
        Ok(evaluate(arguments, options, &mut summary)?)
    } else {
        resume(arguments, options, &mut summary)?
    };
    if let Some(score) = rewards.as_deref().ok().and_then(Score::of) {
        tell(&format!(
            "mean reward {} +/- {} over {} episodes",
            rounded(score.mean),
            rounded(score.std_dev),
            arguments.episodes()
        ));
        summary.mean_reward = Some(score.mean);
        summary.std_reward = Some(score.std_dev);
    }
    if arguments.json {
        program::say(&(serde_json::to_string(&summary)? + "\n"))?;
    }
    Ok(rewards.map(drop)?)
}

fn evaluate(
    arguments: &Arguments,
    options: &ResumeOptions,
    summary: &mut Summary,
) -> anyhow::Result<Vec<f64>> {
    let agent = arguments
        .read_options()?
        .open_agent(&arguments.input)
        .map_err(Error::from)?;
    let checkpoint = &agent.checkpoint;
    let mut envs = arguments.envs(checkpoint, &options.training)?;
    agent.statistics_note().iter().for_each(|note| tell(note));
    for warning in &agent.warnings {
        tell(&format!("warning: {}", flags::text(warning)));
    }
    let mut options = options.training.clone();
    options.listener = Listener::new(Watch::new().listener());
    summary.num_timesteps = checkpoint.progress.num_timesteps;
    train::evaluate(checkpoint, &mut envs, arguments.episodes(), &options)
        .with_context(|| arguments.input.display().to_string())
}

/// Trains, saves and evaluates. It saves even if the training fails, which is then the inner error.
fn resume(
    arguments: &Arguments,
    options: &ResumeOptions,
    summary: &mut Summary,
) -> anyhow::Result<train::Result<Vec<f64>>> {
    let output = arguments.output.as_ref().context(
        "name the archive to write, as in `ckpt-resume old.zip new.zip`; to evaluate, use ckpt-eval",
    )?;
    let mut watch = Watch::new();
    let judged_episodes = arguments
        .eval_episodes
        .filter(|_| options.save_every.is_some());
    let mut judges = None;
    let mut run = Run::start(
        &arguments.input,
        output,
        &arguments.read_options()?,
        options,
        |checkpoint| {
            let envs = arguments.envs(checkpoint, &options.training)?;
            judges = judged_episodes
                .map(|_| arguments.start(checkpoint, 1, &options.training))
                .transpose()?;
            anyhow::Ok(envs)
        },
        watch.listener(),
    )?;
    if let Some((envs, episodes)) = judges.zip(judged_episodes) {
        run.judge_by(envs, episodes)?;
    }
    watch.begin(&run)?;
    let outcome = train(&mut run, &mut watch);
    watch.finish();
    summary.seed = Some(run.trainer().seed());
    summary.steps_per_second = Some(run.steps_per_second());
    summary.num_timesteps = run.trainer().progress().num_timesteps;
    run.save().with_context(|| match &outcome {
        Ok(()) => "the result is not where it was asked for".to_owned(),
        Err(error) => format!("{error}, and the result is not where it was asked for"),
    })?;
    Ok(outcome.and_then(|()| match arguments.episodes() {
        0 => Ok(Vec::new()),
        episodes => run.into_trainer().evaluate(episodes),
    }))
}

fn train(run: &mut Run, watch: &mut Watch) -> train::Result<()> {
    while !run.trainer().is_finished() {
        let update = run.update()?;
        watch.record(&update, run.steps_per_second());
    }
    Ok(())
}
