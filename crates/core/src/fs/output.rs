//! The one way to write a file: beside its target, and under its name only when it is whole.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use tempfile::TempPath;

use super::access::Access;
use super::blob::Blob;
use super::platform;
use super::sink::Sink;
use crate::error::{Error, ErrorKind, Result, Within};
use crate::{Remedy, message};

pub use super::platform::{PARTIAL_PREFIX, PARTIAL_SUFFIX};

/// The temporary files of this process.
static PARTIALS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
/// Shared by those who give files their names, so that a signal does not part an archive from its
/// statistics.
static COMMITS: RwLock<()> = RwLock::new(());

fn partials() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    PARTIALS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every temporary file, and then calls `end` while no other can be made or named.
pub fn abandon_outputs(end: impl FnOnce()) {
    let _commits = COMMITS.write();
    let partials = partials();
    for path in partials.iter() {
        // The process is ending, and has nobody left to tell.
        let _ = fs::remove_file(path);
    }
    end();
}

/// Held while files in one folder get their names. Another run waits for it.
pub struct FolderLock {
    _folder: Option<platform::Lock>,
    _commit: RwLockReadGuard<'static, ()>,
}

impl FolderLock {
    /// Where the system has no locks, each single step is still atomic and replaces no backup.
    pub fn around(target: &Path) -> Self {
        Self {
            _folder: platform::Lock::on(folder_of(target)),
            _commit: COMMITS.read().unwrap_or_else(PoisonError::into_inner),
        }
    }
}

/// A whole file beside its target. It is removed if it is dropped before [`commit`](Self::commit).
pub struct Output {
    partial: TempPath,
    /// Declared after `partial`, so that the file is gone before it is forgotten.
    _entry: Entry,
    pub target: PathBuf,
}

struct Entry(PathBuf);

impl Drop for Entry {
    fn drop(&mut self) {
        partials().remove(&self.0);
    }
}

pub(crate) fn exists() -> Error {
    Error::new(
        ErrorKind::Io,
        message![
            "the file exists; pass ",
            Remedy::Overwrite,
            " to replace it"
        ],
    )
}

impl Output {
    /// Fails now, before the work, if the target cannot be replaced.
    pub fn check(target: &Path, overwrite: bool) -> Result<()> {
        check_name(target)?;
        let problem = match fs::metadata(target).or_else(|_| fs::symlink_metadata(target)) {
            Ok(existing) if existing.is_dir() => {
                Error::new(ErrorKind::Io, "this is a folder; name the file to write")
            }
            Ok(existing) if !existing.is_file() && !existing.is_symlink() => {
                Error::new(ErrorKind::Io, "this is not a regular file")
            }
            Ok(_) if !overwrite => exists(),
            Ok(_) => return Ok(()),
            Err(_) => return check_route(target),
        };
        Err(problem.within(target.display()))
    }

    /// Writes all of the content and flushes it to the disk. The file gets its [`Access`] from
    /// `source` or from the target.
    pub fn write(
        target: &Path,
        source: Option<&Path>,
        progress: &dyn Fn(u64) -> Result<()>,
        content: impl FnOnce(&mut Sink) -> Result<()>,
    ) -> Result<Self> {
        let write = || {
            let (file, output) = Self::create(target, Access::for_output(target, source))?;
            Sink::fill(&file, progress, content)?;
            platform::flush_to_disk(&file)?;
            Ok::<_, Error>(output)
        };
        write().within(target.display())
    }

    pub fn copy(source: &Path, target: &Path) -> Result<Self> {
        let blob = Blob::on_disk(File::open(source).within(source.display())?)?;
        Self::write(target, Some(source), &|_| Ok(()), |out| {
            blob.for_each_chunk(|chunk| Ok(out.write_all(chunk)?))
        })
    }

