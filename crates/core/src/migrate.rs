//! One file in, one file out.

use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::error::{Error, ErrorKind, Result};
use crate::formats::sb3::Standalone;
use crate::fs::access::Access;
use crate::fs::output::is_same_file;
use crate::lint::{Finding, Outcome, Rule, Severity};
use crate::message;
use crate::model::classic::GYMNASIUM_1;
use crate::model::{Checkpoint, Value};
use crate::read::load;
use crate::read::load::Source;
use crate::read::{FileKind, ReadOptions, Report, input};
use crate::sidecar;
use crate::sidecar::AgentFiles;
use crate::write::commit::Existing;
use crate::write::options::Checks;
use crate::write::{Format, WriteOptions};

/// Reads `old` and writes it to `new`: a checkpoint, `VecNormalize` statistics or a replay buffer.
///
/// A checkpoint takes its [statistics](crate::AgentFiles) along. If it needs some and has none, the
/// output records that.
///
/// No input is ever replaced, under any name. The output gets the input's permissions. If it
/// replaces another archive, that one's `NAME.vecnormalize.pkl` and `NAME.replay_buffer.pkl` are
/// replaced too, or get `.bak` added to their names. [`Report::check`] tells whether it worked.
///
/// ```
/// # use ckpt_core as ckpt_migrate;
/// # std::env::set_current_dir("../..").unwrap();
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
    let mut write = write.clone().made_from(old, None);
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
    let (mut report, mut standalone) = load::load(Source::Path(old, None), read);
    write = write.made_from(old, report.files.statistics.path.as_deref());
    if let Err(error) = upgrade_spaces(&mut report, standalone.as_mut(), &write) {
        report.fail(error);
    }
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
            let files = &mut report.files;
            report
                .findings
                .extend(plan_sidecars(new, checkpoint, files, read, &mut write));
            write.save_sound(checkpoint, new, &checks, &mut report.findings)
        }
        (None, Some(standalone)) => write.save_standalone(&standalone, new, &checks),
        (None, None) => Err(Error::invalid("nothing is left to write").within(old.display())),
    };
    match placed {
        Ok(placed) => {
            report.findings.extend(placed.findings);
            if let (Some(buffer), None) = (&report.files.replay_buffer.path, &write.buffer)
                && read.reshape.is_empty()
            {
                report
                    .findings
                    .extend(sidecar::buffer_left_behind(buffer, new));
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

/// Writes today's bounds of CartPole, unless the output is for a release from before them.
fn upgrade_spaces(
    report: &mut Report,
    standalone: Option<&mut Standalone>,
    write: &WriteOptions,
) -> Result<()> {
    let is_for_today = write.oldest.is_none_or(|oldest| oldest >= GYMNASIUM_1);
    // Statistics name no release, but Gymnasium 1 came with numpy 2.
    let is_of_numpy_2 = report
        .findings
        .iter()
        .any(|finding| finding.rule == Rule::NumpyPrivate);
    match (&mut report.checkpoint, standalone) {
        (Some(checkpoint), _) if is_for_today && write.format != Format::Portable => {
            checkpoint.upgrade_cartpole_space()?
        }
        (_, Some(Standalone::Statistics(statistics))) if is_for_today && !is_of_numpy_2 => {
            if statistics.upgrade_cartpole_space()? {
                report.findings.push(Finding::old_cartpole_space());
            }
        }
        _ => report
            .findings
            .retain(|finding| finding.rule != Rule::ObservationBounds),
    }
    Ok(())
}

/// Decides which sidecar files are written with the archive, and which make way for it.
fn plan_sidecars(
    new: &Path,
    checkpoint: &Checkpoint,
    files: &mut AgentFiles,
    read: &ReadOptions,
    write: &mut WriteOptions,
) -> Option<Finding> {
    let statistics = &files.statistics;
    if write.omits_sidecar {
        // Those that are named after the input are migrated on their own.
        let has_named_file = sidecar::has_named_statistics(files.archive.as_deref()?);
        write.rescues_statistics &= !has_named_file;
        return None;
    }
    // As for an unpacked checkpoint and the zip that it becomes.
    let is_in_place = |found| is_same_file(found, &sidecar::statistics_path(new));
    write.omits_sidecar = read.reshape.is_empty() && statistics.found().is_some_and(is_in_place);

    let of_input = sidecar::named_sidecars(files.archive.as_deref()?);
    let mut stale = sidecar::named_sidecars(new);
    stale.retain(|path| {
        path.is_file()
            && !of_input.iter().any(|own| is_same_file(own, path))
            && !sidecar::is_sidecar_of(path, checkpoint, read)
    });
    stale.retain(|path| {
        !write.keeps_replay_buffer || FileKind::of(path).ok() != Some(FileKind::ReplayBuffer)
    });
    write.placement.sidecars = stale;
    if write.is_slim {
        return None;
    }
    if read.reshape.is_empty() {
        files.find_replay_buffer(checkpoint, read);
        return None;
    }
    // The buffer holds the observations from before the change.
    let unchanged = read.without_reshape();
    let original = unchanged.examine(files.archive.as_deref()?).checkpoint?;
    files.find_replay_buffer(&original, &unchanged);
    carry_buffer(files.replay_buffer.path.as_deref()?, read, write)
}

/// The buffer of a reshaped agent would no longer fit, so it is reshaped too, or the finding says
/// why not.
fn carry_buffer(path: &Path, read: &ReadOptions, write: &mut WriteOptions) -> Option<Finding> {
    let key = path.to_string_lossy();
    let why = match read.for_reshaped_buffer().open_replay_buffer(path) {
        Ok(buffer) => {
            write.buffer.get_or_insert(buffer);
            write.placement.protected.push(path.to_owned());
            return Some(Finding::changed(
                Rule::Sidecar,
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
        Rule::Sidecar,
        &key,
        format!("is a replay buffer, and is left behind, since {why}"),
    ))
}

impl WriteOptions {
    /// Protects `old` and its statistics, and takes the permissions of the more private.
    #[doc(hidden)]
    pub fn made_from(mut self, old: &Path, statistics: Option<&Path>) -> Self {
        let inputs = input::files(&input::resolve(old));
        let sources = inputs
            .first()
            .map(PathBuf::as_path)
            .into_iter()
            .chain(statistics);
        let most_private = sources.min_by_key(|path| Access::at(path).map(Access::readers));
        self.placement.source = most_private.map(Path::to_owned);
        self.placement.protected.extend(inputs);
        self.placement
            .protected
            .extend(statistics.map(Path::to_owned));
        self
    }
}

/// This runs before the SB3 part is built, so that one refusal names every remedy.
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

/// Whatever is written must open with the options that read its input.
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
            message![
                "it is not written, since it would not open: ",
                finding.message.clone()
            ],
        )),
        None => Ok(()),
    }
}
