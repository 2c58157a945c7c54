//! The steps of writing a file that differ between Windows and the other systems.

#[cfg(not(windows))]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(not(windows))]
pub(crate) use unix::{Lock, check_name, create_temporary, flush_to_disk, rename};
#[cfg(windows)]
pub(crate) use windows::{Lock, check_name, create_temporary, flush_to_disk, rename};

/// What a temporary file's name starts and ends with.
pub const PARTIAL_PREFIX: &str = ".ckpt-";
pub const PARTIAL_SUFFIX: &str = ".partial";
