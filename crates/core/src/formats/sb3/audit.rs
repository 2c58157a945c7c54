//! Accounts for every name and call of a pickle, whether or not its result is used.

use std::collections::{BTreeSet, HashMap};

use foldhash::HashSet;

use super::contents::{Contents, dotted, unknown_names};
use super::enums::enum_member;
use crate::bytecode::{attachment, builtin_type, definition, python_versions};
use crate::error::{ErrorKind, Result};
use crate::limits::Budget;
use crate::lint::{Finding, Rule};
use crate::model::{Release, is_dangerous};
use crate::pickle::names::{Code, Known, Place};
use crate::pickle::{Call, Graph, Id, Node};
use crate::pickle::{numpy, torch};
use crate::text::listed;

/// The types of `types` that cloudpickle builds functions and their data from.
const BUILT_TYPES: [&str; 7] = [
    "CodeType",
    "LambdaType",
    "FunctionType",
    "MethodType",
    "MappingProxyType",
    "SimpleNamespace",
    "CellType",
];

pub(super) struct Audit<'a> {
    graph: &'a Graph,
    budget: &'a Budget,
    place: Place,
    /// What cloudpickle attaches to each function and class, and the call that does so.
    pub states: HashMap<Id, Id>,
    setters: HashMap<Id, Id>,
    is_claimed: Vec<bool>,
    /// Loaders that the pickle hands to something else, which could call them on bytes that were
    /// never read.
    handed_loaders: HashSet<Id>,
    pub devices: BTreeSet<String>,
    /// What the pickle's own names show, if it has any of numpy's.
    pub is_numpy_1: Option<bool>,
}

impl<'a> Audit<'a> {
    pub fn new(graph: &'a Graph, place: Place, budget: &'a Budget) -> Self {
        let mut states = HashMap::new();
        let mut setters = HashMap::new();
        for (id, _) in graph.iter() {
            let Some((target, state)) = attachment(graph, id) else {
                continue;
            };
            states.entry(target).or_insert(state);
            setters.entry(target).or_insert(id);
        }
        let is_numpy_1 = is_numpy_1(graph);
        let is_claimed = vec![false; graph.len()];
        Self {
            graph,
            budget,
            place,
            is_numpy_1,
            states,
            setters,
            is_claimed,
            handed_loaders: handed_loaders(graph),
            devices: BTreeSet::new(),
        }
    }

    /// Takes a name out of the audit: the caller has judged it.
    pub fn accept(&mut self, id: Id) {
        self.is_claimed[id.0 as usize] = true;
    }

