//! Action noise that SB3 2 cannot train with.

use super::required;
use crate::lint::{Finding, Rule};
use crate::model::{ClassKind, DType, Map, RecordKind, Tensor, Value, keys};

const KEY: &str = keys::ACTION_NOISE.name;

fn fields_of(noise: &mut Value) -> Option<&mut Map<Value>> {
    match noise {
        Value::Object(class, fields)
            if class.kind() == Some(ClassKind::Record(RecordKind::Noise)) =>
        {
            Some(fields)
        }
        _ => None,
    }
}

pub(super) fn upgrade(noise: &mut Value, found: &mut Vec<Finding>) {
    if let Some(mut base) = fields_of(noise).and_then(|fields| fields.get("_base_noise").cloned())
        && fields_of(&mut base).is_some()
    {
        *noise = base;
        let message = "has a copy for each environment of the saved run, and fails on any other \
                       number. It becomes the noise that was copied, which SB3 copies again in \
                       learn()";
        found.push(Finding::changed(Rule::Outdated, KEY, message));
    }
    let Some(fields) = fields_of(noise) else {
        return;
    };
    let Some(mean) = fields.get("_mu") else {
        return;
    };
    let has_axes = |value: &Value| {
        !matches!(value, Value::Array(array) if array.shape().is_empty())
            && value.as_f64().is_none()
    };
    let is_drawn_as_array =
        has_axes(mean) || !fields.contains("_theta") && fields.get("_sigma").is_some_and(has_axes);
    if !is_drawn_as_array {
        for key in ["_mu", "_sigma"] {
            let number = fields.get(key).and_then(Value::as_scalar);
            if let Some(Ok(array)) = number.map(|number| Tensor::from_f64(&[1], &[number])) {
                fields.insert(key, Value::Array(array));
            }
        }
        found.push(required(
            KEY,
            "has plain numbers as its mean and sigma, which become the arrays that SB3 2 needs",
        ));
    }
    if !fields.contains("_dtype") {
        fields.insert("_dtype", Value::DType(DType::F32));
        found.push(required(
            KEY,
            "gets the `_dtype` that SB3 2 needs, and then gives float32",
        ));
    }
}
