//! SB3's `ep_info_buffer` and `ep_success_buffer`, which carry on across a resume.

use std::collections::VecDeque;

use ckpt_migrate::{Map, Value};

use crate::env::Episode;
use crate::settings::scalar;

/// The last episodes, as Python holds them.
#[derive(Clone)]
pub(crate) struct Episodes {
    infos: VecDeque<Value>,
    successes: VecDeque<Value>,
    window: usize,
}

impl Episodes {
    pub fn load(attributes: &Map<Value>) -> Self {
        let items = |key| {
            attributes
                .get(key)
                .and_then(Value::as_items)
                .unwrap_or_default()
                .iter()
                .cloned()
                .collect()
        };
        let window = match attributes.get("ep_info_buffer") {
            Some(Value::Deque(_, Some(window))) => *window,
            _ => attributes
                .get("_stats_window_size")
                .and_then(Value::as_usize)
                .unwrap_or(100),
        };
        Self {
            infos: items("ep_info_buffer"),
            successes: items("ep_success_buffer"),
            window,
        }
    }

    pub fn store(&self, attributes: &mut Map<Value>) {
        for (key, items) in [
            ("ep_info_buffer", &self.infos),
            ("ep_success_buffer", &self.successes),
        ] {
            attributes.insert(
                key,
                Value::Deque(items.iter().cloned().collect(), Some(self.window)),
            );
        }
    }

    pub fn push(&mut self, episode: &Episode) {
        self.infos.push_back(Value::dict([
            ("r", episode.reward.into()),
            ("l", episode.length.into()),
        ]));
        self.successes.extend(episode.is_success.map(Value::from));
        for items in [&mut self.infos, &mut self.successes] {
            items.drain(..items.len().saturating_sub(self.window));
        }
    }

    /// Of `r`, the reward, or `l`, the length.
    pub fn mean(&self, key: &str) -> Option<f64> {
        mean(self.infos.iter().filter_map(|info| info.get(key)))
    }

    pub fn success_rate(&self) -> Option<f64> {
        mean(self.successes.iter())
    }
}

fn mean<'a>(values: impl Iterator<Item = &'a Value>) -> Option<f64> {
    let numbers: Vec<_> = values.filter_map(scalar).collect();
    (!numbers.is_empty()).then(|| numbers.iter().sum::<f64>() / numbers.len() as f64)
}
