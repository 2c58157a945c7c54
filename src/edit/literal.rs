//! The values that `--set` takes: Python's literals, class names, spaces and formulas.

use crate::base::limits::{Budget, NESTING};
use crate::base::scanner::Scanner;
use crate::base::{Error, Result};
use crate::model::{ClassName, Map, SCHEDULE_KEYS, Space, Value};
use crate::python::names::{self, Known, SpaceKind};
use crate::schedule::{Number, Schedule};

/// What `text` means for `key`, whose value was `old`.
pub(super) fn parse(key: &str, text: &str, old: Option<&Value>, budget: &Budget) -> Result<Value> {
    let formula = text.trim().strip_prefix("lambda p:");
    let is_schedule = SCHEDULE_KEYS.contains(&key) || matches!(old, Some(Value::Schedule(_)));
    if formula.is_some() || is_schedule && !matches!(text.trim(), "None" | "null") {
        return Ok(formula.unwrap_or(text).parse::<Schedule>()?.into());
    }
    let is_class = key.ends_with("_class") || key.ends_with("_fn") || matches!(old, Some(Value::Class(_)));
    let value = match (whole(text, budget), old) {
        (Ok(value), _) => value,
        (Err(_), _) if is_class => text.trim().parse::<ClassName>()?.into(),
        // A bare word, or a path.
        (Err(_), None | Some(Value::None | Value::Str(_))) if !text.contains(['(', '[', '{', '"', '\'']) => text.into(),
        (Err(_), _) if text.starts_with("auto") && matches!(key, "ent_coef" | "target_entropy") => text.into(),
        (Err(error), _) => return Err(error),
    };
    match (old, &value) {
        // `1e6` is how people write a count, and SB3 needs an int.
        (Some(Value::Int(_)), Value::Float(number)) if number.fract() == 0.0 && number.abs() < 1e18 => Ok(Value::Int(*number as i128)),
        (
            Some(old @ (Value::Int(_) | Value::Float(_) | Value::Bool(_))),
            Value::List(_) | Value::Dict(_) | Value::Class(_) | Value::Space(_),
        ) => Err(Error::invalid(format!("the value is {old} now, and cannot become {value}"))),
        _ => Ok(value),
    }
}

/// The space with `low` or `high` replaced, perhaps under a key of a `Dict`.
pub(super) fn with_bound(space: &Space, path: &str, text: &str, budget: &Budget) -> Result<Option<Space>> {
    match (space, path.rsplit_once('.')) {
        (Space::Box { low, high }, None) if matches!(path, "low" | "high") => {
            let mut fields = Map::from_iter([("low", Value::Array(low.clone())), ("high", Value::Array(high.clone()))]);
            fields.extend([("shape", Value::sizes(low.shape())), ("dtype", Value::DType(low.dtype())), (path, whole(text, budget)?)]);
            Space::from_fields(SpaceKind::Box, &fields, budget).map(Some)
        }
        (Space::Dict(entries), Some((key, side))) => {
            let Some(new) = entries.get(key).map(|inner| with_bound(inner, side, text, budget)).transpose()?.flatten() else {
                return Ok(None);
            };
            let mut entries = entries.clone();
            entries.insert(key, new);
            Ok(Some(Space::Dict(entries)))
        }
        _ => Ok(None),
    }
}

pub(crate) fn whole(text: &str, budget: &Budget) -> Result<Value> {
    let mut scanner = Scanner::new(text);
    let value = literal(&mut scanner, 0, budget)?;
    scanner.finish().map(|()| value)
}

fn literal(scanner: &mut Scanner, depth: usize, budget: &Budget) -> Result<Value> {
    NESTING.check(depth)?;
    let inner = |scanner: &mut Scanner| literal(scanner, depth + 1, budget);
    if scanner.eat("-") {
        return match inner(scanner)? {
            Value::Int(value) => Ok(Value::Int(value.saturating_neg())),
            Value::Float(value) => Ok(Value::Float(-value)),
            _ => Err(scanner.expected("a number")),
        };
    }
    if let Some(number) = scanner.number()? {
        return Ok(if let Number::Int(value) = number { Value::Int(value) } else { number.real().into() });
    }
    if let Some(text) = scanner.quoted() {
        return Ok(text.into());
    }
    if scanner.eat("[") {
        return scanner.separated("]", inner).map(Value::List);
    }
    if scanner.eat("(") {
        return scanner.separated(")", inner).map(Value::Tuple);
    }
    if scanner.eat("{") {
        return scanner
            .separated("}", |scanner| Ok((inner(scanner)?, scanner.expect(":").and_then(|()| inner(scanner))?)))
            .map(Value::Dict);
    }
    let start = *scanner;
    Ok(match scanner.word().ok_or_else(|| scanner.expected("a value"))? {
        "None" | "null" => Value::None,
        "True" | "true" => true.into(),
        "False" | "false" => false.into(),
        "inf" | "np.inf" => f64::INFINITY.into(),
        name if scanner.eat("(") => call(name, scanner, depth, budget)?,
        name => match (crate::model::DType::named(name.trim_start_matches("np.")), name.parse::<ClassName>()) {
            (Some(dtype), _) if depth > 0 => Value::DType(dtype),
            (_, Ok(class)) if depth > 0 || !class.is_users() => class.into(),
            _ => return Err(start.expected("a value, or a string in quotes")),
        },
    })
}

/// `dict(...)`, or the constructor of a space.
fn call(name: &str, scanner: &mut Scanner, depth: usize, budget: &Budget) -> Result<Value> {
    let kind = match names::lookup("gymnasium.spaces", name.rsplit('.').next().unwrap_or(name)) {
        Some(Known::Space(kind)) => Some(kind),
        _ if name == "dict" => None,
        _ => return Err(scanner.error(format_args!("`{name}` is neither `dict` nor a space"))),
    };
    let mut positional = kind.map_or(&[][..], SpaceKind::parameters).iter().copied();
    let fields = scanner.separated(")", |scanner| {
        let mut ahead = *scanner;
        let keyword = ahead.word().filter(|_| ahead.eat("=")).inspect(|_| *scanner = ahead);
        let key = keyword.or_else(|| positional.next()).ok_or_else(|| scanner.expected("a keyword"))?;
        Ok((key, literal(scanner, depth + 1, budget)?))
    })?;
    let fields = Map::from_iter(fields);
    match kind {
        None => Ok(fields.into()),
        Some(SpaceKind::Dict) if !fields.contains("spaces") => {
            Space::from_fields(SpaceKind::Dict, &Map::from_iter([("spaces", fields.into())]), budget).map(Value::from)
        }
        Some(kind) => Space::from_fields(kind, &fields, budget).map(Value::from),
    }
}
