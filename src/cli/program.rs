//! What all programs do alike: exit codes, output that survives a closed pipe, and sizes.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const RED: Style = AnsiColor::Red.on_default().bold();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();

/// The exit code when all went well.
pub const DONE: u8 = 0;
/// The exit code for a file that was understood and rejected.
pub const REJECTED: u8 = 1;
/// The exit code when the job could not be done.
pub const FAILED: u8 = 2;

/// Reads the command line and hands it to `run`, whose error becomes a message.
pub fn main<Arguments: clap::Parser>(
    run: impl FnOnce(&Arguments) -> anyhow::Result<u8>,
) -> ExitCode {
    let result = match Arguments::try_parse() {
        Ok(arguments) => run(&arguments),
        Err(usage) if usage.use_stderr() => {
            complain(&usage.render().ansi().to_string());
            Ok(FAILED)
        }
        // clap itself would pass over a failure to print the help.
        Err(help) => say(&help.render().ansi().to_string()).and(Ok(DONE)),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        complain(&format!(
            "{RED}error:{RED:#} {}\n",
            crate::base::text::printable(&describe(&error))
        ));
        FAILED
    }))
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
        let is_command = line.contains("::")
            && anstream::adapter::strip_str(line)
                .to_string()
                .trim_start()
                .starts_with("::");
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
pub(super) fn say_as_it_is(text: &str) -> anyhow::Result<()> {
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

/// Bytes, or a number with K, M, G or T, which are powers of 1024.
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
