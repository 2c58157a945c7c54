//! A policy over flat bytes. `_policy.py` gives them their shapes.

use std::path::PathBuf;

use ckpt_migrate::{
    Action, Batch, Checkpoint, DType, ExtraOutput, Format, Memory, Policy, Space, WriteOptions,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::failure::Result;
use crate::reading::Reading;
use ckpt_core::environment::Feed;
use pyo3::pybacked::PyBackedBytes;

/// Below this many weights times rows, a call ends sooner than another thread would hand the GIL
/// back.
const WORTH_DETACHING: usize = 200_000;

/// SB3 clips an action to bounds of these types, which makes it `float64`.
const WIDE: [DType; 5] = [DType::F64, DType::I32, DType::U32, DType::I64, DType::U64];

/// The bytes of the LSTM's states, and those of the histories.
type State = (PyBackedBytes, PyBackedBytes);

/// One entry of a `Dict` space, or a whole space.
#[derive(Clone, IntoPyObject)]
struct Part {
    key: Option<String>,
    shape: Vec<usize>,
    is_image: bool,
}

#[pyclass(frozen, module = "ckpt_migrate._native")]
pub struct Actor {
    policy: Policy,
    /// What is pickled. It is made at once, since the file may be overwritten later.
    archive: ckpt_migrate::Result<Vec<u8>>,
    observation_len: usize,
    weights: usize,
    /// Whether an action's numbers are `int64`, not `float32`.
    #[pyo3(get)]
    chooses: bool,
    #[pyo3(get)]
    algorithm: &'static str,
    #[pyo3(get)]
    parts: Vec<Part>,
    /// The same for one raw frame, or why there is none.
    #[pyo3(get)]
    frame_parts: Vec<Part>,
    #[pyo3(get)]
    frame_obstacle: Option<String>,
    /// The numbers in the history of one environment.
    #[pyo3(get)]
    history_len: usize,
    #[pyo3(get)]
    action_shape: Vec<usize>,
    /// Those of a `Box` whose actions are doubles.
    #[pyo3(get)]
    wide_bounds: Option<(Vec<f64>, Vec<f64>)>,
    #[pyo3(get)]
    lstm_sizes: Vec<usize>,
    #[pyo3(get)]
    normalizes: bool,
    #[pyo3(get)]
    warnings: Vec<String>,
}

#[pymethods]
impl Actor {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, reading: &Reading) -> Result<Self> {
        let agent = py.detach(|| reading.options.open_agent(&path))?;
        let checkpoint = &agent.checkpoint;
        let policy = py.detach(|| Policy::new(checkpoint))?;
        let actions = &checkpoint.action_space;
        let wide_bounds = match actions {
            Space::Box { low, high, .. } if WIDE.contains(&low.dtype()) => {
                Some((low.to_f64()?, high.to_f64()?))
            }
            _ => None,
        };
        let parts = checkpoint.observation_space.parts().into_iter();
        let parts = parts.map(|(key, space)| Part {
            key: key.map(str::to_owned),
            shape: space.shape().unwrap_or_default().to_vec(),
            is_image: space.is_image(),
        });
        let parts: Vec<_> = parts.collect();
        let feed = Feed::of(checkpoint);
        let of_frame = feed
            .iter()
            .flatten()
            .flat_map(|feed| &feed.parts)
            .zip(&parts);
        let frame_parts = of_frame
            .map(|(fed, part)| Part {
                shape: fed.frame_shape.clone(),
                ..part.clone()
            })
            .collect();
        let sizes = checkpoint
            .tensors
            .iter()
            .map(|(_, tensor)| tensor.shape().iter().product::<usize>());
        Ok(Self {
            observation_len: checkpoint.observation_space.flat_len().unwrap_or(1),
            weights: sizes.sum(),
            chooses: matches!(
                actions,
                Space::Discrete { .. } | Space::MultiDiscrete { .. }
            ),
            algorithm: checkpoint.algorithm.name(),
            parts,
            frame_parts,
            frame_obstacle: feed
                .err()
                .map(|error| crate::keywords::text(error.message())),
            history_len: 1 + checkpoint.observation_space.flat_len().unwrap_or(0),
            action_shape: actions.shape().unwrap_or_default().to_vec(),
            wide_bounds,
            lstm_sizes: policy
                .memory()
                .layers
                .iter()
                .map(|[hidden, _]| hidden.len())
                .collect(),
            normalizes: checkpoint.statistics.is_some(),
            warnings: agent.warnings.iter().map(crate::keywords::text).collect(),
            archive: py.detach(|| archive_of(checkpoint)),
            policy,
        })
    }

    /// The agent as a portable archive, with the statistics that it applies.
    fn archive(&self) -> Result<&[u8]> {
        Ok(self.archive.as_deref().map_err(Clone::clone)?)
    }

    /// Returns the actions, and behind them the next `state`. That has the LSTM's states as float32, with the axes row, layer,
    /// hidden or cell, and unit. With single frames it then has each row's history as float64.
    fn act<'py>(
        &self,
        py: Python<'py>,
        observations: &[u8],
        are_doubles: bool,
        state: State,
        masks: Option<&[u8]>,
        seed: Option<u64>,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let mut given = self.given(observations, are_doubles, state, masks);
        let is_slow = self.is_worth_detaching(&given);
        let mut batch = given.batch(&self.policy);
        if let Some(seed) = seed {
            batch = batch.sampled(seed);
        }
        let actions = if is_slow {
            py.detach(|| batch.actions())
        } else {
            batch.actions()
        };
        let actions = actions.map_err(value_error)?;
        Ok(PyByteArray::new(
            py,
            &self.packed(&actions, &given.memories),
        ))
    }

    /// Returns the probabilities, the Q-values or the values. `actions` are continuous ones, for the critics.
    #[expect(clippy::too_many_arguments, reason = "those of `act`, and two more")]
    fn estimate<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        observations: &[u8],
        are_doubles: bool,
        state: State,
        masks: Option<&[u8]>,
        actions: Option<Vec<Vec<f32>>>,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let mut given = self.given(observations, are_doubles, state, masks);
        // SB3's state is the actor's alone, so a critic with an LSTM of its own knows only an episode's first step.
        for memory in &mut given.memories {
            let has_begun = memory
                .layers
                .iter()
                .flatten()
                .flatten()
                .any(|&number| number != 0.0);
            memory
                .critic_layers
                .take_if(|layers| has_begun && !layers.is_empty());
        }
        let actions: Option<Vec<_>> =
            actions.map(|rows| rows.into_iter().map(Action::Continuous).collect());
        let mut batch = given.batch(&self.policy);
        if let Some(actions) = &actions {
            batch = batch.taking(actions);
        }
        let estimate = match name.parse().map_err(value_error)? {
            ExtraOutput::Probabilities => Batch::probabilities,
            ExtraOutput::QValues => Batch::q_values,
            _ => Batch::values,
        };
        let numbers = py.detach(|| estimate(batch)).map_err(value_error)?;
        let bytes: Vec<_> = numbers
            .iter()
            .flat_map(|number| number.to_ne_bytes())
            .collect();
        Ok(PyByteArray::new(py, &bytes))
    }
}

