//! The same for a recovered network, where the features that change reach nothing but linear layers.

use std::collections::HashMap;

use super::super::list::unchanged;
use super::{Columns, Surgery};
use crate::error::{Error, Result};
use crate::lowering::blueprint::PartId;
use crate::recovered::{Op, Position, RecoveredNetwork, Trace};

/// A linear layer that reads changed features, by the positions of its weight and its bias.
type Readers = HashMap<usize, (Option<usize>, Columns)>;

impl Surgery<'_> {
    /// `source` is what the network at `module` reads.
    pub(super) fn recovered_inputs(&mut self, module: &str, source: PartId) -> Result<()> {
        let old = &self.blueprint.recovered[module];
        let parts = match old.position() {
            Position::Extractor => self.blueprint[source].inputs.clone(),
            _ => vec![source],
        };
        let inputs: Vec<_> = parts
            .iter()
            .map(|part| self.changed.get(&part.0).cloned())
            .collect();
        let readers = readers(old, &inputs).ok_or_else(|| {
            Error::unsupported(format!(
                "{} does more with the features that change than join them and pass them to linear layers, so it cannot take others",
                old.class
            ))
        })?;

        let mut new = RecoveredNetwork::clone(old);
        for (input, columns) in new.inputs.iter_mut().zip(&inputs) {
            if let Some(columns) = columns {
                input.shape = vec![columns.sources.len()];
            }
        }
        for (weight, (bias, columns)) in readers {
            // Each of a tied layer's names has a copy of its tensors.
            let names = |position: usize| {
                let tensors = old.tensors.iter().enumerate();
                let own = tensors.filter(|(at, tensor)| tensor.same_as.unwrap_or(*at) == position);
                Vec::from_iter(own.map(|(at, tensor)| (at, format!("{module}.{}", tensor.name))))
            };
            let (weights, biases) = (names(weight), bias.map(names).unwrap_or_default());
            self.read(
                &weights[0].1,
                biases.first().map(|(_, name)| name),
                &columns,
            )?;
            for copies in [&weights, &biases] {
                for (_, name) in copies.iter().skip(1) {
                    let first = self.tensor(&copies[0].1)?;
                    self.checkpoint.tensors.insert(name, first);
                }
            }
            for (at, _) in weights {
                new.tensors[at].shape[1] = columns.sources.len();
            }
        }
        self.checkpoint.set_recovered(new.checked()?);
        Ok(())
    }
}

/// `None` if a changed feature reaches anything else, or such a layer's tensors have another use.
fn readers(network: &RecoveredNetwork, inputs: &[Option<Columns>]) -> Option<Readers> {
    let mut readers = Readers::new();
    let mut other_uses = Vec::new();
    for trace in network.traces() {
        let widths = network.widths_of_steps(trace).ok()?;
        let mut changed: Vec<Option<Columns>> = Vec::new();
        for step in &trace.steps {
            let of = |position| changed[step.input(position)?].clone();
            let is_reached = (0..step.inputs.len()).any(|position| of(position).is_some());
            let tensor = |position| tensor_at(trace, step.input(position)?);
            changed.push(match step.op {
                Op::Input(position) => inputs[position].clone(),
                Op::Detach => of(0),
                _ if !is_reached => {
                    other_uses.extend((0..step.inputs.len()).filter_map(tensor));
                    None
                }
                Op::Dropout { .. } => of(0),
                Op::Concat { axis: 1 } => {
                    let mut whole = Columns::new(Vec::new(), 0, |_| None);
                    for position in 0..step.inputs.len() {
                        let len = widths[step.input(position)?]?;
                        whole.append(
                            &of(position)
                                .unwrap_or_else(|| Columns::new(unchanged(len), len, |_| None)),
                        );
                    }
                    Some(whole)
                }
                Op::Linear if step.input(2).is_none() || tensor(2).is_some() => {
                    let columns = of(0).filter(|columns| {
                        widths[step.inputs[0].unwrap_or(0)] == Some(columns.old_len)
                    })?;
                    let (bias, known) = readers
                        .entry(tensor(1)?)
                        .or_insert((tensor(2), columns.clone()));
                    if (*bias, &known.sources, &known.dropped)
                        != (tensor(2), &columns.sources, &columns.dropped)
                    {
                        return None;
                    }
                    None
                }
                _ => return None,
            });
        }
        if trace
            .outputs
            .iter()
            .any(|&output| changed[output].is_some())
        {
            return None;
        }
    }
    let biases: Vec<_> = readers.values().filter_map(|(bias, _)| *bias).collect();
    let is_shared =
        |(at, bias): (usize, &usize)| biases[..at].contains(bias) || other_uses.contains(bias);
    let is_alone = !biases.iter().enumerate().any(is_shared)
        && !other_uses.iter().any(|tensor| readers.contains_key(tensor));
    is_alone.then_some(readers)
}

/// A frozen parameter is read through a step that stops its gradient.
fn tensor_at(trace: &Trace, step: usize) -> Option<usize> {
    match trace.steps[step].op {
        Op::Detach => trace.tensor_at(trace.steps[step].input(0)?),
        _ => trace.tensor_at(step),
    }
}
