//! A Python value in the manifest: JSON where that is exact, and else an object whose one key names
//! the type.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize};

use super::space::SpaceRecord;
use super::store::{Loaded, Store};
use super::wire::{Table, dtype, wire};
use crate::error::{Error, Result};
use crate::model::{ClassName, Map, Value};
use crate::recovered::RecoveredNetwork;
use crate::schedule::Schedule;
use crate::text::python_float;

/// A Python value. A number without a point or an exponent is an int.
#[derive(serde::Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub(super) enum Item {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(String),
    List(Vec<Item>),
    Tagged(Box<Tagged>),
}

wire! {
    pub(super) enum Tagged {
        /// In decimal, when 64 bits do not hold it.
        Int(String),
        /// `nan`, `inf` or `-inf`.
        Float(String),
        Complex([Item; 2]),
        /// In base64.
        Bytes(String),
        Tuple(Vec<Item>),
        Set(Vec<Item>),
        Frozenset(Vec<Item>),
        /// A dict whose keys are all strings.
        Dict(Table<Item>),
        /// Any other dict.
        Pairs(Vec<[Item; 2]>),
        Deque { items: Vec<Item>, maxlen: Option<usize> },
        /// A numpy array.
        Array(String),
        /// A numpy array of objects, in row-major order.
        Objects { shape: Vec<usize>, items: Vec<Item> },
        /// A torch tensor.
        Tensor(String),
        Dtype(String),
        Space(SpaceRecord),
        Schedule(ScheduleRecord),
        Network(RecoveredNetwork),
        Class(Class),
        /// An instance that is nothing but its attributes.
        Object { class: Class, fields: Table<Item> },
    }

    /// A Python class, by name.
    #[derive(PartialEq)]
    pub(super) struct Class {
        module: String,
        name: String,
    }
}

// A schedule holds items and an item may be a schedule, so they are declared together.
wire! {
    /// A function of p, the progress remaining.
    #[serde(tag = "kind")]
    pub(super) enum ScheduleRecord {
        Constant { value: f64 },
        /// `start * p + end * (1 - p)`, for any p.
        Linear { start: f64, end: f64 },
        /// `numpy.interp(p, knots, values)`
        Table { knots: Vec<f64>, values: Vec<f64> },
        /// The value of the last node.
        Formula { nodes: Vec<NodeRecord> },
    }

    /// One step of a formula.
    pub(super) struct NodeRecord {
        /// `p`, `const`, `interp`, or one of the operations that docs/format.md lists.
        pub op: String,
        /// The positions of earlier nodes.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub args: Vec<usize>,
        /// Of `const`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub value: Option<Item>,
        /// Of `const`: the operation that makes it a numpy scalar.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub cast: Option<String>,
        /// Of `interp`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub knots: Vec<f64>,
        /// Of `interp`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub values: Vec<f64>,
    }
}

impl From<&ClassName> for Class {
    fn from(class: &ClassName) -> Self {
        Self {
            module: class.module().to_owned(),
            name: class.name().to_owned(),
        }
    }
}

impl Class {
    pub fn read(&self) -> Result<ClassName> {
        ClassName::new(&self.module, &self.name)
    }
}

impl From<Tagged> for Item {
    fn from(tagged: Tagged) -> Self {
        Self::Tagged(Box::new(tagged))
    }
}

impl From<f64> for Item {
    fn from(value: f64) -> Self {
        if value.is_finite() {
            Self::Float(value)
        } else {
            Tagged::Float(python_float(value)).into()
        }
    }
}

impl From<i128> for Item {
    fn from(value: i128) -> Self {
        i64::try_from(value).map_or_else(|_| Tagged::Int(value.to_string()).into(), Self::Int)
    }
}

impl Item {
    /// Tensors go into `store`, under names that start with `place`.
    pub fn write(value: &Value, place: &str, store: &mut Store) -> Self {
        let mut all = |items: &[Value]| {
            items
                .iter()
                .map(|item| Self::write(item, place, store))
                .collect()
        };
        Self::from(match value {
            Value::None => return Self::None,
            Value::Bool(value) => return Self::Bool(*value),
            Value::Int(value) => return (*value).into(),
            Value::Float(value) => return (*value).into(),
            Value::Str(text) => return Self::Str(text.clone()),
            Value::List(items) => return Self::List(all(items)),
            Value::Complex(real, imaginary) => {
                Tagged::Complex([(*real).into(), (*imaginary).into()])
            }
            Value::Bytes(bytes) => Tagged::Bytes(STANDARD.encode(bytes)),
            Value::Tuple(items) => Tagged::Tuple(all(items)),
            Value::Set(items) => Tagged::Set(all(items)),
            Value::FrozenSet(items) => Tagged::Frozenset(all(items)),
            Value::Dict(entries) => match value
                .clone()
                .into_map()
                .filter(|map| map.len() == entries.len())
            {
                Some(map) => Tagged::Dict(Self::write_all(&map, place, store)),
                None => Tagged::Pairs(
                    entries
                        .iter()
                        .map(|(key, value)| {
                            [key, value].map(|item| Self::write(item, place, store))
                        })
                        .collect(),
                ),
            },
            Value::Deque(items, maxlen) => Tagged::Deque {
                items: all(items),
                maxlen: *maxlen,
            },
            Value::Array(array) => Tagged::Array(store.add(place, array)),
            Value::ObjectArray(shape, items) => Tagged::Objects {
                shape: shape.to_vec(),
                items: all(items),
            },
            Value::Tensor(tensor) => Tagged::Tensor(store.add(place, tensor)),
            Value::DType(dtype) => Tagged::Dtype(dtype.name().to_owned()),
            Value::Space(space) => Tagged::Space(SpaceRecord::write(space, place, store)),
            Value::Schedule(schedule) => Tagged::Schedule(ScheduleRecord::from(&**schedule)),
            Value::Network(network) => Tagged::Network(RecoveredNetwork::clone(network)),
            Value::Class(class) => Tagged::Class(class.into()),
            Value::Object(class, fields) => Tagged::Object {
                class: class.into(),
                fields: Self::write_all(fields, place, store),
            },
        })
    }

