//! From a checkpoint to its manifest and safetensors.

use std::io::{Seek, Write};

use super::item::Item;
use super::manifest;
use super::manifest::Manifest;
use super::space::SpaceRecord;
use super::store::Store;
use super::wire::Table;
use super::{FORMAT, MANIFEST, POLICY, STATE, VERSION};
use crate::error::{Error, Result};
use crate::formats::zip::Packer;
use crate::model::normalization::NEEDS_STATISTICS;
use crate::model::{Checkpoint, Map, Moments, Optimizer, Statistics, Tensor, Value};

pub(crate) struct Portable {
    manifest: Vec<u8>,
    policy: Store,
    state: Store,
}

impl Portable {
    pub fn new(checkpoint: &Checkpoint) -> Result<Self> {
        let policy = Store::from(checkpoint.tensors.clone());
        let mut state = Store::default();
        let store = &mut state;
        let progress = checkpoint.progress;
        let manifest = Manifest {
            format: FORMAT.to_owned(),
            version: lowest_version(checkpoint),
            algorithm: checkpoint.algorithm.name().to_owned(),
            policy_class: (&checkpoint.policy_class).into(),
            policy_kwargs: Item::write_all(&checkpoint.policy_kwargs, "policy_kwargs", store),
            observation_space: SpaceRecord::write(
                &checkpoint.observation_space,
                "observation_space",
                store,
            ),
            action_space: SpaceRecord::write(&checkpoint.action_space, "action_space", store),
            network: checkpoint.network().ok(),
            schedules: table(&checkpoint.schedules, |_, schedule| schedule.into()),
            progress: manifest::Progress {
                num_timesteps: progress.num_timesteps,
                total_timesteps: progress.total_timesteps.into(),
                remaining: progress.remaining.into(),
                n_updates: progress.n_updates,
            },
            attributes: Item::write_all(&checkpoint.attributes, "attributes", store),
            optimizer_class: (&checkpoint.optimizer_class()).into(),
            optimizers: table(&checkpoint.optimizers, |name, optimizer| {
                groups(optimizer, &Store::place("optimizers", name), store)
            }),
            optimizer_extras: optimizer_extras(&checkpoint.optimizers, store),
            variables: tensors(&checkpoint.variables, "variables", store),
            modules: table(&checkpoint.modules, |name, module| {
                tensors(module, &Store::place("modules", name), store)
            }),
            lstm_states: checkpoint
                .lstm_states
                .as_ref()
                .map(|states| manifest::LstmStates {
                    actor: add_lstm_state(store, "actor", &states.actor),
                    critic: add_lstm_state(store, "critic", &states.critic),
                }),
            statistics: checkpoint
                .statistics
                .as_ref()
                .map(|given| statistics(given, store))
                .transpose()?,
            environment: checkpoint.environment.clone(),
            complex: [(POLICY, policy.paired()), (STATE, store.paired())]
                .into_iter()
                .filter(|(_, names)| !names.is_empty())
                .map(|(file, names)| (file.to_owned(), names))
                .collect(),
            saved_by: table(&checkpoint.saved_by, |_, text| text.clone()),
            history: checkpoint.history.clone(),
            origin: checkpoint.origin.clone(),
        };
        Ok(Self {
            manifest: serde_json::to_vec_pretty(&manifest)
                .map_err(|error| Error::invalid(error.to_string()))?,
            policy,
            state,
        })
    }

    pub fn write(&self, zip: &mut Packer<impl Write + Seek>) -> Result<()> {
        zip.add_bytes(MANIFEST, &self.manifest)?;
        [(POLICY, &self.policy), (STATE, &self.state)]
            .into_iter()
            .try_for_each(|(name, store)| zip.add(name, store.byte_len(), |out| store.write(out)))
    }
}

