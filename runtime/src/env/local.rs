//! Rust environments, stepped one after another.

use ckpt_migrate::Space;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use super::{Batch, End, Env, EnvError, Episode, VecEnv};
use crate::{Error, Result};

pub(super) struct Local<E> {
    /// Each with its episode so far.
    envs: Vec<(E, Episode)>,
    observation_space: Space,
    action_space: Space,
    seeds: Xoshiro256PlusPlus,
}

impl<E: Env> Local<E> {
    /// `envs` is not empty.
    pub fn new(envs: Vec<E>) -> Result<Self> {
        let (observation_space, action_space) =
            (envs[0].observation_space(), envs[0].action_space());
        if envs.iter().any(|env| {
            env.observation_space() != observation_space || env.action_space() != action_space
        }) {
            return Err(Error::Invalid(
                "the environments differ in their spaces".to_owned(),
            ));
        }
        let envs = envs
            .into_iter()
            .map(|env| (env, Episode::default()))
            .collect();
        Ok(Self {
            envs,
            observation_space,
            action_space,
            seeds: Xoshiro256PlusPlus::seed_from_u64(0),
        })
    }
}

impl<E: Env> VecEnv for Local<E> {
    fn count(&self) -> usize {
        self.envs.len()
    }

    fn observation_space(&self) -> &Space {
        &self.observation_space
    }

    fn action_space(&self) -> &Space {
        &self.action_space
    }

    fn reset(&mut self, seed: u64, batch: &mut Batch) -> Result<(), EnvError> {
        self.seeds = Xoshiro256PlusPlus::seed_from_u64(seed);
        let len = batch.observations.len() / self.count();
        for ((env, episode), observation) in
            self.envs.iter_mut().zip(batch.observations.chunks_mut(len))
        {
            *episode = Episode::default();
            env.reset(self.seeds.next_u64(), observation)?;
        }
        Ok(())
    }

    fn step(&mut self, actions: &[f32], batch: &mut Batch) -> Result<(), EnvError> {
        let (len, action_len) = (
            batch.observations.len() / self.count(),
            actions.len() / self.count(),
        );
        for (index, (env, episode)) in self.envs.iter_mut().enumerate() {
            let observation = &mut batch.observations[index * len..][..len];
            let step = env.step(&actions[index * action_len..][..action_len], observation)?;
            (batch.rewards[index], batch.ends[index]) = (step.reward as f32, step.end);
            episode.reward += step.reward;
            episode.length += 1;
            if step.end != End::Running {
                batch.episodes.push(Episode {
                    env: index,
                    ..std::mem::take(episode)
                });
                batch.terminal[index * len..][..len].copy_from_slice(observation);
                env.reset(self.seeds.next_u64(), observation)?;
            }
        }
        Ok(())
    }
}
