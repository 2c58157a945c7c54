//! The one rule that finds an agent's sidecar files: its statistics, its replay buffer and its run's configuration.
//!
//! It takes the first of these:
//!
//! 1. what the caller gave;
//! 2. what the archive holds;
//! 3. a file that is named after the agent, or that the run's layout gives to it;
//! 4. any other file in the folder whose content the archive proves to be the agent's.
//!
//! A file that the archive disproves is never taken, whatever its name.

pub(crate) mod attach;
mod buffer;
mod choice;
pub(crate) mod config;
pub(crate) mod listing;
mod names;
mod neighbours;
mod statistics;

pub(crate) use buffer::{buffer_left_behind, is_sidecar_of};
pub use choice::{AgentFiles, Candidate, Choice, Reason};
pub(crate) use names::{STATISTICS_SUFFIX, has_named_statistics, statistics_path};
pub use names::{buffer_path, callback_name, named_sidecars};
pub(crate) use statistics::{Search, stray_statistics};
