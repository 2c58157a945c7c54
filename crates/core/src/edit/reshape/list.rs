//! The lists that say where each new feature or action comes from.

use std::collections::HashSet;
use std::fmt;

use crate::edit::Edit;
use crate::error::{Error, Result, Within};
use crate::limits::LIST;
use crate::text::{is_within, shortened};
use crate::{Remedy, message};

/// The old index of each element, or `None` for a new one.
pub(super) type Sources = Vec<Option<usize>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Observations,
    Actions,
}

impl Side {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Observations => "observations",
            Self::Actions => "actions",
        }
    }

    pub(super) fn space_key(self) -> &'static str {
        match self {
            Self::Observations => "observation_space",
            Self::Actions => "action_space",
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct List {
    pub side: Side,
    /// An entry of a `Dict`, or the number of one of a `MultiDiscrete`'s actions.
    pub key: Option<String>,
    pub sources: Sources,
    text: String,
}

/// All that one read is to reshape.
#[derive(Clone, Debug, Default)]
pub struct Reshape {
    pub(super) lists: Vec<List>,
}

impl Reshape {
    /// `text` is `LIST` or `KEY=LIST`.
    pub fn add(&mut self, side: Side, text: &str) -> Result<()> {
        let (key, items) = match text.rsplit_once('=') {
            Some((key, items)) => (Some(key.trim().to_owned()), items),
            None => (None, text),
        };
        let mut list = List {
            side,
            key,
            sources: Vec::new(),
            text: text.to_owned(),
        };
        list.sources = sources(items).within(&list)?;
        if self
            .lists
            .iter()
            .any(|other| other.side == side && other.key == list.key)
        {
            return Err(Error::invalid("there is already a list for this").within(&list));
        }
        self.lists.push(list);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    /// Whether the edit is of a new space, which the old weights do not fit.
    pub fn awaits(&self, edit: &Edit) -> bool {
        let sides = [Side::Observations, Side::Actions];
        !self.is_empty()
            && sides
                .iter()
                .any(|side| is_within(&edit.key, side.space_key()))
    }

    pub(super) fn of(&self, side: Side) -> impl Iterator<Item = &List> {
        self.lists.iter().filter(move |list| list.side == side)
    }
}

impl List {
    /// Proves that each index is one of `len`.
    pub fn check(&self, len: usize, what: &str) -> Result<()> {
        match self.sources.iter().flatten().find(|&&index| index >= len) {
            Some(index) => Err(Error::invalid(format!(
                "index {index} is out of range: there are {len} {what}, counted from 0, and a range A:B ends before B"
            ))
            .within(self)),
            None => Ok(()),
        }
    }

    /// As history records it.
    pub fn whole_text(&self) -> String {
        crate::model::history::reshape_entry(self.side.name(), &self.text)
    }
}

impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the {} `{}`",
            self.side.name(),
            shortened(&self.text, 80)
        )
    }
}

fn sources(text: &str) -> Result<Sources> {
    let text = text.trim();
    let bare = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(text);
    let mut sources = Vec::new();
    for item in bare
        .strip_suffix(',')
        .unwrap_or(bare)
        .split(',')
        .map(str::trim)
    {
        if item.eq_ignore_ascii_case("new") {
            sources.push(None);
        } else {
            let range = range(item)?;
            LIST.check(range.len())?;
            sources.extend(range.map(Some));
        }
        LIST.check(sources.len())?;
    }
    let mut seen = HashSet::new();
    if let Some(index) = sources.iter().flatten().find(|&index| !seen.insert(index)) {
        return Err(Error::invalid(format!(
            "index {index} is there twice; each old element has one place, and `new` adds another"
        )));
    }
    if seen.is_empty() {
        return Err(Error::invalid(message![
            "it keeps nothing; a list needs an old index, as in 0:4,new. A Dict cannot gain a key, and ",
            Remedy::set("action_space", "SPACE"),
            " gives a new action its choices"
        ]));
    }
    Ok(sources)
}

fn range(item: &str) -> Result<std::ops::Range<usize>> {
    let index = |digits: &str| {
        digits
            .trim()
            .parse::<u32>()
            .ok()
            .map(|index| index as usize)
    };
    let range = match item.split_once(':') {
        Some(("", end)) => Some(0).zip(index(end)),
        Some((start, end)) => index(start).zip(index(end)),
        None => index(item).map(|only| (only, only + 1)),
    };
    match range {
        Some((start, end)) if start < end => Ok(start..end),
        Some(_) => Err(Error::invalid(format!(
            "the range {item} is empty, since A:B ends before B"
        ))),
        None => Err(Error::invalid(format!(
            "`{}` is not an index from 0 on, a range A:B with its end, or `new`; commas part the items",
            shortened(item, 40)
        ))),
    }
}

pub(super) fn unchanged(len: usize) -> Sources {
    (0..len).map(Some).collect()
}

pub(super) fn dropped(sources: &Sources, old_len: usize) -> Vec<usize> {
    let kept: HashSet<_> = sources.iter().flatten().collect();
    (0..old_len).filter(|index| !kept.contains(index)).collect()
}

pub(super) fn added(sources: &Sources) -> Vec<usize> {
    (0..sources.len())
        .filter(|&place| sources[place].is_none())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_gives_the_old_index_of_each_element() {
        let parsed = sources("2, 0:2, new").unwrap();
        assert_eq!(parsed, [Some(2), Some(0), Some(1), None]);
        assert_eq!((dropped(&parsed, 4), added(&parsed)), (vec![3], vec![3]));
    }

    #[test]
    fn a_list_that_is_unclear_is_an_error() {
        for text in ["", "0,0", "new", "3:1", "-1", "old"] {
            assert!(sources(text).is_err(), "{text}");
        }
    }

    #[test]
    fn history_is_the_same_on_every_system() {
        let mut reshape = Reshape::default();
        reshape.add(Side::Observations, "my goal=1,0").unwrap();
        assert_eq!(
            reshape.lists[0].whole_text(),
            "--observations 'my goal=1,0'"
        );
    }
}
