//! A whole folder: checkpoints are migrated, and the rest is copied.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::bail;
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::arguments::Arguments;
use super::collisions;
use super::mirror::Mirror;
use super::result::{Migrated, Results, Status};
use crate::api::place::Existing;
use crate::api::screen::{Screening, screen};
use crate::api::{FileKind, Identified, ReadOptions, WriteOptions, migrate, sidecar};
use crate::base::blob::Blob;
use crate::base::magic;
use crate::base::output::{self, FolderLock, with_suffix};
use crate::cli::program;
use crate::cli::walk::{self, Found, with_kind};
use crate::formats::archive::Folder;
use crate::lint::{Finding, Rule};

/// What became of one path.
enum Entry {
    Migrated(Box<Migrated>),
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

fn failed(path: &Path, error: &anyhow::Error) -> Entry {
    Entry::Migrated(Box::new(Migrated::failed(path, &program::describe(error))))
}

struct Tree<'a> {
    arguments: &'a Arguments,
    read: &'a ReadOptions,
    write: WriteOptions,
    /// `None` if the files stay where they are.
    mirror: Option<Mirror<'a>>,
    /// The paths that would take the place of another in the mirror, with that one.
    collisions: HashMap<PathBuf, &'a Path>,
}

pub fn run(arguments: &Arguments, read: &ReadOptions) -> anyhow::Result<Results> {
    let old = &arguments.old;
    let mut mirror = arguments
        .new
        .as_ref()
        .map(|new| Mirror::new(old, new, arguments.force))
        .transpose()?;
    let paths: Vec<Found> = walk::walk(old, false)
        .into_par_iter()
        .map(with_kind)
        .collect();
    if !paths.iter().any(is_work) {
        bail!(
            "{}: found no checkpoint, statistics or replay buffer in this folder",
            old.display()
        );
    }
    if let Some(mirror) = &mut mirror {
        for (link, _) in paths.iter().filter(|(path, _)| path.is_symlink()) {
            mirror.protect_link(link);
        }
    }
    let collisions = arguments.new.as_ref().map_or_else(HashMap::new, |new| {
        collisions::in_mirror(
            &Vec::from_iter(paths.iter().map(|(path, _)| path.as_path())),
            new,
        )
    });
    let tree = Tree {
        collisions,
        arguments,
        read,
        write: arguments.write_options().statistics_twin(false),
        mirror,
    };

    let mut entries = Vec::new();
    let new_folders = tree.make_folders(&paths, &mut entries)?;
    let progress = ProgressBar::new(paths.len() as u64);
    entries.par_extend(
        paths
            .par_iter()
            .with_max_len(1)
            .map(|(path, kind)| tree.entry(path, kind))
            .inspect(|_| progress.inc(1)),
    );
    progress.finish_and_clear();
    if arguments.in_place && !arguments.dry_run {
        for entry in &mut entries {
            if let Entry::Migrated(migrated) = entry
                && migrated.old.is_dir()
                && migrated.status.exit_code() == program::DONE
                && let Err(error) = retire_unpacked(migrated)
            {
                *entry = failed(&migrated.old.clone(), &error);
            }
        }
    }
    for folder in new_folders.into_iter().rev() {
        if let Some(Err(error)) = tree
            .mirror
            .as_ref()
            .map(|mirror| mirror.finish_folder(folder))
        {
            entries.push(failed(folder, &error));
        }
    }
    Ok(gathered(entries))
}

