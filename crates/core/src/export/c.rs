//! An agent as one C99 header. Each layer is a plain loop with constant sizes, which a compiler
//! vectorises.
//!
//! No text of the checkpoint reaches it but through `plain`, inside a comment.

use super::plan::{Plan, Port, SingleScaling, single};
use crate::error::{Error, Result};
use ckpt_kernels::{Activation, Tuned};
use ckpt_nn::graph::{Head, NodeId, Op};

/// Steps of one episode, for the self-test. Each list has them one after another.
pub struct Trials {
    pub observations: Vec<f64>,
    pub actions: Vec<f32>,
}

/// What every name in the header begins with, from the name of its file.
pub fn prefix(stem: &str) -> String {
    let mut ascii = String::new();
    for letter in stem.chars() {
        if letter.is_alphanumeric() && !letter.is_ascii() {
            ascii += &format!("u{:x}", u32::from(letter));
        } else {
            ascii.push(letter);
        }
    }
    let words: Vec<_> = ascii
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let name = words.join("_").to_ascii_lowercase();
    match name.chars().next() {
        Some('a'..='z') => name,
        Some(_) => format!("agent_{name}"),
        None => "agent".to_owned(),
    }
}

/// Text that can neither end a comment, nor continue a line, nor form a trigraph.
fn plain(text: &str) -> String {
    let is_safe = |letter: char| letter.is_ascii_alphanumeric() || " _-.,=()[]".contains(letter);
    crate::text::shortened(text, 200)
        .chars()
        .map(|letter| if is_safe(letter) { letter } else { '_' })
        .collect()
}

/// The parameters of `predict` that it reads, and those that it writes.
pub fn ports(plan: &Plan) -> [Vec<Port>; 2] {
    let port = |name: &str, dtype, len| Port {
        name: name.to_owned(),
        dtype,
        shape: vec![len],
    };
    let checkpoint = plan.checkpoint;
    let action_type = if matches!(plan.graph.actor.head, Head::Continuous { .. }) {
        "float"
    } else {
        "int"
    };
    let mut inputs = vec![port(
        "observation",
        if plan.needs_double() {
            "double"
        } else {
            "float"
        },
        checkpoint.observation_space.flat_len(),
    )];
    let mut outputs = Vec::new();
    if let Some(len) = plan.mask_len() {
        inputs.push(port("mask", "unsigned char", Some(len)));
    }
    if let Some([layers, hidden]) = plan.memory() {
        outputs.push(port("state", "float", Some(2 * layers * hidden)));
    }
    outputs.push(port(
        "action",
        action_type,
        checkpoint.action_space.flat_len(),
    ));
    [inputs, outputs]
}

fn len_of(port: &Port) -> usize {
    port.shape.iter().flatten().product()
}

