//! Plays every agent. Each thread keeps one environment, and so one Python, for all of its agents.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use indicatif::{ProgressBar, ProgressStyle};

use super::arguments::Arguments;
use crate::api::{Agent, ReadOptions, Reason};
use crate::cli::findings::shown;
use crate::cli::program::{STACK_SIZE, tell};
use crate::train::{self, Envs, Error, Listener, Options};

pub struct Played {
    pub algorithm: &'static str,
    pub num_timesteps: u64,
    pub normalizes: bool,
    pub statistics_file: Option<PathBuf>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub rewards: Vec<f64>,
}

pub type Outcome = (PathBuf, train::Result<Played>);

struct Tournament<'a> {
    paths: &'a [PathBuf],
    arguments: &'a Arguments,
    read: ReadOptions,
    options: Options,
    next: AtomicUsize,
    progress: ProgressBar,
}

/// In the order of `paths`, without those that a signal has stopped. It fails only if no
/// environment can be made.
pub fn all(
    paths: &[PathBuf],
    arguments: &Arguments,
    stop: &Arc<AtomicBool>,
) -> anyhow::Result<Vec<Outcome>> {
    let style = ProgressStyle::with_template("{wide_bar} {pos} of {len} agents, {eta} left")?;
    let tournament = Tournament {
        paths,
        arguments,
        read: arguments.read_options()?,
        options: Options {
            seed: Some(arguments.seed.into()),
            seeds_each_episode: true,
            without_masking: arguments.environment.no_masking,
            max_episode_steps: arguments.max_steps,
            stop: stop.clone(),
            ..Options::default()
        },
        next: AtomicUsize::new(0),
        progress: ProgressBar::new(paths.len() as u64).with_style(style),
    };
    tournament.progress.tick();
    let jobs = arguments
        .jobs
        .or(thread::available_parallelism().ok())
        .map_or(1, NonZeroUsize::get);
    let mut outcomes = Vec::new();
    let result = thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 0..jobs.min(paths.len()) {
            let builder = thread::Builder::new().stack_size(STACK_SIZE);
            workers.push(builder.spawn_scoped(scope, || tournament.work())?);
        }
        for worker in workers {
            outcomes.extend(
                worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
            );
        }
        anyhow::Ok(())
    });
    tournament.progress.finish_and_clear();
    result?;
    outcomes.sort_by_key(|&(position, _)| position);
    Ok(outcomes
        .into_iter()
        .map(|(position, played)| (paths[position].clone(), played))
        .collect())
}

impl Tournament<'_> {
    fn work(&self) -> anyhow::Result<Vec<(usize, train::Result<Played>)>> {
        let mut outcomes = Vec::new();
        let mut kept = None;
        while !self.options.stop.load(Ordering::Relaxed) {
            let position = self.next.fetch_add(1, Ordering::Relaxed);
            let Some(path) = self.paths.get(position) else {
                break;
            };
            let played = match self.open(path) {
                Ok(agent) => {
                    let mut envs = kept.take().map_or_else(|| self.start(), Ok)?;
                    let played = self.play(path, agent, &mut envs);
                    // A Python that has failed is gone.
                    kept = (!matches!(played, Err(Error::Env(_)))).then_some(envs);
                    played
                }
                Err(error) => Err(error),
            };
            if !matches!(played, Err(Error::Stopped)) {
                outcomes.push((position, played));
            }
            self.progress.inc(1);
        }
        Ok(outcomes)
    }

    fn open(&self, path: &Path) -> train::Result<Agent> {
        let agent = self.read.open_agent(path)?;
        if !self.arguments.environment.may_have_statistics() {
            agent.checkpoint.check_statistics_to_act()?;
        }
        Ok(agent)
    }

    fn start(&self) -> anyhow::Result<Envs> {
        self.arguments.environment.start(1, &self.options.stop)
    }

    fn play(&self, path: &Path, agent: Agent, envs: &mut Envs) -> train::Result<Played> {
        // A warning is about an episode that may never end, so it cannot wait for the ranking.
        let (sender, notes) = mpsc::channel();
        let (name, progress) = (shown(path), self.progress.clone());
        let listener = Listener::new(move |notice| {
            if notice.is_warning {
                progress.suspend(|| tell(&format!("warning: {name}: {}", notice.text)));
            } else {
                drop(sender.send(notice.text));
            }
        });
        let options = Options {
            listener,
            ..self.options.clone()
        };
        let checkpoint = &agent.checkpoint;
        let episodes = self.arguments.episodes.get();
        let evaluation = train::play_episodes(checkpoint.clone(), envs, episodes, &options)?;
        let is_evident = agent.files.statistics.reason == Reason::NamedAfterAgent;
        let source = agent.statistics_note().filter(|_| !is_evident);
        Ok(Played {
            algorithm: checkpoint.algorithm.name(),
            num_timesteps: checkpoint.progress.num_timesteps,
            normalizes: evaluation.normalizes,
            notes: source.into_iter().chain(notes.try_iter()).collect(),
            statistics_file: agent.files.statistics.path,
            warnings: agent.warnings,
            rewards: evaluation.rewards,
        })
    }
}
