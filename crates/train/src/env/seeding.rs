//! numpy's `default_rng(seed)`, so that a native task starts where Gymnasium's does.

use rand::Rng;
use rand_pcg::Pcg64;

pub(super) struct Generator(Pcg64);

/// One of `SeedSequence`'s two hashes, whose multiplier moves on with each word.
fn hasher(mut multiplier: u32, growth: u32) -> impl FnMut(u32) -> u32 {
    move |word| {
        let word = word ^ multiplier;
        multiplier = multiplier.wrapping_mul(growth);
        let word = word.wrapping_mul(multiplier);
        word ^ word >> 16
    }
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut hash = hasher(0x43b0_d7e5, 0x931e_8875);
        let mut pool = [seed as u32, (seed >> 32) as u32, 0, 0].map(&mut hash);
        for source in 0..4 {
            for target in (0..4).filter(|&target| target != source) {
                let mixed = pool[target]
                    .wrapping_mul(0xca01_f9dd)
                    .wrapping_sub(hash(pool[source]).wrapping_mul(0x4973_f715));
                pool[target] = mixed ^ mixed >> 16;
            }
        }
        let mut hash = hasher(0x8b51_f9dd, 0x58f3_8ded);
        let [state, stream] = [(); 2].map(|()| {
            let [a, b, c, d] = pool.map(&mut hash).map(u128::from);
            b << 96 | a << 64 | d << 32 | c
        });
        Self(Pcg64::new(state, stream))
    }

    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_draws_what_numpy_draws() {
        assert_eq!(
            super::Generator::new(0).uniform(0.0, 1.0),
            0.636_961_687_321_454_3
        );
        assert_eq!(
            super::Generator::new(42).uniform(0.0, 1.0),
            0.773_956_048_555_963_3
        );
    }
}
