//! Each instruction as C statements.

use ckpt_kernels::{Strides, Window};

use super::{Array, Source, expressions, float};
use crate::error::Result;
use crate::ops::Permute;
use crate::ops::{Binary, Linear, Op, Reduction, only_in_training};
use crate::plan::{Instruction, Kernel};
use crate::shape::Shape;

/// An instruction's operands, by name.
struct Call<'a> {
    inputs: Vec<Array>,
    shapes: Vec<&'a Shape>,
    y: Array,
    shape: &'a Shape,
}

/// Nested loops, each with its variable and its count, around `statement`.
fn loops(ranges: &[(&str, usize)], statement: &str) -> String {
    let heads = ranges
        .iter()
        .map(|(name, count)| format!("for (long {name} = 0; {name} < {count}; {name}++) "));
    heads.collect::<String>() + statement
}

/// A statement that fails unless `index` is a whole number below `size`.
fn check_index(index: &str, size: usize) -> String {
    format!(
        "if (!({index} >= 0.0f && {index} < {size}.0f) || {index} > floorf({index})) return -1;"
    )
}

impl Source {
    pub(super) fn instruction(&mut self, instruction: &Instruction) -> Result<()> {
        let inputs = instruction.inputs.iter().map(|input| self.array(input));
        let call = Call {
            inputs: inputs.collect::<Result<_>>()?,
            shapes: instruction
                .inputs
                .iter()
                .map(|input| &input.shape)
                .collect(),
            y: self.array(&instruction.output)?,
            shape: &instruction.output.shape,
        };
        match &instruction.kernel {
            Kernel::Op(op) => self.body.extend(call.operation(op)?),
            Kernel::Copy => self.body.push(call.map(&call.inputs[0], "x")),
            Kernel::ScaledImages(divisor) => {
                let strides = Permute(vec![0, 2, 3, 1]).strides(call.shapes[0]);
                self.body.push(call.strided(&[("x", 0, strides)], &format!("x / {}", float(*divisor))));
            }
            Kernel::LstmCell => self.body.push(call.lstm(|[input, forget, candidate, _], cell| {
                format!("{cell} / (1.0f + expf(-{forget})) + tanhf({candidate}) / (1.0f + expf(-{input}))")
            })),
            Kernel::LstmHidden => self.body.push(call.lstm(|[.., output], cell| {
                format!("tanhf({cell}) / (1.0f + expf(-{output}))")
            })),
        }
        if let Some(function) = instruction.activation {
            self.body
                .push(call.map(&call.y, &expressions::activation(function)));
        }
        Ok(())
    }
}

