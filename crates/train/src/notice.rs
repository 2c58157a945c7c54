//! What a run has to say.

use std::sync::Arc;

use ckpt_core::Message;

/// One line for the user, safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// What to say.
    pub text: Message,
    /// Whether the run goes otherwise than its user may expect.
    pub is_warning: bool,
}

/// Takes the notices of a run as they arise. The default drops them.
#[derive(Clone)]
pub struct Listener(Arc<dyn Fn(Notice) + Send + Sync>);

impl Default for Listener {
    fn default() -> Self {
        Self::new(drop)
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}

impl Listener {
    /// Calls `on_notice` with each.
    pub fn new(on_notice: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self(Arc::new(on_notice))
    }

    #[doc(hidden)]
    pub fn note(&self, text: impl Into<Message>) {
        self.tell(text, false);
    }

    #[doc(hidden)]
    pub fn warn(&self, text: impl Into<Message>) {
        self.tell(text, true);
    }

    fn tell(&self, text: impl Into<Message>, is_warning: bool) {
        let text = text.into();
        (self.0)(Notice { text, is_warning });
    }
}
