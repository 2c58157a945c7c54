//! The checkpoints of a folder, run by run and in order of steps.
//!
//! Each is read twice, first for its place and then for its health. So only a few are ever held.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;

use super::file::InspectedAgent;
use super::health::{Health, Metrics};
use super::logs::{self, Logs};
use crate::jobs::{Control, walk};
use ckpt_core::error::{Error, ErrorKind, Result};
use ckpt_core::fs::output::folder_of;
use ckpt_core::read::{FileKind, ReadOptions};
use ckpt_core::sidecar;
use ckpt_core::{Algorithm, Value};

/// So many checkpoints are looked at together.
const CHUNK: usize = 32;

struct Place {
    path: PathBuf,
    steps: u64,
    /// A hash of its folder, its algorithm and its tensors' shapes.
    family: u64,
    run: usize,
}

/// The health of one checkpoint of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckpointHealth {
    /// Where it is.
    pub path: PathBuf,
    /// Checkpoints with the same number are taken for one run.
    pub run: usize,
    /// Its algorithm.
    pub algorithm: Algorithm,
    /// Its numbers.
    pub metrics: Metrics,
    /// Whether it has `VecNormalize` statistics.
    pub has_statistics: bool,
    /// The sidecar file that they come from, if any.
    pub statistics_file: Option<PathBuf>,
    /// What is not finite, or has grown too fast since earlier checkpoints of its run. The worst is first.
    pub troubles: Vec<String>,
    /// The entries of `ep_info_buffer`.
    pub episodes: Vec<Value>,
}

/// What is known of a folder after all its checkpoints have been seen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunHealth {
    /// The earliest checkpoint with troubles.
    pub first_wrong: Option<PathBuf>,
    /// What SB3 has logged, for each folder.
    pub logs: Vec<Logs>,
    /// The files of statistics and the replay buffers.
    pub sidecars: Vec<PathBuf>,
    /// The files that cannot be read, and why.
    pub unreadable: Vec<(PathBuf, Error)>,
}

/// Checks the health of every checkpoint under `folder`.
///
/// `each` gets them in order of steps, as they are read, so that a folder of any size fits in memory.
///
/// # Errors
/// If the folder has no checkpoint and no log, the job is stopped, or `each` fails.
pub fn check_run<E: From<Error>>(
    folder: impl AsRef<Path>,
    options: &ReadOptions,
    control: &Control,
    mut each: impl FnMut(CheckpointHealth) -> Result<(), E>,
) -> Result<RunHealth, E> {
    let folder = folder.as_ref();
    let (pool, options) = (control.pool()?, &options.clone().for_many());
    let saves = pool.install(|| walk::saves(folder));
    if saves.checkpoints.is_empty() && saves.unreadable.is_empty() && saves.logs.is_empty() {
        return Err(Error::foreign("found no checkpoint in this folder")
            .within(folder.display())
            .into());
    }
    let mut report = RunHealth {
        first_wrong: None,
        logs: logs::read(&saves.logs),
        sidecars: saves.sidecars,
        unreadable: saves.unreadable,
    };
    let count_one = control.counter(2 * saves.checkpoints.len());
    let found: Vec<_> = pool.install(|| {
        let damaged = report
            .sidecars
            .par_iter()
            .filter_map(|path| Some((path.clone(), damage(path, options)?)));
        report.unreadable.par_extend(damaged);
        let place = |path: PathBuf| Ok((control.check().map(|()| place(&path, options))?, path));
        saves
            .checkpoints
            .into_par_iter()
            .map(place)
            .inspect(|_| count_one())
            .collect::<Result<_>>()
    })?;
    let mut places = Vec::new();
    for (place, path) in found {
        match place {
            Ok(place) => places.push(place),
            Err(error) => report.unreadable.push((path, error)),
        }
    }
    number_runs(&mut places);
    places.sort_by_key(|place| place.steps);

    let mut history = History::new(&places);
    for chunk in places.chunks(CHUNK) {
        control.check()?;
        let examined: Vec<_> = pool.install(|| {
            chunk
                .par_iter()
                .map(|place| examine(place, options))
                .collect()
        });
        for (place, examined) in chunk.iter().zip(examined) {
            count_one();
            match examined {
                Ok((mut entry, health)) => {
                    entry.troubles = history.troubles(place.run, health);
                    if report.first_wrong.is_none() && !entry.troubles.is_empty() {
                        report.first_wrong = Some(place.path.clone());
                    }
                    each(entry)?;
                }
                Err(error) => report.unreadable.push((place.path.clone(), error)),
            }
        }
    }
    Ok(report)
}

