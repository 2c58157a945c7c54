//! Carries an agent over to other features or other actions.
//!
//! `list` reads what the user asks for, and `plan` fits that to the old spaces. `network`, `state`
//! and `buffer` then move everything that has a place for each feature or action.

mod apply;
mod buffer;
mod gather;
mod list;
mod network;
mod plan;
mod spaces;
mod state;

pub(crate) use apply::{reshape_buffer, reshape_checkpoint, reshape_statistics, unknown_network};
pub(crate) use list::{Reshape, Side};
