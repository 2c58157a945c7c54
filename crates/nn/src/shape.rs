//! The type of a value: its dtype and its shape.

use std::fmt;
use std::ops::Deref;

use ckpt_kernels::{MOST_AXES, Strides};

use crate::error::{Result, ensure};

/// What a value's numbers mean. The CPU executor and C hold all of them as `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DType {
    Float,
    /// 0 or 1.
    Bool,
    /// A whole number.
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub dtype: DType,
    pub shape: Shape,
}

/// The sizes of a value's axes, none of which is 0.
///
/// The batch is always the first axis. Its size is known only when the graph runs, and reads as 1 here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    sizes: [usize; MOST_AXES],
    rank: usize,
    count: usize,
    is_batched: bool,
}

/// The position of one number, by axis.
pub type Index = [usize; MOST_AXES];

impl Type {
    pub fn float(shape: Shape) -> Self {
        Self {
            dtype: DType::Float,
            shape,
        }
    }
}

impl Shape {
    /// The most numbers in a value, for each row of the batch.
    pub const MOST_NUMBERS: usize = 1 << 30;

    /// With `is_batched`, the first of `sizes` stands for the batch and must be 1.
    pub fn new(sizes: &[usize], is_batched: bool) -> Result<Self> {
        ensure!(
            sizes.len() <= MOST_AXES,
            "a tensor has more than {MOST_AXES} axes"
        );
        ensure!(
            !is_batched || sizes.first() == Some(&1),
            "the shape {sizes:?} mixes the rows of the batch"
        );
        let count = sizes.iter().copied().fold(1, usize::saturating_mul);
        ensure!(count > 0, "a tensor of shape {sizes:?} holds no number");
        ensure!(
            count <= Self::MOST_NUMBERS,
            "a tensor of shape {sizes:?} is too large"
        );
        let mut all = [1; MOST_AXES];
        all[..sizes.len()].copy_from_slice(sizes);
        Ok(Self {
            sizes: all,
            rank: sizes.len(),
            count,
            is_batched,
        })
    }

    /// A shape without a batch, such as a weight's.
    pub fn fixed(sizes: &[usize]) -> Result<Self> {
        Self::new(sizes, false)
    }

    /// `[batch, ...sizes]`
    pub fn batch_of(sizes: &[usize]) -> Result<Self> {
        Self::new(&[&[1], sizes].concat(), true)
    }

    #[inline]
    pub fn is_batched(&self) -> bool {
        self.is_batched
    }

    /// How many numbers it has, for one row if it is batched.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// How many numbers it has for a batch of `rows`.
    #[inline]
    pub fn count_for(&self, rows: usize) -> usize {
        if self.is_batched {
            self.count * rows
        } else {
            self.count
        }
    }

    /// The size of the last axis.
    #[inline]
    pub fn width(&self) -> usize {
        self.sizes[self.rank.saturating_sub(1)]
    }

    /// The same shape for a batch of `rows`.
    #[inline]
    pub fn for_rows(&self, rows: usize) -> Self {
        let mut shape = *self;
        if self.is_batched {
            shape.sizes[0] = rows;
            shape.count *= rows;
            shape.is_batched = false;
        }
        shape
    }

    /// Other sizes, with a batch if this has one.
    pub fn with_sizes(&self, sizes: &[usize]) -> Result<Self> {
        Self::new(sizes, self.is_batched)
    }

    /// Another size along one axis, which may not be the batch.
    pub fn with_size(&self, axis: usize, size: usize) -> Result<Self> {
        self.check_axis(axis)?;
        let mut sizes = self.sizes;
        sizes[axis] = size;
        self.with_sizes(&sizes[..self.rank])
    }

    /// Fails unless it has `axis`, and that is not the batch.
    pub fn check_axis(&self, axis: usize) -> Result<()> {
        ensure!(axis < self.rank, "{self} has no axis {axis}");
        ensure!(
            axis > 0 || !self.is_batched,
            "the operation works across the rows of the batch"
        );
        Ok(())
    }

