//! RL Zoo's `config.yml` and `args.yml`, which it loads with PyYAML's unsafe loader.
//!
//! That loader calls whatever a `python/` tag names. RL Zoo then passes `normalize` to `eval`, and
//! imports and calls each wrapper.

use saphyr_parser::{Event, Parser, Tag};

use crate::Message;
use crate::limits::Budget;
use crate::lint::{Allowed, Finding, Rule};
use crate::model::{ClassName, Value};
use crate::text::literal;
use crate::text::shortened;

const WRAPPER_KEYS: [&str; 2] = ["env_wrapper", "vec_env_wrapper"];
const NORMALIZE: &str = "normalize";
const WRAPPER_MODULES: [&str; 6] = [
    "rl_zoo3.wrappers",
    "sb3_contrib.common.wrappers",
    "stable_baselines3.common.atari_wrappers",
    "stable_baselines3.common.vec_env",
    "gymnasium.wrappers",
    "gym.wrappers",
];

fn refusal(key: &str, message: impl Into<Message>) -> Finding {
    Finding::refused(Rule::ZooConfig, key, message)
}

pub(crate) fn check(text: &str, allowed: &Allowed) -> Vec<Finding> {
    // PyYAML ends a line, and so a comment, at three more characters than YAML 1.2 does.
    let text = text
        .trim_start_matches('\u{feff}')
        .replace(['\u{85}', '\u{2028}', '\u{2029}'], "\n");
    let events: Result<Vec<_>, _> = Parser::new_from_str(&text)
        .map(|event| event.map(|(event, _)| event))
        .collect();
    let events = match events {
        Ok(events) => events,
        Err(_)
            if !["!", "\\", NORMALIZE, "wrapper"]
                .iter()
                .any(|part| text.contains(part)) =>
        {
            return Vec::new();
        }
        Err(error) => {
            return vec![Finding::refused(
                Rule::Unreadable,
                "file",
                format!("this is not YAML that can be checked: {error}"),
            )];
        }
    };
    let mut found = Vec::new();
    for (position, event) in events.iter().enumerate() {
        let value = &events[position + 1..];
        match event {
            // PyYAML reads `!!str {=: text}` as that text.
            Event::MappingStart(_, Some(tag))
                if !tag.suffix.contains("python/") && !tag.suffix.ends_with("map") =>
            {
                found.push(refusal(
                    "tag",
                    format!(
                        "is {} on a mapping, which can hide a string",
                        shortened(&tag.suffix, 120)
                    ),
                ));
            }
            Event::Scalar(.., Some(tag))
            | Event::SequenceStart(_, Some(tag))
            | Event::MappingStart(_, Some(tag)) => {
                found.extend(check_tag(tag, allowed));
            }
            _ => {}
        }
        let Event::Scalar(key, _, anchor, _) = event else {
            continue;
        };
        let is_wrapper = WRAPPER_KEYS.contains(&key.as_ref());
        if (is_wrapper || key == NORMALIZE) && *anchor != 0 {
            found.push(refusal(
                key,
                "has an anchor, through which it could stand anywhere else in the file",
            ));
        } else if is_wrapper {
            found.extend(check_wrappers(key, value, allowed));
        } else if key == NORMALIZE {
            found.extend(check_normalize(value.first()));
        }
    }
    found.dedup();
    found
}

fn is_known_or_allowed(name: &str, allowed: &Allowed) -> bool {
    name.parse::<ClassName>()
        .is_ok_and(|class| !class.is_users() || allowed.name_for(&class).is_some())
}

fn check_tag(tag: &Tag, allowed: &Allowed) -> Option<Finding> {
    let whole = format!("{}{}", tag.handle, tag.suffix);
    let (_, python) = whole.split_once("python/")?;
    let is_data = matches!(python, "tuple" | "object/apply:collections.OrderedDict");
    if is_data
        || python
            .strip_prefix("name:")
            .is_some_and(|name| is_known_or_allowed(name, allowed))
    {
        return None;
    }
    Some(refusal(
        "tag",
        format!(
            "is python/{}, which loading would import or call",
            shortened(python, 120)
        ),
    ))
}

fn check_normalize(value: Option<&Event>) -> Option<Finding> {
    let text = match value? {
        Event::Scalar(text, ..) => text,
        Event::Alias(_) => {
            return Some(refusal(
                NORMALIZE,
                "is an alias, so what RL Zoo would pass to `eval` was not checked",
            ));
        }
        _ => return None,
    };
    // A word alone only looks a name up.
    let is_word = text
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "_~".contains(character));
    if is_word || is_plain_literal(text) {
        return None;
    }
    Some(refusal(
        NORMALIZE,
        format!(
            "is `{}`, which RL Zoo would pass to `eval`",
            shortened(text, 120)
        ),
    ))
}

fn is_plain_literal(text: &str) -> bool {
    // Without escapes, comments and line breaks, our reader of literals and Python's see the same
    // tokens.
    let has_plain_characters = text.chars().all(|character| {
        character.is_ascii_alphanumeric() || " _{}[]():,.='\"+-".contains(character)
    });
    let Ok(value) = literal::parse(text, &Budget::small()) else {
        return false;
    };
    let mut is_plain = has_plain_characters;
    value.walk(&mut |value, _| {
        is_plain &= !matches!(value, Value::Class(_) | Value::Space(_) | Value::DType(_))
    });
    is_plain
}

/// The value is a name, a mapping from a name to its arguments, or a list of those.
fn check_wrappers(key: &str, value: &[Event], allowed: &Allowed) -> Vec<Finding> {
    let mut found = Vec::new();
    let is_list = matches!(value.first(), Some(Event::SequenceStart(..)));
    let mut depth = 0;
    let mut previous = None;
    for event in value {
        let level = depth - usize::from(is_list && depth > 0);
        let is_name =
            level == 0 || level == 1 && matches!(previous, Some(&Event::MappingStart(..)));
        match event {
            Event::Scalar(name, ..) if is_name && !is_known_wrapper(name, allowed) => {
                found.push(refusal(
                    key,
                    format!(
                        "names {}, which RL Zoo would import and call",
                        shortened(name, 120)
                    ),
                ));
            }
            Event::Alias(_) if is_name => found.push(refusal(
                key,
                "is an alias, so what RL Zoo would import was not checked",
            )),
            // A tag could make a mapping of a list.
            Event::SequenceStart(_, Some(_)) if level == 0 => found.push(refusal(
                key,
                "has a tag, so what RL Zoo would import was not checked",
            )),
            Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
            Event::SequenceEnd | Event::MappingEnd => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth == 0 {
            break;
        }
        previous = Some(event);
    }
    found
}

fn is_known_wrapper(name: &str, allowed: &Allowed) -> bool {
    let Ok(class) = name.parse::<ClassName>() else {
        return matches!(name, "" | "~" | "null");
    };
    let is_of_library = WRAPPER_MODULES
        .iter()
        .any(|module| crate::text::is_within(class.module(), module));
    is_of_library && class.name().starts_with(char::is_uppercase)
        || allowed.name_for(&class).is_some()
}
