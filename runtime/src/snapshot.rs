//! The state after a finished update, copied to the host, and the checkpoint that it makes.

use ckpt_migrate::{Checkpoint, DType, LstmStates, Space, Statistics, Tensor, Value};

use crate::episodes::Episodes;
use crate::ppo::Ppo;
use crate::recurrent::Memory;
use crate::weights::download;
use crate::world::World;
use crate::{Error, Result, optimizer};

pub(crate) struct Snapshot {
    weights: Vec<f32>,
    optimizer: optimizer::State,
    learning_rate: f64,
    statistics: Option<Statistics>,
    episodes: Episodes,
    /// Before any normalising.
    originals: Vec<f64>,
    normalized: Option<Vec<f32>>,
    starts: Vec<bool>,
    memory: Memory,
}

impl Snapshot {
    /// Fails if anything that would be saved is not finite.
    pub fn take(ppo: &Ppo, world: &World, memory: &Memory, learning_rate: f64) -> Result<Self> {
        let snapshot = Self {
            weights: download(&ppo.weights.flat)?,
            optimizer: ppo.optimizer.state()?,
            learning_rate,
            statistics: world
                .normalizer
                .as_ref()
                .map(|normalizer| normalizer.statistics.clone()),
            episodes: world.episodes.clone(),
            originals: world.originals(),
            normalized: world
                .normalizer
                .is_some()
                .then(|| world.observations.clone()),
            starts: world.starts.clone(),
            memory: memory.copy(),
        };
        let is_finite = snapshot.weights.iter().all(|weight| weight.is_finite())
            && snapshot.optimizer.is_finite();
        if is_finite {
            Ok(snapshot)
        } else {
            Err(Error::NonFinite)
        }
    }

    pub fn store(&self, ppo: &Ppo, checkpoint: &mut Checkpoint) -> Result<()> {
        for slot in &ppo.weights.slots {
            checkpoint.set_tensor(
                &slot.name,
                Tensor::from_f32(&slot.shape, &self.weights[slot.range.clone()])?,
            )?;
        }
        if let Some(saved) = checkpoint.optimizers.get_mut(optimizer::KEY) {
            saved
                .parameters_mut()
                .zip(&ppo.weights.slots)
                .try_for_each(|(parameter, slot)| self.optimizer.store(slot, parameter))?;
            saved
                .groups
                .iter_mut()
                .for_each(|group| drop(group.settings.insert("lr", self.learning_rate.into())));
        }
        checkpoint.statistics.clone_from(&self.statistics);
        checkpoint.lstm_states = self.lstm_states(&ppo.network.lstms)?;

        let (attributes, space, envs) = (
            &mut checkpoint.attributes,
            &checkpoint.observation_space,
            self.starts.len(),
        );
        self.episodes.store(attributes);
        attributes.insert("n_envs", envs.into());
        let originals = batch(space, &self.originals, envs, |_| false)?;
        match (&self.normalized, &self.statistics) {
            (Some(normalized), Some(statistics)) => {
                let normalized: Vec<_> = normalized.iter().copied().map(f64::from).collect();
                let is_normalized = |key: Option<&str>| {
                    statistics.norm_obs
                        && statistics
                            .observations
                            .iter()
                            .any(|moments| moments.key.as_deref() == key)
                };
                attributes.insert("_last_obs", batch(space, &normalized, envs, is_normalized)?);
                attributes.insert("_last_original_obs", originals);
            }
            _ => drop(attributes.insert("_last_obs", originals)),
        }
        let starts = self.starts.iter().map(|&start| start.into()).collect();
        attributes.insert(
            "_last_episode_starts",
            Value::Array(Tensor::from_bytes(DType::Bool, &[envs], starts)?),
        );
        Ok(())
    }

    fn lstm_states(&self, layers: &[(String, usize)]) -> Result<Option<LstmStates>> {
        let stacked = |owner: &str| -> Result<Option<[Tensor; 2]>> {
            let own: Vec<_> = layers
                .iter()
                .zip(&self.memory.0)
                .filter(|((name, _), _)| name.starts_with(owner))
                .collect();
            let Some(((_, hidden), _)) = own.first() else {
                return Ok(None);
            };
            let state = |which: usize| -> Result<Tensor> {
                let values = own
                    .iter()
                    .map(|(_, states)| download(&states[which]))
                    .collect::<Result<Vec<_>>>()?;
                Ok(Tensor::from_f32(
                    &[own.len(), self.starts.len(), *hidden],
                    &values.concat(),
                )?)
            };
            Ok(Some([state(0)?, state(1)?]))
        };
        let (actor, critic) = (stacked("lstm_actor")?, stacked("lstm_critic")?);
        Ok(actor.map(|actor| LstmStates::new(actor.clone(), critic.unwrap_or(actor))))
    }
}

/// Flat observations as the array, or the dict of arrays, that a `VecEnv` gives.
fn batch(
    space: &Space,
    observations: &[f64],
    envs: usize,
    is_normalized: impl Fn(Option<&str>) -> bool,
) -> Result<Value> {
    let (mut arrays, mut start) = (Vec::new(), 0);
    for (key, part) in space.parts() {
        let shape = [&[envs], part.shape().unwrap_or_default()].concat();
        let len = shape[1..].iter().product();
        let values: Vec<_> = observations
            .chunks(observations.len() / envs)
            .flat_map(|row| &row[start..][..len])
            .copied()
            .collect();
        start += len;
        let dtype = match part {
            _ if is_normalized(key) => DType::F32,
            Space::Box { low: like, .. } | Space::MultiDiscrete { counts: like, .. } => {
                like.dtype()
            }
            Space::Discrete { dtype, .. } => *dtype,
            _ => DType::I8,
        };
        // A VecEnv of the user's may give numbers that its space cannot hold.
        let array = Tensor::from_f64_as(dtype, &shape, &values)
            .or_else(|_| Tensor::from_f64_as(DType::F64, &shape, &values))?;
        let array = Value::Array(array);
        let Some(key) = key else { return Ok(array) };
        arrays.push((key, array));
    }
    Ok(Value::dict(arrays))
}
