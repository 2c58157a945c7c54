//! Commands that a user can paste.

use crate::base::text::shell_argument;
use crate::lint::Finding;

/// The flags that settle all of these, each once and with a space in front.
pub(super) fn remedies<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    let lines: indexmap::IndexSet<_> = findings.filter(|finding| !finding.remedy.is_empty()).map(Finding::remedy_line).collect();
    lines.iter().map(|line| format!(" {line}")).collect()
}

/// A command, parted where more flags can go.
pub struct Command {
    pub(super) front: String,
    /// `--` and the paths behind it, after which nothing is a flag.
    pub(super) back: String,
}

impl Command {
    /// The one that started this process.
    pub fn own(program: &str) -> Self {
        let mut command = Self { front: program.to_owned(), back: String::new() };
        for word in std::env::args_os().skip(1) {
            let part = if word == "--" || !command.back.is_empty() { &mut command.back } else { &mut command.front };
            part.push(' ');
            part.push_str(&shell_argument(&word));
        }
        command
    }

    /// The same with the flags that settle `findings`.
    pub fn settling<'a>(&self, findings: impl Iterator<Item = &'a Finding>) -> String {
        format!("{}{}{}", self.front, remedies(findings), self.back)
    }
}
