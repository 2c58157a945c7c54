//! Reads, checks, edits and writes Stable-Baselines3 checkpoints without running any of their code.
//!
//! This crate is a part of `ckpt-migrate`, which re-exports what is stable. `docs/architecture.md`
//! follows one checkpoint through these modules.

mod bytecode;
pub mod edit;
pub mod environment;
pub mod error;
pub mod export;
pub mod formats;
pub mod fs;
pub mod limits;
pub mod lint;
pub mod lowering;
pub mod message;
pub mod migrate;
pub mod model;
mod pickle;
pub mod policy;
pub mod read;
pub mod recovered;
pub mod remedy;
pub mod schedule;
pub mod sidecar;
pub mod stack;
pub mod text;
pub mod write;

pub use environment::{Environment, Wrapper};
pub use error::{Error, ErrorKind, Result};
pub use lint::{Finding, Outcome, Rule, Severity};
pub use lowering::network;
pub use message::Message;
pub use migrate::migrate;
pub use model::{
    Algorithm, Checkpoint, ClassName, DType, LstmStates, Map, Moments, Optimizer, ParameterGroup,
    ParameterState, Progress, Release, ReplayBuffer, Space, Statistics, Tensor, Transitions, Value,
};
pub use policy::{Action, Batch, Decision, Memory, Policy};
pub use read::{Agent, FileKind, ReadOptions, Report};
pub use recovered::RecoveredNetwork;
pub use remedy::Remedy;
pub use schedule::Schedule;
pub use sidecar::{AgentFiles, Candidate, Choice, Reason};
pub use write::{Format, WriteOptions};
