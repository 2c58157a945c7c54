//! The table. `record_torch.py` has the same cases in torch, with the shapes of their inputs.

use ckpt_nn::layers::{ACTIVATIONS, Affine, Conv2d, Momentum, Renorm, Running};
use ckpt_nn::slots::SlotId;
use ckpt_nn::{Activation, Binary, DType, Graph, NodeId, Reduction, Result, Shape, Unary, Window};

/// Cases whose gradient is by design not the derivative of their value.
pub const STOP_A_GRADIENT: [&str; 2] = ["stop_gradient", "warm batch_renorm"];
/// Cases that mix the rows of the batch, and so are not exported.
pub const ONLY_IN_TRAINING: [&str; 4] = [
    "batch_norm",
    "cold batch_renorm",
    "warm batch_renorm",
    "lstm_along_batch",
];
/// The slots of a batch norm's mean, variance and count. Those of the inputs follow.
pub const STATE: [(&str, &[f32]); 3] = [
    ("mean", &[0.0; 4]),
    ("variance", &[1.0; 4]),
    ("batches", &[0.0]),
];

fn running(graph: &mut Graph) -> Result<Running> {
    Ok(Running {
        mean: graph.parameter(SlotId(0), &[4])?,
        variance: graph.parameter(SlotId(1), &[4])?,
        batches: Some(graph.parameter(SlotId(2), &[1])?),
    })
}

fn unary(name: &str) -> Option<Unary> {
    use Unary::*;
    let all = [
        Neg, Abs, Sign, Floor, Round, Square, Exp, Sin, Cos, Atan, Erf,
    ];
    all.into_iter()
        .find(|function| format!("{function:?}").to_lowercase() == name)
}

