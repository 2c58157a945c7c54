//! `ckpt-resume`.

mod arguments;
mod inputs;
mod run;
mod saves;
mod tensorboard;
mod watch;

use std::process::ExitCode;

use self::arguments::Arguments;
use self::watch::tell;
use super::command::Command;
use super::{program, signals};
use crate::base::ErrorKind;
use crate::train::Error;

/// Runs the program.
pub fn main() -> ExitCode {
    program::main(|arguments: &Arguments| {
        let options = arguments.options();
        // From the start, so that no signal ends this process before it has ended Python.
        let caught = signals::Caught::setting(&options.stop)?;
        match run::run(arguments, &options) {
            Ok(()) => Ok(program::DONE),
            Err(error) => Ok(report(&error, caught.exit_code())),
        }
    })
}

/// Tells why the run failed, and returns the exit code.
fn report(error: &anyhow::Error, signalled: Option<u8>) -> u8 {
    let cause = error.downcast_ref();
    // The signal may have ended Python before the trainer saw it.
    if let (Some(code), Some(Error::Stopped | Error::Env(_))) = (signalled, cause) {
        tell(&format!("error: {}", Error::Stopped));
        return code;
    }
    tell(&format!("error: {}", program::describe(error)));
    if let Some(Error::Checkpoint(error)) = cause
        && let Some(advice) = Command::own("ckpt-resume").advice(error.findings())
    {
        program::complain(&advice);
    }
    match cause {
        Some(Error::Unsupported(_)) => program::REJECTED,
        Some(Error::Checkpoint(error)) if error.kind() == ErrorKind::Refused => program::REJECTED,
        _ => program::FAILED,
    }
}
