//! The one rule that finds an agent's statistics and replay buffer, by the names that their writers give them.

use std::path::{Path, PathBuf};

use super::{FileKind, load};
use crate::base::output::named_after;
use crate::base::text::{listed, shell_path};
use crate::lint::{Finding, Rule};
use crate::model::{Algorithm, Checkpoint};

pub(super) const STATISTICS_SUFFIX: &str = ".vecnormalize.pkl";
const BUFFER_SUFFIX: &str = ".replay_buffer.pkl";

pub(super) fn twin(archive: &Path) -> PathBuf {
    named_after(archive, STATISTICS_SUFFIX)
}

/// The names that tie a file to `archive`, so that it must not outlive it.
pub(crate) fn side_files(archive: &Path) -> Vec<PathBuf> {
    let mut names = vec![twin(archive), named_after(archive, BUFFER_SUFFIX), named_after(archive, "").join("vecnormalize.pkl")];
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
    let stem = named_after(model, "");
    let (prefix, steps) = stem.file_name()?.to_str()?.strip_suffix("_steps")?.rsplit_once('_')?;
    steps.parse::<u64>().ok()?;
    Some(stem.with_file_name(format!("{prefix}_{kind}_{steps}_steps.pkl")))
}

fn statistics_places(model: &Path) -> Places {
    let stem = named_after(model, "");
    let beside = |name: &str| stem.with_file_name(name);
    // Ours, and RL Zoo's for the last model of a run.
    let mut places = Places { own: vec![twin(model), stem.join("vecnormalize.pkl")], ..Places::default() };
    places.own.extend(of_callback(model, "vecnormalize"));
    // RL Zoo uploads one zip to the Hugging Face Hub, beside its unpacked twin.
    let is_of_hub = beside("config.yml").is_file() && stem.join("policy.pth").is_file();
    if is_of_hub { &mut places.own } else { &mut places.of_run }.push(beside("vec_normalize.pkl"));
    places.of_run.extend([beside("vecnormalize.pkl"), named_after(model, "_vecnormalize.pkl"), named_after(model, "_vec_normalize.pkl")]);
    // RL Zoo's run is `ENV_1`. It overwrites `ENV/vecnormalize.pkl` until training ends, so that is later than best_model.zip.
    let run = std::path::absolute(&stem).ok().and_then(|stem| Some(stem.parent()?.file_name()?.to_str()?.to_owned())).unwrap_or_default();
    if let Some((environment, _)) = run.rsplit_once('_').filter(|(environment, _)| !environment.is_empty()) {
        places.of_run.push(beside(environment).join("vecnormalize.pkl"));
    }
    places
}

fn buffer_places(model: &Path) -> Places {
    let own = [named_after(model, BUFFER_SUFFIX)].into_iter().chain(of_callback(model, "replay_buffer")).collect();
    Places { own, of_run: vec![named_after(model, "").with_file_name("replay_buffer.pkl"), named_after(model, "_replay_buffer.pkl")] }
}

fn holding(kind: FileKind, places: Vec<PathBuf>) -> Vec<PathBuf> {
    places.into_iter().filter(|path| path.is_file() && FileKind::of(path).ok() == Some(kind)).collect()
}

/// The statistics whose names tie them to `model`.
pub(crate) fn own_statistics(model: &Path) -> Vec<PathBuf> {
    holding(FileKind::Statistics, statistics_places(model).own)
}

/// The statistics beside `model` that could be its own: those named after it, or else those of its run that fit.
pub(crate) fn statistics_beside(model: &Path, checkpoint: &Checkpoint) -> Vec<PathBuf> {
    let places = statistics_places(model);
    let mut found = holding(FileKind::Statistics, places.own);
    if found.is_empty() {
        found = holding(FileKind::Statistics, places.of_run);
    }
    found.retain(|path| load::fits(path, checkpoint));
    found
}

pub(crate) fn buffers_beside(model: &Path, checkpoint: &Checkpoint) -> Vec<PathBuf> {
    if checkpoint.algorithm.family().is_on_policy() || checkpoint.algorithm == Algorithm::Ars {
        return Vec::new();
    }
    let places = buffer_places(model);
    let own = holding(FileKind::ReplayBuffer, places.own);
    if own.is_empty() { holding(FileKind::ReplayBuffer, places.of_run) } else { own }
}

/// For a checkpoint that needs statistics and has none. `found` are those beside it.
pub(super) fn missing_statistics(checkpoint: &Checkpoint, found: &[PathBuf]) -> Finding {
    let names: Vec<_> = found.iter().map(|path| path.to_string_lossy()).collect();
    let (key, cause) = if checkpoint.shows_statistics() == Some(true) {
        ("_last_original_obs", "shows that training used VecNormalize, and the agent plays badly without those statistics")
    } else {
        ("statistics", "of VecNormalize are not in the archive, and the agent plays badly without them if it was trained with them")
    };
    let finding = Finding::kept(Rule::MissingStatistics, key, cause);
    match found {
        [only] => finding.with_caveat(&format!("{} lies beside it and fits", names[0])).with_path("--vecnormalize", only),
        [] => finding.with_caveat("FILE stands for what VecNormalize.save() wrote").with("--vecnormalize", "FILE"),
        _ => finding.with_caveat(&format!("FILE stands for one of {}, which all fit", listed(&names))).with("--vecnormalize", "FILE"),
    }
}

/// The files that are named as the statistics of `model`, and that are not the ones it has, or that it cannot have.
pub(super) fn stray_statistics(model: &Path, checkpoint: &Checkpoint) -> Vec<Finding> {
    let mut found = Vec::new();
    for path in own_statistics(model) {
        let problem = match (load::statistics_at(&path), &checkpoint.statistics) {
            (Err(error), _) => format!("cannot be read: {error}"),
            (Ok(Some(beside)), Some(own)) if beside.observations != own.observations || beside.returns != own.returns => {
                "holds other statistics than those in use. If they are not this agent's, move the file away".to_owned()
            }
            (Ok(_), None) if !load::fits(&path, checkpoint) => "is for other observations".to_owned(),
            _ => continue,
        };
        let message = format!("of this model would be in {}, which {problem}", path.display());
        found.push(Finding::kept(Rule::StatisticsMismatch, "statistics", message));
    }
    found
}

/// A buffer is a file of its own, and takes a command of its own.
pub(super) fn buffers_left_behind(old: &Path, new: &Path, checkpoint: &Checkpoint) -> Vec<Finding> {
    let target = named_after(new, BUFFER_SUFFIX);
    let note = |buffer: PathBuf| {
        let command = format!("ckpt-migrate {} {}", shell_path(&buffer), shell_path(&target));
        Finding::kept(
            Rule::SideFile,
            &buffer.to_string_lossy(),
            format!("is a replay buffer beside the model. To migrate it too: {command}"),
        )
    };
    if target.exists() { Vec::new() } else { buffers_beside(old, checkpoint).into_iter().map(note).collect() }
}
