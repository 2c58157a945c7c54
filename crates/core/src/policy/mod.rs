//! Turns observations into actions.
//!
//! `actor` compiles the policy's graph and `batch` runs it. `distribution` and `action_std` turn its
//! outputs into actions, for training too.

pub mod action_std;
mod actor;
mod batch;
pub mod distribution;
mod estimates;

pub use actor::{Action, Memory, Policy};
pub use batch::{Batch, Decision};