/// An unpacked checkpoint still holds its code after it has become a zip, so its members become
/// backups. On the Hugging Face Hub it is a copy of the zip beside it, and then leaves no second one.
fn retire_unpacked(migrated: &mut Migrated) -> anyhow::Result<()> {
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
        Rule::SideFile,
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

fn gathered(entries: Vec<Entry>) -> Results {
    let mut results = Results::default();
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

impl<'a> Tree<'a> {
    /// Returns those whose mirrors are new. An unpacked checkpoint gets one only if it holds other
    /// files too.
    fn make_folders(
        &self,
        paths: &'a [Found],
        failures: &mut Vec<Entry>,
    ) -> anyhow::Result<Vec<&'a Path>> {
        let mut made = Vec::new();
        let Some(mirror) = self.mirror.as_ref().filter(|_| !self.arguments.dry_run) else {
            return Ok(made);
        };
        if mirror.make_folder(&self.arguments.old)? {
            made.push(self.arguments.old.as_path());
        }
        for (position, (path, kind)) in paths
            .iter()
            .enumerate()
            .filter(|(_, (path, _))| path.is_dir() && !path.is_symlink())
        {
            let mut inside = paths[position + 1..]
                .iter()
                .take_while(|(other, _)| other.starts_with(path));
            if *kind == Ok(FileKind::Checkpoint)
                && inside.all(|(_, kind)| *kind == Ok(FileKind::Member))
            {
                continue;
            }
            match mirror.make_folder(path) {
                Ok(true) => made.push(path),
                Ok(false) => {}
                Err(error) => failures.push(failed(path, &error)),
            }
        }
        Ok(made)
    }

    fn entry(&self, path: &Path, kind: &Result<FileKind, String>) -> Entry {
        if let Some(first) = self.collisions.get(path) {
            let why = format!(
                "{}: the new folder's file system cannot tell this name from {}; rename one",
                path.display(),
                first.display()
            );
            return Entry::Migrated(Box::new(Migrated::failed(path, &why)));
        }
        if *kind == Ok(FileKind::Other) && is_finder_metadata(path) {
            return Entry::Nothing;
        }
        let is_backup = self.arguments.in_place && walk::is_backup(path);
        match kind {
            Ok(FileKind::Member) => Entry::Nothing,
            Ok(_) if is_backup || self.is_replaced_with_its_target(path) => Entry::Other {
                path: path.to_owned(),
                is_pickle: false,
            },
            Ok(kind @ (FileKind::Other | FileKind::Pickle)) => self
                .copy(path, *kind)
                .unwrap_or_else(|error| failed(path, &error)),
            Ok(kind) => match self.migrate(path, *kind) {
                Ok(migrated) => match migrated
                    .findings
                    .iter()
                    .find(|finding| finding.rule == Rule::Reshaped && finding.is_refusal())
                {
                    Some(finding) => self.leave_behind(path, finding),
                    None => Entry::Migrated(Box::new(migrated)),
                },
                Err(error) => failed(path, &error),
            },
            Err(why) => Entry::Migrated(Box::new(Migrated::failed(path, why))),
        }
    }

    /// A link to a file in the folder leads to the migrated file afterwards.
    fn is_replaced_with_its_target(&self, path: &Path) -> bool {
        if !self.arguments.in_place || !path.is_symlink() {
            return false;
        }
        let places = path
            .canonicalize()
            .ok()
            .zip(self.arguments.old.canonicalize().ok());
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

    fn migrate(&self, old: &Path, kind: FileKind) -> anyhow::Result<Migrated> {
        let target = self.target(old);
        let mut write = self.write.clone();
        write.rescues_statistics = true;
        if let Some(mirror) = &self.mirror {
            // A dry run leaves a link in the way that --force would remove.
            if !(self.arguments.dry_run && self.arguments.force) {
                mirror.check(&target)?;
            }
            // Those that the input has are migrated on their own.
            let pairs = sidecar::named_sidecars(old)
                .into_iter()
                .zip(sidecar::named_sidecars(&target));
            let is_stale = |(own, mirrored): &(PathBuf, PathBuf)| {
                kind == FileKind::Checkpoint && !own.exists() && mirror.check(mirrored).is_ok()
            };
            write.placement.side_files = pairs
                .filter(is_stale)
                .map(|(_, mirrored)| mirrored)
                .collect();
        }
        write.placement.existing = if target == old {
            Existing::BackUp
        } else if self.arguments.force {
            Existing::Replace
        } else {
            Existing::Compare
        };
        let mut migrated = Migrated::new(old, migrate(old, &target, self.read, &write));
        migrated.target = Some(target);
        Ok(migrated)
    }

    /// What an earlier run has put in its place would not fit the new agent.
    fn leave_behind(&self, buffer: &Path, finding: &Finding) -> Entry {
        let stale = self.target(buffer);
        let mut why = finding.message.clone();
        if self.arguments.force && !self.arguments.dry_run && stale.is_file() {
            let is_ours = self
                .mirror
                .as_ref()
                .map(|mirror| mirror.check(&stale))
                .transpose();
            match is_ours.and_then(|_| Ok(output::set_aside(&stale, &FolderLock::around(&stale))?))
            {
                Ok(_) => why += "; the one that was in its place has `.bak` added",
                Err(error) => return failed(buffer, &error),
            }
        }
        Entry::LeftBehind(buffer.to_owned(), why)
    }

    fn copy(&self, path: &Path, kind: FileKind) -> anyhow::Result<Entry> {
        if path.is_dir() && !path.is_symlink() {
            return Ok(Entry::Nothing);
        }
        // RL Zoo's settings are text that the user must edit, so they are copied and left to lint.
        if let Screening::Judged(findings) = screen(path, Identified::new(path)?, self.read)
            && path.extension().is_none_or(|suffix| suffix != "yml")
            && findings.iter().any(Finding::is_refusal)
        {
            return Ok(Entry::Migrated(Box::new(Migrated::held_back(
                path, findings,
            ))));
        }
        if let Some(mirror) = self.mirror.as_ref()
            && !self.arguments.dry_run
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