    fn create(target: &Path, access: Option<Access>) -> io::Result<(File, Self)> {
        platform::check_name(target)?;
        let folder = folder_of(target);
        fs::create_dir_all(folder)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(PARTIAL_PREFIX).suffix(PARTIAL_SUFFIX);
        let mut partials = partials();
        let (file, partial) =
            platform::create_temporary(&mut builder, folder, access.is_some())?.into_parts();
        partials.insert(partial.to_path_buf());
        drop(partials);
        let output = Self {
            _entry: Entry(partial.to_path_buf()),
            partial,
            target: target.to_owned(),
        };
        if let Some(access) = access {
            access.give_to(&file)?;
        }
        Ok((file, output))
    }

    /// Where the content is until it has its name.
    pub fn path(&self) -> &Path {
        &self.partial
    }

    /// Output is deterministic, so the same bytes mean that the work is done.
    pub fn is_already_there(&self) -> bool {
        has_same_content(&self.partial, &self.target)
    }

    pub fn commit(self, overwrite: bool, _: &FolderLock) -> Result<()> {
        let Self {
            partial,
            target,
            _entry,
        } = self;
        platform::rename(partial, &target, overwrite)
            .map_err(explain)
            .within(target.display())
    }
}

/// Fails if this system cannot give a file or a folder that name.
pub fn check_name(target: &Path) -> Result<()> {
    platform::check_name(target).within(target.display())
}

fn explain(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::AlreadyExists {
        exists()
    } else {
        error.into()
    }
}

/// Making a missing folder in front of `..` would turn the path into the name of a file that
/// nothing has checked.
pub fn check_route(target: &Path) -> Result<()> {
    if target
        .ancestors()
        .any(|part| part.ends_with("..") && !part.exists())
    {
        return Err(Error::new(
            ErrorKind::Io,
            "the path leads through a folder that does not exist",
        )
        .within(target.display()));
    }
    Ok(())
}

/// Gives the file a second name that ends with `.bak`. An earlier backup is never replaced: it may
/// be the only original.
pub(crate) fn back_up(path: &Path, lock: &FolderLock) -> Result<PathBuf> {
    let mut backup = with_suffix(path, ".bak");
    loop {
        match fs::symlink_metadata(&backup) {
            // A link would show the same content, and keep none of it.
            Ok(existing) if existing.is_file() && has_same_content(path, &backup) => {
                return Ok(backup);
            }
            Ok(_) => backup = with_suffix(&backup, ".bak"),
            Err(_) => match fs::hard_link(path, &backup) {
                Ok(()) => return Ok(backup),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                // Not every file system has hard links.
                Err(_) => {
                    Output::copy(path, &backup)?.commit(false, lock)?;
                    return Ok(backup);
                }
            },
        }
    }
}

/// Moves a file out of the way, to the name that `back_up` gives it.
pub fn set_aside(path: &Path, lock: &FolderLock) -> Result<PathBuf> {
    let backup = back_up(path, lock)?;
    fs::remove_file(path).within(path.display())?;
    Ok(backup)
}

/// Two names may differ in case, or be links, and still be one file.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    same_file::is_same_file(a, b).unwrap_or(false)
}

/// Whether `path` still names the open `file`.
pub fn is_at(file: &File, path: &Path) -> bool {
    let open = file.try_clone().and_then(same_file::Handle::from_file);
    matches!((open, same_file::Handle::from_path(path)), (Ok(open), Ok(named)) if open == named)
}

pub fn has_same_content(a: &Path, b: &Path) -> bool {
    let open = |path: &Path| Blob::on_disk(File::open(path).ok()?).ok();
    a.is_file()
        && b.is_file()
        && open(a)
            .zip(open(b))
            .is_some_and(|(a, b)| a.equals(&b).unwrap_or(false))
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// `NAME` and `suffix`, for `NAME.zip` or `NAME`.
pub fn named_after(archive: &Path, suffix: &str) -> PathBuf {
    let is_zip = archive
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("zip"));
    // Without a slash at its end, a folder's name takes the suffix too.
    let stem: PathBuf = if is_zip {
        archive.with_extension("")
    } else {
        archive.components().collect()
    };
    with_suffix(&stem, suffix)
}

pub fn folder_of(target: &Path) -> &Path {
    target
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
