//! Turns what older SB3 releases saved into what they would save today.

use crate::checkpoint::settings::Architecture;
use crate::names::{Family, Known, RecordKind};
use crate::reading::Reading;
use crate::{Algorithm, Checkpoint, DType, Finding, Map, Optimizer, Outcome, Release, Rule, Tensor, Value};

fn lost(key: &str, message: &str) -> Finding {
    Finding::new(Rule::Outdated, Outcome::Loss, key, message).failing_before(Release::NONE)
}

/// A change that current SB3 would not have needed in order to load the file.
fn tidied(key: &str, message: &str) -> Finding {
    Finding::mended(Rule::Outdated, key, message)
}

/// Changes a dict inside `data` that has string keys.
fn edit_dict(data: &mut Map<Value>, key: &str, edit: impl FnOnce(&mut Map<Value>)) {
    let entries = data.get(key).map_or(Some(Map::new()), |value| if value.is_none() { Some(Map::new()) } else { value.clone().into_map() });
    if let Some(mut entries) = entries {
        edit(&mut entries);
        if data.contains(key) || !entries.is_empty() {
            data.insert(key, entries.into());
        }
    }
}

/// The upgrades that need nothing but `data`.
pub(super) fn data(data: &mut Map<Value>, algorithm: Algorithm, reading: &mut Reading) {
    let mut found = Vec::new();
    edit_dict(data, "policy_kwargs", |kwargs| {
        for key in ["device", "sde_net_arch", "net_arch"] {
            if kwargs.get(key).is_some_and(|value| key == "device" || value.is_none()) {
                kwargs.remove(key);
                let finding = if key == "sde_net_arch" { Finding::outdated } else { tidied };
                found.push(finding(&format!("policy_kwargs.{key}"), "says nothing that SB3 needs, and is left out"));
            }
        }
    });
    found.extend(data.remove("device").map(|_| tidied("device", "is for the machine that loads to choose, and is left out")));
    if data.get("_custom_logger") == Some(&Value::Bool(true)) && !data.contains("_logger") {
        data.remove("_custom_logger");
        found.push(Finding::outdated("_custom_logger", "promises a logger that is not in the file, and is left out"));
    }
    if let Some(dones) = data.remove("_last_dones").filter(|_| !data.contains("_last_episode_starts")) {
        data.insert("_last_episode_starts", dones);
        found.push(tidied("_last_dones", "is now called _last_episode_starts"));
    }
    let is_absolute = |path: &str| path.starts_with(['/', '\\', '~']) || path.get(1..2) == Some(":");
    if data.get("tensorboard_log").and_then(Value::as_str).is_some_and(is_absolute) {
        data.insert("tensorboard_log", Value::None);
        found.push(Finding::new(
            Rule::HomePath,
            Outcome::Loss,
            "tensorboard_log",
            "is a folder of the machine that saved it, and becomes None",
        ));
    }
    if !algorithm.family().is_on_policy() && algorithm != Algorithm::Ars {
        replay(data, &mut found);
    }
    if let Some(noise) = data.get_mut("action_noise") {
        give_dtype(noise);
    }
    found.into_iter().for_each(|finding| reading.report(finding));
}

fn replay(data: &mut Map<Value>, found: &mut Vec<Finding>) {
    if data.remove("model_class").is_some() {
        for key in ["n_sampled_goal", "goal_selection_strategy", "online_sampling", "max_episode_length"] {
            data.remove(key);
        }
        let message = "is the HER wrapper of SB3 before 1.1. The model becomes the algorithm that it wrapped, \
                       which sees `observation` and `desired_goal` joined and trains on without hindsight";
        found.push(lost("model_class", message));
    }
    if let Some(episodes) = data.remove("n_episodes_rollout") {
        let frequency = match (episodes.as_usize().filter(|&count| count > 0), data.get("train_freq").and_then(Value::as_usize)) {
            (Some(count), _) => Some((count, "episode")),
            (None, steps) => steps.map(|count| (count, "step")),
        };
        data.extend(frequency.map(|(count, unit)| ("train_freq", Value::Tuple(vec![count.into(), unit.into()]))));
        found.push(Finding::outdated("n_episodes_rollout", "is now part of train_freq"));
    }
    let saves_memory = data.get("optimize_memory_usage").and_then(Value::as_bool) == Some(true);
    edit_dict(data, "replay_buffer_kwargs", |kwargs| {
        for key in ["online_sampling", "max_episode_length"] {
            found.extend(
                kwargs.remove(key).map(|_| lost(&format!("replay_buffer_kwargs.{key}"), "is no longer a setting of HER, and is left out")),
            );
        }
        if saves_memory && !kwargs.contains("handle_timeout_termination") {
            kwargs.insert("handle_timeout_termination", false.into());
            found.push(Finding::outdated("optimize_memory_usage", "now needs handle_timeout_termination=False, which is added"));
        }
    });
}

