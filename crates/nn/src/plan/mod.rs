//! The planner: from a graph to a list of instructions on a few buffers, for the CPU executor and the C writer.
//!
//! `fuse` joins operations into tasks, and `memory` gives each task's result a place.

mod fuse;
mod memory;

use std::sync::Arc;

use ckpt_kernels::{Activation, Buffer};

use crate::backend::{Sink, Stage};
use crate::graph::Graph;
use crate::ops::{Op, Permute};
use crate::shape::Shape;
use crate::slots::SlotId;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kernel {
    /// The third input of a `Linear` may also be a whole tensor to add.
    Op(Op),
    Copy,
    /// Divides a batch of images by this, and moves their channels last.
    ScaledImages(f32),
    /// An LSTM's next cell state, from its gates before their activations and the cell state.
    LstmCell,
    /// Its next hidden state, from the same gates and the next cell state.
    LstmHidden,
}

/// Where a tensor's numbers are.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    Input(usize),
    Constant(Arc<Buffer>),
    Weight(SlotId),
    /// One of the [`PermutedWeight`]s.
    Permuted(usize),
    /// A buffer that is free again once the stage has ended.
    Scratch(usize),
    /// A buffer of the first stage that a later one reads.
    Kept(usize),
    /// Nothing reads a result that is written here.
    Gradient(SlotId),
}

/// A copy of a weight in the layout that a kernel wants. All plans of a back end share it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PermutedWeight {
    pub slot: SlotId,
    pub shape: Shape,
    pub axes: Permute,
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub place: Place,
    pub shape: Shape,
}

#[derive(Debug)]
pub(crate) struct Instruction {
    pub kernel: Kernel,
    pub inputs: Vec<Operand>,
    pub output: Operand,
    /// The input whose buffer is also the output's.
    pub overwrites: Option<usize>,
    /// It is applied to the kernel's result.
    pub activation: Option<Activation>,
}

#[derive(Debug, Default)]
pub(crate) struct Routine {
    pub instructions: Vec<Instruction>,
    /// Each lies in a buffer when the instructions have run. Gradients are not among them.
    pub results: Vec<(Operand, Sink)>,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// One for each stage.
    pub routines: Vec<Routine>,
    /// The most numbers that each scratch buffer holds, for one row.
    pub scratch: Vec<usize>,
    pub kept: usize,
}

impl Plan {
    /// It adds the permuted weights that it needs to `permuted`.
    pub fn new(graph: &Graph, stages: &[Stage], permuted: &mut Vec<PermutedWeight>) -> Self {
        let tasks = fuse::Tasks::new(graph, stages, permuted);
        memory::assign(graph, &tasks, stages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::NodeId;

    fn plan(graph: &Graph, outputs: &[NodeId]) -> Plan {
        let stage = outputs
            .iter()
            .map(|&node| (node, Sink::Output(0)))
            .collect();
        Plan::new(graph, &[stage], &mut Vec::new())
    }

    fn weight(graph: &mut Graph, sizes: &[usize]) -> NodeId {
        graph.parameter(SlotId(graph.nodes().len()), sizes).unwrap()
    }

    #[test]
    fn a_deep_chain_takes_an_instruction_a_layer_and_two_buffers() {
        let mut graph = Graph::default();
        let mut x = graph.input(Shape::batch_of(&[8]).unwrap()).unwrap();
        for _ in 0..5 {
            let [matrix, bias] = [&[8, 8][..], &[8]].map(|sizes| weight(&mut graph, sizes));
            x = graph.linear(x, matrix, Some(bias)).unwrap();
            x = graph.activate(Activation::Tanh, x).unwrap();
        }
        let plan = plan(&graph, &[x]);
        assert_eq!(plan.routines[0].instructions.len(), 5);
        assert_eq!(plan.scratch, [8, 8]);
    }

    #[test]
    fn an_lstm_step_is_a_matmul_and_two_kernels() {
        let mut graph = Graph::default();
        let [share, hidden, cell] =
            [32, 8, 8].map(|width| graph.input(Shape::batch_of(&[width]).unwrap()).unwrap());
        let matrix = weight(&mut graph, &[32, 8]);
        let states = graph.lstm_step(share, matrix, [hidden, cell]).unwrap();
        let instructions = &plan(&graph, &states).routines[0].instructions;
        let kernels: Vec<_> = instructions.iter().map(|one| one.kernel.clone()).collect();
        assert_eq!(kernels[1..], [Kernel::LstmCell, Kernel::LstmHidden]);
    }

    #[test]
    fn an_image_stays_channel_last_between_convolutions() {
        let mut graph = Graph::default();
        let mut x = graph.input(Shape::batch_of(&[2, 9, 9]).unwrap()).unwrap();
        let layer = crate::layers::Conv2d {
            stride: [1; 2],
            dilation: [1; 2],
            padding: [[0; 2]; 2],
            groups: 1,
        };
        for _ in 0..3 {
            let kernel = weight(&mut graph, &[2, 2, 3, 3]);
            x = graph.conv2d(x, kernel, None, layer).unwrap();
            x = graph.activate(Activation::ReLU, x).unwrap();
        }
        assert_eq!(plan(&graph, &[x]).routines[0].instructions.len(), 1 + 3 + 1);
    }
}
