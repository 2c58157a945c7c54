//! Gives a pickle's graph its meaning as a [`Value`]. What has none is refused at the nearest key.

use std::collections::BTreeSet;

use super::audit::Audit;
use super::contents::unknown_names;
use super::enums::enum_member;
use super::pathlib;
use super::{BUFFER, STATISTICS};
use crate::base::text::shortened;
use crate::base::{Error, ErrorKind, Result, limits};
use crate::lint::{Finding, Outcome, Reading, Rule};
use crate::model::{ClassName, DType, Map, RecordKind, Space, SpaceKind, Value};
use crate::python::names::{Known, Place};
use crate::python::numpy::{self, Numpy};
use crate::python::pickle::{Broken, Call, Graph, Id, Node};
use crate::python::torch::{self, Storages};

/// A space's attributes that follow from its others, and its random generator.
const DERIVED: [&str; 10] = [
    "np_random",
    "_np_random",
    "bounded_below",
    "bounded_above",
    "low_repr",
    "high_repr",
    "_char_set",
    "_char_index",
    "_char_str",
    "sort_keys",
];
/// The keys whose values SB3 converts or makes anew on every load.
const REBUILT: [&str; 3] = ["train_freq", "target_entropy", "_last_lstm_states"];
const BYTEARRAY: &str = "a bytearray becomes bytes";
const SPACE_FIELDS: [&str; 5] = ["shape", "_shape", "dtype", "min_length", "_char_list"];

/// What the archive says of the software that wrote its pickles.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    pub python_minor: Option<u32>,
    pub is_numpy_1: Option<bool>,
    /// Whether the pickle is a file of its own.
    pub is_standalone: bool,
    pub numpy_2_minor: Option<u32>,
}

pub(super) struct Decoder<'a, 'r> {
    pub graph: &'a Graph,
    pub reading: &'a mut Reading<'r>,
    pub audit: Audit<'a>,
    pub origin: Origin,
    storages: Storages,
    /// The dotted key of the value being read. It stops growing inside anything but a dict.
    pub path: String,
    is_frozen: bool,
    place: Place,
    /// Inside something that is built anew from its parts, such as a space, the parts' own types do not matter.
    is_rebuilt: bool,
    /// Each Python type that the value loses, with what it becomes.
    lost_types: BTreeSet<&'static str>,
}

