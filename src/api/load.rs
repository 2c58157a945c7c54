//! The one read that lint, inspect and migrate share.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::{FileKind, ReadOptions, Report, beside};
use crate::base::blob::Blob;
use crate::base::limits::Budget;
use crate::base::text::{home_folder, is_absolute, is_within, listed};
use crate::base::{Error, ErrorKind, Result, Within, magic};
use crate::edit;
use crate::formats::archive::{self, Folder, Members};
use crate::formats::portable;
use crate::formats::sb3::{self, Standalone};
use crate::lint::{Finding, Reading, Rule};
use crate::model::{Checkpoint, RecordKind, Statistics, Value};

pub(super) enum Source<'a> {
    Path(&'a Path),
    Bytes(Vec<u8>),
}

/// SB3 lets a path leave out its `.zip`.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let zipped = crate::base::output::with_suffix(path, ".zip");
    if !path.exists() && zipped.is_file() { zipped } else { path.to_owned() }
}

/// The files that reading `path` opens.
pub(super) fn inputs(path: &Path) -> Vec<PathBuf> {
    Folder::at(path).map_or_else(|| vec![path.to_owned()], |folder| folder.names.iter().map(|name| path.join(name)).collect())
}

fn size(path: &Path) -> Result<u64> {
    let size = |file: &PathBuf| match fs::metadata(file)? {
        metadata if metadata.is_file() => Ok(metadata.len()),
        metadata if metadata.is_dir() => {
            fs::read_dir(file)?;
            let zipped = crate::base::output::named_after(file, ".zip");
            if zipped.is_file() {
                return Err(Error::foreign(format!("this is a folder; the model is {}", zipped.display())));
            }
            Err(Error::foreign("this folder does not hold a checkpoint's members: `data` and policy.pth, or manifest.json"))
        }
        _ => Err(Error::new(ErrorKind::Io, "this is not a regular file")),
    };
    inputs(path).iter().map(size).sum()
}

/// The report, and the content if that is not a checkpoint.
pub(super) fn load(source: Source, options: &ReadOptions) -> (Report, Option<Standalone>) {
    let path = if let Source::Path(path) = source { Some(resolve(path)) } else { None };
    let (mut report, mut standalone) = (Report::of(path.clone()), None);
    let run = || {
        let input_size = match (&source, &path) {
            (Source::Bytes(bytes), _) => bytes.len() as u64,
            (_, path) => path.as_deref().map_or(Ok(0), size)?,
        };
        let statistics_size = options.statistics.as_deref().map_or(Ok(0), |path| size(path).within(path.display()))?;
        let budget = Budget::new(input_size.saturating_add(statistics_size), options.max_size)?;
        let mut reading = options.reading(&budget);
        let result = content(source, path.as_deref(), options, &mut reading, &mut report).map(|content| standalone = content);
        report.findings = reading.findings;
        report.absent_keys = reading.absent;
        result
    };
    if let Err(error) = run() {
        report.fail(error);
    }
    edit::suggest(&mut report.findings, report.checkpoint.as_ref());
    (report, standalone)
}

fn content(
    source: Source,
    path: Option<&Path>,
    options: &ReadOptions,
    reading: &mut Reading,
    report: &mut Report,
) -> Result<Option<Standalone>> {
    let blob = match (source, path.and_then(Folder::at)) {
        (Source::Bytes(bytes), _) => Blob::from(bytes),
        (Source::Path(given), None) => Blob::from_file(File::open(path.unwrap_or(given))?)?,
        (_, Some(folder)) => {
            return folder.read(&mut reading.findings).and_then(|members| archive(&members, path, options, reading, report));
        }
    };
    if magic::is_zip(&blob.head(4)?) && !archive::is_torch_file(&blob)? {
        let is_member = |name: &str, all: &Members| sb3::is_member(name, all) || portable::is_member(name, all);
        let members = archive::members(&blob, reading.budget, is_member, &mut reading.findings)?;
        return archive(&members, path, options, reading, report);
    }
    let kind = sb3::standalone_kind(&blob)?;
    report.kind = kind.map(FileKind::of_record);
    let standalone = standalone(&blob, kind, true, options, reading)?;
    for finding in standalone.iter().flat_map(Standalone::newer_features) {
        reading.report(finding);
    }
    if matches!(&standalone, Some(Standalone::Statistics(statistics)) if !statistics.is_finite()) {
        reading.report(Finding::refused(Rule::NonFinite, "statistics", "holds NaN or infinity"));
    }
    Ok(standalone)
}

