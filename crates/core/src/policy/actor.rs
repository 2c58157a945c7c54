//! A checkpoint's actor, and what it takes and gives.

use ckpt_kernels::Cpu;

use super::action_std::ActionStd;
use super::distribution::Distribution;
use crate::error::{Error, Result};
use crate::lowering::Scaling;
use crate::model::{Checkpoint, Family, keys};
use ckpt_nn::graph::NodeId;
use ckpt_nn::program::Program;
use ckpt_nn::weights::Weights;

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
    pub(super) program: Program,
    pub(super) weights: Weights,
    pub(super) scalings: Vec<Scaling>,
    pub(super) distribution: Distribution,
    /// `None` if only Python can work it out.
    pub(super) action_std: Option<ActionStd>,
    /// For DQN and QR-DQN, whose outputs are the values of the actions.
    pub(super) exploration_rate: Option<f64>,
    pub(super) output: NodeId,
    pub(super) value: Option<NodeId>,
    /// The nodes that compute the output; the output and its standard deviation; and the value too.
    pub(super) acting: Vec<NodeId>,
    pub(super) sampling: Vec<NodeId>,
    pub(super) valuing: Vec<NodeId>,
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

/// What a recurrent policy remembers of an episode. It is empty for any other.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Memory {
    /// The hidden and the cell state of each LSTM layer.
    pub layers: Vec<[Vec<f32>; 2]>,
    /// The same for a critic with an LSTM of its own. Only
    /// [`Batch::decisions`](crate::Batch::decisions) runs that; after any other step this is
    /// `None`, and the episode has no more values.
    pub critic_layers: Option<Vec<[Vec<f32>; 2]>>,
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Policy")
            .field("observation_len", &self.program.observation_len)
            .field("head", &self.distribution.head)
            .finish_non_exhaustive()
    }
}

impl Policy {
    /// Copies the weights that it needs out of `checkpoint`.
    ///
    /// # Errors
    /// If the actor has a layer that only Python can run, the checkpoint is inconsistent, or its
    /// statistics are missing or were taken before frames were stacked.
    pub fn new(checkpoint: &Checkpoint) -> Result<Self> {
        checkpoint.check_statistics_to_act()?;
        let graph = checkpoint.checked_graph()?;
        let mut program = Program::default();
        let mut action_std = ActionStd::new(checkpoint, &graph, &mut program).ok();
        let mut outputs = vec![graph.actor.output];
        let acting = graph.leading_to(&outputs);
        outputs.extend(action_std.as_ref().and_then(|action_std| action_std.node));
        let sampling = graph.leading_to(&outputs);
        outputs.extend(graph.value);
        let valuing = graph.leading_to(&outputs);
        program.compile(checkpoint, &graph, &outputs)?;
        if program.observation_len == 0 {
            return Err(Error::unsupported("an observation holds no number"));
        }

        let cpu = Cpu::new();
        let mut weights = crate::lowering::load_weights(&program, checkpoint)?;
        weights.refresh(&cpu, &program, &valuing);
        if let Some(action_std) = &mut action_std
            && let Some(slot) = action_std.slot
        {
            action_std.set_log_std(weights.get(slot));
        }
        let mut actor_lstms: Vec<_> = program
            .lstms(&valuing)
            .iter()
            .map(|&(size, _)| size)
            .collect();
        let critic_lstms = actor_lstms.split_off(program.lstms(&acting).len());
        let exploration_rate = match checkpoint.algorithm.family() {
            Family::Dqn | Family::QrDqn => checkpoint
                .attributes
                .setting(keys::EXPLORATION_RATE)
                .or(Some(0.0)),
            _ => None,
        };
        Ok(Self {
            cpu,
            program,
            weights,
            scalings: Scaling::of(checkpoint)?,
            distribution: Distribution::new(checkpoint, &graph)?,
            action_std,
            exploration_rate,
            output: graph.actor.output,
            value: graph.value,
            acting,
            sampling,
            valuing,
            actor_lstms,
            critic_lstms,
        })
    }

    /// The memory at the start of an episode.
    pub fn memory(&self) -> Memory {
        Memory {
            layers: zeros(&self.actor_lstms),
            critic_layers: Some(zeros(&self.critic_lstms)),
        }
    }
}

fn zeros(sizes: &[usize]) -> Vec<[Vec<f32>; 2]> {
    sizes
        .iter()
        .map(|&size| [vec![0.0; size], vec![0.0; size]])
        .collect()
}
