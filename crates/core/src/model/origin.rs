//! Which run of ours a checkpoint is a save of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a run of `ckpt-resume` began with. Its saves all have the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Origin(pub BTreeMap<String, String>);

impl Origin {
    /// The first of its entries that `other` lacks, in words.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let shown = |text: Option<&String>| {
            crate::text::printable(&crate::text::shortened(
                text.map_or("not given", String::as_str),
                200,
            ))
        };
        let (key, value) = self
            .0
            .iter()
            .find(|(key, value)| other.0.get(*key) != Some(value))?;
        Some(format!(
            "its {key} is {}, and this run's is {}",
            shown(other.0.get(key)),
            shown(Some(value))
        ))
    }
}
