//! `ckpt-eval`.

mod arguments;
mod render;

use std::sync::Arc;

use indicatif::{ProgressBar, ProgressStyle};

use self::arguments::Arguments;
use super::command::Command;
use super::program::{Answer, DONE, FAILED, REJECTED, tell, with_progress_bar};
use super::{flags, json, signals, wildcards};
use crate::jobs::{Ranking, rank};
use crate::train::{Listener, Options};

pub(super) fn run(arguments: &Arguments, command: &Command) -> anyhow::Result<Answer> {
    let stop = Arc::default();
    let caught = signals::Caught::setting(&stop)?;
    let ranking = match play(arguments, &stop) {
        // The signal may have ended a Python that was starting.
        Err(_) if caught.exit_code().is_some() => Ranking::default(),
        ranking => ranking?,
    };
    let text = if arguments.json {
        json::text(&render::Record::new(
            &ranking,
            arguments.episodes.get(),
            arguments.seed,
        ))?
    } else {
        render::text(&ranking)
    };
    let codes = ranking
        .failed
        .iter()
        .map(|(_, error)| if error.is_refusal() { REJECTED } else { FAILED });
    let mut answer = Answer::new(codes.max().unwrap_or(DONE), &text);
    answer.complaints = render::complaints(&ranking, command);
    if let Some(code) = caught.exit_code() {
        answer.code = code;
        answer.complaints +=
            "error: it was stopped, so only the agents that had finished are ranked\n";
    }
    Ok(answer)
}

fn play(
    arguments: &Arguments,
    stop: &Arc<std::sync::atomic::AtomicBool>,
) -> anyhow::Result<Ranking> {
    let paths = wildcards::expand(&arguments.paths)?;
    let read = arguments.read_options()?;
    let style = ProgressStyle::with_template("{wide_bar} {pos} of {len} agents, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style);
    let suspended = bar.clone();
    let mut options = Options::default();
    options.seed = Some(arguments.seed.into());
    options.without_masking = arguments.environment.no_masking;
    options.max_episode_steps = arguments.max_steps;
    options.listener = Listener::new(move |notice| {
        suspended.suspend(|| tell(&format!("warning: {}", flags::text(&notice.text))));
    });
    let make_env = || arguments.environment.start(1, stop);
    with_progress_bar(bar, |mut control| {
        (control.stop, control.threads) = (stop.clone(), arguments.jobs);
        rank(
            &paths,
            arguments.episodes,
            &read,
            &options,
            &control,
            make_env,
        )
    })
}
