//! The command line of `ckpt-migrate`.

use std::path::PathBuf;

use anyhow::Context;
use clap::Parser;

use crate::cli::command::Command;
use crate::cli::shell::shell_path;
use crate::cli::{options, wildcards};
use crate::jobs::MigratedFile;
use ckpt_core::model::Release;
use ckpt_core::read::ReadOptions;
use ckpt_core::write::{Format, WriteOptions};
use ckpt_train::USUAL_PYTHON;

/// Migrate a Stable-Baselines3 checkpoint, or a folder of them, without running any of its code.
#[derive(Clone, Parser)]
#[command(
    name = "ckpt-migrate",
    version,
    args_override_self = true,
    after_help = "Exit codes: 0 done, 1 refused, 2 could not do the job."
)]
pub struct Arguments {
    /// A checkpoint, VecNormalize statistics, a replay buffer, or a folder to mirror
    pub old: PathBuf,
    /// The file or folder to write
    #[arg(required_unless_present_any = ["in_place", "dry_run"])]
    pub new: Option<PathBuf>,
    /// With --in-place, every path is a file to replace
    #[arg(requires = "in_place")]
    pub more: Vec<PathBuf>,
    /// What to write: sb3 (for PPO.load), portable (JSON and safetensors), or both
    #[arg(long, default_value = "both")]
    format: Format,
    /// The oldest SB3 release that must load the archive [default: any from 2.0, but 2.4 for CartPole and a newer DQN]
    #[arg(long, value_name = "OLDEST")]
    sb3: Option<Release>,
    #[command(flatten)]
    pub wrappers: options::ObservationFlags,
    /// Replace a value or a schedule, as in gamma=0.9 or 'learning_rate=3e-4 * p'
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Leave a key out, or reset an optimizer
    #[arg(long, value_name = "KEY")]
    drop: Vec<String>,
    /// Import this module of yours, to recover a network whose class the file only names
    #[arg(long = "import", value_name = "MODULE")]
    imports: Vec<String>,
    /// The Python that imports it [default: python3]
    #[arg(long, value_name = "PY", requires = "imports")]
    python: Option<String>,
    /// Keep a class of yours as a reference by name, or by a new name
    #[arg(long, value_name = "NAME[=NEW_NAME]")]
    allow: Vec<String>,
    /// The new features, each an old index, a range A:B or `new`, as in 0:4,new; for a Dict,
    /// KEY=LIST
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    observations: Vec<String>,
    /// The new actions in the same way; for the choices of a MultiDiscrete's action N, N=LIST
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    actions: Vec<String>,
    /// Write only what SB3 needs to act, without the optimizers' state
    #[arg(long)]
    slim: bool,
    /// Replace files that exist
    #[arg(long)]
    pub force: bool,
    /// Replace each old file, and keep it as NAME.bak
    #[arg(long)]
    pub in_place: bool,
    /// Report what would happen, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Report as JSON on standard output
    #[arg(long)]
    pub json: bool,
    /// The largest input to read, such as 64G [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = ckpt_core::limits::parse_size)]
    max_size: Option<u64>,
}

impl Arguments {
    /// With wildcards expanded, and under `--in-place` with every input after the first in `more`.
    pub fn settled(&self) -> anyhow::Result<Self> {
        let mut settled = self.clone();
        let mut inputs = vec![self.old.clone()];
        if self.in_place {
            inputs.extend(settled.new.take().into_iter().chain(self.more.clone()));
        }
        settled.more = wildcards::expand(&inputs)?;
        settled.old = settled.more.remove(0);
        if !self.in_place && !settled.more.is_empty() {
            anyhow::bail!(
                "{} matches several files; name their folder, or pass --in-place",
                self.old.display()
            );
        }
        Ok(settled)
    }

    pub fn read_options(&self) -> anyhow::Result<ReadOptions> {
        let options = options::reading(self.max_size, &self.allow)?;
        let mut options = options::with_edits(options, &self.drop, &self.set)?;
        if !self.imports.is_empty() {
            let python = self.python.as_deref().unwrap_or(USUAL_PYTHON);
            options =
                options.imported(crate::import_modules(&self.imports, python).context("--import")?);
        }
        for list in &self.observations {
            options = options.observations(list)?;
        }
        for list in &self.actions {
            options = options.actions(list)?;
        }
        Ok(self.wrappers.apply(options))
    }

    pub fn write_options(&self) -> WriteOptions {
        let options = WriteOptions::new()
            .format(self.format)
            .slim(self.slim)
            .overwrite(self.force)
            .dry_run(self.dry_run);

        match self.sb3 {
            Some(release) => options.oldest_sb3(release),
            None => options,
        }
    }

    /// What a folder's run does for one of its files, as a command.
    pub fn command_for(&self, migrated: &MigratedFile) -> Command {
        let mut command = Command::new(format!("ckpt-migrate {}", shell_path(&migrated.old)));
        match &migrated.target {
            Some(target) if *target != migrated.old => command.add_word(&shell_path(target)),
            _ if self.in_place => command.add_word("--in-place"),
            _ => {}
        }
        self.add_options(&mut command);
        self.add_edits(&mut command, &migrated.absent_keys);
        for (flag, is_given) in [
            ("--no-vecnormalize", self.wrappers.no_vecnormalize),
            ("--slim", self.slim),
            ("--force", self.force),
            ("--dry-run", self.dry_run),
            ("--json", self.json),
        ] {
            if is_given {
                command.add_word(flag);
            }
        }
        command
    }

    fn add_options(&self, command: &mut Command) {
        match self.format {
            Format::Portable => command.add_flag("--format", "portable"),
            Format::Sb3 => command.add_flag("--format", "sb3"),
            _ => {}
        }
        if let Some(release) = self.sb3 {
            command.add_flag("--sb3", &release.to_string());
        }
        if let Some(bytes) = self.max_size {
            command.add_flag("--max-size", &bytes.to_string());
        }
        if let Some(frames) = self.wrappers.frame_stack {
            command.add_flag("--frame-stack", &frames.to_string());
        }
        for module in &self.imports {
            command.add_flag("--import", module);
        }
        if let Some(python) = &self.python {
            command.add_flag("--python", python);
        }
        for class in &self.allow {
            command.add_flag("--allow", class);
        }
        for list in &self.observations {
            command.add_flag("--observations", list);
        }
        for list in &self.actions {
            command.add_flag("--actions", list);
        }
    }

    /// An edit of a key that the file lacks would fail in a command for that file alone.
    fn add_edits(&self, command: &mut Command, absent_keys: &[String]) {
        for key in self.drop.iter().filter(|key| !absent_keys.contains(key)) {
            command.add_flag("--drop", key);
        }
        for pair in &self.set {
            let key = pair.split('=').next().unwrap_or_default().trim();
            if !absent_keys.iter().any(|absent| absent == key) {
                command.add_flag("--set", pair);
            }
        }
    }
}
