//! `torch.nn.Conv2d` without padding, as a matmul with each image's patches.

use fearless_simd::dispatch;

use crate::cpu::with_scratch;
use crate::{Cpu, Left, Matrix, Start};

/// Images are channel-first, and the weight is `[filters, channels, kernel, kernel]`.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    /// The channels, height and width of an input.
    pub image: [usize; 3],
    /// The channels of an output.
    pub filters: usize,
    /// The side of a patch.
    pub kernel: usize,
    /// The distance between patches.
    pub stride: usize,
}

impl Convolution {
    /// The numbers in one input.
    pub fn inputs(self) -> usize {
        self.image.iter().product()
    }

    /// The numbers in one output.
    pub fn outputs(self) -> usize {
        self.filters * self.positions()
    }

    fn positions_along(self, size: usize) -> usize {
        (size - self.kernel) / self.stride + 1
    }

    fn positions(self) -> usize {
        self.positions_along(self.image[1]) * self.positions_along(self.image[2])
    }

    fn patch_len(self) -> usize {
        self.image[0] * self.kernel * self.kernel
    }

    /// How many of `count` images each thread gets.
    fn images_per_part(self, cpu: &Cpu, count: usize) -> usize {
        count
            .div_ceil(cpu.parts_for(count * self.outputs() * self.patch_len()))
            .max(1)
    }

    /// For each image, `yᵀ = start + patches Wᵀ`.
    pub fn forward(self, cpu: &Cpu, x: &[f32], weight: Matrix, start: Start, y: &mut [f32]) {
        let count = self.images_per_part(cpu, x.len() / self.inputs());
        let parts = x
            .chunks(count * self.inputs())
            .zip(y.chunks_mut(count * self.outputs()));
        cpu.each(parts, |cpu, (x, y)| {
            with_scratch(
                self.positions() * self.patch_len() + self.outputs(),
                |scratch| {
                    let (patches, by_position) =
                        scratch.split_at_mut(self.positions() * self.patch_len());
                    for (image, y) in x.chunks(self.inputs()).zip(y.chunks_mut(self.outputs())) {
                        self.cut_patches(cpu, image, patches);
                        if let Start::Kept = start {
                            cpu.transpose(y, self.filters, self.positions(), by_position);
                        }
                        let left = Left::new(patches, self.positions(), self.patch_len());
                        cpu.multiply(left, weight.transposed, self.filters, start, by_position);
                        cpu.transpose(by_position, self.positions(), self.filters, y);
                    }
                },
            );
        });
    }

    /// For each image, `d patches = dyᵀ W`, and each patch is added back to where it came from.
    pub fn backward(self, cpu: &Cpu, dy: &[f32], weight: Matrix, dx: &mut [f32]) {
        let count = self.images_per_part(cpu, dy.len() / self.outputs());
        let parts = dy
            .chunks(count * self.outputs())
            .zip(dx.chunks_mut(count * self.inputs()));
        cpu.each(parts, |cpu, (dy, dx)| {
            with_scratch(self.positions() * self.patch_len(), |patches| {
                for (dy, image) in dy.chunks(self.outputs()).zip(dx.chunks_mut(self.inputs())) {
                    let left = Left::transposed(dy, self.positions(), self.filters);
                    cpu.multiply(left, weight.values, self.patch_len(), Start::Zero, patches);
                    image.fill(0.0);
                    self.add_patches(cpu, patches, image);
                }
            });
        });
    }

    /// `dW += dy patches` and `db += Σ dy`, over all images.
    pub fn add_gradients(
        self,
        cpu: &Cpu,
        x: &[f32],
        dy: &[f32],
        d_weight: &mut [f32],
        d_bias: &mut [f32],
    ) {
        let images = x.len() / self.inputs();
        let count = self.images_per_part(cpu, images);
        with_scratch(images.div_ceil(count) * d_weight.len(), |sums| {
            sums.fill(0.0);
            let inputs = x
                .chunks(count * self.inputs())
                .zip(dy.chunks(count * self.outputs()));
            cpu.each(
                inputs.zip(sums.chunks_mut(d_weight.len())),
                |cpu, ((x, dy), sum)| {
                    with_scratch(self.positions() * self.patch_len(), |patches| {
                        for (image, dy) in x.chunks(self.inputs()).zip(dy.chunks(self.outputs())) {
                            self.cut_patches(cpu, image, patches);
                            cpu.multiply(
                                Left::new(dy, self.filters, self.positions()),
                                patches,
                                self.patch_len(),
                                Start::Kept,
                                sum,
                            );
                        }
                    });
                },
            );
            cpu.add_rows(sums, d_weight);
        });
        for (index, plane) in dy.chunks(self.positions()).enumerate() {
            d_bias[index % self.filters] += plane.iter().sum::<f32>();
        }
    }

    /// Calls `visit` with the start of each line of each patch: in the list of patches, and in the
    /// image.
    #[inline(always)]
    fn for_each_line(self, kernel: usize, mut visit: impl FnMut(usize, usize)) {
        let [channels, height, width] = self.image;
        let mut in_patches = 0;
        for top in (0..=height - kernel).step_by(self.stride) {
            for left in (0..=width - kernel).step_by(self.stride) {
                for channel in 0..channels {
                    let corner = (channel * height + top) * width + left;
                    for line in 0..kernel {
                        visit(in_patches, corner + line * width);
                        in_patches += kernel;
                    }
                }
            }
        }
    }

    fn cut_patches(self, cpu: &Cpu, image: &[f32], patches: &mut [f32]) {
        dispatch!(cpu.level, _simd => with_constant_kernel(self.kernel, #[inline(always)] |kernel| {
            self.for_each_line(kernel, #[inline(always)] |to, from| {
                patches[to..to + kernel].copy_from_slice(&image[from..from + kernel]);
            });
        }));
    }

    fn add_patches(self, cpu: &Cpu, patches: &[f32], image: &mut [f32]) {
        dispatch!(cpu.level, _simd => with_constant_kernel(self.kernel, #[inline(always)] |kernel| {
            self.for_each_line(kernel, #[inline(always)] |from, to| {
                for (sum, value) in image[to..to + kernel].iter_mut().zip(&patches[from..from + kernel]) {
                    *sum += value;
                }
            });
        }));
    }
}

/// Compiles `work` once for each of NatureCNN's sizes, so that a line is one instruction and not a
/// call.
#[inline(always)]
fn with_constant_kernel(kernel: usize, mut work: impl FnMut(usize)) {
    match kernel {
        3 => work(3),
        4 => work(4),
        8 => work(8),
        other => work(other),
    }
}
