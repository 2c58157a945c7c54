//! The upgrades that need nothing but `data`.

use super::{noise, required, tidied};
use crate::Remedy;
use crate::lint::{Finding, Reading, Rule};
use crate::model::saver::Saver;
use crate::model::{Algorithm, ClassName, Map, Release, Role, Value, keys};
use crate::text::{is_absolute, shortened};

/// Changes a dict inside `data` that has string keys.
fn edit_dict(data: &mut Map<Value>, key: &str, edit: impl FnOnce(&mut Map<Value>)) {
    let entries = match data.get(key) {
        None | Some(Value::None) => Some(Map::new()),
        Some(value) => value.clone().into_map(),
    };
    let Some(mut entries) = entries else { return };
    edit(&mut entries);
    if data.contains(key) || !entries.is_empty() {
        data.insert(key, entries.into());
    }
}

fn names_users_class(data: &Map<Value>, key: &str) -> bool {
    data.get(key)
        .and_then(Value::as_class)
        .is_some_and(ClassName::is_users)
}

pub(in crate::formats::sb3) fn data(
    data: &mut Map<Value>,
    algorithm: Algorithm,
    saver: Saver,
    reading: &mut Reading,
) {
    let mut found = Vec::new();
    policy_arguments(data, saver, &mut found);
    bookkeeping(data, saver, &mut found);
    if algorithm.has_replay_buffer() {
        her_wrapper(data, &mut found);
        train_frequency(data, &mut found);
        buffer_arguments(data, saver, &mut found);
        // SB3 saves this key and we do not, so an output of ours is not upgraded twice.
        let is_from_sb3 = data.contains(keys::schedule::EXPLORATION)
            || reading
                .refused
                .iter()
                .chain(&reading.settled)
                .any(|key| key == keys::schedule::EXPLORATION);
        if is_from_sb3 && !reading.is_edited(keys::TARGET_UPDATE_INTERVAL.name) {
            target_update_interval(data, algorithm, saver, &mut found);
        }
    }
    for finding in found {
        reading.report(finding);
    }
    repair(data, reading);
}

/// Mends what no SB3 2 should be given, which an archive of our own may hold too.
pub(crate) fn repair(data: &mut Map<Value>, reading: &mut Reading) {
    let mut found = Vec::new();
    if let Some(env) = data.get("env").filter(|env| !env.is_none()) {
        let message = format!(
            "is {}, which `load` would hand to gymnasium.make; it is left out",
            shortened(&env.to_string(), 100)
        );
        found.push(Finding::changed(Rule::EnvImport, "env", message));
        data.remove("env");
        reading.settled.push("env".to_owned());
    }
    if let Some(action_noise) = data.get_mut(keys::ACTION_NOISE.name)
        && !reading.is_edited(keys::ACTION_NOISE.name)
    {
        noise::upgrade(action_noise, &mut found);
    }
    for finding in found {
        reading.report(finding);
    }
}

fn policy_arguments(data: &mut Map<Value>, saver: Saver, found: &mut Vec<Finding>) {
    let is_users = names_users_class(data, "policy_class");
    edit_dict(data, "policy_kwargs", |arguments| {
        if arguments.remove("device").is_some() {
            found.push(tidied(
                "policy_kwargs.device",
                "is left out, as SB3's `load` does",
            ));
        }
        // From SB3 1.7 on it can only be an argument of the user's own.
        if arguments
            .get(keys::SDE_NET_ARCH.name)
            .is_some_and(Value::is_none)
            && (!is_users || saver.is_before(1, 7))
        {
            arguments.remove(keys::SDE_NET_ARCH.name);
            found.push(required(
                "policy_kwargs.sde_net_arch",
                "is None, and no argument since SB3 1.7; it is left out",
            ));
        }
        if arguments
            .get(keys::NET_ARCH.name)
            .is_some_and(Value::is_none)
            && !is_users
        {
            arguments.remove(keys::NET_ARCH.name);
            let message = "is None, on which `load` fails before SB3 2.4; it is left out, which \
                           means the same";
            found.push(
                Finding::changed(Rule::Outdated, "policy_kwargs.net_arch", message)
                    .failing_before(Release::v2(4)),
            );
        }
    });
}

fn bookkeeping(data: &mut Map<Value>, saver: Saver, found: &mut Vec<Finding>) {
    if data.remove("device").is_some() {
        found.push(Finding::changed(
            Rule::Outdated,
            "device",
            "is for the machine that loads to choose, and is left out",
        ));
    }
    if data.get("_custom_logger").and_then(Value::as_bool) == Some(true)
        && !data.contains("_logger")
    {
        data.remove("_custom_logger");
        found.push(required(
            "_custom_logger",
            "promises a logger that is not in the file, and is left out",
        ));
    }
    if saver.is_before(1, 1)
        && !data.contains(keys::LAST_EPISODE_STARTS.name)
        && let Some(dones) = data.remove("_last_dones")
    {
        data.insert(keys::LAST_EPISODE_STARTS.name, dones);
        found.push(Finding::changed(
            Rule::Outdated,
            "_last_dones",
            "gets its name of SB3 1.1 and later, _last_episode_starts",
        ));
    }
    if data
        .get(keys::TENSORBOARD_LOG.name)
        .and_then(Value::as_str)
        .is_some_and(is_absolute)
    {
        data.insert(keys::TENSORBOARD_LOG.name, Value::None);
        found.push(Finding::changed(
            Rule::HomePath,
            keys::TENSORBOARD_LOG.name,
            "is a place of the machine that saved it, and becomes None",
        ));
    }
}

