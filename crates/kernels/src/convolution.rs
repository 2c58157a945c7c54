//! A convolution without padding, as matmuls with blocks of patches.
//!
//! Channels come last, so a line of a patch is one run of memory and a matmul's result is the output as it lies.

use fearless_simd::{dispatch, prelude::*};

use crate::cpu::with_scratch;
use crate::{Cpu, Left, Start, Window};

/// A block of patches has about this many numbers, so that it stays in the second-level cache.
const BLOCK: usize = 1 << 15;
/// A multiple of the rows of every matmul tile.
const TILE_ROWS: usize = 24;

/// The weight is `[kernel height, kernel width, channels, filters]`.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    /// The height, width and channels of an input.
    pub image: [usize; 3],
    /// The channels of an output.
    pub filters: usize,
    pub window: Window,
}

impl Convolution {
    fn inputs(self) -> usize {
        self.image.iter().product()
    }

    fn outputs(self) -> usize {
        let positions = self.window.positions([self.image[0], self.image[1]]);
        positions.map_or(0, |[rows, columns]| rows * columns * self.filters)
    }

    fn patch_len(self) -> usize {
        self.window.kernel[0] * self.window.kernel[1] * self.image[2]
    }

    /// How many patches a block has.
    fn block_rows(self) -> usize {
        (BLOCK / self.patch_len() + 1).next_multiple_of(TILE_ROWS)
    }

    /// How many of `count` images each thread gets.
    fn images_per_part(self, cpu: &Cpu, count: usize) -> usize {
        let parts = cpu.parts_for(count * self.outputs() * self.patch_len());
        count.div_ceil(parts).max(1)
    }

    /// `y = start + patches W`
    pub fn forward(self, cpu: &Cpu, x: &[f32], weight: &[f32], start: Start, y: &mut [f32]) {
        let count = self.images_per_part(cpu, x.len() / self.inputs());
        let inputs = x.chunks(count * self.inputs());
        let parts = inputs.zip(y.chunks_mut(count * self.outputs()));
        let block = self.block_rows();
        cpu.each(parts, |cpu, (x, y)| {
            with_scratch(block * self.patch_len(), |patches| {
                for (index, y) in y.chunks_mut(block * self.filters).enumerate() {
                    let rows = y.len() / self.filters;
                    self.cut_patches(cpu, x, index * block, rows, patches);
                    let left = Left::new(patches, rows, self.patch_len());
                    cpu.multiply(left, weight, self.filters, start, y);
                }
            });
        });
    }

    /// `d patches = dy Wᵀ`, and each patch is added back to where it came from. `transposed` is the
    /// weight with its filters first.
    pub fn input_gradient(self, cpu: &Cpu, dy: &[f32], transposed: &[f32], dx: &mut [f32]) {
        let count = self.images_per_part(cpu, dy.len() / self.outputs());
        let outputs = dy.chunks(count * self.outputs());
        let parts = outputs.zip(dx.chunks_mut(count * self.inputs()));
        let block = self.block_rows();
        cpu.each(parts, |cpu, (dy, dx)| {
            dx.fill(0.0);
            with_scratch(block * self.patch_len(), |patches| {
                for (index, dy) in dy.chunks(block * self.filters).enumerate() {
                    let rows = dy.len() / self.filters;
                    let patches = &mut patches[..rows * self.patch_len()];
                    let left = Left::new(dy, rows, self.filters);
                    cpu.multiply(left, transposed, self.patch_len(), Start::Zero, patches);
                    self.add_patches(cpu, patches, index * block, rows, dx);
                }
            });
        });
    }

    /// `dW = patchesᵀ dy`, over all images.
    pub fn weight_gradient(self, cpu: &Cpu, x: &[f32], dy: &[f32], d_weight: &mut [f32]) {
        let images = x.len() / self.inputs();
        let count = self.images_per_part(cpu, images);
        let block = self.block_rows();
        with_scratch(images.div_ceil(count) * d_weight.len(), |sums| {
            let inputs = x.chunks(count * self.inputs());
            let parts = inputs.zip(dy.chunks(count * self.outputs()));
            let parts = parts.zip(sums.chunks_mut(d_weight.len()));
            cpu.each(parts, |cpu, ((x, dy), sum)| {
                with_scratch(block * self.patch_len(), |patches| {
                    for (index, dy) in dy.chunks(block * self.filters).enumerate() {
                        let rows = dy.len() / self.filters;
                        self.cut_patches(cpu, x, index * block, rows, patches);
                        let left = Left::transposed(patches, self.patch_len(), rows);
                        let start = if index == 0 { Start::Zero } else { Start::Kept };
                        cpu.multiply(left, dy, self.filters, start, sum);
                    }
                });
            });
            d_weight.fill(0.0);
            cpu.add_rows(sums, d_weight);
        });
    }

    /// Calls `visit` with each run of memory of `rows` patches from `first` on: its start among the
    /// patches, its start in the images, and its length.
    #[inline(always)]
    fn each_run(self, first: usize, rows: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let [height, width] = self.window.kernel;
        let (runs, len) = match self.window.dilation[1] {
            1 => (1, width * self.image[2]),
            _ => (width, self.image[2]),
        };
        let mut in_patches = 0;
        for corner in self.window.corners(self.image, first).take(rows) {
            for row in 0..height {
                for column in 0..runs {
                    let in_images = corner + self.window.offset(self.image, row, column);
                    visit(in_patches, in_images, len);
                    in_patches += len;
                }
            }
        }
    }

    fn cut_patches(self, cpu: &Cpu, x: &[f32], first: usize, rows: usize, patches: &mut [f32]) {
        dispatch!(cpu.level, simd => self.each_run(first, rows, #[inline(always)] |to, from, len| {
            copy_run(simd, &x[from..from + len], &mut patches[to..to + len]);
        }));
    }

    fn add_patches(self, cpu: &Cpu, patches: &[f32], first: usize, rows: usize, dx: &mut [f32]) {
        dispatch!(cpu.level, _simd => self.each_run(first, rows, #[inline(always)] |from, to, len| {
            for (sum, value) in dx[to..to + len].iter_mut().zip(&patches[from..from + len]) {
                *sum += value;
            }
        }));
    }
}

/// A run is too short to be worth a call of `memcpy`. Its last piece overlaps the one before.
#[inline(always)]
fn copy_run<S: Simd>(_: S, from: &[f32], to: &mut [f32]) {
    #[inline(always)]
    fn in_pieces(piece: usize, from: &[f32], to: &mut [f32]) {
        let last = from.len() - piece;
        let mut start = 0;
        loop {
            let at = last.min(start);
            to[at..at + piece].copy_from_slice(&from[at..at + piece]);
            start += piece;
            if start >= from.len() {
                break;
            }
        }
    }
    match from.len() {
        len if len >= S::f32s::LEN => in_pieces(S::f32s::LEN, from, to),
        4.. => in_pieces(4, from, to),
        _ => in_pieces(1, from, to),
    }
}
