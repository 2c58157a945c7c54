//! Windows. Every call here is the standard library's, since only those take paths of more than 260
//! characters.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Component, Path};
use std::thread::sleep;
use std::time::Duration;

use tempfile::{Builder, NamedTempFile, TempPath};

const ERROR_INVALID_FUNCTION: i32 = 1;
const ERROR_ACCESS_DENIED: i32 = 5;
const ERROR_SHARING_VIOLATION: i32 = 32;
const ERROR_NOT_SUPPORTED: i32 = 50;
const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;

/// A virus scanner or an indexer opens a new file for a moment, so a denied step is tried this often.
const ATTEMPTS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(25);

/// A folder cannot be locked, so this is a file in it that only one process can open. The system
/// deletes it when that closes it or dies.
pub(crate) struct Lock(#[expect(dead_code, reason = "it is held for its closing")] File);

impl Lock {
    pub fn on(folder: &Path) -> Option<Self> {
        let mut options = File::options();
        options
            .write(true)
            .create(true)
            .truncate(false)
            .share_mode(0)
            .custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
        let path = folder.join(".ckpt-lock.partial");
        let mut denials = 0;
        loop {
            match options.open(&path) {
                Ok(file) => return Some(Self(file)),
                Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => denials = 0,
                // The last holder's file is being deleted.
                Err(error) if is_in_use(&error) && denials < ATTEMPTS => denials += 1,
                Err(_) => return None,
            }
            sleep(PAUSE / 5);
        }
    }
}

/// Windows would write to a device, to a hidden stream of another file, or under another name.
pub(crate) fn check_name(target: &Path) -> io::Result<()> {
    for part in target.components() {
        let Component::Normal(name) = part else {
            continue;
        };
        let name = name.to_string_lossy();
        let stem = name
            .split('.')
            .next()
            .unwrap_or_default()
            .trim_end()
            .to_ascii_uppercase();
        let is_port = matches!(
            stem.as_bytes(),
            [b'C', b'O', b'M', b'1'..=b'9'] | [b'L', b'P', b'T', b'1'..=b'9']
        );
        let problem = if is_port
            || ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str())
        {
            format!("Windows reserves the name {stem} for a device")
        } else if name.ends_with(['.', ' ']) {
            "on Windows a name cannot end with a dot or a space".to_owned()
        } else if name.contains(['<', '>', ':', '"', '|', '?', '*']) {
            "on Windows a name cannot hold any of < > : \" | ? *".to_owned()
        } else {
            continue;
        };
        return Err(io::Error::new(
            ErrorKind::InvalidFilename,
            problem + "; choose another",
        ));
    }
    Ok(())
}

/// A file takes its access from its folder.
pub(crate) fn create_temporary(
    builder: &mut Builder,
    folder: &Path,
    _: bool,
) -> io::Result<NamedTempFile> {
    builder.make_in(folder, |path| File::create_new(path))
}

/// Some network file systems cannot flush, and the file is whole there all the same.
pub(crate) fn flush_to_disk(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error)
            if matches!(
                error.raw_os_error(),
                Some(ERROR_INVALID_FUNCTION | ERROR_NOT_SUPPORTED)
            ) =>
        {
            Ok(())
        }
        result => result,
    }
}

pub(crate) fn rename(partial: TempPath, target: &Path, overwrite: bool) -> io::Result<()> {
    let mut attempts = 0;
    loop {
        let renamed = if overwrite {
            replace(&partial, target)
        } else {
            rename_new(&partial, target)
        };
        attempts += 1;
        match renamed {
            Err(error) if is_in_use(&error) && attempts < ATTEMPTS => sleep(PAUSE),
            Err(error) if is_in_use(&error) => {
                let message = format!("{error}; if another program has the file open, close it");
                return Err(io::Error::new(error.kind(), message));
            }
            result => return result,
        }
    }
}

/// The temporary name goes when its `TempPath` is dropped.
fn rename_new(partial: &Path, target: &Path) -> io::Result<()> {
    match fs::hard_link(partial, target) {
        Ok(()) => Ok(()),
        Err(_) if target.symlink_metadata().is_ok() => Err(ErrorKind::AlreadyExists.into()),
        // FAT has no hard links. The folder's lock keeps our other runs out.
        Err(_) => fs::rename(partial, target),
    }
}

/// Except on NTFS under Windows 10 and later, an open or read-only file cannot be replaced. It can
/// still be renamed, and an input that is replaced in place is open.
fn replace(partial: &Path, target: &Path) -> io::Result<()> {
    match fs::rename(partial, target) {
        Err(error) if is_in_use(&error) && target.is_file() => {}
        result => return result,
    }
    // After a crash between the two steps, this name says what the file is.
    let mut aside = target.as_os_str().to_owned();
    aside.push(
        partial
            .with_extension("bak")
            .file_name()
            .unwrap_or_default(),
    );
    fs::rename(target, &aside)?;
    if let Err(error) = fs::rename(partial, target) {
        fs::rename(&aside, target)?;
        return Err(error);
    }
    // It has been replaced either way.
    let _ = fs::remove_file(&aside).or_else(|_| remove_read_only(aside.as_ref()));
    Ok(())
}

fn remove_read_only(path: &Path) -> io::Result<()> {
    let mut permissions = fs::metadata(path)?.permissions();
    #[expect(
        clippy::permissions_set_readonly_false,
        reason = "here it only clears an attribute"
    )]
    permissions.set_readonly(false);
    fs::set_permissions(path, permissions)?;
    fs::remove_file(path)
}

fn is_in_use(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION)
    )
}
