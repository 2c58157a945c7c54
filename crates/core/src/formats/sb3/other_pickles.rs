//! Pickles and torch files that are neither a checkpoint, statistics nor a replay buffer. They are
//! screened, never migrated.

use super::audit::Audit;
use super::contents::{Contents, unknown_names};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::archive;
use crate::formats::content::{Content, Probe, is_of_tensorflow};
use crate::formats::magic;
use crate::formats::zip::Checksums;
use crate::lint::{Finding, Reading, Rule};
use crate::model::{ClassName, Role};
use crate::pickle::names;
use crate::pickle::names::{Code, Known, Place};
use crate::pickle::torch;
use crate::pickle::{Broken, Graph, Id};

const KEY: &str = "pickle";

/// What a look at such a file shows.
pub(crate) struct Screened {
    /// What loading it would import or run. The last is [`Rule::Unreadable`] if it could not be
    /// read to its end.
    pub findings: Vec<Finding>,
    /// Whether SB3 or a subclass of one of its classes wrote it.
    pub is_of_sb3: bool,
    /// Whether `policy.save()` did.
    pub is_policy: bool,
    /// Whether it holds code, or names something that no library pickles in earnest, such as
    /// `os.system`.
    pub runs_code: bool,
    is_of_tensorflow: bool,
}

fn parse(probe: Probe, reading: &Reading) -> Result<Result<Graph, Broken>> {
    if magic::is_tar(&probe.head) {
        return Err(Error::damaged(
            "this is also a tar archive, which torch.load would read instead",
        ));
    }
    if matches!(probe.content, Content::Torch | Content::Zip) {
        let read = torch::read(&probe.blob, Checksums::Ignored, reading.budget)?;
        return Ok(read.map(|(graph, _)| graph));
    }
    Ok(probe.parse(reading.budget))
}

pub fn screen(probe: Probe, reading: &Reading) -> Result<Screened> {
    let (graph, failure) = match parse(probe, reading)? {
        Ok(graph) => (graph, None),
        Err(Broken { partial, error }) => (partial, Some(error)),
    };
    let names: Vec<_> = graph.iter().filter_map(|(id, _)| graph.name(id)).collect();
    let is_policy = ["state_dict", "data"]
        .iter()
        .all(|key| graph.field(graph.root, key).is_some())
        && graph
            .field(graph.root, "data")
            .is_some_and(|data| graph.field(data, "observation_space").is_some());
    let contents = if failure.is_some() {
        unknown_names(&graph)
    } else {
        audit(&graph, reading)?
    };
    let mut findings: Vec<_> = contents
        .causes()
        .into_iter()
        .map(|(rule, message)| Finding::refused(rule, KEY, message))
        .collect();
    let has_code =
        !contents.code.is_empty() || names.iter().any(|(module, name)| builds_code(module, name));
    if has_code {
        findings.push(Finding::refused(Rule::Bytecode, KEY, "holds bytecode"));
    }
    // `Policy.load` calls the classes in the file with arguments from it, and an algorithm would
    // import its `env`.
    if graph
        .iter()
        .any(|(id, _)| graph.known(id) == Some(Known::Class(Role::Algorithm)))
    {
        findings.push(Finding::refused(
            Rule::UnknownName,
            KEY,
            "names an algorithm, which loading could call",
        ));
    }
    if let Some(error) = failure {
        findings.push(Finding::refused(
            Rule::Unreadable,
            "file",
            error.message().clone(),
        ));
    }
    Ok(Screened {
        findings,
        is_of_sb3: is_policy || names.iter().any(|(module, name)| is_of_sb3(module, name)),
        is_policy,
        runs_code: has_code
            || names
                .iter()
                .any(|(module, name)| names::is_hostile(module, name)),
        is_of_tensorflow: names.iter().any(|(module, _)| is_of_tensorflow(module)),
    })
}

/// What cloudpickle, dill and the copies of them in other packages make functions and classes with.
fn builds_code(module: &str, name: &str) -> bool {
    let is_of_pickler = module
        .split('.')
        .any(|part| matches!(part, "cloudpickle" | "dill"));
    let builds = ["code", "func", "skel", "_builtin_type", "_create_type"]
        .iter()
        .any(|word| name.contains(word));
    is_of_pickler && builds
        || matches!(
            (module, name),
            ("types", "CodeType" | "FunctionType" | "LambdaType") | ("marshal", _)
        )
}

fn is_of_sb3(module: &str, name: &str) -> bool {
    let package = module.split('.').next().unwrap_or(module);
    matches!(package, "stable_baselines3" | "sb3_contrib" | "rl_zoo3")
        || name.contains("VecNormalize")
        || name.contains("ReplayBuffer")
}

fn audit(graph: &Graph, reading: &Reading) -> Result<Contents> {
    let mut audit = Audit::new(graph, Place::Data, reading.budget);
    for (id, _) in graph.iter() {
        let class = graph
            .name(id)
            .and_then(|(module, name)| ClassName::new(module, name).ok());
        if class.is_some_and(|class| reading.allowed.name_for(&class).is_some()) {
            audit.accept(id);
        } else if let Some(owner) = owner_of_dummy_schedule(graph, id) {
            audit.accept(id);
            audit.accept(owner);
        }
    }
    audit.rest()
}

/// `policy.save()` puts a static method of SB3's in the place of the learning rate.
fn owner_of_dummy_schedule(graph: &Graph, id: Id) -> Option<Id> {
    let (Known::Code(Code::GetAttr), call) = graph.known_call(id)? else {
        return None;
    };
    let &[owner, attribute] = &call.args[..] else {
        return None;
    };
    let is_dummy = graph.name(owner)? == ("stable_baselines3.common.policies", "BasePolicy")
        && graph.str(attribute)? == "_dummy_schedule";
    if is_dummy && call.is_bare() {
        Some(owner)
    } else {
        None
    }
}

/// Why a file that is none of the three cannot be read. Any dangerous name in it is reported too.
pub(crate) fn what_else(probe: Probe, reading: &mut Reading) -> Result<Error> {
    let head = probe.head.clone();
    let is_torch = probe.content == Content::Torch;
    if !magic::is_zip(&head) && archive::hides_checkpoint(&probe.blob) {
        return Ok(archive::behind_prefix());
    }
    if !magic::is_pickle(&head) && !magic::is_zip(&head) {
        return Ok(archive::what_else(&head));
    }
    let screened = match screen(probe, reading) {
        Err(error) if error.kind() == ErrorKind::Io => return Err(error),
        Err(_) => return Ok(archive::what_else(&head)),
        Ok(screened) => screened,
    };
    for finding in screened
        .findings
        .into_iter()
        .filter(|finding| finding.rule == Rule::DangerousName)
    {
        reading.report(finding);
    }
    Ok(if screened.is_policy {
        Error::foreign(
            "this is a policy.save() file, which holds a policy's weights, spaces and arguments \
             and none of the algorithm; pass the .zip that model.save() wrote",
        )
    } else if screened.is_of_tensorflow {
        Error::foreign(
            "this is a pickle of the TensorFlow stable-baselines, not of SB3; its values must be \
             copied over by hand",
        )
    } else if is_torch && screened.is_of_sb3 {
        Error::foreign(
            "this is a whole object that torch.save() pickled, such as a policy; pass the .zip \
             that model.save() wrote",
        )
    } else {
        archive::what_else(&head)
    })
}
