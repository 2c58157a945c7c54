//! `ckpt-export`.

use std::borrow::Cow;
use std::path::PathBuf;

use clap::Parser;
use serde::Serialize;

use super::command::Command;
use super::flags;
use super::{json, options, program, wildcards};
use crate::export::export;
use crate::export::{Export, ExportOptions};
use ckpt_core::error::{Error, ErrorKind};
use ckpt_core::export::{Engine, ExtraOutput, Port};
use ckpt_core::text::printable;
use std::num::NonZeroU64;

/// Write a Stable-Baselines3 agent as ONNX or as a C header, from raw observation to final action.
#[derive(Parser)]
#[command(name = "ckpt-export", version, args_override_self = true)]
#[command(after_help = "Exit codes: 0 done, 1 refused, 2 could not do the job.")]
pub struct Arguments {
    /// A checkpoint, as SB3 saved it or migrated
    #[arg(value_name = "IN", value_parser = wildcards::one_path())]
    input: PathBuf,
    /// NAME.onnx, or NAME.h, whose functions then begin with NAME_
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Also give these, separated by commas: probabilities, q_values, value
    #[arg(long, value_name = "LIST", value_delimiter = ',', action = clap::ArgAction::Append)]
    outputs: Vec<ExtraOutput>,
    /// The ONNX opset, from 9 to 21 [default: the lowest that the graph needs]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(9..=21))]
    opset: Option<u32>,
    /// Use the ONNX names that this engine's plugin calls: godot
    #[arg(long = "for", value_name = "ENGINE")]
    engine: Option<Engine>,
    /// Take one raw frame at a time, and carry the stacked frames and the time feature as state; --frame-stack implies it
    #[arg(long)]
    raw_frames: bool,
    /// The environment's max_episode_steps, for a time feature [default: that of its id]
    #[arg(long, value_name = "N")]
    time_limit: Option<NonZeroU64>,
    #[command(flatten)]
    pub wrappers: options::ObservationFlags,
    /// Accept a class of yours that acting does not use
    #[arg(long, value_name = "NAME[=NEW_NAME]")]
    allow: Vec<String>,
    /// Replace a value or a schedule that is refused
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Leave a key out
    #[arg(long, value_name = "KEY")]
    drop: Vec<String>,
    /// Replace OUT if it exists
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The largest input to read, such as 64G [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = ckpt_core::limits::parse_size)]
    max_size: Option<u64>,
}

#[derive(Serialize)]
struct Record<'a> {
    version: u32,
    output: Cow<'a, str>,
    function: Option<&'a str>,
    opset: Option<u32>,
    normalizes: bool,
    inputs: &'a [Port],
    outputs: &'a [Port],
    warnings: &'a [String],
}

pub(super) fn run(arguments: &Arguments, command: &Command) -> anyhow::Result<u8> {
    let read = arguments
        .wrappers
        .apply(options::reading(arguments.max_size, &arguments.allow)?);
    let read = options::with_edits(read, &arguments.drop, &arguments.set)?;
    let read = arguments
        .time_limit
        .iter()
        .fold(read, |read, steps| read.time_limit(steps.get()));
    let options = ExportOptions {
        raw_frames: arguments.raw_frames
            || arguments
                .wrappers
                .frame_stack
                .is_some_and(|frames| frames.get() > 1),
        overwrite: arguments.force,
        outputs: arguments.outputs.clone(),
        opset: arguments.opset,
        engine: arguments.engine,
    };
    let exported = match export(&arguments.input, &arguments.output, &read, &options) {
        Ok(exported) => exported,
        Err(error) if matches!(error.kind(), ErrorKind::Refused | ErrorKind::Unsupported) => {
            return Ok(refuse(&error, command));
        }
        Err(error) => return Err(error.into()),
    };
    let warnings: Vec<_> = exported.warnings.iter().map(flags::text).collect();
    for warning in &warnings {
        program::complain(&format!("warning: {}\n", printable(warning)));
    }
    if arguments.json {
        program::say(&json::text(&Record {
            version: json::VERSION,
            output: json::path(&arguments.output),
            function: exported.function.as_deref(),
            opset: exported.opset,
            normalizes: exported.normalizes,
            inputs: &exported.inputs,
            outputs: &exported.outputs,
            warnings: &warnings,
        })?)?;
    } else {
        program::say(&text(arguments, &exported))?;
    }
    Ok(program::DONE)
}

fn refuse(error: &Error, command: &Command) -> u8 {
    program::complain(&format!("error: {}\n", flags::text(error.message())));
    if let Some(advice) = command.advice(error.findings()) {
        program::complain(&advice);
    }
    program::REJECTED
}

fn text(arguments: &Arguments, exported: &Export) -> String {
    let mut text = format!("wrote {}", printable(&arguments.output.to_string_lossy()));
    if let Some(function) = &exported.function {
        text += &format!(", with {function}()");
    }
    if let Some(opset) = exported.opset {
        text += &format!(", in opset {opset}");
    }
    if exported.normalizes {
        text += "; it applies the statistics of VecNormalize itself";
        if let Some(file) = &exported.statistics_file {
            text += &format!(", from {}", printable(&file.to_string_lossy()));
        }
    }
    text.push('\n');
    for (kind, ports) in [("input ", &exported.inputs), ("output", &exported.outputs)] {
        for port in ports {
            let sizes: Vec<_> = port
                .shape
                .iter()
                .map(|size| size.map_or("batch".to_owned(), |size| size.to_string()))
                .collect();
            text += &format!(
                "  {kind} {}: {} [{}]\n",
                printable(&port.name),
                port.dtype,
                sizes.join(", ")
            );
        }
    }
    for port in exported
        .outputs
        .iter()
        .filter(|port| ["state", "history"].contains(&port.name.as_str()))
    {
        text += &format!(
            "  It also reads {}, which is zeros when an episode starts.\n",
            port.name
        );
    }
    text
}
