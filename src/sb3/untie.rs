//! Copies the layers that actor and critic shared before SB3 1.8 into both, since no later release shares any.

use std::collections::HashMap;

use crate::checkpoint::settings::Architecture;
use crate::{Checkpoint, Finding, Map, Optimizer, Outcome, ParameterGroup, Rule};

const MLP: &str = "mlp_extractor.";

/// The same agent without shared layers, with a note of the loss or a refusal. `None` if it has none.
pub(super) fn untied(checkpoint: &Checkpoint) -> Option<(Checkpoint, Finding)> {
    let Architecture { shared, actor, critic } = checkpoint.policy_kwargs.get("net_arch").and_then(Architecture::parse)?;
    if shared.is_empty() {
        return None;
    }
    let mut new = checkpoint.clone();
    let architecture = Architecture { shared: Vec::new(), actor: [&shared[..], &actor].concat(), critic: [&shared[..], &critic].concat() };
    new.policy_kwargs.insert("net_arch", architecture.to_value("vf"));

    let sources = sources(checkpoint, 2 * shared.len());
    new.tensors = sources.iter().filter_map(|(name, old)| Some((name, checkpoint.tensors.get(old)?.clone()))).collect();
    let finding = match moved_optimizer(checkpoint, &new, &sources) {
        Some(optimizer) => {
            new.optimizers.insert("policy.optimizer", optimizer);
            let message =
                "has shared layers, which the SB3 view copies into both branches: the outputs are the same, but SB3 trains them apart";
            Finding::new(Rule::Outdated, Outcome::Loss, "policy_kwargs.net_arch", message)
        }
        None => {
            let message = "does not show which of its state belongs to the shared layers, which the SB3 view must copy";
            Finding::refused(Rule::OptimizerMismatch, "policy.optimizer", message).with("--format", "portable")
        }
    };
    Some((new, finding))
}

/// Each new name, in `state_dict` order, with the old name of its tensor.
fn sources(checkpoint: &Checkpoint, shift: usize) -> Map<String> {
    let (names, mut sources) = (checkpoint.tensors.names(), Map::new());
    let layers = |net: &'static str| {
        names.clone().filter_map(move |name| {
            let (position, part) = name.strip_prefix(MLP)?.strip_prefix(net)?.strip_prefix('.')?.split_once('.')?;
            Some((usize::from(position.parse::<u16>().ok()?), part, name))
        })
    };
    let mut moved = Some(["policy_net", "value_net"].into_iter().flat_map(|net| {
        let own = layers(net).map(move |(position, part, name)| (position + shift, part, name));
        layers("shared_net").chain(own).map(move |(position, part, name)| (format!("{MLP}{net}.{position}.{part}"), name.to_owned()))
    }));
    for name in names.clone() {
        if ["shared_net.", "policy_net.", "value_net."].iter().any(|net| name.strip_prefix(MLP).is_some_and(|rest| rest.starts_with(net))) {
            sources.extend(moved.take().into_iter().flatten());
        } else {
            sources.insert(name, name.to_owned());
        }
    }
    sources
}

fn moved_optimizer(old: &Checkpoint, new: &Checkpoint, sources: &Map<String>) -> Option<Optimizer> {
    let [group] = &old.optimizers.get("policy.optimizer")?.groups[..] else { return None };
    let names = old.parameters_of("policy.optimizer").filter(|names| names.len() == group.parameters.len())?;
    let by_name: HashMap<_, _> = names.iter().map(|(name, _)| *name).zip(&group.parameters).collect();
    let parameters =
        new.parameters_of("policy.optimizer")?.into_iter().map(|(name, _)| Some((*by_name.get(sources.get(name)?.as_str())?).clone()));
    Some(Optimizer { groups: vec![ParameterGroup { settings: group.settings.clone(), parameters: parameters.collect::<Option<_>>()? }] })
}
