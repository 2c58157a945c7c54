//! A zip's directory as Python's `zipfile` finds it.
//!
//! Python counts back from the end record by the directory's size, and reads entries until that
//! size is used up. The zip crate goes by the stated offset and the stated count. A file on which
//! the two differ would show us other members than SB3.

use std::io::{Read, Seek, SeekFrom};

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
    const RECORDS_LEN: u64 = (END_LEN + LOCATOR_64_LEN + END_64_LEN) as u64;
    let last = |len: u64| {
        let start = blob.len().saturating_sub(len);
        let tail = blob
            .slice(start, blob.len() - start)
            .ok_or_else(malformed)?;
        tail.head(len).map(|bytes| (start, bytes))
    };
    let (mut tail_start, mut tail) = last(RECORDS_LEN)?;
    if !has_no_comment(&tail) {
        (tail_start, tail) = last((1 << 16) + RECORDS_LEN)?;
    }
    let (end, size) = end_and_size(&tail).ok_or_else(malformed)?;
    let start = (tail_start + end as u64)
        .checked_sub(size)
        .ok_or_else(malformed)?;
    let mut entries = 0;
    let mut used = 0;
    let mut reader = blob.reader();
    reader.seek(SeekFrom::Start(start))?;
    while used < size {
        if start + used + ENTRY_LEN > blob.len() {
            return Err(malformed());
        }
        let mut entry = [0; ENTRY_LEN as usize];
        reader.read_exact(&mut entry)?;
        // The lengths of the name, the extra field and the comment.
        let lengths = [28, 30, 32]
            .into_iter()
            .filter_map(|at| number(&entry, at, 2));
        let rest: u64 = lengths.sum();
        reader.seek_relative(rest as i64)?;
        used += ENTRY_LEN + rest;
        entries += 1;
        ENTRIES.check(entries)?;
    }
    Ok(Directory { start, entries })
}

fn has_no_comment(tail: &[u8]) -> bool {
    tail.last_chunk::<END_LEN>()
        .is_some_and(|end| end.starts_with(END) && end.ends_with(&[0, 0]))
}

/// Where in `tail` the directory ends, and its size.
fn end_and_size(tail: &[u8]) -> Option<(usize, u64)> {
    let last = tail.len().checked_sub(END_LEN)?;
    let end = if has_no_comment(tail) {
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
