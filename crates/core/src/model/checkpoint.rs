//! A trained agent, as data.

use super::{
    Algorithm, ClassName, Map, Optimizer, Space, Statistics, Tensor, Value, domain, keys, saver,
};
use super::{Lookup, Normalized};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::schedule::Schedule;

/// A trained agent: everything that SB3 saves, as data.
///
/// Change any field you like. [`save`](Self::save) checks that the fields are still consistent.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// use ckpt_migrate::{Checkpoint, Schedule};
///
/// let mut checkpoint = Checkpoint::open("fixtures/legacy/ppo-cartpole.zip")?;
/// assert_eq!(checkpoint.tensors.get("action_net.bias").unwrap().shape(), [2]);
///
/// checkpoint.schedules.insert("learning_rate", Schedule::linear(1e-4, 0.0));
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("slower.zip");
/// checkpoint.save(&path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The algorithm, inferred from the keys, since SB3 does not record it.
    pub algorithm: Algorithm,
    /// The policy's class.
    pub policy_class: ClassName,
    /// The arguments of that class. [`network`](Self::network) spells out what they mean.
    pub policy_kwargs: Map<Value>,
    /// What the policy sees. Images are channel-first.
    pub observation_space: Space,
    /// What it does.
    pub action_space: Space,
    /// `learning_rate`, `clip_range`, `clip_range_vf`, `exploration_schedule`, `delta_std` and the
    /// user's own, where present.
    pub schedules: Map<Schedule>,
    /// How far training has come.
    pub progress: Progress,
    /// Every other attribute, under SB3's name: `gamma`, `n_steps`, `action_noise`, `_last_obs`,
    /// the user's own.
    pub attributes: Map<Value>,
    /// The policy's `state_dict`.
    pub tensors: Map<Tensor>,
    /// By SB3's name for each, such as `policy.optimizer`.
    pub optimizers: Map<Optimizer>,
    /// Tensors outside the policy, such as SAC's `log_ent_coef`.
    pub variables: Map<Tensor>,
    /// The `state_dict` of each further module that a subclass of the algorithm saved.
    pub modules: Map<Map<Tensor>>,
    /// The LSTM states at the last step, where the file has them.
    pub lstm_states: Option<LstmStates>,
    /// The statistics of `VecNormalize`, from the archive or from its sidecar file.
    pub statistics: Option<Statistics>,
    /// The environment that it was trained on, from the archive or from RL Zoo's files.
    pub environment: Option<Environment>,
    /// What the original file says of the software that saved it, such as `Python` and
    /// `Stable-Baselines3`.
    pub saved_by: Map<String>,
    /// Each edit and allowed class that has changed it. It is a record, and never grants a permission.
    pub history: Vec<String>,
    /// The run of ours that saved it.
    #[doc(hidden)]
    pub origin: Option<super::Origin>,
    /// Keys that were refused and are missing here, so that this can be shown but not saved.
    #[doc(hidden)]
    pub refused: Vec<String>,
    /// What reading found out about `VecNormalize`, which outlasts the statistics themselves.
    #[doc(hidden)]
    pub known_normalization: Option<Normalized>,
    #[doc(hidden)]
    pub lookup: Lookup,
}

/// Exact, field by field, as [`Value`] describes.
impl PartialEq for Checkpoint {
    fn eq(&self, other: &Self) -> bool {
        self.algorithm == other.algorithm
            && self.policy_class == other.policy_class
            && self.policy_kwargs == other.policy_kwargs
            && self.observation_space == other.observation_space
            && self.action_space == other.action_space
            && self.schedules == other.schedules
            && self.progress == other.progress
            && self.attributes == other.attributes
            && self.tensors == other.tensors
            && self.optimizers == other.optimizers
            && self.variables == other.variables
            && self.modules == other.modules
            && self.lstm_states == other.lstm_states
            && self.statistics == other.statistics
            && self.environment == other.environment
            && self.saved_by == other.saved_by
            && self.history == other.history
    }
}

/// How far training has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Environment steps so far.
    pub num_timesteps: u64,
    /// The planned total. Python may hold it as a float, even an infinite one.
    pub total_timesteps: f64,
    /// The argument that the schedules were last given: 1 at the start, and 0 or a little less at
    /// the end.
    pub remaining: f64,
    /// SB3's `_n_updates`.
    pub n_updates: u64,
}

impl Progress {
    pub(super) const START: Self = Self {
        num_timesteps: 0,
        total_timesteps: 0.0,
        remaining: 1.0,
        n_updates: 0,
    };
}

