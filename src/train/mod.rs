//! Trains a checkpoint on, to the numbers that Stable-Baselines3 would get.
//!
//! ```
//! use ckpt_migrate::Checkpoint;
//! use ckpt_migrate::train::{Envs, Options, Trainer};
//!
//! let agent = Checkpoint::open("fixtures/legacy/ppo-cartpole.zip")?;
//! let envs = Envs::native("CartPole-v1", 1)?;
//! let mut trainer = Trainer::new(agent, envs, &Options::default())?;
//! trainer.extend(1000);
//! while !trainer.is_finished() {
//!     println!("{:?}", trainer.update()?.mean_reward);
//! }
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("new.zip");
//! trainer.checkpoint()?.save(path)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To train on an environment of your own, implement [`Env`].

mod actor;
mod agent;
mod algorithm;
mod backend;
mod check;
mod env;
mod episodes;
mod error;
mod evaluate;
mod normalizer;
mod notice;
mod off_policy;
mod on_policy;
mod optimizer;
mod options;
mod settings;
mod snapshot;
mod trainer;
mod update;
mod world;

pub use check::check;
pub use env::{Env, Envs, Link, Python, Step};
pub use error::{EnvError, Error, Result};
pub(crate) use evaluate::play_episodes;
pub use evaluate::{Score, evaluate};
pub use notice::{Listener, Notice};
pub use options::Options;
pub use trainer::Trainer;
pub use update::Update;
