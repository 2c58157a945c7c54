//! TensorBoard's event files: `Event` protocol buffers in TFRecord frames.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

/// Each is a field's number, shifted by three bits, and its wire type.
const EVENT_WALL_TIME: u8 = 1 << 3 | 1;
const EVENT_STEP: u8 = 2 << 3;
const EVENT_FILE_VERSION: u8 = 3 << 3 | 2;
const EVENT_SUMMARY: u8 = 5 << 3 | 2;
const SUMMARY_VALUE: u8 = 1 << 3 | 2;
const VALUE_TAG: u8 = 1 << 3 | 2;
const VALUE_SIMPLE: u8 = 2 << 3 | 5;

const PREFIX: &str = "events.out.tfevents.";

pub(super) struct Events(File);

impl Events {
    pub fn create(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        // TensorBoard reads a folder's files in the order of their names, so this must come last.
        let mut second = now().as_secs();
        for entry in fs::read_dir(folder)? {
            if let Some(earlier) = second_in(&entry?.file_name().to_string_lossy()) {
                second = second.max(earlier.saturating_add(1));
            }
        }
        let name = format!("{PREFIX}{second}.ckpt-resume.{}", std::process::id());
        let mut events = Self(File::create_new(folder.join(name))?);
        events.write(0, &delimited(EVENT_FILE_VERSION, b"brain.Event:2"))?;
        Ok(events)
    }

    pub fn scalars<'a>(
        &mut self,
        step: u64,
        scalars: impl Iterator<Item = (&'a str, f32)>,
    ) -> io::Result<()> {
        let value = |(tag, value): (&str, f32)| {
            delimited(
                SUMMARY_VALUE,
                &[
                    &delimited(VALUE_TAG, tag.as_bytes())[..],
                    &[VALUE_SIMPLE],
                    &value.to_le_bytes(),
                ]
                .concat(),
            )
        };
        self.write(
            step,
            &delimited(EVENT_SUMMARY, &scalars.flat_map(value).collect::<Vec<_>>()),
        )
    }

    fn write(&mut self, step: u64, content: &[u8]) -> io::Result<()> {
        let event = [
            &[EVENT_WALL_TIME][..],
            &now().as_secs_f64().to_le_bytes(),
            &[EVENT_STEP],
            &varint(step),
            content,
        ]
        .concat();
        let len = (event.len() as u64).to_le_bytes();
        self.0
            .write_all(&[&len[..], &checksum(&len), &event, &checksum(&event)].concat())
    }
}

fn second_in(name: &str) -> Option<u64> {
    name.strip_prefix(PREFIX)?.split('.').next()?.parse().ok()
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn delimited(field: u8, bytes: &[u8]) -> Vec<u8> {
    [&[field][..], &varint(bytes.len() as u64), bytes].concat()
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes)
        .rotate_right(15)
        .wrapping_add(0xa282_ead8)
        .to_le_bytes()
}
