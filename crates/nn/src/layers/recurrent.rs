//! One step of an LSTM and of a GRU, with the gates in torch's order.

use crate::error::Result;
use crate::graph::{Graph, NodeId};
use crate::ops::Activation;

impl Graph {
    /// Returns the next hidden and cell states. `share` is the input's share of the gates, with both biases.
    ///
    /// The planner fuses this into two kernels, so it must change with `plan/fuse.rs`.
    pub fn lstm_step(
        &mut self,
        share: NodeId,
        weight_hh: NodeId,
        [hidden, cell]: [NodeId; 2],
    ) -> Result<[NodeId; 2]> {
        let recurrent = self.linear(hidden, weight_hh, None)?;
        let gates = self.plus(share, recurrent)?;
        let [input, forget, candidate, output] = self.split(gates)?;
        let input = self.activate(Activation::Sigmoid, input)?;
        let forget = self.activate(Activation::Sigmoid, forget)?;
        let candidate = self.activate(Activation::Tanh, candidate)?;
        let output = self.activate(Activation::Sigmoid, output)?;

        let kept = self.mul(forget, cell)?;
        let added = self.mul(input, candidate)?;
        let cell = self.plus(kept, added)?;
        let squashed = self.activate(Activation::Tanh, cell)?;
        Ok([self.mul(output, squashed)?, cell])
    }

    /// Returns the next hidden state. `share` is the input's share of the gates, with its own bias.
    pub fn gru_step(
        &mut self,
        share: NodeId,
        weight_hh: NodeId,
        bias_hh: Option<NodeId>,
        hidden: NodeId,
    ) -> Result<NodeId> {
        let recurrent = self.linear(hidden, weight_hh, bias_hh)?;
        let [input_reset, input_update, input_new] = self.split(share)?;
        let [hidden_reset, hidden_update, hidden_new] = self.split(recurrent)?;
        let reset = self.plus(input_reset, hidden_reset)?;
        let reset = self.activate(Activation::Sigmoid, reset)?;
        let update = self.plus(input_update, hidden_update)?;
        let update = self.activate(Activation::Sigmoid, update)?;

        let remembered = self.mul(reset, hidden_new)?;
        let new = self.plus(input_new, remembered)?;
        let new = self.activate(Activation::Tanh, new)?;
        self.lerp(new, hidden, update)
    }
}
