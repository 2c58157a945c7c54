//! What `ckpt-migrate` tells the user.

use super::arguments::Arguments;
use super::record::{self, Record};
use super::result::{Migrated, Results, Status, Summary};
use crate::cli::command::Command;
use crate::cli::findings::{counted, cure, grouped, shown};
use crate::cli::json;
use crate::cli::program::{Answer, BOLD, DONE, RED, YELLOW};
use crate::lint::{Finding, Outcome};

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
        success(&migrated, arguments.dry_run, true)
    } else {
        String::new()
    };
    let mut answer = Answer::new(code, &text);
    if code != DONE {
        answer.complaints = complaint(&migrated, command);
    }
    Ok(answer)
}

pub fn folder(results: &Results, arguments: &Arguments) -> anyhow::Result<Answer> {
    let text = if arguments.json {
        let mut record = Record::new(&results.files, arguments.dry_run);
        record.folder = Some(record::Folder {
            unread_pickles: json::paths(&results.pickles),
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
    for migrated in &results.files {
        if migrated.error.is_some() {
            answer.complaints += &complaint(migrated, &arguments.command_for(migrated));
        }
    }
    Ok(answer)
}

fn folder_text(results: &Results, arguments: &Arguments) -> String {
    let mut text = String::new();
    for migrated in results
        .files
        .iter()
        .filter(|migrated| migrated.error.is_none())
    {
        text += &success(migrated, arguments.dry_run, false);
    }
    let fate = match arguments.new {
        None => "left",
        Some(_) if arguments.dry_run => "to be copied",
        Some(_) => "copied",
    };
    let warning = format!("{YELLOW}warning{YELLOW:#}");
    for path in &results.pickles {
        text += &format!("{warning} {} is a pickle, {fate} unread\n", shown(path));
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

/// For standard error. `command` is what the remedies are to be added to.
fn complaint(migrated: &Migrated, command: &Command) -> String {
    let is_refused = migrated.status == Status::Refused;
    let mut text = if is_refused {
        format!("{RED}refused:{RED:#} {}\n", shown(&migrated.old))
    } else {
        format!(
            "{RED}error:{RED:#} {}\n",
            migrated.error.as_deref().unwrap_or_default()
        )
    };
    for (finding, keys) in grouped(migrated.refusals()) {
        text += &format!(
            "  {BOLD}{keys}{BOLD:#} {} [{}]\n",
            finding.message, finding.rule
        );
        if finding.remedy.is_empty() {
            text += &format!("    {}\n", cure(migrated.kind, finding));
        }
    }
    if is_refused
        && migrated
            .refusals()
            .all(|finding| !finding.remedy.is_empty())
    {
        text += &format!(
            "To go on, check the values and run:\n  {}\n",
            command.settling(migrated.refusals())
        );
    }
    text
}

fn success(migrated: &Migrated, is_dry_run: bool, shows_mended: bool) -> String {
    let written: Vec<_> = migrated.written.iter().map(|path| shown(path)).collect();
    let files = format!(
        "{BOLD}{}{BOLD:#}{}\n",
        written.join(" and "),
        details(migrated)
    );
    if migrated.status == Status::UpToDate {
        return format!("up to date: {files}");
    }
    let mut text = format!(
        "{} {files}",
        if is_dry_run { "would write" } else { "wrote" }
    );
    let findings = migrated
        .findings
        .iter()
        .filter(|finding| shows_mended || finding.outcome != Outcome::Mended);
    for (finding, keys) in grouped(findings) {
        text += &finding_line(finding, &keys);
    }
    text
}

fn details(migrated: &Migrated) -> String {
    let mut details = Vec::from_iter(migrated.description.clone());
    if let Some(statistics) = &migrated.statistics {
        details.push(format!("with {}", shown(statistics)));
    }
    if let Some(backup) = &migrated.backup {
        details.push(format!("old file kept as {}", shown(backup)));
    }
    if details.is_empty() {
        String::new()
    } else {
        format!(" ({})", details.join("; "))
    }
}

fn finding_line(finding: &Finding, keys: &str) -> String {
    let label = match finding.outcome {
        Outcome::Mended => "mended ".to_owned(),
        Outcome::Loss => format!("{YELLOW}changed{YELLOW:#}"),
        Outcome::Kept | Outcome::Refused => format!("{YELLOW}warning{YELLOW:#}"),
    };
    let remedy = if finding.remedy.is_empty() {
        String::new()
    } else {
        format!(" (to change that: {})", finding.remedy_line())
    };
    format!("  {label} {keys} {}{remedy}\n", finding.message)
}
