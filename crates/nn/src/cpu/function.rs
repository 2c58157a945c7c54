//! A graph whose weights are constants, ready to run.

use ckpt_kernels::{Buffer, Cpu};

use super::machine::Machine;
use super::weights::Weights;
use crate::backend::{Seeds, Sink};
use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::ops::{Constant, Op};
use crate::plan::{Place, Plan};

/// It never changes, so threads can share one. Each brings its own [`Workspace`].
pub struct Function {
    cpu: Cpu,
    plan: Plan,
    no_weights: Weights,
}

/// The buffers of a run. Any function can use any workspace.
#[derive(Default)]
pub struct Workspace(Vec<Buffer>);

impl Function {
    /// [Folds the constants](Graph::fold_constants) of `graph` first.
    pub fn new(graph: &mut Graph, outputs: &[NodeId]) -> Result<Self> {
        graph.fold_constants(outputs)?;
        Self::unfolded(graph, outputs)
    }

    fn unfolded(graph: &Graph, outputs: &[NodeId]) -> Result<Self> {
        for node in graph.leading_to(outputs) {
            ensure!(
                !matches!(graph[node].op, Op::Parameter(_)),
                "only a back end holds parameters"
            );
        }
        Ok(Self {
            cpu: Cpu::new(),
            plan: Plan::for_outputs(graph, outputs),
            no_weights: Weights::default(),
        })
    }

    /// Each of `inputs` must have the numbers of its shape, for a batch of `rows`.
    #[inline]
    pub fn run(&self, workspace: &mut Workspace, rows: usize, inputs: &[&[f32]]) -> Result<()> {
        if workspace.0.len() < self.plan.scratch.len() {
            workspace
                .0
                .resize_with(self.plan.scratch.len(), Buffer::default);
        }
        let mut machine = Machine {
            cpu: &self.cpu,
            rows,
            input: &|position| inputs[position],
            pixels: None,
            weights: &self.no_weights,
            scratch: &mut workspace.0,
            kept: &mut [],
            gradient: &mut Buffer::default(),
        };
        machine.run(&self.plan.routines[0], &mut Seeds(0))
    }

    /// One output of the last [`run`](Self::run) in `workspace`.
    #[inline]
    pub fn output<'a>(&self, workspace: &'a Workspace, position: usize) -> &'a [f32] {
        match self.plan.routines[0].results[position].0.place {
            Place::Scratch(buffer) => &workspace.0[buffer],
            _ => &[],
        }
    }
}

impl Plan {
    /// For a graph without parameters, and so with a single stage.
    pub(crate) fn for_outputs(graph: &Graph, outputs: &[NodeId]) -> Self {
        let sinks = (0..).map(Sink::Output);
        let stage = outputs.iter().copied().zip(sinks).collect();
        Self::new(graph, &[stage], &mut Vec::new())
    }
}

impl Graph {
    /// Replaces what `outputs` compute from constants alone, such as a transposed weight, by its value.
    pub fn fold_constants(&mut self, outputs: &[NodeId]) -> Result<()> {
        let mut is_constant = vec![false; self.nodes.len()];
        let mut frontier = outputs.to_vec();
        for id in self.leading_to(outputs) {
            let node = &self[id];
            is_constant[id.0] = match node.inputs[..] {
                [] => matches!(node.op, Op::Constant(_)),
                _ => {
                    !node.shape.is_batched() && node.inputs.iter().all(|input| is_constant[input.0])
                }
            };
            if !is_constant[id.0] {
                frontier.extend(&node.inputs);
            }
        }
        frontier.retain(|&node| is_constant[node.0] && !self[node].inputs.is_empty());
        frontier.sort();
        frontier.dedup();

        let function = Function::unfolded(self, &frontier)?;
        let mut workspace = Workspace::default();
        function.run(&mut workspace, 1, &[])?;
        for (position, node) in frontier.into_iter().enumerate() {
            let constant = Constant::new(self.type_of(node), function.output(&workspace, position));
            self.nodes[node.0].op = constant.into();
            self.nodes[node.0].inputs.clear();
        }
        Ok(())
    }
}
