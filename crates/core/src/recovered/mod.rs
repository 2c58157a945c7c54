//! A user's `torch.nn.Module` as data: the names of its tensors, and the steps that its methods take.
//!
//! The bytecode executor writes such a description, and an archive stores it. A stranger can write
//! one too, so `RecoveredNetwork::checked` trusts nothing. `docs/format.md` has the format.

mod check;
mod emit;
mod step;

use std::collections::BTreeMap;
use std::fmt;

use crate::error::{Error, Result};
use crate::limits::TEXT;
use crate::model::{Checkpoint, ClassName, Value, keys};
use crate::text::shortened;

pub(crate) use emit::work;
pub use step::{Binary, Cell, Number, Op, Step, Unary};

/// The module of the classes that build a description in stock SB3.
pub(crate) const MODULE: &str = "ckpt_migrate.networks";
/// The keyword argument under which each of them takes it.
pub(crate) const KEYWORD: &str = "ckpt_migrate_network";

pub(crate) const FORWARD: &str = "forward";
/// What a trunk has besides, in the order of the outputs of its `forward`.
pub(crate) const BRANCHES: [&str; 2] = ["forward_actor", "forward_critic"];

macro_rules! records {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields, rename_all = "snake_case")]
        $item
    )*};
}
use records;

records! {
    /// A features extractor, a policy's trunk or an activation, recovered from a user's class.
    pub struct RecoveredNetwork {
        /// The class that it was. The name is only ever shown.
        pub(crate) class: String,
        /// What its methods read. An activation lists nothing, since it reads any width.
        pub(crate) inputs: Vec<NetworkInput>,
        /// The width of each output of `forward`. An activation lists none.
        pub(crate) widths: Vec<usize>,
        /// Its state dict, in order.
        pub(crate) tensors: Vec<StateTensor>,
        /// `forward`, and for a trunk also `forward_actor` and `forward_critic`.
        pub(crate) methods: BTreeMap<String, Method>,
    }

    /// One part of the observation as SB3 prepares it, or the features.
    pub struct NetworkInput {
        /// Its key in a `Dict` observation.
        pub key: Option<String>,
        /// Without the batch.
        pub shape: Vec<usize>,
    }

    /// One entry of a state dict.
    pub struct StateTensor {
        /// Dotted, from the module down.
        pub name: String,
        pub shape: Vec<usize>,
        pub dtype: String,
        pub kind: TensorKind,
        /// The position of its first name, if this is a further one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub same_as: Option<usize>,
    }

    #[derive(Copy)]
    pub enum TensorKind {
        Parameter,
        /// A parameter without `requires_grad`.
        Frozen,
        Buffer,
    }

    pub struct Method {
        pub evaluation: Trace,
        /// Left out where the mode makes no difference.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub training: Option<Trace>,
    }

    /// One call of a method.
    pub struct Trace {
        pub steps: Vec<Step>,
        /// The positions of the steps that it returns.
        pub outputs: Vec<usize>,
    }
}

/// Where in a policy a network stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Position {
    Extractor,
    /// SB3's `mlp_extractor`.
    Trunk,
    Activation,
}

impl Method {
    pub(crate) fn trace(&self, is_training: bool) -> &Trace {
        let training = self.training.as_ref().filter(|_| is_training);
        training.unwrap_or(&self.evaluation)
    }
}

impl RecoveredNetwork {
    /// The user's class, as `module.Name`.
    pub fn class(&self) -> &str {
        &self.class
    }

    /// Reads a description as the SB3 part holds it.
    #[doc(hidden)]
    pub fn from_json(text: &str) -> Result<Self> {
        TEXT.check(text.len())?;
        let network: Self = serde_json::from_str(text).map_err(|error| {
            let why = shortened(&error.to_string(), 200);
            Error::invalid(format!("the description of a network is malformed: {why}"))
        })?;
        network.checked()
    }

    #[doc(hidden)]
    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(|error| Error::invalid(error.to_string()))
    }

    #[doc(hidden)]
    pub fn position(&self) -> Position {
        match self.widths.len() {
            0 => Position::Activation,
            1 => Position::Extractor,
            _ => Position::Trunk,
        }
    }

    pub(crate) fn traces(&self) -> impl Iterator<Item = &Trace> {
        let methods = self.methods.values();
        methods.flat_map(|method| [&method.evaluation].into_iter().chain(&method.training))
    }

    /// Whether a step of some method passes `test`, in either mode.
    #[doc(hidden)]
    pub fn has_step(&self, test: impl Fn(&Op) -> bool) -> bool {
        let mut steps = self.traces().flat_map(|trace| &trace.steps);
        steps.any(|step| test(&step.op))
    }

    /// Whether a pass in training mode changes this tensor.
    pub(crate) fn is_updated(&self, tensor: usize) -> bool {
        self.traces()
            .any(|trace| trace.updated_tensors().any(|updated| updated == tensor))
    }

    /// The layers that `method` runs in training, in order and without the steps between them.
    #[doc(hidden)]
    pub fn layers(&self, method: &str) -> Vec<String> {
        let Some(trace) = self.methods.get(method).map(|method| method.trace(true)) else {
            return Vec::new();
        };
        let layers = trace.steps.iter().filter_map(|step| {
            let sized = |name: &str, weight: usize, axis: usize| {
                let tensor = trace.tensor_at(step.input(weight)?);
                Some(
                    match tensor.and_then(|at| self.tensors[at].shape.get(axis)) {
                        Some(size) => format!("{name}({size})"),
                        None => name.to_owned(),
                    },
                )
            };
            match &step.op {
                Op::Linear => sized("Linear", 1, 0),
                Op::Conv2d { .. } => sized("Conv", 1, 0),
                Op::Recurrent(cell) => sized(cell.class(), 2, 1),
                Op::Gather { axis: 0 } => sized("Embedding", 0, 1),
                Op::Activation { function, .. } => Some(function.clone()),
                Op::Dropout { rate, .. } => Some(format!("Dropout({})", rate.0)),
                Op::MaxPool2d { .. } => Some("MaxPool".to_owned()),
                Op::LayerNorm { .. } => Some("LayerNorm".to_owned()),
                Op::BatchNorm { .. } => Some("BatchNorm".to_owned()),
                Op::Softmax { .. } => Some("Softmax".to_owned()),
                Op::Concat { .. } => Some("cat".to_owned()),
                _ => None,
            }
        });
        layers.collect()
    }
}

