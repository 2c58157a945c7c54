//! What `ckpt-migrate` tells the user.

use super::arguments::Arguments;
use super::causes;
use super::lines::{complaint, success};
use super::record::{self, Record};
use super::result::{Migrated, Results, Summary};
use crate::cli::command::Command;
use crate::cli::findings::{NAMED_OTHERS, counted, shown, some_files};
use crate::cli::json;
use crate::cli::program::{Answer, BOLD, DONE, YELLOW};

pub fn single(
    migrated: Migrated,
    arguments: &Arguments,
    command: &Command,
) -> anyhow::Result<Answer> {
    let code = migrated.status.exit_code();
    let text = if arguments.json {
        json::text(&Record::new(
            std::slice::from_ref(&migrated),
            arguments.dry_run,
        ))?
    } else if code == DONE {
        success(&migrated, arguments.dry_run)
    } else {
        String::new()
    };
    let mut answer = Answer::new(code, &text);
    if code != DONE {
        answer.complaints = complaint(&migrated, command);
    }
    Ok(answer)
}

pub fn folder(
    results: &Results,
    arguments: &Arguments,
    command: &Command,
) -> anyhow::Result<Answer> {
    let text = if arguments.json {
        let mut record = Record::new(&results.files, arguments.dry_run);
        record.folder = Some(record::Folder {
            unread_pickles: json::paths(&results.pickles),
            left_behind: json::failures(&results.left_behind),
            summary: results.summary(),
        });
        json::text(&record)?
    } else {
        folder_text(results, arguments)
    };
    let codes = results
        .files
        .iter()
        .map(|migrated| migrated.status.exit_code());
    let mut answer = Answer::new(codes.max().unwrap_or(DONE), &text);
    answer.complaints = causes::complaints(results, arguments, command);
    Ok(answer)
}

fn folder_text(results: &Results, arguments: &Arguments) -> String {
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
