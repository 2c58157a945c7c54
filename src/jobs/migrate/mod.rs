//! Migrates a file, several files or a whole folder.

mod collisions;
mod folder;
mod mirror;
mod report;

use std::path::{Path, PathBuf};

use ckpt_core::read::resolve;
use ckpt_core::text::listed;
use ckpt_core::write::commit::Existing;
use ckpt_core::write::outputs;
use ckpt_core::{Error, FileKind, Finding, ReadOptions, Result, Rule, WriteOptions, migrate};
use rayon::prelude::*;

pub use self::report::{MigratedFile, MigrationReport, Status, Summary};
use super::{Control, walk};

/// What `ckpt-migrate` does.
///
/// A file that is refused or fails is an entry of the report. An `Err` means that the job could not
/// start, or was stopped.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Migration {
    /// What to allow, replace and leave out.
    pub read: ReadOptions,
    /// What to write, and what may be replaced.
    pub write: WriteOptions,
    /// Progress and stopping.
    pub control: Control,
}

/// Where the outputs go.
#[derive(Clone, Copy, PartialEq)]
enum Target<'a> {
    Path(&'a Path),
    InPlace,
    Nowhere,
}

impl Migration {
    /// Migrates the file `old` to `new`, or mirrors the folder `old` into `new`.
    ///
    /// # Errors
    /// If the folders overlap, `old` has nothing to migrate, or the name of `new` promises another
    /// format.
    pub fn run(&self, old: impl AsRef<Path>, new: impl AsRef<Path>) -> Result<MigrationReport> {
        self.run_on(old.as_ref(), Target::Path(new.as_ref()))
    }

    /// Reports what a migration would do, and writes nothing.
    ///
    /// # Errors
    /// If `old` is a folder with nothing to migrate.
    pub fn dry_run(&self, old: impl AsRef<Path>) -> Result<MigrationReport> {
        let mut job = self.clone();
        job.write = job.write.dry_run(true);
        job.run_on(old.as_ref(), Target::Nowhere)
    }

    /// Replaces these files, or those of one folder, and keeps each original as `NAME.bak`.
    ///
    /// # Errors
    /// If the options change the spaces, or one of several paths is not a file.
    pub fn run_in_place(&self, paths: &[impl AsRef<Path>]) -> Result<MigrationReport> {
        if !self.read.reshape.is_empty() {
            return Err(Error::invalid(
                "a second run in place would change the spaces again, so name a new file or folder",
            ));
        }
        if let [only] = paths {
            return self.run_on(only.as_ref(), Target::InPlace);
        }
        let paths: Vec<_> = paths.iter().map(|path| resolve(path.as_ref())).collect();
        if let Some(other) = paths.iter().find(|path| !path.is_file()) {
            let message = "this is not a file; a migration in place takes one folder, or the files to replace, and no output";
            return Err(Error::invalid(message).within(other.display()));
        }
        let job = self.for_many()?;
        let replace = |path: &PathBuf| {
            job.control.check()?;
            Ok(MigratedFile {
                target: Some(path.clone()),
                ..job.replace(path)
            })
        };
        let files = job
            .control
            .pool()?
            .install(|| paths.par_iter().map(replace).collect::<Result<_>>())?;
        Ok(MigrationReport {
            files,
            is_of_many: true,
            ..MigrationReport::default()
        })
    }

    fn run_on(&self, old: &Path, target: Target) -> Result<MigrationReport> {
        if old.is_dir() && FileKind::of(old)? != FileKind::Checkpoint {
            let job = self.for_many()?;
            return job
                .control
                .pool()?
                .install(|| folder::run(&job, old, target));
        }
        let write = self.write_options();
        let mut file = match target {
            Target::Path(new) => {
                outputs::check_suffix(old, new)?;
                MigratedFile::new(old, migrate(old, new, &self.read, &write))
            }
            Target::InPlace if old.is_dir() => {
                let message =
                    "an unpacked checkpoint cannot be replaced in place; name the zip to write";
                return Err(Error::invalid(message).within(old.display()));
            }
            Target::InPlace => self.replace(&resolve(old)),
            Target::Nowhere => MigratedFile::new(
                old,
                migrate(old, "NEW.zip", &self.read, &write.overwrite(true)),
            ),
        };
        self.control.check()?;
        if old.is_dir() {
            file.findings.extend(others_inside(old));
        }
        Ok(MigrationReport {
            files: vec![file],
            ..MigrationReport::default()
        })
    }

    fn for_many(&self) -> Result<Self> {
        if self.read.has_given_statistics() {
            return Err(Error::invalid(
                "a file of statistics is for one checkpoint; to give several theirs, name each NAME.vecnormalize.pkl beside NAME.zip",
            ));
        }
        let mut job = self.clone();
        job.read = job.read.for_many().skip_absent_keys(true);
        Ok(job)
    }

    fn write_options(&self) -> WriteOptions {
        self.write.clone().stop_on(self.control.stop.clone())
    }

    fn replace(&self, old: &Path) -> MigratedFile {
        let mut write = self.write_options().statistics_sidecar(false);
        write.placement.existing = Existing::BackUp;
        write.rescues_statistics = true;
        MigratedFile::new(old, migrate(old, old, &self.read, &write))
    }
}

/// An unpacked checkpoint becomes one zip, whatever else its folder holds.
fn others_inside(folder: &Path) -> Option<Finding> {
    let mut others = Vec::new();
    for path in walk::walk(folder, false).into_iter().flatten() {
        if !matches!(
            FileKind::of(&path),
            Ok(FileKind::Other | FileKind::Pickle | FileKind::Member)
        ) {
            others.push(path.display().to_string());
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
        Rule::Sidecar,
        &folder.to_string_lossy(),
        message,
    ))
}
