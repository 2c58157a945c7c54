//! The activations of `torch.nn` that have no weights, by the name of their class.

use crate::error::{Error, Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::ops::{Activation, Binary, Unary};

/// Each class, with its numeric arguments and their defaults. `GELUTanh` is `GELU(approximate="tanh")`.
pub const ACTIVATIONS: &[(&str, &[(&str, f64)])] = &[
    ("CELU", &[("alpha", 1.0)]),
    ("ELU", &[("alpha", 1.0)]),
    ("GELU", &[]),
    ("GELUTanh", &[]),
    ("Hardshrink", &[("lambd", 0.5)]),
    ("Hardsigmoid", &[]),
    ("Hardswish", &[]),
    ("Hardtanh", &[("min_val", -1.0), ("max_val", 1.0)]),
    ("Identity", &[]),
    ("LeakyReLU", &[("negative_slope", 0.01)]),
    ("LogSigmoid", &[]),
    ("LogSoftmax", &[]),
    ("Mish", &[]),
    ("RReLU", &[]),
    ("ReLU", &[]),
    ("ReLU6", &[]),
    ("SELU", &[]),
    ("SiLU", &[]),
    ("Sigmoid", &[]),
    ("Softmax", &[]),
    ("Softmin", &[]),
    ("Softplus", &[("beta", 1.0), ("threshold", 20.0)]),
    ("Softshrink", &[("lambd", 0.5)]),
    ("Softsign", &[]),
    ("Tanh", &[]),
    ("Tanhshrink", &[]),
];

const SELU_SCALE: f32 = 1.050_701;
const SELU_ALPHA: f32 = 1.673_263_2;
/// The slope of `RReLU` below 0, outside training.
const MEAN_SLOPE: f32 = (1.0 / 8.0 + 1.0 / 3.0) / 2.0;

impl Graph {
    /// One of [`ACTIVATIONS`]. `argument` gives those that are not at their default. A softmax is along the last axis.
    pub fn activation(
        &mut self,
        class: &str,
        argument: impl Fn(&str) -> Option<f64>,
        x: NodeId,
    ) -> Result<NodeId> {
        let unknown = || Error::Unsupported(format!("there is no activation `{class}`"));
        let mut known = ACTIVATIONS.iter();
        let (_, defaults) = known.find(|(name, _)| *name == class).ok_or_else(unknown)?;
        let [first, second] = [0, 1].map(|position| match defaults.get(position) {
            Some(&(name, default)) => argument(name).unwrap_or(default) as f32,
            None => 0.0,
        });
        ensure!(
            !first.is_nan() && !second.is_nan(),
            "an argument of {class} is NaN"
        );
        let last = self.shape(x).len().saturating_sub(1);
        let kernel = match class {
            "ELU" => Activation::ELU(first),
            "GELU" => Activation::GELU,
            "GELUTanh" => Activation::GELUTanh,
            "Hardtanh" => Activation::Hardtanh(first, second),
            "LeakyReLU" => Activation::LeakyReLU(first),
            "RReLU" => Activation::LeakyReLU(MEAN_SLOPE),
            "ReLU" => Activation::ReLU,
            "ReLU6" => Activation::Hardtanh(0.0, 6.0),
            "SiLU" => Activation::SiLU,
            "Sigmoid" => Activation::Sigmoid,
            "Tanh" => Activation::Tanh,
            "Identity" => return Ok(x),
            "LogSoftmax" => return self.log_softmax(x, last),
            "Softmax" => return self.softmax(x, last),
            "Softmin" => {
                let negated = self.unary(Unary::Neg, x)?;
                return self.softmax(negated, last);
            }
            "Softplus" => return self.softplus(x, first, second),
            _ => {
                return self
                    .composite_activation(class, first, x)?
                    .ok_or_else(unknown);
            }
        };
        self.activate(kernel, x)
    }

    fn composite_activation(
        &mut self,
        class: &str,
        argument: f32,
        x: NodeId,
    ) -> Result<Option<NodeId>> {
        let y = match class {
            "CELU" => {
                let scaled = self.with_scalar(Binary::Div, x, argument)?;
                let bent = self.activate(Activation::ELU(1.0), scaled)?;
                self.scale(bent, argument)?
            }
            "Hardshrink" => {
                let bound = self.scalar(argument)?;
                let magnitude = self.unary(Unary::Abs, x)?;
                let is_kept = self.indicator(Binary::Less, bound, magnitude)?;
                self.mul(x, is_kept)?
            }
            "Hardsigmoid" => self.hardsigmoid(x)?,
            "Hardswish" => {
                let gate = self.hardsigmoid(x)?;
                self.mul(x, gate)?
            }
            "LogSigmoid" => {
                let negated = self.unary(Unary::Neg, x)?;
                let soft = self.activate(Activation::Softplus, negated)?;
                self.unary(Unary::Neg, soft)?
            }
            "Mish" => {
                let soft = self.activate(Activation::Softplus, x)?;
                let gate = self.activate(Activation::Tanh, soft)?;
                self.mul(x, gate)?
            }
            "SELU" => {
                let bent = self.activate(Activation::ELU(SELU_ALPHA), x)?;
                self.scale(bent, SELU_SCALE)?
            }
            "Softshrink" => {
                let inner = self.clamp(x, -argument, argument)?;
                self.minus(x, inner)?
            }
            "Softsign" => {
                let magnitude = self.unary(Unary::Abs, x)?;
                let denominator = self.offset(magnitude, 1.0)?;
                self.div(x, denominator)?
            }
            "Tanhshrink" => {
                let squashed = self.activate(Activation::Tanh, x)?;
                self.minus(x, squashed)?
            }
            _ => return Ok(None),
        };
        Ok(Some(y))
    }

    fn hardsigmoid(&mut self, x: NodeId) -> Result<NodeId> {
        let shifted = self.offset(x, 3.0)?;
        let bounded = self.activate(Activation::Hardtanh(0.0, 6.0), shifted)?;
        self.with_scalar(Binary::Div, bounded, 6.0)
    }

    fn softplus(&mut self, x: NodeId, beta: f32, threshold: f32) -> Result<NodeId> {
        // From here on the softplus is `x` within float32's precision.
        const LINEAR: f32 = 20.0;
        let scaled = self.scale(x, beta)?;
        let soft = self.activate(Activation::Softplus, scaled)?;
        let soft = self.with_scalar(Binary::Div, soft, beta)?;
        if threshold >= LINEAR {
            return Ok(soft);
        }
        let threshold = self.scalar(threshold)?;
        let is_linear = self.binary(Binary::Less, threshold, scaled)?;
        self.select(is_linear, x, soft)
    }
}
