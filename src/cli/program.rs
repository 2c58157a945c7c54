//! What all three programs do alike: exit codes, output that survives a closed pipe, and sizes.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};

pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();

/// Exit codes, from best to worst.
pub const DONE: u8 = 0;
pub const FAILED: u8 = 2;

pub fn exit(result: anyhow::Result<u8>) -> ExitCode {
    ExitCode::from(result.unwrap_or_else(|error| {
        complain(&format!("{RED}error:{RED:#} {}\n", crate::printable(&format!("{error:#}"))));
        FAILED
    }))
}

/// Writes to standard output. A reader that has gone is no fault, and the exit code still tells the result.
pub fn say(text: &str) -> anyhow::Result<()> {
    let mut out = anstream::stdout();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(anyhow::Error::new(error).context("standard output")),
        _ => Ok(()),
    }
}

pub fn complain(text: &str) {
    // There is nowhere left to report a failure to.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// JSON in which nothing can act on a terminal: serde escapes only the ASCII controls.
pub fn json_text(value: &serde_json::Value) -> String {
    let mut text = String::new();
    for character in format!("{value:#}\n").chars() {
        if character.is_ascii() && character != '\x7f' {
            text.push(character);
        } else {
            text.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    text
}

/// Bytes, or a number with K, M, G or T, which are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let (digits, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|known| unit.trim().to_uppercase().trim_end_matches('B').trim_end_matches('I') == *known);
    let bytes = digits.parse::<u64>().ok().zip(power).and_then(|(count, power)| count.checked_mul(1 << (10 * power)));
    bytes.ok_or_else(|| format!("`{text}` is not a size such as 500M or 64G"))
}
