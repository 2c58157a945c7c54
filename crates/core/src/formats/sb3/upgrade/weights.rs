//! The upgrades that need the tensors.

use super::{required, tidied};
use crate::Remedy;
use crate::lint::{Finding, Rule};
use crate::lowering::network::Layer;
use crate::lowering::policy_kwargs::Architecture;
use crate::model::{Algorithm, Checkpoint, Family, Map, Optimizer, Tensor, Value, keys};

const COMPILED: &str = "_orig_mod.";

pub fn model(checkpoint: &mut Checkpoint) -> Vec<Finding> {
    let mut found = uncompile(checkpoint);
    match checkpoint.algorithm.family() {
        Family::ActorCritic | Family::Maskable | Family::Recurrent => {
            found.extend(add_aliases(checkpoint));
            found.extend(shared_layers(checkpoint));
        }
        Family::Dqn | Family::QrDqn => {
            found.extend(drop_top_extractor(checkpoint));
            let online = checkpoint
                .parameters_of("policy.optimizer")
                .map_or(0, |parameters| parameters.len());
            if let Some(optimizer) = checkpoint.optimizers.get_mut("policy.optimizer") {
                unpad(optimizer, online);
            }
        }
        Family::Ars | Family::ArsLinear => found.extend(number_linear_layer(checkpoint)),
        Family::Sac | Family::Tqc | Family::Td3 => found.extend(drop_top_extractor(checkpoint)),
        Family::CrossQ => {}
    }
    found.extend(old_defaults(checkpoint));
    found.extend(super::turn_off_gpu_options(checkpoint));
    found
}

/// Whether any name changed. None does if two would become the same.
fn rename(checkpoint: &mut Checkpoint, new_name: impl Fn(&str) -> String) -> bool {
    let renamed: Map<_> = checkpoint
        .tensors
        .iter()
        .map(|(name, tensor)| (new_name(name), tensor.clone()))
        .collect();
    if renamed.len() != checkpoint.tensors.len() || renamed.names().eq(checkpoint.tensors.names()) {
        return false;
    }
    checkpoint.tensors = renamed;
    true
}

/// A script can wrap any module that SB3 built in `torch.compile`, and `load` builds it without the
/// wrapper. Inside a user's class the wrapper may be the class's own doing, and is then needed.
fn uncompile(checkpoint: &mut Checkpoint) -> Vec<Finding> {
    let mut found = Vec::new();
    if !checkpoint
        .tensors
        .names()
        .any(|name| name.contains(COMPILED))
    {
        return found;
    }
    let has_users_extractor = is_users_class(checkpoint, keys::FEATURES_EXTRACTOR_CLASS.name);
    let has_users_activation = is_users_class(checkpoint, keys::ACTIVATION_FN.name);
    let has_users_policy = checkpoint.policy_class.is_users();
    let is_built_by_sb3 = |module: &str| match module.split_once("features_extractor.") {
        _ if has_users_policy => module.is_empty(),
        Some((_, inner)) => inner.is_empty() || !has_users_extractor,
        // An activation has a number as its name.
        None => {
            !has_users_activation
                || !module
                    .split('.')
                    .rev()
                    .skip(2)
                    .any(|part| part.parse::<u32>().is_ok())
        }
    };
    let unwrapped = |name: &str| {
        let mut parts = name.split(COMPILED);
        let mut plain = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            if !is_built_by_sb3(&plain) {
                plain.push_str(COMPILED);
            }
            plain.push_str(part);
        }
        plain
    };
    if rename(checkpoint, unwrapped) {
        found.push(Finding::outdated(
            "policy.pth",
            "has the `_orig_mod.` of torch.compile in its names",
        ));
    }
    if (has_users_policy || has_users_extractor || has_users_activation)
        && checkpoint
            .tensors
            .names()
            .any(|name| name.contains(COMPILED))
    {
        let message = "keeps the `_orig_mod.` of torch.compile inside your class. Those weights \
                       load only if the class itself compiles that part; if not, SB3 may leave \
                       them random";
        found.push(Finding::kept(Rule::UncheckedClass, "policy.pth", message));
    }
    found
}

fn is_users_class(checkpoint: &Checkpoint, key: &str) -> bool {
    checkpoint
        .policy_kwargs
        .get(key)
        .and_then(Value::as_class)
        .is_some_and(|class| class.is_users())
}

