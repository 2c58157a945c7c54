//! SB3's action distributions, one row at a time.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::action_std::EPSILON;
use crate::error::Result;
use crate::lowering::blueprint::{Blueprint, Head};
use crate::model::{Checkpoint, Space};

pub const LOG_ROOT_TWO_PI: f32 = 0.918_938_5;
/// The logit of a choice that a mask forbids.
pub const FORBIDDEN: f32 = f32::MIN;
/// The least log-probability in an entropy, so that a forbidden choice adds 0 to it.
const LEAST_LOG_PROB: f32 = -1e8;

#[derive(Clone, Debug)]
pub struct Distribution {
    pub head: Head,
    /// How many outputs the actor has.
    pub outputs: usize,
    /// The lowest and highest value of each continuous action.
    pub bounds: Vec<(f32, f32)>,
}

/// What the networks give for one observation.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// Logits or means.
    pub outputs: &'a [f32],
    /// Empty unless the action is continuous.
    pub std_devs: &'a [f32],
}

/// A log-probability and an entropy, or how fast each grows with one number of a [`Row`].
#[derive(Clone, Copy, Default)]
pub struct Score {
    pub log_prob: f32,
    pub entropy: f32,
}

/// The chances of one group of logits.
pub struct Softmax {
    most: f32,
    log_sum: f32,
}

impl Softmax {
    pub fn of(logits: &[f32]) -> Self {
        let most = logits[best(logits)];
        let sum: f32 = logits.iter().map(|logit| (logit - most).exp()).sum();
        Self {
            most,
            log_sum: sum.ln(),
        }
    }

    #[inline]
    pub fn log_prob(&self, logit: f32) -> f32 {
        logit - self.most - self.log_sum
    }
}

impl Distribution {
    pub fn new(checkpoint: &Checkpoint, blueprint: &Blueprint) -> Result<Self> {
        let bounds = match &checkpoint.action_space {
            Space::Box { low, high } => low.to_f32()?.into_iter().zip(high.to_f32()?).collect(),
            _ => Vec::new(),
        };
        Ok(Self {
            head: blueprint.actor.head.clone(),
            outputs: blueprint[blueprint.actor.output].width.unwrap_or(0),
            bounds,
        })
    }

    /// The numbers in one action.
    #[inline]
    pub fn action_len(&self) -> usize {
        match &self.head {
            Head::Categorical(sizes) => sizes.len(),
            _ => self.outputs,
        }
    }

    /// Appends a random action.
    #[inline]
    pub fn sample(&self, row: Row, random: &mut impl Rng, actions: &mut Vec<f32>) {
        match &self.head {
            Head::Categorical(sizes) => {
                for logits in groups(sizes, row.outputs) {
                    actions.push(draw_choice(logits, random.random()) as f32);
                }
            }
            Head::Bernoulli => {
                for &logit in row.outputs {
                    actions.push(f32::from(random.random::<f32>() < sigmoid(logit)));
                }
            }
            Head::Continuous { .. } => {
                for (mean, std_dev) in row.outputs.iter().zip(row.std_devs) {
                    let noise: f32 = random.sample(StandardNormal);
                    actions.push(self.squashed(mean + std_dev * noise));
                }
            }
        }
    }

    /// Whether each choice among `actions` is one that it has.
    pub fn holds(&self, actions: &[f32]) -> bool {
        let Head::Categorical(sizes) = &self.head else {
            return true;
        };
        actions
            .iter()
            .zip(sizes.iter().cycle())
            .all(|(choice, &size)| (0.0..size as f32).contains(choice))
    }

    /// Appends the deterministic action.
    #[inline]
    pub fn mode(&self, outputs: &[f32], actions: &mut Vec<f32>) {
        match &self.head {
            Head::Categorical(sizes) => {
                actions.extend(groups(sizes, outputs).map(|logits| best(logits) as f32))
            }
            Head::Bernoulli => actions.extend(outputs.iter().map(|&logit| f32::from(logit > 0.0))),
            Head::Continuous { .. } => {
                actions.extend(outputs.iter().map(|&mean| self.squashed(mean)))
            }
        }
    }

    #[inline]
    pub fn squashed(&self, value: f32) -> f32 {
        match self.head {
            Head::Continuous { tanh: true, .. } => value.tanh(),
            _ => value,
        }
    }

    #[inline]
    pub fn rescales(&self) -> bool {
        matches!(self.head, Head::Continuous { rescale: true, .. })
    }

