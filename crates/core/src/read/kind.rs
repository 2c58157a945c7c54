//! Sorts the files of a folder by what they hold.

use std::fs::{self, File};
use std::path::Path;

use crate::error::{Error, ErrorKind, Result, Within};
use crate::formats::archive;
use crate::formats::archive::Folder;
use crate::formats::content::{Content, Probe};
use crate::formats::magic;
use crate::fs::blob::Blob;
use crate::fs::output;
use crate::limits::{Budget, SIZE};
use crate::model::RecordKind;

/// What a path holds, told from its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A checkpoint: a zip, or a folder that holds its members.
    Checkpoint,
    /// One of the members in such a folder.
    Member,
    /// The pickle of a `VecNormalize`.
    Statistics,
    /// The pickle of a replay buffer.
    ReplayBuffer,
    /// Any other pickle or torch file.
    Pickle,
    /// Any other file or folder.
    Other,
}

impl FileKind {
    /// Looks at no more of `path` than it takes to tell.
    ///
    /// # Errors
    /// If it cannot be read, or is a `.zip` or `.pkl` that is empty, cut off, a web page or a Git
    /// LFS pointer.
    pub fn of(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Identified::new(path.as_ref())?.kind)
    }

    pub(crate) fn of_record(kind: RecordKind) -> Self {
        if kind == RecordKind::VecNormalize {
            Self::Statistics
        } else {
            Self::ReplayBuffer
        }
    }
}

/// A path's kind, with the look at its content that told it, so that reading need not look again.
pub struct Identified {
    pub kind: FileKind,
    pub(crate) probe: Option<Probe>,
}

impl Identified {
    pub fn new(path: &Path) -> Result<Self> {
        identify(path).within(path.display())
    }
}

fn identify(path: &Path) -> Result<Identified> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let suffix = name
        .rsplit_once('.')
        .map(|(_, suffix)| suffix.to_lowercase())
        .unwrap_or_default();
    let metadata = match fs::metadata(path) {
        // A link to nowhere matters only in place of one of ours.
        Err(_) if !is_ours(&suffix) => fs::symlink_metadata(path)?,
        metadata => metadata?,
    };
    if !metadata.is_file() {
        let kind = if Folder::at(path).is_some() {
            FileKind::Checkpoint
        } else {
            FileKind::Other
        };
        return Ok(Identified { kind, probe: None });
    }
    if archive::is_member_name(&name)
        && path
            .parent()
            .and_then(Folder::at)
            .is_some_and(|folder| folder.names.contains(&&*name))
    {
        return Ok(Identified {
            kind: FileKind::Member,
            probe: None,
        });
    }
    let probe = Probe::new(Blob::on_disk(File::open(path)?)?)?;
    let kind = if magic::is_zip(&probe.head) {
        kind_of_zip(&probe, &suffix)?
    } else {
        kind_of_other(&probe, path, &suffix)?
    };
    // A checkpoint is read faster from memory, so it is opened anew.
    let probe = if kind == FileKind::Checkpoint {
        None
    } else {
        Some(probe)
    };
    Ok(Identified { kind, probe })
}

fn is_ours(suffix: &str) -> bool {
    matches!(suffix, "zip" | "pkl")
}

fn kind_by_suffix(suffix: &str) -> FileKind {
    if matches!(suffix, "pkl" | "pickle" | "pth" | "pt" | "joblib") {
        FileKind::Pickle
    } else {
        FileKind::Other
    }
}

fn kind_of_zip(probe: &Probe, suffix: &str) -> Result<FileKind> {
    let size = probe.blob.len();
    match archive::holds_checkpoint(&probe.blob, &Budget::new(size, SIZE.most.max(size))?, 0) {
        Ok(true) => Ok(FileKind::Checkpoint),
        Ok(false) if probe.content == Content::Torch => Ok(FileKind::Pickle),
        Err(error)
            if is_ours(suffix)
                || starts_as_checkpoint(&probe.head)
                || error.kind() == ErrorKind::Io =>
        {
            Err(error)
        }
        Err(error) if archive::hides_checkpoint(&probe.blob) => Err(error),
        _ => Ok(kind_by_suffix(suffix)),
    }
}

/// Whether the first member of a zip has the name that SB3's or ours has.
fn starts_as_checkpoint(head: &[u8]) -> bool {
    const NAME_LENGTH: usize = 26;
    const NAME: usize = 30;
    let name = head
        .get(NAME_LENGTH)
        .and_then(|&len| head.get(NAME..NAME + usize::from(len)));
    matches!(name, Some(b"data" | b"manifest.json"))
}

fn kind_of_other(probe: &Probe, path: &Path, suffix: &str) -> Result<FileKind> {
    let head = &probe.head;
    // `load` opens a file of any name, and `model` before `model.zip`. A tar archive may well end
    // with a checkpoint.
    let is_plain_tar =
        suffix == "tar" && magic::is_tar(head) && !output::with_suffix(path, ".zip").exists();
    if !is_plain_tar && archive::hides_checkpoint(&probe.blob) {
        return Err(archive::behind_prefix());
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match (probe.content, suffix) {
        (Content::Object(kind), _) => Ok(FileKind::of_record(kind)),
        _ if magic::is_mac_companion(&name, head) => Ok(FileKind::Other),
        (_, "zip") => Err(archive::what_else(head)),
        (_, "pkl") if magic::is_stand_in(head) => Err(archive::what_else(head)),
        (Content::Pickle, "pkl") if magic::is_pickle(head) && !ends_as_pickle(&probe.blob)? => {
            Err(Error::damaged(
                "the pickle is cut off, as after an interrupted download or save; get it again",
            ))
        }
        (Content::Pickle | Content::Torch, _) => Ok(FileKind::Pickle),
        _ => Ok(kind_by_suffix(suffix)),
    }
}

fn ends_as_pickle(blob: &Blob) -> Result<bool> {
    match blob.slice(blob.len().saturating_sub(1), 1) {
        Some(last) => Ok(last.head(1)? == b"."),
        None => Ok(false),
    }
}
