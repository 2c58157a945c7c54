//! The functions of single numbers, as C expressions in `x`, or in `a` and `b`.

use super::float;
use crate::ops::{Activation, Binary, Unary};
use crate::shape::DType;

/// NaN stays NaN, which `fminf` would not do.
fn clamp(low: f32, high: f32) -> String {
    let [low, high] = [low, high].map(float);
    format!("x < {low} ? {low} : x > {high} ? {high} : x")
}

pub(super) fn unary(function: Unary) -> String {
    let expression = match function {
        Unary::Neg => "-x",
        Unary::Abs => "fabsf(x)",
        Unary::Sign => "x < 0.0f ? -1.0f : x > 0.0f ? 1.0f : x",
        Unary::Floor => "floorf(x)",
        Unary::Round => "rintf(x)",
        Unary::Square => "x * x",
        Unary::Sqrt => "sqrtf(x)",
        Unary::Exp => "expf(x)",
        Unary::Log => "logf(x)",
        Unary::Sin => "sinf(x)",
        Unary::Cos => "cosf(x)",
        Unary::Atan => "atanf(x)",
        Unary::Erf => "erff(x)",
        Unary::Clamp(low, high) => return clamp(low, high),
    };
    expression.to_owned()
}

pub(super) fn activation(function: Activation) -> String {
    match function {
        Activation::ReLU => "x < 0.0f ? 0.0f : x".to_owned(),
        Activation::LeakyReLU(slope) => format!("x < 0.0f ? {} * x : x", float(slope)),
        Activation::ELU(alpha) => format!("x < 0.0f ? {} * expm1f(x) : x", float(alpha)),
        Activation::Hardtanh(low, high) => clamp(low, high),
        // Within 2e-7 of tanhf, in a third of its time.
        Activation::Tanh => "1.0f - 2.0f / (expf(2.0f * x) + 1.0f)".to_owned(),
        Activation::Sigmoid => "1.0f / (1.0f + expf(-x))".to_owned(),
        Activation::GELU => "0.5f * x * (1.0f + erff(0.70710678f * x))".to_owned(),
        Activation::GELUTanh => format!(
            "0.5f * x * (1.0f + tanhf({} * (x + {} * x * x * x)))",
            float(Activation::GELU_SCALE),
            float(Activation::GELU_CUBIC)
        ),
        Activation::SiLU => "x / (1.0f + expf(-x))".to_owned(),
        Activation::Softplus => "x > 20.0f ? x : log1pf(expf(x))".to_owned(),
    }
}

pub(super) fn cast(dtype: DType) -> &'static str {
    match dtype {
        DType::Float => "x",
        DType::Bool => "fabsf(x) <= 0.0f ? 0.0f : 1.0f",
        DType::Index => "truncf(x)",
    }
}

/// None uses `==`, of which some compilers warn.
pub(super) fn binary(function: Binary) -> &'static str {
    match function {
        Binary::Add => "a + b",
        Binary::Sub => "a - b",
        Binary::Mul => "a * b",
        Binary::Div => "a / b",
        Binary::Pow => "powf(a, b)",
        Binary::Max => "a < b || isnan(b) ? b : a",
        Binary::Min => "a > b || isnan(b) ? b : a",
        Binary::Less => "a < b ? 1.0f : 0.0f",
        Binary::Equal => "a <= b && a >= b ? 1.0f : 0.0f",
    }
}