fn number_linear_layer(checkpoint: &mut Checkpoint) -> Option<Finding> {
    let numbered = |name: &str| match name.strip_prefix("action_net.") {
        Some(part) if !part.contains('.') => format!("action_net.0.{part}"),
        _ => name.to_owned(),
    };
    if checkpoint.policy_class.is_users() || !rename(checkpoint, numbered) {
        return None;
    }
    Some(Finding::outdated(
        "policy.pth",
        "names its linear layer as before sb3-contrib 1.7",
    ))
}

fn under<'a>(
    tensors: &'a Map<Tensor>,
    prefix: &'a str,
) -> impl Iterator<Item = (&'a str, &'a Tensor)> {
    tensors
        .iter()
        .filter_map(move |(name, tensor)| Some((name.strip_prefix(prefix)?, tensor)))
}

fn has_under(checkpoint: &Checkpoint, prefix: &str) -> bool {
    under(&checkpoint.tensors, prefix).next().is_some()
}

fn add_aliases(checkpoint: &mut Checkpoint) -> Option<Finding> {
    let has_evidence = !checkpoint.policy_class.is_users() || checkpoint.saver().is_before(1, 7);
    if !has_evidence
        || !has_under(checkpoint, "features_extractor.")
        || has_under(checkpoint, "pi_features_extractor.")
    {
        return None;
    }
    let extractor: Map<_> = under(&checkpoint.tensors, "features_extractor.")
        .map(|(name, tensor)| (name, tensor.clone()))
        .collect();
    for side in ["pi", "vf"] {
        checkpoint.tensors.extend(
            extractor.iter().map(|(name, tensor)| {
                (format!("{side}_features_extractor.{name}"), tensor.clone())
            }),
        );
    }
    Some(tidied(
        "policy.pth",
        "lacks the pi_ and vf_ names of its features extractor, as before SB3 1.7",
    ))
}

/// Before SB3 1.8 the widths at the front of `net_arch` were shared, with or without a dict behind
/// them.
fn shared_layers(checkpoint: &mut Checkpoint) -> Option<Finding> {
    const KEY: &str = "policy_kwargs.net_arch";
    let given = checkpoint.policy_kwargs.get(keys::NET_ARCH.name);
    if let Some(Value::List(items)) = given
        && let Some(dict @ Value::Dict(_)) = items.first()
    {
        checkpoint
            .policy_kwargs
            .insert(keys::NET_ARCH.name, dict.clone());
        return Some(tidied(
            KEY,
            "is a list around a dict, as before SB3 1.8, and becomes the dict, as in SB3's `load`",
        ));
    }
    if !has_under(checkpoint, "mlp_extractor.shared_net.") {
        return None;
    }
    let message = "has layers that actor and critic share, as before SB3 1.8";
    if checkpoint.policy_class.is_users() {
        return if checkpoint.saver().is_before(1, 8) {
            Some(Finding::outdated("policy.pth", message))
        } else {
            None
        };
    }
    let mut architecture = Architecture::parse(given?, Family::ActorCritic)?;
    if architecture.shared.is_empty() {
        architecture = Architecture {
            shared: architecture.actor,
            ..Architecture::default()
        };
    }
    checkpoint
        .policy_kwargs
        .insert(keys::NET_ARCH.name, architecture.to_value("vf"));
    Some(Finding::outdated(KEY, message))
}

/// Before SB3 1.0 an off-policy policy also held its extractor itself.
fn drop_top_extractor(checkpoint: &mut Checkpoint) -> Option<Finding> {
    if checkpoint.policy_class.is_users() {
        return None;
    }
    let tensors = &checkpoint.tensors;
    let is_copy = |name: &str, tensor| {
        let mut owners = ["actor", "q_net", "quantile_net"].iter();
        name.starts_with("features_extractor.")
            && owners.any(|owner| tensors.get(&format!("{owner}.{name}")) == Some(tensor))
    };
    let kept: Map<_> = tensors
        .iter()
        .filter(|(name, tensor)| !is_copy(name, tensor))
        .map(|(name, tensor)| (name, tensor.clone()))
        .collect();
    if kept.len() == tensors.len() {
        return None;
    }
    checkpoint.tensors = kept;
    Some(Finding::outdated(
        "policy.pth",
        "has a second name for its features extractor, as before SB3 1.0",
    ))
}

