//! Lowers a checkpoint's policy to a graph of layers, as SB3's constructors would build it.
//!
//! `policies` has one function for each family of policies, and `builder` the layers that they share.

mod activation;
mod builder;
pub mod network;
mod policies;
pub(crate) mod policy_kwargs;
mod scaling;
mod stored;
mod tensors;

pub(crate) use policies::lower;
pub use scaling::Scaling;
pub use tensors::load_weights;
