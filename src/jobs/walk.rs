//! Every path under a folder, in the order in which people count: `_900_` before `_1000_`.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use ckpt_core::error::{Error, ErrorKind, Result};
use ckpt_core::fs::output::{PARTIAL_PREFIX, PARTIAL_SUFFIX};
use ckpt_core::read::FileKind;

/// A path that could not be listed, and why.
pub type Unlisted = (PathBuf, Error);

/// Git's own folder holds checkpoints by content, and an interrupted write of ours holds half of
/// one.
fn is_passed_over(name: &str) -> bool {
    name == ".git" || name.starts_with(PARTIAL_PREFIX) && name.ends_with(PARTIAL_SUFFIX)
}

/// Files, links and folders, without `root` itself.
pub fn walk(root: &Path, follows_links: bool) -> Vec<Result<PathBuf, Unlisted>> {
    let entries = walkdir::WalkDir::new(root)
        .min_depth(1)
        .follow_links(follows_links)
        .sort_by(|a, b| alphanumeric_sort::compare_os_str(a.file_name(), b.file_name()))
        .into_iter();
    let mut paths = Vec::new();
    for entry in entries.filter_entry(|entry| !is_passed_over(&entry.file_name().to_string_lossy()))
    {
        match entry {
            Ok(entry) => paths.push(Ok(entry.into_path())),
            // What a link back to an ancestor leads to is walked anyway.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => paths.push(dangling_link(&error, root)),
        }
    }
    paths
}

/// What a run has left in a folder.
#[derive(Default)]
pub struct Saves {
    pub checkpoints: Vec<PathBuf>,
    /// Statistics and replay buffers.
    pub sidecars: Vec<PathBuf>,
    /// Monitor files, evaluations and progress.
    pub logs: Vec<PathBuf>,
    /// What may be one of those and cannot be read, each with an error that names it.
    pub unreadable: Vec<(PathBuf, Error)>,
}

/// Backups are left out, since each would be a second copy of its agent.
pub fn saves(root: &Path) -> Saves {
    let paths = walk(root, true).into_par_iter();
    let paths = paths.filter(|path| !path.as_deref().is_ok_and(is_backup));
    let mut saves = Saves::default();
    for (path, kind) in paths.map(with_kind).collect::<Vec<_>>() {
        match kind {
            _ if super::inspect::logs::is_log(&path) => saves.logs.push(path),
            Ok(FileKind::Checkpoint) => saves.checkpoints.push(path),
            Ok(FileKind::Statistics | FileKind::ReplayBuffer) => saves.sidecars.push(path),
            Ok(_) => {}
            Err(why) => saves.unreadable.push((path, why)),
        }
    }
    saves
}

/// Whether it is what a migration in place keeps of a file that is still there.
pub fn is_backup(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| suffix == "bak") && path.with_extension("").exists()
}

/// Whether it is a folder to search, and not one unpacked checkpoint.
pub fn is_searched(path: &Path) -> bool {
    path.is_dir() && FileKind::of(path).ok() != Some(FileKind::Checkpoint)
}

/// A path with its kind, or why that is not known.
pub type Found = (PathBuf, Result<FileKind>);

pub fn with_kind(path: Result<PathBuf, Unlisted>) -> Found {
    match path {
        Ok(path) => {
            let kind = FileKind::of(&path);
            (path, kind)
        }
        Err((path, why)) => (path.clone(), Err(why.within(path.display()))),
    }
}

/// A link that leads nowhere is still a path. Any other failure is reported.
fn dangling_link(error: &walkdir::Error, root: &Path) -> Result<PathBuf, Unlisted> {
    let path = error.path().unwrap_or(root).to_owned();
    if path.is_symlink() && !path.exists() {
        return Ok(path);
    }
    let why = match error.io_error() {
        Some(cause) => cause.to_string(),
        None => error.to_string(),
    };
    Err((path, Error::new(ErrorKind::Io, why)))
}
