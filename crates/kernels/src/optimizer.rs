//! One step of each of torch's optimizers, in one pass over the weights.

use fearless_simd::{dispatch, prelude::*};

use crate::Cpu;
use crate::cpu::PASS_COST;
use crate::lanes::load;

/// What happens to a gradient and a weight before the step.
#[derive(Clone, Copy, Debug)]
pub struct Decay {
    /// The gradient's factor, which clips its norm.
    pub clip: f32,
    /// This share of the weight is added to the gradient.
    pub coupled: f32,
    /// The weight's factor, as in AdamW.
    pub shrink: f32,
}

/// Adam and AdamW.
#[derive(Clone, Copy, Debug)]
pub struct Adam {
    /// The learning rate.
    pub rate: f64,
    /// The decays of the mean and of the mean square.
    pub betas: [f64; 2],
    /// Added to the root of the mean square.
    pub eps: f64,
    /// The number of this step, from 1 on.
    pub step: f64,
}

/// RMSprop.
#[derive(Clone, Copy, Debug)]
pub struct RmsProp {
    /// The learning rate.
    pub rate: f64,
    /// The decay of the mean and of the mean square.
    pub alpha: f64,
    /// Added to the root of the mean square.
    pub eps: f64,
    /// Whether `eps` goes under the root instead, as in SB3's `RMSpropTFLike`.
    pub is_eps_inside: bool,
    /// The decay of the velocity.
    pub momentum: f64,
}

/// Moves an average by `share` toward `value`. One that has decayed to nothing becomes 0: a
/// subnormal number is slow for ever.
#[inline(always)]
fn approach(average: &mut f32, value: f32, share: f32) -> f32 {
    let moved = *average + share * (value - *average);
    *average = if moved.abs() < 1e-32 { 0.0 } else { moved };
    *average
}

