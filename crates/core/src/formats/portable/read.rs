//! From a manifest and its safetensors to a checkpoint. A stranger can write both, so nothing is
//! trusted.

use super::item::{Class, Item};
use super::manifest;
use super::manifest::Manifest;
use super::store;
use super::store::Loaded;
use super::wire::Table;
use super::{FORMAT, MANIFEST, POLICY, STATE, VERSION};
use crate::error::{Error, ErrorKind, Result, Within};
use crate::formats::archive::Members;
use crate::formats::json;
use crate::limits::Budget;
use crate::model::{
    Algorithm, Checkpoint, LstmStates, Map, Moments, Optimizer, ParameterGroup, ParameterState,
    Progress, Statistics, Tensor, Value, keys,
};
use crate::schedule::Schedule;
use crate::text::shortened;

pub fn read(members: &Members, budget: &Budget) -> Result<Checkpoint> {
    let member = |name| {
        members
            .get(name)
            .ok_or_else(|| Error::damaged("is missing"))
    };
    let manifest = member(MANIFEST)
        .and_then(|blob| parse(&json::text(blob, budget)?, budget))
        .within(MANIFEST)?;
    let tensors = |name| {
        member(name)
            .and_then(|blob| {
                store::read(
                    blob,
                    manifest.complex.get(name).map_or(&[], Vec::as_slice),
                    budget,
                )
            })
            .within(name)
    };
    let policy = tensors(POLICY)?;
    let state = tensors(STATE)?;
    checkpoint(manifest, policy, Loaded::new(state))
        .map_err(as_damage)
        .within(MANIFEST)
}

fn as_damage(error: Error) -> Error {
    if error.kind() == ErrorKind::Invalid {
        error.with_kind(ErrorKind::Damaged)
    } else {
        error
    }
}

fn parse(text: &[u8], budget: &Budget) -> Result<Manifest> {
    // This first pass keeps to the budget and refuses repeated keys, which serde would not.
    let tree = json::parse(text, 3, budget)?;
    match (
        tree.get("format").and_then(Value::as_str),
        tree.get("version").and_then(Value::as_usize),
    ) {
        (Some(FORMAT), Some(version)) if (1..=VERSION).contains(&(version as u64)) => drop(tree),
        (Some(FORMAT), Some(version)) if version as u64 > VERSION => {
            return Err(Error::unsupported(format!(
                "the archive has the newer format version {version}, and this release reads up \
                 to {VERSION}; upgrade ckpt-migrate"
            )));
        }
        _ => return Err(Error::foreign("this is not a manifest of ckpt-migrate")),
    }
    serde_json::from_slice(text).map_err(|error| Error::damaged(shortened(&error.to_string(), 500)))
}

fn checkpoint(manifest: Manifest, policy: Map<Tensor>, mut state: Loaded) -> Result<Checkpoint> {
    let loaded = &mut state;
    let progress = manifest.progress;
    let algorithm = Algorithm::named(&manifest.algorithm).ok_or_else(|| {
        Error::damaged(format!(
            "`{}` is not an algorithm",
            shortened(&manifest.algorithm, 50)
        ))
    })?;
    let mut checkpoint = Checkpoint {
        algorithm,
        policy_class: manifest.policy_class.read()?,
        policy_kwargs: Item::read_all(manifest.policy_kwargs, loaded).within("policy_kwargs")?,
        observation_space: manifest
            .observation_space
            .read(loaded)
            .within("observation_space")?,
        action_space: manifest.action_space.read(loaded).within("action_space")?,
        schedules: map(manifest.schedules, Schedule::try_from)?,
        progress: Progress {
            num_timesteps: progress.num_timesteps,
            total_timesteps: progress.total_timesteps.number()?,
            remaining: progress.remaining.number()?,
            n_updates: progress.n_updates,
        },
        attributes: Item::read_all(manifest.attributes, loaded)?,
        tensors: policy,
        optimizers: map(manifest.optimizers, |groups| optimizer(groups, loaded))?,
        variables: map(manifest.variables, |name| loaded.take(&name))?,
        modules: map(manifest.modules, |module| {
            map(module, |name| loaded.take(&name))
        })?,
        lstm_states: manifest
            .lstm_states
            .map(|states| lstm_states(&states, loaded))
            .transpose()?,
        statistics: manifest
            .statistics
            .map(|record| statistics(record, loaded))
            .transpose()
            .within("statistics")?,
        environment: manifest.environment,
        saved_by: manifest.saved_by.into_iter().collect(),
        history: manifest.history,
        origin: manifest.origin,
        refused: Vec::new(),
        known_normalization: None,
        lookup: Default::default(),
    };
    for (name, extras) in manifest.optimizer_extras {
        let optimizer = checkpoint
            .optimizers
            .get_mut(&name)
            .ok_or_else(|| Error::damaged("`optimizer_extras` names no optimizer"))?;
        optimizer.extras = Item::read_all(extras, loaded)?;
    }
    state.finish()?;
    checkpoint.check_structure()?;

    // Other readers rely on what is spelled out, so it must be what the rest implies.
    let stated_names = parameter_names(&checkpoint);
    checkpoint.name_parameters();
    if stated_names
        .iter()
        .zip(parameter_names(&checkpoint))
        .any(|(stated, proved)| stated.is_some() && proved.is_some() && *stated != proved)
    {
        return contradicts("optimizers");
    }
    if manifest.optimizer_class != Class::from(&checkpoint.optimizer_class()) {
        return contradicts(keys::OPTIMIZER_CLASS.name);
    }
    // Where the settings contradict the tensors too, that finding says more.
    if manifest.network != checkpoint.network().ok()
        && !checkpoint
            .findings()?
            .iter()
            .any(|finding| finding.rule == crate::lint::Rule::ShapeMismatch)
    {
        return contradicts("network");
    }
    Ok(checkpoint)
}

