//! What everything else stands on: errors, limits, text, shared bytes, zips, and the one way to
//! write a file.

pub(crate) mod access;
pub(crate) mod blob;
mod error;
pub(crate) mod limits;
pub(crate) mod magic;
pub(crate) mod output;
mod platform;
pub(crate) mod scanner;
pub(crate) mod shell;
pub(crate) mod sink;
pub(crate) mod text;
pub(crate) mod zip;
mod zip_directory;

pub(crate) use error::Within;
pub use error::{Error, ErrorKind, Result};