/// The arguments of one call.
struct Given {
    singles: Vec<f32>,
    doubles: Option<Vec<f64>>,
    memories: Vec<Memory>,
    masks: Option<Vec<bool>>,
}

impl Given {
    fn batch<'a>(&'a mut self, policy: &'a Policy) -> Batch<'a> {
        let mut batch = policy.batch(&self.singles);
        if let Some(doubles) = &self.doubles {
            batch = batch.doubles(doubles);
        }
        if !self.memories.is_empty() {
            batch = batch.memories(&mut self.memories);
        }
        if let Some(masks) = &self.masks {
            batch = batch.masks(masks);
        }
        batch
    }
}

fn value_error(error: ckpt_migrate::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}

impl Actor {
    fn given(
        &self,
        observations: &[u8],
        are_doubles: bool,
        state: State,
        masks: Option<&[u8]>,
    ) -> Given {
        let doubles = are_doubles.then(|| numbers(observations, f64::from_ne_bytes));
        Given {
            singles: match &doubles {
                Some(doubles) => doubles.iter().map(|&double| double as f32).collect(),
                None => numbers(observations, f32::from_ne_bytes),
            },
            doubles,
            memories: self.memories(&state),
            masks: masks.map(|masks| masks.iter().map(|&byte| byte != 0).collect()),
        }
    }

    fn is_worth_detaching(&self, given: &Given) -> bool {
        let rows = given.singles.len() / self.observation_len;
        rows.saturating_mul(self.weights) >= WORTH_DETACHING
    }

    fn memories(&self, (state, histories): &State) -> Vec<Memory> {
        let row_len = 2 * self.lstm_sizes.iter().sum::<usize>();
        let mut memories = Vec::new();
        for row in numbers(state, f32::from_ne_bytes).chunks(row_len.max(1)) {
            let mut memory = self.policy.memory();
            for (place, &number) in memory.layers.iter_mut().flatten().flatten().zip(row) {
                *place = number;
            }
            memories.push(memory);
        }
        for (row, history) in numbers(histories, f64::from_ne_bytes)
            .chunks(self.history_len)
            .enumerate()
        {
            memories.resize_with(memories.len().max(row + 1), || self.policy.memory());
            memories[row].history = history.to_vec();
        }
        memories
    }

    fn packed(&self, actions: &[Action], memories: &[Memory]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for action in actions {
            match action {
                Action::Discrete(choices) if self.chooses => {
                    bytes.extend(
                        choices
                            .iter()
                            .flat_map(|&choice| (choice as i64).to_ne_bytes()),
                    );
                }
                Action::Discrete(switches) => {
                    bytes.extend(
                        switches
                            .iter()
                            .flat_map(|&switch| (switch as f32).to_ne_bytes()),
                    );
                }
                Action::Continuous(values) => {
                    bytes.extend(values.iter().flat_map(|value| value.to_ne_bytes()));
                }
                // numpy then refuses the short answer.
                _ => {}
            }
        }
        for memory in memories {
            let state = memory.layers.iter().flatten().flatten();
            bytes.extend(state.flat_map(|number| number.to_ne_bytes()));
        }
        bytes.extend(
            memories
                .iter()
                .flat_map(|memory| &memory.history)
                .flat_map(|number| number.to_ne_bytes()),
        );
        bytes
    }
}

fn archive_of(checkpoint: &Checkpoint) -> ckpt_migrate::Result<Vec<u8>> {
    let mut checkpoint = checkpoint.clone();
    for (_, optimizer) in checkpoint.optimizers.iter_mut() {
        optimizer
            .parameters_mut()
            .for_each(|parameter| parameter.state = Default::default());
    }
    WriteOptions::new()
        .format(Format::Portable)
        .to_bytes(&checkpoint)
}

pub fn numbers<T, const SIZE: usize>(bytes: &[u8], decode: impl Fn([u8; SIZE]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().copied().map(decode).collect()
}
