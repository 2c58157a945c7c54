//! Python's JSON, within the budget. Repeated keys are refused, since readers disagree on them.

use std::collections::HashSet;

use jiter::{Jiter, Peek};

use crate::blob::Blob;
use crate::limits::{Budget, NESTING};
use crate::text::shortened;
use crate::{Error, Result, Value};

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A text member's bytes, without the mark that Windows editors add.
pub(crate) fn text(blob: &Blob, budget: &Budget) -> Result<Vec<u8>> {
    budget.text.charge(blob.len())?;
    let bytes = blob.bytes()?;
    Ok(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).to_vec())
}

/// Each level of a value may take `levels` levels of JSON.
pub(crate) fn parse(text: &[u8], levels: usize, budget: &Budget) -> Result<Value> {
    let mut parser = Parser { jiter: Jiter::new(text).with_allow_inf_nan(), levels, budget };
    let first = parser.jiter.peek()?;
    let value = parser.value(first, 0)?;
    Ok(parser.jiter.finish().map(|()| value)?)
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
}

impl Parser<'_> {
    fn value(&mut self, peek: Peek, depth: usize) -> Result<Value> {
        NESTING.check(depth.saturating_sub(1) / self.levels)?;
        self.budget.values.charge(1)?;
        Ok(match peek {
            Peek::Null => self.jiter.known_null().map(|()| Value::None)?,
            Peek::True | Peek::False => self.jiter.known_bool(peek)?.into(),
            Peek::String => self.jiter.known_str()?.into(),
            Peek::Array => {
                let (mut items, mut next) = (Vec::new(), self.jiter.known_array()?);
                while let Some(peek) = next {
                    items.push(self.value(peek, depth + 1)?);
                    next = self.jiter.array_step()?;
                }
                items.shrink_to_fit();
                Value::List(items)
            }
            Peek::Object => self.object(depth)?,
            _ => number(self.jiter.next_number_bytes()?)?,
        })
    }

    fn object(&mut self, depth: usize) -> Result<Value> {
        let (mut entries, mut next) = (Vec::new(), self.jiter.known_object()?.map(Value::from));
        while let Some(key) = next {
            self.budget.values.charge(1)?;
            let peek = self.jiter.peek()?;
            entries.push((key, self.value(peek, depth + 1)?));
            next = self.jiter.next_key()?.map(Value::from);
        }
        let mut seen = HashSet::with_capacity(entries.len());
        if let Some(key) = entries.iter().filter_map(|(key, _)| key.as_str()).find(|key| !seen.insert(*key)) {
            return Err(Error::damaged(format!("the key `{}` is repeated", shortened(key, 100))));
        }
        entries.shrink_to_fit();
        Ok(Value::Dict(entries))
    }
}

fn number(bytes: &[u8]) -> Result<Value> {
    let text = String::from_utf8_lossy(bytes);
    let is_integer = bytes.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
    let value = if is_integer { text.parse().ok().map(Value::Int) } else { text.parse().ok().map(Value::Float) };
    value.ok_or_else(|| Error::unsupported(format!("the number {} has more than 128 bits", shortened(&text, 50))))
}
