//! Each algorithm's table of settings. Reading, editing and lint all check against it.
//!
//! A domain is what SB3's source can take, not what is wise. What depends on what is in
//! `lint/relations.rs`.

use std::ops::RangeInclusive;

use super::domain::Domain;
use super::domain::Domain::*;
use super::domain::{Entropy, Use};
use super::{Algorithm, Checkpoint, Family, Space, Value, keys};

pub struct Setting {
    pub key: &'static str,
    pub domain: Domain,
    /// Outside this SB3 loads the model, and training is likely to diverge or to do nothing.
    pub usual: RangeInclusive<f64>,
    /// Whether SB3 has no default to fall back on.
    pub is_needed: bool,
}

const fn setting(key: &'static str, domain: Domain) -> Setting {
    Setting {
        key,
        domain,
        usual: f64::NEG_INFINITY..=f64::INFINITY,
        is_needed: false,
    }
}

impl Setting {
    const fn usually(self, usual: RangeInclusive<f64>) -> Self {
        Self { usual, ..self }
    }

    const fn needed(self) -> Self {
        Self {
            is_needed: true,
            ..self
        }
    }
}

pub(crate) type Table = &'static [Setting];

const SHARE: RangeInclusive<f64> = 0.0..=1.0;
const WEIGHT: RangeInclusive<f64> = -1e6..=1e6;
/// More than fits in memory, or ends in a lifetime.
const SIZE: RangeInclusive<f64> = 1.0..=1e9;

const BASE: Table = &[
    setting(keys::VERBOSE.name, Threshold).needed(),
    setting(keys::N_ENVS.name, Integer(1))
        .usually(SIZE)
        .needed(),
    setting(keys::SEED.name, Optional(&Seed)),
    setting(keys::TENSORBOARD_LOG.name, Optional(&Text)),
    setting(keys::USE_SDE.name, Flag),
    setting(keys::SDE_SAMPLE_FREQ.name, Threshold),
    setting(keys::ACTION_NOISE.name, Optional(&Noise)),
    setting(keys::STATS_WINDOW_SIZE.name, Optional(&Integer(0))),
    setting(keys::EPISODE_NUM.name, Finite),
    setting(keys::EP_INFO_BUFFER.name, Optional(&Episodes)),
    setting(keys::EP_SUCCESS_BUFFER.name, Optional(&Successes)),
];

const ON_POLICY: Table = &[
    setting(keys::N_STEPS.name, Integer(1)).usually(SIZE),
    setting(keys::GAMMA.name, Finite).usually(SHARE),
    setting(keys::GAE_LAMBDA.name, Finite).usually(SHARE),
    setting(keys::NORMALIZE_ADVANTAGE.name, Flag),
    setting(
        keys::ROLLOUT_BUFFER_CLASS.name,
        Optional(&Class(Use::RolloutBuffer)),
    ),
    setting(keys::ROLLOUT_BUFFER_KWARGS.name, Dict),
];

const POLICY_GRADIENT: Table = &[
    setting(keys::ENT_COEF.name, Finite).usually(WEIGHT),
    setting(keys::VF_COEF.name, Finite).usually(WEIGHT),
    setting(keys::MAX_GRAD_NORM.name, Threshold).usually(0.0..=f64::INFINITY),
];

const PPO: Table = &[
    setting(keys::BATCH_SIZE.name, Optional(&Integer(1))),
    setting(keys::N_EPOCHS.name, Integer(1)).usually(SIZE),
    setting(keys::TARGET_KL.name, Optional(&Threshold)).usually(0.0..=f64::INFINITY),
];

const TRPO: Table = &[
    setting(keys::BATCH_SIZE.name, Optional(&Integer(1))),
    setting(keys::TARGET_KL.name, Positive).usually(0.0..=1e6),
    setting(keys::CG_MAX_STEPS.name, Integer(1)).usually(SIZE),
    setting(keys::CG_DAMPING.name, Finite).usually(0.0..=1e6),
    setting(keys::LINE_SEARCH_SHRINKING_FACTOR.name, Finite).usually(SHARE),
    setting(keys::LINE_SEARCH_MAX_ITER.name, Integer(0)).usually(SIZE),
    setting(keys::N_CRITIC_UPDATES.name, Integer(0)).usually(SIZE),
    setting(keys::SUB_SAMPLING_FACTOR.name, Integer(1)),
];