    /// The last `N` sizes, none of which may be the batch.
    pub fn last<const N: usize>(&self) -> Result<[usize; N]> {
        ensure!(
            self.rank >= N + usize::from(self.is_batched),
            "{self} has too few axes"
        );
        Ok(std::array::from_fn(|axis| self[self.rank - N + axis]))
    }

    /// Other sizes in place of the last `count`.
    pub fn with_last(&self, count: usize, sizes: &[usize]) -> Result<Self> {
        self.with_sizes(&[&self[..self.rank.saturating_sub(count)], sizes].concat())
    }

    /// The shape to which both broadcast, as in numpy.
    pub fn broadcast(&self, other: &Self) -> Result<Self> {
        let rank = self.rank.max(other.rank);
        let mut sizes = vec![1; rank];
        for shape in [self, other] {
            let mut fits = !shape.is_batched || shape.rank == rank;
            for (size, &own) in sizes.iter_mut().rev().zip(shape.iter().rev()) {
                fits &= *size == own || *size == 1 || own == 1;
                *size = own.max(*size);
            }
            ensure!(fits, "{self} and {other} do not broadcast");
        }
        Self::new(&sizes, self.is_batched || other.is_batched)
    }

    /// The row-major strides. An axis of size 1 has the stride 0, so that it broadcasts.
    #[inline]
    pub fn strides(&self) -> Strides {
        let mut strides = [0; MOST_AXES];
        let mut stride = 1;
        for axis in (0..self.rank).rev() {
            if self.sizes[axis] > 1 || axis == 0 && self.is_batched {
                strides[axis] = stride;
            }
            stride *= self.sizes[axis];
        }
        strides
    }

    /// The index of each number, in row-major order.
    pub fn indices(&self) -> impl Iterator<Item = Index> + use<> {
        let shape = *self;
        (0..shape.count).map(move |mut rest| {
            let mut index = [0; MOST_AXES];
            for axis in (0..shape.rank).rev() {
                index[axis] = rest % shape.sizes[axis];
                rest /= shape.sizes[axis];
            }
            index
        })
    }

    /// Where the number at `index` lies. An axis of size 1 broadcasts.
    pub fn offset(&self, index: &Index) -> usize {
        let strides = self.strides();
        (0..self.rank).map(|axis| index[axis] * strides[axis]).sum()
    }

    /// The products of the sizes before `axes`, within them and after them.
    #[inline]
    pub fn around(&self, axes: std::ops::Range<usize>) -> [usize; 3] {
        [&self[..axes.start], &self[axes.clone()], &self[axes.end..]]
            .map(|sizes| sizes.iter().product())
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sizes: Vec<_> = self.iter().map(usize::to_string).collect();
        if self.is_batched {
            "batch".clone_into(&mut sizes[0]);
        }
        write!(f, "[{}]", sizes.join(", "))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_batch_broadcasts_only_with_itself_or_1() {
        let batched = Shape::batch_of(&[3, 1]).unwrap();
        let with = |sizes: &[usize]| batched.broadcast(&Shape::fixed(sizes).unwrap());
        assert_eq!(with(&[4]).unwrap().to_string(), "[batch, 3, 4]");
        assert_eq!(with(&[1, 3, 4]).unwrap().to_string(), "[batch, 3, 4]");
        for sizes in [&[2, 3, 1][..], &[1, 1, 3, 1], &[2, 1]] {
            assert!(with(sizes).is_err(), "{sizes:?}");
        }
    }

    #[test]
    fn empty_and_huge_shapes_are_refused() {
        for sizes in [&[2, 0][..], &[usize::MAX, 2], &[1; 9]] {
            assert!(Shape::fixed(sizes).is_err(), "{sizes:?}");
        }
    }
}
