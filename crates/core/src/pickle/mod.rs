//! Reads and writes pickles as inert data. Nothing here imports or calls anything.
//!
//! `vm` turns opcodes into a graph of objects. `names` lists the names that we know, and `numpy` and
//! `torch` decode their arrays.

mod cursor;
mod graph;
pub(crate) mod names;
pub(crate) mod numpy;
pub(crate) mod opcode;
pub(crate) mod torch;
mod vm;
mod write;

pub(crate) use cursor::Cursor;
pub(crate) use graph::{Call, Graph, Id, Node};
pub(crate) use vm::{Broken, parse, parse_next};
pub(crate) use write::Writer;
