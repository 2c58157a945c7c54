//! Reads functions, classes and data out of a pickle's graph, one object at a time and only when
//! asked.

use std::collections::HashMap;
use std::rc::Rc;

use super::cloudpickle::{builtin_type, definition};
use super::instruction::Collection;
use super::library;
use super::torch::{Item, table};
use super::types::Type;
use super::value::{Arguments, Array, Class, Fields, Function, Object, Value};
use crate::limits::Budget;
use crate::model::{DType, RecordKind, Tensor};
use crate::pickle::names::{Code, Known};
use crate::pickle::numpy;
use crate::pickle::numpy::Numpy;
use crate::pickle::{Call, Graph, Id, Node};
use crate::schedule::{Number, Table};

pub(super) struct Saved<'a> {
    pub graph: &'a Graph,
    pub budget: &'a Budget,
    /// What cloudpickle attaches to each function and class by side effect.
    pub states: &'a HashMap<Id, Id>,
    /// Whether a network is being read, which may use torch, spaces and what the user has imported.
    pub knows_torch: bool,
    /// A dict of what the user has imported, by `module:name`.
    pub imported: Option<Id>,
    objects: HashMap<Id, Rc<Object>>,
    /// Ids past the graph's own are for the members of enums.
    members: u32,
}

impl<'a> Saved<'a> {
    pub fn new(graph: &'a Graph, states: &'a HashMap<Id, Id>, budget: &'a Budget) -> Self {
        Self {
            graph,
            budget,
            states,
            knows_torch: false,
            imported: None,
            objects: HashMap::new(),
            members: 0,
        }
    }

    pub fn value(&self, id: Id) -> Value {
        let graph = self.graph;
        let id = definition(graph, id);
        let number = match &graph[id] {
            Node::None => return Value::None,
            Node::Bool(value) => Number::Bool(*value),
            Node::Int(value) => Number::Int(*value),
            Node::Float(value) => Number::Float(*value),
            Node::Name(name) => {
                let known = self.of_network(&name.0, &name.1);
                return known
                    .or_else(|| library::lookup(&name.0, &name.1))
                    .unwrap_or(Value::Saved(id));
            }
            Node::Call(call) => return self.plain_call(id, call).unwrap_or(Value::Saved(id)),
            _ => return Value::Saved(id),
        };
        Value::Number(number)
    }

    /// A name that only a network may use.
    pub fn of_network(&self, module: &str, name: &str) -> Option<Value> {
        let imported = || {
            let id = self
                .graph
                .field(self.imported?, &format!("{module}:{name}"))?;
            // What is only named there is no nearer to its code.
            let named = self.graph.name(id);
            let known = |(module, name)| {
                table::lookup(module, name).or_else(|| library::lookup(module, name))
            };
            named.map_or_else(|| Some(self.value(id)), known)
        };
        self.knows_torch
            .then(|| table::lookup(module, name).or_else(imported))
            .flatten()
    }

    /// A call whose result is a number or a function of the library.
    fn plain_call(&self, id: Id, call: &Call) -> Option<Value> {
        let graph = self.graph;
        match (graph.known(call.callee)?, call.args.as_slice()) {
            (Known::Code(Code::Ufunc), &[_, name]) => library::lookup("numpy", graph.str(name)?),
            (Known::NumpyScalar, _) => match numpy::decode(graph, id, self.budget).ok()?? {
                Numpy::Scalar(value, Some(dtype)) => {
                    typed(&value, dtype, is_numpy_1(graph, id)).map(Value::Number)
                }
                _ => None,
            },
            _ => None,
        }
    }

    pub fn object(&mut self, id: Id) -> Rc<Object> {
        if let Some(known) = self.objects.get(&id) {
            return Rc::clone(known);
        }
        let object = Rc::new(
            self.read(id)
                .unwrap_or_else(|| Object::Foreign(self.describe(id).into())),
        );
        self.objects.insert(id, Rc::clone(&object));
        object
    }

    fn describe(&self, id: Id) -> String {
        let dotted = |id| {
            self.graph
                .name(id)
                .map(|(module, name)| crate::text::shortened(&format!("{module}.{name}"), 100))
        };
        dotted(id)
            .or_else(|| dotted(self.graph.call(id)?.callee))
            .unwrap_or_else(|| "an object that is not plain data".to_owned())
    }

    fn values(&self, ids: &[Id]) -> Option<Vec<Value>> {
        self.budget.bytecode.charge(8 * ids.len() as u64).ok()?;
        Some(ids.iter().map(|&id| self.value(id)).collect())
    }

