//! What there is to say of one file.

use crate::cli::command::Command;
use crate::cli::findings::{fix, grouped, shown};
use crate::cli::flags;
use crate::cli::program::{BOLD, RED, YELLOW};
use crate::jobs::{MigratedFile, Status};
use ckpt_core::Rule;
use ckpt_core::lint::{Finding, Outcome};
use indexmap::IndexSet;

pub const GO_ON: &str = "To go on, check the values and run:\n";

/// For standard error. `command` is what the remedies are to be added to.
pub fn complaint(migrated: &MigratedFile, command: &Command) -> String {
    let mut text = if migrated.status == Status::Refused {
        format!("{RED}refused:{RED:#} {}\n", shown(&migrated.old))
    } else {
        let error = migrated
            .error
            .as_ref()
            .map(|error| flags::text(error.message()))
            .unwrap_or_default();
        format!("{RED}error:{RED:#} {error}\n")
    };
    text += &refusals(migrated);
    if can_go_on(migrated) {
        text += &format!("{GO_ON}  {}\n", command.settling(migrated.refusals()));
    }
    text
}

pub fn refusals(migrated: &MigratedFile) -> String {
    let mut text = String::new();
    for (finding, keys) in grouped(migrated.refusals()) {
        text += &format!(
            "  {BOLD}{keys}{BOLD:#} {} [{}]\n",
            flags::text(&finding.message),
            finding.rule
        );
        if finding.remedy.is_empty() {
            text += &format!("    {}\n", fix(migrated.kind, finding));
        }
    }
    text
}

pub fn can_go_on(migrated: &MigratedFile) -> bool {
    migrated.status == Status::Refused
        && migrated
            .refusals()
            .all(|finding| !finding.remedy.is_empty())
}

pub fn success(migrated: &MigratedFile, is_dry_run: bool) -> String {
    let mut text = headline(migrated, is_dry_run);
    if migrated.status == Status::UpToDate {
        return text;
    }
    let mut notable = grouped(
        migrated
            .findings
            .iter()
            .filter(|finding| routine(finding).is_none()),
    );
    notable.sort_by_key(|(finding, _)| {
        (
            finding.outcome == Outcome::Fixed,
            finding.outcome == Outcome::Loss,
        )
    });
    for (finding, keys) in notable {
        text += &finding_line(finding, &keys);
    }
    let topics = Vec::from_iter(
        migrated
            .findings
            .iter()
            .filter_map(routine)
            .collect::<IndexSet<_>>(),
    );
    if !topics.is_empty() {
        text += &format!("  routine {}; --json lists each\n", topics.join(", "));
    }
    text
}

/// A few words for a fix that nearly every old file needs, and that no user has to think about.
pub fn routine(finding: &Finding) -> Option<&'static str> {
    Some(match (finding.rule, finding.outcome) {
        (Rule::RandomGenerator, Outcome::Loss)
            if finding.key.ends_with("_space")
                || matches!(&*finding.key, "statistics" | "buffer") =>
        {
            "dropped the spaces' random generators"
        }
        (Rule::DeviceTensor, Outcome::Fixed) => "moved tensors to the CPU",
        (Rule::GymSpace, Outcome::Fixed) => "replaced gym's spaces with Gymnasium's",
        (Rule::NumpyPrivate, Outcome::Fixed) => "made arrays load in numpy 1",
        (Rule::NewerFeature, Outcome::Fixed) => "rewrote what only a recent SB3 loads",
        (Rule::Repacked, Outcome::Fixed) => "repacked the zip",
        _ => return None,
    })
}

pub fn headline(migrated: &MigratedFile, is_dry_run: bool) -> String {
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

fn details(migrated: &MigratedFile) -> String {
    let mut details = Vec::from_iter(
        migrated
            .agent
            .map(|(algorithm, steps)| format!("{algorithm}, {steps} steps")),
    );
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
        Outcome::Fixed => "fixed  ".to_owned(),
        Outcome::Loss => format!("{YELLOW}changed{YELLOW:#}"),
        _ => format!("{YELLOW}warning{YELLOW:#}"),
    };
    let remedy = if finding.remedy.is_empty() {
        String::new()
    } else {
        format!(" (to change that: {})", flags::line(&finding.remedy))
    };
    format!(
        "  {label} {keys} {}{remedy}\n",
        flags::text(&finding.message)
    )
}
