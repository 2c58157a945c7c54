//! The model's settings as one flat set of attributes, under the names that SB3 gives them.

use super::{Algorithm, Checkpoint, Family, LstmStates, Map, Space, Value, keys};
use crate::error::{Error, Result};
use crate::schedule::Schedule;
use crate::text::{is_within, shortened};
use crate::{Remedy, message};

/// The keys at which a number is a constant schedule.
pub(crate) const SCHEDULE_KEYS: [&str; 4] = [
    keys::schedule::LEARNING_RATE,
    keys::schedule::CLIP_RANGE,
    keys::schedule::CLIP_RANGE_VF,
    "delta_std",
];

/// The attribute in which SB3 keeps the schedule `key`.
pub(crate) fn sb3_schedule_key(key: &str) -> &str {
    if key == "delta_std" {
        "delta_std_schedule"
    } else {
        key
    }
}

fn wrong(key: &str, value: &Value, what: &str) -> Error {
    Error::invalid(format!(
        "`{key}` is {}, not {what}",
        shortened(&value.to_string(), 80)
    ))
}

impl Checkpoint {
    /// Everything but the tensors, the optimizers, the statistics and what follows from other keys.
    #[doc(hidden)]
    pub fn data(&self) -> Map<Value> {
        let total = self.progress.total_timesteps;
        let mut data = Map::from_iter([
            ("policy_class", self.policy_class.clone().into()),
            ("policy_kwargs", self.policy_kwargs.clone().into()),
            ("observation_space", self.observation_space.clone().into()),
            ("action_space", self.action_space.clone().into()),
            ("num_timesteps", self.progress.num_timesteps.into()),
            (
                "_total_timesteps",
                if total.fract() == 0.0 && total.abs() < 1e18 {
                    Value::Int(total as i128)
                } else {
                    total.into()
                },
            ),
            (
                "_current_progress_remaining",
                self.progress.remaining.into(),
            ),
            ("_n_updates", self.progress.n_updates.into()),
        ]);
        data.extend(
            self.schedules
                .iter()
                .filter(|(key, _)| *key != keys::schedule::EXPLORATION)
                .map(|(key, schedule)| (key, schedule.clone().into())),
        );
        if self
            .algorithm
            .schedules()
            .contains(&keys::schedule::CLIP_RANGE)
            && !data.contains(keys::schedule::CLIP_RANGE_VF)
        {
            data.insert(keys::schedule::CLIP_RANGE_VF, Value::None);
        }
        let pair = |states: &[super::Tensor; 2]| {
            Value::Tuple(states.iter().cloned().map(Value::Tensor).collect())
        };
        data.extend(self.lstm_states.iter().map(|states| {
            (
                "_last_lstm_states",
                Value::Tuple(vec![pair(&states.actor), pair(&states.critic)]),
            )
        }));
        data.extend(
            self.attributes
                .iter()
                .map(|(key, value)| (key, value.clone())),
        );
        data
    }

    /// The inverse of [`data`](Self::data). A key in [`refused`](Self::refused) may be absent.
    pub(crate) fn set_data(&mut self, data: Map<Value>) -> Result<()> {
        let is_settled = |key: &&str| data.contains(key) || self.is_refused(key);
        if let Some(key) = ["policy_class", "observation_space", "action_space"]
            .iter()
            .find(|key| !is_settled(key))
        {
            return Err(Error::invalid(message![
                format!("`{key}` is missing, and SB3 cannot load a model without it; pass "),
                Remedy::set(*key, "VALUE")
            ]));
        }
        self.policy_kwargs = Map::new();
        self.schedules = Map::new();
        self.attributes = Map::new();
        self.lstm_states = None;
        self.progress = super::Progress::START;
        for (key, value) in data {
            self.set_entry(key, value)?;
        }
        if matches!(self.algorithm.family(), Family::Dqn | Family::QrDqn) {
            let exploration = self.derived_exploration();
            if let Some(schedule) = exploration {
                self.schedules.insert(keys::schedule::EXPLORATION, schedule);
            }
        }
        Ok(())
    }

    fn set_entry(&mut self, key: String, value: Value) -> Result<()> {
        let count = |value: &Value| {
            value
                .as_usize()
                .map(|count| count as u64)
                .ok_or_else(|| wrong(&key, value, "a count"))
        };
        let number = |value: &Value| value.as_f64().ok_or_else(|| wrong(&key, value, "a number"));
        let is_schedule = SCHEDULE_KEYS.contains(&key.as_str())
            && (key != "delta_std" || self.algorithm == Algorithm::Ars);
        match (key.as_str(), value) {
            ("policy_class", Value::Class(class)) => self.policy_class = class,
            ("observation_space", Value::Space(space)) => self.set_observation_space(*space),
            ("action_space", Value::Space(space)) => self.action_space = *space,
            ("policy_class", other) => return Err(wrong(&key, &other, "a class")),
            ("observation_space" | "action_space", other) => {
                return Err(wrong(&key, &other, "a space"));
            }
            ("policy_kwargs" | "_last_lstm_states" | "_total_timesteps", Value::None) => {}
            ("policy_kwargs", kwargs) => {
                self.policy_kwargs = kwargs
                    .clone()
                    .into_map()
                    .ok_or_else(|| wrong(&key, &kwargs, "a dict"))?
            }
            ("num_timesteps", value) => self.progress.num_timesteps = count(&value)?,
            ("_n_updates", value) => self.progress.n_updates = count(&value)?,
            ("_total_timesteps", value) => self.progress.total_timesteps = number(&value)?,
            ("_current_progress_remaining", value) => self.progress.remaining = number(&value)?,
            ("_last_lstm_states", value) => {
                self.lstm_states = Some(
                    lstm_states(&value)
                        .ok_or_else(|| wrong(&key, &value, "two pairs of tensors"))?,
                )
            }
            (_, Value::Schedule(schedule)) => {
                self.schedules.insert(key, *schedule);
            }
            (_, Value::None) if is_schedule => {}
            (_, value) if is_schedule => {
                let constant = value
                    .as_f64()
                    .filter(|value| value.is_finite())
                    .ok_or_else(|| wrong(&key, &value, "a finite number or a schedule"))?;
                self.schedules.insert(key, Schedule::constant(constant));
            }
            (_, value) => {
                self.attributes.insert(key, value);
            }
        }
        Ok(())
    }

    /// Whether the value at `key`, or a part of it, is missing because it was refused.
    pub(crate) fn is_refused(&self, key: &str) -> bool {
        self.refused
            .iter()
            .any(|refused| is_within(refused, key) || refused == sb3_schedule_key(key))
    }

    pub(crate) fn is_network_refused(&self) -> bool {
        [
            "policy_class",
            "policy_kwargs",
            "observation_space",
            "action_space",
            "policy.pth",
        ]
        .iter()
        .any(|key| self.is_refused(key))
    }

    /// Replaces the observation space, and the statistics' own if that was the same.
    pub fn set_observation_space(&mut self, space: Space) {
        if let Some(statistics) = self
            .statistics
            .as_mut()
            .filter(|statistics| statistics.observation_space == self.observation_space)
        {
            statistics.observation_space = space.clone();
        }
        self.observation_space = space;
    }
}

fn lstm_states(value: &Value) -> Option<LstmStates> {
    let pair = |value: &Value| match value.as_items()? {
        [Value::Tensor(hidden), Value::Tensor(cell)] => Some([hidden.clone(), cell.clone()]),
        _ => None,
    };
    let [actor, critic] = value.as_items()? else {
        return None;
    };
    Some(LstmStates::new(pair(actor)?, pair(critic)?))
}
