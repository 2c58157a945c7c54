//! What `ckpt-migrate` tells the user.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Arguments;
use super::tree::Entry;
use crate::api::{FileKind, Report};
use crate::base::ErrorKind;
use crate::base::text::{listed, printable};
use crate::cli::command::Command;
use crate::cli::findings::{self, REJECTED, counted, cure, grouped, shown};
use crate::cli::program::{self, BOLD, DONE, FAILED, RED, YELLOW, complain, say};
use crate::cli::walk;
use crate::lint::{Finding, Outcome, Rule};

/// The result for one file. It holds no tensors, so a whole folder's results fit in memory.
#[derive(Default)]
pub struct Migrated {
    pub old: PathBuf,
    /// Where a folder's run would put it.
    pub target: Option<PathBuf>,
    kind: Option<FileKind>,
    pub findings: Vec<Finding>,
    pub absent_keys: Vec<String>,
    /// As in `PPO, 1000 steps`.
    summary: Option<String>,
    /// The exit code and the reason.
    pub failure: Option<(u8, String)>,
    pub written: Vec<PathBuf>,
    pub statistics: Option<PathBuf>,
    pub backup: Option<PathBuf>,
    /// Whether the output was already there, byte for byte.
    pub was_done: bool,
}

impl Migrated {
    pub fn new(old: &Path, report: Report) -> Self {
        let failure =
            report.check().err().map(|error| (if error.kind() == ErrorKind::Refused { REJECTED } else { FAILED }, error.to_string()));
        let summary = report.checkpoint.map(|checkpoint| format!("{}, {} steps", checkpoint.algorithm, checkpoint.progress.num_timesteps));
        Self {
            old: old.to_owned(),
            kind: report.kind,
            findings: report.findings,
            absent_keys: report.absent_keys,
            summary,
            failure,
            written: report.written,
            backup: report.backup,
            was_done: report.was_done,
            ..Self::default()
        }
    }

    pub fn failed(old: &Path, why: String) -> Self {
        Self { old: old.to_owned(), failure: Some((FAILED, printable(&why))), ..Self::default() }
    }

    /// For a pickle that SB3 may load, and that would run code. It is not copied.
    pub fn held_back(old: &Path, findings: Vec<Finding>) -> Self {
        let (code, why) = match findings.iter().find(|finding| finding.rule == Rule::Unreadable) {
            Some(unreadable) => (FAILED, unreadable.message.as_str()),
            None => (REJECTED, "loading it would run code"),
        };
        let failure = Some((code, format!("{}: {why}", shown(old))));
        Self { old: old.to_owned(), kind: Some(FileKind::Pickle), findings, failure, ..Self::default() }
    }

    /// An unpacked checkpoint becomes one zip, whatever else its folder holds.
    pub fn note_others_inside(&mut self) {
        let is_ours = |path: &PathBuf| !matches!(FileKind::of(path), Ok(FileKind::Other | FileKind::Pickle | FileKind::Member));
        let others: Vec<_> = walk::walk(&self.old, false).into_iter().flatten().filter(is_ours).map(|path| shown(&path)).collect();
        if !others.is_empty() {
            let message = format!(
                "is an unpacked checkpoint, and only that was migrated. It also holds {}; migrate each of those, or the folder above",
                listed(&others)
            );
            self.findings.push(Finding::kept(Rule::SideFile, &self.old.to_string_lossy(), message));
        }
    }

    fn code(&self) -> u8 {
        self.failure.as_ref().map_or(DONE, |(code, _)| *code)
    }

