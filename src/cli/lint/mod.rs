//! `ckpt-lint`: arguments in, words out.

mod arguments;
mod check;
mod config;
mod record;
mod render;
mod sarif;

use anyhow::anyhow;

use self::arguments::{Arguments, Output};
use self::config::Settings;
use self::record::Record;
use super::command::Command;
use super::json;
use super::program::{self, Answer};

pub(super) fn run(arguments: &Arguments, _: &Command) -> anyhow::Result<Answer> {
    if let Some(rule) = &arguments.explain {
        let text = if rule == "all" {
            render::all_rules()
        } else {
            render::explanation(rule.parse()?)
        };
        return Ok(Answer::new(program::DONE, &text));
    }
    let settings = Settings::new(arguments)?;
    let run = check::run(&arguments.paths, arguments.scan, &settings);
    let code = run.exit_code(settings.denies_warnings);
    let mut answer = match arguments.format {
        Output::Text => Answer::new(code, &render::text(&run)),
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
    }
    Ok(answer)
}
