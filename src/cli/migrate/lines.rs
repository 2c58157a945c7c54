//! What there is to say of one file.

use super::result::{Migrated, Status};
use crate::cli::command::Command;
use crate::cli::findings::{cure, grouped, shown};
use crate::cli::program::{BOLD, RED, YELLOW};
use crate::lint::{Finding, Outcome};

pub const GO_ON: &str = "To go on, check the values and run:\n";

/// For standard error. `command` is what the remedies are to be added to.
pub fn complaint(migrated: &Migrated, command: &Command) -> String {
    let mut text = if migrated.status == Status::Refused {
        format!("{RED}refused:{RED:#} {}\n", shown(&migrated.old))
    } else {
        let error = migrated.error.as_deref().unwrap_or_default();
        format!("{RED}error:{RED:#} {error}\n")
    };
    text += &refusals(migrated);
    if can_go_on(migrated) {
        text += &format!("{GO_ON}  {}\n", command.settling(migrated.refusals()));
    }
    text
}

pub fn refusals(migrated: &Migrated) -> String {
    let mut text = String::new();
    for (finding, keys) in grouped(migrated.refusals()) {
        text += &format!(
            "  {BOLD}{keys}{BOLD:#} {} [{}]\n",
            finding.message, finding.rule
        );
        if finding.remedy.is_empty() {
            text += &format!("    {}\n", cure(migrated.kind, finding));
        }
    }
    text
}

pub fn can_go_on(migrated: &Migrated) -> bool {
    migrated.status == Status::Refused
        && migrated
            .refusals()
            .all(|finding| !finding.remedy.is_empty())
}

pub fn success(migrated: &Migrated, is_dry_run: bool) -> String {
    let mut text = headline(migrated, is_dry_run);
    if migrated.status != Status::UpToDate {
        for (finding, keys) in grouped(migrated.findings.iter()) {
            text += &finding_line(finding, &keys);
        }
    }
    text
}

pub fn headline(migrated: &Migrated, is_dry_run: bool) -> String {
    let verb = match migrated.status {
        Status::UpToDate => "up to date:",
        _ if is_dry_run => "would write",
        _ => "wrote",
    };
    let written: Vec<_> = migrated.written.iter().map(|path| shown(path)).collect();
    format!(
        "{verb} {BOLD}{}{BOLD:#}{}\n",
        written.join(" and "),
        details(migrated)
    )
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

pub fn finding_line(finding: &Finding, keys: &str) -> String {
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