    fn refusals(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_refusal() && finding.rule != Rule::Unreadable)
    }

    fn as_json(&self) -> Value {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        json!({
            "path": text(&self.old),
            "status": match self.code() {
                DONE if self.was_done => "up-to-date",
                DONE => "migrated",
                REJECTED => "refused",
                _ => "failed",
            },
            "written": self.written.iter().map(text).collect::<Vec<_>>(),
            "statistics": self.statistics.as_ref().map(text),
            "backup": self.backup.as_ref().map(text),
            "error": self.failure.as_ref().map(|(_, why)| why),
            "findings": self.findings.iter().map(findings::as_json).collect::<Vec<_>>(),
        })
    }

    /// For standard error. `command` is what the remedies are to be added to.
    fn complaint(&self, command: &Command) -> Option<String> {
        let (code, why) = self.failure.as_ref()?;
        let mut text =
            if *code == REJECTED { format!("{RED}refused:{RED:#} {}\n", shown(&self.old)) } else { format!("{RED}error:{RED:#} {why}\n") };
        for (finding, keys) in grouped(self.refusals()) {
            let _ = writeln!(text, "  {BOLD}{keys}{BOLD:#} {} [{}]", finding.message, finding.rule);
            if finding.remedy.is_empty() {
                let _ = writeln!(text, "    {}", cure(self.kind, finding));
            }
        }
        if *code == REJECTED && self.refusals().all(|finding| !finding.remedy.is_empty()) {
            let _ = writeln!(text, "To go on, check the values and run:\n  {}", command.settling(self.refusals()));
        }
        Some(text)
    }

    fn success(&self, is_dry_run: bool, shows_mended: bool) -> String {
        let verb = if self.was_done {
            "up to date:"
        } else if is_dry_run {
            "would write"
        } else {
            "wrote"
        };
        let details = [
            self.summary.clone(),
            self.statistics.as_ref().map(|path| format!("with {}", shown(path))),
            self.backup.as_ref().map(|path| format!("old file kept as {}", shown(path))),
        ];
        let details = Some(details.into_iter().flatten().collect::<Vec<_>>().join("; ")).filter(|details| !details.is_empty());
        let written: Vec<_> = self.written.iter().map(|path| shown(path)).collect();
        let mut text = format!(
            "{verb} {BOLD}{}{BOLD:#}{}\n",
            written.join(" and "),
            details.map(|details| format!(" ({details})")).unwrap_or_default()
        );
        for (finding, keys) in
            grouped(self.findings.iter().filter(|finding| !self.was_done && (shows_mended || finding.outcome != Outcome::Mended)))
        {
            let label = match finding.outcome {
                Outcome::Mended => "mended ".to_owned(),
                Outcome::Loss => format!("{YELLOW}changed{YELLOW:#}"),
                _ => format!("{YELLOW}warning{YELLOW:#}"),
            };
            let remedy = if finding.remedy.is_empty() { String::new() } else { format!(" (to change that: {})", finding.remedy_line()) };
            let _ = writeln!(text, "  {label} {keys} {}{remedy}", finding.message);
        }
        text
    }
}

fn report<'a>(files: impl Iterator<Item = &'a Migrated>, arguments: &Arguments) -> Value {
    json!({ "version": 1, "dry_run": arguments.dry_run, "files": files.map(Migrated::as_json).collect::<Vec<_>>() })
}

pub fn single(migrated: &Migrated, arguments: &Arguments) -> anyhow::Result<u8> {
    migrated.complaint(&Command::own("ckpt-migrate")).iter().for_each(|text| complain(text));
    if arguments.json {
        say(&program::json_text(&report([migrated].into_iter(), arguments)))?;
    } else if migrated.failure.is_none() {
        say(&migrated.success(arguments.dry_run, true))?;
    }
    Ok(migrated.code())
}

pub fn tree(entries: &[Entry], arguments: &Arguments) -> anyhow::Result<u8> {
    let files = entries.iter().filter_map(|entry| if let Entry::Migrated(migrated) = entry { Some(&**migrated) } else { None });
    let others =
        entries.iter().filter_map(|entry| if let Entry::Other { path, is_pickle } = entry { Some((path, *is_pickle)) } else { None });
    let pickles: Vec<_> = others.clone().filter(|(_, is_pickle)| *is_pickle).map(|(path, _)| path).collect();
    for migrated in files.clone() {
        let command = Command { front: arguments.command_for_file(migrated), back: String::new() };
        migrated.complaint(&command).iter().for_each(|text| complain(text));
    }
    let count = |code, was_done| files.clone().filter(|migrated| migrated.code() == code && migrated.was_done == was_done).count();
    let [done, current, refused, failed] = [count(DONE, false), count(DONE, true), count(REJECTED, false), count(FAILED, false)];
    if arguments.json {
        let mut report = report(files.clone(), arguments);
        report["unread_pickles"] = pickles.iter().map(|path| path.to_string_lossy()).collect();
        report["summary"] =
            json!({ "migrated": done, "up_to_date": current, "refused": refused, "failed": failed, "other_files": others.count() });
        say(&program::json_text(&report))?;
    } else {
        let mut text: String = files
            .clone()
            .filter(|migrated| migrated.failure.is_none())
            .map(|migrated| migrated.success(arguments.dry_run, false))
            .collect();
        let fate = if arguments.new.is_none() {
            "left"
        } else if arguments.dry_run {
            "to be copied"
        } else {
            "copied"
        };
        text.extend(pickles.iter().map(|path| format!("{YELLOW}warning{YELLOW:#} {} is a pickle, {fate} unread\n", shown(path))));
        for entry in entries {
            if let Entry::LinkOut(path) = entry {
                text += &format!(
                    "{YELLOW}warning{YELLOW:#} {} is a link that leads out of the folder; what is there was not migrated\n",
                    shown(path)
                );
            }
        }
        let verb = if arguments.dry_run { "to migrate" } else { "migrated" };
        let _ = writeln!(
            text,
            "{BOLD}{done} {verb}, {current} up to date, {refused} refused, {failed} failed; {} {fate}{BOLD:#}",
            counted(others.count(), "other file")
        );
        say(&text)?;
    }
    Ok(files.map(Migrated::code).max().unwrap_or(DONE))
}
