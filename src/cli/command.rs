//! Commands that a user can paste.

use std::ffi::OsString;

use super::flags;
use crate::cli::shell::{shell_argument, shell_word};
use ckpt_core::Remedy;
use ckpt_core::lint::Finding;

/// The flags that settle all of these, each once and with a space in front.
pub(super) fn remedies<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    flags::appended(findings.flat_map(|finding| &finding.remedy))
}

/// A command, parted where more flags can go.
pub struct Command {
    front: String,
    /// `--` and the paths behind it, after which nothing is a flag.
    back: String,
}

impl Command {
    /// `start` is quoted already.
    pub(super) fn new(start: String) -> Self {
        Self {
            front: start,
            back: String::new(),
        }
    }

    /// `word` is quoted already.
    pub(super) fn add_word(&mut self, word: &str) {
        self.front += &format!(" {word}");
    }

    pub(super) fn add_flag(&mut self, flag: &str, value: &str) {
        // A value that starts with a dash would be read as a flag of its own.
        let separator = if value.starts_with('-') { '=' } else { ' ' };
        self.add_word(&format!("{flag}{separator}{}", shell_word(value)));
    }

    /// The one that started this run.
    pub fn typed(program: &str, words: &[OsString]) -> Self {
        let mut command = Self {
            front: program.to_owned(),
            back: String::new(),
        };
        for word in words {
            let part = if word == "--" || !command.back.is_empty() {
                &mut command.back
            } else {
                &mut command.front
            };
            part.push(' ');
            part.push_str(&shell_argument(word));
        }
        command
    }

    /// The lines that tell how to go on, if flags that every program has can settle all `refusals`.
    pub fn advice(&self, refusals: &[Finding]) -> Option<String> {
        let can_settle = |finding: &Finding| {
            finding
                .remedy
                .first()
                .is_some_and(|remedy| *remedy != Remedy::PortableFormat)
        };
        if refusals.is_empty() || !refusals.iter().all(can_settle) {
            return None;
        }
        Some(format!(
            "To go on, check the values and run:\n  {}\n",
            self.settling(refusals.iter())
        ))
    }

    /// The same with the flags that settle `findings`.
    pub fn settling<'a>(&self, findings: impl Iterator<Item = &'a Finding>) -> String {
        format!("{}{}{}", self.front, remedies(findings), self.back)
    }
}
