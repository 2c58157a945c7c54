//! Compares the two halves of an archive by meaning, never by their bytes.

use super::assemble::{as_schedule, optimizer};
use super::layout::Layout;
use super::{Parts, Sb3Part, upgrade};
use crate::model::{Checkpoint, Family, Map, Release, SCHEDULE_KEYS, Value};
use crate::schedule::Schedule;

/// The keys and members in which the SB3 part that was `read` differs from `checkpoint`.
pub(crate) fn difference(checkpoint: &Checkpoint, read: &Parts) -> Vec<String> {
    let differing = difference_in(Layout::Current, checkpoint, read);
    if differing.is_empty() || difference_in(Layout::Early, checkpoint, read).is_empty() {
        Vec::new()
    } else {
        differing
    }
}

fn difference_in(layout: Layout, checkpoint: &Checkpoint, read: &Parts) -> Vec<String> {
    let expected = Sb3Part::unchecked(checkpoint, Release::NONE, layout).parts;
    let may_be_padded = matches!(checkpoint.algorithm.family(), Family::Dqn | Family::QrDqn);
    let same_state = |_: &str, a: &Value, b: &Value| match (
        a.get("param_groups").and_then(|_| optimizer(a).ok()),
        optimizer(b),
    ) {
        (Some(a), Ok(mut b)) => {
            if may_be_padded {
                upgrade::unpad(&mut b, a.parameters().count());
            }
            a == b
        }
        _ => a.clone().into_map() == b.clone().into_map(),
    };
    let members = differing(&expected.states, &read.states, same_state)
        .into_iter()
        .map(|name| format!("{name}.pth"));
    differing(&expected.data, &read.data, same_value)
        .into_iter()
        .chain(members)
        .collect()
}

fn same_value(key: &str, a: &Value, b: &Value) -> bool {
    match (as_schedule(a), as_schedule(b)) {
        (Some(a), Some(b)) if SCHEDULE_KEYS.contains(&key) => {
            a.agrees_with_sb3_form(&b)
                && (a.as_constant().zip(b.as_constant())).is_none_or(|(a, b)| a == b)
        }
        _ => a.is_like(b, Schedule::agrees_with_sb3_form),
    }
}

fn differing(
    a: &Map<Value>,
    b: &Map<Value>,
    is_same: impl Fn(&str, &Value, &Value) -> bool,
) -> Vec<String> {
    let changed = a
        .iter()
        .filter(|(key, value)| !b.get(key).is_some_and(|other| is_same(key, value, other)))
        .map(|(key, _)| key);
    changed
        .chain(b.names().filter(|key| !a.contains(key)))
        .map(str::to_owned)
        .collect()
}
