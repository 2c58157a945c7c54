//! The ONNX graph of an agent.

use prost::Message;

use super::onnx_nodes::Nodes;
use super::onnx_proto as proto;
use super::onnx_proto::Attribute;
use super::plan::{Plan, Port, SingleScaling};
use crate::error::{Error, Result};
use crate::model::{DType, Space};
use ckpt_nn::graph::{Head, NodeId, Op};

const OPSET: i64 = 17;
/// The file format that came with that set.
const IR_VERSION: i64 = 8;
const STATES: [&str; 2] = ["state_h", "state_c"];
const NEXT_STATES: [&str; 2] = ["next_state_h", "next_state_c"];
const EPISODE_START: &str = "episode_start";
const MASK: &str = "action_mask";
const ACTION: &str = "action";

fn input_name(key: Option<&str>) -> String {
    key.map_or_else(|| "obs".to_owned(), |key| format!("obs.{key}"))
}

fn action_type(space: &Space) -> DType {
    if space.choices().is_some() {
        DType::I64
    } else {
        DType::F32
    }
}

/// The inputs and the outputs.
pub fn ports(plan: &Plan) -> [Vec<Port>; 2] {
    let mut inputs = Vec::new();
    for (key, part) in plan.checkpoint.observation_space.parts() {
        // Normalised numbers are not whole.
        let is_rounded =
            matches!(part, Space::Box { .. }) && part.dtype().is_integer() && !part.is_image();
        let dtype = if plan.lacks_statistics && is_rounded {
            DType::F32
        } else {
            part.dtype()
        };
        inputs.push(Port::batched(
            &input_name(key),
            dtype,
            part.shape().unwrap_or_default(),
        ));
    }
    let actions = &plan.checkpoint.action_space;
    let mut outputs = vec![Port::batched(
        ACTION,
        action_type(actions),
        actions.shape().unwrap_or_default(),
    )];
    if let Some(len) = plan.mask_len() {
        inputs.push(Port::batched(MASK, DType::Bool, &[len]));
    }
    if let Some([layers, hidden]) = plan.memory() {
        let state = |name: &str| Port {
            name: name.to_owned(),
            dtype: DType::F32.name(),
            shape: vec![Some(layers), None, Some(hidden)],
        };
        inputs.extend(STATES.map(state));
        inputs.push(Port::batched(EPISODE_START, DType::Bool, &[]));
        outputs.extend(NEXT_STATES.map(state));
    }
    [inputs, outputs]
}

fn value_info(port: &Port) -> Result<proto::ValueInfo> {
    let dims = port.shape.iter().map(|size| match size {
        Some(size) => proto::Dimension {
            size: Some(*size as i64),
            name: None,
        },
        None => proto::Dimension {
            size: None,
            name: Some("batch".to_owned()),
        },
    });
    let element_type = proto::data_type(DType::named(port.dtype).unwrap_or(DType::F32))?;
    let tensor = proto::TensorType {
        element_type,
        shape: proto::Shape {
            dims: dims.collect(),
        },
    };
    Ok(proto::ValueInfo {
        name: port.name.clone(),
        kind: proto::Type { tensor },
    })
}

pub fn encode(plan: &Plan) -> Result<Vec<u8>> {
    let mut writer = Writer {
        plan,
        nodes: Nodes::default(),
        values: vec![String::new(); plan.graph.nodes.len()],
        next_states: Default::default(),
    };
    for &node in &plan.nodes {
        writer.values[node.0] = writer.layer(node)?;
    }
    writer.action()?;
    let Writer {
        mut nodes,
        next_states,
        ..
    } = writer;
    if plan.memory().is_some() {
        for (layers, name) in next_states.iter().zip(NEXT_STATES) {
            nodes.concat(layers, 0);
            nodes.name_last(name);
        }
    }

    let [inputs, outputs] =
        ports(plan).map(|ports| ports.iter().map(value_info).collect::<Result<_>>());
    let checkpoint = plan.checkpoint;
    let metadata = [
        ("algorithm", checkpoint.algorithm.to_string()),
        (
            "observation_space",
            checkpoint.observation_space.to_string(),
        ),
        ("action_space", checkpoint.action_space.to_string()),
        (
            "normalizes_observations",
            (!plan.scalings.is_empty()).to_string(),
        ),
        ("source_sha256", plan.source_hash.clone()),
    ];
    let model = proto::Model {
        ir_version: IR_VERSION,
        producer_name: "ckpt-migrate".to_owned(),
        producer_version: env!("CARGO_PKG_VERSION").to_owned(),
        graph: proto::Graph {
            name: "predict".to_owned(),
            inputs: inputs?,
            outputs: outputs?,
            ..nodes.0
        },
        opset_import: vec![proto::Opset {
            domain: String::new(),
            version: OPSET,
        }],
        metadata: metadata
            .map(|(key, value)| proto::Entry {
                key: key.to_owned(),
                value,
            })
            .into(),
    };
    if i32::try_from(model.encoded_len()).is_err() {
        return Err(Error::unsupported(
            "the actor is larger than the 2 GiB of an ONNX file",
        ));
    }
    Ok(model.encode_to_vec())
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    nodes: Nodes,
    /// The name of each node's result.
    values: Vec<String>,
    /// The hidden and the cell state of each LSTM layer so far, as `[1, batch, hidden]`.
    next_states: [Vec<String>; 2],
}