pub fn build(name: &str, graph: &mut Graph, inputs: &[NodeId]) -> Result<NodeId> {
    let [x, second, third, fourth] = [0, 1, 2, 3].map(|at| inputs[at.min(inputs.len() - 1)]);
    let affine = Affine {
        weight: Some(second),
        bias: Some(third),
    };
    if ACTIVATIONS.iter().any(|(class, _)| *class == name) {
        return graph.activation(name, |_| None, x);
    } else if let Some(function) = unary(name) {
        return graph.unary(function, x);
    }
    match name {
        "trunc" => graph.trunc(x),
        "CELU with alpha" => graph.activation("CELU", |_| Some(2.0), x),
        "Softplus with a threshold" => graph.activation(
            "Softplus",
            |name| Some(if name == "beta" { 2.0 } else { 1.0 }),
            x,
        ),
        "sqrt and log" => {
            let functions = [Unary::Abs, Unary::Sqrt, Unary::Log];
            functions
                .into_iter()
                .try_fold(x, |x, function| graph.unary(function, x))
        }
        "clamp" => graph.clamp(x, -0.5, 1.0),
        "add" => graph.plus(x, second),
        "sub" => graph.minus(x, second),
        "mul" => graph.mul(x, second),
        "div" => graph.div(x, second),
        "pow" => {
            let base = graph.unary(Unary::Abs, x)?;
            graph.binary(Binary::Pow, base, second)
        }
        "max" => graph.binary(Binary::Max, x, second),
        "min" => graph.binary(Binary::Min, x, second),
        "select" => {
            let (is_less, square) = (graph.binary(Binary::Less, x, second)?, graph.mul(x, x)?);
            graph.select(is_less, square, second)
        }
        "equal" => {
            let (floor, zero) = (graph.unary(Unary::Floor, x)?, graph.scalar(0.0)?);
            let is_zero = graph.indicator(Binary::Equal, floor, zero)?;
            graph.mul(x, is_zero)
        }
        "stop_gradient" => {
            let stopped = graph.stop_gradient(x)?;
            graph.mul(x, stopped)
        }
        "permute" => {
            let permuted = graph.permute(x, &[0, 2, 3, 1])?;
            let reshaped = graph.reshape(permuted, &[1, 6, 4])?;
            graph.transpose(reshaped)
        }
        "expand" => {
            let expanded = graph.expand(x, Shape::batch_of(&[4, 2])?)?;
            let weight = graph.reshape(second, &[1, 4, 2])?;
            graph.concat(&[expanded, weight], 2)
        }
        "slices" => {
            let [a, b, c] = [1..3, 2..4, 6..8].map(|range| graph.slice(x, 1, range));
            let product = graph.mul(a?, b?)?;
            graph.plus(product, c?)
        }
        "pad" => graph.pad(x, 1, [1, 2], 0.5),
        "gather" => {
            let indices = graph.indices([3, 0, 3])?;
            graph.gather(x, 1, indices)
        }
        "embedding" => {
            let indices = graph.unary(Unary::Abs, x)?;
            graph.gather(second, 0, indices)
        }
        "one_hot" => {
            let magnitude = graph.unary(Unary::Abs, x)?;
            let indices = graph.unary(Unary::Floor, magnitude)?;
            let vectors = graph.one_hot(indices, &[9, 9])?;
            graph.mul(vectors, second)
        }
        "sum" => graph.sum(x, [1, 3]),
        "amax" => graph.reduce(Reduction::Max, x, [1]),
        "max_along" => graph.max_along(x, 1),
        "argmax" => {
            let best = graph.argmax(x)?;
            let best = graph.cast(best, DType::Float)?;
            graph.mul(x, best)
        }
        "softmax across" => graph.softmax(x, 1),
        "linear" | "narrow linear" => graph.linear(x, second, Some(third)),
        "shared linear" => {
            let hidden = graph.linear(x, second, None)?;
            let hidden = graph.activate(Activation::Tanh, hidden)?;
            let change = graph.linear(hidden, second, None)?;
            graph.plus(x, change)
        }
        "matmul" => graph.matmul(x, second),
        "attention" => graph.attention([x, second, third], Some(fourth), 0.0),
        "conv2d" => {
            let layer = Conv2d {
                stride: [2; 2],
                dilation: [1; 2],
                padding: [[0; 2]; 2],
                groups: 1,
            };
            let planes = graph.conv2d(x, second, Some(third), layer)?;
            graph.activate(Activation::ReLU, planes)
        }
        "grouped conv2d" => {
            let layer = Conv2d {
                stride: [1, 2],
                dilation: [2; 2],
                padding: [[1; 2]; 2],
                groups: 2,
            };
            graph.conv2d(x, second, Some(third), layer)
        }
        "max_pool2d" => {
            let window = Window {
                kernel: [3; 2],
                stride: [2; 2],
                dilation: [1, 2],
            };
            graph.max_pool2d(x, window, [[1; 2]; 2])
        }
        "average pooling" => graph.average_along(x, 2, &[(0..3, 3), (2..5, 3)]),
        "layer_norm" => graph.layer_norm(x, 1, 1e-5, affine),
        "group_norm" => graph.group_norm(x, 1, 2, 1e-5, affine),
        "batch_norm" => {
            let state = (running(graph)?, Momentum::Share(0.1));
            graph.batch_norm(x, 1, state, 1e-5, affine)
        }
        "cold batch_renorm" | "warm batch_renorm" => {
            let warmup_steps = if name.starts_with("warm") { -1.0 } else { 1e6 };
            let layer = Renorm {
                epsilon: 0.001,
                momentum: 0.0,
                warmup_steps,
            };
            let running = running(graph)?;
            graph.batch_renorm(x, running, layer, affine)
        }
        "lstm_step" => {
            let states = graph.lstm_step(x, fourth, [second, third])?;
            graph.concat(&states, 1)
        }
        "gru_step" => graph.gru_step(x, third, Some(fourth), second),
        // Its inputs have no gradient, so they follow those of the case.
        "lstm_along_batch" => {
            let initial = graph.input(Shape::batch_of(&[10])?)?;
            let starts = graph.input(Shape::batch_of(&[])?)?;
            graph.lstm_along_batch(x, second, initial, starts)
        }
        _ => panic!("`{name}` is only in record_torch.py"),
    }
}