    /// Marks what `root` leads to and `marks` lacks, and returns that.
    fn reach(&self, root: Id, marks: &mut [bool]) -> Vec<Id> {
        let mut pending = vec![root];
        let mut reached = Vec::new();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut marks[id.0 as usize], true) {
                reached.push(id);
                self.graph.push_children(id, &mut pending);
                pending.extend(self.setters.get(&id));
            }
        }
        reached
    }

    /// Takes a callable, or a value that is refused, out of the audit and says what it holds.
    pub fn claim(&mut self, root: Id) -> Result<Contents> {
        let mut marks = std::mem::take(&mut self.is_claimed);
        let reached = self.reach(root, &mut marks);
        self.is_claimed = marks;
        let mut contents = Contents::default();
        let place = if self.place == Place::Torch {
            Place::Torch
        } else {
            Place::Schedule
        };
        for id in reached {
            self.note(id, place, &mut contents)?;
        }
        Ok(contents)
    }

    /// What is left once the value has been read. A sound pickle leaves nothing.
    pub fn rest(&mut self) -> Result<Contents> {
        let graph = self.graph;
        let mut contents = Contents::default();
        let mut is_used = vec![false; graph.len()];
        self.reach(graph.root, &mut is_used);
        // cloudpickle discards the imports that a function needs, and the second copy of whatever
        // refers to itself.
        let has_bytecode = graph
            .iter()
            .any(|(id, _)| builtin_type(graph, id) == Some("CodeType"));
        let used_callees: HashSet<_> = graph
            .iter()
            .filter(|(id, _)| is_used[id.0 as usize])
            .filter_map(|(id, _)| Some(graph.call(id)?.callee))
            .collect();
        for (id, node) in graph.iter() {
            let is_used = is_used[id.0 as usize];
            if self.is_claimed[id.0 as usize] {
                continue;
            }
            let place = if has_bytecode && !is_used {
                Place::Schedule
            } else {
                self.place
            };
            self.note(id, place, &mut contents)?;
            if let Node::Call(call) = node
                && !is_used
                && !has_bytecode
            {
                // Python's pickler builds an object that refers to itself twice, and discards the
                // second.
                let is_duplicate = used_callees.contains(&call.callee);
                let set = if is_duplicate {
                    &mut contents.called
                } else {
                    &mut contents.odd
                };
                set.insert(self.describe(call.callee));
            }
        }
        if has_bytecode {
            contents.machinery.clear();
            contents.code.retain(|id| is_used[id.0 as usize]);
        }
        Ok(contents)
    }

    fn describe(&self, callee: Id) -> String {
        self.graph.name(callee).map_or_else(
            || "the result of another call".to_owned(),
            |(module, name)| dotted(module, name),
        )
    }

    fn note(&mut self, id: Id, place: Place, contents: &mut Contents) -> Result<()> {
        match (&self.graph[id], self.graph.known(id)) {
            (Node::Name(name), None) if is_dangerous(&name.0, &name.1) => {
                contents.dangerous.insert(dotted(&name.0, &name.1));
            }
            (Node::Name(name), None) => {
                contents.named.insert(dotted(&name.0, &name.1));
            }
            (Node::Name(name), _) if self.handed_loaders.contains(&id) => {
                contents.dangerous.insert(dotted(&name.0, &name.1));
            }
            // Enums of Python 3.11 are `getattr(class, name)`; the call is judged instead.
            (_, Some(Known::Code(Code::GetAttr))) if place == Place::Data => {}
            (Node::Name(name), Some(known)) if known.place() > place || needs_bytecode(known) => {
                contents.machinery.insert(dotted(&name.0, &name.1));
            }
            (Node::Call(call), _) if !self.is_sound(id, call, place, contents)? => {
                contents.odd.insert(self.describe(call.callee));
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether a real file could hold this call. A call to an unknown name is noted as that
    /// instead.
    fn is_sound(
        &mut self,
        id: Id,
        call: &Call,
        place: Place,
        contents: &mut Contents,
    ) -> Result<bool> {
        let graph = self.graph;
        let Some(known) = graph.known(call.callee) else {
            if let Some((module, name)) = graph.name(call.callee) {
                if is_dangerous(module, name) {
                    contents.dangerous.insert(dotted(module, name));
                } else {
                    contents.called.insert(dotted(module, name));
                }
                return Ok(true);
            }
            let built = builtin_type(graph, call.callee);
            if built == Some("CodeType") {
                contents.code.push(id);
            }
            let is_machinery = match graph.known_call(definition(graph, call.callee)) {
                Some((Known::Code(Code::MakeClass), _)) => call.is_new,
                Some((Known::Code(Code::MakeEnum), _)) => true,
                _ => built.is_some_and(|name| BUILT_TYPES.contains(&name)),
            };
            return Ok(self.note_object(is_machinery, call, contents));
        };
        match known {
            Known::Code(Code::GetAttr) if place != Place::Schedule => {
                Ok(self.note_object(enum_member(graph, id).is_some(), call, contents))
            }
            // numpy calls the second argument of a generator's constructor.
            Known::RandomState => Ok(call.args.iter().all(|&arg| {
                graph.name(arg).is_none() || graph.known(arg) == Some(Known::RandomState)
            })),
            Known::Reconstructor => Ok(matches!(call.args[..], [_, base, _]
                    if graph.known(base) == Some(Known::PlainType))),
            Known::Code(Code::FillFunction | Code::SetFunctionState | Code::SetClassState) => {
                let is_first = |(target, _)| {
                    self.setters.get(&target) == Some(&id) && graph.call(target).is_some()
                };
                Ok(attachment(graph, id).is_some_and(is_first) && call.is_bare())
            }
            Known::Code(Code::Import | Code::GetAttr | Code::BuiltinType | Code::Ufunc)
                if !call.is_bare() =>
            {
                Ok(false)
            }
            Known::Code(Code::Ufunc) => Ok(matches!(call.args[..], [module, _]
                    if graph.str(module).is_some_and(|module| module.starts_with("numpy.")))),
            Known::Encode => is_well_formed(numpy::bytes(graph, id, self.budget).map(drop)),
            Known::NdArray | Known::FromBuffer | Known::NumpyScalar => {
                is_well_formed(numpy::decode(graph, id, self.budget).map(drop))
            }
            Known::LoadFromBytes => is_well_formed(self.embedded(call, contents)),
            other => Ok(self.note_object(other.is_callable(), call, contents)),
        }
    }

    /// Any `__reduce__` may make such a call, as that of a torch layer does. It is refused, but it
    /// is no sign of tampering.
    fn note_object(&self, is_data: bool, call: &Call, contents: &mut Contents) -> bool {
        if !is_data {
            contents.called.insert(self.describe(call.callee));
        }
        true
    }

    fn embedded(&mut self, call: &Call, contents: &mut Contents) -> Result<()> {
        let broken = match torch::embedded_storage(self.graph, call, self.budget)? {
            Ok((_, storages)) => {
                self.devices.extend(storages.devices);
                return Ok(());
            }
            Err(broken) => broken,
        };
        let inner = unknown_names(&broken.partial);
        contents.dangerous.extend(inner.dangerous);
        contents.named.extend(inner.named);
        Err(broken.error)
    }

    /// As in `3.8 to 3.9`.
    pub fn pythons(&self, contents: &Contents) -> String {
        const EXAMINED: usize = 8;
        let ranges: Vec<_> = contents
            .code
            .iter()
            .take(EXAMINED)
            .filter_map(|&id| python_versions(self.graph, id, self.budget))
            .collect();
        let oldest = ranges.iter().map(|range| range.0).max();
        let newest = ranges.iter().map(|range| range.1).min();
        match (oldest, newest) {
            (Some(oldest), Some(newest)) if oldest == newest => format!("Python 3.{oldest}"),
            (Some(oldest), Some(newest)) if oldest < newest => {
                format!("Python 3.{oldest} to 3.{newest}")
            }
            (Some(_), _) => "several Python versions".to_owned(),
            _ => "an unknown Python".to_owned(),
        }
    }

    /// What makes the pickle fail on some machines, though it is harmless.
    pub fn portability(&self, key: &str) -> Vec<Finding> {
        let mut found: Vec<Finding> = Vec::new();
        for (id, _) in self.graph.iter() {
            if let Some(finding) = self.portability_of(key, id)
                && !found.contains(&finding)
            {
                found.push(finding);
            }
        }
        let devices: Vec<_> = self.devices.iter().collect();
        // SB3 moves a member's tensors to its own device, and makes the LSTM's states anew.
        if !devices.is_empty() && (self.place == Place::Torch || key == "_last_lstm_states") {
            found.push(Finding::fixed(
                Rule::DeviceTensor,
                key,
                format!("holds tensors on {}", listed(&devices)),
            ));
        } else if !devices.is_empty() {
            found.push(Finding::changed(
                Rule::DeviceTensor,
                key,
                format!(
                    "holds tensors on {}, which move to the CPU",
                    listed(&devices)
                ),
            ));
        }
        found
    }

    fn portability_of(&self, key: &str, id: Id) -> Option<Finding> {
        let (module, _) = self.graph.name(id)?;
        let known = self.graph.known(id)?;
        Some(match known {
            _ if module.starts_with("numpy._core") => Finding::fixed(
                Rule::NumpyPrivate,
                key,
                "names numpy._core, which numpy 1 lacks",
            )
            .failing_before(Release::v2(5)),
            Known::Space(_) if module.starts_with("gym.") => {
                Finding::fixed(Rule::GymSpace, key, "is a space of `gym`, not Gymnasium")
                    .failing_before(Release::NONE)
            }
            Known::RandomState => {
                // From SB3 2.5 on, numpy is new enough for every spelling.
                Finding::changed(
                    Rule::RandomGenerator,
                    key,
                    "holds a numpy random generator, which is left out",
                )
                .mattering_before(Release::v2(5))
            }
            Known::Code(Code::FloatSchedule | Code::ConstantSchedule | Code::LinearSchedule) => {
                Finding::fixed(
                    Rule::NewerFeature,
                    key,
                    "uses the schedule classes of SB3 2.7 and later",
                )
                .failing_before(Release::v2(7))
            }
            Known::Code(Code::ZooSchedule) => {
                Finding::fixed(Rule::ZooClass, key, "is RL Zoo's SimpleLinearSchedule")
            }
            Known::Path => Finding::changed(
                Rule::PlatformObject,
                key,
                "is a pathlib path of one system, and becomes a string",
            ),
            Known::NumpyScalar if self.place == Place::Torch => Finding::changed(
                Rule::PlatformObject,
                key,
                "holds a numpy scalar, which SB3 2.8 and later reject; it becomes a number",
            )
            .failing_before(Release::NONE),
            _ => return None,
        })
    }
}

/// A limit or a failed read says nothing of the call, and stays an error.
fn is_well_formed(result: Result<()>) -> Result<bool> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Limit | ErrorKind::Io) => Err(error),
        other => Ok(!other.is_err_and(|error| error.kind() == ErrorKind::Damaged)),
    }
}

