//! `ckpt-inspect`: arguments in, words out.

mod diff;
mod folder;
mod health;
mod plot;
mod record;
mod render;
mod side_file;
mod subject;
mod table;

use std::path::PathBuf;

use anyhow::bail;
use clap::Parser;

use self::diff::Difference;
use self::record::Record;
use self::side_file::SideFile;
use self::subject::Content;
use super::program::{self, Answer, Printer};
use super::{json, options, walk, wildcards};

/// Show what a Stable-Baselines3 checkpoint or a whole run holds, without running any of it.
#[derive(Parser)]
#[command(name = "ckpt-inspect", version)]
pub struct Arguments {
    /// A legacy or a migrated checkpoint, statistics, a replay buffer, or a folder of them
    #[arg(value_parser = wildcards::one_path())]
    path: PathBuf,
    /// Show what differs in this other checkpoint, and how far each layer has moved
    #[arg(long, value_name = "OTHER", conflicts_with = "at", value_parser = wildcards::one_path())]
    diff: Option<PathBuf>,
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

/// A folder's report is printed as it is made, so that its size costs no memory.
pub(super) fn run(arguments: &Arguments, print: Printer) -> anyhow::Result<Answer> {
    let options = options::reading(arguments.max_size, &[])?;
    let path = &arguments.path;
    let text = if let Some(other) = &arguments.diff {
        let difference = Difference::of(path, other, &options)?;
        if arguments.json {
            json::text(&difference)?
        } else {
            difference.text()
        }
    } else if walk::is_searched(path) {
        if !arguments.at.is_empty() {
            bail!(
                "--at is for one checkpoint, and {} is a folder",
                path.display()
            );
        }
        return folder::run(path, &options, arguments.json, print);
    } else {
        let mut content = Content::read(path, &options)?;
        if let Content::Agent(agent) = &mut content {
            agent.files.find_replay_buffer(&agent.checkpoint, &options);
        }
        match content {
            Content::Agent(agent) if arguments.json => {
                json::text(&Record::new(&agent, &arguments.at))?
            }
            Content::Agent(agent) => render::text(&agent, &arguments.at),
            Content::Beside(file) if arguments.json => json::text(&SideFile::new(&file)?)?,
            Content::Beside(file) => SideFile::new(&file)?.text(),
        }
    };
    Ok(Answer::new(program::DONE, &text))
}
