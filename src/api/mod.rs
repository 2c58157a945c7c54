//! The entry points: options in, a checkpoint or a report out.

pub(crate) mod beside;
mod export;
mod input;
mod kind;
mod load;
mod migrate;
mod migrated;
mod objects;
mod options;
pub(crate) mod place;
mod read;
mod report;
#[cfg(feature = "cli")]
pub(crate) mod screen;
mod write;

pub(crate) use beside::side_files;
pub use export::{Export, ExportOptions, export};
#[cfg(feature = "cli")]
pub(crate) use input::resolve;
pub use kind::FileKind;
pub(crate) use kind::Identified;
pub use migrate::migrate;
pub use options::ReadOptions;
pub use report::Report;
pub use write::{Format, WriteOptions};
