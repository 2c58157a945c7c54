//! Python processes that each step a share of the environments, as one link.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use serde_json::Value as Json;

use super::bridge::Link;
use super::process::{Process, Python};
use crate::error::EnvError;

/// Among several workers, a step may by default take this long, or `SLOWEST_FACTOR` times the slowest request so far.
const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
const SLOWEST_FACTOR: u32 = 20;

pub(super) struct Workers {
    /// Each with its number of environments.
    processes: Vec<(Process, usize)>,
    hello: Json,
    timeout: Option<Duration>,
    slowest: Duration,
}

impl Workers {
    /// The first process says how many there are to be.
    pub fn start(python: &Python, count: usize) -> Result<Self, EnvError> {
        let started = Instant::now();
        let mut first = Process::start(python, count, 0)?;
        let (mut hello, own) = introduce(&mut first)?;
        let mut python = python.clone();
        let workers = hello["workers"].as_u64().unwrap_or(1) as usize;
        python.options.workers = NonZeroUsize::new(workers);
        let others: Result<Vec<_>, _> = (1..workers)
            .map(|worker| Process::start(&python, count, worker))
            .collect();
        let mut processes = vec![(first, own)];
        for mut process in others? {
            let (other, own) = introduce(&mut process)?;
            if other["environment"] != hello["environment"] {
                hello["environment"] = Json::Null;
            }
            processes.push((process, own));
        }
        hello["count"] = processes.iter().map(|(_, own)| own).sum::<usize>().into();
        Ok(Self {
            processes,
            hello,
            timeout: python.options.step_timeout,
            slowest: started.elapsed(),
        })
    }

    fn limit(&self) -> Option<Duration> {
        let usual =
            (self.processes.len() > 1).then(|| USUAL_TIMEOUT.max(SLOWEST_FACTOR * self.slowest));
        self.timeout.or(usual).filter(|limit| !limit.is_zero())
    }
}

/// Its hello, and its number of environments.
fn introduce(process: &mut Process) -> Result<(Json, usize), EnvError> {
    let mut answer = Vec::new();
    process.greet()?;
    process.send([b"h", &[]], None)?;
    process.receive(&mut answer)?;
    let hello: Json = serde_json::from_slice(&answer)?;
    let count = hello["count"].as_u64().unwrap_or(0) as usize;
    Ok((hello, count))
}

impl Link for Workers {
    fn ask(&mut self, request: &[u8], answer: &mut Vec<u8>) -> Result<(), EnvError> {
        answer.clear();
        let (started, limit) = (Instant::now(), self.limit());
        let count: usize = self.processes.iter().map(|(_, own)| own).sum();
        let (kind, body) = request.split_at(1);
        let asked = match kind {
            b"h" => return Ok(serde_json::to_writer(answer, &self.hello)?),
            b"r" | b"s" => &mut self.processes[..],
            _ => &mut self.processes[..1],
        };
        let mut first = 0;
        for (process, own) in asked.iter_mut() {
            match (kind, body.split_first_chunk()) {
                (b"s", _) => process.send(
                    [
                        kind,
                        &body[first * body.len() / count..(first + *own) * body.len() / count],
                    ],
                    limit,
                )?,
                (b"r", Some((seed, rest))) => {
                    let seed = u64::from_le_bytes(*seed).wrapping_add(first as u64);
                    process.send([kind, &[&seed.to_le_bytes(), rest].concat()], None)?;
                }
                _ => process.send([kind, body], limit)?,
            }
            first += *own;
        }
        let workers = asked.len();
        for (position, (process, _)) in asked.iter_mut().enumerate() {
            process.receive(answer).map_err(|cause| match workers {
                1 => cause,
                _ => format!("in worker {} of {workers}: {cause}", position + 1).into(),
            })?;
        }
        self.slowest = self.slowest.max(started.elapsed());
        Ok(())
    }

    fn watch(&mut self, stop: &Arc<AtomicBool>) {
        self.processes
            .iter_mut()
            .for_each(|(process, _)| process.watch(stop));
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.processes
            .iter_mut()
            .for_each(|(process, _)| process.dismiss());
    }
}
