//! From a module that has been built to its description: its state dict, and a trace of each method in both modes.

use std::collections::BTreeMap;

use ckpt_nn::cpu::{Function, Workspace};
use ckpt_nn::{Graph, Shape};

use super::modules::dotted;
use super::policy::Agent;
use super::tensor::{Element, Size};
use crate::bytecode::instruction::Collection;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::{Flow, Stop, refuse};
use crate::bytecode::value::{Object, Value};
use crate::error::Result;
use crate::limits::NETWORK_TENSORS;
use crate::model::{DType, Space, Tensor};
use crate::recovered::{
    BRANCHES, FORWARD, Method, NetworkInput, Op, Position, RecoveredNetwork, StateTensor,
    TensorKind, Trace,
};

/// A module that has been built.
pub(super) struct Pending {
    pub module: Value,
    pub position: Position,
    /// That of a trunk's features.
    pub input_width: usize,
    /// Those of its outputs, as it declares them.
    pub widths: Vec<usize>,
}

/// A module's state dict, with the saved numbers.
struct State {
    tensors: Vec<StateTensor>,
    values: Vec<Vec<f32>>,
}

/// One input of a pass.
#[derive(Clone)]
struct Part {
    input: NetworkInput,
    /// Whether SB3 makes it anew for each call, so that a module may change it.
    is_copy: bool,
    /// In an update, a `Discrete` has a further axis.
    is_discrete: bool,
}

/// The saved tensors of the module at `position`, by their names in it.
fn saved_state<'a>(agent: &Agent<'a>, position: Position) -> Vec<(String, &'a Tensor)> {
    let owners: &[_] = match position {
        Position::Extractor => &[
            "features_extractor.",
            "actor.features_extractor.",
            "q_net.features_extractor.",
            "quantile_net.features_extractor.",
        ],
        Position::Trunk => &["mlp_extractor."],
        Position::Activation => &[],
    };
    let under = |owner: &&str| {
        let tensors = agent
            .tensors
            .iter()
            .map(|(name, tensor)| (name.replace("_orig_mod.", ""), tensor));
        Vec::from_iter(
            tensors
                .filter_map(|(name, tensor)| Some((name.strip_prefix(owner)?.to_owned(), tensor))),
        )
    };
    owners
        .iter()
        .map(under)
        .find(|tensors| !tensors.is_empty())
        .unwrap_or_default()
}

fn observation_parts(space: &Space) -> Flow<Vec<Part>> {
    let part = |(key, space): (Option<&str>, &Space)| {
        let shape = space.prepared_shape().map_or_else(
            || refuse(format!("reads {space}, which SB3 cannot prepare")),
            Ok,
        )?;
        Ok(Part {
            input: NetworkInput {
                key: key.map(str::to_owned),
                shape,
            },
            is_copy: space.choices().is_some() || space.dtype() == DType::U8,
            is_discrete: matches!(space, Space::Discrete { .. }),
        })
    };
    space.parts().into_iter().map(part).collect()
}

fn features(width: usize, is_copy: bool) -> Vec<Part> {
    vec![Part {
        input: NetworkInput {
            key: None,
            shape: vec![width],
        },
        is_copy,
        is_discrete: false,
    }]
}

impl Machine<'_, '_> {
    pub(super) fn describe(
        &mut self,
        modules: Vec<Pending>,
        agent: &Agent,
    ) -> Flow<Vec<RecoveredNetwork>> {
        self.torch.place = None;
        let states = modules
            .iter()
            .map(|pending| self.load_state(pending, agent))
            .collect::<Flow<Vec<_>>>()?;
        self.freeze();
        self.torch
            .storages
            .iter_mut()
            .for_each(|storage| storage.is_protected = true);
        let describe = |(pending, state): (&Pending, State)| {
            let network = self.describe_one(pending, state, agent);
            self.noting_class(pending.module, network)
        };
        modules.iter().zip(states).map(describe).collect()
    }

    /// Each entry of `state_dict()`, with whether it is a parameter.
    fn state_dict(
        &mut self,
        module: Value,
        prefix: &str,
        entries: &mut Vec<(String, Value, bool)>,
    ) -> Flow<()> {
        let members = self.members_of(module)?;
        self.reserve(prefix.len() / 8)?;
        let buffers = members
            .buffers
            .iter()
            .filter(|(name, _)| !members.unsaved.contains(*name));
        let own = members
            .parameters
            .iter()
            .map(|entry| (entry, true))
            .chain(buffers.map(|entry| (entry, false)));
        for ((name, &value), is_parameter) in own.filter(|((_, value), _)| **value != Value::None) {
            NETWORK_TENSORS.check(entries.len())?;
            entries.push((dotted(prefix, name), value, is_parameter));
        }
        for (name, child) in members
            .children
            .into_iter()
            .filter(|(_, child)| *child != Value::None)
        {
            self.nested(|machine| machine.state_dict(child, &dotted(prefix, &name), entries))?;
        }
        Ok(())
    }

