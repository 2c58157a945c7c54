//! `ckpt-lint`: arguments in, words out.

mod check;
mod config;
mod render;
mod sarif;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use clap::{Parser, ValueEnum};

use self::config::Settings;
use super::program;
use crate::lint::Rule;
use crate::model::Release;

/// Check Stable-Baselines3 checkpoints for code, for what fails on other machines, and for what breaks a resume.
#[derive(Parser)]
#[command(
    name = "ckpt-lint",
    version,
    args_override_self = true,
    after_help = "Exit codes: 0 no error, 1 errors, 2 something could not be checked."
)]
struct Arguments {
    /// Files, and folders to search
    #[arg(value_name = "PATH", required_unless_present = "explain")]
    paths: Vec<PathBuf>,
    /// How to report
    #[arg(long, value_enum, default_value = "text")]
    format: Output,
    /// The oldest SB3 release that must load the files; what fails there is then an error
    #[arg(long, value_name = "OLDEST")]
    sb3: Option<Release>,
    /// Accept a reference to this class of yours
    #[arg(long, value_name = "NAME")]
    allow: Vec<String>,
    /// Leave out the findings of these rules
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    ignore: Vec<Rule>,
    /// Fail on warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// Treat the files as if found in a folder: leave alone what is none of SB3's, even if that is all of them
    #[arg(long)]
    scan: bool,
    /// Say what a rule finds, why it matters and what to do; `all` prints every rule
    #[arg(long, value_name = "RULE")]
    explain: Option<String>,
    /// Take the settings from this file, not from the nearest ckpt-lint.toml or pyproject.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read no settings file
    #[arg(long, conflicts_with = "config")]
    no_config: bool,
    /// The largest input to read, such as 64G [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = program::parse_size)]
    max_size: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
    Sarif,
    Github,
}

/// Runs the program on the arguments of the process.
pub fn main() -> ExitCode {
    program::main(run)
}

fn run(arguments: &Arguments) -> anyhow::Result<u8> {
    if let Some(rule) = &arguments.explain {
        program::say(&if rule == "all" { render::all_rules() } else { render::explanation(rule.parse()?) })?;
        return Ok(program::DONE);
    }
    let settings = Settings::new(arguments)?;
    let run = check::run(&arguments.paths, arguments.scan, &settings);
    match arguments.format {
        Output::Text => program::say(&render::text(&run))?,
        Output::Json => program::say(&program::json_text(&render::json(&run)))?,
        Output::Sarif => program::say(&program::json_text(&sarif::log(&run)))?,
        Output::Github => program::say_as_it_is(&render::github(&run))?,
    }
    if run.lacks_files() {
        bail!("found no checkpoint, statistics or replay buffer to check");
    }
    Ok(run.exit_code(settings.denies_warnings))
}
