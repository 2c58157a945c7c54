//! What a caller can pass to get past a problem.

use std::fmt;
use std::path::PathBuf;

use crate::model::Release;

/// An option that gets past a problem.
///
/// Each front end spells it in its own way: the programs as a flag, and Python as a keyword argument.
/// `Display` gives the Rust call or field. A value in capitals is a placeholder.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Remedy {
    /// Replace the value of a key.
    Set {
        /// The key, dotted where it is nested.
        key: String,
        /// A Python literal, a class name, a space or a formula.
        value: String,
    },
    /// Leave this key out.
    Drop(String),
    /// Keep this class of the user's as a reference by name.
    Allow(String),
    /// Import this module of the user's, to recover a network from its code.
    Import(String),
    /// Take the `VecNormalize` statistics from this file, or from one that only the user knows.
    Statistics(Option<PathBuf>),
    /// Take no statistics.
    NoStatistics,
    /// Write only the portable part.
    PortableFormat,
    /// Make this the oldest SB3 release that must load the archive.
    OldestSb3(Release),
    /// Accept an input of this many bytes.
    MaxSize(u64),
    /// Replace an output that exists.
    Overwrite,
    /// Migrate another file too.
    Migrate {
        /// The file to read.
        old: PathBuf,
        /// The file to write.
        new: PathBuf,
    },
    /// Train for a number of further steps.
    Timesteps,
    /// Train up to a step.
    Until,
    /// Resume with this replay buffer.
    ReplayBuffer(PathBuf),
    /// Resume with an empty replay buffer.
    NoReplayBuffer,
    /// Refill the replay buffer before training.
    Refill,
    /// Train on a single environment.
    OneEnvironment,
    /// Cut episodes off after a number of steps.
    MaxSteps,
    /// Name the environment by its id.
    Environment,
    /// Make the whole environment yourself.
    Factory,
    /// Stack this many frames.
    FrameStack(usize),
    /// Give the environment's time limit.
    TimeLimit,
    /// Export an agent that takes one raw frame at a time.
    RawFrames,
    /// Go on from the output's newest save.
    Continue,
    /// Run the environment in another Python.
    Python,
    /// Let MaskablePPO choose among all actions.
    NoMasking,
}

impl Remedy {
    #[doc(hidden)]
    pub fn set(key: impl Into<String>, value: impl ToString) -> Self {
        Self::Set {
            key: key.into(),
            value: value.to_string(),
        }
    }

    #[doc(hidden)]
    pub fn drop(key: impl Into<String>) -> Self {
        Self::Drop(key.into())
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set { key, value } => write!(f, "set({key:?}, {value:?})"),
            Self::Drop(key) => write!(f, "drop({key:?})"),
            Self::Allow(class) => write!(f, "allow({class:?})"),
            Self::Import(module) => write!(f, "imported(import_modules(&[{module:?}], python)?)"),
            Self::Statistics(Some(path)) => write!(f, "vecnormalize({path:?})"),
            Self::Statistics(None) => f.write_str("vecnormalize(FILE)"),
            Self::NoStatistics => f.write_str("no_vecnormalize()"),
            Self::PortableFormat => f.write_str("format(Format::Portable)"),
            Self::OldestSb3(release) => write!(f, "oldest_sb3(\"{release}\".parse()?)"),
            Self::MaxSize(bytes) => write!(f, "max_size({bytes})"),
            Self::Overwrite => f.write_str("overwrite(true)"),
            Self::Migrate { old, new } => write!(f, "migrate({old:?}, {new:?}, ..)"),
            Self::Timesteps => f.write_str("timesteps: Some(N)"),
            Self::Until => f.write_str("until: Some(STEP)"),
            Self::ReplayBuffer(path) => write!(f, "replay_buffer: Some({path:?})"),
            Self::NoReplayBuffer => f.write_str("without_replay_buffer: true"),
            Self::Refill => f.write_str("refill: Some(N)"),
            Self::OneEnvironment => f.write_str("one environment"),
            Self::MaxSteps => f.write_str("max_episode_steps: Some(N)"),
            Self::Environment => f.write_str("id: Some(ID)"),
            Self::Factory => f.write_str("factory: Some(MODULE:FUNCTION)"),
            Self::FrameStack(frames) => write!(f, "frame_stack({frames})"),
            Self::TimeLimit => f.write_str("time_limit(N)"),
            Self::RawFrames => f.write_str("raw_frames: true"),
            Self::Continue => f.write_str("continues: true"),
            Self::Python => f.write_str("python: Some(PY)"),
            Self::NoMasking => f.write_str("without_masking: true"),
        }
    }
}
