//! Where the networks run: on our own kernels, or on libtorch.

mod backward;
mod cpu;
mod device;
mod pass;
mod seam;
mod tangent;
#[cfg(feature = "torch")]
mod torch;
#[cfg(feature = "torch")]
mod torch_layers;

pub(super) use device::open;
pub(super) use pass::{Goal, Pass};
pub(super) use seam::{Array, Backend, Method, Step};
