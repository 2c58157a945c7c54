//! Every path under a folder, in a stable order.

use std::path::{Path, PathBuf};

use crate::base::output::{PARTIAL_PREFIX, PARTIAL_SUFFIX};

/// A path that could not be listed, and why.
pub type Unlisted = (PathBuf, String);

/// Git's own folder holds checkpoints by content, and an interrupted write of ours holds half of one.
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
    let path = |entry: Result<walkdir::DirEntry, walkdir::Error>| match entry {
        Ok(entry) => Some(Ok(entry.into_path())),
        // What a link back to an ancestor leads to is walked anyway.
        Err(error) if error.loop_ancestor().is_some() => None,
        Err(error) => {
            let path = error.path().unwrap_or(root).to_owned();
            Some(if path.is_symlink() && !path.exists() {
                Ok(path)
            } else {
                Err((
                    path,
                    error
                        .io_error()
                        .map_or_else(|| error.to_string(), ToString::to_string),
                ))
            })
        }
    };
    entries
        .filter_entry(|entry| !is_passed_over(&entry.file_name().to_string_lossy()))
        .filter_map(path)
        .collect()
}
