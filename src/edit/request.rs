//! What the user asks to change.

#[derive(Clone, Debug)]
pub(crate) struct Edit {
    pub key: String,
    /// The text of `--set`, or `None` for `--drop`.
    pub value: Option<String>,
}

impl std::fmt::Display for Edit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.value {
            Some(value) => write!(f, "--set {}={value}", self.key),
            None => write!(f, "--drop {}", self.key),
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
