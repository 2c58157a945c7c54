//! Linux and macOS.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::io::Errno;
use tempfile::{Builder, NamedTempFile, TempPath};

/// An advisory lock on the folder itself.
pub(crate) struct Lock(File);

impl Lock {
    pub fn on(folder: &Path) -> Option<Self> {
        let folder = File::open(folder).ok()?;
        // Not every file system has locks.
        let _ = folder.lock();
        Some(Self(folder))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
        // This makes the new names durable where the system allows it. The files are whole either way.
        let _ = self.0.sync_all();
    }
}

/// Every name will do.
pub(crate) fn check_name(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Unless it `is_private`, the file's mode follows the umask.
pub(crate) fn create_temporary(
    builder: &mut Builder,
    folder: &Path,
    is_private: bool,
) -> io::Result<NamedTempFile> {
    if !is_private {
        builder.permissions(PermissionsExt::from_mode(0o666));
    }
    builder.tempfile_in(folder)
}

/// Some network file systems cannot flush, and the file is whole there all the same.
pub(crate) fn flush_to_disk(file: &File) -> io::Result<()> {
    let is_unsupported = |errno| {
        [
            Errno::NOTSUP,
            Errno::OPNOTSUPP,
            Errno::NOSYS,
            Errno::INVAL,
            Errno::NOTTY,
        ]
        .contains(&errno)
    };
    match file.sync_all() {
        // On macOS that was F_FULLFSYNC, which SMB shares refuse though they take an fsync.
        Err(error) if Errno::from_io_error(&error).is_some_and(is_unsupported) => {
            match rustix::fs::fsync(file) {
                Err(errno) if !is_unsupported(errno) => Err(errno.into()),
                _ => Ok(()),
            }
        }
        result => result,
    }
}

pub(crate) fn rename(partial: TempPath, target: &Path, overwrite: bool) -> io::Result<()> {
    let renamed = if overwrite {
        partial.persist(target)
    } else {
        partial.persist_noclobber(target)
    };
    renamed.map_err(|failure| failure.error)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_cannot_be_flushed_is_no_error() {
        let device = File::create("/dev/null").unwrap();
        assert!(device.sync_all().is_err());
        flush_to_disk(&device).unwrap();
    }
}
