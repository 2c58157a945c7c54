//! ARS: augmented random search. It plays with the weights moved both ways along random directions, and steps
//! along the best of those.

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::agent::{Agent, Input, Purpose};
use crate::env::Episode;
use crate::error::Result;
use crate::settings::{Settings, zeros};
use crate::update::Metric;
use crate::vec_env::VecEnv;
use ckpt_core::model::keys;
use ckpt_core::schedule::Schedule;
use ckpt_nn::backend::Array;
use ckpt_nn::pass::Pass;

/// The settings have sb3-contrib's names and meaning.
pub(crate) struct Ars {
    n_delta: usize,
    n_top: usize,
    n_eval_episodes: usize,
    alive_bonus_offset: f64,
    delta_std: Schedule,
    acting: Pass,
    /// `n_delta` directions, one after another.
    deltas: Vec<f32>,
    actions: Vec<f32>,
    /// Those that count, of the current update.
    episodes: Vec<Episode>,
}

impl Ars {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let n_delta = settings.count(keys::N_DELTA)?;
        Ok(Self {
            n_delta,
            n_top: settings
                .optional_count(keys::N_TOP)?
                .unwrap_or(n_delta)
                .min(n_delta),
            n_eval_episodes: settings.count(keys::N_EVAL_EPISODES)?,
            alive_bonus_offset: settings
                .optional_number(keys::ALIVE_BONUS_OFFSET)?
                .unwrap_or(0.0),
            delta_std: settings.schedule(keys::schedule::DELTA_STD)?,
            acting: agent.pass(&[agent.blueprint.actor.output], Purpose::Act)?,
            deltas: zeros(
                &[n_delta, agent.slots.array_len()],
                "a population of `n_delta` directions",
            )?,
            actions: Vec::new(),
            episodes: Vec::new(),
        })
    }

    pub fn iterate(&mut self, agent: &mut Agent, vec_env: &mut VecEnv) -> Result<()> {
        agent.advance(0);
        agent.update_learning_rate()?;
        let delta_std = agent.now(&self.delta_std)?;
        let remaining = agent.counters.progress.remaining;
        let len = agent.slots.array_len();
        let mut weights = vec![0.0; len];
        agent.backend.read(Array::Weights, 0, &mut weights)?;
        for delta in self.deltas.chunks_mut(len) {
            for (_, slot) in agent.slots.iter() {
                delta[slot.range.clone()].fill_with(|| agent.random.sample(StandardNormal));
            }
        }

        self.episodes.clear();
        let mut returns = vec![[0.0; 2]; self.n_delta];
        for (side, scale) in [delta_std as f32, -delta_std as f32]
            .into_iter()
            .enumerate()
        {
            for (direction, pair) in returns.iter_mut().enumerate() {
                let moved = weights
                    .iter()
                    .zip(&self.deltas[direction * len..])
                    .map(|(weight, delta)| weight + scale * delta);
                agent
                    .backend
                    .write(Array::Weights, 0, &moved.collect::<Vec<_>>())?;
                pair[side] = self.play(agent, vec_env)?;
            }
        }
        vec_env.episodes.replace(&self.episodes);

        let mut top: Vec<_> = returns.iter().zip(self.deltas.chunks(len)).collect();
        top.sort_by(|(a, _), (b, _)| b[0].max(b[1]).total_cmp(&a[0].max(a[1])));
        top.truncate(self.n_top);
        let kept = || top.iter().flat_map(|(pair, _)| **pair);
        let mean = kept().sum::<f64>() / (2 * self.n_top) as f64;
        let return_std = (kept().map(|value| (value - mean).powi(2)).sum::<f64>()
            / (2 * self.n_top - 1) as f64)
            .sqrt();
        let step_size =
            agent.counters.learning_rate.unwrap_or(0.0) / (self.n_top as f64 * return_std + 1e-6);
        for ([plus, minus], delta) in top {
            let share = (step_size * (plus - minus)) as f32;
            weights
                .iter_mut()
                .zip(delta)
                .for_each(|(weight, delta)| *weight += share * delta);
        }
        agent.backend.write(Array::Weights, 0, &weights)?;
        agent.count_update();
        // As in sb3-contrib, this is what the schedules were last given.
        agent.counters.progress.remaining = remaining;
        for (metric, value) in [
            (Metric::DeltaStd, delta_std),
            (Metric::StepSize, step_size),
            (Metric::ReturnStd, return_std),
        ] {
            agent.metrics.set(metric, Some(value));
        }
        Ok(())
    }

    /// SB3's `evaluate_policy` with the weights of the moment. Returns the sum of the rewards.
    fn play(&mut self, agent: &mut Agent, vec_env: &mut VecEnv) -> Result<f64> {
        let envs = vec_env.count();
        let mut left: Vec<_> = (0..envs)
            .map(|env| (self.n_eval_episodes + env) / envs)
            .collect();
        let mut total = 0.0;
        vec_env.reset(agent.draw_seed())?;
        while left.iter().any(|&count| count > 0) {
            agent.forward(&mut self.acting, Input::of(&vec_env.observations))?;
            self.actions.clear();
            for env in 0..envs {
                agent
                    .distribution
                    .mode(self.acting.outputs[0].row(env), &mut self.actions);
            }
            agent
                .distribution
                .bound(&mut self.actions, agent.distribution.rescales());
            vec_env.step(&self.actions)?;
            // sb3-contrib counts a step once for each environment that still owes an episode.
            agent.advance(envs * left.iter().filter(|&&count| count > 0).count());
            for episode in vec_env.finished() {
                if left[episode.env] > 0 {
                    left[episode.env] -= 1;
                    total += episode.reward + self.alive_bonus_offset * episode.length as f64;
                    self.episodes.push(*episode);
                }
            }
        }
        Ok(total)
    }
}
