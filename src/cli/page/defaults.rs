//! The settings that differ from those of SB3 2.9's constructors. `tests/python/test_pages.py` checks the table.

use ckpt_core::{Checkpoint, Value};
use serde_json::Value as Json;

use crate::jobs::inspect::wording::cut;

/// The key, its value and its default.
pub fn changed(checkpoint: &Checkpoint) -> Vec<Vec<String>> {
    let table: Json = serde_json::from_str(include_str!("defaults.json")).unwrap_or_default();
    let mut rows = Vec::new();
    for (key, default) in table[checkpoint.algorithm.name()]
        .as_object()
        .into_iter()
        .flatten()
    {
        let value = match (
            checkpoint.schedules.get(key),
            checkpoint.attributes.get(key),
        ) {
            (Some(schedule), _) => schedule
                .as_constant()
                .map_or_else(|| schedule.to_string().into(), Value::from),
            (None, Some(Value::Tuple(pair)))
                if pair.get(1).and_then(Value::as_str) == Some("step") =>
            {
                pair[0].clone()
            }
            (None, Some(value)) => value.clone(),
            (None, None) => continue,
        };
        let default = match default {
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => number
                .as_i64()
                .map_or_else(|| number.as_f64().into(), Value::from),
            other => other.as_str().map(Value::from).into(),
        };
        if value != default && (value.as_f64().is_none() || value.as_f64() != default.as_f64()) {
            let text = value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned);
            rows.push(vec![key.clone(), cut(&text, 300), default.to_string()]);
        }
    }
    // SB3 fills a few in by itself, so these are listed as they were saved.
    let arguments = checkpoint
        .policy_kwargs
        .iter()
        .filter(|(key, _)| *key != "use_sde");
    rows.extend(arguments.map(|(key, value)| {
        vec![
            format!("policy_kwargs.{}", cut(key, 100)),
            cut(&value.to_string(), 300),
            "not given".to_owned(),
        ]
    }));
    rows
}
