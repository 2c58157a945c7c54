//! Which tensors are the same tensor, and which of them each optimizer holds.

use super::{Checkpoint, Family, Optimizer, Value, keys};
use crate::recovered::TensorKind;

const EXTRACTOR: &str = "features_extractor.";
/// What torch's own layers and CrossQ's register as buffers. Files do not mark them.
const BUFFERS: [&str; 6] = [
    ".running_mean",
    ".running_var",
    ".num_batches_tracked",
    ".ra_mean",
    ".ra_var",
    ".steps",
];

impl Checkpoint {
    pub(crate) fn shares_extractor(&self) -> bool {
        let given = self
            .policy_kwargs
            .get(keys::SHARE_FEATURES_EXTRACTOR.name)
            .and_then(Value::as_bool);
        given.unwrap_or(self.algorithm.family().is_on_policy())
    }

    /// Pairs of prefixes: the tensors under the second are those under the first.
    fn alias_prefixes(&self) -> Vec<(&'static str, &'static str)> {
        let family = self.algorithm.family();
        let shares = self.shares_extractor();
        [
            (EXTRACTOR, "pi_features_extractor.", family.is_on_policy()),
            (
                EXTRACTOR,
                "vf_features_extractor.",
                family.is_on_policy() && shares,
            ),
            (
                "actor.features_extractor.",
                "critic.features_extractor.",
                !family.is_on_policy() && shares,
            ),
            (
                "actor_target.features_extractor.",
                "critic_target.features_extractor.",
                family == Family::Td3 && shares,
            ),
        ]
        .into_iter()
        .filter_map(|(original, alias, applies)| applies.then_some((original, alias)))
        .collect()
    }

    /// The tensor of which `name` is a second name.
    #[doc(hidden)]
    pub fn original_of(&self, name: &str) -> Option<String> {
        let original =
            |(original, alias)| Some(format!("{original}{}", name.strip_prefix::<&str>(alias)?));
        let shared = name
            .contains(EXTRACTOR)
            .then(|| self.alias_prefixes().into_iter().find_map(original))
            .flatten();
        let tied = self.tied_original(shared.as_deref().unwrap_or(name));
        tied.or(shared).filter(|name| self.tensors.contains(name))
    }

    /// The same for a tensor that one recovered network holds under several names.
    fn tied_original(&self, name: &str) -> Option<String> {
        let (network, position) = self.recovered_tensor(name)?;
        let tensor = &network.tensors[position];
        let first = &network.tensors[tensor.same_as?].name;
        Some(format!("{}{first}", name.strip_suffix(&tensor.name)?))
    }

    pub(crate) fn aliases_of(&self, name: &str) -> Vec<String> {
        let names = self.tensors.names();
        let aliases = names.filter(|alias| self.original_of(alias).as_deref() == Some(name));
        aliases.map(str::to_owned).collect()
    }

    fn is_buffer(&self, name: &str) -> bool {
        match self.recovered_tensor(name) {
            Some((network, position)) => network.tensors[position].kind == TensorKind::Buffer,
            None => BUFFERS.iter().any(|buffer| name.ends_with(buffer)),
        }
    }

    /// Whether the tensor is a buffer of a recovered network that training never changes, such as a mask.
    #[doc(hidden)]
    pub fn is_constant(&self, name: &str) -> bool {
        let found = self.recovered_tensor(name);
        self.is_buffer(name)
            && found.is_some_and(|(network, at)| {
                !network.is_updated(network.tensors[at].same_as.unwrap_or(at))
            })
    }

    /// Whether the tensor is learned: no buffer, and no second name or slow copy of another.
    #[doc(hidden)]
    pub fn is_weight(&self, name: &str) -> bool {
        !self.is_buffer(name) && online_name(name).is_none() && self.original_of(name).is_none()
    }

    /// The parameters of one of SB3's own optimizers, in order, with their shapes.
    pub(crate) fn parameters_of(&self, optimizer: &str) -> Option<Vec<(&str, &[usize])>> {
        let family = self.algorithm.family();
        let prefix = match (optimizer, family) {
            ("ent_coef_optimizer", _) => {
                return Some(vec![(
                    "log_ent_coef",
                    self.variables.get("log_ent_coef")?.shape(),
                )]);
            }
            ("policy.optimizer", Family::Dqn) => "q_net.",
            ("policy.optimizer", Family::QrDqn) => "quantile_net.",
            ("policy.optimizer", _) => "",
            ("actor.optimizer", _) => "actor.",
            ("critic.optimizer", _) => "critic.",
            _ => return None,
        };
        // TD3 gives a shared extractor to both of its optimizers.
        let is_held = |name: &str| {
            family == Family::Td3 && self.tied_original(name).is_none()
                || self.original_of(name).is_none()
        };
        let is_parameter =
            |name: &str| name.starts_with(prefix) && !self.is_buffer(name) && is_held(name);
        Some(
            self.tensors
                .iter()
                .filter(|(name, _)| is_parameter(name))
                .map(|(name, tensor)| (name, tensor.shape()))
                .collect(),
        )
    }

    /// Names each optimizer's parameters if their count and shapes prove which is which.
    #[doc(hidden)]
    pub fn name_parameters(&mut self) {
        for key in self
            .optimizers
            .names()
            .map(str::to_owned)
            .collect::<Vec<_>>()
        {
            let fitting = self
                .optimizers
                .get(&key)
                .zip(self.parameters_of(&key))
                .filter(|(optimizer, wanted)| misfit(optimizer, wanted).is_none());
            let mut names = fitting
                .map(|(_, wanted)| {
                    wanted
                        .iter()
                        .map(|(name, _)| (*name).to_owned())
                        .collect::<Vec<_>>()
                })
                .into_iter()
                .flatten();
            for parameter in self
                .optimizers
                .get_mut(&key)
                .into_iter()
                .flat_map(Optimizer::parameters_mut)
            {
                parameter.name = names.next();
            }
        }
    }
}

/// For a tensor of a target network, the one that it follows.
pub(crate) fn online_name(name: &str) -> Option<String> {
    let (network, rest) = name.split_once('.')?;
    Some(format!("{}.{rest}", network.strip_suffix("_target")?))
}

/// Why `optimizer` cannot be for these parameters.
pub(crate) fn misfit(optimizer: &Optimizer, wanted: &[(&str, &[usize])]) -> Option<String> {
    let count = optimizer.parameters().count();
    if count != wanted.len() {
        return Some(format!(
            "it holds {count} parameters, and the policy has {}",
            wanted.len()
        ));
    }
    optimizer
        .parameters()
        .zip(wanted)
        .find_map(|(parameter, (name, shape))| {
            let (key, tensor) = parameter.misfit(shape)?;
            Some(format!(
                "its `{key}` for `{name}` has the shape {:?}, not {shape:?}",
                tensor.shape()
            ))
        })
}
