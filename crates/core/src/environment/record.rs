//! The record, and whether it is safe to build.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::wrappers;
use crate::error::{Error, ErrorKind, Result};
use crate::text::{printable, shortened};
use crate::{Remedy, message};

/// Keyword arguments.
pub type Arguments = serde_json::Map<String, Json>;

/// An argument whose name has one of these words points outside the environment.
const OUTWARD_WORDS: [&str; 24] = [
    "address",
    "class",
    "cls",
    "cmd",
    "command",
    "dir",
    "directory",
    "entry",
    "executable",
    "factory",
    "file",
    "filename",
    "filepath",
    "fn",
    "folder",
    "func",
    "host",
    "id",
    "module",
    "path",
    "port",
    "script",
    "url",
    "xml",
];

/// The environment that an agent was trained on. A stranger can write one, so [`check`](Self::check) it before use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Environment {
    /// Its id in Gymnasium's registry.
    pub id: Option<String>,
    /// The other arguments of `gymnasium.make`.
    pub arguments: Arguments,
    /// Innermost first.
    pub wrappers: Vec<Wrapper>,
    /// The frames of a `VecFrameStack` around those.
    pub frame_stack: Option<usize>,
    /// Whether `VecNormalize` lies inside that stack, and so sees single frames.
    pub normalizes_frames: bool,
    /// Whether the agent sees `observation` and `desired_goal` joined, as under the `HER` wrapper before SB3 1.1.
    pub joins_goal: bool,
    /// The steps after which an episode is cut off, if that was seen or given.
    pub time_limit: Option<u64>,
    /// Why this record is not the whole environment, so that only a factory can make that.
    pub obstacle: Option<String>,
}

/// One wrapper of an [`Environment`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Wrapper {
    /// Its name in the table of wrappers. One that the table lacks keeps its dotted name.
    pub name: String,
    /// Its keyword arguments.
    #[serde(default)]
    pub arguments: Arguments,
}

impl Environment {
    /// Proves that building it imports nothing and opens nothing that a file has chosen.
    ///
    /// # Errors
    /// A refusal that names the id, the wrapper or the argument.
    pub fn check(&self) -> Result<()> {
        if let Some(id) = self.id.as_ref().filter(|id| !is_plain_id(id)) {
            return Err(Error::new(
                ErrorKind::Refused,
                message![
                    format!(
                        "its environment is `{}`, and no module is imported because a file names it. If you trust that, pass ",
                        shown(id)
                    ),
                    Remedy::Environment
                ],
            ));
        }
        self.check_but_id()
    }

    /// The same, for an id that the user has typed.
    #[doc(hidden)]
    pub fn check_but_id(&self) -> Result<()> {
        let cause = self
            .obstacle
            .as_deref()
            .map(|obstacle| printable(&shortened(obstacle, 400)));
        let cause = cause
            .or_else(|| self.wrappers.iter().find_map(wrappers::objection))
            .or_else(|| {
                self.arguments
                    .iter()
                    .find_map(|(name, value)| objection(name, value))
            });
        let Some(cause) = cause else { return Ok(()) };
        Err(Error::new(
            ErrorKind::Refused,
            message![
                format!(
                    "its environment cannot be built, since {cause}; make it yourself, and pass "
                ),
                Remedy::Factory
            ],
        ))
    }

    /// How many frames an observation has.
    pub fn frames(&self) -> usize {
        self.frame_stack.unwrap_or(1).max(1)
    }
}

pub(super) fn shown(text: &str) -> String {
    printable(&shortened(text, 120))
}

fn is_word(text: &str) -> bool {
    text.chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
}

/// `Name-v1` or `Namespace/Name-v1`. The `module:` that Gymnasium also takes imports that module.
fn is_plain_id(id: &str) -> bool {
    id.splitn(2, '/')
        .all(|part| !part.is_empty() && part.split('.').all(is_word))
}

/// Why an argument could name a path or code.
pub(super) fn objection(name: &str, value: &Json) -> Option<String> {
    let lower = name.to_lowercase();
    let is_outward = lower.split('_').any(|word| OUTWARD_WORDS.contains(&word));
    let is_harmless = match value {
        Json::Null | Json::Bool(_) => true,
        Json::Number(_) => !lower.ends_with("port"),
        Json::String(text) => is_word(text) && !is_outward,
        Json::Array(items) => return items.iter().find_map(|item| objection(name, item)),
        Json::Object(entries) => {
            return entries
                .iter()
                .find_map(|(key, entry)| objection(&format!("{name}_{key}"), entry));
        }
    };
    (!is_harmless || !is_word(name)).then(|| {
        format!(
            "the argument {}={} may name a path or code",
            shown(name),
            shown(&value.to_string())
        )
    })
}

fn write_call(f: &mut fmt::Formatter<'_>, name: &str, arguments: &Arguments) -> fmt::Result {
    f.write_str(name)?;
    if !arguments.is_empty() {
        let arguments: Vec<_> = arguments
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        write!(f, "({})", arguments.join(", "))?;
    }
    Ok(())
}

/// From the inside out.
impl fmt::Display for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_call(f, self.id.as_deref().unwrap_or("no id"), &self.arguments)?;
        for wrapper in &self.wrappers {
            write_call(f, &format!(" → {}", wrapper.name), &wrapper.arguments)?;
        }
        if self.normalizes_frames {
            f.write_str(" → VecNormalize")?;
        }
        if let Some(frames) = self.frame_stack {
            write!(f, " → {frames} stacked frames")?;
        }
        if self.joins_goal {
            f.write_str(" → observation and goal joined")?;
        }
        match &self.obstacle {
            Some(obstacle) => write!(f, "; not whole, since {obstacle}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(record: Json) -> Result<()> {
        serde_json::from_value::<Environment>(record)
            .unwrap()
            .check()
    }

    #[test]
    fn plain_data_passes() {
        let arguments = json!({"map_name": "8x8", "desc": ["SF", "FG"], "g": 9.8, "reward_weights": {"goal": 1}, "continuous": true});
        let wrappers = json!([{"name": "HistoryWrapper", "arguments": {"horizon": 3}}]);
        verdict(json!({"id": "ALE/Pong-v5", "arguments": arguments, "wrappers": wrappers}))
            .unwrap();
    }

    #[test]
    fn whatever_could_import_or_open_is_refused_by_name() {
        for (record, words) in [
            (json!({"id": "planted:Env-v0"}), "planted:Env-v0"),
            (
                json!({"wrappers": [{"name": "planted.Wrapper"}]}),
                "planted.Wrapper",
            ),
            (
                json!({"wrappers": [{"name": "FrameSkip", "arguments": {"env": 1}}]}),
                "`env`",
            ),
            (json!({"arguments": {"xml_file": "model"}}), "xml_file"),
            (
                json!({"arguments": {"model": "../model.xml"}}),
                "../model.xml",
            ),
            (
                json!({"arguments": {"config": {"type": ["planted.Vehicle"]}}}),
                "planted.Vehicle",
            ),
            (json!({"arguments": {"env_id": "Other-v0"}}), "env_id"),
            (json!({"obstacle": "it is torn"}), "it is torn"),
        ] {
            let error = verdict(record).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Refused && error.to_string().contains(words),
                "{error}"
            );
        }
    }
}