/// A moment that is not in use is empty in every part.
fn in_parts<'a>(
    len: usize,
    weights: &'a mut [f32],
    gradient: &'a [f32],
    moments: [&'a mut [f32]; 3],
) -> impl Iterator<Item = (&'a mut [f32], &'a [f32], [&'a mut [f32]; 3])> {
    let mut moments = moments.map(|moment| moment.chunks_mut(len));
    let parts = weights.chunks_mut(len).zip(gradient.chunks(len));
    parts.map(move |(weights, gradient)| {
        (
            weights,
            gradient,
            moments
                .each_mut()
                .map(|moment| moment.next().unwrap_or_default()),
        )
    })
}

impl Decay {
    /// The gradient to step along.
    #[inline(always)]
    fn apply(self, weight: &mut f32, gradient: f32) -> f32 {
        let gradient = self.clip * gradient + self.coupled * *weight;
        *weight *= self.shrink;
        gradient
    }
}

impl Adam {
    /// The moments are the mean, the mean square and, for `amsgrad`, the greatest of those, which
    /// is otherwise empty.
    pub fn apply(
        self,
        cpu: &Cpu,
        decay: Decay,
        weights: &mut [f32],
        gradient: &[f32],
        [mean, square, greatest]: [&mut [f32]; 3],
    ) {
        if let Some(len) = cpu.part_len(weights.len(), 3 * PASS_COST) {
            let parts = in_parts(len, weights, gradient, [mean, square, greatest]);
            return cpu.each(parts, |cpu, (weights, gradient, moments)| {
                self.apply(cpu, decay, weights, gradient, moments)
            });
        }
        let [mean_share, square_share] = self.betas.map(|beta| (1.0 - beta) as f32);
        // Both bias corrections go into two constants.
        let [first, second] = self.betas.map(|beta| 1.0 - beta.powf(self.step));
        let size = (self.rate * second.sqrt() / first) as f32;
        let eps = (self.eps * second.sqrt()) as f32;
        dispatch!(cpu.level, _simd => {
            let all = weights.iter_mut().zip(gradient).zip(mean.iter_mut().zip(square));
            if greatest.is_empty() {
                for ((weight, &gradient), (mean, square)) in all {
                    let gradient = decay.apply(weight, gradient);
                    let square = approach(square, gradient * gradient, square_share);
                    *weight -= size * approach(mean, gradient, mean_share) / (square.sqrt() + eps);
                }
            } else {
                for (((weight, &gradient), (mean, square)), greatest) in all.zip(greatest) {
                    let gradient = decay.apply(weight, gradient);
                    *greatest = greatest.max(approach(square, gradient * gradient, square_share));
                    *weight -= size * approach(mean, gradient, mean_share) / (greatest.sqrt() + eps);
                }
            }
        });
    }
}

impl RmsProp {
    /// The moments are the mean, which is empty unless it is `centered`, the mean square, and the
    /// velocity, which is empty without momentum.
    pub fn apply(
        self,
        cpu: &Cpu,
        decay: Decay,
        weights: &mut [f32],
        gradient: &[f32],
        [mean, square, velocity]: [&mut [f32]; 3],
    ) {
        if let Some(len) = cpu.part_len(weights.len(), 3 * PASS_COST) {
            let parts = in_parts(len, weights, gradient, [mean, square, velocity]);
            return cpu.each(parts, |cpu, (weights, gradient, moments)| {
                self.apply(cpu, decay, weights, gradient, moments)
            });
        }
        let share = (1.0 - self.alpha) as f32;
        let rate = self.rate as f32;
        let [inside, outside] = if self.is_eps_inside {
            [self.eps as f32, 0.0]
        } else {
            [0.0, self.eps as f32]
        };
        if mean.is_empty() && velocity.is_empty() {
            return dispatch!(cpu.level, _simd => {
                for ((weight, &gradient), square) in weights.iter_mut().zip(gradient).zip(square) {
                    let gradient = decay.apply(weight, gradient);
                    let square = approach(square, gradient * gradient, share);
                    *weight -= rate * gradient / ((square + inside).sqrt() + outside);
                }
            });
        }
        for (index, weight) in weights.iter_mut().enumerate() {
            let gradient = decay.apply(weight, gradient[index]);
            let mut variance = approach(&mut square[index], gradient * gradient, share);
            if let Some(mean) = mean.get_mut(index) {
                variance -= approach(mean, gradient, share).powi(2);
            }
            let mut direction = gradient / ((variance + inside).sqrt() + outside);
            if let Some(velocity) = velocity.get_mut(index) {
                *velocity = *velocity * self.momentum as f32 + direction;
                direction = *velocity;
            }
            *weight -= rate * direction;
        }
    }
}

impl Cpu {
    /// Polyak averaging: `target = (1 - tau) target + tau online`.
    pub fn average(&self, online: &[f32], tau: f32, target: &mut [f32]) {
        if let Some(len) = self.part_len(target.len(), PASS_COST) {
            return self.each(
                online.chunks(len).zip(target.chunks_mut(len)),
                |cpu, (online, target)| cpu.average(online, tau, target),
            );
        }
        dispatch!(self.level, _simd => {
            for (target, online) in target.iter_mut().zip(online) {
                *target = (1.0 - tau) * *target + tau * online;
            }
        });
    }

    /// `Σ a b`
    pub fn dot(&self, a: &[f32], b: &[f32]) -> f64 {
        // Each piece is summed in `f32`, and the pieces in `f64`.
        const PIECE: usize = 2048;
        let mut sums = [0.0; 16];
        if let Some(len) = self.part_len(a.len(), PASS_COST) {
            let len = len.max(a.len().div_ceil(sums.len()));
            self.each(
                a.chunks(len).zip(b.chunks(len)).zip(&mut sums),
                |cpu, ((a, b), sum)| *sum = cpu.dot(a, b),
            );
            return sums.iter().sum();
        }
        let pieces = a.chunks(PIECE).zip(b.chunks(PIECE));
        pieces
            .map(|(a, b)| f64::from(dispatch!(self.level, simd => dot(simd, a, b))))
            .sum()
    }
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    // One sum alone would wait for each addition.
    const SUMS: usize = 4;
    let lanes = S::f32s::LEN;
    let mut sums = [S::f32s::splat(simd, 0.0); SUMS];
    for (a, b) in a
        .chunks_exact(SUMS * lanes)
        .zip(b.chunks_exact(SUMS * lanes))
    {
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum = load(simd, &a[index * lanes..]).mul_add(load(simd, &b[index * lanes..]), *sum);
        }
    }
    let whole = a.len() - a.len() % (SUMS * lanes);
    for (a, b) in a[whole..].chunks(lanes).zip(b[whole..].chunks(lanes)) {
        sums[0] = load(simd, a).mul_add(load(simd, b), sums[0]);
    }
    (sums[0] + sums[1] + sums[2] + sums[3]).reduce_sum()
}
