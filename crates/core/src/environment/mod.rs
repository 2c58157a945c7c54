//! The environment that an agent was trained on, as data.
//!
//! `zoo` reads it from RL Zoo's files, through `yaml`. `wrappers` has the closed table, and `feed` the
//! wrappers that are deployed with the agent. `docs/environments.md` is the manual.

mod feed;
mod record;
mod time_limits;
mod wrappers;
mod yaml;
pub mod zoo;

pub use feed::{Feed, FeedPart};
pub use record::{Arguments, Environment, Wrapper};
