//! SB3's `ep_info_buffer` and `ep_success_buffer`, which carry on across a resume.

use std::collections::VecDeque;

use crate::env::Episode;
use crate::update::{Metric, Metrics};
use ckpt_core::model::{Map, Value, keys};

const USUAL_WINDOW: usize = 100;

/// The last episodes of this run. Those of earlier runs stay in the checkpoint, as Python wrote
/// them.
#[derive(Default)]
pub(super) struct Episodes {
    rewards_and_lengths: VecDeque<(f64, u64)>,
    successes: VecDeque<bool>,
    window: usize,
}

fn saved<'a>(attributes: &'a Map<Value>, name: &str) -> &'a [Value] {
    attributes
        .get(name)
        .and_then(Value::as_items)
        .unwrap_or_default()
}

impl Episodes {
    pub fn new(attributes: &Map<Value>) -> Self {
        let window = match attributes.get(keys::EP_INFO_BUFFER.name) {
            Some(Value::Deque(_, Some(window))) => *window,
            _ => attributes
                .setting(keys::STATS_WINDOW_SIZE)
                .unwrap_or(USUAL_WINDOW),
        };
        Self {
            window,
            ..Self::default()
        }
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.rewards_and_lengths
            .clone_from(&other.rewards_and_lengths);
        self.successes.clone_from(&other.successes);
        self.window = other.window;
    }

    /// ARS keeps only those of its last update.
    pub fn replace(&mut self, episodes: &[Episode]) {
        *self = Self {
            window: episodes.len(),
            ..Self::default()
        };
        episodes.iter().for_each(|episode| self.push(episode));
    }

    pub fn push(&mut self, episode: &Episode) {
        self.rewards_and_lengths
            .push_back((episode.reward, episode.length));
        self.successes.extend(episode.is_success);
        if self.rewards_and_lengths.len() > self.window {
            self.rewards_and_lengths.pop_front();
        }
        if self.successes.len() > self.window {
            self.successes.pop_front();
        }
    }

    /// The saved episodes and successes that are still within the window.
    fn earlier<'a>(&self, attributes: &'a Map<Value>) -> [&'a [Value]; 2] {
        let lists = [
            (keys::EP_INFO_BUFFER.name, self.rewards_and_lengths.len()),
            (keys::EP_SUCCESS_BUFFER.name, self.successes.len()),
        ];
        lists.map(|(name, newer)| {
            let saved = saved(attributes, name);
            &saved[saved.len().saturating_sub(self.window - newer)..]
        })
    }

    pub fn store(&self, attributes: &mut Map<Value>) {
        let [mut infos, mut successes] = self.earlier(attributes).map(<[Value]>::to_vec);
        for &(reward, length) in &self.rewards_and_lengths {
            infos.push(Value::dict([("r", reward.into()), ("l", length.into())]));
        }
        successes.extend(self.successes.iter().copied().map(Value::from));
        attributes.set(keys::EP_INFO_BUFFER, Value::Deque(infos, Some(self.window)));
        attributes.set(
            keys::EP_SUCCESS_BUFFER,
            Value::Deque(successes, Some(self.window)),
        );
    }

    pub fn log(&self, attributes: &Map<Value>, metrics: &mut Metrics) {
        let [infos, successes] = self.earlier(attributes);
        for (metric, key) in [(Metric::EpisodeReward, "r"), (Metric::EpisodeLength, "l")] {
            for number in infos.iter().filter_map(|info| info.get(key)?.as_scalar()) {
                metrics.add(metric, number);
            }
        }
        for &(reward, length) in &self.rewards_and_lengths {
            metrics.add(Metric::EpisodeReward, reward);
            metrics.add(Metric::EpisodeLength, length as f64);
        }
        for success in successes
            .iter()
            .filter_map(Value::as_scalar)
            .chain(self.successes.iter().copied().map(f64::from))
        {
            metrics.add(Metric::SuccessRate, success);
        }
    }
}
