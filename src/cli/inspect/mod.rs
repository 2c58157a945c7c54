//! `ckpt-inspect`: arguments in, words out.

mod plot;
mod render;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use super::program;
use crate::api::{ReadOptions, beside, resolve};
use crate::base::ErrorKind;

/// Show what a Stable-Baselines3 checkpoint holds, without running any of it.
#[derive(Parser)]
#[command(name = "ckpt-inspect", version)]
struct Arguments {
    /// A legacy or a migrated checkpoint
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also give each schedule's values at this progress remaining: 1 is the start and 0 the planned end
    #[arg(long, value_name = "PROGRESS", value_delimiter = ',', allow_hyphen_values = true)]
    at: Vec<f64>,
    /// The largest input to read, such as 64G [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = program::parse_size)]
    max_size: Option<u64>,
}

/// Runs the program on the arguments of the process.
pub fn main() -> ExitCode {
    program::main(run)
}

fn run(arguments: &Arguments) -> anyhow::Result<u8> {
    let mut report = arguments.max_size.into_iter().fold(ReadOptions::new(), ReadOptions::max_size).examine(&arguments.path);
    let is_readable = report.check().err().is_none_or(|error| error.kind() == ErrorKind::Refused);
    let refusals: Vec<_> = report.findings.iter().filter(|finding| finding.is_refusal()).cloned().collect();
    let checkpoint = report.checkpoint.take().filter(|_| is_readable).map_or_else(|| report.into_checkpoint(), Ok)?;
    let path = resolve(&arguments.path);
    let may_have_statistics = checkpoint.shows_statistics() != Some(false);
    let beside = render::Beside {
        statistics: if may_have_statistics { beside::statistics_beside(&path, &checkpoint) } else { Vec::new() },
        buffers: beside::buffers_beside(&path, &checkpoint),
    };
    program::say(&if arguments.json {
        program::json_text(&render::json(&checkpoint, &beside, &refusals, &arguments.at))
    } else {
        render::text(&checkpoint, &beside, &refusals, &arguments.at)
    })?;
    Ok(program::DONE)
}
