//! What a back end does for training: it runs graphs, and steps the optimizers.
//!
//! It knows no backward pass. A gradient is a further stage of the graph, and [`Pass`](crate::pass::Pass) adds that.

use std::ops::Range;

use ckpt_kernels::{Adam, Decay, RmsProp};

use crate::error::Result;
use crate::graph::{Graph, NodeId};
use crate::slots::SlotId;

/// The flat arrays that a back end holds. In each, a tensor lies where its slot says.
#[derive(Clone, Copy)]
pub enum Array {
    Weights,
    Gradient,
    /// The optimizers' mean, mean square and third moment.
    Moment(usize),
}

/// Where a result of a stage goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sink {
    /// To the caller, under this number.
    Output(usize),
    Gradient(SlotId),
    /// Into the weights, once the stage has ended.
    State(SlotId),
}

/// The results of one run. The stages after the first reuse what the first has computed, and may be run any number of times.
pub type Stage = Vec<(NodeId, Sink)>;

/// A graph that a back end has loaded.
#[derive(Clone, Copy)]
pub struct ProgramId(pub(crate) usize);

/// One run of a stage.
pub struct Run<'a> {
    pub program: ProgramId,
    pub stage: usize,
    pub rows: usize,
    /// Gives each input of the stage, by its position.
    pub input: &'a (dyn Fn(usize) -> &'a [f32] + Sync),
    /// Bytes that stand in for the first input.
    pub pixels: Option<&'a [u8]>,
    /// Takes each [`Sink::Output`].
    pub output: &'a mut dyn FnMut(usize, &[f32]),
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
    fn load(&mut self, graph: Graph, stages: Vec<Stage>) -> Result<ProgramId>;

    fn run(&mut self, run: Run) -> Result<()>;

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

/// The seeds of the dropout masks. Every back end draws the same masks from them.
pub(crate) struct Seeds(pub u64);

impl Seeds {
    /// A step of SplitMix64.
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}
