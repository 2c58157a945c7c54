//! Resumes Stable-Baselines3's PPO and RecurrentPPO on libtorch, to the same numbers.
//!
//! ```no_run
//! use ckpt_migrate::Checkpoint;
//! use ckpt_resume::{Envs, Options, Trainer};
//!
//! let envs = Envs::native("CartPole-v1", 1)?;
//! let mut trainer = Trainer::new(Checkpoint::open("old.zip")?, envs, &Options::default())?;
//! trainer.extend(100_000);
//! while !trainer.is_finished() {
//!     println!("{:?}", trainer.update()?.mean_reward);
//! }
//! trainer.checkpoint()?.save("new.zip")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To train on an environment of your own, implement [`Env`].

mod distribution;
mod env;
mod episodes;
mod error;
mod network;
mod normalizer;
mod optimizer;
mod ppo;
mod recurrent;
mod settings;
mod snapshot;
mod trainer;
mod weights;
mod world;

pub use env::{Env, EnvError, Envs, Python, Step};
pub use error::{Error, Result};
pub use ppo::Losses;
pub use settings::check;
pub use trainer::{Options, Trainer, Update};
