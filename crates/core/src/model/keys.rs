//! The names of SB3's settings, each with the type that it is read as.

use std::fmt;
use std::marker::PhantomData;

use super::{ClassName, Map, Value};

/// The name of an attribute, or of an entry of `policy_kwargs`.
pub struct Key<T> {
    pub name: &'static str,
    read_as: PhantomData<fn() -> T>,
}

impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Key<T> {}

impl<T> fmt::Display for Key<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A type that a setting can be read as.
pub trait Setting: Sized {
    fn read(value: &Value) -> Option<Self>;
}

impl Setting for f64 {
    fn read(value: &Value) -> Option<Self> {
        value.as_scalar()
    }
}

impl Setting for usize {
    fn read(value: &Value) -> Option<Self> {
        value
            .as_usize()
            .or_else(|| Value::Float(value.as_scalar()?).as_usize())
    }
}

impl Setting for bool {
    fn read(value: &Value) -> Option<Self> {
        Some(value.as_scalar()? != 0.0)
    }
}

impl Setting for ClassName {
    fn read(value: &Value) -> Option<Self> {
        value.as_class().cloned()
    }
}

/// For a setting that has several forms.
impl Setting for Value {
    fn read(value: &Value) -> Option<Self> {
        if value.is_none() {
            None
        } else {
            Some(value.clone())
        }
    }
}

impl Map<Value> {
    /// `None` if it is absent, is Python's `None`, or has another type.
    #[doc(hidden)]
    pub fn setting<T: Setting>(&self, key: Key<T>) -> Option<T> {
        T::read(self.get(key.name)?)
    }

    #[doc(hidden)]
    pub fn set<T: Into<Value>>(&mut self, key: Key<T>, value: T) {
        self.insert(key.name, value.into());
    }
}

macro_rules! keys {
    ($($constant:ident: $kind:ty = $name:literal;)*) => {
        $(pub const $constant: Key<$kind> = Key { name: $name, read_as: PhantomData };)*
    };
}

// Of every algorithm.
keys! {
    N_ENVS: usize = "n_envs";
    SEED: usize = "seed";
    GAMMA: f64 = "gamma";
    N_STEPS: usize = "n_steps";
    BATCH_SIZE: usize = "batch_size";
    MAX_GRAD_NORM: f64 = "max_grad_norm";
    USE_SDE: bool = "use_sde";
    SDE_SAMPLE_FREQ: usize = "sde_sample_freq";
    ACTION_NOISE: Value = "action_noise";
    ENT_COEF: f64 = "ent_coef";
    EP_INFO_BUFFER: Value = "ep_info_buffer";
    EP_SUCCESS_BUFFER: Value = "ep_success_buffer";
    STATS_WINDOW_SIZE: usize = "_stats_window_size";
    EPISODE_NUM: usize = "_episode_num";
    LAST_OBS: Value = "_last_obs";
    LAST_ORIGINAL_OBS: Value = "_last_original_obs";
    LAST_EPISODE_STARTS: Value = "_last_episode_starts";
}

// Of the on-policy algorithms.
keys! {
    N_EPOCHS: usize = "n_epochs";
    GAE_LAMBDA: f64 = "gae_lambda";
    VF_COEF: f64 = "vf_coef";
    NORMALIZE_ADVANTAGE: bool = "normalize_advantage";
    TARGET_KL: f64 = "target_kl";
    ROLLOUT_BUFFER_CLASS: ClassName = "rollout_buffer_class";
    CG_MAX_STEPS: usize = "cg_max_steps";
    CG_DAMPING: f64 = "cg_damping";
    LINE_SEARCH_SHRINKING_FACTOR: f64 = "line_search_shrinking_factor";
    LINE_SEARCH_MAX_ITER: usize = "line_search_max_iter";
    N_CRITIC_UPDATES: usize = "n_critic_updates";
    SUB_SAMPLING_FACTOR: usize = "sub_sampling_factor";
}

