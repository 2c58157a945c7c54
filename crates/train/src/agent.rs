//! What every algorithm works on: the networks on their back end, the optimizers and the counters.

use std::ops::Range;
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::error::{Error, Result};
use crate::optimizer;
use crate::optimizer::Optimizer;
use crate::options::Options;
use crate::settings::Settings;
use crate::update::{Metric, Metrics};
use ckpt_core::model::{Checkpoint, Progress, keys};
use ckpt_core::policy::action_std::ActionStd;
use ckpt_core::policy::distribution::Distribution;
use ckpt_core::schedule::Schedule;
use ckpt_nn::backend::{Backend, Goal, Pass};
use ckpt_nn::forward::Input;
use ckpt_nn::graph::{Graph, NodeId};
use ckpt_nn::program::{Program, SlotId};

pub(super) struct Agent {
    pub graph: Graph,
    pub program: Arc<Program>,
    pub backend: Box<dyn Backend>,
    pub distribution: Distribution,
    pub action_std: ActionStd,
    /// The parameters lie first in the flat arrays, up to here.
    pub trained_len: usize,
    pub optimizers: Vec<Optimizer>,
    pub seed: u64,
    pub random: Xoshiro256PlusPlus,
    pub counters: Counters,
    pub metrics: Metrics,
    /// The schedules see no less progress than this.
    pub least_remaining: f64,
    learning_rate: Schedule,
}

/// The counters and rates that training changes, apart from the weights.
#[derive(Clone, Copy)]
pub(super) struct Counters {
    pub progress: Progress,
    /// `None` until something is learned.
    pub learning_rate: Option<f64>,
    /// SB3's `_episode_num`, which only the off-policy algorithms count.
    pub episodes: Option<usize>,
    /// DQN's and QR-DQN's.
    pub epsilon_state: Option<EpsilonState>,
    /// How many batches CrossQ's actor and critics have measured in this run.
    pub actor_batches: u64,
    pub critic_batches: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct EpsilonState {
    pub exploration_rate: f64,
    /// SB3's `_n_calls`.
    pub calls: usize,
}

#[derive(Clone, Copy)]
pub(super) struct OptimizerId(usize);

/// The places of a network's tensors, each with that of its slow copy.
pub(super) struct Targets(Vec<[Range<usize>; 2]>);

impl Agent {
    pub fn new(checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        let graph = checkpoint.checked_graph()?;
        let mut program = Program::default();
        for key in checkpoint.needed_optimizers() {
            for name in optimizer::parameter_names(checkpoint, key)? {
                program.place(checkpoint, name)?;
            }
        }
        let trained_len = program.len();
        let action_std = ActionStd::new(checkpoint, &graph, &mut program)?;
        let everything: Vec<_> = (0..graph.nodes.len()).map(NodeId).collect();
        program.compile(checkpoint, &graph, &everything)?;
        let program = Arc::new(program);

        let settings = Settings(checkpoint);
        let seed = options
            .seed
            .or(settings.get(keys::SEED).map(|seed| seed as u64))
            .unwrap_or_else(drawn_seed);
        let progress = checkpoint.progress;
        Ok(Self {
            backend: crate::device::open(
                &program,
                ckpt_core::lowering::load_weights(&program, checkpoint)?,
                options,
            )?,
            distribution: Distribution::new(checkpoint, &graph)?,
            graph,
            program,
            action_std,
            trained_len,
            seed,
            optimizers: Vec::new(),
            // The step count keeps successive resumes from replaying the same episodes.
            random: Xoshiro256PlusPlus::seed_from_u64(
                seed ^ progress.num_timesteps.rotate_left(32),
            ),
            counters: Counters {
                progress,
                learning_rate: None,
                episodes: None,
                epsilon_state: None,
                actor_batches: 0,
                critic_batches: 0,
            },
            metrics: Metrics::default(),
            least_remaining: f64::NEG_INFINITY,
            learning_rate: settings.schedule(keys::schedule::LEARNING_RATE)?,
        })
    }

    pub fn pass(&self, outputs: &[NodeId], goal: Goal) -> Pass {
        Pass::new(&self.graph, &self.program, outputs, goal)
    }

    /// Takes over the saved optimizer `key`, for the slots that have a gradient.
    pub fn optimizer(
        &mut self,
        checkpoint: &Checkpoint,
        key: &'static str,
        moved: &[SlotId],
    ) -> Result<OptimizerId> {
        self.optimizers.push(Optimizer::new(
            checkpoint,
            key,
            moved,
            &self.program,
            self.backend.as_mut(),
        )?);
        Ok(OptimizerId(self.optimizers.len() - 1))
    }

    /// Pairs the tensors of `network` with those of `{network}_target`.
    pub fn targets(&self, checkpoint: &Checkpoint, network: &str) -> Targets {
        let mut pairs = Vec::new();
        for name in checkpoint.tensors.names() {
            let Some(rest) = name.strip_prefix(&format!("{network}.")) else {
                continue;
            };
            let slots = [name, &format!("{network}_target.{rest}")]
                .map(|name| self.program.find(checkpoint, name));
            if let [Some(online), Some(target)] = slots {
                pairs.push([online, target].map(|slot| self.program[slot].range.clone()));
            }
        }
        Targets(pairs)
    }

    pub fn forward(&mut self, pass: &mut Pass, input: Input) -> Result<()> {
        self.backend.forward(pass, input)?;
        if pass
            .outputs
            .iter()
            .all(|output| ckpt_kernels::all_finite(&output.values))
        {
            Ok(())
        } else {
            Err(Error::NonFinite)
        }
    }

    pub fn step(&mut self, optimizer: OptimizerId, max_norm: Option<f64>) -> Result<()> {
        let rate = self.counters.learning_rate.unwrap_or(0.0);
        self.optimizers[optimizer.0].step(self.backend.as_mut(), rate, max_norm)
    }

    /// Polyak averaging. `tau` is the share of the online network.
    pub fn follow(&mut self, targets: &Targets, tau: f32) -> Result<()> {
        for [online, target] in &targets.0 {
            self.backend.average(online.clone(), target.clone(), tau)?;
        }
        Ok(())
    }

    /// Counts steps of the environments, which moves the schedules.
    pub fn advance(&mut self, steps: usize) {
        let progress = &mut self.counters.progress;
        progress.num_timesteps = progress.num_timesteps.saturating_add(steps as u64);
        let remaining = 1.0 - progress.num_timesteps as f64 / progress.total_timesteps;
        progress.remaining = remaining.max(self.least_remaining);
    }

    /// Counts one of SB3's `_n_updates`, and returns how many there are.
    pub fn count_update(&mut self) -> u64 {
        let progress = &mut self.counters.progress;
        progress.n_updates = progress.n_updates.saturating_add(1);
        progress.n_updates
    }

    pub fn now(&self, schedule: &Schedule) -> Result<f64> {
        Ok(schedule.at_or_last(self.counters.progress.remaining)?)
    }

    pub fn update_learning_rate(&mut self) -> Result<()> {
        self.counters.learning_rate = Some(self.now(&self.learning_rate)?);
        self.metrics
            .set(Metric::LearningRate, self.counters.learning_rate);
        Ok(())
    }
}

/// It has 32 bits, so that SB3 takes it too.
fn drawn_seed() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) >> 32
}
