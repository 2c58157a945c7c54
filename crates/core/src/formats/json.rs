//! Python's JSON, within the budget. Repeated keys are refused, since readers disagree on them.

use std::collections::HashSet;

use indexmap::IndexSet;
use jiter::{Jiter, Peek};

use crate::error::{Error, Result};
use crate::fs::blob::Blob;
use crate::limits::{Budget, NESTING};
use crate::model::Value;
use crate::text::shortened;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A text member's bytes, without the mark that Windows editors add.
pub fn text(blob: &Blob, budget: &Budget) -> Result<Vec<u8>> {
    budget.text.charge(blob.len())?;
    let bytes = blob.bytes()?;
    Ok(bytes
        .strip_prefix(BYTE_ORDER_MARK)
        .unwrap_or(&bytes)
        .to_vec())
}

/// Each level of a value may take `levels` levels of JSON.
pub(crate) fn parse(text: &[u8], levels: usize, budget: &Budget) -> Result<Value> {
    let (value, oversized) = parse_partly(text, levels, budget)?;
    oversized.first().map_or(Ok(value), |key| {
        Err(Error::damaged(format!(
            "`{}` {OVERSIZED}",
            shortened(key, 100)
        )))
    })
}

pub(crate) const OVERSIZED: &str = "holds an integer of more than 128 bits";

/// Also gives the keys of the outermost object under which an integer is too large, and reads as
/// a float.
pub(crate) fn parse_partly(
    text: &[u8],
    levels: usize,
    budget: &Budget,
) -> Result<(Value, IndexSet<String>)> {
    let jiter = Jiter::new(text).with_allow_inf_nan();
    let mut parser = Parser {
        jiter,
        levels,
        budget,
        has_oversized: false,
        oversized: IndexSet::new(),
    };
    let first = parser.jiter.peek()?;
    let value = parser.value(first, 0)?;
    parser.jiter.finish()?;
    Ok((value, parser.oversized))
}

/// Python escapes a byte of a path that is not UTF-8 as half a surrogate pair. Makes each U+FFFD,
/// and says whether there was one.
pub(crate) fn replace_undecodable(text: &mut [u8]) -> bool {
    let mut at = 0;
    let mut is_paired = false;
    let mut is_changed = false;
    while let Some(rest) = text.get_mut(at..).filter(|rest| !rest.is_empty()) {
        (at, is_paired) = match rest {
            [b'\\', b'u', b'd', b'8'..=b'9' | b'a'..=b'b', _, _, ..] => (at + 6, true),
            [b'\\', b'u', b'd', b'c', _, _, ..] if !is_paired => {
                rest[2..6].copy_from_slice(b"fffd");
                is_changed = true;
                (at + 6, false)
            }
            [b'\\', ..] => (at + 2, false),
            _ => (
                at + memchr::memchr(b'\\', rest).unwrap_or(rest.len()),
                false,
            ),
        };
    }
    is_changed
}

impl From<jiter::JiterError> for Error {
    fn from(error: jiter::JiterError) -> Self {
        Self::damaged(format!("not valid JSON: {error}"))
    }
}

struct Parser<'a> {
    jiter: Jiter<'a>,
    levels: usize,
    budget: &'a Budget,
    has_oversized: bool,
    oversized: IndexSet<String>,
}

impl Parser<'_> {
    fn value(&mut self, peek: Peek, depth: usize) -> Result<Value> {
        NESTING.check(depth.saturating_sub(1) / self.levels)?;
        self.budget.values.charge(1)?;
        Ok(match peek {
            Peek::Null => {
                self.jiter.known_null()?;
                Value::None
            }
            Peek::True | Peek::False => self.jiter.known_bool(peek)?.into(),
            Peek::String => self.jiter.known_str()?.into(),
            Peek::Array => {
                let mut items = Vec::new();
                let mut next = self.jiter.known_array()?;
                while let Some(peek) = next {
                    items.push(self.value(peek, depth + 1)?);
                    next = self.jiter.array_step()?;
                }
                items.shrink_to_fit();
                Value::List(items)
            }
            Peek::Object => self.object(depth)?,
            _ => {
                let (value, is_oversized) = number(self.jiter.next_number_bytes()?);
                self.has_oversized |= is_oversized;
                value
            }
        })
    }

    fn object(&mut self, depth: usize) -> Result<Value> {
        let mut entries = Vec::new();
        let mut next = self.jiter.known_object()?.map(Value::from);
        while let Some(key) = next {
            self.budget.values.charge(1)?;
            let peek = self.jiter.peek()?;
            let value = self.value(peek, depth + 1)?;
            if depth == 0
                && std::mem::take(&mut self.has_oversized)
                && let Some(key) = key.as_str()
            {
                self.oversized.insert(key.to_owned());
            }
            entries.push((key, value));
            next = self.jiter.next_key()?.map(Value::from);
        }
        let mut seen = HashSet::with_capacity(entries.len());
        if let Some(key) = entries
            .iter()
            .filter_map(|(key, _)| key.as_str())
            .find(|key| !seen.insert(*key))
        {
            return Err(Error::damaged(format!(
                "the key `{}` is repeated",
                shortened(key, 100)
            )));
        }
        entries.shrink_to_fit();
        Ok(Value::Dict(entries))
    }
}

/// Also says whether it is an integer that only a float can hold.
fn number(bytes: &[u8]) -> (Value, bool) {
    let text = String::from_utf8_lossy(bytes);
    let is_integer = bytes
        .iter()
        .all(|byte| byte.is_ascii_digit() || *byte == b'-');
    match text.parse() {
        Ok(integer) if is_integer => (Value::Int(integer), false),
        _ => (text.parse().map_or(Value::None, Value::Float), is_integer),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Result<Value> {
        parse(text.as_bytes(), 4, &Budget::small())
    }

    #[test]
    fn numbers_keep_pythons_types() {
        let expected = vec![
            Value::Int(1),
            Value::Float(1.0),
            Value::Float(f64::NEG_INFINITY),
        ];
        assert_eq!(
            parsed("[1, 1.0, -Infinity]").unwrap(),
            Value::List(expected)
        );
    }

    #[test]
    fn what_readers_could_disagree_on_is_refused() {
        for text in [r#"{"a": 1, "a": 2}"#, "[1] 2", "[1,]"] {
            assert!(parsed(text).is_err(), "{text}");
        }
    }

    #[test]
    fn nesting_is_limited() {
        let error = parsed(&format!("{}{}", "[".repeat(500), "]".repeat(500))).unwrap_err();
        assert_eq!(error.kind(), crate::ErrorKind::Limit);
    }
}
