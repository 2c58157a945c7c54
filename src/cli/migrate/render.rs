//! What `ckpt-migrate` tells the user.

use super::arguments::Arguments;
use super::causes;
use super::lines::{complaint, success};
use super::record::Record;
use crate::cli::command::Command;
use crate::cli::findings::{NAMED_OTHERS, counted, shown, some_files};
use crate::cli::json;
use crate::cli::program::{Answer, BOLD, DONE, YELLOW};
use crate::cli::program::{FAILED, REJECTED};
use crate::jobs::Status;
use crate::jobs::{MigrationReport, Summary};

pub fn answer(
    report: &MigrationReport,
    arguments: &Arguments,
    command: &Command,
) -> anyhow::Result<Answer> {
    let codes = report.files.iter().map(|file| match file.status {
        Status::Migrated | Status::UpToDate => DONE,
        Status::Refused => REJECTED,
        Status::Failed => FAILED,
    });
    let code = codes.max().unwrap_or(DONE);
    let (text, complaints) = match &report.files[..] {
        [file] if !report.is_of_many && code == DONE => {
            (success(file, arguments.dry_run), String::new())
        }
        [file] if !report.is_of_many => (String::new(), complaint(file, command)),
        _ => (
            folder_text(report, arguments),
            causes::complaints(report, arguments, command),
        ),
    };
    let text = if arguments.json {
        json::text(&Record::new(report, arguments.dry_run))?
    } else {
        text
    };
    Ok(Answer {
        complaints,
        ..Answer::new(code, &text)
    })
}

fn folder_text(results: &MigrationReport, arguments: &Arguments) -> String {
    let mut text = causes::successes(results, arguments.dry_run);
    let fate = match arguments.new {
        None => "left",
        Some(_) if arguments.dry_run => "to be copied",
        Some(_) => "copied",
    };
    let warning = format!("{YELLOW}warning{YELLOW:#}");
    for path in &results.pickles {
        text += &format!("{warning} {} is a pickle, {fate} unread\n", shown(path));
    }
    if let Some((_, why)) = results.left_behind.first() {
        let paths: Vec<_> = results
            .left_behind
            .iter()
            .map(|(path, _)| path.as_path())
            .collect();
        let buffers = some_files(&paths, NAMED_OTHERS);
        text += &format!("{warning} {buffers}: a replay buffer is left behind, since it {why}\n");
    }
    for path in &results.links_out {
        text += &format!(
            "{warning} {} is a link that leads out of the folder; what is there was not migrated\n",
            shown(path)
        );
    }
    let Summary {
        migrated,
        up_to_date,
        refused,
        failed,
        other_files,
    } = results.summary();
    let verb = if arguments.dry_run {
        "to migrate"
    } else {
        "migrated"
    };
    let counts =
        format!("{migrated} {verb}, {up_to_date} up to date, {refused} refused, {failed} failed");
    text + &format!(
        "{BOLD}{counts}; {} {fate}{BOLD:#}\n",
        counted(other_files, "other file")
    )
}
