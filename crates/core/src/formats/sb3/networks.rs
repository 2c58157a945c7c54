//! Puts descriptions in the place of the user's classes in a policy, where their code can be followed.
//!
//! It runs after the ordinary read, which has refused those classes. A class that is recovered has its
//! findings withdrawn. One that is not keeps them, with the cause added.

use super::audit::Audit;
use super::decode::Origin;
use super::encode;
use super::encode_schedule::Forms;
use crate::bytecode::{self, Agent, Recovery, Source, Subject};
use crate::error::{Error, Result};
use crate::fs::blob::Blob;
use crate::lint::{Finding, Reading, Rule};
use crate::model::{ClassName, Map, Release, Tensor, Value, keys};
use crate::pickle::names::Place;
use crate::pickle::{self, Graph, Id};
use crate::recovered::{KEYWORD, MODULE};
use crate::text::is_within;
use crate::{Message, Remedy, message};

pub(super) const CLASS: &str = "policy_class";
pub(super) const KWARGS: &str = "policy_kwargs";
const EXTRACTOR: &str = "policy_kwargs.features_extractor_class";
const EXTRACTOR_KWARGS: &str = "policy_kwargs.features_extractor_kwargs";
const ACTIVATION: &str = "policy_kwargs.activation_fn";

/// Turns the text of each description among `policy_kwargs` into its network.
pub(super) fn read_descriptions(kwargs: &mut Value) -> Result<()> {
    let Value::Dict(entries) = kwargs else {
        return Ok(());
    };
    for (key, value) in entries {
        match key.as_str() {
            Some(KEYWORD) => value.read_network()?,
            Some(name) if name == keys::FEATURES_EXTRACTOR_KWARGS.name => read_descriptions(value)?,
            _ => {}
        }
    }
    Ok(())
}

/// The user's class at `key`, if the read has kept one.
fn users_class(data: &Map<Value>, key: &str) -> Option<ClassName> {
    let value = match key.split_once('.') {
        Some((parent, name)) => data.get(parent)?.get(name),
        None => data.get(key),
    };
    value?.as_class().filter(|class| class.is_users()).cloned()
}

/// Whether the value at `key` is code of the user's that is neither edited nor wanted by name.
fn is_wanted(data: &Map<Value>, key: &str, replaced: &[&str], reading: &Reading) -> bool {
    let is_touched = |key: &&str| {
        reading.is_edited(key)
            || key.contains('.') && reading.edited.iter().any(|edited| is_within(edited, key))
    };
    let is_refused = reading
        .findings
        .iter()
        .any(|finding| finding.is_refusal() && finding.exact_key == key);
    let is_users = is_refused || reading.imported.is_some() && users_class(data, key).is_some();
    is_users && !replaced.iter().any(is_touched)
}

/// The pickles of the policy's class and arguments and of what is imported, as one graph.
struct Pickles {
    graph: Graph,
    class: Id,
    kwargs: Id,
    imported: Option<Id>,
}

impl Pickles {
    /// `saved` has the pickles that the file holds. Any other value is pickled from `data`.
    fn new(data: &Map<Value>, saved: &Map<Blob>, reading: &Reading) -> Result<Self> {
        let parse =
            |blob: &Blob| pickle::parse(blob, reading.budget).map_err(|broken| broken.error);
        let graph_of = |key: &str| match saved.get(key) {
            Some(blob) => parse(blob),
            None => {
                let mut bytes = Vec::new();
                encode::pickle(
                    &mut bytes,
                    data.get(key).unwrap_or(&Value::Dict(Vec::new())),
                    &Forms::new(Release::v2(0)),
                )?;
                parse(&bytes.into())
            }
        };
        let mut graph = graph_of(CLASS)?;
        let (class, kwargs) = (graph.root, graph.append(graph_of(KWARGS)?));
        let imported = reading
            .imported
            .map(|pickle| parse(&pickle.to_vec().into()))
            .transpose();
        let imported = imported
            .map_err(|error: Error| error.within("the imported classes"))?
            .map(|other| graph.append(other));
        Ok(Self {
            graph,
            class,
            kwargs,
            imported,
        })
    }

