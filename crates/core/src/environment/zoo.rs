//! RL Zoo's `config.yml`, `args.yml` and `env_kwargs.yml`: from them to the record, and back.

use std::io::Read;
use std::path::Path;

use serde_json::{Value as Json, json};

use super::record::{Arguments, shown};
use super::yaml::{self, Node};
use super::{Environment, Wrapper};
use crate::error::{Error, Result, Within};
use crate::limits::{Budget, CONFIG_SIZE};
use crate::model::{Algorithm, Checkpoint, Normalized, Value};
use crate::text::literal;

pub(crate) const CONFIG: &str = "config.yml";
const ARGS: &str = "args.yml";
const ENV_KWARGS: &str = "env_kwargs.yml";
/// The trainer does what these do, or they only watch.
const IDLE_VEC_WRAPPERS: [&str; 3] = ["VecCheckNan", "VecMonitor", "VecTransposeImage"];

/// What a run's files say.
#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub environment: Environment,
    pub normalized: Option<Normalized>,
    /// RL Zoo's name for it.
    algorithm: Option<String>,
    /// Whether it has keys that only RL Zoo's has.
    pub is_surely_zoos: bool,
}

impl Config {
    /// What cannot be read becomes the record's obstacle.
    pub fn read(folder: &Path) -> Self {
        let mut config = Self::default();
        if let Err(error) = config.fill(folder) {
            config.environment.obstacle = Some(error.to_string());
            config.is_surely_zoos |= folder.join(ARGS).is_file();
        }
        config
    }

    /// Whether it is that of another algorithm's run.
    pub fn contradicts(&self, algorithm: Algorithm) -> bool {
        self.algorithm
            .as_deref()
            .is_some_and(|name| match (name, algorithm) {
                // A checkpoint does not tell these two apart for certain.
                ("ddpg" | "td3", Algorithm::Ddpg | Algorithm::Td3) => false,
                ("ppo_lstm", other) => other != Algorithm::RecurrentPpo,
                (
                    "a2c" | "ars" | "crossq" | "ddpg" | "dqn" | "ppo" | "qrdqn" | "sac" | "td3"
                    | "tqc" | "trpo",
                    other,
                ) => !other.name().eq_ignore_ascii_case(name),
                _ => false,
            })
    }

    fn fill(&mut self, folder: &Path) -> Result<()> {
        let args = load(folder, ARGS)?;
        let text = |key| args.get(key).and_then(Node::as_str).map(str::to_owned);
        (self.algorithm, self.environment.id) = (text("algo"), text("env"));
        let config = load(folder, CONFIG)?;
        self.is_surely_zoos = self.algorithm.is_some() && self.environment.id.is_some()
            || ["n_timesteps", "env_wrapper"]
                .iter()
                .any(|key| config.get(key).is_some());
        if !matches!(config, Node::Map(_)) {
            return Err(Error::damaged("it is no mapping").within(CONFIG));
        }
        self.take_wrappers(&config).within(CONFIG)?;

        // The command line replaces the configuration's, and the Hub's file has the outcome.
        let pushed = load(folder, ENV_KWARGS)?;
        for (file, given) in [
            (CONFIG, config.get("env_kwargs")),
            (ARGS, args.get("env_kwargs")),
            (ENV_KWARGS, Some(&pushed)),
        ] {
            let mut given = arguments(given).within("env_kwargs").within(file)?;
            given.shift_remove("render_mode");
            if !given.is_empty() {
                self.environment.arguments = given;
            }
        }
        Ok(())
    }

    fn take_wrappers(&mut self, config: &Node) -> Result<()> {
        let environment = &mut self.environment;
        self.normalized = normalized(config.get("normalize")).within("normalize")?;
        environment.frame_stack = frames(
            config
                .get("frame_stack")
                .map(Node::to_json)
                .transpose()?
                .as_ref(),
        )
        .within("frame_stack")?;
        environment.normalizes_frames =
            environment.frame_stack.is_some() && self.normalized.is_some();
        for (class, arguments) in calls(config.get("env_wrapper")).within("env_wrapper")? {
            environment
                .wrappers
                .extend(Wrapper::named(class, arguments));
        }
        for (class, arguments) in calls(config.get("vec_env_wrapper")).within("vec_env_wrapper")? {
            let name = class
                .strip_prefix("stable_baselines3.common.vec_env.")
                .and_then(|rest| rest.rsplit('.').next());
            match name {
                Some(name)
                    if IDLE_VEC_WRAPPERS.contains(&name) && !arguments.contains_key("skip") => {}
                Some("VecFrameStack")
                    if environment.frame_stack.is_none() && arguments.keys().eq(["n_stack"]) =>
                {
                    environment.frame_stack = frames(arguments.get("n_stack")).within("n_stack")?;
                }
                _ => {
                    return Err(Error::unsupported(format!(
                        "{} is not built in, as it is used here",
                        shown(class)
                    ))
                    .within("vec_env_wrapper"));
                }
            }
        }
        Ok(())
    }
}

