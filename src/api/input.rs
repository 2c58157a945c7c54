//! The files that a path stands for.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::{Error, ErrorKind, Result, output};
use crate::formats::archive::Folder;

/// SB3 lets a path leave out its `.zip`.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let zipped = output::with_suffix(path, ".zip");
    if !path.exists() && zipped.is_file() {
        zipped
    } else {
        path.to_owned()
    }
}

/// The files that reading `path` opens.
pub(super) fn files(path: &Path) -> Vec<PathBuf> {
    match Folder::at(path) {
        Some(folder) => folder.names.iter().map(|name| path.join(name)).collect(),
        None => vec![path.to_owned()],
    }
}

pub(super) fn size(path: &Path) -> Result<u64> {
    files(path).iter().map(|file| file_size(file)).sum()
}

fn file_size(path: &Path) -> Result<u64> {
    let metadata = fs::metadata(path)?;
    if metadata.is_file() {
        return Ok(metadata.len());
    }
    if !metadata.is_dir() {
        return Err(Error::new(ErrorKind::Io, "this is not a regular file"));
    }
    fs::read_dir(path)?;
    let zipped = output::named_after(path, ".zip");
    if zipped.is_file() {
        return Err(Error::foreign(format!(
            "this is a folder; the model is {}",
            zipped.display()
        )));
    }
    Err(Error::foreign(
        "this folder does not hold a checkpoint's members: `data` and policy.pth, or manifest.json",
    ))
}
