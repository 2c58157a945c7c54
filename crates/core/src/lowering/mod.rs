//! Lowers a checkpoint's policy to a tensor graph.
//!
//! `policies` has one function for each family of policies, and `builder` the layers that they share.
//! They make a [`blueprint`], and `emit` makes a graph of that for each mode.

mod activation;
pub mod blueprint;
mod builder;
mod emit;
pub mod network;
mod policies;
pub(crate) mod policy_kwargs;
mod scaling;
mod stored;

pub(crate) use builder::NATURE_CNN;
pub use emit::{Emitter, Mode};
pub(crate) use policies::lower;
pub use scaling::Scaling;
