//! YAML as PyYAML reads it, within limits and without following any tag.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, Tag};
use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::limits::{CONFIG_NODES, CONFIG_SIZE, Meter, NESTING};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Node {
    Scalar(Json),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
    /// The dotted name in a `python/name` tag.
    Name(String),
    /// Any other tag, or a number that JSON lacks.
    Opaque(String),
}

impl Node {
    /// As in PyYAML, the last of a repeated key counts. A null is as good as none.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(entries) = self else {
            return None;
        };
        let (_, value) = entries.iter().rfind(|(name, _)| name == key)?;
        Some(value).filter(|value| **value != Self::Scalar(Json::Null))
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Scalar(scalar) => scalar.as_str(),
            Self::Name(name) => Some(name),
            _ => None,
        }
    }

    pub fn to_json(&self) -> Result<Json> {
        Ok(match self {
            Self::Scalar(scalar) => scalar.clone(),
            Self::List(items) => items.iter().map(Self::to_json).collect::<Result<_>>()?,
            Self::Map(entries) => Json::Object(
                entries
                    .iter()
                    .map(|(key, value)| Ok((key.clone(), value.to_json()?)))
                    .collect::<Result<_>>()?,
            ),
            Self::Name(what) | Self::Opaque(what) => {
                return Err(Error::unsupported(format!("{what} is not plain data")));
            }
        })
    }

    /// Counts it against the limits again, as an alias repeats it at `depth`.
    fn charge(&self, depth: usize, nodes: &Meter) -> Result<()> {
        NESTING.check(depth)?;
        let text = |text: &str| nodes.charge(text.len() as u64 / 16);
        nodes.charge(1)?;
        match self {
            Self::List(items) => items
                .iter()
                .try_for_each(|item| item.charge(depth + 1, nodes)),
            Self::Map(entries) => entries.iter().try_for_each(|(key, value)| {
                text(key).and_then(|()| value.charge(depth + 1, nodes))
            }),
            Self::Scalar(scalar) => text(scalar.as_str().unwrap_or_default()),
            Self::Name(what) | Self::Opaque(what) => text(what),
        }
    }
}

/// A sequence or a mapping whose end has not come yet.
struct Open {
    anchor: usize,
    tag: Option<String>,
    children: Vec<Node>,
}

pub(super) fn parse(text: &str) -> Result<Node> {
    CONFIG_SIZE.check(text.len())?;
    let nodes = Meter::new(CONFIG_NODES);
    let mut anchors: HashMap<usize, Node> = HashMap::new();
    let mut open: Vec<Open> = Vec::new();
    let name =
        |tag: &Tag| format!("{}{}", tag.handle, tag.suffix).replace("tag:yaml.org,2002:", "");
    for event in Parser::new_from_str(text.trim_start_matches('\u{feff}')) {
        let (event, _) =
            event.map_err(|error| Error::damaged(format!("this is not YAML: {error}")))?;
        let (node, anchor) = match event {
            Event::SequenceStart(anchor, tag) | Event::MappingStart(anchor, tag) => {
                open.push(Open {
                    anchor,
                    tag: tag.as_deref().map(name),
                    children: Vec::new(),
                });
                NESTING.check(open.len())?;
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open {
                    anchor,
                    tag,
                    children,
                }) = open.pop()
                else {
                    break;
                };
                let close = if event == Event::MappingEnd {
                    mapping
                } else {
                    sequence
                };
                (close(tag, children), anchor)
            }
            Event::Scalar(text, style, anchor, tag) => {
                (scalar(&text, style, tag.as_deref().map(name)), anchor)
            }
            Event::Alias(anchor) => {
                let node = anchors
                    .get(&anchor)
                    .ok_or_else(|| Error::damaged("an alias stands inside its own anchor"))?;
                node.charge(open.len(), &nodes)?;
                (node.clone(), 0)
            }
            _ => continue,
        };
        nodes.charge(1)?;
        if anchor != 0 {
            node.charge(0, &nodes)?;
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => return Ok(node),
        }
    }
    Ok(Node::Scalar(Json::Null))
}

fn sequence(tag: Option<String>, items: Vec<Node>) -> Node {
    match (tag.as_deref(), &items[..]) {
        (None | Some("seq" | "python/tuple" | "python/list"), _) => Node::List(items),
        (Some("python/object/apply:collections.OrderedDict"), [Node::List(pairs)]) => {
            let mut children = Vec::new();
            for pair in pairs {
                match pair {
                    Node::List(pair) if pair.len() == 2 => children.extend(pair.iter().cloned()),
                    _ => {
                        return Node::Opaque(
                            "an OrderedDict of other things than pairs".to_owned(),
                        );
                    }
                }
            }
            mapping(None, children)
        }
        _ => Node::Opaque(tag.unwrap_or_default()),
    }
}

