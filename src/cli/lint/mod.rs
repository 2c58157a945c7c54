//! `ckpt-lint`: arguments in, words out.

mod arguments;
mod check;
mod config;
mod record;
mod render;
mod sarif;

use std::process::ExitCode;

use anyhow::bail;

use self::arguments::{Arguments, Output};
use self::config::Settings;
use self::record::Record;
use super::{json, program};

/// Runs the program on the arguments of the process.
pub fn main() -> ExitCode {
    program::main(run)
}

fn run(arguments: &Arguments) -> anyhow::Result<u8> {
    if let Some(rule) = &arguments.explain {
        program::say(&if rule == "all" {
            render::all_rules()
        } else {
            render::explanation(rule.parse()?)
        })?;
        return Ok(program::DONE);
    }
    let settings = Settings::new(arguments)?;
    let run = check::run(&arguments.paths, arguments.scan, &settings);
    match arguments.format {
        Output::Text => program::say(&render::text(&run))?,
        Output::Json => json::print(&Record::new(&run))?,
        Output::Sarif => json::print(&sarif::Log::new(&run))?,
        Output::Github => program::say_as_it_is(&render::github(&run))?,
    }
    if run.lacks_files() {
        bail!("found no checkpoint, statistics or replay buffer to check");
    }
    Ok(run.exit_code(settings.denies_warnings))
}
