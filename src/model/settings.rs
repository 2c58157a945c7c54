//! Each algorithm's table of settings. Reading, `--set`, `--drop` and lint all judge by it.
//!
//! A domain is what SB3's source can take, not what is wise. What depends on what is in `relations.rs`.

use std::ops::RangeInclusive;

use super::domain::Domain::{self, *};
use super::domain::Use;
use super::{Algorithm, Checkpoint, Map, Value};
use crate::base::text::shortened;
use crate::lint::{Finding, Rule};
use crate::python::names::{Extractor, Family, Role};

pub(crate) struct Setting {
    pub key: &'static str,
    domain: Domain,
    /// Outside this SB3 loads the model, and training is likely to diverge or to do nothing.
    usual: RangeInclusive<f64>,
    /// Whether SB3 has no default to fall back on.
    is_needed: bool,
}

const fn setting(key: &'static str, domain: Domain) -> Setting {
    Setting { key, domain, usual: f64::NEG_INFINITY..=f64::INFINITY, is_needed: false }
}

impl Setting {
    const fn usually(self, usual: RangeInclusive<f64>) -> Self {
        Self { usual, ..self }
    }

    const fn needed(self) -> Self {
        Self { is_needed: true, ..self }
    }
}

type Table = &'static [Setting];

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
const QR_DQN: Table = &[setting("max_grad_norm", Optional(&Threshold)).usually(0.0..=f64::INFINITY)];

const SOFT: Table = &[
    setting("ent_coef", EntropyCoefficient).usually(WEIGHT),
    // SB3 works `auto` out from an environment, which `load` may not have.
    setting("target_entropy", Finite).usually(WEIGHT).needed(),
];

const SOFT_TARGETS: Table = &[setting("target_update_interval", Positive)];
const TQC: Table = &[setting("top_quantiles_to_drop_per_net", Integer(0))];
const DELAYED: Table = &[setting("policy_delay", Positive)];
const TD3: Table =
    &[setting("target_policy_noise", NotNegative).usually(WEIGHT), setting("target_noise_clip", Threshold).usually(0.0..=f64::INFINITY)];

const ARS: Table = &[
    setting("n_delta", Integer(1)).usually(SIZE),
    setting("n_top", Integer(1)),
    setting("pop_size", Integer(2)),
    setting("n_eval_episodes", Integer(1)).usually(SIZE),
    setting("alive_bonus_offset", Finite).usually(WEIGHT),
    setting("zero_policy", Flag),
    setting("old_count", Finite),
];

const NETWORK: Table = &[setting("net_arch", Any), setting("activation_fn", Class(Use::Activation))];

const OPTIMIZED: Table = &[
    setting("features_extractor_class", Class(Use::Extractor)),
    setting("features_extractor_kwargs", Optional(&Dict)),
    setting("normalize_images", Flag),
    setting("optimizer_class", Class(Use::Optimizer)),
    setting("optimizer_kwargs", Optional(&Dict)),
];

const ACTOR_CRITIC: Table = &[setting("ortho_init", Flag), setting("share_features_extractor", Flag)];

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

const CRITICS: Table = &[setting("n_critics", Integer(1)), setting("share_features_extractor", Flag)];
const SOFT_ACTOR: Table = &[setting("use_sde", Flag), setting("clip_mean", Threshold)];
const QUANTILES: Table = &[setting("n_quantiles", Integer(1))];

const RENORM: Table = &[
    setting("batch_norm", Flag),
    setting("batch_norm_momentum", Finite).usually(SHARE),
    setting("batch_norm_eps", NotNegative).usually(1e-30..=1.0),
    setting("renorm_warmup_steps", Threshold),
];

const ARS_POLICY: Table = &[setting("with_bias", Flag), setting("squash_output", Flag)];

const CNN: Table = &[setting("features_dim", Integer(1)), setting("normalized_image", Flag)];
const COMBINED: Table = &[setting("cnn_output_dim", Integer(1)), setting("normalized_image", Flag)];

const REPLAY: Table = &[setting("handle_timeout_termination", Flag)];
const N_STEP_REPLAY: Table = &[setting("n_steps", Integer(1)), setting("gamma", Finite).usually(SHARE)];

const HINDSIGHT: Table = &[
    setting("n_sampled_goal", NotNegative).usually(0.0..=1e6),
    setting("goal_selection_strategy", GoalStrategy),
    setting("copy_info_dict", Flag),
];

