//! The other agents of a folder, one of which may own a sidecar file.

use std::path::{Path, PathBuf};

use super::names::is_intermediate;
use crate::read::ReadOptions;
use crate::read::options::Wanted;
use crate::sidecar::listing::Agents;

/// A search reads no more archives than this.
const MAX_NEIGHBOURS: usize = 64;

/// Leaves out the models that a callback saved, since a run's statistics are those of its end.
pub(super) fn agents(folder: &Path) -> Agents {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| {
        path.extension() == Some("zip".as_ref()) && path.is_file() && !is_intermediate(path)
    });
    paths.sort();
    let mut options = ReadOptions::new();
    options.statistics = Wanted::Held;
    let read = |path: PathBuf| {
        let evidence = options.examine(&path).checkpoint?.evidence();
        Some((path, evidence))
    };
    paths
        .into_iter()
        .take(MAX_NEIGHBOURS)
        .filter_map(read)
        .collect()
}
