//! From what the user names, and what the agent has on record, to environments.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use ckpt_core::{Checkpoint, Environment, Remedy, message};

use super::envs::Envs;
use super::process::Python;
use crate::error::{Error, Result};

/// The Python that is taken if none is named.
pub const USUAL_PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

/// Which environments an agent gets. The default gives it those that it has on [record](Environment).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EnvOptions {
    /// A Gymnasium id, which replaces the agent's and keeps its arguments and wrappers. `module:Id` imports a module first.
    pub id: Option<String>,
    /// `module:function`, which makes the whole environment.
    pub factory: Option<String>,
    /// The Python that runs it. By default a classic control task needs none, and any other gets `python3`.
    pub python: Option<OsString>,
    /// How many processes share the environments. By default that follows the cores and the cost of a step.
    pub workers: Option<NonZeroUsize>,
    /// How long a step may take. By default only a step among several workers has a limit.
    pub step_timeout: Option<Duration>,
    /// Film the environment, as MP4 or GIF. The file is whole once the environment is dropped.
    pub video: Option<PathBuf>,
    /// Ends Python once it is set. Pass [`Options::stop`](crate::Options::stop).
    pub stop: Arc<AtomicBool>,
}

/// All that decides what an environment is, so that agents with the same one can share it.
#[derive(Clone, Debug, PartialEq)]
#[doc(hidden)]
pub enum Recipe {
    Factory(String),
    Record(Environment),
}

impl Recipe {
    /// The id, if it needs no Python.
    pub fn native_id(&self) -> Option<&str> {
        let Self::Record(record) = self else {
            return None;
        };
        let is_bare = record.arguments.is_empty() && record.wrappers.is_empty();
        record
            .id
            .as_deref()
            .filter(|&id| is_bare && Envs::native_ids().any(|native| native == id))
    }
}

impl EnvOptions {
    /// `count` environments for `checkpoint`. A factory's `VecEnv` may have another count.
    ///
    /// # Errors
    /// If neither these options nor the agent name one, the record is [refused](Environment::check), or Python cannot make it.
    pub fn start(&self, checkpoint: &Checkpoint, count: usize) -> Result<Envs> {
        self.build(&self.recipe(checkpoint)?, count)
    }

    #[doc(hidden)]
    pub fn recipe(&self, checkpoint: &Checkpoint) -> Result<Recipe> {
        if let Some(function) = &self.factory {
            return Ok(Recipe::Factory(function.clone()));
        }
        let recorded = checkpoint.environment.clone().unwrap_or_default();
        match self.id {
            Some(_) => recorded.check_but_id()?,
            None => recorded.check()?,
        }
        // The trainer stacks frames and joins goals itself.
        let mut record = Environment::default();
        (record.id, record.arguments, record.wrappers) = (
            self.id.clone().or(recorded.id),
            recorded.arguments,
            recorded.wrappers,
        );
        if record.id.is_none() {
            return Err(Error::invalid(message![
                "it has no environment on record, and no config.yml and args.yml of RL Zoo's were found for it; pass ",
                Remedy::Environment,
                " or ",
                Remedy::Factory
            ]));
        }
        Ok(Recipe::Record(record))
    }

    #[doc(hidden)]
    pub fn build(&self, recipe: &Recipe, count: usize) -> Result<Envs> {
        if let (Some(id), None, None) = (recipe.native_id(), &self.python, &self.video) {
            return Envs::native(id, count);
        }
        let options = self.clone();
        Envs::python(
            &Python {
                recipe: recipe.clone(),
                options,
            },
            count,
        )
        .map_err(|error| {
            let Error::Env(cause) = error else {
                return error;
            };
            let name = match recipe {
                Recipe::Factory(function) => function,
                Recipe::Record(record) => record.id.as_deref().unwrap_or_default(),
            };
            let advice = if self.python.is_none() {
                message![" (choose another with ", Remedy::Python, ")"]
            } else {
                "".into()
            };
            Error::Unavailable(message![
                self.program().display().to_string(),
                advice,
                format!(" cannot make {name}: {cause}")
            ])
        })
    }

    pub(super) fn program(&self) -> &std::ffi::OsStr {
        self.python.as_deref().unwrap_or(USUAL_PYTHON.as_ref())
    }
}
