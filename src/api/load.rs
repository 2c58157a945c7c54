//! The one read that lint, inspect and migrate share.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::archive::{self, Folder, Members};
use crate::blob::Blob;
use crate::error::Within;
use crate::limits::Budget;
use crate::reading::Reading;
use crate::sb3::{self, Standalone};
use crate::text::{home_folder, listed};
use crate::{Checkpoint, Error, ErrorKind, FileKind, Finding, ReadOptions, Report, Result, Rule, Statistics, Value, edit, portable};

pub(super) enum Source<'a> {
    Path(&'a Path),
    Bytes(Vec<u8>),
}

/// SB3 lets a path leave out its `.zip`.
pub(super) fn resolve(path: &Path) -> PathBuf {
    let mut zipped = path.as_os_str().to_owned();
    zipped.push(".zip");
    if !path.exists() && Path::new(&zipped).is_file() { zipped.into() } else { path.to_owned() }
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
        let mut reading = Reading::new(options, &budget);
        let result = content(source, path.as_deref(), &mut reading, &mut report).map(|content| standalone = content);
        report.findings = reading.findings;
        result
    };
    if let Err(error) = run() {
        report.fail(error);
    }
    edit::suggest(&mut report.findings, report.checkpoint.as_ref());
    (report, standalone)
}

fn content(source: Source, path: Option<&Path>, reading: &mut Reading, report: &mut Report) -> Result<Option<Standalone>> {
    let blob = match (source, path.and_then(Folder::at)) {
        (Source::Bytes(bytes), _) => Blob::from(bytes),
        (Source::Path(given), None) => Blob::from_file(File::open(path.unwrap_or(given))?)?,
        (_, Some(folder)) => return folder.read(&mut reading.findings).and_then(|members| archive(&members, reading, report)),
    };
    let head = blob.head(512)?;
    if archive::is_zip(&head) {
        let is_member = |name: &str, all: &Members| sb3::is_member(name, all) || portable::is_member(name, all);
        let members = archive::members(&blob, reading.budget, is_member, &mut reading.findings)?;
        return archive(&members, reading, report);
    }
    report.kind = sb3::standalone_kind(&blob)?
        .map(|kind| if kind == crate::names::RecordKind::VecNormalize { FileKind::Statistics } else { FileKind::ReplayBuffer });
    let standalone = sb3::read_standalone(&blob, true, reading)?;
    if matches!(&standalone, Some(Standalone::Statistics(statistics)) if !statistics.is_finite()) {
        reading.report(Finding::refused(Rule::NonFinite, "statistics", "holds NaN or infinity"));
    }
    Ok(standalone)
}

fn archive(members: &Members, reading: &mut Reading, report: &mut Report) -> Result<Option<Standalone>> {
    report.kind = Some(FileKind::Checkpoint);
    let statistics =
        reading.options.statistics.as_deref().map(|path| statistics(path, reading).within(path.display())).transpose()?.flatten();
    let is_migrated = portable::is_present(members);
    let mut checkpoint = if is_migrated {
        migrated(members, statistics, reading)
    } else {
        sb3::assemble(sb3::read(members, reading)?, statistics, reading)
    }?;
    for (old, new) in &reading.allowed {
        checkpoint.history.extend(
            (old != new || !is_migrated).then(|| if old == new { format!("--allow {old}") } else { format!("--allow {old}={new}") }),
        );
    }
    if checkpoint.refused.is_empty() {
        checkpoint.check_structure()?;
    }
    let found = checkpoint.findings()?.into_iter().chain(sb3::newer_features(&checkpoint)).chain(home_paths(&checkpoint));
    found.for_each(|finding| reading.report(finding));
    report.checkpoint = Some(checkpoint);
    Ok(None)
}

fn statistics(path: &Path, reading: &mut Reading) -> Result<Option<Statistics>> {
    match sb3::read_standalone(&Blob::from_file(File::open(path)?)?, false, reading)? {
        Some(Standalone::Buffer(_)) => Err(Error::foreign("this is a replay buffer, not the statistics of VecNormalize")),
        Some(Standalone::Statistics(statistics)) => Ok(Some(*statistics)),
        None => Ok(None),
    }
}

/// The portable half is the checkpoint. A view beside it is read as strictly as any legacy file, and must agree.
fn migrated(members: &Members, statistics: Option<Statistics>, reading: &mut Reading) -> Result<Checkpoint> {
    let mut checkpoint = portable::read(members, reading.budget)?;
    if members.contains("data") {
        let options = reading.options.unchanging();
        let mut of_view = Reading::new(&options, reading.budget);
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
    checkpoint.statistics = statistics.or(checkpoint.statistics.take());
    edit::apply(&mut checkpoint, data, reading, |_| Vec::new()).map(|()| checkpoint)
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

fn home_paths(checkpoint: &Checkpoint) -> Vec<Finding> {
    let finding = |(key, value): (String, &Value)| {
        let mut home = None;
        value.walk(&mut |value, _| home = home.or_else(|| home_folder(value.as_str()?)));
        let finding = Finding::kept(Rule::HomePath, &key, format!("names the folder {}", home?));
        Some(if key.starts_with("policy_kwargs") { finding } else { finding.with("--drop", key) })
    };
    checkpoint.values().filter_map(finding).collect()
}
