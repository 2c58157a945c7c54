//! A zip's directory as Python's `zipfile` finds it.
//!
//! Python counts back from the end record by the directory's size, and reads entries until that
//! size is used up. The zip crate goes by the stated offset and the stated count. A file on which
//! the two differ would show us other members than SB3.

use crate::error::{Error, Result};
use crate::fs::blob::Blob;
use crate::limits::ENTRIES;

const END: &[u8] = b"PK\x05\x06";
const END_LEN: usize = 22;
const LOCATOR_64: &[u8] = b"PK\x06\x07";
const LOCATOR_64_LEN: usize = 20;
const END_64: &[u8] = b"PK\x06\x06";
const END_64_LEN: usize = 56;
const ENTRY_LEN: u64 = 46;

/// Where the directory starts, and how many entries it has.
#[derive(PartialEq)]
pub(crate) struct Directory {
    pub start: u64,
    pub entries: usize,
}

fn number(bytes: &[u8], at: usize, len: usize) -> Option<u64> {
    Some(
        bytes
            .get(at..at + len)?
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte)),
    )
}

fn malformed() -> Error {
    Error::damaged("its directory is malformed")
}

pub(crate) fn as_python_finds_it(blob: &Blob) -> Result<Directory> {
    let tail_len = blob
        .len()
        .min((1 << 16) + (END_LEN + LOCATOR_64_LEN + END_64_LEN) as u64);
    let tail_start = blob.len() - tail_len;
    let tail = blob.slice(tail_start, tail_len).ok_or_else(malformed)?;
    let (end, size) = end_and_size(&tail.bytes()?).ok_or_else(malformed)?;
    let start = (tail_start + end as u64)
        .checked_sub(size)
        .ok_or_else(malformed)?;
    let mut entries = 0;
    let mut used = 0;
    while used < size {
        let entry = blob
            .slice(start + used, ENTRY_LEN)
            .ok_or_else(malformed)?
            .head(ENTRY_LEN)?;
        // The lengths of the name, the extra field and the comment.
        used += ENTRY_LEN
            + [28, 30, 32]
                .into_iter()
                .filter_map(|at| number(&entry, at, 2))
                .sum::<u64>();
        entries += 1;
        ENTRIES.check(entries)?;
    }
    Ok(Directory { start, entries })
}

/// Where in `tail` the directory ends, and its size.
fn end_and_size(tail: &[u8]) -> Option<(usize, u64)> {
    let last = tail.len().checked_sub(END_LEN)?;
    let has_no_comment = tail[last..].starts_with(END) && tail.ends_with(&[0, 0]);
    let end = if has_no_comment {
        last
    } else {
        tail.windows(END.len()).rposition(|window| window == END)?
    };
    if let Some(end_64) = end.checked_sub(LOCATOR_64_LEN + END_64_LEN)
        && tail[end - LOCATOR_64_LEN..].starts_with(LOCATOR_64)
        && tail[end_64..].starts_with(END_64)
    {
        return Some((end_64, number(tail, end_64 + 40, 8)?));
    }
    Some((end, number(tail, end + 12, 4)?))
}
