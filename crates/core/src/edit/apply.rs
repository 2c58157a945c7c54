//! Sets and drops keys.

use super::{Edit, Edits, complete, remedy, typed_value};
use crate::error::{Error, Result, Within};
use crate::lint::{Finding, Reading};
use crate::model::{Checkpoint, ENTROPY, Map, SCHEDULE_KEYS, Space, Value, keys};
use crate::text::is_within;

/// What an edit may add to a file of any algorithm. It may also add each setting in the table of
/// the file's own.
const ADDABLE: [&str; 16] = [
    "policy_class",
    "policy_kwargs",
    "observation_space",
    "action_space",
    keys::schedule::LEARNING_RATE,
    keys::NORMALIZE_ADVANTAGE.name,
    keys::TARGET_KL.name,
    keys::TENSORBOARD_LOG.name,
    keys::SEED.name,
    keys::N_STEPS.name,
    keys::STATS_WINDOW_SIZE.name,
    keys::ROLLOUT_BUFFER_CLASS.name,
    keys::ROLLOUT_BUFFER_KWARGS.name,
    keys::REPLAY_BUFFER_CLASS.name,
    keys::REPLAY_BUFFER_KWARGS.name,
    keys::ACTION_NOISE.name,
];
const STATISTICS: &str = "statistics";

enum Effect {
    Changed,
    Same,
    /// The file has no such key.
    Absent,
}

impl From<bool> for Effect {
    fn from(is_changed: bool) -> Self {
        if is_changed {
            Self::Changed
        } else {
            Self::Same
        }
    }
}

/// Edits `data`, makes it the checkpoint's, upgrades the result, and records what changed.
pub(crate) fn apply(
    checkpoint: &mut Checkpoint,
    data: Map<Value>,
    edits: &Edits,
    reading: &mut Reading,
    upgrade: fn(&mut Checkpoint) -> Vec<Finding>,
) -> Result<()> {
    let mut data = Value::from(data);
    let mut resets = Vec::new();
    for edit in &edits.list {
        let member = edit.key.strip_suffix(".pth").unwrap_or(&edit.key);
        let is_optimizer = checkpoint.algorithm.optimizers().contains(&member) || member == ENTROPY;
        let effect = match &edit.value {
            None if is_optimizer => {
                resets.push((edit, member));
                continue;
            }
            None if checkpoint.modules.remove(member).is_some()
                || checkpoint.optimizers.remove(member).is_some() =>
            {
                Effect::Changed
            }
            None if checkpoint.variables.remove(member).is_some() => Effect::Changed,
            None if edit.key == STATISTICS && checkpoint.statistics.take().is_some() => {
                Effect::Changed
            }
            // The statistics' own file has had these.
            _ if is_within(&edit.key, STATISTICS) && edits.has_statistics_file => Effect::Changed,
            _ => {
                let may_add = ADDABLE.contains(&edit.key.as_str())
                    || checkpoint.algorithm.has_setting(&edit.key);
                edit_value(&mut data, &edit.key, edit, may_add, reading).within(edit)?
            }
        };
        record(&mut checkpoint.history, edit, effect, edits, reading)?;
    }
    checkpoint.refused.clone_from(&reading.refused);
    checkpoint.set_data(data.into_map().unwrap_or_default())?;
    for finding in upgrade(checkpoint) {
        reading.report(finding);
    }
    for finding in complete::follow_edits(checkpoint, &edits.list) {
        reading.report(finding);
    }
    for (edit, key) in resets {
        let before = checkpoint.optimizers.get(key).cloned();
        if key == ENTROPY && !checkpoint.learns_entropy() {
            checkpoint.optimizers.remove(key);
        } else {
            checkpoint.reset_optimizer(
                key,
                reading.is_edited("policy_kwargs.optimizer_class") && key != ENTROPY,
            )?;
        }
        checkpoint.name_parameters();
        let effect = (before.as_ref() != checkpoint.optimizers.get(key)).into();
        record(&mut checkpoint.history, edit, effect, edits, reading)?;
    }
    checkpoint.name_parameters();
    Ok(())
}

/// Edits the fields of statistics or a replay buffer, which go by `root` and a dot. Other edits
/// apply if the pickle is `the_input`.
pub(crate) fn apply_to_object(
    root: &str,
    object: Value,
    the_input: bool,
    edits: &Edits,
    reading: &mut Reading,
) -> Result<Value> {
    let Value::Object(class, fields) = object else {
        return Ok(object);
    };
    let mut fields = Value::from(*fields);
    for edit in &edits.list {
        let inner = edit
            .key
            .strip_prefix(root)
            .and_then(|rest| rest.strip_prefix('.'));
        if let Some(path) = inner.or((the_input && !edits.skips_absent_keys).then_some(&edit.key)) {
            let effect = edit_value(&mut fields, path, edit, false, reading).within(edit)?;
            record(&mut Vec::new(), edit, effect, edits, reading)?;
        } else if the_input {
            reading.absent.push(edit.key.clone());
        }
    }
    Ok(Value::Object(
        class,
        Box::new(fields.into_map().unwrap_or_default()),
    ))
}

