//! Optimizer options that only some devices support.

use crate::lint::{Finding, Rule};
use crate::model::optimizer_class::OptimizerClass;
use crate::model::{Checkpoint, Map, Value};

/// `capturable` fails on every CPU, and `fused` in torch before 2.4. They choose how the same update
/// is computed.
const GPU_OPTIONS: [&str; 2] = ["capturable", "fused"];

/// Turns those off, both where SB3 builds the optimizer and where `load_state_dict` restores it.
pub(crate) fn turn_off_gpu_options(checkpoint: &mut Checkpoint) -> Vec<Finding> {
    if OptimizerClass::of(&checkpoint.optimizer_class()).is_none() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for option in GPU_OPTIONS {
        let turn_off = |settings: &mut Map<Value>| {
            let is_on = settings.get(option).and_then(Value::as_bool) == Some(true);
            if is_on {
                settings.insert(option, Value::Bool(false));
            }
            is_on
        };
        let mut was_on = false;
        let given = checkpoint.policy_kwargs.get("optimizer_kwargs").cloned();
        if let Some(mut arguments) = given.and_then(Value::into_map)
            && turn_off(&mut arguments)
        {
            arguments.remove(option);
            checkpoint
                .policy_kwargs
                .insert("optimizer_kwargs", arguments.into());
            was_on = true;
        }
        for (_, optimizer) in checkpoint.optimizers.iter_mut() {
            for group in &mut optimizer.groups {
                was_on |= turn_off(&mut group.settings);
            }
        }
        if was_on {
            let key = format!("policy_kwargs.optimizer_kwargs.{option}");
            let message = "is True, with which training can fail on a CPU; it is turned off";
            found.push(Finding::fixed(Rule::DeviceTensor, &key, message));
        }
    }
    found
}
