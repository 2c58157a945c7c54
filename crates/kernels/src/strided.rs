//! Arrays with several axes: broadcasting, slicing and permuting are all a choice of strides.

use crate::Cpu;
use crate::cpu::PASS_COST;

/// The most axes that an array may have.
pub const MOST_AXES: usize = 8;

/// The distance between neighbours along each axis. It is 0 along an axis that is broadcast.
pub type Strides = [usize; MOST_AXES];

/// An array that is read through strides.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub values: &'a [f32],
    pub strides: Strides,
}

/// Visits a dense array line by line, and `N` strided arrays with it. Axes that all of them
/// traverse alike are merged, so that the lines are long.
pub(crate) struct Walk<const N: usize> {
    /// Each axis's size and strides, from the innermost on.
    pub axes: [(usize, [usize; N]); MOST_AXES],
    rank: usize,
}

impl<const N: usize> Walk<N> {
    #[inline(always)]
    pub fn new(sizes: &[usize], strides: [&Strides; N]) -> Self {
        let mut axes = [(1, [0; N]); MOST_AXES];
        let mut rank = 0;
        for (axis, &size) in sizes.iter().enumerate().rev() {
            if size == 1 {
                continue;
            }
            let own = strides.map(|strides| strides[axis]);
            match axes[..rank].last_mut() {
                Some((inner, steps)) if steps.map(|step| step * *inner) == own => *inner *= size,
                _ => {
                    axes[rank] = (size, own);
                    rank += 1;
                }
            }
        }
        Self { axes, rank }
    }

    /// Calls `visit` with each block of the `inner` innermost axes, and where the strided arrays begin for it.
    #[inline(always)]
    pub fn each(
        &self,
        inner: usize,
        dense: &mut [f32],
        mut visit: impl FnMut(&mut [f32], [usize; N]),
    ) {
        let len = self.axes[..inner].iter().map(|axis| axis.0).product();
        let mut index = [0; MOST_AXES];
        let mut starts = [0; N];
        for block in dense.chunks_exact_mut(len) {
            visit(block, starts);
            for (&(size, steps), position) in
                self.axes[..self.rank].iter().skip(inner).zip(&mut index)
            {
                *position += 1;
                if *position < size {
                    starts = std::array::from_fn(|array| starts[array] + steps[array]);
                    break;
                }
                *position = 0;
                starts = std::array::from_fn(|array| starts[array] - (size - 1) * steps[array]);
            }
        }
    }
}

impl Strided<'_> {
    pub(crate) fn skip_rows(self, row: usize) -> Self {
        Self {
            values: &self.values[row * self.strides[0]..],
            ..self
        }
    }
}

impl Cpu {
    #[inline]
    pub(crate) fn is_worth_splitting(&self, sizes: &[usize]) -> bool {
        sizes.first().is_some_and(|&rows| rows > 1)
            && self.parts_for(PASS_COST * sizes.iter().product::<usize>()) > 1
    }

    /// Calls `work` with the sizes of each part of `out`, its first row and its numbers.
    pub(crate) fn along_first_axis(
        &self,
        sizes: &[usize],
        out: &mut [f32],
        work: impl Fn(&Self, &[usize], usize, &mut [f32]) + Sync,
    ) {
        let (rows, width) = (
            sizes[0].div_ceil(self.parts_for(PASS_COST * out.len())),
            out.len() / sizes[0],
        );
        self.each(
            out.chunks_mut(rows * width).enumerate(),
            |cpu, (index, out)| {
                let mut own = [out.len() / width; MOST_AXES];
                own[1..sizes.len()].copy_from_slice(&sizes[1..]);
                work(cpu, &own[..sizes.len()], index * rows, out);
            },
        );
    }

    /// Copies `from` into the dense array `out`, which has these `sizes`.
    pub fn copy_strided(&self, sizes: &[usize], from: Strided, out: &mut [f32]) {
        let walk = Walk::new(sizes, [&from.strides]);
        let [(len, [step]), (lines, [line_step]), ..] = walk.axes;
        // A lone matrix is split by `transpose`.
        if (step <= 1 || walk.rank > 2) && self.is_worth_splitting(sizes) {
            return self.along_first_axis(sizes, out, |cpu, sizes, first, out| {
                cpu.copy_strided(sizes, from.skip_rows(first), out)
            });
        }
        match step {
            0 => walk.each(1, out, |line, [start]| line.fill(from.values[start])),
            1 => walk.each(1, out, |line, [start]| {
                line.copy_from_slice(&from.values[start..start + len]);
            }),
            _ if line_step == 1 && step == lines => walk.each(2, out, |matrix, [start]| {
                self.transpose(&from.values[start..][..len * lines], len, lines, matrix);
            }),
            _ => walk.each(1, out, |line, [start]| {
                let values = from.values[start..].iter().step_by(step);
                for (out, value) in line.iter_mut().zip(values) {
                    *out = *value;
                }
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_that_follow_each_other_become_one_line() {
        let walk = Walk::new(&[2, 1, 3, 4], [&[0, 7, 4, 1, 0, 0, 0, 0]]);
        assert_eq!(walk.axes[..3], [(12, [1]), (2, [0]), (1, [0])]);
    }
}
