//! A Python child process that runs `_worker.py`.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use ckpt_core::Environment;
use serde_json::json;
use tempfile::{NamedTempFile, TempPath};

use super::recipe::{EnvOptions, Recipe};
use crate::error::EnvError;
use crate::script::script_command;

macro_rules! modules {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("../../../../python/ckpt_migrate/", $name, ".py")))),*]
    };
}

const LAUNCHER: &str = modules!("_launch")[0].1;
const MODULES: [(&str, &str); 7] =
    modules!("_bridge" "_recipes" "_spaces" "_vec_envs" "_video" "_worker" "_wrappers");
const GREETING: &[u8] = b"ckpt-resume bridge\n";
const POLL: Duration = Duration::from_millis(2);
/// How long a child gets to answer or to close before it is killed.
const GRACE: Duration = Duration::from_secs(2);
/// The same for a child that is finishing a video.
const VIDEO_GRACE: Duration = Duration::from_secs(600);
/// A wait is counted in these ticks, and not by the clock, so that a suspended job is not taken for a hung one.
const TICK: Duration = Duration::from_millis(20);
/// Waking a core can take longer than a step, so an answer is first awaited awake, for this long.
const VIGIL: Duration = Duration::from_micros(300);
const LONGEST_REST: u32 = 64;
/// A vigil of this length has yielded its core to other work, where a sleeper would have been woken at once.
const LOST_CORE: Duration = Duration::from_millis(1);
/// There is then no vigil for this long.
const BUSY_REST: Duration = Duration::from_millis(250);
#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// Which Python to start, and what it should make.
#[derive(Clone, Debug)]
pub struct Python {
    pub(super) recipe: Recipe,
    pub(super) options: EnvOptions,
}

impl Python {
    /// `gymnasium.make(id)`, where `module:Id` imports a module first.
    pub fn make(program: impl Into<OsString>, id: &str) -> Self {
        let mut record = Environment::default();
        record.id = Some(id.to_owned());
        let options = EnvOptions {
            id: record.id.clone(),
            python: Some(program.into()),
            ..EnvOptions::default()
        };
        Self {
            recipe: Recipe::Record(record),
            options,
        }
    }

    /// Calls `module:function` for each Gymnasium `Env`, or once for a `VectorEnv` or an SB3 `VecEnv`. It gets
    /// `n_envs` if it takes that.
    pub fn factory(program: impl Into<OsString>, function: &str) -> Self {
        let options = EnvOptions {
            python: Some(program.into()),
            ..EnvOptions::default()
        };
        Self {
            recipe: Recipe::Factory(function.to_owned()),
            options,
        }
    }

    /// Ends Python once `stop` is set, even while it is still making the environments. Pass
    /// [`Options::stop`](crate::Options::stop).
    #[must_use]
    pub fn stop(mut self, stop: Arc<AtomicBool>) -> Self {
        self.options.stop = stop;
        self
    }

    /// What the launcher reads. `shared` is the file through which large answers come.
    fn order(&self, count: usize, worker: usize, shared: Option<&Path>) -> String {
        let (factory, environment) = match &self.recipe {
            Recipe::Factory(function) => (Some(function), None),
            Recipe::Record(record) => (None, Some(record)),
        };
        let job = json!({
            "factory": factory,
            "environment": environment,
            "is_named": factory.is_some() || self.options.id.as_ref().is_some_and(|id| id.contains(':')),
            "count": count,
            "worker": worker,
            "workers": self.options.workers,
            "cores": thread::available_parallelism().map_or(1, usize::from),
            "video": self.options.video.as_deref().map(Path::to_string_lossy),
            "shared": shared.and_then(Path::to_str),
        });
        let modules =
            serde_json::Map::from_iter(MODULES.map(|(name, text)| (name.to_owned(), text.into())));
        format!("{LAUNCHER}{}\n", json!({"job": job, "modules": modules}))
    }
}

pub(super) struct Process {
    family: Arc<Mutex<Family>>,
    /// Closing it tells the child to leave.
    requests: Option<ChildStdin>,
    answers: BufReader<ChildStdout>,
    shared: Option<(std::fs::File, Option<TempPath>)>,
    message: Vec<u8>,
    /// After each vigil in vain, twice as many answers are awaited asleep: this many are left of
    /// `rest`.
    asleep: u32,
    rest: u32,
    busy_until: Instant,
    watched: Weak<AtomicBool>,
    patience: Arc<Patience>,
    grace: Duration,
}

/// The ticks that are left for the answer that is awaited, or 0 for no limit.
#[derive(Default)]
struct Patience {
    ticks: AtomicU64,
    has_run_out: AtomicBool,
}

/// The child, and whatever it has started.
struct Family {
    child: Child,
    ended: Option<ExitStatus>,
}

impl Process {
    /// Starts it as `worker` among those that share `count` environments. [`greet`](Self::greet) must follow.
    pub fn start(python: &Python, count: usize, worker: usize) -> Result<Self, EnvError> {
        let program = python.options.program();
        let mut command = script_command(program, LAUNCHER);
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
            .map_err(|error| format!("{} does not start: {error}", program.display()))?;
        let shared = NamedTempFile::new_in("/dev/shm")
            .or_else(|_| NamedTempFile::new())
            .ok();
        let order = python.order(count, worker, shared.as_ref().map(NamedTempFile::path));
        let mut process = Self {
            shared: shared
                .map(NamedTempFile::into_parts)
                .map(|(file, path)| (file, Some(path))),
            patience: Arc::default(),
            grace: if python.options.video.is_some() {
                VIDEO_GRACE
            } else {
                GRACE
            },
            requests: child.stdin.take(),
            answers: BufReader::with_capacity(
                1 << 16,
                child.stdout.take().ok_or("the child has no output")?,
            ),
            family: Arc::new(Mutex::new(Family { child, ended: None })),
            message: Vec::new(),
            asleep: 0,
            rest: 0,
            busy_until: Instant::now(),
            watched: Weak::new(),
        };
        process.watch(&python.options.stop);
        process.count_down();
        if process
            .requests
            .as_mut()
            .is_none_or(|pipe| pipe.write_all(order.as_bytes()).is_err())
        {
            return Err(process.gone());
        }
        Ok(process)
    }