    /// Python's pickler never repeats a key, so the entries are taken as distinct.
    fn dict(&self, entries: &[(Id, Id)]) -> Option<Object> {
        Some(Object::Items(
            Collection::Dict,
            self.values(
                &entries
                    .iter()
                    .flat_map(|&(key, value)| [key, value])
                    .collect::<Vec<_>>(),
            )?,
        ))
    }

    /// The entries of a dict, or of each dict in a `(state, slots)` pair.
    fn fields(&self, state: Id) -> Option<Fields> {
        let mut fields = Vec::new();
        for &part in self
            .graph
            .sequence(state)
            .unwrap_or(&[state])
            .iter()
            .filter(|&&part| !self.graph.is_none(part))
        {
            for &(key, value) in self.graph.dict(part)? {
                let key = self.graph.str(key)?;
                self.budget.bytecode.charge(8 + key.len() as u64).ok()?;
                fields.push((key.into(), self.value(value)));
            }
        }
        Some(fields)
    }

    fn read(&mut self, id: Id) -> Option<Object> {
        let graph = self.graph;
        Some(match &graph[id] {
            Node::Str(text) => Object::Str(text.as_str().into()),
            Node::List(items) => Object::Items(Collection::List, self.values(items)?),
            Node::Tuple(items) => Object::Items(Collection::Tuple, self.values(items)?),
            Node::Set(items) | Node::FrozenSet(items) => {
                Object::Items(Collection::Set, self.values(items)?)
            }
            Node::Dict(entries) => self.dict(entries)?,
            // torch's functions are pickled as attributes of this.
            Node::Name(_) if graph.name(id) == Some(("torch._C", "_VariableFunctionsClass")) => {
                Object::Module("torch".into())
            }
            Node::Call(call) => {
                match (graph.known(call.callee), builtin_type(graph, call.callee)) {
                    (Some(Known::Code(code)), _) => self.code_part(id, code, call)?,
                    (Some(known), _) => self.data(id, known, call)?,
                    (_, Some(name)) if call.is_bare() => self.of_builtin_type(id, name, call)?,
                    (_, Some("SimpleNamespace")) => self.instance(Value::Native("object"), call)?,
                    _ => self.of_embedded_class(call)?,
                }
            }
            _ => return None,
        })
    }

    fn data(&mut self, id: Id, known: Known, call: &Call) -> Option<Object> {
        let graph = self.graph;
        Some(match (known, call.args.as_slice()) {
            (Known::OrderedDict, []) => self.dict(&call.entries)?,
            (Known::Set | Known::FrozenSet, &[items]) => {
                Object::Items(Collection::Set, self.values(graph.sequence(items)?)?)
            }
            (Known::Range, &[start, stop, step]) => {
                let bound = |id| graph.int(id).filter(|&bound| i64::try_from(bound).is_ok());
                Object::Range([
                    bound(start)?,
                    bound(stop)?,
                    bound(step).filter(|&step| step != 0)?,
                ])
            }
            (Known::Device, _) if self.knows_torch => Object::Torch(Item::Device),
            (Known::RebuildTensor | Known::RebuildTypedTensor, _) if self.knows_torch => {
                let saved =
                    crate::pickle::torch::tensor(graph, id, &Default::default(), self.budget);
                Object::Torch(Item::SavedTensor(saved.ok()??))
            }
            (Known::Record(RecordKind::Namespace), []) => {
                self.instance(Value::Native("object"), call)?
            }
            _ => match numpy::decode(graph, id, self.budget).ok()?? {
                Numpy::Array(array) => self.array(&array, is_numpy_1(graph, id))?,
                Numpy::Scalar(crate::model::Value::Str(text), _) => Object::Str(text.into()),
                _ => return None,
            },
        })
    }

    pub fn array(&self, array: &Tensor, is_v1: bool) -> Option<Object> {
        if !matches!(*array.shape(), [] | [_] | [_, (1..)]) {
            return None;
        }
        self.budget.bytecode.charge(16 * array.len() as u64).ok()?;
        let dtype = array.dtype();
        let zero = typed(
            &crate::model::Value::decode(dtype, &vec![0; dtype.size()])?,
            dtype,
            is_v1,
        )?;
        let mut items = Vec::new();
        for bytes in array.to_bytes().ok()?.chunks(dtype.size()) {
            items.push(Value::Number(typed(
                &crate::model::Value::decode(dtype, bytes)?,
                dtype,
                is_v1,
            )?));
        }
        Some(Object::Array(Array {
            dtype: Type::of(zero),
            shape: array.shape().to_vec(),
            items,
        }))
    }

