//! `LSTM`, `GRU`, `RNN` and their cells, along an axis of the observation.

use super::table::Call;
use super::tensor::{ACROSS_ROWS, Element, Size, Tensor};
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::Flow;
use crate::bytecode::value::Value;
use crate::recovered::{Cell, Op};

/// What follows the names of the weights of one layer in one direction.
fn suffix(layer: usize, direction: usize) -> String {
    format!("_l{layer}{}", ["", "_reverse"][direction])
}

impl Machine<'_, '_> {
    fn cell_of(&mut self, class: &str, module: Value) -> Flow<Cell> {
        Ok(match class {
            "LSTM" | "LSTMCell" => Cell::Lstm,
            "GRU" | "GRUCell" => Cell::Gru,
            _ => match self
                .get(module, "nonlinearity")
                .and_then(|name| self.text_argument(name))?
                .as_ref()
            {
                "relu" => Cell::RnnRelu,
                _ => Cell::RnnTanh,
            },
        })
    }

    pub(super) fn initialize_recurrent(
        &mut self,
        module: Value,
        call: &Call,
        has_bias: bool,
    ) -> Flow<()> {
        let (inputs, hidden) = (
            self.natural(call["input_size"])?,
            self.natural(call["hidden_size"])?,
        );
        let gates = self.cell_of(call.name, module)?.gates() * hidden;
        let add = |machine: &mut Self, suffix: &str, inputs: usize| {
            machine.add_parameter(
                module,
                &format!("weight_ih{suffix}"),
                Some(&[gates, inputs]),
            )?;
            machine.add_parameter(
                module,
                &format!("weight_hh{suffix}"),
                Some(&[gates, hidden]),
            )?;
            machine.add_parameter(
                module,
                &format!("bias_ih{suffix}"),
                has_bias.then_some(&[gates]),
            )?;
            machine.add_parameter(
                module,
                &format!("bias_hh{suffix}"),
                has_bias.then_some(&[gates]),
            )
        };
        if call.name.ends_with("Cell") {
            return add(self, "", inputs);
        }
        let directions = 1 + usize::from(self.truth(call["bidirectional"])?);
        for layer in 0..self.positive(call["num_layers"])? {
            for direction in 0..directions {
                add(
                    self,
                    &suffix(layer, direction),
                    if layer == 0 {
                        inputs
                    } else {
                        directions * hidden
                    },
                )?;
            }
        }
        Ok(())
    }

    /// One layer in one direction over `[rows, steps, features]`, from states of `[rows, hidden]`.
    /// Returns each step's output, and the last states.
    fn recur(
        &mut self,
        cell: Cell,
        module: Value,
        suffix: &str,
        x: &Tensor,
        states: Option<Vec<Tensor>>,
    ) -> Flow<(Tensor, Vec<Tensor>)> {
        self.require_free_axes(x, 2)?;
        let mut weights = Vec::new();
        for name in ["weight_ih", "weight_hh", "bias_ih", "bias_hh"] {
            let weight = self.get(module, &format!("{name}{suffix}"))?;
            weights.push(self.optional_tensor(Some(weight))?);
        }
        let count = 1 + usize::from(cell == Cell::Lstm);
        let hidden = self
            .get(module, "hidden_size")
            .and_then(|size| self.natural(size))?;
        let shape = [x.size(0), Size::Fixed(1), Size::Fixed(hidden)];
        let mut first = Vec::new();
        for at in 0..count {
            let mut state = match states.as_ref().map(|states| states.get(at)) {
                None => self.filled(&shape, 0.0, Element::Float)?,
                Some(Some(state)) if state.rank() == 2 && state.size(0) == shape[0] => {
                    self.unsqueeze(state, 1)?
                }
                Some(_) => return self.misuse("gets states that do not fit its input"),
            };
            // Zeros are the same in any order of the rows.
            if states.is_none() {
                state.batch = x.batch;
            }
            if state.batch != x.batch {
                return self.misuse(ACROSS_ROWS);
            }
            first.push(state);
        }
        let mut inputs: Vec<_> = weights.iter().map(Option::as_ref).collect();
        inputs.extend([first.first(), first.get(1)]);
        let all = self.step_on(Op::Recurrent(cell), x, &inputs)?;
        let steps = x.sizes[1];
        let last = (0..count)
            .map(|at| self.select_at(&all, 1, steps - 1 + at))
            .collect::<Flow<_>>()?;
        Ok((self.slice_along(&all, 1, 0..steps)?, last))
    }

