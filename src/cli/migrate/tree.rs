//! Mirrors a folder: checkpoints are migrated, and the rest is copied.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{FileKind, ReadOptions, WriteOptions, migrate};
use anyhow::{Context, bail};
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::render::{self, Migrated};
use super::{Arguments, pairing, replace};
use crate::cli::walk;

/// What became of one path.
pub enum Entry {
    Migrated(Box<Migrated>),
    /// Copied, or left where it is.
    Other {
        path: PathBuf,
        is_pickle: bool,
    },
    /// A folder, or a member of an unpacked checkpoint.
    Nothing,
}

struct Mirror<'a> {
    arguments: &'a Arguments,
    read: &'a ReadOptions,
    write: WriteOptions,
    statistics: HashSet<&'a Path>,
}

pub fn run(arguments: &Arguments, read: &ReadOptions) -> anyhow::Result<u8> {
    let old = &arguments.old;
    arguments.new.iter().try_for_each(|new| check_apart(old, new))?;
    let sort = |path: Result<PathBuf, walk::Unlisted>| match path {
        Ok(path) => {
            let kind = FileKind::of(&path).map_err(|error| error.to_string());
            (path, kind)
        }
        Err((path, why)) => (path.clone(), Err(format!("{}: {why}", path.display()))),
    };
    let paths: Vec<_> = walk::walk(old, false).into_par_iter().map(sort).collect();
    let is_work = |kind: &Result<_, _>| !matches!(kind, Ok(FileKind::Other | FileKind::Pickle | FileKind::Member));
    if !paths.iter().any(|(_, kind)| is_work(kind)) {
        bail!("{}: found no checkpoint, statistics or replay buffer in this folder", old.display());
    }
    let statistics = paths.iter().filter(|(_, kind)| kind == &Ok(FileKind::Statistics)).map(|(path, _)| path.as_path()).collect();
    let mirror = Mirror { arguments, read, write: arguments.write_options().statistics_twin(false), statistics };
    let progress = ProgressBar::new(paths.len() as u64);
    let entries: Vec<_> =
        paths.par_iter().with_max_len(1).map(|(path, kind)| mirror.entry(path, kind)).inspect(|_| progress.inc(1)).collect();
    progress.finish_and_clear();
    render::tree(&entries, arguments)
}

/// Otherwise a run would read what it writes, or write over its input.
fn check_apart(old: &Path, new: &Path) -> anyhow::Result<()> {
    let (old, absolute) = (old.canonicalize()?, std::path::absolute(new)?);
    if absolute.ancestors().any(|part| part.ends_with("..") && !part.exists()) {
        bail!("{}: the path leads through a folder that does not exist", new.display());
    }
    let existing = absolute.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default();
    if existing.starts_with(&old) || new.exists() && old.starts_with(&existing) {
        bail!("{}: the two folders overlap; name one that lies apart, or use --in-place", new.display());
    }
    if new.exists() && !new.is_dir() {
        bail!("{}: this is a file, and a folder can only be migrated into a folder", new.display());
    }
    Ok(())
}

impl Mirror<'_> {
    fn target(&self, path: &Path) -> PathBuf {
        match (&self.arguments.new, path.strip_prefix(&self.arguments.old)) {
            (Some(new), Ok(relative)) => new.join(relative),
            _ => path.to_owned(),
        }
    }

    fn entry(&self, path: &Path, kind: &Result<FileKind, String>) -> Entry {
        let is_backup =
            self.arguments.in_place && path.extension().is_some_and(|suffix| suffix == "bak") && path.with_extension("").exists();
        match kind {
            Ok(FileKind::Member) => Entry::Nothing,
            Ok(FileKind::Checkpoint | FileKind::Statistics | FileKind::ReplayBuffer) if !is_backup => {
                Entry::Migrated(Box::new(self.migrate(path)))
            }
            Ok(kind) => match self.copy(path).with_context(|| self.target(path).display().to_string()) {
                Ok(()) if path.is_dir() => Entry::Nothing,
                Ok(()) => Entry::Other { path: path.to_owned(), is_pickle: *kind == FileKind::Pickle },
                Err(error) => Entry::Migrated(Box::new(Migrated::failed(path, format!("{error:#}")))),
            },
            Err(why) => Entry::Migrated(Box::new(Migrated::failed(path, why.clone()))),
        }
    }

    fn migrate(&self, old: &Path) -> Migrated {
        let mut found = pairing::candidates(old).into_iter().filter(|place| self.statistics.contains(place.as_path()));
        let paired = found.next().filter(|_| found.next().is_none());
        let read = paired.iter().fold(self.read.clone(), ReadOptions::vecnormalize);
        // An unpacked checkpoint becomes a zip beside its folder.
        let suffix = if replace::with_suffix(old, ".zip").exists() { ".unpacked.zip" } else { ".zip" };
        let target = self.target(&if old.is_dir() {
            replace::with_suffix(old, if self.arguments.in_place { ".unpacked.zip" } else { suffix })
        } else {
            old.to_owned()
        });
        let Arguments { force, dry_run, .. } = *self.arguments;
        let mut migrated = if target == old {
            replace::in_place(old, &read, &self.write, dry_run)
        } else if target.is_file() && !force && !dry_run {
            replace::again(old, &target, &read, &self.write)
        } else {
            Migrated::new(old, migrate(old, &target, &read, &self.write.clone().overwrite(force || dry_run)))
        };
        migrated.statistics = paired;
        migrated
    }

    fn copy(&self, path: &Path) -> anyhow::Result<()> {
        let target = self.target(path);
        if target == path || self.arguments.dry_run {
            return Ok(());
        }
        fs::create_dir_all(target.parent().unwrap_or(&target))?;
        #[cfg(unix)]
        if let Ok(link) = fs::read_link(path) {
            let is_done = fs::read_link(&target).is_ok_and(|existing| existing == link);
            return if is_done { Ok(()) } else { Ok(std::os::unix::fs::symlink(link, &target)?) };
        }
        if path.is_dir() {
            return if FileKind::of(path)? == FileKind::Other { Ok(fs::create_dir_all(&target)?) } else { Ok(()) };
        }
        match (path.is_file(), target.is_file()) {
            (false, _) => bail!("only files, folders and links can be copied"),
            (_, true) if replace::is_same_content(path, &target)? => Ok(()),
            (_, true) if !self.arguments.force => bail!("the file exists and differs; pass --force to replace it"),
            _ => Ok(replace::copy(path, &target)?),
        }
    }
}
