//! Lets one run at a time write an output.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::train::{Error, Listener, Options, Result};
use ckpt_core::error::Within;
use ckpt_core::fs::output::{folder_of, with_suffix};

const POLL: Duration = Duration::from_millis(50);

/// The system releases it however the process ends.
pub(super) struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// Waits for any other run. A scheduler may start a job again while its first copy is still saving.
    pub fn take(output: &Path, options: &Options, listener: &Listener) -> Result<Self> {
        let path = with_suffix(output, ".lock");
        let mut has_waited = false;
        loop {
            let opened = std::fs::create_dir_all(folder_of(output))
                .and_then(|()| File::options().append(true).create(true).open(&path));
            let file = opened.within(path.display())?;
            match file.try_lock() {
                // Its last holder may have removed it meanwhile.
                Ok(()) if ckpt_core::fs::output::is_at(&file, &path) => {
                    return Ok(Self { path, _file: file });
                }
                Ok(()) => continue,
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => {
                    listener.warn(format!("{} cannot be locked ({error}), so do not run two copies of this job at once", path.display()));
                    return Ok(Self { path, _file: file });
                }
            }
            if !std::mem::replace(&mut has_waited, true) {
                listener.note(format!(
                    "waiting for the other run that writes {}",
                    output.display()
                ));
            }
            if options.stop.load(Ordering::Relaxed) {
                return Err(Error::Stopped);
            }
            std::thread::sleep(POLL);
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
