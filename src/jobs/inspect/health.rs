//! The metrics of one checkpoint, and what has diverged since earlier ones.

use serde::Serialize;

use super::wording::{cut, feature_name, short};
use ckpt_core::error::Result;
use ckpt_core::lint::{Finding, Rule};
use ckpt_core::model::{Checkpoint, Map, Moments, Statistics, Value, keys};
use ckpt_core::policy::Policy;
use ckpt_core::text::listed;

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
const ACTION_NOISE: Tolerance = Tolerance {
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

/// The numbers that show whether a checkpoint is healthy.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// How long it has trained.
    pub num_timesteps: u64,
    /// The mean reward in `ep_info_buffer`.
    pub mean_reward: Option<f64>,
    /// The learning rate when it was saved.
    pub learning_rate: Option<f64>,
    /// The Euclidean norm of all weights.
    pub weight_norm: f64,
    /// The standard deviation of continuous actions, the entropy of discrete ones, or DQN's epsilon.
    #[serde(rename = "action_spread")]
    pub action_noise: Option<f64>,
    /// The largest variance of any feature in `VecNormalize`.
    pub observation_variance: Option<f64>,
    /// The variance of the return in `VecNormalize`.
    pub return_variance: Option<f64>,
    /// Whether it is free of NaN and infinity.
    pub finite: bool,
}

#[derive(Clone)]
pub struct Health {
    pub metrics: Metrics,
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
        let metrics = Metrics {
            num_timesteps: checkpoint.progress.num_timesteps,
            mean_reward,
            learning_rate: rate
                .and_then(|rate| rate.at_or_last(checkpoint.progress.remaining).ok()),
            weight_norm: norms
                .iter()
                .map(|(_, norm)| norm * norm)
                .sum::<f64>()
                .sqrt(),
            action_noise: action_noise(checkpoint),
            observation_variance: variances
                .map(|variance| variance.abs())
                .max_by(f64::total_cmp),
            return_variance,
            finite: broken.is_empty(),
        };
        Ok(Self {
            metrics,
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
        check(&VARIANCE, &|health| health.metrics.return_variance, &|| {
            "the variance of the return".to_owned()
        });
        check(
            &ACTION_NOISE,
            &|health| health.metrics.action_noise,
            &|| "the action noise".to_owned(),
        );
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
fn action_noise(checkpoint: &Checkpoint) -> Option<f64> {
    if checkpoint.schedules.contains(keys::schedule::EXPLORATION) {
        return checkpoint.attributes.setting(keys::EXPLORATION_RATE);
    }
    let mut checkpoint = checkpoint.clone();
    // The last observations are normalised already.
    checkpoint.statistics = None;
    let policy = Policy::without_critics(&checkpoint).ok()?;
    let zeros = vec![0.0; checkpoint.observation_space.flat_len()?];
    let observations = last_observations(&checkpoint).unwrap_or(zeros);
    let decisions = policy.batch(&observations).decisions().ok()?;
    let total: Option<f32> = decisions.iter().map(|decision| decision.action_std).sum();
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
