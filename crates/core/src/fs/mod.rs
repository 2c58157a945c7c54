//! Files on disk: shared bytes to read, and the one safe way to write.

pub mod access;
pub mod blob;
pub mod output;
mod platform;
pub mod sink;
