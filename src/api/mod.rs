//! The entry points: options in, a checkpoint or a report out.

mod agent;
pub(crate) mod beside;
mod export;
pub(crate) mod files;
mod input;
mod kind;
mod load;
mod migrate;
mod migrated;
mod objects;
mod options;
mod pickled;
pub(crate) mod place;
mod read;
mod report;
#[cfg(feature = "train")]
mod resume;
#[cfg(feature = "cli")]
pub(crate) mod screen;
mod write;

pub use agent::{Agent, Normalization};
pub(crate) use beside::side_files;
pub use export::{Export, ExportOptions, export};
#[cfg(feature = "cli")]
pub(crate) use input::{hash, resolve};
pub use kind::FileKind;
pub(crate) use kind::Identified;
pub use migrate::migrate;
pub use options::ReadOptions;
pub use report::Report;
#[cfg(feature = "train")]
pub use resume::{Notice, ResumeOptions, Run};
pub use write::{Format, WriteOptions};
