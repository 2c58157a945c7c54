//! What all programs do alike: exit codes, output that survives a closed pipe, and progress bars.

use std::ffi::OsString;
use std::io::{self, Write};

use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Style};

use super::command::Command;
use super::flags;
use crate::jobs::Control;
use ckpt_core::text::printable;
use indicatif::ProgressBar;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const RED: Style = AnsiColor::Red.on_default().bold();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();

/// The exit code when all went well.
pub const DONE: u8 = 0;
/// The exit code for a file that was understood and rejected.
pub const REJECTED: u8 = 1;
/// The exit code when the job could not be done.
pub const FAILED: u8 = 2;

/// What a program prints, and how it ends.
pub struct Answer {
    /// 0 if it is done, 1 if it rejected a file, and 2 if it could not do the job.
    pub code: u8,
    /// Its standard output.
    pub output: String,
    /// Its standard error.
    pub complaints: String,
}

impl Answer {
    pub(super) fn new(code: u8, output: &str) -> Self {
        Self {
            code,
            output: inert(output),
            complaints: String::new(),
        }
    }

    pub(super) fn failure(error: &anyhow::Error) -> Self {
        Self {
            code: FAILED,
            output: String::new(),
            complaints: complaint(error),
        }
    }

    /// Returns the exit code.
    pub(super) fn print(&self) -> u8 {
        complain(&self.complaints);
        match say_as_it_is(&self.output) {
            Ok(()) => self.code,
            Err(error) => {
                complain(&complaint(&error));
                FAILED
            }
        }
    }
}

/// That of a program which has printed all it had to say.
impl From<u8> for Answer {
    fn from(code: u8) -> Self {
        Self::new(code, "")
    }
}

/// Reads the command line and hands it to `run`, whose error becomes a message.
pub(super) fn answer<Arguments: clap::Parser, Done: Into<Answer>>(
    words: &[OsString],
    run: impl FnOnce(&Arguments, &Command) -> anyhow::Result<Done>,
) -> Answer {
    let name = Arguments::command().get_name().to_owned();
    let line = [OsString::from(&name)]
        .into_iter()
        .chain(words.iter().cloned());
    match Arguments::try_parse_from(line) {
        Ok(arguments) => match run(&arguments, &Command::typed(&name, words)) {
            Ok(done) => done.into(),
            Err(error) => Answer::failure(&error),
        },
        Err(usage) if usage.use_stderr() => Answer {
            complaints: usage.render().ansi().to_string(),
            ..FAILED.into()
        },
        // clap itself would pass over a failure to print the help.
        Err(help) => Answer::new(DONE, &help.render().ansi().to_string()),
    }
}

pub(super) fn complaint(error: &anyhow::Error) -> String {
    format!("{RED}error:{RED:#} {}\n", printable(&describe(error)))
}

/// An error with its causes. The library's own error has the text of its source already.
pub fn describe(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for cause in error.chain() {
        let cause = match (
            cause.downcast_ref::<ckpt_core::Error>(),
            cause.downcast_ref::<crate::train::Error>(),
        ) {
            (Some(error), _) => flags::text(error.message()),
            (_, Some(error)) => flags::text(&error.message()),
            _ => cause.to_string(),
        };
        if !causes
            .last()
            .is_some_and(|last: &String| last.ends_with(&cause))
        {
            causes.push(cause);
        }
    }
    causes.join(": ")
}

/// A CI runner takes `##[` anywhere in a line, and `::` at its start, for a command.
fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for line in text.replace("##[", r"#\#[").split_inclusive('\n') {
        let is_command =
            line.contains("::") && strip_str(line).to_string().trim_start().starts_with("::");
        safe += &if is_command {
            line.replacen("::", r"\::", 1)
        } else {
            line.to_owned()
        };
    }
    safe
}

/// Writes to standard output.
pub fn say(text: &str) -> anyhow::Result<()> {
    say_as_it_is(&inert(text))
}

/// A reader that has gone is no fault, and the exit code still tells the result.
fn say_as_it_is(text: &str) -> anyhow::Result<()> {
    let mut out = anstream::stdout();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("standard output"))
        }
        _ => Ok(()),
    }
}

/// Writes to standard error.
pub fn complain(text: &str) {
    // There is nowhere left to report a failure to.
    let _ = anstream::stderr().write_all(inert(text).as_bytes());
}

/// Writes one line to standard error.
pub fn tell(line: &str) {
    complain(&format!("{}\n", printable(line)));
}

/// Runs `job` with `bar`, which shows on a terminal once the job reports a total.
pub fn with_progress_bar<T>(bar: ProgressBar, job: impl FnOnce(Control) -> T) -> T {
    let shown = bar.clone();
    let result = job(Control::default().on_progress(move |done, total| {
        shown.set_length(total);
        shown.set_position(done);
    }));
    bar.finish_and_clear();
    result
}
