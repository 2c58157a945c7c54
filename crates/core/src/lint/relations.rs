//! What depends on what among the settings: each function mirrors an assertion of SB3's, or a line
//! that would raise.

use super::{Finding, Rule};
use crate::Message;
use crate::Remedy;
use crate::model::domain::Entropy;
use crate::model::{Algorithm, Checkpoint, Family, Role, Space, Value, keys};

/// What `load` puts on the model itself. An attribute of such a name would take its place.
const MACHINERY: &[&str] = &[
    "env",
    "ent_coef_optimizer",
    "logger",
    "_logger",
    "_vec_normalize_env",
    "learn",
    "train",
    "predict",
    "save",
    "collect_rollouts",
    "get_env",
    "set_env",
    "get_parameters",
    "set_parameters",
    "set_random_seed",
    "set_logger",
    "dump_logs",
    "_dump_logs",
    "get_vec_normalize_env",
    "_setup_model",
    "_setup_learn",
    "_setup_lr_schedule",
    "_init_callback",
    "_on_step",
    "_create_aliases",
    "_sample_action",
    "_store_transition",
    "_convert_train_freq",
    "_update_learning_rate",
    "_update_info_buffer",
    "_update_current_progress_remaining",
    "_get_torch_save_params",
    "_excluded_save_params",
    "_maybe_recommend_cpu",
    "hessian_vector_product",
    "_compute_actor_grad",
    "evaluate_candidates",
    "_do_one_update",
    "_mimic_monitor_wrapper",
    "_trigger_callback",
    "_log_and_dump",
];

/// Far above any rate or range in use.
const HIGHEST_USUAL_RATE: f64 = 100.0;
/// Shows a rate that grows without bound toward progress 0, where it has no value.
const NEAR_THE_END: f64 = 1e-9;

fn bad(key: &str, message: impl Into<Message>) -> Finding {
    Finding::unfit(Rule::BadSetting, key, message)
}

fn odd(key: &str, message: impl Into<Message>) -> Finding {
    Finding::kept(Rule::OddSetting, key, message)
}

impl Checkpoint {
    pub(crate) fn broken_relations(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        self.check_machinery(&mut found);
        self.check_rates(&mut found);
        if self.is_network_refused() {
            return found;
        }
        self.check_exploration(&mut found);
        self.check_buffer(&mut found);
        self.check_widths(&mut found);
        match self.algorithm.family() {
            family if family.is_on_policy() => self.check_rollouts(&mut found),
            Family::Sac | Family::Tqc | Family::CrossQ => self.check_entropy(&mut found),
            Family::Ars | Family::ArsLinear => self.check_population(&mut found),
            _ => {}
        }
        if !self.policy_class.is_users() {
            self.check_policy(&mut found);
        }
        found
    }

    fn is_on(&self, key: &str) -> bool {
        self.given(key).and_then(Value::as_bool) == Some(true)
    }

    fn policy_flag(&self, key: &str, default: bool) -> bool {
        self.policy_kwargs
            .get(key)
            .map_or(default, |value| value.as_bool() == Some(true))
    }