    /// A tuple of an LSTM's two states, or the one state of the others.
    fn states_value(&mut self, states: Vec<Tensor>) -> Flow<Value> {
        match states
            .into_iter()
            .map(|state| self.new_variable(state))
            .collect::<Flow<Vec<_>>>()?[..]
        {
            [only] => Ok(only),
            ref both => self.tuple(both.to_vec()),
        }
    }

    pub(super) fn run_recurrent(&mut self, class: &str, module: Value, call: &Call) -> Flow<Value> {
        if call.name == "flatten_parameters" {
            return Ok(Value::None);
        }
        let cell = self.cell_of(class, module)?;
        let x = self.tensor(call["input"])?;
        let states = call
            .given("hx")
            .map(|states| self.tensors(states))
            .transpose()?;
        match (class.ends_with("Cell"), x.rank()) {
            (true, 2) => {
                let step = self.unsqueeze(&x, 1)?;
                let (_, last) = self.recur(cell, module, "", &step, states)?;
                self.states_value(last)
            }
            (false, 3) => self.run_layers(cell, module, &x, states),
            _ => self.misuse(ACROSS_ROWS),
        }
    }

    fn run_layers(
        &mut self,
        cell: Cell,
        module: Value,
        x: &Tensor,
        states: Option<Vec<Tensor>>,
    ) -> Flow<Value> {
        let mut flag = |name| self.get(module, name).and_then(|flag| self.truth(flag));
        let (is_batch_first, is_training) = (flag("batch_first")?, flag("training")?);
        let directions = 1 + usize::from(flag("bidirectional")?);
        let depth = self
            .get(module, "num_layers")
            .and_then(|count| self.positive(count))?;
        let rate = if is_training {
            self.get(module, "dropout")
                .and_then(|rate| self.real(rate))?
        } else {
            0.0
        };
        if states
            .iter()
            .flatten()
            .any(|state| state.rank() != 3 || state.size(0) != Size::Fixed(depth * directions))
        {
            return self.misuse("gets states that do not fit its layers");
        }
        let mut x = if is_batch_first {
            x.clone()
        } else {
            self.transpose(x, 0, 1)?
        };
        let mut finals: Vec<Vec<Tensor>> = Vec::new();
        for layer in 0..depth {
            if layer > 0 {
                x = self.dropout(&x, rate, &[])?;
            }
            let mut outputs = Vec::new();
            for direction in 0..directions {
                let own = states.as_ref().map(|states| {
                    states
                        .iter()
                        .map(|all| self.select_at(all, 0, finals.len()))
                        .collect()
                });
                let own = own.map_or(Ok(None), |own: Flow<Vec<_>>| own.map(Some))?;
                let input = if direction == 1 {
                    self.flip(&x, 1)?
                } else {
                    x.clone()
                };
                let (output, last) =
                    self.recur(cell, module, &suffix(layer, direction), &input, own)?;
                outputs.push(if direction == 1 {
                    self.flip(&output, 1)?
                } else {
                    output
                });
                finals.push(last);
            }
            x = self.concat(&outputs, 2)?;
        }
        let of_all_layers = |at: usize| Vec::from_iter(finals.iter().map(|last| last[at].clone()));
        let stacked = (0..finals[0].len())
            .map(|at| self.stack(&of_all_layers(at), 0))
            .collect::<Flow<_>>()?;
        let output = if is_batch_first {
            x
        } else {
            self.transpose(&x, 0, 1)?
        };
        let pair = vec![self.new_variable(output)?, self.states_value(stacked)?];
        self.tuple(pair)
    }
}
