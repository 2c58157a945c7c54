//! A whole folder: checkpoints are migrated, and the rest is copied.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::collisions;
use super::mirror::Mirror;
use super::report::{MigratedFile, MigrationReport, Status};
use super::{Migration, Target};
use crate::jobs::walk::{self, Found, with_kind};
use ckpt_core::error::{Error, Result};
use ckpt_core::formats::archive::Folder;
use ckpt_core::formats::magic;
use ckpt_core::fs::blob::Blob;
use ckpt_core::fs::output;
use ckpt_core::fs::output::{FolderLock, with_suffix};
use ckpt_core::lint::{Finding, Rule};
use ckpt_core::read::other_files::{Screening, screen};
use ckpt_core::read::{FileKind, Identified, ReadOptions};
use ckpt_core::write::WriteOptions;
use ckpt_core::write::commit::Existing;
use ckpt_core::{migrate, sidecar};

/// What became of one path.
enum Entry {
    Migrated(Box<MigratedFile>),
    /// Copied, or left where it is.
    Other {
        path: PathBuf,
        is_pickle: bool,
    },
    /// A replay buffer that cannot follow its agent to other spaces, and why.
    LeftBehind(PathBuf, String),
    /// A link to a folder elsewhere.
    LinkOut(PathBuf),
    /// A folder, or a member of an unpacked checkpoint.
    Nothing,
}

fn failed(path: &Path, error: Error) -> Entry {
    Entry::Migrated(Box::new(MigratedFile::failed(path, error)))
}

struct Walk<'a> {
    old: &'a Path,
    read: &'a ReadOptions,
    is_in_place: bool,
    is_dry_run: bool,
    overwrites: bool,
    write: WriteOptions,
    /// `None` if the files stay where they are.
    mirror: Option<Mirror<'a>>,
    /// The paths that would take the place of another in the mirror, with that one.
    collisions: HashMap<PathBuf, &'a Path>,
}

pub(super) fn run(job: &Migration, old: &Path, target: Target) -> Result<MigrationReport> {
    let overwrites = job.write.placement.existing == Existing::Replace;
    let new = match target {
        Target::Path(new) => Some(new),
        _ => None,
    };
    let mut mirror = new
        .map(|new| Mirror::new(old, new, overwrites))
        .transpose()?;
    let paths: Vec<Found> = walk::walk(old, false)
        .into_par_iter()
        .map(|path| job.control.check().map(|()| with_kind(path)))
        .collect::<Result<_>>()?;
    if !paths.iter().any(is_work) {
        return Err(Error::invalid(format!(
            "{}: found no checkpoint, statistics or replay buffer in this folder",
            old.display()
        )));
    }
    if let Some(mirror) = &mut mirror {
        for (link, _) in paths.iter().filter(|(path, _)| path.is_symlink()) {
            mirror.protect_link(link);
        }
    }
    let collisions = new.map_or_else(HashMap::new, |new| {
        collisions::in_mirror(
            &Vec::from_iter(paths.iter().map(|(path, _)| path.as_path())),
            new,
        )
    });
    let tree = Walk {
        collisions,
        old,
        read: &job.read,
        is_in_place: target == Target::InPlace,
        is_dry_run: job.write.placement.is_dry_run,
        overwrites,
        write: job.write_options().statistics_sidecar(false),
        mirror,
    };

    let mut entries = Vec::new();
    let new_folders = tree.make_folders(&paths, &mut entries)?;
    let count_one = job.control.counter(paths.len());
    entries.par_extend(
        paths
            .par_iter()
            .with_max_len(1)
            .filter(|_| job.control.check().is_ok())
            .map(|(path, kind)| tree.entry(path, kind))
            .inspect(|_| count_one()),
    );

    if tree.is_in_place && !tree.is_dry_run {
        for entry in &mut entries {
            if let Entry::Migrated(migrated) = entry
                && migrated.old.is_dir()
                && migrated.error.is_none()
                && let Err(error) = retire_unpacked(migrated)
            {
                *entry = failed(&migrated.old.clone(), error);
            }
        }
    }
    for folder in new_folders.into_iter().rev() {
        if let Some(Err(error)) = tree
            .mirror
            .as_ref()
            .map(|mirror| mirror.finish_folder(folder))
        {
            entries.push(failed(folder, error));
        }
    }
    job.control.check()?;
    Ok(gathered(entries))
}