    /// Proves that the module has the saved tensors, and makes its own stand for them.
    fn load_state(&mut self, pending: &Pending, agent: &Agent) -> Flow<State> {
        let mut entries = Vec::new();
        self.state_dict(pending.module, "", &mut entries)?;
        let saved = saved_state(agent, pending.position);
        let mut state = State {
            tensors: Vec::new(),
            values: Vec::new(),
        };
        for (position, (name, value, is_parameter)) in entries.iter().enumerate() {
            let Some(variable) = self
                .variable(*value)
                .filter(|variable| variable.tensor.batch.is_none())
            else {
                return self.cannot("registers", *value);
            };
            let shape = variable.tensor.sizes.clone();
            let (dtype, values) = match saved.get(position) {
                Some((own, tensor)) if own == name && tensor.shape() == shape => {
                    (tensor.dtype(), tensor.to_f32()?)
                }
                Some((own, tensor)) => {
                    return refuse(format!(
                        "has `{name}` of shape {shape:?} where the saved weights have `{own}` of shape {:?}",
                        tensor.shape()
                    ));
                }
                // Each layer has an activation of its own, so lint compares them.
                None if pending.position == Position::Activation => {
                    self.reserve(variable.tensor.count())?;
                    (DType::F32, vec![1.0; variable.tensor.count()])
                }
                None => return refuse(format!("has `{name}`, which the saved weights lack")),
            };
            let same_as = entries[..position]
                .iter()
                .position(|(_, earlier, _)| earlier == value);
            let kind = match (is_parameter, variable.learns) {
                (false, _) => TensorKind::Buffer,
                (true, Some(true)) => TensorKind::Parameter,
                (true, _) => TensorKind::Frozen,
            };
            if same_as.is_none() {
                let mut step = self.torch.recorder.tensor(position, &shape, &values)?;
                if kind == TensorKind::Frozen {
                    step = self.record(Op::Detach, &[Some(step)])?;
                }
                self.load_into(*value, step, Element::of(dtype).unwrap_or(Element::Float))?;
            }
            state.tensors.push(StateTensor {
                name: name.clone(),
                shape,
                dtype: dtype.name().to_owned(),
                kind,
                same_as,
            });
            state.values.push(values);
        }
        match saved.get(entries.len()) {
            Some((name, _)) => refuse(format!("lacks `{name}`, which the saved weights have")),
            None => Ok(state),
        }
    }

    fn describe_one(
        &mut self,
        pending: &Pending,
        state: State,
        agent: &Agent,
    ) -> Flow<RecoveredNetwork> {
        let module = pending.module;
        let [narrow, wide] = RecoveredNetwork::ACTIVATION_WIDTHS;
        let parts = match pending.position {
            Position::Extractor => observation_parts(agent.observation_space)?,
            Position::Trunk => features(pending.input_width, false),
            Position::Activation => features(narrow, true),
        };
        self.torch.hides_shapes = pending.position == Position::Activation;
        let forward = self.trace_method(module, FORWARD, &parts)?;
        let mut methods = BTreeMap::from([(FORWARD.to_owned(), forward.clone())]);
        let mut inputs: Vec<_> = parts.iter().map(|part| part.input.clone()).collect();
        // Traces that must compute what `forward` does, each with its outputs there and what is wrong otherwise.
        let mut twins = Vec::new();
        match pending.position {
            Position::Activation => {
                if self.trace_method(module, FORWARD, &features(wide, true))? != forward {
                    return refuse(
                        "depends on the width of its input, which differs from layer to layer",
                    );
                }
                inputs.clear();
            }
            Position::Trunk => {
                for (output, name) in BRANCHES.into_iter().enumerate() {
                    let method = self.trace_method(module, name, &parts)?;
                    twins.push((
                        method.evaluation.clone(),
                        output,
                        format!("has a `{name}` that differs from its `forward`"),
                    ));
                    methods.insert(name.to_owned(), method);
                }
            }
            Position::Extractor if parts.iter().any(|part| part.is_discrete) => {
                let why = "treats a `Discrete` differently in an update, where SB3 gives it a further axis";
                twins.push((
                    self.trace(module, FORWARD, &parts, false, true)?,
                    0,
                    why.to_owned(),
                ));
            }
            Position::Extractor => {}
        }
        let class = self.class_of(module)?;
        let network = RecoveredNetwork {
            class: self.class_name(class),
            inputs,
            widths: pending.widths.clone(),
            tensors: state.tensors,
            methods,
        };
        let network = network
            .checked()
            .map_err(|error| Stop::Refused(format!("cannot be kept: {error}")))?;
        for (twin, output, why) in twins
            .into_iter()
            .filter(|(twin, ..)| *twin != forward.evaluation)
        {
            let [ours, theirs] = [(&forward.evaluation, output), (&twin, 0)]
                .map(|(trace, output)| probe(&network, &state.values, trace, output));
            if !are_close(&ours?, &theirs?) {
                return refuse(why);
            }
        }
        Ok(network)
    }

