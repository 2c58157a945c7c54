//! NaN and infinity in weights, moments and statistics.

use super::{Finding, Rule};
use crate::base::Result;
use crate::base::text::listed;
use crate::graph::Graph;
use crate::model::tensor::Finiteness;
use crate::model::{Checkpoint, Tensor};

impl Checkpoint {
    pub(super) fn non_finite(&self, graph: Option<&Graph>) -> Result<Vec<Finding>> {
        let mut found = Vec::new();
        // A user's own layer may hold infinity on purpose, as an attention mask does.
        let tolerated = |name| {
            if graph.is_some_and(|graph| graph.shapes.contains(name)) {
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
                .map(|finding| finding.clone().with("--drop", finding.key))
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
