//! A Python child process that runs `_bridge.py`.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::bridge::{Link, SOURCE};
use crate::error::EnvError;
use crate::script::script_command;

const GREETING: &[u8] = b"ckpt-resume bridge\n";
const POLL: Duration = Duration::from_millis(2);
/// How long a child gets to answer or to close before it is killed.
const GRACE: Duration = Duration::from_secs(2);
/// Waking a core can take longer than a step, so an answer is first awaited awake, for this long.
const VIGIL: Duration = Duration::from_micros(300);
const LONGEST_REST: u32 = 64;
#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// Which Python to start, and what it should make.
#[derive(Clone, Debug)]
pub struct Python {
    program: OsString,
    is_factory: bool,
    name: String,
    stop: Option<Arc<AtomicBool>>,
}

impl Python {
    /// `gymnasium.make(id)`, where `module:Id` imports a module first.
    pub fn make(program: impl Into<OsString>, id: &str) -> Self {
        Self {
            program: program.into(),
            is_factory: false,
            name: id.to_owned(),
            stop: None,
        }
    }

    /// Calls `module:function` for each Gymnasium `Env`, or once for an SB3 `VecEnv`. It gets
    /// `n_envs` if it takes that.
    pub fn factory(program: impl Into<OsString>, function: &str) -> Self {
        Self {
            is_factory: true,
            ..Self::make(program, function)
        }
    }

    /// Ends Python once `stop` is set, even while it is still making the environments. Pass
    /// [`Options::stop`](crate::Options::stop).
    #[must_use]
    pub fn stop(self, stop: Arc<AtomicBool>) -> Self {
        Self {
            stop: Some(stop),
            ..self
        }
    }
}

pub(super) struct Process {
    family: Arc<Mutex<Family>>,
    /// Closing it tells the child to leave.
    requests: Option<ChildStdin>,
    answers: BufReader<ChildStdout>,
    message: Vec<u8>,
    /// After each vigil in vain, twice as many answers are awaited asleep: this many are left of
    /// `rest`.
    asleep: u32,
    rest: u32,
    watched: Weak<AtomicBool>,
}

/// The child, and whatever it has started.
struct Family {
    child: Child,
    ended: Option<ExitStatus>,
}

impl Process {
    pub fn start(python: &Python, count: usize) -> Result<Self, EnvError> {
        let mut command = script_command(&python.program, SOURCE);
        command.arg(if python.is_factory { "factory" } else { "make" });
        command.args([&python.name, &count.to_string()]);
        // Ctrl-C is for the trainer, which saves and then closes the pipe.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(
            &mut command,
            CREATE_NEW_PROCESS_GROUP,
        );
        let mut child = command
            .spawn()
            .map_err(|error| format!("{} does not start: {error}", python.program.display()))?;
        let mut process = Self {
            requests: child.stdin.take(),
            answers: BufReader::with_capacity(
                1 << 16,
                child.stdout.take().ok_or("the child has no output")?,
            ),
            family: Arc::new(Mutex::new(Family { child, ended: None })),
            message: Vec::new(),
            asleep: 0,
            rest: 0,
            watched: Weak::new(),
        };
        if let Some(stop) = &python.stop {
            process.watch(stop);
        }
        if process
            .requests
            .as_mut()
            .is_none_or(|pipe| pipe.write_all(SOURCE.as_bytes()).is_err())
        {
            return Err(process.gone());
        }
        // A start-up hook may print before our script takes the pipe.
        let mut line = Vec::new();
        while !line.ends_with(GREETING) {
            line.clear();
            if !matches!(process.answers.read_until(b'\n', &mut line), Ok(1..)) {
                return Err(process.gone());
            }
        }
        Ok(process)
    }

    /// Returns whether the answer is good.
    fn exchange(&mut self, request: &[u8], answer: &mut Vec<u8>) -> io::Result<bool> {
        self.message.clear();
        self.message.extend((request.len() as u32).to_le_bytes());
        self.message.extend(request);
        if let Some(requests) = &mut self.requests {
            requests.write_all(&self.message)?;
        }
        self.await_answer();
        let mut head = [0; 5];
        self.answers.read_exact(&mut head)?;
        let [status, len @ ..] = head;
        answer.resize(u32::from_le_bytes(len) as usize, 0);
        self.answers.read_exact(answer)?;
        Ok(status == b'+')
    }

    fn await_answer(&mut self) {
        if self.asleep > 0 {
            self.asleep -= 1;
            return;
        }
        let start = Instant::now();
        while is_silent(self.answers.get_ref()) {
            if start.elapsed() > VIGIL {
                self.asleep = self.rest;
                self.rest = (2 * self.rest + 1).min(LONGEST_REST);
                return;
            }
        }
        self.rest = 0;
    }

    fn gone(&self) -> EnvError {
        match end(&self.family) {
            Ok(status) => format!("Python ended ({status})").into(),
            Err(error) => error.into(),
        }
    }
}

impl Link for Process {
    fn ask(&mut self, request: &[u8], answer: &mut Vec<u8>) -> Result<(), EnvError> {
        match self.exchange(request, answer) {
            Ok(true) => Ok(()),
            Ok(false) => Err(String::from_utf8_lossy(answer).into()),
            Err(_) => Err(self.gone()),
        }
    }

    fn watch(&mut self, stop: &Arc<AtomicBool>) {
        if self.watched.ptr_eq(&Arc::downgrade(stop)) {
            return;
        }
        self.watched = Arc::downgrade(stop);
        let stop = stop.clone();
        let family = Arc::downgrade(&self.family);
        thread::spawn(move || {
            while family.strong_count() > 0 && !stop.load(Ordering::Relaxed) {
                thread::sleep(10 * POLL);
            }
            if let Some(family) = family.upgrade() {
                drop(end(&family));
            }
        });
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.requests = None;
        drop(end(&self.family));
    }
}

/// Waits a little for the child to leave, then kills it. Unless it has left in order, its workers
/// are killed too.
fn end(family: &Mutex<Family>) -> io::Result<ExitStatus> {
    let Family { child, ended } = &mut *family.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(status) = *ended {
        return Ok(status);
    }
    let start = Instant::now();
    while child.try_wait()?.is_none() && start.elapsed() < GRACE {
        thread::sleep(POLL);
    }
    if !child.try_wait()?.is_some_and(|status| status.success()) {
        // It fails if there is nobody left.
        #[cfg(unix)]
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(child),
            rustix::process::Signal::KILL,
        );
        // The child may be cmd, which runs a script that has started Python.
        #[cfg(windows)]
        let _ = std::process::Command::new("taskkill")
            .args(["/t", "/f", "/pid", &child.id().to_string()])
            .output();
        child.kill()?;
    }
    Ok(*ended.insert(child.wait()?))
}

#[cfg(unix)]
fn is_silent(pipe: &ChildStdout) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    poll(
        &mut [PollFd::new(pipe, PollFlags::IN)],
        Some(&Timespec::default()),
    ) == Ok(0)
}

/// A pipe cannot be polled here, so every answer is awaited asleep.
#[cfg(not(unix))]
fn is_silent(_: &ChildStdout) -> bool {
    false
}