    /// Makes continuous actions what an environment gets: mapped from -1 to 1 onto the bounds, or
    /// else clipped to them.
    #[inline]
    pub fn bound(&self, actions: &mut [f32], rescales: bool) {
        for (action, &(low, high)) in actions.iter_mut().zip(self.bounds.iter().cycle()) {
            *action = if rescales {
                low + 0.5 * (*action + 1.0) * (high - low)
            } else {
                action.max(low).min(high)
            };
        }
    }

    /// Appends the probability of each choice, or that of a 1 for each element of a `MultiBinary`.
    pub fn probabilities(&self, logits: &[f32], probabilities: &mut Vec<f32>) {
        let Head::Categorical(sizes) = &self.head else {
            return probabilities.extend(logits.iter().copied().map(sigmoid));
        };
        for logits in groups(sizes, logits) {
            let softmax = Softmax::of(logits);
            probabilities.extend(logits.iter().map(|&logit| softmax.log_prob(logit).exp()));
        }
    }

    /// Scores `action`. `grads` gets the gradient with respect to each output, and then each standard deviation.
    #[inline]
    pub fn score(&self, row: Row, action: &[f32], grads: &mut Vec<Score>) -> Score {
        grads.clear();
        match &self.head {
            Head::Categorical(sizes) => score_choices(sizes, row.outputs, action, grads),
            Head::Bernoulli => score_bernoulli(row.outputs, action, grads),
            Head::Continuous { tanh, .. } => score_gaussian(row, *tanh, action, grads),
        }
    }
}

#[inline]
fn draw_choice(logits: &[f32], mut share: f32) -> usize {
    let softmax = Softmax::of(logits);
    for (choice, &logit) in logits.iter().enumerate() {
        share -= softmax.log_prob(logit).exp();
        if share < 0.0 {
            return choice;
        }
    }
    // Rounding can leave a sliver over.
    best(logits)
}

#[inline]
fn score_choices(
    sizes: &[usize],
    outputs: &[f32],
    action: &[f32],
    grads: &mut Vec<Score>,
) -> Score {
    let mut total = Score::default();
    for (logits, &taken) in groups(sizes, outputs).zip(action) {
        let softmax = Softmax::of(logits);
        let first = grads.len();
        let mut entropy = 0.0;
        for &logit in logits {
            let log_prob = softmax.log_prob(logit).max(LEAST_LOG_PROB);
            let chance = log_prob.exp();
            entropy -= chance * log_prob;
            grads.push(Score {
                log_prob: -chance,
                entropy: -chance * log_prob,
            });
        }
        for grad in &mut grads[first..] {
            grad.entropy += grad.log_prob * entropy;
        }
        grads[first + taken as usize].log_prob += 1.0;
        total.log_prob += softmax.log_prob(logits[taken as usize]);
        total.entropy += entropy;
    }
    total
}

#[inline]
fn score_bernoulli(logits: &[f32], action: &[f32], grads: &mut Vec<Score>) -> Score {
    let mut total = Score::default();
    for (&logit, &taken) in logits.iter().zip(action) {
        let chance = sigmoid(logit);
        total.log_prob += taken * logit - softplus(logit);
        total.entropy += softplus(logit) - logit * chance;
        grads.push(Score {
            log_prob: taken - chance,
            entropy: -logit * chance * (1.0 - chance),
        });
    }
    total
}

#[inline]
fn score_gaussian(row: Row, is_squashed: bool, action: &[f32], grads: &mut Vec<Score>) -> Score {
    let mut total = Score::default();
    grads.resize(2 * action.len(), Score::default());
    for (axis, &taken) in action.iter().enumerate() {
        let std_dev = row.std_devs[axis];
        let log_scale = std_dev.ln() + LOG_ROOT_TWO_PI;
        let mut drawn = taken;
        if is_squashed {
            drawn = invertible(taken).atanh();
            total.log_prob -= (1.0 - drawn.tanh().powi(2) + EPSILON).ln();
        }
        let z = (drawn - row.outputs[axis]) / std_dev;
        total.log_prob -= 0.5 * z * z + log_scale;
        total.entropy += 0.5 + log_scale;
        grads[axis].log_prob = z / std_dev;
        grads[action.len() + axis] = Score {
            log_prob: (z * z - 1.0) / std_dev,
            entropy: 1.0 / std_dev,
        };
    }
    // A squashed Gaussian has no closed form for its entropy, so SB3 estimates it from the sample.
    if is_squashed {
        for score in grads.iter_mut().chain([&mut total]) {
            score.entropy = -score.log_prob;
        }
    }
    total
}

