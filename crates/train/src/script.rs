//! Runs a script of ours in the user's Python.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::process::{Command, Stdio};

use ckpt_core::{Error, Result};

const IMPORTS: &str = include_str!("../../../python/ckpt_migrate/_imports.py");
const GREETING: &[u8] = b"ckpt-migrate imports\n";

/// The caller writes `source` to its input. It goes through the pipe, since a batch file takes no argument with line ends.
pub(crate) fn script_command(python: &OsStr, source: &str) -> Command {
    let mut command = Command::new(located(python));
    command.arg("-c").arg(format!(
        "exec(__import__('sys').stdin.buffer.read({}))",
        source.len()
    ));
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

/// Windows looks for a bare name beside the running program before it tries `PATH`. For a command
/// of the wheel that is the base Python, and not the virtual environment's.
#[cfg(windows)]
fn located(program: &OsStr) -> OsString {
    which::which(program).map_or_else(|_| program.to_owned(), Into::into)
}

#[cfg(not(windows))]
fn located(program: &OsStr) -> OsString {
    program.to_owned()
}

/// Has `python` import these modules of yours, and returns their code for
/// [`ReadOptions::imported`](ckpt_core::ReadOptions::imported). That runs the modules, so name only your own.
///
/// # Errors
/// If Python does not start, lacks cloudpickle, or cannot import one of them.
pub fn import_modules(modules: &[impl AsRef<OsStr>], python: impl AsRef<OsStr>) -> Result<Vec<u8>> {
    let python = python.as_ref();
    let failed = |why: String| Error::invalid(format!("{} {why}", python.display()));
    let mut command = script_command(python, IMPORTS);
    let started = command.args(modules).stderr(Stdio::piped()).spawn();
    let mut child = started.map_err(|error| failed(format!("does not start: {error}")))?;
    // If it has left already, its status says why.
    let _ = child
        .stdin
        .take()
        .map(|mut pipe| pipe.write_all(IMPORTS.as_bytes()));
    let output = child.wait_with_output()?;
    // A start-up hook may print before our script takes the pipe.
    let start = output
        .stdout
        .windows(GREETING.len())
        .position(|window| window == GREETING);
    match start.filter(|_| output.status.success()) {
        Some(start) => Ok(output.stdout[start + GREETING.len()..].to_vec()),
        None => {
            let said = String::from_utf8_lossy(&output.stderr);
            let cause = said.lines().last().map_or_else(
                || format!("it ended early ({})", output.status),
                ckpt_core::text::printable,
            );
            Err(failed(format!("cannot import the modules: {cause}")))
        }
    }
}
