//! The table of every function that a schedule may call.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Kind;

pub(crate) static TABLE: LazyLock<HashMap<&'static str, Vec<Signature>>> = LazyLock::new(|| {
    let mut table: HashMap<_, Vec<_>> = HashMap::new();
    for (names, signature) in rows().filter_map(parse_row) {
        for name in names.split(' ') {
            table.entry(name).or_default().push(signature.clone());
        }
    }
    table
});

#[derive(Clone)]
pub(crate) struct Signature {
    pub parameters: Vec<Parameter>,
    /// Whether every version of Python and numpy has it.
    pub is_everywhere: bool,
}

#[derive(Clone)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub passing: Passing,
    pub kinds: Vec<Kind>,
    pub default: Option<&'static str>,
    /// Whether only the default is modelled.
    pub is_fixed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passing {
    Position,
    Either,
    Keyword,
    /// `*name`
    OtherPositions,
    /// `**name`
    OtherKeywords,
}

/// The table's own copy of `name`, if it has a row.
pub(crate) fn listed(name: &str) -> Option<&'static str> {
    TABLE.get_key_value(name).map(|(name, _)| *name)
}

/// Whether `name` is missing from some version of its library.
pub(crate) fn depends_on_version(name: &str) -> bool {
    TABLE
        .get(name)
        .is_some_and(|rows| !rows.iter().any(|row| row.is_everywhere))
}

impl Signature {
    pub fn takes_keyword(&self, keyword: &str) -> bool {
        self.parameters
            .iter()
            .any(|parameter| match parameter.passing {
                Passing::Either | Passing::Keyword => parameter.name == keyword,
                other => other == Passing::OtherKeywords,
            })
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
    let signature = Signature {
        parameters: parse_parameters(list)?,
        is_everywhere: condition.is_empty(),
    };
    Some((names, signature))
}

pub(crate) fn parse_parameters(list: &'static str) -> Option<Vec<Parameter>> {
    let mut passing = if list.contains('/') {
        Passing::Position
    } else {
        Passing::Either
    };
    let mut parameters = Vec::new();
    for text in list.split(", ") {
        match text {
            "" => {}
            "/" => passing = Passing::Either,
            "*" => passing = Passing::Keyword,
            _ => parameters.push(parse_parameter(text, passing)?),
        }
        if text.starts_with('*') {
            passing = Passing::Keyword;
        }
    }
    Some(parameters)
}

fn parse_parameter(text: &'static str, passing: Passing) -> Option<Parameter> {
    let split = text.split_once(" = ").or(text.split_once(" == "));
    let (declared, default) = split.map_or((text, None), |(declared, default)| {
        (declared, Some(default))
    });
    let (name, kinds) = declared.split_once(": ").unwrap_or((declared, "any"));
    let passing = match name.matches('*').count() {
        0 => passing,
        1 => Passing::OtherPositions,
        _ => Passing::OtherKeywords,
    };
    Some(Parameter {
        name,
        passing,
        kinds: kinds.split('|').map(Kind::named).collect::<Option<_>>()?,
        default,
        is_fixed: text.contains(" == "),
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
