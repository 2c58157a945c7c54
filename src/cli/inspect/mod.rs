//! `ckpt-inspect`.

mod diff;
mod plot;
pub(super) mod record;
pub(super) mod render;
pub(super) mod run;
pub(super) mod sidecar;

use std::path::{Path, PathBuf};

use anyhow::bail;
use ckpt_core::ReadOptions;
use clap::Parser;

use self::record::{AgentRecord, HealthRecord};
use super::findings::failures;
use super::program::{self, Answer, say, with_progress_bar};
use super::{json, options, page, wildcards};
use crate::jobs::{self, Control, Inspection, RunHealth, walk};
use indicatif::ProgressBar;

/// Show what a Stable-Baselines3 checkpoint or a whole run holds, without running any of it.
#[derive(Parser)]
#[command(name = "ckpt-inspect", version)]
#[command(after_help = "Exit codes: 0 done, 2 a file could not be read.")]
pub struct Arguments {
    /// A checkpoint, statistics, a replay buffer, or a folder of them
    #[arg(value_parser = wildcards::one_path())]
    path: PathBuf,
    /// Show what differs in this other checkpoint, and how far each layer has moved
    #[arg(long, value_name = "OTHER", conflicts_with = "at", value_parser = wildcards::one_path())]
    diff: Option<PathBuf>,
    /// Also write it as one page, with charts, that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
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
    #[arg(long, value_name = "SIZE", value_parser = ckpt_core::limits::parse_size)]
    max_size: Option<u64>,
}

pub(super) fn run(arguments: &Arguments) -> anyhow::Result<Answer> {
    let options = options::reading(arguments.max_size, &[])?;
    let path = &arguments.path;
    let target = arguments
        .html
        .as_deref()
        .map(page::Target::new)
        .transpose()?;
    let write_page =
        |page: &dyn Fn() -> String| target.iter().try_for_each(|target| target.write(&page()));
    let text = if let Some(other) = &arguments.diff {
        let difference = jobs::diff(path, other, &options)?;
        write_page(&|| page::diff([path, other], &difference))?;
        if arguments.json {
            json::text(&json::versioned(difference))?
        } else {
            diff::text(&difference)
        }
    } else if walk::is_searched(path) {
        if !arguments.at.is_empty() {
            bail!(
                "--at is for one checkpoint, and {} is a folder",
                path.display()
            );
        }
        let mut health = arguments
            .json
            .then(|| print_run_as_json(path, &options))
            .transpose()?;
        if health.is_none() || target.is_some() {
            let (rows, checked) = with_progress_bar(ProgressBar::no_length(), |control| {
                run::check(path, &options, &control)
            })?;
            write_page(&|| page::run(path, &rows, &checked))?;
            if !arguments.json {
                say(&run::text(path, &rows, &checked))?;
            }
            health = Some(checked);
        }
        let unreadable = health.map(|health| health.unreadable).unwrap_or_default();
        let code = if unreadable.is_empty() {
            program::DONE
        } else {
            program::FAILED
        };
        return Ok(Answer {
            complaints: failures(&unreadable),
            ..code.into()
        });
    } else {
        let inspection = jobs::inspect(path, &options)?;
        write_page(&|| page::file(path, &inspection))?;
        match inspection {
            Inspection::Agent(agent) if arguments.json => {
                json::text(&AgentRecord::new(&agent, &arguments.at))?
            }
            Inspection::Agent(agent) => render::text(&agent, &arguments.at),
            Inspection::Sidecar(summary) if arguments.json => {
                json::text(&json::versioned(summary))?
            }
            Inspection::Sidecar(summary) => sidecar::text(&summary),
        }
    };
    Ok(Answer::new(program::DONE, &text))
}

/// Prints each checkpoint as it is read, so that the size of the folder costs no memory.
fn print_run_as_json(folder: &Path, options: &ReadOptions) -> anyhow::Result<RunHealth> {
    let mut start = Some(format!(
        "{{\n  \"version\": {},\n  \"checkpoints\": [",
        json::VERSION
    ));
    let health = jobs::check_run(folder, options, &Control::default(), |checkpoint| {
        let line = json::line(&HealthRecord::new(&checkpoint))?;
        say(&format!(
            "{}\n    {line}",
            start.take().as_deref().unwrap_or(",")
        ))
    })?;
    let end = json::text(&record::RunRecord::new(&health))?;
    say(&format!("{}\n  ],{}", start.unwrap_or_default(), &end[1..]))?;
    Ok(health)
}