impl Writer<'_> {
    fn layer(&mut self, id: NodeId) -> Result<String> {
        let plan = self.plan;
        let width = plan.width(id);
        let inputs: Vec<_> = plan.graph[id]
            .inputs
            .iter()
            .map(|input| self.values[input.0].clone())
            .collect();
        let x = inputs.first().map_or("", String::as_str);
        let nodes = &mut self.nodes;
        Ok(match &plan.graph[id].op {
            Op::Observation { key, offset, .. } => {
                self.observation(key.as_deref(), *offset, width)?
            }
            Op::Concat if inputs.len() > 1 => nodes.concat(&inputs, 1),
            Op::Concat | Op::StopGradient => x.to_owned(),
            Op::ScaleImage => nodes.binary("Div", x, &[255.0]),
            Op::OneHot(sizes) => {
                let columns: Vec<_> = (0..)
                    .zip(sizes)
                    .flat_map(|(column, &size)| vec![column; size])
                    .collect();
                let choices: Vec<_> = sizes
                    .iter()
                    .flat_map(|&size| 0..size)
                    .map(|choice| choice as f32)
                    .collect();
                let columns = nodes.ints(&columns);
                let repeated =
                    nodes.with("Gather", &[x, &columns], vec![Attribute::of_int("axis", 1)]);
                let is_chosen = nodes.binary("Equal", &repeated, &choices);
                nodes.cast(&is_chosen, proto::FLOAT)
            }
            Op::Linear { weight, bias } => nodes.linear(
                x,
                &plan.tensor(weight)?,
                &plan.bias(bias.as_slice(), width)?,
            ),
            Op::Conv2d {
                weight,
                bias,
                image,
                kernel,
                stride,
            } => {
                let bias = plan.tensor(bias)?;
                let images = nodes.reshape(x, image);
                let weight = nodes.floats(
                    &[bias.len(), image[0], *kernel, *kernel],
                    &plan.tensor(weight)?,
                );
                let bias = nodes.floats(&[bias.len()], &bias);
                let sizes = [("kernel_shape", kernel), ("strides", stride)]
                    .map(|(name, &size)| Attribute::of_ints(name, &[size as i64; 2]));
                let planes = nodes.with("Conv", &[&images, &weight, &bias], sizes.into());
                nodes.reshape(&planes, &[width])
            }
            Op::Activation(function) => nodes.activation(*function, x),
            Op::Lstm {
                weight_ih,
                weight_hh,
                biases,
            } => {
                let share =
                    nodes.linear(x, &plan.tensor(weight_ih)?, &plan.bias(biases, 4 * width)?);
                self.lstm(&share, &plan.tensor(weight_hh)?, width)
            }
            Op::BatchRenorm { module, epsilon } => {
                let [centre, factor, offset] = plan.renorm(module, *epsilon)?;
                let centred = nodes.binary("Sub", x, &centre);
                let scaled = nodes.binary("Mul", &centred, &factor);
                nodes.binary("Add", &scaled, &offset)
            }
            Op::Clamp(bound) => nodes.clip(x, -*bound as f32, *bound as f32),
            Op::QuantileMean(quantiles) => {
                let by_quantile = nodes.reshape(x, &[*quantiles, width]);
                nodes.with(
                    "ReduceMean",
                    &[&by_quantile],
                    vec![
                        Attribute::of_ints("axes", &[1]),
                        Attribute::of_int("keepdims", 0),
                    ],
                )
            }
            other @ (Op::Action | Op::Foreign(_)) => {
                return Err(Error::unsupported(format!(
                    "an actor with {other:?} cannot be exported"
                )));
            }
        })
    }

    fn observation(&mut self, key: Option<&str>, offset: usize, width: usize) -> Result<String> {
        let nodes = &mut self.nodes;
        let name = input_name(key);
        let Some(scaling) = self.plan.scaling(offset) else {
            let numbers = nodes.cast(&name, proto::FLOAT);
            return Ok(nodes.reshape(&numbers, &[width]));
        };
        let single = SingleScaling::of(scaling)?;
        let parts = self.plan.checkpoint.observation_space.parts();
        let is_wide = parts
            .iter()
            .any(|(other, part)| *other == key && part.dtype().size() > size_of::<f32>());
        let numbers = nodes.cast(&name, if is_wide { proto::DOUBLE } else { proto::FLOAT });
        let raw = nodes.reshape(&numbers, &[width]);
        let centred = if is_wide {
            let mean = nodes.constant(
                proto::DOUBLE,
                &[width],
                scaling.mean.iter().flat_map(|mean| mean.to_le_bytes()),
            );
            let centred = nodes.add("Sub", &[&raw, &mean]);
            nodes.cast(&centred, proto::FLOAT)
        } else {
            let nearly = nodes.binary("Sub", &raw, &single.mean);
            nodes.binary("Sub", &nearly, &single.rest_of_mean)
        };
        let scaled = nodes.binary("Div", &centred, &single.std_dev);
        let low: Vec<_> = single.bounds.iter().map(|bound| -bound).collect();
        Ok(nodes.within(&scaled, &low, &single.bounds))
    }

    /// One step from plain operators, since few runtimes have ONNX's own LSTM. `share` is the
    /// input's part of the gates.
    fn lstm(&mut self, share: &str, weight_hh: &[f32], hidden: usize) -> String {
        let nodes = &mut self.nodes;
        let layer = self.next_states[0].len();
        let is_start = nodes.reshape(EPISODE_START, &[1]);
        let zero = nodes.floats(&[1], &[0.0]);
        let [output, cell] = STATES.map(|states| {
            let own = nodes.slice(states, 0, layer..layer + 1);
            let own = nodes.reshape(&own, &[hidden]);
            nodes.add("Where", &[&is_start, &zero, &own])
        });
        let recurrent = nodes.linear(&output, weight_hh, &vec![0.0; 4 * hidden]);
        let gates = nodes.add("Add", &[share, &recurrent]);
        let [input, forget, candidate, output] =
            [(0, "Sigmoid"), (1, "Sigmoid"), (2, "Tanh"), (3, "Sigmoid")].map(
                |(gate, function)| {
                    let sum = nodes.slice(&gates, 1, gate * hidden..(gate + 1) * hidden);
                    nodes.add(function, &[&sum])
                },
            );
        let kept = nodes.add("Mul", &[&forget, &cell]);
        let added = nodes.add("Mul", &[&input, &candidate]);
        let cell = nodes.add("Add", &[&kept, &added]);
        let squashed = nodes.add("Tanh", &[&cell]);
        let output = nodes.add("Mul", &[&output, &squashed]);
        let front = nodes.ints(&[0]);
        for (layers, state) in self.next_states.iter_mut().zip([&output, &cell]) {
            layers.push(nodes.add("Unsqueeze", &[state, &front]));
        }
        output
    }

    fn action(&mut self) -> Result<()> {
        let plan = self.plan;
        let nodes = &mut self.nodes;
        let mut x = self.values[plan.graph.actor.output.0].clone();
        if plan.mask_len().is_some() {
            let lowest = nodes.floats(&[1], &[f32::MIN]);
            x = nodes.add("Where", &[MASK, &x, &lowest]);
        }
        match &plan.graph.actor.head {
            Head::Categorical(sizes) => {
                let mut choices = Vec::new();
                let mut start = 0;
                for size in sizes {
                    let group = nodes.slice(&x, 1, start..start + size);
                    choices.push(nodes.with(
                        "ArgMax",
                        &[&group],
                        vec![Attribute::of_int("axis", 1)],
                    ));
                    start += size;
                }
                x = nodes.concat(&choices, 1);
            }
            Head::Bernoulli => x = nodes.binary("Greater", &x, &[0.0]),
            Head::Continuous { tanh, rescale } => {
                let [low, high] = plan.bounds()?;
                if *tanh {
                    x = nodes.add("Tanh", &[&x]);
                }
                if *rescale {
                    let half_ranges: Vec<_> = low
                        .iter()
                        .zip(&high)
                        .map(|(low, high)| 0.5 * high - 0.5 * low)
                        .collect();
                    x = nodes.binary("Add", &x, &[1.0]);
                    x = nodes.binary("Mul", &x, &half_ranges);
                    x = nodes.binary("Add", &x, &low);
                } else {
                    x = nodes.within(&x, &low, &high);
                }
            }
        }
        let space = &plan.checkpoint.action_space;
        // Choices are int64 already, and tract would take a cast to that for a size.
        if let Space::MultiBinary { .. } = space {
            x = nodes.cast(&x, proto::FLOAT);
        }
        nodes.reshape(&x, space.shape().unwrap_or_default());
        nodes.name_last(ACTION);
        Ok(())
    }
}
