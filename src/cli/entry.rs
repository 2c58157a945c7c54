//! The ways into the programs.

use std::ffi::OsString;
use std::process::ExitCode;

use super::program;
use super::program::{Answer, answer};
use super::signals;
use crate::cli::shell::unescaped;

/// One of the programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Program {
    /// `ckpt-migrate`
    Migrate,
    /// `ckpt-lint`
    Lint,
    /// `ckpt-inspect`
    Inspect,
    /// `ckpt-eval`
    Eval,
    /// `ckpt-export`
    Export,
    /// `ckpt-resume`
    Resume,
}

impl Program {
    /// Runs it on the arguments of this process.
    pub fn main(self) -> ExitCode {
        let arguments: Vec<_> = std::env::args_os().skip(1).collect();
        self.run(&arguments).into()
    }

    /// Runs it, and returns its exit code. It prints, and takes over the signals that end a
    /// process, so this must be all that the process does.
    pub fn run(self, arguments: &[OsString]) -> u8 {
        if matches!(self, Self::Migrate | Self::Export)
            && let Err(error) = signals::clean_up_on_signal()
        {
            return Answer::failure(&error.into()).print();
        }
        let arguments: Vec<_> = arguments.iter().map(|word| unescaped(word)).collect();
        // The main thread has only 1 MiB of stack on Windows.
        if cfg!(windows) {
            let builder = std::thread::Builder::new().stack_size(crate::jobs::control::STACK_SIZE);
            return match builder.spawn(move || self.answer(&arguments).print()) {
                Ok(thread) => thread.join().unwrap_or(program::FAILED),
                Err(error) => Answer::failure(&error.into()).print(),
            };
        }
        self.answer(&arguments).print()
    }

    fn answer(self, arguments: &[OsString]) -> Answer {
        match self {
            Self::Migrate => answer(arguments, super::migrate::run),
            Self::Lint => answer(
                &super::lint::with_files_as_paths(arguments),
                super::lint::run,
            ),
            Self::Inspect => answer(arguments, |parsed, _| super::inspect::run(parsed)),
            Self::Eval => answer(arguments, super::eval::run),
            Self::Export => answer(arguments, super::export::run),
            Self::Resume => answer(arguments, super::resume::run),
        }
    }
}
