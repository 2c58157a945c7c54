//! From `activation_fn` to its kernel.

use ckpt_kernels::{Activation, Tuned};

use crate::model::{ClassName, Map, Value};

/// `None` for a class of the user's, and for `PReLU`, which has a weight.
pub(super) fn kernel(class: &ClassName, arguments: &Map<Value>) -> Option<Activation> {
    let plain = Activation::named(class.name()).filter(|_| !class.is_users())?;
    if arguments
        .names()
        .all(|name| matches!(name, "inplace" | "dim"))
    {
        return Some(plain);
    }
    let number = |name, default| {
        arguments
            .get(name)
            .and_then(Value::as_f64)
            .unwrap_or(default) as f32
    };
    let is_approximate = arguments.get("approximate").and_then(Value::as_str) == Some("tanh");
    Some(Activation::Tuned(match plain {
        Activation::LeakyReLU => Tuned::LeakyReLU {
            negative_slope: number("negative_slope", 0.01),
        },
        // Outside training, its slope is the mean of its bounds.
        Activation::RReLU => Tuned::LeakyReLU {
            negative_slope: (number("lower", 1.0 / 8.0) + number("upper", 1.0 / 3.0)) / 2.0,
        },
        Activation::ELU => Tuned::ELU {
            alpha: number("alpha", 1.0),
        },
        Activation::CELU => Tuned::CELU {
            alpha: number("alpha", 1.0),
        },
        Activation::Hardtanh => Tuned::Hardtanh {
            min_val: number("min_val", -1.0),
            max_val: number("max_val", 1.0),
        },
        Activation::Softplus => Tuned::Softplus {
            beta: number("beta", 1.0),
            threshold: number("threshold", 20.0),
        },
        Activation::Softshrink => Tuned::Softshrink {
            lambd: number("lambd", 0.5),
        },
        Activation::Hardshrink => Tuned::Hardshrink {
            lambd: number("lambd", 0.5),
        },
        Activation::GELU if is_approximate => Tuned::GELUTanh,
        _ => return Some(plain),
    }))
}
