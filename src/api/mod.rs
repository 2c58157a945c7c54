//! The entry points: options in, a checkpoint or a report out.

pub(crate) mod beside;
mod kind;
mod load;
mod migrate;
pub(crate) mod place;
mod read;
mod report;
#[cfg(feature = "cli")]
pub(crate) mod screen;
mod write;

pub(crate) use beside::side_files;
pub use kind::FileKind;
pub(crate) use load::resolve;
pub use migrate::migrate;
pub use read::ReadOptions;
pub use report::Report;
pub use write::{Format, WriteOptions};
