//! The loop of the off-policy algorithms: SB3's `collect_rollouts`, and then the algorithm's
//! `train`.

use rand::RngExt;

use super::noise::ActionNoise;
use super::replay::{Replay, Sample};
use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::settings::{Settings, zeros};
use crate::vec_env::VecEnv;
use ckpt_core::lowering::blueprint::Head;
use ckpt_core::model::{Value, keys};
use ckpt_core::{Remedy, message};

/// What differs between the algorithms.
pub(crate) trait Learner: Send {
    /// Replaces `actions` by an exploring one for each observation: an index, or numbers from -1 to
    /// 1.
    fn act(
        &mut self,
        agent: &mut Agent,
        observations: &[f32],
        actions: &mut Vec<f32>,
    ) -> Result<()>;

    /// Draws gSDE's noise for each environment.
    fn reset_noise(&mut self, _agent: &mut Agent, _envs: usize) -> Result<()> {
        Ok(())
    }

    /// SB3's `_on_step`.
    fn after_step(&mut self, _agent: &mut Agent, _envs: usize) -> Result<()> {
        Ok(())
    }

    /// One gradient step. `step` counts from 0 after each rollout, and `_n_updates` is already
    /// raised.
    fn train(&mut self, agent: &mut Agent, sample: &Sample, step: usize) -> Result<()>;
}

/// SB3's `train_freq`.
#[derive(Clone, Copy)]
enum Period {
    Steps(usize),
    Episodes(usize),
}

/// The settings have SB3's names and meaning.
pub(crate) struct OffPolicy {
    train_freq: Period,
    learning_starts: f64,
    /// `None` for one for each transition.
    gradient_steps: Option<usize>,
    batch_size: usize,
    sde_sample_freq: Option<usize>,
    use_sde_at_warmup: bool,
    noise: Option<ActionNoise>,
    learner: Box<dyn Learner>,
    pub replay: Replay,
    sample: Sample,
    /// As the buffer keeps them, and as the environments take them.
    actions: Vec<f32>,
    bounded: Vec<f32>,
}

impl Period {
    fn of(value: Value) -> Option<Self> {
        let period = match value.as_items() {
            Some([count, unit]) if unit.as_str() == Some("episode") => {
                Self::Episodes(count.as_usize()?)
            }
            Some([count, _]) => Self::Steps(count.as_usize()?),
            _ => Self::Steps(value.as_usize()?),
        };
        match period {
            Self::Steps(0) | Self::Episodes(0) => None,
            period => Some(period),
        }
    }
}

impl OffPolicy {
    pub fn new(
        settings: Settings,
        agent: &mut Agent,
        envs: usize,
        learner: Box<dyn Learner>,
    ) -> Result<Self> {
        let train_freq = settings.get(keys::TRAIN_FREQ).and_then(Period::of);
        let train_freq = train_freq.ok_or_else(|| {
            settings.wrong(keys::TRAIN_FREQ.name, "a number of steps or episodes")
        })?;
        if matches!(train_freq, Period::Episodes(_)) && envs > 1 {
            return Err(Error::invalid(message![
                "`train_freq` counts episodes, which needs one environment; pass ",
                Remedy::OneEnvironment,
                ", or ",
                Remedy::set("train_freq", 1)
            ]));
        }
        let gradient_steps = settings.number(keys::GRADIENT_STEPS)?;
        let batch_size = settings.count(keys::BATCH_SIZE)?;
        let widths = agent.widest_pass;
        zeros::<f32>(
            &[batch_size, widths],
            "a sample of `batch_size` transitions",
        )?;
        let is_continuous = matches!(agent.distribution.head, Head::Continuous { .. });
        agent.counters.episodes = Some(settings.get(keys::EPISODE_NUM).unwrap_or(0));
        Ok(Self {
            train_freq,
            learning_starts: settings.number(keys::LEARNING_STARTS)?,
            gradient_steps: if gradient_steps < 0.0 {
                None
            } else {
                Some(gradient_steps as usize)
            },
            batch_size,
            sde_sample_freq: settings.count(keys::SDE_SAMPLE_FREQ).ok(),
            use_sde_at_warmup: agent.action_std.is_state_dependent()
                && settings.get(keys::USE_SDE_AT_WARMUP) == Some(true),
            noise: if is_continuous {
                ActionNoise::of(settings, agent.distribution.outputs)?
            } else {
                None
            },
            learner,
            replay: Replay::empty(settings.0, envs)?,
            sample: Sample::default(),
            actions: Vec::new(),
            bounded: Vec::new(),
        })
    }

