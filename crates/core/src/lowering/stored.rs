//! The part of a graph that an archive stores. Format 1 froze it, so nothing here may change.

use super::network;
use super::network::{Branch, Input, Layer, Network, Noise};
use crate::error::Result;
use crate::model::{Checkpoint, Value};
use ckpt_kernels::Activation;
use ckpt_nn::graph::{Exploration, Graph, Head, NodeId, Op};

impl Checkpoint {
    /// The network that the policy class, its arguments and the spaces describe.
    ///
    /// # Errors
    /// If the policy class is a user's own, or the settings contradict each other.
    pub fn network(&self) -> Result<Network> {
        let graph = self.graph()?;
        let action = match &graph.actor.head {
            Head::Categorical(sizes) => network::Head::Categorical {
                sizes: sizes.clone(),
            },
            Head::Bernoulli => network::Head::Bernoulli,
            &Head::Continuous { tanh, rescale } => network::Head::Continuous {
                tanh,
                rescale,
                noise: self.noise(&graph),
            },
        };
        let actor = branch(&graph, graph.actor.output);
        let critic = graph.value.map(|value| branch(&graph, value));
        Ok(Network {
            actor,
            critic,
            action,
        })
    }

    /// Only that of the on-policy algorithms is stored.
    fn noise(&self, graph: &Graph) -> Option<Noise> {
        graph.value?;
        let (log_std, state_dependent) = match graph.actor.exploration.as_ref()? {
            Exploration::Fixed { log_std } => (log_std.clone(), false),
            Exploration::StateDependent { log_std, .. } => (log_std.clone(), true),
            Exploration::Predicted { .. } => return None,
        };
        let expln = self.policy_kwargs.get("use_expln").and_then(Value::as_bool) == Some(true);
        Some(Noise {
            log_std,
            state_dependent,
            expln,
        })
    }
}

fn branch(graph: &Graph, output: NodeId) -> Branch {
    let (features, layers) = layers_before(graph, output);
    let mut inputs = Vec::new();
    for &part in &graph[features].inputs {
        let (start, layers) = layers_before(graph, part);
        if let Op::Observation { key, shape, .. } = &graph[start].op {
            inputs.push(Input {
                key: key.clone(),
                shape: shape.clone(),
                layers,
            });
        }
    }
    Branch { inputs, layers }
}

/// The chain of layers that ends with `last`, and the node from which it starts.
fn layers_before(graph: &Graph, mut last: NodeId) -> (NodeId, Vec<Layer>) {
    let mut layers = Vec::new();
    while let Some(layer) = layer(graph[last].op.clone()) {
        layers.push(layer);
        last = graph[last].inputs[0];
    }
    layers.reverse();
    (last, layers)
}

fn layer(op: Op) -> Option<Layer> {
    Some(match op {
        Op::Observation { .. } | Op::Action | Op::Concat => return None,
        Op::ScaleImage => Layer::ScaleImage,
        Op::OneHot(sizes) => Layer::OneHot { sizes },
        Op::Linear { weight, bias } => Layer::Linear { weight, bias },
        Op::Conv2d {
            weight,
            bias,
            stride,
            ..
        } => Layer::Conv2d {
            weight,
            bias,
            stride,
        },
        Op::Activation(activation) => Layer::Activation {
            function: activation.name().to_owned(),
            arguments: match activation {
                Activation::Tuned(function) => function
                    .described()
                    .1
                    .into_iter()
                    .map(|(name, value)| (name.to_owned(), value.into()))
                    .collect(),
                _ => Default::default(),
            },
        },
        Op::Lstm {
            weight_ih,
            weight_hh,
            biases,
        } => Layer::Lstm {
            weight_ih,
            weight_hh,
            biases,
        },
        Op::BatchRenorm { module, epsilon } => Layer::Normalize {
            mean: format!("{module}.ra_mean"),
            var: format!("{module}.ra_var"),
            scale: format!("{module}.scale"),
            bias: format!("{module}.bias"),
            epsilon,
        },
        Op::Clamp(bound) => Layer::Clamp { bound },
        Op::QuantileMean(quantiles) => Layer::QuantileMean { quantiles },
        Op::StopGradient => Layer::StopGradient,
        Op::Foreign(name) => Layer::Foreign { name },
    })
}
