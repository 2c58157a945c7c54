//! Builds an ONNX graph from common operators. A value goes by its name, and is `[batch, width]`
//! unless it says otherwise.

use std::ops::Range;

use super::onnx_proto as proto;
use super::onnx_proto::Attribute;
use ckpt_kernels::{Activation, Tuned};

#[derive(Default)]
pub(super) struct Nodes(pub proto::Graph);

impl Nodes {
    pub fn with(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        let name = format!("{operator}_{}", self.0.nodes.len());
        let output = format!("{name}_out");
        let inputs = inputs.iter().map(|&input| input.to_owned()).collect();
        self.0.nodes.push(proto::Node {
            inputs,
            output: output.clone(),
            name,
            op_type: operator.to_owned(),
            attributes,
        });
        output
    }

    pub fn add(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.with(operator, inputs, Vec::new())
    }

    /// Gives the last value the name that the graph's user knows it by.
    pub fn name_last(&mut self, name: &str) {
        if let Some(node) = self.0.nodes.last_mut() {
            name.clone_into(&mut node.output);
        }
    }

    pub fn constant(
        &mut self,
        data_type: i32,
        shape: &[usize],
        bytes: impl Iterator<Item = u8>,
    ) -> String {
        let name = format!("constant_{}", self.0.initializers.len());
        let dims = shape.iter().map(|&size| size as i64).collect();
        self.0.initializers.push(proto::Tensor {
            dims,
            data_type,
            name: name.clone(),
            raw_data: bytes.collect(),
        });
        name
    }

    pub fn floats(&mut self, shape: &[usize], values: &[f32]) -> String {
        self.constant(
            proto::FLOAT,
            shape,
            values.iter().flat_map(|value| value.to_le_bytes()),
        )
    }

    pub fn ints(&mut self, values: &[i64]) -> String {
        self.constant(
            proto::INT64,
            &[values.len()],
            values.iter().flat_map(|value| value.to_le_bytes()),
        )
    }

    /// `x` with one number, or with one for each column.
    pub fn binary(&mut self, operator: &str, x: &str, values: &[f32]) -> String {
        let constant = self.floats(&[values.len()], values);
        self.add(operator, &[x, &constant])
    }

    pub fn cast(&mut self, x: &str, data_type: i32) -> String {
        self.with(
            "Cast",
            &[x],
            vec![Attribute::of_int("to", data_type.into())],
        )
    }

    /// To `[batch, ...shape]`.
    pub fn reshape(&mut self, x: &str, shape: &[usize]) -> String {
        let sizes: Vec<_> = [-1]
            .into_iter()
            .chain(shape.iter().map(|&size| size as i64))
            .collect();
        let sizes = self.ints(&sizes);
        self.add("Reshape", &[x, &sizes])
    }

    pub fn slice(&mut self, x: &str, axis: usize, range: Range<usize>) -> String {
        let [start, end, axis] =
            [range.start, range.end, axis].map(|number| self.ints(&[number as i64]));
        self.add("Slice", &[x, &start, &end, &axis])
    }

    pub fn concat(&mut self, parts: &[String], axis: i64) -> String {
        let parts: Vec<_> = parts.iter().map(String::as_str).collect();
        self.with("Concat", &parts, vec![Attribute::of_int("axis", axis)])
    }

    pub fn clip(&mut self, x: &str, low: f32, high: f32) -> String {
        let [low, high] = [low, high].map(|bound| self.floats(&[], &[bound]));
        self.add("Clip", &[x, &low, &high])
    }

    /// With bounds for each column.
    pub fn within(&mut self, x: &str, low: &[f32], high: &[f32]) -> String {
        let raised = self.binary("Max", x, low);
        self.binary("Min", &raised, high)
    }

    /// `x Wᵀ + b`
    pub fn linear(&mut self, x: &str, weight: &[f32], bias: &[f32]) -> String {
        let weight = self.floats(&[bias.len(), weight.len() / bias.len().max(1)], weight);
        let bias = self.floats(&[bias.len()], bias);
        self.with(
            "Gemm",
            &[x, &weight, &bias],
            vec![Attribute::of_int("transB", 1)],
        )
    }

