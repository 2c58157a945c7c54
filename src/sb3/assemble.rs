//! Puts the values of an SB3 archive together as a [`Checkpoint`].

use std::collections::HashMap;

use super::{Parts, upgrade};
use crate::error::Within;
use crate::names::{Family, Role};
use crate::reading::Reading;
use crate::text::shortened;
use crate::{Algorithm, Checkpoint, ClassName, Error, Finding, Map, Optimizer, Outcome, ParameterGroup, ParameterState};
use crate::{Result, Rule, Schedule, Space, Statistics, Tensor, Value, edit};

pub(crate) fn assemble(parts: Parts, statistics: Option<Statistics>, reading: &mut Reading) -> Result<Checkpoint> {
    let Parts { mut data, states, saved_by } = parts;
    let unknown = Space::Tuple(Vec::new());
    let mut checkpoint = Checkpoint::blank(Algorithm::Ppo, ClassName::literal("refused", "Policy"), unknown.clone(), unknown);
    checkpoint.saved_by = saved_by;
    for (name, state) in states.into_entries() {
        take_state(&mut checkpoint, &name, state, reading).within(format_args!("{}.pth", shortened(&name, 200)))?;
    }
    checkpoint.algorithm = algorithm(&data, &checkpoint.tensors, reading)?;
    upgrade::data(&mut data, checkpoint.algorithm, reading);
    let saved_exploration = derived_schedules(&mut data, reading);
    // So that an edit of the model's bounds reaches the statistics of the same space.
    if let Some(Value::Space(space)) = data.get("observation_space") {
        checkpoint.observation_space = Space::clone(space);
    }
    checkpoint.statistics = statistics;
    edit::apply(&mut checkpoint, data, reading, upgrade::model)?;
    let rebuilt = checkpoint.schedules.get("exploration_schedule");
    let is_edited = reading.options.edits.iter().any(|edit| edit.key.starts_with("exploration_"));
    if let Some(saved) = saved_exploration.filter(|saved| !is_edited && !rebuilt.is_some_and(|rebuilt| rebuilt.is_close(saved, 1e-9))) {
        let message =
            format!("is {saved}, and is left out: SB3 rebuilds it from exploration_initial_eps, _final_eps and _fraction on load");
        reading.report(Finding::new(Rule::ScheduleMismatch, Outcome::Loss, "exploration_schedule", message));
    }
    Ok(checkpoint)
}

fn take_state(checkpoint: &mut Checkpoint, name: &str, state: Value, reading: &mut Reading) -> Result<()> {
    let member = format!("{name}.pth");
    match name {
        "policy" => checkpoint.tensors = tensors(state)?,
        "pytorch_variables" | "tensors" if state.is_none() => {}
        "pytorch_variables" | "tensors" => checkpoint.variables.extend(tensors(state)?.into_entries()),
        _ if state.get("param_groups").is_some() => drop(checkpoint.optimizers.insert(name, optimizer(&state)?)),
        _ => drop(checkpoint.modules.insert(name, tensors(state)?)),
    }
    if !crate::archive::is_member_name(&member) && !reading.is_edited(&member) {
        reading.report(
            Finding::kept(Rule::ExtraMember, &member, "is saved by a subclass of the algorithm, and only that will load it")
                .with("--drop", name),
        );
    }
    Ok(())
}

/// SB3 saves `None` for a variable that the model does not have.
fn tensors(state: Value) -> Result<Map<Tensor>> {
    let entries =
        state.into_map().ok_or_else(|| Error::damaged("is not a state_dict"))?.into_entries().filter(|(_, value)| !value.is_none());
    let tensor = |(name, value): (String, Value)| match value {
        Value::Tensor(tensor) => Ok((name, tensor)),
        _ => Err(Error::unsupported(format!("`{}` is not a tensor", shortened(&name, 200)))),
    };
    entries.map(tensor).collect()
}

/// Parameter ids may be memory addresses, so only their order counts.
pub(super) fn optimizer(saved: &Value) -> Result<Optimizer> {
    let read = || {
        let Value::Dict(states) = saved.get("state")? else { return None };
        let id = |id: &Value| if let Value::Int(id) = id { Some(*id) } else { None };
        let mut states: HashMap<_, _> =
            states.iter().map(|(key, state)| Some((id(key)?, state.clone().into_map()?))).collect::<Option<_>>()?;
        let mut group = |group: &Value| {
            let mut settings = group.clone().into_map()?;
            let mut parameter = |key: &Value| Some(ParameterState { name: None, state: states.remove(&id(key)?).unwrap_or_default() });
            let parameters = settings.remove("params")?.as_items()?.iter().map(&mut parameter).collect::<Option<_>>()?;
            Some(ParameterGroup { settings, parameters })
        };
        let groups = saved.get("param_groups")?.as_items()?.iter().map(&mut group).collect::<Option<_>>()?;
        states.is_empty().then_some(Optimizer { groups })
    };
    read().ok_or_else(|| Error::damaged("is not the state of a torch optimizer"))
}