/// An archive that needs nothing new stays readable by older releases.
fn lowest_version(checkpoint: &Checkpoint) -> u64 {
    let has_tuned_activation = matches!(
        checkpoint.policy_kwargs.get("activation_fn"),
        Some(Value::Object(..))
    );
    let is_recovered = checkpoint.recovered_networks().next().is_some();
    if has_tuned_activation
        || is_recovered
        || checkpoint.environment.is_some()
        || checkpoint.origin.is_some()
        || checkpoint.attributes.contains(NEEDS_STATISTICS)
    {
        VERSION
    } else {
        1
    }
}

fn add_lstm_state(store: &mut Store, side: &str, [hidden, cell]: &[Tensor; 2]) -> [String; 2] {
    [
        store.add(&format!("lstm_states/{side}/hidden"), hidden),
        store.add(&format!("lstm_states/{side}/cell"), cell),
    ]
}

fn table<T, U>(map: &Map<T>, mut convert: impl FnMut(&str, &T) -> U) -> Table<U> {
    map.iter()
        .map(|(key, value)| (key.to_owned(), convert(key, value)))
        .collect()
}

fn tensors(map: &Map<Tensor>, place: &str, store: &mut Store) -> Table<String> {
    table(map, |name, tensor| {
        store.add(&Store::place(place, name), tensor)
    })
}

fn optimizer_extras(optimizers: &Map<Optimizer>, store: &mut Store) -> Table<Table<Item>> {
    let mut extras = table(optimizers, |name, optimizer| {
        Item::write_all(&optimizer.extras, &Store::place("optimizers", name), store)
    });
    extras.retain(|_, values| !values.is_empty());
    extras
}

fn groups(optimizer: &Optimizer, place: &str, store: &mut Store) -> Vec<manifest::Group> {
    let mut positions = 0..;
    let group = |group: &crate::model::ParameterGroup| manifest::Group {
        settings: Item::write_all(&group.settings, place, store),
        parameters: (group.parameters.iter().zip(&mut positions))
            .map(|(parameter, position)| manifest::Parameter {
                name: parameter.name.clone(),
                state: Item::write_all(&parameter.state, &format!("{place}/{position}"), store),
            })
            .collect(),
    };
    optimizer.groups.iter().map(group).collect()
}

fn statistics(given: &Statistics, store: &mut Store) -> Result<manifest::Statistics> {
    Ok(manifest::Statistics {
        observations: given
            .observations
            .iter()
            .map(|each| write_moments(store, "statistics/observations", each))
            .collect::<Result<_>>()?,
        returns: write_moments(store, "statistics/returns", &given.returns)?,
        observation_space: SpaceRecord::write(
            &given.observation_space,
            "statistics/observation_space",
            store,
        ),
        action_space: SpaceRecord::write(&given.action_space, "statistics/action_space", store),
        norm_obs: given.norm_obs,
        norm_reward: given.norm_reward,
        training: given.training,
        clip_obs: given.clip_obs.into(),
        clip_obs_by_element: given
            .clip_obs_by_element
            .as_ref()
            .map(|bounds| store.add("statistics/clip_obs", bounds)),
        class: given.class.as_ref().map(Into::into),
        clip_reward: given.clip_reward.into(),
        gamma: given.gamma.into(),
        epsilon: given.epsilon.into(),
        attributes: Item::write_all(&given.attributes, "statistics/attributes", store),
    })
}

fn write_moments(store: &mut Store, place: &str, moments: &Moments) -> Result<manifest::Moments> {
    let place = moments
        .key
        .as_ref()
        .map_or_else(|| place.to_owned(), |key| Store::place(place, key));
    let mut tensor = |name, values| {
        Tensor::from_f64(&moments.shape, values)
            .map(|tensor| store.add(&format!("{place}/{name}"), &tensor))
    };
    Ok(manifest::Moments {
        key: moments.key.clone(),
        mean: tensor("mean", &moments.mean)?,
        var: tensor("var", &moments.var)?,
        count: moments.count.into(),
    })
}
