//! TensorBoard's event files: `Event` protocol buffers in TFRecord frames.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use prost::Message;

/// The fields that we write of TensorBoard's `event.proto`.
#[derive(Clone, PartialEq, Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Clone, PartialEq, Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

/// The status with which TensorBoard forgets what it has from that step on.
const START: i32 = 1;

#[derive(Clone, PartialEq, Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    value: Vec<Scalar>,
}

#[derive(Clone, PartialEq, Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// It is optional so that 0 is written too.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

const PREFIX: &str = "events.out.tfevents.";

pub(super) struct Events(File);

impl Events {
    /// `restart` is the step from which a run goes on that may have charted further.
    pub fn create(folder: &Path, restart: Option<u64>) -> io::Result<Self> {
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
        events.write(Event {
            file_version: Some("brain.Event:2".to_owned()),
            ..Event::default()
        })?;
        if let Some(step) = restart {
            events.write(Event {
                step: step + 1,
                session_log: Some(SessionLog { status: START }),
                ..Event::default()
            })?;
        }
        Ok(events)
    }

    pub fn scalars<'a>(
        &mut self,
        step: u64,
        scalars: impl Iterator<Item = (&'a str, f32)>,
    ) -> io::Result<()> {
        let scalars = scalars.map(|(tag, value)| Scalar {
            tag: tag.to_owned(),
            simple_value: Some(value),
        });
        self.write(Event {
            step,
            summary: Some(Summary {
                value: scalars.collect(),
            }),
            ..Event::default()
        })
    }

    fn write(&mut self, mut event: Event) -> io::Result<()> {
        event.wall_time = now().as_secs_f64();
        let event = event.encode_to_vec();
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

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes)
        .rotate_right(15)
        .wrapping_add(0xa282_ead8)
        .to_le_bytes()
}
