//! Whether each optimizer fits its parameters and its class.

use super::settings::{no_argument, outside_domain};
use super::{Finding, Rule};
use crate::Remedy;
use crate::model::optimizer_class::OptimizerClass;
use crate::model::{Checkpoint, ENTROPY, parameters};

impl Checkpoint {
    /// Only where `knows_parameters` do we know every parameter, and the shape of its state.
    pub(super) fn wrong_optimizers(&self, knows_parameters: bool) -> Vec<Finding> {
        let mut found = self.wrong_optimizer_arguments();
        for key in self.needed_optimizers() {
            if !self.is_refused(key)
                && let Some(finding) = self.wrong_optimizer(key, knows_parameters)
            {
                found.push(finding.with(Remedy::drop(key)));
            }
        }
        if self.optimizers.contains(ENTROPY) && !self.learns_entropy() && self.entropy().is_some() {
            found.push(
                Finding::refused(
                    Rule::OptimizerMismatch,
                    ENTROPY,
                    "has no use with a fixed `ent_coef`",
                )
                .with(Remedy::drop(ENTROPY)),
            );
        }
        found
    }

    fn wrong_optimizer(&self, key: &str, knows_parameters: bool) -> Option<Finding> {
        let Some(optimizer) = self.optimizers.get(key) else {
            return Some(Finding::refused(Rule::OptimizerMismatch, key, "is missing"));
        };
        let class = OptimizerClass::of(&self.class_of_optimizer(key))?;
        if knows_parameters
            && let Some(why) = parameters::misfit(optimizer, &self.parameters_of(key)?)
        {
            return Some(Finding::refused(
                Rule::OptimizerMismatch,
                key,
                format!("does not fit: {why}"),
            ));
        }
        // A user's policy may build any optimizer.
        if self.policy_class.is_users() && key != ENTROPY {
            return None;
        }
        let why = class.misfit(optimizer)?;
        Some(Finding::unfit(
            Rule::OptimizerMismatch,
            key,
            format!("does not fit: {why}"),
        ))
    }

    fn wrong_optimizer_arguments(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        if self.policy_class.is_users() {
            return found;
        }
        let Some(class) = OptimizerClass::of(&self.optimizer_class()) else {
            return found;
        };
        for (name, value) in self.optimizer_arguments().iter() {
            let key = format!("policy_kwargs.optimizer_kwargs.{name}");
            match class.domain_of(name) {
                None => found.push(no_argument(&key, class.name)),
                Some(domain) if !domain.contains(value) => {
                    found.push(outside_domain(&key, value, domain).with(Remedy::drop(&key)))
                }
                Some(_)
                    if matches!(name, "capturable" | "differentiable" | "fused")
                        && value.as_bool() == Some(true) =>
                {
                    let message = "is True, with which training fails on a CPU, in some releases \
                                   of torch or in all";
                    found.push(Finding::kept(Rule::OddSetting, &key, message));
                }
                Some(_) => {}
            }
        }
        found
    }
}
