//! `ckpt-migrate`: arguments in, words out.

mod mirror;
mod render;
mod tree;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};

use self::render::Migrated;
use super::{files, program, signals};
use crate::api::place::Existing;
use crate::api::{FileKind, Format, ReadOptions, WriteOptions, migrate, resolve};
use crate::base::text::{shell_path, shell_word};
use crate::model::Release;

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

    /// The flags of a folder's run that a command for one of its files must repeat. An edit of a key that it lacks would fail there.
    fn flags_for_file(&self, absent_keys: &[String]) -> String {
        let is_present = |key: &str| !absent_keys.iter().any(|absent| absent == key);
        let mut flags: Vec<(&str, String)> = Vec::new();
        if self.format != Format::Both {
            flags.push(("format", if self.format == Format::Portable { "portable" } else { "sb3" }.to_owned()));
        }
        flags.extend(self.sb3.map(|release| ("sb3", release.to_string())));
        flags.extend(self.max_size.map(|bytes| ("max-size", bytes.to_string())));
        flags.extend(self.allow.iter().map(|class| ("allow", class.clone())));
        flags.extend(self.drop.iter().filter(|key| is_present(key)).map(|key| ("drop", key.clone())));
        let edits = self.set.iter().filter(|pair| pair.split_once('=').is_some_and(|(key, _)| is_present(key.trim())));
        flags.extend(edits.map(|pair| ("set", pair.clone())));

        let mut text = String::new();
        for (flag, value) in flags {
            let separator = if value.starts_with('-') { '=' } else { ' ' };
            text += &format!(" --{flag}{separator}{}", shell_word(&value));
        }
        for (flag, is_given) in [(" --force", self.force), (" --dry-run", self.dry_run), (" --json", self.json)] {
            if is_given {
                text += flag;
            }
        }
        text
    }

    fn command_for_file(&self, migrated: &Migrated) -> String {
        let target = match &migrated.target {
            Some(target) if *target != migrated.old => format!(" {}", shell_path(target)),
            _ if self.in_place => " --in-place".to_owned(),
            _ => String::new(),
        };
        let statistics = migrated.statistics.as_ref().map(|path| format!(" --vecnormalize {}", shell_path(path))).unwrap_or_default();
        format!("ckpt-migrate {}{target}{statistics}{}", shell_path(&migrated.old), self.flags_for_file(&migrated.absent_keys))
    }

    fn write_options(&self) -> WriteOptions {
        self.sb3
            .into_iter()
            .fold(WriteOptions::new().format(self.format).overwrite(self.force).dry_run(self.dry_run), WriteOptions::oldest_sb3)
    }
}

/// Runs the program on the arguments of the process.
pub fn main() -> ExitCode {
    program::main(run)
}

fn run(arguments: &Arguments) -> anyhow::Result<u8> {
    signals::clean_up_on_signal()?;
    let old = &arguments.old;
    let read = arguments.read_options()?;
    if old.is_dir() && FileKind::of(old)? != FileKind::Checkpoint {
        if arguments.vecnormalize.is_some() {
            bail!("--vecnormalize is for one checkpoint; in a folder, name the statistics NAME.vecnormalize.pkl beside NAME.zip");
        }
        return tree::run(arguments, &read.skip_absent_keys(true));
    }
    if let Some(new) = &arguments.new {
        files::check_suffix(old, new)?;
    }
    let progress = progress_bar(old);
    let counter = progress.clone();
    let write = arguments.write_options().on_progress(move |bytes| counter.inc(bytes));
    let mut migrated = match &arguments.new {
        Some(new) => Migrated::new(old, migrate(old, new, &read, &write)),
        None if old.is_dir() && arguments.in_place => {
            bail!("{}: an unpacked checkpoint cannot be replaced in place; name the zip to write", old.display())
        }
        None if arguments.in_place => in_place(&resolve(old), &read, write),
        None => Migrated::new(old, migrate(old, "NEW.zip", &read, &write.overwrite(true))),
    };
    progress.finish_and_clear();
    if old.is_dir() {
        migrated.note_others_inside();
    }
    render::single(&migrated, arguments)
}

fn in_place(old: &Path, read: &ReadOptions, mut write: WriteOptions) -> Migrated {
    write.placement.existing = Existing::BackUp;
    Migrated::new(old, migrate(old, old, read, &write.statistics_twin(false)))
}

/// Only a large file takes long enough to need one.
fn progress_bar(old: &Path) -> ProgressBar {
    if !old.is_dir() && resolve(old).metadata().map_or(0, |metadata| metadata.len()) < 64 << 20 {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {elapsed}, {bytes} written").unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::new_spinner().with_style(style);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