fn archive(
    members: &Members,
    path: Option<&Path>,
    options: &ReadOptions,
    reading: &mut Reading,
    report: &mut Report,
) -> Result<Option<Standalone>> {
    report.kind = Some(FileKind::Checkpoint);
    let statistics =
        options.statistics.as_deref().map(|path| statistics(path, options, reading).within(path.display())).transpose()?.flatten();
    let is_migrated = portable::is_present(members);
    let mut checkpoint =
        if is_migrated { migrated(members, statistics, options, reading) } else { legacy(members, statistics, options, reading) }?;
    for (old, new) in &reading.kept_classes {
        checkpoint.history.extend(
            (old != new || !is_migrated).then(|| if old == new { format!("--allow {old}") } else { format!("--allow {old}={new}") }),
        );
    }
    if checkpoint.refused.is_empty() {
        checkpoint.check_structure()?;
    }
    let mut found = checkpoint.findings()?;
    if checkpoint.statistics.is_none() && checkpoint.shows_statistics() != Some(false) {
        let beside = path.map(|path| beside::statistics_beside(path, &checkpoint)).unwrap_or_default();
        checkpoint.has_statistics_beside = !beside.is_empty();
        if checkpoint.needs_statistics() {
            found.push(beside::missing_statistics(&checkpoint, &beside));
        }
    }
    if let Some(path) = path {
        found.extend(beside::stray_statistics(path, &checkpoint));
    }
    if !is_migrated {
        found.extend(sb3::several_groups(&checkpoint));
    }
    found.extend(sb3::newer_features(&checkpoint));
    found.extend(machine_paths(&checkpoint));
    for finding in found {
        reading.report(edit::in_view_of_edits(finding, &options.edits.list));
    }
    for finding in reading.findings.iter_mut().filter(|finding| finding.is_refusal()) {
        let attribute = finding.exact_key.split('.').next().unwrap_or_default();
        finding.hides_setting = attribute == "policy_kwargs" || checkpoint.algorithm.has_setting(attribute);
    }
    report.checkpoint = Some(checkpoint);
    Ok(None)
}

fn statistics(path: &Path, options: &ReadOptions, reading: &mut Reading) -> Result<Option<Statistics>> {
    let blob = Blob::from_file(File::open(path)?)?;
    let kind = sb3::standalone_kind(&blob)?;
    if kind == Some(RecordKind::ReplayBuffer) {
        return Err(Error::foreign("this is a replay buffer, not the statistics that VecNormalize.save() writes"));
    }
    if magic::is_zip(&blob.head(4)?) && archive::holds_checkpoint(&blob, reading.budget, 0)? {
        return Err(Error::foreign(
            "this is a saved model, not VecNormalize statistics. Those come from env.save(), not from model.save()",
        ));
    }
    if kind.is_none() && !magic::is_pickle(&blob.head(2)?) && !magic::is_stand_in(&blob.head(512)?) {
        return Err(Error::foreign("this is not a pickle, so it is not the statistics that VecNormalize.save() writes"));
    }
    match standalone(&blob, kind, false, options, reading)? {
        Some(Standalone::Statistics(statistics)) => Ok(Some(*statistics)),
        _ => Ok(None),
    }
}

/// The statistics at `path`, unless they are refused.
pub(super) fn statistics_at(path: &Path) -> Result<Option<Statistics>> {
    let options = ReadOptions::new();
    statistics(path, &options, &mut options.reading(&Budget::small()))
}

/// Whether the statistics at `path` can be read, and could be those of `checkpoint`.
pub(super) fn fits(path: &Path, checkpoint: &Checkpoint) -> bool {
    match statistics_at(path) {
        Ok(Some(statistics)) if !checkpoint.is_network_refused() => statistics.check_against(&checkpoint.observation_space).is_ok(),
        Ok(_) => true,
        Err(error) => error.kind() == ErrorKind::Limit,
    }
}

/// `None` if the object as a whole was refused. Edits apply if the pickle is `the_input`, and else only those of its key.
fn standalone(
    blob: &Blob,
    kind: Option<RecordKind>,
    the_input: bool,
    options: &ReadOptions,
    reading: &mut Reading,
) -> Result<Option<Standalone>> {
    let Some(kind) = kind else { return Err(sb3::other_pickles::what_else(blob, reading)?) };
    let key = sb3::key_of(kind);
    let Some(object) = sb3::read_object(blob, kind, reading)? else {
        if the_input && !reading.findings.iter().any(Finding::is_refusal) {
            return Err(Error::invalid(format!("`{key}` is all that the file holds, so nothing would be left to write")));
        }
        return Ok(None);
    };
    let object = edit::apply_to_object(key, object, the_input, &options.edits, reading)?;
    sb3::assemble_object(kind, object, reading)
}

