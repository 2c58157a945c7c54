//! Leaves out what only training needs.

use crate::base::Result;
use crate::lint::{Finding, Rule};
use crate::model::parameters::online_name;
use crate::model::{Checkpoint, Value, keys};

impl Checkpoint {
    /// Says what it has left out. SB3 loads no archive without the critics.
    pub(crate) fn slim(&mut self) -> Result<Vec<Finding>> {
        let mut found = Vec::new();
        let mut tell = |key: &str, message| found.push(Finding::changed(Rule::Slim, key, message));
        for key in Vec::from_iter(self.optimizers.names().map(str::to_owned)) {
            let before = self.optimizers.get(&key).cloned();
            self.reset_optimizer(&key, false)?;
            if self.optimizers.get(&key) != before.as_ref() {
                tell(
                    &key,
                    "is left out, so training would start its optimizer anew",
                );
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
        for key in [
            keys::EP_INFO_BUFFER.name,
            keys::EP_SUCCESS_BUFFER.name,
            keys::LAST_OBS.name,
        ] {
            // `_last_original_obs` stays, as the only sign that the agent needs its statistics.
            if let Some(value) = self
                .attributes
                .get_mut(key)
                .filter(|value| !value.is_none())
            {
                *value = Value::None;
                tell(key, "is left out");
            }
        }
        if self.lstm_states.take().is_some() {
            tell("_last_lstm_states", "is left out");
        }
        self.name_parameters();
        self.history.push("--slim".to_owned());
        Ok(found)
    }
}
