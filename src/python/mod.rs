//! Python's own encodings, read without Python: pickle, known names, numpy, torch, JSON and
//! bytecode.

pub(crate) mod bytecode;
pub(crate) mod json;
mod library;
pub(crate) mod literal;
pub(crate) mod names;
pub(crate) mod numpy;
pub(crate) mod pickle;
pub(crate) mod torch;
