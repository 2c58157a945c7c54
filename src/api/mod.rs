//! The entry points: options in, a checkpoint or a report out.

mod agent;
mod attach;
mod export;
pub(crate) mod files;
mod input;
mod kind;
mod listing;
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
pub(crate) mod sidecar;
mod write;

pub use agent::Agent;
pub use export::{Export, ExportOptions, export};
#[cfg(feature = "cli")]
pub(crate) use input::{hash, resolve};
pub use kind::FileKind;
pub(crate) use kind::Identified;
pub use migrate::migrate;
pub use options::ReadOptions;
pub use report::Report;
#[cfg(feature = "train")]
pub use resume::{ResumeOptions, Run};
pub use sidecar::{AgentFiles, Candidate, Choice, Reason};
pub use write::{Format, WriteOptions};
