//! `ckpt-resume`.

mod arguments;
mod run;
mod watch;

use self::arguments::Arguments;
use super::command::Command;
use super::program::{self, tell};
use super::signals;
use crate::base::ErrorKind;
use crate::train::Error;

pub(super) fn run(arguments: &Arguments, command: &Command) -> anyhow::Result<u8> {
    let options = arguments.options();
    // From the start, so that no signal ends this process before it has ended Python.
    let caught = signals::Caught::setting(&options.training.stop)?;
    match run::run(arguments, &options) {
        Ok(()) => Ok(program::DONE),
        Err(error) => Ok(report(&error, caught.exit_code(), command)),
    }
}

/// Tells why the run failed, and returns the exit code.
fn report(error: &anyhow::Error, signalled: Option<u8>, command: &Command) -> u8 {
    let cause = error.downcast_ref();
    // The signal may have ended Python before the trainer saw it.
    if let (Some(code), Some(Error::Stopped | Error::Env(_))) = (signalled, cause) {
        tell(&format!("error: {}", Error::Stopped));
        return code;
    }
    tell(&format!("error: {}", program::describe(error)));
    if let Some(Error::Checkpoint(error)) = cause
        && let Some(advice) = command.advice(error.findings())
    {
        program::complain(&advice);
    }
    match cause {
        Some(Error::Unsupported(_)) => program::REJECTED,
        Some(Error::Checkpoint(error)) if error.kind() == ErrorKind::Refused => program::REJECTED,
        _ => program::FAILED,
    }
}