    fn trace_method(&mut self, module: Value, method: &str, parts: &[Part]) -> Flow<Method> {
        let evaluation = self.trace(module, method, parts, false, false)?;
        let training = Some(self.trace(module, method, parts, true, false)?)
            .filter(|training| *training != evaluation);
        Ok(Method {
            evaluation,
            training,
        })
    }

    fn trace(
        &mut self,
        module: Value,
        method: &str,
        parts: &[Part],
        is_training: bool,
        is_update: bool,
    ) -> Flow<Trace> {
        self.set_mode(module, is_training)?;
        self.torch.operation = "the observation";
        let start = self.torch.recorder.len();
        let mut items = Vec::new();
        for (position, part) in parts.iter().enumerate() {
            let mut x = self.input(position, &part.input.shape)?;
            if part.is_discrete && is_update {
                x = self.unsqueeze(&x, 1)?;
            }
            items.extend(
                part.input
                    .key
                    .as_ref()
                    .map(|key| self.string(key))
                    .transpose()?,
            );
            items.push(if part.is_copy {
                self.new_variable(x)?
            } else {
                self.new_protected(x)?
            });
        }
        let input = match items[..] {
            [only] => only,
            _ => self.make(Object::Items(Collection::Dict, items))?,
        };
        let callable = if method == FORWARD {
            module
        } else {
            self.get(module, method)?
        };
        let returned = self.call(callable, [input].into())?;
        self.torch.place = None;
        let mut outputs = Vec::new();
        for x in self.tensors(returned)? {
            if x.rank() != 2 || x.size(0) != Size::Batches(1) {
                return refuse(format!(
                    "returns a tensor from `{method}` that is not one row for each observation"
                ));
            }
            outputs.push(x.step);
        }
        self.torch
            .recorder
            .trace(start, &outputs)?
            .map_err(|why| Stop::Located(why.to_string()))
    }
}

/// One output of a trace, with the saved weights, for a few arbitrary inputs.
fn probe(
    network: &RecoveredNetwork,
    values: &[Vec<f32>],
    trace: &Trace,
    output: usize,
) -> Result<Vec<f32>> {
    const ROWS: usize = 4;
    let mut graph = Graph::default();
    let mut tensors = Vec::new();
    for (tensor, values) in network.tensors.iter().zip(values) {
        tensors.push(Some(graph.constant(&tensor.shape, values)?));
    }
    // An observation may be cast to an index, so it stays from 0 to 1. Features may be negative.
    let (low, range) = if network.position() == Position::Trunk {
        (-2.0, 4.0)
    } else {
        (0.0, 1.0)
    };
    let mut arbitrary =
        (1..).map(|at: u32| low + range * (f64::from(at) * std::f64::consts::E).fract() as f32);
    let (mut inputs, mut numbers) = (Vec::new(), Vec::new());
    for input in &network.inputs {
        let shape = Shape::batch_of(&input.shape)?;
        crate::limits::NETWORK_NUMBERS.check(shape.count())?;
        inputs.push(graph.input(shape)?);
        numbers.push(Vec::from_iter(
            arbitrary.by_ref().take(shape.count_for(ROWS)),
        ));
    }
    let nodes = trace.emit(&mut graph, &inputs, &tensors)?;
    let [size, products] = crate::recovered::work(&graph, &nodes);
    crate::limits::NETWORK_NUMBERS.check(size.saturating_mul(ROWS))?;
    crate::limits::NETWORK_FOLDING.check(products)?;
    let returned = trace.returned(&nodes)?;
    let function = Function::new(
        &mut graph,
        returned.get(output..=output).unwrap_or_default(),
    )?;
    let mut workspace = Workspace::default();
    function.run(
        &mut workspace,
        ROWS,
        &Vec::from_iter(numbers.iter().map(Vec::as_slice)),
    )?;
    Ok(if output < returned.len() {
        function.output(&workspace, 0).to_vec()
    } else {
        Vec::new()
    })
}

fn are_close(a: &[f32], b: &[f32]) -> bool {
    let is_close = |(a, b): (&f32, &f32)| {
        a == b || (a - b).abs() <= 1e-4 * (1.0 + a.abs()) || a.is_nan() && b.is_nan()
    };
    a.len() == b.len() && a.iter().zip(b).all(is_close)
}
