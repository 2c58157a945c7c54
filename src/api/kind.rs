//! Sorts the files of a folder by what they hold.

use std::fs::{self, File};
use std::path::Path;

use crate::base::blob::Blob;
use crate::base::limits::{Budget, SIZE};
use crate::base::{Error, ErrorKind, Result, Within, magic};
use crate::formats::archive::{self, Folder};
use crate::formats::sb3;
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
    /// If it cannot be read, or is a `.zip` or `.pkl` that is empty, cut off, a web page or a Git LFS pointer.
    pub fn of(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        kind(path).within(path.display())
    }

    pub(super) fn of_record(kind: RecordKind) -> Self {
        if kind == RecordKind::VecNormalize { Self::Statistics } else { Self::ReplayBuffer }
    }
}

fn kind(path: &Path) -> Result<FileKind> {
    let is_ours_by_name = path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("zip") || suffix.eq_ignore_ascii_case("pkl"));
    // A link to nowhere matters only in place of one of ours.
    let metadata = fs::metadata(path).or_else(|error| if is_ours_by_name { Err(error) } else { fs::symlink_metadata(path) })?;
    if !metadata.is_file() {
        return Ok(if Folder::at(path).is_some() { FileKind::Checkpoint } else { FileKind::Other });
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if archive::is_member_name(&name) && path.parent().and_then(Folder::at).is_some_and(|folder| folder.names.contains(&&*name)) {
        return Ok(FileKind::Member);
    }
    let blob = Blob::on_disk(File::open(path)?)?;
    let (head, suffix) = (blob.head(512)?, name.rsplit_once('.').map(|(_, suffix)| suffix.to_lowercase()).unwrap_or_default());
    let otherwise = if matches!(suffix.as_str(), "pkl" | "pickle" | "pth" | "pt" | "joblib") { FileKind::Pickle } else { FileKind::Other };
    if magic::is_zip(&head) {
        let starts_like_ours = [&b"data"[..], b"manifest.json"]
            .iter()
            .any(|first| head.get(26) == Some(&(first.len() as u8)) && head.get(30..).is_some_and(|name| name.starts_with(first)));
        return match archive::holds_checkpoint(&blob, &Budget::new(blob.len(), SIZE.most.max(blob.len()))?, 0) {
            Ok(true) => Ok(FileKind::Checkpoint),
            Ok(false) if archive::is_torch_file(&blob)? => Ok(FileKind::Pickle),
            Ok(false) => Ok(otherwise),
            Err(error) if is_ours_by_name || starts_like_ours || error.kind() == ErrorKind::Io => Err(error),
            Err(error) if archive::hides_checkpoint(&blob) => Err(error),
            Err(_) => Ok(otherwise),
        };
    }
    // `load` opens a file of any name, and `model` before `model.zip`. A tar archive may well end with a checkpoint.
    let is_plain_tar = suffix == "tar" && magic::is_tar(&head) && !crate::base::output::with_suffix(path, ".zip").exists();
    if !is_plain_tar && archive::hides_checkpoint(&blob) {
        return Err(archive::behind_prefix());
    }
    match (sb3::standalone_kind(&blob)?, suffix.as_str()) {
        (Some(kind), _) => Ok(FileKind::of_record(kind)),
        _ if magic::is_mac_companion(&name, &head) => Ok(FileKind::Other),
        (None, "zip") => Err(archive::what_else(&head)),
        (None, "pkl") if magic::is_stand_in(&head) => Err(archive::what_else(&head)),
        (None, "pkl") if magic::is_pickle(&head) && !magic::is_legacy_torch(&head) && !ends_as_pickle(&blob)? => {
            Err(Error::damaged("the pickle is cut off, as after an interrupted download or save; get it again"))
        }
        _ => Ok(if magic::is_pickle(&head) || sb3::is_unmarked_pickle(&blob) { FileKind::Pickle } else { otherwise }),
    }
}

fn ends_as_pickle(blob: &Blob) -> Result<bool> {
    blob.slice(blob.len().saturating_sub(1), 1).map_or(Ok(false), |last| Ok(last.head(1)? == b"."))
}
