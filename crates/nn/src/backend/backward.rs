//! Backpropagation on our own kernels: from the last node to the first.

use ckpt_kernels::{Buffer, Dense, Lstm};

use super::pass::Pass;
use crate::forward::{Activations, Machine, copy_columns};
use crate::graph::NodeId;
use crate::program::{Kind, Program, RenormSlots, SlotId};

/// The gradients that wait at each node. A buffer is reused as soon as it is done with, while the
/// cache still holds it.
pub(super) struct Flow {
    pub waiting: Vec<Option<Buffer>>,
    spare: Vec<Buffer>,
}

impl Flow {
    pub fn new(program: &Program) -> Self {
        Self {
            waiting: vec![None; program.layers.len()],
            spare: Vec::new(),
        }
    }

    /// `len` numbers of any value.
    pub fn lend(&mut self, len: usize) -> Buffer {
        let mut buffer = self.spare.pop().unwrap_or_default();
        buffer.reuse(len);
        buffer
    }

    pub fn give_back(&mut self, buffer: Buffer) {
        self.spare.push(buffer);
    }
}

pub(super) struct Backward<'a> {
    pub machine: Machine<'a>,
    pub activations: &'a mut Activations,
    pub flow: &'a mut Flow,
    pub gradient: &'a mut [f32],
    pub pass: &'a mut Pass,
}

