//! Resumes training a checkpoint, with the same updates as Stable-Baselines3.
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

pub use ckpt_train::{
    Env, EnvError, EnvOptions, Envs, Error, Listener, Notice, Options, Python, Result, Score, Step,
    Trainer, Update, check, evaluate,
};
