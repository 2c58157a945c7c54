//! Gymnasium's observation and action spaces.

use super::tensor::element_count;
use super::{DType, Map, SpaceKind, Tensor};
use crate::error::{Error, Result};
use crate::limits::NESTING;

/// The set that observations or actions come from. It prints as its Python constructor.
///
/// Wherever this crate takes an observation as `&[f32]`, it is flat: the elements in row-major
/// order, a `Discrete` value as its index, and the entries of a `Dict` one after another in the
/// space's order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Space {
    /// Numbers between two bounds, which also give the shape and the type.
    Box {
        /// The lowest value of each element.
        low: Tensor,
        /// The highest value of each element.
        high: Tensor,
    },
    /// One of `n` choices.
    Discrete {
        /// How many choices there are.
        n: usize,
        /// The value of the first. SB3 ignores it.
        start: i64,
        /// The integer type of a choice.
        dtype: DType,
    },
    /// Several choices at once.
    MultiDiscrete {
        /// How many choices each element has.
        counts: Tensor,
        /// The value of each element's first choice, unless all are 0.
        start: Option<Tensor>,
    },
    /// Values that are each 0 or 1.
    MultiBinary {
        /// Their arrangement.
        shape: Vec<usize>,
        /// Whether Python gave a plain count, as in `MultiBinary(3)`; it is not equal to
        /// `MultiBinary([3])`.
        is_count: bool,
    },
    /// Spaces by key, in order.
    Dict(Map<Space>),
    /// Spaces by position.
    Tuple(Vec<Space>),
    /// Any one of these spaces.
    OneOf(Vec<Space>),
    /// Strings.
    #[non_exhaustive]
    Text {
        /// The shortest length.
        min_length: usize,
        /// The greatest length.
        max_length: usize,
        /// The characters.
        charset: String,
    },
    /// Any number of items.
    #[non_exhaustive]
    Sequence {
        /// The space of one item.
        item: Box<Space>,
        /// Whether a sample is one array rather than a tuple.
        stack: bool,
    },
    /// Graphs.
    #[non_exhaustive]
    Graph {
        /// The space of a node's features.
        node: Box<Space>,
        /// The space of an edge's features, if edges have any.
        edge: Option<Box<Space>>,
    },
}

impl Space {
    /// A `Box` of any shape and type.
    ///
    /// # Errors
    /// If the bounds differ in shape or type, or one of `low` is above its `high`.
    pub fn bounded(low: Tensor, high: Tensor) -> Result<Self> {
        Self::Box { low, high }.checked()
    }

    /// A float32 `Box` with one axis.
    ///
    /// # Errors
    /// As [`bounded`](Self::bounded).
    pub fn vector(low: &[f32], high: &[f32]) -> Result<Self> {
        Self::bounded(
            Tensor::from_f32(&[low.len()], low)?,
            Tensor::from_f32(&[high.len()], high)?,
        )
    }

    /// `Discrete(n)`.
    pub fn discrete(n: usize) -> Self {
        Self::Discrete {
            n,
            start: 0,
            dtype: DType::I64,
        }
    }

    /// `MultiDiscrete(counts)`.
    ///
    /// # Errors
    /// If a count is 0.
    pub fn multi_discrete(counts: &[usize]) -> Result<Self> {
        let bytes = counts
            .iter()
            .flat_map(|&count| (count as i64).to_le_bytes())
            .collect();
        let counts = Tensor::from_bytes(DType::I64, &[counts.len()], bytes)?;
        Self::MultiDiscrete {
            counts,
            start: None,
        }
        .checked()
    }

    /// `MultiBinary(n)` for one axis, `MultiBinary(shape)` for more.
    pub fn multi_binary(shape: &[usize]) -> Self {
        Self::MultiBinary {
            shape: shape.to_vec(),
            is_count: shape.len() == 1,
        }
    }

    /// The shape of one element of the space, unless it is made of other spaces or has no fixed
    /// size.
    pub fn shape(&self) -> Option<&[usize]> {
        match self {
            Self::Box { low: tensor, .. } | Self::MultiDiscrete { counts: tensor, .. } => {
                Some(tensor.shape())
            }
            Self::Discrete { .. } => Some(&[]),
            Self::MultiBinary { shape, .. } => Some(shape),
            _ => None,
        }
    }

    /// The entries of a `Dict` with their keys, or any other space alone and without one.
    pub fn parts(&self) -> Vec<(Option<&str>, &Self)> {
        match self {
            Self::Dict(entries) => entries
                .iter()
                .map(|(key, space)| (Some(key), space))
                .collect(),
            single => vec![(None, single)],
        }
    }

    /// How many numbers a flat observation or action has, if that is fixed.
    pub fn flat_len(&self) -> Option<usize> {
        self.parts().iter().try_fold(0usize, |len, (_, part)| {
            len.checked_add(element_count(part.shape()?).ok()?)
        })
    }

