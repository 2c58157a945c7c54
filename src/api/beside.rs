//! The one rule that finds an agent's statistics and replay buffer, by the names that their writers
//! give them.

use std::path::{Path, PathBuf};

use super::{FileKind, ReadOptions, objects};
use crate::base::limits::Budget;
use crate::base::output::{folder_of, named_after};
use crate::base::text::{listed, shell_path};
use crate::base::{ErrorKind, Result};
use crate::lint::{Finding, Rule};
use crate::model::{Algorithm, Checkpoint, Statistics};

pub(super) const STATISTICS_SUFFIX: &str = ".vecnormalize.pkl";
const BUFFER_SUFFIX: &str = ".replay_buffer.pkl";

pub(super) fn twin(archive: &Path) -> PathBuf {
    named_after(archive, STATISTICS_SUFFIX)
}

pub(crate) fn own_buffer(archive: &Path) -> PathBuf {
    named_after(archive, BUFFER_SUFFIX)
}

/// The names that tie a file to `archive`, so that it must not outlive it.
pub(crate) fn side_files(archive: &Path) -> Vec<PathBuf> {
    let mut names = vec![
        twin(archive),
        own_buffer(archive),
        named_after(archive, "").join("vecnormalize.pkl"),
    ];
    names.extend(of_callback(archive, "vecnormalize"));
    names.extend(of_callback(archive, "replay_buffer"));
    names
}

/// Where the side files of one model would be.
#[derive(Default)]
struct Places {
    /// The name ties the file to this model.
    own: Vec<PathBuf>,
    /// It is of the same run, but perhaps of another model or a later point.
    of_run: Vec<PathBuf>,
}

/// `CheckpointCallback` saves `PREFIX_500_steps.zip` and `PREFIX_{kind}_500_steps.pkl`.
fn of_callback(model: &Path, kind: &str) -> Option<PathBuf> {
    let (prefix, steps) = callback_name(model)?;
    Some(model.with_file_name(format!("{prefix}_{kind}_{steps}_steps.pkl")))
}

/// The prefix and the steps in such a name.
pub(crate) fn callback_name(model: &Path) -> Option<(String, String)> {
    let stem = named_after(model, "");
    let (prefix, steps) = stem
        .file_name()?
        .to_str()?
        .strip_suffix("_steps")?
        .rsplit_once('_')?;
    steps.parse::<u64>().ok()?;
    Some((prefix.to_owned(), steps.to_owned()))
}

fn statistics_places(model: &Path) -> Places {
    let stem = named_after(model, "");
    let mut places = Places::default();
    // Ours, and RL Zoo's for the last model of a run.
    places
        .own
        .extend([twin(model), stem.join("vecnormalize.pkl")]);
    places.own.extend(of_callback(model, "vecnormalize"));
    // RL Zoo uploads one zip to the Hugging Face Hub, beside its unpacked twin.
    let of_hub = stem.with_file_name("vec_normalize.pkl");
    if stem.with_file_name("config.yml").is_file() && stem.join("policy.pth").is_file() {
        places.own.push(of_hub);
    } else {
        places.of_run.push(of_hub);
    }
    places.of_run.push(stem.with_file_name("vecnormalize.pkl"));
    places.of_run.push(named_after(model, "_vecnormalize.pkl"));
    places.of_run.push(named_after(model, "_vec_normalize.pkl"));
    places.of_run.extend(of_zoo_run(&stem));
    places
}

/// `EvalCallback` saves no statistics with its best model, but `CheckpointCallback` may have at
/// that step.
fn of_same_step(model: &Path, checkpoint: &Checkpoint) -> Vec<PathBuf> {
    if named_after(model, "")
        .file_name()
        .is_none_or(|name| name != "best_model")
    {
        return Vec::new();
    }
    let ending = format!(
        "_vecnormalize_{}_steps.pkl",
        checkpoint.progress.num_timesteps
    );
    let entries = folder_of(model).read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().ends_with(&ending))
        .map(|entry| model.with_file_name(entry.file_name()))
        .collect();
    paths.sort();
    paths
}

/// RL Zoo's run is `ENV_1`. It overwrites `ENV/vecnormalize.pkl` until training ends, so that is
/// later than best_model.zip.
fn of_zoo_run(stem: &Path) -> Option<PathBuf> {
    let absolute = std::path::absolute(stem).ok()?;
    let run = absolute.parent()?.file_name()?.to_str()?;
    let (environment, _) = run.rsplit_once('_')?;
    if environment.is_empty() {
        return None;
    }
    Some(stem.with_file_name(environment).join("vecnormalize.pkl"))
}

fn buffer_places(model: &Path) -> Places {
    let own = [own_buffer(model)]
        .into_iter()
        .chain(of_callback(model, "replay_buffer"))
        .collect();
    Places {
        own,
        of_run: vec![
            named_after(model, "").with_file_name("replay_buffer.pkl"),
            named_after(model, "_replay_buffer.pkl"),
        ],
    }
}

