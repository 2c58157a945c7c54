//! SB3's action distributions, one row at a time on the host.
//!
//! They are a few numbers a row, and on libtorch their dozens of tiny operations would cost as much as the network.

use ckpt_migrate::Space;
use ckpt_migrate::network::Head;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::{Error, Result};

const LOG_ROOT_TWO_PI: f32 = 0.918_938_5;

pub(crate) enum Distribution {
    /// The length of each group of logits.
    Categorical(Vec<usize>),
    Bernoulli(usize),
    /// The outputs are the means, then the deviations.
    Gaussian {
        bounds: Vec<(f32, f32)>,
        tanh: bool,
        rescale: bool,
    },
}

/// A log-probability and an entropy, or how fast each grows with one output.
#[derive(Clone, Copy, Default)]
pub(crate) struct Score {
    pub log_prob: f32,
    pub entropy: f32,
}

impl Distribution {
    pub fn new(head: &Head, actions: &Space) -> Result<Self> {
        match (head, actions) {
            (Head::Categorical { sizes, .. }, _) => Ok(Self::Categorical(sizes.clone())),
            (Head::Bernoulli, Space::MultiBinary { shape, .. }) => {
                Ok(Self::Bernoulli(shape.iter().product()))
            }
            (&Head::Continuous { tanh, rescale, .. }, Space::Box { low, high, .. }) => {
                Ok(Self::Gaussian {
                    bounds: low.to_f32()?.into_iter().zip(high.to_f32()?).collect(),
                    tanh,
                    rescale,
                })
            }
            _ => Err(Error::Unsupported(format!(
                "this runtime cannot act in {actions}"
            ))),
        }
    }

    /// How many outputs the actor has.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Categorical(sizes) => sizes.iter().sum(),
            Self::Bernoulli(count) => *count,
            Self::Gaussian { bounds, .. } => 2 * bounds.len(),
        }
    }

    /// Appends a random action. gSDE brings its own `noise`.
    pub fn sample(
        &self,
        outputs: &[f32],
        noise: Option<&[f32]>,
        random: &mut impl Rng,
        actions: &mut Vec<f32>,
    ) {
        match self {
            Self::Categorical(sizes) => actions.extend(groups(sizes, outputs).map(|logits| {
                let (total, mut left) = (log_sum_exp(logits), random.random::<f32>());
                let drawn = logits.iter().position(|logit| {
                    left -= (logit - total).exp();
                    left < 0.0
                });
                // Rounding can leave a sliver over.
                drawn.unwrap_or_else(|| best(logits)) as f32
            })),
            Self::Bernoulli(_) => actions.extend(
                outputs
                    .iter()
                    .map(|&logit| f32::from(random.random::<f32>() < sigmoid(logit))),
            ),
            Self::Gaussian { bounds, tanh, .. } => actions.extend((0..bounds.len()).map(|axis| {
                let noise = noise.map_or_else(
                    || outputs[bounds.len() + axis] * random.sample::<f32, _>(StandardNormal),
                    |noise| noise[axis],
                );
                if *tanh {
                    (outputs[axis] + noise).tanh()
                } else {
                    outputs[axis] + noise
                }
            })),
        }
    }

    /// Appends the deterministic action.
    pub fn mode(&self, outputs: &[f32], actions: &mut Vec<f32>) {
        match self {
            Self::Categorical(sizes) => {
                actions.extend(groups(sizes, outputs).map(|logits| best(logits) as f32))
            }
            Self::Bernoulli(_) => {
                actions.extend(outputs.iter().map(|&logit| f32::from(logit > 0.0)))
            }
            Self::Gaussian { bounds, tanh, .. } => actions.extend(
                outputs[..bounds.len()]
                    .iter()
                    .map(|&mean| if *tanh { mean.tanh() } else { mean }),
            ),
        }
    }

    /// What the environments get for these actions: rescaled where the policy squashes and `may_rescale`, or else clipped.
    pub fn bounded(&self, actions: &[f32], may_rescale: bool) -> Vec<f32> {
        let Self::Gaussian {
            bounds, rescale, ..
        } = self
        else {
            return actions.to_vec();
        };
        let bounded = |(&action, &(low, high)): (&f32, &(f32, f32))| {
            if *rescale && may_rescale {
                low + 0.5 * (action + 1.0) * (high - low)
            } else {
                action.max(low).min(high)
            }
        };
        actions
            .iter()
            .zip(bounds.iter().cycle())
            .map(bounded)
            .collect()
    }

    /// Scores `action`, and writes the derivative by each output to `slopes`.
    pub fn score(&self, outputs: &[f32], action: &[f32], slopes: &mut [Score]) -> Score {
        let mut total = Score::default();
        match self {
            Self::Categorical(sizes) => {
                let mut slopes = slopes.iter_mut();
                for (logits, &taken) in groups(sizes, outputs).zip(action) {
                    let normalizer = log_sum_exp(logits);
                    let log_probs = logits.iter().map(|logit| logit - normalizer);
                    let entropy = -log_probs
                        .clone()
                        .map(|log_prob| log_prob.exp() * log_prob)
                        .sum::<f32>();
                    total.log_prob += logits[taken as usize] - normalizer;
                    total.entropy += entropy;
                    for ((choice, log_prob), slope) in log_probs.enumerate().zip(&mut slopes) {
                        let chance = log_prob.exp();
                        *slope = Score {
                            log_prob: f32::from(choice == taken as usize) - chance,
                            entropy: -chance * (log_prob + entropy),
                        };
                    }
                }
            }
            Self::Bernoulli(_) => {
                for ((&logit, &taken), slope) in outputs.iter().zip(action).zip(slopes) {
                    let (chance, softplus) = (
                        sigmoid(logit),
                        logit.max(0.0) + (-logit.abs()).exp().ln_1p(),
                    );
                    total.log_prob += taken * logit - softplus;
                    total.entropy += softplus - logit * chance;
                    *slope = Score {
                        log_prob: taken - chance,
                        entropy: -logit * chance * (1.0 - chance),
                    };
                }
            }
            Self::Gaussian { bounds, tanh, .. } => {
                for (axis, &taken) in action.iter().enumerate() {
                    let (mean, deviation) = (outputs[axis], outputs[bounds.len() + axis]);
                    let drawn = if *tanh {
                        taken.clamp(f32::EPSILON - 1.0, 1.0 - f32::EPSILON).atanh()
                    } else {
                        taken
                    };
                    let z = (drawn - mean) / deviation;
                    total.log_prob -= 0.5 * z * z + deviation.ln() + LOG_ROOT_TWO_PI;
                    total.log_prob -= if *tanh {
                        (1.0 - drawn.tanh().powi(2) + 1e-6).ln()
                    } else {
                        0.0
                    };
                    total.entropy += 0.5 + LOG_ROOT_TWO_PI + deviation.ln();
                    slopes[axis] = Score {
                        log_prob: z / deviation,
                        entropy: 0.0,
                    };
                    slopes[bounds.len() + axis] = Score {
                        log_prob: (z * z - 1.0) / deviation,
                        entropy: 1.0 / deviation,
                    };
                }
                // A squashed Gaussian has no closed form for its entropy, so SB3 estimates it from the sample.
                if *tanh {
                    slopes
                        .iter_mut()
                        .chain([&mut total])
                        .for_each(|score| score.entropy = -score.log_prob);
                }
            }
        }
        total
    }
}