/// The expression for one number `x`, unless the function works on whole rows.
fn expression(function: Activation) -> Option<String> {
    const SOFTPLUS: &str = "(x > 20.0f ? x : log1pf(expf(x)))";
    const HARD_SIGMOID: &str = "fminf(fmaxf(x + 3.0f, 0.0f), 6.0f) / 6.0f";
    Some(match function {
        Activation::Softmax | Activation::Softmin | Activation::LogSoftmax => return None,
        Activation::Tuned(function) => tuned_expression(function),
        Activation::Identity => "x".to_owned(),
        // Within 2e-7 of tanhf, in a third of its time.
        Activation::Tanh => "1.0f - 2.0f / (expf(2.0f * x) + 1.0f)".to_owned(),
        Activation::ReLU => "x < 0.0f ? 0.0f : x".to_owned(),
        Activation::ReLU6 => "fminf(fmaxf(x, 0.0f), 6.0f)".to_owned(),
        Activation::LeakyReLU => format!("x < 0.0f ? {:e}f * x : x", Activation::LEAK),
        Activation::RReLU => format!("x < 0.0f ? {:e}f * x : x", Activation::MEAN_LEAK),
        Activation::ELU | Activation::CELU => "x < 0.0f ? expm1f(x) : x".to_owned(),
        Activation::SELU => format!(
            "{:e}f * (x < 0.0f ? {:e}f * expm1f(x) : x)",
            Activation::SELU_SCALE,
            Activation::SELU_ALPHA
        ),
        Activation::GELU => "0.5f * x * (1.0f + erff(0.70710678f * x))".to_owned(),
        Activation::SiLU => "x / (1.0f + expf(-x))".to_owned(),
        Activation::Mish => format!("x * tanhf({SOFTPLUS})"),
        Activation::Sigmoid => "1.0f / (1.0f + expf(-x))".to_owned(),
        Activation::LogSigmoid => format!("x - {SOFTPLUS}"),
        Activation::Softplus => SOFTPLUS.to_owned(),
        Activation::Softsign => "x / (1.0f + fabsf(x))".to_owned(),
        Activation::Softshrink => "x - fminf(fmaxf(x, -0.5f), 0.5f)".to_owned(),
        Activation::Hardshrink => "fabsf(x) > 0.5f ? x : 0.0f".to_owned(),
        Activation::Hardsigmoid => HARD_SIGMOID.to_owned(),
        Activation::Hardswish => format!("x * {HARD_SIGMOID}"),
        Activation::Hardtanh => "fminf(fmaxf(x, -1.0f), 1.0f)".to_owned(),
        Activation::Tanhshrink => "x - tanhf(x)".to_owned(),
    })
}

fn tuned_expression(function: Tuned) -> String {
    match function {
        Tuned::LeakyReLU { negative_slope } => format!("x < 0.0f ? {negative_slope:e}f * x : x"),
        Tuned::ELU { alpha } => format!("x < 0.0f ? {alpha:e}f * expm1f(x) : x"),
        Tuned::CELU { alpha } => format!("x < 0.0f ? {alpha:e}f * expm1f(x / {alpha:e}f) : x"),
        Tuned::Hardtanh { min_val, max_val } => {
            format!("fminf(fmaxf(x, {min_val:e}f), {max_val:e}f)")
        }
        Tuned::Softplus { beta, threshold } => {
            format!("{beta:e}f * x > {threshold:e}f ? x : log1pf(expf({beta:e}f * x)) / {beta:e}f")
        }
        Tuned::Softshrink { lambd } => format!("x - fminf(fmaxf(x, {:e}f), {lambd:e}f)", -lambd),
        Tuned::Hardshrink { lambd } => format!("fabsf(x) > {lambd:e}f ? x : 0.0f"),
        Tuned::GELUTanh => format!(
            "0.5f * x * (1.0f + tanhf({:e}f * (x + {:e}f * x * x * x)))",
            Tuned::GELU_SCALE,
            Tuned::GELU_CUBIC
        ),
    }
}

pub fn header(plan: &Plan, prefix: &str, trials: &Trials) -> Result<String> {
    let mut writer = Writer {
        plan,
        prefix,
        constants: Vec::new(),
        body: Vec::new(),
        values: vec![String::new(); plan.graph.nodes.len()],
        floats_on_stack: 0,
        lstms: 0,
    };
    for &node in &plan.nodes {
        writer.values[node.0] = writer.layer(node)?;
    }
    writer.action()?;
    let [inputs, outputs] = ports(plan);
    let self_test = writer.self_test(trials, &inputs, &outputs);

    let upper = prefix.to_ascii_uppercase();
    let mut sizes = String::new();
    let mut parameters = Vec::new();
    for port in inputs.iter().chain(&outputs) {
        sizes += &format!(
            "#define {upper}_{}_SIZE {}\n",
            port.name.to_ascii_uppercase(),
            len_of(port)
        );
        let constness = if inputs.contains(port) { "const " } else { "" };
        parameters.push(format!("{constness}{} *{}", port.dtype, port.name));
    }
    // With a checksum in the guard, two agents of one name clash, and neither hides the other.
    let checksum = crc32fast::hash(writer.constants.concat().as_bytes());
    let guard = format!("{upper}_{checksum:08X}_H");
    Ok(format!(
        "{}\n#ifndef {guard}\n#define {guard}\n\n#include <math.h>\n\n{sizes}\n{}\n\
         static inline int {prefix}_predict({}) {{\n    {}\n    return 0;\n}}\n\n{self_test}\n#endif\n",
        writer.introduction(),
        writer.constants.join("\n"),
        parameters.join(", "),
        writer.body.join("\n    "),
    ))
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    prefix: &'a str,
    constants: Vec<String>,
    /// The lines of `predict`.
    body: Vec<String>,
    /// The array that holds each node's result.
    values: Vec<String>,
    floats_on_stack: usize,
    lstms: usize,
}

