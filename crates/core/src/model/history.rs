//! The entries of [`Checkpoint::history`].
//!
//! The archive format spells each entry as a POSIX command line does, whichever front end or system
//! made the edit.

use super::Checkpoint;
use crate::text::posix_word;

pub(crate) const SLIM: &str = "--slim";

pub(crate) fn entry(option: &str, argument: impl std::fmt::Display) -> String {
    format!("--{option} {argument}")
}

/// The entry for a list of new features or actions.
pub(crate) fn reshape_entry(side: &str, list: &str) -> String {
    entry(side, posix_word(list.as_ref()))
}

impl Checkpoint {
    /// The first argument of each entry for `option`: a key, a class or a list.
    #[doc(hidden)]
    pub fn history_of(&self, option: &str) -> impl Iterator<Item = &str> {
        let start = entry(option, "");
        let arguments = self
            .history
            .iter()
            .filter_map(move |entry| entry.strip_prefix(&start));
        arguments.filter_map(|argument| argument.split('=').next())
    }
}
