//! From an instruction to its kernel.

use ckpt_kernels::{self as kernels, Cpu, Dense, Left, Start, Strided, Strides, Window};

use super::machine::Machine;
use crate::backend::Seeds;
use crate::error::Result;
use crate::ops::{Linear, Op, Operation, Pad, Reduce, Reduction, View};
use crate::plan::{Instruction, Kernel, Place};
use crate::shape::Shape;

pub(super) struct Call<'a, 'b> {
    pub machine: &'a Machine<'b>,
    pub instruction: &'a Instruction,
}

impl Call<'_, '_> {
    /// Where the instruction overwrites an input, `y` holds that input.
    #[inline]
    pub fn compute(&self, seeds: &mut Seeds, y: &mut [f32]) -> Result<()> {
        let cpu = self.machine.cpu;
        let lstm = kernels::Lstm {
            hidden: self.instruction.output.shape.width(),
        };
        match &self.instruction.kernel {
            Kernel::Op(op) => self.operation(op, seeds, y)?,
            Kernel::Copy => self.load(0, y),
            Kernel::ScaledImages(divisor) => self.scaled_images(*divisor, y)?,
            Kernel::LstmCell => lstm.next_cell(cpu, self.input(0), self.input(1), y),
            Kernel::LstmHidden => lstm.next_hidden(cpu, self.input(0), self.input(1), y),
        }
        if let Some(function) = self.instruction.activation {
            function.forward(cpu, y);
        }
        Ok(())
    }

    #[inline]
    fn operation(&self, op: &Op, seeds: &mut Seeds, y: &mut [f32]) -> Result<()> {
        let cpu = self.machine.cpu;
        let width = self.instruction.output.shape.width();
        match op {
            // The planner makes no task of these.
            Op::Input(_) | Op::Parameter(_) | Op::Constant(_) => {}
            Op::Reshape(_) | Op::StopGradient(_) => self.load(0, y),
            Op::BatchSize(_) => y.fill(self.machine.rows as f32),
            Op::DropoutMask(mask) => cpu.dropout_mask(seeds.next(), mask.rate, y),
            Op::Unary(function) => {
                self.load(0, y);
                function.apply(cpu, y);
            }
            Op::Activation(function) => {
                self.load(0, y);
                function.forward(cpu, y);
            }
            Op::ActivationGradient(gradient) => {
                self.load(0, y);
                gradient.0.backward(cpu, self.input(1), y);
            }
            Op::Binary(function) => {
                let is_read = |position| self.instruction.overwrites != Some(position);
                let operands =
                    [0, 1].map(|position| is_read(position).then(|| self.broadcast(position)));
                function.apply(cpu, &self.output_shape(), operands, y);
            }
            Op::Select(_) => {
                let operands = [0, 1, 2].map(|position| self.broadcast(position));
                cpu.select(&self.output_shape(), operands, y);
            }
            Op::Cast(cast) => {
                self.load(0, y);
                y.iter_mut().for_each(|value| *value = cast.value(*value));
            }
            Op::Permute(axes) => self.copy_strided(cpu, 0, axes.strides(self.shape(0)), y),
            Op::Expand(_) => self.copy_strided(cpu, 0, self.shape(0).strides(), y),
            Op::Slice(slice) => {
                let strides = self.shape(0).strides();
                self.copy_strided(cpu, slice.range.start * strides[slice.axis], strides, y);
            }
            Op::Pad(pad) => self.pad(pad, y),
            Op::Concat(concat) => self.concat(concat.axis, y),
            Op::Reduce(reduce) => return self.reduce(reduce, y),
            Op::Softmax(_) => {
                self.load(0, y);
                cpu.softmax(y, width);
            }
            Op::Linear(linear) => self.linear(linear, y),
            Op::Outer(_) => self
                .dense(width)
                .outer(cpu, self.input(0), self.input(1), y),
            Op::MatMul(_) => return self.matmul(y),
            Op::Convolution(convolution) => {
                let layer = layer(convolution.0, self.shape(0), width)?;
                layer.forward(cpu, self.input(0), self.padded(1), self.bias(), y);
            }
            Op::ConvolutionInputGradient(gradient) => {
                let layer = layer(gradient.window, &gradient.images, self.shape(0).width())?;
                layer.input_gradient(cpu, self.input(0), self.padded(1), y);
            }
            Op::ConvolutionWeightGradient(gradient) => {
                let layer = layer(gradient.0, self.shape(0), width)?;
                layer.weight_gradient(cpu, self.input(0), self.input(1), y);
            }
            Op::MaxPool(pool) => pool
                .0
                .max_pool(cpu, self.shape(0).last()?, self.input(0), y),
            Op::Lstm(_) => {
                let hidden = self.shape(1)[0];
                kernels::Lstm { hidden }.forward(cpu, self.lstm_inputs(), y);
            }
            Op::LstmGradient(_) => {
                kernels::Lstm { hidden: width / 4 }.backward(cpu, self.lstm_inputs(), y);
            }
            // Their plain loops are as fast as any.
            Op::Gather(_)
            | Op::ScatterAdd(_)
            | Op::OneHot(_)
            | Op::ArgMax(_)
            | Op::MaxPoolGather(_)
            | Op::MaxPoolScatter(_) => return self.plainly(op, y),
        }
        Ok(())
    }

    #[inline]
    fn shape(&self, position: usize) -> &Shape {
        &self.instruction.inputs[position].shape
    }

    fn output_shape(&self) -> Shape {
        self.instruction.output.shape.for_rows(self.machine.rows)
    }

