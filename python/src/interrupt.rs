//! Lets Ctrl-C stop work that never calls Python.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

const SIGNAL_PERIOD: Duration = Duration::from_millis(50);
/// Reading a checkpoint recurses, within the stated limits.
const STACK_SIZE: usize = 8 << 20;

/// Python sees a signal only on its own thread, so `work` runs on another. A signal sets `stop`, and
/// is raised once `work` has cleaned up.
pub fn interruptible<T: Send>(
    py: Python<'_>,
    stop: &AtomicBool,
    work: impl FnOnce() -> T + Send,
) -> PyResult<T> {
    py.detach(|| {
        let (sender, receiver) = mpsc::channel();
        thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size(STACK_SIZE);
            builder.spawn_scoped(scope, move || sender.send(work()))?;
            loop {
                match receiver.recv_timeout(SIGNAL_PERIOD) {
                    Ok(result) => return Ok(result),
                    Err(RecvTimeoutError::Timeout) => {}
                    // The scope passes the worker's panic on.
                    Err(gone) => return Err(PyRuntimeError::new_err(gone.to_string())),
                }
                Python::attach(|py| py.check_signals())
                    .inspect_err(|_| stop.store(true, Ordering::Relaxed))?;
            }
        })
    })
}