// Of the off-policy algorithms.
keys! {
    BUFFER_SIZE: usize = "buffer_size";
    LEARNING_STARTS: f64 = "learning_starts";
    TAU: f64 = "tau";
    TRAIN_FREQ: Value = "train_freq";
    GRADIENT_STEPS: f64 = "gradient_steps";
    OPTIMIZE_MEMORY_USAGE: bool = "optimize_memory_usage";
    USE_SDE_AT_WARMUP: bool = "use_sde_at_warmup";
    REPLAY_BUFFER_CLASS: ClassName = "replay_buffer_class";
    REPLAY_BUFFER_KWARGS: Value = "replay_buffer_kwargs";
    TARGET_UPDATE_INTERVAL: f64 = "target_update_interval";
    EXPLORATION_RATE: f64 = "exploration_rate";
    N_CALLS: usize = "_n_calls";
    TARGET_ENTROPY: f64 = "target_entropy";
    TOP_QUANTILES_TO_DROP_PER_NET: usize = "top_quantiles_to_drop_per_net";
    POLICY_DELAY: f64 = "policy_delay";
    TARGET_POLICY_NOISE: f64 = "target_policy_noise";
    TARGET_NOISE_CLIP: f64 = "target_noise_clip";
}

// In `policy_kwargs`.
keys! {
    SDE_NET_ARCH: Value = "sde_net_arch";
    LSTM_KWARGS: Value = "lstm_kwargs";
    BATCH_NORM_MOMENTUM: f64 = "batch_norm_momentum";
    RENORM_WARMUP_STEPS: f64 = "renorm_warmup_steps";
}

// Other attributes.
keys! {
    VERBOSE: f64 = "verbose";
    TENSORBOARD_LOG: Value = "tensorboard_log";
    ROLLOUT_BUFFER_KWARGS: Value = "rollout_buffer_kwargs";
    EXPLORATION_INITIAL_EPS: f64 = "exploration_initial_eps";
    EXPLORATION_FINAL_EPS: f64 = "exploration_final_eps";
    EXPLORATION_FRACTION: f64 = "exploration_fraction";
    N_DELTA: usize = "n_delta";
    N_TOP: usize = "n_top";
    POP_SIZE: usize = "pop_size";
    N_EVAL_EPISODES: usize = "n_eval_episodes";
    ALIVE_BONUS_OFFSET: f64 = "alive_bonus_offset";
}

// Other arguments of policies, extractors and buffers.
keys! {
    NET_ARCH: Value = "net_arch";
    ACTIVATION_FN: ClassName = "activation_fn";
    FEATURES_EXTRACTOR_CLASS: ClassName = "features_extractor_class";
    FEATURES_EXTRACTOR_KWARGS: Value = "features_extractor_kwargs";
    OPTIMIZER_CLASS: ClassName = "optimizer_class";
    OPTIMIZER_KWARGS: Value = "optimizer_kwargs";
    SHARE_FEATURES_EXTRACTOR: bool = "share_features_extractor";
    LOG_STD_INIT: f64 = "log_std_init";
    SQUASH_OUTPUT: bool = "squash_output";
    SHARED_LSTM: bool = "shared_lstm";
    ENABLE_CRITIC_LSTM: bool = "enable_critic_lstm";
    N_QUANTILES: usize = "n_quantiles";
    BATCH_NORM: bool = "batch_norm";
    HANDLE_TIMEOUT_TERMINATION: bool = "handle_timeout_termination";
    COPY_INFO_DICT: bool = "copy_info_dict";
    N_SAMPLED_GOAL: f64 = "n_sampled_goal";
    GOAL_SELECTION_STRATEGY: Value = "goal_selection_strategy";
}

/// The keys of [`Checkpoint::schedules`](super::Checkpoint::schedules) that SB3 itself uses.
pub mod schedule {
    pub const LEARNING_RATE: &str = "learning_rate";
    pub const CLIP_RANGE: &str = "clip_range";
    pub const CLIP_RANGE_VF: &str = "clip_range_vf";
    pub const DELTA_STD: &str = "delta_std";
    pub const EXPLORATION: &str = "exploration_schedule";
}

/// The keys of [`Checkpoint::optimizers`](super::Checkpoint::optimizers) for the policy's networks.
pub mod optimizer {
    pub const POLICY: &str = "policy.optimizer";
    pub const ACTOR: &str = "actor.optimizer";
    pub const CRITIC: &str = "critic.optimizer";
}
