//! `ckpt-migrate`: arguments in, words out.

mod arguments;
mod causes;
mod collisions;
mod lines;
mod mirror;
mod record;
mod render;
mod result;
mod tree;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::bail;
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;

use self::arguments::Arguments;
use self::result::{Migrated, Results};
use super::command::Command;
use super::findings::shown;
use super::program::Answer;
use super::walk;
use crate::api::place::Existing;
use crate::api::{FileKind, ReadOptions, WriteOptions, files, migrate, resolve};
use crate::base::text::listed;
use crate::lint::{Finding, Rule};

pub(super) fn run(arguments: &Arguments, command: &Command) -> anyhow::Result<Answer> {
    let arguments = &arguments.settled()?;
    let old = &arguments.old;
    let read = arguments.read_options()?;
    if !arguments.more.is_empty() {
        return render::folder(&several_in_place(arguments, read)?, arguments, command);
    }
    if old.is_dir() && FileKind::of(old)? != FileKind::Checkpoint {
        if arguments.statistics.vecnormalize.is_some() {
            bail!(
                "--vecnormalize is for one checkpoint; in a folder, name the statistics NAME.vecnormalize.pkl beside NAME.zip"
            );
        }
        let results = tree::run(arguments, &read.skip_absent_keys(true))?;
        return render::folder(&results, arguments, command);
    }
    if let Some(new) = &arguments.new {
        files::check_suffix(old, new)?;
    }
    let progress = progress_bar(old);
    let counter = progress.clone();
    let write = arguments
        .write_options()
        .on_progress(move |bytes| counter.inc(bytes));
    let mut migrated = match &arguments.new {
        Some(new) => Migrated::new(old, migrate(old, new, &read, &write)),
        None if old.is_dir() && arguments.in_place => {
            bail!(
                "{}: an unpacked checkpoint cannot be replaced in place; name the zip to write",
                old.display()
            )
        }
        None if arguments.in_place => in_place(&resolve(old), &read, write),
        None => Migrated::new(old, migrate(old, "NEW.zip", &read, &write.overwrite(true))),
    };
    progress.finish_and_clear();
    if old.is_dir() {
        migrated.findings.extend(others_inside(old));
    }
    render::single(migrated, arguments, command)
}

fn several_in_place(arguments: &Arguments, read: ReadOptions) -> anyhow::Result<Results> {
    let paths: Vec<_> = [&arguments.old]
        .into_iter()
        .chain(&arguments.more)
        .map(|path| resolve(path))
        .collect();
    if let Some(other) = paths.iter().find(|path| !path.is_file()) {
        bail!(
            "{} is not a file; --in-place takes one folder, or the files to replace, and no output",
            other.display()
        );
    }
    if arguments.statistics.vecnormalize.is_some() {
        bail!("--vecnormalize is for one checkpoint");
    }
    let read = read.skip_absent_keys(true);
    let replace = |path: &PathBuf| Migrated {
        target: Some(path.clone()),
        ..in_place(path, &read, arguments.write_options())
    };
    Ok(Results {
        files: paths.par_iter().map(replace).collect(),
        ..Results::default()
    })
}

fn in_place(old: &Path, read: &ReadOptions, mut write: WriteOptions) -> Migrated {
    write.placement.existing = Existing::BackUp;
    write.rescues_statistics = true;
    Migrated::new(old, migrate(old, old, read, &write.statistics_twin(false)))
}

/// Only a large file takes long enough to need one.
fn progress_bar(old: &Path) -> ProgressBar {
    if !old.is_dir() && resolve(old).metadata().map_or(0, |metadata| metadata.len()) < 64 << 20 {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {elapsed}, {bytes} written")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner().with_style(style);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

/// An unpacked checkpoint becomes one zip, whatever else its folder holds.
fn others_inside(folder: &Path) -> Option<Finding> {
    let mut others = Vec::new();
    for path in walk::walk(folder, false).into_iter().flatten() {
        if !matches!(
            FileKind::of(&path),
            Ok(FileKind::Other | FileKind::Pickle | FileKind::Member)
        ) {
            others.push(shown(&path));
        }
    }
    if others.is_empty() {
        return None;
    }
    let message = format!(
        "is an unpacked checkpoint, and only that was migrated. It also holds {}; migrate each of those, or the folder above",
        listed(&others)
    );
    Some(Finding::kept(
        Rule::SideFile,
        &folder.to_string_lossy(),
        message,
    ))
}
