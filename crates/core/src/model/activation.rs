//! A torch activation with arguments, as in `functools.partial(nn.LeakyReLU, negative_slope=0.2)`.
//!
//! It is a [`Value::Object`] of the activation's class, whose fields are the keyword arguments.

use super::{ClassName, Map, Role, Value};
use crate::error::{Error, Result};
use crate::recovered::{KEYWORD, Position};

/// The parameters of each constructor, in order.
fn parameters(class: &str) -> &'static [&'static str] {
    match class {
        "LeakyReLU" => &["negative_slope", "inplace"],
        "ELU" | "CELU" => &["alpha", "inplace"],
        "Hardtanh" => &["min_val", "max_val", "inplace"],
        "RReLU" => &["lower", "upper", "inplace"],
        "Softplus" => &["beta", "threshold"],
        "Softshrink" | "Hardshrink" => &["lambd"],
        "Activation" => &[KEYWORD],
        "GELU" => &["approximate"],
        "PReLU" => &["num_parameters", "init"],
        "Softmax" | "Softmin" | "LogSoftmax" => &["dim"],
        "ReLU" | "ReLU6" | "SELU" | "SiLU" | "Mish" | "Hardsigmoid" | "Hardswish" => &["inplace"],
        _ => &[],
    }
}

impl ClassName {
    pub(crate) fn is_activation(&self) -> bool {
        self.role() == Some(Role::Activation)
    }
}

impl Value {
    /// What builds `class(*positional, **keywords)`. Without arguments that is the class itself.
    pub(crate) fn activation(
        class: ClassName,
        positional: Vec<Self>,
        keywords: Vec<(String, Self)>,
    ) -> Result<Self> {
        let names = parameters(class.name());
        let count = positional.len() + keywords.len();
        let mut arguments: Map<Self> = names.iter().copied().zip(positional).collect();
        arguments.extend(keywords);
        if arguments.len() != count {
            return Err(Error::invalid(format!(
                "{} does not take those arguments",
                class.name()
            )));
        }
        arguments
            .get_mut(KEYWORD)
            .map_or(Ok(()), Self::read_network)?;
        check_arguments(&class, &arguments)?;
        Ok(if arguments.is_empty() {
            class.into()
        } else {
            Self::Object(class, Box::new(arguments))
        })
    }
}

pub(super) fn check_arguments(class: &ClassName, arguments: &Map<Value>) -> Result<()> {
    let number = |name, default| {
        arguments
            .get(name)
            .and_then(Value::as_f64)
            .unwrap_or(default)
    };
    for (name, value) in arguments.iter() {
        let is_single = value
            .as_f64()
            .is_some_and(|number| (number as f32).is_finite());
        let is_valid = match name {
            _ if !parameters(class.name()).contains(&name) => false,
            KEYWORD => value
                .as_network()
                .is_some_and(|network| network.position() == Position::Activation),
            "approximate" => matches!(value.as_str(), Some("none" | "tanh")),
            // A layer's input has one row for each sample.
            "dim" => matches!(value, Value::None | Value::Int(1 | -1)),
            "num_parameters" => *value == Value::Int(1),
            "alpha" if class.name() == "CELU" => is_single && number(name, 0.0) != 0.0,
            "beta" => is_single && number(name, 0.0) != 0.0,
            "lambd" => is_single && number(name, 0.0) >= 0.0,
            "min_val" | "max_val" => is_single && number("min_val", -1.0) < number("max_val", 1.0),
            _ => is_single,
        };
        if !is_valid {
            return Err(Error::invalid(format!(
                "{}({name}={value}) is not supported",
                class.name()
            )));
        }
    }
    Ok(())
}
