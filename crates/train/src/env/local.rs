//! Rust environments, stepped one after another.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use super::batch::{Batch, Episode, VecEnv};
use super::single::{End, Env};
use crate::error::{EnvError, Error, Result};
use ckpt_core::Environment;
use ckpt_core::model::Space;

pub(super) struct Local<E> {
    /// Each with its episode so far.
    envs: Vec<(E, Episode)>,
    observation_space: Space,
    action_space: Space,
    seeds: Xoshiro256PlusPlus,
    /// In an evaluation, episodes take one seed after another, as they do in Python.
    next_seed: Option<u64>,
    pub record: Option<Environment>,
}

impl<E: Env> Local<E> {
    /// `envs` is not empty.
    pub fn new(envs: Vec<E>) -> Result<Self> {
        let observation_space = envs[0].observation_space();
        let action_space = envs[0].action_space();
        if envs.iter().any(|env| {
            env.observation_space() != observation_space || env.action_space() != action_space
        }) {
            return Err(Error::invalid(
                "the environments differ in their spaces".to_owned(),
            ));
        }
        Ok(Self {
            envs: envs
                .into_iter()
                .map(|env| (env, Episode::default()))
                .collect(),
            observation_space,
            action_space,
            seeds: Xoshiro256PlusPlus::seed_from_u64(0),
            next_seed: None,
            record: None,
        })
    }
}

fn draw_seed(next: &mut Option<u64>, seeds: &mut Xoshiro256PlusPlus) -> u64 {
    match next {
        Some(next) => std::mem::replace(next, next.wrapping_add(1)),
        None => seeds.next_u64(),
    }
}

fn read_mask(env: &impl Env, mask: &mut [bool]) -> Result<(), EnvError> {
    if mask.is_empty() {
        return Ok(());
    }
    match env.action_masks() {
        Some(given) if given.len() == mask.len() => mask.copy_from_slice(given),
        _ => return Err(format!("its mask must have {} entries", mask.len()).into()),
    }
    Ok(())
}

impl<E: Env + Send> VecEnv for Local<E> {
    fn count(&self) -> usize {
        self.envs.len()
    }

    fn observation_space(&self) -> &Space {
        &self.observation_space
    }

    fn action_space(&self) -> &Space {
        &self.action_space
    }

    fn has_masks(&mut self) -> Result<bool, EnvError> {
        Ok(self.envs[0].0.action_masks().is_some())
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
        let (achieved, desired) = goals.split_at(goals.len() / 2);
        let width = (achieved.len() / count.max(1)).max(1);
        rewards.clear();
        for (achieved, desired) in achieved.chunks(width).zip(desired.chunks(width)) {
            rewards.extend(
                self.envs[0]
                    .0
                    .compute_reward(achieved, desired)
                    .map(|reward| reward as f32),
            );
        }
        Ok(rewards.len() == count)
    }

    fn reset(&mut self, seed: u64, batch: &mut Batch) -> Result<(), EnvError> {
        self.seeds = Xoshiro256PlusPlus::seed_from_u64(seed);
        self.next_seed = batch.needs.seeds.then_some(seed);
        for (index, (env, episode)) in self.envs.iter_mut().enumerate() {
            *episode = Episode::default();
            let row = batch.observations.row(index);
            env.reset(
                draw_seed(&mut self.next_seed, &mut self.seeds),
                &mut batch.observations.single[row],
            )?;
            read_mask(env, batch.mask_mut(index))?;
        }
        Ok(())
    }

    fn step(&mut self, actions: &[f32], batch: &mut Batch) -> Result<(), EnvError> {
        let actions = actions.chunks(actions.len() / self.count());
        for (index, ((env, episode), action)) in self.envs.iter_mut().zip(actions).enumerate() {
            let row = batch.observations.row(index);
            let observation = &mut batch.observations.single[row.clone()];
            let step = env.step(action, observation)?;
            batch.rewards[index] = step.reward as f32;
            batch.ends[index] = step.end;
            episode.reward += step.reward;
            episode.length += 1;
            if step.end != End::Running {
                batch.episodes.push(Episode {
                    env: index,
                    ..std::mem::take(episode)
                });
                batch.terminal.single[row].copy_from_slice(observation);
                env.reset(draw_seed(&mut self.next_seed, &mut self.seeds), observation)?;
            }
            read_mask(env, batch.mask_mut(index))?;
        }
        Ok(())
    }
}
