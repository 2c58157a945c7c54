//! Each algorithm's table of settings. Reading, `--set`, `--drop` and lint all judge by it.
//!
//! A domain is what SB3's source can take, not what is wise. What depends on what is in `lint/relations.rs`.

use std::ops::RangeInclusive;

use super::domain::Domain::{self, *};
use super::domain::{Entropy, Use};
use super::{Algorithm, Checkpoint, Family, Space, Value};

pub(crate) struct Setting {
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
    setting("verbose", Threshold).needed(),
    setting("n_envs", Integer(1)).usually(SIZE).needed(),
    setting("seed", Optional(&Seed)),
    setting("tensorboard_log", Optional(&Text)),
    setting("use_sde", Flag),
    setting("sde_sample_freq", Threshold),
    setting("action_noise", Optional(&Noise)),
    setting("_stats_window_size", Optional(&Integer(0))),
    setting("_episode_num", Finite),
    setting("ep_info_buffer", Optional(&Episodes)),
    setting("ep_success_buffer", Optional(&Successes)),
];

const ON_POLICY: Table = &[
    setting("n_steps", Integer(1)).usually(SIZE),
    setting("gamma", Finite).usually(SHARE),
    setting("gae_lambda", Finite).usually(SHARE),
    setting("normalize_advantage", Flag),
    setting("rollout_buffer_class", Optional(&Class(Use::RolloutBuffer))),
    setting("rollout_buffer_kwargs", Dict),
];

const POLICY_GRADIENT: Table = &[
    setting("ent_coef", Finite).usually(WEIGHT),
    setting("vf_coef", Finite).usually(WEIGHT),
    setting("max_grad_norm", Threshold).usually(0.0..=f64::INFINITY),
];

const PPO: Table = &[
    setting("batch_size", Optional(&Integer(1))),
    setting("n_epochs", Integer(1)).usually(SIZE),
    setting("target_kl", Optional(&Threshold)).usually(0.0..=f64::INFINITY),
];

const TRPO: Table = &[
    setting("batch_size", Optional(&Integer(1))),
    setting("target_kl", Positive).usually(0.0..=1e6),
    setting("cg_max_steps", Integer(1)).usually(SIZE),
    setting("cg_damping", Finite).usually(0.0..=1e6),
    setting("line_search_shrinking_factor", Finite).usually(SHARE),
    setting("line_search_max_iter", Integer(0)).usually(SIZE),
    setting("n_critic_updates", Integer(0)).usually(SIZE),
    setting("sub_sampling_factor", Integer(1)),
];

const OFF_POLICY: Table = &[
    setting("buffer_size", Integer(0)).usually(SIZE),
    setting("batch_size", Integer(1)).usually(SIZE),
    setting("learning_starts", Threshold),
    setting("gamma", Finite).usually(SHARE),
    setting("tau", Finite).usually(SHARE),
    setting("n_steps", Integer(1)),
    setting("train_freq", TrainFrequency),
    setting("gradient_steps", Integer(i64::MIN)),
    setting("optimize_memory_usage", Flag),
    setting("use_sde_at_warmup", Flag),
    setting("replay_buffer_class", Optional(&Class(Use::ReplayBuffer))),
    setting("replay_buffer_kwargs", Dict),
];

const Q_LEARNING: Table = &[
    setting("target_update_interval", Threshold).usually(1.0..=f64::INFINITY),
    setting("exploration_initial_eps", Finite).usually(SHARE),
    setting("exploration_final_eps", Finite).usually(SHARE),
    setting("exploration_fraction", Finite).usually(0.0..=f64::INFINITY),
    setting("exploration_rate", Threshold),
    setting("_n_calls", Finite),
];

const DQN: Table = &[setting("max_grad_norm", Threshold).usually(0.0..=f64::INFINITY)];
const QR_DQN: Table =
    &[setting("max_grad_norm", Optional(&Threshold)).usually(0.0..=f64::INFINITY)];

const SOFT: Table = &[
    setting("ent_coef", EntropyCoefficient).usually(WEIGHT),
    // SB3 works `auto` out from an environment, which `load` may not have.
    setting("target_entropy", Finite).usually(WEIGHT).needed(),
];

