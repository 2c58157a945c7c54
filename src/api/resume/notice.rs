//! What a run has to say.

use std::fmt::Display;
use std::sync::Arc;

use crate::base::text::printable;

/// One line for the user, safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// What to say.
    pub text: String,
    /// Whether the run goes otherwise than its user may expect.
    pub is_warning: bool,
}

#[derive(Clone)]
pub(super) struct Listener(pub Arc<dyn Fn(Notice) + Send + Sync>);

impl Listener {
    pub fn note(&self, text: impl Display) {
        self.tell(text, false);
    }

    pub fn warn(&self, text: impl Display) {
        self.tell(text, true);
    }

    fn tell(&self, text: impl Display, is_warning: bool) {
        let text = printable(&text.to_string());
        (self.0)(Notice { text, is_warning });
    }
}
