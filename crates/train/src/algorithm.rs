//! From a checkpoint's algorithm to the code that trains it.

use crate::agent::Agent;
use crate::ars::Ars;
use crate::error::{Error, Result};
use crate::off_policy;
use crate::off_policy::{CrossQ, Dqn, OffPolicy, QrDqn, Sac, Td3, Tqc};
use crate::on_policy;
use crate::on_policy::{A2c, OnPolicy, Ppo, Trpo};
use crate::settings::Settings;
use crate::vec_env::VecEnv;
use ckpt_core::model::{Algorithm, Checkpoint};

/// SB3's `learn`, one rollout at a time.
pub(super) enum Loop {
    On(Box<OnPolicy>),
    Off(Box<OffPolicy>),
    Search(Box<Ars>),
}

impl Loop {
    pub fn new(checkpoint: &Checkpoint, agent: &mut Agent, envs: usize) -> Result<Self> {
        let settings = Settings(checkpoint);
        Ok(if checkpoint.algorithm == Algorithm::Ars {
            Self::Search(Ars::new(settings, agent)?.into())
        } else if checkpoint.algorithm.family().is_on_policy() {
            let learner = on_policy_learner(settings, agent)?;
            Self::On(OnPolicy::new(settings, agent, learner)?.into())
        } else {
            let learner = off_policy_learner(settings, agent)?;
            Self::Off(OffPolicy::new(settings, agent, envs, learner)?.into())
        })
    }

    pub fn iterate(&mut self, agent: &mut Agent, vec_env: &mut VecEnv) -> Result<()> {
        match self {
            Self::On(on_policy) => on_policy.iterate(agent, vec_env),
            Self::Off(off_policy) => off_policy.iterate(agent, vec_env),
            Self::Search(ars) => ars.iterate(agent, vec_env),
        }
    }

    /// The LSTM states of each environment.
    pub fn memory(&self) -> &[f32] {
        match self {
            Self::On(on_policy) => &on_policy.memory,
            Self::Off(_) | Self::Search(_) => &[],
        }
    }
}

pub(super) fn on_policy_learner(
    settings: Settings,
    agent: &mut Agent,
) -> Result<Box<dyn on_policy::Learner>> {
    Ok(match settings.0.algorithm {
        Algorithm::A2c => Box::new(A2c::new(settings, agent)?),
        Algorithm::Trpo => Box::new(Trpo::new(settings, agent)?),
        _ => Box::new(Ppo::new(settings, agent)?),
    })
}

pub(super) fn off_policy_learner(
    settings: Settings,
    agent: &mut Agent,
) -> Result<Box<dyn off_policy::Learner>> {
    Ok(match settings.0.algorithm {
        Algorithm::Dqn => Box::new(Dqn::new(settings, agent)?),
        Algorithm::QrDqn => Box::new(QrDqn::new(settings, agent)?),
        _ if agent.blueprint.critics.is_empty() => {
            return Err(Error::invalid("the policy has no critic".to_owned()));
        }
        Algorithm::Sac => Box::new(Sac::new(settings, agent)?),
        Algorithm::Tqc => Box::new(Tqc::new(settings, agent)?),
        Algorithm::CrossQ => Box::new(CrossQ::new(settings, agent)?),
        _ => Box::new(Td3::new(settings, agent)?),
    })
}
