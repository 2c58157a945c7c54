//! The trait that every back end implements. The algorithms compute their losses and output gradients themselves.

use std::ops::Range;

use ckpt_kernels::{Adam, Decay, RmsProp};

use super::pass::Pass;
use crate::error::Result;
use crate::forward::Input;

/// The flat arrays that a back end holds. In each, a tensor lies where its slot says.
#[derive(Clone, Copy)]
pub enum Array {
    Weights,
    Gradient,
    /// The optimizers' mean, mean square and third moment.
    Moment(usize),
}

#[derive(Clone, Copy)]
pub enum Method {
    Adam(Adam),
    RmsProp(RmsProp),
}

/// One step of an optimizer, on neighbouring slots.
pub struct Step {
    pub range: Range<usize>,
    pub method: Method,
    pub decay: Decay,
    pub has_moment: [bool; 3],
}

pub trait Backend: Send {
    /// Fills the values of the pass's outputs, and its memory.
    fn forward(&mut self, pass: &mut Pass, input: Input) -> Result<()>;

    /// From the gradients of the outputs to the pass's goal: the gradient of its slots, or its
    /// `action_grads`.
    ///
    /// No other pass may have run its nodes since [`forward`](Self::forward).
    fn backward(&mut self, pass: &mut Pass) -> Result<()>;

    /// Computes the Jacobian-vector product of the outputs with
    /// `direction`.
    fn jvp(&mut self, pass: &mut Pass, direction: &[f32]) -> Result<()>;

    /// The sum of the gradient's squares.
    fn squared_gradient(&self, range: Range<usize>) -> Result<f64>;

    fn step(&mut self, step: &Step) -> Result<()>;

    /// Moves the weights of `target` toward those of `online`, which lie before them, by the share
    /// `tau`.
    fn average(&mut self, online: Range<usize>, target: Range<usize>, tau: f32) -> Result<()>;

    fn is_finite(&self, array: Array) -> Result<bool>;

    fn read(&self, array: Array, start: usize, values: &mut [f32]) -> Result<()>;

    fn write(&mut self, array: Array, start: usize, values: &[f32]) -> Result<()>;
}
