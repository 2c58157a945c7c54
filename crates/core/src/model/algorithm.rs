//! The algorithms whose checkpoints we read.

use std::fmt;

use super::{Family, Release, keys};

macro_rules! algorithms {
    ($($variant:ident $name:literal,)*) => {
        /// An algorithm of SB3 or sb3-contrib. HER is not one: it is a replay buffer of the
        /// off-policy ones.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Algorithm {
            $(#[doc = $name] $variant),*
        }

        impl Algorithm {
            /// The name of its Python class.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub(crate) fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

algorithms! {
    Ppo "PPO", A2c "A2C", Dqn "DQN", Sac "SAC", Td3 "TD3", Ddpg "DDPG", RecurrentPpo "RecurrentPPO",
    MaskablePpo "MaskablePPO", Trpo "TRPO", Tqc "TQC", QrDqn "QRDQN", CrossQ "CrossQ", Ars "ARS",
}

impl Algorithm {
    /// The family of policy classes that it trains.
    #[doc(hidden)]
    pub fn has_replay_buffer(self) -> bool {
        !self.family().is_on_policy() && self != Self::Ars
    }

    #[doc(hidden)]
    pub fn family(self) -> Family {
        match self {
            Self::Ppo | Self::A2c | Self::Trpo => Family::ActorCritic,
            Self::RecurrentPpo => Family::Recurrent,
            Self::MaskablePpo => Family::Maskable,
            Self::Dqn => Family::Dqn,
            Self::QrDqn => Family::QrDqn,
            Self::Sac => Family::Sac,
            Self::Tqc => Family::Tqc,
            Self::CrossQ => Family::CrossQ,
            Self::Td3 | Self::Ddpg => Family::Td3,
            Self::Ars => Family::Ars,
        }
    }

    /// The first release from 2.0 on that has it.
    pub(crate) fn first_release(self) -> Release {
        if self == Self::CrossQ {
            Release::v2(4)
        } else {
            Release::OLDEST
        }
    }

    /// The optimizers without which SB3 does not load it.
    pub(crate) fn optimizers(self) -> &'static [&'static str] {
        match self.family() {
            Family::Sac | Family::Tqc | Family::CrossQ | Family::Td3 => {
                &[keys::optimizer::ACTOR, keys::optimizer::CRITIC]
            }
            Family::Ars | Family::ArsLinear => &[],
            _ => &[keys::optimizer::POLICY],
        }
    }

    /// The schedules without which it cannot train.
    pub(crate) fn schedules(self) -> &'static [&'static str] {
        match self {
            Self::Ppo | Self::RecurrentPpo | Self::MaskablePpo => {
                &[keys::schedule::LEARNING_RATE, keys::schedule::CLIP_RANGE]
            }
            Self::Ars => &[keys::schedule::LEARNING_RATE, "delta_std"],
            _ => &[keys::schedule::LEARNING_RATE],
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
