//! A file that appears under its name only when it is whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::Within;
use crate::{Error, ErrorKind, Result};

/// Written beside its target, and removed if it is dropped before [`commit`](Self::commit).
pub(crate) struct Output {
    file: NamedTempFile,
    target: PathBuf,
    overwrite: bool,
}

fn exists() -> Error {
    Error::new(ErrorKind::Io, "the file exists; pass --force to replace it")
}

impl Output {
    /// Fails now, before the work, if the target cannot be replaced.
    pub fn check(target: &Path, overwrite: bool) -> Result<()> {
        match fs::metadata(target).or_else(|_| fs::symlink_metadata(target)) {
            Ok(existing) if existing.is_dir() => Err(Error::new(ErrorKind::Io, "this is a folder; name the file to write")),
            Ok(existing) if !existing.is_file() && !existing.is_symlink() => Err(Error::new(ErrorKind::Io, "this is not a regular file")),
            Ok(_) if !overwrite => Err(exists()),
            // Making that folder would turn this into the name of a file that nothing has checked.
            Err(_) if target.ancestors().any(|part| part.ends_with("..") && !part.exists()) => {
                Err(Error::new(ErrorKind::Io, "the path leads through a folder that does not exist"))
            }
            _ => Ok(()),
        }
        .within(target.display())
    }

    /// Writes all of the content and flushes it to the disk. `progress` hears of each piece's size.
    pub fn write(target: &Path, overwrite: bool, progress: &dyn Fn(u64), content: impl FnOnce(&mut Sink) -> Result<()>) -> Result<Self> {
        Self::check(target, overwrite)?;
        let write = || {
            let folder = folder_of(target);
            fs::create_dir_all(folder)?;
            let mut builder = tempfile::Builder::new();
            // A temporary file is private by default, and a checkpoint follows the umask.
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
            let file = builder.prefix(".ckpt-").suffix(".partial").tempfile_in(folder)?;
            let mut sink = Sink { file: BufWriter::with_capacity(128 << 10, file.as_file()), progress, position: 0, failure: None };
            let result = content(&mut sink).and_then(|()| Ok(sink.flush()?));
            sink.failure.take().map_or(result, Err)?;
            drop(sink);
            file.as_file().sync_all()?;
            Ok::<_, Error>(Self { file, target: target.to_owned(), overwrite })
        };
        write().within(target.display())
    }

    pub fn commit(self) -> Result<()> {
        let Self { file, target, overwrite } = self;
        let renamed = if overwrite { file.persist(&target) } else { file.persist_noclobber(&target) };
        let explain = |error: io::Error| if error.kind() == io::ErrorKind::AlreadyExists { exists() } else { error.into() };
        renamed.map_err(|failure| explain(failure.error)).within(target.display())?;
        // This makes the rename durable where the system allows it; the file is whole either way.
        let _ = File::open(folder_of(&target)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

fn folder_of(target: &Path) -> &Path {
    target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Reports the first failure and swallows the rest: a zip writer that fails again as it is dropped would print.
pub(crate) struct Sink<'a> {
    file: BufWriter<&'a File>,
    progress: &'a dyn Fn(u64),
    position: u64,
    failure: Option<Error>,
}

impl<'a> Sink<'a> {
    fn attempt(&mut self, action: impl FnOnce(&mut BufWriter<&'a File>) -> io::Result<()>) -> io::Result<()> {
        if self.failure.is_some() {
            return Ok(());
        }
        action(&mut self.file).inspect_err(|error| self.failure = Some(Error::new(ErrorKind::Io, error)))
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|file| file.write_all(bytes))?;
        self.position += bytes.len() as u64;
        (self.progress)(bytes.len() as u64);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(Write::flush)
    }
}

impl Seek for Sink<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let mut position = if let SeekFrom::Start(position) = target { position } else { self.position };
        if target != SeekFrom::Current(0) {
            self.attempt(|file| file.seek(target).map(|reached| position = reached))?;
        }
        self.position = position;
        Ok(position)
    }
}
