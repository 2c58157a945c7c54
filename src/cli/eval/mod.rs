//! `ckpt-eval`.

mod arguments;
mod render;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::{ProgressBar, ProgressStyle};

use self::arguments::Arguments;
use super::command::Command;
use super::program::{Answer, DONE, FAILED, REJECTED, describe, tell, with_progress_bar};
use super::{flags, json, page, signals, wildcards};
use crate::jobs::{Ranking, check_video, film, rank_on};
use crate::train::Listener;

pub(super) fn run(arguments: &Arguments, command: &Command) -> anyhow::Result<Answer> {
    let stop = Arc::default();
    let caught = signals::Caught::setting(&stop)?;
    let page = arguments
        .html
        .as_deref()
        .map(page::Target::new)
        .transpose()?;
    arguments
        .video
        .iter()
        .try_for_each(|video| check_video(video, arguments.force))?;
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
    // The ranking is printed even if these fail.
    let written = page
        .iter()
        .try_for_each(|page| Ok(page.write(&page::ranking(&ranking))?));
    if let Err(error) = written.and_then(|()| film_best(arguments, &ranking, &stop)) {
        answer.code = FAILED;
        answer.complaints += &format!("error: {}\n", describe(&error));
    }
    if let Some(code) = caught.exit_code() {
        answer.code = code;
        answer.complaints +=
            "error: it was stopped, so only the agents that had finished are ranked\n";
    }
    Ok(answer)
}

fn film_best(
    arguments: &Arguments,
    ranking: &Ranking,
    stop: &Arc<AtomicBool>,
) -> anyhow::Result<()> {
    if let (Some(video), Some(best), false) = (
        &arguments.video,
        ranking.agents.first(),
        stop.load(Ordering::Relaxed),
    ) {
        film(
            &best.path,
            video,
            arguments.force,
            &arguments.read_options()?,
            &arguments.options(),
            &arguments.environment.options(stop),
        )?;
    }
    Ok(())
}

fn play(arguments: &Arguments, stop: &Arc<AtomicBool>) -> anyhow::Result<Ranking> {
    let paths = wildcards::expand(&arguments.paths)?;
    let read = arguments.read_options()?;
    let style = ProgressStyle::with_template("{wide_bar} {pos} of {len} agents, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style);
    let suspended = bar.clone();
    let mut options = arguments.options();
    options.listener = Listener::new(move |notice| {
        suspended.suspend(|| tell(&format!("warning: {}", flags::text(&notice.text))));
    });
    let environments = arguments.environment.options(stop);
    with_progress_bar(bar, |mut control| {
        (control.stop, control.threads) = (stop.clone(), arguments.jobs);
        Ok(rank_on(
            &paths,
            arguments.episodes,
            &read,
            &options,
            &control,
            &environments,
        )?)
    })
}
