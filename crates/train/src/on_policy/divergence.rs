//! The Kullback-Leibler divergence between two rows of an actor, and its curvature.
//!
//! sb3-contrib sums it over the groups of a discrete action, and averages it over the axes of any
//! other.

use ckpt_core::lowering::blueprint::Head;
use ckpt_core::policy::distribution::{Row, Softmax, groups, sigmoid, softplus};

/// KL(new ‖ old)
pub(super) fn divergence(head: &Head, new: Row, old: Row) -> f32 {
    let mut sum = 0.0;
    match head {
        Head::Categorical(sizes) => {
            for (new, old) in groups(sizes, new.outputs).zip(groups(sizes, old.outputs)) {
                let [ours, theirs] = [new, old].map(Softmax::of);
                for (&new, &old) in new.iter().zip(old) {
                    sum += ours.log_prob(new).exp() * (ours.log_prob(new) - theirs.log_prob(old));
                }
            }
            return sum;
        }
        Head::Bernoulli => {
            for (&new, &old) in new.outputs.iter().zip(old.outputs) {
                sum += sigmoid(new) * (new - old) - softplus(new) + softplus(old);
            }
        }
        Head::Continuous { .. } => {
            for axis in 0..new.outputs.len() {
                let ratio = (new.std_devs[axis] / old.std_devs[axis]).powi(2);
                let shift = (new.outputs[axis] - old.outputs[axis]) / old.std_devs[axis];
                sum += 0.5 * (ratio + shift * shift - 1.0 - ratio.ln());
            }
        }
    }
    sum / new.outputs.len() as f32
}

/// Multiplies a move of `row` by the Fisher matrix, which is the divergence's curvature at no
/// distance, and by `share`.
pub(super) fn apply_fisher(
    head: &Head,
    row: Row,
    share: f32,
    [mut outputs, std_devs]: [&mut [f32]; 2],
) {
    let share_of_axis = share / row.outputs.len() as f32;
    match head {
        Head::Categorical(sizes) => {
            for logits in groups(sizes, row.outputs) {
                let moves = outputs.split_off_mut(..logits.len()).unwrap_or_default();
                let softmax = Softmax::of(logits);
                let chances = logits.iter().map(|&logit| softmax.log_prob(logit).exp());
                let mean: f32 = chances
                    .clone()
                    .zip(&*moves)
                    .map(|(chance, moved)| chance * moved)
                    .sum();
                for (moved, chance) in moves.iter_mut().zip(chances) {
                    *moved = share * chance * (*moved - mean);
                }
            }
        }
        Head::Bernoulli => {
            for (moved, &logit) in outputs.iter_mut().zip(row.outputs) {
                *moved *= share_of_axis * sigmoid(logit) * sigmoid(-logit);
            }
        }
        Head::Continuous { .. } => {
            for (axis, std_dev) in row.std_devs.iter().enumerate() {
                outputs[axis] *= share_of_axis / (std_dev * std_dev);
                std_devs[axis] *= 2.0 * share_of_axis / (std_dev * std_dev);
            }
        }
    }
}
