//! Ranks agents by their mean reward on the same episodes.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, mpsc};

use ckpt_core::{Agent, Algorithm, Message, ReadOptions, Reason, message};
use ckpt_train::{EnvOptions, Envs, Error, Listener, Options, Recipe, Score, play_episodes};
use rayon::prelude::*;

use super::{Control, walk};

/// A lead of fewer standard errors may be chance.
const CLEAR_LEAD: f64 = 2.0;

/// The agents from best to worst.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Ranking {
    /// The agents that have played. Of equals, the one that has trained longest comes first.
    pub agents: Vec<RankedAgent>,
    /// The files that were refused or could not be played, and why.
    pub failed: Vec<(PathBuf, Error)>,
}

/// One agent and its rewards.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RankedAgent {
    /// Its archive.
    pub path: PathBuf,
    /// Its algorithm.
    pub algorithm: Algorithm,
    /// How long it has trained.
    pub num_timesteps: u64,
    /// The raw reward of each episode.
    pub rewards: Vec<f64>,
    /// Their mean and standard deviation.
    pub score: Score,
    /// Whether its observations were normalised.
    pub normalizes: bool,
    /// The sidecar file that its statistics come from, if any.
    pub statistics_file: Option<PathBuf>,
    /// How it was played, where that is not evident.
    pub notes: Vec<Message>,
    /// Why it may play otherwise than its user expects.
    pub warnings: Vec<Message>,
}

impl Ranking {
    /// How many other agents are statistically tied with the best, within two standard errors.
    pub fn tied_with_best(&self) -> usize {
        let Some((best, others)) = self.agents.split_first() else {
            return 0;
        };
        // Both have played the same episodes, so the test is on their differences.
        let is_behind = |other: &RankedAgent| {
            let leads: Vec<_> = best
                .rewards
                .iter()
                .zip(&other.rewards)
                .map(|(best, other)| best - other)
                .collect();
            Score::of(&leads).is_some_and(|lead| {
                lead.standard_error
                    .is_some_and(|error| lead.mean > CLEAR_LEAD * error)
            })
        };
        others.iter().filter(|other| !is_behind(other)).count()
    }
}

/// Plays `episodes` episodes with each checkpoint in `paths`, which may be folders.
///
/// `make_env` is called once for each thread. The listener of `options` gets each warning as it
/// arises. If the job is stopped, the agents that have finished are ranked.
///
/// ```
/// use ckpt_migrate::ReadOptions;
/// use ckpt_migrate::jobs::{Control, rank};
/// use ckpt_migrate::train::{Envs, Options};
///
/// let paths = ["fixtures/legacy/ppo-cartpole.zip", "fixtures/legacy/a2c-normalized.zip"];
/// let (read, options, control) = (ReadOptions::new(), Options::default(), Control::default());
/// let ranking = rank(&paths, 5.try_into()?, &read, &options, &control, || Envs::native("CartPole-v1", 1))?;
/// assert!(ranking.agents[0].score.mean >= ranking.agents[1].score.mean);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If `make_env` fails.
pub fn rank<E: From<Error> + Send>(
    paths: &[impl AsRef<Path>],
    episodes: NonZeroUsize,
    read: &ReadOptions,
    options: &Options,
    control: &Control,
    make_env: impl Fn() -> Result<Envs, E> + Sync,
) -> Result<Ranking, E> {
    rank_with(
        paths,
        episodes,
        read,
        options,
        control,
        |_| Ok(()),
        |()| make_env().map(Ok),
    )
}

/// As [`rank`], with each agent on the environment that `environments` and its own record give it.
///
/// # Errors
/// If an environment that `environments` names cannot be made. One from a record fails only its agents.
pub fn rank_on(
    paths: &[impl AsRef<Path>],
    episodes: NonZeroUsize,
    read: &ReadOptions,
    options: &Options,
    control: &Control,
    environments: &EnvOptions,
) -> Result<Ranking, Error> {
    let is_named = environments.id.is_some() || environments.factory.is_some();
    let unavailable: Mutex<Vec<(Recipe, Message)>> = Mutex::default();
    let known = || unavailable.lock().unwrap_or_else(PoisonError::into_inner);
    let make = |recipe: &Recipe| {
        if let Some((_, why)) = known().iter().find(|(failed, _)| failed == recipe) {
            return Ok(Err(Error::Unavailable(why.clone())));
        }
        match environments.build(recipe, 1) {
            Err(Error::Unavailable(why)) if !is_named => {
                known().push((recipe.clone(), why.clone()));
                Ok(Err(Error::Unavailable(why)))
            }
            built => built.map(Ok),
        }
    };
    rank_with(
        paths,
        episodes,
        read,
        options,
        control,
        |agent| environments.recipe(&agent.checkpoint),
        make,
    )
}

