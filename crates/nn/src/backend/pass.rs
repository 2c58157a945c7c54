//! One forward and backward pass, with the outputs and gradients that an algorithm exchanges with a back end.

use crate::graph::{Graph, NodeId};
use crate::program::{Kind, Program, SlotId};

/// What going backward is for.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// It only goes forward.
    Nothing,
    /// The gradient of every parameter on the way, but for these.
    WeightsBut(&'a [SlotId]),
    /// The gradient with respect to a critic's input action.
    Action,
}

impl Goal<'_> {
    pub const WEIGHTS: Self = Self::WeightsBut(&[]);
}

pub struct Output {
    pub node: NodeId,
    pub width: usize,
    /// `[rows, width]`
    pub values: Vec<f32>,
    /// The loss's derivative by each value. It is empty after going forward, which stands for
    /// zeros.
    pub grads: Vec<f32>,
}

pub struct Pass {
    pub nodes: Vec<NodeId>,
    pub outputs: Vec<Output>,
    pub rows: usize,
    /// The LSTM states after each row, unless the input had runs.
    pub memory: Vec<f32>,
    pub action_grads: Vec<f32>,
    /// The slots whose gradient it gives.
    pub slots: Vec<SlotId>,
    /// For each node of the graph, whether its parameters are among those.
    pub learns: Vec<bool>,
    /// And whether the goal lies at it or before it.
    pub needs_grads: Vec<bool>,
    /// The outputs and then the action, as libtorch recorded them.
    #[cfg(feature = "torch")]
    pub tape: Vec<tch::Tensor>,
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

impl Pass {
    pub fn new(graph: &Graph, program: &Program, outputs: &[NodeId], goal: Goal) -> Self {
        let nodes = graph.leading_to(outputs);
        let mut is_reached = vec![false; program.layers.len()];
        for &node in nodes.iter().rev() {
            is_reached[node.0] |= outputs.contains(&node);
            if is_reached[node.0] && !stops_gradient(&program[node].kind) {
                for input in &program[node].inputs {
                    is_reached[input.0] = true;
                }
            }
        }

        let mut slots = Vec::new();
        let mut learns = vec![false; program.layers.len()];
        let mut needs_grads = learns.clone();
        for &node in nodes.iter().filter(|node| is_reached[node.0]) {
            let layer = &program[node];
            let own = parameters(&layer.kind);
            if let Goal::WeightsBut(frozen) = goal
                && own.iter().any(|slot| !frozen.contains(slot))
            {
                learns[node.0] = true;
                slots.extend(own);
            }
            let is_goal =
                learns[node.0] || matches!((goal, &layer.kind), (Goal::Action, Kind::Action));
            let leads_to_goal = !stops_gradient(&layer.kind)
                && layer.inputs.iter().any(|input| needs_grads[input.0]);
            needs_grads[node.0] = is_goal || leads_to_goal;
        }
        slots.sort();
        slots.dedup();

        let outputs = outputs.iter().map(|&node| Output {
            node,
            width: program[node].width,
            values: Vec::new(),
            grads: Vec::new(),
        });
        Self {
            nodes,
            outputs: outputs.collect(),
            rows: 0,
            memory: Vec::new(),
            action_grads: Vec::new(),
            slots,
            learns,
            needs_grads,
            #[cfg(feature = "torch")]
            tape: Vec::new(),
        }
    }
}

fn stops_gradient(kind: &Kind) -> bool {
    matches!(
        kind,
        Kind::Same {
            stops_gradient: true
        }
    )
}

fn parameters(kind: &Kind) -> Vec<SlotId> {
    let mut slots: Vec<_> = kind.matrices().into_iter().flatten().collect();
    match kind {
        Kind::Linear { bias, .. } => slots.extend(bias),
        Kind::Convolution { bias, .. } => slots.push(*bias),
        Kind::Lstm { biases, .. } => slots.extend(biases),
        Kind::Renorm(renorm) => slots.extend([renorm.scale, renorm.bias]),
        _ => {}
    }
    slots
}