    fn value_at(&self, key: &str) -> Option<Id> {
        match key.split_once('.') {
            Some((_, name)) => self.graph.field(self.kwargs, name),
            None => Some(if key == CLASS {
                self.class
            } else {
                self.kwargs
            }),
        }
    }

    /// The module of a class at `key` that is only named, and that nothing imported gives.
    fn missing_module(&self, key: &str) -> Option<&str> {
        let (module, name) = self.graph.name(self.value_at(key)?)?;
        let found = self
            .imported
            .and_then(|imported| self.graph.field(imported, &format!("{module}:{name}")));
        found.is_none().then_some(module)
    }
}

/// `tensors` is the policy's state dict.
pub(crate) fn recover(
    data: &mut Map<Value>,
    saved: &Map<Blob>,
    tensors: &Map<Tensor>,
    origin: Origin,
    reading: &mut Reading,
) -> Result<()> {
    let has_own_policy = users_class(data, CLASS).is_some();
    let subjects: &[(_, &[_])] = if has_own_policy {
        &[(
            CLASS,
            &[CLASS, KWARGS, EXTRACTOR, EXTRACTOR_KWARGS, ACTIVATION],
        )]
    } else {
        &[
            (EXTRACTOR, &[EXTRACTOR, EXTRACTOR_KWARGS]),
            (ACTIVATION, &[ACTIVATION]),
        ]
    };
    let wanted: Vec<_> = subjects
        .iter()
        .filter(|(key, replaced)| is_wanted(data, key, replaced, reading))
        .collect();
    let spaces = ["observation_space", "action_space"].map(|key| match data.get(key) {
        Some(Value::Space(space)) => Some(space.clone()),
        _ => None,
    });
    // A pickle that was refused as a whole has left no value.
    let is_whole = [CLASS, KWARGS]
        .iter()
        .all(|key| data.contains(key) || !saved.contains(key));
    let (false, true, [Some(observation_space), Some(action_space)]) =
        (wanted.is_empty(), is_whole, &spaces)
    else {
        return Ok(());
    };
    let agent = Agent {
        observation_space,
        action_space,
        is_gym: reading
            .findings
            .iter()
            .any(|finding| finding.rule == Rule::GymSpace && finding.key == "observation_space"),
        use_sde: data.get(keys::USE_SDE.name).and_then(Value::as_bool) == Some(true),
        tensors,
    };
    let pickles = Pickles::new(data, saved, reading)?;
    for &&(key, replaced) in &wanted {
        match attempt(&pickles, key, replaced, &agent, origin, reading)? {
            Ok((recovery, findings)) => {
                let name = users_class(data, key)
                    .map_or_else(|| "code of yours".to_owned(), |class| class.to_string());
                reading.withdraw(|own| {
                    replaced.iter().any(|key| {
                        if *key == KWARGS {
                            own.starts_with("policy_kwargs.")
                        } else {
                            is_within(own, key)
                        }
                    })
                });
                findings
                    .into_iter()
                    .for_each(|finding| reading.report(finding));
                reading.report(replacement(key, &name, &recovery));
                apply(data, recovery);
            }
            Err(why) => explain(key, why, reading),
        }
    }
    Ok(())
}