fn holding(kind: FileKind, places: Vec<PathBuf>) -> Vec<PathBuf> {
    places
        .into_iter()
        .filter(|path| path.is_file() && FileKind::of(path).ok() == Some(kind))
        .collect()
}

/// The statistics whose names tie them to `model`.
pub(crate) fn own_statistics(model: &Path) -> Vec<PathBuf> {
    holding(FileKind::Statistics, statistics_places(model).own)
}

/// The statistics beside a model, each read once.
#[derive(Default)]
pub(super) struct StatisticsBeside {
    /// Those that could be its own: the ones named after it, or else those of its run.
    pub fitting: Vec<PathBuf>,
    /// For each that is named after it, and is not what it has or cannot be its own.
    pub strays: Vec<Finding>,
}

impl StatisticsBeside {
    pub fn find(model: &Path, checkpoint: &Checkpoint) -> Self {
        let places = statistics_places(model);
        let may_need_any = checkpoint.shows_statistics() != Some(false);
        let mut paths = holding(FileKind::Statistics, places.own);
        let are_own = !paths.is_empty();
        if !are_own && may_need_any {
            paths = holding(FileKind::Statistics, of_same_step(model, checkpoint));
        }
        if paths.is_empty() && may_need_any {
            paths = holding(FileKind::Statistics, places.of_run);
        }
        let mut beside = Self::default();
        for path in paths {
            let options = ReadOptions::new();
            let read = objects::statistics(&path, &options, &mut options.reading(&Budget::small()));
            let (fits, problem) = judge(read, checkpoint);
            if are_own && let Some(problem) = problem {
                let message = format!(
                    "of this model would be in {}, which {problem}",
                    path.display()
                );
                beside.strays.push(Finding::kept(
                    Rule::StatisticsMismatch,
                    "statistics",
                    message,
                ));
            }
            if fits && may_need_any {
                beside.fitting.push(path);
            }
        }
        beside
    }

    /// For a checkpoint that needs statistics and has none.
    pub fn missing(&self, checkpoint: &Checkpoint) -> Finding {
        let (key, cause) = if checkpoint.shows_statistics() == Some(true) {
            (
                "_last_original_obs",
                "shows that training used VecNormalize, and the agent plays badly without those statistics",
            )
        } else {
            (
                "statistics",
                "of VecNormalize are not in the archive, and the agent plays badly without them if it was trained with them",
            )
        };
        let finding = Finding::kept(Rule::MissingStatistics, key, cause);
        let names: Vec<_> = self
            .fitting
            .iter()
            .map(|path| path.to_string_lossy())
            .collect();
        match &self.fitting[..] {
            [only] => finding
                .with_caveat(&format!("{} lies beside it and fits", names[0]))
                .with_path("--vecnormalize", only),
            [] => finding
                .with_caveat("FILE stands for what VecNormalize.save() wrote")
                .with("--vecnormalize", "FILE"),
            _ => finding
                .with_caveat(&format!(
                    "FILE stands for one of {}, which all fit",
                    listed(&names)
                ))
                .with("--vecnormalize", "FILE"),
        }
    }
}

/// Whether statistics could be those of `checkpoint`, and what is wrong with them.
fn judge(read: Result<Option<Statistics>>, checkpoint: &Checkpoint) -> (bool, Option<String>) {
    let statistics = match read {
        Ok(Some(statistics)) => statistics,
        Err(error) if error.kind() != ErrorKind::Limit => {
            return (false, Some(format!("cannot be read: {error}")));
        }
        // A flag may get them read.
        _ => return (true, None),
    };
    let fits = checkpoint.is_network_refused()
        || statistics
            .check_against(&checkpoint.observation_space)
            .is_ok();
    let problem = match &checkpoint.statistics {
        Some(own) if !own.has_moments_of(&statistics) => {
            "holds other statistics than those in use. If they are not this agent's, move the file away"
        }
        None if !fits => "is for other observations",
        _ => return (fits, None),
    };
    (fits, Some(problem.to_owned()))
}

pub(crate) fn buffers_beside(model: &Path, checkpoint: &Checkpoint) -> Vec<PathBuf> {
    if checkpoint.algorithm.family().is_on_policy() || checkpoint.algorithm == Algorithm::Ars {
        return Vec::new();
    }
    let places = buffer_places(model);
    let own = holding(FileKind::ReplayBuffer, places.own);
    if own.is_empty() {
        holding(FileKind::ReplayBuffer, places.of_run)
    } else {
        own
    }
}

/// A buffer is a file of its own, and takes a command of its own.
pub(super) fn buffers_left_behind(old: &Path, new: &Path, checkpoint: &Checkpoint) -> Vec<Finding> {
    let target = own_buffer(new);
    let mut found = Vec::new();
    if target.exists() {
        return found;
    }
    for buffer in buffers_beside(old, checkpoint) {
        let command = format!(
            "ckpt-migrate {} {}",
            shell_path(&buffer),
            shell_path(&target)
        );
        let message = format!("is a replay buffer beside the model. To migrate it too: {command}");
        found.push(Finding::kept(
            Rule::SideFile,
            &buffer.to_string_lossy(),
            message,
        ));
    }
    found
}