const OFF_POLICY: Table = &[
    setting(keys::BUFFER_SIZE.name, Integer(0)).usually(SIZE),
    setting(keys::BATCH_SIZE.name, Integer(1)).usually(SIZE),
    setting(keys::LEARNING_STARTS.name, Threshold),
    setting(keys::GAMMA.name, Finite).usually(SHARE),
    setting(keys::TAU.name, Finite).usually(SHARE),
    setting(keys::N_STEPS.name, Integer(1)),
    setting(keys::TRAIN_FREQ.name, TrainFrequency),
    setting(keys::GRADIENT_STEPS.name, Integer(i64::MIN)),
    setting(keys::OPTIMIZE_MEMORY_USAGE.name, Flag),
    setting(keys::USE_SDE_AT_WARMUP.name, Flag),
    setting(
        keys::REPLAY_BUFFER_CLASS.name,
        Optional(&Class(Use::ReplayBuffer)),
    ),
    setting(keys::REPLAY_BUFFER_KWARGS.name, Dict),
];

const Q_LEARNING: Table = &[
    setting(keys::TARGET_UPDATE_INTERVAL.name, Threshold).usually(1.0..=f64::INFINITY),
    setting(keys::EXPLORATION_INITIAL_EPS.name, Finite).usually(SHARE),
    setting(keys::EXPLORATION_FINAL_EPS.name, Finite).usually(SHARE),
    setting(keys::EXPLORATION_FRACTION.name, Finite).usually(0.0..=f64::INFINITY),
    setting(keys::EXPLORATION_RATE.name, Threshold),
    setting(keys::N_CALLS.name, Finite),
];

const DQN: Table = &[setting(keys::MAX_GRAD_NORM.name, Threshold).usually(0.0..=f64::INFINITY)];
const QR_DQN: Table =
    &[setting(keys::MAX_GRAD_NORM.name, Optional(&Threshold)).usually(0.0..=f64::INFINITY)];

const SOFT: Table = &[
    setting(keys::ENT_COEF.name, EntropyCoefficient).usually(WEIGHT),
    // SB3 works `auto` out from an environment, which `load` may not have.
    setting(keys::TARGET_ENTROPY.name, Finite)
        .usually(WEIGHT)
        .needed(),
];

const SOFT_TARGETS: Table = &[setting(keys::TARGET_UPDATE_INTERVAL.name, Positive)];
const TQC: Table = &[setting(
    keys::TOP_QUANTILES_TO_DROP_PER_NET.name,
    Integer(0),
)];
const DELAYED: Table = &[setting(keys::POLICY_DELAY.name, Positive)];
const TD3: Table = &[
    setting(keys::TARGET_POLICY_NOISE.name, NotNegative).usually(WEIGHT),
    setting(keys::TARGET_NOISE_CLIP.name, Threshold).usually(0.0..=f64::INFINITY),
];

const ARS: Table = &[
    setting(keys::N_DELTA.name, Integer(1)).usually(SIZE),
    setting(keys::N_TOP.name, Integer(1)),
    setting(keys::POP_SIZE.name, Integer(2)),
    setting("n_eval_episodes", Integer(1)).usually(SIZE),
    setting("alive_bonus_offset", Finite).usually(WEIGHT),
    setting("zero_policy", Flag),
    setting("old_count", Finite),
];

const NETWORK: Table = &[
    setting(keys::NET_ARCH.name, Any),
    setting(keys::ACTIVATION_FN.name, Class(Use::Activation)),
];

const OPTIMIZED: Table = &[
    setting(keys::FEATURES_EXTRACTOR_CLASS.name, Class(Use::Extractor)),
    setting(keys::FEATURES_EXTRACTOR_KWARGS.name, Optional(&Dict)),
    setting("normalize_images", Flag),
    setting(keys::OPTIMIZER_CLASS.name, Class(Use::Optimizer)),
    setting(keys::OPTIMIZER_KWARGS.name, Optional(&Dict)),
];