impl Algorithm {
    fn tables(self) -> &'static [Table] {
        match self {
            Self::Ppo | Self::RecurrentPpo | Self::MaskablePpo => &[BASE, ON_POLICY, POLICY_GRADIENT, PPO],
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
fn policy_tables(family: Family) -> &'static [Table] {
    match family {
        Family::ActorCritic => &[NETWORK, OPTIMIZED, ACTOR_CRITIC, GAUSSIAN, GAUSSIAN_ON_POLICY],
        Family::Recurrent => &[NETWORK, OPTIMIZED, ACTOR_CRITIC, GAUSSIAN, GAUSSIAN_ON_POLICY, LSTM],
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

fn find(tables: &[Table], key: &str) -> Option<&'static Setting> {
    tables.iter().copied().flatten().find(|setting| setting.key == key)
}

impl Checkpoint {
    /// Each setting that is outside its table.
    pub(crate) fn wrong_settings(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        for setting in self.algorithm.tables().iter().copied().flatten() {
            if let Some(value) = self.attributes.get(setting.key) {
                found.extend(setting.judge(setting.key, value));
            } else if self.schedules.contains(setting.key) {
                let message = format!("is a schedule, where SB3's own {} needs a number", self.algorithm);
                found.push(Finding::kept(Rule::OddSetting, setting.key, message));
            } else if setting.is_needed && !self.is_refused(setting.key) {
                found.push(Finding::kept(Rule::OddSetting, setting.key, "is missing, and SB3's `load` may need it"));
            }
        }
        self.judge_policy_kwargs(&mut found);
        if let Some((class, tables)) = self.buffer_tables() {
            let key = if self.algorithm.family().is_on_policy() { "rollout_buffer_kwargs" } else { "replay_buffer_kwargs" };
            judge_arguments(key, &arguments(self.attributes.get(key)), class, tables, &mut found);
        }
        found
    }

    fn judge_policy_kwargs(&self, found: &mut Vec<Finding>) {
        let Some(Role::Policy(family, default_extractor)) = self.policy_class.role() else { return };
        judge_arguments("policy_kwargs", &self.policy_kwargs, self.policy_class.name(), policy_tables(family), found);
        let extractor = match self.policy_kwargs.get("features_extractor_class").and_then(Value::as_class) {
            Some(class) => class.role(),
            None if self.is_refused("policy_kwargs") => None,
            None => Some(Role::Extractor(default_extractor)),
        };
        let (class, table): (_, Table) = match extractor {
            Some(Role::Extractor(Extractor::Flatten)) => ("FlattenExtractor", &[]),
            Some(Role::Extractor(Extractor::Cnn)) => ("NatureCNN", CNN),
            Some(Role::Extractor(Extractor::Combined)) => ("CombinedExtractor", COMBINED),
            _ => return,
        };
        let given = arguments(self.policy_kwargs.get("features_extractor_kwargs"));
        judge_arguments("policy_kwargs.features_extractor_kwargs", &given, class, &[table], found);
    }

    /// The buffer's class and its arguments, unless it is the user's.
    fn buffer_tables(&self) -> Option<(&str, &'static [Table])> {
        let class = self.buffer_class()?;
        let tables: &[Table] = match class {
            "HerReplayBuffer" => &[REPLAY, HINDSIGHT],
            "NStepReplayBuffer" => &[REPLAY, N_STEP_REPLAY],
            "ReplayBuffer" | "DictReplayBuffer" => &[REPLAY],
            _ => &[],
        };
        Some((class, tables))
    }
}

fn arguments(dict: Option<&Value>) -> Map<Value> {
    dict.cloned().and_then(Value::into_map).unwrap_or_default()
}

/// Python's constructors raise on a keyword that they do not have.
fn judge_arguments(parent: &str, given: &Map<Value>, class: &str, tables: &[Table], found: &mut Vec<Finding>) {
    for (name, value) in given.iter() {
        let key = format!("{parent}.{name}");
        match find(tables, name) {
            Some(setting) => found.extend(setting.judge(&key, value)),
            None => found.push(no_argument(&key, class)),
        }
    }
}

pub(crate) fn no_argument(key: &str, class: &str) -> Finding {
    Finding::unfit(Rule::BadSetting, key, format!("is no argument of {class}")).with("--drop", key)
}

pub(crate) fn outside_domain(key: &str, value: &Value, domain: Domain) -> Finding {
    let message = format!("is {}, and SB3 needs {}", shortened(&value.to_string(), 80), domain.describe());
    Finding::unfit(Rule::BadSetting, key, message)
}

impl Setting {
    fn judge(&self, key: &str, value: &Value) -> Option<Finding> {
        if !self.domain.contains(value) {
            let finding = outside_domain(key, value, self.domain);
            return Some(if self.is_needed { finding } else { finding.with("--drop", key) });
        }
        let number = value.as_scalar()?;
        let (side, bound) = if number < *self.usual.start() {
            ("below", self.usual.start())
        } else if number > *self.usual.end() {
            ("above", self.usual.end())
        } else {
            return None;
        };
        Some(Finding::kept(Rule::OddSetting, key, format!("is {value}, and training is unlikely to work {side} {bound}")))
    }
}
