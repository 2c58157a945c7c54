//! Stable-Baselines3's algorithms, with their buffers, optimizers and environments.
//!
//! This crate is a part of `ckpt-migrate`, which re-exports it as the module `train`. Each algorithm is
//! one file: `ars`, or one in `on_policy` or `off_policy`, and `algorithm` lists them.

mod actor;
mod agent;
mod algorithm;
mod ars;
mod check;
mod device;
mod env;
mod episodes;
mod error;
mod evaluate;
#[doc(hidden)]
pub mod live;
mod normalizer;
mod notice;
mod observations;
mod off_policy;
mod on_policy;
mod optimizer;
mod options;
mod script;
mod settings;
mod snapshot;
mod trainer;
mod update;
mod vec_env;

pub use check::check;
pub use env::{Env, EnvOptions, Envs, Link, Python, Recipe, Step, USUAL_PYTHON};
pub use error::{EnvError, Error, Result};
pub use evaluate::play_episodes;
pub use evaluate::{Score, evaluate};
pub use notice::{Listener, Notice};
pub use options::Options;
pub use script::import_modules;
pub use trainer::Trainer;
pub use update::Update;