fn legacy(members: &Members, statistics: Option<Statistics>, options: &ReadOptions, reading: &mut Reading) -> Result<Checkpoint> {
    let parts = sb3::read(members, reading)?;
    let sb3::Draft { mut checkpoint, data, saved_exploration } = sb3::assemble(parts, statistics, reading)?;
    edit::apply(&mut checkpoint, data, &options.edits, reading, sb3::upgrade_model)?;
    if let Some(saved) = saved_exploration {
        sb3::compare_exploration(&saved, &checkpoint, reading);
    }
    Ok(checkpoint)
}

/// The portable half is the checkpoint. A view beside it is read as strictly as any legacy file, and must agree.
fn migrated(members: &Members, statistics: Option<Statistics>, options: &ReadOptions, reading: &mut Reading) -> Result<Checkpoint> {
    let mut checkpoint = portable::read(members, reading.budget)?;
    if members.contains("data") {
        let unchanging = options.unchanging();
        let budget = reading.budget.again();
        let mut of_view = unchanging.reading(&budget);
        let parts = sb3::read(members, &mut of_view);
        // The portable half reports each class itself, where edits apply; one that only the view names is a difference.
        of_view.findings.into_iter().filter(|finding| finding.rule != Rule::UserClass).for_each(|finding| reading.report(finding));
        let differing = sb3::difference(&checkpoint, &parts?);
        if !differing.is_empty() {
            let message = format!("and the SB3 view differ in {}; remove the half that you do not want", listed(&differing));
            reading.report(Finding::refused(Rule::HalvesDisagree, "manifest.json", message));
        }
    }
    let mut data = checkpoint.data();
    for (key, value) in data.iter_mut() {
        allow_classes(key, value, reading)?;
    }
    for (key, value) in checkpoint.statistics.iter_mut().flat_map(|statistics| statistics.attributes.iter_mut()) {
        allow_classes(&format!("statistics.{key}"), value, reading)?;
    }
    let is_dropped = options.edits.list.iter().any(|edit| edit.key == "statistics" && edit.value.is_none());
    if let Some(class) = checkpoint.statistics.as_mut().and_then(|statistics| statistics.class.as_mut())
        && !is_dropped
        && statistics.is_none()
    {
        *class = reading.class_that_stays("statistics", class.clone(), false);
    }
    if let (Some(own), Some(given)) = (&checkpoint.statistics, &statistics)
        && (own.observations != given.observations || own.returns != given.returns)
    {
        reading.report(Finding::changed(
            Rule::StatisticsMismatch,
            "statistics",
            "of the archive differ from those given, which replace them",
        ));
    }
    checkpoint.statistics = statistics.or(checkpoint.statistics.take());
    sb3::repair(&mut data, reading);
    edit::apply(&mut checkpoint, data, &options.edits, reading, |_| Vec::new()).map(|()| checkpoint)
}

/// What a manifest records is not permission, so each class in it is asked about again.
fn allow_classes(key: &str, value: &mut Value, reading: &mut Reading) -> Result<()> {
    match value {
        Value::Class(class) => {
            reading.budget.callables.charge(class.is_users().into())?;
            *class = reading.class(key, class.clone(), false);
            Ok(())
        }
        Value::Dict(entries) => entries.iter_mut().try_for_each(|(name, value)| {
            allow_classes(key, name, reading)?;
            allow_classes(
                &name.as_str().filter(|name| key.len() + name.len() < 200).map_or_else(|| key.to_owned(), |name| format!("{key}.{name}")),
                value,
                reading,
            )
        }),
        Value::Object(_, fields) => fields.iter_mut().try_for_each(|(_, value)| allow_classes(key, value, reading)),
        Value::List(items)
        | Value::Tuple(items)
        | Value::Set(items)
        | Value::FrozenSet(items)
        | Value::Deque(items, _)
        | Value::ObjectArray(_, items) => items.iter_mut().try_for_each(|item| allow_classes(key, item, reading)),
        _ => Ok(()),
    }
}

/// Paths that tell of the machine that saved the file, or that SB3 would write to on this one.
fn machine_paths(checkpoint: &Checkpoint) -> Vec<Finding> {
    let mut found = Vec::new();
    for (key, value) in checkpoint.values() {
        let mut home = None;
        value.walk(&mut |value, _| home = home.or_else(|| home_folder(value.as_str()?)));
        let message = match (home, value.as_str()) {
            (Some(home), _) => format!("names the folder {home}"),
            (None, Some(log)) if key == "tensorboard_log" && (is_absolute(log) || log.split(['/', '\\']).any(|part| part == "..")) => {
                format!("is {value}, so learn() writes outside the working folder")
            }
            _ => continue,
        };
        let finding = Finding::kept(Rule::HomePath, &key, message);
        found.push(if is_within(&key, "policy_kwargs") { finding } else { finding.with("--drop", key) });
    }
    found
}
