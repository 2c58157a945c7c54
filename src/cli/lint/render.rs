//! The findings as text and as GitHub annotations, and the rules as prose.

use std::fmt::Write;
use std::path::PathBuf;

use crate::cli::findings::{NAMED_FAILURES, counted, fix, grouped, shown, some_files};
use crate::cli::flags;
use crate::cli::program::{BOLD, RED, YELLOW};
use crate::cli::shell::shell_path;
use crate::jobs::{LintReport, LintedFile};
use ckpt_core::FileKind;
use ckpt_core::lint::{Finding, Outcome, Rule, Severity};
use ckpt_core::text::printable;

const UNCHECKED: &str = "is a pickle of another library's, and loading it may run code";

/// The command that fixes `finding`, if one does.
pub fn command_for(file: &LintedFile, finding: &Finding) -> Option<String> {
    let new = if file.kind == Some(FileKind::Checkpoint) {
        "NEW.zip"
    } else {
        "NEW.pkl"
    };
    let flags = flags::appended(&file.fix_for(finding)?);
    Some(format!(
        "ckpt-migrate {} {new}{flags}",
        shell_path(&file.path)
    ))
}

fn summary(run: &LintReport) -> String {
    let (errors, warnings) = run.totals();
    let mut text = format!(
        "{} checked: {}, {}",
        counted(run.files.len(), "file"),
        counted(errors, "error"),
        counted(warnings, "warning")
    );
    if run.ignored > 0 {
        text.push_str(&format!(", {} ignored", run.ignored));
    }
    if run.baselined > 0 {
        text.push_str(&format!(", {} in the baseline", run.baselined));
    }
    if run.left_alone > 0 {
        text.push_str(&format!(
            "; {} left alone",
            counted(run.left_alone, "other file")
        ));
    }
    text
}

pub fn by_file(run: &LintReport) -> String {
    let mut text = String::new();
    for file in run.files.iter().filter(|file| !file.findings.is_empty()) {
        let _ = writeln!(text, "{BOLD}{}{BOLD:#}", shown(file.path.as_path()));
        let mut groups = grouped(file.findings.iter());
        groups.sort_by_key(|(finding, _)| (!run.is_error(finding), finding.rule));
        for (position, (finding, keys)) in groups.iter().enumerate() {
            let style = if run.is_error(finding) { RED } else { YELLOW };
            let _ = writeln!(
                text,
                "  {style}{}[{}]{style:#} {}",
                run.level(finding),
                finding.rule,
                format_args!("{keys}: {}", flags::text(&finding.message))
            );
            if let Some(advice) = advice(file, finding) {
                text.push_str(&format!("    {advice}\n"));
            }
            if groups
                .get(position + 1)
                .is_none_or(|(next, _)| next.rule != finding.rule)
            {
                let _ = writeln!(text, "    why: {}", finding.rule.why());
            }
        }
        let fixed = file
            .findings
            .iter()
            .filter(|finding| finding.outcome != Outcome::Kept)
            .find_map(|finding| command_for(file, finding));
        if let Some(command) = fixed {
            text.push_str(&format!("  to fix: {command}\n"));
        }
        text.push('\n');
    }
    text
}

/// What follows the findings.
pub fn end(run: &LintReport) -> String {
    let mut text = String::new();
    for path in run.unchecked.iter().take(NAMED_FAILURES) {
        let _ = writeln!(text, "unchecked: {} {UNCHECKED}", shown(path));
    }
    if let more @ 1.. = run.unchecked.len().saturating_sub(NAMED_FAILURES) {
        let _ = writeln!(text, "unchecked: {more} more, which --format json lists");
    }
    if !run.changed.is_empty() {
        let changed: Vec<_> = run.changed.iter().map(PathBuf::as_path).collect();
        let _ = writeln!(
            text,
            "changed since the baseline: {}",
            some_files(&changed, NAMED_FAILURES)
        );
    }
    if run.outdated > 0 {
        let files = counted(run.outdated, "file");
        let _ = writeln!(
            text,
            "fixed or gone since the baseline: {files}, which --write-baseline takes out of it"
        );
    }
    text + &summary(run) + "\n"
}

/// What to do, where the file's one command does not say it.
fn advice(file: &LintedFile, finding: &Finding) -> Option<String> {
    match (finding.outcome, command_for(file, finding)) {
        (Outcome::Kept, Some(command)) => Some(format!("to fix: {command}")),
        (Outcome::Kept | Outcome::Refused, None) if finding.rule != Rule::Unreadable => {
            Some(format!("to fix: {}", fix(file.kind, finding)))
        }
        _ => None,
    }
}

/// Where, what, why and the fix, for a place that shows each finding alone.
pub fn full_message(file: &LintedFile, finding: &Finding) -> String {
    let fix = command_for(file, finding).map_or_else(
        || fix(file.kind, finding),
        |command| format!("To fix: {command}"),
    );
    format!(
        "{}: {}. {} {fix}",
        finding.key,
        flags::text(&finding.message),
        finding.rule.why()
    )
}

/// As git spells it on every system.
fn in_repository(path: &std::path::Path) -> String {
    let relative = path.strip_prefix(".").unwrap_or(path).to_string_lossy();
    printable(&relative.replace(std::path::MAIN_SEPARATOR, "/"))
}

pub fn github(run: &LintReport) -> String {
    let property = |text: &str| escape_data(text).replace(':', "%3A").replace(',', "%2C");
    let line = |(file, finding): (&LintedFile, &Finding)| {
        let path = in_repository(&file.path);
        format!(
            "::{} file={},title=ckpt-lint {}::{}\n",
            run.level(finding),
            property(&path),
            finding.rule,
            escape_data(&full_message(file, finding))
        )
    };
    let notice = |path: &PathBuf| {
        let path = in_repository(path);
        format!(
            "::notice file={},title=ckpt-lint unchecked::This {UNCHECKED}.\n",
            property(&path)
        )
    };
    run.findings()
        .map(line)
        .chain(run.unchecked.iter().map(notice))
        .collect::<String>()
        + &summary(run)
        + "\n"
}

/// For the message of one of GitHub's workflow commands.
fn escape_data(text: &str) -> String {
    text.replace("##[", r"#\#[")
        .replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

pub fn default_level(rule: Rule) -> &'static str {
    match rule.severity() {
        Severity::Error => "error",
        Severity::Warning => "warning",
        _ => "note",
    }
}

pub fn explanation(rule: Rule) -> String {
    format!(
        "{rule} ({})\n\n{}\n\nWhy it matters: {}\n\nWhat to do: {}\n",
        default_level(rule),
        rule.summary(),
        rule.why(),
        flags::fix(rule)
    )
}

/// `docs/rules.md`.
pub fn all_rules() -> String {
    let header = "# Rules\n\nThis page is the output of `ckpt-lint --explain all`. With `--sb3`, \
                  a warning becomes an error where the file fails to load in that release or a \
                  later one, and is left out where it concerns only older ones.\n";
    header.to_owned()
        + &Rule::ALL
            .iter()
            .map(|&rule| format!("\n## {}", explanation(rule)))
            .collect::<String>()
}
