//! TD3: a deterministic actor, with smoothed targets and delayed updates. DDPG is TD3 with one
//! critic and neither.

use ckpt_kernels::{Activation, Cpu};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::collect::Learner;
use super::critics::{Critics, least};
use super::replay::Sample;
use crate::agent::Input;
use crate::agent::Purpose;
use crate::agent::{Agent, OptimizerId, Targets};
use crate::error::Result;
use crate::settings::Settings;
use crate::update::Metric;
use ckpt_core::model::keys;
use ckpt_nn::pass::Pass;

/// The settings have SB3's names and meaning.
pub(crate) struct Td3 {
    tau: f32,
    policy_delay: f64,
    target_policy_noise: f32,
    target_noise_clip: f32,
    acting: Pass,
    actor: Pass,
    optimizer: OptimizerId,
    critics: Critics,
    target_actor: Pass,
    target_critics: Pass,
    /// The critics', and then the actor's.
    slow_copies: [Targets; 2],
    actions: Vec<f32>,
    targets: Vec<f32>,
}

impl Td3 {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let actor = agent.pass(&[agent.blueprint.actor.output], Purpose::Learn)?;
        let first_critic = agent.blueprint.critics[0];
        Ok(Self {
            tau: settings.number(keys::TAU)? as f32,
            policy_delay: settings.period(keys::POLICY_DELAY)?,
            target_policy_noise: settings.number(keys::TARGET_POLICY_NOISE)? as f32,
            target_noise_clip: settings.number(keys::TARGET_NOISE_CLIP)? as f32,
            optimizer: agent.optimizer(settings.0, keys::optimizer::ACTOR, &actor.slots)?,
            acting: agent.pass(&[agent.blueprint.actor.output], Purpose::Act)?,
            actor,
            critics: Critics::new(settings, agent, &[first_critic])?,
            target_actor: agent
                .pass(&Vec::from_iter(agent.blueprint.target_actor), Purpose::Act)?,
            target_critics: agent.pass(&agent.blueprint.target_critics.clone(), Purpose::Act)?,
            slow_copies: ["critic", "actor"].map(|network| agent.targets(settings.0, network)),
            actions: Vec::new(),
            targets: Vec::new(),
        })
    }
}

/// Replaces `actions` by what `actor` does, from -1 to 1.
fn run_actor(
    agent: &mut Agent,
    actor: &mut Pass,
    input: Input,
    actions: &mut Vec<f32>,
) -> Result<()> {
    agent.forward(actor, input)?;
    actions.clone_from(&actor.outputs[0].values);
    Activation::Tanh.forward(&Cpu::new(), actions);
    Ok(())
}

impl Learner for Td3 {
    fn act(
        &mut self,
        agent: &mut Agent,
        observations: &[f32],
        actions: &mut Vec<f32>,
    ) -> Result<()> {
        run_actor(agent, &mut self.acting, Input::of(observations), actions)
    }

    fn train(&mut self, agent: &mut Agent, sample: &Sample, _: usize) -> Result<()> {
        run_actor(
            agent,
            &mut self.target_actor,
            sample.next_observations.input(),
            &mut self.actions,
        )?;
        for action in &mut self.actions {
            let noise = self.target_policy_noise * agent.random.sample::<f32, _>(StandardNormal);
            let noise = noise
                .max(-self.target_noise_clip)
                .min(self.target_noise_clip);
            *action = (*action + noise).clamp(-1.0, 1.0);
        }
        agent.forward(
            &mut self.target_critics,
            Input {
                actions: &self.actions,
                ..sample.next_observations.input()
            },
        )?;
        self.targets.clear();
        self.targets.extend(
            (0..sample.len()).map(|row| sample.target(row, least(&self.target_critics, row).1)),
        );

        agent.forward(&mut self.critics.learning, sample.taken())?;
        self.critics.regress(agent, &self.targets, 1.0)?;
        if agent.counters.progress.n_updates as f64 % self.policy_delay != 0.0 {
            return Ok(());
        }

        run_actor(
            agent,
            &mut self.actor,
            sample.observations.input(),
            &mut self.actions,
        )?;
        let value = self.critics.min_q_value(agent, sample, &self.actions)?;
        agent.metrics.add(Metric::ActorLoss, -value);
        let grads = &mut self.actor.outputs[0].grads;
        grads.clone_from(&self.critics.action_pass.input_grads);
        Activation::Tanh.backward(&Cpu::new(), &self.actions, grads);
        agent.backward(&mut self.actor)?;
        agent.step(self.optimizer, None)?;

        for targets in &self.slow_copies {
            agent.follow(targets, self.tau)?;
        }
        Ok(())
    }
}