    pub fn iterate(&mut self, agent: &mut Agent, vec_env: &mut VecEnv) -> Result<()> {
        let transitions = self.collect(agent, vec_env)?;
        if agent.counters.progress.num_timesteps as f64 <= self.learning_starts
            || !self.replay.can_sample()
        {
            return Ok(());
        }
        for step in 0..self.gradient_steps.unwrap_or(transitions) {
            vec_env.go_on()?;
            if step == 0 {
                agent.update_learning_rate()?;
            }
            self.replay.sample(
                self.batch_size,
                vec_env,
                &mut agent.random,
                &mut self.sample,
            )?;
            agent.count_update();
            self.learner.train(agent, &self.sample, step)?;
        }
        Ok(())
    }

    /// Returns how many transitions it has stored.
    fn collect(&mut self, agent: &mut Agent, vec_env: &mut VecEnv) -> Result<usize> {
        let envs = vec_env.count();
        let mut steps = 0;
        let mut episodes = 0;
        loop {
            let is_warming_up =
                (agent.counters.progress.num_timesteps as f64) < self.learning_starts;
            self.step(
                agent,
                vec_env,
                steps,
                is_warming_up && !self.use_sde_at_warmup,
            )?;
            agent.advance(envs);
            self.learner.after_step(agent, envs)?;
            let ended = vec_env.starts.iter().filter(|&&is_start| is_start).count();
            agent.counters.episodes = agent
                .counters
                .episodes
                .map(|count| count.saturating_add(ended));
            steps += 1;
            episodes += ended;
            match self.train_freq {
                Period::Steps(count) if steps < count => {}
                Period::Episodes(count) if episodes < count => {}
                _ => return Ok(steps * envs),
            }
        }
    }

    /// Stores this many transitions of the policy as it is. Nothing is learned or counted.
    pub fn refill(
        &mut self,
        agent: &mut Agent,
        vec_env: &mut VecEnv,
        transitions: usize,
    ) -> Result<()> {
        let period = match self.train_freq {
            Period::Steps(count) => count,
            Period::Episodes(_) => usize::MAX,
        };
        let mut step = 0;
        for _ in 0..transitions.div_ceil(vec_env.count()) {
            self.step(agent, vec_env, step, false)?;
            self.replay.commit();
            let has_ended = period == usize::MAX && vec_env.starts[0];
            step = if has_ended { 0 } else { (step + 1) % period };
        }
        Ok(())
    }

    /// Acts, and stores what came of it. `step` counts from 0 in each rollout.
    fn step(
        &mut self,
        agent: &mut Agent,
        vec_env: &mut VecEnv,
        step: usize,
        is_uniform: bool,
    ) -> Result<()> {
        if step.is_multiple_of(self.sde_sample_freq.unwrap_or(usize::MAX)) {
            self.learner.reset_noise(agent, vec_env.count())?;
        }
        if is_uniform {
            draw_uniformly(agent, vec_env.count(), &mut self.actions);
        } else {
            self.learner
                .act(agent, &vec_env.observations, &mut self.actions)?;
        }
        if let Some(noise) = &mut self.noise {
            noise.add(&mut self.actions, &vec_env.starts, &mut agent.random);
        }
        self.bounded.clone_from(&self.actions);
        agent.distribution.bound(&mut self.bounded, true);
        self.replay.truncate(&vec_env.starts)?;
        vec_env.step(&self.bounded)?;
        self.replay.add(vec_env, &self.actions)
    }
}

/// Replaces `actions` by any one for each environment.
pub(super) fn draw_uniformly(agent: &mut Agent, envs: usize, actions: &mut Vec<f32>) {
    let outputs = agent.distribution.outputs;
    actions.clear();
    for _ in 0..envs * agent.distribution.action_len() {
        actions.push(match agent.distribution.head {
            Head::Continuous { .. } => agent.random.random_range(-1.0..=1.0),
            _ => agent.random.random_range(0..outputs) as f32,
        });
    }
}
