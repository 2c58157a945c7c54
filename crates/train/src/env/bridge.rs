//! Environments in Python. `_bridge.py` is the other end, and describes the messages.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Deserialize;

use super::batch::{Batch, Episode, Frames, VecEnv};
use super::described::{Described, DescribedWrapper};
use super::single::End;
use super::wrapper::Wrapper;
use crate::error::EnvError;
use ckpt_core::Environment;
use ckpt_core::model::{DType, Space};

/// The flags of a step.
const TERMINATED: u8 = 1;
const TRUNCATED: u8 = 2;
const MONITORED: u8 = 4;
const FAILED: u8 = 8;
const SUCCEEDED: u8 = 16;

/// Carries messages to environments in Python and back, for a program that has Python inside it.
///
/// The other end is a `ckpt_migrate._bridge.Server` of the same release. The messages are opaque.
pub trait Link: Send {
    /// Replaces `answer` by what the server's `answer(request)` returns.
    ///
    /// # Errors
    /// Whatever that raises. It comes back as [`Error::Env`](crate::Error::Env).
    fn ask(&mut self, request: &[u8], answer: &mut Vec<u8>) -> Result<(), EnvError>;

    /// Names the flag that stops the run, for a link that can then give up a request.
    fn watch(&mut self, _stop: &Arc<AtomicBool>) {}
}

#[derive(Deserialize)]
struct Hello {
    count: usize,
    observation_space: Described,
    action_space: Described,
    is_monitored: bool,
    wrapper: Option<DescribedWrapper>,
    environment: Option<Environment>,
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

pub(super) struct Bridge {
    link: Box<dyn Link>,
    observation_space: Space,
    action_space: Space,
    /// The length of each part of an observation, and how it travels.
    parts: Vec<(usize, Wire)>,
    /// A `Monitor` knows the real episodes behind wrappers that clip rewards or end one at each
    /// lost life.
    is_monitored: bool,
    wrapper: Option<Wrapper>,
    record: Option<Environment>,
    /// Each environment's so far.
    episodes: Vec<Episode>,
    request: Vec<u8>,
    answer: Vec<u8>,
}

/// What is left of an answer.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn bytes(&mut self, len: usize) -> Result<&'a [u8], EnvError> {
        Ok(self
            .0
            .split_off(..len)
            .ok_or("Python's answer is too short")?)
    }

    fn number(&mut self) -> Result<f64, EnvError> {
        Ok(f64::from_le_bytes(
            self.bytes(size_of::<f64>())?.try_into()?,
        ))
    }

    fn observation(
        &mut self,
        parts: &[(usize, Wire)],
        env: usize,
        frames: &mut Frames,
    ) -> Result<(), EnvError> {
        let mut start = frames.row(env).start;
        for &(len, wire) in parts {
            let range = start..start + len;
            start += len;
            let singles = &mut frames.single[range.clone()];
            let doubles = frames.double.get_mut(range).unwrap_or_default();
            match wire {
                Wire::Bytes => convert(self.bytes(len)?, singles, f32::from),
                Wire::Single => convert(
                    self.bytes(4 * len)?.as_chunks().0,
                    singles,
                    f32::from_le_bytes,
                ),
                Wire::Double => convert(
                    self.bytes(8 * len)?.as_chunks().0,
                    doubles,
                    f64::from_le_bytes,
                ),
            }
            if wire == Wire::Double {
                convert(doubles, singles, |double| double as f32);
            } else {
                convert(singles, doubles, f64::from);
            }
        }
        Ok(())
    }

    fn mask(&mut self, mask: &mut [bool]) -> Result<(), EnvError> {
        convert(self.bytes(mask.len())?, mask, |byte| byte != 0);
        Ok(())
    }
}

fn convert<From: Copy, To>(from: &[From], to: &mut [To], function: impl Fn(From) -> To) {
    for (&from, to) in from.iter().zip(to) {
        *to = function(from);
    }
}

