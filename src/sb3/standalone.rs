//! The pickles that SB3 saves beside a checkpoint: `VecNormalize` statistics and replay buffers.

use std::io::Write;

use super::decode::{Origin, decode};
use super::encode;
use crate::blob::Blob;
use crate::limits::Budget;
use crate::names::{self, Known, Place, RecordKind};
use crate::reading::Reading;
use crate::{ClassName, Error, Map, Moments, Release, Result, Space, Statistics, Tensor, Value, archive, edit, pickle, torch};

/// The keys under which findings and edits name the two.
pub(super) const STATISTICS: &str = "statistics";
pub(super) const BUFFER: &str = "buffer";

pub(crate) enum Standalone {
    Statistics(Box<Statistics>),
    Buffer(Value),
}

/// Which of the two a pickle holds, if either. Opcodes in front of the object do not hide it.
pub(crate) fn standalone_kind(blob: &Blob) -> Result<Option<RecordKind>> {
    let head = blob.head(512)?;
    let by_result = || {
        let graph = archive::is_pickle(&head).then(|| pickle::parse_next(&mut pickle::Cursor::new(blob), &Budget::small()).ok())??;
        graph.name(graph.call(graph.root)?.callee).and_then(|(module, name)| kind_of_class(module, name))
    };
    Ok(first_name(&head).and_then(|(module, name)| kind_of_class(&module, &name)).or_else(by_result))
}

/// This tells even a pickle that is cut off.
fn first_name(head: &[u8]) -> Option<(String, String)> {
    let line = |bytes: &[u8]| String::from_utf8(bytes.split(|&byte| byte == b'\n').next()?.to_vec()).ok();
    let short = |bytes: &[u8]| String::from_utf8(bytes.get(2..2 + usize::from(*bytes.get(1)?))?.to_vec()).ok();
    let body = head.get(2..).filter(|_| archive::is_pickle(head))?;
    let body = if body.first() == Some(&0x95) { body.get(9..)? } else { body };
    match body {
        [b'c', rest @ ..] => line(rest).zip(line(rest.get(line(rest)?.len() + 1..)?)),
        [0x8c, ..] => short(body).zip(short(body.get(short(body)?.len() + 3..)?)),
        _ => None,
    }
}

fn kind_of_class(module: &str, name: &str) -> Option<RecordKind> {
    match names::lookup(module, name) {
        Some(Known::Record(kind @ (RecordKind::VecNormalize | RecordKind::ReplayBuffer))) => Some(kind),
        // A subclass is read too, so that it is refused by name and not passed over.
        None if name.contains("VecNormalize") => Some(RecordKind::VecNormalize),
        None if name.contains("ReplayBuffer") => Some(RecordKind::ReplayBuffer),
        _ => None,
    }
}

/// `None` if the object as a whole was refused. Edits apply if the pickle is `the_input`, and else only those of its key.
pub(crate) fn read_standalone(blob: &Blob, the_input: bool, reading: &mut Reading) -> Result<Option<Standalone>> {
    let head = blob.head(512)?;
    let kind = standalone_kind(blob)?;
    let key = match kind {
        Some(RecordKind::VecNormalize) => STATISTICS,
        Some(_) => BUFFER,
        None if archive::is_pickle(&head) => "pickle",
        None => return Err(archive::what_else(&head)),
    };
    let parsed = pickle::parse(blob, reading.budget).map(|graph| (graph, torch::Storages::default()));
    let value = decode(key, parsed, Place::Data, Origin::default(), reading);
    if kind.is_none() {
        reading.findings.retain(|finding| finding.rule == crate::Rule::DangerousName);
        return Err(archive::what_else(&head));
    }
    let Some(value) = value? else { return Ok(None) };
    match edit::apply_to_object(key, value, the_input, reading)? {
        Value::Object(class, fields) if class.known() == Some(Known::Record(RecordKind::VecNormalize)) => match statistics(*fields) {
            Err(_) if !reading.refused.is_empty() => Ok(None),
            other => other.map(|statistics| Some(Standalone::Statistics(Box::new(statistics)))),
        },
        Value::Object(class, fields) if class.known() == Some(Known::Record(RecordKind::ReplayBuffer)) => {
            buffer(class, *fields).map(|buffer| Some(Standalone::Buffer(buffer)))
        }
        _ => Err(archive::what_else(&head)),
    }
}

fn wrong(field: &str) -> Error {
    Error::damaged(format!("VecNormalize's `{field}` is missing or wrong"))
}

