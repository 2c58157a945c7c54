//! torch's activations, with their default settings and as at inference.

pub(super) type Activation = fn(&mut [f32]);

macro_rules! each {
    (|$x:ident| $value:expr) => {
        |values| {
            values.iter_mut().for_each(|slot| {
                let $x = *slot;
                *slot = $value;
            })
        }
    };
}

pub(super) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

/// Within 2e-7 of the real one, at a third of the time that the C library takes.
pub(super) fn tanh(x: f32) -> f32 {
    1.0 - 2.0 / ((2.0 * x).exp() + 1.0)
}

fn softplus(x: f32) -> f32 {
    if x > 20.0 { x } else { x.exp().ln_1p() }
}

fn elu(x: f32, alpha: f32) -> f32 {
    if x > 0.0 { x } else { alpha * x.exp_m1() }
}

fn log_softmax(values: &mut [f32]) {
    let most = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let log_sum = values.iter().map(|value| (value - most).exp()).sum::<f32>().ln();
    values.iter_mut().for_each(|value| *value = *value - most - log_sum);
}

fn softmax(values: &mut [f32]) {
    log_softmax(values);
    values.iter_mut().for_each(|value| *value = value.exp());
}

pub(super) fn named(class: &str) -> Option<Activation> {
    Some(match class {
        "Identity" => |_| {},
        "Tanh" => each!(|x| tanh(x)),
        "ReLU" => each!(|x| if x < 0.0 { 0.0 } else { x }),
        "ReLU6" => each!(|x| x.clamp(0.0, 6.0)),
        "LeakyReLU" => each!(|x| if x < 0.0 { 0.01 * x } else { x }),
        "RReLU" => each!(|x| if x < 0.0 { (1.0 / 8.0 + 1.0 / 3.0) / 2.0 * x } else { x }),
        "ELU" | "CELU" => each!(|x| elu(x, 1.0)),
        "SELU" => each!(|x| 1.050_701 * elu(x, 1.673_263_2)),
        "GELU" => each!(|x| 0.5 * x * (1.0 + libm::erff(x * std::f32::consts::FRAC_1_SQRT_2))),
        "SiLU" => each!(|x| x * sigmoid(x)),
        "Mish" => each!(|x| x * softplus(x).tanh()),
        "Sigmoid" => each!(|x| sigmoid(x)),
        "LogSigmoid" => each!(|x| -softplus(-x)),
        "Softplus" => each!(|x| softplus(x)),
        "Softsign" => each!(|x| x / (1.0 + x.abs())),
        "Softshrink" => each!(|x| x - x.clamp(-0.5, 0.5)),
        "Hardshrink" => each!(|x| if x.abs() <= 0.5 { 0.0 } else { x }),
        "Hardsigmoid" => each!(|x| (x + 3.0).clamp(0.0, 6.0) / 6.0),
        "Hardswish" => each!(|x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0),
        "Hardtanh" => each!(|x| x.clamp(-1.0, 1.0)),
        "Tanhshrink" => each!(|x| x - x.tanh()),
        "Softmax" => softmax,
        "LogSoftmax" => log_softmax,
        "Softmin" => |values| {
            values.iter_mut().for_each(|value| *value = -*value);
            softmax(values);
        },
        _ => return None,
    })
}
