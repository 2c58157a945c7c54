//! Pickles as inert data. Nothing here imports, calls or knows what a name means.

mod cursor;
mod graph;
pub(crate) mod opcode;
mod vm;
mod write;

pub(crate) use cursor::Cursor;
pub(crate) use graph::{Call, Graph, Id, Node};
pub(crate) use vm::{Broken, parse, parse_next};
pub(crate) use write::Writer;
