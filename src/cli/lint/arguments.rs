//! The command line of `ckpt-lint`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};

use ckpt_core::lint::Rule;
use ckpt_core::model::Release;

/// Check Stable-Baselines3 checkpoints for code, for what fails on other machines, and for what
/// breaks a resume.
#[derive(Parser)]
#[command(
    name = "ckpt-lint",
    version,
    args_override_self = true,
    after_help = "Exit codes: 0 no error, 1 errors, 2 something could not be checked."
)]
pub struct Arguments {
    /// Files, and folders to search
    #[arg(value_name = "PATH", default_value = ".")]
    pub paths: Vec<PathBuf>,
    /// How to report
    #[arg(long, value_enum, default_value = "text")]
    pub format: Output,
    /// The oldest SB3 release that must load the files; what fails there is then an error
    #[arg(long, value_name = "OLDEST")]
    pub sb3: Option<Release>,
    /// Accept a reference to this class of yours
    #[arg(long, value_name = "NAME")]
    pub allow: Vec<String>,
    /// Leave out the findings of these rules
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    pub ignore: Vec<Rule>,
    /// Fail on warnings too, and on other libraries' pickles, which cannot be checked
    #[arg(long)]
    pub deny_warnings: bool,
    /// Treat the files as if found in a folder: leave alone what is none of SB3's, even if that is
    /// all of them
    #[arg(long)]
    pub scan: bool,
    /// Accept the findings that this file records, for as long as their files do not change
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Record today's findings in this file, so that only new and changed files fail from now on
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub write_baseline: Option<PathBuf>,
    /// Report what the baseline of the settings accepts, too
    #[arg(long, conflicts_with_all = ["baseline", "write_baseline"])]
    pub no_baseline: bool,
    /// Report file by file, not grouped by cause
    #[arg(long)]
    pub per_file: bool,
    /// Say what a rule finds, why it matters and what to do; `all` prints every rule
    #[arg(long, value_name = "RULE")]
    pub explain: Option<String>,
    /// Take the settings from this file, not from the nearest ckpt-lint.toml or pyproject.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Read no settings file
    #[arg(long, conflicts_with = "config")]
    pub no_config: bool,
    /// The largest input to read, such as 64G [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = ckpt_core::limits::parse_size)]
    pub max_size: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Output {
    Text,
    Json,
    Sarif,
    Github,
}

/// pre-commit puts the names of the changed files behind the flags, with no `--` between. So under
/// `--scan`, a word that names a file is a path.
pub fn with_files_as_paths(words: &[OsString]) -> Vec<OsString> {
    if !words.iter().any(|word| word == "--scan") {
        return words.to_vec();
    }
    // A file of such a name must not take the flag away.
    let is_strict = |word: &str| {
        matches!(
            word,
            "--scan" | "--deny-warnings" | "--no-baseline" | "--no-config"
        ) || word.starts_with("--sb3=")
    };
    let mut settled = Vec::new();
    for word in words {
        let is_file =
            word.as_encoded_bytes().starts_with(b"-") && Path::new(word).symlink_metadata().is_ok();
        if !is_file || word.to_str().is_some_and(is_strict) {
            settled.push(word.clone());
        }
        if is_file {
            settled.push(Path::new(".").join(word).into());
        }
    }
    settled
}
