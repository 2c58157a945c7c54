//! Gives the calls of a pickle their meaning: containers, spaces and SB3's own objects.

use super::{BYTEARRAY, Decoder};
use crate::error::{Error, Result};
use crate::formats::sb3::enums::enum_member;
use crate::formats::sb3::{BUFFER, STATISTICS, pathlib};
use crate::lint::{Finding, Outcome, Rule};
use crate::model::{ClassName, Map, RecordKind, Space, SpaceKind, Value};
use crate::pickle::names::{Known, Place};
use crate::pickle::{Call, Id, Node};
use crate::text::shortened;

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
const SPACE_FIELDS: [&str; 5] = ["shape", "_shape", "dtype", "min_length", "_char_list"];

impl<'a> Decoder<'a, '_> {
    pub(super) fn call(&mut self, id: Id, call: &Call, depth: usize) -> Result<Option<Value>> {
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
            // A `state_dict` has its `_metadata` as state, which only says how old each layer's
            // code was.
            (Known::OrderedDict, [])
                if only_entries && (call.state.is_none() || self.has_only_metadata(call)) =>
            {
                if self.place != Place::Torch {
                    self.lose_type("an OrderedDict becomes a dict");
                }
                Value::Dict(taken!(self.entries(&call.entries, depth)))
            }
            (Known::DefaultDict, factory @ ([] | [_])) if only_entries && call.state.is_none() => {
                for &factory in factory {
                    self.leave_behind(factory)?;
                }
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
                taken!(self.deque(class, args, call, depth))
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
            (Known::Path, parts) => taken!(self.pathlib_path(class, parts, depth)),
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
        let named = match named {
            Some(named) if is_plain_instance => named,
            _ => return self.callable(id),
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
        if kind == RecordKind::VecNormalize && !is_whole_file {
            return Err(self.malformed(class));
        }
        let entries = self
            .attributes(state)
            .ok_or_else(|| self.malformed(class))?;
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
        let attributes = match self.attributes(state) {
            Some(attributes) if args.len() <= kind.parameters().len() => attributes,
            _ => {
                let (_, name) = kind.path();
                return Err(Error::unsupported(format!(
                    "a {name} space that Gymnasium would not build"
                )));
            }
        };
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

    fn deque(
        &mut self,
        class: Id,
        args: &[Id],
        call: &Call,
        depth: usize,
    ) -> Result<Option<Value>> {
        let graph = self.graph;
        let given = match args.first() {
            Some(&items) => graph.sequence(items).ok_or_else(|| self.malformed(class))?,
            None => &[],
        };
        let items = taken!(self.items(&[given, &call.items].concat(), depth));
        let most = match args.get(1) {
            Some(&most) if !graph.is_none(most) => {
                Some(graph.size(most).ok_or_else(|| self.malformed(class))?)
            }
            _ => None,
        };
        Ok(Some(Value::Deque(items, most)))
    }

    fn pathlib_path(&mut self, class: Id, parts: &[Id], depth: usize) -> Result<Option<Value>> {
        let parts = taken!(self.items(parts, depth));
        let parts: Option<Vec<_>> = parts.iter().map(Value::as_str).collect();
        let parts = parts.ok_or_else(|| self.malformed(class))?;
        let (_, name) = self.graph.name(class).unwrap_or_default();
        Ok(Some(Value::Str(pathlib::joined(
            &parts,
            name.contains("Windows"),
        ))))
    }

    /// The entries of an object's state. `None` if it has a state that is not a dict.
    fn attributes(&self, state: Option<Id>) -> Option<&'a [(Id, Id)]> {
        match state {
            Some(state) => self.graph.dict(state),
            None => Some(&[]),
        }
    }
}
