//! Images on their way into a network. As bytes they take a quarter of the memory traffic.

use fearless_simd::dispatch;

use crate::Cpu;
use crate::cpu::{PASS_COST, with_scratch};

impl Cpu {
    /// `out = values / divisor`
    pub fn scale_pixels<T: Copy + Into<f32> + Sync>(
        &self,
        values: &[T],
        divisor: f32,
        out: &mut [f32],
    ) {
        assert_eq!(values.len(), out.len());
        if let Some(len) = self.part_len(out.len(), PASS_COST) {
            let parts = values.chunks(len).zip(out.chunks_mut(len));
            return self.each(parts, |cpu, (values, out)| {
                cpu.scale_pixels(values, divisor, out)
            });
        }
        dispatch!(self.level, _simd => for (out, &value) in out.iter_mut().zip(values) {
            *out = value.into() / divisor;
        });
    }

    /// The same for images of `[channels, pixels]`, which become `[pixels, channels]`.
    pub fn scale_images<T: Copy + Into<f32> + Sync>(
        &self,
        images: &[T],
        [channels, pixels]: [usize; 2],
        divisor: f32,
        out: &mut [f32],
    ) {
        let len = channels * pixels;
        let part = (out.len() / len)
            .div_ceil(self.parts_for(2 * PASS_COST * out.len()))
            .max(1)
            * len;
        self.each(
            images.chunks(part).zip(out.chunks_mut(part)),
            |cpu, (images, out)| {
                with_scratch(len, |scaled| {
                    for (image, out) in images.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
                        cpu.scale_pixels(image, divisor, scaled);
                        cpu.transpose(scaled, channels, pixels, out);
                    }
                });
            },
        );
    }
}
