//! The programs: arguments in, words out.
//!
//! This is public only so that the binaries can link to it. It is no
//! part of the API.

mod command;
mod environment;
pub mod export;
mod files;
mod findings;
pub mod inspect;
mod json;
pub mod lint;
pub mod migrate;
mod options;
mod program;
pub mod resume;
mod signals;
mod walk;
