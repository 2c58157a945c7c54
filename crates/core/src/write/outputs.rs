//! An archive with its sidecar files, and the names that an output may have.

use std::path::{Path, PathBuf};

use super::WriteOptions;
use crate::error::{Error, Result};
use crate::fs::output;
use crate::fs::output::FolderLock;
use crate::lint::Finding;
use crate::model::Checkpoint;
use crate::sidecar;

/// Saves an archive, and moves aside the sidecar files of any that it replaces.
pub fn save(options: &WriteOptions, checkpoint: &Checkpoint, path: &Path) -> Result<Vec<Finding>> {
    let mut options = options.clone();
    options.placement.sidecars = sidecar::named_sidecars(path);
    options.save(checkpoint, path)
}

/// Adds `.bak` to the names of an archive and of its sidecar files, and returns the archive's.
pub fn set_aside(archive: &Path) -> Result<PathBuf> {
    let lock = FolderLock::around(archive);
    for path in sidecar::named_sidecars(archive)
        .iter()
        .filter(|path| path.is_file())
    {
        output::set_aside(path, &lock)?;
    }
    output::set_aside(archive, &lock)
}

/// Other formats, whose tools would be handed an SB3 zip.
const OTHER_FORMATS: [&str; 12] = [
    "onnx",
    "safetensors",
    "h5",
    "keras",
    "tflite",
    "pb",
    "npz",
    "json",
    "h",
    "c",
    "tar",
    "gz",
];

/// Fails if the output's name promises a conversion.
pub fn check_suffix(input: &Path, output: &Path) -> Result<()> {
    let suffix = |path: &Path| {
        path.extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
    };
    let promised = suffix(output);
    if promised != suffix(input) && OTHER_FORMATS.contains(&promised.as_str()) {
        let message = format!(
            "this program writes SB3's own files and converts nothing to .{promised}; name a .zip"
        );
        return Err(Error::invalid(message).within(output.display()));
    }
    Ok(())
}
