//! Whether the tensors are those that the settings call for.

use super::{Finding, Rule};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Checkpoint;
use crate::text::listed;
use ckpt_nn::graph::Graph;

impl Checkpoint {
    /// The graph, once it is proved that the tensors are those that it calls for.
    #[doc(hidden)]
    pub fn checked_graph(&self) -> Result<Graph> {
        self.observation_space.check(0)?;
        self.action_space.check(0)?;
        let graph = self.graph()?;
        match self.wrong_shapes(&graph)? {
            Some(finding) => Err(Error::from_findings(ErrorKind::Invalid, vec![finding])),
            None => Ok(graph),
        }
    }

    pub(super) fn wrong_shapes(&self, graph: &Graph) -> Result<Option<Finding>> {
        let mut problems = Vec::new();
        for (name, shape) in graph.shapes.iter() {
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
            if !graph.is_open && !graph.shapes.contains_key(name) {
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