/// An unpacked checkpoint still holds its code after it has become a zip, so its members become
/// backups. On the Hugging Face Hub it is a copy of the zip beside it, and then leaves no second one.
fn retire_unpacked(migrated: &mut MigratedFile) -> Result<()> {
    let zip = with_suffix(&migrated.old, ".zip");
    if let Some(written) = migrated.written.first_mut()
        && *written != zip
        && migrated.status == Status::Migrated
        && output::has_same_content(written, &zip)
    {
        std::fs::remove_file(std::mem::replace(written, zip))?;
    }
    for name in Folder::at(&migrated.old)
        .into_iter()
        .flat_map(|folder| folder.names)
    {
        let member = migrated.old.join(name);
        output::set_aside(&member, &FolderLock::around(&member))?;
    }
    let message = "is an unpacked checkpoint, whose files now end with .bak. They still hold the old code, so delete them once you trust the zip";
    migrated.findings.push(Finding::changed(
        Rule::Sidecar,
        &migrated.old.to_string_lossy(),
        message,
    ));
    Ok(())
}

/// macOS writes these into the mirror by itself, and they describe the old files.
fn is_finder_metadata(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let head = || {
        Blob::on_disk(std::fs::File::open(path).ok()?)
            .ok()?
            .head(8)
            .ok()
    };
    path.is_file()
        && (name == ".DS_Store"
            || name.starts_with("._")
                && head().is_some_and(|head| magic::is_mac_companion(&name, &head)))
}

fn is_work((_, kind): &Found) -> bool {
    !matches!(
        kind,
        Ok(FileKind::Other | FileKind::Pickle | FileKind::Member)
    )
}

fn gathered(entries: Vec<Entry>) -> MigrationReport {
    let mut results = MigrationReport {
        is_of_many: true,
        ..MigrationReport::default()
    };
    for entry in entries {
        match entry {
            Entry::Migrated(migrated) => results.files.push(*migrated),
            Entry::Other { path, is_pickle } => {
                results.other_files += 1;
                if is_pickle {
                    results.pickles.push(path);
                }
            }
            Entry::LeftBehind(path, why) => results.left_behind.push((path, why)),
            Entry::LinkOut(path) => results.links_out.push(path),
            Entry::Nothing => {}
        }
    }
    results
}

