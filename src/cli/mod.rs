//! The programs: arguments in, words out.
//!
//! This is public only so that the binaries, `ckpt-resume` among them, can link to it. It is no part of the API.

mod findings;
pub mod inspect;
pub mod lint;
pub mod migrate;
mod program;
mod walk;
