//! What DQN and QR-DQN share: ε-greedy actions, and a target network that moves with the steps.

use rand::RngExt;

use super::collect::draw_uniformly;
use crate::agent::Input;
use crate::agent::Purpose;
use crate::agent::{Agent, EpsilonState, Targets};
use crate::error::Result;
use crate::settings::Settings;
use crate::update::Metric;
use ckpt_core::model::keys;
use ckpt_core::policy::distribution::best;
use ckpt_core::schedule::Schedule;
use ckpt_nn::pass::Pass;

pub(super) struct EpsilonGreedy {
    exploration_schedule: Schedule,
    target_update_interval: f64,
    tau: f32,
    acting: Pass,
    targets: Targets,
}

impl EpsilonGreedy {
    /// `network` is the name of the online network's module.
    pub fn new(settings: Settings, agent: &mut Agent, network: &str) -> Result<Self> {
        agent.counters.epsilon_state = Some(EpsilonState {
            exploration_rate: settings.get(keys::EXPLORATION_RATE).unwrap_or(0.0),
            calls: settings.get(keys::N_CALLS).unwrap_or(0),
        });
        Ok(Self {
            exploration_schedule: match settings.0.derived_exploration() {
                Some(schedule) => schedule,
                None => settings.schedule(keys::schedule::EXPLORATION)?,
            },
            target_update_interval: settings.number(keys::TARGET_UPDATE_INTERVAL)?,
            tau: settings.number(keys::TAU)? as f32,
            acting: agent.pass(&[agent.blueprint.actor.output], Purpose::Act)?,
            targets: agent.targets(settings.0, network),
        })
    }

    /// One coin decides for all environments.
    pub fn act(
        &mut self,
        agent: &mut Agent,
        observations: &[f32],
        actions: &mut Vec<f32>,
    ) -> Result<()> {
        let input = Input::of(observations);
        if agent.random.random::<f64>()
            < agent
                .counters
                .epsilon_state
                .unwrap_or_default()
                .exploration_rate
        {
            let envs = agent.rows(input);
            draw_uniformly(agent, envs, actions);
            return Ok(());
        }
        agent.forward(&mut self.acting, input)?;
        actions.clear();
        actions
            .extend((0..self.acting.rows).map(|env| best(self.acting.outputs[0].row(env)) as f32));
        Ok(())
    }

    pub fn after_step(&mut self, agent: &mut Agent, envs: usize) -> Result<()> {
        let calls = agent
            .counters
            .epsilon_state
            .unwrap_or_default()
            .calls
            .saturating_add(1);
        let interval = (self.target_update_interval / envs as f64) as usize;
        if calls.is_multiple_of(interval.max(1)) {
            agent.follow(&self.targets, self.tau)?;
        }
        let exploration_rate = agent.now(&self.exploration_schedule)?;
        agent.counters.epsilon_state = Some(EpsilonState {
            exploration_rate,
            calls,
        });
        agent
            .metrics
            .set(Metric::ExplorationRate, Some(exploration_rate));
        Ok(())
    }
}
