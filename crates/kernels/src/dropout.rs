//! Dropout's random mask.

use fearless_simd::dispatch;

use crate::Cpu;

impl Cpu {
    /// Fills `mask` with 0 at this `rate`, and else with `1 / (1 - rate)`.
    ///
    /// Each number is a hash of its position and the seed, so the loop is vectorised and every
    /// instruction set draws the same mask.
    pub fn dropout_mask(&self, seed: u64, rate: f32, mask: &mut [f32]) {
        let kept = if rate < 1.0 { 1.0 / (1.0 - rate) } else { 0.0 };
        let threshold = (f64::from(rate) * 2f64.powi(32)) as u32;
        let [low, high] = [seed as u32, (seed >> 32) as u32];
        dispatch!(self.level, _simd => {
            for (position, number) in mask.iter_mut().enumerate() {
                let draw = mix(mix((position as u32).wrapping_add(low)) ^ high);
                *number = if draw < threshold { 0.0 } else { kept };
            }
        });
    }
}

/// The finaliser of MurmurHash3.
#[inline(always)]
fn mix(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_drop_at_their_rate_and_independently() {
        let [first, second] = [1, 2 << 32].map(|seed| {
            let mut mask = vec![0.0; 100_000];
            Cpu::new().dropout_mask(seed, 0.25, &mut mask);
            mask
        });
        let share = |a: &[f32], b: &[f32]| {
            let both = a.iter().zip(b).filter(|(a, b)| **a == 0.0 && **b == 0.0);
            both.count() as f32 / 1e5
        };
        assert!((share(&first, &first) - 0.25).abs() < 0.005);
        assert!((share(&first, &second) - 0.0625).abs() < 0.003);
        assert!((share(&first, &first[1..]) - 0.0625).abs() < 0.003);
        assert!(first.iter().all(|&kept| kept == 0.0 || kept == 1.0 / 0.75));
    }
}
