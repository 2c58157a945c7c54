//! The command line, and the library's options that follow from it.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use anyhow::bail;
use clap::Parser;

use crate::cli::environment::Environment;
use crate::cli::{options, wildcards};
use crate::resume::ResumeOptions;
use crate::train::{Envs, Error, Options};
use ckpt_core::error::Within;
use ckpt_core::model::{Checkpoint, keys};
use ckpt_core::read::ReadOptions;

/// Resume or evaluate a Stable-Baselines3 agent, from a legacy or a migrated checkpoint.
#[derive(Parser)]
#[command(name = "ckpt-resume", version, args_override_self = true)]
#[command(
    after_help = "Exit codes: 0 done, 1 refused, 2 could not do the job, 128 plus the number of Ctrl-C, SIGTERM, SIGHUP or SIGUSR1 if that stopped it."
)]
pub struct Arguments {
    /// The checkpoint to start from
    #[arg(value_name = "IN", value_parser = wildcards::one_path())]
    pub input: PathBuf,
    /// The archive to write; --timesteps 0 writes none
    #[arg(value_name = "OUT")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    environment: Environment,
    /// Train this many more steps [default: finish the interrupted run]
    #[arg(long, value_name = "N")]
    timesteps: Option<u64>,
    /// Train up to this step, and keep the saved total timesteps, so that the schedules do not move
    #[arg(long, value_name = "STEP", conflicts_with = "timesteps")]
    until: Option<u64>,
    /// Go on from the newest save of OUT, so that a scheduler can run this command any number of times
    #[arg(long = "continue")]
    continues: bool,
    /// Resume with this replay buffer [default: the agent's file in IN's folder]
    #[arg(long, value_name = "FILE", value_parser = wildcards::one_path())]
    replay_buffer: Option<PathBuf>,
    /// Start with an empty replay buffer, as SB3 does
    #[arg(long, conflicts_with = "replay_buffer")]
    no_replay_buffer: bool,
    /// First add this many steps of the trained policy to the replay buffer; they are not counted
    /// [default: up to 10000, if the buffer is lost]
    #[arg(long, value_name = "N")]
    refill: Option<usize>,
    /// How many environments to step together [default: as many as the checkpoint had]
    #[arg(long, value_name = "N")]
    n_envs: Option<usize>,
    /// How many Python processes share them [default: by the cores and the cost of a step]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Repeats a run [default: the checkpoint's, or else a new one, which is reported]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// cpu, or in a build with libtorch also cuda, cuda:N, mps or torch-cpu [default: cpu]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Threads for large matmuls [default: 1 for a small network, or else one a core, up to 8]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    pub wrappers: options::ObservationFlags,
    /// Replace a value or a schedule, as in gamma=0.9 or 'learning_rate=3e-4 * p'
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Leave a key out, or reset the optimizer with policy.optimizer
    #[arg(long, value_name = "KEY")]
    drop: Vec<String>,
    /// Keep a class of yours that training does not use, as a reference by name
    #[arg(long, value_name = "NAME[=NEW_NAME]")]
    allow: Vec<String>,
    /// Then play this many episodes with deterministic actions, and report their mean reward; with --save-every they also choose the best save
    #[arg(long, value_name = "N")]
    pub eval_episodes: Option<NonZeroUsize>,
    /// Cut each of those episodes off after this many steps
    #[arg(long, value_name = "N", requires = "eval_episodes")]
    max_steps: Option<NonZeroU64>,
    /// Also save OUT_STEPS_steps.zip every N steps, and the best of them as OUT_best.zip
    #[arg(long, value_name = "N")]
    save_every: Option<NonZeroU64>,
    /// Keep only the newest N of those saves, and the best
    #[arg(long, value_name = "N", requires = "save_every")]
    keep: Option<NonZeroUsize>,
    /// Give each of those saves its replay buffer too; OUT always gets its own
    #[arg(long, requires = "save_every")]
    save_buffers: bool,
    /// Write TensorBoard events into this folder; name SB3's run folder to continue its charts
    #[arg(long, value_name = "DIR")]
    tensorboard: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    /// End with one line of JSON on standard output
    #[arg(long)]
    pub json: bool,
    /// The largest input to read, such as 64G [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = ckpt_core::limits::parse_size)]
    max_size: Option<u64>,
}

impl Arguments {
    pub fn only_evaluates(&self) -> bool {
        self.timesteps == Some(0)
    }

    pub fn episodes(&self) -> usize {
        self.eval_episodes.map_or(0, usize::from)
    }

    pub fn read_options(&self) -> anyhow::Result<ReadOptions> {
        let reading = self
            .wrappers
            .apply(options::reading(self.max_size, &self.allow)?);
        options::with_edits(reading, &self.drop, &self.set)
    }

    pub fn options(&self) -> ResumeOptions {
        let mut training = Options::default();
        training.seed = self.seed;
        training.device.clone_from(&self.device);
        training.threads = self.threads.map(NonZeroUsize::get);
        training.without_masking = self.environment.no_masking;
        training.max_episode_steps = self.max_steps;
        ResumeOptions {
            timesteps: self.timesteps,
            until: self.until,
            replay_buffer: self.replay_buffer.clone(),
            without_replay_buffer: self.no_replay_buffer,
            refill: self.refill,
            save_every: self.save_every,
            save_buffers: self.save_buffers,
            keep: self.keep,
            continues: self.continues,
            tensorboard: self.tensorboard.clone(),
            overwrite: self.force,
            training,
        }
    }

    pub fn start(
        &self,
        checkpoint: &Checkpoint,
        count: usize,
        options: &Options,
    ) -> Result<Envs, Error> {
        let mut environment = self.environment.options(&options.stop);
        environment.workers = self.workers;
        let recipe = environment
            .recipe(checkpoint)
            .map_err(|error| error.within(&self.input))?;
        environment.build(&recipe, count)
    }

    pub fn envs(&self, checkpoint: &Checkpoint, options: &Options) -> anyhow::Result<Envs> {
        let count = self
            .n_envs
            .or(checkpoint.attributes.setting(keys::N_ENVS))
            .unwrap_or(1);
        if !self.only_evaluates() && !self.environment.may_have_statistics() {
            checkpoint
                .check_statistics_to_train()
                .within(self.input.display())
                .map_err(Error::from)?;
        }
        let envs = self.start(checkpoint, count, options)?;
        if self.n_envs.is_some_and(|count| count != envs.count()) {
            bail!(
                "--n-envs is {count}, and the factory made {}; give it a parameter named n_envs",
                envs.count()
            );
        }
        Ok(envs)
    }
}
