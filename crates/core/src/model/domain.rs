//! The sets of values that a setting may take.

use super::{ClassKind, ClassName, RecordKind, Role, Value};

/// The values that SB3 loads and trains with.
#[derive(Clone, Copy)]
pub(crate) enum Domain {
    /// Python takes the truth of anything, but the string `"False"` is not what anyone means.
    Flag,
    /// An `int` from this on. A float is none, even if it is whole.
    Integer(i64),
    /// What numpy takes as a seed.
    Seed,
    /// Any but NaN and the infinities.
    Finite,
    /// Any but NaN: it is only ever compared with.
    Threshold,
    /// Finite, and 0 or more.
    NotNegative,
    /// Above 0.
    Positive,
    /// Two numbers, each at least 0 and below 1.
    Decays,
    Pair,
    Text,
    /// With strings as its keys.
    Dict,
    /// One of SB3's or torch's that has this use, or one of the user's.
    Class(Use),
    /// The description of a recovered network.
    Network,
    Noise,
    TrainFrequency,
    EntropyCoefficient,
    GoalStrategy,
    Episodes,
    Successes,
    /// `None`, or a value of the other domain.
    Optional(&'static Domain),
    /// Something else checks it, or SB3 replaces it.
    Any,
}

#[derive(Clone, Copy)]
pub(crate) enum Use {
    Activation,
    Extractor,
    Optimizer,
    RolloutBuffer,
    ReplayBuffer,
}

/// The values of SB3's `GoalSelectionStrategy`.
pub(crate) const GOAL_STRATEGIES: [&str; 3] = ["future", "final", "episode"];

impl Domain {
    pub fn contains(self, value: &Value) -> bool {
        let number = value.as_scalar();
        match self {
            Self::Flag => value.is_none() || number.is_some(),
            Self::Integer(least) => is_integer(value, least.into(), i64::MAX.into()),
            Self::Seed => is_integer(value, 0, u32::MAX.into()),
            Self::Finite => number.is_some_and(f64::is_finite),
            Self::Threshold => number.is_some_and(|number| !number.is_nan()),
            Self::NotNegative => number.is_some_and(|number| number.is_finite() && number >= 0.0),
            Self::Positive => number.is_some_and(|number| number > 0.0),
            Self::Decays => pair(value)
                .is_some_and(|decays| decays.iter().all(|decay| (0.0..1.0).contains(decay))),
            Self::Pair => pair(value).is_some(),
            Self::Text => value.as_str().is_some(),
            Self::Dict => {
                matches!(value, Value::Dict(entries)
                    if entries.iter().all(|(key, _)| key.as_str().is_some()))
            }
            Self::Class(Use::Activation) if matches!(value, Value::Object(class, _) if class.is_activation()) => {
                true
            }
            Self::Class(wanted) => value.as_class().is_some_and(|class| wanted.fits(class)),
            Self::Network => value.as_network().is_some(),
            Self::Noise => {
                matches!(value, Value::Object(class, _)
                    if class.kind() == Some(ClassKind::Record(RecordKind::Noise)))
            }
            Self::TrainFrequency => match value {
                Value::Tuple(parts) => is_frequency(parts),
                steps => Self::Integer(1).contains(steps),
            },
            Self::EntropyCoefficient => Entropy::of(value).is_some(),
            Self::GoalStrategy => value
                .as_str()
                .is_some_and(|name| GOAL_STRATEGIES.contains(&name.to_lowercase().as_str())),
            Self::Episodes => is_queue(value, is_episode),
            Self::Successes => is_queue(value, |_| true),
            Self::Optional(inner) => value.is_none() || inner.contains(value),
            Self::Any => true,
        }
    }

