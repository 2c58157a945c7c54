//! The names that SB3's callbacks, RL Zoo and we give to sidecar files.

use std::path::{Path, PathBuf};

use crate::fs::output::named_after;

pub(crate) const STATISTICS_SUFFIX: &str = ".vecnormalize.pkl";

/// Where we write the statistics of `archive`.
pub(crate) fn statistics_path(archive: &Path) -> PathBuf {
    named_after(archive, STATISTICS_SUFFIX)
}

/// Where we write the replay buffer of `archive`.
pub fn buffer_path(archive: &Path) -> PathBuf {
    named_after(archive, ".replay_buffer.pkl")
}

/// The names that tie a file to `archive`, so that it must not outlive it.
pub fn named_sidecars(archive: &Path) -> Vec<PathBuf> {
    [named_statistics(archive), named_buffers(archive)].concat()
}

pub(super) fn named_statistics(archive: &Path) -> Vec<PathBuf> {
    let mut names = vec![
        statistics_path(archive),
        // RL Zoo's, for the last model of a run.
        named_after(archive, "").join("vecnormalize.pkl"),
        named_after(archive, "_vecnormalize.pkl"),
        named_after(archive, "_vec_normalize.pkl"),
    ];
    names.extend(of_callback(archive, "vecnormalize"));
    names
}

pub(crate) fn has_named_statistics(archive: &Path) -> bool {
    named_statistics(archive).iter().any(|path| path.is_file())
}

pub(super) fn named_buffers(archive: &Path) -> Vec<PathBuf> {
    let mut names = vec![
        buffer_path(archive),
        named_after(archive, "_replay_buffer.pkl"),
    ];
    names.extend(of_callback(archive, "replay_buffer"));
    names
}

/// `CheckpointCallback` saves `PREFIX_500_steps.zip` and `PREFIX_{kind}_500_steps.pkl`.
fn of_callback(archive: &Path, kind: &str) -> Option<PathBuf> {
    let (prefix, steps) = callback_name(archive)?;
    Some(archive.with_file_name(format!("{prefix}_{kind}_{steps}_steps.pkl")))
}

/// The prefix and the steps in the name of a model that `CheckpointCallback` saved.
pub fn callback_name(archive: &Path) -> Option<(String, u64)> {
    let stem = named_after(archive, "");
    let (prefix, steps) = split_steps(stem.file_name()?.to_str()?)?;
    Some((prefix.to_owned(), steps))
}

/// The same for one of its sidecar files.
pub(super) fn callback_sidecar_name<'a>(path: &'a Path, kind: &str) -> Option<(&'a str, u64)> {
    let (front, steps) = split_steps(path.file_name()?.to_str()?.strip_suffix(".pkl")?)?;
    Some((front.strip_suffix(kind)?.strip_suffix('_')?, steps))
}

fn split_steps(stem: &str) -> Option<(&str, u64)> {
    let (front, steps) = stem.strip_suffix("_steps")?.rsplit_once('_')?;
    Some((front, steps.parse().ok()?))
}

/// Whether it is named after another archive that is there.
pub(super) fn is_of_other_archive(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let suffixes = [
        STATISTICS_SUFFIX,
        "_vecnormalize.pkl",
        "_vec_normalize.pkl",
        ".replay_buffer.pkl",
        "_replay_buffer.pkl",
    ];
    let mut stems = suffixes
        .iter()
        .filter_map(|suffix| name.strip_suffix(suffix));
    stems.any(|stem| path.with_file_name(format!("{stem}.zip")).exists())
}

/// Whether a callback saved the model before its run ended.
pub(crate) fn is_intermediate(archive: &Path) -> bool {
    named_after(archive, "").ends_with("best_model") || callback_name(archive).is_some()
}

/// The names that SB3's manual gives to the statistics of a whole run.
const RUN_STATISTICS: [&str; 2] = ["vec_normalize.pkl", "vecnormalize.pkl"];

pub(super) fn run_statistics(archive: &Path) -> [PathBuf; 2] {
    RUN_STATISTICS.map(|name| named_after(archive, "").with_file_name(name))
}

/// Where RL Zoo keeps the statistics of the run that `archive` is in.
pub(super) fn zoo_statistics(archive: &Path) -> Option<PathBuf> {
    let stem = named_after(archive, "");
    // On the Hugging Face Hub, the zip lies beside its unpacked copy.
    if stem.with_file_name("config.yml").is_file() && stem.join("policy.pth").is_file() {
        return Some(stem.with_file_name("vec_normalize.pkl"));
    }
    // The run `ENV_1` overwrites `ENV/vecnormalize.pkl` until training ends.
    let absolute = std::path::absolute(&stem).ok()?;
    let (environment, _) = absolute.parent()?.file_name()?.to_str()?.rsplit_once('_')?;
    (!environment.is_empty()).then(|| stem.with_file_name(environment).join("vecnormalize.pkl"))
}

/// Callbacks mostly save to a folder in that of the run.
pub(super) fn run_statistics_above(archive: &Path) -> Vec<PathBuf> {
    let folder = match archive.parent() {
        _ if !is_intermediate(archive) => return Vec::new(),
        Some(folder) if folder.file_name().is_some() => folder.to_owned(),
        _ => std::path::absolute(archive)
            .ok()
            .and_then(|path| Some(path.parent()?.to_owned()))
            .unwrap_or_default(),
    };
    RUN_STATISTICS
        .map(|name| folder.with_file_name(name))
        .into()
}
