//! Actions from observations.
//!
//! `program`, `weights` and `forward` run a graph, `spread` and `distribution` make actions of its
//! outputs, and `batch` is the public face of them. Training builds on the same five.

mod actor;
mod batch;
pub(crate) mod distribution;
pub(crate) mod forward;
pub(crate) mod program;
pub(crate) mod spread;
pub(crate) mod weights;

pub use actor::{Action, Memory, Policy};
pub use batch::{Batch, Decision};
