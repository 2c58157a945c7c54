//! Whether the tensors are those that the settings call for.

use super::{Finding, Rule};
use crate::error::{Error, ErrorKind, Result};
use crate::lowering::blueprint::Blueprint;
use crate::model::Checkpoint;
use crate::text::listed;

impl Checkpoint {
    /// The blueprint, once it is proved that the tensors are those that it calls for.
    #[doc(hidden)]
    pub fn checked_blueprint(&self) -> Result<Blueprint> {
        self.observation_space.check(0)?;
        self.action_space.check(0)?;
        let blueprint = self.blueprint()?;
        match self.wrong_shapes(&blueprint)? {
            Some(finding) => Err(Error::from_findings(ErrorKind::Invalid, vec![finding])),
            None => Ok(blueprint),
        }
    }

    pub(super) fn wrong_shapes(&self, blueprint: &Blueprint) -> Result<Option<Finding>> {
        let mut problems = Vec::new();
        for (name, shape) in blueprint.shapes.iter() {
            match self.tensors.get(name) {
                None => problems.push(format!("`{name}` is missing")),
                Some(tensor) if tensor.shape() != shape => problems.push(format!(
                    "`{name}` has the shape {:?}, not {shape:?}",
                    tensor.shape()
                )),
                Some(_) => {}
            }
        }
        for (name, tensor) in self.tensors.iter() {
            if !blueprint.is_open && !blueprint.shapes.contains_key(name) {
                problems.push(format!("`{name}` has no place"));
            } else if let Some(original) = self.original_of(name)
                && !self
                    .tensors
                    .get(&original)
                    .map_or(Ok(true), |other| other.equals(tensor))?
            {
                problems.push(format!(
                    "`{name}` differs from `{original}`, which it shares"
                ));
            }
        }
        let message = format!(
            "the tensors contradict the spaces or policy_kwargs: {}",
            listed(&problems)
        );
        Ok(if !problems.is_empty() {
            Some(Finding::refused(Rule::ShapeMismatch, "policy", message))
        } else {
            None
        })
    }
}
