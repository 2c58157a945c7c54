//! Each operation as ONNX operators. Only common ones are used, so that small runtimes can read the model.

use ckpt_kernels::Window;

use super::proto::{Attribute, Element};
use super::writer::{Held, Writer, element, in_order};
use crate::error::Result;
use crate::graph::{Node, NodeId};
use crate::ops::{
    Activation, Binary, Linear, Op, Pad, Permute, Reduce, Reduction, Slice, Unary, only_in_training,
};
use crate::shape::Shape;

/// Where ONNX's axes of an image are among ours.
const CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];

impl Writer<'_> {
    /// `None` for an input, which has a port, and for a constant, which is written where it is used.
    pub(super) fn operation(&mut self, id: NodeId) -> Result<Option<Held>> {
        let node = &self.graph[id];
        let rank = node.shape.len();
        let order = self.order_for(node);
        let mut inputs = Vec::new();
        if !matches!(
            node.op,
            Op::Permute(_) | Op::Convolution(_) | Op::MaxPool(_)
        ) {
            for &input in &node.inputs {
                inputs.push(match &order {
                    Some(order) => self.fetch_as(input, order)?,
                    None => self.fetch(input)?,
                });
            }
        }
        let order = order.unwrap_or_else(|| in_order(rank));
        let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
        let x = inputs.first().copied().unwrap_or_default();
        let axis = |axis: usize| vec![Attribute::of_int("axis", axis as i64)];
        let name = match &node.op {
            Op::Input(_) | Op::Constant(_) => return Ok(None),
            Op::BatchSize(_) => {
                let size = self.batch_size()?;
                let size = self.cast(&size, Element::I64, Element::F32);
                self.with("Squeeze", &[&size], Vec::new())
            }
            Op::Unary(function) => self.unary(*function, x),
            Op::Activation(function) => self.activation(*function, x),
            Op::Binary(function) => self.binary(*function, &inputs),
            Op::Select(_) => self.node("Where", &inputs),
            Op::Cast(cast) => self.cast(
                x,
                element(self.graph[node.inputs[0]].dtype),
                element(cast.0),
            ),
            Op::Reshape(reshape) => self.reshape(x, &reshape.0),
            Op::StopGradient(_) => x.to_owned(),
            Op::Permute(axes) => return self.permuted(node.inputs[0], axes).map(Some),
            Op::Expand(expand) => self.expand(x, &expand.0)?,
            Op::Slice(slice) => self.slice(x, slice),
            Op::Pad(pad) => self.pad(x, pad, &order),
            Op::Concat(concat) => self.with("Concat", &inputs, axis(concat.axis)),
            Op::Gather(gather) => self.with("Gather", &inputs, axis(gather.axis)),
            Op::OneHot(sizes) => self.one_hot(x, &sizes.0),
            Op::Reduce(reduce) => self.reduce(x, reduce),
            Op::ArgMax(_) => self.with("ArgMax", &inputs, axis(rank - 1)),
            Op::Softmax(_) => self.with("Softmax", &inputs, axis(rank - 1)),
            Op::Linear(linear) => self.linear(linear, &inputs, rank),
            Op::MatMul(_) => self.node("MatMul", &inputs),
            Op::Convolution(convolution) => {
                return self.slide("Conv", convolution.0, node).map(Some);
            }
            Op::MaxPool(pool) => return self.slide("MaxPool", pool.0, node).map(Some),
            op @ only_in_training!() => return Err(op.cannot_export()),
        };
        Ok(Some(Held { name, order }))
    }

    /// For an operation that works in any order of axes, the order that its largest input has already.
    fn order_for(&self, node: &Node) -> Option<Permute> {
        use Op::{Activation, Binary, Cast, Pad, Select, StopGradient, Unary};
        let (Unary(_) | Activation(_) | Binary(_) | Select(_) | Cast(_) | StopGradient(_) | Pad(_)) =
            node.op
        else {
            return None;
        };
        let computed = node
            .inputs
            .iter()
            .rev()
            .filter(|&&input| self.held(input).is_some());
        let largest = computed.max_by_key(|&&input| self.graph.shape(input).count())?;
        Some(self.held(*largest)?.order)
    }

    fn permuted(&mut self, source: NodeId, axes: &Permute) -> Result<Held> {
        let (name, order) = match self.held(source) {
            Some(held) => (held.name, held.order),
            None => (self.fetch(source)?, in_order(axes.0.len())),
        };
        let order = Permute(order.apply(&axes.inverse().0));
        Ok(Held { name, order })
    }

    fn unary(&mut self, function: Unary, x: &str) -> String {
        let operator = match function {
            Unary::Neg => "Neg",
            Unary::Abs => "Abs",
            Unary::Sign => "Sign",
            Unary::Floor => "Floor",
            Unary::Round => {
                self.need(11, "Round");
                "Round"
            }
            Unary::Square => return self.node("Mul", &[x, x]),
            Unary::Sqrt => "Sqrt",
            Unary::Exp => "Exp",
            Unary::Log => "Log",
            Unary::Sin => "Sin",
            Unary::Cos => "Cos",
            Unary::Atan => "Atan",
            Unary::Erf => "Erf",
            Unary::Clamp(low, high) => return self.clip(x, low, high),
        };
        self.node(operator, &[x])
    }

    fn clip(&mut self, x: &str, low: f32, high: f32) -> String {
        if self.opset < 11 {
            let bounds = vec![
                Attribute::of_float("min", low),
                Attribute::of_float("max", high),
            ];
            return self.with("Clip", &[x], bounds);
        }
        let [low, high] = [low, high].map(|bound| self.floats(&[], &[bound]));
        self.node("Clip", &[x, &low, &high])
    }

    fn activation(&mut self, function: Activation, x: &str) -> String {
        let alpha = |alpha| vec![Attribute::of_float("alpha", alpha)];
        // These are `x (1 + odd) / 2`.
        let odd = match function {
            Activation::ReLU => return self.node("Relu", &[x]),
            Activation::LeakyReLU(slope) => return self.with("LeakyRelu", &[x], alpha(slope)),
            Activation::ELU(factor) => return self.with("Elu", &[x], alpha(factor)),
            Activation::Hardtanh(low, high) => return self.clip(x, low, high),
            Activation::Tanh => return self.node("Tanh", &[x]),
            Activation::Sigmoid => return self.node("Sigmoid", &[x]),
            Activation::Softplus => return self.node("Softplus", &[x]),
            Activation::SiLU => {
                let gate = self.node("Sigmoid", &[x]);
                return self.node("Mul", &[x, &gate]);
            }
            Activation::GELU => {
                let scaled = self.with_scalar("Mul", x, std::f32::consts::FRAC_1_SQRT_2);
                self.node("Erf", &[&scaled])
            }
            Activation::GELUTanh => {
                let square = self.node("Mul", &[x, x]);
                let cubic = Activation::GELU_SCALE * Activation::GELU_CUBIC;
                let factor = self.with_scalar("Mul", &square, cubic);
                let factor = self.with_scalar("Add", &factor, Activation::GELU_SCALE);
                let inner = self.node("Mul", &[x, &factor]);
                self.node("Tanh", &[&inner])
            }
        };
        let shifted = self.with_scalar("Add", &odd, 1.0);
        let gate = self.with_scalar("Mul", &shifted, 0.5);
        self.node("Mul", &[x, &gate])
    }

    fn binary(&mut self, function: Binary, inputs: &[&str]) -> String {
        let operator = match function {
            Binary::Add => "Add",
            Binary::Sub => "Sub",
            Binary::Mul => "Mul",
            Binary::Div => "Div",
            Binary::Pow => "Pow",
            Binary::Max => "Max",
            Binary::Min => "Min",
            Binary::Less => "Less",
            Binary::Equal if self.opset >= 11 => "Equal",
            // Before that, `Equal` takes no floats.
            Binary::Equal => {
                let [less, greater] =
                    ["Less", "Greater"].map(|operator| self.node(operator, inputs));
                let mut differs = self.node("Or", &[&less, &greater]);
                for input in inputs {
                    let is_nan = self.node("IsNaN", &[input]);
                    differs = self.node("Or", &[&differs, &is_nan]);
                }
                return self.node("Not", &[&differs]);
            }
        };
        self.node(operator, inputs)
    }

    fn expand(&mut self, x: &str, shape: &Shape) -> Result<String> {
        let sizes: Vec<_> = shape.iter().map(|&size| size as i64).collect();
        let mut parts = Vec::new();
        if shape.is_batched() {
            parts.push(self.batch_size()?);
        }
        parts.push(self.ints(&sizes[parts.len()..]));
        let parts: Vec<_> = parts.iter().map(String::as_str).collect();
        let target = self.with("Concat", &parts, vec![Attribute::of_int("axis", 0)]);
        Ok(self.node("Expand", &[x, &target]))
    }

    fn slice(&mut self, x: &str, slice: &Slice) -> String {
        let numbers = [
            ("starts", slice.range.start),
            ("ends", slice.range.end),
            ("axes", slice.axis),
        ];
        if self.opset < 10 {
            let attributes = numbers.map(|(name, number)| Attribute::of_sizes(name, &[number]));
            return self.with("Slice", &[x], attributes.into());
        }
        let [start, end, axis] = numbers.map(|(_, number)| self.ints(&[number as i64]));
        self.node("Slice", &[x, &start, &end, &axis])
    }

    fn pad(&mut self, x: &str, pad: &Pad, order: &Permute) -> String {
        let (axis, rank) = (order.inverse().0[pad.axis], order.0.len());
        let mut pads = vec![0; 2 * rank];
        (pads[axis], pads[rank + axis]) = (pad.before as i64, pad.after as i64);
        if self.opset < 11 {
            let value = Attribute::of_float("value", pad.value);
            return self.with("Pad", &[x], vec![Attribute::of_ints("pads", &pads), value]);
        }
        let (pads, value) = (self.ints(&pads), self.floats(&[], &[pad.value]));
        self.node("Pad", &[x, &pads, &value])
    }

    /// Repeats each column for each of its choices, and compares it with them.
    fn one_hot(&mut self, x: &str, sizes: &[usize]) -> String {
        let columns = (0..)
            .zip(sizes)
            .flat_map(|(column, &size)| vec![column; size]);
        let columns = self.ints(&columns.collect::<Vec<_>>());
        let choices = sizes
            .iter()
            .flat_map(|&size| 0..size)
            .map(|choice| choice as f32);
        let choices: Vec<_> = choices.collect();
        let choices = self.floats(&[choices.len()], &choices);
        let repeated = self.with("Gather", &[x, &columns], vec![Attribute::of_int("axis", 1)]);
        let is_chosen = self.binary(Binary::Equal, &[&repeated, &choices]);
        self.cast(&is_chosen, Element::Bool, Element::F32)
    }

    fn reduce(&mut self, x: &str, reduce: &Reduce) -> String {
        // The axes became an input in these opsets.
        let (operator, since) = match reduce.reduction {
            Reduction::Sum => ("ReduceSum", 13),
            Reduction::Max => ("ReduceMax", 18),
        };
        let axes: Vec<_> = reduce.axes.clone().map(|axis| axis as i64).collect();
        if self.opset < since {
            return self.with(operator, &[x], vec![Attribute::of_ints("axes", &axes)]);
        }
        let axes = self.ints(&axes);
        self.node(operator, &[x, &axes])
    }

    fn linear(&mut self, linear: &Linear, inputs: &[&str], rank: usize) -> String {
        if rank == 2 && inputs.len() == 3 {
            let transposed = Attribute::of_int("transB", linear.is_transposed.into());
            return self.with("Gemm", inputs, vec![transposed]);
        }
        let mut weight = inputs[1].to_owned();
        if linear.is_transposed {
            weight = self.with(
                "Transpose",
                &[&weight],
                vec![Attribute::of_sizes("perm", &[1, 0])],
            );
        }
        let product = self.node("MatMul", &[inputs[0], &weight]);
        match inputs.get(2) {
            Some(bias) => self.node("Add", &[&product, bias]),
            None => product,
        }
    }

    /// `Conv` or `MaxPool`, which take exactly four axes.
    fn slide(&mut self, operator: &str, window: Window, node: &Node) -> Result<Held> {
        let order = Permute(CHANNELS_FIRST.into());
        let is_stack = node.shape.len() == 4;
        let mut inputs = Vec::new();
        if is_stack {
            inputs.push(self.fetch_as(node.inputs[0], &order)?);
        } else {
            let image: [usize; 3] = self.graph.shape(node.inputs[0]).last()?;
            let images = self.fetch(node.inputs[0])?;
            let stack = self.reshape(&images, &Shape::batch_of(&image)?);
            inputs.push(self.with(
                "Transpose",
                &[&stack],
                vec![Attribute::of_sizes("perm", &order.0)],
            ));
        }
        for (&input, axes) in node.inputs[1..].iter().zip([vec![3, 2, 0, 1], vec![0]]) {
            inputs.push(self.fetch_as(input, &Permute(axes))?);
        }
        let mut attributes = vec![
            Attribute::of_sizes("kernel_shape", &window.kernel),
            Attribute::of_sizes("strides", &window.stride),
        ];
        if window.dilation != [1, 1] {
            attributes.push(Attribute::of_sizes("dilations", &window.dilation));
            if operator == "MaxPool" {
                self.need(10, "MaxPool with a dilation");
            }
        }
        let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
        let name = self.with(operator, &inputs, attributes);
        if is_stack {
            return Ok(Held { name, order });
        }
        let back = vec![Attribute::of_sizes("perm", &order.inverse().0)];
        let stack = self.with("Transpose", &[&name], back);
        Ok(Held {
            name: self.reshape(&stack, &node.shape),
            order: in_order(node.shape.len()),
        })
    }
}
