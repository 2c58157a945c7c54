//! The command line, and the library's options that follow from it.

use std::ffi::OsString;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use anyhow::{Context, bail};
use ckpt_migrate::cli::program;
use ckpt_migrate::{Checkpoint, ReadOptions, Value};
use ckpt_resume::{Envs, Options, Python};
use clap::{ArgGroup, Parser};

/// Resume PPO or RecurrentPPO from a Stable-Baselines3 checkpoint, legacy or migrated.
#[derive(Parser)]
#[command(version, args_override_self = true, group = ArgGroup::new("environment").required(true).multiple(true))]
#[command(
    after_help = "Exit codes: 0 done, 1 refused, 2 could not do the job, 130, 143 or 129 stopped by Ctrl-C, SIGTERM or SIGHUP."
)]
pub struct Arguments {
    /// The checkpoint to start from
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// The archive to write; --timesteps 0 writes none
    #[arg(value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// A Gymnasium id. CartPole, Acrobot, MountainCar, MountainCarContinuous and Pendulum need no Python
    #[arg(long, value_name = "ID", group = "environment")]
    env: Option<String>,
    /// A Python function that returns your Env or SB3 VecEnv, to use in place of --env
    #[arg(long, value_name = "MODULE:FUNCTION", group = "environment")]
    env_factory: Option<String>,
    /// Run the environment in this Python [default: python3, unless the environment is native]
    #[arg(long, value_name = "PY")]
    python: Option<OsString>,
    /// Train this many more steps [default: finish the interrupted run]
    #[arg(long, value_name = "N")]
    pub timesteps: Option<u64>,
    /// How many environments to step together [default: as many as the checkpoint had]
    #[arg(long, value_name = "N")]
    n_envs: Option<usize>,
    /// [default: the checkpoint's, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// cpu, cuda, cuda:N or mps [default: cpu]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// libtorch's threads [default: 1 for a small network, or else libtorch's choice]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Take the VecNormalize statistics from this file
    #[arg(long, value_name = "FILE")]
    pub vecnormalize: Option<PathBuf>,
    /// Train without VecNormalize, although the agent was trained with it
    #[arg(long, conflicts_with = "vecnormalize")]
    pub no_vecnormalize: bool,
    /// Replace a value or a schedule, as in gamma=0.9 or 'learning_rate=3e-4 * p'
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Leave a key out, or reset the optimizer with policy.optimizer
    #[arg(long, value_name = "KEY")]
    drop: Vec<String>,
    /// Keep a class of yours that training does not use, as a reference by name
    #[arg(long, value_name = "NAME[=NEW_NAME]")]
    allow: Vec<String>,
    /// Then play this many episodes with deterministic actions, and report their mean reward
    #[arg(long, value_name = "N")]
    pub eval_episodes: Option<NonZeroUsize>,
    /// Also save OUT_STEPS_steps.zip every N steps, and the best of them as OUT_best.zip
    #[arg(long, value_name = "N")]
    pub save_every: Option<NonZeroU64>,
    /// Write TensorBoard events into this folder; name SB3's run folder to continue its charts
    #[arg(long, value_name = "DIR")]
    pub tensorboard: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    pub force: bool,
    /// End with one line of JSON on standard output
    #[arg(long)]
    pub json: bool,
    /// The largest input to read, such as 64G [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = program::parse_size)]
    max_size: Option<u64>,
}

impl Arguments {
    pub fn read_options(&self) -> anyhow::Result<ReadOptions> {
        let allowed = self
            .allow
            .iter()
            .try_fold(ReadOptions::new(), |options, class| options.allow(class))
            .context("--allow")?;
        let options = self.vecnormalize.iter().fold(
            self.drop
                .iter()
                .fold(allowed, |options, key| options.drop(key)),
            ReadOptions::vecnormalize,
        );
        let options = self
            .max_size
            .into_iter()
            .fold(options, ReadOptions::max_size);
        self.set.iter().try_fold(options, |options, pair| {
            pair.split_once('=')
                .map(|(key, value)| options.set(key, value))
                .with_context(|| format!("--set {pair}: expected KEY=VALUE"))
        })
    }

    pub fn options(&self) -> Options {
        let mut options = Options::default();
        (options.seed, options.device, options.threads) = (
            self.seed,
            self.device.clone(),
            self.threads.map(NonZeroUsize::get),
        );
        options.allow_missing_statistics = self.no_vecnormalize;
        options
    }

    pub fn envs(&self, checkpoint: &Checkpoint, options: &Options) -> anyhow::Result<Envs> {
        let count = self
            .n_envs
            .or_else(|| {
                checkpoint
                    .attributes
                    .get("n_envs")
                    .and_then(Value::as_usize)
            })
            .unwrap_or(1);
        let program = self
            .python
            .clone()
            .unwrap_or_else(|| if cfg!(windows) { "python" } else { "python3" }.into());
        let id = self.env.as_deref().unwrap_or_default();
        let python = match &self.env_factory {
            Some(function) => {
                Python::factory(&program, function).raw(checkpoint.statistics.is_some())
            }
            None if self.python.is_none() && Envs::native_ids().any(|native| native == id) => {
                return Ok(Envs::native(id, count)?);
            }
            None => Python::make(&program, id),
        };
        let envs = Envs::python(&python.stop(options.stop.clone()), count).with_context(|| {
            let name = self.env_factory.as_deref().unwrap_or(id);
            let natives = Envs::native_ids().collect::<Vec<_>>().join(", ");
            let advice = if self.python.is_none() {
                format!(" (choose a Python with --python; {natives} need none)")
            } else {
                String::new()
            };
            format!("{} cannot make {name}{advice}", program.display())
        })?;
        if self.n_envs.is_some_and(|count| count != envs.count()) {
            bail!(
                "--n-envs is {count}, and the factory made {}; give it a parameter named n_envs",
                envs.count()
            );
        }
        Ok(envs)
    }
}
