//! An LSTM along the batch, whose rows are consecutive steps. RecurrentPPO trains this way.

use ckpt_kernels::Lstm as Kernel;

use super::{At, Operation, Outer, View, floats};
use crate::error::{Error, Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{Shape, Type};

/// Its inputs and its result are those of [`ckpt_kernels::Lstm::forward`]. Only the first part of
/// the result, the hidden state, may be used further.
#[derive(Clone, Debug, PartialEq)]
pub struct Lstm;

/// Its inputs and its result are those of [`ckpt_kernels::Lstm::backward`].
#[derive(Clone, Debug, PartialEq)]
pub struct LstmGradient;

/// Fails unless each of `shapes` is a batch with that many parts of `hidden` numbers.
fn check_parts(hidden: usize, starts: Shape, shapes: [(Shape, usize); 2]) -> Result<()> {
    for (shape, parts) in shapes {
        ensure!(
            shape == Shape::batch_of(&[parts * hidden])? && starts == Shape::batch_of(&[])?,
            "{shape} does not fit an LSTM of {hidden} units"
        );
    }
    Ok(())
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

impl Operation for Lstm {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [gates, weight, initial, starts] = floats(inputs)?;
        let hidden = gates.width() / 4;
        ensure!(
            weight == Shape::fixed(&[hidden, 4 * hidden])?,
            "{weight} does not fit an LSTM of {hidden} units"
        );
        check_parts(hidden, starts, [(gates, 4), (initial, 2)])?;
        Ok(Type::float(Shape::batch_of(&[
            Kernel::SAVED_PARTS * hidden
        ])?))
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        let hidden = graph.shape(at.inputs[1])[0];
        let dy = graph.slice(dy, 1, 0..hidden)?;
        let weight = graph.transpose(at.inputs[1])?;
        let d_gates = graph.add(LstmGradient, &[at.output, weight, dy, at.inputs[3]])?;
        match at.input {
            0 => Ok(Some(d_gates)),
            1 => {
                let start = Kernel::HIDDEN_BEFORE * hidden;
                let before = graph.slice(at.output, 1, start..start + hidden)?;
                graph.add(Outer, &[before, d_gates]).map(Some)
            }
            _ => Err(Error::Unsupported(
                "an LSTM's initial states have no gradient".to_owned(),
            )),
        }
    }

    fn reference(&self, inputs: &[View], shape: &Shape, saved: &mut [f32]) -> Result<()> {
        let [shares, weight, initial, starts] = [0, 1, 2, 3].map(|which| inputs[which].values);
        let hidden = inputs[1].shape[0];
        let mut states = Vec::new();
        for (row, saved) in saved.chunks_mut(shape.width()).enumerate() {
            if row == 0 || starts[row] != 0.0 {
                states = initial[2 * hidden * row..][..2 * hidden].to_vec();
            }
            saved[2 * hidden..4 * hidden].copy_from_slice(&states);
            for gate in 0..4 * hidden {
                let terms = (0..hidden).map(|unit| states[unit] * weight[unit * 4 * hidden + gate]);
                let sum = shares[4 * hidden * row + gate] + terms.sum::<f32>();
                saved[4 * hidden + gate] = if gate / hidden == 2 {
                    sum.tanh()
                } else {
                    sigmoid(sum)
                };
            }
            for unit in 0..hidden {
                let [before, input, forget, candidate, output] =
                    [3, 4, 5, 6, 7].map(|part| saved[part * hidden + unit]);
                saved[hidden + unit] = forget * before + input * candidate;
                saved[unit] = output * saved[hidden + unit].tanh();
            }
            states.copy_from_slice(&saved[..2 * hidden]);
        }
        Ok(())
    }
}

impl Operation for LstmGradient {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        let [saved, weight, dy, starts] = floats(inputs)?;
        let hidden = dy.width();
        ensure!(
            weight == Shape::fixed(&[4 * hidden, hidden])?,
            "{weight} does not fit an LSTM of {hidden} units"
        );
        check_parts(hidden, starts, [(saved, Kernel::SAVED_PARTS), (dy, 1)])?;
        Ok(Type::float(Shape::batch_of(&[4 * hidden])?))
    }

    fn reference(&self, inputs: &[View], shape: &Shape, d_gates: &mut [f32]) -> Result<()> {
        let [saved, weight, dy, starts] = [0, 1, 2, 3].map(|which| inputs[which].values);
        let hidden = shape.width() / 4;
        let (mut d_hidden, mut d_cell) = (vec![0.0; hidden], vec![0.0; hidden]);
        for (row, d_gates) in d_gates.chunks_mut(4 * hidden).enumerate().rev() {
            for unit in 0..hidden {
                let [cell, before, input, forget, candidate, output] = [1, 3, 4, 5, 6, 7]
                    .map(|part| saved[(row * Kernel::SAVED_PARTS + part) * hidden + unit]);
                let dh = dy[row * hidden + unit] + d_hidden[unit];
                let dc = d_cell[unit] + dh * output * (1.0 - cell.tanh().powi(2));
                d_cell[unit] = dc * forget;
                d_gates[unit] = dc * candidate * input * (1.0 - input);
                d_gates[hidden + unit] = dc * before * forget * (1.0 - forget);
                d_gates[2 * hidden + unit] = dc * input * (1.0 - candidate * candidate);
                d_gates[3 * hidden + unit] = dh * cell.tanh() * output * (1.0 - output);
            }
            for (unit, sum) in d_hidden.iter_mut().enumerate() {
                let terms =
                    (0..4 * hidden).map(|gate| d_gates[gate] * weight[gate * hidden + unit]);
                *sum = terms.sum();
            }
            if starts[row] != 0.0 {
                d_hidden.fill(0.0);
                d_cell.fill(0.0);
            }
        }
        Ok(())
    }
}

impl Graph {
    /// The hidden state after each row. `gates` is the input's share of the gates, with the biases.
    /// `initial` has a hidden and a cell state for each row, which count where `starts` is not 0.
    pub fn lstm_along_batch(
        &mut self,
        gates: NodeId,
        weight_hh: NodeId,
        initial: NodeId,
        starts: NodeId,
    ) -> Result<NodeId> {
        let transposed = self.transpose(weight_hh)?;
        let saved = self.add(Lstm, &[gates, transposed, initial, starts])?;
        self.slice(saved, 1, 0..self.shape(weight_hh).width())
    }
}
