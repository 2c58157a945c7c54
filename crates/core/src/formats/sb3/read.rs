//! Reads the members of an SB3 archive into plain values.

use base64::Engine;

use super::decode::{Origin, decode};
use super::{Parts, networks};
use crate::error::{Error, ErrorKind, Result, Within};
use crate::formats::archive::Members;
use crate::formats::json;
use crate::formats::magic;
use crate::formats::zip::Checksums;
use crate::fs::blob::Blob;
use crate::limits::{ENTRIES, KEY};
use crate::lint::{Finding, Outcome, Reading, Rule};
use crate::model::saver::SB3;
use crate::model::{Checkpoint, Map, Release, Value, keys};
use crate::pickle;
use crate::pickle::names::Place;
use crate::pickle::torch;
use crate::text::{printable, shortened};

pub(super) const VERSION: &str = "_stable_baselines3_version";
pub(super) const SYSTEM_INFO: &str = "system_info.txt";
pub(super) const SERIALIZED: &str = ":serialized:";

/// Whether SB3 would read this member of an archive that has these.
pub(crate) fn is_member(name: &str, all: &Members) -> bool {
    all.contains("data")
        && all.contains("policy.pth")
        && (matches!(name, "data" | VERSION | SYSTEM_INFO) || name.ends_with(".pth"))
}

pub fn read(members: &Members, reading: &mut Reading) -> Result<Parts> {
    let mut parts = Parts {
        saved_by: saved_by(members)?,
        ..Parts::default()
    };
    let mut origin = origin_of(&parts.saved_by);
    // One broken value must not hide what the others hold.
    let mut first_error = None;
    let data = data(members, reading).within("data")?;
    origin.is_numpy_1 = origin.is_numpy_1.or_else(|| {
        ["observation_space", "action_space"]
            .iter()
            .find_map(|key| is_numpy_1(data.get(key)?))
    });
    let mut of_policy = Map::new();
    for (key, value) in data.into_iter() {
        let mut result = match value.get(SERIALIZED).map(pickle_in) {
            Some(blob) => blob.and_then(|blob| {
                if [networks::CLASS, networks::KWARGS].contains(&&*key) {
                    of_policy.insert(&key, blob.clone());
                }
                value_of(&key, &blob, origin, reading)
            }),
            None => Ok(Some(value)),
        };
        if key == networks::KWARGS
            && let Ok(Some(kwargs)) = &mut result
            && let Err(error) = networks::read_descriptions(kwargs)
        {
            result = Err(error);
        }
        if let Some(value) = settle(&mut first_error, &key, result, reading).within("data")? {
            parts.data.insert(key, value);
        }
    }
    for (member, blob) in members.iter() {
        let Some(name) = member.strip_suffix(".pth") else {
            continue;
        };
        if magic::is_legacy_torch(&blob.head(512)?) && !reading.is_edited(member) {
            let message = "has torch's format from before 1.6, which SB3 cannot load with torch 2.16 or later";
            reading.report(Finding::outdated(member, message));
        }
        let state = torch::read(blob, Checksums::UnlessZero, reading.budget)
            .and_then(|parsed| decode(member, parsed, Place::Torch, origin, reading));
        if let Some(state) = settle(&mut first_error, member, state, reading)? {
            parts.states.insert(name, state);
        }
    }
    if let Some(error) = first_error {
        return Err(error);
    }
    if let Some(Value::Dict(state)) = parts.states.get("policy") {
        let tensors = state.iter().filter_map(|entry| match entry {
            (Value::Str(name), Value::Tensor(tensor)) => Some((name, tensor.clone())),
            _ => None,
        });
        networks::recover(
            &mut parts.data,
            &of_policy,
            &tensors.collect(),
            origin,
            reading,
        )?;
    }
    Ok(parts)
}

/// For an archive of ours that keeps classes by name, whose `data` this is.
pub(crate) fn recover_imported(
    data: &mut Map<Value>,
    checkpoint: &Checkpoint,
    reading: &mut Reading,
) -> Result<()> {
    networks::recover(
        data,
        &Map::new(),
        &checkpoint.tensors,
        origin_of(&checkpoint.saved_by),
        reading,
    )
}

/// Keeps the first error for later, unless an edit settles it or the read cannot go on.
fn settle(
    first_error: &mut Option<Error>,
    key: &str,
    result: Result<Option<Value>>,
    reading: &mut Reading,
) -> Result<Option<Value>> {
    match result {
        Err(error) if reading.is_edited(key) && error.kind() != ErrorKind::Io => {
            reading.refuse(
                key,
                Finding::refused(Rule::Unreadable, key, error.message().clone()),
            );
            Ok(None)
        }
        Err(error) if matches!(error.kind(), ErrorKind::Limit | ErrorKind::Io) => {
            Err(error.within(shortened(key, 200)))
        }
        Err(error) => {
            first_error.get_or_insert_with(|| error.within(shortened(key, 200)));
            Ok(None)
        }
        Ok(value) => Ok(value),
    }
}