impl Call<'_> {
    fn operation(&self, op: &Op) -> Result<Vec<String>> {
        let map = |expression: &str| self.map(&self.inputs[0], expression);
        let statement = match op {
            // The planner makes no task of these.
            Op::Input(_) | Op::Constant(_) => return Ok(Vec::new()),
            Op::Reshape(_) | Op::StopGradient(_) => map("x"),
            Op::BatchSize(_) => self.map(&Array::Scalar(1.0), "x"),
            Op::Unary(function) => map(&expressions::unary(*function)),
            Op::Activation(function) => map(&expressions::activation(*function)),
            Op::Cast(cast) => map(expressions::cast(cast.0)),
            Op::Binary(function) => self.broadcast(&["a", "b"], expressions::binary(*function)),
            Op::Select(_) => self.broadcast(&["choice", "a", "b"], "choice > 0.5f ? a : b"),
            Op::Expand(_) => self.broadcast(&["x"], "x"),
            Op::Permute(axes) => self.strided(&[("x", 0, axes.strides(self.shapes[0]))], "x"),
            Op::Slice(slice) => {
                let strides = self.shapes[0].strides();
                self.strided(
                    &[("x", slice.range.start * strides[slice.axis], strides)],
                    "x",
                )
            }
            Op::Pad(pad) => {
                let fill = format!("{} = {};", self.y.at("i"), float(pad.value));
                let fill = loops(&[("i", self.shape.count())], &fill);
                return Ok(vec![fill, self.place(0, pad.axis, pad.before)]);
            }
            Op::Concat(concat) => {
                let mut start = 0;
                let parts = self.shapes.iter().enumerate().map(|(position, shape)| {
                    start += shape[concat.axis];
                    self.place(position, concat.axis, start - shape[concat.axis])
                });
                return Ok(parts.collect());
            }
            Op::Gather(gather) => self.gather(gather.axis),
            Op::OneHot(sizes) => return Ok(self.one_hot(&sizes.0)),
            Op::Reduce(reduce) => {
                let combine = match reduce.reduction {
                    Reduction::Sum => Binary::Add,
                    Reduction::Max => Binary::Max,
                };
                self.reduce(self.shapes[0].around(reduce.axes.clone()), combine)
            }
            Op::ArgMax(_) => self.argmax(),
            Op::Softmax(_) => self.softmax(),
            Op::Linear(linear) => return Ok(self.linear(linear)),
            Op::MatMul(_) => return self.matmul(),
            Op::Convolution(convolution) => self.convolution(convolution.0)?,
            Op::MaxPool(pool) => self.max_pool(pool.0)?,
            op @ only_in_training!() => return Err(op.cannot_export()),
        };
        Ok(vec![statement])
    }

    fn map(&self, source: &Array, expression: &str) -> String {
        let statement = format!(
            "{{ const float x = {}; {} = {expression}; }}",
            source.at("i"),
            self.y.at("i")
        );
        loops(&[("i", self.shape.count())], &statement)
    }

    fn broadcast(&self, names: &[&str], expression: &str) -> String {
        let inputs = names
            .iter()
            .zip(&self.shapes)
            .map(|(&name, shape)| (name, 0, shape.strides()));
        self.strided(&inputs.collect::<Vec<_>>(), expression)
    }

    /// A loop for each axis. Each input has its name in `expression`, its start and its strides.
    fn strided(&self, inputs: &[(&str, usize, Strides)], expression: &str) -> String {
        const NAMES: [&str; 8] = ["i", "j", "k", "l", "m", "n", "o", "p"];
        let axes: Vec<_> = (0..self.shape.len())
            .filter(|&axis| self.shape[axis] > 1)
            .zip(NAMES)
            .collect();
        let index = |start: usize, strides: Strides| {
            let moving = axes.iter().filter(|(axis, _)| strides[*axis] > 0);
            let terms = moving.map(|(axis, name)| format!(" + {name} * {}", strides[*axis]));
            format!("{start}{}", terms.collect::<String>())
        };
        let reads = inputs
            .iter()
            .zip(&self.inputs)
            .map(|(&(name, start, strides), array)| {
                format!(
                    "const float {name} = {}; ",
                    array.at(&index(start, strides))
                )
            });
        let target = self.y.at(&index(0, self.shape.strides()));
        let statement = format!(
            "{{ {}{target} = {expression}; }}",
            reads.collect::<String>()
        );
        let ranges: Vec<_> = axes
            .iter()
            .map(|&(axis, name)| (name, self.shape[axis]))
            .collect();
        loops(&ranges, &statement)
    }

    /// Copies an input into the result, from `start` on along `axis`.
    fn place(&self, position: usize, axis: usize, start: usize) -> String {
        let [outer, size, inner] = self.shapes[position].around(axis..axis + 1);
        let (len, width) = (size * inner, self.shape[axis] * inner);
        let to = self.y.at(&format!("i * {width} + {} + j", start * inner));
        let from = self.inputs[position].at(&format!("i * {len} + j"));
        loops(&[("i", outer), ("j", len)], &format!("{to} = {from};"))
    }

    fn gather(&self, axis: usize) -> String {
        let [outer, size, inner] = self.shapes[0].around(axis..axis + 1);
        let count = self.shapes[1].count();
        let to = self.y.at(&format!("(i * {count} + j) * {inner} + k"));
        let from = self.inputs[0].at(&format!("(i * {size} + (long)x) * {inner} + k"));
        let copy = loops(&[("k", inner)], &format!("{to} = {from};"));
        let index = self.inputs[1].at("j");
        let statement = format!(
            "{{ const float x = {index}; {} {copy} }}",
            check_index("x", size)
        );
        loops(&[("i", outer), ("j", count)], &statement)
    }

    fn one_hot(&self, sizes: &[usize]) -> Vec<String> {
        let mut statements = vec![self.map(&Array::Scalar(0.0), "x")];
        let mut start = 0;
        for (column, &size) in sizes.iter().enumerate() {
            let index = self.inputs[0].at(&column.to_string());
            let target = self.y.at(&format!("{start} + (long)x"));
            let check = check_index("x", size);
            statements.push(format!(
                "{{ const float x = {index}; {check} {target} = 1.0f; }}"
            ));
            start += size;
        }
        statements
    }

    fn reduce(&self, [outer, size, inner]: [usize; 3], combine: Binary) -> String {
        let y = self.y.at(&format!("i * {inner} + k"));
        let x = self.inputs[0].at(&format!("(i * {size} + j) * {inner} + k"));
        let combined = expressions::binary(combine);
        let statement =
            format!("{{ const float b = {x}, a = j ? {y} : b; {y} = j ? ({combined}) : b; }}");
        loops(&[("i", outer), ("j", size), ("k", inner)], &statement)
    }

    fn argmax(&self) -> String {
        let width = self.shapes[0].width();
        let [x, best] = ["j", "best"].map(|at| self.inputs[0].at(&format!("i * {width} + {at}")));
        let search = loops(&[("j", width)], &format!("if ({x} > {best}) best = j;"));
        let statement = format!(
            "{{ long best = 0; {search} {} = (float)best; }}",
            self.y.at("i")
        );
        loops(&[("i", self.shape.count())], &statement)
    }

    fn softmax(&self) -> String {
        let width = self.shape.width();
        let [x, y] = [&self.inputs[0], &self.y].map(|array| array.at(&format!("i * {width} + j")));
        let passes = [
            format!("most = fmaxf(most, {x});"),
            format!("total += {y} = expf({x} - most);"),
            format!("{y} /= total;"),
        ];
        let passes = passes
            .map(|pass| loops(&[("j", width)], &pass))
            .join("\n        ");
        let statement =
            format!("{{\n        float most = -INFINITY, total = 0.0f;\n        {passes}\n    }}");
        loops(&[("i", self.shape.count() / width)], &statement)
    }

    /// In the weight's usual layout, the inner loop has no sum whose order a compiler must keep.
    fn linear(&self, linear: &Linear) -> Vec<String> {
        let [depth, width] = linear.sizes(self.shapes[1]);
        let rows = self.shape.count() / width;
        let y = self.y.at(&format!("i * {width} + j"));
        let start = match self.shapes.get(2) {
            Some(term) if term.len() == self.shape.len() => {
                self.inputs[2].at(&format!("i * {width} + j"))
            }
            Some(_) => self.inputs[2].at("j"),
            None => "0.0f".to_owned(),
        };
        let x = self.inputs[0].at(&format!("i * {depth} + k"));
        let weight = match linear.is_transposed {
            true => self.inputs[1].at(&format!("j * {depth} + k")),
            false => self.inputs[1].at(&format!("k * {width} + j")),
        };
        let sum = loops(
            &[("i", rows), ("k", depth), ("j", width)],
            &format!("{y} += {x} * {weight};"),
        );
        if start == y {
            return vec![sum];
        }
        vec![
            loops(&[("i", rows), ("j", width)], &format!("{y} = {start};")),
            sum,
        ]
    }

    fn matmul(&self) -> Result<Vec<String>> {
        let [rows, depth] = self.shapes[0].last()?;
        let width = self.shape.width();
        let a = self.inputs[0].at(&format!("i * {depth} + k"));
        let b = self.inputs[1].at(&format!("(i / {rows} * {depth} + k) * {width} + j"));
        let statement = format!("{} += {a} * {b};", self.y.at(&format!("i * {width} + j")));
        let ranges = [
            ("i", self.shape.count() / width),
            ("k", depth),
            ("j", width),
        ];
        Ok(vec![
            self.map(&Array::Scalar(0.0), "x"),
            loops(&ranges, &statement),
        ])
    }

    /// A loop over the positions `i`. For each it runs `start`, and then `step` for each `row` and `column` of the window, whose
    /// channels begin at `pixel`.
    fn slide(&self, window: Window, start: &str, step: &str) -> Result<String> {
        let [height, width, channels] = self.shapes[0].last()?;
        let [rows, columns, filters] = self.shape.last()?;
        let Window {
            kernel,
            stride,
            dilation,
        } = window;
        let line = format!(
            "i / {} * {height} + i / {columns} % {rows} * {} + row * {}",
            rows * columns,
            stride[0],
            dilation[0]
        );
        let pixel = format!(
            "(({line}) * {width} + i % {columns} * {} + column * {}) * {channels}",
            stride[1], dilation[1]
        );
        let step =
            format!("{{\n            const long pixel = {pixel};\n            {step}\n        }}");
        let steps = loops(&[("row", kernel[0]), ("column", kernel[1])], &step);
        let start = loops(&[("j", filters)], start);
        let statement = format!("{{\n        {start}\n        {steps}\n    }}");
        Ok(loops(&[("i", self.shape.count() / filters)], &statement))
    }

    fn convolution(&self, window: Window) -> Result<String> {
        let (channels, filters) = (self.shapes[0].width(), self.shape.width());
        let y = self.y.at(&format!("i * {filters} + j"));
        let bias = self
            .inputs
            .get(2)
            .map_or("0.0f".to_owned(), |bias| bias.at("j"));
        let term = format!("(row * {} + column) * {channels} + k", window.kernel[1]);
        let weight = self.inputs[1].at(&format!("({term}) * {filters} + j"));
        let step = format!("{y} += {} * {weight};", self.inputs[0].at("pixel + k"));
        self.slide(
            window,
            &format!("{y} = {bias};"),
            &loops(&[("k", channels), ("j", filters)], &step),
        )
    }

    fn max_pool(&self, window: Window) -> Result<String> {
        let channels = self.shape.width();
        let y = self.y.at(&format!("i * {channels} + j"));
        let (x, max) = (
            self.inputs[0].at("pixel + j"),
            expressions::binary(Binary::Max),
        );
        let step = format!("{{ const float a = {y}, b = {x}; {y} = {max}; }}");
        self.slide(
            window,
            &format!("{y} = -INFINITY;"),
            &loops(&[("j", channels)], &step),
        )
    }

    /// `expression` gets the four gates and the cell state.
    fn lstm(&self, expression: impl Fn([String; 4], String) -> String) -> String {
        let hidden = self.shape.width();
        let gates =
            [0, 1, 2, 3].map(|gate| self.inputs[0].at(&format!("(4 * i + {gate}) * {hidden} + j")));
        let [cell, y] =
            [&self.inputs[1], &self.y].map(|array| array.at(&format!("i * {hidden} + j")));
        let statement = format!("{y} = {};", expression(gates, cell));
        loops(
            &[("i", self.shape.count() / hidden), ("j", hidden)],
            &statement,
        )
    }
}
