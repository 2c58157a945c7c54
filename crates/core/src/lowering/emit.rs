//! From the parts of a blueprint to the tensor graph that computes them.

use std::collections::HashMap;

use ckpt_nn::layers::{Affine, Conv2d, Renorm, Running};
use ckpt_nn::slots::Slots;
use ckpt_nn::{Binary, Graph, NodeId, Shape};

use super::blueprint::{Blueprint, Kind, PartId};
use super::network::Layer;
use crate::error::{Error, Result};
use crate::model::{Checkpoint, Tensor, keys};
use crate::recovered::{BRANCHES, FORWARD, Op, Position};

/// torch's `Module.training`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Each row is one step of its own environment.
    Evaluation,
    /// Dropout drops, batch norm measures the batch, and an LSTM runs along the rows.
    Training,
    /// The same, and CrossQ's batch renormalisation measures the batch too.
    TrainingRenorm,
}

/// The nodes that a policy reads.
#[derive(Default)]
pub struct Sources {
    /// Each part of the observation, by where it begins in the flat whole.
    pub observations: HashMap<usize, NodeId>,
    /// A critic's input.
    pub action: Option<NodeId>,
    /// The hidden and then the cell state of each LSTM layer, in a row.
    pub memory: Option<NodeId>,
    /// In training, 1 for each row at which a sequence begins.
    pub starts: Option<NodeId>,
}

/// A graph that is being built.
pub struct Emitter<'a> {
    pub graph: Graph,
    pub sources: Sources,
    checkpoint: &'a Checkpoint,
    blueprint: &'a Blueprint,
    /// A tensor that has one of these is a parameter. Any other is a constant.
    slots: &'a Slots,
    mode: Mode,
    /// By their first names.
    tensors: HashMap<String, NodeId>,
    values: HashMap<PartId, NodeId>,
    next_states: HashMap<PartId, [NodeId; 2]>,
}

impl Checkpoint {
    /// The first name of a tensor that has several, and else `name` itself.
    #[doc(hidden)]
    pub fn first_name(&self, name: &str) -> String {
        self.original_of(name).unwrap_or_else(|| name.to_owned())
    }

    /// A tensor of the policy, or a variable.
    #[doc(hidden)]
    pub fn tensor_named(&self, name: &str) -> Result<&Tensor> {
        let tensor = self.tensors.get(name).or_else(|| self.variables.get(name));
        tensor.ok_or_else(|| Error::invalid(format!("`{name}` is missing")))
    }
}

fn given(source: Option<NodeId>, what: &str) -> Result<NodeId> {
    source.ok_or_else(|| Error::invalid(format!("the policy is not given its {what}")))
}

impl<'a> Emitter<'a> {
    /// The caller adds the inputs, and fills in the [`sources`](Self::sources).
    pub fn new(
        checkpoint: &'a Checkpoint,
        blueprint: &'a Blueprint,
        slots: &'a Slots,
        mode: Mode,
    ) -> Self {
        Self {
            graph: Graph::default(),
            sources: Sources::default(),
            checkpoint,
            blueprint,
            slots,
            mode,
            tensors: HashMap::new(),
            values: HashMap::new(),
            next_states: HashMap::new(),
        }
    }

    /// Adds four flat inputs: observations, actions, LSTM states and starts. One that the policy does not read may be empty.
    pub fn with_flat_inputs(mut self) -> Result<Self> {
        let observation_len = self.blueprint.observation_len;
        if observation_len == 0 {
            return Err(Error::unsupported("an observation holds no number"));
        }
        let action_len = self.checkpoint.action_space.flat_len().unwrap_or(1);
        let graph = &mut self.graph;
        let observations = graph.input(Shape::batch_of(&[observation_len])?)?;
        let mut flat = |len: usize| graph.input(Shape::batch_of(&[len.max(1)])?);
        self.sources.action = Some(flat(action_len)?);
        self.sources.memory = Some(flat(self.blueprint.memory_len())?);
        self.sources.starts = Some(graph.input(Shape::batch_of(&[])?)?);
        let mut offset = 0;
        for (_, space) in self.checkpoint.observation_space.parts() {
            let end = offset + space.flat_len().unwrap_or(0);
            if end > offset {
                let part = graph.slice(observations, 1, offset..end)?;
                self.sources.observations.insert(offset, part);
            }
            offset = end;
        }
        Ok(self)
    }

    /// The result of each of `parts`, as `[batch, width]`.
    pub fn emit(&mut self, parts: &[PartId]) -> Result<Vec<NodeId>> {
        let needed = self.blueprint.leading_to(parts);
        for &id in &needed {
            let is_empty = self.blueprint[id].width == Some(0);
            if !is_empty && !self.values.contains_key(&id) {
                let value = self.part(id, &needed)?;
                self.values.insert(id, value);
            }
        }
        parts.iter().map(|&part| self.flat(part)).collect()
    }