    fn check_machinery(&self, found: &mut Vec<Finding>) {
        for &key in MACHINERY {
            let is_optional = matches!(
                key,
                "env" | "_logger" | "_vec_normalize_env" | "ent_coef_optimizer"
            );
            let is_shadowed = if is_optional {
                self.given(key).is_some()
            } else {
                self.attributes.contains(key)
            };
            if is_shadowed || self.schedules.contains(key) {
                found.push(
                    bad(key, format!("would take the place of SB3's own `{key}`"))
                        .with(Remedy::drop(key)),
                );
            }
        }
        let is_off_policy = self.algorithm.has_setting(keys::REPLAY_BUFFER_CLASS.name);
        if is_off_policy
            && self
                .given("replay_buffer")
                .is_some_and(|buffer| buffer.get(keys::BUFFER_SIZE.name).is_none())
        {
            found.push(
                bad(
                    "replay_buffer",
                    "is no replay buffer, and SB3 would use it as one",
                )
                .with(Remedy::drop("replay_buffer")),
            );
        }
        // SB3 calls the classes in `policy_kwargs` with arguments from the file, and an algorithm
        // would import its `env`.
        for (key, value) in self
            .values()
            .filter(|(key, _)| key.contains("_kwargs") || key.ends_with("_buffer_class"))
        {
            let mut has_algorithm = false;
            value.walk(&mut |value, _| {
                has_algorithm |= value
                    .as_class()
                    .is_some_and(|class| class.role() == Some(Role::Algorithm))
            });
            if has_algorithm {
                found.push(
                    bad(
                        &key,
                        "names an algorithm, which SB3 would call with arguments from the file",
                    )
                    .with(Remedy::drop(&key)),
                );
            }
        }
        if self.given(keys::EP_INFO_BUFFER.name).is_some()
            && self.given(keys::EP_SUCCESS_BUFFER.name).is_none()
            && !self.is_refused(keys::EP_SUCCESS_BUFFER.name)
        {
            found.push(
                bad(
                    keys::EP_SUCCESS_BUFFER.name,
                    "is missing, and SB3 needs it beside ep_info_buffer",
                )
                .with(Remedy::drop(keys::EP_INFO_BUFFER.name)),
            );
        }
    }

    fn check_rates(&self, found: &mut Vec<Finding>) {
        let keys = self.algorithm.schedules();
        for &key in keys {
            let Some(schedule) = self.schedules.get(key) else {
                continue;
            };
            let values = [1.0, 0.5, NEAR_THE_END, 0.0].map(|progress| schedule.at(progress).ok());
            let is_for_torch =
                key == keys::schedule::LEARNING_RATE && self.algorithm != Algorithm::Ars;
            match values[0] {
                Some(first) if first < 0.0 && is_for_torch => {
                    found.push(bad(
                        key,
                        format!(
                            "starts at {}, and torch takes no rate below 0",
                            Value::Float(first)
                        ),
                    ));
                }
                Some(first) if first < 0.0 => found.push(odd(
                    key,
                    format!("starts at {}, which is below 0", Value::Float(first)),
                )),
                _ if values
                    .iter()
                    .flatten()
                    .any(|value| value.abs() > HIGHEST_USUAL_RATE) =>
                {
                    found.push(odd(
                        key,
                        format!(
                            "goes beyond {HIGHEST_USUAL_RATE}, where training is unlikely to work"
                        ),
                    ));
                }
                _ => {}
            }
        }
        let value_range = self
            .schedules
            .get(keys::schedule::CLIP_RANGE_VF)
            .and_then(crate::schedule::Schedule::as_constant);
        if keys.contains(&keys::schedule::CLIP_RANGE)
            && value_range.is_some_and(|range| range <= 0.0)
        {
            found.push(
                bad(
                    keys::schedule::CLIP_RANGE_VF,
                    "must be above 0, or None for no clipping",
                )
                .with(Remedy::set("clip_range_vf", "None")),
            );
        }
    }

    fn check_exploration(&self, found: &mut Vec<Finding>) {
        let can_use_sde = match self.algorithm.family() {
            _ if self.policy_class.is_users() => true,
            Family::ActorCritic | Family::Recurrent => {
                matches!(self.action_space, Space::Box { .. })
            }
            Family::Sac | Family::Tqc | Family::CrossQ => {
                self.policy_flag(keys::USE_SDE.name, false)
            }
            _ => false,
        };
        if self.is_on(keys::USE_SDE.name) && !can_use_sde {
            found.push(
                bad(
                    keys::USE_SDE.name,
                    "is True, and this policy was not built for gSDE",
                )
                .with(Remedy::set("use_sde", "False")),
            );
        }
        let Some(Value::Object(class, fields)) = self.given(keys::ACTION_NOISE.name) else {
            return;
        };
        if !class.name().ends_with("ActionNoise") || fields.contains("_base_noise") {
            return;
        }
        let actions = self.action_space.flat_len();
        let fits = |field: &str| match fields.get(field) {
            Some(Value::Array(array)) => array.len() == 1 || Some(array.len()) == actions,
            Some(Value::List(items) | Value::Tuple(items)) => {
                items.len() == 1 || Some(items.len()) == actions
            }
            other => other.is_some_and(|number| number.as_f64().is_some()),
        };
        if matches!(self.action_space, Space::Box { .. }) && !(fits("_mu") && fits("_sigma")) {
            let message = format!(
                "needs a mean and a sigma for each action of {}",
                self.action_space
            );
            found.push(
                bad(keys::ACTION_NOISE.name, message).with(Remedy::set("action_noise", "None")),
            );
        }
    }

