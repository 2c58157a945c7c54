//! `ckpt-resume`: arguments in, words out.

mod arguments;
mod saves;
mod tensorboard;
mod watch;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, bail};
use ckpt_migrate::cli::command::Command;
use ckpt_migrate::cli::{program, signals};
use ckpt_migrate::{Checkpoint, ErrorKind, Finding, Outcome, Progress, Rule, Severity, Value};
use ckpt_resume::{Error, Options, Trainer};
use serde_json::json;

use arguments::Arguments;
use saves::Saves;
use watch::{Watch, tell};

const REFUSED: u8 = 1;
/// A shell reports a signal as this plus its number.
const SIGNALLED: u8 = 128;

fn main() -> ExitCode {
    program::main(|arguments: &Arguments| {
        let options = arguments.options();
        // From the start, so that no signal ends this process before it has ended Python.
        let signal = catch_signals(&options)?;
        let Err(error) = run(arguments, &options) else {
            return Ok(program::DONE);
        };
        Ok(report(&error, signal.load(Ordering::Relaxed) as u8))
    })
}

/// Tells why the run failed, and returns the exit code.
fn report(error: &anyhow::Error, signal: u8) -> u8 {
    let cause = error.downcast_ref();
    // The signal may have ended Python before the trainer saw it.
    if signal != 0 && matches!(cause, Some(Error::Stopped | Error::Env(_))) {
        tell(&format!("error: {}", Error::Stopped));
        return SIGNALLED + signal;
    }
    tell(&format!("error: {}", program::describe(error)));
    if let Some(Error::Checkpoint(error)) = cause {
        let findings = error.findings();
        // `--format` is a flag of ckpt-migrate alone.
        if !findings.is_empty()
            && findings.iter().all(|finding| {
                finding
                    .remedy
                    .first()
                    .is_some_and(|flag| flag != "--format")
            })
        {
            program::complain(&format!(
                "To go on, check the values and run:\n  {}\n",
                Command::own("ckpt-resume").settling(findings.iter())
            ));
        }
    }
    match cause {
        Some(Error::Unsupported(_)) => REFUSED,
        Some(Error::Checkpoint(error)) if error.kind() == ErrorKind::Refused => REFUSED,
        _ => program::FAILED,
    }
}

fn run(arguments: &Arguments, options: &Options) -> anyhow::Result<()> {
    let checkpoint = read(arguments)?;
    let Progress {
        num_timesteps,
        total_timesteps,
        ..
    } = checkpoint.progress;
    if arguments.timesteps.is_none() && num_timesteps as f64 >= total_timesteps {
        let advice =
            "pass --timesteps N to train N more, or --timesteps 0 --eval-episodes N to evaluate";
        bail!(
            "{}: the run is finished, at {num_timesteps} of {total_timesteps} steps; {advice}",
            arguments.input.display()
        );
    }
    let mut saves = Saves::new(arguments, &checkpoint)?;
    let schedules = checkpoint.schedules.clone();
    let before = checkpoint.progress.remaining;
    let envs = arguments.envs(&checkpoint, options)?;
    let count = envs.count();
    let mut trainer = Trainer::new(checkpoint, envs, options)
        .with_context(|| arguments.input.display().to_string())?;
    trainer
        .warnings()
        .iter()
        .for_each(|warning| tell(&format!("warning: {warning}")));

    let mut summary = json!({});
    let mut result = Ok(());
    if let Some(saves) = &mut saves {
        arguments
            .timesteps
            .into_iter()
            .for_each(|timesteps| trainer.extend(timesteps));
        let total = trainer.progress().total_timesteps;
        tell(&format!(
            "resuming at step {num_timesteps} of {total}, on {count} environment{}",
            if count == 1 { "" } else { "s" }
        ));
        watch::tell_schedules(&schedules, before, 1.0 - num_timesteps as f64 / total)?;
        let mut watch = Watch::new(trainer.progress(), arguments.tensorboard.as_deref())?;
        result = train(&mut trainer, &mut watch, saves);
        summary["steps_per_second"] = watch.finish().into();
        let why = result
            .as_ref()
            .err()
            .map_or_else(String::new, |error| format!("{error}, and "));
        saves
            .last(&trainer)
            .with_context(|| format!("{why}the result is not where it was asked for"))?;
    }
    summary["num_timesteps"] = trainer.progress().num_timesteps.into();
    if let (Some(episodes), Ok(())) = (arguments.eval_episodes, &result) {
        result = trainer
            .evaluate(episodes.get())
            .map(|rewards| watch::tell_rewards(&rewards, &mut summary));
    }
    if arguments.json {
        program::say(&format!("{summary}\n"))?;
    }
    Ok(result?)
}

fn train(trainer: &mut Trainer, watch: &mut Watch, saves: &mut Saves) -> Result<(), Error> {
    while !trainer.is_finished() {
        let update = trainer.update()?;
        // Training is worth more than a chart or one periodic save, so it goes on.
        for error in [watch.record(&update), saves.record(trainer, &update)]
            .into_iter()
            .filter_map(Result::err)
        {
            watch.warn(&program::describe(&error));
        }
    }
    Ok(())
}

/// Each sets the stop flag, and leaves its number in what is returned.
fn catch_signals(options: &Options) -> std::io::Result<Arc<AtomicUsize>> {
    let caught = Arc::new(AtomicUsize::new(0));
    for signal in signals::ending() {
        signal_hook::flag::register_usize(signal, caught.clone(), signal as usize)?;
        signal_hook::flag::register(signal, options.stop.clone())?;
    }
    Ok(caught)
}

fn is_users_network(finding: &Finding) -> bool {
    let is_of_policy = finding.key == "policy_class" || finding.key.starts_with("policy_kwargs.");
    finding.is_refusal() && finding.rule == Rule::UserClass && is_of_policy
}

/// Whether a finding bears on how the run goes on, or on what its output lacks.
fn is_worth_a_warning(finding: &Finding) -> bool {
    match finding.rule {
        Rule::ZeroLearningRate | Rule::StatisticsMismatch | Rule::OddSetting => true,
        Rule::RandomGenerator => false,
        rule => finding.outcome == Outcome::Loss && rule.severity() != Severity::Note,
    }
}

fn read(arguments: &Arguments) -> anyhow::Result<Checkpoint> {
    let input = arguments.input.display().to_string();
    let report = arguments.read_options()?.examine(&arguments.input);
    if let Some(finding) = report
        .findings
        .iter()
        .find(|finding| is_users_network(finding))
    {
        let why = format!(
            "{}: {}; this runtime cannot run a class of yours, so migrate the file and resume it in SB3",
            finding.key, finding.message
        );
        return Err(Error::Unsupported(why)).context(input);
    }
    for finding in report
        .findings
        .iter()
        .filter(|finding| is_worth_a_warning(finding))
    {
        tell(&format!("warning: {finding}"));
    }
    let missing_statistics = report
        .findings
        .iter()
        .find(|finding| finding.rule == Rule::MissingStatistics)
        .cloned();
    let mut checkpoint = report.into_checkpoint().map_err(Error::from)?;
    ckpt_resume::check(&checkpoint).context(input.clone())?;
    if arguments.no_vecnormalize {
        checkpoint.statistics = None;
        checkpoint
            .attributes
            .insert("_last_original_obs", Value::None);
    } else if let Some(finding) = missing_statistics {
        let advice = format!(
            "give them with {}, or train without them with --no-vecnormalize",
            finding.remedy_line()
        );
        return Err(Error::Unsupported(format!(
            "{} {}; {advice}",
            finding.key, finding.message
        )))
        .context(input);
    }
    Ok(checkpoint)
}