/// RecurrentPPO's `_last_lstm_states`. Each tensor has the shape `[layers, environments, hidden]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LstmStates {
    /// The actor's hidden and cell states.
    pub actor: [Tensor; 2],
    /// The critic's hidden and cell states.
    pub critic: [Tensor; 2],
}

impl LstmStates {
    /// From the hidden and cell states of each.
    pub fn new(actor: [Tensor; 2], critic: [Tensor; 2]) -> Self {
        Self { actor, critic }
    }
}

impl Checkpoint {
    pub(crate) fn blank(
        algorithm: Algorithm,
        policy_class: ClassName,
        observation_space: Space,
        action_space: Space,
    ) -> Self {
        Self {
            algorithm,
            policy_class,
            policy_kwargs: Map::new(),
            observation_space,
            action_space,
            schedules: Map::new(),
            progress: Progress::START,
            attributes: Map::new(),
            tensors: Map::new(),
            optimizers: Map::new(),
            variables: Map::new(),
            modules: Map::new(),
            lstm_states: None,
            statistics: None,
            environment: None,
            saved_by: Map::new(),
            history: Vec::new(),
            origin: None,
            refused: Vec::new(),
            known_normalization: None,
            lookup: Lookup::Done,
        }
    }

    /// The class of the policy's optimizers.
    pub fn optimizer_class(&self) -> ClassName {
        let given = self
            .policy_kwargs
            .get(keys::OPTIMIZER_CLASS.name)
            .and_then(Value::as_class);
        given
            .cloned()
            .unwrap_or_else(|| ClassName::literal("torch.optim.adam", "Adam"))
    }

    /// Replaces the tensor `name`, and the aliases that SB3 saves of a shared features extractor.
    ///
    /// # Errors
    /// If there is no such tensor, or it has another shape.
    pub fn set_tensor(&mut self, name: &str, tensor: Tensor) -> Result<()> {
        match self.tensors.get(name) {
            None => return Err(Error::invalid(format!("the policy has no tensor `{name}`"))),
            Some(old) if old.shape() != tensor.shape() => {
                return Err(Error::invalid(format!(
                    "`{name}` has the shape {:?}, not {:?}",
                    old.shape(),
                    tensor.shape()
                )));
            }
            Some(_) => {}
        }
        let original = self.original_of(name).unwrap_or_else(|| name.to_owned());
        for name in self.aliases_of(&original).into_iter().chain([original]) {
            self.tensors.insert(name, tensor.clone());
        }
        Ok(())
    }

    /// The exploration schedule of DQN and QR-DQN, which SB3 rebuilds from three numbers on every
    /// load.
    #[doc(hidden)]
    pub fn derived_exploration(&self) -> Option<Schedule> {
        let number = |key| self.attributes.get(key)?.as_f64();
        Schedule::ramp(
            number(keys::EXPLORATION_INITIAL_EPS.name)?,
            number(keys::EXPLORATION_FINAL_EPS.name)?,
            number(keys::EXPLORATION_FRACTION.name)?,
        )
        .ok()
    }

    /// Whether SAC, TQC or CrossQ tunes its entropy coefficient, with an optimizer of its own.
    pub(crate) fn learns_entropy(&self) -> bool {
        matches!(self.entropy(), Some(domain::Entropy::Learned { .. }))
    }

    /// The last episodes of training, as SB3 keeps them in `ep_info_buffer`.
    #[doc(hidden)]
    pub fn episodes(&self) -> &[Value] {
        self.attributes
            .get(keys::EP_INFO_BUFFER.name)
            .and_then(Value::as_items)
            .unwrap_or_default()
    }

    /// Their mean reward.
    #[doc(hidden)]
    pub fn recent_reward(&self) -> Option<f64> {
        let episodes = Some(self.episodes()).filter(|episodes| !episodes.is_empty())?;
        let total: Option<f64> = episodes
            .iter()
            .map(|episode| episode.get("r")?.as_f64())
            .sum();
        Some(total? / episodes.len() as f64)
    }

    pub(crate) fn saver(&self) -> saver::Saver {
        saver::Saver::of(&self.saved_by)
    }

    /// Every value outside the optimizers, each with the key that holds it.
    pub(crate) fn values(&self) -> impl Iterator<Item = (String, &Value)> {
        let statistics = self
            .statistics
            .iter()
            .flat_map(|statistics| statistics.attributes.iter());
        let kwargs = self
            .policy_kwargs
            .iter()
            .map(|(key, value)| (format!("policy_kwargs.{key}"), value));
        let attributes = self
            .attributes
            .iter()
            .map(|(key, value)| (key.to_owned(), value));
        kwargs
            .chain(attributes)
            .chain(statistics.map(|(key, value)| (format!("statistics.{key}"), value)))
    }
}
