//! Environments in a Python child process. `bridge.py` is the other end, and describes the messages.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use ckpt_migrate::{DType, Space, Tensor};
use serde::Deserialize;

use super::{Batch, End, EnvError, Episode, VecEnv};

const GREETING: &[u8] = b"ckpt-resume bridge\n";
const POLL: Duration = Duration::from_millis(20);
/// How many polls a child gets to answer or to close before it is killed.
const GRACE: u32 = 100;

/// Which Python to start, and what it should make.
#[derive(Clone, Debug)]
pub struct Python {
    program: OsString,
    is_factory: bool,
    name: String,
    is_raw: bool,
    stop: Option<Arc<AtomicBool>>,
}

impl Python {
    /// `gymnasium.make(id)`, where `module:Id` imports a module first.
    pub fn make(program: impl Into<OsString>, id: &str) -> Self {
        Self {
            program: program.into(),
            is_factory: false,
            name: id.to_owned(),
            is_raw: false,
            stop: None,
        }
    }

    /// Calls `module:function` for each Gymnasium `Env`, or once for an SB3 `VecEnv`. It gets `n_envs` if it takes that.
    pub fn factory(program: impl Into<OsString>, function: &str) -> Self {
        Self {
            is_factory: true,
            ..Self::make(program, function)
        }
    }

    /// Turns off a `VecNormalize` inside the factory's `VecEnv`. Set this if the checkpoint has statistics, which the trainer applies.
    #[must_use]
    pub fn raw(self, is_raw: bool) -> Self {
        Self { is_raw, ..self }
    }

    /// Ends Python once `stop` is set, even while it is still making the environments. Pass [`Options::stop`](crate::Options::stop).
    #[must_use]
    pub fn stop(self, stop: Arc<AtomicBool>) -> Self {
        Self {
            stop: Some(stop),
            ..self
        }
    }
}

#[derive(Deserialize)]
struct Hello {
    count: usize,
    observation_space: Described,
    action_space: Described,
}

#[derive(Deserialize)]
enum Described {
    Box { low: Array, high: Array },
    Discrete { n: usize, start: i64, dtype: String },
    MultiDiscrete { counts: Array, start: Option<Array> },
    MultiBinary { shape: Vec<usize>, is_count: bool },
    Dict(Vec<(String, Described)>),
}

