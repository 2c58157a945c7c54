//! What the user asks to change.

use crate::model::history;

#[derive(Clone, Debug)]
pub struct Edit {
    pub key: String,
    /// The text of the new value, or `None` to drop the key.
    pub value: Option<String>,
}

impl Edit {
    pub fn history_entry(&self) -> String {
        match &self.value {
            Some(value) => history::entry("set", format_args!("{}={value}", self.key)),
            None => history::entry("drop", &self.key),
        }
    }
}

impl std::fmt::Display for Edit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.value {
            Some(value) => write!(f, "setting {}={value}", self.key),
            None => write!(f, "dropping {}", self.key),
        }
    }
}

/// All the edits of one read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edits {
    pub list: Vec<Edit>,
    /// Whether one whose key the file lacks is passed over.
    pub skips_absent_keys: bool,
    /// Whether the statistics come from a file of their own, to which their edits go.
    pub has_statistics_file: bool,
}
