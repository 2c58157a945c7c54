//! The vital signs of one checkpoint, and what is wrong with them beside earlier ones.

use serde::Serialize;

use super::plot::short;
use super::side_file::feature_name;
use super::subject::cut;
use crate::base::Result;
use crate::base::text::listed;
use crate::lint::{Finding, Rule};
use crate::model::{Checkpoint, Map, Moments, Statistics, Value, keys};
use crate::policy::Policy;

/// How much a number may grow in a healthy run.
struct Tolerance {
    /// A smaller one counts as this, since growth from next to nothing says little.
    floor: f64,
    /// The factor from one checkpoint to the next.
    step: f64,
    /// The factor from the first checkpoint on.
    whole: f64,
}

const NORM: Tolerance = Tolerance {
    floor: 2.0,
    step: 20.0,
    whole: 1e3,
};
const SPREAD: Tolerance = Tolerance {
    floor: 1.0,
    step: 20.0,
    whole: 100.0,
};
const VARIANCE: Tolerance = Tolerance {
    floor: 1.0,
    step: 1e3,
    whole: 1e6,
};

/// For a checkpoint that has none before it.
const LARGEST_NORM: f64 = 1e5;

/// One row's numbers.
#[derive(Clone, Copy, Serialize)]
pub struct Signs {
    pub num_timesteps: u64,
    /// The mean of the episode buffer.
    pub mean_reward: Option<f64>,
    pub learning_rate: Option<f64>,
    pub weight_norm: f64,
    pub action_spread: Option<f64>,
    /// The largest of any feature.
    pub observation_variance: Option<f64>,
    pub return_variance: Option<f64>,
    pub finite: bool,
}

#[derive(Clone)]
pub struct Health {
    pub signs: Signs,
    norms: Map<f64>,
    observations: Vec<Moments>,
    /// Where NaN or infinity is.
    broken: Vec<String>,
}

impl Health {
    pub fn of(
        checkpoint: &Checkpoint,
        statistics: Option<Statistics>,
        refusals: &[Finding],
    ) -> Result<Self> {
        let mut norms = Map::new();
        for (name, tensor) in &checkpoint.tensors {
            if checkpoint.is_weight(name) {
                let squares: f64 = tensor
                    .to_f32()?
                    .iter()
                    .map(|&value| f64::from(value).powi(2))
                    .sum();
                norms.insert(name, squares.sqrt());
            }
        }
        let mut broken: Vec<_> = refusals
            .iter()
            .filter(|finding| finding.rule == Rule::NonFinite && finding.key != "statistics")
            .map(|finding| format!("{} {}", finding.key, finding.message))
            .collect();
        broken.extend(statistics.as_ref().and_then(broken_features));
        let mean_reward = checkpoint.recent_reward();
        if mean_reward.is_some_and(|reward| !reward.is_finite()) {
            broken.push("a recent episode's reward is NaN or infinite".to_owned());
        }
        let return_variance = statistics
            .as_ref()
            .map(|statistics| statistics.returns.var[0]);
        let observations = statistics
            .map(|statistics| statistics.observations)
            .unwrap_or_default();
        let variances = observations.iter().flat_map(|moments| &moments.var);
        let rate = checkpoint.schedules.get(keys::schedule::LEARNING_RATE);
        let signs = Signs {
            num_timesteps: checkpoint.progress.num_timesteps,
            mean_reward,
            learning_rate: rate
                .and_then(|rate| rate.at_or_last(checkpoint.progress.remaining).ok()),
            weight_norm: norms
                .iter()
                .map(|(_, norm)| norm * norm)
                .sum::<f64>()
                .sqrt(),
            action_spread: spread(checkpoint),
            observation_variance: variances
                .map(|variance| variance.abs())
                .max_by(f64::total_cmp),
            return_variance,
            finite: broken.is_empty(),
        };
        Ok(Self {
            signs,
            norms,
            observations,
            broken,
        })
    }

