//! The plain Python values that a checkpoint can carry.

use std::fmt;
use std::sync::Arc;

use super::{ClassName, DType, Map, Space, Tensor};
use crate::recovered::RecoveredNetwork;
use crate::schedule::Schedule;
use crate::text::{printable, python_float};

/// A hyper-parameter, a counter or an attribute of the user's. It prints as Python would.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// `None`
    None,
    /// `bool`
    Bool(bool),
    /// `int`
    Int(i128),
    /// `float`
    Float(f64),
    /// `complex`, as its real and imaginary parts.
    Complex(f64, f64),
    /// `str`
    Str(String),
    /// `bytes`
    Bytes(Vec<u8>),
    /// `list`
    List(Vec<Value>),
    /// `tuple`
    Tuple(Vec<Value>),
    /// `set`
    Set(Vec<Value>),
    /// `frozenset`
    FrozenSet(Vec<Value>),
    /// `dict`, in order.
    Dict(Vec<(Value, Value)>),
    /// `collections.deque`, as its items and its greatest length.
    Deque(Vec<Value>, Option<usize>),
    /// A numpy array.
    Array(Tensor),
    /// A numpy array of objects, as its shape and its items in row-major order.
    ObjectArray(Box<[usize]>, Vec<Value>),
    /// A torch tensor.
    Tensor(Tensor),
    /// A numpy dtype.
    DType(DType),
    /// A Gymnasium space.
    Space(Box<Space>),
    /// A function of progress.
    Schedule(Box<Schedule>),
    /// A network that was recovered from a user's class.
    Network(Arc<RecoveredNetwork>),
    /// A class.
    Class(ClassName),
    /// An instance that is nothing but its attributes, such as SB3's action noise. torch's CPU
    /// device is one without any.
    Object(ClassName, Box<Map<Value>>),
}

