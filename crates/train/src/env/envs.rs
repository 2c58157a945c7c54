//! The ways to make environments.

use super::batch::VecEnv;
use super::bridge::{Bridge, Link};
use super::classic::{Classic, TASKS};
use super::local::Local;
use super::process::Python;
use super::recipe::Recipe;
use super::single::Env;
use super::workers::Workers;
use crate::error::{Error, Result};
use ckpt_core::Environment;

/// More than this can only be a mistake, and would exhaust memory before anything said so.
const MOST_ENVS: usize = 1 << 16;

/// Environments that step together, and start a new episode when one ends.
pub struct Envs(pub(crate) Box<dyn VecEnv>, Option<String>);

impl std::fmt::Debug for Envs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Envs")
            .field("count", &self.count())
            .finish_non_exhaustive()
    }
}

impl Envs {
    /// Copies of your own environment.
    ///
    /// # Errors
    /// If there are none, or their spaces differ.
    pub fn new<E: Env + Send + 'static>(envs: Vec<E>) -> Result<Self> {
        check_count(envs.len())?;
        Ok(Self(Box::new(Local::new(envs)?), None))
    }

    /// The Gymnasium ids that [`native`](Self::native) knows.
    pub fn native_ids() -> impl Iterator<Item = &'static str> {
        TASKS.iter().map(|(id, ..)| *id)
    }

    /// `count` copies of one of Gymnasium's classic control tasks, without Python.
    ///
    /// # Errors
    /// If no native environment has that id.
    pub fn native(id: &str, count: usize) -> Result<Self> {
        check_count(count)?;
        let mut local = Local::new(vec![Classic::named(id)?; count])?;
        let mut record = Environment::default();
        record.id = Some(id.to_owned());
        local.record = Some(record);
        Ok(Self(Box::new(local), None))
    }

    /// `count` environments in Python child processes. A factory's `VecEnv` may have another
    /// count.
    ///
    /// # Errors
    /// If Python does not start, or cannot make them.
    pub fn python(python: &Python, count: usize) -> Result<Self> {
        check_count(count)?;
        let mut envs = Self::linked(Workers::start(python, count).map_err(Error::Env)?)?;
        if let Recipe::Factory(function) = &python.recipe {
            envs.1 = Some(function.clone());
        }
        Ok(envs)
    }

    /// The Python environments at the other end of `link`.
    ///
    /// # Errors
    /// If they do not answer, or have spaces that SB3 cannot use.
    #[doc(hidden)]
    pub fn linked(link: impl Link + 'static) -> Result<Self> {
        let bridge = Bridge::new(Box::new(link)).map_err(Error::Env)?;
        Ok(Self(Box::new(bridge), None))
    }

    /// What it takes to make them again, as far as that is known.
    #[doc(hidden)]
    pub fn record(&self) -> Option<&Environment> {
        self.0.record()
    }

    /// Their record in words, or else their factory.
    #[doc(hidden)]
    pub fn name(&self) -> String {
        let recorded = self
            .record()
            .filter(|record| record.id.is_some())
            .map(ToString::to_string);
        recorded
            .or(self.1.clone())
            .unwrap_or_else(|| "one of your own".to_owned())
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.0.count()
    }
}

fn check_count(count: usize) -> Result<()> {
    if (1..=MOST_ENVS).contains(&count) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "there must be 1 to {MOST_ENVS} environments, not {count}"
    )))
}
