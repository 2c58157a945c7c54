//! Reads the objects that SB3 pickles on their own: statistics and replay buffers.

use std::fs::File;
use std::path::Path;

use super::ReadOptions;
use crate::edit;
use crate::error::{Error, Result};
use crate::formats::archive;
use crate::formats::content::{Content, Probe};
use crate::formats::magic;
use crate::formats::sb3;
use crate::formats::sb3::{Standalone, other_pickles};
use crate::fs::blob::Blob;
use crate::lint::{Finding, Reading};
use crate::model::{RecordKind, Statistics};

/// Every edit applies to the input itself. To a file that comes with it, only those under its key
/// do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Input,
    Companion,
}

/// `None` if the object as a whole was refused.
pub fn read(
    probe: Probe,
    role: Role,
    options: &ReadOptions,
    reading: &mut Reading,
) -> Result<Option<Standalone>> {
    let Content::Object(kind) = probe.content else {
        return Err(other_pickles::what_else(probe, reading)?);
    };
    let key = sb3::key_of(kind);
    let parsed = probe.parse(reading.budget);
    let Some(object) = sb3::read_object(parsed, kind, reading)? else {
        if role == Role::Input && !reading.findings.iter().any(Finding::is_refusal) {
            return Err(Error::invalid(format!(
                "`{key}` is all that the file holds, so nothing would be left to write"
            )));
        }
        return Ok(None);
    };
    let object = edit::apply_to_object(key, object, role == Role::Input, &options.edits, reading)?;
    sb3::assemble_object(kind, object, reading)
}

/// The statistics that go with a checkpoint, unless they are refused.
pub(crate) fn statistics(
    path: &Path,
    options: &ReadOptions,
    reading: &mut Reading,
) -> Result<Option<Statistics>> {
    let probe = Probe::new(Blob::from_file(File::open(path)?)?)?;
    let problem = match probe.content {
        Content::Object(RecordKind::ReplayBuffer) => {
            "this is a replay buffer, not the statistics that VecNormalize.save() writes"
        }
        Content::Zip if archive::holds_checkpoint(&probe.blob, reading.budget, 0)? => {
            "this is a saved model, not VecNormalize statistics. Those come from env.save(), not from model.save()"
        }
        _ if magic::is_pickle(&probe.head) || magic::is_stand_in(&probe.head) => {
            return Ok(match read(probe, Role::Companion, options, reading)? {
                Some(Standalone::Statistics(statistics)) => Some(*statistics),
                _ => None,
            });
        }
        _ => "this is not a pickle, so it is not the statistics that VecNormalize.save() writes",
    };
    Err(Error::foreign(problem))
}