impl Value {
    /// A `bool`, `int` or `float` as a float.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Bool(value) => Some((*value).into()),
            Self::Int(value) => Some(*value as f64),
            Self::Float(value) => Some(*value),
            _ => None,
        }
    }

    /// A whole number that is not negative, even if Python held it as a float.
    pub fn as_usize(&self) -> Option<usize> {
        match self {
            Self::Int(value) => (*value).try_into().ok(),
            Self::Float(value) if value.fract() == 0.0 => (*value as i128).try_into().ok(),
            _ => None,
        }
    }

    /// The truth of a `bool` or a number.
    pub fn as_bool(&self) -> Option<bool> {
        self.as_f64().map(|value| value != 0.0)
    }

    /// The text of a `str`.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Str(text) = self {
            Some(text)
        } else {
            None
        }
    }

    /// The items of a list, a tuple or a deque.
    pub fn as_items(&self) -> Option<&[Self]> {
        if let Self::List(items) | Self::Tuple(items) | Self::Deque(items, _) = self {
            Some(items)
        } else {
            None
        }
    }

    /// The entry of a dict, or the attribute of an object.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Dict(entries) => entries
                .iter()
                .rev()
                .find(|(name, _)| name.as_str() == Some(key))
                .map(|(_, value)| value),
            Self::Object(_, fields) => fields.get(key),
            _ => None,
        }
    }

    /// A dict with string keys.
    pub fn dict<N: Into<String>>(entries: impl IntoIterator<Item = (N, Self)>) -> Self {
        Self::Dict(
            entries
                .into_iter()
                .map(|(name, value)| (Self::Str(name.into()), value))
                .collect(),
        )
    }

    #[doc(hidden)]
    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub(crate) fn as_class(&self) -> Option<&ClassName> {
        if let Self::Class(class) = self {
            Some(class)
        } else {
            None
        }
    }

    /// A number, or an array or a tensor that holds just one.
    #[doc(hidden)]
    pub fn as_scalar(&self) -> Option<f64> {
        match self {
            Self::Array(array) | Self::Tensor(array) if array.len() == 1 => {
                array.to_f64().ok()?.pop()
            }
            other => other.as_f64(),
        }
    }

    pub(crate) fn as_sizes(&self) -> Option<Vec<usize>> {
        if let Self::Array(array) = self {
            let is_list = array.shape().len() == 1
                && array.dtype().is_integer()
                && crate::limits::LAYERS.check(array.len()).is_ok();
            let numbers = if is_list {
                array.to_f64().ok()?
            } else {
                return None;
            };
            return numbers
                .into_iter()
                .map(|number| Self::Float(number).as_usize())
                .collect();
        }
        self.as_items()?.iter().map(Self::as_usize).collect()
    }

    #[doc(hidden)]
    pub fn sizes(sizes: &[usize]) -> Self {
        Self::List(sizes.iter().map(|&size| size.into()).collect())
    }

    /// A dict whose keys are all strings.
    #[doc(hidden)]
    pub fn into_map(self) -> Option<Map<Self>> {
        let Self::Dict(entries) = self else {
            return None;
        };
        entries
            .into_iter()
            .map(|(key, value)| {
                if let Self::Str(key) = key {
                    Some((key, value))
                } else {
                    None
                }
            })
            .collect()
    }

    /// One little-endian element as a Python number.
    pub(crate) fn decode(dtype: DType, bytes: &[u8]) -> Option<Self> {
        let part = dtype.component();
        Some(match dtype.decode_integer(bytes) {
            Some(value) if dtype == DType::Bool => Self::Bool(value != 0),
            Some(value) => Self::Int(value),
            None if part == dtype => Self::Float(dtype.decode(bytes)?),
            None => Self::Complex(
                part.decode(bytes.get(..part.size())?)?,
                part.decode(bytes.get(part.size()..)?)?,
            ),
        })
    }

    /// Calls `visit` on this value and on everything inside it, each with its depth.
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self, usize)) {
        let mut pending = vec![(self, 0)];
        while let Some((value, depth)) = pending.pop() {
            visit(value, depth);
            let inner = |child| (child, depth + 1);
            match value {
                Self::List(items)
                | Self::Tuple(items)
                | Self::Set(items)
                | Self::FrozenSet(items) => pending.extend(items.iter().map(inner)),
                Self::Deque(items, _) | Self::ObjectArray(_, items) => {
                    pending.extend(items.iter().map(inner))
                }
                Self::Dict(entries) => pending.extend(
                    entries
                        .iter()
                        .flat_map(|(key, value)| [key, value])
                        .map(inner),
                ),
                Self::Object(_, fields) => {
                    pending.extend(fields.iter().map(|(_, value)| inner(value)))
                }
                _ => {}
            }
        }
    }
}

/// Exact: the same Python type and the same content, so `1` is not `1.0` and a schedule equals only
/// the same record.
///
/// Numbers compare by value, with NaN equal to itself so that a value equals its own copy. Arrays
/// and tensors compare bit for bit. The items of a dict or a set must be in the same order.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.is_like(other, Schedule::eq)
    }
}

impl Value {
    /// As `==`, with `same_schedule` as the test for the schedules in it.
    #[doc(hidden)]
    pub fn is_like(&self, other: &Self, same_schedule: fn(&Schedule, &Schedule) -> bool) -> bool {
        match (self, other) {
            (Self::None, Self::None) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => is_same_float(*a, *b),
            (Self::Complex(a, i), Self::Complex(b, j)) => {
                is_same_float(*a, *b) && is_same_float(*i, *j)
            }
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::List(a), Self::List(b))
            | (Self::Tuple(a), Self::Tuple(b))
            | (Self::Set(a), Self::Set(b))
            | (Self::FrozenSet(a), Self::FrozenSet(b)) => are_alike(a, b, same_schedule),
            (Self::Dict(a), Self::Dict(b)) => {
                a.len() == b.len()
                    && a.iter().zip(b).all(|(a, b)| {
                        a.0.is_like(&b.0, same_schedule) && a.1.is_like(&b.1, same_schedule)
                    })
            }
            (Self::Deque(a, a_most), Self::Deque(b, b_most)) => {
                a_most == b_most && are_alike(a, b, same_schedule)
            }
            (Self::Array(a), Self::Array(b)) | (Self::Tensor(a), Self::Tensor(b)) => a == b,
            (Self::ObjectArray(a_shape, a), Self::ObjectArray(b_shape, b)) => {
                a_shape == b_shape && are_alike(a, b, same_schedule)
            }
            (Self::DType(a), Self::DType(b)) => a == b,
            (Self::Space(a), Self::Space(b)) => a == b,
            (Self::Schedule(a), Self::Schedule(b)) => same_schedule(a, b),
            (Self::Network(a), Self::Network(b)) => a == b,
            (Self::Class(a), Self::Class(b)) => a == b,
            (Self::Object(a_class, a), Self::Object(b_class, b)) => {
                let mut fields = a.iter().map(|(name, field)| (field, b.get(name)));
                a_class == b_class
                    && a.len() == b.len()
                    && fields.all(|(a, b)| b.is_some_and(|b| a.is_like(b, same_schedule)))
            }
            _ => false,
        }
    }
}