    fn code_part(&mut self, id: Id, code: Code, call: &Call) -> Option<Object> {
        let graph = self.graph;
        Some(match (code, call.args.as_slice()) {
            (
                Code::FloatSchedule
                | Code::ConstantSchedule
                | Code::LinearSchedule
                | Code::ZooSchedule,
                [],
            ) => self.instance(self.value(call.callee), call)?,
            (Code::Partial, &[function, ref args @ ..]) => {
                match call.state.map(|state| graph.sequence(state)) {
                    None => Object::Partial(
                        self.value(function),
                        Arguments {
                            positional: self.values(args)?,
                            keywords: call
                                .keywords
                                .map_or(Some(Vec::new()), |keywords| self.fields(keywords))?,
                        },
                    ),
                    Some(Some(&[function, args, keywords, _])) => {
                        match self.table(function, args, keywords) {
                            Some(table) => table,
                            None => Object::Partial(
                                self.value(function),
                                Arguments {
                                    positional: self.values(graph.sequence(args)?)?,
                                    keywords: self.fields(keywords)?,
                                },
                            ),
                        }
                    }
                    _ => return None,
                }
            }
            (Code::Composition, []) if call.is_new && call.has_only_state() => Object::Composition(
                self.values(graph.sequence(graph.field(call.state?, "parts")?)?)?,
            ),
            _ if !call.is_bare() => return None,
            (Code::MakeFunction, &[code, globals, _, defaults, _]) => {
                self.function(id, code, globals, self.value(defaults))?
            }
            (Code::MakeSkeletonFunction, &[code, _, globals]) => {
                self.function(id, code, globals, Value::None)?
            }
            (Code::MakeCell, []) => Object::Cell(Value::Null),
            (Code::MakeCell, &[content]) => Object::Cell(self.value(content)),
            (Code::MakeClass, &[metaclass, name, bases, fields, ..])
                if matches!(
                    graph.name(metaclass)?,
                    ("builtins", "type") | ("abc", "ABCMeta")
                ) =>
            {
                let attached = self
                    .states
                    .get(&id)
                    .map_or(Some(Vec::new()), |&state| self.fields(state))?;
                let fields = [self.fields(fields)?, attached].concat();
                Object::Class(Class {
                    name: graph.str(name)?.into(),
                    bases: self.values(graph.sequence(bases)?)?,
                    fields,
                })
            }
            (Code::MakeEnum, &[_, name, _, members, ..]) => {
                let member = |(name, value): (Rc<str>, Value)| {
                    self.members += 1;
                    let slot = Id(graph.len() as u32 + self.members);
                    self.objects
                        .insert(slot, Rc::new(Object::Member(id, Rc::clone(&name), value)));
                    (name, Value::Saved(slot))
                };
                let members = Self::new(graph, self.states, self.budget).fields(members)?;
                Object::Class(Class {
                    name: graph.str(name)?.into(),
                    bases: Vec::new(),
                    fields: members.into_iter().map(member).collect(),
                })
            }
            (Code::GetAttr, &[owner, name])
                if matches!(
                    graph.known_call(owner),
                    Some((Known::Code(Code::MakeEnum), _))
                ) =>
            {
                self.member(owner, |key, _| graph.str(key) == graph.str(name))?
            }
            (Code::GetAttr, &[owner, name]) => {
                Object::Attribute(self.value(owner), graph.str(name)?.into())
            }
            (Code::Logger, _) => Object::Module("logging".into()),
            (Code::Import, &[name]) => Object::Module(graph.str(name)?.into()),
            (Code::EmbeddedModule, &[_, variables]) => Object::Class(Class {
                name: "module".into(),
                bases: Vec::new(),
                fields: self.fields(variables)?,
            }),
            (Code::StaticMethod | Code::ClassMethod | Code::Property, &[function, ..]) => {
                Object::Descriptor(code, self.value(function))
            }
            (Code::Slice, &[start, stop, step]) => {
                Object::Slice([start, stop, step].map(|part| self.value(part)))
            }
            _ => return None,
        })
    }

    fn table(&self, function: Id, args: Id, keywords: Id) -> Option<Object> {
        let graph = self.graph;
        if self.value(function) != Value::Native("np.interp")
            || !graph.sequence(args)?.is_empty()
            || graph.dict(keywords)?.len() != 2
        {
            return None;
        }
        let numbers =
            |name| match numpy::decode(graph, graph.field(keywords, name)?, self.budget).ok()?? {
                Numpy::Array(array) if array.dtype() == DType::F64 && array.shape().len() == 1 => {
                    array.to_f64().ok()
                }
                _ => None,
            };
        Some(Object::Table(
            Table::new(numbers("xp")?, numbers("fp")?).ok()?.into(),
        ))
    }

