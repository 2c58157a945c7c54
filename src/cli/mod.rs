//! The programs. They parse arguments, call a job of the library, and print its report.
//!
//! This module is not part of the API. It is `pub` only for the binaries and the Python module.

mod command;
mod entry;
mod environment;
mod eval;
mod export;
mod findings;
mod flags;
mod inspect;
mod json;
mod lint;
mod migrate;
mod options;
pub mod page;
mod program;
mod resume;
mod shell;
mod signals;
mod table;
mod wildcards;

pub use entry::Program;
pub use inspect::record::json_of;
