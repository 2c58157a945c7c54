//! Max pooling. At a tie the first pixel of the window wins, as in torch.

use fearless_simd::dispatch;

use crate::{Binary, Cpu, Window};

impl Window {
    /// The greatest number of each window, for each channel.
    pub fn max_pool(self, cpu: &Cpu, image: [usize; 3], x: &[f32], y: &mut [f32]) {
        let channels = image[2];
        dispatch!(cpu.level, _simd => {
            for (y, corner) in y.chunks_exact_mut(channels).zip(self.corners(image, 0)) {
                y.fill(f32::NEG_INFINITY);
                for row in 0..self.kernel[0] {
                    for column in 0..self.kernel[1] {
                        let pixel = &x[corner + self.offset(image, row, column)..][..channels];
                        for (most, &value) in y.iter_mut().zip(pixel) {
                            *most = Binary::Max.value(*most, value);
                        }
                    }
                }
            }
        });
    }

    /// Calls `visit` with the index of each of the `len` results, and that of the input which it is.
    pub fn each_maximum(
        self,
        image: [usize; 3],
        x: &[f32],
        len: usize,
        mut visit: impl FnMut(usize, usize),
    ) {
        let channels = image[2];
        for (first, corner) in (0..len).step_by(channels).zip(self.corners(image, 0)) {
            for channel in 0..channels {
                let mut best = corner + channel;
                for row in 0..self.kernel[0] {
                    for column in 0..self.kernel[1] {
                        let place = corner + channel + self.offset(image, row, column);
                        best = if x[place] > x[best] { place } else { best };
                    }
                }
                visit(first + channel, best);
            }
        }
    }
}