fn groups<'a>(sizes: &'a [usize], mut logits: &'a [f32]) -> impl Iterator<Item = &'a [f32]> {
    sizes
        .iter()
        .filter_map(move |&size| logits.split_off(..size))
}

fn best(logits: &[f32]) -> usize {
    (0..logits.len()).fold(0, |best, choice| {
        if logits[choice] > logits[best] {
            choice
        } else {
            best
        }
    })
}

fn log_sum_exp(logits: &[f32]) -> f32 {
    let most = logits[best(logits)];
    most + logits
        .iter()
        .map(|logit| (logit - most).exp())
        .sum::<f32>()
        .ln()
}

fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;

    fn gaussian(tanh: bool) -> Distribution {
        Distribution::Gaussian {
            bounds: vec![(-2.0, 4.0); 2],
            tanh,
            rescale: tanh,
        }
    }

    #[test]
    fn slopes_are_the_derivatives_of_the_score() {
        let cases = [
            (Distribution::Categorical(vec![3, 1]), vec![2.0, 0.0]),
            (Distribution::Bernoulli(4), vec![1.0, 0.0, 0.0, 1.0]),
            (gaussian(false), vec![0.7, -0.2]),
            (gaussian(true), vec![0.7, -0.2]),
        ];
        for (distribution, action) in cases {
            let (outputs, mut slopes) = ([0.3, -0.8, 0.9, 1.4], [Score::default(); 4]);
            distribution.score(&outputs, &action, &mut slopes);
            for (index, slope) in slopes.iter().enumerate() {
                let [below, above] = [-0.01, 0.01].map(|shift| {
                    let mut moved = outputs;
                    moved[index] += shift;
                    distribution.score(&moved, &action, &mut [Score::default(); 4])
                });
                assert!(((above.log_prob - below.log_prob) / 0.02 - slope.log_prob).abs() < 1e-3);
                assert!(((above.entropy - below.entropy) / 0.02 - slope.entropy).abs() < 1e-3);
            }
        }
    }

    #[test]
    fn samples_follow_the_outputs() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut moments = |distribution: Distribution, outputs: &[f32]| {
            let first = |_| {
                let mut action = Vec::new();
                distribution.sample(outputs, None, &mut random, &mut action);
                f64::from(action[0])
            };
            let samples: Vec<_> = (0..40_000).map(first).collect();
            [1, 2].map(|power| {
                samples.iter().map(|sample| sample.powi(power)).sum::<f64>() / 40_000.0
            })
        };
        let is_near = |got: [f64; 2], wanted: [f64; 2]| {
            (0..2).all(|index| (got[index] - wanted[index]).abs() < 0.02)
        };
        assert!(is_near(
            moments(
                Distribution::Categorical(vec![3]),
                &[0.2f32.ln(), 0.5f32.ln(), 0.3f32.ln()]
            ),
            [1.1, 1.7]
        ));
        assert!(is_near(
            moments(Distribution::Bernoulli(1), &[3f32.ln()]),
            [0.75, 0.75]
        ));
        assert!(is_near(
            moments(gaussian(false), &[1.0, 0.0, 0.5, 9.0]),
            [1.0, 1.25]
        ));
    }

    #[test]
    fn actions_are_clipped_or_rescaled() {
        assert_eq!(
            gaussian(false).bounded(&[-3.0, 0.5, 9.0, 1.0], true),
            [-2.0, 0.5, 4.0, 1.0]
        );
        assert_eq!(gaussian(true).bounded(&[-1.0, 0.5], true), [-2.0, 2.5]);
    }
}