fn her_wrapper(data: &mut Map<Value>, found: &mut Vec<Finding>) {
    let wraps_algorithm = data
        .get("model_class")
        .and_then(Value::as_class)
        .is_some_and(|class| class.role() == Some(Role::Algorithm));
    if !wraps_algorithm || !data.contains("online_sampling") {
        return;
    }
    for key in [
        "model_class",
        keys::N_SAMPLED_GOAL.name,
        keys::GOAL_SELECTION_STRATEGY.name,
        "online_sampling",
        "max_episode_length",
    ] {
        data.remove(key);
    }
    let message = "is the HER wrapper of SB3 before 1.1, and is left out with n_sampled_goal, \
                   goal_selection_strategy, online_sampling and max_episode_length. The model \
                   becomes the algorithm that it wrapped, which sees `observation` and \
                   `desired_goal` joined and trains on without hindsight";
    found.push(required("model_class", message));
}

/// A later release keeps `n_episodes_rollout` of a model that it loaded, but saves `train_freq`
/// with its unit.
fn train_frequency(data: &mut Map<Value>, found: &mut Vec<Finding>) {
    let (Some(&Value::Int(steps)), Some(&Value::Int(episodes))) = (
        data.get(keys::TRAIN_FREQ.name),
        data.get("n_episodes_rollout"),
    ) else {
        return;
    };
    let (count, unit) = if episodes > 0 {
        (episodes, "episode")
    } else {
        (steps, "step")
    };
    data.remove("n_episodes_rollout");
    data.insert(
        keys::TRAIN_FREQ.name,
        Value::Tuple(vec![Value::Int(count), unit.into()]),
    );
    found.push(required(
        "n_episodes_rollout",
        format!("is now part of train_freq, which becomes ({count}, '{unit}')"),
    ));
}

/// These releases divided the interval by the number of environments, and saved the quotient.
/// Later ones save it in steps, and divide when they use it.
fn target_update_interval(
    data: &mut Map<Value>,
    algorithm: Algorithm,
    saver: Saver,
    found: &mut Vec<Finding>,
) {
    let saved_quotient = match algorithm {
        Algorithm::Dqn => !saver.is_before(1, 4) && saver.is_before(2, 0),
        Algorithm::QrDqn => !saver.is_before(2, 0) && saver.is_before(2, 4),
        _ => false,
    };
    let key = keys::TARGET_UPDATE_INTERVAL.name;
    let count = |key| data.get(key).and_then(Value::as_usize);
    if saved_quotient
        && let (Some(calls), Some(envs @ 2..)) = (count(key), count(keys::N_ENVS.name))
    {
        let steps = calls.saturating_mul(envs);
        data.insert(key, steps.into());
        let message = format!(
            "is {calls} for each of {envs} environments, and becomes {steps}, since today's SB3 divides it again"
        );
        found.push(Finding::changed(Rule::Outdated, key, message));
    }
}

fn buffer_arguments(data: &mut Map<Value>, saver: Saver, found: &mut Vec<Finding>) {
    let is_users = names_users_class(data, keys::REPLAY_BUFFER_CLASS.name);
    let saves_memory = data
        .get(keys::OPTIMIZE_MEMORY_USAGE.name)
        .and_then(Value::as_bool)
        == Some(true);
    if data
        .get(keys::REPLAY_BUFFER_KWARGS.name)
        .is_some_and(Value::is_none)
    {
        found.push(required(
            keys::REPLAY_BUFFER_KWARGS.name,
            "is None, and becomes the dict that SB3 needs",
        ));
    }
    edit_dict(data, keys::REPLAY_BUFFER_KWARGS.name, |arguments| {
        for name in ["online_sampling", "max_episode_length"] {
            let key = format!("replay_buffer_kwargs.{name}");
            if !is_users && arguments.remove(name).is_some() {
                found.push(required(
                    &key,
                    "is no longer a setting of HER, and is left out",
                ));
            } else if arguments.contains(name) && saver.is_before(1, 8) {
                let message = "is no setting of HER since SB3 1.8, so it loads only if your \
                               buffer class takes it";
                found.push(Finding::kept(Rule::Outdated, &key, message).with(Remedy::drop(&key)));
            }
        }
        if saves_memory && !is_users && !arguments.contains(keys::HANDLE_TIMEOUT_TERMINATION.name) {
            arguments.insert(keys::HANDLE_TIMEOUT_TERMINATION.name, false.into());
            found.push(required(
                keys::REPLAY_BUFFER_KWARGS.name,
                "gets handle_timeout_termination=False, which optimize_memory_usage now needs",
            ));
        }
    });
}