impl Writer<'_> {
    fn introduction(&self) -> String {
        let Self { plan, prefix, .. } = self;
        let scale = match plan.scalings.len() {
            _ if plan.lacks_statistics => "normalised by you, as VecNormalize did",
            0 => "raw",
            _ => "raw, since VecNormalize is inside",
        };
        let mut lines = vec![
            format!(
                "A {} agent's deterministic actions, written by ckpt-export {}.",
                plan.checkpoint.algorithm,
                env!("CARGO_PKG_VERSION")
            ),
            format!("The SHA-256 of its source is {}.", plan.source_hash),
            String::new(),
            format!(
                "{prefix}_predict returns 0, or -1 for an input or a result that is no number, an index"
            ),
            "outside its space, or a mask that allows nothing. It uses no heap, and about"
                .to_owned(),
            format!(
                "{} bytes of stack. {prefix}_self_test returns 0 if this build gives the recorded actions.",
                self.floats_on_stack * size_of::<f32>()
            ),
            String::new(),
            format!("observation: {scale}; row-major, with images channel-first"),
        ];
        let mut offset = 0;
        for (key, part) in plan.checkpoint.observation_space.parts() {
            lines.push(format!(
                "  from {offset} on: {}",
                plain(format!("{} {part}", key.unwrap_or_default()).trim())
            ));
            offset += part.flat_len().unwrap_or(0);
        }
        if plan.mask_len().is_some() {
            lines.push("mask: not 0 for each choice that is allowed; a switch has two".to_owned());
        }
        if plan.memory().is_some() {
            lines.push("state: the LSTM's; set it to zeros when an episode starts".to_owned());
        }
        lines.push(format!(
            "action: {}",
            plain(&plan.checkpoint.action_space.to_string())
        ));
        if plan.checkpoint.action_space.choices().is_some() {
            lines.push("  As in SB3, choices count from 0, whatever the space's start.".to_owned());
        }
        let lines: Vec<_> = lines
            .iter()
            .map(|line| format!(" * {line}").trim_end().to_owned())
            .collect();
        format!("/*\n{}\n */", lines.join("\n"))
    }

    /// Returns the name of a new constant array.
    fn constant(&mut self, values: &[f32]) -> String {
        self.typed_constant("float", "f", values)
    }

    fn double_constant(&mut self, values: &[f64]) -> String {
        self.typed_constant("double", "", values)
    }

    fn typed_constant(
        &mut self,
        kind: &str,
        suffix: &str,
        values: &[impl std::fmt::LowerExp],
    ) -> String {
        let name = format!("{}_constant_{}", self.prefix, self.constants.len());
        let mut text = format!("static const {kind} {name}[{}] = {{", values.len());
        for line in values.chunks(6) {
            text += "\n   ";
            text.extend(line.iter().map(|value| format!(" {value:e}{suffix},")));
        }
        self.constants.push(text + "\n};\n");
        name
    }

    /// Returns the name of a new array on the stack.
    fn array(&mut self, len: usize) -> String {
        let name = format!("values_{}", self.floats_on_stack);
        self.floats_on_stack += len;
        self.body.push(format!("float {name}[{len}];"));
        name
    }

    /// A loop over `i`.
    fn each(&mut self, count: usize, statement: &str) {
        self.body
            .push(format!("for (long i = 0; i < {count}; i++) {statement}"));
    }

    /// An actor has no branches, so most layers work in place.
    fn layer(&mut self, id: NodeId) -> Result<String> {
        let plan = self.plan;
        let node = &plan.graph[id];
        let width = plan.width(id);
        if width == 0 {
            return Err(Error::unsupported(
                "a layer has no outputs, and C has no empty arrays",
            ));
        }
        let x = node
            .inputs
            .first()
            .map_or_else(String::new, |input| self.values[input.0].clone());
        match &node.op {
            Op::Observation { offset, .. } => return self.observation(*offset, width),
            Op::Concat if node.inputs.len() > 1 => {
                let y = self.array(width);
                let mut start = 0;
                for &part in &node.inputs {
                    self.each(
                        plan.width(part),
                        &format!("{y}[{start} + i] = {}[i];", self.values[part.0]),
                    );
                    start += plan.width(part);
                }
                return Ok(y);
            }
            Op::Concat | Op::StopGradient => {}
            Op::ScaleImage => self.each(width, &format!("{x}[i] /= 255.0f;")),
            Op::OneHot(sizes) => return Ok(self.one_hot(&x, sizes, width)),
            Op::Linear { weight, bias } => {
                let y = self.starting_with(&plan.bias(bias.as_slice(), width)?);
                self.add_matmul(&x, &plan.tensor(weight)?, width, &y);
                return Ok(y);
            }
            Op::Conv2d {
                weight,
                bias,
                image,
                kernel,
                stride,
            } => {
                return Ok(self.convolution(
                    &x,
                    &plan.tensor(weight)?,
                    &plan.tensor(bias)?,
                    *image,
                    [*kernel, *stride],
                ));
            }
            Op::Activation(function) => self.activation(*function, &x, width),
            Op::Lstm {
                weight_ih,
                weight_hh,
                biases,
            } => {
                let gates = self.starting_with(&plan.bias(biases, 4 * width)?);
                self.add_matmul(&x, &plan.tensor(weight_ih)?, 4 * width, &gates);
                self.lstm(&gates, &plan.tensor(weight_hh)?, width);
                return Ok(gates);
            }
            Op::BatchRenorm { module, epsilon } => {
                let [centre, factor, offset] = plan
                    .renorm(module, *epsilon)?
                    .map(|values| self.constant(&values));
                self.each(
                    width,
                    &format!("{x}[i] = ({x}[i] - {centre}[i]) * {factor}[i] + {offset}[i];"),
                );
            }
            Op::Clamp(bound) => self.each(
                width,
                &format!(
                    "{x}[i] = fminf(fmaxf({x}[i], -{0:e}f), {0:e}f);",
                    (*bound as f32).min(f32::MAX)
                ),
            ),
            // The sums have the same best as the means.
            Op::QuantileMean(quantiles) => self.each(
                (quantiles - 1) * width,
                &format!("{x}[i % {width}] += {x}[{width} + i];"),
            ),
            other @ (Op::Action | Op::Foreign(_)) => {
                return Err(Error::unsupported(format!(
                    "an actor with {other:?} cannot be exported"
                )));
            }
        }
        Ok(x)
    }

    fn observation(&mut self, offset: usize, width: usize) -> Result<String> {
        let y = self.array(width);
        let x = format!("observation[{offset} + i]");
        let cast = if self.plan.needs_double() {
            "(float)"
        } else {
            ""
        };
        self.each(width, &format!("if (isnan({y}[i] = {cast}{x})) return -1;"));
        if let Some(scaling) = self.plan.scaling(offset) {
            let single = SingleScaling::of(scaling)?;
            let centred = if self.plan.needs_double() {
                format!("(float)({x} - {}[i])", self.double_constant(&scaling.mean))
            } else {
                let [mean, rest] =
                    [single.mean, single.rest_of_mean].map(|values| self.constant(&values));
                format!("({y}[i] - {mean}[i] - {rest}[i])")
            };
            let [std_dev, bound] =
                [single.std_dev, single.bounds].map(|values| self.constant(&values));
            self.each(width, &format!("{y}[i] = {centred} / {std_dev}[i];"));
            self.each(
                width,
                &format!("{y}[i] = fminf(fmaxf({y}[i], -{bound}[i]), {bound}[i]);"),
            );
        }
        Ok(y)
    }

    fn one_hot(&mut self, x: &str, sizes: &[usize], width: usize) -> String {
        let y = self.array(width);
        self.each(width, &format!("{y}[i] = 0.0f;"));
        let mut start = 0;
        for (column, size) in sizes.iter().enumerate() {
            let index = format!("{x}[{column}]");
            self.body.push(format!("if ({index} < 0.0f || {index} >= {size}.0f || {index} > floorf({index})) return -1;"));
            self.body
                .push(format!("{y}[{start} + (long){index}] = 1.0f;"));
            start += size;
        }
        y
    }

    fn starting_with(&mut self, bias: &[f32]) -> String {
        let constant = self.constant(bias);
        let y = self.array(bias.len());
        self.each(bias.len(), &format!("{y}[i] = {constant}[i];"));
        y
    }

    /// With the weight transposed, the inner loop has no sum whose order a compiler must keep.
    fn transposed(&mut self, weight: &[f32], outputs: usize) -> String {
        let mut transposed = vec![0.0; weight.len()];
        ckpt_kernels::Cpu::new().transpose(
            weight,
            outputs,
            weight.len() / outputs,
            &mut transposed,
        );
        self.constant(&transposed)
    }

    fn add_matmul(&mut self, x: &str, weight: &[f32], outputs: usize, y: &str) {
        let constant = self.transposed(weight, outputs);
        self.each(weight.len() / outputs, &format!("\n        for (long j = 0; j < {outputs}; j++) {y}[j] += {x}[i] * {constant}[i * {outputs} + j];"));
    }

    fn convolution(
        &mut self,
        x: &str,
        weight: &[f32],
        bias: &[f32],
        [_, height, width]: [usize; 3],
        [kernel, stride]: [usize; 2],
    ) -> String {
        let filters = bias.len();
        let terms = weight.len() / filters;
        let columns = (width - kernel) / stride + 1;
        let positions = ((height - kernel) / stride + 1) * columns;
        let weight = self.transposed(weight, filters);
        let bias = self.constant(bias);
        let y = self.array(filters * positions);
        let statement = format!(
            "{{
        float sums[{filters}];
        for (long j = 0; j < {filters}; j++) sums[j] = {bias}[j];
        for (long term = 0; term < {terms}; term++) {{
            const long line = term / {kernel} / {kernel} * {height} + i / {columns} * {stride} + term / {kernel} % {kernel};
            const float x = {x}[line * {width} + i % {columns} * {stride} + term % {kernel}];
            for (long j = 0; j < {filters}; j++) sums[j] += x * {weight}[term * {filters} + j];
        }}
        for (long j = 0; j < {filters}; j++) {y}[j * {positions} + i] = sums[j];
    }}"
        );
        self.each(positions, &statement);
        y
    }

    fn activation(&mut self, function: Activation, x: &str, width: usize) {
        if let Some(expression) = expression(function) {
            return self.each(
                width,
                &format!("{{ const float x = {x}[i]; {x}[i] = {expression}; }}"),
            );
        }
        if function == Activation::Softmin {
            self.each(width, &format!("{x}[i] = -{x}[i];"));
        }
        let totals = self.array(2);
        self.body
            .push(format!("{totals}[0] = {x}[0], {totals}[1] = 0.0f;"));
        self.each(width, &format!("{totals}[0] = fmaxf({totals}[0], {x}[i]);"));
        self.each(
            width,
            &format!("{totals}[1] += expf({x}[i] - {totals}[0]);"),
        );
        self.each(
            width,
            &format!("{x}[i] = {x}[i] - {totals}[0] - logf({totals}[1]);"),
        );
        if function != Activation::LogSoftmax {
            self.each(width, &format!("{x}[i] = expf({x}[i]);"));
        }
    }

    /// Leaves its output at the front of `gates`.
    fn lstm(&mut self, gates: &str, weight_hh: &[f32], hidden: usize) {
        let start = 2 * hidden * self.lstms;
        self.lstms += 1;
        self.add_matmul(&format!("(state + {start})"), weight_hh, 4 * hidden, gates);
        let [input, forget, candidate, output] =
            [0, 1, 2, 3].map(|gate| format!("{gates}[{} + i]", gate * hidden));
        let statement = format!(
            "{{
        float *cell = &state[{} + i];
        *cell = *cell / (1.0f + expf(-{forget})) + tanhf({candidate}) / (1.0f + expf(-{input}));
        {gates}[i] = state[{start} + i] = tanhf(*cell) / (1.0f + expf(-{output}));
    }}",
            start + hidden
        );
        self.each(hidden, &statement);
    }

    fn action(&mut self) -> Result<()> {
        let plan = self.plan;
        let x = self.values[plan.graph.actor.output.0].clone();
        let width = plan.width(plan.graph.actor.output);
        self.each(width, &format!("if (isnan({x}[i])) return -1;"));
        match &plan.graph.actor.head {
            Head::Categorical(sizes) => {
                let mut start = 0;
                for (group, size) in sizes.iter().enumerate() {
                    let best = format!("action[{group}]");
                    let is_allowed = plan
                        .mask_len()
                        .map_or_else(String::new, |_| format!("mask[{start} + i] && "));
                    self.body.push(format!("{best} = -1;"));
                    self.each(*size, &format!("if ({is_allowed}({best} < 0 || {x}[{start} + i] > {x}[{start} + {best}])) {best} = (int)i;"));
                    self.body.push(format!("if ({best} < 0) return -1;"));
                    start += size;
                }
            }
            Head::Bernoulli => self.each(width, &format!("action[i] = {x}[i] > 0.0f;")),
            Head::Continuous { tanh, rescale } => {
                let [low, high] = plan.bounds()?.map(|bounds| self.constant(&bounds));
                let mean = if *tanh {
                    format!("tanhf({x}[i])")
                } else {
                    format!("{x}[i]")
                };
                let action = if *rescale {
                    format!("{low}[i] + 0.5f * ({mean} + 1.0f) * ({high}[i] - {low}[i])")
                } else {
                    format!("fminf(fmaxf({mean}, {low}[i]), {high}[i])")
                };
                self.each(width, &format!("action[i] = {action};"));
            }
        }
        Ok(())
    }

    fn self_test(&mut self, trials: &Trials, inputs: &[Port], outputs: &[Port]) -> String {
        let observations = if self.plan.needs_double() {
            self.double_constant(&trials.observations)
        } else {
            self.constant(&single(&trials.observations))
        };
        let actions = self.constant(&trials.actions);
        let observation_len = len_of(&inputs[0]);
        let count = trials.observations.len() / observation_len;
        let action_len = trials.actions.len() / count;
        let mut arrays = String::new();
        let mut arguments = String::new();
        for port in inputs[1..].iter().chain(outputs) {
            let first = if port.name == "mask" {
                vec!["1"; len_of(port)].join(", ")
            } else {
                "0".to_owned()
            };
            arrays += &format!(
                "    {} {}[{}] = {{{first}}};\n",
                port.dtype,
                port.name,
                len_of(port)
            );
            arguments += &format!(", {}", port.name);
        }
        format!(
            "static inline int {prefix}_self_test(void) {{
{arrays}    for (long step = 0; step < {count}; step++) {{
        if ({prefix}_predict({observations} + step * {observation_len}{arguments})) return -1;
        for (long i = 0; i < {action_len}; i++) {{
            const float wanted = {actions}[step * {action_len} + i];
            if (!(fabsf((float)action[i] - wanted) <= 1e-4f * (1.0f + fabsf(wanted)))) return -1;
        }}
    }}
    return 0;
}}
",
            prefix = self.prefix
        )
    }
}
