//! What all programs do alike: exit codes, output that survives a closed pipe, and sizes.

use std::ffi::OsString;
use std::io::{self, Write};

use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Style};

use super::command::Command;
use crate::base::text::printable;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const RED: Style = AnsiColor::Red.on_default().bold();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();

/// For a thread that reads checkpoints, which recurses within the stated limits.
pub(super) const STACK_SIZE: usize = 8 << 20;

/// The exit code when all went well.
pub const DONE: u8 = 0;
/// The exit code for a file that was understood and rejected.
pub const REJECTED: u8 = 1;
/// The exit code when the job could not be done.
pub const FAILED: u8 = 2;

/// Takes the next piece of standard output.
pub(super) type Printer<'a> = &'a mut dyn FnMut(&str) -> anyhow::Result<()>;

/// What a program prints, and how it ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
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

    pub(super) fn without_colours(self) -> Self {
        Self {
            code: self.code,
            output: strip_str(&self.output).to_string(),
            complaints: strip_str(&self.complaints).to_string(),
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
    for cause in error.chain().map(ToString::to_string) {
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

/// Bytes, or a number with K, M, G or T, which are powers of 1024.
///
/// # Errors
/// A message, if it is neither.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let (digits, unit) = text.split_at(
        text.find(|character: char| !character.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let power = ["", "K", "M", "G", "T"].iter().position(|known| {
        unit.trim()
            .to_uppercase()
            .trim_end_matches('B')
            .trim_end_matches('I')
            == *known
    });
    let bytes = digits
        .parse::<u64>()
        .ok()
        .zip(power)
        .and_then(|(count, power)| count.checked_mul(1 << (10 * power)));
    bytes.ok_or_else(|| format!("`{text}` is not a size such as 500M or 64G"))
}
