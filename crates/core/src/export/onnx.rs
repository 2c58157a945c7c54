//! The names and types that an agent has as an ONNX model.

use ckpt_nn::onnx::{self, Element, Model};
use ckpt_nn::slots::Slots;
use ckpt_nn::{Graph, NodeId};

use super::plan::{Exported, Plan, Port};
use super::predict::{Builder, Prediction};
use crate::error::{Error, Result};
use crate::lowering::blueprint::Head;
use crate::model::{DType, Space};

/// A program that expects names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Engine {
    /// The plugin of Godot RL Agents.
    Godot,
}

impl std::str::FromStr for Engine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "godot" => Ok(Self::Godot),
            _ => Err(Error::invalid("the only engine is godot")),
        }
    }
}

const ELEMENTS: [(DType, Element); 12] = [
    (DType::F32, Element::F32),
    (DType::U8, Element::U8),
    (DType::I8, Element::I8),
    (DType::U16, Element::U16),
    (DType::I16, Element::I16),
    (DType::I32, Element::I32),
    (DType::I64, Element::I64),
    (DType::Bool, Element::Bool),
    (DType::F16, Element::F16),
    (DType::F64, Element::F64),
    (DType::U32, Element::U32),
    (DType::U64, Element::U64),
];

fn element(dtype: DType) -> Result<Element> {
    let known = ELEMENTS.iter().find(|(known, _)| *known == dtype);
    let unknown = || Error::unsupported(format!("an ONNX graph cannot take {dtype}"));
    known.map(|pair| pair.1).ok_or_else(unknown)
}

fn described(graph: &Graph, ports: &[onnx::Port]) -> Vec<Port> {
    let describe = |port: &onnx::Port| {
        let known = ELEMENTS.iter().find(|(_, known)| *known == port.element);
        Port {
            name: port.name.clone(),
            dtype: known.map_or("", |pair| pair.0.name()),
            shape: port.shape(graph),
        }
    };
    ports.iter().map(describe).collect()
}

pub fn encode(plan: &Plan, opset: Option<u32>, engine: Option<Engine>) -> Result<Exported> {
    let no_slots = Slots::default();
    let builder = Builder::new(plan, &no_slots);
    let (prediction, inputs, mut outputs) = match engine {
        None => as_sb3(plan, builder)?,
        Some(Engine::Godot) => for_godot(plan, builder)?,
    };
    for &(extra, node) in &prediction.extras {
        outputs.push(onnx::Port::new(extra.name(), node, Element::F32));
    }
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
    let mut model = Model {
        graph: prediction.graph,
        inputs,
        outputs,
        metadata: metadata.map(|(key, value)| (key.to_owned(), value)).into(),
    };
    let (bytes, opset) = model.encode(opset)?;
    Ok(Exported {
        bytes,
        inputs: described(&model.graph, &model.inputs),
        outputs: described(&model.graph, &model.outputs),
        opset: Some(opset),
    })
}

type Interface = (Prediction, Vec<onnx::Port>, Vec<onnx::Port>);

