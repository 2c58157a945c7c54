//! A graph of neural network layers, and the executors that run and differentiate it.
//!
//! A [`Graph`](graph::Graph) names its weights. A [`Program`](program::Program) gives each a place in
//! one flat array, [`forward`] runs it, and a [`backend`] adds gradients and optimizer steps. Nothing
//! here knows of checkpoint files.

pub mod backend;
mod error;
pub mod forward;
pub mod graph;
pub mod program;
pub mod weights;

pub use error::{Error, Result};
