//! Every operation on every consumer: against its plain loop, finite differences, and numbers that torch gave.
//!
//! It runs libtorch too if the feature `torch` is on. It writes each case as ONNX and as C to
//! `target/tmp/operations`, and `tests/python/test_operations.py` runs those.

mod cases;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use ckpt_kernels::Cpu;
use ckpt_nn::backend::{Array, Backend, Run, Sink};
use ckpt_nn::cpu::OwnKernels;
use ckpt_nn::onnx::{self, Element};
use ckpt_nn::ops::{Op, Operation, View};
use ckpt_nn::pass::{Goal, Pass};
use ckpt_nn::slots::{SlotId, Slots};
use ckpt_nn::{Graph, NodeId, Shape, c};

const ROWS: usize = 3;
/// The further inputs of `lstm_along_batch`.
const LSTM_INPUTS: [&[f32]; 2] = [&[0.5; 10 * ROWS], &[1.0, 0.0, 1.0]];

#[derive(Clone)]
struct Case {
    name: String,
    shapes: Vec<Vec<usize>>,
    inputs: Vec<Vec<f32>>,
    y: Vec<f32>,
    dy: Vec<f32>,
    gradients: Vec<Vec<f32>>,
}

fn cases() -> Vec<Case> {
    let all: BTreeMap<String, serde_json::Value> =
        serde_json::from_str(include_str!("torch.json")).unwrap();
    let case = |(name, fields): (String, serde_json::Value)| Case {
        name,
        shapes: serde_json::from_value(fields["shapes"].clone()).unwrap(),
        inputs: serde_json::from_value(fields["inputs"].clone()).unwrap(),
        y: serde_json::from_value(fields["y"].clone()).unwrap(),
        dy: serde_json::from_value(fields["dy"].clone()).unwrap(),
        gradients: serde_json::from_value(fields["gradients"].clone()).unwrap(),
    };
    all.into_iter().map(case).collect()
}

/// A case's graph with its derivatives.
struct Built {
    graph: Graph,
    slots: Slots,
    /// By position, and by slot.
    inputs: Vec<Vec<f32>>,
    weights: Vec<Vec<f32>>,
    y: NodeId,
    gradients: Vec<Option<NodeId>>,
    /// The JVP along the gradients that torch gave.
    tangent: Option<NodeId>,
}

impl Case {
    fn is_batched(&self, position: usize) -> bool {
        self.shapes[position].len() > 1 && self.shapes[position][0] == ROWS
    }

    fn shape(&self, position: usize) -> Shape {
        match self.is_batched(position) {
            true => Shape::batch_of(&self.shapes[position][1..]).unwrap(),
            false => Shape::fixed(&self.shapes[position]).unwrap(),
        }
    }

