//! The ways into the programs.

use std::ffi::OsString;
use std::fmt::Write;
use std::process::ExitCode;

use super::program::{self, Answer, answer, say};
use super::signals;
use crate::base::shell::unescaped;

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
            on_own_threads(|| self.answer(&arguments))
        } else {
            self.answer(&arguments)
        }
        .print()
    }

    fn answer(self, arguments: &[OsString]) -> Answer {
        match self {
            Self::Migrate => answer(arguments, super::migrate::run),
            Self::Lint => answer(
                &super::lint::with_files_as_paths(arguments),
                super::lint::run,
            ),
            Self::Inspect => answer(arguments, |parsed, _| super::inspect::run(parsed, &mut say)),
            Self::Eval => answer(arguments, super::eval::run),
            Self::Export => answer(arguments, super::export::run),
            Self::Resume => answer(arguments, super::resume::run),
        }
    }
}

/// Does what `ckpt-migrate` does, and returns what it would print.
pub fn migrate(arguments: &[OsString]) -> Answer {
    as_guest(|| answer(arguments, super::migrate::run))
}

/// Does what `ckpt-lint` does, and returns what it would print.
pub fn lint(arguments: &[OsString]) -> Answer {
    as_guest(|| answer(arguments, super::lint::run))
}

/// Does what `ckpt-inspect` does, and returns what it would print.
pub fn inspect(arguments: &[OsString]) -> Answer {
    as_guest(|| {
        let mut printed = String::new();
        let mut answer = answer(arguments, |parsed, _| {
            super::inspect::run(parsed, &mut |text| Ok(printed.write_str(text)?))
        });
        answer.output.insert_str(0, &printed);
        answer
    })
}

fn as_guest(run: impl FnOnce() -> Answer + Send) -> Answer {
    on_own_threads(run).without_colours()
}

/// The threads end with the call. A forked child of the host would wait for ever on a global pool.
fn on_own_threads(run: impl FnOnce() -> Answer + Send) -> Answer {
    rayon::ThreadPoolBuilder::new()
        .stack_size(program::STACK_SIZE)
        .build_scoped(rayon::ThreadBuilder::run, |pool| pool.install(run))
        .unwrap_or_else(|error| Answer::failure(&error.into()))
}
