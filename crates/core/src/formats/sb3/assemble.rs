//! Puts the values of an SB3 archive together as a [`Checkpoint`].

use std::collections::HashMap;

use super::{Parts, upgrade};
use crate::Remedy;
use crate::error::{Error, Result, Within};
use crate::lint::{Finding, Outcome, Reading, Rule};
use crate::model::{
    Algorithm, Checkpoint, ClassName, Family, Map, Optimizer, ParameterGroup, ParameterState, Role,
    Space, Tensor, Value, keys,
};
use crate::schedule::Schedule;
use crate::text::shortened;

const EXPLORATION: [&str; 4] = [
    keys::schedule::EXPLORATION,
    keys::EXPLORATION_INITIAL_EPS.name,
    keys::EXPLORATION_FINAL_EPS.name,
    keys::EXPLORATION_FRACTION.name,
];

/// A checkpoint whose attributes are still plain values, so that an edit can replace one that is
/// wrong.
pub(crate) struct Draft {
    pub checkpoint: Checkpoint,
    pub data: Map<Value>,
    pub saved_exploration: Option<Schedule>,
}

pub(crate) fn assemble(parts: Parts, reading: &mut Reading) -> Result<Draft> {
    let Parts {
        mut data,
        states,
        saved_by,
    } = parts;
    let unknown = Space::Tuple(Vec::new());
    let mut checkpoint = Checkpoint::blank(
        Algorithm::Ppo,
        ClassName::literal("refused", "Policy"),
        unknown.clone(),
        unknown,
    );
    checkpoint.saved_by = saved_by;
    for (name, state) in states.into_iter() {
        take_state(&mut checkpoint, &name, state, reading)
            .within(format_args!("{}.pth", shortened(&name, 200)))?;
    }
    checkpoint.algorithm = algorithm(&data, &checkpoint, reading)?;
    upgrade::data(&mut data, checkpoint.algorithm, checkpoint.saver(), reading);
    let saved_exploration = derived_schedules(&mut data, checkpoint.algorithm, reading);
    note_number_types(&data, reading);
    // So that an edit of the model's bounds reaches the statistics of the same space.
    if let Some(Value::Space(space)) = data.get("observation_space") {
        checkpoint.observation_space = Space::clone(space);
    }
    Ok(Draft {
        checkpoint,
        data,
        saved_exploration,
    })
}

/// Reports a saved exploration schedule that SB3 would replace by another.
pub(crate) fn compare_exploration(
    saved: &Schedule,
    checkpoint: &Checkpoint,
    reading: &mut Reading,
) {
    let is_edited = reading.edited.iter().any(|key| EXPLORATION.contains(key));
    let rebuilt = checkpoint.schedules.get(keys::schedule::EXPLORATION);
    if is_edited || rebuilt.is_some_and(|rebuilt| rebuilt.is_close(saved, 1e-9)) {
        return;
    }
    let message = format!(
        "is {saved}, and is left out: SB3 rebuilds it from exploration_initial_eps, _final_eps \
         and _fraction on load"
    );
    reading.report(Finding::changed(
        Rule::ScheduleMismatch,
        keys::schedule::EXPLORATION,
        message,
    ));
}

/// The fields of a [`Checkpoint`] have one type each, where Python takes an int or a float.
fn note_number_types(data: &Map<Value>, reading: &mut Reading) {
    for (key, value) in data.iter() {
        let message = match (key, value) {
            ("num_timesteps" | "_n_updates" | "_total_timesteps", Value::Float(number))
                if number.fract() == 0.0 && number.abs() < 1e18 =>
            {
                "is a float, and becomes an int"
            }
            (
                "_current_progress_remaining"
                | keys::schedule::LEARNING_RATE
                | keys::schedule::CLIP_RANGE
                | keys::schedule::CLIP_RANGE_VF,
                Value::Int(_),
            ) => "is an int, and becomes a float",
            ("_total_timesteps", Value::Int(1_000_000_000_000_000_000..)) => {
                "is a huge int, and becomes a float"
            }
            ("_total_timesteps", Value::None) => "is None, and becomes 0",
            _ => continue,
        };
        if !reading.is_edited(key) {
            reading.report(Finding::changed(Rule::TypeChanged, key, message));
        }
    }
}