/// SB3 does not record the algorithm. The policy's class tells its family, and the keys tell the rest.
fn algorithm(data: &Map<Value>, tensors: &Map<Tensor>, reading: &Reading) -> Result<Algorithm> {
    let has = |key: &str| data.contains(key) || reading.refused.iter().chain(&reading.settled).any(|missing| missing == key);
    let has_tensor = |prefix: &str| tensors.names().any(|name| name.starts_with(prefix));
    let class = |key| data.get(key).and_then(Value::as_class);
    let number = |key| data.get(key).and_then(Value::as_f64);
    let family = match class("policy_class").and_then(ClassName::role) {
        Some(Role::Policy(family, _)) => family,
        _ if has("n_delta") => Family::Ars,
        _ if has("gae_lambda") && has_tensor("lstm_actor.") => Family::Recurrent,
        _ if class("rollout_buffer_class").is_some_and(|class| class.name().starts_with("Maskable")) => Family::Maskable,
        _ if has("gae_lambda") => Family::ActorCritic,
        _ if has("exploration_fraction") && has_tensor("quantile_net.") => Family::QrDqn,
        _ if has("exploration_fraction") => Family::Dqn,
        _ if has("top_quantiles_to_drop_per_net") => Family::Tqc,
        _ if has("target_entropy") && has("policy_delay") => Family::CrossQ,
        _ if has("target_entropy") => Family::Sac,
        _ if has("policy_delay") => Family::Td3,
        _ if !reading.refused.is_empty() => Family::ActorCritic,
        _ => return Err(Error::foreign("`data` has the keys of no algorithm of SB3 or sb3-contrib")),
    };
    Ok(match family {
        Family::ActorCritic if has("cg_max_steps") => Algorithm::Trpo,
        Family::ActorCritic if has("clip_range") || has("n_epochs") => Algorithm::Ppo,
        Family::ActorCritic => Algorithm::A2c,
        Family::Maskable => Algorithm::MaskablePpo,
        Family::Recurrent => Algorithm::RecurrentPpo,
        Family::Dqn => Algorithm::Dqn,
        Family::QrDqn => Algorithm::QrDqn,
        Family::Sac => Algorithm::Sac,
        Family::Tqc => Algorithm::Tqc,
        Family::CrossQ => Algorithm::CrossQ,
        Family::Td3 if number("policy_delay") == Some(1.0) && number("target_noise_clip") == Some(0.0) => Algorithm::Ddpg,
        Family::Td3 => Algorithm::Td3,
        Family::Ars | Family::ArsLinear => Algorithm::Ars,
    })
}

pub(super) fn as_schedule(value: &Value) -> Option<Schedule> {
    if let Value::Schedule(schedule) = value { Some(Schedule::clone(schedule)) } else { value.as_f64().map(Schedule::constant) }
}

/// Takes out what SB3 rebuilds on load, and returns the saved exploration schedule.
fn derived_schedules(data: &mut Map<Value>, reading: &mut Reading) -> Option<Schedule> {
    let saved = data.remove("lr_schedule").as_ref().and_then(as_schedule);
    if let Some((saved, rate)) = saved.zip(data.get("learning_rate").and_then(as_schedule))
        && !rate.agrees_with_view(&saved)
        && !reading.is_edited("learning_rate")
    {
        let message = format!(
            "is {}, but learning_rate is {}, which SB3 uses after a load",
            shortened(&saved.to_string(), 200),
            shortened(&rate.to_string(), 200)
        );
        let finding = Finding::new(Rule::ScheduleMismatch, Outcome::Loss, "lr_schedule", message);
        reading.report(
            Some(saved.to_string())
                .filter(|text| text.len() < 500)
                .map_or(finding.clone(), |text| finding.with("--set", format!("learning_rate={text}"))),
        );
    }
    if let Some(schedule) = data.remove("delta_std_schedule") {
        data.insert("delta_std", schedule);
    }
    data.remove("exploration_schedule").as_ref().and_then(as_schedule)
}
