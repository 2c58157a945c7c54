//! Starts an optimizer afresh.

use crate::error::Result;
use crate::model::optimizer_class::OptimizerClass;
use crate::model::{
    Checkpoint, ENTROPY, Map, Optimizer, ParameterGroup, ParameterState, Tensor, Value, keys,
    tensor,
};

impl Checkpoint {
    /// Forgets an optimizer's state. Its settings stay unless they are those of another class.
    pub(crate) fn reset_optimizer(&mut self, key: &str, has_new_class: bool) -> Result<()> {
        let Some(wanted) = self.parameters_of(key) else {
            return Ok(());
        };
        let class = OptimizerClass::of(&self.class_of_optimizer(key));
        let mut groups = self
            .optimizers
            .get(key)
            .map(|optimizer| optimizer.groups.clone())
            .unwrap_or_default();
        let saved_count: usize = groups.iter().map(|group| group.parameters.len()).sum();
        let has_own_layout = self.policy_class.is_users() || class.is_none();
        if groups.is_empty() || !has_own_layout {
            let keeps_settings = !has_new_class && self.is_state_of_its_class(key);
            let saved = match groups.into_iter().next() {
                Some(group) if keeps_settings => Some(group.settings),
                _ => None,
            };
            // A user's layer may have buffers, which files do not mark.
            let count = if saved_count == 0 || self.knows_parameters() {
                wanted.len()
            } else {
                saved_count
            };
            let settings = saved.unwrap_or_else(|| self.fresh_settings(key, class));
            groups = vec![ParameterGroup {
                settings,
                parameters: vec![ParameterState::default(); count],
            }];
        }
        for group in &mut groups {
            group.parameters.fill(ParameterState::default());
        }
        if let ([group], true) = (
            &mut groups[..],
            class.is_some_and(OptimizerClass::starts_with_state),
        ) {
            let first_sum = group
                .settings
                .get("initial_accumulator_value")
                .and_then(Value::as_f64)
                .unwrap_or(0.0);
            for (parameter, (_, shape)) in group.parameters.iter_mut().zip(&wanted) {
                let sum = Tensor::from_f32(
                    shape,
                    &vec![first_sum as f32; tensor::element_count(shape)?],
                )?;
                parameter.state.extend([
                    ("step", Value::Tensor(Tensor::from_f32(&[], &[0.0])?)),
                    ("sum", Value::Tensor(sum)),
                ]);
            }
        }
        self.optimizers.insert(
            key,
            Optimizer {
                groups,
                extras: Map::new(),
            },
        );
        Ok(())
    }

    fn knows_parameters(&self) -> bool {
        self.blueprint()
            .is_ok_and(|blueprint| blueprint.foreign_before_action().is_none())
    }

    /// The settings that SB3 would give a new optimizer. A user's class is taken for a kind of
    /// Adam.
    fn fresh_settings(&self, key: &str, class: Option<&OptimizerClass>) -> Map<Value> {
        let rate = self
            .schedules
            .get(keys::schedule::LEARNING_RATE)
            .and_then(|rate| rate.at(1.0).ok())
            .unwrap_or(0.0);
        let mut settings = Map::from_iter([("lr", rate.into())]);
        let class = class.or_else(|| OptimizerClass::of(&self.class_of_optimizer(ENTROPY)));
        settings.extend(class.into_iter().flat_map(OptimizerClass::defaults));
        if key == ENTROPY {
            return settings;
        }
        let has_arguments = self
            .policy_kwargs
            .get(keys::OPTIMIZER_KWARGS.name)
            .is_some_and(|arguments| !arguments.is_none());
        if !has_arguments
            && self.optimizer_class().name() == "Adam"
            && self.algorithm.family().is_on_policy()
        {
            settings.insert("eps", 1e-5.into());
        }
        settings.extend(self.optimizer_arguments());
        settings
    }
}
