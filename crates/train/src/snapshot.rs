//! The state after a finished update, copied to the host, and the checkpoint that it makes.

use crate::agent::{Agent, Counters};
use crate::episodes::Episodes;
use crate::error::{Error, Result};
use crate::vec_env::VecEnv;
use ckpt_core::lowering::blueprint::Lstm;
use ckpt_core::model::{
    Algorithm, Checkpoint, DType, LstmStates, Moments, Space, Statistics, Tensor, Value, keys,
};
use ckpt_nn::backend::Array;

/// Taking it again reuses its memory.
#[derive(Default)]
pub(super) struct Snapshot {
    /// `None` until it is first taken.
    pub counters: Option<Counters>,
    weights: Vec<f32>,
    moments: [Vec<f32>; 3],
    /// Those of each optimizer.
    steps: Vec<Vec<f64>>,
    statistics: Option<Statistics>,
    episodes: Episodes,
    observations: Vec<f32>,
    /// The same before any normalising.
    originals: Vec<f64>,
    starts: Vec<bool>,
    memory: Vec<f32>,
}

fn copy_moments(from: &Moments, to: &mut Moments) {
    to.mean.clone_from(&from.mean);
    to.var.clone_from(&from.var);
    to.count = from.count;
}

impl Snapshot {
    /// If anything that would be saved is not finite, it fails and stays as it was.
    pub fn take(&mut self, agent: &Agent, vec_env: &VecEnv, memory: &[f32]) -> Result<()> {
        let moments = (0..3).filter(|&which| {
            agent
                .optimizers
                .iter()
                .any(|optimizer| optimizer.uses_moment(which))
        });
        for array in moments.clone().map(Array::Moment).chain([Array::Weights]) {
            if !agent.backend.is_finite(array)? {
                return Err(Error::NonFinite);
            }
        }
        self.weights.resize(agent.slots.array_len(), 0.0);
        agent.backend.read(Array::Weights, 0, &mut self.weights)?;
        for which in moments {
            self.moments[which].resize(agent.trained_len, 0.0);
            agent
                .backend
                .read(Array::Moment(which), 0, &mut self.moments[which])?;
        }
        self.steps.resize(agent.optimizers.len(), Vec::new());
        for (steps, optimizer) in self.steps.iter_mut().zip(&agent.optimizers) {
            steps.clone_from(&optimizer.steps);
        }

        if let Some(normalizer) = &vec_env.normalizer {
            let live = &normalizer.statistics;
            let kept = self.statistics.get_or_insert_with(|| live.clone());
            copy_moments(&live.returns, &mut kept.returns);
            for (live, kept) in live.observations.iter().zip(&mut kept.observations) {
                copy_moments(live, kept);
            }
        }
        self.episodes.copy_from(&vec_env.episodes);
        self.observations.clone_from(&vec_env.observations);
        self.originals.clear();
        self.originals
            .extend((0..vec_env.observations.len()).map(|place| vec_env.raw.exact(place)));
        self.starts.clone_from(&vec_env.starts);
        memory.clone_into(&mut self.memory);
        self.counters = Some(agent.counters);
        Ok(())
    }

    /// `checkpoint` is the one that the run began with.
    pub fn store(&self, agent: &Agent, checkpoint: &mut Checkpoint) -> Result<()> {
        let Some(counters) = self.counters else {
            return Ok(());
        };
        for (name, slot) in agent.slots.iter() {
            let tensor = updated(
                checkpoint.tensor_named(name)?,
                &self.weights[slot.range.clone()],
            )?;
            match checkpoint.variables.get_mut(name) {
                Some(variable) => *variable = tensor,
                None => checkpoint.set_tensor(name, tensor)?,
            }
        }
        if let Some(rate) = counters.learning_rate {
            for (optimizer, steps) in agent.optimizers.iter().zip(&self.steps) {
                optimizer.store(steps, &self.moments, rate, &agent.slots, checkpoint)?;
            }
        }
        // sb3-contrib makes ARS's flat copy anew from the policy.
        if checkpoint.algorithm == Algorithm::Ars {
            checkpoint.attributes.remove("weights");
        }
        store_counters(counters, checkpoint);
        checkpoint.statistics.clone_from(&self.statistics);
        checkpoint.lstm_states = self.lstm_states(agent)?;
        self.episodes.store(&mut checkpoint.attributes);
        self.store_observations(checkpoint)
    }

