//! The executor on our own kernels: a [`Function`] for inference, and [`OwnKernels`] for training.

mod backend;
mod compute;
mod function;
mod machine;
mod weights;

pub use backend::OwnKernels;
pub use function::{Function, Workspace};
