//! The replay buffer of an off-policy algorithm.

use super::{ClassName, Map, Space, Tensor, Value};
use crate::error::{Error, Result};

const MODULE: &str = "stable_baselines3.common.buffers";

/// What `save_replay_buffer` saves: a ring of transitions, with a row for each step and a column
/// for each environment.
///
/// The arrays of a large file stay on disk until they are asked for.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
/// use ckpt_migrate::ReplayBuffer;
///
/// let buffer = ReplayBuffer::open("fixtures/legacy/sac-her.buffer.pkl")?;
/// assert_eq!(buffer.class.name(), "HerReplayBuffer");
/// let transitions = buffer.transitions()?;
/// assert_eq!(transitions.rewards.shape(), [transitions.capacity(), transitions.n_envs()]);
/// # Ok::<(), ckpt_migrate::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ReplayBuffer {
    /// SB3's `ReplayBuffer`, `DictReplayBuffer`, `NStepReplayBuffer` or `HerReplayBuffer`, or a
    /// user's subclass.
    pub class: ClassName,
    /// Every attribute, under SB3's name. [`transitions`](Self::transitions) gives the arrays by
    /// type.
    pub attributes: Map<Value>,
}

/// The arrays of a [`ReplayBuffer`]. The first two axes of each are the rows and the environments.
#[derive(Clone, Debug, PartialEq)]
pub struct Transitions {
    /// One array for each of the observation space's [parts](Space::parts), before any normalising.
    pub observations: Vec<Tensor>,
    /// The same after each action. It is empty with `optimize_memory_usage`, where the next row
    /// holds that.
    pub next_observations: Vec<Tensor>,
    /// An index, or continuous actions scaled to lie from -1 to 1.
    pub actions: Tensor,
    /// Before any normalising.
    pub rewards: Tensor,
    /// 1 where an episode ended.
    pub dones: Tensor,
    /// 1 where a time limit ended it.
    pub timeouts: Tensor,
    /// The row that is written next.
    pub position: usize,
    /// Whether every row has been written. The oldest is then at `position`.
    pub is_full: bool,
}

impl Transitions {
    /// How many rows there is room for.
    pub fn capacity(&self) -> usize {
        self.rewards.shape().first().copied().unwrap_or(0)
    }

    /// How many environments each row has.
    pub fn n_envs(&self) -> usize {
        self.rewards.shape().get(1).copied().unwrap_or(0)
    }

    /// How many rows hold a step.
    pub fn rows(&self) -> usize {
        if self.is_full {
            self.capacity()
        } else {
            self.position
        }
    }

    fn check(&self, observation_space: &Space, action_space: &Space) -> Result<()> {
        let parts = observation_space.parts();
        let has_next = self.next_observations.len() == parts.len()
            || self.next_observations.is_empty() && !matches!(observation_space, Space::Dict(_));
        if self.observations.len() != parts.len() || !has_next {
            return Err(Error::invalid(format!(
                "the buffer needs an array for each part of {observation_space}"
            )));
        }
        for arrays in [&self.observations, &self.next_observations] {
            for (array, (_, part)) in arrays.iter().zip(&parts) {
                self.check_array("observations", array, part.flat_len())?;
            }
        }
        self.check_array("actions", &self.actions, action_space.flat_len())?;
        for (name, array) in [
            ("rewards", &self.rewards),
            ("dones", &self.dones),
            ("timeouts", &self.timeouts),
        ] {
            self.check_array(name, array, Some(1))?;
        }
        if self.position >= self.capacity() || self.n_envs() == 0 {
            return Err(Error::invalid(format!(
                "the buffer's position {} is not one of its {} rows",
                self.position,
                self.capacity()
            )));
        }
        Ok(())
    }

    fn check_array(&self, name: &str, array: &Tensor, width: Option<usize>) -> Result<()> {
        let rest = array
            .shape()
            .strip_prefix(&[self.capacity(), self.n_envs()]);
        if array.dtype().is_real_numpy()
            && width.is_some()
            && rest.map(|rest| rest.iter().product()) == width
        {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the buffer's `{name}` are {array:?}, which does not fit its rewards and its spaces"
        )))
    }
}

impl ReplayBuffer {
    /// SB3's `ReplayBuffer`, or its `DictReplayBuffer` for `Dict` observations.
    ///
    /// # Errors
    /// If the arrays do not fit each other or the spaces.
    pub fn new(
        observation_space: Space,
        action_space: Space,
        transitions: Transitions,
    ) -> Result<Self> {
        let class = if matches!(observation_space, Space::Dict(_)) {
            "DictReplayBuffer"
        } else {
            "ReplayBuffer"
        };
        let mut attributes = Map::from_iter(space_attributes(observation_space, action_space));
        attributes.extend([
            (
                "device",
                Value::Object(ClassName::literal("torch", "device"), Box::default()),
            ),
            (
                "handle_timeout_termination",
                (!transitions.next_observations.is_empty()).into(),
            ),
        ]);
        let mut buffer = Self {
            class: Self::class_named(class),
            attributes,
        };
        buffer.set_transitions(transitions)?;
        Ok(buffer)
    }

