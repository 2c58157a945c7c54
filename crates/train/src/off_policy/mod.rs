//! DQN, QR-DQN, DDPG, TD3, SAC, TQC and CrossQ: collect into a replay buffer, and learn from
//! samples of it.

mod collect;
mod column;
mod critics;
mod crossq;
mod dqn;
mod epsilon_greedy;
mod her;
mod noise;
mod qrdqn;
mod replay;
mod sac;
mod soft;
mod takeover;
mod td3;
mod tqc;

pub(super) use collect::{Learner, OffPolicy};
pub(super) use crossq::CrossQ;
pub(super) use dqn::Dqn;
pub(super) use her::HER_CLASS;
pub(super) use qrdqn::QrDqn;
pub use replay::Sample;
pub(super) use sac::Sac;
pub(super) use takeover::take_over;
pub(super) use td3::Td3;
pub(super) use tqc::Tqc;
