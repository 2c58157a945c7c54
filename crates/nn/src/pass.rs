//! A forward pass and its derivatives on a back end. The caller computes the loss in between.

use crate::backend::{Backend, ProgramId, Run, Sink, Stage};
use crate::error::Result;
use crate::graph::{Graph, NodeId};
use crate::ops::Op;
use crate::slots::{SlotId, Slots};

const FORWARD: usize = 0;
const BACKWARD: usize = 1;
const JVP: usize = 2;

/// What going backward is for.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// It only goes forward.
    Nothing,
    /// The gradients of the parameters that pass this test.
    Parameters(&'a dyn Fn(SlotId) -> bool),
    /// The same, and the Jacobian-vector product along those parameters.
    Curvature(&'a dyn Fn(SlotId) -> bool),
    /// The gradient with respect to this input.
    Input(NodeId),
}

pub struct Output {
    pub width: usize,
    /// `[rows, width]`
    pub values: Vec<f32>,
    /// The loss's derivative by each value. It is empty after going forward, which stands for
    /// zeros.
    pub grads: Vec<f32>,
    /// Whether a gradient goes on from it to the goal.
    is_differentiated: bool,
}

pub struct Pass {
    program: ProgramId,
    /// The inputs of the graph as it was given. Those for the outputs' gradients follow, and then those for the tangents.
    input_count: usize,
    pub outputs: Vec<Output>,
    pub rows: usize,
    /// The gradient for [`Goal::Input`].
    pub input_grads: Vec<f32>,
    /// The slots whose gradient it gives.
    pub slots: Vec<SlotId>,
    /// The slots of the state that a forward pass changes.
    pub updated: Vec<SlotId>,
    /// How many numbers the graph computes for each row.
    pub numbers_per_row: usize,
}

impl Output {
    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.width..][..self.width]
    }

    /// Returns the values, and zeroed gradients for the loss to fill in.
    #[inline]
    pub fn with_grads(&mut self) -> (&[f32], &mut [f32]) {
        self.grads.resize(self.values.len(), 0.0);
        (&self.values, &mut self.grads)
    }
}

fn slot_of(graph: &Graph, node: NodeId) -> Option<SlotId> {
    match &graph[node].op {
        Op::Parameter(parameter) => Some(parameter.slot),
        _ => None,
    }
}

fn numbered(nodes: impl IntoIterator<Item = Option<NodeId>>) -> Stage {
    let sink = |(position, node): (usize, Option<NodeId>)| Some((node?, Sink::Output(position)));
    nodes.into_iter().enumerate().filter_map(sink).collect()
}

impl Pass {
    /// Differentiates `graph` as `goal` asks, and loads it. Each of `outputs` has a batch.
    pub fn new(
        backend: &mut dyn Backend,
        mut graph: Graph,
        outputs: &[NodeId],
        goal: Goal,
    ) -> Result<Self> {
        let input_count = graph.input_count;
        let mut forward = numbered(outputs.iter().copied().map(Some));
        let mut updated = Vec::new();
        for (&state, &value) in &graph.updates {
            updated.extend(slot_of(&graph, state));
            forward.extend(slot_of(&graph, state).map(|slot| (value, Sink::State(slot))));
        }
        let mut seeds = Vec::new();
        for &output in outputs {
            seeds.push((output, graph.input(graph.shape(output))?));
        }

        let mut stages = vec![forward];
        let mut learned = Vec::new();
        match goal {
            Goal::Nothing => {}
            Goal::Input(input) => stages.push(numbered(graph.grad(&seeds, &[input])?)),
            Goal::Parameters(learns) | Goal::Curvature(learns) => {
                let mut parameters = graph.leading_to(outputs);
                parameters.retain(|&node| slot_of(&graph, node).is_some_and(learns));
                parameters.sort_by_key(|&node| slot_of(&graph, node));
                let gradients = graph.grad(&seeds, &parameters)?;
                let mut backward = Stage::new();
                for (node, gradient) in parameters.into_iter().zip(gradients) {
                    if let (Some(slot), Some(gradient)) = (slot_of(&graph, node), gradient) {
                        backward.push((gradient, Sink::Gradient(slot)));
                        learned.push((node, slot));
                    }
                }
                stages.push(backward);
            }
        }
        if let Goal::Curvature(_) = goal {
            let mut tangents = Vec::new();
            for &(node, _) in &learned {
                tangents.push((node, graph.input(graph.shape(node))?));
            }
            stages.push(numbered(graph.jvp(&tangents, outputs)?));
        }

        let results: Vec<_> = stages.iter().flatten().map(|result| result.0).collect();
        let used = graph.leading_to(&results);
        let outputs = seeds.iter().map(|(output, gradient)| Output {
            width: graph.shape(*output).count(),
            values: Vec::new(),
            grads: Vec::new(),
            is_differentiated: used.binary_search(gradient).is_ok(),
        });
        let batched = used
            .iter()
            .map(|&node| graph.shape(node))
            .filter(|shape| shape.is_batched());
        Ok(Self {
            input_count,
            outputs: outputs.collect(),
            rows: 0,
            input_grads: Vec::new(),
            slots: learned.into_iter().map(|(_, slot)| slot).collect(),
            updated,
            numbers_per_row: batched.map(|shape| shape.count()).sum(),
            program: backend.load(graph, stages)?,
        })
    }

    /// Fills the values of the outputs, and updates the state. `pixels` stand in for the first of `inputs`.
    #[inline]
    pub fn forward(
        &mut self,
        backend: &mut dyn Backend,
        rows: usize,
        inputs: &[&[f32]],
        pixels: Option<&[u8]>,
    ) -> Result<()> {
        self.rows = rows;
        backend.run(Run {
            program: self.program,
            stage: FORWARD,
            rows,
            input: &|position| inputs[position],
            pixels,
            output: &mut |position, values| {
                let output = &mut self.outputs[position];
                values.clone_into(&mut output.values);
                output.grads.clear();
            },
        })
    }

    /// From the gradients of the outputs to the goal. The weights that it uses may not have changed since the forward pass.
    pub fn backward(&mut self, backend: &mut dyn Backend) -> Result<()> {
        for output in self
            .outputs
            .iter_mut()
            .filter(|output| output.is_differentiated)
        {
            output.with_grads();
        }
        backend.run(Run {
            program: self.program,
            stage: BACKWARD,
            rows: self.rows,
            pixels: None,
            input: &|position| &self.outputs[position - self.input_count].grads,
            output: &mut |_, values| values.clone_into(&mut self.input_grads),
        })
    }

    /// Puts the Jacobian-vector product of the outputs with `direction`, a flat array, into their `grads`.
    pub fn jvp(
        &mut self,
        backend: &mut dyn Backend,
        slots: &Slots,
        direction: &[f32],
    ) -> Result<()> {
        for output in &mut self.outputs {
            output.grads.clear();
        }
        let first = self.input_count + self.outputs.len();
        backend.run(Run {
            program: self.program,
            stage: JVP,
            rows: self.rows,
            pixels: None,
            input: &|position| &direction[slots[self.slots[position - first]].range.clone()],
            output: &mut |position, values| values.clone_into(&mut self.outputs[position].grads),
        })
    }
}
