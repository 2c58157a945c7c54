//! The checkpoints of a folder, run by run and in order of steps.
//!
//! Each is read twice, first for its place and then for its health. So only a few are ever held.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::bail;
use indexmap::{IndexMap, IndexSet};
use indicatif::ProgressBar;
use rayon::prelude::*;
use serde::Serialize;

use super::health::{Health, Signs};
use super::record::{Episode, episodes};
use super::subject::Subject;
use super::table::Table;
use crate::api::{FileKind, ReadOptions, sidecar};
use crate::base::output::folder_of;
use crate::base::{ErrorKind, Result};
use crate::cli::findings::failures;
use crate::cli::program::{Answer, DONE, FAILED, Printer};
use crate::cli::{json, walk};

/// So many checkpoints are looked at together.
const CHUNK: usize = 32;

struct Place {
    path: PathBuf,
    steps: u64,
    /// A hash of its folder, its algorithm and its tensors' shapes.
    kin: u64,
    run: usize,
}

#[derive(Serialize)]
struct Entry {
    path: String,
    /// Checkpoints with the same number are taken for one run.
    run: usize,
    algorithm: &'static str,
    #[serde(flatten)]
    signs: Signs,
    has_statistics: bool,
    statistics_file: Option<String>,
    troubles: Vec<String>,
    episodes: Vec<Episode>,
}

pub fn run(
    root: &Path,
    options: &ReadOptions,
    is_json: bool,
    print: Printer,
) -> anyhow::Result<Answer> {
    let mut saves = walk::saves(root);
    if saves.checkpoints.is_empty() && saves.unreadable.is_empty() {
        bail!("{}: found no checkpoint in this folder", root.display());
    }
    let damaged = saves
        .side_files
        .par_iter()
        .filter_map(|path| Some((path.clone(), damage(path, options)?)));
    saves.unreadable.par_extend(damaged);
    let progress = ProgressBar::new(2 * saves.checkpoints.len() as u64);
    let mut places = Vec::new();
    let found = saves
        .checkpoints
        .into_par_iter()
        .map(|path| (place(&path, options), path));
    for (place, path) in found.inspect(|_| progress.inc(1)).collect::<Vec<_>>() {
        match place {
            Ok(place) => places.push(place),
            Err(error) => saves.unreadable.push((path, error.to_string())),
        }
    }
    number_runs(&mut places);
    places.sort_by_key(|place| place.steps);

    let mut table = Table::new(root);
    let mut history = History::new(&places);
    let mut separator = "";
    if is_json {
        progress.finish_and_clear();
        print(&format!(
            "{{\n  \"version\": {},\n  \"checkpoints\": [",
            json::VERSION
        ))?;
    }
    for chunk in places.chunks(CHUNK) {
        let examined: Vec<_> = chunk
            .par_iter()
            .map(|place| examine(place, options, is_json))
            .collect();
        for (place, examined) in chunk.iter().zip(examined) {
            let (mut entry, health) = match examined {
                Ok(examined) => examined,
                Err(error) => {
                    saves
                        .unreadable
                        .push((place.path.clone(), error.to_string()));
                    continue;
                }
            };
            entry.troubles = history.judge(place.run, health);
            table.add(&place.path, place.run, entry.signs, &entry.troubles);
            if is_json {
                print(&format!("{separator}\n    {}", json::line(&entry)?))?;
                separator = ",";
            }
        }
        progress.inc(chunk.len() as u64);
    }
    progress.finish_and_clear();
    if is_json {
        print(&json_end(&table, &saves.side_files, &saves.unreadable)?)?;
    } else {
        table.print(print)?;
    }
    let code = if saves.unreadable.is_empty() {
        DONE
    } else {
        FAILED
    };
    Ok(Answer {
        complaints: failures(&saves.unreadable),
        ..code.into()
    })
}

fn json_end(
    table: &Table,
    side_files: &[PathBuf],
    unreadable: &[(PathBuf, String)],
) -> anyhow::Result<String> {
    Ok(format!(
        "\n  ],\n  \"first_wrong\": {},\n  \"side_files\": {},\n  \"unreadable\": {}\n}}\n",
        json::line(&table.first_wrong().map(json::path))?,
        json::line(&json::paths(side_files))?,
        json::line(&json::failures(unreadable))?
    ))
}

/// A replay buffer is too large to read for that alone.
fn damage(path: &Path, options: &ReadOptions) -> Option<String> {
    FileKind::of(path)
        .ok()
        .filter(|&kind| kind == FileKind::Statistics)?;
    let error = options.examine(path).check().err()?;
    (error.kind() != ErrorKind::Refused).then(|| error.to_string())
}

fn place(path: &Path, options: &ReadOptions) -> Result<Place> {
    let checkpoint = Subject::read(path, options)?.checkpoint;
    let mut kin = DefaultHasher::new();
    (folder_of(path), checkpoint.algorithm).hash(&mut kin);
    for (_, tensor) in &checkpoint.tensors {
        tensor.shape().hash(&mut kin);
    }
    Ok(Place {
        path: path.to_owned(),
        steps: checkpoint.progress.num_timesteps,
        kin: kin.finish(),
        run: 0,
    })
}

/// Kin are one run, unless `CheckpointCallback` has given them several prefixes.
fn number_runs(places: &mut [Place]) {
    let prefix = |place: &Place| sidecar::callback_name(&place.path).map(|(prefix, _)| prefix);
    let mut prefixes: HashMap<_, IndexSet<_>> = HashMap::new();
    for place in places.iter() {
        prefixes.entry(place.kin).or_default().extend(prefix(place));
    }
    let mut runs = IndexSet::new();
    for place in places {
        let prefix = prefix(place).filter(|_| prefixes[&place.kin].len() > 1);
        (place.run, _) = runs.insert_full((place.kin, prefix));
    }
}

fn examine(place: &Place, options: &ReadOptions, has_episodes: bool) -> Result<(Entry, Health)> {
    let subject = Subject::read(&place.path, options)?;
    let checkpoint = &subject.checkpoint;
    let statistics = checkpoint.statistics.clone();
    let has_statistics = statistics.is_some();
    let health = Health::of(checkpoint, statistics, &subject.refusals)
        .map_err(|error| error.within(place.path.display()))?;
    let entry = Entry {
        path: json::path(&place.path).into_owned(),
        run: place.run,
        algorithm: checkpoint.algorithm.name(),
        signs: health.signs,
        has_statistics,
        statistics_file: subject
            .files
            .statistics
            .path
            .as_deref()
            .map(|path| json::path(path).into_owned()),
        troubles: Vec::new(),
        episodes: if has_episodes {
            episodes(checkpoint)
        } else {
            Vec::new()
        },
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

    fn judge(&mut self, run: usize, health: Health) -> Vec<String> {
        let earlier = self.earlier.remove(&run);
        // An untrained agent is no measure, and two of the same step are no before and after.
        let before = earlier.as_ref().filter(|[_, last]| {
            (1..health.signs.num_timesteps).contains(&last.signs.num_timesteps)
        });
        let troubles = health.troubles(before.map(<[Health; 2]>::each_ref));
        self.left[&run] -= 1;
        let kept = match earlier {
            _ if self.left[&run] == 0 => None,
            earlier if !troubles.is_empty() => earlier,
            Some([first, _]) if first.signs.num_timesteps > 0 => Some([first, health]),
            _ => Some([health.clone(), health]),
        };
        self.earlier.extend(kept.map(|kept| (run, kept)));
        troubles
    }
}
