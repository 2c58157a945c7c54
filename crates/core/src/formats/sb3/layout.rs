//! The layouts in which the SB3 part has been written.

/// How the SB3 part departs from its checkpoint.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Current,
    /// Other views of format 1 keep parameter groups apart, and untie a user's policy only by its
    /// `net_arch`.
    Early,
}
