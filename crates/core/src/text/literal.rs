//! Python's literals as people type them, with class names, `dict(...)` and the constructors of
//! spaces.

use crate::error::Result;
use crate::limits::{Budget, NESTING};
use crate::model::{ClassKind, ClassName, Map, Space, SpaceKind, Value};
use crate::text::scanner::{Numeral, Scanner};

pub(crate) fn parse(text: &str, budget: &Budget) -> Result<Value> {
    let mut scanner = Scanner::new(text);
    let value = literal(&mut scanner, 0, budget)?;
    scanner.finish()?;
    Ok(value)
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
        return Ok(match number {
            Numeral::Int(value) => Value::Int(value),
            Numeral::Float(value) => Value::Float(value),
        });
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
            .separated("}", |scanner| {
                Ok((
                    inner(scanner)?,
                    scanner.expect(":").and_then(|()| inner(scanner))?,
                ))
            })
            .map(Value::Dict);
    }
    let start = *scanner;
    Ok(
        match scanner.word().ok_or_else(|| scanner.expected("a value"))? {
            "None" | "null" => Value::None,
            "True" | "true" => true.into(),
            "False" | "false" => false.into(),
            "inf" | "np.inf" => f64::INFINITY.into(),
            name if scanner.eat("(") => call(name, scanner, depth, budget)?,
            name => match (
                crate::model::DType::named(name.trim_start_matches("np.")),
                name.parse::<ClassName>(),
            ) {
                (Some(dtype), _) if depth > 0 => Value::DType(dtype),
                (_, Ok(class)) if depth > 0 || !class.is_users() => class.into(),
                _ => return Err(start.expected("a value, or a string in quotes")),
            },
        },
    )
}

fn keyword<'a>(scanner: &mut Scanner<'a>) -> Option<&'a str> {
    let mut ahead = *scanner;
    let word = ahead.word().filter(|_| ahead.eat("="))?;
    *scanner = ahead;
    Some(word)
}

/// As in `torch.nn.LeakyReLU(0.2)`, which stands for what builds that.
fn activation(
    class: ClassName,
    scanner: &mut Scanner,
    depth: usize,
    budget: &Budget,
) -> Result<Value> {
    let (mut positional, mut keywords) = (Vec::new(), Vec::new());
    scanner.separated(")", |scanner| {
        match (keyword(scanner), literal(scanner, depth + 1, budget)?) {
            (Some(name), value) => keywords.push((name.to_owned(), value)),
            (None, value) => positional.push(value),
        }
        Ok(())
    })?;
    Value::activation(class, positional, keywords)
}

/// `dict(...)`, or the constructor of a space or of an activation.
fn call(name: &str, scanner: &mut Scanner, depth: usize, budget: &Budget) -> Result<Value> {
    if let Some(class) = name.parse().ok().filter(ClassName::is_activation) {
        return activation(class, scanner, depth, budget);
    }
    let kind = match ClassKind::of("gymnasium.spaces", name.rsplit('.').next().unwrap_or(name)) {
        Some(ClassKind::Space(kind)) => Some(kind),
        _ if name == "dict" => None,
        _ => {
            return Err(scanner.error(format_args!(
                "`{name}` is neither `dict`, a space nor an activation of torch"
            )));
        }
    };
    let mut positional = kind.map_or(&[][..], SpaceKind::parameters).iter().copied();
    let fields = scanner.separated(")", |scanner| {
        let key = keyword(scanner)
            .or_else(|| positional.next())
            .ok_or_else(|| scanner.expected("a keyword"))?;
        Ok((key, literal(scanner, depth + 1, budget)?))
    })?;
    let fields = Map::from_iter(fields);
    match kind {
        None => Ok(fields.into()),
        Some(SpaceKind::Dict) if !fields.contains("spaces") => Space::from_fields(
            SpaceKind::Dict,
            &Map::from_iter([("spaces", fields.into())]),
            budget,
        )
        .map(Value::from),
        Some(kind) => Space::from_fields(kind, &fields, budget).map(Value::from),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_is_read_as_python_reads_it() {
        for (text, printed) in [
            ("(1,)", "(1,)"),
            ("[1e3, -2, None]", "[1000.0, -2, None]"),
            ("{'pi': [64], \"on\": True}", "{'pi': [64], 'on': True}"),
        ] {
            assert_eq!(parse(text, &Budget::small()).unwrap().to_string(), printed);
        }
    }

    #[test]
    fn anything_else_is_an_error() {
        for text in ["", "[1", "1 2", "__import__('os')", "{1: }"] {
            assert!(parse(text, &Budget::small()).is_err(), "{text}");
        }
    }
}
