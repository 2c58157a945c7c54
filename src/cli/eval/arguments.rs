//! The command line of `ckpt-eval`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::Parser;

use crate::cli::environment::Environment;
use crate::cli::options;
use crate::train::Options;
use ckpt_core::read::ReadOptions;

/// Rank Stable-Baselines3 agents by their mean reward, on the same episodes.
#[derive(Parser)]
#[command(name = "ckpt-eval", version, args_override_self = true)]
#[command(after_help = "Exit codes: 0 done, 1 an agent was refused, 2 one could not be played.")]
pub struct Arguments {
    /// Checkpoints, and folders to search
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub environment: Environment,
    /// How many episodes each agent plays
    #[arg(long, value_name = "N", default_value = "10")]
    pub episodes: NonZeroUsize,
    /// Draw the actions, as RL Zoo does for Atari [default: deterministic ones]
    #[arg(long)]
    pub stochastic: bool,
    /// Cut an episode off after this many steps [default: give up on an agent after a million]
    #[arg(long, value_name = "N")]
    pub max_steps: Option<NonZeroU64>,
    /// The seed of the first episode
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u32,
    /// How many agents play at once, each in an environment of its own [default: one a core]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    pub wrappers: options::ObservationFlags,
    /// Accept a class of yours that acting does not use
    #[arg(long, value_name = "NAME[=NEW_NAME]")]
    allow: Vec<String>,
    /// Replace a value or a schedule that is refused
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Leave a key out
    #[arg(long, value_name = "KEY")]
    drop: Vec<String>,
    /// Also write the ranking as one page, with charts, that works offline
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Film the best agent's first episode, as NAME.mp4 or NAME.gif
    #[arg(long, value_name = "FILE")]
    pub video: Option<PathBuf>,
    /// Replace the video if it exists
    #[arg(long, requires = "video")]
    pub force: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// The largest input to read, such as 64G [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = ckpt_core::limits::parse_size)]
    max_size: Option<u64>,
}

impl Arguments {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.seed = Some(self.seed.into());
        options.without_masking = self.environment.no_masking;
        options.max_episode_steps = self.max_steps;
        options.stochastic = self.stochastic;
        options
    }

    pub fn read_options(&self) -> anyhow::Result<ReadOptions> {
        let read = options::reading(self.max_size, &self.allow)?.skip_absent_keys(true);
        let read = self.wrappers.apply(read);
        options::with_edits(read, &self.drop, &self.set)
    }
}