    /// What is not finite, or else what has grown too much since `first` and `last` of its run.
    pub fn troubles(&self, earlier: Option<[&Self; 2]>) -> Vec<String> {
        if !self.broken.is_empty() {
            return self.broken.clone();
        }
        let Some(earlier) = earlier else {
            let huge = self.norms.iter().filter(|&(_, &norm)| norm > LARGEST_NORM);
            return huge
                .map(|(name, &norm)| format!("the norm of `{}` is {}", cut(name, 100), short(norm)))
                .collect();
        };
        let mut leaps = Vec::new();
        let mut check = |tolerance: &Tolerance,
                         value: &dyn Fn(&Self) -> Option<f64>,
                         name: &dyn Fn() -> String| {
            if let Some((before, now)) = tolerance.leap(earlier.map(value), value(self)) {
                let text = format!("{} went from {} to {}", name(), short(before), short(now));
                leaps.push((now / before.max(tolerance.floor) / tolerance.step, text));
            }
        };
        for name in self.norms.names() {
            check(&NORM, &|health| health.norms.get(name).copied(), &|| {
                format!("the norm of `{}`", cut(name, 100))
            });
        }
        for (part, moments) in self.observations.iter().enumerate() {
            for index in 0..moments.var.len() {
                check(
                    &VARIANCE,
                    &|health| health.observations.get(part)?.var.get(index).copied(),
                    &|| {
                        format!(
                            "the variance of {}",
                            feature_name(moments.key.as_deref(), index)
                        )
                    },
                );
            }
        }
        check(&VARIANCE, &|health| health.signs.return_variance, &|| {
            "the variance of the return".to_owned()
        });
        check(&SPREAD, &|health| health.signs.action_spread, &|| {
            "the spread of the actions".to_owned()
        });
        leaps.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        leaps.into_iter().map(|(_, text)| text).collect()
    }
}

impl Tolerance {
    /// The value before a leap, and after it.
    fn leap(&self, [first, last]: [Option<f64>; 2], now: Option<f64>) -> Option<(f64, f64)> {
        let now = now?;
        [(last, self.step), (first, self.whole)]
            .into_iter()
            .filter_map(|(before, factor)| {
                before.filter(|before| now > factor * before.max(self.floor))
            })
            .map(|before| (before, now))
            .next()
    }
}

fn broken_features(statistics: &Statistics) -> Option<String> {
    if statistics.is_finite() {
        return None;
    }
    let mut names = Vec::new();
    for moments in &statistics.observations {
        for (index, (mean, var)) in moments.mean.iter().zip(&moments.var).enumerate() {
            if !mean.is_finite() || !var.is_finite() {
                names.push(feature_name(moments.key.as_deref(), index));
            }
        }
    }
    if names.is_empty() {
        names.push("the return".to_owned());
    }
    Some(format!(
        "the statistics hold NaN or infinity for {}",
        listed(&names)
    ))
}

/// DQN's share of random actions, or what the policy gives for the last observations of training.
fn spread(checkpoint: &Checkpoint) -> Option<f64> {
    if checkpoint.schedules.contains(keys::schedule::EXPLORATION) {
        return checkpoint.attributes.setting(keys::EXPLORATION_RATE);
    }
    let mut checkpoint = checkpoint.clone();
    // The last observations are normalised already.
    checkpoint.statistics = None;
    let policy = Policy::new(&checkpoint).ok()?;
    let zeros = vec![0.0; checkpoint.observation_space.flat_len()?];
    let observations = last_observations(&checkpoint).unwrap_or(zeros);
    let decisions = policy.batch(&observations).decisions().ok()?;
    let total: Option<f32> = decisions.iter().map(|decision| decision.spread).sum();
    Some(f64::from(total?) / decisions.len() as f64)
}

/// One row for each environment.
fn last_observations(checkpoint: &Checkpoint) -> Option<Vec<f32>> {
    let whole = checkpoint.attributes.get(keys::LAST_OBS.name)?;
    let mut parts = Vec::new();
    for (key, space) in checkpoint.observation_space.parts() {
        let Value::Array(array) = key.map_or(Some(whole), |key| whole.get(key))? else {
            return None;
        };
        parts.push((
            array.to_f32().ok()?,
            space.flat_len().filter(|&len| len > 0)?,
        ));
    }
    let rows = parts
        .iter()
        .map(|(numbers, len)| numbers.len() / len)
        .min()
        .filter(|&rows| rows > 0)?;
    let mut observations = Vec::new();
    for row in 0..rows {
        for (numbers, len) in &parts {
            observations.extend(&numbers[row * len..][..*len]);
        }
    }
    Some(observations)
}
