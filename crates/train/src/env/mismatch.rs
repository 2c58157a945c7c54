//! Says what would explain observation spaces that do not match.

use ckpt_core::model::Space;
use ckpt_core::{Message, Remedy, message};

/// `ours` is the agent's space, and `frames` what it has on record.
pub(super) fn explanation(ours: &Space, theirs: &Space, frames: usize) -> Option<Message> {
    let (ours_len, theirs_len) = (ours.flat_len()?, theirs.flat_len()?.max(1));
    let factory = |text: &str| Some(message![format!("{text}; add that in "), Remedy::Factory]);
    let times = |len: usize| {
        ours_len
            .is_multiple_of(len)
            .then_some(ours_len / len)
            .filter(|&count| count > 1)
    };
    let is_dict = |space| matches!(space, &Space::Dict(_));
    if is_dict(theirs) && !is_dict(ours) {
        return factory(
            "The agent sees no Dict, so it was trained under a wrapper that flattens or picks from one, such as FlattenObservation",
        );
    }
    let timed = "The agent sees one number more, as under sb3-contrib's TimeFeatureWrapper";
    match (times(theirs_len), times(theirs_len + 1)) {
        _ if is_dict(ours) != is_dict(theirs) => None,
        (Some(count), _) if count != frames => {
            let or_timed = if ours_len == theirs_len + 1 {
                ", if that is no time feature"
            } else {
                ""
            };
            Some(message![
                format!(
                    "The agent sees {count} times as many numbers, as with {count} stacked frames{or_timed}; if so, pass "
                ),
                Remedy::FrameStack(count)
            ])
        }
        _ if ours_len == theirs_len + 1 => factory(timed),
        (None, Some(count)) => factory(&format!(
            "The agent may see {count} stacked frames, each with the time feature of TimeFeatureWrapper"
        )),
        _ if theirs.is_image() && ours.shape()?.ends_with(&[84, 84]) => {
            factory("The agent sees frames of 84 by 84, as under SB3's AtariWrapper")
        }
        _ if ours_len == theirs_len && ours.shape()?.len() == 1 && theirs.shape()?.len() > 1 => {
            factory("The agent sees the same numbers in a row, as under FlattenObservation")
        }
        _ if theirs_len > ours_len && theirs_len.is_multiple_of(ours_len.max(1)) => {
            Some("The environment may stack frames, which the agent was trained without".into())
        }
        _ => None,
    }
}
