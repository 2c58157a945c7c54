//! Leaves out what only training needs.

use crate::error::Result;
use crate::lint::{Finding, Rule};
use crate::model::parameters::online_name;
use crate::model::{Checkpoint, Value, keys};
use crate::schedule::{Record, Schedule};

impl Checkpoint {
    /// Says what it has left out. SB3 loads no archive without the critics.
    pub(crate) fn slim(&mut self) -> Result<Vec<Finding>> {
        let mut found = Vec::new();
        let mut tell = |key: &str, message| found.push(Finding::changed(Rule::Slim, key, message));
        for key in Vec::from_iter(self.optimizers.names().map(str::to_owned)) {
            let before = self.optimizers.get(&key).cloned();
            self.reset_optimizer(&key, false)?;
            if self.optimizers.get(&key) != before.as_ref() {
                tell(&key, "left out, so training would start anew there");
            }
        }
        let mut has_lost_targets = false;
        for name in Vec::from_iter(self.tensors.names().map(str::to_owned)) {
            let online = online_name(&name)
                .and_then(|online| self.tensors.get(&online))
                .cloned();
            if let Some(online) = online.filter(|online| {
                self.tensors
                    .get(&name)
                    .is_some_and(|target| target.shape() == online.shape())
            }) {
                has_lost_targets |= self.tensors.insert(name, online.clone()) != Some(online);
            }
        }
        if has_lost_targets {
            tell(
                "policy",
                "has its target networks left out; they load as copies of the trained ones",
            );
        }
        // With `_last_original_obs`, `_last_obs` proves which statistics are the agent's.
        let has_original = self
            .attributes
            .get(keys::LAST_ORIGINAL_OBS.name)
            .is_some_and(|value| !value.is_none());
        let last_obs = (!has_original).then_some(keys::LAST_OBS.name);
        for key in [keys::EP_INFO_BUFFER.name, keys::EP_SUCCESS_BUFFER.name]
            .into_iter()
            .chain(last_obs)
        {
            if let Some(value) = self
                .attributes
                .get_mut(key)
                .filter(|value| !value.is_none())
            {
                *value = Value::None;
                tell(key, "left out");
            }
        }
        if self.lstm_states.take().is_some() {
            tell("_last_lstm_states", "left out");
        }
        if let Some(size) = self.buffer_size()
            && let Some(modest) = size.modest()
        {
            self.attributes.insert(size.key, modest.into());
            let message =
                format!("becomes {modest}, since SB3's `load` allocates the whole buffer");
            found.push(Finding::changed(Rule::Slim, size.key, message));
        }
        let remaining = self.progress.remaining;
        for &key in self
            .algorithm
            .schedules()
            .iter()
            .chain([&keys::schedule::CLIP_RANGE_VF])
        {
            // In SB3's layout a curve is a table, which can outweigh a small network.
            let curve = self
                .schedules
                .get_mut(key)
                .filter(|schedule| matches!(schedule.0, Record::Table(_) | Record::Formula(_)));
            if let Some(curve) = curve {
                let values = [remaining, 1.0].map(|progress| curve.at_or_last(progress).ok());
                let value = values
                    .into_iter()
                    .flatten()
                    .find(|&value| value > 0.0)
                    .unwrap_or(0.0);
                *curve = Schedule::constant(value);
                let message = format!(
                    "has its curve left out, and becomes {}",
                    Value::Float(value)
                );
                found.push(Finding::changed(Rule::Slim, key, message));
            }
        }
        self.name_parameters();
        self.history.push(crate::model::history::SLIM.to_owned());
        Ok(found)
    }
}
