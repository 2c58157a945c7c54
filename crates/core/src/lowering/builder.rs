//! The modules that SB3's policies are made of. Each method adds its parts, and registers its
//! tensors as torch would.

use std::collections::HashMap;
use std::sync::Arc;

use super::network::Layer;
use super::policy_kwargs::Settings;
use crate::error::{Error, Result};
use crate::limits::LAYERS;
use crate::lowering::blueprint::{Kind, Part, PartId};
use crate::model::{Checkpoint, Extractor, Space, Value};
use crate::recovered::{BRANCHES, FORWARD, NetworkInput, Position, RecoveredNetwork};

pub(super) struct Builder<'a> {
    pub checkpoint: &'a Checkpoint,
    pub settings: Settings<'a>,
    pub parts: Vec<Part>,
    pub shapes: indexmap::IndexMap<String, Vec<usize>>,
    pub recovered: HashMap<String, Arc<RecoveredNetwork>>,
    pub is_open: bool,
}

/// A `torch.nn.Sequential` that is being filled.
pub(super) struct Sequential {
    name: String,
    len: usize,
    has_bias: bool,
    /// Whether batch renormalisation comes before each linear layer.
    has_renorm: bool,
}

impl Sequential {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            len: 0,
            has_bias: true,
            has_renorm: false,
        }
    }

    pub fn with_bias(self, has_bias: bool) -> Self {
        Self { has_bias, ..self }
    }

    pub fn with_renorm(self, has_renorm: bool) -> Self {
        Self { has_renorm, ..self }
    }

    /// The name of the next module in it.
    pub fn next_module(&mut self) -> String {
        self.len += 1;
        format!("{}.{}", self.name, self.len - 1)
    }
}

/// Output channels, kernel size and stride.
pub(crate) const NATURE_CNN: [(usize, usize, usize); 3] = [(32, 8, 4), (64, 4, 2), (64, 3, 1)];

fn relu() -> Layer {
    Layer::Activation {
        function: "ReLU".to_owned(),
        arguments: Default::default(),
    }
}

pub(super) fn total(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(0, usize::saturating_add)
}

