//! What every algorithm works on: the networks on their back end, the optimizers and the counters.

use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, Result};
use crate::optimizer;
use crate::optimizer::Optimizer;
use crate::options::Options;
use crate::settings::Settings;
use crate::update::{Metric, Metrics};
use ckpt_core::lowering::blueprint::{Blueprint, PartId};
use ckpt_core::lowering::{Emitter, Mode};
use ckpt_core::model::{Checkpoint, Progress, keys};
use ckpt_core::policy::action_std::ActionStd;
use ckpt_core::policy::distribution::Distribution;
use ckpt_core::schedule::Schedule;
use ckpt_nn::backend::{Array, Backend};
use ckpt_nn::pass::{Goal, Pass};
use ckpt_nn::slots::{SlotId, Slots};

pub(super) struct Agent {
    pub blueprint: Blueprint,
    /// What passes are built from. Training changes the back end's weights, not these.
    checkpoint: Checkpoint,
    pub slots: Slots,
    /// The numbers in all LSTM states of one environment.
    pub memory_len: usize,
    pub backend: Box<dyn Backend>,
    pub distribution: Distribution,
    pub action_std: ActionStd,
    /// The parameters lie first in the flat arrays, up to here.
    pub trained_len: usize,
    /// The most numbers that a pass computes for one row.
    pub widest_pass: usize,
    pub optimizers: Vec<Optimizer>,
    pub seed: u64,
    pub random: Xoshiro256PlusPlus,
    pub counters: Counters,
    pub metrics: Metrics,
    /// The schedules see no less progress than this.
    pub least_remaining: f64,
    learning_rate: Schedule,
    /// What a live model's own schedules give now, in place of the saved ones.
    pub given: Option<Scheduled>,
    stop: Arc<AtomicBool>,
}

/// The values of the schedules that an update reads.
#[derive(Clone, Copy)]
pub struct Scheduled {
    pub learning_rate: f64,
    pub clip_range: Option<f64>,
    pub clip_range_vf: Option<f64>,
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
pub(super) struct Targets {
    parameters: Vec<[Range<usize>; 2]>,
    /// Batch norm's running statistics, which are copied whole.
    statistics: Vec<[Range<usize>; 2]>,
}

/// What a pass reads. Each list has its rows one after another.
#[derive(Clone, Copy, Default)]
pub(super) struct Input<'a> {
    /// Normalised already.
    pub observations: &'a [f32],
    /// Images as bytes, in place of `observations`.
    pub pixels: Option<&'a [u8]>,
    /// A critic's input actions.
    pub actions: &'a [f32],
    /// The LSTM states before each row. In training, only those count at which a sequence starts.
    pub memory: &'a [f32],
    /// In training, 1 for each such row.
    pub starts: &'a [f32],
}

impl<'a> Input<'a> {
    pub fn of(observations: &'a [f32]) -> Self {
        Self {
            observations,
            ..Self::default()
        }
    }
}

