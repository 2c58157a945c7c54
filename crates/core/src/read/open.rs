//! The ways to read a file.

use std::path::Path;

use super::load;
use super::load::Source;
use super::{Identified, ReadOptions, Report};
use crate::error::{Error, Result};
use crate::formats::sb3::Standalone;
use crate::model::{Checkpoint, ReplayBuffer};

impl ReadOptions {
    /// Reads a legacy or a migrated checkpoint: a zip, its name without `.zip`, or a folder that
    /// holds its members.
    ///
    /// # Errors
    /// Of kind [`Refused`](crate::ErrorKind::Refused), with findings, if it holds code or does not
    /// pass validation. Of another kind if it cannot be read.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Checkpoint> {
        self.examine(path).into_checkpoint()
    }

    /// Reads a checkpoint from the bytes of its zip.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub fn from_bytes(&self, bytes: impl Into<Vec<u8>>) -> Result<Checkpoint> {
        self.examine_bytes(bytes).into_checkpoint()
    }

    /// Reads what `save_replay_buffer` wrote.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub fn open_replay_buffer(&self, path: impl AsRef<Path>) -> Result<ReplayBuffer> {
        let path = path.as_ref();
        let (report, standalone) = load::load(Source::Path(path, None), self);
        report.check()?;
        match standalone {
            Some(Standalone::Buffer(buffer)) => Ok(buffer),
            _ => Err(Error::foreign(
                "this is not the replay buffer that save_replay_buffer() writes",
            )
            .within(path.display())),
        }
    }

    /// Reads as far as it can, and says what it found. It also takes statistics and replay buffers.
    pub fn examine(&self, path: impl AsRef<Path>) -> Report {
        load::load(Source::Path(path.as_ref(), None), self).0
    }

    /// As [`examine`](Self::examine), from the bytes of a file.
    pub fn examine_bytes(&self, bytes: impl Into<Vec<u8>>) -> Report {
        load::load(Source::Bytes(bytes.into()), self).0
    }

    /// As [`examine`](Self::examine), with the content if that is statistics or a replay buffer.
    #[doc(hidden)]
    pub fn examine_any(&self, path: &Path) -> (Report, Option<Standalone>) {
        load::load(Source::Path(path, None), self)
    }

    /// As [`examine`](Self::examine), for a file that has been looked at.
    #[doc(hidden)]
    pub fn examine_identified(&self, path: &Path, identified: Identified) -> Report {
        load::load(Source::Path(path, identified.probe), self).0
    }
}

impl Checkpoint {
    /// Reads a checkpoint with the default [`ReadOptions`].
    ///
    /// # Errors
    /// As [`ReadOptions::open`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        ReadOptions::new().open(path)
    }

    /// Reads a checkpoint from the bytes of its zip, with the default [`ReadOptions`].
    ///
    /// # Errors
    /// As [`ReadOptions::open`].
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        ReadOptions::new().from_bytes(bytes)
    }
}

impl ReplayBuffer {
    /// Reads a replay buffer with the default [`ReadOptions`].
    ///
    /// # Errors
    /// As [`ReadOptions::open`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        ReadOptions::new().open_replay_buffer(path)
    }
}
