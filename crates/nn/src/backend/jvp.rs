//! Forward-mode differentiation on our own kernels, for TRPO's Fisher-vector products.

use ckpt_kernels::Start;

use super::backward::Flow;
use super::pass::Pass;
use crate::error::{Error, Result};
use crate::forward::{Activations, Machine, copy_columns};
use crate::graph::NodeId;
use crate::program::Kind;
use crate::weights::Weights;

/// Computes the Jacobian-vector product of the outputs with `direction`, into their `grads`.
pub(super) fn run(
    machine: Machine,
    direction: &Weights,
    activations: &Activations,
    flow: &mut Flow,
    pass: &mut Pass,
) -> Result<()> {
    let mut jvp = Jvp {
        machine,
        direction,
        activations,
        flow,
        rows: pass.rows,
    };
    for &node in pass.nodes.iter().filter(|node| pass.needs_grads[node.0]) {
        let mut moves = jvp.flow.lend(pass.rows * machine.program[node].width);
        jvp.of_layer(node, &mut moves)?;
        jvp.flow.waiting[node.0] = Some(moves);
    }
    for output in &mut pass.outputs {
        let moves = flow.waiting[output.node.0].as_deref();
        moves.unwrap_or_default().clone_into(&mut output.grads);
    }
    for node in &pass.nodes {
        if let Some(moves) = flow.waiting[node.0].take() {
            flow.give_back(moves);
        }
    }
    Ok(())
}

struct Jvp<'a> {
    machine: Machine<'a>,
    direction: &'a Weights,
    activations: &'a Activations,
    flow: &'a mut Flow,
    rows: usize,
}

impl Jvp<'_> {
    /// The product rule: `d(W x) = dW x + W dx`.
    fn of_layer(&mut self, node: NodeId, dy: &mut [f32]) -> Result<()> {
        let Machine {
            cpu,
            program,
            weights,
        } = self.machine;
        let layer = &program[node];
        let x = self.activations.of(program, layer.inputs[0]);
        let dx = self.flow.waiting[layer.inputs[0].0].as_deref();
        match (&layer.kind, dx) {
            (Kind::Same { .. }, Some(dx)) => dy.copy_from_slice(dx),
            (Kind::Concat, _) => {
                dy.fill(0.0);
                let mut column = 0;
                for &part in &layer.inputs {
                    if let Some(dx) = &self.flow.waiting[part.0] {
                        copy_columns(dx, 0, dy, column, program[part].width, self.rows);
                    }
                    column += program[part].width;
                }
            }
            (Kind::Linear { weight, bias }, _) => {
                let dense = self.machine.dense(node, self.rows);
                let start = bias.map_or(Start::Zero, |bias| Start::Row(self.direction.get(bias)));
                dense.forward(cpu, x, self.direction.matrix(*weight), start, dy);
                if let Some(dx) = dx {
                    dense.forward(cpu, dx, weights.matrix(*weight), Start::Kept, dy);
                }
            }
            (
                Kind::Convolution {
                    sizes,
                    weight,
                    bias,
                },
                _,
            ) => {
                let bias = Start::Row(self.direction.get(*bias));
                sizes.forward(cpu, x, self.direction.matrix(*weight), bias, dy);
                if let Some(dx) = dx {
                    sizes.forward(cpu, dx, weights.matrix(*weight), Start::Kept, dy);
                }
            }
            (Kind::Activation(function), Some(dx)) => {
                dy.copy_from_slice(dx);
                function.jvp(
                    cpu,
                    [x, self.activations.of(program, node)],
                    layer.width,
                    dy,
                );
            }
            (other, _) => {
                return Err(Error::Unsupported(format!(
                    "there is no Jacobian-vector product for {other:?}, which TRPO needs"
                )));
            }
        }
        Ok(())
    }
}