/// Puts each choice that `mask` forbids below every allowed one.
#[inline]
pub fn apply_mask(mask: &[bool], logits: &mut [f32]) {
    for (logit, &is_allowed) in logits.iter_mut().zip(mask) {
        *logit = if is_allowed {
            logit.max(FORBIDDEN.next_up())
        } else {
            FORBIDDEN
        };
    }
}

/// The nearest number whose `atanh` is finite.
#[inline]
pub fn invertible(squashed: f32) -> f32 {
    squashed.clamp(f32::EPSILON - 1.0, 1.0 - f32::EPSILON)
}

#[inline]
pub fn groups<'a>(sizes: &'a [usize], mut logits: &'a [f32]) -> impl Iterator<Item = &'a [f32]> {
    sizes
        .iter()
        .filter_map(move |&size| logits.split_off(..size))
}

/// The position of the first of the greatest.
#[inline]
pub fn best(values: &[f32]) -> usize {
    let mut best = 0;
    for (position, &value) in values.iter().enumerate() {
        if value > values[best] {
            best = position;
        }
    }
    best
}

#[inline]
pub fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

#[inline]
pub fn softplus(logit: f32) -> f32 {
    logit.max(0.0) + (-logit.abs()).exp().ln_1p()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;

    const PLAIN: Head = Head::Continuous {
        tanh: false,
        rescale: false,
    };
    const SQUASHED: Head = Head::Continuous {
        tanh: true,
        rescale: true,
    };

    fn with_head(head: Head) -> Distribution {
        Distribution {
            head,
            outputs: 0,
            bounds: vec![(-2.0, 4.0); 2],
        }
    }

    /// The last `std_devs` numbers are those.
    fn row(numbers: &[f32], std_devs: usize) -> Row<'_> {
        let (outputs, std_devs) = numbers.split_at(numbers.len() - std_devs);
        Row { outputs, std_devs }
    }

    #[test]
    fn the_gradients_are_the_derivatives_of_the_score() {
        let cases = [
            (Head::Categorical(vec![3, 1]), 0, vec![2.0, 0.0]),
            (Head::Bernoulli, 0, vec![1.0, 0.0, 0.0, 1.0]),
            (PLAIN, 2, vec![0.7, -0.2]),
            (SQUASHED, 2, vec![0.7, -0.2]),
        ];
        let numbers = [0.3, -0.8, 0.9, 1.4];
        for (head, std_devs, action) in cases {
            let distribution = with_head(head);
            let mut grads = Vec::new();
            distribution.score(row(&numbers, std_devs), &action, &mut grads);
            assert_eq!(grads.len(), numbers.len());
            for (index, grad) in grads.iter().enumerate() {
                let [below, above] = [-0.01, 0.01].map(|shift| {
                    let mut moved = numbers;
                    moved[index] += shift;
                    distribution.score(row(&moved, std_devs), &action, &mut Vec::new())
                });
                assert!(((above.log_prob - below.log_prob) / 0.02 - grad.log_prob).abs() < 1e-3);
                assert!(((above.entropy - below.entropy) / 0.02 - grad.entropy).abs() < 1e-3);
            }
        }
    }

    #[test]
    fn samples_have_the_mean_and_the_mean_square_of_their_distribution() {
        const DRAWS: usize = 40_000;
        let chances = [0.2, 0.5, 0.3].map(f32::ln);
        let bit = [3f32.ln()];
        let cases = [
            (Head::Categorical(vec![3]), row(&chances, 0), [1.1, 1.7]),
            (Head::Bernoulli, row(&bit, 0), [0.75, 0.75]),
            (PLAIN, row(&[1.0, 0.5], 1), [1.0, 1.25]),
        ];
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        for (head, row, moments) in cases {
            let distribution = with_head(head);
            let mut actions = Vec::new();
            for _ in 0..DRAWS {
                distribution.sample(row, &mut random, &mut actions);
            }
            for (power, wanted) in (1..).zip(moments) {
                let sum: f32 = actions.iter().map(|action| action.powi(power)).sum();
                assert!((sum / DRAWS as f32 - wanted).abs() < 0.02);
            }
        }
    }

    #[test]
    fn actions_are_clipped_or_rescaled() {
        let mut actions = [-3.0, 0.5, 9.0, 1.0];
        with_head(PLAIN).bound(&mut actions, false);
        assert_eq!(actions, [-2.0, 0.5, 4.0, 1.0]);
        let mut actions = [-1.0, 0.5];
        with_head(SQUASHED).bound(&mut actions, true);
        assert_eq!(actions, [-2.0, 2.5]);
    }
}
