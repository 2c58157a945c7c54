//! `grad` and `jvp`, which add a graph's derivatives to it as further nodes.

use crate::error::Result;
use crate::graph::{Graph, NodeId};
use crate::ops::{At, Op, Operation};
use crate::shape::DType;

impl Graph {
    /// Reverse mode. Each of `seeds` is an output and the loss's gradient with respect to it.
    ///
    /// Returns the loss's gradient with respect to each of `sources`, or `None` where none arrives.
    pub fn grad(
        &mut self,
        seeds: &[(NodeId, NodeId)],
        sources: &[NodeId],
    ) -> Result<Vec<Option<NodeId>>> {
        let outputs: Vec<_> = seeds.iter().map(|seed| seed.0).collect();
        let order = self.leading_to(&outputs);
        let mut varies = vec![false; self.nodes.len()];
        for source in sources {
            varies[source.0] = true;
        }
        for &node in &order {
            let passes_on =
                self[node].dtype == DType::Float && !matches!(self[node].op, Op::StopGradient(_));
            varies[node.0] |= passes_on && self[node].inputs.iter().any(|input| varies[input.0]);
        }

        let mut terms = vec![Vec::new(); self.nodes.len()];
        let mut gradients = vec![None; self.nodes.len()];
        for &(output, gradient) in seeds {
            terms[output.0].push(gradient);
        }
        for &node in order.iter().rev().filter(|node| varies[node.0]) {
            let Some(dy) = self.total(&terms[node.0], node)? else {
                continue;
            };
            gradients[node.0] = Some(dy);
            let (op, mut at) = self.place_of(node);
            for (position, input) in at.inputs.clone().into_iter().enumerate() {
                at.input = position;
                if varies[input.0]
                    && let Some(gradient) = op.gradient(self, &at, dy)?
                {
                    terms[input.0].push(self.sum_to(gradient, self.shape(input))?);
                }
            }
        }
        Ok(sources.iter().map(|source| gradients[source.0]).collect())
    }

    /// Forward mode. Each of `seeds` is a source and its tangent.
    ///
    /// Returns the tangent of each of `outputs`, or `None` where it does not depend on the sources.
    pub fn jvp(
        &mut self,
        seeds: &[(NodeId, NodeId)],
        outputs: &[NodeId],
    ) -> Result<Vec<Option<NodeId>>> {
        let mut tangents = vec![None; self.nodes.len()];
        for &(source, tangent) in seeds {
            tangents[source.0] = Some(tangent);
        }
        for node in self.leading_to(outputs) {
            if self[node].dtype != DType::Float || tangents[node.0].is_some() {
                continue;
            }
            let (op, mut at) = self.place_of(node);
            let mut terms = Vec::new();
            for (position, input) in at.inputs.clone().into_iter().enumerate() {
                at.input = position;
                if let Some(tangent) = tangents[input.0] {
                    terms.extend(op.jvp(self, &at, tangent)?);
                }
            }
            tangents[node.0] = self.total(&terms, node)?;
        }
        Ok(outputs.iter().map(|output| tangents[output.0]).collect())
    }

    fn place_of(&self, node: NodeId) -> (Op, At) {
        let at = At {
            inputs: self[node].inputs.clone(),
            output: node,
            input: 0,
        };
        (self[node].op.clone(), at)
    }

    /// The sum of `terms`, broadcast to the shape of `node`.
    fn total(&mut self, terms: &[NodeId], node: NodeId) -> Result<Option<NodeId>> {
        let mut total = None;
        for term in self.join_pieces(terms)? {
            total = Some(match total {
                Some(sum) => self.plus(sum, term)?,
                None => term,
            });
        }
        total
            .map(|sum| self.expand(sum, self.shape(node)))
            .transpose()
    }

    /// Concatenates the terms that are pieces padded with zeros, where they do not overlap.
    ///
    /// The gradient of each slice is such a piece. Adding them would take time quadratic in the steps of an unrolled LSTM.
    fn join_pieces(&mut self, terms: &[NodeId]) -> Result<Vec<NodeId>> {
        let mut others = Vec::new();
        let mut pieces = Vec::new();
        let mut axis = None;
        for &term in terms {
            match &self[term].op {
                Op::Pad(pad) if pad.value == 0.0 && *axis.get_or_insert(pad.axis) == pad.axis => {
                    pieces.push((pad.before, pad.after, term));
                }
                _ => others.push(term),
            }
        }
        let (Some(axis), 2..) = (axis, pieces.len()) else {
            return Ok(terms.to_vec());
        };
        pieces.sort();
        let size = self.shape(pieces[0].2)[axis];
        let mut parts = Vec::new();
        let mut end = 0;
        for (before, after, term) in pieces {
            if before < end {
                others.push(term);
                continue;
            }
            parts.push(self.pad(self[term].inputs[0], axis, [before - end, 0], 0.0)?);
            end = size - after;
        }
        let joined = self.concat(&parts, axis)?;
        others.push(self.pad(joined, axis, [0, size - end], 0.0)?);
        Ok(others)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;

    #[test]
    fn the_gradients_of_many_slices_take_linear_work() {
        let mut graph = Graph::default();
        let x = graph.input(Shape::batch_of(&[100]).unwrap()).unwrap();
        let dy = graph.input(Shape::batch_of(&[1]).unwrap()).unwrap();
        let slices = (0..100).map(|step| (graph.slice(x, 1, step..step + 1).unwrap(), dy));
        let seeds: Vec<_> = slices.collect();
        let dx = graph.grad(&seeds, &[x]).unwrap()[0].unwrap();
        assert_eq!(graph.leading_to(&[dx]), [dy, dx]);
    }

    #[test]
    fn no_gradient_passes_a_stop() {
        let mut graph = Graph::default();
        let x = graph.input(Shape::batch_of(&[2]).unwrap()).unwrap();
        let y = graph.stop_gradient(x).unwrap();
        assert_eq!(graph.grad(&[(y, x)], &[x]).unwrap(), [None]);
        assert_eq!(graph.jvp(&[(x, x)], &[y]).unwrap(), [None]);
    }
}
