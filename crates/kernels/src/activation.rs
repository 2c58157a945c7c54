//! The activations of `torch.nn` that have no weights.

use std::f32::consts::FRAC_1_SQRT_2;

use fearless_simd::{dispatch, prelude::*};

use crate::{Cpu, Tuned, lanes};

macro_rules! activations {
    ($($class:ident)*) => {
        /// Each has the name of its class in torch, and its default arguments.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Activation {
            $(#[doc = concat!("`torch.nn.", stringify!($class), "`")] $class,)*
            /// One with other arguments.
            Tuned(Tuned),
        }

        impl Activation {
            /// Every one with its default arguments.
            pub const ALL: &[Self] = &[$(Self::$class),*];

            /// The name of its class.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$class => stringify!($class),)*
                    Self::Tuned(function) => function.described().0,
                }
            }
        }
    };
}

activations! {
    CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid LogSoftmax
    Mish RReLU ReLU ReLU6 SELU SiLU Sigmoid Softmax Softmin Softplus Softshrink Softsign Tanh Tanhshrink
}

impl Activation {
    /// The slope of `LeakyReLU` below 0.
    pub const LEAK: f32 = 0.01;
    /// The slope of `RReLU` below 0, outside training.
    pub const MEAN_LEAK: f32 = (1.0 / 8.0 + 1.0 / 3.0) / 2.0;
    /// `SELU` is this times an `ELU` with [`SELU_ALPHA`](Self::SELU_ALPHA).
    pub const SELU_SCALE: f32 = 1.050_701;
    /// See [`SELU_SCALE`](Self::SELU_SCALE).
    pub const SELU_ALPHA: f32 = 1.673_263_2;

