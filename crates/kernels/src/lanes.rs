//! Functions on one vector of the processor's own width.
//!
//! All are inlined, or they would be compiled without the caller's instruction set.

use fearless_simd::prelude::*;

/// The first numbers of `values`, with zeros where it has too few.
#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f32]) -> S::f32s {
    match values.get(..S::f32s::LEN) {
        Some(whole) => S::f32s::from_slice(simd, whole),
        None => {
            let mut vector = S::f32s::splat(simd, 0.0);
            vector.as_mut_slice()[..values.len()].copy_from_slice(values);
            vector
        }
    }
}

/// As many numbers as `out` has room for.
#[inline(always)]
pub(crate) fn store<S: Simd>(vector: S::f32s, out: &mut [f32]) {
    match out.get_mut(..S::f32s::LEN) {
        Some(whole) => vector.store_slice(whole),
        None => out.copy_from_slice(&vector.as_slice()[..out.len()]),
    }
}

#[inline(always)]
pub(crate) fn map<S: Simd>(simd: S, values: &mut [f32], function: impl Fn(S::f32s) -> S::f32s) {
    let mut vectors = values.chunks_exact_mut(S::f32s::LEN);
    for vector in &mut vectors {
        function(S::f32s::from_slice(simd, vector)).store_slice(vector);
    }
    let rest = vectors.into_remainder();
    if !rest.is_empty() {
        store::<S>(function(load(simd, rest)), rest);
    }
}

/// Replaces each of `values` by a function of it and of the same element of `other`.
#[inline(always)]
pub(crate) fn zip<S: Simd>(
    simd: S,
    values: &mut [f32],
    other: &[f32],
    function: impl Fn(S::f32s, S::f32s) -> S::f32s,
) {
    let mut vectors = values.chunks_exact_mut(S::f32s::LEN);
    let mut others = other.chunks_exact(S::f32s::LEN);
    for (vector, other) in (&mut vectors).zip(&mut others) {
        function(load(simd, vector), load(simd, other)).store_slice(vector);
    }
    let rest = vectors.into_remainder();
    if !rest.is_empty() {
        let result = function(load(simd, rest), load(simd, others.remainder()));
        store::<S>(result, rest);
    }
}

/// `below` where `x` is at most 0. NaN takes `above`.
#[inline(always)]
pub(crate) fn below_zero<S: Simd>(x: S::f32s, below: S::f32s, above: S::f32s) -> S::f32s {
    x.simd_le(0.0).select(below, above)
}

/// NaN stays NaN, so that a run which diverges shows it.
#[inline(always)]
pub(crate) fn within<S: Simd>(simd: S, x: S::f32s, low: f32, high: f32) -> S::f32s {
    let x = x.simd_lt(low).select(S::f32s::splat(simd, low), x);
    x.simd_gt(high).select(S::f32s::splat(simd, high), x)
}

/// `e^x - 1`, with all its digits near 0 too.
#[inline(always)]
pub(crate) fn exp_m1<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let (power, rest) = exp_factors(simd, x);
    power.mul_add(rest, power - 1.0)
}

/// `e^x`. It is 0 where a later product would be subnormal, and so slow.
#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let (power, rest) = exp_factors(simd, x);
    let zero = S::f32s::splat(simd, 0.0);
    x.simd_lt(-60.0).select(zero, power.mul_add(rest, power))
}

/// `2^n` and `e^r - 1`, where `x = n ln 2 + r`. With `|r| <= ln 2 / 2`, seven terms of the series suffice.
#[inline(always)]
fn exp_factors<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::f32s) {
    // Adding this rounds to a whole number, and leaves that in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    // The first has so few digits that `n` times it is exact.
    const LN_2_HIGH: f32 = 0.693_359_4;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let x = within(simd, x, -87.0, 88.0);
    let rounded = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));
    let mut series = r.mul_add(1.0 / 5040.0, 1.0 / 720.0);
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5] {
        series = series.mul_add(r, coefficient);
    }
    let exponent: S::u32s = rounded.bitcast();
    let power: S::f32s = ((exponent << 23) + 1f32.to_bits()).bitcast();
    (power, series.mul_add(r * r, r))
}

#[inline(always)]
pub(crate) fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let grown = exp_m1(simd, x.abs() * 2.0);
    (grown / (grown + 2.0)).copysign(x)
}

#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    S::f32s::splat(simd, 1.0) / (exp_m1(simd, -x) + 2.0)
}
