//! The graph: operations on rows of numbers, and which of their results mean what.

use ckpt_kernels::Activation;
use indexmap::IndexMap;

/// The position of a node. A node's inputs come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId(pub usize);

/// Every network of a policy. A layer that two of them share is one node.
#[derive(Clone, Debug)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub actor: Actor,
    /// The value of an observation, for the on-policy algorithms.
    pub value: Option<NodeId>,
    /// The Q-values of an observation and an action, for the off-policy actor-critic algorithms.
    pub critics: Vec<NodeId>,
    /// The slow copy of the actor's output, for DQN, QR-DQN and TD3.
    pub target_actor: Option<NodeId>,
    pub target_critics: Vec<NodeId>,
    /// Each tensor's shape, in `state_dict` order.
    pub shapes: IndexMap<String, Vec<usize>>,
    /// The numbers in one flat observation.
    pub observation_len: usize,
    /// Whether a part that only Python can build may have further tensors.
    pub is_open: bool,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<NodeId>,
    /// The numbers in one row of its result. That is unknown behind a foreign layer, until a weight
    /// shows it.
    pub width: Option<usize>,
}

/// Each row is flat, and an image in it is channel-first. Strings name tensors of the checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// One part of the observation, which begins at `offset` of the flat whole.
    Observation {
        key: Option<String>,
        shape: Vec<usize>,
        offset: usize,
    },
    /// A critic's input action.
    Action,
    /// Its inputs, end to end.
    Concat,
    /// Divides by 255.
    ScaleImage,
    /// Replaces each index by a one-hot vector of these lengths.
    OneHot(Vec<usize>),
    Linear {
        weight: String,
        bias: Option<String>,
    },
    /// Without padding, on an `image` of that many channels, rows and columns.
    Conv2d {
        weight: String,
        bias: String,
        image: [usize; 3],
        kernel: usize,
        stride: usize,
    },
    Activation(Activation),
    /// One layer, with both biases or neither.
    Lstm {
        weight_ih: String,
        weight_hh: String,
        biases: Vec<String>,
    },
    /// CrossQ's batch renormalisation, whose tensors are `scale`, `bias`, `ra_mean`, `ra_var` and
    /// `steps` under `module`.
    BatchRenorm {
        module: String,
        epsilon: f64,
    },
    /// Limits each number to this magnitude.
    Clamp(f64),
    /// Reads a row as that many quantiles of each action, and averages over them.
    QuantileMean(usize),
    StopGradient,
    /// Something that only Python can run, such as a user's features extractor.
    Foreign(String),
}

/// How an action comes about.
#[derive(Clone, Debug)]
pub struct Actor {
    pub output: NodeId,
    pub head: Head,
    /// The standard deviation of a continuous action, unless the policy is deterministic.
    pub exploration: Option<Exploration>,
}

/// What the actor's output means.
#[derive(Clone, Debug, PartialEq)]
pub enum Head {
    /// Logits or Q-values, in groups of these lengths.
    Categorical(Vec<usize>),
    /// A logit for each element of a `MultiBinary` action.
    Bernoulli,
    /// A mean. With `rescale`, -1 to 1 is mapped onto the bounds; without, the action is clipped to
    /// them.
    Continuous { tanh: bool, rescale: bool },
}

#[derive(Clone, Debug)]
pub enum Exploration {
    /// A tensor with each action's log standard deviation.
    Fixed { log_std: String },
    /// The same from a layer, as in SAC.
    Predicted { log_std: NodeId },
    /// gSDE: `latent` times a random matrix. With `expln` the standard deviation grows slowly for positive
    /// `log_std`.
    StateDependent {
        latent: NodeId,
        log_std: String,
        expln: bool,
    },
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Graph {
    /// The nodes that `outputs` are computed from, themselves included, in an order in which they
    /// can run.
    pub fn leading_to(&self, outputs: &[NodeId]) -> Vec<NodeId> {
        let mut is_needed = vec![false; self.nodes.len()];
        for output in outputs {
            is_needed[output.0] = true;
        }
        for (position, node) in self.nodes.iter().enumerate().rev() {
            if is_needed[position] {
                for input in &node.inputs {
                    is_needed[input.0] = true;
                }
            }
        }
        (0..self.nodes.len())
            .filter(|&position| is_needed[position])
            .map(NodeId)
            .collect()
    }

    /// The first thing on the way to `outputs` that only Python can run.
    pub fn foreign_before(&self, outputs: &[NodeId]) -> Option<&str> {
        self.leading_to(outputs)
            .into_iter()
            .find_map(|id| match &self[id].op {
                Op::Foreign(name) => Some(name.as_str()),
                _ => None,
            })
    }
}