    /// The memory after this step. A layer that has not run keeps its states.
    pub fn next_memory(&mut self) -> Result<NodeId> {
        let memory = given(self.sources.memory, "LSTM states")?;
        let len = self.graph.shape(memory).width();
        let mut parts = Vec::new();
        for lstm in self
            .blueprint
            .lstms()
            .into_iter()
            .filter(|lstm| lstm.states.end <= len)
        {
            match self.next_states.get(&lstm.part) {
                Some(states) => parts.extend(states),
                None => parts.push(self.graph.slice(memory, 1, lstm.states)?),
            }
        }
        Ok(self.graph.concat(&parts, 1)?)
    }

    /// Each critic's Q-value of the source action, as `[batch, critics]`. That of TQC is the mean of its quantiles.
    pub fn q_values(&mut self) -> Result<NodeId> {
        let mut columns = Vec::new();
        for quantiles in self.emit(&self.blueprint.critics)? {
            columns.push(self.graph.mean(quantiles, &[1])?);
        }
        Ok(self.graph.concat(&columns, 1)?)
    }

    /// The first names of the tensors that it has read.
    pub fn tensor_names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    fn value(&self, part: PartId) -> Result<NodeId> {
        let empty = || Error::unsupported("a layer of the policy has no outputs");
        self.values.get(&part).copied().ok_or_else(empty)
    }

    fn flat(&mut self, part: PartId) -> Result<NodeId> {
        Ok(self.graph.flatten(self.value(part)?)?)
    }

    fn tensor(&mut self, name: &str) -> Result<NodeId> {
        let name = self.checkpoint.first_name(name);
        if let Some(&node) = self.tensors.get(&name) {
            return Ok(node);
        }
        let tensor = self.checkpoint.tensor_named(&name)?;
        let node = match self.slots.find(&name) {
            Some(slot) => self.graph.parameter(slot, tensor.shape())?,
            None => self.graph.constant(tensor.shape(), &tensor.to_f32()?)?,
        };
        self.tensors.insert(name, node);
        Ok(node)
    }

    fn part(&mut self, id: PartId, needed: &[PartId]) -> Result<NodeId> {
        let part = &self.blueprint[id];
        match &part.kind {
            Kind::Observation { shape, offset, .. } => {
                let flat = given(
                    self.sources.observations.get(offset).copied(),
                    "observation",
                )?;
                Ok(self.graph.reshape_to(flat, Shape::batch_of(shape)?)?)
            }
            Kind::Action => given(self.sources.action, "action"),
            Kind::Concat => {
                let blueprint = self.blueprint;
                let filled = part
                    .inputs
                    .iter()
                    .filter(|&&input| blueprint[input].width != Some(0));
                let parts = filled
                    .map(|&input| self.flat(input))
                    .collect::<Result<Vec<_>>>()?;
                Ok(self.graph.concat(&parts, 1)?)
            }
            Kind::Layer(layer) => self.layer(id, layer, needed),
        }
    }

    fn layer(&mut self, id: PartId, layer: &Layer, needed: &[PartId]) -> Result<NodeId> {
        let x = self.value(self.blueprint[id].inputs[0])?;
        Ok(match layer {
            Layer::ScaleImage => self.graph.with_scalar(Binary::Div, x, 255.0)?,
            Layer::OneHot { sizes } => self.graph.one_hot(x, sizes)?,
            Layer::Linear { weight, bias } => {
                let weight = self.tensor(weight)?;
                let bias = bias.as_ref().map(|bias| self.tensor(bias)).transpose()?;
                let flat = self.graph.flatten(x)?;
                self.graph.linear(flat, weight, bias)?
            }
            Layer::Conv2d {
                weight,
                bias,
                stride,
            } => {
                let (weight, bias) = (self.tensor(weight)?, self.tensor(bias)?);
                let layer = Conv2d {
                    stride: [*stride; 2],
                    dilation: [1; 2],
                    padding: [[0; 2]; 2],
                    groups: 1,
                };
                self.graph.conv2d(x, weight, Some(bias), layer)?
            }
            Layer::Activation {
                function,
                arguments,
            } => self
                .graph
                .activation(function, |name| arguments.get(name).copied(), x)?,
            Layer::Lstm {
                weight_ih,
                weight_hh,
                biases,
            } => {
                let mut bias = None;
                for name in biases {
                    let term = self.tensor(name)?;
                    bias = Some(bias.map_or(Ok(term), |sum| self.graph.plus(sum, term))?);
                }
                let (weight_ih, weight_hh) = (self.tensor(weight_ih)?, self.tensor(weight_hh)?);
                let share = self.graph.linear(x, weight_ih, bias)?;
                self.lstm(id, share, weight_hh)?
            }
            Layer::Normalize {
                mean,
                var,
                scale,
                bias,
                epsilon,
            } => {
                let affine = Affine {
                    weight: Some(self.tensor(scale)?),
                    bias: Some(self.tensor(bias)?),
                };
                let steps = format!("{}steps", scale.trim_end_matches("scale"));
                let running = Running {
                    mean: self.tensor(mean)?,
                    variance: self.tensor(var)?,
                    batches: Some(self.tensor(&steps)?),
                };
                self.renorm(x, running, *epsilon as f32, affine)?
            }
            Layer::Clamp { bound } => {
                let bound = *bound as f32;
                self.graph
                    .activate(ckpt_nn::Activation::Hardtanh(-bound, bound), x)?
            }
            Layer::QuantileMean { quantiles } => {
                let actions = self.blueprint[id].width.unwrap_or(0);
                let by_quantile = self.graph.reshape(x, &[1, *quantiles, actions])?;
                self.graph.mean(by_quantile, &[1])?
            }
            Layer::StopGradient => self.graph.stop_gradient(x)?,
            Layer::Recovered { module, method, .. } => {
                self.recovered(id, module, method, needed)?
            }
            Layer::Foreign { name } => {
                return Err(Error::unsupported(format!(
                    "the policy has {name}, which only Python can run"
                )));
            }
        })
    }

