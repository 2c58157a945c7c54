//! The entry points: options in, a checkpoint or a report out.

mod kind;
mod load;
mod read;
mod report;
mod write;

pub use kind::FileKind;
pub use read::ReadOptions;
pub use report::{Report, migrate};
pub use write::{Format, WriteOptions};
