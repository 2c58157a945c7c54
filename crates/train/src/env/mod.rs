//! Environments: a user's own in Rust, the native five, and any other through Python.

mod batch;
mod bridge;
mod classic;
mod described;
mod envs;
mod layout;
mod local;
mod mismatch;
mod process;
mod recipe;
mod seeding;
mod single;
mod stacking;
mod workers;
mod wrapper;

pub(super) use batch::{Batch, Episode, Frames, Needs};
pub use bridge::Link;
pub use envs::Envs;
pub(super) use layout::{Layout, has_same_bounds, is_alike};
pub use process::Python;
pub use recipe::{EnvOptions, Recipe, USUAL_PYTHON};
pub(super) use single::End;
pub use single::{Env, Step};
pub(super) use wrapper::{Purpose, Role, settle};
