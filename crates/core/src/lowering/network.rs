//! The network spelled out, with none of SB3's defaults left to know.
//!
//! Layers name their weights in [`Checkpoint::tensors`](crate::Checkpoint::tensors). A layer that
//! the actor and the critic share appears in both, with the same names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

macro_rules! records {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[non_exhaustive]
        $item
    )*};
}

records! {
    /// How a policy turns an observation into an action and a value.
    #[serde(deny_unknown_fields)]
    pub struct Network {
        /// From the observation to the numbers that [`action`](Self::action) reads.
        pub actor: Branch,
        /// From the observation to its value, for the on-policy algorithms.
        pub critic: Option<Branch>,
        /// From the actor's output to an action.
        pub action: Head,
    }

    /// The inputs, each processed and then joined end to end, and the layers that follow.
    #[serde(deny_unknown_fields)]
    pub struct Branch {
        /// One for each part of the observation, in the space's order.
        pub inputs: Vec<Input>,
        /// Applied in order.
        pub layers: Vec<Layer>,
    }

    /// One part of an observation.
    #[serde(deny_unknown_fields)]
    pub struct Input {
        /// Its key in a `Dict` observation.
        pub key: Option<String>,
        /// Its shape. Images are channel-first.
        pub shape: Vec<usize>,
        /// Applied in order. The result is flattened.
        pub layers: Vec<Layer>,
    }

    /// One step of a network.
    #[serde(tag = "layer", rename_all = "snake_case", deny_unknown_fields)]
    pub enum Layer {
        /// Divides an image by 255.
        ScaleImage,
        /// Replaces each index by a one-hot vector.
        #[non_exhaustive]
        OneHot {
            /// The length of each vector.
            sizes: Vec<usize>,
        },
        /// `torch.nn.Linear`, on the flattened input.
        #[non_exhaustive]
        Linear {
            /// Of shape `[outputs, inputs]`.
            weight: String,
            /// Of shape `[outputs]`.
            bias: Option<String>,
        },
        /// `torch.nn.Conv2d`, without padding.
        #[non_exhaustive]
        Conv2d {
            /// Of shape `[outputs, inputs, height, width]`.
            weight: String,
            /// Of shape `[outputs]`.
            bias: String,
            /// The same along both axes.
            stride: usize,
        },
        /// An activation.
        #[non_exhaustive]
        Activation {
            /// Its class in `torch.nn`, such as `Tanh`. `GELUTanh` is `GELU(approximate="tanh")`.
            function: String,
            /// Its arguments, unless they are torch's defaults.
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            arguments: BTreeMap<String, f64>,
        },
        /// One layer of `torch.nn.LSTM`, with gates in the order input, forget, cell, output.
        #[non_exhaustive]
        Lstm {
            /// Of shape `[4 * hidden, inputs]`.
            weight_ih: String,
            /// Of shape `[4 * hidden, hidden]`.
            weight_hh: String,
            /// `bias_ih` and `bias_hh`, or neither.
            biases: Vec<String>,
        },
        /// `(x - mean) / sqrt(var + epsilon) * scale + bias`, which is CrossQ's batch
        /// renormalisation at inference.
        #[non_exhaustive]
        Normalize {
            /// The running mean.
            mean: String,
            /// The running variance.
            var: String,
            /// The learned scale.
            scale: String,
            /// The learned offset.
            bias: String,
            /// Added to the variance.
            epsilon: f64,
        },
        /// Limits each element to `-bound..=bound`.
        #[non_exhaustive]
        Clamp {
            /// The greatest magnitude.
            bound: f64,
        },
        /// Reads its input as `[quantiles, actions]` and averages over the quantiles.
        #[non_exhaustive]
        QuantileMean {
            /// How many there are.
            quantiles: usize,
        },
        /// Passes its input on, and no gradient back.
        StopGradient,
        /// A network that was recovered from a user's class. Its description is among `policy_kwargs`.
        /// An extractor reads the inputs one by one, rather than joined.
        #[non_exhaustive]
        Recovered {
            /// The class that it was.
            name: String,
            /// What the names of its tensors begin with.
            module: String,
            /// `forward`, or a trunk's `forward_actor` or `forward_critic`.
            method: String,
        },
        /// Something that only Python can run, such as a user's features extractor.
        #[non_exhaustive]
        Foreign {
            /// What it is.
            name: String,
        },
    }

    /// What the actor's output means.
    #[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
    pub enum Head {
        /// Logits or Q-values. The deterministic action takes the first greatest of each group.
        #[non_exhaustive]
        Categorical {
            /// The length of each group.
            sizes: Vec<usize>,
        },
        /// Logits. The deterministic action is 1 for each that is above 0.
        Bernoulli,
        /// The mean of a continuous action.
        #[non_exhaustive]
        Continuous {
            /// Whether `tanh` is applied first.
            tanh: bool,
            /// Whether -1 to 1 is then mapped onto the action bounds. If not, the action is clipped
            /// to them.
            rescale: bool,
            /// How an on-policy algorithm explores around it.
            noise: Option<Noise>,
        },
    }

    /// Gaussian exploration noise.
    #[serde(deny_unknown_fields)]
    pub struct Noise {
        /// Its log standard deviation.
        pub log_std: String,
        /// Whether it is gSDE: the input of the actor's last layer times a noise matrix.
        pub state_dependent: bool,
        /// Whether gSDE's standard deviation grows as `1 + ln(1 + x)` for positive `log_std`.
        pub expln: bool,
    }
}

impl Branch {
    /// The layers of every input, then the branch's own.
    pub fn all_layers(&self) -> impl Iterator<Item = &Layer> {
        self.inputs
            .iter()
            .flat_map(|input| &input.layers)
            .chain(&self.layers)
    }
}
