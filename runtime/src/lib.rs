//! [`ckpt_migrate::train`] with its libtorch back end, for GPUs. On a processor, that module alone
//! does the same and needs no libtorch.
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

use ckpt_migrate::{Space, train};
use send_wrapper::SendWrapper;
pub use train::{
    Env, EnvError, Error, Losses, Options, Python, Result, Step, Trainer, Update, check,
};

/// As [`train::Envs`], but it also takes environments that are not `Send`. Their trainer must stay
/// on the thread that made them, or it panics.
#[derive(Debug)]
pub struct Envs(train::Envs);

impl Envs {
    /// Copies of your own environment.
    ///
    /// # Errors
    /// If there are none, or their spaces differ.
    pub fn new<E: Env + 'static>(envs: Vec<E>) -> Result<Self> {
        let pinned = envs.into_iter().map(|env| Pinned(SendWrapper::new(env)));
        train::Envs::new(pinned.collect()).map(Self)
    }

    /// As [`train::Envs::native_ids`].
    pub fn native_ids() -> impl Iterator<Item = &'static str> {
        train::Envs::native_ids()
    }

    /// As [`train::Envs::native`].
    ///
    /// # Errors
    /// If no native environment has that id.
    pub fn native(id: &str, count: usize) -> Result<Self> {
        train::Envs::native(id, count).map(Self)
    }

    /// As [`train::Envs::python`].
    ///
    /// # Errors
    /// If Python does not start, or cannot make them.
    pub fn python(python: &Python, count: usize) -> Result<Self> {
        train::Envs::python(python, count).map(Self)
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.0.count()
    }
}

impl From<Envs> for train::Envs {
    fn from(envs: Envs) -> Self {
        envs.0
    }
}

/// An environment that is tied to its thread.
struct Pinned<E>(SendWrapper<E>);

impl<E: Env> Env for Pinned<E> {
    fn observation_space(&self) -> Space {
        self.0.observation_space()
    }

    fn action_space(&self) -> Space {
        self.0.action_space()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), EnvError> {
        self.0.reset(seed, observation)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, EnvError> {
        self.0.step(action, observation)
    }

    fn action_masks(&self) -> Option<&[bool]> {
        self.0.action_masks()
    }
}