    fn recovered(
        &mut self,
        id: PartId,
        module: &str,
        method: &str,
        needed: &[PartId],
    ) -> Result<NodeId> {
        let blueprint = self.blueprint;
        let network = &blueprint.recovered[module];
        let source = blueprint[id].inputs[0];
        let mut inputs = Vec::new();
        if network.position() == Position::Extractor {
            for (&part, input) in blueprint[source].inputs.iter().zip(&network.inputs) {
                inputs.push(
                    self.graph
                        .reshape_to(self.value(part)?, Shape::batch_of(&input.shape)?)?,
                );
            }
        } else {
            inputs.push(self.flat(source)?);
        }
        // SB3 gets both of a trunk's outputs from one call of `forward`, if they have the same input.
        let critic = needed.iter().copied().find(|&other| {
            let is_critic = matches!(blueprint[other].layer(), Some(Layer::Recovered { method, .. }) if method == BRANCHES[1]);
            method == BRANCHES[0] && is_critic && blueprint[other].inputs == [source]
        });
        let method = if critic.is_some() { FORWARD } else { method };
        let trace = network.methods[method].trace(self.mode != Mode::Evaluation);
        let mut tensors = vec![None; network.tensors.len()];
        for step in &trace.steps {
            if let Op::Tensor(at) = step.op {
                tensors[at] = Some(self.tensor(&format!("{module}.{}", network.tensors[at].name))?);
            }
        }
        let outputs = trace.returned(&trace.emit(&mut self.graph, &inputs, &tensors)?)?;
        self.values
            .extend(critic.map(|critic| (critic, outputs[1])));
        Ok(outputs[0])
    }

    fn lstm(&mut self, id: PartId, share: NodeId, weight_hh: NodeId) -> Result<NodeId> {
        let mut lstms = self.blueprint.lstms().into_iter();
        let states = lstms.find(|lstm| lstm.part == id).map(|lstm| lstm.states);
        let memory = given(self.sources.memory, "LSTM states")?;
        let graph = &mut self.graph;
        let states = graph.slice(memory, 1, states.unwrap_or_default())?;
        if self.mode != Mode::Evaluation {
            let starts = given(self.sources.starts, "episode starts")?;
            return Ok(graph.lstm_along_batch(share, weight_hh, states, starts)?);
        }
        let states = graph.split(states)?;
        let next = graph.lstm_step(share, weight_hh, states)?;
        self.next_states.insert(id, next);
        Ok(next[0])
    }

    fn renorm(
        &mut self,
        x: NodeId,
        running: Running,
        epsilon: f32,
        affine: Affine,
    ) -> Result<NodeId> {
        if self.mode != Mode::TrainingRenorm {
            return Ok(self.graph.normalize(x, 1, running, epsilon, affine)?);
        }
        let settings = &self.checkpoint.policy_kwargs;
        let layer = Renorm {
            epsilon,
            momentum: settings.setting(keys::BATCH_NORM_MOMENTUM).unwrap_or(0.01) as f32,
            warmup_steps: settings
                .setting(keys::RENORM_WARMUP_STEPS)
                .unwrap_or(100_000.0) as f32,
        };
        Ok(self.graph.batch_renorm(x, running, layer, affine)?)
    }
}