/// Before SB3 2.4 the optimizer also listed the target network, which never has state.
pub(in crate::formats::sb3) fn unpad(optimizer: &mut Optimizer, online: usize) {
    let [group] = &mut optimizer.groups[..] else {
        return;
    };
    let count = group.parameters.len();
    let is_empty_from = |start| {
        group
            .parameters
            .iter()
            .skip(start)
            .all(|parameter| parameter.state.is_empty())
    };
    if count % 2 == 0 && count > online && is_empty_from(count / 2) {
        group.parameters.truncate(count / 2);
    } else if online > 0 && is_empty_from(online) {
        group.parameters.truncate(online);
    }
}

/// Up to SB3 1.5 some policies had no hidden layers behind a features extractor, and SAC, TD3 and
/// TQC shared theirs. Files do not hold defaults, so those are written out, and only where today's
/// would build another model.
fn old_defaults(checkpoint: &mut Checkpoint) -> Vec<Finding> {
    let mut found = Vec::new();
    if checkpoint.policy_class.is_users()
        || matches!(checkpoint.algorithm, Algorithm::Ars | Algorithm::CrossQ)
    {
        return found;
    }
    let lacks_layers = lacks_default_layers(checkpoint);
    if lacks_layers {
        checkpoint
            .policy_kwargs
            .insert(keys::NET_ARCH.name, Value::List(Vec::new()));
        found.push(required(
            "policy_kwargs",
            "gets net_arch=[], which was the default of the SB3 that saved it",
        ));
    }
    if checkpoint
        .policy_kwargs
        .contains(keys::SHARE_FEATURES_EXTRACTOR.name)
        || !has_equal_extractors(checkpoint)
    {
        return found;
    }
    let saver = checkpoint.saver();
    let is_shared = if checkpoint.algorithm.family() == Family::Td3 {
        lacks_layers || saver.is_before(1, 6)
    } else {
        is_extractor_left_out_of_critic(checkpoint)
    };
    if is_shared {
        checkpoint
            .policy_kwargs
            .insert(keys::SHARE_FEATURES_EXTRACTOR.name, true.into());
        found.push(required(
            "policy_kwargs",
            "gets share_features_extractor=True, which was the default of the SB3 that saved it",
        ));
    } else if checkpoint.algorithm.family() == Family::Td3 && !saver.is_known() {
        let message = "has equal features extractors in actor and critic. They stay apart; SB3 \
                       before 1.6 shared them, and the file does not say which release saved it";
        found.push(
            Finding::kept(Rule::Outdated, "policy.pth", message).with(Remedy::set(
                "policy_kwargs.share_features_extractor",
                "True",
            )),
        );
    }
    found
}

/// Whether the tensors fit an empty `net_arch` where the file gives none, and today's default has
/// layers.
fn lacks_default_layers(checkpoint: &Checkpoint) -> bool {
    if checkpoint.policy_kwargs.contains(keys::NET_ARCH.name) {
        return false;
    }
    let Ok(blueprint) = checkpoint.blueprint() else {
        return false;
    };
    let is_flat = blueprint.layers().all(|layer| {
        !matches!(
            layer,
            Layer::Conv2d { .. } | Layer::Foreign { .. } | Layer::Recovered { .. }
        )
    });
    if is_flat || checkpoint.checked_blueprint().is_ok() {
        return false;
    }
    let mut old = checkpoint.clone();
    old.policy_kwargs
        .insert(keys::NET_ARCH.name, Value::List(Vec::new()));
    old.checked_blueprint().is_ok()
}

fn has_equal_extractors(checkpoint: &Checkpoint) -> bool {
    let tensors = &checkpoint.tensors;
    let is_in_critic =
        |(name, tensor)| tensors.get(&format!("critic.features_extractor.{name}")) == Some(tensor);
    has_under(checkpoint, "actor.features_extractor.")
        && under(tensors, "actor.features_extractor.").all(is_in_critic)
}

/// SAC leaves a shared extractor out of the critic's optimizer, which tells it from an equal,
/// frozen one.
fn is_extractor_left_out_of_critic(checkpoint: &Checkpoint) -> bool {
    match (
        holds_extractor(checkpoint, "actor."),
        holds_extractor(checkpoint, "critic."),
    ) {
        (Some(true), Some(is_in_critic)) => !is_in_critic,
        // The extractor has only buffers, or an optimizer is gone.
        _ => checkpoint.saver().is_before(1, 6),
    }
}

fn holds_extractor(checkpoint: &Checkpoint, owner: &str) -> Option<bool> {
    let optimizer = checkpoint.optimizers.get(&format!("{owner}optimizer"))?;
    let own = under(&checkpoint.tensors, owner)
        .filter(|(name, _)| !name.starts_with("features_extractor."))
        .count();
    Some(optimizer.parameters().count() > own)
}
