//! What each node costs at run time: nothing, or one task that may do the work of several nodes.

use ckpt_kernels::{Activation, Binary};

use super::{Kernel, PermutedWeight, Place};
use crate::backend::Stage;
use crate::graph::{Graph, NodeId, needed};
use crate::ops::{Cast, Op, Permute};
use crate::shape::DType;

#[derive(Clone)]
pub(super) enum Work {
    /// Its numbers are there already.
    Given(Place),
    /// It has the numbers of its only input.
    Alias,
    Task {
        kernel: Kernel,
        activation: Option<Activation>,
    },
}

/// By node.
pub(super) struct Tasks {
    pub work: Vec<Work>,
    pub inputs: Vec<Vec<NodeId>>,
}

impl Tasks {
    pub fn new(graph: &Graph, stages: &[Stage], permuted: &mut Vec<PermutedWeight>) -> Self {
        let count = graph.nodes.len();
        let mut tasks = Self {
            work: vec![Work::Alias; count],
            inputs: vec![Vec::new(); count],
        };
        let results: Vec<_> = stages.iter().flatten().map(|result| result.0).collect();
        for node in graph.leading_to(&results) {
            tasks.inputs[node.0].clone_from(&graph[node].inputs);
            tasks.work[node.0] = tasks.work_of(graph, node, permuted);
            if let Some((divisor, images)) = scaled_images(graph, node) {
                tasks.set(node, Kernel::ScaledImages(divisor), vec![images]);
            }
            // Going backward needs the gates, which these kernels do not keep.
            if stages.len() == 1
                && let Some((kernel, inputs)) = lstm_kernel(graph, node)
            {
                tasks.set(node, kernel, inputs.into());
            }
        }

        let order = tasks.leading_to(&results);
        let mut readers = vec![0; count];
        let computed = order
            .iter()
            .filter(|node| !matches!(tasks.work[node.0], Work::Alias));
        for &read in computed
            .flat_map(|node| &tasks.inputs[node.0])
            .chain(&results)
        {
            readers[tasks.root(read).0] += 1;
        }
        for node in order {
            tasks.absorb_input(graph, node, &readers);
        }
        tasks
    }

    pub fn leading_to(&self, outputs: &[NodeId]) -> Vec<NodeId> {
        needed(self.work.len(), outputs, |node| &self.inputs[node.0])
    }

    /// The node whose numbers `node` has.
    pub fn root(&self, mut node: NodeId) -> NodeId {
        while let Work::Alias = self.work[node.0] {
            node = self.inputs[node.0][0];
        }
        node
    }

    fn set(&mut self, node: NodeId, kernel: Kernel, inputs: Vec<NodeId>) {
        let activation = None;
        self.work[node.0] = Work::Task { kernel, activation };
        self.inputs[node.0] = inputs;
    }

    fn work_of(&self, graph: &Graph, node: NodeId, permuted: &mut Vec<PermutedWeight>) -> Work {
        let op = &graph[node].op;
        let source = graph[node].inputs.first();
        match (op, source.map(|&source| &self.work[self.root(source).0])) {
            (Op::Input(input), _) => Work::Given(Place::Input(input.position)),
            (Op::Parameter(parameter), _) => Work::Given(Place::Weight(parameter.slot)),
            (Op::Constant(constant), _) => Work::Given(Place::Constant(constant.padded.clone())),
            (Op::Reshape(_) | Op::StopGradient(_) | Op::Cast(Cast(DType::Float)), _) => Work::Alias,
            (Op::Permute(axes), Some(&Work::Given(Place::Weight(slot)))) => {
                let weight = PermutedWeight {
                    slot,
                    shape: graph.shape(graph[node].inputs[0]),
                    axes: axes.clone(),
                };
                let known = permuted.iter().position(|known| *known == weight);
                Work::Given(Place::Permuted(known.unwrap_or_else(|| {
                    permuted.push(weight);
                    permuted.len() - 1
                })))
            }
            _ => Work::Task {
                kernel: Kernel::Op(op.clone()),
                activation: None,
            },
        }
    }

