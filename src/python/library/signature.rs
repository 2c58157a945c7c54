//! The table of every function that a schedule may call, and the binding of a call to one of its rows.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::kinds::Kind;
use super::machine::Machine;
use super::stop::{Flow, refuse};
use super::value::{Arguments, Object, Value};

static TABLE: LazyLock<HashMap<&'static str, Vec<Signature>>> = LazyLock::new(|| {
    let mut table: HashMap<_, Vec<_>> = HashMap::new();
    for (names, signature) in rows().filter_map(parse_row) {
        for name in names.split(' ') {
            table.entry(name).or_default().push(signature.clone());
        }
    }
    table
});

#[derive(Clone)]
struct Signature {
    parameters: Vec<Parameter>,
    /// Whether every version of Python and numpy has it.
    is_everywhere: bool,
}

#[derive(Clone)]
struct Parameter {
    name: &'static str,
    passing: Passing,
    kinds: Vec<Kind>,
    default: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Passing {
    Position,
    Either,
    Keyword,
    /// `*name`
    OtherPositions,
    /// `**name`
    OtherKeywords,
}

/// The table's own copy of `name`, if it has a row.
pub(super) fn listed(name: &str) -> Option<&'static str> {
    TABLE.get_key_value(name).map(|(name, _)| *name)
}

/// Whether `name` is missing from some version of its library.
pub(super) fn depends_on_version(name: &str) -> bool {
    TABLE
        .get(name)
        .is_some_and(|rows| !rows.iter().any(|row| row.is_everywhere))
}

pub(super) fn wrong_arguments<T>(function: &str) -> Flow<T> {
    refuse(format!(
        "calls `{function}` in a way that cannot be followed"
    ))
}

impl Machine<'_, '_> {
    /// One positional value for each parameter of the first row that fits, in the row's order.
    ///
    /// `*name` is a tuple, `**name` stays in the keywords, and an argument that is left out without a default is `Null`.
    pub fn bind_to_table(&mut self, function: &str, arguments: &Arguments) -> Flow<Arguments> {
        let rows = TABLE.get(function).map_or(&[][..], Vec::as_slice);
        self.charge(arguments.positional.len() / 4 + arguments.keywords.len())?;
        for row in rows {
            if let Some(bound) = self.bind_to_row(row, arguments)? {
                if !row.is_everywhere {
                    self.require_no_try()?;
                }
                return Ok(bound);
            }
        }
        for (keyword, _) in &arguments.keywords {
            if !rows.iter().any(|row| row.takes_keyword(keyword)) {
                return refuse(format!(
                    "passes `{keyword}` to `{function}`, which cannot be followed"
                ));
            }
        }
        for value in arguments.values() {
            if let Some(Object::Foreign(_) | Object::Module(_)) = self.object(value).as_deref() {
                return self.cannot("passes", value);
            }
        }
        wrong_arguments(function)
    }

    fn bind_to_row(&mut self, row: &Signature, arguments: &Arguments) -> Flow<Option<Arguments>> {
        let Some(given) = row.distribute(arguments) else {
            return Ok(None);
        };
        let mut bound = Arguments::default();
        for (parameter, values) in row.parameters.iter().zip(given) {
            let mut admitted = Vec::new();
            for value in values {
                let Some(value) = self.admit(value, &parameter.kinds)? else {
                    return Ok(None);
                };
                admitted.push(value);
            }
            match (parameter.passing, admitted.first()) {
                (Passing::OtherKeywords, _) => bound.keywords = arguments.keywords.clone(),
                (Passing::OtherPositions, _) => bound.positional.push(self.tuple(admitted)?),
                (_, Some(&value)) => bound.positional.push(value),
                (_, None) => bound
                    .positional
                    .push(self.literal(parameter.default.unwrap_or_default())?),
            }
        }
        Ok(Some(bound))
    }

    fn literal(&mut self, text: &str) -> Flow<Value> {
        Ok(match text {
            "None" => Value::None,
            "True" | "False" => Value::bool(text == "True"),
            _ if text.starts_with('\'') => self.string(text.trim_matches('\''))?,
            _ if let Ok(whole) = text.parse::<i64>() => Value::int(whole),
            _ if let Ok(real) = text.parse() => Value::float(real),
            _ => Value::Null,
        })
    }
}

impl Signature {
    fn takes_keyword(&self, keyword: &str) -> bool {
        self.parameters
            .iter()
            .any(|parameter| match parameter.passing {
                Passing::Either | Passing::Keyword => parameter.name == keyword,
                other => other == Passing::OtherKeywords,
            })
    }

    /// The arguments that go to each parameter, or `None` if one is missing or left over.
    fn distribute(&self, arguments: &Arguments) -> Option<Vec<Vec<Value>>> {
        let mut positional = arguments.positional.iter().copied();
        let mut rest = Arguments {
            positional: Vec::new(),
            keywords: arguments.keywords.clone(),
        };
        let mut given = Vec::new();
        for parameter in &self.parameters {
            let value = match parameter.passing {
                Passing::Position => positional.next(),
                Passing::Either => positional.next().or_else(|| rest.take(parameter.name)),
                Passing::Keyword => rest.take(parameter.name),
                Passing::OtherPositions => {
                    given.push(positional.by_ref().collect());
                    continue;
                }
                Passing::OtherKeywords => {
                    given.push(rest.keywords.drain(..).map(|(_, value)| value).collect());
                    continue;
                }
            };
            if value.is_none() && parameter.default.is_none() {
                return None;
            }
            given.push(Vec::from_iter(value));
        }
        if positional.next().is_some() || !rest.keywords.is_empty() {
            return None;
        }
        Some(given)
    }
}

fn rows() -> impl Iterator<Item = &'static str> {
    include_str!("signatures.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// The names of a row, and their signature.
fn parse_row(row: &'static str) -> Option<(&'static str, Signature)> {
    let (names, rest) = row.split_once('(')?;
    let (list, condition) = rest.split_once(')')?;
    let mut passing = if list.contains('/') {
        Passing::Position
    } else {
        Passing::Either
    };
    let mut parameters = Vec::new();
    for text in list.split(", ") {
        match text {
            "/" => passing = Passing::Either,
            "*" => passing = Passing::Keyword,
            _ => parameters.push(parse_parameter(text, passing)?),
        }
        if text.starts_with('*') {
            passing = Passing::Keyword;
        }
    }
    Some((
        names,
        Signature {
            parameters,
            is_everywhere: condition.is_empty(),
        },
    ))
}

fn parse_parameter(text: &'static str, passing: Passing) -> Option<Parameter> {
    let (name, rest) = text.split_once(": ")?;
    let (kinds, default) = rest
        .split_once(" = ")
        .map_or((rest, None), |(kinds, default)| (kinds, Some(default)));
    let passing = match name.matches('*').count() {
        0 => passing,
        1 => Passing::OtherPositions,
        _ => Passing::OtherKeywords,
    };
    let kinds = kinds.split('|').map(Kind::named).collect::<Option<_>>()?;
    Some(Parameter {
        name,
        passing,
        kinds,
        default,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_row_parses() {
        for row in super::rows() {
            assert!(super::parse_row(row).is_some(), "{row}");
        }
    }
}
