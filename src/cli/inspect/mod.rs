//! `ckpt-inspect`: arguments in, words out.

mod plot;
mod record;
mod render;
mod subject;

use std::path::PathBuf;

use clap::Parser;

use self::record::Record;
use self::subject::Subject;
use super::command::Command;
use super::program::{self, Answer};
use super::{json, options};

/// Show what a Stable-Baselines3 checkpoint holds, without running any of it.
#[derive(Parser)]
#[command(name = "ckpt-inspect", version)]
pub struct Arguments {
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

pub(super) fn run(arguments: &Arguments, _: &Command) -> anyhow::Result<Answer> {
    let subject = Subject::read(&arguments.path, &options::reading(arguments.max_size, &[])?)?;
    let text = if arguments.json {
        json::text(&Record::new(&subject, &arguments.at))?
    } else {
        render::text(&subject, &arguments.at)
    };
    Ok(Answer::new(program::DONE, &text))
}