#[derive(Deserialize)]
struct Array {
    dtype: String,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

fn dtype_named(name: &str) -> Result<DType, EnvError> {
    Ok(DType::named(name).ok_or(format!("a space of {name} is not supported"))?)
}

impl Array {
    fn tensor(self) -> Result<Tensor, EnvError> {
        Ok(Tensor::from_bytes(
            dtype_named(&self.dtype)?,
            &self.shape,
            self.bytes,
        )?)
    }
}

/// How the numbers of one part of an observation travel.
#[derive(Clone, Copy, PartialEq)]
enum Wire {
    Bytes,
    Single,
    Double,
}

impl Wire {
    fn of(part: &Space) -> Self {
        let Space::Box { low, .. } = part else {
            return Self::Single;
        };
        match low.dtype() {
            DType::U8 => Self::Bytes,
            DType::F64 | DType::I32 | DType::U32 | DType::I64 | DType::U64 => Self::Double,
            _ => Self::Single,
        }
    }
}

impl Described {
    fn space(self) -> Result<Space, EnvError> {
        Ok(match self {
            Self::Box { low, high } => Space::bounded(low.tensor()?, high.tensor()?)?,
            Self::Discrete {
                n,
                start: first,
                dtype: name,
            } => {
                let mut space = Space::discrete(n);
                if let Space::Discrete { start, dtype, .. } = &mut space {
                    *start = first;
                    *dtype = dtype_named(&name)?;
                }
                space
            }
            Self::MultiDiscrete {
                counts: sizes,
                start: firsts,
            } => {
                let mut space = Space::multi_discrete(&[1])?;
                if let Space::MultiDiscrete { counts, start, .. } = &mut space {
                    *counts = sizes.tensor()?;
                    *start = firsts.map(Array::tensor).transpose()?;
                }
                space
            }
            Self::MultiBinary {
                shape,
                is_count: is_plain,
            } => {
                let mut space = Space::multi_binary(&shape);
                if let Space::MultiBinary { is_count, .. } = &mut space {
                    *is_count = is_plain;
                }
                space
            }
            Self::Dict(entries) => Space::Dict(
                entries
                    .into_iter()
                    .map(|(key, part)| Ok((key, part.space()?)))
                    .collect::<Result<_, EnvError>>()?,
            ),
        })
    }
}

struct Channel {
    child: Arc<Mutex<Child>>,
    /// Closing it tells the child to leave.
    requests: Option<ChildStdin>,
    answers: BufReader<ChildStdout>,
    buffer: Vec<u8>,
}

pub(super) struct Bridge {
    channel: Channel,
    count: usize,
    observation_space: Space,
    action_space: Space,
    /// The length of each part of an observation, and how it travels.
    parts: Vec<(usize, Wire)>,
}

impl Bridge {
    pub fn start(python: &Python, count: usize) -> Result<Self, EnvError> {
        let mut command = Command::new(&python.program);
        command.args([
            "-c",
            include_str!("bridge.py"),
            if python.is_factory { "factory" } else { "make" },
            &python.name,
        ]);
        command
            .args([
                count.to_string().as_str(),
                if python.is_raw { "raw" } else { "as-is" },
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|error| format!("{} does not start: {error}", python.program.display()))?;
        let answers = BufReader::with_capacity(
            1 << 16,
            child.stdout.take().ok_or("the child has no output")?,
        );
        let mut channel = Channel {
            requests: child.stdin.take(),
            child: Arc::new(Mutex::new(child)),
            answers,
            buffer: Vec::new(),
        };
        if let Some(stop) = &python.stop {
            channel.watch(stop);
        }

        // A start-up hook may print before our script takes the pipe.
        while !channel.line()?.ends_with(GREETING) {}
        channel.status()?;
        let hello: Hello = serde_json::from_slice(channel.line()?)?;
        let (observation_space, action_space) = (
            hello.observation_space.space()?,
            hello.action_space.space()?,
        );
        let parts = observation_space
            .parts()
            .into_iter()
            .map(|(_, part)| (part.flat_len().unwrap_or(0), Wire::of(part)))
            .collect();
        Ok(Self {
            channel,
            count: hello.count,
            observation_space,
            action_space,
            parts,
        })
    }

    /// `exact` is empty unless a part needs more than float32.
    fn read_observation(
        &mut self,
        env: usize,
        batch: &mut [f32],
        exact: &mut [f64],
    ) -> Result<(), EnvError> {
        let mut start = env * (batch.len() / self.count);
        for &(len, wire) in &self.parts {
            let range = start..start + len;
            start += len;
            let values = &mut batch[range.clone()];
            match wire {
                Wire::Bytes => self
                    .channel
                    .bytes(len)?
                    .iter()
                    .zip(&mut *values)
                    .for_each(|(&byte, value)| *value = byte.into()),
                Wire::Single => {
                    let numbers = self.channel.bytes(4 * len)?.as_chunks().0;
                    numbers
                        .iter()
                        .zip(&mut *values)
                        .for_each(|(&bytes, value)| *value = f32::from_le_bytes(bytes));
                }
                Wire::Double => {
                    let numbers = self.channel.bytes(8 * len)?.as_chunks().0;
                    for ((&bytes, value), exact) in
                        numbers.iter().zip(values).zip(&mut exact[range])
                    {
                        *exact = f64::from_le_bytes(bytes);
                        *value = *exact as f32;
                    }
                    continue;
                }
            }
            if let Some(exact) = exact.get_mut(range) {
                exact
                    .iter_mut()
                    .zip(values)
                    .for_each(|(exact, value)| *exact = f64::from(*value));
            }
        }
        Ok(())
    }
}

impl VecEnv for Bridge {
    fn count(&self) -> usize {
        self.count
    }