    fn check_buffer(&self, found: &mut Vec<Finding>) {
        let Some(class) = self.buffer_class() else {
            return;
        };
        let is_on_policy = self.algorithm.family().is_on_policy();
        let key = if is_on_policy {
            keys::ROLLOUT_BUFFER_CLASS.name
        } else {
            keys::REPLAY_BUFFER_CLASS.name
        };
        let has_key = |wanted| {
            self.observation_space
                .parts()
                .iter()
                .any(|(key, _)| *key == Some(wanted))
        };
        let fits_observations = match class {
            "HerReplayBuffer" => has_key("achieved_goal") && has_key("desired_goal"),
            _ => class.contains("Dict") == matches!(self.observation_space, Space::Dict(_)),
        };
        let fits_algorithm = class.starts_with("Maskable")
            == (self.algorithm == Algorithm::MaskablePpo)
            && !class.starts_with("Recurrent");
        if !fits_observations || !fits_algorithm {
            found.push(
                bad(
                    key,
                    format!(
                        "is {class}, which does not fit {} on these observations",
                        self.algorithm
                    ),
                )
                .with(Remedy::drop(key)),
            );
        }
        if is_on_policy {
            return;
        }
        let handles_timeouts = self
            .given(keys::REPLAY_BUFFER_KWARGS.name)
            .and_then(|kwargs| kwargs.get(keys::HANDLE_TIMEOUT_TERMINATION.name));
        if self.is_on(keys::OPTIMIZE_MEMORY_USAGE.name) && class != "ReplayBuffer" {
            found.push(
                bad(
                    keys::OPTIMIZE_MEMORY_USAGE.name,
                    format!("is True, which {class} cannot do"),
                )
                .with(Remedy::set("optimize_memory_usage", "False")),
            );
        } else if self.is_on(keys::OPTIMIZE_MEMORY_USAGE.name)
            && handles_timeouts.is_none_or(|flag| flag.as_bool() == Some(true))
        {
            let message = "is True, which SB3 takes only if time limits count as real ends";
            found.push(
                bad(keys::OPTIMIZE_MEMORY_USAGE.name, message).with(Remedy::set(
                    "replay_buffer_kwargs.handle_timeout_termination",
                    "False",
                )),
            );
        }
        if self
            .count(keys::N_STEPS.name)
            .is_some_and(|steps| steps > 1)
            && class != "NStepReplayBuffer"
        {
            if self.given(key).is_none() {
                found.push(
                    bad(
                        keys::N_STEPS.name,
                        "is above 1, which SB3 cannot do on Dict observations",
                    )
                    .with(Remedy::set("n_steps", "1")),
                );
            } else {
                found.push(odd(
                    keys::N_STEPS.name,
                    format!("is above 1, and has no effect while {key} is {class}"),
                ));
            }
        }
    }

    /// Each family's constructor takes `net_arch` in forms of its own.
    fn check_widths(&self, found: &mut Vec<Finding>) {
        if self.policy_class.is_users() {
            return;
        }
        let Some(widths) = self.policy_kwargs.get(keys::NET_ARCH.name) else {
            return;
        };
        let wanted = match (self.algorithm.family(), widths) {
            (Family::Dqn | Family::QrDqn | Family::Ars, Value::Dict(_)) => "a list",
            (Family::Sac | Family::Tqc | Family::CrossQ | Family::Td3, Value::Dict(_))
                if widths.get("pi").is_none() || widths.get("qf").is_none() =>
            {
                "a list, or a dict with `pi` and `qf`"
            }
            _ => {
                let mut has_float = false;
                widths.walk(&mut |width, _| has_float |= matches!(width, Value::Float(_)));
                if !has_float {
                    return;
                }
                "widths without a decimal point"
            }
        };
        found.push(bad(
            "policy_kwargs.net_arch",
            format!("is {widths}, and {} needs {wanted}", self.algorithm),
        ));
    }

