//! Copies the layers that actor and critic shared before SB3 1.8 into both, since no later release
//! shares any.

use std::collections::HashMap;

use super::layout::Layout;
use crate::Remedy;
use crate::lint::{Finding, Rule};
use crate::lowering::policy_kwargs::Architecture;
use crate::model::{Checkpoint, Family, Map, Optimizer, ParameterGroup, Value, keys};

const MLP: &str = "mlp_extractor.";

/// The same agent without shared layers, with a note of the loss or a refusal. `None` if it has
/// none.
pub(super) fn untied(checkpoint: &Checkpoint, layout: Layout) -> Option<(Checkpoint, Finding)> {
    let given = checkpoint.policy_kwargs.get(keys::NET_ARCH.name);
    let architecture = given
        .and_then(|widths| Architecture::parse(widths, Family::ActorCritic))
        .filter(|found| !found.shared.is_empty());
    // A user's class may set `net_arch` itself, or have a `shared_net` of its own, so there the
    // release and the tensors decide.
    let is_users = checkpoint.policy_class.is_users() && layout == Layout::Current;
    let depth = if is_users {
        saved_depth(checkpoint)
    } else {
        architecture.as_ref()?.shared.len()
    };
    if depth == 0 {
        return None;
    }
    let mut new = checkpoint.clone();
    if let Some(Architecture {
        shared,
        actor,
        critic,
    }) = architecture
    {
        let mut branches = Map::new();
        if is_users
            && let Some(own) = given
                .and_then(Value::as_items)
                .and_then(|items| items.get(shared.len())?.clone().into_map())
        {
            branches = own;
        }
        branches.insert("pi", Value::sizes(&[&shared[..], &actor].concat()));
        branches.insert("vf", Value::sizes(&[&shared[..], &critic].concat()));
        new.policy_kwargs
            .insert(keys::NET_ARCH.name, branches.into());
    }

    let sources = sources(checkpoint, 2 * depth);
    new.tensors = sources
        .iter()
        .filter_map(|(name, old)| Some((name, checkpoint.tensors.get(old)?.clone())))
        .collect();
    let finding = match moved_optimizer(checkpoint, &new, &sources) {
        Some(optimizer) => {
            new.optimizers.insert("policy.optimizer", optimizer);
            let message = "has shared layers, which the SB3 part copies into both branches: the \
                           outputs are the same, but SB3 trains them apart";
            let finding = Finding::changed(Rule::Outdated, "policy_kwargs.net_arch", message);
            if is_users {
                finding.with_caveat(
                    "your class must leave `mlp_extractor` to SB3, and give it no shared widths",
                )
            } else {
                finding
            }
        }
        None => {
            let message = "does not show which of its state belongs to the shared layers, which \
                           the SB3 part must copy";
            Finding::refused(Rule::OptimizerMismatch, "policy.optimizer", message)
                .with(Remedy::PortableFormat)
        }
    };
    Some((new, finding))
}

/// How many linear layers an SB3 before 1.8 saved as shared.
fn saved_depth(checkpoint: &Checkpoint) -> usize {
    if !checkpoint.saver().is_before(1, 8) || !checkpoint.algorithm.family().is_on_policy() {
        return 0;
    }
    (0..)
        .take_while(|layer| {
            checkpoint
                .tensors
                .contains(&format!("{MLP}shared_net.{}.weight", 2 * layer))
        })
        .count()
}

/// Each new name, in `state_dict` order, with the old name of its tensor.
fn sources(checkpoint: &Checkpoint, shift: usize) -> Map<String> {
    let names = checkpoint.tensors.names();
    let mut sources = Map::new();
    let layers = |net: &'static str| {
        names.clone().filter_map(move |name| {
            let (position, part) = name
                .strip_prefix(MLP)?
                .strip_prefix(net)?
                .strip_prefix('.')?
                .split_once('.')?;
            Some((usize::from(position.parse::<u16>().ok()?), part, name))
        })
    };
    let mut moved = Some(["policy_net", "value_net"].into_iter().flat_map(|net| {
        let own = layers(net).map(move |(position, part, name)| (position + shift, part, name));
        layers("shared_net")
            .chain(own)
            .map(move |(position, part, name)| {
                (format!("{MLP}{net}.{position}.{part}"), name.to_owned())
            })
    }));
    for name in names.clone() {
        if ["shared_net.", "policy_net.", "value_net."]
            .iter()
            .any(|net| {
                name.strip_prefix(MLP)
                    .is_some_and(|rest| rest.starts_with(net))
            })
        {
            sources.extend(moved.take().into_iter().flatten());
        } else {
            sources.insert(name, name.to_owned());
        }
    }
    sources
}

fn moved_optimizer(old: &Checkpoint, new: &Checkpoint, sources: &Map<String>) -> Option<Optimizer> {
    let optimizer = old.optimizers.get("policy.optimizer")?;
    let [group] = &optimizer.groups[..] else {
        return None;
    };
    let names = old
        .parameters_of("policy.optimizer")
        .filter(|names| names.len() == group.parameters.len())?;
    let by_name: HashMap<_, _> = names
        .iter()
        .map(|(name, _)| *name)
        .zip(&group.parameters)
        .collect();
    let parameters = new
        .parameters_of("policy.optimizer")?
        .into_iter()
        .map(|(name, _)| Some((*by_name.get(sources.get(name)?.as_str())?).clone()));
    let group = ParameterGroup {
        settings: group.settings.clone(),
        parameters: parameters.collect::<Option<_>>()?,
    };
    Some(Optimizer {
        groups: vec![group],
        extras: optimizer.extras.clone(),
    })
}
