//! A checkpoint's actor, and what it takes and gives.

use ckpt_kernels::Cpu;

use super::action_std::ActionStd;
use super::distribution::Distribution;
use crate::environment::Feed;
use crate::error::Result;
use crate::lowering::{Emitter, Mode, Scaling};
use crate::model::{Algorithm, Checkpoint, keys};
use ckpt_nn::cpu::Function;
use ckpt_nn::slots::Slots;

/// A checkpoint's actor, ready to act. It never changes, so threads can share one.
///
/// An observation is flat, as [`Space`](crate::Space) describes, and raw: the policy scales images
/// and applies the checkpoint's `VecNormalize` statistics itself. For observations that are already
/// normalised, set [`Checkpoint::statistics`] to `None` first, or read with
/// [`no_vecnormalize`](crate::ReadOptions::no_vecnormalize).
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// use ckpt_migrate::{Action, Checkpoint, Policy};
///
/// let policy = Policy::new(&Checkpoint::open("fixtures/legacy/recurrent-cuda.zip")?)?;
/// let mut memory = policy.memory(); // a new one for each episode
/// for observation in [[0.0, 0.1, 0.0, -0.1], [0.0, 0.3, 0.0, -0.4]] {
///     assert!(matches!(policy.step(&observation, &mut memory, None)?, Action::Discrete(_)));
/// }
/// let forced = policy.step(&[0.0; 4], &mut memory, Some(&[false, true]))?;
/// assert_eq!(forced, Action::Discrete(vec![1]));
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
pub struct Policy {
    pub(super) cpu: Cpu,
    pub(super) algorithm: Algorithm,
    pub(super) observation_len: usize,
    pub(super) memory_len: usize,
    pub(super) scalings: Vec<Scaling>,
    /// An error says why single frames cannot be taken.
    pub(super) feed: Result<Option<Feed>>,
    pub(super) distribution: Distribution,
    /// `None` if only Python can work it out.
    pub(super) action_std: Option<ActionStd>,
    /// For DQN and QR-DQN, whose outputs are the values of the actions.
    pub(super) exploration_rate: Option<f64>,
    pub(super) has_value: bool,
    /// Each gives the actor's output, and then the next LSTM states if there are any. The second adds
    /// the source of the standard deviations, and the third the value too.
    pub(super) acting: Function,
    pub(super) sampling: Function,
    pub(super) valuing: Function,
    /// The Q-value of each critic of a continuous action.
    pub(super) critics: Option<Function>,
    /// The size of each LSTM layer.
    pub(super) actor_lstms: Vec<usize>,
    pub(super) critic_lstms: Vec<usize>,
}

/// What a policy does, flat and in row-major order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Action {
    /// One index for `Discrete`, one for each element of `MultiDiscrete`, or 0 or 1 for each of
    /// `MultiBinary`.
    Discrete(Vec<usize>),
    /// Within the bounds of the `Box`.
    Continuous(Vec<f32>),
}

impl Action {
    /// Appends its numbers, as an environment takes them.
    #[doc(hidden)]
    pub fn append_to(&self, numbers: &mut Vec<f32>) {
        match self {
            Self::Discrete(choices) => numbers.extend(choices.iter().map(|&choice| choice as f32)),
            Self::Continuous(values) => numbers.extend(values),
        }
    }
}

/// What a policy remembers of an episode: the states of its LSTMs, and earlier frames.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Memory {
    /// The hidden and the cell state of each LSTM layer.
    pub layers: Vec<[Vec<f32>; 2]>,
    /// The same for a critic with an LSTM of its own. Only
    /// [`Batch::decisions`](crate::Batch::decisions) runs that; after any other step this is
    /// `None`, and the episode has no more values.
    pub critic_layers: Option<Vec<[Vec<f32>; 2]>>,
    /// If the policy is given one raw frame at a time: the steps so far, and then the last stack of frames.
    pub history: Vec<f64>,
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Policy")
            .field("observation_len", &self.observation_len)
            .field("head", &self.distribution.head)
            .finish_non_exhaustive()
    }
}

impl Policy {
    /// Copies the weights that it needs out of `checkpoint`.
    ///
    /// # Errors
    /// If the actor has a layer that only Python can run, the checkpoint is inconsistent, or its
    /// statistics are missing.
    pub fn new(checkpoint: &Checkpoint) -> Result<Self> {
        Self::build(checkpoint, true)
    }

    /// As [`new`](Self::new), without the critics of a continuous action. They can be most of the weights.
    #[doc(hidden)]
    pub fn without_critics(checkpoint: &Checkpoint) -> Result<Self> {
        Self::build(checkpoint, false)
    }

    fn build(checkpoint: &Checkpoint, with_critics: bool) -> Result<Self> {
        checkpoint.check_statistics_to_act()?;
        let blueprint = checkpoint.checked_blueprint()?;
        let mut action_std = ActionStd::new(&blueprint).ok();
        if let Some(action_std) = &mut action_std
            && let Some(name) = &action_std.parameter
        {
            action_std.set_log_std(&checkpoint.tensor_named(name)?.to_f32()?);
        }

        let no_slots = Slots::default();
        let mut emitter =
            Emitter::new(checkpoint, &blueprint, &no_slots, Mode::Evaluation).with_flat_inputs()?;
        let memory_len = blueprint.memory_len();
        let mut parts = vec![blueprint.actor.output];
        let mut with = |part| -> Result<Function> {
            parts.extend(part);
            let mut outputs = emitter.emit(&parts)?;
            if memory_len > 0 {
                outputs.insert(1, emitter.next_memory()?);
            }
            Ok(Function::new(&mut emitter.graph, &outputs)?)
        };
        let acting = with(None)?;
        let sampling = with(action_std.as_ref().and_then(|action_std| action_std.part))?;
        let valuing = with(blueprint.value)?;
        let mut critics = None;
        if with_critics && !blueprint.critics.is_empty() {
            let q_values = emitter.q_values()?;
            critics = Some(Function::new(&mut emitter.graph, &[q_values])?);
        }

        let [actor_lstms, critic_lstms] = blueprint
            .lstms_by_network()
            .map(|lstms| lstms.iter().map(|lstm| lstm.hidden()).collect());
        let exploration_rate = checkpoint.attributes.setting(keys::EXPLORATION_RATE);
        Ok(Self {
            cpu: Cpu::new(),
            algorithm: checkpoint.algorithm,
            observation_len: blueprint.observation_len,
            memory_len,
            scalings: Scaling::of(checkpoint)?,
            feed: Feed::of(checkpoint),
            distribution: Distribution::new(checkpoint, &blueprint)?,
            action_std,
            exploration_rate: blueprint
                .has_q_head()
                .then(|| exploration_rate.unwrap_or(0.0)),
            has_value: blueprint.value.is_some(),
            acting,
            sampling,
            valuing,
            critics,
            actor_lstms,
            critic_lstms,
        })
    }

    /// The memory at the start of an episode.
    pub fn memory(&self) -> Memory {
        Memory {
            layers: zeros(&self.actor_lstms),
            critic_layers: Some(zeros(&self.critic_lstms)),
            history: Vec::new(),
        }
    }
}

fn zeros(sizes: &[usize]) -> Vec<[Vec<f32>; 2]> {
    sizes
        .iter()
        .map(|&size| [vec![0.0; size], vec![0.0; size]])
        .collect()
}
