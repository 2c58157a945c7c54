//! Binds a call to a row of the table of signatures.

use super::machine::Machine;
use super::stop::{Flow, refuse};
use super::value::{Arguments, Object, Value};
use crate::bytecode::signatures::signature;
use crate::bytecode::signatures::signature::{Passing, Signature};

pub(super) fn wrong_arguments<T>(function: &str) -> Flow<T> {
    refuse(format!(
        "calls `{function}` in a way that cannot be followed"
    ))
}

impl Machine<'_, '_> {
    /// One positional value for each parameter of the first row that fits, in the row's order.
    ///
    /// `*name` is a tuple, `**name` stays in the keywords, and an argument that is left out without
    /// a default is `Null`.
    pub fn bind_to_table(&mut self, function: &str, arguments: &Arguments) -> Flow<Arguments> {
        let rows = signature::signatures_of(function).unwrap_or_default();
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
        let Some(given) = distribute(row, arguments) else {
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

    pub fn literal(&mut self, text: &str) -> Flow<Value> {
        Ok(match text {
            "None" => Value::None,
            "True" | "False" => Value::bool(text == "True"),
            _ if text.starts_with('\'') => self.string(text.trim_matches('\''))?,
            _ => match (text.parse::<i64>(), text.parse()) {
                (Ok(whole), _) => Value::int(whole),
                (_, Ok(real)) => Value::float(real),
                _ => Value::Null,
            },
        })
    }
}

/// The arguments that go to each parameter, or `None` if one is missing or left over.
pub(super) fn distribute(signature: &Signature, arguments: &Arguments) -> Option<Vec<Vec<Value>>> {
    let mut positional = arguments.positional.iter().copied();
    let mut rest = Arguments {
        positional: Vec::new(),
        keywords: arguments.keywords.clone(),
    };
    let mut given = Vec::new();
    for parameter in &signature.parameters {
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
