//! Who may read and write a file. An output is never open to more people than what it was made from
//! or replaces.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;

#[derive(Clone, Copy)]
#[cfg_attr(
    not(unix),
    expect(
        dead_code,
        reason = "elsewhere a file inherits its access from its folder"
    )
)]
pub struct Access {
    mode: u32,
    user: u32,
    group: u32,
}

impl Access {
    /// That of the file at `target`, less what `source` keeps from others. A new file gets that of
    /// `source`.
    pub fn for_output(target: &Path, source: Option<&Path>) -> Option<Self> {
        let source = source.and_then(Self::at);
        let Some(mut replaced) = Self::at(target) else {
            return source;
        };
        for class in [0o070, 0o007] {
            if source.is_some_and(|source| source.mode & class & 0o444 == 0) {
                replaced.mode &= !class;
            }
        }
        Some(replaced)
    }

    /// How many of owner, group and others may read.
    pub fn readers(self) -> u32 {
        (self.mode & 0o444).count_ones()
    }

    pub fn at(path: &Path) -> Option<Self> {
        Self::of(&fs::metadata(path).ok()?)
    }

    #[cfg(unix)]
    fn of(metadata: &Metadata) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        // A folder's set-group-id and sticky bits are part of how it is shared. A file's would lend
        // out rights.
        let kept_bits = if metadata.is_dir() { 0o3777 } else { 0o777 };
        Some(Self {
            mode: metadata.mode() & kept_bits,
            user: metadata.uid(),
            group: metadata.gid(),
        })
    }

    #[cfg(not(unix))]
    fn of(_: &Metadata) -> Option<Self> {
        None
    }

    #[cfg(unix)]
    pub fn give_to(self, file: &File) -> io::Result<()> {
        use std::os::unix::fs::{PermissionsExt, fchown};
        // Only root can give a file away, and anyone else only to a group of their own.
        let has_group = fchown(file, Some(self.user), Some(self.group))
            .or_else(|_| fchown(file, None, Some(self.group)))
            .is_ok();
        let mut mode = self.mode;
        if !has_group {
            mode &= !0o070 | (mode & 0o007) << 3;
        }
        match file.set_permissions(PermissionsExt::from_mode(mode)) {
            // FAT and some network shares have one mode for all files.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported
                ) =>
            {
                Ok(())
            }
            result => result,
        }
    }

    #[cfg(not(unix))]
    pub fn give_to(self, _: &File) -> io::Result<()> {
        Ok(())
    }
}
