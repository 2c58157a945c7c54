//! What no file from SB3 gets wrong, and no writer could put into one.

use super::tensor::element_count;
use super::{Algorithm, Checkpoint, ClassKind, Family, RecordKind, Role, Value, keys};
use crate::error::{Error, Result};
use crate::limits::{KEY, NESTING};

/// `data` keys that have a field of their own, or that SB3 rebuilds. An attribute must not shadow
/// one.
const RESERVED: [&str; 15] = [
    "policy_class",
    "policy_kwargs",
    "observation_space",
    "action_space",
    "num_timesteps",
    "_total_timesteps",
    "_current_progress_remaining",
    "_n_updates",
    "_last_lstm_states",
    keys::schedule::LEARNING_RATE,
    "lr_schedule",
    keys::schedule::CLIP_RANGE,
    keys::schedule::CLIP_RANGE_VF,
    keys::schedule::EXPLORATION,
    "delta_std_schedule",
];

impl Checkpoint {
    /// What no file from SB3 gets wrong, and no writer could put into one.
    pub(crate) fn check_structure(&self) -> Result<()> {
        let invalid = |message: String| Err(Error::invalid(message));
        self.observation_space.check(0)?;
        self.action_space.check(0)?;
        if let Some(statistics) = &self.statistics {
            statistics.check()?;
            statistics.check_against(&self.observation_space)?;
        }
        let family = self.policy_class.role().map(|role| {
            if let Role::Policy(family, _) = role {
                Some(family)
            } else {
                None
            }
        });
        let is_related = |family: Family| {
            family == self.algorithm.family()
                || family == Family::ArsLinear && self.algorithm == Algorithm::Ars
        };
        if !self.policy_class.is_users() && !family.flatten().is_some_and(is_related) {
            return invalid(format!(
                "{} is not a policy of {}",
                self.policy_class, self.algorithm
            ));
        }
        let is_reserved = |key: &&str| RESERVED.contains(key) || self.schedules.contains(key);
        if let Some(key) = self.attributes.names().find(is_reserved) {
            return invalid(format!(
                "`{key}` has a place of its own, and cannot be an attribute"
            ));
        }
        if let Some(key) = self.schedules.names().find(|key| !is_schedule_key(key)) {
            return invalid(format!("`{key}` cannot be a schedule"));
        }
        if self
            .schedules
            .get(keys::schedule::EXPLORATION)
            .is_some_and(|given| {
                !self
                    .derived_exploration()
                    .is_some_and(|derived| derived.is_close(given, 1e-12))
            })
        {
            return invalid(
                "`exploration_schedule` must follow from exploration_initial_eps, \
                 exploration_final_eps and exploration_fraction"
                    .to_owned(),
            );
        }
        let is_taken = |name: &str| {
            matches!(name, "policy" | "pytorch_variables" | "tensors" | "state")
                || self.optimizers.contains(name) && self.modules.contains(name)
        };
        if let Some(name) = self
            .optimizers
            .names()
            .chain(self.modules.names())
            .find(|name| !is_member_name(name) || is_taken(name))
        {
            return invalid(format!("`{name}` cannot name an optimizer or a module"));
        }
        for (key, optimizer) in self.optimizers.iter() {
            let maps = optimizer
                .groups
                .iter()
                .map(|group| &group.settings)
                .chain(optimizer.parameters().map(|parameter| &parameter.state));
            let maps = maps.chain([&optimizer.extras]);
            if let Some((name, _)) = maps
                .flat_map(super::Map::iter)
                .find(|(_, value)| !is_plain(value))
            {
                return invalid(format!(
                    "`{name}` of `{key}` is neither a tensor nor plain data"
                ));
            }
        }
        self.values().try_for_each(|(key, value)| {
            KEY.check(key.len())
                .and_then(|()| check_value(value).map_err(|error| error.within(key)))
        })
    }
}

fn is_member_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "_.-".contains(character))
}

fn is_schedule_key(key: &str) -> bool {
    !RESERVED.contains(&key)
        || key.starts_with(keys::schedule::CLIP_RANGE)
        || matches!(
            key,
            keys::schedule::LEARNING_RATE | keys::schedule::EXPLORATION
        )
}

/// Whether torch's `weights_only` loads it.
fn is_plain(value: &Value) -> bool {
    let mut is_plain = true;
    value.walk(&mut |value, depth| {
        let is_scalar = value.as_f64().is_some()
            || matches!(value, Value::None | Value::Str(_) | Value::Tensor(_));
        is_plain &= NESTING.check(depth).is_ok()
            && (is_scalar || matches!(value, Value::List(_) | Value::Tuple(_) | Value::Dict(_)));
    });
    is_plain
}

/// Proves that a pickle of `value` would only ever build data.
pub(crate) fn check_value(value: &Value) -> Result<()> {
    let mut result = Ok(());
    value.walk(&mut |value, depth| {
        let problem = check_part(value, depth);
        if result.is_ok() {
            result = problem;
        }
    });
    result
}

fn check_part(value: &Value, depth: usize) -> Result<()> {
    let problem = match value {
        Value::Object(class, fields) => match class.kind() {
            _ if class.is_activation() => return super::activation::check_arguments(class, fields),
            Some(ClassKind::Device) if fields.is_empty() => return Ok(()),
            Some(ClassKind::Record(kind)) if kind != RecordKind::VecNormalize => {
                return NESTING.check(depth);
            }
            _ => format!("an instance of {class} cannot be stored"),
        },
        Value::Class(class) if class.is_forbidden() => format!("{class} can never be allowed"),
        Value::Array(array) if !array.dtype().is_numpy() => {
            format!("numpy has no {}", array.dtype())
        }
        Value::DType(dtype) if !dtype.is_numpy() => format!("numpy has no {dtype}"),
        Value::ObjectArray(shape, items) if element_count(shape).ok() != Some(items.len()) => {
            format!("{} items do not have the shape {shape:?}", items.len())
        }
        Value::Space(space) => return space.check(depth),
        Value::Schedule(schedule) if !schedule.is_finite() => {
            format!("the schedule {schedule} is not finite")
        }
        _ => return NESTING.check(depth),
    };
    Err(Error::invalid(problem))
}
