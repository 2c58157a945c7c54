//! The activations that have a kernel. The graph builds torch's others from these.

use std::f32::consts::FRAC_1_SQRT_2;

use fearless_simd::{dispatch, prelude::*};

use crate::Cpu;
use crate::cpu::PASS_COST;
use crate::lanes::{self, below_zero};

/// Each has the name of its class in `torch.nn`. NaN stays NaN in all of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    ReLU,
    /// With its slope below 0.
    LeakyReLU(f32),
    /// With its `alpha`.
    ELU(f32),
    /// With its lowest and its highest value.
    Hardtanh(f32, f32),
    Tanh,
    Sigmoid,
    GELU,
    /// `GELU(approximate="tanh")`, which is `x (1 + tanh(SCALE (x + CUBIC x³))) / 2`.
    GELUTanh,
    SiLU,
    /// `ln(1 + eˣ)`
    Softplus,
}

/// `1 / sqrt(2 pi)`
const NORMAL_PEAK: f32 = 0.398_942_3;

/// Calls `$apply` with a closure that is inlined, so that it gets the caller's instruction set.
macro_rules! inlined {
    ($apply:path, $($argument:expr),*; |$($name:ident),*| $body:expr) => {
        $apply($($argument),*, #[inline(always)] |$($name),*| $body)
    };
}

impl Activation {
    /// `sqrt(2 / pi)`
    pub const GELU_SCALE: f32 = 0.797_884_6;
    pub const GELU_CUBIC: f32 = 0.044_715;

    /// Whether [`backward`](Self::backward) reads the input. If not, it reads the output.
    pub fn needs_input(self) -> bool {
        !matches!(self, Self::ReLU | Self::Tanh | Self::Sigmoid)
    }

    /// Replaces `x` by `y = f(x)`.
    pub fn forward(self, cpu: &Cpu, values: &mut [f32]) {
        if let Some(len) = cpu.part_len(values.len(), PASS_COST) {
            return cpu.each(values.chunks_mut(len), |cpu, values| {
                self.forward(cpu, values)
            });
        }
        dispatch!(cpu.level, simd => self.forward_with(simd, values));
    }

    #[inline(always)]
    pub(crate) fn forward_with<S: Simd>(self, simd: S, values: &mut [f32]) {
        let zero = S::f32s::splat(simd, 0.0);
        macro_rules! each {
            (|$x:ident| $body:expr) => { inlined!(lanes::map, simd, values; |$x| $body) };
        }
        match self {
            Self::ReLU => each!(|x| below_zero::<S>(x, zero, x)),
            Self::LeakyReLU(slope) => each!(|x| below_zero::<S>(x, x * slope, x)),
            Self::ELU(alpha) => each!(|x| below_zero::<S>(x, lanes::exp_m1(simd, x) * alpha, x)),
            Self::Hardtanh(low, high) => each!(|x| lanes::within(simd, x, low, high)),
            Self::Tanh => each!(|x| lanes::tanh(simd, x)),
            Self::Sigmoid => each!(|x| lanes::sigmoid(simd, x)),
            Self::GELU => each!(|x| x * normal_cdf(simd, x)),
            Self::GELUTanh => each!(|x| x * (gelu_tanh(simd, x) + 1.0) * 0.5),
            Self::SiLU => each!(|x| x * lanes::sigmoid(simd, x)),
            Self::Softplus => {
                for x in values {
                    *x = if *x > 20.0 { *x } else { x.exp().ln_1p() };
                }
            }
        }
    }

    /// Replaces `dy` by `dx = dy f'(x)`. `saved` is `x` or `y`, as [`needs_input`](Self::needs_input) says.
    pub fn backward(self, cpu: &Cpu, saved: &[f32], grads: &mut [f32]) {
        if let Some(len) = cpu.part_len(grads.len(), PASS_COST) {
            return cpu.each(
                saved.chunks(len).zip(grads.chunks_mut(len)),
                |cpu, (saved, grads)| self.backward(cpu, saved, grads),
            );
        }
        dispatch!(cpu.level, simd => self.backward_with(simd, saved, grads));
    }

    /// At a corner it takes the subgradient that torch takes.
    #[inline(always)]
    fn backward_with<S: Simd>(self, simd: S, saved: &[f32], grads: &mut [f32]) {
        let zero = S::f32s::splat(simd, 0.0);
        let one = S::f32s::splat(simd, 1.0);
        macro_rules! each {
            (|$dy:ident, $saved:ident| $body:expr) => {
                inlined!(lanes::zip, simd, grads, saved; |$dy, $saved| $body)
            };
        }
        match self {
            Self::ReLU => each!(|dy, y| below_zero::<S>(y, zero, dy)),
            Self::LeakyReLU(slope) => each!(|dy, x| below_zero::<S>(x, dy * slope, dy)),
            Self::ELU(alpha) => {
                each!(|dy, x| below_zero::<S>(x, dy * lanes::exp(simd, x) * alpha, dy))
            }
            Self::Hardtanh(low, high) => {
                each!(|dy, x| (x.simd_gt(low) & x.simd_lt(high)).select(dy, zero))
            }
            Self::Tanh => each!(|dy, y| dy * (one - y * y)),
            Self::Sigmoid => each!(|dy, y| dy * y * (one - y)),
            Self::GELU => each!(|dy, x| {
                let density = lanes::exp(simd, x * x * -0.5) * NORMAL_PEAK;
                dy * x.mul_add(density, normal_cdf(simd, x))
            }),
            Self::GELUTanh => each!(|dy, x| {
                let tanh = gelu_tanh(simd, x);
                let inner = (x * x * (3.0 * Self::GELU_CUBIC) + 1.0) * Self::GELU_SCALE;
                dy * (tanh + 1.0 + x * (one - tanh * tanh) * inner) * 0.5
            }),
            Self::SiLU => each!(|dy, x| {
                let gate = lanes::sigmoid(simd, x);
                dy * gate * x.mul_add(one - gate, one)
            }),
            Self::Softplus => each!(|dy, x| dy * lanes::sigmoid(simd, x)),
        }
    }
}

#[inline(always)]
fn gelu_tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let inner = x * (x * x * Activation::GELU_CUBIC + 1.0) * Activation::GELU_SCALE;
    lanes::tanh(simd, inner)
}

/// The standard normal distribution function, from formula 7.1.26 of Abramowitz and Stegun. Its
/// error is below 3e-7.
#[inline(always)]
fn normal_cdf<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let one = S::f32s::splat(simd, 1.0);
    let z = x.abs() * FRAC_1_SQRT_2;
    let t = one / z.mul_add(0.327_591_1, one);
    let mut series = t.mul_add(1.061_405_4, -1.453_152_1);
    for coefficient in [1.421_413_8, -0.284_496_72, 0.254_829_6] {
        series = series.mul_add(t, coefficient);
    }
    let tail = series * t * lanes::exp(simd, -(z * z)) * 0.5;
    below_zero::<S>(x, tail, one - tail)
}
