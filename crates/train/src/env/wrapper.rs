//! An environment's own `VecNormalize`.
//!
//! The trainer turns that wrapper off and normalises by itself, so that a replay buffer holds raw
//! steps and the statistics are saved with the agent.

use crate::error::Result;
use ckpt_core::error::{Error, ErrorKind};
use ckpt_core::model::Lookup;
use ckpt_core::model::evidence::Fit;
use ckpt_core::model::{Checkpoint, Statistics};
use ckpt_core::{Message, Remedy, message};

/// A `VecNormalize` among an environment's wrappers.
pub(crate) struct Wrapper {
    pub statistics: Statistics,
    /// Why normalising last, as the trainer does, would give other observations.
    pub obstacle: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Act,
    Train,
}

/// What becomes of the wrapper for one agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// There is none, or the agent has its own statistics.
    Unused,
    /// The agent takes its statistics and settings.
    Adopted,
    /// The agent was trained on raw observations, and gets those.
    Bypassed,
    /// It normalises in its place among the wrappers, frozen.
    Kept,
}

impl Role {
    pub fn note(self) -> Option<&'static str> {
        match self {
            Self::Unused | Self::Kept => None,
            Self::Adopted => Some("using the statistics of the environment's VecNormalize"),
            Self::Bypassed => Some(
                "the environment's VecNormalize is turned off, since the agent was trained on raw observations",
            ),
        }
    }
}

/// Gives `checkpoint` the wrapper's statistics where that is right, and proves that it then has all
/// that it needs.
pub(crate) fn settle(
    checkpoint: &mut Checkpoint,
    wrapper: Option<&Wrapper>,
    purpose: Purpose,
) -> Result<Role> {
    let mut role = Role::Unused;
    if let Some(wrapper) = wrapper {
        role = wrapper.role(checkpoint, purpose)?;
        if role == Role::Adopted {
            checkpoint.statistics = Some(wrapper.statistics.clone());
        }
        if let (Some(obstacle), Some(_)) = (&wrapper.obstacle, &checkpoint.statistics) {
            let way_on = match purpose {
                Purpose::Act => message![Remedy::NoStatistics, " leaves the wrappers as they are"],
                Purpose::Train => "continue in SB3".into(),
            };
            return Err(refusal(message![
                obstacle,
                "; put a plain VecNormalize last among the wrappers, or ",
                way_on
            ]));
        }
    }
    match purpose {
        Purpose::Act => checkpoint.check_statistics_to_act()?,
        Purpose::Train => checkpoint.check_statistics_to_train()?,
    }
    Ok(role)
}

impl Wrapper {
    fn role(&self, checkpoint: &Checkpoint, purpose: Purpose) -> Result<Role> {
        if checkpoint.statistics.is_some() {
            return Ok(Role::Unused);
        }
        let evidence = checkpoint.evidence();
        let is_declined = matches!(checkpoint.lookup, Lookup::Declined);
        let is_raw = evidence.shows_raw_observations();
        match purpose {
            Purpose::Act if is_declined => return Ok(Role::Kept),
            Purpose::Act if is_raw => return Ok(Role::Bypassed),
            _ => {}
        }
        // A new wrapper counts one batch at each reset.
        let has_learned = self.statistics.steps_seen() > 1.0 + evidence.n_envs();
        let is_plausible = has_learned
            && match evidence.fit(&self.statistics) {
                Fit::Proved(_) | Fit::Close | Fit::Unknown => true,
                // An agent that was trained on raw observations can fit as well, by chance.
                Fit::OtherStep | Fit::Distant => checkpoint.needs_statistics(),
                Fit::Disproved(_) => false,
            };
        let is_new_to_agent = is_raw || checkpoint.progress.n_updates == 0;
        if is_declined || is_plausible || is_new_to_agent && !checkpoint.needs_statistics() {
            return Ok(Role::Adopted);
        }
        if checkpoint.needs_statistics() || !self.statistics.norm_obs && purpose == Purpose::Act {
            // The search's own refusal names the candidates.
            return Ok(Role::Unused);
        }
        if !self.statistics.norm_obs {
            return Ok(Role::Adopted);
        }
        let state = if has_learned {
            "statistics that do not give the agent's last observation"
        } else {
            "no statistics yet"
        };
        Err(refusal(message![
            format!(
                "the environment's VecNormalize has {state}, and the agent has none. If it was trained with some, pass "
            ),
            Remedy::Statistics(None),
            "; if not, take the wrapper away; ",
            Remedy::NoStatistics,
            " uses the wrapper as it is"
        ]))
    }
}

fn refusal(message: Message) -> crate::error::Error {
    Error::new(ErrorKind::Refused, message).into()
}