impl Trace {
    /// The tensor of the state dict that this step is, if it is one.
    pub(crate) fn tensor_at(&self, step: usize) -> Option<usize> {
        match self.steps.get(step)?.op {
            Op::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// Batch norm's statistics and counters, where it measures the batch.
    fn updated_tensors(&self) -> impl Iterator<Item = usize> {
        let updating = self.steps.iter().filter(|step| step.op.updates_state());
        let state = updating.flat_map(|step| step::BATCH_NORM_STATE.map(|at| step.input(at)));
        state.filter_map(|step| self.tensor_at(step?))
    }
}

impl fmt::Display for RecoveredNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps: usize = self.traces().map(|trace| trace.steps.len()).sum();
        write!(f, "<{}, recovered as {steps} steps>", self.class)
    }
}

impl ClassName {
    /// One of ours that builds a description.
    pub(crate) fn of_networks(name: &str) -> Self {
        Self::literal(MODULE, name)
    }

    pub(crate) fn is_of_networks(&self) -> bool {
        self.module() == MODULE && !self.is_users()
    }
}

impl Value {
    /// Turns the text of a description, as the SB3 part holds it, into the network.
    pub(crate) fn read_network(&mut self) -> Result<()> {
        if let Self::Str(text) = self {
            *self = Self::Network(RecoveredNetwork::from_json(text)?.into());
        }
        Ok(())
    }

    pub(crate) fn as_network(&self) -> Option<&std::sync::Arc<RecoveredNetwork>> {
        match self {
            Self::Network(network) => Some(network),
            _ => None,
        }
    }
}

impl Checkpoint {
    /// The description among `policy_kwargs` that is given for `position`.
    pub(crate) fn recovered(
        &self,
        position: Position,
    ) -> Option<&std::sync::Arc<RecoveredNetwork>> {
        let kwargs = &self.policy_kwargs;
        let value = match position {
            Position::Trunk => kwargs.get(KEYWORD),
            Position::Extractor => kwargs
                .get(keys::FEATURES_EXTRACTOR_KWARGS.name)?
                .get(KEYWORD),
            Position::Activation => match kwargs.get(keys::ACTIVATION_FN.name)? {
                Value::Object(_, arguments) => arguments.get(KEYWORD),
                _ => None,
            },
        };
        value?
            .as_network()
            .filter(|network| network.position() == position)
    }

    /// Replaces the description of an extractor or a trunk.
    pub(crate) fn set_recovered(&mut self, network: RecoveredNetwork) {
        let is_trunk = network.position() == Position::Trunk;
        let description = Value::Network(network.into());
        if is_trunk {
            self.policy_kwargs.insert(KEYWORD, description);
        } else {
            self.policy_kwargs.insert(
                keys::FEATURES_EXTRACTOR_KWARGS.name,
                Value::dict([(KEYWORD, description)]),
            );
        }
    }

    /// The networks that were recovered from the user's classes.
    pub fn recovered_networks(&self) -> impl Iterator<Item = &RecoveredNetwork> {
        let positions = [Position::Extractor, Position::Trunk, Position::Activation];
        let networks = positions
            .into_iter()
            .filter_map(|position| self.recovered(position));
        networks.map(|network| &**network)
    }

    /// The network that holds the policy's tensor `name`, and the tensor's position in it.
    pub(crate) fn recovered_tensor(&self, name: &str) -> Option<(&RecoveredNetwork, usize)> {
        let within = |position, inner: &str| {
            let network = &**self.recovered(position)?;
            let mut tensors = network.tensors.iter();
            Some((network, tensors.position(|tensor| tensor.name == inner)?))
        };
        let in_trunk = || within(Position::Trunk, name.strip_prefix("mlp_extractor.")?);
        let in_extractor = || {
            within(
                Position::Extractor,
                name.split_once("features_extractor.")?.1,
            )
        };
        // An activation has a number as its name.
        let in_activation = || {
            let (_, numbered) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
            let mut ends = numbered
                .match_indices('.')
                .map(|(at, _)| &numbered[at + 1..]);
            ends.find_map(|inner| within(Position::Activation, inner))
        };
        in_trunk().or_else(in_extractor).or_else(in_activation)
    }
}