    fn of_builtin_type(&self, id: Id, name: &str, call: &Call) -> Option<Object> {
        Some(match (name, call.args.as_slice()) {
            ("CodeType", _) => Object::Code(id),
            // As cloudpickle 1.2 to 1.4 make cells on Python 3.8 and later.
            ("CellType", []) => Object::Cell(Value::Null),
            ("CellType", &[content]) => Object::Cell(self.value(content)),
            ("LambdaType" | "FunctionType", &[code, globals, _, defaults, _]) => {
                self.function(id, code, globals, self.value(defaults))?
            }
            ("MethodType", &[function, this]) => {
                Object::Partial(self.value(function), [self.value(this)].into())
            }
            ("MappingProxyType", &[dict]) => self.dict(self.graph.dict(dict)?)?,
            _ => return None,
        })
    }

    /// An instance or an enum member of a class that is in the pickle.
    fn of_embedded_class(&self, call: &Call) -> Option<Object> {
        let graph = self.graph;
        let class = definition(self.graph, call.callee);
        match (graph.known_call(class)?.0, call.args.as_slice()) {
            (Known::Code(Code::MakeClass), _) if call.is_new => {
                self.instance(Value::Saved(class), call)
            }
            (Known::Code(Code::MakeEnum), &[wanted]) => self.member(class, |_, value| {
                graph.str(value).map_or_else(
                    || self.value(value) == self.value(wanted),
                    |text| Some(text) == graph.str(wanted),
                )
            }),
            _ => None,
        }
    }

    fn member(&self, class: Id, is_wanted: impl Fn(Id, Id) -> bool) -> Option<Object> {
        let members = self.graph.dict(*self.graph.call(class)?.args.get(3)?)?;
        let &(name, value) = members
            .iter()
            .find(|&&(name, value)| is_wanted(name, value))?;
        Some(Object::Member(
            class,
            self.graph.str(name)?.into(),
            self.value(value),
        ))
    }

    fn instance(&self, class: Value, call: &Call) -> Option<Object> {
        let items = if call.args.is_empty() {
            None
        } else {
            Some(self.values(&call.args)?)
        };
        let fields = call
            .state
            .map_or(Some(Vec::new()), |state| self.fields(state))?;
        if call.has_only_state() {
            Some(Object::Instance(class, fields, items))
        } else {
            None
        }
    }

    /// cloudpickle before 1.2 attaches one dict with short keys, and since then a pair whose second
    /// half has Python's.
    fn function(&self, id: Id, code: Id, globals: Id, defaults: Value) -> Option<Object> {
        let state = *self.states.get(&id)?;
        let state = self
            .graph
            .sequence(state)
            .map_or(Some(state), |pair| pair.get(1).copied())?;
        let part = |old: &str, new: &str| {
            self.graph
                .field(state, new)
                .or_else(|| self.graph.field(state, old))
        };
        let value = |old, new, default| part(old, new).map_or(default, |part| self.value(part));
        Some(Object::Function(Function {
            code,
            globals: [part("globals", "__globals__"), Some(globals)],
            defaults: value("defaults", "__defaults__", defaults),
            keyword_defaults: value("kwdefaults", "__kwdefaults__", Value::None),
            closure: value("closure_values", "__closure__", Value::None),
        }))
    }
}

fn is_numpy_1(graph: &Graph, id: Id) -> bool {
    graph
        .call(id)
        .and_then(|call| graph.name(call.callee))
        .is_some_and(|(module, _)| module.starts_with("numpy.core"))
}

/// Narrow integers and half floats overflow and round in ways that we do not model.
fn typed(value: &crate::model::Value, dtype: DType, is_v1: bool) -> Option<Number> {
    Some(match (dtype, value) {
        (DType::Bool, crate::model::Value::Bool(value)) => Number::NpBool(*value),
        (DType::I64 | DType::I32, crate::model::Value::Int(value)) => {
            Number::NpInt((*value).try_into().ok()?)
        }
        (DType::F64, crate::model::Value::Float(value)) => Number::Np64(*value),
        (DType::F32, crate::model::Value::Float(value)) if is_v1 => Number::Np32V1(*value as f32),
        (DType::F32, crate::model::Value::Float(value)) => Number::Np32(*value as f32),
        _ => return None,
    })
}
