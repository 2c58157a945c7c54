//! `ckpt-inspect`: arguments in, words out.

mod plot;
mod record;
mod render;
mod subject;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use self::record::Record;
use self::subject::Subject;
use super::{json, options, program};

/// Show what a Stable-Baselines3 checkpoint holds, without running any of it.
#[derive(Parser)]
#[command(name = "ckpt-inspect", version)]
struct Arguments {
    /// A legacy or a migrated checkpoint
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also give each schedule's values at this progress remaining: 1 is the start and 0 the
    /// planned end
    #[arg(
        long,
        value_name = "PROGRESS",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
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
    let subject = Subject::read(&arguments.path, &options::reading(arguments.max_size, &[])?)?;
    if arguments.json {
        json::print(&Record::new(&subject, &arguments.at))?;
    } else {
        program::say(&render::text(&subject, &arguments.at))?;
    }
    Ok(program::DONE)
}
