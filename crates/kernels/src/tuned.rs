//! The activations of `torch.nn` with other arguments than their defaults.

/// An activation and its arguments, under torch's names.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "torch documents each argument")]
pub enum Tuned {
    LeakyReLU {
        negative_slope: f32,
    },
    ELU {
        alpha: f32,
    },
    CELU {
        alpha: f32,
    },
    Hardtanh {
        min_val: f32,
        max_val: f32,
    },
    Softplus {
        beta: f32,
        threshold: f32,
    },
    Softshrink {
        lambd: f32,
    },
    Hardshrink {
        lambd: f32,
    },
    /// `GELU(approximate="tanh")`
    GELUTanh,
}

impl Tuned {
    /// `sqrt(2 / pi)`. The tanh form of GELU is `x (1 + tanh(SCALE (x + CUBIC x^3))) / 2`.
    pub const GELU_SCALE: f32 = 0.797_884_6;
    /// See [`GELU_SCALE`](Self::GELU_SCALE).
    pub const GELU_CUBIC: f32 = 0.044_715;

    /// The name of its class, and its numeric arguments.
    pub fn described(self) -> (&'static str, Vec<(&'static str, f32)>) {
        match self {
            Self::LeakyReLU { negative_slope } => {
                ("LeakyReLU", vec![("negative_slope", negative_slope)])
            }
            Self::ELU { alpha } => ("ELU", vec![("alpha", alpha)]),
            Self::CELU { alpha } => ("CELU", vec![("alpha", alpha)]),
            Self::Hardtanh { min_val, max_val } => {
                ("Hardtanh", vec![("min_val", min_val), ("max_val", max_val)])
            }
            Self::Softplus { beta, threshold } => {
                ("Softplus", vec![("beta", beta), ("threshold", threshold)])
            }
            Self::Softshrink { lambd } => ("Softshrink", vec![("lambd", lambd)]),
            Self::Hardshrink { lambd } => ("Hardshrink", vec![("lambd", lambd)]),
            Self::GELUTanh => ("GELUTanh", Vec::new()),
        }
    }

    /// `f(x)`. NaN stays NaN.
    #[inline(always)]
    pub(crate) fn value(self, x: f32) -> f32 {
        match self {
            Self::LeakyReLU { negative_slope } if x <= 0.0 => negative_slope * x,
            Self::ELU { alpha } if x <= 0.0 => alpha * x.exp_m1(),
            Self::CELU { alpha } if x <= 0.0 => alpha * (x / alpha).exp_m1(),
            Self::Hardtanh { min_val, .. } if x < min_val => min_val,
            Self::Hardtanh { max_val, .. } if x > max_val => max_val,
            Self::Softplus { beta, threshold } if beta * x <= threshold => {
                (beta * x).exp().ln_1p() / beta
            }
            Self::Softshrink { lambd } | Self::Hardshrink { lambd } if x.abs() <= lambd => 0.0,
            Self::Softshrink { lambd } => x - lambd.copysign(x),
            Self::GELUTanh => 0.5 * x * (1.0 + gelu_tanh(x)),
            Self::LeakyReLU { .. }
            | Self::ELU { .. }
            | Self::CELU { .. }
            | Self::Hardtanh { .. }
            | Self::Softplus { .. }
            | Self::Hardshrink { .. } => x,
        }
    }

    /// `f'(x)`. At a corner it is the derivative that torch takes.
    #[inline(always)]
    pub(crate) fn derivative(self, x: f32) -> f32 {
        match self {
            Self::LeakyReLU { negative_slope } if x <= 0.0 => negative_slope,
            Self::ELU { alpha } if x <= 0.0 => alpha * x.exp(),
            Self::CELU { alpha } if x <= 0.0 => (x / alpha).exp(),
            Self::Hardtanh { min_val, max_val } => f32::from(min_val < x && x < max_val),
            Self::Softplus { beta, threshold } if beta * x <= threshold => {
                1.0 / (1.0 + (-beta * x).exp())
            }
            Self::Softshrink { lambd } | Self::Hardshrink { lambd } => f32::from(x.abs() > lambd),
            Self::GELUTanh => {
                let tanh = gelu_tanh(x);
                let inner_derivative = Self::GELU_SCALE * (1.0 + 3.0 * Self::GELU_CUBIC * x * x);
                0.5 * (1.0 + tanh) + 0.5 * x * (1.0 - tanh * tanh) * inner_derivative
            }
            Self::LeakyReLU { .. }
            | Self::ELU { .. }
            | Self::CELU { .. }
            | Self::Softplus { .. } => 1.0,
        }
    }
}

fn gelu_tanh(x: f32) -> f32 {
    (Tuned::GELU_SCALE * (x + Tuned::GELU_CUBIC * x * x * x)).tanh()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_derivative_matches_finite_differences() {
        for function in [
            Tuned::LeakyReLU {
                negative_slope: 0.2,
            },
            Tuned::ELU { alpha: 0.5 },
            Tuned::CELU { alpha: 2.0 },
            Tuned::Hardtanh {
                min_val: -0.5,
                max_val: 2.0,
            },
            Tuned::Softplus {
                beta: 3.0,
                threshold: 4.0,
            },
            Tuned::Softshrink { lambd: 0.25 },
            Tuned::Hardshrink { lambd: 1.0 },
            Tuned::GELUTanh,
        ] {
            for x in [-2.3, -0.7, -0.1, 0.1, 0.7, 2.3] {
                let estimate = (function.value(x + 0.01) - function.value(x - 0.01)) / 0.02;
                assert!(
                    (function.derivative(x) - estimate).abs() < 1e-3,
                    "{function:?} at {x}"
                );
            }
            assert!(function.value(f32::NAN).is_nan());
        }
    }
}