const ACTOR_CRITIC: Table = &[
    setting("ortho_init", Flag),
    setting(keys::SHARE_FEATURES_EXTRACTOR.name, Flag),
];

const GAUSSIAN: Table = &[
    // The saved `log_std` replaces it, but only after gSDE has sampled with it.
    setting(keys::LOG_STD_INIT.name, Finite).usually(-40.0..=40.0),
    setting("use_expln", Flag),
    // Writing the SB3 part checks a value other than `None`.
    setting(keys::SDE_NET_ARCH.name, Any),
];

const GAUSSIAN_ON_POLICY: Table = &[
    setting("full_std", Flag),
    setting(keys::SQUASH_OUTPUT.name, Flag),
];

const LSTM: Table = &[
    setting("lstm_hidden_size", Integer(1)),
    setting("n_lstm_layers", Integer(1)),
    setting(keys::SHARED_LSTM.name, Flag),
    setting(keys::ENABLE_CRITIC_LSTM.name, Flag),
    setting(keys::LSTM_KWARGS.name, Optional(&Dict)),
];

const CRITICS: Table = &[
    setting("n_critics", Integer(1)),
    setting(keys::SHARE_FEATURES_EXTRACTOR.name, Flag),
];
const SOFT_ACTOR: Table = &[
    setting(keys::USE_SDE.name, Flag),
    setting("clip_mean", Threshold),
];
const QUANTILES: Table = &[setting(keys::N_QUANTILES.name, Integer(1))];

const RENORM: Table = &[
    setting(keys::BATCH_NORM.name, Flag),
    setting(keys::BATCH_NORM_MOMENTUM.name, Finite).usually(SHARE),
    setting("batch_norm_eps", NotNegative).usually(1e-30..=1.0),
    setting(keys::RENORM_WARMUP_STEPS.name, Threshold),
];

const ARS_POLICY: Table = &[
    setting("with_bias", Flag),
    setting(keys::SQUASH_OUTPUT.name, Flag),
];

pub(crate) const CNN: Table = &[
    setting("features_dim", Integer(1)),
    setting("normalized_image", Flag),
];
pub(crate) const COMBINED: Table = &[
    setting("cnn_output_dim", Integer(1)),
    setting("normalized_image", Flag),
];

pub(crate) const RECOVERED: Table = &[setting(crate::recovered::KEYWORD, Network)];

pub(crate) const REPLAY: Table = &[setting(keys::HANDLE_TIMEOUT_TERMINATION.name, Flag)];
pub(crate) const N_STEP_REPLAY: Table = &[
    setting(keys::N_STEPS.name, Integer(1)),
    setting(keys::GAMMA.name, Finite).usually(SHARE),
];

pub(crate) const HINDSIGHT: Table = &[
    setting(keys::N_SAMPLED_GOAL.name, NotNegative).usually(0.0..=1e6),
    setting(keys::GOAL_SELECTION_STRATEGY.name, GoalStrategy),
    setting("copy_info_dict", Flag),
];

impl Algorithm {
    pub(crate) fn tables(self) -> &'static [Table] {
        match self {
            Self::Ppo | Self::RecurrentPpo | Self::MaskablePpo => {
                &[BASE, ON_POLICY, POLICY_GRADIENT, PPO]
            }
            Self::A2c => &[BASE, ON_POLICY, POLICY_GRADIENT],
            Self::Trpo => &[BASE, ON_POLICY, TRPO],
            Self::Dqn => &[BASE, OFF_POLICY, Q_LEARNING, DQN],
            Self::QrDqn => &[BASE, OFF_POLICY, Q_LEARNING, QR_DQN],
            Self::Sac => &[BASE, OFF_POLICY, SOFT, SOFT_TARGETS],
            Self::Tqc => &[BASE, OFF_POLICY, SOFT, SOFT_TARGETS, TQC],
            Self::CrossQ => &[BASE, OFF_POLICY, SOFT, DELAYED],
            Self::Td3 | Self::Ddpg => &[BASE, OFF_POLICY, DELAYED, TD3],
            Self::Ars => &[BASE, ARS],
        }
    }

    /// Whether SB3's class for it reads the attribute `key`.
    pub(crate) fn has_setting(self, key: &str) -> bool {
        find(self.tables(), key).is_some() || self.schedules().contains(&key)
    }
}