/// `space`, which goes by `key`, after those of `edits` that concern it.
pub(super) fn edited_space(
    space: Space,
    key: &str,
    edits: &[Edit],
    reading: &Reading,
) -> Result<Space> {
    let mut root = Value::dict([(key, space.into())]);
    for edit in edits.iter().filter(|edit| is_within(&edit.key, key)) {
        if let Effect::Absent =
            edit_within(&mut root, &edit.key, edit, false, reading).within(edit)?
        {
            return Err(Error::invalid("the space has no such bound").within(edit));
        }
    }
    match root.get(key) {
        Some(Value::Space(space)) => Ok(Space::clone(space)),
        _ => Err(Error::invalid(format!(
            "{key} must be a space, such as Box(-1, 1, (3,))"
        ))),
    }
}

fn record(
    history: &mut Vec<String>,
    edit: &Edit,
    effect: Effect,
    edits: &Edits,
    reading: &mut Reading,
) -> Result<()> {
    match effect {
        Effect::Changed => history.push(edit.history_entry()),
        Effect::Absent if history.contains(&edit.history_entry()) => {}
        Effect::Absent if edits.skips_absent_keys => reading.absent.push(edit.key.clone()),
        Effect::Absent => {
            return Err(Error::invalid(format!(
                "{edit}: the file has no such key; inspect it to list its keys"
            )));
        }
        Effect::Same => {}
    }
    Ok(())
}

fn edit_value(
    root: &mut Value,
    path: &str,
    edit: &Edit,
    may_add: bool,
    reading: &Reading,
) -> Result<Effect> {
    if path == keys::schedule::EXPLORATION && edit.value.is_some() {
        return Err(Error::invalid(
            "SB3 rebuilds it on load; set exploration_initial_eps, exploration_final_eps or \
             exploration_fraction",
        ));
    }
    if matches!(path, "lr_schedule" | "delta_std_schedule") && edit.value.is_some() {
        return Err(Error::invalid(format!(
            "SB3 derives it; set {}",
            if path == "lr_schedule" {
                keys::schedule::LEARNING_RATE
            } else {
                "delta_std"
            }
        )));
    }
    if let Some(placeholder) = edit.value.as_deref().and_then(remedy::placeholder_in) {
        return Err(Error::invalid(format!(
            "{placeholder} only shows the form; put your own value in its place"
        )));
    }
    let was_refused = reading
        .settled
        .iter()
        .any(|key| is_within(key, &edit.key) || key.strip_suffix("_schedule") == Some(&edit.key));
    let is_derived = matches!(path, "lr_schedule" | keys::schedule::EXPLORATION);
    Ok(
        match edit_within(root, path, edit, may_add || was_refused, reading)? {
            _ if was_refused => Effect::Changed,
            Effect::Absent if is_derived => Effect::Same,
            effect => effect,
        },
    )
}

fn edit_within(
    parent: &mut Value,
    path: &str,
    edit: &Edit,
    may_add: bool,
    reading: &Reading,
) -> Result<Effect> {
    match parent {
        Value::Dict(entries) => {
            let position = entries
                .iter()
                .rposition(|(key, _)| key.as_str() == Some(path));
            let position = position.or_else(|| {
                entries
                    .iter()
                    .rposition(|(key, _)| key.as_str().is_some_and(|key| is_within(path, key)))
            });
            let Some(position) = position else {
                // SB3 saves a dict of arguments only if it was given one.
                if let Some((name, _)) = path.split_once('.').filter(|(name, _)| {
                    may_add && name.ends_with("_kwargs") && edit.value.is_some()
                }) {
                    entries.push((name.into(), Value::None));
                    return edit_within(parent, path, edit, may_add, reading);
                }
                let text = match &edit.value {
                    Some(text) if may_add && !path.contains('.') => text,
                    _ => return Ok(Effect::Absent),
                };
                entries.push((
                    path.into(),
                    typed_value::parse(&edit.key, text, None, reading.budget)?,
                ));
                return Ok(Effect::Changed);
            };
            let (key, value) = &mut entries[position];
            match (
                path.get(key.as_str().map_or(0, str::len) + 1..),
                &edit.value,
            ) {
                (Some(rest), _) => {
                    if value.is_none() && edit.value.is_some() {
                        *value = Value::Dict(Vec::new());
                    }
                    edit_within(value, rest, edit, true, reading)
                }
                (None, Some(text)) => {
                    let new = typed_value::parse(&edit.key, text, Some(value), reading.budget)?;
                    let is_same = new.to_string() == value.to_string() && new == *value
                        || is_same_constant(&edit.key, value, &new);
                    *value = new;
                    Ok((!is_same).into())
                }
                (None, None) => {
                    entries.remove(position);
                    Ok(Effect::Changed)
                }
            }
        }
        Value::Object(_, fields) => {
            let mut dict = Value::from(std::mem::take(&mut **fields));
            let effect = edit_within(&mut dict, path, edit, false, reading);
            **fields = dict.into_map().unwrap_or_default();
            effect
        }
        Value::Space(space) => {
            let Some(text) = &edit.value else {
                return Ok(Effect::Absent);
            };
            let Some(new) = typed_value::with_bound(space, path, text, reading.budget)? else {
                return Ok(Effect::Absent);
            };
            Ok((std::mem::replace(&mut **space, new) != **space).into())
        }
        _ => Ok(Effect::Absent),
    }
}

fn is_same_constant(key: &str, old: &Value, new: &Value) -> bool {
    SCHEDULE_KEYS.contains(&key)
        && matches!(new, Value::Schedule(new)
            if old.as_f64().is_some() && new.as_constant() == old.as_f64())
}
