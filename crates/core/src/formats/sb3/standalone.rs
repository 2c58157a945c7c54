//! The pickles that SB3 saves beside a checkpoint: `VecNormalize` statistics and replay buffers.

use std::io::Write;

use super::decode::{Origin, decode};
use super::encode;
use super::encode_schedule::Forms;
use super::{BUFFER, STATISTICS};
use crate::error::{Error, Result, Within};
use crate::lint::{Finding, Reading, Rule};
use crate::model::{
    ClassKind, ClassName, Map, Moments, RecordKind, Release, ReplayBuffer, Space, Statistics,
    Tensor, Value, check_value,
};
use crate::pickle::names;
use crate::pickle::names::Place;
use crate::pickle::torch;
use crate::pickle::{Broken, Graph};

pub enum Standalone {
    Statistics(Box<Statistics>),
    Buffer(ReplayBuffer),
}

/// The key under which findings and edits name the object.
pub(crate) fn key_of(kind: RecordKind) -> &'static str {
    if kind == RecordKind::VecNormalize {
        STATISTICS
    } else {
        BUFFER
    }
}

/// The object as a plain value, or `None` if it was refused as a whole.
pub(crate) fn read_object(
    parsed: Result<Graph, Broken>,
    kind: RecordKind,
    reading: &mut Reading,
) -> Result<Option<Value>> {
    let parsed = parsed.map(|graph| (graph, torch::Storages::default()));
    let origin = Origin {
        is_standalone: true,
        ..Origin::default()
    };
    decode(key_of(kind), parsed, Place::Data, origin, reading)
}

/// `None` if a part that it cannot do without was refused.
pub(crate) fn assemble_object(
    kind: RecordKind,
    object: Value,
    reading: &mut Reading,
) -> Result<Option<Standalone>> {
    let Value::Object(class, fields) = object else {
        return Err(Error::foreign(
            "this is a pickle, but neither VecNormalize statistics nor a replay buffer of SB3's",
        ));
    };
    if kind == RecordKind::ReplayBuffer {
        return buffer(class, *fields, reading).map(|buffer| Some(Standalone::Buffer(buffer)));
    }
    note_types(&fields, reading);
    let subclass = if class.kind().is_none() {
        Some(class)
    } else {
        None
    };
    match statistics(subclass, *fields) {
        Err(_) if !reading.refused.is_empty() => Ok(None),
        other => other.map(|statistics| Some(Standalone::Statistics(Box::new(statistics)))),
    }
}

/// The fields of [`Statistics`] have one type each.
fn note_types(fields: &Map<Value>, reading: &mut Reading) {
    let mut note = |key: &str, message| {
        reading.report(Finding::changed(
            Rule::TypeChanged,
            &format!("{STATISTICS}.{key}"),
            message,
        ))
    };
    for (key, value) in fields.iter() {
        match (key, value) {
            ("clip_obs", Value::Array(bounds)) if bounds.len() > 1 => {}
            ("clip_obs" | "clip_reward", Value::None) => note(key, "is None, and becomes infinity"),
            ("clip_obs" | "clip_reward" | "gamma" | "epsilon", value)
                if !matches!(value, Value::Float(_)) =>
            {
                note(key, "becomes a float")
            }
            ("norm_obs" | "norm_reward" | "training", value)
                if !matches!(value, Value::Bool(_)) =>
            {
                note(key, "becomes a bool")
            }
            ("ret_rms", moments) if matches!(moments.get("mean"), Some(Value::Float(_))) => {
                note(
                    key,
                    "has the same mean and var, now as numpy arrays; SB3 computes the same with \
                     them",
                );
            }
            _ => {}
        }
    }
}

fn wrong(field: &str) -> Error {
    Error::damaged(format!("VecNormalize's `{field}` is missing or wrong"))
}