impl<'a> Walk<'a> {
    /// Returns those whose mirrors are new. An unpacked checkpoint gets one only if it holds other
    /// files too.
    fn make_folders(&self, paths: &'a [Found], failures: &mut Vec<Entry>) -> Result<Vec<&'a Path>> {
        let mut made = Vec::new();
        let Some(mirror) = self.mirror.as_ref().filter(|_| !self.is_dry_run) else {
            return Ok(made);
        };
        if mirror.make_folder(self.old)? {
            made.push(self.old);
        }
        for (position, (path, kind)) in paths
            .iter()
            .enumerate()
            .filter(|(_, (path, _))| path.is_dir() && !path.is_symlink())
        {
            let mut inside = paths[position + 1..]
                .iter()
                .take_while(|(other, _)| other.starts_with(path));
            if matches!(kind, Ok(FileKind::Checkpoint))
                && inside.all(|(_, kind)| matches!(kind, Ok(FileKind::Member)))
            {
                continue;
            }
            match mirror.make_folder(path) {
                Ok(true) => made.push(path),
                Ok(false) => {}
                Err(error) => failures.push(failed(path, error)),
            }
        }
        Ok(made)
    }

    fn entry(&self, path: &Path, kind: &Result<FileKind>) -> Entry {
        if let Some(first) = self.collisions.get(path) {
            let why = format!(
                "{}: the new folder's file system cannot tell this name from {}; rename one",
                path.display(),
                first.display()
            );
            return failed(path, Error::invalid(why));
        }
        if matches!(kind, Ok(FileKind::Other)) && is_finder_metadata(path) {
            return Entry::Nothing;
        }
        let is_backup = self.is_in_place && walk::is_backup(path);
        match kind {
            Ok(FileKind::Member) => Entry::Nothing,
            Ok(_) if is_backup || self.is_replaced_with_its_target(path) => Entry::Other {
                path: path.to_owned(),
                is_pickle: false,
            },
            Ok(kind @ (FileKind::Other | FileKind::Pickle)) => self
                .copy(path, *kind)
                .unwrap_or_else(|error| failed(path, error)),
            Ok(kind) => match self.migrate(path, *kind) {
                Ok(migrated) => match migrated
                    .findings
                    .iter()
                    .find(|finding| finding.rule == Rule::Reshaped && finding.is_refusal())
                {
                    Some(finding) => self.leave_behind(path, finding),
                    None => Entry::Migrated(Box::new(migrated)),
                },
                Err(error) => failed(path, error),
            },
            Err(why) => failed(path, why.clone()),
        }
    }

    /// A link to a file in the folder leads to the migrated file afterwards.
    fn is_replaced_with_its_target(&self, path: &Path) -> bool {
        if !self.is_in_place || !path.is_symlink() {
            return false;
        }
        let places = path.canonicalize().ok().zip(self.old.canonicalize().ok());
        places.is_some_and(|(target, folder)| target.starts_with(folder))
    }

    /// An unpacked checkpoint becomes a zip beside its folder.
    fn target(&self, old: &Path) -> PathBuf {
        let is_name_taken = with_suffix(old, ".zip").exists();
        let name = if old.is_dir() {
            with_suffix(
                old,
                if is_name_taken {
                    ".unpacked.zip"
                } else {
                    ".zip"
                },
            )
        } else {
            old.to_owned()
        };
        match &self.mirror {
            Some(mirror) => mirror.target(&name),
            None => name,
        }
    }

    fn migrate(&self, old: &Path, kind: FileKind) -> Result<MigratedFile> {
        let target = self.target(old);
        let mut write = self.write.clone();
        write.rescues_statistics = true;
        if let Some(mirror) = &self.mirror {
            // A dry run leaves a link in the way that overwriting would remove.
            if !(self.is_dry_run && self.overwrites) {
                mirror.check(&target)?;
            }
            // Those that the input has are migrated on their own.
            let pairs = sidecar::named_sidecars(old)
                .into_iter()
                .zip(sidecar::named_sidecars(&target));
            let is_stale = |(own, mirrored): &(PathBuf, PathBuf)| {
                kind == FileKind::Checkpoint && !own.exists() && mirror.check(mirrored).is_ok()
            };
            write.placement.sidecars = pairs
                .filter(is_stale)
                .map(|(_, mirrored)| mirrored)
                .collect();
        }
        write.placement.existing = if target == old {
            Existing::BackUp
        } else if self.overwrites {
            Existing::Replace
        } else {
            Existing::Compare
        };
        let mut migrated = MigratedFile::new(old, migrate(old, &target, self.read, &write));
        migrated.target = Some(target);
        Ok(migrated)
    }

    /// What an earlier run has put in its place would not fit the new agent.
    fn leave_behind(&self, buffer: &Path, finding: &Finding) -> Entry {
        let stale = self.target(buffer);
        let mut why = finding.message.to_string();
        if self.overwrites && !self.is_dry_run && stale.is_file() {
            let is_ours = self
                .mirror
                .as_ref()
                .map(|mirror| mirror.check(&stale))
                .transpose();
            match is_ours.and_then(|_| output::set_aside(&stale, &FolderLock::around(&stale))) {
                Ok(_) => why += "; the one that was in its place has `.bak` added",
                Err(error) => return failed(buffer, error),
            }
        }
        Entry::LeftBehind(buffer.to_owned(), why)
    }

    fn copy(&self, path: &Path, kind: FileKind) -> Result<Entry> {
        if path.is_dir() && !path.is_symlink() {
            return Ok(Entry::Nothing);
        }
        // RL Zoo's settings are text that the user must edit, so they are copied and left to lint.
        if let Screening::Findings(findings) = screen(path, Identified::new(path)?, self.read)
            && path.extension().is_none_or(|suffix| suffix != "yml")
            && findings.iter().any(Finding::is_refusal)
        {
            return Ok(Entry::Migrated(Box::new(MigratedFile::held_back(
                path, findings,
            ))));
        }
        if let Some(mirror) = self.mirror.as_ref()
            && !self.is_dry_run
        {
            mirror.copy(path)?;
        }
        Ok(if !path.is_dir() {
            Entry::Other {
                path: path.to_owned(),
                is_pickle: kind == FileKind::Pickle,
            }
        } else if self
            .mirror
            .as_ref()
            .is_some_and(|mirror| mirror.leads_out(path))
        {
            Entry::LinkOut(path.to_owned())
        } else {
            Entry::Nothing
        })
    }
}
