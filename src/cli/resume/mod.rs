//! `ckpt-resume`.

mod arguments;
mod run;
mod watch;

use self::arguments::Arguments;
use super::command::Command;
use super::program;
use super::program::tell;
use super::signals;
use crate::train::Error;

pub(super) fn run(arguments: &Arguments, command: &Command) -> anyhow::Result<u8> {
    let options = arguments.options();
    // From the start, so that no signal ends this process before it has ended Python.
    let caught = signals::Caught::for_a_job(&options.training.stop)?;
    match run::run(arguments, &options) {
        Ok(()) => Ok(program::DONE),
        Err(error) => Ok(report(&error, caught.exit_code(), command)),
    }
}

/// Tells why the run failed, and returns the exit code.
fn report(error: &anyhow::Error, signalled: Option<u8>, command: &Command) -> u8 {
    let cause = error.downcast_ref();
    // The signal may have ended Python before the trainer saw it.
    if let (Some(code), Some(Error::Stopped | Error::Env(_) | Error::Unavailable(_))) =
        (signalled, cause)
    {
        tell(&format!("error: {}", Error::Stopped));
        return code;
    }
    tell(&format!("error: {}", program::describe(error)));
    if let Some(advice) = cause.and_then(|cause| command.advice(cause.findings())) {
        program::complain(&advice);
    }
    if cause.is_some_and(Error::is_refusal) {
        program::REJECTED
    } else {
        program::FAILED
    }
}
