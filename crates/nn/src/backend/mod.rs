//! The back ends that train a program: our own kernels, and libtorch.

mod backward;
pub mod cpu;
mod interface;
mod jvp;
mod pass;
#[cfg(feature = "torch")]
pub mod torch;
#[cfg(feature = "torch")]
mod torch_layers;

pub use interface::{Array, Backend, Method, Step};
pub use pass::{Goal, Pass};