/// SB3 2 casts noise to its `_dtype`, which older objects lack.
fn give_dtype(noise: &mut Value) {
    match noise {
        Value::List(noises) => noises.iter_mut().for_each(give_dtype),
        Value::Object(class, fields) if class.known() == Some(Known::Record(RecordKind::Noise)) => {
            if fields.contains("_mu") && !fields.contains("_dtype") {
                fields.insert("_dtype", Value::DType(DType::F32));
            }
            for inner in ["_base_noise", "_noises"] {
                fields.get_mut(inner).into_iter().for_each(give_dtype);
            }
        }
        _ => {}
    }
}

/// The upgrades that need the tensors.
pub(super) fn model(checkpoint: &mut Checkpoint) -> Vec<Finding> {
    let mut found = Vec::new();
    let mut rename = |why: &str, new_name: &dyn Fn(&str) -> String| {
        if checkpoint.tensors.names().any(|name| new_name(name) != name) {
            let renamed: Map<_> = checkpoint.tensors.iter().map(|(name, tensor)| (new_name(name), tensor.clone())).collect();
            if renamed.len() == checkpoint.tensors.len() {
                checkpoint.tensors = renamed;
                found.push(Finding::outdated("policy.pth", why));
            }
        }
    };
    rename("has the `_orig_mod.` of torch.compile in its names", &|name| name.replace("_orig_mod.", ""));
    if checkpoint.algorithm == Algorithm::Ars {
        let numbered =
            |name: &str| name.strip_prefix("action_net.").filter(|rest| !rest.contains('.')).map(|rest| format!("action_net.0.{rest}"));
        rename("names its linear layer as before sb3-contrib 1.7", &|name| numbered(name).unwrap_or_else(|| name.to_owned()));
    }
    match checkpoint.algorithm.family() {
        family if family.is_on_policy() => found.extend(add_aliases(checkpoint).into_iter().chain(shared_layers(checkpoint))),
        Family::Dqn | Family::QrDqn => {
            found.extend(drop_top_extractor(checkpoint));
            if let Some(mut optimizer) = checkpoint.optimizers.get("policy.optimizer").cloned() {
                unpad(&mut optimizer, checkpoint.parameters_of("policy.optimizer").map_or(0, |parameters| parameters.len()));
                checkpoint.optimizers.insert("policy.optimizer", optimizer);
            }
        }
        Family::Ars | Family::ArsLinear => {}
        _ => found.extend(drop_top_extractor(checkpoint).into_iter().chain(image_defaults(checkpoint))),
    }
    found
}

fn under<'a>(tensors: &'a Map<Tensor>, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Tensor)> {
    tensors.iter().filter_map(move |(name, tensor)| Some((name.strip_prefix(prefix)?, tensor)))
}

/// The output widths of the linear layers in a `Sequential`.
fn widths(tensors: &Map<Tensor>, prefix: &str) -> Vec<usize> {
    under(tensors, prefix)
        .filter_map(|(name, tensor)| if let (true, &[rows, _]) = (name.ends_with(".weight"), tensor.shape()) { Some(rows) } else { None })
        .collect()
}

fn add_aliases(checkpoint: &mut Checkpoint) -> Option<Finding> {
    let extractor: Vec<_> =
        under(&checkpoint.tensors, "features_extractor.").map(|(name, tensor)| (name.to_owned(), tensor.clone())).collect();
    if extractor.is_empty() || under(&checkpoint.tensors, "pi_features_extractor.").next().is_some() {
        return None;
    }
    for side in ["pi", "vf"] {
        checkpoint.tensors.extend(extractor.iter().map(|(name, tensor)| (format!("{side}_features_extractor.{name}"), tensor.clone())));
    }
    Some(tidied("policy.pth", "lacks the pi_ and vf_ names of its features extractor, as before SB3 1.7"))
}