/// Returns early with a value that was refused.
macro_rules! taken {
    ($value:expr) => {
        match $value? {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}

/// The value of one pickle, or `None` if it was refused.
pub(super) fn decode(
    key: &str,
    parsed: Result<(Graph, Storages), Broken>,
    place: Place,
    origin: Origin,
    reading: &mut Reading,
) -> Result<Option<Value>> {
    let (graph, storages) = parsed.map_err(|broken| {
        let outcome = if reading.is_edited(key) {
            Outcome::Loss
        } else {
            Outcome::Refused
        };
        unknown_names(&broken.partial)
            .causes()
            .into_iter()
            .for_each(|(rule, message)| reading.report(Finding::new(rule, outcome, key, message)));
        broken.error
    })?;
    let mut audit = Audit::new(&graph, place, reading.budget);
    audit.devices.clone_from(&storages.devices);
    let mut decoder = Decoder {
        graph: &graph,
        reading,
        audit,
        origin,
        storages,
        path: key.to_owned(),
        is_frozen: place == Place::Torch,
        place,
        is_rebuilt: REBUILT.contains(&key),
        lost_types: BTreeSet::new(),
    };
    let value = decoder.value(graph.root, 0)?;
    decoder.path = key.to_owned();
    let rest = decoder.audit.rest()?;
    let is_clean = rest.code.is_empty() && rest.causes().is_empty();
    if !is_clean {
        decoder.refuse_contents(&rest, None)?;
    }
    decoder
        .audit
        .portability(key)
        .into_iter()
        .for_each(|finding| decoder.reading.report(finding));
    if is_clean && value.is_some() && !decoder.lost_types.is_empty() {
        let changes: Vec<_> = decoder.lost_types.iter().copied().collect();
        decoder.reading.report(Finding::changed(
            Rule::TypeChanged,
            key,
            format!("keeps its value, but {}", changes.join(", and ")),
        ));
    }
    Ok(value.filter(|_| is_clean))
}

impl Decoder<'_, '_> {
    fn value(&mut self, id: Id, depth: usize) -> Result<Option<Value>> {
        let advice = |error| {
            Error::new(
                ErrorKind::Limit,
                format!("{error}, as one that contains itself is; --drop or --set its key"),
            )
        };
        limits::NESTING.check(depth).map_err(advice)?;
        self.reading.budget.values.charge(1)?;
        match self.node(id, depth) {
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Invalid) => {
                self.refuse_value(id, &format!("holds {error}"))
            }
            other => other,
        }
    }

    fn lose_type(&mut self, change: &'static str) {
        if !self.is_rebuilt
            && !self.lost_types.contains(change)
            && !self.reading.is_edited(&self.path)
        {
            self.lost_types.insert(change);
        }
    }

    fn rebuilt<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let was_rebuilt = std::mem::replace(&mut self.is_rebuilt, true);
        let result = self.frozen(read);
        self.is_rebuilt = was_rebuilt;
        result
    }

    fn text(&self, text: &str) -> Result<Value> {
        self.reading
            .budget
            .text
            .charge(text.len() as u64)
            .map(|()| text.into())
    }

    fn node(&mut self, id: Id, depth: usize) -> Result<Option<Value>> {
        let (graph, budget) = (self.graph, self.reading.budget);
        if let Some(tensor) = torch::tensor(graph, id, &self.storages, budget)? {
            // A member's tensors are copied into parameters that SB3 makes itself.
            if self.place != Place::Torch && torch::requires_grad(graph, id) {
                self.reading.report(Finding::changed(
                    Rule::UnsupportedValue,
                    &self.path,
                    "holds a tensor that loses its requires_grad",
                ));
            }
            if self.place != Place::Torch
                && matches!(graph.known_call(id), Some((Known::RebuildParameter, _)))
            {
                self.lose_type("a Parameter becomes a tensor");
            }
            return Ok(Some(Value::Tensor(tensor)));
        }
        if numpy::is_big_endian(graph, id) {
            self.lose_type("big-endian numpy data becomes little-endian");
        }
        Ok(Some(
            match (&graph[id], numpy::decode(graph, id, budget)?) {
                // `numpy.float32` itself, which can be called where a dtype cannot. numpy 1 has no `bool`.
                (Node::Name(_), Some(Numpy::DType(dtype))) if !self.is_rebuilt => {
                    ClassName::literal(
                        "numpy",
                        if dtype == DType::Bool {
                            "bool_"
                        } else {
                            dtype.name()
                        },
                    )
                    .into()
                }
                (_, Some(Numpy::DType(dtype))) => Value::DType(dtype),
                (_, Some(Numpy::Scalar(value, _))) => {
                    // In a `.pth` member it has a finding of its own.
                    if self.place != Place::Torch {
                        self.lose_type("a numpy scalar becomes Python's own");
                    }
                    value
                }
                (_, Some(Numpy::Array(array))) => Value::Array(array),
                (_, Some(Numpy::Strings(shape, items))) => {
                    let message = "is an array of strings, and gets the dtype `object`";
                    self.reading.report(Finding::new(
                        Rule::UnsupportedValue,
                        Outcome::Loss,
                        &self.path,
                        message,
                    ));
                    Value::ObjectArray(shape.into(), items)
                }
                (_, Some(Numpy::Objects(shape, items))) => {
                    Value::ObjectArray(shape.into(), taken!(self.items(items, depth)))
                }
                (Node::None, _) => Value::None,
                (Node::Bool(value), _) => Value::Bool(*value),
                (Node::Int(value), _) => Value::Int(*value),
                (Node::Float(value), _) => Value::Float(*value),
                (Node::Str(text), _) => self.text(text)?,
                (Node::Bytes(_), _) => self.bytes(id)?,
                (Node::ByteArray(_), _) => {
                    self.lose_type(BYTEARRAY);
                    self.bytes(id)?
                }
                (Node::List(items), _) => Value::List(taken!(self.items(items, depth))),
                (Node::Tuple(items), _) => Value::Tuple(taken!(self.items(items, depth))),
                (Node::Set(items), _) => Value::Set(taken!(self.items(items, depth))),
                (Node::FrozenSet(items), _) => Value::FrozenSet(taken!(self.items(items, depth))),
                (Node::Dict(entries), _) => Value::Dict(taken!(self.entries(entries, depth))),
                (Node::BigInt, _) => {
                    return Err(Error::unsupported("an integer of more than 128 bits"));
                }
                (Node::Persistent(_), _) => {
                    return Err(Error::unsupported("a torch storage outside a tensor"));
                }
                (Node::Name(_), _) => return self.name(id),
                (Node::Call(call), _) => return self.call(id, call, depth),
            },
        ))
    }

    fn bytes(&self, id: Id) -> Result<Value> {
        let bytes = numpy::bytes(self.graph, id, self.reading.budget)?;
        self.reading.budget.text.charge(bytes.len())?;
        Ok(Value::Bytes(bytes.bytes()?.into_owned()))
    }

    fn frozen<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let was_frozen = std::mem::replace(&mut self.is_frozen, true);
        let result = read(self);
        self.is_frozen = was_frozen;
        result
    }

    /// Reads all, so that every refusal is reported.
    fn items(&mut self, ids: &[Id], depth: usize) -> Result<Option<Vec<Value>>> {
        let (mut items, mut is_whole) = (Vec::new(), true);
        for &id in ids {
            match self.frozen(|this| this.value(id, depth + 1))? {
                Some(item) => items.push(item),
                None => is_whole = false,
            }
        }
        items.shrink_to_fit();
        Ok(is_whole.then_some(items))
    }

    /// An entry that is refused under a key of its own is left out, and the rest stand.
    fn entries(&mut self, ids: &[(Id, Id)], depth: usize) -> Result<Option<Vec<(Value, Value)>>> {
        let (mut entries, mut is_whole, parent) = (Vec::new(), true, self.path.len());
        for &(key, value) in ids {
            let key = self.frozen(|this| this.value(key, depth + 1))?;
            let value = match key
                .as_ref()
                .and_then(Value::as_str)
                .filter(|name| !self.is_frozen && name.len() < 200)
            {
                Some(name) => {
                    self.path.extend([".", name]);
                    let value = self.value(value, depth + 1)?;
                    self.path.truncate(parent);
                    value
                }
                None => self
                    .frozen(|this| this.value(value, depth + 1))?
                    .or_else(|| {
                        is_whole = false;
                        None
                    }),
            };
            is_whole &= key.is_some();
            entries.extend(key.zip(value));
        }
        entries.shrink_to_fit();
        Ok(is_whole.then_some(entries))
    }

    fn call(&mut self, id: Id, call: &Call, depth: usize) -> Result<Option<Value>> {
        let graph = self.graph;
        if let Some(member) = enum_member(graph, id) {
            // A buffer gets its enum back when it is written.
            if !self.path.starts_with("buffer.") {
                self.lose_type("an enum of SB3's becomes its name, which SB3 also takes");
            }
            return Ok(Some(Value::Str(member)));
        }
        let (class, args) = match (graph.known(call.callee), call.args.as_slice()) {
            (Some(Known::Reconstructor), &[class, base, state])
                if graph.known(base) == Some(Known::PlainType) =>
            {
                (class, graph.sequence(state).unwrap_or_default())
            }
            (_, args) => (call.callee, args),
        };
        if depth == 0
            && self.is_whole_file()
            && graph.name(class).is_some()
            && graph.known(class).is_none()
        {
            return self.subclass(id, call, class, depth);
        }
        let Some(known) = graph
            .known(class)
            .filter(|known| !matches!(known, Known::Code(_)))
        else {
            return self.callable(id);
        };
        let only_entries = call.keywords.is_none() && call.items.is_empty();
        Ok(Some(match (known, args) {
            // A `state_dict` has its `_metadata` as state, which only says how old each layer's code was.
            (Known::OrderedDict, [])
                if only_entries && (call.state.is_none() || self.has_only_metadata(call)) =>
            {
                if self.place != Place::Torch {
                    self.lose_type("an OrderedDict becomes a dict");
                }
                Value::Dict(taken!(self.entries(&call.entries, depth)))
            }
            (Known::DefaultDict, factory @ ([] | [_])) if only_entries && call.state.is_none() => {
                factory
                    .iter()
                    .try_for_each(|&factory| self.leave_behind(factory))?;
                self.reading.report(Finding::new(
                    Rule::UnsupportedValue,
                    Outcome::Loss,
                    &self.path,
                    "is a defaultdict, and becomes a plain dict",
                ));
                Value::Dict(taken!(self.entries(&call.entries, depth)))
            }
            (Known::Deque, [] | [_] | [_, _])
                if call.entries.is_empty() && call.state.is_none() =>
            {
                let given = args
                    .first()
                    .map_or(Some(&[][..]), |&items| graph.sequence(items));
                let most = args
                    .get(1)
                    .filter(|&&most| !graph.is_none(most))
                    .map(|&most| graph.size(most).ok_or_else(|| self.malformed(class)));
                Value::Deque(
                    taken!(self.items(
                        &[given.ok_or_else(|| self.malformed(class))?, &call.items].concat(),
                        depth
                    )),
                    most.transpose()?,
                )
            }
            (Known::Space(kind), _) if call.has_only_state() => {
                taken!(self.rebuilt(|this| this.space(kind, args, call.state, depth))).into()
            }
            (Known::Record(kind), []) if call.has_only_state() => {
                taken!(self.record(kind, class, call.state, depth))
            }
            (Known::RandomState, _) => return Err(Error::unsupported("a numpy random generator")),
            _ if !call.is_bare() => return Err(self.malformed(class)),
            (Known::Bytes | Known::Encode, _) => {
                if graph
                    .name(class)
                    .is_some_and(|(_, name)| name == "bytearray")
                {
                    self.lose_type(BYTEARRAY);
                }
                self.bytes(id)?
            }
            (Known::Set | Known::FrozenSet | Known::TorchSize, &[items]) => {
                let items = taken!(self.items(
                    graph.sequence(items).ok_or_else(|| self.malformed(class))?,
                    depth
                ));
                match known {
                    Known::Set => Value::Set(items),
                    Known::FrozenSet => Value::FrozenSet(items),
                    _ => {
                        self.lose_type("a torch.Size becomes a tuple");
                        Value::Tuple(items)
                    }
                }
            }
            (Known::TrainFreq | Known::RnnStates, [_, _]) => {
                self.lose_type("a named tuple becomes a plain one");
                Value::Tuple(taken!(self.items(args, depth)))
            }
            (Known::Complex, &[real, imaginary]) => match (&graph[real], &graph[imaginary]) {
                (Node::Float(real), Node::Float(imaginary)) => Value::Complex(*real, *imaginary),
                _ => return Err(self.malformed(class)),
            },
            (Known::Device, _) => self.device(args),
            (Known::Path, parts) => {
                let parts = taken!(self.items(parts, depth));
                let parts: Vec<_> = parts
                    .iter()
                    .map(Value::as_str)
                    .collect::<Option<_>>()
                    .ok_or_else(|| self.malformed(class))?;
                Value::Str(pathlib::joined(
                    &parts,
                    graph
                        .name(class)
                        .is_some_and(|(_, name)| name.contains("Windows")),
                ))
            }
            _ => return Err(self.malformed(class)),
        }))
    }

    fn has_only_metadata(&self, call: &Call) -> bool {
        let attributes = call.state.and_then(|state| self.graph.dict(state));
        attributes.is_some_and(|attributes| {
            attributes
                .iter()
                .all(|&(name, _)| self.graph.str(name) == Some("_metadata"))
        })
    }

    fn device(&mut self, args: &[Id]) -> Value {
        // SB3 itself sets the device of a policy and of a buffer that it loads.
        let is_replaced = matches!(
            self.path.as_str(),
            "device" | "policy_kwargs.device" | "buffer.device"
        );
        if !is_replaced && !matches!(args, &[kind] if self.graph.str(kind) == Some("cpu")) {
            self.reading.report(Finding::changed(
                Rule::PlatformObject,
                &self.path,
                "holds a torch device, which becomes the CPU",
            ));
        }
        if self.place == Place::Torch {
            self.lose_type("a torch device becomes a string");
            return "cpu".into();
        }
        Value::Object(ClassName::literal("torch", "device"), Box::default())
    }

    fn is_whole_file(&self) -> bool {
        self.origin.is_standalone && [STATISTICS, BUFFER].contains(&self.path.as_str())
    }

    /// Statistics or a replay buffer of a user's subclass, which keeps its name if it is allowed.
    fn subclass(&mut self, id: Id, call: &Call, class: Id, depth: usize) -> Result<Option<Value>> {
        let (module, name) = self.graph.name(class).unwrap_or_default();
        let named = ClassName::new(module, name)
            .ok()
            .filter(|class| !class.is_forbidden());
        let is_plain_instance = call.is_new && call.args.is_empty() && call.has_only_state();
        let (Some(named), true) = (named, is_plain_instance) else {
            return self.callable(id);
        };
        self.audit.accept(id);
        self.audit.accept(class);
        let kept = self.reading.class_that_stays(&self.path, named, false);
        let Value::Object(_, fields) =
            taken!(self.record(RecordKind::Namespace, class, call.state, depth))
        else {
            return Ok(None);
        };
        Ok(Some(Value::Object(kept, fields)))
    }

    fn malformed(&self, class: Id) -> Error {
        let (module, name) = self.graph.name(class).unwrap_or_default();
        Error::unsupported(format!(
            "an object of {module}.{name} that has no portable form"
        ))
    }

    fn record(
        &mut self,
        kind: RecordKind,
        class: Id,
        state: Option<Id>,
        depth: usize,
    ) -> Result<Option<Value>> {
        let (module, name) = self.graph.name(class).unwrap_or_default();
        let is_whole_file = depth == 0 && self.is_whole_file();
        let entries = state
            .map_or(Some(&[][..]), |state| self.graph.dict(state))
            .filter(|_| kind != RecordKind::VecNormalize || is_whole_file);
        let entries = entries.ok_or_else(|| self.malformed(class))?;
        // A field of SB3's own objects cannot be dropped alone.
        let entries = if is_whole_file || kind == RecordKind::Namespace {
            self.entries(entries, depth)
        } else if kind == RecordKind::Moments && self.origin.is_standalone {
            self.rebuilt(|this| this.entries(entries, depth))
        } else {
            self.frozen(|this| this.entries(entries, depth))
        };
        let fields = Value::Dict(taken!(entries))
            .into_map()
            .ok_or_else(|| self.malformed(class))?;
        Ok(Some(Value::Object(
            ClassName::literal(module, name),
            Box::new(fields),
        )))
    }

    fn space(
        &mut self,
        kind: SpaceKind,
        args: &[Id],
        state: Option<Id>,
        depth: usize,
    ) -> Result<Option<Space>> {
        let graph = self.graph;
        let wrong = || {
            Error::unsupported(format!(
                "a {} space that Gymnasium would not build",
                kind.path().1
            ))
        };
        let attributes = state
            .map_or(Some(&[][..]), |state| graph.dict(state))
            .filter(|_| args.len() <= kind.parameters().len())
            .ok_or_else(wrong)?;
        self.reading.budget.values.charge(attributes.len() as u64)?;
        let attributes = attributes
            .iter()
            .map(|&(key, value)| (graph.str(key).unwrap_or_default(), value));
        let mut fields = Map::new();
        for (name, id) in kind
            .parameters()
            .iter()
            .copied()
            .zip(args.iter().copied())
            .chain(attributes)
        {
            if (kind, name) == (SpaceKind::Text, "dtype") {
                // It is always `str`.
            } else if kind.parameters().contains(&name) || SPACE_FIELDS.contains(&name) {
                fields.insert(name, taken!(self.value(id, depth + 1)));
            } else if !DERIVED.contains(&name) {
                let message = format!(
                    "has an attribute `{}` of its own, which is left out",
                    shortened(name, 50)
                );
                self.reading.budget.callables.charge(1)?;
                self.reading.report(Finding::new(
                    Rule::UnsupportedValue,
                    Outcome::Loss,
                    &self.path,
                    message,
                ));
            }
        }
        Space::from_fields(kind, &fields, self.reading.budget).map(Some)
    }
}
