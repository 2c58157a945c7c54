//! An agent as one C99 header: its function, a comment that describes it, and a self-test.
//!
//! No text of the checkpoint reaches it but through `plain`, inside a comment.

use ckpt_nn::c::{Input, Output, Source};
use ckpt_nn::slots::Slots;

use super::plan::{Exported, Plan, Port, single};
use super::predict::Builder;
use crate::error::Result;
use crate::lowering::blueprint::Head;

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

fn len_of(port: &Port) -> usize {
    port.shape.iter().flatten().product()
}

fn port(name: &str, dtype: &'static str, len: usize) -> Port {
    Port {
        name: name.to_owned(),
        dtype,
        shape: vec![Some(len)],
    }
}

/// The body of `predict`, the parameters that it reads, and those that it writes.
fn function(plan: &Plan, prefix: &str) -> Result<(Source, [Vec<Port>; 2])> {
    let no_slots = Slots::default();
    let mut builder = Builder::new(plan, &no_slots);
    let whole = |array: &str, element| Input {
        array: array.to_owned(),
        offset: 0,
        element,
        centre: None,
    };
    let element = if plan.needs_double() {
        "double"
    } else {
        "float"
    };
    let given_len = plan
        .feed
        .as_ref()
        .map_or(plan.blueprint.observation_len, |feed| feed.frame_len);
    let mut reads = vec![port("observation", element, given_len)];
    let mut inputs = Vec::new();
    if let Some(len) = plan.history_len() {
        let history = builder.input(&[len])?;
        builder.set_history(history)?;
        inputs.push(whole("history", "float"));
    }
    for (offset, _, part) in plan.observation_parts() {
        let (start, sizes) = plan.given(offset, part);
        let (_, centre) = builder.observation(offset, &sizes, plan.needs_double())?;
        inputs.push(Input {
            offset: start,
            centre,
            ..whole("observation", element)
        });
    }
    if let Some(mask) = builder.mask()? {
        reads.push(port(
            "mask",
            "unsigned char",
            builder.graph().shape(mask).count(),
        ));
        inputs.push(whole("mask", "unsigned char"));
    }
    let memory_len = plan
        .memory()
        .iter()
        .map(|(_, [layers, hidden])| 2 * layers * hidden)
        .sum();
    let mut memory = None;
    if memory_len > 0 {
        memory = Some(builder.input(&[memory_len])?);
        inputs.push(whole("state", "float"));
    }

    let mut prediction = builder.finish(memory)?;
    let output = |array: &str, element, node| Output {
        array: array.to_owned(),
        element,
        node,
    };
    let is_continuous = matches!(plan.blueprint.actor.head, Head::Continuous { .. });
    let mut outputs = Vec::from_iter(
        prediction
            .next_memory
            .map(|node| output("state", "float", node)),
    );
    outputs.extend(
        prediction
            .next_history
            .map(|node| output("history", "float", node)),
    );
    outputs.push(output(
        "action",
        if is_continuous { "float" } else { "int" },
        prediction.action,
    ));
    outputs.extend(
        prediction
            .extras
            .iter()
            .map(|&(extra, node)| output(extra.name(), "float", node)),
    );
    let graph = &mut prediction.graph;
    let writes = outputs.iter().map(|output| {
        port(
            &output.array,
            output.element,
            graph.shape(output.node).count(),
        )
    });
    let writes = writes.collect();
    let source = Source::new(prefix, graph, &inputs, &outputs, &prediction.requirements)?;
    Ok((source, [reads, writes]))
}

/// `trials` gives the steps for the self-test.
pub fn header(plan: &Plan, prefix: &str, trials: impl Fn() -> Result<Trials>) -> Result<Exported> {
    let (source, [inputs, outputs]) = function(plan, prefix)?;
    let mut writer = Writer {
        plan,
        prefix,
        source,
    };
    let self_test = writer.self_test(&trials()?, &inputs, &outputs);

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
    let checksum = crc32fast::hash(writer.source.constants.concat().as_bytes());
    let guard = format!("{upper}_{checksum:08X}_H");
    let text = format!(
        "{}\n#ifndef {guard}\n#define {guard}\n\n#include <math.h>\n\n{sizes}\n{}\n\
         static inline int {prefix}_predict({}) {{\n    {}\n    return 0;\n}}\n\n{self_test}\n#endif\n",
        writer.introduction(),
        writer.source.constants.join("\n"),
        parameters.join(", "),
        writer.source.body.join("\n    "),
    );
    Ok(Exported {
        bytes: text.into_bytes(),
        inputs,
        outputs,
        opset: None,
    })
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    prefix: &'a str,
    source: Source,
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
                self.source.stack_bytes
            ),
            String::new(),
            format!("observation: {scale}; row-major, with images channel-first"),
        ];
        for (offset, key, part) in plan.observation_parts() {
            let (start, shape) = plan.given(offset, part);
            let what = if plan.feed.is_some() {
                format!("one frame of the shape {shape:?}")
            } else {
                part.to_string()
            };
            lines.push(format!(
                "  from {start} on: {}",
                plain(format!("{} {what}", key.unwrap_or_default()).trim())
            ));
        }
        if plan.feed.is_some() {
            lines.push("history: the steps so far and the older frames; set it to zeros when an episode starts".to_owned());
        }
        if plan.mask_len().is_some() {
            lines.push("mask: not 0 for each choice that is allowed; a switch has two".to_owned());
        }
        if !plan.memory().is_empty() {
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

    fn self_test(&mut self, trials: &Trials, inputs: &[Port], outputs: &[Port]) -> String {
        let observations = if self.plan.needs_double() {
            self.source.doubles(&trials.observations)
        } else {
            self.source.floats(&single(&trials.observations))
        };
        let actions = self.source.floats(&trials.actions);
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
