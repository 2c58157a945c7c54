//! One file in, one file out.

use std::path::Path;

use same_file::Handle;

use super::load::{self, Source};
use super::place::Existing;
use super::write::Checks;
use super::{Format, ReadOptions, Report, WriteOptions, beside, input, side_files};
use crate::base::access::Access;
use crate::base::{Error, ErrorKind, Result};
use crate::formats::sb3::Standalone;
use crate::lint::{Finding, Outcome, Rule, Severity};
use crate::model::{Checkpoint, Value};

/// Reads `old` and writes it to `new`: a checkpoint, `VecNormalize` statistics or a replay buffer.
///
/// No input is ever replaced, under any name. The output gets the input's permissions. If it
/// replaces another archive, that one's `NAME.vecnormalize.pkl` and `NAME.replay_buffer.pkl` are
/// replaced too, or get `.bak` added to their names. [`Report::check`] tells whether it worked.
///
/// ```
/// use ckpt_migrate::{ReadOptions, WriteOptions, migrate};
///
/// # let folder = tempfile::tempdir()?;
/// # let new = folder.path().join("new.zip");
/// let old = "fixtures/legacy/ppo-cartpole.zip";
/// let report = migrate(old, &new, &ReadOptions::new(), &WriteOptions::new());
/// report.check()?;
/// assert_eq!(report.written, [new]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn migrate(
    old: impl AsRef<Path>,
    new: impl AsRef<Path>,
    read: &ReadOptions,
    write: &WriteOptions,
) -> Report {
    let old = old.as_ref();
    let new = new.as_ref();
    // Left behind, they would be those of the old features.
    let mut read = read.clone();
    let mut taken = None;
    if !read.reshape.is_empty() && read.statistics.is_none() {
        (taken, _) = read.statistics_to_take(&input::resolve(old));
        read = taken.iter().fold(read, ReadOptions::vecnormalize);
    }
    let read = &read;
    let mut write = write.clone().made_from(old, read);
    if let Err(error) = write.placement.check(new) {
        let mut report = Report::of(None);
        report.failure = Some(error);
        return report;
    }
    let original = if write.placement.existing == Existing::BackUp && old.is_file() {
        Handle::from_path(old).ok()
    } else {
        None
    };
    let (mut report, standalone) = load::load(Source::Path(old, None), read);
    report.findings.extend(taken.map(|path| {
        Finding::changed(
            Rule::SideFile,
            &path.to_string_lossy(),
            "has the agent's statistics, which follow the change",
        )
    }));
    if write.format != Format::Portable || standalone.is_some() {
        refuse_newer_features(&mut report.findings, &write);
    }
    if report.check().is_err() {
        return report;
    }
    let is_near_limits =
        weight(report.checkpoint.as_ref(), standalone.as_ref()) > SURELY_WITHIN_LIMITS;
    let verify = |output: &Path| {
        if is_near_limits {
            check_limits(output, read)
        } else {
            Ok(())
        }
    };
    let checks = Checks {
        verify: &verify,
        original: original.as_ref(),
    };
    let placed = match (&report.checkpoint, standalone) {
        (Some(checkpoint), _) => {
            if !write.omits_twin {
                // An unpacked checkpoint has the side files of the zip that it becomes.
                let of_input = side_files(&input::resolve(old));
                write.placement.side_files = side_files(new)
                    .into_iter()
                    .filter(|path| !of_input.contains(path))
                    .collect();
                if !read.reshape.is_empty() && !write.is_slim {
                    report
                        .findings
                        .extend(carry_buffer(old, checkpoint, read, &mut write));
                }
            }
            write.save_sound(checkpoint, new, &checks, &mut report.findings)
        }
        (None, Some(standalone)) => write.save_standalone(&standalone, new, &checks),
        (None, None) => Err(Error::invalid("nothing is left to write").within(old.display())),
    };
    match placed {
        Ok(placed) => {
            report.findings.extend(placed.findings);
            if let Some(checkpoint) = report.checkpoint.as_ref()
                && !write.omits_twin
                && !write.is_slim
                && read.reshape.is_empty()
            {
                report.findings.extend(beside::buffers_left_behind(
                    &input::resolve(old),
                    new,
                    checkpoint,
                ));
            }
            report.written = placed.written;
            report.backup = placed.backup;
            report.was_done = placed.was_done;
        }
        Err(error) if error.kind() == ErrorKind::Refused => {}
        Err(error) => report.failure = Some(error),
    }
    report
}

