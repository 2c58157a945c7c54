//! Builds a space from its attributes or its constructor's arguments.

use super::{DType, Map, Space, SpaceKind, Tensor, Value};
use crate::error::{Error, Result};
use crate::limits::Budget;

impl SpaceKind {
    /// The constructor's positional parameters, each under the name of the attribute that it sets.
    pub fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::Box => &["low", "high", "shape", "dtype"],
            Self::Discrete => &["n", "seed", "start", "dtype"],
            Self::MultiDiscrete => &["nvec", "dtype", "seed", "start"],
            Self::MultiBinary => &["n"],
            Self::Dict | Self::Tuple | Self::OneOf => &["spaces"],
            Self::Text => &["max_length"],
            Self::Sequence => &["feature_space", "seed", "stack"],
            Self::Graph => &["node_space", "edge_space"],
        }
    }
}

struct Fields<'a> {
    kind: SpaceKind,
    fields: &'a Map<Value>,
    budget: &'a Budget,
}

impl Space {
    pub(crate) fn from_fields(
        kind: SpaceKind,
        fields: &Map<Value>,
        budget: &Budget,
    ) -> Result<Self> {
        let fields = Fields {
            kind,
            fields,
            budget,
        };
        let spaces = |value: &Value| value.as_items()?.iter().map(read_space).collect();
        match kind {
            SpaceKind::Box => {
                let shape = fields
                    .optional("shape", Value::as_sizes)?
                    .or(fields.optional("_shape", Value::as_sizes)?);
                let shape = shape.or_else(|| {
                    ["low", "high"]
                        .into_iter()
                        .find_map(|side| shape_of(fields.fields.get(side)?))
                });
                let shape = shape.ok_or_else(|| fields.wrong("shape"))?;
                let dtype = fields.dtype(DType::F32)?;
                Self::Box {
                    low: fields.array("low", dtype, &shape)?,
                    high: fields.array("high", dtype, &shape)?,
                }
            }
            SpaceKind::Discrete => Self::Discrete {
                n: fields.required("n", count)?,
                start: fields
                    .optional("start", |start| {
                        if let Value::Int(start) = start {
                            (*start).try_into().ok()
                        } else {
                            None
                        }
                    })?
                    .unwrap_or(0),
                dtype: fields.dtype(DType::I64)?,
            },
            SpaceKind::MultiDiscrete => {
                let shape = fields.required("nvec", shape_of)?;
                let dtype = fields.dtype(DType::I64)?;
                let start = fields
                    .optional("start", |_| Some(()))?
                    .map(|()| fields.array("start", dtype, &shape))
                    .transpose()?;
                let start = start.filter(|start| {
                    start
                        .to_f64()
                        .map_or(true, |values| values.iter().any(|&value| value != 0.0))
                });
                Self::MultiDiscrete {
                    counts: fields.array("nvec", dtype, &shape)?,
                    start,
                }
            }
            SpaceKind::MultiBinary => fields.required("n", |n| match count(n) {
                Some(count) => Some(Self::multi_binary(&[count])),
                None => Some(Self::MultiBinary {
                    shape: numbers(n)?
                        .iter()
                        .map(Value::as_usize)
                        .collect::<Option<_>>()?,
                    is_count: false,
                }),
            })?,
            SpaceKind::Dict => Self::Dict(fields.required("spaces", |entries| {
                let entry =
                    |key: &Value, value| Some((key.as_str()?.to_owned(), read_space(value)?));
                match entries {
                    Value::Dict(entries) => entries
                        .iter()
                        .map(|(key, value)| entry(key, value))
                        .collect(),
                    pairs => pairs
                        .as_items()?
                        .iter()
                        .map(|pair| {
                            if let [key, value] = pair.as_items()? {
                                entry(key, value)
                            } else {
                                None
                            }
                        })
                        .collect(),
                }
            })?),
            SpaceKind::Tuple => Self::Tuple(fields.required("spaces", spaces)?),
            SpaceKind::OneOf => Self::OneOf(fields.required("spaces", spaces)?),
            SpaceKind::Text => Self::Text {
                min_length: fields.required("min_length", count)?,
                max_length: fields.required("max_length", count)?,
                charset: fields.required("_char_list", |list| {
                    list.as_items()?.iter().map(Value::as_str).collect()
                })?,
            },
            SpaceKind::Sequence => Self::Sequence {
                item: Box::new(fields.required("feature_space", read_space)?),
                stack: fields.optional("stack", Value::as_bool)?.unwrap_or(false),
            },
            SpaceKind::Graph => Self::Graph {
                node: Box::new(fields.required("node_space", read_space)?),
                edge: fields.optional("edge_space", read_space)?.map(Box::new),
            },
        }
        .checked()
    }
}

fn read_space(value: &Value) -> Option<Space> {
    if let Value::Space(space) = value {
        Some(Space::clone(space))
    } else {
        None
    }
}

impl Fields<'_> {
    fn wrong(&self, key: &str) -> Error {
        Error::invalid(format!(
            "a {} space with a missing or wrong `{key}`",
            self.kind.path().1
        ))
    }

    fn optional<T>(&self, key: &str, read: impl FnOnce(&Value) -> Option<T>) -> Result<Option<T>> {
        self.fields
            .get(key)
            .filter(|value| !value.is_none())
            .map(|value| read(value).ok_or_else(|| self.wrong(key)))
            .transpose()
    }

    fn required<T>(&self, key: &str, read: impl FnOnce(&Value) -> Option<T>) -> Result<T> {
        self.optional(key, read)?.ok_or_else(|| self.wrong(key))
    }

    fn dtype(&self, default: DType) -> Result<DType> {
        Ok(self.optional("dtype", read_dtype)?.unwrap_or(default))
    }

    fn array(&self, key: &str, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        match self.fields.get(key) {
            Some(Value::Array(array)) if array.dtype() == dtype && array.shape() == shape => {
                return Ok(array.clone());
            }
            Some(Value::Array(array)) => self.budget.values.charge(array.len() as u64)?,
            _ => {}
        }
        Tensor::from_numbers(dtype, shape, &self.required(key, numbers)?, self.budget)
    }
}

fn read_dtype(value: &Value) -> Option<DType> {
    if let Value::DType(dtype) = value {
        Some(*dtype)
    } else {
        DType::of_numpy(value.as_str()?)
    }
}

fn count(value: &Value) -> Option<usize> {
    match value {
        Value::Array(array) if array.shape().is_empty() => numbers(value)?.first()?.as_usize(),
        other => other.as_usize(),
    }
}

fn shape_of(value: &Value) -> Option<Vec<usize>> {
    if let Value::Array(array) = value {
        return Some(array.shape().to_vec());
    }
    let items = value.as_items()?;
    Some(
        [items.len()]
            .into_iter()
            .chain(items.first().and_then(shape_of).unwrap_or_default())
            .collect(),
    )
}

/// Of an array, of nested lists, or one alone. A long array whose elements are all the same gives
/// one.
fn numbers(value: &Value) -> Option<Vec<Value>> {
    match (value, value.as_items()) {
        (Value::Array(array), _) => array.distinct_numbers().ok().map(|numbers| {
            if numbers.len() == 1 && array.len() <= crate::limits::DIMENSIONS.most as usize {
                vec![numbers[0].clone(); array.len()]
            } else {
                numbers
            }
        }),
        (_, Some(items)) => items
            .iter()
            .map(numbers)
            .collect::<Option<Vec<_>>>()
            .map(|rows| rows.concat()),
        (number, None) => number.as_f64().map(|_| vec![number.clone()]),
    }
}