fn are_alike(a: &[Value], b: &[Value], same_schedule: fn(&Schedule, &Schedule) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_like(b, same_schedule))
}

fn is_same_float(a: f64, b: f64) -> bool {
    a == b || a.is_nan() && b.is_nan()
}

macro_rules! conversions {
    ($($source:ty => |$value:ident| $body:expr;)*) => {$(
        impl From<$source> for Value {
            fn from($value: $source) -> Self {
                $body
            }
        }
    )*};
}

conversions! {
    bool => |value| Self::Bool(value);
    i32 => |value| Self::Int(value.into());
    i64 => |value| Self::Int(value.into());
    u32 => |value| Self::Int(value.into());
    u64 => |value| Self::Int(value.into());
    usize => |value| Self::Int(value as i128);
    f64 => |value| Self::Float(value);
    f32 => |value| Self::Float(value.into());
    String => |value| Self::Str(value);
    DType => |value| Self::DType(value);
    Tensor => |value| Self::Tensor(value);
    &str => |value| Self::Str(value.to_owned());
    ClassName => |value| Self::Class(value);
    Space => |value| Self::Space(Box::new(value));
    Schedule => |value| Self::Schedule(Box::new(value));
    Map<Value> => |value| Self::dict(value.into_iter());
}

/// A list.
impl<T: Into<Self>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => f.write_str(&python_float(*value)),
            Self::Complex(real, imaginary) => write!(
                f,
                "complex({}, {})",
                python_float(*real),
                python_float(*imaginary)
            ),
            Self::Str(text) => write!(f, "'{}'", printable(text)),
            Self::Bytes(bytes) => write!(f, "b'{}'", bytes.escape_ascii()),
            Self::List(items) => write!(f, "[{}]", joined(items)),
            Self::Tuple(items) => write!(
                f,
                "({}{})",
                joined(items),
                if items.len() == 1 { "," } else { "" }
            ),
            Self::Set(items) | Self::FrozenSet(items) => write!(f, "{{{}}}", joined(items)),
            Self::Dict(entries) => {
                let entries: Vec<_> = entries
                    .iter()
                    .map(|(key, value)| format!("{key}: {value}"))
                    .collect();
                write!(f, "{{{}}}", entries.join(", "))
            }
            Self::Deque(items, _) => write!(f, "deque([{}])", joined(items)),
            Self::Array(array) => write!(f, "array({array:?})"),
            Self::ObjectArray(shape, _) => write!(f, "array(object{shape:?})"),
            Self::Tensor(tensor) => write!(f, "tensor({tensor:?})"),
            Self::DType(dtype) => write!(f, "{dtype}"),
            Self::Space(space) => write!(f, "{space}"),
            Self::Network(network) => network.fmt(f),
            Self::Schedule(schedule) => write!(f, "lambda p: {schedule}"),
            Self::Class(class) => write!(f, "{class}"),
            Self::Object(class, arguments) if class.is_activation() => {
                let pairs: Vec<_> = arguments
                    .iter()
                    .map(|(name, value)| format!("{name}={value}"))
                    .collect();
                write!(f, "{class}({})", printable(&pairs.join(", ")))
            }
            Self::Object(class, _) => write!(f, "{}(...)", class.name()),
        }
    }
}

fn joined(items: &[Value]) -> String {
    items
        .iter()
        .map(Value::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}
