//! A checkpoint's optimizers as a whole: whether each fits, and how one starts afresh.

use super::optimizer_class::OptimizerClass;
use super::settings::{no_argument, outside_domain};
use super::{Checkpoint, ClassName, Map, Optimizer, ParameterGroup, ParameterState, Tensor, Value, parameters, tensor};
use crate::base::Result;
use crate::graph::network::Layer;
use crate::lint::{Finding, Rule};

pub(crate) const ENTROPY: &str = "ent_coef_optimizer";

impl Checkpoint {
    /// The optimizers without which SB3 does not load it.
    pub(crate) fn needed_optimizers(&self) -> Vec<&'static str> {
        let mut needed = self.algorithm.optimizers().to_vec();
        if self.learns_entropy() {
            needed.push(ENTROPY);
        }
        needed
    }

    /// The class that SB3 builds for the optimizer `key`.
    pub(crate) fn class_of_optimizer(&self, key: &str) -> ClassName {
        if key == ENTROPY { ClassName::literal("torch.optim.adam", "Adam") } else { self.optimizer_class() }
    }

    pub(crate) fn optimizer_arguments(&self) -> Map<Value> {
        self.policy_kwargs.get("optimizer_kwargs").cloned().and_then(Value::into_map).unwrap_or_default()
    }

    /// Only where `knows_parameters` do we know every parameter, and the shape of its state.
    pub(crate) fn wrong_optimizers(&self, knows_parameters: bool) -> Vec<Finding> {
        let mut found = self.wrong_optimizer_arguments();
        for key in self.needed_optimizers() {
            if !self.is_refused(key) {
                found.extend(self.wrong_optimizer(key, knows_parameters).map(|finding| finding.with("--drop", key)));
            }
        }
        if self.optimizers.contains(ENTROPY) && !self.learns_entropy() && self.entropy().is_some() {
            found.push(Finding::refused(Rule::OptimizerMismatch, ENTROPY, "has no use with a fixed `ent_coef`").with("--drop", ENTROPY));
        }
        found
    }

    fn wrong_optimizer(&self, key: &str, knows_parameters: bool) -> Option<Finding> {
        let Some(optimizer) = self.optimizers.get(key) else {
            return Some(Finding::refused(Rule::OptimizerMismatch, key, "is missing"));
        };
        let class = OptimizerClass::of(&self.class_of_optimizer(key))?;
        if knows_parameters && let Some(why) = parameters::misfit(optimizer, &self.parameters_of(key)?) {
            return Some(Finding::refused(Rule::OptimizerMismatch, key, format!("does not fit: {why}")));
        }
        // A user's policy may build any optimizer.
        if self.policy_class.is_users() && key != ENTROPY {
            return None;
        }
        let why = class.misfit(optimizer)?;
        Some(Finding::unfit(Rule::OptimizerMismatch, key, format!("does not fit: {why}")))
    }

    fn wrong_optimizer_arguments(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        let Some(class) = OptimizerClass::of(&self.optimizer_class()).filter(|_| !self.policy_class.is_users()) else { return found };
        for (name, value) in self.optimizer_arguments().iter() {
            let key = format!("policy_kwargs.optimizer_kwargs.{name}");
            match class.domain_of(name) {
                None => found.push(no_argument(&key, class.name)),
                Some(domain) if !domain.contains(value) => found.push(outside_domain(&key, value, domain).with("--drop", &key)),
                Some(_) if matches!(name, "capturable" | "differentiable" | "fused") && value.as_bool() == Some(true) => {
                    let message = "is True, with which training fails on a CPU, in some releases of torch or in all";
                    found.push(Finding::kept(Rule::OddSetting, &key, message));
                }
                Some(_) => {}
            }
        }
        found
    }

    /// Whether the optimizer `key` may have been saved by the class that SB3 would build for it.
    pub(crate) fn is_state_of_its_class(&self, key: &str) -> bool {
        let class = OptimizerClass::of(&self.class_of_optimizer(key));
        class.zip(self.optimizers.get(key)).is_none_or(|(class, optimizer)| class.misfit(optimizer).is_none())
    }

    /// Forgets an optimizer's state. Its settings stay unless they are those of another class.
    pub(crate) fn reset_optimizer(&mut self, key: &str, has_new_class: bool) -> Result<()> {
        let Some(wanted) = self.parameters_of(key) else { return Ok(()) };
        let class = OptimizerClass::of(&self.class_of_optimizer(key));
        let mut groups = self.optimizers.get(key).map(|optimizer| optimizer.groups.clone()).unwrap_or_default();
        let saved_count: usize = groups.iter().map(|group| group.parameters.len()).sum();
        let has_own_layout = self.policy_class.is_users() || class.is_none();
        if groups.is_empty() || !has_own_layout {
            let keeps_settings = !has_new_class && self.is_state_of_its_class(key);
            let saved = groups.into_iter().next().map(|group| group.settings).filter(|_| keeps_settings);
            // A user's layer may have buffers, which files do not mark.
            let count = if saved_count == 0 || self.knows_parameters() { wanted.len() } else { saved_count };
            let settings = saved.unwrap_or_else(|| self.fresh_settings(key, class));
            groups = vec![ParameterGroup { settings, parameters: vec![ParameterState::default(); count] }];
        }
        for group in &mut groups {
            group.parameters.fill(ParameterState::default());
        }
        if let ([group], true) = (&mut groups[..], class.is_some_and(OptimizerClass::starts_with_state)) {
            let first_sum = group.settings.get("initial_accumulator_value").and_then(Value::as_f64).unwrap_or(0.0);
            for (parameter, (_, shape)) in group.parameters.iter_mut().zip(&wanted) {
                let sum = Tensor::from_f32(shape, &vec![first_sum as f32; tensor::element_count(shape)?])?;
                parameter.state.extend([("step", Value::Tensor(Tensor::from_f32(&[], &[0.0])?)), ("sum", Value::Tensor(sum))]);
            }
        }
        self.optimizers.insert(key, Optimizer { groups, extras: Map::new() });
        Ok(())
    }

    fn knows_parameters(&self) -> bool {
        self.network().is_ok_and(|network| network.actor.all_layers().all(|layer| !matches!(layer, Layer::Foreign { .. })))
    }

    /// The settings that SB3 would give a new optimizer. A user's class is taken for a kind of Adam.
    fn fresh_settings(&self, key: &str, class: Option<&OptimizerClass>) -> Map<Value> {
        let rate = self.schedules.get("learning_rate").and_then(|rate| rate.at(1.0).ok()).unwrap_or(0.0);
        let mut settings = Map::from_iter([("lr", rate.into())]);
        let class = class.or_else(|| OptimizerClass::of(&self.class_of_optimizer(ENTROPY)));
        settings.extend(class.into_iter().flat_map(OptimizerClass::defaults));
        if key == ENTROPY {
            return settings;
        }
        let has_arguments = self.policy_kwargs.get("optimizer_kwargs").is_some_and(|arguments| !arguments.is_none());
        if !has_arguments && self.optimizer_class().name() == "Adam" && self.algorithm.family().is_on_policy() {
            settings.insert("eps", 1e-5.into());
        }
        settings.extend(self.optimizer_arguments().into_entries());
        settings
    }
}