fn statistics(class: Option<ClassName>, mut fields: Map<Value>) -> Result<Statistics> {
    let mut space = |key| {
        if let Some(Value::Space(space)) = fields.remove(key) {
            Ok(*space)
        } else {
            Err(wrong(key))
        }
    };
    let observation_space = space("observation_space")?;
    let action_space = space("action_space")?;
    let mut clip_obs_by_element = None;
    if let Some(Value::Array(bounds)) = fields
        .get("clip_obs")
        .filter(|bounds| bounds.as_scalar().is_none())
        .cloned()
    {
        fields.insert(
            "clip_obs",
            bounds.to_f64()?.into_iter().fold(0.0, f64::max).into(),
        );
        clip_obs_by_element = Some(bounds);
    }
    // SB3 never looks at the bound on what it does not normalise.
    for (bound, flag) in [("clip_obs", "norm_obs"), ("clip_reward", "norm_reward")] {
        if fields.get(bound).is_some_and(Value::is_none)
            && fields.get(flag).and_then(Value::as_bool) == Some(false)
        {
            fields.insert(bound, f64::INFINITY.into());
        }
    }
    let mut number = |key| {
        fields
            .remove(key)
            .and_then(|value| value.as_scalar())
            .ok_or_else(|| wrong(key))
    };
    let [norm_obs, norm_reward, training] = [
        number("norm_obs")?,
        number("norm_reward")?,
        number("training")?,
    ]
    .map(|flag| flag != 0.0);
    let [clip_obs, clip_reward, gamma, epsilon] = [
        number("clip_obs")?,
        number("clip_reward")?,
        number("gamma")?,
        number("epsilon")?,
    ];
    let chosen = fields
        .remove("norm_obs_keys")
        .filter(|keys| keys.as_items().is_some());
    let is_chosen = |key: &Value| {
        chosen
            .as_ref()
            .and_then(Value::as_items)
            .is_none_or(|keys| keys.contains(key))
    };
    let observations = match fields.remove("obs_rms") {
        None | Some(Value::None) => Some(Vec::new()),
        Some(Value::Dict(entries)) => entries
            .iter()
            .filter(|(key, _)| is_chosen(key))
            .map(|(key, value)| moments(Some(key.as_str()?), value))
            .collect(),
        Some(single) => moments(None, &single).map(|moments| vec![moments]),
    };
    let returns = fields
        .remove("ret_rms")
        .and_then(|value| moments(None, &value))
        .ok_or_else(|| wrong("ret_rms"))?;
    // Both follow from the space.
    fields.remove("obs_spaces");
    fields.remove("obs_keys");
    let observations = observations.ok_or_else(|| wrong("obs_rms"))?;
    let statistics = Statistics {
        observation_space,
        action_space,
        observations,
        returns,
        norm_obs,
        norm_reward,
        training,
        clip_obs,
        clip_obs_by_element,
        clip_reward,
        gamma,
        epsilon,
        attributes: fields,
        class,
    };
    statistics
        .check()
        .map_err(|error| error.with_kind(crate::error::ErrorKind::Damaged))?;
    Ok(statistics)
}

fn moments(key: Option<&str>, value: &Value) -> Option<Moments> {
    let numbers = |field| match value.get(field)? {
        Value::Array(array) => Some((array.shape().to_vec(), array.to_f64().ok()?)),
        number => Some((Vec::new(), vec![number.as_f64()?])),
    };
    let (shape, mean) = numbers("mean")?;
    let (_, var) = numbers("var")?;
    Some(Moments {
        key: key.map(str::to_owned),
        shape,
        mean,
        var,
        count: *numbers("count")?.1.first()?,
    })
}

/// Adds what SB3 2 reads and older buffers lack.
fn buffer(class: ClassName, mut fields: Map<Value>, reading: &mut Reading) -> Result<ReplayBuffer> {
    if class.is_users() {
        return Ok(ReplayBuffer {
            class,
            attributes: fields,
        });
    }
    if class.name() == "HerReplayBuffer" && !fields.contains("ep_start") {
        return Err(Error::unsupported(
            "this HER buffer is from before SB3 1.8, whose layout no later release reads; \
             collect it again",
        ));
    }
    if let (false, Some(Value::Array(dones))) = (fields.contains("timeouts"), fields.get("dones")) {
        let zeros = Tensor::from_bytes(
            dones.dtype(),
            dones.shape(),
            vec![0; dones.byte_len() as usize],
        )?;
        fields.extend([
            ("handle_timeout_termination", false.into()),
            ("timeouts", Value::Array(zeros)),
        ]);
        reading.report(Finding::fixed(
            Rule::Outdated,
            BUFFER,
            "lacks `timeouts`, which are added as in SB3's load_replay_buffer",
        ));
    }
    Ok(ReplayBuffer {
        class,
        attributes: fields,
    })
}

