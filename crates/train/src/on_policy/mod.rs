//! PPO, RecurrentPPO, MaskablePPO, A2C and TRPO: collect a rollout, and learn from it.

mod a2c;
mod collect;
mod divergence;
mod ppo;
mod rollout;
mod trpo;

pub(super) use a2c::A2c;
pub(super) use collect::{Learner, OnPolicy, log_update};
pub(super) use ppo::Ppo;
pub use rollout::Rollout;
pub(super) use trpo::Trpo;
