//! The part of a blueprint that an archive stores. Archives are compared with it, so what it gives for
//! a policy may never change.

use super::network;
use super::network::{Branch, Input, Layer, Network, Noise};
use crate::error::Result;
use crate::lowering::blueprint::{Blueprint, Exploration, Head, Kind, PartId};
use crate::model::{Checkpoint, Value};

impl Checkpoint {
    /// The network that the policy class, its arguments and the spaces describe.
    ///
    /// # Errors
    /// If the policy class is a user's own, or the settings contradict each other.
    pub fn network(&self) -> Result<Network> {
        let blueprint = self.blueprint()?;
        let action = match &blueprint.actor.head {
            Head::Categorical(sizes) => network::Head::Categorical {
                sizes: sizes.clone(),
            },
            Head::Bernoulli => network::Head::Bernoulli,
            &Head::Continuous { tanh, rescale } => network::Head::Continuous {
                tanh,
                rescale,
                noise: self.noise(&blueprint),
            },
        };
        let actor = branch(&blueprint, blueprint.actor.output);
        let critic = blueprint.value.map(|value| branch(&blueprint, value));
        Ok(Network {
            actor,
            critic,
            action,
        })
    }

    /// Only that of the on-policy algorithms is stored.
    fn noise(&self, blueprint: &Blueprint) -> Option<Noise> {
        blueprint.value?;
        let (log_std, state_dependent) = match blueprint.actor.exploration.as_ref()? {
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

fn branch(blueprint: &Blueprint, output: PartId) -> Branch {
    let (features, layers) = layers_before(blueprint, output);
    let mut inputs = Vec::new();
    for &part in &blueprint[features].inputs {
        let (start, layers) = layers_before(blueprint, part);
        if let Kind::Observation { key, shape, .. } = &blueprint[start].kind {
            inputs.push(Input {
                key: key.clone(),
                shape: shape.clone(),
                layers,
            });
        }
    }
    Branch { inputs, layers }
}

/// The chain of layers that ends with `last`, and the part from which it starts.
fn layers_before(blueprint: &Blueprint, mut last: PartId) -> (PartId, Vec<Layer>) {
    let mut layers = Vec::new();
    while let Some(layer) = blueprint[last].layer() {
        layers.push(layer.clone());
        last = blueprint[last].inputs[0];
    }
    layers.reverse();
    (last, layers)
}
