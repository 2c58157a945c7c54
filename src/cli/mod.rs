//! The programs: arguments in, words out.
//!
//! This is public only so that the binaries, `ckpt-resume` among them, can link to it. It is no
//! part of the API.

pub mod command;
pub mod files;
mod findings;
pub mod inspect;
mod json;
pub mod lint;
pub mod migrate;
mod options;
pub mod program;
pub mod signals;
mod walk;
