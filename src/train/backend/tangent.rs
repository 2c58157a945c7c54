//! Forward differentiation on our own kernels, for TRPO's Fisher-vector products.

use ckpt_kernels::Start;

use super::backward::Flow;
use super::pass::Pass;
use crate::graph::NodeId;
use crate::policy::forward::{Activations, Machine, copy_columns};
use crate::policy::program::Kind;
use crate::policy::weights::Weights;
use crate::train::error::{Error, Result};

/// Fills the slopes of the outputs with how fast each moves when the weights move by `direction`.
pub(super) fn run(
    machine: Machine,
    direction: &Weights,
    activations: &Activations,
    flow: &mut Flow,
    pass: &mut Pass,
) -> Result<()> {
    let mut tangent = Tangent {
        machine,
        direction,
        activations,
        flow,
        rows: pass.rows,
    };
    for &node in pass.nodes.iter().filter(|node| pass.needs_slopes[node.0]) {
        let mut moves = tangent.flow.lend(pass.rows * machine.program[node].width);
        tangent.of_layer(node, &mut moves)?;
        tangent.flow.waiting[node.0] = Some(moves);
    }
    for output in &mut pass.outputs {
        let moves = flow.waiting[output.node.0].as_deref();
        moves.unwrap_or_default().clone_into(&mut output.slopes);
    }
    for node in &pass.nodes {
        if let Some(moves) = flow.waiting[node.0].take() {
            flow.give_back(moves);
        }
    }
    Ok(())
}

struct Tangent<'a> {
    machine: Machine<'a>,
    direction: &'a Weights,
    activations: &'a Activations,
    flow: &'a mut Flow,
    rows: usize,
}

impl Tangent<'_> {
    /// A product moves with its weight and with its input.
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
                function.tangent(
                    cpu,
                    [x, self.activations.of(program, node)],
                    layer.width,
                    dy,
                );
            }
            (other, _) => return Err(Error::Unsupported(format!("TRPO cannot train {other:?}"))),
        }
        Ok(())
    }
}