/// `children` are keys and values in turn.
fn mapping(tag: Option<String>, children: Vec<Node>) -> Node {
    if let Some(tag) = tag.filter(|tag| tag != "map" && tag != "python/dict") {
        return Node::Opaque(tag);
    }
    let (mut merged, mut entries) = (Vec::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        match (key.as_str(), value) {
            (Some("<<"), Node::Map(defaults)) => merged.extend(defaults),
            (None | Some("<<"), _) => {
                return Node::Opaque("a mapping with a key that is no name".to_owned());
            }
            (Some(key), value) => entries.push((key.to_owned(), value)),
        }
    }
    merged.extend(entries);
    Node::Map(merged)
}

/// PyYAML follows YAML 1.1, where `yes` is true, and `1e3` is text without `!!float`.
fn scalar(text: &str, style: ScalarStyle, tag: Option<String>) -> Node {
    let digits = text.replace('_', "");
    let float = || {
        digits
            .parse()
            .ok()
            .and_then(serde_json::Number::from_f64)
            .map_or_else(
                || Node::Opaque(text.to_owned()),
                |number| Node::Scalar(number.into()),
            )
    };
    match tag.as_deref() {
        Some("float") => return float(),
        Some("str") => return Node::Scalar(text.into()),
        None if style != ScalarStyle::Plain => return Node::Scalar(text.into()),
        None | Some("int" | "bool" | "null") => {}
        Some(tag) => {
            return tag.strip_prefix("python/name:").map_or_else(
                || Node::Opaque(tag.to_owned()),
                |name| Node::Name(name.to_owned()),
            );
        }
    }
    let unsigned = digits.trim_start_matches(['+', '-']);
    let has_signed_exponent = unsigned
        .split_once(['e', 'E'])
        .is_none_or(|(_, exponent)| exponent.starts_with(['+', '-']));
    let is_in_other_base = unsigned.len() > 1
        && unsigned.starts_with('0')
        && unsigned[1..]
            .starts_with(|letter: char| letter.is_ascii_digit() || "bx".contains(letter));
    Node::Scalar(match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ if unsigned.contains('.') && has_signed_exponent && digits.parse::<f64>().is_ok() => {
            return float();
        }
        _ if is_in_other_base || matches!(unsigned.to_lowercase().as_str(), ".inf" | ".nan") => {
            return Node::Opaque(text.to_owned());
        }
        _ => digits
            .parse::<i64>()
            .map_or_else(|_| text.into(), Json::from),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn scalars_are_those_of_pyyaml() {
        let node = parse(
            "[yes, 'yes', 1_000, -2.5, 1e3, !!float 1e3, 1.0e-3, ~, 4x4, !!python/tuple [1]]",
        )
        .unwrap();
        assert_eq!(
            node.to_json().unwrap(),
            json!([
                true,
                "yes",
                1000,
                -2.5,
                "1e3",
                1000.0,
                0.001,
                null,
                "4x4",
                [1]
            ])
        );
    }

    #[test]
    fn an_edited_file_reads_as_the_dumped_one() {
        let dumped =
            "!!python/object/apply:collections.OrderedDict\n- - - a\n    - 1\n  - - b\n    - - x\n";
        for edited in [
            "\u{feff}# mine\r\nb: [x]\r\na: 1 # one\r\n",
            "<<: {a: 0, b: [x]}\na: &one 1\n",
        ] {
            assert_eq!(
                parse(edited).unwrap().to_json().unwrap(),
                parse(dumped).unwrap().to_json().unwrap()
            );
        }
    }

    #[test]
    fn size_depth_and_aliases_are_bounded() {
        let laughs: String = (1..40)
            .map(|level| format!("- &a{level} [*a{0}, *a{0}]\n", level - 1))
            .collect();
        for bomb in [
            format!("- &a0 x\n{laughs}"),
            "- ".repeat(100),
            "#".repeat(2 << 20),
            format!("- &a {}\n{}", "x".repeat(100_000), "- *a\n".repeat(100)),
        ] {
            assert_eq!(parse(&bomb).unwrap_err().kind(), ErrorKind::Limit);
        }
    }
}
