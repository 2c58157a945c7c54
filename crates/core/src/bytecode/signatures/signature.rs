//! The table of every function that a schedule may call.

use std::sync::{LazyLock, OnceLock};

use foldhash::HashMap;

use super::Kind;

/// Most files call nothing, so a name's rows are parsed on its first call.
static TABLE: LazyLock<HashMap<&'static str, Entry>> = LazyLock::new(|| {
    let mut table: HashMap<_, Entry> = HashMap::default();
    for (names, text) in rows().filter_map(|row| row.split_once('(')) {
        for name in names.split(' ') {
            table.entry(name).or_default().texts.push(text);
        }
    }
    table
});

#[derive(Default)]
struct Entry {
    texts: Vec<&'static str>,
    signatures: OnceLock<Vec<Signature>>,
}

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

pub(crate) fn signatures_of(name: &str) -> Option<&'static [Signature]> {
    let Entry { texts, signatures } = TABLE.get(name)?;
    Some(signatures.get_or_init(|| texts.iter().copied().filter_map(parse_signature).collect()))
}

/// Whether `name` is missing from some version of its library.
pub(crate) fn depends_on_version(name: &str) -> bool {
    signatures_of(name).is_some_and(|rows| !rows.iter().any(|row| row.is_everywhere))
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

/// `text` is what follows the opening bracket in a row.
fn parse_signature(text: &'static str) -> Option<Signature> {
    let (list, condition) = text.split_once(')')?;
    Some(Signature {
        parameters: parse_parameters(list)?,
        is_everywhere: condition.is_empty(),
    })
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
            let (_, text) = row.split_once('(').expect(row);
            assert!(super::parse_signature(text).is_some(), "{row}");
        }
    }
}
