//! The modules that SB3's policies are made of. Each method adds its nodes, and registers its
//! tensors as torch would.

use super::policy_kwargs::Settings;
use crate::error::{Error, Result};
use crate::limits::LAYERS;
use crate::model::{Checkpoint, Extractor, Space, Value};
use ckpt_kernels::Activation;
use ckpt_nn::graph::{Node, NodeId, Op};

pub(super) struct Builder<'a> {
    pub checkpoint: &'a Checkpoint,
    pub settings: Settings<'a>,
    pub nodes: Vec<Node>,
    pub shapes: indexmap::IndexMap<String, Vec<usize>>,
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
const NATURE_CNN: [(usize, usize, usize); 3] = [(32, 8, 4), (64, 4, 2), (64, 3, 1)];

pub(super) fn total(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(0, usize::saturating_add)
}

impl Builder<'_> {
    pub fn add(&mut self, op: Op, inputs: Vec<NodeId>, width: Option<usize>) -> NodeId {
        self.nodes.push(Node { op, inputs, width });
        NodeId(self.nodes.len() - 1)
    }

    /// For an operation that keeps the width.
    pub fn apply(&mut self, op: Op, input: NodeId) -> NodeId {
        self.add(op, vec![input], self.nodes[input.0].width)
    }

    pub fn concat(&mut self, inputs: Vec<NodeId>) -> NodeId {
        let widths: Option<Vec<_>> = inputs
            .iter()
            .map(|input| self.nodes[input.0].width)
            .collect();
        self.add(Op::Concat, inputs, widths.map(total))
    }

    fn foreign(&mut self, name: String, input: NodeId, width: Option<usize>) -> NodeId {
        self.is_open = true;
        self.add(Op::Foreign(name), vec![input], width)
    }

    pub fn tensor(&mut self, name: String, shape: &[usize]) -> String {
        self.shapes.insert(name.clone(), shape.to_vec());
        name
    }

    /// The width of `input`. Behind a foreign layer only the saved `weight` that reads it can tell.
    pub fn width(&self, input: NodeId, weight: &str) -> usize {
        let saved = || self.checkpoint.tensors.get(weight)?.shape().last().copied();
        self.nodes[input.0].width.or_else(saved).unwrap_or(0)
    }

    /// From the observation to the features.
    pub fn extractor(&mut self, module: &str) -> Result<NodeId> {
        let mut parts = Vec::new();
        let mut offset = 0;
        for (key, space) in self.checkpoint.observation_space.parts() {
            parts.push(self.extractor_part(module, key, space, offset)?);
            offset = offset.saturating_add(space.flat_len().unwrap_or(0));
        }
        let features = self.concat(parts);
        Ok(match &self.settings.extractor {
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
    ) -> Result<NodeId> {
        let shape = space.shape().ok_or_else(|| self.cannot_read())?;
        let observation = Op::Observation {
            key: key.map(str::to_owned),
            shape: shape.to_vec(),
            offset,
        };
        let mut part = self.add(observation, Vec::new(), space.flat_len());
        if let Some(sizes) = space.choices() {
            let width = total(sizes.iter().copied());
            part = self.add(Op::OneHot(sizes), vec![part], Some(width));
        } else if space.is_image() && self.settings.flag("normalize_images", true)? {
            part = self.apply(Op::ScaleImage, part);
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
            (Ok(Extractor::Flatten), None) | (Ok(Extractor::Combined), Some(_)) | (Err(_), _) => {
                Ok(part)
            }
            _ => Err(self.cannot_read()),
        }
    }

    fn cannot_read(&self) -> Error {
        Error::invalid(format!(
            "the policy's features extractor cannot read {}",
            self.checkpoint.observation_space
        ))
    }

    fn nature_cnn(
        &mut self,
        input: NodeId,
        module: &str,
        shape: &[usize],
        features: usize,
    ) -> Result<NodeId> {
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
            let convolution = Op::Conv2d {
                weight,
                bias,
                image,
                kernel,
                stride,
            };
            image = [
                outputs,
                (height - kernel) / stride + 1,
                (width - kernel) / stride + 1,
            ];
            last = self.add(convolution, vec![last], Some(image.iter().product()));
            last = self.apply(Op::Activation(Activation::ReLU), last);
        }
        last = self.linear(last, &format!("{module}.linear.0"), features, true);
        Ok(self.apply(Op::Activation(Activation::ReLU), last))
    }

    /// SB3's `create_mlp` with an output layer.
    pub fn mlp(
        &mut self,
        input: NodeId,
        mut sequential: Sequential,
        sizes: &[usize],
        outputs: usize,
    ) -> Result<NodeId> {
        let hidden = self.hidden_layers(input, &mut sequential, sizes)?;
        self.linear_in(hidden, &mut sequential, outputs)
    }

    pub fn hidden_layers(
        &mut self,
        input: NodeId,
        sequential: &mut Sequential,
        sizes: &[usize],
    ) -> Result<NodeId> {
        LAYERS.check(sizes.len())?;
        let mut last = input;
        for &size in sizes {
            last = self.linear_in(last, sequential, size)?;
            last = self.activation(last, &sequential.next_module())?;
        }
        Ok(last)
    }

    fn activation(&mut self, input: NodeId, module: &str) -> Result<NodeId> {
        let (class, arguments) = self.settings.activation()?;
        if !class.is_users() {
            match super::activation::kernel(&class, &arguments) {
                Some(activation) => return Ok(self.apply(Op::Activation(activation), input)),
                // PReLU, the only one of torch's with a weight.
                None => self.tensor(format!("{module}.weight"), &[1]),
            };
        }
        Ok(self.foreign(class.to_string(), input, self.nodes[input.0].width))
    }

    fn linear_in(
        &mut self,
        mut input: NodeId,
        sequential: &mut Sequential,
        outputs: usize,
    ) -> Result<NodeId> {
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
        input: NodeId,
        module: &str,
        outputs: usize,
        has_bias: bool,
    ) -> NodeId {
        let weight = format!("{module}.weight");
        let inputs = self.width(input, &weight);
        let weight = self.tensor(weight, &[outputs, inputs]);
        let bias = if has_bias {
            Some(self.tensor(format!("{module}.bias"), &[outputs]))
        } else {
            None
        };
        self.add(Op::Linear { weight, bias }, vec![input], Some(outputs))
    }

    pub fn batch_renorm(&mut self, input: NodeId, module: String) -> Result<NodeId> {
        let width = self.width(input, &format!("{module}.scale"));
        for name in ["scale", "bias", "ra_mean", "ra_var"] {
            self.tensor(format!("{module}.{name}"), &[width]);
        }
        self.tensor(format!("{module}.steps"), &[]);
        let epsilon = self.settings.number("batch_norm_eps", 0.001)?;
        Ok(self.apply(Op::BatchRenorm { module, epsilon }, input))
    }

    pub fn lstm(&mut self, input: NodeId, module: &str, hidden: usize) -> Result<NodeId> {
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
                Op::Lstm {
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
