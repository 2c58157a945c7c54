//! What there is to say of a folder's files, each cause once.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use super::arguments::Arguments;
use super::lines;
use crate::cli::command::{Command, remedies};
use crate::cli::findings::{NAMED_FAILURES, NAMED_OTHERS, counted, failures, outline, some_files};
use crate::cli::program::RED;
use crate::jobs::{MigratedFile, MigrationReport, Status};
use ckpt_core::Remedy;
use ckpt_core::lint::{Finding, Outcome};
use ckpt_core::read::FileKind;
use ckpt_core::text::listed;

/// Up to this many files each get a line.
const FEW_FILES: usize = 12;

pub fn successes(results: &MigrationReport, is_dry_run: bool) -> String {
    let done: Vec<_> = results
        .files
        .iter()
        .filter(|file| file.error.is_none())
        .collect();
    let mut text = String::new();
    if done.len() <= FEW_FILES {
        text.extend(done.iter().map(|file| lines::headline(file, is_dry_run)));
    }
    let mut causes: IndexMap<_, Vec<(&Path, &Finding)>> = IndexMap::new();
    for file in done.iter().filter(|file| file.status == Status::Migrated) {
        for finding in file.findings.iter().filter(|finding| {
            finding.outcome != Outcome::Fixed && lines::routine(finding).is_none()
        }) {
            let cause = (
                finding.outcome != Outcome::Loss,
                finding.rule,
                outline(&finding.message),
            );
            causes.entry(cause).or_default().push((&file.old, finding));
        }
    }
    causes.sort_by_key(|&(is_warning, ..), _| is_warning);
    for found in causes.values() {
        let (_, first) = found[0];
        let paths = Vec::from_iter(found.iter().map(|&(path, _)| path).collect::<IndexSet<_>>());
        let keys = Vec::from_iter(
            found
                .iter()
                .map(|(_, finding)| &finding.key)
                .collect::<IndexSet<_>>(),
        );
        let is_uniform = found
            .iter()
            .all(|(_, other)| (&other.message, &other.remedy) == (&first.message, &first.remedy));
        let caveat = if is_uniform {
            ""
        } else {
            ", with the words of the first"
        };
        text += lines::finding_line(first, &listed(&keys)).trim_start();
        text += &format!(
            "  in {}{caveat}: {}\n",
            counted(paths.len(), "file"),
            some_files(&paths, NAMED_OTHERS)
        );
    }
    text
}

/// `command` is the one that was typed.
pub fn complaints(results: &MigrationReport, arguments: &Arguments, command: &Command) -> String {
    let mut errors = Vec::new();
    let mut causes: IndexMap<_, Vec<&MigratedFile>> = IndexMap::new();
    for file in &results.files {
        match &file.error {
            Some(error) if file.refusals().next().is_none() => {
                errors.push((file.old.clone(), error.clone()))
            }
            Some(error) => {
                let failure = (file.status == Status::Failed).then(|| error.message());
                let cause = (
                    failure,
                    outline(&lines::refusals(file)),
                    remedies(file.refusals()),
                );
                causes.entry(cause).or_default().push(file);
            }
            None => {}
        }
    }
    let mut text = failures(&errors);
    for files in causes.values() {
        text += &match files[..] {
            [file] => lines::complaint(file, &arguments.command_for(file)),
            _ => refusal(files, results, arguments, command),
        };
    }
    text
}

fn refusal(
    files: &[&MigratedFile],
    results: &MigrationReport,
    arguments: &Arguments,
    command: &Command,
) -> String {
    let paths: Vec<_> = files.iter().map(|file| file.old.as_path()).collect();
    let count = counted(paths.len(), "file");
    let mut text = format!(
        "{RED}refused:{RED:#} {count}: {}\n",
        some_files(&paths, NAMED_FAILURES)
    );
    text += &lines::refusals(files[0]);
    if !lines::can_go_on(files[0]) {
        return text;
    }
    text += lines::GO_ON;
    // On the whole folder, --set and --drop would change the other files too.
    let of_kind = results
        .files
        .iter()
        .filter(|file| file.kind == files[0].kind);
    let is_all = files[0].kind == Some(FileKind::Checkpoint) && of_kind.count() == files.len();
    if is_all
        || files[0]
            .refusals()
            .all(|finding| matches!(finding.remedy[..], [Remedy::Allow(_), ..]))
    {
        return text + &format!("  {}\n", command.settling(files[0].refusals()));
    }
    for file in files {
        text += &format!(
            "  {}\n",
            arguments.command_for(file).settling(file.refusals())
        );
    }
    text
}
