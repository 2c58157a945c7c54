//! Whether a checkpoint is consistent. Reading reports these findings, and saving stops at any refusal
//! among them.

use super::{Finding, Rule};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Checkpoint, keys};
use crate::text::listed;

impl Checkpoint {
    /// Checks that the checkpoint is consistent, as [`save`](Self::save) does first.
    ///
    /// # Errors
    /// Of kind [`ErrorKind::Invalid`], with a finding for each wrong shape, missing tensor or
    /// non-finite weight.
    pub fn validate(&self) -> Result<()> {
        if !self.refused.is_empty() {
            return Err(Error::new(
                ErrorKind::Refused,
                format!(
                    "the checkpoint lacks what was refused: {}",
                    listed(&self.refused)
                ),
            ));
        }
        self.check_structure()?;
        let refusals: Vec<_> = self
            .findings()?
            .into_iter()
            .filter(Finding::is_refusal)
            .collect();
        if refusals.is_empty() {
            Ok(())
        } else {
            Err(Error::from_findings(ErrorKind::Invalid, refusals))
        }
    }

    pub(crate) fn findings(&self) -> Result<Vec<Finding>> {
        let mut found = Vec::new();
        let blueprint = if self.is_network_refused() {
            Ok(None)
        } else {
            crate::lowering::lower(self)
        };
        match &blueprint {
            Ok(Some(blueprint)) => found.extend(self.wrong_shapes(blueprint)?),
            Ok(None) => {}
            Err(error) if error.kind() == ErrorKind::Limit => return Err(error.clone()),
            Err(error) => found.push(Finding::refused(
                Rule::ShapeMismatch,
                "policy_kwargs",
                error.message().clone(),
            )),
        }
        let blueprint = blueprint.ok().flatten();
        if found.is_empty()
            && !self.is_network_refused()
            && !self.is_refused("pytorch_variables.pth")
            && !self.is_refused(keys::ENT_COEF.name)
        {
            found.extend(
                self.wrong_optimizers(
                    blueprint
                        .as_ref()
                        .is_some_and(|blueprint| !blueprint.is_open),
                ),
            );
        }
        found.extend(self.wrong_settings());
        found.extend(self.broken_relations());
        found.extend(self.non_finite(blueprint.as_ref())?);
        found.extend(self.negative_variances()?);
        found.extend(self.large_buffer());
        found.extend(self.wrong_schedules());
        found.extend(self.old_bounds());
        if let Some(statistics) = &self.statistics
            && let Some(finding) = self.other_count(statistics)
        {
            found.push(finding);
        }
        Ok(found)
    }
}