/// The arguments and results of SB3's `predict`.
fn as_sb3(plan: &Plan, mut builder: Builder) -> Result<Interface> {
    let mut inputs = Vec::new();
    let has_state = plan.feed.is_some() || !plan.memory().is_empty();
    let starts = has_state.then(|| builder.input(&[])).transpose()?;
    let history = plan
        .history_len()
        .map(|len| builder.input(&[len]))
        .transpose()?;
    if let Some(history) = restarted(builder.graph(), history, starts)? {
        builder.set_history(history)?;
    }
    for (offset, key, part) in plan.observation_parts() {
        // Normalised numbers are not whole.
        let is_rounded =
            matches!(part, Space::Box { .. }) && part.dtype().is_integer() && !part.is_image();
        let dtype = if plan.lacks_statistics && is_rounded {
            DType::F32
        } else {
            part.dtype()
        };
        let is_wide = dtype.size() > size_of::<f32>();
        let (node, centre) = builder.observation(offset, &plan.given(offset, part).1, is_wide)?;
        let name = key.map_or_else(|| "obs".to_owned(), |key| format!("obs.{key}"));
        inputs.push(onnx::Port {
            centre,
            ..onnx::Port::new(name, node, element(dtype)?)
        });
    }
    if let Some(mask) = builder.mask()? {
        inputs.push(onnx::Port::new("action_mask", mask, Element::Bool));
    }
    let memory = memory_inputs(plan, &mut builder, &mut inputs)?;
    let memory = restarted(builder.graph(), memory, starts)?;
    inputs.extend(history.map(|node| onnx::Port::new("history", node, Element::F32)));
    inputs.extend(starts.map(|node| onnx::Port::new("episode_start", node, Element::Bool)));

    let mut prediction = builder.finish(memory)?;
    let is_choice = plan.checkpoint.action_space.choices().is_some();
    let action = if is_choice {
        Element::I64
    } else {
        Element::F32
    };
    let mut outputs = vec![onnx::Port::new("action", prediction.action, action)];
    if let Some(memory) = prediction.next_memory {
        let graph = &mut prediction.graph;
        let mut start = 0;
        for (owner, [layers, hidden]) in plan.memory() {
            let own = graph.slice(memory, 1, start..start + 2 * layers * hidden)?;
            start += 2 * layers * hidden;
            let by_layer = graph.reshape(own, &[1, layers, 2 * hidden])?;
            for (node, state) in graph.split::<2>(by_layer)?.into_iter().zip(["h", "c"]) {
                outputs.push(state_port(format!("next_{owner}state_{state}"), node));
            }
        }
    }
    outputs.extend(
        prediction
            .next_history
            .map(|node| onnx::Port::new("next_history", node, Element::F32)),
    );
    Ok((prediction, inputs, outputs))
}

/// `[layers, batch, hidden]`, as in SB3.
fn state_port(name: String, node: NodeId) -> onnx::Port {
    onnx::Port {
        batch_axis: 1,
        ..onnx::Port::new(name, node, Element::F32)
    }
}

/// `state`, with zeros where an episode starts.
fn restarted(
    graph: &mut Graph,
    state: Option<NodeId>,
    starts: Option<NodeId>,
) -> Result<Option<NodeId>> {
    let (Some(state), Some(starts)) = (state, starts) else {
        return Ok(None);
    };
    let (starts, zero) = (graph.flatten(starts)?, graph.scalar(0.0)?);
    Ok(Some(graph.select(starts, zero, state)?))
}

/// Returns all states in a row.
fn memory_inputs(
    plan: &Plan,
    builder: &mut Builder,
    inputs: &mut Vec<onnx::Port>,
) -> Result<Option<NodeId>> {
    let mut rows = Vec::new();
    for (owner, sizes) in plan.memory() {
        let states = [builder.input(&sizes)?, builder.input(&sizes)?];
        for (node, state) in states.into_iter().zip(["h", "c"]) {
            inputs.push(state_port(format!("{owner}state_{state}"), node));
        }
        let by_layer = builder.graph().concat(&states, 2)?;
        rows.push(builder.graph().flatten(by_layer)?);
    }
    if rows.is_empty() {
        return Ok(None);
    }
    Ok(Some(builder.graph().concat(&rows, 1)?))
}

/// The plugin gives a flat list of floats, and takes the greatest of each group of a discrete action's scores itself.
fn for_godot(plan: &Plan, mut builder: Builder) -> Result<Interface> {
    let refuse = |what: &str| {
        Err(Error::unsupported(format!(
            "Godot RL's plugin cannot {what}"
        )))
    };
    let [(offset, _, part)] = plan.observation_parts()[..] else {
        return refuse("give an observation with several keys");
    };
    let head = &plan.blueprint.actor.head;
    if !plan.memory().is_empty() {
        return refuse("keep an LSTM's states");
    } else if plan.feed.is_some() {
        return refuse("keep earlier frames");
    } else if plan.mask_len().is_some() {
        return refuse("give an action mask");
    } else if *head == Head::Bernoulli {
        return refuse("take a MultiBinary action");
    }
    let (observation, _) = builder.observation(offset, &[part.flat_len().unwrap_or(0)], false)?;
    let state = builder.input(&[])?;
    let mut prediction = builder.finish(None)?;
    let output = match head {
        Head::Continuous { .. } => prediction.graph.flatten(prediction.action)?,
        _ => prediction.scores,
    };
    let port = |(name, node)| onnx::Port::new(name, node, Element::F32);
    let inputs = [("obs", observation), ("state_ins", state)].map(port);
    let outputs = [("output", output), ("state_outs", state)].map(port);
    Ok((prediction, inputs.into(), outputs.into()))
}
