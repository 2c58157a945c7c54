//! `ckpt-migrate`: arguments in, words out.

mod pairing;
mod render;
mod replace;
mod tree;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use crate::cli::program;
use crate::{FileKind, Format, ReadOptions, Release, WriteOptions, migrate};
use anyhow::{Context, bail};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};

use render::Migrated;

/// Migrate a Stable-Baselines3 checkpoint, or a folder of them, without running any of its code.
#[derive(Parser)]
#[command(name = "ckpt-migrate", version, args_override_self = true, after_help = "Exit codes: 0 done, 1 refused, 2 could not do the job.")]
struct Arguments {
    /// A checkpoint, VecNormalize statistics, a replay buffer, or a folder to mirror
    old: PathBuf,
    /// The file or folder to write
    #[arg(required_unless_present_any = ["in_place", "dry_run"], conflicts_with = "in_place")]
    new: Option<PathBuf>,
    /// Which halves to write: both, portable or sb3
    #[arg(long, default_value = "both")]
    format: Format,
    /// The oldest SB3 release that must load the archive [default: 2.0]
    #[arg(long, value_name = "OLDEST")]
    sb3: Option<Release>,
    /// Put these VecNormalize statistics into the archive, and write NEW.vecnormalize.pkl
    #[arg(long, value_name = "FILE")]
    vecnormalize: Option<PathBuf>,
    /// Replace a value or a schedule, as in gamma=0.9 or 'learning_rate=3e-4 * p'
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Leave a key out, or reset an optimizer
    #[arg(long, value_name = "KEY")]
    drop: Vec<String>,
    /// Keep a class of yours as a reference by name, or by a new name
    #[arg(long, value_name = "NAME[=NEW_NAME]")]
    allow: Vec<String>,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    /// Replace each old file, and keep it as NAME.bak
    #[arg(long)]
    in_place: bool,
    /// Report what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Report as JSON on standard output
    #[arg(long)]
    json: bool,
    /// The largest input to read, such as 64G [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = program::parse_size)]
    max_size: Option<u64>,
}

impl Arguments {
    fn read_options(&self) -> anyhow::Result<ReadOptions> {
        let mut options = self.allow.iter().try_fold(ReadOptions::new(), |options, class| options.allow(class)).context("--allow")?;
        options = self.drop.iter().fold(options, |options, key| options.drop(key));
        for pair in &self.set {
            let (key, value) = pair.split_once('=').with_context(|| format!("--set {pair}: expected KEY=VALUE"))?;
            options = options.set(key, value);
        }
        options = self.vecnormalize.iter().fold(options, ReadOptions::vecnormalize);
        Ok(self.max_size.into_iter().fold(options, ReadOptions::max_size))
    }

    fn write_options(&self) -> WriteOptions {
        self.sb3
            .into_iter()
            .fold(WriteOptions::new().format(self.format).overwrite(self.force).dry_run(self.dry_run), WriteOptions::oldest_sb3)
    }
}

/// Runs the program on the arguments of the process.
pub fn main() -> ExitCode {
    program::exit(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> anyhow::Result<u8> {
    let (old, read) = (&arguments.old, arguments.read_options()?);
    if old.is_dir() && FileKind::of(old)? != FileKind::Checkpoint {
        if arguments.vecnormalize.is_some() {
            bail!("--vecnormalize is for one checkpoint; in a folder, name the statistics NAME.vecnormalize.pkl beside NAME.zip");
        }
        return tree::run(arguments, &read.skip_absent_keys(true));
    }
    let progress = progress_bar(old);
    let counter = progress.clone();
    let write = arguments.write_options().on_progress(move |bytes| counter.inc(bytes));
    let migrated = match &arguments.new {
        Some(new) => Migrated::new(old, migrate(old, new, &read, &write)),
        None if old.is_dir() && arguments.in_place => {
            bail!("{}: an unpacked checkpoint cannot be replaced in place; name the zip to write", old.display())
        }
        None if arguments.in_place => replace::in_place(&with_zip(old), &read, &write, arguments.dry_run),
        None => Migrated::new(old, migrate(old, "NEW.zip", &read, &write.overwrite(true))),
    };
    progress.finish_and_clear();
    render::single(&migrated, arguments)
}

/// SB3 lets a path leave out its `.zip`.
fn with_zip(path: &Path) -> PathBuf {
    Some(replace::with_suffix(path, ".zip")).filter(|zipped| !path.exists() && zipped.is_file()).unwrap_or_else(|| path.to_owned())
}

/// Only a large file takes long enough to need one.
fn progress_bar(old: &Path) -> ProgressBar {
    if !old.is_dir() && with_zip(old).metadata().map_or(0, |metadata| metadata.len()) < 64 << 20 {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {elapsed}, {bytes} written").unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner().with_style(style);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
