//! The graph: a list of operations, each on the results of earlier ones.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::error::{Result, ensure};
use crate::ops::{Op, Operation};
use crate::shape::{DType, Shape, Type};

/// The position of a node. A node's inputs come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(crate) usize);

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<NodeId>,
    pub dtype: DType,
    pub shape: Shape,
}

/// Each operation adds the methods that build it. They check the shapes, and simplify where they can.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    /// The nodes with each list of inputs, so that the same operation is added only once.
    readers: HashMap<Vec<NodeId>, Vec<NodeId>>,
    /// The scalar constants, by their bits.
    pub(crate) scalars: HashMap<u32, NodeId>,
    pub(crate) input_count: usize,
    /// The parameters that a pass changes, each with its new value.
    pub(crate) updates: IndexMap<NodeId, NodeId>,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Graph {
    /// The most nodes in a graph, with its derivatives.
    pub const MOST_NODES: usize = 1 << 18;

    /// Adds `op` as it is, unless the graph already has it on the same inputs.
    pub fn add(&mut self, op: impl Into<Op>, inputs: &[NodeId]) -> Result<NodeId> {
        let op = op.into();
        let mut earlier = self.readers.get(inputs).into_iter().flatten();
        if let Some(&same) = earlier.find(|&&id| self[id].op == op) {
            return Ok(same);
        }
        ensure!(
            self.nodes.len() < Self::MOST_NODES,
            "the network has more than {} operations",
            Self::MOST_NODES
        );
        let types: Vec<_> = inputs.iter().map(|&input| self.type_of(input)).collect();
        let Type { dtype, shape } = op.output(&types)?;
        let id = NodeId(self.nodes.len());
        self.nodes.push(Node {
            op,
            inputs: inputs.to_vec(),
            dtype,
            shape,
        });
        if !inputs.is_empty() {
            self.readers.entry(inputs.to_vec()).or_default().push(id);
        }
        Ok(id)
    }

    pub fn shape(&self, node: NodeId) -> Shape {
        self[node].shape
    }

    pub fn type_of(&self, node: NodeId) -> Type {
        let Node { dtype, shape, .. } = self[node];
        Type { dtype, shape }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The value of a parameter that holds state, after the updates so far.
    pub fn state(&self, parameter: NodeId) -> NodeId {
        self.updates.get(&parameter).copied().unwrap_or(parameter)
    }

    /// Makes a forward pass end by writing `value` into `parameter`.
    pub fn update(&mut self, parameter: NodeId, value: NodeId) -> Result<()> {
        ensure!(
            matches!(self[parameter].op, Op::Parameter(_)),
            "running statistics must be a buffer in the state dict"
        );
        let value = self.reshape_to(value, self.shape(parameter))?;
        let value = self.stop_gradient(value)?;
        self.updates.insert(parameter, value);
        Ok(())
    }

    /// The nodes that `outputs` are computed from, themselves included, in an order in which they
    /// can run.
    pub fn leading_to(&self, outputs: &[NodeId]) -> Vec<NodeId> {
        needed(self.nodes.len(), outputs, |node| &self[node].inputs)
    }
}

/// Which of `count` nodes `outputs` depend on, in order.
pub(crate) fn needed<'a>(
    count: usize,
    outputs: &[NodeId],
    inputs_of: impl Fn(NodeId) -> &'a [NodeId],
) -> Vec<NodeId> {
    let mut is_needed = vec![false; count];
    for output in outputs {
        is_needed[output.0] = true;
    }
    let mut found = Vec::new();
    for node in (0..count).rev().map(NodeId) {
        if is_needed[node.0] {
            found.push(node);
            for input in inputs_of(node) {
                is_needed[input.0] = true;
            }
        }
    }
    found.reverse();
    found
}
