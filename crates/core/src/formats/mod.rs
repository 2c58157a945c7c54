//! The file formats that hold a checkpoint: SB3's zip of pickles, and our portable one.

pub mod archive;
pub(crate) mod content;
pub(crate) mod json;
pub mod magic;
pub mod npz;
pub(crate) mod portable;
pub mod sb3;
pub(crate) mod zip;
mod zip_directory;