fn handed_loaders(graph: &Graph) -> HashSet<Id> {
    let loaders: HashSet<_> = graph
        .iter()
        .map(|(id, _)| id)
        .filter(|&id| graph.known(id) == Some(Known::LoadFromBytes))
        .collect();
    let mut handed = HashSet::default();
    if loaders.is_empty() {
        return handed;
    }
    let mut children = Vec::new();
    for (id, node) in graph.iter() {
        children.clear();
        graph.push_children(id, &mut children);
        // A call's first child is its callee.
        let arguments = children
            .iter()
            .skip(usize::from(matches!(node, Node::Call(_))));
        handed.extend(arguments.filter(|child| loaders.contains(child)));
    }
    handed
}

fn needs_bytecode(known: Known) -> bool {
    let Known::Code(code) = known else {
        return false;
    };
    !matches!(
        code,
        Code::Partial
            | Code::Composition
            | Code::Pure
            | Code::Ufunc
            | Code::FloatSchedule
            | Code::ConstantSchedule
            | Code::LinearSchedule
            | Code::ZooSchedule
    )
}

/// Numpy 2 renamed `numpy.core`. `None` if the pickle names neither.
fn is_numpy_1(graph: &Graph) -> Option<bool> {
    graph.iter().find_map(|(id, _)| {
        let (module, _) = graph.name(id)?;
        match module.strip_prefix("numpy.")?.split('.').next()? {
            "core" => Some(true),
            "_core" => Some(false),
            _ => None,
        }
    })
}
