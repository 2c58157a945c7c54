//! Reads a pickle's bytes. No length is used before it is checked against what is left.

use std::io::{BufRead, BufReader, Read};

use crate::error::{Error, Result};
use crate::fs::blob::{Blob, Reader};

/// Longer than any name or number of the text protocol, and than any sensible string in it.
const LONGEST_LINE: u64 = 16 << 20;

pub(crate) struct Cursor {
    blob: Blob,
    reader: BufReader<Reader>,
    position: u64,
    frame_end: u64,
}

impl Cursor {
    pub fn new(blob: &Blob) -> Self {
        Self {
            blob: blob.clone(),
            reader: blob.reader(),
            position: 0,
            frame_end: 0,
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn remaining(&self) -> u64 {
        self.blob.len() - self.position
    }

    pub(super) fn in_frame(&self) -> bool {
        self.position < self.frame_end
    }

    pub(super) fn start_frame(&mut self, len: u64) -> Result<()> {
        if self.in_frame() {
            return Err(Error::damaged("a frame starts inside another"));
        }
        if len > self.remaining() {
            return Err(cut_off());
        }
        self.frame_end = self.position + len;
        Ok(())
    }

    /// Python's two unpicklers disagree on an argument that crosses a frame's edge, so it is
    /// refused.
    pub(super) fn check_frame_edge(&self, opcode_start: u64) -> Result<()> {
        if opcode_start < self.frame_end && self.position > self.frame_end {
            return Err(Error::damaged("an argument crosses the edge of a frame"));
        }
        Ok(())
    }

    fn advance(&mut self, len: u64) -> Result<()> {
        if len > self.remaining() {
            return Err(cut_off());
        }
        self.position += len;
        Ok(())
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.advance(N as u64)?;
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// A little-endian number of `N` bytes.
    pub fn unsigned<const N: usize>(&mut self) -> Result<u64> {
        Ok(self
            .array::<N>()?
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    pub fn bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        self.advance(len)?;
        let mut bytes = vec![0; len as usize];
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// The next `len` bytes, without copying them.
    pub fn blob(&mut self, len: u64) -> Result<Blob> {
        let blob = self.blob.slice(self.position, len).ok_or_else(cut_off)?;
        self.advance(len)?;
        self.reader.seek_relative(len as i64)?;
        Ok(blob)
    }

    pub(super) fn line(&mut self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        self.position += self
            .reader
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)? as u64;
        if line.pop() == Some(b'\n') {
            Ok(line)
        } else {
            Err(cut_off())
        }
    }
}

fn cut_off() -> Error {
    Error::damaged("the pickle is cut off")
}
