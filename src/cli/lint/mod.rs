//! `ckpt-lint`: arguments in, words out.

mod arguments;
mod baseline;
mod causes;
mod check;
mod config;
mod record;
mod render;
mod sarif;

use std::path::PathBuf;

use anyhow::anyhow;

pub(super) use self::arguments::with_files_as_paths;
use self::arguments::{Arguments, Output};
use self::baseline::Baseline;
use self::check::Run;
use self::config::Settings;
use self::record::Record;
use super::command::Command;
use super::findings::{counted, shown};
use super::json;
use super::program::{self, Answer, YELLOW};
use crate::lint::Rule;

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
    let settings = Settings::new(arguments)?;
    let (run, complaints) = checked(&paths, arguments, &settings)?;
    let code = run.exit_code(settings.denies_warnings);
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
    answer.complaints = complaints;
    if run.lacks_files() {
        let error = anyhow!("found no checkpoint, statistics or replay buffer to check");
        answer.complaints += &program::complaint(&error);
    }
    Ok(answer)
}

fn is_grouped(paths: &[PathBuf], run: &Run) -> bool {
    let faulty = run
        .files
        .iter()
        .filter(|file| !file.findings.is_empty())
        .count();
    let has_folder = paths.iter().any(|path| path.is_dir());
    faulty > FEW_FILES || faulty > 1 && has_folder
}

/// Without what the baseline accepts, and with what there is to say of writing one.
fn checked(
    paths: &[PathBuf],
    arguments: &Arguments,
    settings: &Settings,
) -> anyhow::Result<(Run, String)> {
    let mut baseline = match (&arguments.write_baseline, &settings.baseline) {
        (Some(path), _) => Some(Baseline::to_rewrite(path)?),
        (None, Some(path)) => Some(Baseline::read(path)?),
        (None, None) => None,
    };
    let mut run = check::run(paths, arguments.scan, settings);
    let mut notes = String::new();
    if let (Some(baseline), Some(path)) = (&mut baseline, &arguments.write_baseline)
        && !run.lacks_files()
    {
        baseline.record(&run)?;
        baseline.write(path)?;
        for (file, finding) in run.findings() {
            if matches!(finding.rule, Rule::DangerousName | Rule::HiddenCall) {
                let warning = format!(
                    "{} looks hostile: {} {}",
                    shown(&file.path),
                    finding.key,
                    finding.message
                );
                notes += &format!("{YELLOW}warning:{YELLOW:#} {warning}\n");
            }
        }
        notes += &format!(
            "wrote {}, from {}; pass it as --baseline, or name it in the setting `baseline`\n",
            shown(path),
            counted(run.files.len(), "file")
        );
    }
    if let Some(baseline) = baseline {
        baseline.apply(&mut run);
    }
    Ok((run, notes))
}