impl Backward<'_> {
    pub fn run(mut self) {
        for &slot in &self.pass.slots {
            self.gradient[self.machine.program[slot].range.clone()].fill(0.0);
        }
        for position in 0..self.pass.outputs.len() {
            let output = &self.pass.outputs[position];
            if !output.grads.is_empty() {
                let mut grads = self.flow.lend(output.grads.len());
                grads.copy_from_slice(&output.grads);
                self.send(output.node, grads);
            }
        }
        for position in (0..self.pass.nodes.len()).rev() {
            let node = self.pass.nodes[position];
            if let Some(grads) = self.flow.waiting[node.0].take() {
                self.through(node, grads);
            }
        }
    }

    /// Adds to what waits at `node`.
    fn send(&mut self, node: NodeId, grads: Buffer) {
        match &mut self.flow.waiting[node.0] {
            Some(sum) => self.machine.cpu.add_rows(&grads, sum),
            waiting if self.pass.needs_grads[node.0] => return *waiting = Some(grads),
            _ => {}
        }
        self.flow.give_back(grads);
    }

    /// Room for the gradients of `input`, if the goal needs them.
    fn lend_for(&mut self, input: NodeId) -> Option<Buffer> {
        if self.pass.needs_grads[input.0] {
            Some(
                self.flow
                    .lend(self.pass.rows * self.machine.program[input].width),
            )
        } else {
            None
        }
    }

    fn through(&mut self, node: NodeId, mut dy: Buffer) {
        let Machine { cpu, program, .. } = self.machine;
        let layer = &program[node];
        match &layer.kind {
            Kind::Action => dy[..].clone_into(&mut self.pass.action_grads),
            Kind::Concat => self.through_concat(node, &dy),
            Kind::Same { .. } => return self.send(layer.inputs[0], dy),
            Kind::Linear { weight, bias } => {
                self.through_matmul(node, *weight, bias.as_slice(), &dy)
            }
            Kind::Convolution { .. } => self.through_convolution(node, &dy),
            Kind::Activation(function) => {
                let values = [layer.inputs[0], node].map(|node| self.activations.of(program, node));
                function.backward(cpu, values, layer.width, &mut dy);
                return self.send(layer.inputs[0], dy);
            }
            Kind::Lstm { .. } => self.through_lstm(node, &dy),
            Kind::Renorm(slots) => self.through_renorm(node, slots, &dy),
            Kind::Clamp(bound) => {
                for (grad, x) in dy
                    .iter_mut()
                    .zip(self.activations.of(program, layer.inputs[0]))
                {
                    *grad *= f32::from(x.abs() < *bound);
                }
                return self.send(layer.inputs[0], dy);
            }
            // No parameter comes before the first four, and QR-DQN's loss is on the quantiles.
            Kind::Unused
            | Kind::Observation { .. }
            | Kind::ScaleImage
            | Kind::OneHot(_)
            | Kind::QuantileMean(_) => {}
        }
        self.flow.give_back(dy);
    }

    fn through_concat(&mut self, node: NodeId, dy: &[f32]) {
        let program = self.machine.program;
        let mut column = 0;
        for &part in &program[node].inputs {
            if let Some(mut dx) = self.lend_for(part) {
                copy_columns(dy, column, &mut dx, 0, program[part].width, self.pass.rows);
                self.send(part, dx);
            }
            column += program[part].width;
        }
    }

    fn through_matmul(&mut self, node: NodeId, weight: SlotId, biases: &[SlotId], dy: &[f32]) {
        let Machine {
            cpu,
            program,
            weights,
        } = self.machine;
        let input = program[node].inputs[0];
        let dense = self.machine.dense(node, self.pass.rows);
        if self.pass.learns[node.0] {
            let x = self.activations.of(program, input);
            dense.add_weight_gradient(
                cpu,
                x,
                dy,
                &mut self.gradient[program[weight].range.clone()],
            );
            for &bias in biases {
                cpu.add_rows(dy, &mut self.gradient[program[bias].range.clone()]);
            }
        }
        if let Some(mut dx) = self.lend_for(input) {
            dense.backward(cpu, dy, weights.matrix(weight), &mut dx);
            self.send(input, dx);
        }
    }

    fn through_convolution(&mut self, node: NodeId, dy: &[f32]) {
        let Machine {
            cpu,
            program,
            weights,
        } = self.machine;
        let Kind::Convolution {
            sizes,
            weight,
            bias,
        } = program[node].kind
        else {
            return;
        };
        let input = program[node].inputs[0];
        let ranges = [weight, bias].map(|slot| program[slot].range.clone());
        if self.pass.learns[node.0]
            && let Ok([d_weight, d_bias]) = self.gradient.get_disjoint_mut(ranges)
        {
            sizes.add_gradients(
                cpu,
                self.activations.of(program, input),
                dy,
                d_weight,
                d_bias,
            );
        }
        if let Some(mut dx) = self.lend_for(input) {
            sizes.backward(cpu, dy, weights.matrix(weight), &mut dx);
            self.send(input, dx);
        }
    }

    fn through_lstm(&mut self, node: NodeId, dy: &[f32]) {
        let Machine {
            cpu,
            program,
            weights,
        } = self.machine;
        let Kind::Lstm {
            weight_ih,
            weight_hh,
            biases,
            ..
        } = &program[node].kind
        else {
            return;
        };
        let hidden = program[node].width;
        let mut lstm = std::mem::take(&mut self.activations.lstms[node.0]);
        Lstm { hidden }.backward(
            cpu,
            weights.matrix(*weight_hh),
            &self.activations.runs,
            dy,
            &mut lstm,
        );
        let recurrent = Dense {
            rows: self.pass.rows,
            inputs: hidden,
            outputs: 4 * hidden,
        };
        recurrent.add_weight_gradient(
            cpu,
            &lstm.before[0],
            &lstm.gates,
            &mut self.gradient[program[*weight_hh].range.clone()],
        );
        self.through_matmul(node, *weight_ih, biases, &lstm.gates);
        self.activations.lstms[node.0] = lstm;
    }

    fn through_renorm(&mut self, node: NodeId, slots: &RenormSlots, dy: &[f32]) {
        let Machine {
            cpu,
            program,
            weights,
        } = self.machine;
        let input = program[node].inputs[0];
        let mut dx = self.flow.lend(dy.len());
        let mut own = self.flow.lend(2 * program[node].width);
        let (d_scale, d_bias) = own.split_at_mut(program[node].width);
        let batch = &self.activations.renorms[node.0];
        slots.layer(weights).backward(
            cpu,
            batch,
            self.activations.of(program, input),
            dy,
            &mut dx,
            [d_scale, d_bias],
        );
        if self.pass.learns[node.0] {
            cpu.add_rows(
                d_scale,
                &mut self.gradient[program[slots.scale].range.clone()],
            );
            cpu.add_rows(
                d_bias,
                &mut self.gradient[program[slots.bias].range.clone()],
            );
        }
        self.flow.give_back(own);
        self.send(input, dx);
    }
}
