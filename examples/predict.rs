//! Acts on a batch of observations: JSON in, JSON out.
//!
//! ```text
//! echo '[[0.0, 0.1, -0.02, 0.3]]' | cargo run --example predict fixtures/legacy/ppo-cartpole.zip
//! ```
//!
//! A batch is a list of observations, or for a `Dict` space an object with one such list under each
//! key.

use std::error::Error;

use ckpt_migrate::{Action, Policy, ReadOptions};
use serde_json::Value;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or("usage: predict CHECKPOINT [--no-vecnormalize] < observations.json")?;
    let mut options = ReadOptions::new();
    if std::env::args_os().any(|word| word == "--no-vecnormalize") {
        options = options.no_vecnormalize();
    }
    let checkpoint = options.open(path)?;
    let policy = Policy::new(&checkpoint)?;
    let batch: Value = serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)?;

    let parts = checkpoint.observation_space.parts();
    let lists: Option<Vec<_>> = parts
        .iter()
        .map(|(key, _)| key.map_or(&batch, |key| &batch[key]).as_array())
        .collect();
    let lists =
        lists.ok_or("expected a list of observations, or one under each key of the space")?;

    let mut actions = Vec::new();
    for row in 0..lists.iter().map(|list| list.len()).max().unwrap_or(0) {
        let mut observation = Vec::new();
        for list in &lists {
            flatten(
                list.get(row).ok_or("the lists differ in length")?,
                &mut observation,
            )?;
        }
        let numbers: Vec<Value> = match policy.predict(&observation)? {
            Action::Discrete(indices) => indices.into_iter().map(Value::from).collect(),
            Action::Continuous(values) => values.into_iter().map(Value::from).collect(),
            other => return Err(format!("an action of a new kind: {other:?}").into()),
        };
        actions.push(shaped(
            &numbers,
            checkpoint.action_space.shape().unwrap_or_default(),
        ));
    }
    println!("{}", Value::from(actions));
    Ok(())
}

fn flatten(value: &Value, numbers: &mut Vec<f32>) -> Result<(), &'static str> {
    match value {
        Value::Array(items) => return items.iter().try_for_each(|item| flatten(item, numbers)),
        Value::Bool(flag) => numbers.push(f32::from(*flag)),
        other => numbers.push(other.as_f64().ok_or("expected a number")? as f32),
    }
    Ok(())
}

fn shaped(numbers: &[Value], shape: &[usize]) -> Value {
    match shape {
        [] => numbers.first().cloned().unwrap_or_default(),
        [_, inner @ ..] => numbers
            .chunks(inner.iter().product::<usize>().max(1))
            .map(|row| shaped(row, inner))
            .collect(),
    }
}
