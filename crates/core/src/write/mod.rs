//! Writes a checkpoint and its sidecar files, so that a failure loses nothing.

pub mod commit;
pub mod options;
pub mod outputs;

pub use options::{Format, WriteOptions};