    /// Completes "it must be".
    pub fn describe(self) -> String {
        let text = match self {
            Self::Integer(i64::MIN) => "a whole number, without a decimal point",
            Self::Integer(least) => {
                return format!("a whole number from {least} on, without a decimal point");
            }
            Self::Optional(inner) => return format!("None or {}", inner.describe()),
            Self::Flag => "True or False",
            Self::Seed => "a whole number from 0 to 4294967295",
            Self::Finite => "a finite number",
            Self::Threshold => "a number",
            Self::NotNegative => "a number from 0 on",
            Self::Positive => "a number above 0",
            Self::Decays => "two numbers from 0 to below 1",
            Self::Pair => "two numbers",
            Self::Text => "a string",
            Self::Dict => "a dict",
            Self::Class(Use::Activation) => "an activation class",
            Self::Class(Use::Extractor) => "a features extractor class",
            Self::Class(Use::Optimizer) => "an optimizer class",
            Self::Class(Use::RolloutBuffer) => "a rollout buffer class",
            Self::Class(Use::ReplayBuffer) => "a replay buffer class",
            Self::Network => "the description of a recovered network",
            Self::Noise => "one of SB3's action noises",
            Self::TrainFrequency => {
                "a whole number from 1 on, or one with its unit, as in (4, 'step') or (1, \
                 'episode')"
            }
            Self::EntropyCoefficient => "a number, 'auto', or 'auto_' and a first value above 0",
            Self::GoalStrategy => "'future', 'final' or 'episode'",
            Self::Episodes => "a list of episodes, each with its `r` and `l`",
            Self::Successes => "a list",
            Self::Any => "anything",
        };
        text.to_owned()
    }
}

impl Use {
    fn fits(self, class: &ClassName) -> bool {
        match (self, class.role()) {
            _ if class.is_users() => true,
            (Self::ReplayBuffer, _) => {
                class.kind() == Some(ClassKind::Record(RecordKind::ReplayBuffer))
            }
            (Self::Activation, Some(Role::Activation))
            | (Self::Extractor, Some(Role::Extractor(_)))
            | (Self::Optimizer, Some(Role::Optimizer))
            | (Self::RolloutBuffer, Some(Role::RolloutBuffer)) => true,
            _ => false,
        }
    }
}

/// What the `ent_coef` of SAC, TQC and CrossQ means.
#[derive(Clone, Copy, PartialEq)]
pub enum Entropy {
    Learned { first: f64 },
    Fixed(f64),
}

impl Entropy {
    pub fn of(value: &Value) -> Option<Self> {
        let Some(text) = value.as_str() else {
            return value
                .as_scalar()
                .filter(|fixed| fixed.is_finite())
                .map(Self::Fixed);
        };
        if !text.starts_with("auto") {
            return Self::of(&Value::Float(text.trim().parse().ok()?));
        }
        let first: f64 = match text.split('_').nth(1) {
            Some(first) => first.parse().ok()?,
            None => 1.0,
        };
        if first > 0.0 && first.is_finite() {
            Some(Self::Learned { first })
        } else {
            None
        }
    }
}

fn is_integer(value: &Value, least: i128, most: i128) -> bool {
    match value {
        Value::Int(number) => (least..=most).contains(number),
        Value::Array(array) if array.shape().is_empty() && array.dtype().is_integer() => value
            .as_scalar()
            .is_some_and(|number| (least..=most).contains(&(number as i128))),
        _ => false,
    }
}

fn pair(value: &Value) -> Option<[f64; 2]> {
    let [first, second] = value.as_items()? else {
        return None;
    };
    Some([first.as_scalar()?, second.as_scalar()?])
}

fn is_frequency(parts: &[Value]) -> bool {
    let [count, unit] = parts else { return false };
    Domain::Integer(1).contains(count) && matches!(unit.as_str(), Some("step" | "episode"))
}

fn is_queue(value: &Value, is_item: fn(&Value) -> bool) -> bool {
    matches!(value, Value::List(items) | Value::Deque(items, _) if items.iter().all(is_item))
}

fn is_episode(value: &Value) -> bool {
    value.get("r").is_some() && value.get("l").is_some()
}
