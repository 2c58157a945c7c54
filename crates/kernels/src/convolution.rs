//! A convolution without padding, as matmuls with blocks of patches.
//!
//! Channels come last, so a line of a patch is one run of memory and a matmul's result is the output as it lies.

use fearless_simd::dispatch;

use crate::cpu::with_scratch;
use crate::patches::{Patches, Runs, TransposedRuns};
use crate::tile::{DEPTH, Right};
use crate::{Cpu, Left, Start, Window};

/// The gradient of a block of patches has about this many numbers, so that it stays in the second-level cache.
const BLOCK: usize = 1 << 15;
/// A multiple of the rows of every matmul tile.
const TILE_ROWS: usize = 24;
/// How many patches are read at a time.
const PATCHES: usize = 5 * TILE_ROWS;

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
        let weight = Right {
            values: weight,
            stride: self.filters,
        };
        cpu.each(parts, |cpu, (images, y)| {
            self.each_block(y.len() / self.filters, |first, corners| {
                let patches = Patches {
                    images,
                    corners,
                    runs: self.runs(),
                };
                let y = &mut y[first * self.filters..][..corners.len() * self.filters];
                cpu.multiply_alone(patches, weight, 2 * DEPTH, start, y);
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
                    self.add_patches(cpu, patches, index * block, dx);
                }
            });
        });
    }

    /// `dW = patchesᵀ dy`, over all images.
    pub fn weight_gradient(self, cpu: &Cpu, x: &[f32], dy: &[f32], d_weight: &mut [f32]) {
        let images = x.len() / self.inputs();
        let count = self.images_per_part(cpu, images);
        let runs = self.runs();
        with_scratch(images.div_ceil(count) * d_weight.len(), |sums| {
            let inputs = x.chunks(count * self.inputs());
            let parts = inputs.zip(dy.chunks(count * self.outputs()));
            let parts = parts.zip(sums.chunks_mut(d_weight.len()));
            cpu.each(parts, |cpu, ((x, dy), sum)| {
                let right = Right {
                    values: dy,
                    stride: self.filters,
                };
                self.each_block(dy.len() / self.filters, |first, starts| {
                    let start = if first == 0 { Start::Zero } else { Start::Kept };
                    runs.each(|in_patch, in_image| {
                        let left = TransposedRuns {
                            images: &x[in_image..],
                            starts,
                            len: runs.len,
                        };
                        let sum = &mut sum[in_patch * self.filters..][..runs.len * self.filters];
                        cpu.multiply_alone(left, right.skip(first, 0), DEPTH, start, sum);
                    });
                });
            });
            d_weight.fill(0.0);
            cpu.add_rows(sums, d_weight);
        });
    }

    fn runs(self) -> Runs {
        let ([height, width], channels) = (self.window.kernel, self.image[2]);
        let (per_line, len) = match self.window.dilation[1] {
            1 => (1, width * channels),
            _ => (width, channels),
        };
        Runs {
            lines: height,
            line_stride: self.window.offset(self.image, 1, 0),
            per_line,
            stride: self.window.offset(self.image, 0, 1),
            len,
        }
    }

    /// Calls `visit` with the first of each block of `count` patches, and with the block's corners.
    fn each_block(self, count: usize, mut visit: impl FnMut(usize, &[usize])) {
        let mut corners = self.window.corners(self.image, 0);
        let mut block = [0; PATCHES];
        for first in (0..count).step_by(PATCHES) {
            let block = &mut block[..PATCHES.min(count - first)];
            for (place, corner) in block.iter_mut().zip(&mut corners) {
                *place = corner;
            }
            visit(first, block);
        }
    }

    /// Adds each of `patches` to where it came from. `first` is the position of the first.
    fn add_patches(self, cpu: &Cpu, patches: &[f32], first: usize, dx: &mut [f32]) {
        let runs = self.runs();
        let corners = self.window.corners(self.image, first);
        dispatch!(cpu.level, _simd => for (patch, corner) in patches.chunks_exact(self.patch_len()).zip(corners) {
            runs.each(#[inline(always)] |in_patch, in_image| {
                let sums = &mut dx[corner + in_image..][..runs.len];
                for (sum, value) in sums.iter_mut().zip(&patch[in_patch..][..runs.len]) {
                    *sum += value;
                }
            });
        });
    }
}