/// A replay buffer is too large to read for that alone.
fn damage(path: &Path, options: &ReadOptions) -> Option<Error> {
    FileKind::of(path)
        .ok()
        .filter(|&kind| kind == FileKind::Statistics)?;
    let error = options.examine(path).check().err()?;
    (error.kind() != ErrorKind::Refused).then_some(error)
}

fn place(path: &Path, options: &ReadOptions) -> Result<Place> {
    let checkpoint = InspectedAgent::read(path, options)?.checkpoint;
    let mut family = DefaultHasher::new();
    (folder_of(path), checkpoint.algorithm).hash(&mut family);
    for (_, tensor) in &checkpoint.tensors {
        tensor.shape().hash(&mut family);
    }
    Ok(Place {
        path: path.to_owned(),
        steps: checkpoint.progress.num_timesteps,
        family: family.finish(),
        run: 0,
    })
}

/// Checkpoints of one family are one run, unless `CheckpointCallback` has given them several prefixes.
fn number_runs(places: &mut [Place]) {
    let prefix = |place: &Place| sidecar::callback_name(&place.path).map(|(prefix, _)| prefix);
    let mut prefixes: HashMap<_, IndexSet<_>> = HashMap::new();
    for place in places.iter() {
        prefixes
            .entry(place.family)
            .or_default()
            .extend(prefix(place));
    }
    let mut runs = IndexSet::new();
    for place in places {
        let prefix = prefix(place).filter(|_| prefixes[&place.family].len() > 1);
        (place.run, _) = runs.insert_full((place.family, prefix));
    }
}

fn examine(place: &Place, options: &ReadOptions) -> Result<(CheckpointHealth, Health)> {
    let subject = InspectedAgent::read(&place.path, options)?;
    let checkpoint = &subject.checkpoint;
    let statistics = checkpoint.statistics.clone();
    let has_statistics = statistics.is_some();
    let health = Health::of(checkpoint, statistics, &subject.refusals)
        .map_err(|error| error.within(place.path.display()))?;
    let entry = CheckpointHealth {
        path: place.path.clone(),
        run: place.run,
        algorithm: checkpoint.algorithm,
        metrics: health.metrics,
        has_statistics,
        episodes: checkpoint.episodes().to_vec(),
        statistics_file: subject.files.statistics.path,
        troubles: Vec::new(),
    };
    Ok((entry, health))
}

/// The first and the last sound checkpoint of each run that has more to come.
struct History {
    earlier: HashMap<usize, [Health; 2]>,
    left: IndexMap<usize, usize>,
}

impl History {
    fn new(places: &[Place]) -> Self {
        let mut left = IndexMap::new();
        for place in places {
            *left.entry(place.run).or_default() += 1;
        }
        Self {
            earlier: HashMap::new(),
            left,
        }
    }

    fn troubles(&mut self, run: usize, health: Health) -> Vec<String> {
        let earlier = self.earlier.remove(&run);
        // An untrained agent is no measure, and two of the same step are no before and after.
        let before = earlier.as_ref().filter(|[_, last]| {
            (1..health.metrics.num_timesteps).contains(&last.metrics.num_timesteps)
        });
        let troubles = health.troubles(before.map(<[Health; 2]>::each_ref));
        self.left[&run] -= 1;
        let kept = match earlier {
            _ if self.left[&run] == 0 => None,
            earlier if !troubles.is_empty() => earlier,
            Some([first, _]) if first.metrics.num_timesteps > 0 => Some([first, health]),
            _ => Some([health.clone(), health]),
        };
        self.earlier.extend(kept.map(|kept| (run, kept)));
        troubles
    }
}
