//! Writing where a file already is: a rerun, or `--in-place`. Output is deterministic, so the same bytes mean done.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use crate::{ReadOptions, WriteOptions, migrate};
use anyhow::{Context, bail};
use tempfile::TempPath;

use super::render::Migrated;

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// An empty file beside `target`, which goes away unless it is kept.
fn beside(target: &Path) -> io::Result<TempPath> {
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    Ok(tempfile::Builder::new().prefix(".ckpt-").suffix(".partial").tempfile_in(folder)?.into_temp_path())
}

pub fn is_same_content(a: &Path, b: &Path) -> io::Result<bool> {
    if fs::metadata(a)?.len() != fs::metadata(b)?.len() {
        return Ok(false);
    }
    let (mut a, mut b) = (BufReader::with_capacity(1 << 18, File::open(a)?), BufReader::with_capacity(1 << 18, File::open(b)?));
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let len = left.len().min(right.len());
        if len == 0 || left[..len] != right[..len] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(len);
        b.consume(len);
    }
}

/// The copy gets its name only when it is whole.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let partial = beside(to)?;
    let mut file = File::options().write(true).open(&partial)?;
    io::copy(&mut File::open(from)?, &mut file)?;
    file.set_permissions(fs::metadata(from)?.permissions())?;
    file.sync_all()?;
    Ok(partial.persist(to)?)
}

/// Migrates beside `target`. If the result differs from it, `settle` decides.
fn compared(
    old: &Path,
    target: &Path,
    read: &ReadOptions,
    write: &WriteOptions,
    settle: impl FnOnce(TempPath) -> anyhow::Result<()>,
) -> Migrated {
    let partial = match beside(target) {
        Ok(partial) => partial,
        Err(error) => return Migrated::failed(old, format!("{}: {error}", target.display())),
    };
    let mut migrated = Migrated::new(old, migrate(old, &partial, read, &write.clone().overwrite(true).statistics_twin(false)));
    if migrated.failure.is_none() {
        migrated.written = vec![target.to_owned()];
        match is_same_content(&partial, target) {
            Ok(true) => migrated.was_done = true,
            other => {
                migrated.fail_on(other.map_err(Into::into).and_then(|_| settle(partial)).with_context(|| target.display().to_string()))
            }
        }
    }
    migrated
}

/// For a `target` that exists and may not be replaced.
pub fn again(old: &Path, target: &Path, read: &ReadOptions, write: &WriteOptions) -> Migrated {
    compared(old, target, read, write, |_| bail!("the file exists and differs; pass --force to replace it"))
}

pub fn in_place(old: &Path, read: &ReadOptions, write: &WriteOptions, is_dry_run: bool) -> Migrated {
    if is_dry_run {
        let mut migrated =
            Migrated::new(old, migrate(old, with_suffix(old, ".new"), read, &write.clone().overwrite(true).statistics_twin(false)));
        migrated.written.fill(old.to_owned());
        return migrated;
    }
    let mut backup = None;
    let mut migrated = compared(old, old, read, write, |partial| {
        backup = Some(back_up(old)?);
        fs::set_permissions(&partial, fs::metadata(old)?.permissions())?;
        Ok(partial.persist(old)?)
    });
    migrated.backup = backup;
    migrated
}

/// An earlier backup is never replaced: it may be the only original.
fn back_up(old: &Path) -> anyhow::Result<PathBuf> {
    let mut backup = with_suffix(old, ".bak");
    while backup.symlink_metadata().is_ok() {
        if is_same_content(old, &backup).unwrap_or(false) {
            return Ok(backup);
        }
        backup = with_suffix(&backup, ".bak");
    }
    fs::hard_link(old, &backup).or_else(|_| copy(old, &backup)).context("the backup")?;
    Ok(backup)
}