    /// The standard deviation of a single advantage is NaN. Only PPO itself guards against that.
    fn check_rollouts(&self, found: &mut Vec<Finding>) {
        let Some(steps) = self.count(keys::N_STEPS.name) else {
            return;
        };
        let rollout = steps.saturating_mul(self.count(keys::N_ENVS.name).unwrap_or(1));
        let batch = self
            .count(keys::BATCH_SIZE.name)
            .filter(|&size| size > 0)
            .unwrap_or(rollout);
        let (key, is_single) = match self.algorithm {
            Algorithm::Ppo => return,
            Algorithm::MaskablePpo | Algorithm::RecurrentPpo if rollout > 1 => {
                (keys::BATCH_SIZE.name, batch == 1 || rollout % batch == 1)
            }
            Algorithm::Trpo if rollout > 1 => (
                keys::SUB_SAMPLING_FACTOR.name,
                self.count(keys::SUB_SAMPLING_FACTOR.name) >= Some(rollout),
            ),
            _ => (keys::N_STEPS.name, rollout == 1),
        };
        if is_single && self.is_on(keys::NORMALIZE_ADVANTAGE.name) {
            found.push(odd(
                key,
                "leaves a batch of one step, whose advantage normalises to NaN",
            ));
        }
    }

    fn check_entropy(&self, found: &mut Vec<Finding>) {
        let stray = match self.entropy() {
            Some(Entropy::Learned { .. }) => "ent_coef_tensor",
            Some(Entropy::Fixed(_)) => "log_ent_coef",
            None => return,
        };
        if self.variables.contains(stray) {
            found.push(
                bad(
                    stray,
                    "is in pytorch_variables.pth, and has no place with this `ent_coef`",
                )
                .with(Remedy::drop(stray)),
            );
        }
    }

    fn check_population(&self, found: &mut Vec<Finding>) {
        let Some(directions) = self.count(keys::N_DELTA.name) else {
            return;
        };
        let pairs = directions.saturating_mul(2);
        if self.count(keys::POP_SIZE.name) != Some(pairs) {
            found.push(
                bad(keys::POP_SIZE.name, "must be twice n_delta")
                    .with(Remedy::set("pop_size", pairs)),
            );
        }
        if self
            .count(keys::N_TOP.name)
            .is_none_or(|top| top > directions)
        {
            found.push(
                bad(keys::N_TOP.name, "must be at most n_delta")
                    .with(Remedy::set("n_top", directions)),
            );
        }
    }

    fn check_policy(&self, found: &mut Vec<Finding>) {
        if self.algorithm == Algorithm::RecurrentPpo
            && self.policy_flag(keys::SHARED_LSTM.name, false)
        {
            if self.policy_flag(keys::ENABLE_CRITIC_LSTM.name, true) {
                let finding = bad(
                    "policy_kwargs.shared_lstm",
                    "is True, so the critic cannot have an LSTM of its own",
                );
                found.push(finding.with(Remedy::set("policy_kwargs.enable_critic_lstm", "False")));
            }
            if !self.policy_flag(keys::SHARE_FEATURES_EXTRACTOR.name, true) {
                found.push(bad(
                    "policy_kwargs.shared_lstm",
                    "is True, which needs share_features_extractor",
                ));
            }
        }
        if self.algorithm == Algorithm::CrossQ
            && self.policy_flag(keys::BATCH_NORM.name, true)
            && self.count(keys::BATCH_SIZE.name) == Some(1)
        {
            found.push(odd(
                keys::BATCH_SIZE.name,
                "is 1, and batch normalisation makes NaN of a single sample",
            ));
        }
        let quantiles = self
            .policy_kwargs
            .get(keys::N_QUANTILES.name)
            .and_then(Value::as_usize)
            .unwrap_or(25);
        if self.algorithm == Algorithm::Tqc
            && self
                .count(keys::TOP_QUANTILES_TO_DROP_PER_NET.name)
                .unwrap_or(2)
                >= quantiles
        {
            found.push(bad(
                keys::TOP_QUANTILES_TO_DROP_PER_NET.name,
                format!("leaves none of the {quantiles} quantiles"),
            ));
        }
    }
}
