//! The flags that name an environment.

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context;

use crate::train::{Envs, Python};

pub const USUAL_PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("environment").required(true).multiple(true))]
pub struct Environment {
    /// A Gymnasium id. CartPole, Acrobot, MountainCar, MountainCarContinuous and Pendulum need no
    /// Python
    #[arg(long, value_name = "ID", group = "environment")]
    env: Option<String>,
    /// A Python function that returns your Env or SB3 VecEnv, to use in place of --env
    #[arg(long, value_name = "MODULE:FUNCTION", group = "environment")]
    env_factory: Option<String>,
    /// Run the environment in this Python [default: python3, unless the environment is built in]
    #[arg(long, value_name = "PY")]
    python: Option<OsString>,
    /// Let MaskablePPO choose among all actions, as use_masking=False does
    #[arg(long)]
    pub no_masking: bool,
}

impl Environment {
    /// Only a factory can make an environment with a `VecNormalize`.
    pub fn may_have_statistics(&self) -> bool {
        self.env_factory.is_some()
    }

    pub fn start(&self, count: usize, stop: &Arc<AtomicBool>) -> anyhow::Result<Envs> {
        let program = self.python.as_deref().unwrap_or(USUAL_PYTHON.as_ref());
        let id = self.env.as_deref().unwrap_or_default();
        let python = match &self.env_factory {
            Some(function) => Python::factory(program, function),
            None if self.python.is_none() && Envs::native_ids().any(|native| native == id) => {
                return Ok(Envs::native(id, count)?);
            }
            None => Python::make(program, id),
        };
        Envs::python(&python.stop(stop.clone()), count).with_context(|| {
            let name = self.env_factory.as_deref().unwrap_or(id);
            let mut text = format!("{} cannot make {name}", program.display());
            if self.python.is_none() {
                let natives = Envs::native_ids().collect::<Vec<_>>().join(", ");
                text += &format!(" (choose a Python with --python; {natives} need none)");
            }
            text
        })
    }
}