    /// Whether SB3 takes this for an image: three axes of `uint8` from 0 to 255.
    pub fn is_image(&self) -> bool {
        let Self::Box { low, high } = self else {
            return false;
        };
        low.shape().len() == 3
            && low.dtype() == DType::U8
            && is_filled_with(low, 0)
            && is_filled_with(high, 255)
    }

    /// The number of choices of each element of a `Discrete` or a `MultiDiscrete`.
    #[doc(hidden)]
    pub fn choices(&self) -> Option<Vec<usize>> {
        match self {
            Self::Discrete { n, .. } => Some(vec![*n]),
            Self::MultiDiscrete { counts, .. } => Some(
                counts
                    .to_f64()
                    .ok()?
                    .into_iter()
                    .map(|count| count as usize)
                    .collect(),
            ),
            _ => None,
        }
    }

    /// The shape of one observation once SB3 has prepared it, which makes choices one-hot.
    pub(crate) fn prepared_shape(&self) -> Option<Vec<usize>> {
        match self.choices() {
            Some(sizes) => Some(vec![sizes.into_iter().fold(0, usize::saturating_add)]),
            None => self.shape().map(<[_]>::to_vec),
        }
    }

    /// The shape of one sample in a replay buffer, where a `Discrete` has an axis of its own.
    #[doc(hidden)]
    pub fn stored_shape(&self) -> &[usize] {
        match self {
            Self::Discrete { .. } => &[1],
            _ => self.shape().unwrap_or_default(),
        }
    }

    /// The type of a sample, for the spaces whose samples are arrays.
    #[doc(hidden)]
    pub fn dtype(&self) -> DType {
        match self {
            Self::Box { low: like, .. } | Self::MultiDiscrete { counts: like, .. } => like.dtype(),
            Self::Discrete { dtype, .. } => *dtype,
            _ => DType::I8,
        }
    }

    pub(crate) fn kind(&self) -> SpaceKind {
        match self {
            Self::Box { .. } => SpaceKind::Box,
            Self::Discrete { .. } => SpaceKind::Discrete,
            Self::MultiDiscrete { .. } => SpaceKind::MultiDiscrete,
            Self::MultiBinary { .. } => SpaceKind::MultiBinary,
            Self::Dict(_) => SpaceKind::Dict,
            Self::Tuple(_) => SpaceKind::Tuple,
            Self::OneOf(_) => SpaceKind::OneOf,
            Self::Text { .. } => SpaceKind::Text,
            Self::Sequence { .. } => SpaceKind::Sequence,
            Self::Graph { .. } => SpaceKind::Graph,
        }
    }

    pub(crate) fn checked(self) -> Result<Self> {
        self.check(0)?;
        Ok(self)
    }

    /// Proves what Gymnasium's constructors would assert.
    pub(crate) fn check(&self, depth: usize) -> Result<()> {
        NESTING.check(depth)?;
        let alike = |a: &Tensor, b: &Tensor| a.shape() == b.shape() && a.dtype() == b.dtype();
        let holds = match self {
            Self::Box { low, high } => {
                alike(low, high) && low.dtype().is_real_numpy() && in_order(low, high)?
            }
            Self::Discrete { n, dtype, .. } => {
                (1..=i64::MAX as u64).contains(&(*n as u64)) && dtype.is_integer()
            }
            Self::MultiDiscrete { counts, start } => {
                let counts_fit = counts.dtype().is_integer()
                    && counts.to_f32()?.iter().all(|&count| count > 0.0);
                counts_fit && start.iter().all(|start| alike(counts, start))
            }
            Self::MultiBinary { shape, is_count } => {
                element_count(shape)? > 0 && (!is_count || shape.len() == 1)
            }
            Self::Text {
                min_length,
                max_length,
                ..
            } => min_length <= max_length,
            Self::Dict(entries) => {
                return entries
                    .iter()
                    .try_for_each(|(_, space)| space.check(depth + 1));
            }
            Self::Tuple(spaces) | Self::OneOf(spaces) => {
                return spaces.iter().try_for_each(|space| space.check(depth + 1));
            }
            Self::Sequence { item, .. } => return item.check(depth + 1),
            Self::Graph { node, edge } => {
                return edge
                    .iter()
                    .chain([node])
                    .try_for_each(|space| space.check(depth + 1));
            }
        };
        if holds {
            Ok(())
        } else {
            Err(Error::invalid(format!("{self} is not a valid space")))
        }
    }
}

fn is_filled_with(bound: &Tensor, value: u8) -> bool {
    bound
        .to_bytes()
        .is_ok_and(|bytes| bytes.iter().all(|&byte| byte == value))
}

fn in_order(low: &Tensor, high: &Tensor) -> Result<bool> {
    let dtype = low.dtype();
    let low = low.to_bytes()?;
    let high = high.to_bytes()?;
    Ok(low
        .chunks(dtype.size())
        .zip(high.chunks(dtype.size()))
        .all(|(low, high)| dtype.decode(low) <= dtype.decode(high)))
}
