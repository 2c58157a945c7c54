//! The values that an edit can set: Python's literals, class names, spaces and formulas.

use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::model::{ClassName, Map, SCHEDULE_KEYS, Space, SpaceKind, Value};
use crate::schedule::Schedule;
use crate::text::literal;

/// What `text` means for `key`, whose value was `old`.
pub(super) fn parse(key: &str, text: &str, old: Option<&Value>, budget: &Budget) -> Result<Value> {
    let formula = text.trim().strip_prefix("lambda p:");
    let is_schedule = SCHEDULE_KEYS.contains(&key) || matches!(old, Some(Value::Schedule(_)));
    if formula.is_some() || is_schedule && !matches!(text.trim(), "None" | "null") {
        return Ok(formula.unwrap_or(text).parse::<Schedule>()?.into());
    }
    let is_class =
        key.ends_with("_class") || key.ends_with("_fn") || matches!(old, Some(Value::Class(_)));
    let value = match (literal::parse(text, budget), old) {
        (Ok(value), _) => value,
        (Err(_), _) if is_class && !text.contains('(') => text.trim().parse::<ClassName>()?.into(),
        // A bare word, or a path.
        (Err(_), None | Some(Value::None | Value::Str(_)))
            if !text.contains(['(', '[', '{', '"', '\'']) =>
        {
            text.into()
        }
        (Err(_), _) if text.starts_with("auto") && matches!(key, "ent_coef" | "target_entropy") => {
            text.into()
        }
        (Err(error), _) => return Err(error),
    };
    match (old, &value) {
        // `1e6` is how people write a count, and SB3 needs an int.
        (Some(Value::Int(_)), Value::Float(number))
            if number.fract() == 0.0 && number.abs() < 1e18 =>
        {
            Ok(Value::Int(*number as i128))
        }
        (
            Some(old @ (Value::Int(_) | Value::Float(_) | Value::Bool(_))),
            Value::List(_) | Value::Dict(_) | Value::Class(_) | Value::Space(_),
        ) => Err(Error::invalid(format!(
            "the value is {old} now, and cannot become {value}"
        ))),
        _ => Ok(value),
    }
}

/// The space with `low` or `high` replaced, or an entry of a `Dict`, or one of its bounds.
pub(super) fn with_bound(
    space: &Space,
    path: &str,
    text: &str,
    budget: &Budget,
) -> Result<Option<Space>> {
    match (space, path.rsplit_once('.')) {
        (Space::Box { low, high }, None) if matches!(path, "low" | "high") => {
            let mut fields = Map::from_iter([
                ("low", Value::Array(low.clone())),
                ("high", Value::Array(high.clone())),
            ]);
            fields.extend([
                ("shape", Value::sizes(low.shape())),
                ("dtype", Value::DType(low.dtype())),
                (path, literal::parse(text, budget)?),
            ]);
            Space::from_fields(SpaceKind::Box, &fields, budget).map(Some)
        }
        (Space::Dict(entries), _) if entries.contains(path) => {
            let Value::Space(part) = literal::parse(text, budget)? else {
                return Err(Error::invalid(
                    "this must be a space, such as Box(-1, 1, (3,))",
                ));
            };
            let mut entries = entries.clone();
            entries.insert(path, *part);
            Ok(Some(Space::Dict(entries)))
        }
        (Space::Dict(entries), Some((key, side))) => {
            let Some(new) = entries
                .get(key)
                .map(|inner| with_bound(inner, side, text, budget))
                .transpose()?
                .flatten()
            else {
                return Ok(None);
            };
            let mut entries = entries.clone();
            entries.insert(key, new);
            Ok(Some(Space::Dict(entries)))
        }
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(key: &str, text: &str, old: Option<Value>) -> Result<Value> {
        parse(key, text, old.as_ref(), &Budget::small())
    }

    #[test]
    fn the_key_and_the_old_value_decide_the_type() {
        assert_eq!(
            typed("buffer_size", "1e6", Some(Value::Int(5))).unwrap(),
            Value::Int(1_000_000)
        );
        assert_eq!(
            typed("ent_coef", "auto_0.1", Some(Value::Float(0.1))).unwrap(),
            "auto_0.1".into()
        );
        assert!(matches!(
            typed("learning_rate", "3e-4", None),
            Ok(Value::Schedule(_))
        ));
        assert!(matches!(
            typed("activation_fn", "torch.nn.ReLU", None),
            Ok(Value::Class(_))
        ));
    }

    #[test]
    fn a_number_cannot_become_a_container() {
        assert!(typed("gamma", "[0.9]", Some(Value::Float(0.99))).is_err());
    }
}
