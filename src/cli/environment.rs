//! The flags that name an environment.

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::train::EnvOptions;

#[derive(clap::Args)]
#[group(skip)]
pub struct Environment {
    /// A Gymnasium id, which keeps the agent's wrappers [default: the one in the archive, or in RL Zoo's files]
    #[arg(long, value_name = "ID")]
    env: Option<String>,
    /// A Python function that returns your whole Env, VectorEnv or SB3 VecEnv, to use in place of --env
    #[arg(long, value_name = "MODULE:FUNCTION")]
    env_factory: Option<String>,
    /// Run the environment in this Python [default: python3; CartPole, Acrobot, MountainCar and Pendulum need none]
    #[arg(long, value_name = "PY")]
    python: Option<OsString>,
    /// End a Python whose step takes longer, or 0 for never [default: 60 or more among several workers]
    #[arg(long, value_name = "SECONDS")]
    step_timeout: Option<u32>,
    /// Let MaskablePPO choose among all actions, as use_masking=False does
    #[arg(long)]
    pub no_masking: bool,
}

impl Environment {
    /// Only a factory can make an environment with a `VecNormalize`.
    pub fn may_have_statistics(&self) -> bool {
        self.env_factory.is_some()
    }

    pub fn options(&self, stop: &Arc<AtomicBool>) -> EnvOptions {
        let mut options = EnvOptions::default();
        (options.id, options.factory, options.python) = (
            self.env.clone(),
            self.env_factory.clone(),
            self.python.clone(),
        );
        options.step_timeout = self
            .step_timeout
            .map(|seconds| Duration::from_secs(seconds.into()));
        options.stop = stop.clone();
        options
    }
}