    /// The one with this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|activation| activation.name() == name)
    }

    fn is_of_rows(self) -> bool {
        matches!(self, Self::Softmax | Self::Softmin | Self::LogSoftmax)
    }

    /// Whether [`backward`](Self::backward) reads `x`. If not, `y` may take its place.
    pub fn needs_input(self) -> bool {
        !self.is_of_rows()
            && !matches!(
                self,
                Self::Identity | Self::Tanh | Self::ReLU | Self::Sigmoid
            )
    }

    /// Replaces `x` by `y = f(x)`, for rows of `width`.
    pub fn forward(self, cpu: &Cpu, values: &mut [f32], width: usize) {
        if !self.is_of_rows() {
            return dispatch!(cpu.level, simd => self.forward_each(simd, values));
        }
        let sign = if self == Self::Softmin { -1.0 } else { 1.0 };
        for row in values.chunks_mut(width.max(1)) {
            let most = row
                .iter()
                .map(|x| sign * x)
                .fold(f32::NEG_INFINITY, f32::max);
            let log_sum = row
                .iter()
                .map(|x| (sign * x - most).exp())
                .sum::<f32>()
                .ln();
            for value in row {
                let log_share = sign * *value - most - log_sum;
                *value = if self == Self::LogSoftmax {
                    log_share
                } else {
                    log_share.exp()
                };
            }
        }
    }

    #[inline(always)]
    fn forward_each<S: Simd>(self, simd: S, values: &mut [f32]) {
        let zero = S::f32s::splat(simd, 0.0);
        match self {
            Self::Tanh => lanes::map(
                simd,
                values,
                #[inline(always)]
                |x| lanes::tanh(simd, x),
            ),
            Self::Sigmoid => lanes::map(
                simd,
                values,
                #[inline(always)]
                |x| lanes::sigmoid(simd, x),
            ),
            Self::SiLU => lanes::map(
                simd,
                values,
                #[inline(always)]
                |x| x * lanes::sigmoid(simd, x),
            ),
            Self::ELU | Self::CELU => lanes::map(
                simd,
                values,
                #[inline(always)]
                |x| x.simd_gt(0.0).select(x, lanes::exp_m1(simd, x)),
            ),
            Self::ReLU => lanes::map(
                simd,
                values,
                #[inline(always)]
                |x| x.simd_le(0.0).select(zero, x),
            ),
            // As a constant this is vectorised by the compiler.
            Self::LeakyReLU => Self::LeakyReLU.forward_plainly(values),
            other => other.forward_plainly(values),
        }
    }

    /// One number at a time. It is not for the three that work on rows.
    #[inline(always)]
    fn forward_plainly(self, values: &mut [f32]) {
        for value in values {
            *value = self.value(*value);
        }
    }

    #[inline(always)]
    fn value(self, x: f32) -> f32 {
        match self {
            Self::Identity | Self::Softmax | Self::Softmin | Self::LogSoftmax => x,
            Self::Tuned(function) => function.value(x),
            Self::Tanh => x.tanh(),
            Self::ReLU => below_zero(x, 0.0, x),
            Self::ReLU6 => x.clamp(0.0, 6.0),
            Self::LeakyReLU => below_zero(x, Self::LEAK * x, x),
            Self::RReLU => below_zero(x, Self::MEAN_LEAK * x, x),
            Self::ELU | Self::CELU => below_zero(x, x.exp_m1(), x),
            Self::SELU => Self::SELU_SCALE * below_zero(x, Self::SELU_ALPHA * x.exp_m1(), x),
            Self::GELU => x * normal_share(x),
            Self::SiLU => x * sigmoid(x),
            Self::Mish => x * softplus(x).tanh(),
            Self::Sigmoid => sigmoid(x),
            Self::LogSigmoid => -softplus(-x),
            Self::Softplus => softplus(x),
            Self::Softsign => x / (1.0 + x.abs()),
            Self::Softshrink => x - x.clamp(-0.5, 0.5),
            Self::Hardshrink => x * f32::from(x.abs() > 0.5),
            Self::Hardsigmoid => (x + 3.0).clamp(0.0, 6.0) / 6.0,
            Self::Hardswish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
            Self::Hardtanh => x.clamp(-1.0, 1.0),
            Self::Tanhshrink => x - x.tanh(),
        }
    }

    /// Replaces `dy` by `dx = dy f'(x)`, where `y = f(x)`.
    pub fn backward(self, cpu: &Cpu, [x, y]: [&[f32]; 2], width: usize, grads: &mut [f32]) {
        if !self.is_of_rows() {
            return dispatch!(cpu.level, _simd => match self {
                Self::Tanh => Self::Tanh.backward_each(x, y, grads),
                Self::ReLU => Self::ReLU.backward_each(x, y, grads),
                Self::LeakyReLU => Self::LeakyReLU.backward_each(x, y, grads),
                Self::ELU => Self::ELU.backward_each(x, y, grads),
                other => other.backward_each(x, y, grads),
            });
        }
        let width = width.max(1);
        for (y, grads) in y.chunks(width).zip(grads.chunks_mut(width)) {
            let total: f32 = grads.iter().sum();
            let weighted: f32 = y.iter().zip(&*grads).map(|(y, dy)| y * dy).sum();
            for (y, grad) in y.iter().zip(grads) {
                *grad = match self {
                    Self::LogSoftmax => *grad - y.exp() * total,
                    Self::Softmin => y * (weighted - *grad),
                    _ => y * (*grad - weighted),
                };
            }
        }
    }

    /// Replaces a move of `x` by the move of `y`. That is [`backward`](Self::backward) again, but
    /// for `LogSoftmax`, whose Jacobian is not symmetric.
    pub fn jvp(self, cpu: &Cpu, [x, y]: [&[f32]; 2], width: usize, moves: &mut [f32]) {
        if self != Self::LogSoftmax {
            return self.backward(cpu, [x, y], width, moves);
        }
        let width = width.max(1);
        for (y, moves) in y.chunks(width).zip(moves.chunks_mut(width)) {
            let mean: f32 = y.iter().zip(&*moves).map(|(y, dx)| y.exp() * dx).sum();
            for value in moves {
                *value -= mean;
            }
        }
    }

    #[inline(always)]
    fn backward_each(self, x: &[f32], y: &[f32], grads: &mut [f32]) {
        for ((&x, &y), grad) in x.iter().zip(y).zip(grads) {
            *grad *= self.derivative(x, y);
        }
    }

    /// At a corner it is the subgradient that torch takes.
    #[inline(always)]
    fn derivative(self, x: f32, y: f32) -> f32 {
        match self {
            Self::Identity | Self::Softmax | Self::Softmin | Self::LogSoftmax => 1.0,
            Self::Tuned(function) => function.derivative(x),
            Self::Tanh => 1.0 - y * y,
            Self::ReLU => below_zero(y, 0.0, 1.0),
            Self::ReLU6 => f32::from(x > 0.0 && x < 6.0),
            Self::LeakyReLU => below_zero(x, Self::LEAK, 1.0),
            Self::RReLU => below_zero(x, Self::MEAN_LEAK, 1.0),
            Self::ELU | Self::CELU => below_zero(x, y + 1.0, 1.0),
            Self::SELU => below_zero(x, y + Self::SELU_SCALE * Self::SELU_ALPHA, Self::SELU_SCALE),
            Self::GELU => normal_share(x) + x * (-0.5 * x * x).exp() / std::f32::consts::TAU.sqrt(),
            Self::SiLU => y + sigmoid(x) * (1.0 - y),
            Self::Mish => softplus(x).tanh() + x * sigmoid(x) * (1.0 - softplus(x).tanh().powi(2)),
            Self::Sigmoid => y * (1.0 - y),
            Self::LogSigmoid => sigmoid(-x),
            Self::Softplus => sigmoid(x),
            Self::Softsign => (1.0 + x.abs()).powi(-2),
            Self::Softshrink | Self::Hardshrink => f32::from(x.abs() > 0.5),
            Self::Hardsigmoid => f32::from(x.abs() < 3.0) / 6.0,
            Self::Hardswish if x.abs() < 3.0 => x / 3.0 + 0.5,
            Self::Hardswish => f32::from(x > 0.0),
            Self::Hardtanh => f32::from(x.abs() < 1.0),
            Self::Tanhshrink => x.tanh().powi(2),
        }
    }
}

/// `below` up to 0 itself. NaN takes `above`, and so stays NaN.
#[inline(always)]
fn below_zero(x: f32, below: f32, above: f32) -> f32 {
    if x <= 0.0 { below } else { above }
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

fn softplus(x: f32) -> f32 {
    if x > 20.0 { x } else { x.exp().ln_1p() }
}

/// The share of a standard normal distribution that lies below `x`.
fn normal_share(x: f32) -> f32 {
    0.5 * (1.0 + libm::erff(x * FRAC_1_SQRT_2))
}
