//! Which SB3 release saved a checkpoint. That is the evidence for an upgrade.

use super::Map;

/// The key of `saved_by` that holds it.
pub(crate) const SB3: &str = "Stable-Baselines3";

/// The saving release, if the file tells.
#[derive(Clone, Copy)]
pub(crate) struct Saver {
    release: Option<(u32, u32)>,
    /// As `1.8.0a1`, which may still behave as 1.7.
    is_preview: bool,
}

impl Saver {
    pub fn of(saved_by: &Map<String>) -> Self {
        let mut parts = saved_by.get(SB3).map_or("", String::as_str).split('.');
        let major = parts.next().and_then(|part| part.parse().ok());
        let minor = parts.next().and_then(|part| part.parse().ok());
        let is_preview = parts.next().is_some_and(|patch| patch.starts_with("0a"));
        Self {
            release: major.zip(minor),
            is_preview,
        }
    }

    pub fn is_known(self) -> bool {
        self.release.is_some()
    }

    /// Whether it is known to be older than that release.
    pub fn is_before(self, major: u32, minor: u32) -> bool {
        self.release.is_some_and(|release| {
            release < (major, minor) || release == (major, minor) && self.is_preview
        })
    }
}