    /// The space of the observations, before any normalising.
    ///
    /// # Errors
    /// If the buffer lacks it.
    pub fn observation_space(&self) -> Result<&Space> {
        self.space("observation_space")
    }

    /// The space of the actions.
    ///
    /// # Errors
    /// If the buffer lacks it.
    pub fn action_space(&self) -> Result<&Space> {
        self.space("action_space")
    }

    /// The arrays. No data is copied.
    ///
    /// # Errors
    /// If one is missing, or does not fit the others or the spaces.
    pub fn transitions(&self) -> Result<Transitions> {
        let shares_rows = self
            .attributes
            .get("optimize_memory_usage")
            .and_then(Value::as_bool)
            == Some(true);
        let transitions = Transitions {
            observations: self.arrays("observations")?,
            next_observations: if shares_rows {
                Vec::new()
            } else {
                self.arrays("next_observations")?
            },
            actions: array("actions", self.attributes.get("actions"))?,
            rewards: array("rewards", self.attributes.get("rewards"))?,
            dones: array("dones", self.attributes.get("dones"))?,
            timeouts: array("timeouts", self.attributes.get("timeouts"))?,
            position: self
                .attributes
                .get("pos")
                .and_then(Value::as_usize)
                .ok_or_else(|| missing("pos"))?,
            is_full: self
                .attributes
                .get("full")
                .and_then(Value::as_bool)
                .ok_or_else(|| missing("full"))?,
        };
        transitions.check(self.observation_space()?, self.action_space()?)?;
        Ok(transitions)
    }

    /// Replaces the arrays, and the sizes that follow from them.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn set_transitions(&mut self, transitions: Transitions) -> Result<()> {
        let space = self.observation_space()?.clone();
        transitions.check(&space, self.action_space()?)?;
        let shares_rows = transitions.next_observations.is_empty();
        self.attributes.extend([
            ("buffer_size", transitions.capacity().into()),
            ("n_envs", transitions.n_envs().into()),
            ("pos", transitions.position.into()),
            ("full", transitions.is_full.into()),
            ("optimize_memory_usage", shares_rows.into()),
            ("actions", Value::Array(transitions.actions)),
            ("rewards", Value::Array(transitions.rewards)),
            ("dones", Value::Array(transitions.dones)),
            ("timeouts", Value::Array(transitions.timeouts)),
        ]);
        for (name, arrays) in [
            ("observations", transitions.observations),
            ("next_observations", transitions.next_observations),
        ] {
            self.attributes.insert(
                name,
                by_part(&space, arrays.into_iter().map(Value::Array).collect()),
            );
        }
        Ok(())
    }

    /// The arrays must follow, with [`set_transitions`](Self::set_transitions).
    pub(crate) fn set_spaces(&mut self, observation_space: Space, action_space: Space) {
        self.attributes
            .extend(space_attributes(observation_space, action_space));
    }

    #[doc(hidden)]
    pub fn class_named(name: &str) -> ClassName {
        ClassName::literal(MODULE, name)
    }

    /// Lets go of the arrays, until [`set_transitions`](Self::set_transitions) gives it others.
    #[doc(hidden)]
    pub fn forget_arrays(&mut self) {
        for name in [
            "observations",
            "next_observations",
            "actions",
            "rewards",
            "dones",
            "timeouts",
        ] {
            self.attributes.insert(name, Value::None);
        }
    }

    fn space(&self, name: &str) -> Result<&Space> {
        match self.attributes.get(name) {
            Some(Value::Space(space)) => Ok(space),
            _ => Err(missing(name)),
        }
    }

    fn arrays(&self, name: &str) -> Result<Vec<Tensor>> {
        let whole = self.attributes.get(name).ok_or_else(|| missing(name))?;
        let parts = self.observation_space()?.parts();
        parts
            .into_iter()
            .map(|(key, _)| array(name, key.map_or(Some(whole), |key| whole.get(key))))
            .collect()
    }
}

fn space_attributes(observation_space: Space, action_space: Space) -> [(&'static str, Value); 4] {
    let shape = |part: &Space| {
        Value::Tuple(
            part.stored_shape()
                .iter()
                .map(|&size| size.into())
                .collect(),
        )
    };
    let shapes = observation_space
        .parts()
        .into_iter()
        .map(|(_, part)| shape(part))
        .collect();
    [
        ("obs_shape", by_part(&observation_space, shapes)),
        ("action_dim", action_space.flat_len().into()),
        ("observation_space", observation_space.into()),
        ("action_space", action_space.into()),
    ]
}

fn missing(name: &str) -> Error {
    Error::invalid(format!("the buffer's `{name}` is missing or wrong"))
}

fn array(name: &str, value: Option<&Value>) -> Result<Tensor> {
    match value {
        Some(Value::Array(array)) => Ok(array.clone()),
        _ => Err(missing(name)),
    }
}

/// A dict of the values for a `Dict` space, and the one value for any other.
fn by_part(space: &Space, mut values: Vec<Value>) -> Value {
    match space {
        Space::Dict(entries) => Value::dict(entries.names().zip(values)),
        _ => values.pop().into(),
    }
}