    pub fn write_all(values: &Map<Value>, place: &str, store: &mut Store) -> Table<Self> {
        values
            .iter()
            .map(|(key, value)| {
                (
                    key.to_owned(),
                    Self::write(value, &Store::place(place, key), store),
                )
            })
            .collect()
    }

    /// A number, a string or nothing.
    pub fn scalar(&self) -> Result<Value> {
        let malformed = || Error::damaged("expected a number");
        Ok(match self {
            Self::None => Value::None,
            Self::Bool(value) => Value::Bool(*value),
            Self::Int(value) => Value::Int((*value).into()),
            Self::Float(value) => Value::Float(*value),
            Self::Str(text) => text.as_str().into(),
            Self::List(_) => return Err(malformed()),
            Self::Tagged(tagged) => match &**tagged {
                Tagged::Int(text) => Value::Int(text.parse().map_err(|_| malformed())?),
                Tagged::Float(text) if matches!(text.as_str(), "nan" | "inf" | "-inf") => {
                    Value::Float(text.parse().map_err(|_| malformed())?)
                }
                _ => return Err(malformed()),
            },
        })
    }

    pub fn number(&self) -> Result<f64> {
        self.scalar()?
            .as_f64()
            .ok_or_else(|| Error::damaged("expected a number"))
    }

    pub fn read(self, loaded: &mut Loaded) -> Result<Value> {
        let mut all = |items: Vec<Self>| {
            items
                .into_iter()
                .map(|item| item.read(loaded))
                .collect::<Result<Vec<_>>>()
        };
        let tagged = match self {
            Self::List(items) => return all(items).map(Value::List),
            Self::Tagged(tagged) => *tagged,
            scalar => return scalar.scalar(),
        };
        Ok(match tagged {
            Tagged::Int(_) | Tagged::Float(_) => Self::from(tagged).scalar()?,
            Tagged::Complex([real, imaginary]) => {
                Value::Complex(real.number()?, imaginary.number()?)
            }
            Tagged::Bytes(text) => Value::Bytes(
                STANDARD
                    .decode(text)
                    .map_err(|_| Error::damaged("bytes are not strict base64"))?,
            ),
            Tagged::Tuple(items) => Value::Tuple(all(items)?),
            Tagged::Set(items) => Value::Set(all(items)?),
            Tagged::Frozenset(items) => Value::FrozenSet(all(items)?),
            Tagged::Dict(entries) => Self::read_all(entries, loaded)?.into(),
            Tagged::Pairs(pairs) => Value::Dict(
                pairs
                    .into_iter()
                    .map(|[key, value]| Ok((key.read(loaded)?, value.read(loaded)?)))
                    .collect::<Result<_>>()?,
            ),
            Tagged::Deque { items, maxlen } => Value::Deque(all(items)?, maxlen),
            Tagged::Array(name) => Value::Array(loaded.take(&name)?),
            Tagged::Objects { shape, items } => Value::ObjectArray(shape.into(), all(items)?),
            Tagged::Tensor(name) => Value::Tensor(loaded.take(&name)?),
            Tagged::Dtype(name) => Value::DType(dtype(&name)?),
            Tagged::Space(space) => space.read(loaded)?.into(),
            Tagged::Schedule(record) => Schedule::try_from(record)?.into(),
            Tagged::Network(network) => Value::Network(network.checked()?.into()),
            Tagged::Class(class) => class.read()?.into(),
            Tagged::Object { class, fields } => {
                Value::Object(class.read()?, Box::new(Self::read_all(fields, loaded)?))
            }
        })
    }

    pub fn read_all(items: Table<Self>, loaded: &mut Loaded) -> Result<Map<Value>> {
        items
            .into_iter()
            .map(|(key, item)| {
                item.read(loaded)
                    .map_err(|error| error.within(crate::text::shortened(&key, 100)))
                    .map(|value| (key, value))
            })
            .collect()
    }
}

/// serde's own untagged enums copy their input at each level, which would multiply a deep value's
/// memory.
impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Item;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Item, E> {
        Ok(Item::None)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Item, E> {
        Ok(Item::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Item, E> {
        Ok(Item::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Item, E> {
        Ok(i128::from(value).into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Item, E> {
        Ok(Item::Float(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Item, E> {
        Ok(Item::Str(value.to_owned()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Item, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Item::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entry: A) -> Result<Item, A::Error> {
        Tagged::deserialize(MapAccessDeserializer::new(entry)).map(Item::from)
    }
}