    fn observation_space(&self) -> &Space {
        &self.observation_space
    }

    fn action_space(&self) -> &Space {
        &self.action_space
    }

    fn is_wide(&self) -> bool {
        self.parts.iter().any(|(_, wire)| *wire == Wire::Double)
    }

    fn reset(&mut self, seed: u64, batch: &mut Batch) -> Result<(), EnvError> {
        self.channel.ask(b'r', seed.to_le_bytes())?;
        (0..self.count).try_for_each(|env| {
            self.read_observation(env, &mut batch.observations, &mut batch.exact)
        })
    }

    fn step(&mut self, actions: &[f32], batch: &mut Batch) -> Result<(), EnvError> {
        self.channel
            .ask(b's', actions.iter().flat_map(|action| action.to_le_bytes()))?;
        for env in 0..self.count {
            let numbers = self.channel.bytes(5 * size_of::<f64>())?.as_chunks().0;
            let [reward, end, total, length, success] =
                std::array::from_fn(|index| f64::from_le_bytes(numbers[index]));
            batch.rewards[env] = reward as f32;
            batch.ends[env] =
                [End::Running, End::Terminated, End::Truncated][(end as usize).min(2)];
            if length > 0.0 {
                batch.episodes.push(Episode {
                    env,
                    reward: total,
                    length: length as u64,
                    is_success: (success >= 0.0).then_some(success > 0.0),
                });
            }
            self.read_observation(env, &mut batch.observations, &mut batch.exact)?;
            if batch.ends[env] == End::Truncated {
                self.read_observation(env, &mut batch.terminal, &mut batch.exact_terminal)?;
            }
        }
        Ok(())
    }

    fn watch(&mut self, stop: &Arc<AtomicBool>) {
        self.channel.watch(stop);
    }
}

impl Channel {
    fn watch(&self, stop: &Arc<AtomicBool>) {
        let stop = stop.clone();
        let child = Arc::downgrade(&self.child);
        thread::spawn(move || {
            while child.strong_count() > 0 && !stop.load(Ordering::Relaxed) {
                thread::sleep(POLL);
            }
            child.upgrade().inspect(|child| drop(end(child)));
        });
    }

    fn ask(&mut self, kind: u8, payload: impl IntoIterator<Item = u8>) -> Result<(), EnvError> {
        self.buffer.clear();
        self.buffer.extend([kind].into_iter().chain(payload));
        let sent = self
            .requests
            .as_mut()
            .map_or(Ok(()), |requests| requests.write_all(&self.buffer));
        sent.map_err(|_| gone(&self.child))?;
        self.status()
    }

    fn status(&mut self) -> Result<(), EnvError> {
        if self.bytes(1)? == b"+" {
            Ok(())
        } else {
            Err(String::from_utf8_lossy(self.line()?).trim().into())
        }
    }

    fn bytes(&mut self, len: usize) -> Result<&[u8], EnvError> {
        self.buffer.resize(len, 0);
        self.answers
            .read_exact(&mut self.buffer)
            .map_err(|_| gone(&self.child))?;
        Ok(&self.buffer)
    }

    fn line(&mut self) -> Result<&[u8], EnvError> {
        self.buffer.clear();
        match self.answers.read_until(b'\n', &mut self.buffer) {
            Ok(1..) => Ok(&self.buffer),
            _ => Err(gone(&self.child)),
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.requests = None;
        drop(end(&self.child));
    }
}

fn gone(child: &Mutex<Child>) -> EnvError {
    end(child).map_or_else(Into::into, |status| {
        format!("Python ended ({status})").into()
    })
}

/// Waits a little for the child to leave, then kills it.
fn end(child: &Mutex<Child>) -> io::Result<std::process::ExitStatus> {
    let mut child = child
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner);
    for _ in 0..GRACE {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(POLL);
    }
    child.kill()?;
    child.wait()
}