/// The arguments of a family's policy classes.
pub(crate) fn policy_tables(family: Family) -> &'static [Table] {
    match family {
        Family::ActorCritic => &[
            NETWORK,
            OPTIMIZED,
            ACTOR_CRITIC,
            GAUSSIAN,
            GAUSSIAN_ON_POLICY,
        ],
        Family::Recurrent => &[
            NETWORK,
            OPTIMIZED,
            ACTOR_CRITIC,
            GAUSSIAN,
            GAUSSIAN_ON_POLICY,
            LSTM,
        ],
        Family::Maskable => &[NETWORK, OPTIMIZED, ACTOR_CRITIC],
        Family::Dqn => &[NETWORK, OPTIMIZED],
        Family::QrDqn => &[NETWORK, OPTIMIZED, QUANTILES],
        Family::Sac => &[NETWORK, OPTIMIZED, CRITICS, GAUSSIAN, SOFT_ACTOR],
        Family::Tqc => &[NETWORK, OPTIMIZED, CRITICS, GAUSSIAN, SOFT_ACTOR, QUANTILES],
        Family::CrossQ => &[NETWORK, OPTIMIZED, CRITICS, GAUSSIAN, SOFT_ACTOR, RENORM],
        Family::Td3 => &[NETWORK, OPTIMIZED, CRITICS],
        Family::Ars => &[NETWORK, ARS_POLICY],
        Family::ArsLinear => &[ARS_POLICY],
    }
}

pub(crate) fn find(tables: &[Table], key: &str) -> Option<&'static Setting> {
    tables
        .iter()
        .copied()
        .flatten()
        .find(|setting| setting.key == key)
}

impl Checkpoint {
    /// The attribute at `key`, unless it is absent or `None`.
    pub(crate) fn given(&self, key: &str) -> Option<&Value> {
        self.attributes.get(key).filter(|value| !value.is_none())
    }

    pub(crate) fn count(&self, key: &str) -> Option<usize> {
        self.given(key)?.as_usize()
    }

    /// The name of the buffer class that SB3 will use, unless that is the user's or there is none.
    #[doc(hidden)]
    pub fn buffer_class(&self) -> Option<&str> {
        let is_on_policy = self.algorithm.family().is_on_policy();
        let key = if is_on_policy {
            keys::ROLLOUT_BUFFER_CLASS.name
        } else {
            keys::REPLAY_BUFFER_CLASS.name
        };
        let is_dict = matches!(self.observation_space, Space::Dict(_));
        Some(match self.given(key) {
            // RecurrentPPO takes no notice of the setting.
            _ if matches!(self.algorithm, Algorithm::Ars | Algorithm::RecurrentPpo)
                || self.is_refused(key) =>
            {
                return None;
            }
            Some(Value::Class(class)) if !class.is_users() => class.name(),
            Some(_) => return None,
            None if self.algorithm == Algorithm::MaskablePpo && is_dict => {
                "MaskableDictRolloutBuffer"
            }
            None if self.algorithm == Algorithm::MaskablePpo => "MaskableRolloutBuffer",
            None if is_on_policy && is_dict => "DictRolloutBuffer",
            None if is_on_policy => "RolloutBuffer",
            None if is_dict => "DictReplayBuffer",
            None if self
                .count(keys::N_STEPS.name)
                .is_some_and(|steps| steps > 1) =>
            {
                "NStepReplayBuffer"
            }
            None => "ReplayBuffer",
        })
    }

    /// What SAC, TQC and CrossQ make of `ent_coef`.
    #[doc(hidden)]
    pub fn entropy(&self) -> Option<Entropy> {
        if !matches!(
            self.algorithm.family(),
            Family::Sac | Family::Tqc | Family::CrossQ
        ) || self.schedules.contains(keys::ENT_COEF.name)
        {
            return None;
        }
        self.attributes
            .get(keys::ENT_COEF.name)
            .map_or(Some(Entropy::Learned { first: 1.0 }), Entropy::of)
    }
}
