//! Reads a file into a checkpoint and its findings. `load` has the one path that every read takes.

mod agent;
pub(crate) mod input;
mod kind;
pub(crate) mod load;
mod migrated;
pub(crate) mod objects;
mod open;
pub mod options;
pub mod other_files;
mod report;
mod schedule;

pub use agent::Agent;
pub use input::{hash, resolve};
pub use kind::{FileKind, Identified};
pub use options::ReadOptions;
pub use report::Report;
