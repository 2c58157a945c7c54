//! Lists the statistics, the replay buffers and the agents of a folder, by their content.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::environment::zoo::CONFIG;
use crate::error::Result;
use crate::formats::content::{Content, Probe};
use crate::formats::magic;
use crate::fs::blob::Blob;
use crate::fs::output::{PARTIAL_SUFFIX, folder_of, named_after};
use crate::model::Statistics;
use crate::model::evidence::Evidence;
use crate::read::FileKind;
use std::ffi::OsString;

type Sidecars = Vec<(PathBuf, FileKind)>;
pub(crate) type Agents = Vec<(PathBuf, Evidence)>;
/// `None` if reading it needs an option, such as allowing its class.
pub(super) type ReadStatistics = Result<Option<Statistics>>;

#[derive(Debug, Default)]
struct Listing {
    sidecars: OnceLock<Sidecars>,
    agents: OnceLock<Arc<Agents>>,
    configured: OnceLock<Vec<OsString>>,
    statistics: Mutex<HashMap<PathBuf, Arc<OnceLock<ReadStatistics>>>>,
}

/// The folders that one job has listed, so that a run of many checkpoints is listed once.
#[derive(Debug, Default)]
pub(crate) struct Listings(Mutex<HashMap<PathBuf, Arc<Listing>>>);

impl Listings {
    fn of(&self, folder: &Path) -> Arc<Listing> {
        let mut folders = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        folders.entry(folder.to_owned()).or_default().clone()
    }

    /// The files of this kind in the folder of `archive`, sorted by name.
    pub fn near(&self, archive: &Path, kind: FileKind) -> Vec<PathBuf> {
        let stem = named_after(archive, "");
        let folder = folder_of(&stem);
        let listing = self.of(folder);
        let files = listing.sidecars.get_or_init(|| sidecars(folder)).iter();
        files
            .filter(|(_, other)| *other == kind)
            .map(|(name, _)| stem.with_file_name(name))
            .collect()
    }

    /// The folders beside `archive` that hold a configuration.
    pub fn configured_near(&self, archive: &Path) -> Vec<PathBuf> {
        let stem = named_after(archive, "");
        let folder = folder_of(&stem);
        let listing = self.of(folder);
        let names = listing.configured.get_or_init(|| {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            entries
                .filter(|entry| entry.path().join(CONFIG).is_file())
                .map(|entry| entry.file_name())
                .collect()
        });
        names.iter().map(|name| stem.with_file_name(name)).collect()
    }

    /// What `read` gives for a file that every agent of its folder may ask about.
    pub(super) fn statistics(
        &self,
        path: &Path,
        read: fn(&Path) -> ReadStatistics,
    ) -> ReadStatistics {
        let listing = self.of(folder_of(path));
        let mut files = listing
            .statistics
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let file = files.entry(path.to_owned()).or_default().clone();
        drop(files);
        file.get_or_init(|| read(path)).clone()
    }

    /// The agents that `agents` finds in the folder of `sidecar`.
    pub fn agents_near(&self, sidecar: &Path, agents: fn(&Path) -> Agents) -> Arc<Agents> {
        let folder = folder_of(sidecar);
        let listing = self.of(folder);
        listing
            .agents
            .get_or_init(|| Arc::new(agents(folder)))
            .clone()
    }
}

fn sidecars(folder: &Path) -> Sidecars {
    let mut listing = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let ends_with = |suffix: &&str| name.as_encoded_bytes().ends_with(suffix.as_bytes());
        if ![".zip", ".bak", PARTIAL_SUFFIX].iter().any(ends_with) {
            listing.extend(sidecar_kind(&entry.path()).map(|kind| (PathBuf::from(name), kind)));
        }
    }
    listing.sort_by(|(a, _), (b, _)| a.cmp(b));
    listing
}

/// Other libraries' pickles can be huge, so one is parsed only if its first bytes look like ours.
fn sidecar_kind(path: &Path) -> Option<FileKind> {
    if !path.is_file() {
        return None;
    }
    let blob = Blob::on_disk(File::open(path).ok()?).ok()?;
    let head = blob.head(512).ok()?;
    let has = |word: &&str| {
        head.windows(word.len())
            .any(|window| window == word.as_bytes())
    };
    if !magic::is_pickle(&head)
        || !["VecNormalize", "ReplayBuffer", "observation_space"]
            .iter()
            .any(has)
    {
        return None;
    }
    match Probe::new(blob).ok()?.content {
        Content::Object(kind) => Some(FileKind::of_record(kind)),
        _ => None,
    }
}
