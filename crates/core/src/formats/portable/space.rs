//! A space in the manifest.

use super::store::{Loaded, Store};
use super::wire::{Table, dtype, wire};
use crate::error::Result;
use crate::model::Space;

wire! {
    /// A Gymnasium space, under its kind.
    pub(super) enum SpaceRecord {
        /// The bounds are tensors, which also give the shape and the type.
        Box { low: String, high: String },
        Discrete { n: usize, start: i64, dtype: String },
        /// Both are tensors.
        MultiDiscrete { counts: String, start: Option<String> },
        /// `is_count` tells `MultiBinary(3)` from `MultiBinary([3])`.
        MultiBinary { shape: Vec<usize>, is_count: bool },
        /// The order of the keys is the order of the policy's inputs.
        Dict(Table<SpaceRecord>),
        Tuple(Vec<SpaceRecord>),
        OneOf(Vec<SpaceRecord>),
        Text { min_length: usize, max_length: usize, charset: String },
        Sequence { item: Box<SpaceRecord>, stack: bool },
        Graph { node: Box<SpaceRecord>, edge: Option<Box<SpaceRecord>> },
    }
}

impl SpaceRecord {
    pub fn write(space: &Space, place: &str, store: &mut Store) -> Self {
        let mut tensor = |name, tensor| store.add(&Store::place(place, name), tensor);
        match space {
            Space::Box { low, high } => Self::Box {
                low: tensor("low", low),
                high: tensor("high", high),
            },
            Space::Discrete { n, start, dtype } => Self::Discrete {
                n: *n,
                start: *start,
                dtype: dtype.name().to_owned(),
            },
            Space::MultiDiscrete { counts, start } => Self::MultiDiscrete {
                counts: tensor("counts", counts),
                start: start.as_ref().map(|start| tensor("start", start)),
            },
            Space::MultiBinary { shape, is_count } => Self::MultiBinary {
                shape: shape.clone(),
                is_count: *is_count,
            },
            Space::Dict(entries) => Self::Dict(
                entries
                    .iter()
                    .map(|(key, space)| {
                        (
                            key.to_owned(),
                            Self::write(space, &Store::place(place, key), store),
                        )
                    })
                    .collect(),
            ),
            Space::Tuple(spaces) => Self::Tuple(
                spaces
                    .iter()
                    .map(|space| Self::write(space, place, store))
                    .collect(),
            ),
            Space::OneOf(spaces) => Self::OneOf(
                spaces
                    .iter()
                    .map(|space| Self::write(space, place, store))
                    .collect(),
            ),
            Space::Text {
                min_length,
                max_length,
                charset,
            } => Self::Text {
                min_length: *min_length,
                max_length: *max_length,
                charset: charset.clone(),
            },
            Space::Sequence { item, stack } => Self::Sequence {
                item: Box::new(Self::write(item, place, store)),
                stack: *stack,
            },
            Space::Graph { node, edge } => {
                let mut inner = |space: &Space| Box::new(Self::write(space, place, store));
                Self::Graph {
                    node: inner(node),
                    edge: edge.as_deref().map(inner),
                }
            }
        }
    }

    pub fn read(self, loaded: &mut Loaded) -> Result<Space> {
        let mut all = |spaces: Vec<Self>| {
            spaces
                .into_iter()
                .map(|space| space.read(loaded))
                .collect::<Result<Vec<_>>>()
        };
        Ok(match self {
            Self::Box { low, high } => Space::Box {
                low: loaded.take(&low)?,
                high: loaded.take(&high)?,
            },
            Self::Discrete {
                n,
                start,
                dtype: name,
            } => Space::Discrete {
                n,
                start,
                dtype: dtype(&name)?,
            },
            Self::MultiDiscrete { counts, start } => Space::MultiDiscrete {
                counts: loaded.take(&counts)?,
                start: start.map(|start| loaded.take(&start)).transpose()?,
            },
            Self::MultiBinary { shape, is_count } => Space::MultiBinary { shape, is_count },
            Self::Dict(entries) => Space::Dict(
                entries
                    .into_iter()
                    .map(|(key, space)| Ok((key, space.read(loaded)?)))
                    .collect::<Result<_>>()?,
            ),
            Self::Tuple(spaces) => Space::Tuple(all(spaces)?),
            Self::OneOf(spaces) => Space::OneOf(all(spaces)?),
            Self::Text {
                min_length,
                max_length,
                charset,
            } => Space::Text {
                min_length,
                max_length,
                charset,
            },
            Self::Sequence { item, stack } => Space::Sequence {
                item: Box::new(item.read(loaded)?),
                stack,
            },
            Self::Graph { node, edge } => Space::Graph {
                node: Box::new(node.read(loaded)?),
                edge: edge
                    .map(|edge| edge.read(loaded).map(Box::new))
                    .transpose()?,
            },
        })
    }
}
