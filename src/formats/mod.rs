//! The files that hold a checkpoint.

pub(crate) mod archive;
pub(crate) mod content;
pub(crate) mod export;
pub(crate) mod portable;
pub(crate) mod sb3;