fn take_state(
    checkpoint: &mut Checkpoint,
    name: &str,
    state: Value,
    reading: &mut Reading,
) -> Result<()> {
    let member = format!("{name}.pth");
    match name {
        "policy" => checkpoint.tensors = tensors(state)?,
        "pytorch_variables" | "tensors" if state.is_none() => {}
        "pytorch_variables" | "tensors" => checkpoint.variables.extend(tensors(state)?),
        _ if state.get("param_groups").is_some() || name.ends_with("optimizer") => {
            match optimizer(&state) {
                Ok(optimizer) => {
                    checkpoint.optimizers.insert(name, optimizer);
                }
                Err(error) => {
                    reading.refuse(
                        &member,
                        Finding::refused(Rule::OptimizerMismatch, &member, error.to_string())
                            .with(Remedy::drop(name)),
                    );
                }
            }
        }
        _ => {
            checkpoint.modules.insert(name, tensors(state)?);
        }
    }
    if !crate::formats::archive::is_member_name(&member) && !reading.is_edited(&member) {
        reading.report(
            Finding::kept(Rule::ExtraMember, &member, OF_A_SUBCLASS).with(Remedy::drop(name)),
        );
    }
    // `load` follows each name through the model's attributes, and replaces the tensor that it
    // finds there.
    for variable in checkpoint
        .variables
        .names()
        .filter(|name| !matches!(*name, "log_ent_coef" | "ent_coef_tensor"))
    {
        if matches!(name, "pytorch_variables" | "tensors") && !reading.is_edited(variable) {
            reading.report(
                Finding::kept(Rule::ExtraMember, variable, OF_A_SUBCLASS)
                    .with(Remedy::drop(variable)),
            );
        }
    }
    Ok(())
}

const OF_A_SUBCLASS: &str = "is saved by a subclass of the algorithm, and only that will load it";

/// SB3 saves `None` for a variable that the model does not have.
fn tensors(state: Value) -> Result<Map<Tensor>> {
    let entries = state
        .into_map()
        .ok_or_else(|| Error::damaged("is not a state_dict"))?
        .into_iter()
        .filter(|(_, value)| !value.is_none());
    entries.map(named_tensor).collect()
}

fn named_tensor((name, value): (String, Value)) -> Result<(String, Tensor)> {
    match value {
        Value::Tensor(tensor) => Ok((name, tensor)),
        _ => Err(Error::unsupported(format!(
            "`{}` is not a tensor",
            shortened(&name, 200)
        ))),
    }
}

/// Parameter ids may be memory addresses, so only their order counts.
pub(super) fn optimizer(saved: &Value) -> Result<Optimizer> {
    read_optimizer(saved).ok_or_else(|| Error::damaged("is not the state of a torch optimizer"))
}

fn read_optimizer(saved: &Value) -> Option<Optimizer> {
    let Value::Dict(saved_states) = saved.get("state")? else {
        return None;
    };
    let mut states = HashMap::new();
    for (key, state) in saved_states {
        states.insert(parameter_id(key)?, state.clone().into_map()?);
    }
    let mut groups = Vec::new();
    for group in saved.get("param_groups")?.as_items()? {
        let mut settings = group.clone().into_map()?;
        let mut parameters = Vec::new();
        for key in settings.remove("params")?.as_items()? {
            let state = states.remove(&parameter_id(key)?).unwrap_or_default();
            parameters.push(ParameterState { name: None, state });
        }
        groups.push(ParameterGroup {
            settings,
            parameters,
        });
    }
    if !states.is_empty() {
        return None;
    }
    let mut extras = saved.clone().into_map()?;
    extras.remove("state");
    extras.remove("param_groups");
    Some(Optimizer { groups, extras })
}

fn parameter_id(key: &Value) -> Option<i128> {
    match key {
        Value::Int(id) => Some(*id),
        _ => None,
    }
}