const SOFT_TARGETS: Table = &[setting("target_update_interval", Positive)];
const TQC: Table = &[setting("top_quantiles_to_drop_per_net", Integer(0))];
const DELAYED: Table = &[setting("policy_delay", Positive)];
const TD3: Table = &[
    setting("target_policy_noise", NotNegative).usually(WEIGHT),
    setting("target_noise_clip", Threshold).usually(0.0..=f64::INFINITY),
];

const ARS: Table = &[
    setting("n_delta", Integer(1)).usually(SIZE),
    setting("n_top", Integer(1)),
    setting("pop_size", Integer(2)),
    setting("n_eval_episodes", Integer(1)).usually(SIZE),
    setting("alive_bonus_offset", Finite).usually(WEIGHT),
    setting("zero_policy", Flag),
    setting("old_count", Finite),
];

const NETWORK: Table = &[
    setting("net_arch", Any),
    setting("activation_fn", Class(Use::Activation)),
];

const OPTIMIZED: Table = &[
    setting("features_extractor_class", Class(Use::Extractor)),
    setting("features_extractor_kwargs", Optional(&Dict)),
    setting("normalize_images", Flag),
    setting("optimizer_class", Class(Use::Optimizer)),
    setting("optimizer_kwargs", Optional(&Dict)),
];

const ACTOR_CRITIC: Table = &[
    setting("ortho_init", Flag),
    setting("share_features_extractor", Flag),
];

const GAUSSIAN: Table = &[
    // The saved `log_std` replaces it, but only after gSDE has sampled with it.
    setting("log_std_init", Finite).usually(-40.0..=40.0),
    setting("use_expln", Flag),
    // The SB3 view judges a real one.
    setting("sde_net_arch", Any),
];

const GAUSSIAN_ON_POLICY: Table = &[setting("full_std", Flag), setting("squash_output", Flag)];

const LSTM: Table = &[
    setting("lstm_hidden_size", Integer(1)),
    setting("n_lstm_layers", Integer(1)),
    setting("shared_lstm", Flag),
    setting("enable_critic_lstm", Flag),
    setting("lstm_kwargs", Optional(&Dict)),
];

const CRITICS: Table = &[
    setting("n_critics", Integer(1)),
    setting("share_features_extractor", Flag),
];
const SOFT_ACTOR: Table = &[setting("use_sde", Flag), setting("clip_mean", Threshold)];
const QUANTILES: Table = &[setting("n_quantiles", Integer(1))];

const RENORM: Table = &[
    setting("batch_norm", Flag),
    setting("batch_norm_momentum", Finite).usually(SHARE),
    setting("batch_norm_eps", NotNegative).usually(1e-30..=1.0),
    setting("renorm_warmup_steps", Threshold),
];

const ARS_POLICY: Table = &[setting("with_bias", Flag), setting("squash_output", Flag)];

pub(crate) const CNN: Table = &[
    setting("features_dim", Integer(1)),
    setting("normalized_image", Flag),
];
pub(crate) const COMBINED: Table = &[
    setting("cnn_output_dim", Integer(1)),
    setting("normalized_image", Flag),
];

pub(crate) const REPLAY: Table = &[setting("handle_timeout_termination", Flag)];
pub(crate) const N_STEP_REPLAY: Table = &[
    setting("n_steps", Integer(1)),
    setting("gamma", Finite).usually(SHARE),
];

pub(crate) const HINDSIGHT: Table = &[
    setting("n_sampled_goal", NotNegative).usually(0.0..=1e6),
    setting("goal_selection_strategy", GoalStrategy),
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
    pub(crate) fn buffer_class(&self) -> Option<&str> {
        let is_on_policy = self.algorithm.family().is_on_policy();
        let key = if is_on_policy {
            "rollout_buffer_class"
        } else {
            "replay_buffer_class"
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
            None if self.count("n_steps").is_some_and(|steps| steps > 1) => "NStepReplayBuffer",
            None => "ReplayBuffer",
        })
    }

    /// What SAC and its kin make of `ent_coef`.
    pub(crate) fn entropy(&self) -> Option<Entropy> {
        if !matches!(
            self.algorithm.family(),
            Family::Sac | Family::Tqc | Family::CrossQ
        ) || self.schedules.contains("ent_coef")
        {
            return None;
        }
        self.attributes
            .get("ent_coef")
            .map_or(Some(Entropy::Learned { first: 1.0 }), Entropy::of)
    }
}
