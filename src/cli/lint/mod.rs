//! `ckpt-lint`.

mod arguments;
mod causes;
mod record;
mod render;
mod sarif;

use std::path::PathBuf;

use crate::jobs::{Lint, LintReport, Verdict};
use anyhow::{Context, anyhow};

pub(super) use self::arguments::with_files_as_paths;
use self::arguments::{Arguments, Output};
use self::record::Record;
use super::command::Command;
use super::findings::{counted, shown};
use super::json;
use super::program;
use super::program::{Answer, YELLOW};
use indicatif::ProgressBar;

/// Up to this many files that are named one by one are reported one by one.
const FEW_FILES: usize = 3;

pub(super) fn run(arguments: &Arguments, _: &Command) -> anyhow::Result<Answer> {
    if let Some(rule) = &arguments.explain {
        let text = if rule == "all" {
            render::all_rules()
        } else {
            render::explanation(rule.parse()?)
        };
        return Ok(Answer::new(program::DONE, &text));
    }
    let paths = super::wildcards::expand(&arguments.paths)?;
    let mut lint = settings(arguments)?;
    let run = program::with_progress_bar(ProgressBar::no_length(), |control| {
        lint.control = control;
        match &arguments.write_baseline {
            Some(file) => lint.write_baseline(&paths, file),
            None => lint.run(&paths),
        }
    })?;
    let code = match run.verdict() {
        Verdict::Passed => program::DONE,
        Verdict::Failed => program::REJECTED,
        Verdict::Incomplete => program::FAILED,
    };
    let mut answer = match arguments.format {
        Output::Text if !arguments.per_file && is_grouped(&paths, &run) => {
            Answer::new(code, &(causes::text(&run, &paths) + &render::end(&run)))
        }
        Output::Text => Answer::new(code, &(render::by_file(&run) + &render::end(&run))),
        Output::Json => Answer::new(code, &json::text(&Record::new(&run))?),
        Output::Sarif => Answer::new(code, &json::text(&sarif::Log::new(&run))?),
        // These lines are meant as commands for the runner.
        Output::Github => Answer {
            output: render::github(&run),
            ..code.into()
        },
    };

    if run.lacks_files() {
        let error = anyhow!("found no checkpoint, statistics or replay buffer to check");
        answer.complaints = program::complaint(&error);
    } else if let Some(file) = &arguments.write_baseline {
        answer.complaints = baseline_notes(&run, file);
    }
    Ok(answer)
}

fn is_grouped(paths: &[PathBuf], run: &LintReport) -> bool {
    let faulty = run
        .files
        .iter()
        .filter(|file| !file.findings.is_empty())
        .count();
    let has_folder = paths.iter().any(|path| path.is_dir());
    faulty > FEW_FILES || faulty > 1 && has_folder
}

/// The flags win over the settings file.
fn settings(arguments: &Arguments) -> anyhow::Result<Lint> {
    let mut lint = match &arguments.config {
        Some(path) => Lint::from_config(path)?,
        None if arguments.no_config => Lint::new(),
        None => Lint::from_nearest_config()?,
    };
    for class in &arguments.allow {
        lint = lint.allow(class).context("--allow")?;
    }
    for &rule in &arguments.ignore {
        lint = lint.ignore(rule)?;
    }
    if let Some(bytes) = arguments.max_size {
        lint = lint.max_size(bytes);
    }
    if arguments.no_baseline || arguments.baseline.is_some() {
        lint.baseline.clone_from(&arguments.baseline);
    }
    lint.oldest_sb3 = arguments.sb3.or(lint.oldest_sb3);
    lint.deny_warnings |= arguments.deny_warnings;
    lint.scan = arguments.scan;
    Ok(lint)
}

fn baseline_notes(report: &LintReport, baseline: &std::path::Path) -> String {
    let mut notes = String::new();
    for (path, finding) in &report.hostile {
        notes += &format!(
            "{YELLOW}warning:{YELLOW:#} {} looks hostile: {} {}\n",
            shown(path),
            finding.key,
            finding.message
        );
    }
    notes
        + &format!(
            "wrote {}, from {}; pass it as --baseline, or name it in the setting `baseline`\n",
            shown(baseline),
            counted(report.files.len(), "file")
        )
}