    fn store_observations(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let envs = self.starts.len();
        let space = &checkpoint.observation_space;
        let attributes = &mut checkpoint.attributes;
        attributes.set(keys::N_ENVS, envs);
        let originals = arrays(space, &self.originals, envs, &[])?;
        if let Some(statistics) = &self.statistics {
            let normalized: Vec<_> = self.observations.iter().copied().map(f64::from).collect();
            let parts = if statistics.norm_obs {
                &statistics.observations[..]
            } else {
                &[]
            };
            attributes.set(keys::LAST_OBS, arrays(space, &normalized, envs, parts)?);
        } else {
            attributes.set(keys::LAST_OBS, originals.clone());
        }
        if self.statistics.is_some() || checkpoint.algorithm.has_replay_buffer() {
            attributes.set(keys::LAST_ORIGINAL_OBS, originals);
        }
        let starts = self.starts.iter().map(|&start| u8::from(start)).collect();
        attributes.set(
            keys::LAST_EPISODE_STARTS,
            Value::Array(Tensor::from_bytes(DType::Bool, &[envs], starts)?),
        );
        Ok(())
    }

    fn lstm_states(&self, agent: &Agent) -> Result<Option<LstmStates>> {
        let [of_actor, of_critic] = agent.blueprint.lstms_by_network();
        if of_actor.is_empty() {
            return Ok(None);
        }
        let of_critic = if of_critic.is_empty() {
            &of_actor
        } else {
            &of_critic
        };
        Ok(Some(LstmStates::new(
            self.stacked(&of_actor)?,
            self.stacked(of_critic)?,
        )))
    }

    /// The hidden and the cell states of these layers, each as `[layers, environments, hidden]`.
    fn stacked(&self, layers: &[Lstm]) -> Result<[Tensor; 2]> {
        let envs = self.starts.len();
        let mut states = [Vec::new(), Vec::new()];
        for layer in layers {
            let (hidden, start) = (layer.hidden(), layer.states.start);
            for row in self.memory.chunks(self.memory.len() / envs) {
                states[0].extend(&row[start..][..hidden]);
                states[1].extend(&row[start + hidden..][..hidden]);
            }
        }
        let [hidden, cell] = states.map(|values: Vec<f32>| {
            Tensor::from_f32(&[layers.len(), envs, layers[0].hidden()], &values)
        });
        Ok([hidden?, cell?])
    }
}

fn store_counters(counters: Counters, checkpoint: &mut Checkpoint) {
    if let Some(episodes) = counters.episodes {
        checkpoint.attributes.set(keys::EPISODE_NUM, episodes);
    }
    if let Some(epsilon_state) = counters.epsilon_state {
        checkpoint
            .attributes
            .set(keys::EXPLORATION_RATE, epsilon_state.exploration_rate);
        checkpoint
            .attributes
            .set(keys::N_CALLS, epsilon_state.calls);
    }
}

/// `old` with the `values` that a back end holds for it.
///
/// A tensor that is not float32 counts batches. float32 stops counting at 2^24, so only what was added is taken.
fn updated(old: &Tensor, values: &[f32]) -> Result<Tensor> {
    if old.dtype() == DType::F32 {
        return Ok(Tensor::from_f32(old.shape(), values)?);
    }
    let mut counts = old.to_f64()?;
    for (count, &now) in counts.iter_mut().zip(values) {
        *count += f64::from(now - *count as f32);
    }
    Ok(Tensor::from_f64_as(old.dtype(), old.shape(), &counts)?)
}

/// Flat observations as the array, or the dict of arrays, that a `VecEnv` gives. The `normalized`
/// parts are float32.
fn arrays(
    space: &Space,
    observations: &[f64],
    envs: usize,
    normalized: &[Moments],
) -> Result<Value> {
    let mut arrays = Vec::new();
    let mut start = 0;
    for (key, part) in space.parts() {
        let shape = [&[envs], part.shape().unwrap_or_default()].concat();
        let len = shape[1..].iter().product();
        let rows = observations.chunks(observations.len() / envs);
        let values: Vec<_> = rows.flat_map(|row| &row[start..][..len]).copied().collect();
        start += len;
        let is_normalized = normalized
            .iter()
            .any(|moments| moments.key.as_deref() == key);
        let dtype = if is_normalized {
            DType::F32
        } else {
            part.dtype()
        };
        // A VecEnv of the user's may give numbers that its space cannot hold.
        let array = Tensor::from_f64_as(dtype, &shape, &values)
            .or_else(|_| Tensor::from_f64_as(DType::F64, &shape, &values))?;
        let Some(key) = key else {
            return Ok(Value::Array(array));
        };
        arrays.push((key, Value::Array(array)));
    }
    Ok(Value::dict(arrays))
}
