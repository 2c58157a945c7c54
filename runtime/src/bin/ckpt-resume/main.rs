//! `ckpt-resume`: arguments in, words out.

mod arguments;
mod saves;
mod tensorboard;
mod watch;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, bail};
use ckpt_migrate::{Checkpoint, ErrorKind, Finding, Outcome, Progress, Rule, Value};
use ckpt_resume::{Error, Options, Trainer};
use clap::Parser;
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use arguments::Arguments;
use saves::Saves;
use watch::{Watch, tell};

const REFUSED: u8 = 1;
const FAILED: u8 = 2;
/// A shell reports a signal as this plus its number.
const SIGNALLED: u8 = 128;

fn main() -> ExitCode {
    let signal = Arc::new(AtomicUsize::new(0));
    let Err(error) = run(&Arguments::parse(), &signal) else { return ExitCode::SUCCESS };
    tell(&format!("error: {error:#}"));
    ExitCode::from(match error.downcast_ref() {
        Some(Error::Stopped) => SIGNALLED + signal.load(Ordering::Relaxed) as u8,
        Some(Error::Unsupported(_)) => REFUSED,
        Some(Error::Checkpoint(error)) if error.kind() == ErrorKind::Refused => REFUSED,
        _ => FAILED,
    })
}

fn run(arguments: &Arguments, signal: &Arc<AtomicUsize>) -> anyhow::Result<()> {
    let checkpoint = read(arguments)?;
    let Progress { num_timesteps, total_timesteps, .. } = checkpoint.progress;
    if arguments.timesteps.is_none() && num_timesteps as f64 >= total_timesteps {
        let advice = "pass --timesteps N to train N more, or --timesteps 0 --eval-episodes N to evaluate";
        bail!("{}: the run is finished, at {num_timesteps} of {total_timesteps} steps; {advice}", arguments.input.display());
    }
    let mut saves = Saves::new(arguments, &checkpoint)?;
    let (options, schedules, before) = (arguments.options(), checkpoint.schedules.clone(), checkpoint.progress.remaining);
    let envs = arguments.envs(&checkpoint)?;
    let count = envs.count();
    let mut trainer = Trainer::new(checkpoint, envs, &options).with_context(|| arguments.input.display().to_string())?;
    trainer.warnings().iter().for_each(|warning| tell(&format!("warning: {warning}")));

    let mut summary = json!({});
    let mut result = Ok(());
    if let Some(saves) = &mut saves {
        arguments.timesteps.into_iter().for_each(|timesteps| trainer.extend(timesteps));
        let total = trainer.progress().total_timesteps;
        tell(&format!("resuming at step {num_timesteps} of {total}, on {count} environment{}", if count == 1 { "" } else { "s" }));
        watch::tell_schedules(&schedules, before, 1.0 - num_timesteps as f64 / total)?;
        let mut watch = Watch::new(trainer.progress(), arguments.tensorboard.as_deref())?;
        catch_signals(&options, signal)?;
        result = train(&mut trainer, &mut watch, saves);
        summary["steps_per_second"] = watch.finish().into();
        let why = result.as_ref().err().map_or_else(String::new, |error| format!("{error}, and "));
        saves.last(&trainer).with_context(|| format!("{why}the result could not be saved"))?;
    }
    summary["num_timesteps"] = trainer.progress().num_timesteps.into();
    if let (Some(episodes), Ok(())) = (arguments.eval_episodes, &result) {
        result = trainer.evaluate(episodes.get()).map(|rewards| watch::tell_rewards(&rewards, &mut summary));
    }
    if arguments.json {
        // A reader that has gone is no fault.
        let _ = writeln!(std::io::stdout(), "{summary}");
    }
    Ok(result?)
}

fn train(trainer: &mut Trainer, watch: &mut Watch, saves: &mut Saves) -> Result<(), Error> {
    while !trainer.is_finished() {
        let update = trainer.update()?;
        // Training is worth more than a chart or one periodic save, so it goes on.
        for error in [watch.record(&update), saves.record(trainer, &update)].into_iter().filter_map(Result::err) {
            watch.warn(&format!("{error:#}"));
        }
    }
    Ok(())
}

fn catch_signals(options: &Options, caught: &Arc<AtomicUsize>) -> std::io::Result<()> {
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| {
        signal_hook::flag::register_usize(signal, caught.clone(), signal as usize)?;
        signal_hook::flag::register(signal, options.stop.clone()).map(drop)
    })
}

fn read(arguments: &Arguments) -> anyhow::Result<Checkpoint> {
    let report = arguments.read_options()?.examine(&arguments.input);
    let is_users_network =
        |finding: &&Finding| finding.is_refusal() && finding.rule == Rule::UserClass && finding.key.starts_with("policy");
    if let Some(finding) = report.findings.iter().find(is_users_network) {
        let why = format!("{finding}; this runtime cannot run a class of yours, so migrate the file and resume it in SB3");
        return Err(Error::Unsupported(why)).context(arguments.input.display().to_string());
    }
    for finding in report.findings.iter().filter(|finding| finding.outcome == Outcome::Loss || finding.rule == Rule::ZeroLearningRate) {
        tell(&format!("warning: {finding}"));
    }
    let mut checkpoint = report.into_checkpoint().map_err(Error::from)?;
    ckpt_resume::check(&checkpoint).with_context(|| arguments.input.display().to_string())?;
    if arguments.no_vecnormalize {
        checkpoint.statistics = None;
        checkpoint.attributes.insert("_last_original_obs", Value::None);
    }
    Ok(checkpoint)
}