/// A file that is not there reads as null.
fn load(folder: &Path, name: &str) -> Result<Node> {
    let path = folder.join(name);
    let mut text = String::new();
    if path.is_file() {
        std::fs::File::open(path)
            .and_then(|file| file.take(CONFIG_SIZE.most + 1).read_to_string(&mut text))
            .within(name)?;
    }
    yaml::parse(&text).within(name)
}

fn arguments(node: Option<&Node>) -> Result<Arguments> {
    match node.map(Node::to_json).transpose()? {
        None | Some(Json::Null) => Ok(Arguments::new()),
        Some(Json::Object(mut arguments)) => {
            arguments.sort_keys();
            Ok(arguments)
        }
        Some(_) => Err(Error::damaged("the arguments are no mapping")),
    }
}

/// From a name, a mapping of one name to its arguments, or a list of those.
fn calls(node: Option<&Node>) -> Result<Vec<(&str, Arguments)>> {
    let items = match node {
        Some(Node::List(items)) => &items[..],
        other => other.map_or(&[][..], std::slice::from_ref),
    };
    let mut calls = Vec::new();
    for item in items {
        calls.push(match (item, item.as_str()) {
            (_, Some(class)) => (class, Arguments::new()),
            (Node::Map(entries), _) if entries.len() == 1 => {
                (entries[0].0.as_str(), arguments(Some(&entries[0].1))?)
            }
            _ => {
                item.to_json()?;
                return Err(Error::damaged(
                    "a wrapper is a name, or one name with its arguments indented below it",
                ));
            }
        });
    }
    Ok(calls)
}

fn frames(count: Option<&Json>) -> Result<Option<usize>> {
    match count.map(Json::as_u64) {
        None | Some(Some(0 | 1)) => Ok(None),
        Some(Some(frames @ ..0x10000)) => Ok(Some(frames as usize)),
        Some(_) => Err(Error::damaged("this is no number of frames")),
    }
}

/// It is a switch, or the arguments of `VecNormalize` as a mapping or as Python text.
fn normalized(node: Option<&Node>) -> Result<Option<Normalized>> {
    let norm_obs = match node.map(Node::to_json).transpose()? {
        None | Some(Json::Bool(false)) => return Ok(None),
        Some(Json::String(text)) => literal::parse(&text, &Budget::small())?
            .get("norm_obs")
            .and_then(Value::as_bool),
        Some(other) => other.get("norm_obs").and_then(Json::as_bool),
    };
    Ok(Some(if norm_obs == Some(false) {
        Normalized::Rewards
    } else {
        Normalized::Observations
    }))
}

/// A `config.yml` with which `rl_zoo3.enjoy` plays the agent, if its record is whole.
pub fn config_text(checkpoint: &Checkpoint) -> Option<String> {
    let environment = checkpoint
        .environment
        .as_ref()
        .filter(|environment| environment.id.is_some() && environment.check().is_ok())?;
    let mut wrappers = Vec::new();
    for wrapper in &environment.wrappers {
        wrappers.push(json!({ wrapper.class()?: wrapper.arguments }));
    }
    let normalize = checkpoint.statistics.as_ref().map(|statistics| json!({"norm_obs": statistics.norm_obs, "norm_reward": statistics.norm_reward}));
    let mut entries = vec![
        ("env_kwargs", json!(environment.arguments)),
        ("env_wrapper", json!(wrappers)),
        ("normalize", normalize.unwrap_or(false.into())),
    ];
    match environment.frame_stack {
        Some(frames) if environment.normalizes_frames || checkpoint.statistics.is_none() => {
            entries.push(("frame_stack", frames.into()))
        }
        Some(frames) => entries.push((
            "vec_env_wrapper",
            json!([{"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": frames}}]),
        )),
        None => {}
    }
    if let Some(class @ "HerReplayBuffer") = checkpoint.buffer_class() {
        entries.push(("replay_buffer_class", class.into()));
    }
    if checkpoint.algorithm.has_replay_buffer() {
        // With this key, RL Zoo loads the agent with a buffer of one row.
        let saves_memory = checkpoint
            .attributes
            .get("optimize_memory_usage")
            .and_then(Value::as_bool);
        entries.push((
            "optimize_memory_usage",
            saves_memory.unwrap_or(false).into(),
        ));
    }
    Some(
        entries
            .iter()
            .map(|(key, value)| format!("{key}: {}\n", flow(value)))
            .collect(),
    )
}

/// JSON is YAML, but that PyYAML takes `1e-7` for text.
fn flow(value: &Json) -> String {
    match value {
        Json::Number(number) if number.is_f64() => format!("!!float {number}"),
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        Json::Object(entries) => format!(
            "{{{}}}",
            Vec::from_iter(entries.iter().map(|(key, entry)| format!(
                "{}: {}",
                json!(key),
                flow(entry)
            )))
            .join(", ")
        ),
        other => other.to_string(),
    }
}
