//! NaN and infinity in weights, moments and statistics, and the negative variances that lead to them.

use super::{Finding, Rule};
use crate::Remedy;
use crate::error::Result;
use crate::lowering::blueprint::Blueprint;
use crate::model::tensor::Finiteness;
use crate::model::{Checkpoint, Statistics, Tensor};
use crate::text::listed;

/// The state of torch's optimizers whose square root an update takes.
const SECOND_MOMENTS: [&str; 5] = [
    "exp_avg_sq",
    "max_exp_avg_sq",
    "square_avg",
    "acc_delta",
    "sum",
];

impl Checkpoint {
    pub(super) fn negative_variances(&self) -> Result<Vec<Finding>> {
        let mut found = Vec::new();
        let known = self
            .optimizers
            .iter()
            .filter(|(key, _)| !self.class_of_optimizer(key).is_users());
        for (key, optimizer) in known {
            for name in SECOND_MOMENTS {
                for moment in optimizer
                    .parameters()
                    .filter_map(|parameter| parameter.tensor(name))
                {
                    if moment.has_negative()? {
                        let message =
                            format!("has a negative {name}, so the first update gives NaN");
                        found.push(
                            Finding::unfit(Rule::OptimizerMismatch, key, message)
                                .with(Remedy::drop(key)),
                        );
                        break;
                    }
                }
            }
        }
        let message = "is a variance below 0, so the policy gives NaN";
        for (name, tensor) in self.tensors.iter() {
            if (name.ends_with(".ra_var")
                || name.ends_with(".running_var") && self.recovered_tensor(name).is_some())
                && tensor.has_negative()?
            {
                found.push(Finding::unfit(Rule::NonFinite, name, message));
            }
        }
        found.extend(
            self.statistics
                .as_ref()
                .and_then(Statistics::negative_variance),
        );
        Ok(found)
    }

    pub(super) fn non_finite(&self, blueprint: Option<&Blueprint>) -> Result<Vec<Finding>> {
        let mut found = Vec::new();
        // A user's own layer may hold infinity on purpose, as an attention mask does.
        let tolerated = |name| {
            if blueprint.is_some_and(|blueprint| blueprint.shapes.contains_key(name))
                && !self.is_constant(name)
            {
                Finiteness::Finite
            } else {
                Finiteness::HasInfinity
            }
        };
        report_non_finite(
            &mut found,
            "policy",
            self.tensors
                .iter()
                .map(|(name, tensor)| (name, tensor, tolerated(name)))
                .collect(),
        )?;
        report_non_finite(
            &mut found,
            "pytorch_variables",
            self.variables
                .iter()
                .map(|(name, tensor)| (name, tensor, Finiteness::Finite))
                .collect(),
        )?;
        for (key, optimizer) in self.optimizers.iter() {
            let states = optimizer.parameters().flat_map(|parameter| {
                parameter
                    .state
                    .names()
                    .filter_map(|name| Some((name, parameter.tensor(name)?)))
            });
            report_non_finite(
                &mut found,
                key,
                states
                    .map(|(name, tensor)| (name, tensor, Finiteness::Finite))
                    .collect(),
            )?;
        }
        if found
            .iter()
            .all(|finding| self.optimizers.contains(&finding.key))
        {
            found = found
                .into_iter()
                .map(|finding| finding.clone().with(Remedy::drop(finding.key)))
                .collect();
        }
        if self
            .statistics
            .as_ref()
            .is_some_and(|statistics| !statistics.is_finite())
        {
            found.push(Finding::refused(
                Rule::NonFinite,
                "statistics",
                "holds NaN or infinity",
            ));
        }
        Ok(found)
    }
}

impl Statistics {
    pub(crate) fn negative_variance(&self) -> Option<Finding> {
        let mut variances = self
            .observations
            .iter()
            .chain([&self.returns])
            .flat_map(|moments| &moments.var);
        let message = "hold a variance below 0, so normalising gives NaN";
        variances
            .any(|var| var + self.epsilon < 0.0)
            .then(|| Finding::unfit(Rule::NonFinite, "statistics", message))
    }
}

fn report_non_finite(
    found: &mut Vec<Finding>,
    key: &str,
    tensors: Vec<(&str, &Tensor, Finiteness)>,
) -> Result<()> {
    let mut names = Vec::new();
    for (name, tensor, tolerated) in tensors {
        if tensor.finiteness()? > tolerated {
            names.push(name);
        }
    }
    if !names.is_empty() {
        found.push(Finding::refused(
            Rule::NonFinite,
            key,
            format!("holds NaN or infinity in {}", listed(&names)),
        ));
    }
    Ok(())
}
