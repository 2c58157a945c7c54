//! Reads, checks and writes Stable-Baselines3 checkpoints without running any of their code.
//!
//! ```
//! use ckpt_migrate::{Checkpoint, Policy, Schedule};
//!
//! let mut agent = Checkpoint::open("fixtures/legacy/ppo-cartpole.zip")?;
//! let action = Policy::new(&agent)?.predict(&[0.0, 0.1, -0.02, 0.3])?;
//! println!("{} pushes {action:?}", agent.algorithm);
//!
//! agent.schedules.insert("learning_rate", Schedule::linear(1e-4, 0.0));
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("agent.zip");
//! agent.save(path)?; // `PPO.load` reads this in SB3 2.0 and later
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | start at |
//! |---|---|
//! | read a checkpoint | [`Checkpoint::open`], or [`ReadOptions`] for classes, edits and limits |
//! | see what a file holds | [`ReadOptions::examine`] and [`Finding`] |
//! | act | [`Policy`] |
//! | migrate, lint, inspect or rank many files | the module `jobs` |
//! | deploy | [`export`] |
//! | train | `Run` from file to file, the module `train` in memory, or for a trainer of your own [`Checkpoint::network`], [`Optimizer`], [`Schedule`] and [`Statistics`] |
//! | write | [`Checkpoint::save`], [`Checkpoint::new_ppo`], [`WriteOptions`] or [`migrate`] |
//!
//! No function here prints, exits or panics on input. With `default-features = false` the
//! command-line crates stay out.

#![deny(missing_docs)]
// The programs use some helpers of the jobs.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod export;
#[cfg(feature = "jobs")]
pub mod jobs;
#[cfg(feature = "train")]
mod resume;
#[cfg(feature = "train")]
pub mod train;

pub use ckpt_core::export::{Engine, ExtraOutput, Port};
pub use ckpt_core::limits::parse_size;
pub use ckpt_core::migrate::migrate;
pub use ckpt_core::{
    Action, Agent, AgentFiles, Algorithm, Batch, Candidate, Checkpoint, Choice, ClassName, DType,
    Decision, Environment, Error, ErrorKind, FileKind, Finding, Format, LstmStates, Map, Memory,
    Message, Moments, Optimizer, Outcome, ParameterGroup, ParameterState, Policy, Progress,
    ReadOptions, Reason, RecoveredNetwork, Release, Remedy, ReplayBuffer, Report, Result, Rule,
    Schedule, Severity, Space, Statistics, Tensor, Transitions, Value, Wrapper, WriteOptions,
    network,
};
pub use export::{Export, ExportOptions, export};
#[cfg(feature = "train")]
pub use {ckpt_train::import_modules, resume::ResumeOptions, resume::Run, train::Notice};

/// The README's Rust examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// So are those of the library's manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