fn statistics(mut fields: Map<Value>) -> Result<Statistics> {
    let mut space = |key| if let Some(Value::Space(space)) = fields.remove(key) { Ok(*space) } else { Err(wrong(key)) };
    let (observation_space, action_space) = (space("observation_space")?, space("action_space")?);
    let mut number = |key| fields.remove(key).and_then(|value| value.as_f64()).ok_or_else(|| wrong(key));
    let [norm_obs, norm_reward, training] = [number("norm_obs")?, number("norm_reward")?, number("training")?].map(|flag| flag != 0.0);
    let [clip_obs, clip_reward, gamma, epsilon] = [number("clip_obs")?, number("clip_reward")?, number("gamma")?, number("epsilon")?];
    let chosen = fields.remove("norm_obs_keys").filter(|keys| keys.as_items().is_some());
    let is_chosen = |key: &Value| chosen.as_ref().and_then(Value::as_items).is_none_or(|keys| keys.contains(key));
    let observations = match fields.remove("obs_rms") {
        None | Some(Value::None) => Some(Vec::new()),
        Some(Value::Dict(entries)) => {
            entries.iter().filter(|(key, _)| is_chosen(key)).map(|(key, value)| moments(Some(key.as_str()?), value)).collect()
        }
        Some(single) => moments(None, &single).map(|moments| vec![moments]),
    };
    let returns = fields.remove("ret_rms").and_then(|value| moments(None, &value)).ok_or_else(|| wrong("ret_rms"))?;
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
        clip_reward,
        gamma,
        epsilon,
        attributes: fields,
    };
    statistics.check().map(|()| statistics).map_err(|error| error.with_kind(crate::ErrorKind::Damaged))
}

fn moments(key: Option<&str>, value: &Value) -> Option<Moments> {
    let numbers = |field| match value.get(field)? {
        Value::Array(array) => Some((array.shape().to_vec(), array.to_f64().ok()?)),
        number => Some((Vec::new(), vec![number.as_f64()?])),
    };
    let ((shape, mean), (_, var)) = (numbers("mean")?, numbers("var")?);
    Some(Moments { key: key.map(str::to_owned), shape, mean, var, count: *numbers("count")?.1.first()? })
}

/// Adds what SB3 2 reads and older buffers lack.
fn buffer(class: ClassName, mut fields: Map<Value>) -> Result<Value> {
    if class.name() == "HerReplayBuffer" && !fields.contains("ep_start") {
        return Err(Error::unsupported("this HER buffer is from before SB3 1.8, whose layout no later release reads; collect it again"));
    }
    if let (false, Some(Value::Array(dones))) = (fields.contains("timeouts"), fields.get("dones")) {
        let zeros = Tensor::from_bytes(dones.dtype(), dones.shape(), vec![0; dones.byte_len() as usize])?;
        fields.extend([("handle_timeout_termination", false.into()), ("timeouts", Value::Array(zeros))]);
    }
    Ok(Value::Object(class, Box::new(fields)))
}

pub(crate) fn write_buffer(out: &mut dyn Write, buffer: &Value) -> Result<()> {
    crate::checkpoint::check_value(buffer)?;
    encode::pickle(out, buffer, Release::OLDEST)
}

pub(crate) fn write_statistics(out: &mut dyn Write, statistics: &Statistics) -> Result<()> {
    let object = |module: &str, name, fields| {
        Value::Object(ClassName::literal(&format!("stable_baselines3.common.{module}"), name), Box::new(fields))
    };
    let moments = |moments: &Moments| {
        let array = |values| Tensor::from_f64(&moments.shape, values).map(Value::Array);
        let fields = Map::from_iter([("mean", array(&moments.mean)?), ("var", array(&moments.var)?), ("count", moments.count.into())]);
        Ok::<_, Error>(object("running_mean_std", "RunningMeanStd", fields))
    };
    statistics.check()?;
    let mut fields = statistics.attributes.clone();
    fields.iter().try_for_each(|(_, value)| crate::checkpoint::check_value(value))?;
    fields.extend([
        ("observation_space", statistics.observation_space.clone().into()),
        ("action_space", statistics.action_space.clone().into()),
    ]);
    fields.extend(
        [("norm_obs", statistics.norm_obs), ("norm_reward", statistics.norm_reward), ("training", statistics.training)]
            .map(|(key, flag)| (key, flag.into())),
    );
    let numbers = [
        ("clip_obs", statistics.clip_obs),
        ("clip_reward", statistics.clip_reward),
        ("gamma", statistics.gamma),
        ("epsilon", statistics.epsilon),
    ];
    fields.extend(numbers.map(|(key, number)| (key, number.into())));
    fields.insert("ret_rms", moments(&statistics.returns)?);
    if let Space::Dict(spaces) = &statistics.observation_space {
        let keys: Vec<Value> = statistics.observations.iter().map(|moments| moments.key.as_deref().unwrap_or_default().into()).collect();
        let by_key = keys.iter().cloned().zip(statistics.observations.iter().map(moments).collect::<Result<Vec<_>>>()?).collect();
        let spaces = Value::dict(spaces.iter().map(|(key, space)| (key, space.clone().into())));
        fields.extend([("obs_rms", Value::Dict(by_key)), ("norm_obs_keys", Value::List(keys)), ("obs_spaces", spaces)]);
    } else {
        fields.extend(statistics.observations.first().map(moments).transpose()?.map(|moments| ("obs_rms", moments)));
        fields.insert("norm_obs_keys", Value::None);
    }
    encode::pickle(out, &object("vec_env.vec_normalize", "VecNormalize", fields), Release::OLDEST)
}