fn contradicts<T>(field: &str) -> Result<T> {
    Err(Error::damaged(format!(
        "`{field}` contradicts the policy's class, arguments or spaces; to change those, set them in a migration"
    )))
}

fn parameter_names(checkpoint: &Checkpoint) -> Vec<Option<String>> {
    checkpoint
        .optimizers
        .iter()
        .flat_map(|(_, optimizer)| optimizer.parameters())
        .map(|parameter| parameter.name.clone())
        .collect::<Vec<_>>()
}

fn map<T, U>(table: Table<T>, mut convert: impl FnMut(T) -> Result<U>) -> Result<Map<U>> {
    table
        .into_iter()
        .map(|(key, value)| {
            convert(value)
                .within(shortened(&key, 100))
                .map(|value| (key, value))
        })
        .collect()
}

fn optimizer(groups: Vec<manifest::Group>, loaded: &mut Loaded) -> Result<Optimizer> {
    Ok(Optimizer {
        groups: groups
            .into_iter()
            .map(|group| read_group(group, loaded))
            .collect::<Result<_>>()?,
        extras: Map::new(),
    })
}

fn read_group(group: manifest::Group, loaded: &mut Loaded) -> Result<ParameterGroup> {
    let settings = Item::read_all(group.settings, loaded)?;
    let mut parameters = Vec::new();
    for parameter in group.parameters {
        parameters.push(ParameterState {
            name: parameter.name,
            state: Item::read_all(parameter.state, loaded)?,
        });
    }
    Ok(ParameterGroup {
        settings,
        parameters,
    })
}

fn lstm_states(states: &manifest::LstmStates, loaded: &mut Loaded) -> Result<LstmStates> {
    let mut pair =
        |[hidden, cell]: &[String; 2]| Ok::<_, Error>([loaded.take(hidden)?, loaded.take(cell)?]);
    Ok(LstmStates::new(pair(&states.actor)?, pair(&states.critic)?))
}

fn statistics(record: manifest::Statistics, loaded: &mut Loaded) -> Result<Statistics> {
    Ok(Statistics {
        observations: record
            .observations
            .into_iter()
            .map(|record| read_moments(loaded, record))
            .collect::<Result<_>>()?,
        returns: read_moments(loaded, record.returns)?,
        observation_space: record.observation_space.read(loaded)?,
        action_space: record.action_space.read(loaded)?,
        norm_obs: record.norm_obs,
        norm_reward: record.norm_reward,
        training: record.training,
        clip_obs: record.clip_obs.number()?,
        clip_obs_by_element: record
            .clip_obs_by_element
            .map(|name| loaded.take(&name))
            .transpose()?,
        class: record.class.map(|class| class.read()).transpose()?,
        clip_reward: record.clip_reward.number()?,
        gamma: record.gamma.number()?,
        epsilon: record.epsilon.number()?,
        attributes: Item::read_all(record.attributes, loaded)?,
    })
}

fn read_moments(loaded: &mut Loaded, record: manifest::Moments) -> Result<Moments> {
    let mean = loaded.take(&record.mean)?;
    let var = loaded.take(&record.var)?;
    Ok(Moments {
        key: record.key,
        shape: mean.shape().to_vec(),
        mean: mean.to_f64()?,
        var: var.to_f64()?,
        count: record.count.number()?,
    })
}
