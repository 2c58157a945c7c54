//! Turns what older SB3 releases saved into what they would save today.
//!
//! Each upgrade needs evidence: the saving release, or a class of SB3's own together with something
//! that only an old release writes. What belongs to a user's class is never renamed, tied or added
//! on a guess.

mod gpu;
mod noise;
mod settings;
mod weights;

pub(crate) use gpu::turn_off_gpu_options;
pub(super) use settings::data;
pub(crate) use settings::repair;
pub use weights::model;
pub(super) use weights::unpad;

use crate::Message;
use crate::lint::{Finding, Rule};
use crate::model::Release;

/// A change without which current SB3 fails, and after which a value differs.
fn required(key: &str, message: impl Into<Message>) -> Finding {
    Finding::changed(Rule::Outdated, key, message).failing_before(Release::NONE)
}

/// A change that SB3's own `load` makes too, or that no loaded model shows.
fn tidied(key: &str, message: &str) -> Finding {
    Finding::fixed(Rule::Outdated, key, message)
}