    pub fn activation(&mut self, function: Activation, x: &str) -> String {
        match function {
            Activation::Tuned(function) => self.tuned(function, x),
            Activation::Identity => x.to_owned(),
            Activation::Tanh
            | Activation::Sigmoid
            | Activation::Softplus
            | Activation::Softsign
            | Activation::Softmax
            | Activation::LogSoftmax => self.add(function.name(), &[x]),
            Activation::ReLU => self.add("Relu", &[x]),
            Activation::ELU | Activation::CELU => self.add("Elu", &[x]),
            Activation::SELU => self.add("Selu", &[x]),
            Activation::ReLU6 => self.clip(x, 0.0, 6.0),
            Activation::Hardtanh => self.clip(x, -1.0, 1.0),
            Activation::LeakyReLU => self.with(
                "LeakyRelu",
                &[x],
                vec![Attribute::of_float("alpha", Activation::LEAK)],
            ),
            Activation::RReLU => self.with(
                "LeakyRelu",
                &[x],
                vec![Attribute::of_float("alpha", Activation::MEAN_LEAK)],
            ),
            Activation::Hardsigmoid => self.with(
                "HardSigmoid",
                &[x],
                vec![Attribute::of_float("alpha", 1.0 / 6.0)],
            ),
            Activation::Softmin => self.chain(&["Neg", "Softmax"], x),
            Activation::LogSigmoid => self.chain(&["Neg", "Softplus", "Neg"], x),
            Activation::Tanhshrink => {
                let squashed = self.add("Tanh", &[x]);
                self.add("Sub", &[x, &squashed])
            }
            Activation::Softshrink => {
                let clipped = self.clip(x, -0.5, 0.5);
                self.add("Sub", &[x, &clipped])
            }
            Activation::SiLU
            | Activation::Mish
            | Activation::Hardswish
            | Activation::Hardshrink
            | Activation::GELU => {
                let gate = self.gate(function, x);
                self.add("Mul", &[x, &gate])
            }
        }
    }

    fn tuned(&mut self, function: Tuned, x: &str) -> String {
        let with_alpha = |nodes: &mut Self, operator, alpha| {
            nodes.with(operator, &[x], vec![Attribute::of_float("alpha", alpha)])
        };
        match function {
            Tuned::LeakyReLU { negative_slope } => with_alpha(self, "LeakyRelu", negative_slope),
            Tuned::ELU { alpha } => with_alpha(self, "Elu", alpha),
            // tract's `Celu` gives other values than torch's where alpha is not 1.
            Tuned::CELU { alpha } => {
                let negative = self.binary("Min", x, &[0.0]);
                let scaled = self.binary("Div", &negative, &[alpha]);
                let grown = self.add("Exp", &[&scaled]);
                let shifted = self.binary("Sub", &grown, &[1.0]);
                let below = self.binary("Mul", &shifted, &[alpha]);
                let above = self.add("Relu", &[x]);
                self.add("Add", &[&above, &below])
            }
            Tuned::Hardtanh { min_val, max_val } => self.clip(x, min_val, max_val),
            Tuned::Softplus { beta, threshold } => {
                let scaled = self.binary("Mul", x, &[beta]);
                let soft = self.add("Softplus", &[&scaled]);
                let soft = self.binary("Div", &soft, &[beta]);
                let is_linear = self.binary("Greater", &scaled, &[threshold]);
                self.add("Where", &[&is_linear, x, &soft])
            }
            Tuned::Softshrink { lambd } => {
                let clipped = self.clip(x, -lambd, lambd);
                self.add("Sub", &[x, &clipped])
            }
            Tuned::Hardshrink { lambd } => {
                let gate = self.exceeds(x, lambd);
                self.add("Mul", &[x, &gate])
            }
            Tuned::GELUTanh => {
                let square = self.add("Mul", &[x, x]);
                let factor = self.binary("Mul", &square, &[Tuned::GELU_SCALE * Tuned::GELU_CUBIC]);
                let factor = self.binary("Add", &factor, &[Tuned::GELU_SCALE]);
                let inner = self.add("Mul", &[x, &factor]);
                let tanh = self.add("Tanh", &[&inner]);
                let shifted = self.binary("Add", &tanh, &[1.0]);
                let gate = self.binary("Mul", &shifted, &[0.5]);
                self.add("Mul", &[x, &gate])
            }
        }
    }

    /// 1 where `|x| > bound`, and else 0.
    fn exceeds(&mut self, x: &str, bound: f32) -> String {
        let magnitude = self.add("Abs", &[x]);
        let is_kept = self.binary("Greater", &magnitude, &[bound]);
        self.cast(&is_kept, proto::FLOAT)
    }

    /// `g(x)`, for an activation that is `x g(x)`.
    fn gate(&mut self, function: Activation, x: &str) -> String {
        match function {
            Activation::SiLU => self.add("Sigmoid", &[x]),
            Activation::Mish => self.chain(&["Softplus", "Tanh"], x),
            Activation::Hardswish => self.activation(Activation::Hardsigmoid, x),
            Activation::Hardshrink => self.exceeds(x, 0.5),
            _ => {
                let scaled = self.binary("Mul", x, &[std::f32::consts::FRAC_1_SQRT_2]);
                let error = self.add("Erf", &[&scaled]);
                let shifted = self.binary("Add", &error, &[1.0]);
                self.binary("Mul", &shifted, &[0.5])
            }
        }
    }

    fn chain(&mut self, operators: &[&str], x: &str) -> String {
        let mut value = x.to_owned();
        for operator in operators {
            value = self.add(operator, &[&value]);
        }
        value
    }
}