/// The recovery with the findings for the code that it leaves behind, or why there is none.
fn attempt(
    pickles: &Pickles,
    key: &str,
    replaced: &[&str],
    agent: &Agent,
    origin: Origin,
    reading: &Reading,
) -> Result<Result<(Recovery, Vec<Finding>), Message>> {
    if let Some(module) = pickles.missing_module(key) {
        return Ok(Err(message![
            "To recover the network from its code, migrate with ",
            Remedy::Import(module.to_owned())
        ]));
    }
    let cannot = |why: &str| Ok(Err(format!("It cannot be recovered, since {why}").into()));
    let mut audit = Audit::new(&pickles.graph, Place::Data, reading.budget);
    let mut findings = Vec::new();
    let mut has_code = false;
    for (key, root) in replaced
        .iter()
        .filter_map(|key| Some((key, pickles.value_at(key)?)))
    {
        let contents = audit.claim(root)?;
        if let Some((_, cause)) = contents
            .causes()
            .first()
            .filter(|_| contents.acts_on_load())
        {
            return cannot(&format!("`{key}` {cause}"));
        }
        if !contents.code.is_empty() {
            has_code = true;
            findings.push(Finding::fixed(
                Rule::Bytecode,
                key,
                format!("holds bytecode for {}", audit.pythons(&contents)),
            ));
        }
    }
    if let Some(why) = origin.unknown_python().filter(|_| has_code) {
        return cannot(&why);
    }
    let source = Source {
        graph: &pickles.graph,
        states: &audit.states,
        is_numpy_1: origin.is_numpy_1,
        numpy_2_minor: origin.numpy_2_minor,
    };
    let subject = match key {
        CLASS => Subject::Policy(pickles.class),
        EXTRACTOR => Subject::Extractor,
        _ => Subject::Activation,
    };
    match bytecode::recover_network(
        &source,
        (subject, pickles.kwargs, pickles.imported),
        agent,
        reading.budget,
    ) {
        Ok(recovery) => Ok(Ok((recovery, findings))),
        Err(why) if why.ends_with("is not in the file") && why.contains("uses `") => {
            Ok(Err(message![
                format!(
                    "It cannot be recovered, since {why}. If that is code of yours, migrate with "
                ),
                Remedy::Import(
                    why.rsplit('`')
                        .nth(1)
                        .and_then(|name| name.parse::<ClassName>().ok())
                        .map_or_else(|| "MODULE".to_owned(), |class| class.module().to_owned())
                )
            ]))
        }
        Err(why) => cannot(&why),
    }
}

fn replacement(key: &str, name: &str, recovery: &Recovery) -> Finding {
    let mut is_described = false;
    for (_, value) in recovery.kwargs.iter() {
        value.walk(&mut |value, _| is_described |= value.as_network().is_some());
    }
    let message = match (&recovery.policy_class, is_described) {
        (_, true) => format!(
            "is {name}, and becomes a description of its network. SB3 builds that with {MODULE}, so it needs ckpt-migrate's wheel to load the archive"
        ),
        (Some(class), _) => format!(
            "is {name}, which only passes arguments, and becomes {} with them",
            class.name()
        ),
        (None, _) => format!("is {name}, and becomes the activation of torch's that it builds"),
    };
    Finding::changed(Rule::RecoveredNetwork, key, message)
}

fn apply(data: &mut Map<Value>, recovery: Recovery) {
    let mut kwargs = Map::new();
    match recovery.policy_class {
        Some(class) => drop(data.insert(CLASS, class.into())),
        None => kwargs.extend(
            data.get(KWARGS)
                .cloned()
                .and_then(Value::into_map)
                .unwrap_or_default(),
        ),
    }
    kwargs.extend(recovery.kwargs);
    data.insert(KWARGS, kwargs.into());
}

/// Adds the cause to the refusal at `key`. A class that is allowed has none, and stays by name.
fn explain(key: &str, why: Message, reading: &mut Reading) {
    let mut findings = reading.findings.iter_mut();
    match findings.find(|finding| finding.rule == Rule::UserClass && finding.exact_key == key) {
        Some(finding) => {
            let text = finding.message.to_string();
            let (what, advice) = text.split_at(text.find(". Only the name").unwrap_or(text.len()));
            finding.message = message![format!("{what}. "), why, advice.to_owned()];
        }
        None if !reading.refused.iter().any(|refused| refused == key) => {
            reading.report(Finding::kept(
                Rule::UncheckedClass,
                key,
                message!["stays a reference by name. ", why],
            ));
        }
        None => {}
    }
}
