//! torch's layers, built from the operations. They need nothing of any consumer.

mod activation;
mod attention;
mod image;
mod normalization;
mod recurrent;

pub use activation::ACTIVATIONS;
pub use image::{Conv2d, Padding};
pub use normalization::{Affine, Momentum, Renorm, Running};