    /// Makes an activation or a sum a part of the matmul before it, if nothing else reads that.
    fn absorb_input(&mut self, graph: &Graph, node: NodeId, readers: &[usize]) {
        let Work::Task {
            kernel: Kernel::Op(op),
            ..
        } = self.work[node.0].clone()
        else {
            return;
        };
        for (position, input) in self.inputs[node.0].clone().into_iter().enumerate() {
            let Work::Task {
                kernel,
                activation: None,
            } = self.work[input.0].clone()
            else {
                continue;
            };
            let mut operands = self.inputs[input.0].clone();
            let activation = match (&op, &kernel) {
                _ if readers[input.0] > 1 || graph.shape(input) != graph.shape(node) => continue,
                (&Op::Activation(function), Kernel::Op(Op::Linear(_) | Op::Convolution(_))) => {
                    Some(function)
                }
                (Op::Binary(Binary::Add), Kernel::Op(Op::Linear(_))) => {
                    let term = self.inputs[node.0][1 - position];
                    if operands.len() > 2 || graph.shape(term) != graph.shape(node) {
                        continue;
                    }
                    operands.push(term);
                    None
                }
                _ => continue,
            };
            self.work[node.0] = Work::Task { kernel, activation };
            self.inputs[node.0] = operands;
            return;
        }
    }
}

/// Recognises what SB3 and [`Graph::conv2d`] together do to an observation.
fn scaled_images(graph: &Graph, node: NodeId) -> Option<(f32, NodeId)> {
    let Op::Permute(Permute(axes)) = &graph[node].op else {
        return None;
    };
    let scaled = &graph[graph[node].inputs[0]];
    let (Op::Binary(Binary::Div), &[images, divisor]) = (&scaled.op, &scaled.inputs[..]) else {
        return None;
    };
    let Op::Constant(number) = &graph[divisor].op else {
        return None;
    };
    let fits = axes[..] == [0, 2, 3, 1]
        && graph.shape(divisor).count() == 1
        && graph.shape(images) == scaled.shape;
    fits.then(|| (number.padded[0], images))
}

/// Recognises the two results of [`Graph::lstm_step`].
fn lstm_kernel(graph: &Graph, node: NodeId) -> Option<(Kernel, [NodeId; 2])> {
    let shape = graph.shape(node);
    let inputs = |node: NodeId, op: Op| (graph[node].op == op).then(|| &graph[node].inputs[..]);
    let pair =
        |node, function: Binary| <[NodeId; 2]>::try_from(inputs(node, function.into())?).ok();
    // The tensor of which `node` is this gate.
    let gates_of = |node: NodeId, position: usize, function: Activation| {
        let part = &graph[inputs(node, function.into())?[0]];
        let Op::Slice(slice) = &part.op else {
            return None;
        };
        let is_gate = part.shape == shape
            && slice.axis + 1 == shape.len()
            && slice.range.start == position * shape.width()
            && graph.shape(part.inputs[0]).width() == 4 * shape.width();
        is_gate.then_some(part.inputs[0])
    };

    if let Some([output, squashed]) = pair(node, Binary::Mul) {
        let gates = gates_of(output, 3, Activation::Sigmoid)?;
        let cell = inputs(squashed, Activation::Tanh.into())?[0];
        return (graph.shape(cell) == shape).then_some((Kernel::LstmHidden, [gates, cell]));
    }
    let [kept, added] = pair(node, Binary::Add)?;
    let [forget, cell] = pair(kept, Binary::Mul)?;
    let [input, candidate] = pair(added, Binary::Mul)?;
    let gates = gates_of(forget, 1, Activation::Sigmoid)?;
    let is_cell = gates_of(input, 0, Activation::Sigmoid)? == gates
        && gates_of(candidate, 2, Activation::Tanh)? == gates
        && graph.shape(cell) == shape;
    is_cell.then_some((Kernel::LstmCell, [gates, cell]))
}
