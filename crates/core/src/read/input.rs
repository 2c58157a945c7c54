//! The files that a path stands for.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::{Error, ErrorKind, Result};
use crate::formats::archive::Folder;
use crate::fs::blob::Blob;
use crate::fs::output;

/// SB3 lets a path leave out its `.zip`.
pub fn resolve(path: &Path) -> PathBuf {
    let zipped = output::with_suffix(path, ".zip");
    if !path.exists() && zipped.is_file() {
        zipped
    } else {
        path.to_owned()
    }
}

/// The files that reading `path` opens.
pub(crate) fn files(path: &Path) -> Vec<PathBuf> {
    match Folder::at(path) {
        Some(folder) => folder.names.iter().map(|name| path.join(name)).collect(),
        None => vec![path.to_owned()],
    }
}

pub(crate) fn size(path: &Path) -> Result<u64> {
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

/// The SHA-256 of a file, or of an unpacked checkpoint's files in the order of their names.
pub fn hash(path: &Path) -> Result<String> {
    let mut files = files(&resolve(path));
    files.sort();
    let mut hasher = Sha256::new();
    for file in files.iter().filter(|file| file.is_file()) {
        Blob::on_disk(fs::File::open(file)?)?.for_each_chunk(|chunk| {
            hasher.update(chunk);
            Ok(())
        })?;
    }
    Ok(hasher
        .finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect())
}