    fn build(&self) -> Built {
        let (mut graph, mut slots) = (Graph::default(), Slots::default());
        let (mut inputs, mut weights, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for (name, values) in cases::STATE {
            slots.place(name, &[values.len()]);
            weights.push(values.to_vec());
        }
        for (position, values) in self.inputs.iter().enumerate() {
            let shape = self.shape(position);
            if shape.is_batched() {
                sources.push(graph.input(shape).unwrap());
                inputs.push(values.clone());
            } else {
                let slot = slots.place(&position.to_string(), &shape);
                sources.push(graph.parameter(slot, &shape).unwrap());
                weights.push(values.clone());
            }
        }
        let y = cases::build(&self.name, &mut graph, &sources).unwrap();
        let has_jvp = self.name != "lstm_along_batch";
        if !has_jvp {
            inputs.extend(LSTM_INPUTS.map(<[f32]>::to_vec));
        }

        let dy = graph.input(graph.shape(y)).unwrap();
        inputs.push(self.dy.clone());
        let gradients = graph.grad(&[(y, dy)], &sources).unwrap();
        let mut seeds = Vec::new();
        for (&source, direction) in sources.iter().zip(&self.gradients) {
            seeds.push((source, graph.input(graph.shape(source)).unwrap()));
            inputs.push(direction.clone());
        }
        let tangent = graph.jvp(&seeds, &[y]);
        assert_eq!(tangent.is_ok(), has_jvp, "{}", self.name);
        let tangent = tangent.ok().and_then(|tangents| tangents[0]);
        Built {
            graph,
            slots,
            inputs,
            weights,
            y,
            gradients,
            tangent,
        }
    }

    #[track_caller]
    fn check(&self, what: &str, got: &[f32], wanted: &[f32], tolerance: f32) {
        assert_eq!(got.len(), wanted.len(), "{}: {what}", self.name);
        let scale = wanted.iter().fold(1.0, |most, value| value.abs().max(most));
        for (got, wanted) in got.iter().zip(wanted) {
            assert!(
                (got - wanted).abs() <= tolerance * scale,
                "{}: {what} is {got}, not {wanted}",
                self.name
            );
        }
    }

    /// `results` are those of [`Built::results`].
    fn check_against_torch(&self, built: &Built, consumer: &str, results: Vec<Vec<f32>>) {
        let mut results = results.into_iter();
        self.check(
            &format!("y on {consumer}"),
            &results.next().unwrap(),
            &self.y,
            2e-5,
        );
        for (gradient, wanted) in built.gradients.iter().zip(&self.gradients) {
            let got = gradient.map_or(vec![0.0; wanted.len()], |_| results.next().unwrap());
            self.check(&format!("a gradient on {consumer}"), &got, wanted, 1e-4);
        }
        // dy · (J v) = (Jᵀ dy) · v
        if let Some(tangent) = results.next() {
            let wanted = self
                .gradients
                .iter()
                .map(|gradient| dot(gradient, gradient))
                .sum();
            self.check(
                &format!("the JVP on {consumer}"),
                &[dot(&self.dy, &tangent)],
                &[wanted],
                1e-4,
            );
        }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>() as f32
}

impl Built {
    fn results(&self) -> Vec<NodeId> {
        let derivatives = self.gradients.iter().chain([&self.tangent]).flatten();
        [&self.y].into_iter().chain(derivatives).copied().collect()
    }

    /// With each operation's plain loop.
    fn run_plainly(&self, results: &[NodeId]) -> Vec<Vec<f32>> {
        let mut values: HashMap<NodeId, Vec<f32>> = HashMap::new();
        for id in self.graph.leading_to(results) {
            let node = &self.graph[id];
            let shape = node.shape.for_rows(ROWS);
            let mut y = vec![f32::NAN; shape.count()];
            let view = |input: &NodeId| View {
                values: &values[input],
                shape: self.graph.shape(*input).for_rows(ROWS),
            };
            match &node.op {
                Op::Input(input) => y.clone_from(&self.inputs[input.position]),
                Op::Parameter(parameter) => y.clone_from(&self.weights[parameter.slot.0]),
                Op::BatchSize(_) => y.fill(ROWS as f32),
                op => op
                    .reference(
                        &node.inputs.iter().map(view).collect::<Vec<_>>(),
                        &shape,
                        &mut y,
                    )
                    .unwrap(),
            }
            values.insert(id, y);
        }
        results
            .iter()
            .map(|result| values[result].clone())
            .collect()
    }

    /// In one stage for each result, or all in one.
    fn run_on(&self, backend: &mut dyn Backend, in_stages: bool) -> Vec<Vec<f32>> {
        for ((_, slot), values) in self.slots.iter().zip(&self.weights) {
            backend
                .write(Array::Weights, slot.range.start, values)
                .unwrap();
        }
        let sinks: Vec<_> = self
            .results()
            .into_iter()
            .zip((0..).map(Sink::Output))
            .collect();
        let stages: Vec<_> = sinks
            .chunks(if in_stages { 1 } else { usize::MAX })
            .map(<[_]>::to_vec)
            .collect();
        let mut results = vec![Vec::new(); sinks.len()];
        let program = backend.load(self.graph.clone(), stages.clone()).unwrap();
        for stage in 0..stages.len() {
            let run = Run {
                program,
                stage,
                rows: ROWS,
                input: &|position| &self.inputs[position],
                pixels: None,
                output: &mut |position, values| results[position] = values.to_vec(),
            };
            backend.run(run).unwrap();
        }
        results
    }
}

fn backends(slots: &Slots) -> Vec<(String, Box<dyn Backend>)> {
    let mut all: Vec<(String, Box<dyn Backend>)> = Vec::new();
    for cpu in Cpu::all() {
        all.push((format!("{cpu:?}"), Box::new(OwnKernels::new(cpu, slots, 7))));
    }
    #[cfg(feature = "torch")]
    all.push((
        "libtorch".to_owned(),
        Box::new(ckpt_nn::torch::Torch::new(tch::Device::Cpu, 1, slots, 7).unwrap()),
    ));
    all
}

#[test]
fn the_table_has_every_operation() {
    let mut missing: BTreeSet<_> = Op::NAMES.iter().copied().collect();
    for built in cases().iter().map(Case::build) {
        for node in built.graph.leading_to(&built.results()) {
            missing.remove(built.graph[node].op.name());
        }
    }
    // It is random, and has a test of its own.
    assert_eq!(missing, ["DropoutMask"].into());
}

#[test]
fn the_plain_loops_and_each_back_end_agree_with_torch() {
    for case in cases() {
        let built = case.build();
        let plain = built.run_plainly(&built.results());
        case.check_against_torch(&built, "the plain loops", plain.clone());
        for in_stages in [false, true] {
            for (name, mut backend) in backends(&built.slots) {
                let results = built.run_on(backend.as_mut(), in_stages);
                for (got, wanted) in results.iter().zip(&plain) {
                    case.check(&format!("a result on {name}"), got, wanted, 1e-4);
                }
                case.check_against_torch(&built, &name, results);
            }
        }
    }
}

#[test]
fn the_derivatives_agree_with_finite_differences() {
    for case in cases()
        .iter()
        .filter(|case| !cases::STOP_A_GRADIENT.contains(&case.name.as_str()))
    {
        let longest = case
            .gradients
            .iter()
            .flatten()
            .fold(1.0, |most, value| value.abs().max(most));
        let step = 1e-3 / longest;
        let [above, below] = [step, -step].map(|step| {
            let mut moved = case.clone();
            for (value, direction) in moved
                .inputs
                .iter_mut()
                .flatten()
                .zip(case.gradients.iter().flatten())
            {
                *value += step * direction;
            }
            let built = moved.build();
            built.run_plainly(&[built.y]).remove(0)
        });
        let estimate: Vec<_> = above
            .iter()
            .zip(below)
            .map(|(above, below)| (above - below) / (2.0 * step))
            .collect();

        let built = case.build();
        let of_gradient = |(gradient, direction): (&Option<NodeId>, &Vec<f32>)| {
            gradient.map_or(0.0, |gradient| {
                dot(&built.run_plainly(&[gradient])[0], direction)
            })
        };
        let along = built
            .gradients
            .iter()
            .zip(&case.gradients)
            .map(of_gradient)
            .sum();
        case.check("the gradient", &[along], &[dot(&estimate, &case.dy)], 1e-2);
        if let Some(tangent) = built.tangent {
            case.check(
                "the JVP",
                &built.run_plainly(&[tangent])[0],
                &estimate,
                1e-2,
            );
        }
    }
}

#[test]
fn each_case_exports_unless_it_is_for_training() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("operations");
    if folder.exists() {
        std::fs::remove_dir_all(&folder).unwrap();
    }
    std::fs::create_dir_all(&folder).unwrap();
    for case in cases() {
        let (mut graph, mut sources, mut ports) = (Graph::default(), Vec::new(), Vec::new());
        for (position, values) in case.inputs.iter().enumerate() {
            if case.is_batched(position) {
                sources.push(graph.input(case.shape(position)).unwrap());
                ports.push(onnx::Port::new(
                    format!("x{position}"),
                    sources[position],
                    Element::F32,
                ));
            } else {
                sources.push(graph.constant(&case.shapes[position], values).unwrap());
            }
        }
        let node = cases::build(&case.name, &mut graph, &sources).unwrap();
        if cases::ONLY_IN_TRAINING.contains(&case.name.as_str()) {
            continue;
        }
        let input = |port: &onnx::Port| c::Input {
            array: port.name.clone(),
            offset: 0,
            element: "float",
            centre: None,
        };
        let inputs: Vec<_> = ports.iter().map(input).collect();
        let output = c::Output {
            array: "y".to_owned(),
            element: "float",
            node,
        };
        let source = c::Source::new(
            &case.name.replace(' ', "_"),
            &mut graph,
            &inputs,
            &[output],
            &[],
        )
        .unwrap();
        let parts = serde_json::json!({"constants": source.constants, "body": source.body});
        std::fs::write(
            folder.join(format!("{}.json", case.name)),
            parts.to_string(),
        )
        .unwrap();

        let outputs = vec![onnx::Port::new("y", node, Element::F32)];
        let mut model = onnx::Model {
            graph,
            inputs: ports,
            outputs,
            metadata: Vec::new(),
        };
        let lowest = model.encode(None).unwrap().1;
        for opset in onnx::OPSETS {
            let encoded = model.encode(Some(opset));
            assert_eq!(
                encoded.is_ok(),
                opset >= lowest,
                "{} in opset {opset}",
                case.name
            );
            if let Ok((bytes, _)) = encoded {
                std::fs::write(folder.join(format!("{}.{opset}.onnx", case.name)), bytes).unwrap();
            }
        }
    }
}

/// `dropout(batch_norm(x W))`, ready to train.
fn stateful_pass(backend: &mut dyn Backend) -> Pass {
    let mut graph = Graph::default();
    let x = graph.input(Shape::batch_of(&[4, 2]).unwrap()).unwrap();
    let scale = graph.parameter(SlotId(3), &[4]).unwrap();
    let y = cases::build("batch_norm", &mut graph, &[x, scale, scale]).unwrap();
    let y = graph.dropout(y, 0.5, graph.shape(y)).unwrap();
    backend.write(Array::Weights, 48, &[1.0; 4]).unwrap();
    Pass::new(backend, graph, &[y], Goal::Parameters(&|slot| slot.0 == 3)).unwrap()
}

fn stateful_slots() -> Slots {
    let mut slots = Slots::default();
    for (name, values) in cases::STATE.into_iter().chain([("scale", &[1.0; 4][..])]) {
        slots.place(name, &[values.len()]);
    }
    slots
}

#[test]
fn a_pass_moves_its_state_and_every_back_end_drops_the_same() {
    let x: Vec<_> = (0..16).map(|number| number as f32).collect();
    let mut outputs = Vec::new();
    for (name, mut backend) in backends(&stateful_slots()) {
        let mut pass = stateful_pass(backend.as_mut());
        pass.forward(backend.as_mut(), 2, &[&x], None).unwrap();
        let mut state = [0.0; 33];
        backend.read(Array::Weights, 0, &mut state).unwrap();
        // The first channel holds 0, 1, 8 and 9.
        for (got, wanted) in [(state[0], 0.45), (state[16], 6.5 / 3.0), (state[32], 1.0)] {
            assert!((got - wanted).abs() < 1e-5, "{name}: {got}, not {wanted}");
        }
        outputs.push(
            pass.outputs[0]
                .values
                .iter()
                .map(|&y| y == 0.0)
                .collect::<Vec<_>>(),
        );
    }
    assert!(outputs[0].contains(&true) && outputs[0].contains(&false));
    assert!(outputs.iter().all(|dropped| *dropped == outputs[0]));
}

#[test]
fn a_second_run_allocates_nothing() {
    for case in cases() {
        let built = case.build();
        let mut backend = OwnKernels::new(Cpu::new(), &built.slots, 0);
        let stage = built
            .results()
            .into_iter()
            .zip((0..).map(Sink::Output))
            .collect();
        let program = backend.load(built.graph.clone(), vec![stage]).unwrap();
        let mut run = || {
            let input = &|position: usize| &built.inputs[position][..];
            backend
                .run(Run {
                    program,
                    stage: 0,
                    rows: ROWS,
                    input,
                    pixels: None,
                    output: &mut |_, _| {},
                })
                .unwrap();
        };
        run();
        assert_eq!(
            allocation_counter::measure(run).count_total,
            0,
            "{}",
            case.name
        );
    }
}
