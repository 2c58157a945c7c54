//! sb3-contrib's `BatchRenorm1d`: `y = scale (x - m) / sqrt(v + epsilon) + bias`, column by column.

use fearless_simd::dispatch;

use crate::Cpu;
use crate::cpu::with_scratch;

/// One layer, with a number for each column.
#[derive(Clone, Copy, Debug)]
pub struct Renorm<'a> {
    /// The learned factor.
    pub scale: &'a [f32],
    /// The learned offset.
    pub bias: &'a [f32],
    /// The mean over earlier batches.
    pub running_mean: &'a [f32],
    /// The variance over earlier batches.
    pub running_var: &'a [f32],
    /// Added to each variance.
    pub epsilon: f32,
}

/// What one batch was normalised with.
#[derive(Clone, Debug, Default)]
pub struct RenormBatch {
    /// The batch's own mean, unless the running statistics were used.
    pub mean: Vec<f32>,
    /// Its own unbiased variance.
    pub var: Vec<f32>,
    /// The corrections toward the running statistics, through which no gradient goes: `v = var /
    /// r²` and `m = mean - d sqrt(v)`.
    r: Vec<f32>,
    d: Vec<f32>,
    /// `m`
    centre: Vec<f32>,
    /// `1 / sqrt(v + epsilon)`
    factor: Vec<f32>,
}

impl Renorm<'_> {
    /// How far a batch's standard deviation is corrected toward the running one, as a factor.
    pub const MOST_RATIO: f32 = 3.0;
    /// And its mean, in running standard deviations.
    pub const MOST_SHIFT: f32 = 5.0;

    /// Makes `batch` stand for the running statistics, as outside training.
    pub fn use_running(self, batch: &mut RenormBatch) {
        batch.mean.clear();
        batch.centre.clear();
        batch.centre.extend(self.running_mean);
        batch.factor.clear();
        batch.factor.extend(
            self.running_var
                .iter()
                .map(|var| 1.0 / (var + self.epsilon).sqrt()),
        );
    }

    /// Makes `batch` stand for the statistics of `x`, which are corrected once the layer `is_warm`.
    pub fn measure(self, cpu: &Cpu, x: &[f32], is_warm: bool, batch: &mut RenormBatch) {
        let width = self.scale.len();
        let rows = (x.len() / width) as f32;
        let RenormBatch {
            mean,
            var,
            r,
            d,
            centre,
            factor,
        } = batch;
        for column in [
            &mut *mean,
            &mut *var,
            &mut *r,
            &mut *d,
            &mut *centre,
            &mut *factor,
        ] {
            column.clear();
            column.resize(width, 0.0);
        }
        cpu.add_rows(x, mean);
        mean.iter_mut().for_each(|sum| *sum /= rows);
        dispatch!(cpu.level, _simd => {
            for row in x.chunks_exact(width) {
                for ((sum, value), mean) in var.iter_mut().zip(row).zip(&*mean) {
                    *sum += (value - mean) * (value - mean);
                }
            }
        });
        for column in 0..width {
            var[column] /= rows - 1.0;
            r[column] = 1.0;
            if is_warm {
                let running_std_dev = (self.running_var[column] + self.epsilon).sqrt();
                r[column] = ((var[column] + self.epsilon).sqrt() / running_std_dev)
                    .clamp(1.0 / Self::MOST_RATIO, Self::MOST_RATIO);
                d[column] = ((mean[column] - self.running_mean[column]) / running_std_dev)
                    .clamp(-Self::MOST_SHIFT, Self::MOST_SHIFT);
            }
            let v = var[column] / (r[column] * r[column]);
            centre[column] = mean[column] - d[column] * v.sqrt();
            factor[column] = 1.0 / (v + self.epsilon).sqrt();
        }
    }

    /// Normalises `x` as `batch` says.
    pub fn forward(self, cpu: &Cpu, batch: &RenormBatch, x: &[f32], y: &mut [f32]) {
        let width = self.scale.len();
        let [centre, factor, bias] =
            [&batch.centre[..], &batch.factor, self.bias].map(|values| &values[..width]);
        dispatch!(cpu.level, _simd => {
            for (x, y) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)) {
                for column in 0..width {
                    y[column] = self.scale[column] * (x[column] - centre[column]) * factor[column] + bias[column];
                }
            }
        });
    }

    /// Writes `dx`, and the gradients of `scale` and `bias`, which are `Σ dy (x - m) factor` and
    /// `Σ dy`.
    ///
    /// Where the batch was measured, each `x` also moves every `y` through the mean and the
    /// variance.
    pub fn backward(
        self,
        cpu: &Cpu,
        batch: &RenormBatch,
        x: &[f32],
        dy: &[f32],
        dx: &mut [f32],
        [d_scale, d_bias]: [&mut [f32]; 2],
    ) {
        let width = self.scale.len();
        let rows = (x.len() / width) as f32;
        let [centre, factor] = [&batch.centre, &batch.factor].map(|values| &values[..width]);
        d_scale.fill(0.0);
        d_bias.fill(0.0);
        cpu.add_rows(dy, d_bias);
        dispatch!(cpu.level, _simd => {
            for (x, dy) in x.chunks_exact(width).zip(dy.chunks_exact(width)) {
                for (column, sum) in d_scale[..width].iter_mut().enumerate() {
                    *sum += dy[column] * (x[column] - centre[column]) * factor[column];
                }
            }
        });
        with_scratch(2 * width, |scratch| {
            // Through the statistics, `dx` gains `slope (x - m) + offset`.
            scratch.fill(0.0);
            let (derivative, offset) = scratch.split_at_mut(width);
            for (column, mean) in batch.mean.iter().enumerate() {
                let gain = self.scale[column] * factor[column];
                let r = batch.r[column];
                let by_centre = -gain * d_bias[column];
                let mut by_var = -0.5 * gain * factor[column] * d_scale[column] / (r * r);
                if batch.var[column] > 0.0 {
                    by_var -= by_centre * batch.d[column] / (2.0 * r * batch.var[column].sqrt());
                }
                derivative[column] = 2.0 * by_var / (rows - 1.0);
                offset[column] = by_centre / rows + derivative[column] * (centre[column] - mean);
            }
            dispatch!(cpu.level, _simd => {
                for ((x, dy), dx) in x.chunks_exact(width).zip(dy.chunks_exact(width)).zip(dx.chunks_exact_mut(width)) {
                    for column in 0..width {
                        let direct = dy[column] * self.scale[column] * factor[column];
                        dx[column] = direct + derivative[column] * (x[column] - centre[column]) + offset[column];
                    }
                }
            });
        });
    }
}
