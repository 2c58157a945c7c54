//! The back end on libtorch, for GPUs. It interprets the graph, and never uses libtorch's autograd.

mod backend;
mod compute;
mod lstm;

pub use backend::{Torch, device};