/// Before SB3 1.8 the widths at the front of `net_arch` were shared, with or without a dict behind them.
fn shared_layers(checkpoint: &mut Checkpoint) -> Option<Finding> {
    let given = checkpoint.policy_kwargs.get("net_arch")?;
    let mut architecture = Architecture::parse(given)?;
    let has_dict = given.as_items()?.last().is_some_and(|last| matches!(last, Value::Dict(_)));
    let is_shared = under(&checkpoint.tensors, "mlp_extractor.shared_net.").next().is_some();
    match (has_dict, is_shared) {
        (false, false) => return None,
        (false, true) => architecture = Architecture { shared: architecture.actor, ..Architecture::default() },
        (true, _) => {}
    }
    checkpoint.policy_kwargs.insert("net_arch", architecture.to_value("vf"));
    Some(if is_shared {
        Finding::outdated("policy_kwargs.net_arch", "has layers that actor and critic share, as before SB3 1.8")
    } else {
        tidied("policy_kwargs.net_arch", "is a list around a dict, as before SB3 1.8")
    })
}

/// Before SB3 1.0 an off-policy policy also held its extractor itself.
fn drop_top_extractor(checkpoint: &mut Checkpoint) -> Option<Finding> {
    let tensors = &checkpoint.tensors;
    let is_copy =
        |name: &str, tensor| ["actor", "q_net", "quantile_net"].iter().any(|owner| tensors.get(&format!("{owner}.{name}")) == Some(tensor));
    let kept: Map<_> = tensors
        .iter()
        .filter(|(name, tensor)| !(name.starts_with("features_extractor.") && is_copy(name, *tensor)))
        .map(|(name, tensor)| (name, tensor.clone()))
        .collect();
    (kept.len() < tensors.len() && !checkpoint.policy_class.is_users()).then(|| {
        checkpoint.tensors = kept;
        Finding::outdated("policy.pth", "has a second name for its features extractor, as before SB3 1.0")
    })
}

/// Before SB3 2.4 the optimizer also listed the target network, which never has state.
pub(super) fn unpad(optimizer: &mut Optimizer, online: usize) {
    if let [group] = &mut optimizer.groups[..] {
        let half = group.parameters.len() / 2;
        if group.parameters.len() == 2 * half
            && 2 * half > online
            && group.parameters[half..].iter().all(|parameter| parameter.state.is_empty())
        {
            group.parameters.truncate(half);
        } else if online > 0 && group.parameters.iter().skip(online).all(|parameter| parameter.state.is_empty()) {
            group.parameters.truncate(online);
        }
    }
}

/// The defaults of SAC, TD3 and TQC for a features extractor with weights have changed, so the tensors decide.
fn image_defaults(checkpoint: &mut Checkpoint) -> Option<Finding> {
    let (tensors, family) = (&checkpoint.tensors, checkpoint.algorithm.family());
    let extractor: Vec<_> = under(tensors, "actor.features_extractor.").collect();
    if extractor.is_empty() || checkpoint.policy_class.is_users() || family == Family::CrossQ {
        return None;
    }
    let is_copy = extractor.iter().all(|(name, tensor)| tensors.get(&format!("critic.features_extractor.{name}")) == Some(tensor));
    // SAC leaves a shared extractor out of the critic's optimizer, which tells it from an equal, frozen one.
    let own = under(tensors, "critic.").filter(|(name, _)| !name.starts_with("features_extractor.")).count();
    let is_left_out = checkpoint.optimizers.get("critic.optimizer").is_none_or(|optimizer| optimizer.parameters().count() == own);
    let is_shared = is_copy && (family == Family::Td3 || is_left_out);

    let hidden = |prefix| widths(tensors, prefix).split_last().map_or_else(Vec::new, |(_, hidden)| hidden.to_vec());
    let actor = if family == Family::Td3 { hidden("actor.mu.") } else { widths(tensors, "actor.latent_pi.") };
    let architecture = Architecture { shared: Vec::new(), actor, critic: hidden("critic.qf0.") };
    let is_default = architecture.actor == architecture.critic && matches!(architecture.actor[..], [256, 256] | [400, 300]);

    let (kwargs, mut is_changed) = (&mut checkpoint.policy_kwargs, false);
    for (key, value, differs) in
        [("share_features_extractor", is_shared.into(), is_shared), ("net_arch", architecture.to_value("qf"), !is_default)]
    {
        if !kwargs.contains(key) {
            kwargs.insert(key, value);
            is_changed |= differs;
        }
    }
    is_changed.then(|| {
        Finding::outdated(
            "policy_kwargs",
            "relies on the defaults of SB3 1 for net_arch and share_features_extractor, which are now written out",
        )
    })
}