/// The buffer beside a reshaped agent would no longer fit, so it is reshaped too, or the finding
/// says why not.
fn carry_buffer(
    old: &Path,
    checkpoint: &Checkpoint,
    read: &ReadOptions,
    write: &mut WriteOptions,
) -> Option<Finding> {
    let paths = beside::buffers_beside(&input::resolve(old), checkpoint);
    let key = paths.first()?.to_string_lossy();
    let why = match read.for_reshaped_buffer().open_replay_buffer(&paths[0]) {
        _ if paths.len() > 1 => {
            "it is one of several; migrate the agent's own with the same flags".to_owned()
        }
        Ok(buffer) => {
            write.buffer.get_or_insert(buffer);
            write.placement.protected.push(paths[0].clone());
            return Some(Finding::changed(
                Rule::SideFile,
                &key,
                "is the agent's replay buffer, and follows the change",
            ));
        }
        Err(error) => match error.findings() {
            [finding] if finding.rule == Rule::Reshaped => format!("it {}", finding.message),
            _ => error.to_string(),
        },
    };
    Some(Finding::kept(
        Rule::SideFile,
        &key,
        format!("is a replay buffer, and is left behind, since {why}"),
    ))
}

impl WriteOptions {
    /// Protects all that reading `old` opens, and takes the permissions of the most private.
    pub(crate) fn made_from(mut self, old: &Path, read: &ReadOptions) -> Self {
        let inputs = input::files(&input::resolve(old));
        let sources = inputs.first().into_iter().chain(&read.statistics);
        self.placement.source = sources
            .min_by_key(|path| Access::at(path).map(Access::readers))
            .cloned();
        self.placement.protected.extend(inputs);
        self.placement.protected.extend(read.statistics.clone());
        self
    }
}

/// This comes before the view is made, so that one refusal names every flag.
fn refuse_newer_features(findings: &mut [Finding], write: &WriteOptions) {
    for finding in findings
        .iter_mut()
        .filter(|finding| finding.rule == Rule::NewerFeature && finding.outcome == Outcome::Kept)
    {
        if finding.severity(write.oldest) == Severity::Error {
            finding.outcome = Outcome::Refused;
        }
    }
}

/// An output takes at most a few times the values and the text of its checkpoint, and the limits
/// are ten times this.
const SURELY_WITHIN_LIMITS: u64 = 200_000;

/// The number of values, where each 64 bytes that become text count as one.
fn weight(checkpoint: Option<&Checkpoint>, standalone: Option<&Standalone>) -> u64 {
    let mut total = 0;
    let mut add = |value: &Value, _| {
        let text_len = match value {
            Value::Str(text) => text.len() as u64,
            Value::Bytes(bytes) => bytes.len() as u64,
            Value::Array(array) | Value::Tensor(array) if checkpoint.is_some() => array.byte_len(),
            _ => 0,
        };
        total += 1 + text_len / 64;
    };
    for (_, value) in checkpoint.into_iter().flat_map(Checkpoint::values) {
        value.walk(&mut add);
    }
    if let Some(Standalone::Buffer(buffer)) = standalone {
        for (_, value) in &buffer.attributes {
            value.walk(&mut add);
        }
    }
    total
}

/// Whatever is written must open with the flags that read its input.
fn check_limits(output: &Path, read: &ReadOptions) -> Result<()> {
    let report = read.unchanging().max_size(read.max_size).examine(output);
    let is_over = report
        .failure
        .is_some_and(|failure| failure.kind() == ErrorKind::Limit);
    match report
        .findings
        .iter()
        .find(|finding| is_over && finding.rule == Rule::Unreadable)
    {
        Some(finding) => Err(Error::new(
            ErrorKind::Limit,
            format!(
                "it is not written, since it would not open: {}",
                finding.message
            ),
        )),
        None => Ok(()),
    }
}
