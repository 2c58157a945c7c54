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
//! | deploy | [`export`] |
//! | train | `Run` from file to file, the module `train` in memory, or for a trainer of your own [`Checkpoint::network`], [`Optimizer`], [`Schedule`] and [`Statistics`] |
//! | write | [`Checkpoint::save`], [`Checkpoint::new_ppo`], [`WriteOptions`] or [`migrate`] |
//!
//! No function here prints, exits or panics on input. With `default-features = false` the
//! command-line crates stay out.

// Only the trainer and the programs use some items. The default build reports those that none does.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod api;
mod base;
#[cfg(feature = "cli")]
pub mod cli;
mod edit;
mod formats;
mod graph;
mod lint;
mod model;
mod policy;
mod python;
mod schedule;
#[cfg(feature = "train")]
pub mod train;

pub use api::{
    Agent, AgentFiles, Candidate, Choice, Export, ExportOptions, FileKind, Format, ReadOptions,
    Reason, Report, WriteOptions, export, migrate,
};
pub use base::shell::shell_word;
pub use base::text::printable;
pub use base::{Error, ErrorKind, Result};
pub use formats::export::Port;
pub use graph::network;
pub use lint::{Finding, Outcome, Rule, Severity};
pub use model::{
    Algorithm, Checkpoint, ClassName, DType, LstmStates, Map, Moments, Optimizer, ParameterGroup,
    ParameterState,
};
pub use model::{Progress, Release, ReplayBuffer, Space, Statistics, Tensor, Transitions, Value};
pub use policy::{Action, Batch, Decision, Memory, Policy};
pub use schedule::Schedule;
#[cfg(feature = "train")]
pub use {api::ResumeOptions, api::Run, train::Notice};

/// The README's Rust examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// So are those of the library's manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
