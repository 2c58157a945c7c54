//! What the programs do about Ctrl-C, SIGTERM, SIGHUP and Ctrl-Break.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};

/// The signals that ask a program to end. SIGHUP is none under `nohup`.
#[cfg(unix)]
fn ending() -> Vec<i32> {
    let hang_up = (!is_ignored(libc::SIGHUP)).then_some(libc::SIGHUP);
    [SIGINT, SIGTERM].into_iter().chain(hang_up).collect()
}

/// SIGBREAK is Ctrl-Break.
#[cfg(windows)]
fn ending() -> Vec<i32> {
    vec![SIGINT, SIGTERM, signal_hook::consts::SIGBREAK]
}

#[cfg(unix)]
#[expect(
    unsafe_code,
    reason = "no safe call tells whether a signal is ignored, and a handler would undo `nohup`"
)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only fills it
    // in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// From now on such a signal removes the temporary files, and then ends the process as it would
/// have.
#[cfg(unix)]
pub(super) fn clean_up_on_signal() -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new(
        ending().into_iter().filter(|&signal| !is_ignored(signal)),
    )?;
    std::thread::Builder::new()
        .stack_size(64 << 10)
        .spawn(move || {
            if let Some(signal) = signals.forever().next() {
                ckpt_core::fs::output::abandon_outputs(|| {
                    drop(signal_hook::low_level::emulate_default_handler(signal))
                });
            }
        })?;
    Ok(())
}

#[cfg(windows)]
pub(super) fn clean_up_on_signal() -> io::Result<()> {
    let caught = Caught::setting(&Arc::default())?;
    std::thread::Builder::new().spawn(move || {
        loop {
            if let Some(code) = caught.exit_code() {
                ckpt_core::fs::output::abandon_outputs(|| std::process::exit(code.into()));
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    })?;
    Ok(())
}

/// The last such signal, for a program that ends in its own time.
pub struct Caught(Arc<AtomicUsize>);

impl Caught {
    /// From now on each sets `stop`.
    pub fn setting(stop: &Arc<AtomicBool>) -> io::Result<Self> {
        Self::catching(ending(), stop)
    }

    /// The same with SIGUSR1, by which a scheduler warns a job that its time is nearly up.
    pub fn for_a_job(stop: &Arc<AtomicBool>) -> io::Result<Self> {
        #[cfg(unix)]
        let warnings = [libc::SIGUSR1];
        #[cfg(not(unix))]
        let warnings = [];
        Self::catching(ending().into_iter().chain(warnings).collect(), stop)
    }

    fn catching(signals: Vec<i32>, stop: &Arc<AtomicBool>) -> io::Result<Self> {
        let number = Arc::new(AtomicUsize::new(0));
        for signal in signals {
            signal_hook::flag::register_usize(signal, number.clone(), signal as usize)?;
            signal_hook::flag::register(signal, stop.clone())?;
        }
        Ok(Self(number))
    }

    /// As a shell reports it.
    pub fn exit_code(&self) -> Option<u8> {
        match self.0.load(Ordering::Relaxed) {
            0 => None,
            signal => Some(128 + signal as u8),
        }
    }
}
