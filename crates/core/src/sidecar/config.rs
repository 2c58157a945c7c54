//! Finds the configuration of the run that an agent belongs to.

use std::path::{Path, PathBuf};

use super::names::is_intermediate;
use super::{Choice, Reason};
use crate::environment::zoo::{CONFIG, Config};
use crate::environment::{Environment, Feed};
use crate::error::Result;
use crate::fs::output::{folder_of, named_after};
use crate::lint::{Finding, Reading, Rule};
use crate::model::{Checkpoint, Normalized};
use crate::read::ReadOptions;

/// Gives `checkpoint` the environment of its run, unless it has one. Also returns what that run normalised.
pub(crate) fn attach(
    checkpoint: &mut Checkpoint,
    archive: Option<&Path>,
    options: &ReadOptions,
    reading: &mut Reading,
) -> (Choice, Option<Normalized>) {
    if let Some(given) = &options.environment {
        checkpoint.environment = Some(given.clone());
        return (Choice::without_file(Reason::Given), None);
    } else if checkpoint.environment.is_some() {
        return (Choice::without_file(Reason::InArchive), None);
    }
    for (folder, reason, is_shared) in archive
        .map(|archive| candidates(archive, options))
        .unwrap_or_default()
    {
        let path = folder.join(CONFIG);
        if !path.is_file() {
            continue;
        }
        let mut config = Config::read(&folder);
        if is_shared && !config.is_surely_zoos || config.contradicts(checkpoint.algorithm) {
            continue;
        }
        if !is_shared && config.environment.id.is_none() {
            config.environment.id = id_in(&folder);
        }
        let message = format!(
            "is taken from {} ({reason}): {}",
            path.display(),
            config.environment
        );
        reading.report(Finding::changed(Rule::Sidecar, "environment", message));
        checkpoint.environment = Some(config.environment);
        return (Choice::file(&path, reason), config.normalized);
    }
    (Choice::default(), None)
}

/// Each folder, why it would be taken, and whether other programs keep files there too.
fn candidates(archive: &Path, options: &ReadOptions) -> Vec<(PathBuf, Reason, bool)> {
    let stem = named_after(archive, "");
    let mut folders = vec![(stem.clone(), Reason::NamedAfterAgent, false)];
    // The run `ENV_1` keeps it in `ENV`. A run that was renamed has only one folder with such a file.
    let run = std::path::absolute(folder_of(&stem)).unwrap_or_default();
    let name = run.file_name().unwrap_or_default().to_string_lossy();
    if let Some((id, _)) = name
        .rsplit_once('_')
        .filter(|(id, _)| id_in(Path::new(id)).is_some())
    {
        folders.push((stem.with_file_name(id), Reason::RunLayout, false));
    }
    if is_intermediate(archive)
        && let [only] = &options.listings().configured_near(archive)[..]
    {
        folders.push((only.clone(), Reason::RunLayout, id_in(only).is_none()));
    }
    // The Hub's layout.
    folders.push((stem.with_file_name(""), Reason::RunLayout, true));
    folders
}

/// RL Zoo names the folder after the environment.
fn id_in(folder: &Path) -> Option<String> {
    let name = folder.file_name()?.to_str()?;
    let (_, version) = name.rsplit_once("-v")?;
    version.parse::<u32>().ok().map(|_| name.to_owned())
}

/// Adds what the caller gave, and what only the whole checkpoint shows.
pub(crate) fn complete(
    checkpoint: &mut Checkpoint,
    joins_goal: bool,
    options: &ReadOptions,
) -> Result<()> {
    if joins_goal || options.frame_stack.is_some() || options.time_limit.is_some() {
        let environment = checkpoint
            .environment
            .get_or_insert_with(Environment::default);
        environment.joins_goal |= joins_goal;
        environment.time_limit = options.time_limit.or(environment.time_limit);
        if let Some(frames) = options.frame_stack {
            environment.frame_stack = Some(frames).filter(|&frames| frames > 1);
        }
    }
    if let Some(frames @ 2..) = options.frame_stack {
        Feed::new(&checkpoint.observation_space, frames, None)?;
    }
    checkpoint.place_normalization();
    Ok(())
}
