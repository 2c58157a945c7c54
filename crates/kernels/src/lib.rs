//! Vectorised arithmetic for small neural networks.
//!
//! Every slice holds rows of `f32`, one after another. One body serves AVX-512, AVX2, SSE and NEON,
//! and [`Cpu`] chooses at run time. A function panics if its slices do not have the sizes that it
//! states: they come from the caller's shapes, never from a file.
//!
//! This crate serves `ckpt-migrate`, and changes with it.

mod activation;
mod buffer;
mod convolution;
mod cpu;
mod dense;
mod dropout;
mod elementwise;
mod lanes;
mod lstm;
mod matmul;
mod optimizer;
mod patches;
mod pixels;
mod pooling;
mod quantile;
mod reduction;
mod strided;
mod team;
mod tile;
mod transpose;
mod window;

pub use activation::Activation;
pub use buffer::{Buffer, all_finite};
pub use convolution::Convolution;
pub use cpu::Cpu;
pub use dense::Dense;
pub use elementwise::{Binary, Unary};
pub use lstm::Lstm;
pub use matmul::{Left, PADDING, Start};
pub use optimizer::{Adam, Decay, RmsProp};
pub use strided::{MOST_AXES, Strided, Strides};
pub use window::Window;