/// What a pass is for. That decides its mode, and what it differentiates.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// A rollout or a target network, in evaluation mode. With an LSTM, its last output is the next memory.
    Act,
    /// A pass of an update that no gradient goes through.
    Sample,
    /// The gradient of every parameter on the way.
    Learn,
    /// The same, but for these.
    LearnBut(&'a [SlotId]),
    /// The same, and the Jacobian-vector product.
    CurvatureBut(&'a [SlotId]),
    /// The gradient with respect to a critic's input action.
    ActionGradient,
}

impl Agent {
    pub fn new(checkpoint: &Checkpoint, options: &Options) -> Result<Self> {
        let blueprint = checkpoint.checked_blueprint()?;
        let mut slots = Slots::default();
        let place = |slots: &mut Slots, name: &str| -> Result<()> {
            let name = checkpoint.first_name(name);
            slots.place(&name, checkpoint.tensor_named(&name)?.shape());
            Ok(())
        };
        for key in checkpoint.needed_optimizers() {
            for name in optimizer::parameter_names(checkpoint, key)? {
                place(&mut slots, name)?;
            }
        }
        let trained_len = slots.array_len();
        for name in blueprint
            .shapes
            .keys()
            .filter(|name| !checkpoint.is_constant(name))
        {
            place(&mut slots, name)?;
        }

        let settings = Settings(checkpoint);
        let seed = options
            .seed
            .or(settings.get(keys::SEED).map(|seed| seed as u64))
            .unwrap_or_else(drawn_seed);
        let progress = checkpoint.progress;
        // The step count keeps successive resumes from replaying the same episodes.
        let run_seed = seed ^ progress.num_timesteps.rotate_left(32);
        let mut backend = crate::device::open(&slots, run_seed, options)?;
        for (name, slot) in slots.iter() {
            let values = checkpoint.tensor_named(name)?.to_f32()?;
            backend.write(Array::Weights, slot.range.start, &values)?;
        }
        Ok(Self {
            backend,
            distribution: Distribution::new(checkpoint, &blueprint)?,
            action_std: ActionStd::new(&blueprint)?,
            memory_len: blueprint.memory_len(),
            blueprint,
            checkpoint: checkpoint.clone(),
            slots,
            trained_len,
            widest_pass: 0,
            seed,
            optimizers: Vec::new(),
            random: Xoshiro256PlusPlus::seed_from_u64(run_seed),
            counters: Counters {
                progress,
                learning_rate: None,
                episodes: None,
                epsilon_state: None,
            },
            metrics: Metrics::default(),
            given: None,
            stop: options.stop.clone(),
            least_remaining: f64::NEG_INFINITY,
            learning_rate: settings.schedule(keys::schedule::LEARNING_RATE)?,
        })
    }

    /// The slot of a tensor or a variable, by any of its names.
    pub fn slot(&self, name: &str) -> Option<SlotId> {
        self.slots.find(&self.checkpoint.first_name(name))
    }

    /// Builds the graph of `outputs`, differentiates it as `purpose` asks, and loads it.
    pub fn pass(&mut self, outputs: &[PartId], purpose: Purpose) -> Result<Pass> {
        let mode = match purpose {
            Purpose::Act => Mode::Evaluation,
            Purpose::Sample | Purpose::ActionGradient => Mode::Training,
            // CrossQ turns its batch renormalisation on only for the network that learns.
            _ => Mode::TrainingRenorm,
        };
        let emitter = Emitter::new(&self.checkpoint, &self.blueprint, &self.slots, mode);
        let mut emitter = emitter.with_flat_inputs()?;
        let mut nodes = emitter.emit(outputs)?;
        if mode == Mode::Evaluation && self.memory_len > 0 {
            nodes.push(emitter.next_memory()?);
        }
        emitter.graph.fold_constants(&nodes)?;

        let left_out = match purpose {
            Purpose::LearnBut(slots) | Purpose::CurvatureBut(slots) => slots,
            _ => &[],
        };
        let learns =
            |slot| self.slots[slot].range.start < self.trained_len && !left_out.contains(&slot);
        let goal = match purpose {
            Purpose::Act | Purpose::Sample => Goal::Nothing,
            Purpose::Learn | Purpose::LearnBut(_) => Goal::Parameters(&learns),
            Purpose::CurvatureBut(_) => Goal::Curvature(&learns),
            Purpose::ActionGradient => emitter.sources.action.map_or(Goal::Nothing, Goal::Input),
        };
        let pass = Pass::new(self.backend.as_mut(), emitter.graph, &nodes, goal)?;
        self.widest_pass = self.widest_pass.max(pass.numbers_per_row);
        Ok(pass)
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
            &self.slots,
            self.backend.as_mut(),
        )?);
        Ok(OptimizerId(self.optimizers.len() - 1))
    }

    /// Pairs the tensors of `network` with those of `{network}_target`.
    pub fn targets(&self, checkpoint: &Checkpoint, network: &str) -> Targets {
        let mut targets = Targets {
            parameters: Vec::new(),
            statistics: Vec::new(),
        };
        for name in checkpoint.tensors.names() {
            let Some(rest) = name.strip_prefix(&format!("{network}.")) else {
                continue;
            };
            let [Some(online), Some(target)] =
                [name, &format!("{network}_target.{rest}")].map(|name| self.slot(name))
            else {
                continue;
            };
            let pair = [online, target].map(|slot| self.slots[slot].range.clone());
            let pairs = match pair[0].start < self.trained_len {
                true => &mut targets.parameters,
                false if rest.contains("running_") => &mut targets.statistics,
                false => continue,
            };
            if !pairs.contains(&pair) {
                pairs.push(pair);
            }
        }
        targets
    }

    pub fn go_on(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            Err(Error::Stopped)
        } else {
            Ok(())
        }
    }

    /// One for the environments. numpy's legacy generator takes 32 bits, and each environment adds its index.
    pub fn draw_seed(&mut self) -> u64 {
        self.random.random_range(0..1 << 31)
    }

    pub fn rows(&self, input: Input) -> usize {
        input.pixels.map_or(input.observations.len(), <[u8]>::len) / self.blueprint.observation_len
    }

    pub fn forward(&mut self, pass: &mut Pass, input: Input) -> Result<()> {
        let rows = self.rows(input);
        let inputs = [
            input.observations,
            input.actions,
            input.memory,
            input.starts,
        ];
        pass.forward(self.backend.as_mut(), rows, &inputs, input.pixels)?;
        let mut outputs = pass.outputs.iter();
        if outputs.all(|output| ckpt_kernels::all_finite(&output.values)) {
            Ok(())
        } else {
            Err(Error::NonFinite)
        }
    }

    pub fn backward(&mut self, pass: &mut Pass) -> Result<()> {
        Ok(pass.backward(self.backend.as_mut())?)
    }

    pub fn step(&mut self, optimizer: OptimizerId, max_norm: Option<f64>) -> Result<()> {
        let rate = self.counters.learning_rate.unwrap_or(0.0);
        self.optimizers[optimizer.0].step(self.backend.as_mut(), rate, max_norm)
    }

    /// Polyak averaging. `tau` is the share of the online network.
    pub fn follow(&mut self, targets: &Targets, tau: f32) -> Result<()> {
        for (pairs, share) in [(&targets.parameters, tau), (&targets.statistics, 1.0)] {
            for [online, target] in pairs {
                self.backend
                    .average(online.clone(), target.clone(), share)?;
            }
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
        self.counters.learning_rate = Some(self.given.map_or_else(
            || self.now(&self.learning_rate),
            |given| Ok(given.learning_rate),
        )?);
        self.metrics
            .set(Metric::LearningRate, self.counters.learning_rate);
        Ok(())
    }
}

/// It has 32 bits, so that SB3 takes it too.
fn drawn_seed() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) >> 32
}