/// SB3 does not record the algorithm. The policy's class tells its family, and the keys tell the
/// rest. A user's attribute may have the name of another algorithm's setting, so no single key
/// decides.
fn algorithm(data: &Map<Value>, checkpoint: &Checkpoint, reading: &Reading) -> Result<Algorithm> {
    let has = |key: &str| {
        data.contains(key)
            || reading
                .refused
                .iter()
                .chain(&reading.settled)
                .any(|missing| missing == key)
    };
    let has_most = |keys: &[&str]| 2 * keys.iter().filter(|key| has(key)).count() > keys.len();
    let has_tensor = |prefix: &str| {
        checkpoint
            .tensors
            .names()
            .any(|name| name.starts_with(prefix))
    };
    let has_rollouts = has(keys::GAE_LAMBDA.name)
        && !has_most(&[
            keys::BUFFER_SIZE.name,
            keys::LEARNING_STARTS.name,
            keys::TRAIN_FREQ.name,
            keys::GRADIENT_STEPS.name,
            keys::TAU.name,
        ]);
    let explores = has_most(&[
        keys::EXPLORATION_FRACTION.name,
        keys::EXPLORATION_FINAL_EPS.name,
        keys::EXPLORATION_RATE.name,
    ]);
    let is_soft = has_most(&[keys::TARGET_ENTROPY.name, keys::ENT_COEF.name])
        && !has(keys::TARGET_POLICY_NOISE.name);
    let class = |key| data.get(key).and_then(Value::as_class);
    let number = |key| data.get(key).and_then(Value::as_f64);
    let family = match class("policy_class").and_then(ClassName::role) {
        Some(Role::Policy(family, _)) => family,
        _ if has_most(&[keys::N_DELTA.name, keys::N_TOP.name, keys::POP_SIZE.name]) => Family::Ars,
        _ if has_rollouts && has_tensor("lstm_actor.") => Family::Recurrent,
        _ if class(keys::ROLLOUT_BUFFER_CLASS.name)
            .is_some_and(|class| class.name().starts_with("Maskable")) =>
        {
            Family::Maskable
        }
        _ if has_rollouts => Family::ActorCritic,
        _ if explores && has_tensor("quantile_net.") => Family::QrDqn,
        _ if explores => Family::Dqn,
        _ if is_soft && has(keys::TOP_QUANTILES_TO_DROP_PER_NET.name) => Family::Tqc,
        _ if is_soft && has(keys::POLICY_DELAY.name) && !has_tensor("critic_target.") => {
            Family::CrossQ
        }
        _ if is_soft => Family::Sac,
        _ if has(keys::POLICY_DELAY.name) => Family::Td3,
        _ if !reading.refused.is_empty() => Family::ActorCritic,
        _ => {
            return Err(Error::foreign(
                "`data` has the keys of no algorithm of SB3 or sb3-contrib",
            ));
        }
    };
    Ok(match family {
        Family::ActorCritic
            if has_most(&[
                keys::CG_MAX_STEPS.name,
                keys::CG_DAMPING.name,
                keys::LINE_SEARCH_MAX_ITER.name,
                keys::N_CRITIC_UPDATES.name,
            ]) =>
        {
            Algorithm::Trpo
        }
        Family::ActorCritic
            if has_most(&[
                keys::schedule::CLIP_RANGE,
                keys::schedule::CLIP_RANGE_VF,
                keys::N_EPOCHS.name,
                keys::BATCH_SIZE.name,
                keys::TARGET_KL.name,
            ]) =>
        {
            Algorithm::Ppo
        }
        Family::ActorCritic => Algorithm::A2c,
        Family::Maskable => Algorithm::MaskablePpo,
        Family::Recurrent => Algorithm::RecurrentPpo,
        Family::Dqn => Algorithm::Dqn,
        Family::QrDqn => Algorithm::QrDqn,
        Family::Sac => Algorithm::Sac,
        Family::Tqc => Algorithm::Tqc,
        Family::CrossQ => Algorithm::CrossQ,
        Family::Td3
            if number(keys::POLICY_DELAY.name) == Some(1.0)
                && number(keys::TARGET_NOISE_CLIP.name) == Some(0.0) =>
        {
            Algorithm::Ddpg
        }
        Family::Td3 => Algorithm::Td3,
        Family::Ars | Family::ArsLinear => Algorithm::Ars,
    })
}

pub(super) fn as_schedule(value: &Value) -> Option<Schedule> {
    if let Value::Schedule(schedule) = value {
        Some(Schedule::clone(schedule))
    } else {
        value.as_f64().map(Schedule::constant)
    }
}

/// Takes out what SB3 rebuilds on load, and returns the saved exploration schedule.
fn derived_schedules(
    data: &mut Map<Value>,
    algorithm: Algorithm,
    reading: &mut Reading,
) -> Option<Schedule> {
    let saved = data.remove("lr_schedule").as_ref().and_then(as_schedule);
    if let Some((saved, rate)) = saved.zip(
        data.get(keys::schedule::LEARNING_RATE)
            .and_then(as_schedule),
    ) && !rate.agrees_with_sb3_form(&saved)
        && !reading.is_edited(keys::schedule::LEARNING_RATE)
    {
        let message = format!(
            "is {}, but learning_rate is {}, which SB3 uses after a load",
            shortened(&saved.to_string(), 200),
            shortened(&rate.to_string(), 200)
        );
        let finding = Finding::new(
            Rule::ScheduleMismatch,
            Outcome::Loss,
            "lr_schedule",
            message,
        );
        reading.report(
            Some(saved.to_string())
                .filter(|text| text.len() < 500)
                .map_or(finding.clone(), |text| {
                    finding.with(Remedy::set("learning_rate", text))
                }),
        );
    }
    if algorithm == Algorithm::Ars
        && let Some(schedule) = data.remove("delta_std_schedule")
    {
        data.insert("delta_std", schedule);
    }
    data.remove(keys::schedule::EXPLORATION)
        .as_ref()
        .and_then(as_schedule)
}