fn data(members: &Members, reading: &mut Reading) -> Result<Map<Value>> {
    let blob = members
        .get("data")
        .ok_or_else(|| Error::damaged("is missing"))?;
    if blob.head(3)? == json::BYTE_ORDER_MARK {
        reading.report(
            Finding::fixed(Rule::Repacked, "data", "starts with a byte order mark")
                .failing_before(Release::NONE),
        );
    }
    let mut text = json::text(blob, reading.budget)?;
    if json::replace_undecodable(&mut text) {
        reading.report(Finding::new(
            Rule::UnsupportedValue,
            Outcome::Loss,
            "data",
            "has bytes in a string that are not UTF-8, which become U+FFFD",
        ));
    }
    let (data, oversized) = json::parse_partly(&text, 1, reading.budget)?;
    let data = data.into_map().ok_or_else(|| {
        Error::foreign("is not a JSON object, so this is not a Stable-Baselines3 checkpoint")
    })?;
    for key in data.names() {
        KEY.check(key.len())?;
    }
    ENTRIES.check(data.len())?;
    let is_kept = |(key, value): &(String, Value)| {
        let is_refused = oversized.contains(key)
            && value.get(SERIALIZED).is_none()
            && !(is_only_compared(key) && value.as_f64().is_some());
        if is_refused {
            reading.refuse(
                key,
                Finding::refused(Rule::UnsupportedValue, key, json::OVERSIZED),
            );
        }
        !is_refused
    };
    Ok(data.into_iter().filter(is_kept).collect())
}

/// SB3 only divides by these and compares with them, so a float does for an integer of any size.
fn is_only_compared(key: &str) -> bool {
    matches!(
        key,
        "_total_timesteps" | "learning_starts" | "target_update_interval"
    )
}

/// Without `system_info.txt`, the names in a space show which numpy ran the schedules.
fn is_numpy_1(entry: &Value) -> Option<bool> {
    let bytes = base64::engine::general_purpose::STANDARD
        .decode(entry.get(SERIALIZED)?.as_str()?)
        .ok()?;
    let has = |name: &[u8]| bytes.windows(name.len()).any(|window| window == name);
    Some(has(b"numpy.core")).filter(|&is_old| is_old != has(b"numpy._core"))
}

/// The readable fields beside the pickle are never looked at: SB3 does not load them either.
fn pickle_in(text: &Value) -> Result<Blob> {
    let bytes = text
        .as_str()
        .and_then(|text| base64::engine::general_purpose::STANDARD.decode(text).ok());
    bytes
        .map(Blob::from)
        .ok_or_else(|| Error::damaged("the pickle is not strict base64"))
}

/// A pickle of its own, read as a learning rate would be.
pub(crate) fn read_schedule(
    blob: &Blob,
    numpy: Option<&str>,
    reading: &mut Reading,
) -> Result<Option<Value>> {
    let saved_by = Map::from_iter(numpy.map(|version| ("Numpy", version.to_owned())));
    value_of(
        keys::schedule::LEARNING_RATE,
        blob,
        origin_of(&saved_by),
        reading,
    )
}

fn value_of(
    key: &str,
    blob: &Blob,
    origin: Origin,
    reading: &mut Reading,
) -> Result<Option<Value>> {
    let parsed =
        pickle::parse(blob, reading.budget).map(|graph| (graph, torch::Storages::default()));
    decode(key, parsed, Place::Data, origin, reading)
}

/// The lines of `system_info.txt`, in either of its layouts.
fn saved_by(members: &Members) -> Result<Map<String>> {
    let mut saved_by: Map<_> = member_text(members, SYSTEM_INFO)?
        .lines()
        .filter_map(|line| line.split_once(':'))
        .map(|(key, value)| (clean_line(key), clean_line(value)))
        .collect();
    let version = clean_line(&member_text(members, VERSION)?);
    if !saved_by.contains(SB3) && !version.is_empty() {
        saved_by.insert(SB3, version);
    }
    Ok(saved_by)
}

fn clean_line(text: &str) -> String {
    printable(&shortened(
        text.trim_start_matches(['\u{feff}', '-']).trim(),
        200,
    ))
}

fn member_text(members: &Members, name: &str) -> Result<String> {
    const LONGEST: u64 = 8192;
    let Some(blob) = members.get(name) else {
        return Ok(String::new());
    };
    Ok(String::from_utf8_lossy(&blob.head(LONGEST)?).into_owned())
}

fn origin_of(saved_by: &Map<String>) -> Origin {
    let python = version_of(saved_by, "Python");
    let numpy = version_of(saved_by, "Numpy");
    Origin {
        python_minor: minor_of(&python, 3),
        is_numpy_1: numpy.first().map(|&major| major < 2),
        is_standalone: false,
        numpy_2_minor: minor_of(&numpy, 2),
    }
}

/// The numbers that a version starts with. Empty if it is not stated.
fn version_of(saved_by: &Map<String>, software: &str) -> Vec<u32> {
    let Some(version) = saved_by.get(software) else {
        return Vec::new();
    };
    version
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect()
}

fn minor_of(version: &[u32], wanted_major: u32) -> Option<u32> {
    match *version {
        [major, minor, ..] if major == wanted_major => Some(minor),
        _ => None,
    }
}
