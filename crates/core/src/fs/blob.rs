//! Shared bytes that stay on disk when they are large.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use crate::error::{Error, ErrorKind, Result};

/// Anything up to this size is read at once, and no longer depends on its file.
pub(crate) const IN_MEMORY: u64 = 16 << 20;
/// Fits the processor's cache, and is a multiple of every element size.
const CHUNK: u64 = 256 << 10;

/// A cheap, clonable window on bytes in memory or in an open file.
#[derive(Clone)]
pub struct Blob {
    source: Arc<Source>,
    start: u64,
    len: u64,
}

enum Source {
    Memory(Arc<Vec<u8>>),
    File(Mutex<File>, Stamp),
}

type Stamp = (u64, Option<SystemTime>);

fn stamp(file: &File) -> io::Result<Stamp> {
    file.metadata()
        .map(|metadata| (metadata.len(), metadata.modified().ok()))
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Arc::new(bytes).into()
    }
}

impl From<Arc<Vec<u8>>> for Blob {
    fn from(bytes: Arc<Vec<u8>>) -> Self {
        Self {
            start: 0,
            len: bytes.len() as u64,
            source: Arc::new(Source::Memory(bytes)),
        }
    }
}

impl std::fmt::Debug for Blob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Blob({} bytes)", self.len)
    }
}

impl Blob {
    pub fn from_file(file: File) -> Result<Self> {
        let blob = Self::on_disk(file)?;
        if blob.len <= IN_MEMORY {
            Ok(blob.bytes()?.into_owned().into())
        } else {
            Ok(blob)
        }
    }

    pub fn on_disk(file: File) -> Result<Self> {
        let stamp = stamp(&file)?;
        Ok(Self {
            start: 0,
            len: stamp.0,
            source: Arc::new(Source::File(Mutex::new(file), stamp)),
        })
    }

    #[expect(clippy::len_without_is_empty, reason = "no caller needs one")]
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn slice(&self, offset: u64, len: u64) -> Option<Self> {
        if offset.checked_add(len)? <= self.len {
            Some(self.window(offset, len))
        } else {
            None
        }
    }

    fn window(&self, offset: u64, len: u64) -> Self {
        Self {
            source: Arc::clone(&self.source),
            start: self.start + offset,
            len,
        }
    }

    /// Whether both are the same window, which proves equality without a read.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source)
            && (self.start, self.len) == (other.start, other.len)
    }

    /// The first `most` bytes, or all if there are fewer.
    pub fn head(&self, most: u64) -> Result<Vec<u8>> {
        Ok(self.window(0, most.min(self.len)).bytes()?.into_owned())
    }

    pub fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        if let Some(bytes) = self.in_memory() {
            return Ok(Cow::Borrowed(bytes));
        }
        let mut bytes = vec![0; self.len as usize];
        self.read_at(0, &mut bytes)?;
        Ok(Cow::Owned(bytes))
    }

    fn in_memory(&self) -> Option<&[u8]> {
        match &*self.source {
            Source::Memory(bytes) => {
                bytes.get(self.start as usize..(self.start + self.len) as usize)
            }
            Source::File(..) => None,
        }
    }

    /// Fills `buffer` from `offset`; callers keep both within the window.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let start = self.start + offset;
        match &*self.source {
            Source::Memory(bytes) => {
                buffer.copy_from_slice(&bytes[start as usize..][..buffer.len()])
            }
            Source::File(file, opened) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                let read = file
                    .seek(SeekFrom::Start(start))
                    .and_then(|_| file.read_exact(buffer));
                // The checksums were verified earlier, so a later change would otherwise go unseen.
                if stamp(&file)? != *opened {
                    return Err(Error::new(
                        ErrorKind::Io,
                        "the input file changed while it was in use",
                    ));
                }
                read?;
            }
        }
        Ok(())
    }

    /// Passes all bytes to `visit`, a cache-sized piece at a time.
    pub fn for_each_chunk(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if let Some(bytes) = self.in_memory() {
            return bytes.chunks(CHUNK as usize).try_for_each(visit);
        }
        let mut buffer = vec![0; self.len.min(CHUNK) as usize];
        for offset in (0..self.len).step_by(CHUNK as usize) {
            let chunk = &mut buffer[..(self.len - offset).min(CHUNK) as usize];
            self.read_at(offset, chunk)?;
            visit(chunk)?;
        }
        Ok(())
    }

    pub fn equals(&self, other: &Self) -> Result<bool> {
        if self.len != other.len || self.is_same(other) {
            return Ok(self.len == other.len);
        }
        for offset in (0..self.len).step_by(CHUNK as usize) {
            let len = (self.len - offset).min(CHUNK);
            if self.window(offset, len).bytes()? != other.window(offset, len).bytes()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn reader(&self) -> io::BufReader<Reader> {
        io::BufReader::with_capacity(
            self.len.clamp(1, 4096) as usize,
            Reader {
                blob: self.clone(),
                position: 0,
            },
        )
    }
}

/// A blob as a stream.
pub struct Reader {
    blob: Blob,
    position: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self
            .blob
            .len
            .saturating_sub(self.position)
            .min(buffer.len() as u64);
        if count > 0 {
            self.blob
                .read_at(self.position, &mut buffer[..count as usize])
                .map_err(io::Error::other)?;
        }
        self.position += count;
        Ok(count as usize)
    }
}

impl Seek for Reader {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.blob.len.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
