//! The layers that SB3's constructors would build for a policy, and how they are connected.
//!
//! It needs no weights, and may hold layers that only Python can run. Lint checks shapes against it, and
//! reshaping follows it. Nothing runs it: [`Emitter`](super::Emitter) makes a tensor graph of it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

use super::network::Layer;
use crate::recovered::RecoveredNetwork;

/// The position of a part. A part's inputs come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartId(pub usize);

/// Every network of a policy. A layer that two of them share is one part.
#[derive(Clone, Debug)]
pub struct Blueprint {
    pub parts: Vec<Part>,
    pub actor: Actor,
    /// The value of an observation, for the on-policy algorithms.
    pub value: Option<PartId>,
    /// The Q-values of an observation and an action, for the off-policy actor-critic algorithms.
    pub critics: Vec<PartId>,
    /// The slow copy of the actor's output, for DQN, QR-DQN and TD3.
    pub target_actor: Option<PartId>,
    pub target_critics: Vec<PartId>,
    /// Each tensor's shape, in `state_dict` order.
    pub shapes: IndexMap<String, Vec<usize>>,
    /// The description of each recovered layer, by its module.
    pub recovered: HashMap<String, Arc<RecoveredNetwork>>,
    /// The numbers in one flat observation.
    pub observation_len: usize,
    /// Whether a part that only Python can build may have further tensors.
    pub is_open: bool,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub kind: Kind,
    pub inputs: Vec<PartId>,
    /// The numbers in one row of its result. That is unknown behind a foreign layer, until a weight
    /// shows it.
    pub width: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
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
    Layer(Layer),
}

/// One LSTM layer.
pub struct Lstm {
    pub part: PartId,
    /// Where its hidden and then its cell state lie in a row of all states.
    pub states: Range<usize>,
}

/// How an action comes about.
#[derive(Clone, Debug)]
pub struct Actor {
    pub output: PartId,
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
    Predicted { log_std: PartId },
    /// gSDE: `latent` times a random matrix. With `expln` the standard deviation grows slowly for positive
    /// `log_std`.
    StateDependent {
        latent: PartId,
        log_std: String,
        expln: bool,
    },
}

impl std::ops::Index<PartId> for Blueprint {
    type Output = Part;

    #[inline]
    fn index(&self, id: PartId) -> &Part {
        &self.parts[id.0]
    }
}

impl Blueprint {
    /// The parts that `outputs` are computed from, themselves included, in an order in which they
    /// can run.
    pub fn leading_to(&self, outputs: &[PartId]) -> Vec<PartId> {
        let mut is_needed = vec![false; self.parts.len()];
        for output in outputs {
            is_needed[output.0] = true;
        }
        for (position, part) in self.parts.iter().enumerate().rev() {
            if is_needed[position] {
                for input in &part.inputs {
                    is_needed[input.0] = true;
                }
            }
        }
        (0..self.parts.len())
            .filter(|&position| is_needed[position])
            .map(PartId)
            .collect()
    }

    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.parts.iter().filter_map(Part::layer)
    }

    /// The first thing in it that only Python can run.
    pub fn foreign(&self) -> Option<&str> {
        self.parts.iter().find_map(Part::foreign)
    }

    /// The same on the way to the action.
    pub fn foreign_before_action(&self) -> Option<&str> {
        let mut parts = self.leading_to(&[self.actor.output]).into_iter();
        parts.find_map(|id| self[id].foreign())
    }

    /// Those of the actor, and then those of the critic.
    pub fn lstms(&self) -> Vec<Lstm> {
        let mut lstms: Vec<Lstm> = Vec::new();
        for (position, part) in self.parts.iter().enumerate() {
            if let Some(Layer::Lstm { .. }) = part.layer() {
                let start = lstms.last().map_or(0, |last| last.states.end);
                lstms.push(Lstm {
                    part: PartId(position),
                    states: start..start + 2 * part.width.unwrap_or(0),
                });
            }
        }
        lstms
    }

    /// The LSTM layers that lead to the action, and the others.
    pub fn lstms_by_network(&self) -> [Vec<Lstm>; 2] {
        let of_actor = self.leading_to(&[self.actor.output]);
        let lstms = self.lstms().into_iter();
        lstms.partition(|lstm| of_actor.contains(&lstm.part)).into()
    }

    /// The numbers in all LSTM states of one environment.
    pub fn memory_len(&self) -> usize {
        self.lstms().last().map_or(0, |last| last.states.end)
    }

    /// Whether the actor's outputs are the Q-values of the actions, as in DQN and QR-DQN.
    pub fn has_q_head(&self) -> bool {
        self.target_actor.is_some() && self.critics.is_empty()
    }
}

impl Part {
    /// Whether it does more than prepare an observation.
    pub fn is_costly(&self) -> bool {
        !matches!(
            self.layer(),
            None | Some(Layer::ScaleImage | Layer::OneHot { .. })
        )
    }

    fn foreign(&self) -> Option<&str> {
        match self.layer()? {
            Layer::Foreign { name } => Some(name),
            _ => None,
        }
    }

    pub fn layer(&self) -> Option<&Layer> {
        match &self.kind {
            Kind::Layer(layer) => Some(layer),
            _ => None,
        }
    }
}

impl Lstm {
    pub fn hidden(&self) -> usize {
        self.states.len() / 2
    }
}

impl From<Layer> for Kind {
    fn from(layer: Layer) -> Self {
        Self::Layer(layer)
    }
}