/// Agents with the same recipe share environments. The outer error of `make_env` ends the job, and the inner one fails an agent.
fn rank_with<R: PartialEq + Send, E: From<Error> + Send>(
    paths: &[impl AsRef<Path>],
    episodes: NonZeroUsize,
    read: &ReadOptions,
    options: &Options,
    control: &Control,
    recipe_of: impl Fn(&Agent) -> Result<R, Error> + Sync,
    make_env: impl Fn(&R) -> Result<Result<Envs, Error>, E> + Sync,
) -> Result<Ranking, E> {
    let named: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().into()).collect();
    let read = read.clone().for_many();
    let mut options = options.clone();
    options.seed = options.seed.or(Some(0));
    options.seeds_each_episode = true;
    options.stop = control.stop.clone();

    let pool = control.pool().map_err(Error::from)?;
    let (paths, failed) = pool.install(|| checkpoints(&named));
    let count_one = control.counter(paths.len());
    let idle_envs: Mutex<Vec<(R, Envs)>> = Mutex::default();
    let idle = || idle_envs.lock().unwrap_or_else(PoisonError::into_inner);
    let open_and_play = |path: &Path| -> Result<_, E> {
        let agent = match read.open_agent(path) {
            Ok(agent) => agent,
            Err(error) => return Ok(Err(error.into())),
        };
        let recipe = match recipe_of(&agent) {
            Ok(recipe) => recipe,
            Err(error) => return Ok(Err(error)),
        };
        // An environment of another recipe is closed, so that no more are open than there are threads.
        let kept = {
            let mut idle = idle();
            let position = idle
                .iter()
                .position(|(other, _)| *other == recipe)
                .unwrap_or(0);
            (!idle.is_empty()).then(|| idle.swap_remove(position))
        };
        let mut envs = match kept
            .filter(|(other, _)| *other == recipe)
            .map_or_else(|| make_env(&recipe), |(_, envs)| Ok(Ok(envs)))?
        {
            Ok(envs) => envs,
            Err(error) => return Ok(Err(error)),
        };
        let played = play(path, agent, &mut envs, episodes.get(), &options);
        // A Python that has failed is gone.
        if !matches!(played, Err(Error::Env(_))) {
            idle().push((recipe, envs));
        }
        Ok(played)
    };
    let mut outcomes: Vec<_> = pool.install(|| {
        let queue = paths
            .iter()
            .enumerate()
            .take_while(|_| control.check().is_ok())
            .par_bridge();
        let outcomes = queue.map(|(position, path)| Ok((position, open_and_play(path)?)));
        outcomes.inspect(|_| count_one()).collect::<Result<_, E>>()
    })?;
    outcomes.sort_by_key(|&(position, _)| position);

    let mut ranking = Ranking {
        agents: Vec::new(),
        failed,
    };
    for (position, outcome) in outcomes {
        match outcome {
            Ok(agent) => ranking.agents.push(agent),
            Err(Error::Stopped) => {}
            Err(error) => ranking.failed.push((paths[position].clone(), error)),
        }
    }
    ranking.agents.sort_by(|a, b| {
        b.score
            .mean
            .total_cmp(&a.score.mean)
            .then(b.num_timesteps.cmp(&a.num_timesteps))
    });
    Ok(ranking)
}

fn play(
    path: &Path,
    agent: Agent,
    envs: &mut Envs,
    episodes: usize,
    options: &Options,
) -> Result<RankedAgent, Error> {
    let (sender, notes) = mpsc::channel();
    let (place, listener) = (format!("{}: ", path.display()), options.listener.clone());
    let mut options = options.clone();
    options.listener = Listener::new(move |notice| {
        // A warning is about an episode that may never end, so it cannot wait for the ranking.
        if notice.is_warning {
            listener.warn(message![&place, notice.text]);
        } else {
            drop(sender.send(notice.text));
        }
    });
    let checkpoint = &agent.checkpoint;
    let evaluation = play_episodes(checkpoint.clone(), envs, episodes, &options)?;
    let is_evident = agent.files.statistics.reason == Reason::NamedAfterAgent;
    let source = agent
        .statistics_note()
        .filter(|_| !is_evident)
        .map(Message::from);
    Ok(RankedAgent {
        path: path.to_owned(),
        algorithm: checkpoint.algorithm,
        num_timesteps: checkpoint.progress.num_timesteps,
        score: Score::of(&evaluation.rewards).ok_or(Error::Stopped)?,
        rewards: evaluation.rewards,
        normalizes: evaluation.normalizes,
        notes: source.into_iter().chain(notes.try_iter()).collect(),
        statistics_file: agent.files.statistics.path,
        warnings: agent.warnings,
    })
}

/// With the files that cannot be read, and why.
type Found = (Vec<PathBuf>, Vec<(PathBuf, Error)>);

fn checkpoints(named: &[PathBuf]) -> Found {
    let mut paths = Vec::new();
    let mut unreadable = Vec::new();
    for path in named {
        if !walk::is_searched(path) {
            paths.push(path.clone());
            continue;
        }
        let saves = walk::saves(path);
        if saves.checkpoints.is_empty() && saves.unreadable.is_empty() {
            unreadable.push((
                path.clone(),
                ckpt_core::Error::foreign("found no checkpoint in this folder").into(),
            ));
        }
        paths.extend(saves.checkpoints);
        unreadable.extend(
            saves
                .unreadable
                .into_iter()
                .map(|(path, error)| (path, error.into())),
        );
    }
    let mut seen = HashSet::new();
    paths.retain(|path| seen.insert(std::path::absolute(path).unwrap_or_else(|_| path.clone())));
    let all = paths.clone();
    paths.retain(|path| !is_unpacked_copy(path, &all));
    (paths, unreadable)
}

/// The Hub keeps an archive beside a folder of the same name, with the same agent.
fn is_unpacked_copy(path: &Path, all: &[PathBuf]) -> bool {
    let archive = ckpt_core::fs::output::with_suffix(path.components().as_path(), ".zip");
    let agent = |path: &Path| {
        ReadOptions::new()
            .examine(path)
            .checkpoint
            .map(|agent| (agent.tensors, agent.progress))
    };
    path.is_dir() && all.contains(&archive) && agent(path) == agent(&archive)
}