impl Builder<'_> {
    pub fn add(
        &mut self,
        kind: impl Into<Kind>,
        inputs: Vec<PartId>,
        width: Option<usize>,
    ) -> PartId {
        let kind = kind.into();
        self.parts.push(Part {
            kind,
            inputs,
            width,
        });
        PartId(self.parts.len() - 1)
    }

    /// For a layer that keeps the width.
    pub fn apply(&mut self, layer: Layer, input: PartId) -> PartId {
        self.add(layer, vec![input], self.parts[input.0].width)
    }

    pub fn concat(&mut self, inputs: Vec<PartId>) -> PartId {
        let widths: Option<Vec<_>> = inputs
            .iter()
            .map(|input| self.parts[input.0].width)
            .collect();
        self.add(Kind::Concat, inputs, widths.map(total))
    }

    fn foreign(&mut self, name: String, input: PartId, width: Option<usize>) -> PartId {
        self.is_open = true;
        self.add(Layer::Foreign { name }, vec![input], width)
    }

    pub fn tensor(&mut self, name: String, shape: &[usize]) -> String {
        self.shapes.insert(name.clone(), shape.to_vec());
        name
    }

    /// The width of `input`. Behind a foreign layer only the saved `weight` that reads it can tell.
    pub fn width(&self, input: PartId, weight: &str) -> usize {
        let saved = || self.checkpoint.tensors.get(weight)?.shape().last().copied();
        self.parts[input.0].width.or_else(saved).unwrap_or(0)
    }

    /// From the observation to the features.
    pub fn extractor(&mut self, module: &str) -> Result<PartId> {
        let mut parts = Vec::new();
        let mut offset = 0;
        for (key, space) in self.checkpoint.observation_space.parts() {
            parts.push(self.extractor_part(module, key, space, offset)?);
            offset = offset.saturating_add(space.flat_len().unwrap_or(0));
        }
        let features = self.concat(parts);
        Ok(match &self.settings.extractor {
            Ok(Extractor::Recovered) => {
                let parts = self.checkpoint.observation_space.parts().into_iter();
                let inputs = parts.map(|(key, space)| NetworkInput {
                    key: key.map(str::to_owned),
                    shape: space.prepared_shape().unwrap_or_default(),
                });
                let network = self.description(Position::Extractor)?;
                if !inputs.eq(network.inputs.iter().cloned()) {
                    return Err(self.cannot_read());
                }
                self.recovered_layer(&network, module, FORWARD, features, Some(network.widths[0]))
            }
            Ok(_) => features,
            Err(users_class) => self.foreign(users_class.to_string(), features, None),
        })
    }

    fn extractor_part(
        &mut self,
        module: &str,
        key: Option<&str>,
        space: &Space,
        offset: usize,
    ) -> Result<PartId> {
        let shape = space.shape().ok_or_else(|| self.cannot_read())?;
        let observation = Kind::Observation {
            key: key.map(str::to_owned),
            shape: shape.to_vec(),
            offset,
        };
        let mut part = self.add(observation, Vec::new(), space.flat_len());
        if let Some(sizes) = space.choices() {
            let width = total(sizes.iter().copied());
            part = self.add(Layer::OneHot { sizes }, vec![part], Some(width));
        } else if space.is_image() && self.settings.flag("normalize_images", true)? {
            part = self.apply(Layer::ScaleImage, part);
        }
        match (&self.settings.extractor, key) {
            (Ok(Extractor::Cnn), None) => {
                let features = self.settings.extractor_size("features_dim", 512)?;
                self.nature_cnn(part, module, shape, features)
            }
            (Ok(Extractor::Combined), Some(key))
                if space.is_image() || self.settings.takes_float_image(space) =>
            {
                let features = self.settings.extractor_size("cnn_output_dim", 256)?;
                self.nature_cnn(part, &format!("{module}.extractors.{key}"), shape, features)
            }
            (Ok(Extractor::Flatten), None)
            | (Ok(Extractor::Combined), Some(_))
            | (Ok(Extractor::Recovered) | Err(_), _) => Ok(part),
            _ => Err(self.cannot_read()),
        }
    }

    fn description(&self, position: Position) -> Result<Arc<RecoveredNetwork>> {
        let network = self.checkpoint.recovered(position).cloned();
        network
            .ok_or_else(|| Error::invalid("a class of ckpt_migrate.networks lacks its description"))
    }

    fn recovered_layer(
        &mut self,
        network: &Arc<RecoveredNetwork>,
        module: &str,
        method: &str,
        input: PartId,
        width: Option<usize>,
    ) -> PartId {
        for tensor in &network.tensors {
            self.tensor(format!("{module}.{}", tensor.name), &tensor.shape);
        }
        self.recovered
            .insert(module.to_owned(), Arc::clone(network));
        let layer = Layer::Recovered {
            name: network.class.clone(),
            module: module.to_owned(),
            method: method.to_owned(),
        };
        self.add(layer, vec![input], width)
    }

    /// A trunk of the user's, from the actor's and the critic's features to their latent vectors.
    pub fn recovered_trunk(&mut self, features: [PartId; 2]) -> Result<[PartId; 2]> {
        let network = self.description(Position::Trunk)?;
        let width = network.inputs[0].shape.first().copied();
        if network.inputs[0].shape.len() != 1
            || features.iter().any(|part| {
                self.parts[part.0]
                    .width
                    .is_some_and(|own| Some(own) != width)
            })
        {
            return Err(Error::invalid(format!(
                "the trunk {} cannot read the policy's features",
                network.class
            )));
        }
        Ok([0, 1].map(|at| {
            self.recovered_layer(
                &network,
                "mlp_extractor",
                BRANCHES[at],
                features[at],
                Some(network.widths[at]),
            )
        }))
    }

    fn cannot_read(&self) -> Error {
        Error::invalid(format!(
            "the policy's features extractor cannot read {}",
            self.checkpoint.observation_space
        ))
    }

    fn nature_cnn(
        &mut self,
        input: PartId,
        module: &str,
        shape: &[usize],
        features: usize,
    ) -> Result<PartId> {
        let too_small = || {
            Error::invalid(format!(
                "NatureCNN cannot read observations of shape {shape:?}"
            ))
        };
        let mut image = <[usize; 3]>::try_from(shape).map_err(|_| too_small())?;
        let mut last = input;
        for (index, (outputs, kernel, stride)) in NATURE_CNN.into_iter().enumerate() {
            let [channels, height, width] = image;
            if height.min(width) < kernel {
                return Err(too_small());
            }
            let weight = self.tensor(
                format!("{module}.cnn.{}.weight", 2 * index),
                &[outputs, channels, kernel, kernel],
            );
            let bias = self.tensor(format!("{module}.cnn.{}.bias", 2 * index), &[outputs]);
            let convolution = Layer::Conv2d {
                weight,
                bias,
                stride,
            };
            image = [
                outputs,
                (height - kernel) / stride + 1,
                (width - kernel) / stride + 1,
            ];
            last = self.add(convolution, vec![last], Some(image.iter().product()));
            last = self.apply(relu(), last);
        }
        last = self.linear(last, &format!("{module}.linear.0"), features, true);
        Ok(self.apply(relu(), last))
    }

    /// SB3's `create_mlp` with an output layer.
    pub fn mlp(
        &mut self,
        input: PartId,
        mut sequential: Sequential,
        sizes: &[usize],
        outputs: usize,
    ) -> Result<PartId> {
        let hidden = self.hidden_layers(input, &mut sequential, sizes)?;
        self.linear_in(hidden, &mut sequential, outputs)
    }

    pub fn hidden_layers(
        &mut self,
        input: PartId,
        sequential: &mut Sequential,
        sizes: &[usize],
    ) -> Result<PartId> {
        LAYERS.check(sizes.len())?;
        let mut last = input;
        for &size in sizes {
            last = self.linear_in(last, sequential, size)?;
            last = self.activation(last, &sequential.next_module())?;
        }
        Ok(last)
    }

    fn activation(&mut self, input: PartId, module: &str) -> Result<PartId> {
        let (class, arguments) = self.settings.activation()?;
        if class.is_of_networks() {
            let network = self.description(Position::Activation)?;
            return Ok(self.recovered_layer(
                &network,
                module,
                FORWARD,
                input,
                self.parts[input.0].width,
            ));
        }
        if !class.is_users() {
            match super::activation::layer(&class, &arguments) {
                Some(activation) => return Ok(self.apply(activation, input)),
                // PReLU, the only one of torch's with a weight.
                None => self.tensor(format!("{module}.weight"), &[1]),
            };
        }
        Ok(self.foreign(class.to_string(), input, self.parts[input.0].width))
    }

    fn linear_in(
        &mut self,
        mut input: PartId,
        sequential: &mut Sequential,
        outputs: usize,
    ) -> Result<PartId> {
        if sequential.has_renorm {
            input = self.batch_renorm(input, sequential.next_module())?;
        }
        Ok(self.linear(
            input,
            &sequential.next_module(),
            outputs,
            sequential.has_bias,
        ))
    }

    pub fn linear(
        &mut self,
        input: PartId,
        module: &str,
        outputs: usize,
        has_bias: bool,
    ) -> PartId {
        let weight = format!("{module}.weight");
        let inputs = self.width(input, &weight);
        let weight = self.tensor(weight, &[outputs, inputs]);
        let bias = if has_bias {
            Some(self.tensor(format!("{module}.bias"), &[outputs]))
        } else {
            None
        };
        self.add(Layer::Linear { weight, bias }, vec![input], Some(outputs))
    }

    pub fn batch_renorm(&mut self, input: PartId, module: String) -> Result<PartId> {
        let width = self.width(input, &format!("{module}.scale"));
        let [scale, bias, mean, var] = ["scale", "bias", "ra_mean", "ra_var"]
            .map(|name| self.tensor(format!("{module}.{name}"), &[width]));
        self.tensor(format!("{module}.steps"), &[]);
        let epsilon = self.settings.number("batch_norm_eps", 0.001)?;
        Ok(self.apply(
            Layer::Normalize {
                mean,
                var,
                scale,
                bias,
                epsilon,
            },
            input,
        ))
    }

    pub fn lstm(&mut self, input: PartId, module: &str, hidden: usize) -> Result<PartId> {
        if ["bidirectional", "proj_size", "batch_first"]
            .into_iter()
            .any(|name| self.lstm_option(name) == Some(true))
        {
            return Ok(self.foreign("an LSTM with lstm_kwargs".to_owned(), input, Some(hidden)));
        }
        let depth = self.settings.size("n_lstm_layers", 1)?;
        LAYERS.check(depth)?;
        let gates = hidden.saturating_mul(4);
        let mut last = input;
        for layer in 0..depth {
            let weight_ih = format!("{module}.weight_ih_l{layer}");
            let inputs = self.width(last, &weight_ih);
            let weight_ih = self.tensor(weight_ih, &[gates, inputs]);
            let weight_hh = self.tensor(format!("{module}.weight_hh_l{layer}"), &[gates, hidden]);
            let mut biases = Vec::new();
            if self.lstm_option("bias").unwrap_or(true) {
                biases.push(self.tensor(format!("{module}.bias_ih_l{layer}"), &[gates]));
                biases.push(self.tensor(format!("{module}.bias_hh_l{layer}"), &[gates]));
            }
            last = self.add(
                Layer::Lstm {
                    weight_ih,
                    weight_hh,
                    biases,
                },
                vec![last],
                Some(hidden),
            );
        }
        Ok(last)
    }

    fn lstm_option(&self, name: &str) -> Option<bool> {
        self.settings
            .nested("lstm_kwargs", name)
            .and_then(Value::as_bool)
    }
}
