//! PPO: epochs of minibatches on a clipped objective. RecurrentPPO and MaskablePPO differ only in
//! what a minibatch holds.

use super::collect::Learner;
use super::rollout::{Minibatch, Rollout};
use crate::actor::Actor;
use crate::agent::Purpose;
use crate::agent::{Agent, OptimizerId, Scheduled};
use crate::error::Result;
use crate::settings::Settings;
use crate::update::Metric;
use ckpt_core::model::keys;
use ckpt_core::policy::distribution::Score;
use ckpt_core::schedule::Schedule;

/// The settings have SB3's names and meaning.
pub(crate) struct Ppo {
    batch_size: usize,
    n_epochs: usize,
    ent_coef: f32,
    vf_coef: f32,
    max_grad_norm: f64,
    normalize_advantage: bool,
    target_kl: Option<f64>,
    clip_range: Schedule,
    clip_range_vf: Option<Schedule>,
    actor: Actor,
    optimizer: OptimizerId,
    order: Vec<usize>,
    batch: Minibatch,
}

/// The clip ranges at one point of the run.
#[derive(Clone, Copy)]
struct Clips {
    ratio: f32,
    value: Option<f32>,
}

/// The means over one minibatch.
#[derive(Default)]
struct Losses {
    policy: f32,
    value: f32,
    entropy: f32,
    clip_fraction: f32,
    approx_kl: f32,
}

impl Ppo {
    pub fn new(settings: Settings, agent: &mut Agent) -> Result<Self> {
        let actor = Actor::new(agent, agent.blueprint.value, Purpose::Learn)?;
        Ok(Self {
            batch_size: settings
                .optional_count(keys::BATCH_SIZE)?
                .unwrap_or(usize::MAX),
            n_epochs: settings.count(keys::N_EPOCHS)?,
            ent_coef: settings.number(keys::ENT_COEF)? as f32,
            vf_coef: settings.number(keys::VF_COEF)? as f32,
            max_grad_norm: settings.number(keys::MAX_GRAD_NORM)?,
            normalize_advantage: settings.get(keys::NORMALIZE_ADVANTAGE).unwrap_or(true),
            target_kl: settings.optional_number(keys::TARGET_KL)?,
            clip_range: settings.schedule(keys::schedule::CLIP_RANGE)?,
            clip_range_vf: settings.schedule(keys::schedule::CLIP_RANGE_VF).ok(),
            optimizer: agent.optimizer(settings.0, keys::optimizer::POLICY, &actor.slots())?,
            actor,
            order: Vec::new(),
            batch: Minibatch::default(),
        })
    }

    /// Runs a minibatch, and gives the actor the gradient of its loss.
    fn loss(
        &mut self,
        agent: &mut Agent,
        rollout: &Rollout,
        rows: &[usize],
        clips: Clips,
    ) -> Result<Losses> {
        self.batch.gather(rollout, rows);
        self.actor
            .forward(agent, self.batch.input(), &self.batch.masks)?;
        if self.normalize_advantage {
            self.batch.normalize_advantages();
        }
        let share = 1.0 / rows.len() as f32;
        let mut losses = Losses::default();
        for (place, (&row, advantage)) in rows.iter().zip(&self.batch.advantages).enumerate() {
            let score = self.actor.score(place, rollout.action(row));
            let log_ratio = score.log_prob - rollout.log_probs[row];
            let ratio = log_ratio.exp();
            let plain = advantage * ratio;
            // As in torch, the upper bound wins where a schedule has gone below 0.
            let clipped = advantage * ratio.max(1.0 - clips.ratio).min(1.0 + clips.ratio);
            let by_log_prob = if plain <= clipped { -plain } else { 0.0 };
            self.actor.weigh(
                place,
                Score {
                    log_prob: share * by_log_prob,
                    entropy: -share * self.ent_coef,
                },
            );

            let moved = self.actor.values()[place] - rollout.values[row];
            let allowed = clips.value.map_or(moved, |clip| moved.max(-clip).min(clip));
            let error = rollout.values[row] + allowed - rollout.returns[row];
            self.actor.value_grads()[place] = if allowed == moved {
                share * self.vf_coef * 2.0 * error
            } else {
                0.0
            };

            losses.policy -= share * plain.min(clipped);
            losses.value += share * error * error;
            losses.entropy -= share * score.entropy;
            losses.clip_fraction += share * f32::from((ratio - 1.0).abs() > clips.ratio);
            losses.approx_kl += share * (ratio - 1.0 - log_ratio);
        }
        Ok(losses)
    }

    fn log(&self, agent: &mut Agent, losses: &Losses) {
        let total = losses.policy + self.ent_coef * losses.entropy + self.vf_coef * losses.value;
        agent.metrics.add(Metric::PolicyGradientLoss, losses.policy);
        agent.metrics.add(Metric::ValueLoss, losses.value);
        agent.metrics.add(Metric::EntropyLoss, losses.entropy);
        agent
            .metrics
            .add(Metric::ClipFraction, losses.clip_fraction);
        agent.metrics.add(Metric::ApproxKl, losses.approx_kl);
        agent.metrics.set(Metric::Loss, Some(total.into()));
    }
}

impl Learner for Ppo {
    fn train(&mut self, agent: &mut Agent, rollout: &Rollout) -> Result<()> {
        let (clip_range, clip_range_vf) = match agent.given {
            Some(Scheduled {
                clip_range: Some(clip_range),
                clip_range_vf,
                ..
            }) => (clip_range, clip_range_vf),
            _ => (
                agent.now(&self.clip_range)?,
                self.clip_range_vf
                    .as_ref()
                    .map(|schedule| agent.now(schedule))
                    .transpose()?,
            ),
        };
        agent.metrics.set(Metric::ClipRange, Some(clip_range));
        agent.metrics.set(Metric::ClipRangeVf, clip_range_vf);
        let clips = Clips {
            ratio: clip_range as f32,
            value: clip_range_vf.map(|clip| clip as f32),
        };

        let mut order = std::mem::take(&mut self.order);
        'epochs: for _ in 0..self.n_epochs {
            agent.count_update();
            agent.metrics.set(Metric::ApproxKl, None);
            rollout.order(&mut agent.random, &mut order);
            for rows in order.chunks(self.batch_size) {
                agent.go_on()?;
                let losses = self.loss(agent, rollout, rows, clips)?;
                self.log(agent, &losses);
                if self
                    .target_kl
                    .is_some_and(|target| f64::from(losses.approx_kl) > 1.5 * target)
                {
                    break 'epochs;
                }
                self.actor.backward(agent)?;
                agent.step(self.optimizer, Some(self.max_grad_norm))?;
            }
        }
        self.order = order;
        Ok(())
    }
}
