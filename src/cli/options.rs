//! From the flags that several programs have to the library's options.

use std::path::PathBuf;

use anyhow::Context;

use ckpt_core::read::ReadOptions;
use std::num::NonZeroUsize;

pub fn reading(max_size: Option<u64>, allow: &[String]) -> anyhow::Result<ReadOptions> {
    let mut options = ReadOptions::new().for_many();
    if let Some(bytes) = max_size {
        options = options.max_size(bytes);
    }
    for class in allow {
        options = options.allow(class).context("--allow")?;
    }
    Ok(options)
}

/// The flags that say how an agent's observations are normalised and stacked.
#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct ObservationFlags {
    /// Take the VecNormalize statistics from this file [default: the archive's, or the agent's file in its folder]
    #[arg(long, value_name = "FILE", value_parser = super::wildcards::one_path())]
    pub vecnormalize: Option<PathBuf>,
    /// Take no statistics, even if the agent was trained with them
    #[arg(long, conflicts_with = "vecnormalize")]
    pub no_vecnormalize: bool,
    /// The agent was trained on this many stacked frames [default: as the archive or config.yml says]
    #[arg(long, value_name = "N")]
    pub frame_stack: Option<NonZeroUsize>,
}

impl ObservationFlags {
    pub fn apply(&self, mut options: ReadOptions) -> ReadOptions {
        if let Some(frames) = self.frame_stack {
            options = options.frame_stack(frames.get());
        }
        match &self.vecnormalize {
            Some(path) => options.vecnormalize(path),
            None if self.no_vecnormalize => options.no_vecnormalize(),
            None => options,
        }
    }
}

/// Every `--drop` comes before any edit of their bounds.
pub fn with_edits(
    mut options: ReadOptions,
    drop: &[String],
    set: &[String],
) -> anyhow::Result<ReadOptions> {
    for key in drop {
        options = options.drop(key);
    }
    for pair in set {
        let (key, value) = pair
            .split_once('=')
            .with_context(|| format!("--set {pair}: expected KEY=VALUE"))?;
        options = options.set(key, value);
    }
    Ok(options)
}
