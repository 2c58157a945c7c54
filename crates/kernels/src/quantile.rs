//! The loss of quantile regression, as in QR-DQN and TQC.

use fearless_simd::{dispatch, prelude::*};

use crate::Cpu;
use crate::lanes::{load, store};

impl Cpu {
    /// `Σ |τ - [δ < 0]| huber(δ)` over all pairs, where `δ = target - quantile` and `τ` is the
    /// midpoint of the quantile's share.
    ///
    /// `grads` gets its derivative by each quantile, times `scale`.
    pub fn quantile_loss(
        &self,
        quantiles: &[f32],
        targets: &[f32],
        scale: f32,
        grads: &mut [f32],
    ) -> f32 {
        dispatch!(self.level, simd => quantile_loss(simd, quantiles, targets, scale, grads))
    }
}

#[inline(always)]
fn quantile_loss<S: Simd>(
    simd: S,
    quantiles: &[f32],
    targets: &[f32],
    scale: f32,
    grads: &mut [f32],
) -> f32 {
    let zero = S::f32s::splat(simd, 0.0);
    let one = S::f32s::splat(simd, 1.0);
    let count = quantiles.len() as f32;
    let mut total = zero;
    for first in (0..quantiles.len()).step_by(S::f32s::LEN) {
        let values = load(simd, &quantiles[first..]);
        let midpoints = S::f32s::from_fn(simd, |lane| ((first + lane) as f32 + 0.5) / count);
        let mut loss = zero;
        let mut derivative = zero;
        for &target in targets {
            let error = S::f32s::splat(simd, target) - values;
            let weight = error.simd_lt(0.0).select(one - midpoints, midpoints);
            let clamped = error.abs().simd_gt(1.0).select(one.copysign(error), error);
            let weighted = weight * clamped;
            loss = weighted.mul_add(clamped.mul_add(-0.5, error), loss);
            derivative -= weighted;
        }
        total += midpoints.simd_lt(1.0).select(loss, zero);
        store::<S>(derivative * scale, &mut grads[first..]);
    }
    total.reduce_sum()
}