pub(crate) fn write_buffer(out: &mut dyn Write, buffer: &ReplayBuffer) -> Result<()> {
    let ReplayBuffer { class, attributes } = buffer;
    let is_subclass =
        !class.is_forbidden() && names::lookup(class.module(), class.name()).is_none();
    if !is_subclass && class.kind() != Some(ClassKind::Record(RecordKind::ReplayBuffer)) {
        return Err(Error::invalid(format!("{class} is no replay buffer")));
    }
    for (name, value) in attributes {
        check_value(value).within(name)?;
    }
    encode::pickle(
        out,
        &Value::Object(class.clone(), Box::new(attributes.clone())),
        &Forms::new(Release::OLDEST),
    )
}

pub(crate) fn write_statistics(out: &mut dyn Write, statistics: &Statistics) -> Result<()> {
    statistics.check()?;
    if let Some(class) = statistics
        .class
        .as_ref()
        .filter(|class| names::lookup(class.module(), class.name()).is_some())
    {
        return Err(Error::invalid(format!(
            "{class} is no subclass of VecNormalize"
        )));
    }
    let mut fields = statistics.attributes.clone();
    for (_, value) in &fields {
        check_value(value)?;
    }
    fields.extend([
        (
            "observation_space",
            statistics.observation_space.clone().into(),
        ),
        ("action_space", statistics.action_space.clone().into()),
    ]);
    fields.extend(
        [
            ("norm_obs", statistics.norm_obs),
            ("norm_reward", statistics.norm_reward),
            ("training", statistics.training),
        ]
        .map(|(key, flag)| (key, flag.into())),
    );
    let numbers = [
        ("clip_obs", statistics.clip_obs),
        ("clip_reward", statistics.clip_reward),
        ("gamma", statistics.gamma),
        ("epsilon", statistics.epsilon),
    ];
    fields.extend(numbers.map(|(key, number)| (key, number.into())));
    if let Some(bounds) = &statistics.clip_obs_by_element {
        fields.insert("clip_obs", Value::Array(bounds.clone()));
    }
    fields.insert("ret_rms", moments_object(&statistics.returns)?);
    if let Space::Dict(spaces) = &statistics.observation_space {
        let keys: Vec<Value> = statistics
            .observations
            .iter()
            .map(|moments| moments.key.as_deref().unwrap_or_default().into())
            .collect();
        let by_key = keys
            .iter()
            .cloned()
            .zip(
                statistics
                    .observations
                    .iter()
                    .map(moments_object)
                    .collect::<Result<Vec<_>>>()?,
            )
            .collect();
        let spaces = Value::dict(
            spaces
                .iter()
                .map(|(key, space)| (key, space.clone().into())),
        );
        fields.extend([
            ("obs_rms", Value::Dict(by_key)),
            ("norm_obs_keys", Value::List(keys)),
            ("obs_spaces", spaces),
        ]);
    } else {
        if let Some(moments) = statistics.observations.first() {
            fields.insert("obs_rms", moments_object(moments)?);
        }
        fields.insert("norm_obs_keys", Value::None);
    }
    let whole = match &statistics.class {
        Some(class) => Value::Object(class.clone(), Box::new(fields)),
        None => sb3_object("vec_env.vec_normalize", "VecNormalize", fields),
    };
    encode::pickle(out, &whole, &Forms::new(Release::OLDEST))
}

fn sb3_object(module: &str, name: &str, fields: Map<Value>) -> Value {
    Value::Object(
        ClassName::literal(&format!("stable_baselines3.common.{module}"), name),
        Box::new(fields),
    )
}

fn moments_object(moments: &Moments) -> Result<Value> {
    let array = |values| Tensor::from_f64(&moments.shape, values).map(Value::Array);
    let fields = Map::from_iter([
        ("mean", array(&moments.mean)?),
        ("var", array(&moments.var)?),
        ("count", moments.count.into()),
    ]);
    Ok(sb3_object("running_mean_std", "RunningMeanStd", fields))
}
