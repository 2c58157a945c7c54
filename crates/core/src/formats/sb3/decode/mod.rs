//! Gives a pickle's graph its meaning as a [`Value`]. What has none is refused at the nearest key.

use std::collections::BTreeSet;

use super::audit::Audit;
use super::contents::unknown_names;
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::lint::{Finding, Outcome, Reading, Rule};
use crate::model::{ClassName, DType, Value, keys};
use crate::pickle::names::{Known, Place};
use crate::pickle::numpy;
use crate::pickle::numpy::Numpy;
use crate::pickle::torch;
use crate::pickle::torch::Storages;
use crate::pickle::{Broken, Graph, Id, Node};

/// The keys whose values SB3 converts or makes anew on every load.
const REBUILT: [&str; 3] = [
    keys::TRAIN_FREQ.name,
    keys::TARGET_ENTROPY.name,
    "_last_lstm_states",
];
const BYTEARRAY: &str = "a bytearray becomes bytes";

/// What the archive says of the software that wrote its pickles.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub python_minor: Option<u32>,
    pub is_numpy_1: Option<bool>,
    /// Whether the pickle is a file of its own.
    pub is_standalone: bool,
    pub numpy_2_minor: Option<u32>,
}

impl Origin {
    /// Why bytecode from this Python cannot be read, if that is so.
    pub fn unknown_python(self) -> Option<String> {
        let newest = crate::bytecode::newest_python();
        let minor = self.python_minor.filter(|&minor| minor > newest.into())?;
        Some(format!(
            "system_info.txt names Python 3.{minor}, and this release reads bytecode up to 3.{newest}"
        ))
    }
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
    /// Inside something that is built anew from its parts, such as a space, the parts' own types do
    /// not matter.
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

mod objects;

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
        for (rule, message) in unknown_names(&broken.partial).causes() {
            reading.report(Finding::new(rule, outcome, key, message));
        }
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
    for finding in decoder.audit.portability(key) {
        decoder.reading.report(finding);
    }
    if is_clean && value.is_some() && !decoder.lost_types.is_empty() {
        let changes: Vec<_> = decoder.lost_types.iter().copied().collect();
        decoder.reading.report(Finding::changed(
            Rule::TypeChanged,
            key,
            format!("keeps its value, but {}", changes.join(", and ")),
        ));
    }
    if is_clean { Ok(value) } else { Ok(None) }
}

impl Decoder<'_, '_> {
    fn value(&mut self, id: Id, depth: usize) -> Result<Option<Value>> {
        let advice = |error| {
            Error::new(
                ErrorKind::Limit,
                format!(
                    "{error}, as one that contains itself is; drop its key, or set another value"
                ),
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
        self.reading.budget.text.charge(text.len() as u64)?;
        Ok(text.into())
    }

    fn node(&mut self, id: Id, depth: usize) -> Result<Option<Value>> {
        let graph = self.graph;
        let budget = self.reading.budget;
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
                // `numpy.float32` itself, which can be called where a dtype cannot. numpy 1 has no
                // `bool`.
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
        let mut items = Vec::new();
        let mut is_whole = true;
        for &id in ids {
            match self.frozen(|this| this.value(id, depth + 1))? {
                Some(item) => items.push(item),
                None => is_whole = false,
            }
        }
        items.shrink_to_fit();
        Ok(if is_whole { Some(items) } else { None })
    }

    /// An entry that is refused under a key of its own is left out, and the rest stand.
    fn entries(&mut self, ids: &[(Id, Id)], depth: usize) -> Result<Option<Vec<(Value, Value)>>> {
        let mut entries = Vec::new();
        let mut is_whole = true;
        let parent = self.path.len();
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
            if let (Some(key), Some(value)) = (key, value) {
                entries.push((key, value));
            }
        }
        entries.shrink_to_fit();
        Ok(if is_whole { Some(entries) } else { None })
    }
}