    /// Waits until our script has taken the pipe. A start-up hook may print before that.
    pub fn greet(&mut self) -> Result<(), EnvError> {
        let mut line = Vec::new();
        while !line.ends_with(GREETING) {
            line.clear();
            if !matches!(self.answers.read_until(b'\n', &mut line), Ok(1..)) {
                return Err(self.gone());
            }
        }
        // Both ends have it open, so it needs no name that could be left behind.
        if let (Some((_, path)), true) = (&mut self.shared, cfg!(unix)) {
            *path = None;
        }
        Ok(())
    }

    /// Sends the `pieces` of one request, whose answer may take as long as `limit`.
    pub fn send(&mut self, pieces: [&[u8]; 2], limit: Option<Duration>) -> Result<(), EnvError> {
        let ticks = limit.map_or(0, |limit| limit.div_duration_f64(TICK) as u64 + 2);
        self.patience.ticks.store(ticks, Ordering::Relaxed);
        self.message.clear();
        self.message
            .extend(((pieces[0].len() + pieces[1].len()) as u32).to_le_bytes());
        pieces.iter().for_each(|piece| self.message.extend(*piece));
        match self
            .requests
            .as_mut()
            .map(|requests| requests.write_all(&self.message))
        {
            // A child that has failed has said why, and `receive` reads that.
            Some(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(self.gone()),
            _ => Ok(()),
        }
    }

    /// Appends the answer.
    pub fn receive(&mut self, answer: &mut Vec<u8>) -> Result<(), EnvError> {
        let start = answer.len();
        let outcome = self.read(answer);
        self.patience.ticks.store(0, Ordering::Relaxed);
        match outcome {
            Ok(true) => Ok(()),
            Ok(false) => Err(String::from_utf8_lossy(&answer[start..]).into()),
            Err(_) => Err(self.gone()),
        }
    }

    /// Returns whether the answer is good.
    fn read(&mut self, answer: &mut Vec<u8>) -> io::Result<bool> {
        self.await_answer();
        let mut head = [0; 5];
        self.answers.read_exact(&mut head)?;
        let [status, len @ ..] = head;
        let start = answer.len();
        answer.resize(start + u32::from_le_bytes(len) as usize, 0);
        match &mut self.shared {
            Some((file, _)) if status == b'*' => file
                .rewind()
                .and_then(|()| file.read_exact(&mut answer[start..]))?,
            _ => self.answers.read_exact(&mut answer[start..])?,
        }
        Ok(status != b'-')
    }

    /// Ends the child once an answer is overdue.
    fn count_down(&self) {
        let (patience, family) = (self.patience.clone(), Arc::downgrade(&self.family));
        thread::spawn(move || {
            while family.strong_count() > 0 {
                thread::sleep(TICK);
                let before =
                    patience
                        .ticks
                        .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |ticks| {
                            ticks.checked_sub(1)
                        });
                if let (Ok(1), Some(family)) = (before, family.upgrade()) {
                    patience.has_run_out.store(true, Ordering::Relaxed);
                    drop(end(&family, Duration::ZERO));
                }
            }
        });
    }

    fn await_answer(&mut self) {
        if self.asleep > 0 {
            self.asleep -= 1;
            return;
        }
        let start = Instant::now();
        while start >= self.busy_until && is_silent(self.answers.get_ref()) {
            if start.elapsed() > VIGIL {
                self.asleep = self.rest;
                self.rest = (2 * self.rest + 1).min(LONGEST_REST);
                return;
            }
            // The child may be waiting for this core.
            thread::yield_now();
            if start.elapsed() > LOST_CORE {
                self.busy_until = Instant::now() + BUSY_REST;
            }
        }
        self.rest = 0;
    }

    fn gone(&self) -> EnvError {
        match end(&self.family, GRACE) {
            Ok(_) if self.patience.has_run_out.load(Ordering::Relaxed) => "a step took longer than the step timeout, so Python was taken to hang, and was ended".into(),
            Ok(status) => format!("Python ended ({status})").into(),
            Err(error) => error.into(),
        }
    }

    /// Tells the child to leave, without waiting for that.
    pub fn dismiss(&mut self) {
        self.requests = None;
    }

    pub fn watch(&mut self, stop: &Arc<AtomicBool>) {
        if self.watched.ptr_eq(&Arc::downgrade(stop)) {
            return;
        }
        self.watched = Arc::downgrade(stop);
        let stop = stop.clone();
        let family = Arc::downgrade(&self.family);
        thread::spawn(move || {
            while family.strong_count() > 0 && !stop.load(Ordering::Relaxed) {
                thread::sleep(TICK);
            }
            if let Some(family) = family.upgrade() {
                drop(end(&family, GRACE));
            }
        });
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.dismiss();
        drop(end(&self.family, self.grace));
    }
}

/// Waits a little for the child to leave, then kills it. Unless it has left in order, its workers
/// are killed too.
fn end(family: &Mutex<Family>, grace: Duration) -> io::Result<ExitStatus> {
    let Family { child, ended } = &mut *family.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(status) = *ended {
        return Ok(status);
    }
    let start = Instant::now();
    while child.try_wait()?.is_none() && start.elapsed() < grace {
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