impl Bridge {
    pub fn new(mut link: Box<dyn Link>) -> Result<Self, EnvError> {
        let mut answer = Vec::new();
        link.ask(b"h", &mut answer)?;
        let hello: Hello = serde_json::from_slice(&answer)?;
        if hello.count == 0 {
            return Err("there is no environment".into());
        }
        let observation_space = hello.observation_space.space()?;
        let parts = observation_space
            .parts()
            .into_iter()
            .map(|(_, part)| (part.flat_len().unwrap_or(0), Wire::of(part)))
            .collect();
        Ok(Self {
            link,
            observation_space,
            action_space: hello.action_space.space()?,
            parts,
            is_monitored: hello.is_monitored,
            wrapper: hello.wrapper.map(DescribedWrapper::wrapper).transpose()?,
            record: hello.environment.filter(|record| record.check().is_ok()),
            episodes: vec![Episode::default(); hello.count],
            request: Vec::new(),
            answer,
        })
    }
}

impl VecEnv for Bridge {
    fn count(&self) -> usize {
        self.episodes.len()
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

    fn has_masks(&mut self) -> Result<bool, EnvError> {
        self.link.ask(b"m", &mut self.answer)?;
        Ok(self.answer == [1])
    }

    fn wrapper(&self) -> Option<&Wrapper> {
        self.wrapper.as_ref()
    }

    fn record(&self) -> Option<&Environment> {
        self.record.as_ref()
    }

    fn goal_rewards(
        &mut self,
        count: usize,
        goals: &[f64],
        rewards: &mut Vec<f32>,
    ) -> Result<bool, EnvError> {
        self.request.clear();
        self.request.push(b'g');
        self.request.extend((count as u64).to_le_bytes());
        self.request
            .extend(goals.iter().flat_map(|number| number.to_le_bytes()));
        self.link.ask(&self.request, &mut self.answer)?;
        let mut rest = Rest(&self.answer);
        if rest.bytes(1)? == [0] {
            return Ok(false);
        }
        rewards.resize(count, 0.0);
        convert(
            rest.bytes(4 * count)?.as_chunks().0,
            rewards,
            f32::from_le_bytes,
        );
        Ok(true)
    }

    fn reset(&mut self, seed: u64, batch: &mut Batch) -> Result<(), EnvError> {
        self.request.clear();
        self.request.push(b'r');
        self.request.extend(seed.to_le_bytes());
        self.request
            .extend((batch.needs.mask_len as u64).to_le_bytes());
        self.request.push(batch.needs.last_observations.into());
        self.request.push(batch.needs.seeds.into());
        self.request.push(batch.needs.wrapper.into());
        self.link.ask(&self.request, &mut self.answer)?;
        self.episodes.fill(Episode::default());
        let mut rest = Rest(&self.answer);
        for env in 0..self.episodes.len() {
            rest.observation(&self.parts, env, &mut batch.observations)?;
            rest.mask(batch.mask_mut(env))?;
        }
        Ok(())
    }

    fn step(&mut self, actions: &[f32], batch: &mut Batch) -> Result<(), EnvError> {
        self.request.clear();
        self.request.push(b's');
        self.request
            .extend(actions.iter().flat_map(|action| action.to_le_bytes()));
        self.link.ask(&self.request, &mut self.answer)?;
        let mut rest = Rest(&self.answer);
        for (env, episode) in self.episodes.iter_mut().enumerate() {
            let reward = rest.number()?;
            let flags = rest.bytes(1)?[0];
            batch.rewards[env] = reward as f32;
            batch.ends[env] = End::new(flags & TERMINATED != 0, flags & TRUNCATED != 0);
            episode.reward += reward;
            episode.length += 1;
            if flags & MONITORED != 0 {
                episode.reward = rest.number()?;
                episode.length = rest.number()? as u64;
            }
            if flags & MONITORED != 0 || !self.is_monitored && batch.ends[env] != End::Running {
                let is_success = if flags & (FAILED | SUCCEEDED) == 0 {
                    None
                } else {
                    Some(flags & SUCCEEDED != 0)
                };
                batch.episodes.push(Episode {
                    env,
                    is_success,
                    ..std::mem::take(episode)
                });
            }
            rest.observation(&self.parts, env, &mut batch.observations)?;
            if batch.has_terminal(env) {
                rest.observation(&self.parts, env, &mut batch.terminal)?;
            }
            rest.mask(batch.mask_mut(env))?;
        }
        Ok(())
    }

    fn watch(&mut self, stop: &Arc<AtomicBool>) {
        self.link.watch(stop);
    }
}
