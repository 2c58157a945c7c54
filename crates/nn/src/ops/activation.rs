//! The activations that have a kernel, and their gradient.

use super::{Activation, At, Operation, View, fill, floats};
use crate::error::{Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{Shape, Type};

/// `dy f'(x)`, from `dy` and from the input or the output, as [`Activation::needs_input`] says.
#[derive(Clone, Debug, PartialEq)]
pub struct ActivationGradient(pub Activation);

impl Operation for Activation {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [x] = floats(inputs)?;
        Ok(Type::float(x))
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let saved = if self.needs_input() {
            at.x()
        } else {
            at.output
        };
        let gradient = ActivationGradient(*self);
        graph.elementwise(gradient, &[dy, saved]).map(Some)
    }

    fn jvp(&self, graph: &mut Graph, at: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        self.gradient(graph, at, tangent)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        fill(shape, y, |index| {
            value(*self, inputs[0].at(&index).into()) as f32
        })
    }
}

impl Operation for ActivationGradient {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [dy, saved] = floats(inputs)?;
        ensure!(dy == saved, "the gradient {dy} does not fit {saved}");
        Ok(Type::float(dy))
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        fill(shape, y, |index| {
            inputs[0].at(&index) * derivative(self.0, inputs[1].at(&index).into()) as f32
        })
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn value(function: Activation, x: f64) -> f64 {
    match function {
        Activation::ReLU if x <= 0.0 => 0.0,
        Activation::LeakyReLU(slope) if x <= 0.0 => f64::from(slope) * x,
        Activation::ELU(alpha) if x <= 0.0 => f64::from(alpha) * x.exp_m1(),
        Activation::ReLU | Activation::LeakyReLU(_) | Activation::ELU(_) => x,
        Activation::Hardtanh(low, high) => x.max(low.into()).min(high.into()),
        Activation::Tanh => x.tanh(),
        Activation::Sigmoid => sigmoid(x),
        Activation::GELU => 0.5 * x * (1.0 + libm::erf(x / 2f64.sqrt())),
        Activation::GELUTanh => {
            let cubic = x + f64::from(Activation::GELU_CUBIC) * x.powi(3);
            0.5 * x * (1.0 + (f64::from(Activation::GELU_SCALE) * cubic).tanh())
        }
        Activation::SiLU => x * sigmoid(x),
        Activation::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
    }
}

fn derivative(function: Activation, saved: f64) -> f64 {
    const STEP: f64 = 1e-6;
    match function {
        Activation::ReLU => f64::from(saved > 0.0),
        Activation::Tanh => 1.0 - saved * saved,
        Activation::Sigmoid => saved * (1.0 - saved),
        Activation::Hardtanh(low, high) => f64::from(saved > low.into() && saved < high.into()),
        // The difference to the left, since torch takes that side at a corner.
        _ => (value(function, saved) - value(function, saved - STEP)) / STEP,
    }
}

impl Graph {
    pub fn activate(&mut self, function: Activation, x: NodeId) -> Result<NodeId> {
        self.elementwise(function, &[x])
    }
}
