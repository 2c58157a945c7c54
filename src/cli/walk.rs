//! Every path under a folder, in a stable order.

use std::path::{Path, PathBuf};

use crate::base::output::{PARTIAL_PREFIX, PARTIAL_SUFFIX};

/// A path that could not be listed, and why.
pub type Unlisted = (PathBuf, String);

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
        .sort_by_file_name()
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
    Err((path, why))
}