    #[inline]
    fn padded(&self, position: usize) -> &[f32] {
        self.machine.padded(&self.instruction.inputs[position])
    }

    #[inline]
    fn input(&self, position: usize) -> &[f32] {
        &self.padded(position)[..self.shape(position).count_for(self.machine.rows)]
    }

    fn broadcast(&self, position: usize) -> Strided<'_> {
        Strided {
            values: self.padded(position),
            strides: self.shape(position).strides(),
        }
    }

    /// Makes `y` a copy of an input, unless it is that input.
    #[inline]
    fn load(&self, position: usize, y: &mut [f32]) {
        if self.instruction.overwrites != Some(position) {
            y.copy_from_slice(self.input(position));
        }
    }

    fn copy_strided(&self, cpu: &Cpu, start: usize, strides: Strides, y: &mut [f32]) {
        let values = &self.input(0)[start..];
        cpu.copy_strided(&self.output_shape(), Strided { values, strides }, y);
    }

    /// For an operation with one or two inputs.
    fn plainly(&self, op: &dyn Operation, y: &mut [f32]) -> Result<()> {
        let count = self.instruction.inputs.len();
        let views = [0, count - 1].map(|position| View {
            values: self.input(position),
            shape: self.shape(position).for_rows(self.machine.rows),
        });
        op.reference(&views[..count], &self.output_shape(), y)
    }

    fn scaled_images(&self, divisor: f32, y: &mut [f32]) -> Result<()> {
        let [channels, height, width] = self.shape(0).last()?;
        let (cpu, sizes) = (self.machine.cpu, [channels, height * width]);
        match (self.machine.pixels, &self.instruction.inputs[0].place) {
            (Some(pixels), Place::Input(0)) => cpu.scale_images(pixels, sizes, divisor, y),
            _ => cpu.scale_images(self.input(0), sizes, divisor, y),
        }
        Ok(())
    }

    fn pad(&self, pad: &Pad, y: &mut [f32]) {
        let [_, size, inner] = self.shape(0).around(pad.axis..pad.axis + 1);
        let padded = y.chunks_exact_mut((pad.before + size + pad.after) * inner);
        for (x, y) in self.input(0).chunks_exact(size * inner).zip(padded) {
            let (before, rest) = y.split_at_mut(pad.before * inner);
            let (inside, after) = rest.split_at_mut(x.len());
            before.fill(pad.value);
            inside.copy_from_slice(x);
            after.fill(pad.value);
        }
    }

    fn concat(&self, axis: usize, y: &mut [f32]) {
        let width = self.instruction.output.shape[axis..].iter().product();
        let mut start = 0;
        for position in 0..self.instruction.inputs.len() {
            let len = self.shape(position)[axis..].iter().product();
            for (x, y) in self
                .input(position)
                .chunks_exact(len)
                .zip(y.chunks_exact_mut(width))
            {
                y[start..start + len].copy_from_slice(x);
            }
            start += len;
        }
    }

    fn reduce(&self, reduce: &Reduce, y: &mut [f32]) -> Result<()> {
        let (cpu, x) = (self.machine.cpu, self.input(0));
        let inner = self.shape(0)[reduce.axes.end..].iter().product();
        match reduce.reduction {
            Reduction::Max => return self.plainly(reduce, y),
            Reduction::Sum if inner == 1 => cpu.row_sums(x, y),
            Reduction::Sum => {
                y.fill(0.0);
                let blocks = x.chunks_exact(x.len() / y.len() * inner);
                for (rows, sum) in blocks.zip(y.chunks_exact_mut(inner)) {
                    cpu.add_rows(rows, sum);
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn dense(&self, outputs: usize) -> Dense {
        let x = self.shape(0);
        let rows: usize = x[..x.len() - 1].iter().product();
        Dense {
            rows: if x.is_batched() {
                rows * self.machine.rows
            } else {
                rows
            },
            inputs: x.width(),
            outputs,
        }
    }

    #[inline]
    fn bias(&self) -> Start<'_> {
        match self.instruction.inputs.len() {
            3 => Start::Row(self.input(2)),
            _ => Start::Zero,
        }
    }

    #[inline]
    fn linear(&self, linear: &Linear, y: &mut [f32]) {
        let output = &self.instruction.output.shape;
        let start = match self.instruction.inputs.get(2) {
            Some(term) if term.shape.len() == output.len() => {
                self.load(2, y);
                Start::Kept
            }
            _ => self.bias(),
        };
        let (cpu, dense) = (self.machine.cpu, self.dense(output.width()));
        if linear.is_transposed {
            dense.forward_by_rows(cpu, self.input(0), self.input(1), start, y);
        } else {
            dense.forward(cpu, self.input(0), self.padded(1), start, y);
        }
    }

    fn matmul(&self, y: &mut [f32]) -> Result<()> {
        let [rows, depth] = self.shape(0).last()?;
        let columns = self.shape(1).width();
        let (left, right) = (self.input(0), self.padded(1));
        for (index, y) in y.chunks_exact_mut(rows * columns).enumerate() {
            let left = Left::new(&left[index * rows * depth..], rows, depth);
            let right = &right[index * depth * columns..];
            self.machine
                .cpu
                .multiply(left, right, columns, Start::Zero, y);
        }
        Ok(())
    }

    fn lstm_inputs(&self) -> [&[f32]; 4] {
        [self.input(0), self.padded(1), self.input(2), self.input(3)]
    }
}

fn layer(window: Window, images: &Shape, filters: usize) -> Result<kernels::Convolution> {
    Ok(kernels::Convolution {
        image: images.last()?,
        filters,
        window,
    })
}
