//! The stream that an output's content is written to.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use crate::error::{Error, Result};

/// Reports the first failure and swallows the rest: a zip writer that fails again as it is dropped
/// would print.
pub struct Sink<'a> {
    file: BufWriter<&'a File>,
    progress: &'a dyn Fn(u64) -> Result<()>,
    position: u64,
    failure: Option<Error>,
}

impl<'a> Sink<'a> {
    /// Writes all of `content` to `file`. `progress` hears of each piece's size, and may stop the write.
    pub(crate) fn fill(
        file: &'a File,
        progress: &'a dyn Fn(u64) -> Result<()>,
        content: impl FnOnce(&mut Sink) -> Result<()>,
    ) -> Result<()> {
        let mut sink = Self {
            file: BufWriter::with_capacity(128 << 10, file),
            progress,
            position: 0,
            failure: None,
        };
        let result = content(&mut sink).and_then(|()| Ok(sink.flush()?));
        sink.failure.take().map_or(result, Err)
    }

    fn attempt(
        &mut self,
        action: impl FnOnce(&mut BufWriter<&'a File>) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.failure.is_some() {
            return Ok(());
        }
        action(&mut self.file).map_err(|error| {
            let kind = error.kind();
            self.failure = Some(error.into());
            kind.into()
        })
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let progress = self.progress;
        self.attempt(|file| {
            progress(bytes.len() as u64).map_err(io::Error::other)?;
            file.write_all(bytes)
        })?;
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(Write::flush)
    }
}

impl Seek for Sink<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let mut position = if let SeekFrom::Start(position) = target {
            position
        } else {
            self.position
        };
        if target != SeekFrom::Current(0) {
            self.attempt(|file| file.seek(target).map(|reached| position = reached))?;
        }
        self.position = position;
        Ok(position)
    }
}
