//! From `activation_fn` to its layer.

use std::collections::BTreeMap;

use ckpt_nn::layers::ACTIVATIONS;

use super::network::Layer;
use crate::model::{ClassName, Map, Value};

/// `None` for a class of the user's, and for `PReLU`, which has a weight.
///
/// An archive stores the layer. So an activation with any argument lists them all, rounded to float32.
pub(super) fn layer(class: &ClassName, given: &Map<Value>) -> Option<Layer> {
    let mut known = ACTIVATIONS.iter().filter(|_| !class.is_users());
    let &(mut function, defaults) = known.find(|(name, _)| *name == class.name())?;
    let number = |name, default| given.get(name).and_then(Value::as_f64).unwrap_or(default) as f32;
    let mut arguments = BTreeMap::new();
    let mut set = |name: &str, value: f32| arguments.insert(name.to_owned(), value.into());
    if given.names().any(|name| !matches!(name, "inplace" | "dim")) {
        for &(name, default) in defaults {
            set(name, number(name, default));
        }
        // Outside training, its slope is the mean of its bounds.
        if function == "RReLU" {
            function = "LeakyReLU";
            let mean = (number("lower", 1.0 / 8.0) + number("upper", 1.0 / 3.0)) / 2.0;
            set("negative_slope", mean);
        }
        if function == "GELU" && given.get("approximate").and_then(Value::as_str) == Some("tanh") {
            function = "GELUTanh";
        }
    }
    Some(Layer::Activation {
        function: function.to_owned(),
        arguments,
    })
}
