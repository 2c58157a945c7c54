//! What a stretch of training reports.

macro_rules! metrics {
    ($($variant:ident $tag:literal,)*) => {
        /// A number that SB3 logs.
        #[derive(Clone, Copy)]
        pub(super) enum Metric {
            $($variant),*
        }

        const TAGS: &[&str] = &[$($tag),*];
    };
}

metrics! {
    EpisodeReward "rollout/ep_rew_mean",
    EpisodeLength "rollout/ep_len_mean",
    SuccessRate "rollout/success_rate",
    ExplorationRate "rollout/exploration_rate",
    ActorLoss "train/actor_loss",
    ApproxKl "train/approx_kl",
    ClipFraction "train/clip_fraction",
    ClipRange "train/clip_range",
    ClipRangeVf "train/clip_range_vf",
    CriticLoss "train/critic_loss",
    EntCoef "train/ent_coef",
    EntCoefLoss "train/ent_coef_loss",
    EntropyLoss "train/entropy_loss",
    ExplainedVariance "train/explained_variance",
    IsLineSearchSuccess "train/is_line_search_success",
    KlDivergenceLoss "train/kl_divergence_loss",
    LearningRate "train/learning_rate",
    Loss "train/loss",
    PolicyGradientLoss "train/policy_gradient_loss",
    PolicyLoss "train/policy_loss",
    PolicyObjective "train/policy_objective",
    Std "train/std",
    ValueLoss "train/value_loss",
}

/// The sum and the count of each metric.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Metrics([(f64, f64); TAGS.len()]);

impl Metrics {
    /// Counts toward a mean.
    pub fn add(&mut self, metric: Metric, value: impl Into<f64>) {
        let (sum, count) = &mut self.0[metric as usize];
        *sum += value.into();
        *count += 1.0;
    }

    /// Replaces all earlier values.
    pub fn set(&mut self, metric: Metric, value: Option<f64>) {
        self.0[metric as usize] = value.map_or((0.0, 0.0), |value| (value, 1.0));
    }

    pub fn get(&self, metric: Metric) -> Option<f64> {
        mean(self.0[metric as usize])
    }

    fn iter(self) -> impl Iterator<Item = (&'static str, f64)> {
        TAGS.iter()
            .zip(self.0)
            .filter_map(|(&tag, total)| Some((tag, mean(total)?)))
    }
}

fn mean((sum, count): (f64, f64)) -> Option<f64> {
    if count > 0.0 { Some(sum / count) } else { None }
}

impl std::fmt::Debug for Metrics {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// What one call of [`Trainer::update`](crate::train::Trainer::update) gave.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Update {
    /// Environment steps so far, those before the resume included.
    pub num_timesteps: u64,
    /// The mean raw reward of the last episodes, by default 100.
    pub mean_reward: Option<f64>,
    /// Their mean length.
    pub mean_length: Option<f64>,
    /// The mean of their `is_success`, where the environment reports that.
    pub success_rate: Option<f64>,
    /// The rate that this update last used, or 0 if it only collected.
    pub learning_rate: f64,
    /// PPO's clip range, or 0.
    pub clip_range: f64,
    /// The clip range of the values, if there is one.
    pub clip_range_vf: Option<f64>,
    /// PPO's losses. For any algorithm, see [`metrics`](Self::metrics).
    pub losses: Losses,
    metrics: Metrics,
}

/// The health of one update of PPO. SB3 logs each field as `train/NAME`. What another algorithm
/// does not log is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Losses {
    /// The mean over the minibatches.
    pub policy_gradient_loss: f64,
    /// The mean over the minibatches.
    pub value_loss: f64,
    /// The mean over the minibatches.
    pub entropy_loss: f64,
    /// The share of rows whose ratio was clipped.
    pub clip_fraction: f64,
    /// The mean over the last epoch.
    pub approx_kl: f64,
    /// The weighted sum, for the last minibatch.
    pub loss: f64,
    /// How much of the returns' variance the values explain. NaN if the returns are all equal.
    pub explained_variance: f64,
    /// The mean deviation of continuous actions.
    pub std: Option<f64>,
}

impl Update {
    pub(super) fn new(num_timesteps: u64, metrics: Metrics) -> Self {
        let number = |metric| metrics.get(metric).unwrap_or(0.0);
        Self {
            num_timesteps,
            mean_reward: metrics.get(Metric::EpisodeReward),
            mean_length: metrics.get(Metric::EpisodeLength),
            success_rate: metrics.get(Metric::SuccessRate),
            learning_rate: number(Metric::LearningRate),
            clip_range: number(Metric::ClipRange),
            clip_range_vf: metrics.get(Metric::ClipRangeVf),
            losses: Losses {
                policy_gradient_loss: number(Metric::PolicyGradientLoss),
                value_loss: number(Metric::ValueLoss),
                entropy_loss: number(Metric::EntropyLoss),
                clip_fraction: number(Metric::ClipFraction),
                approx_kl: number(Metric::ApproxKl),
                loss: number(Metric::Loss),
                explained_variance: number(Metric::ExplainedVariance),
                std: metrics.get(Metric::Std),
            },
            metrics,
        }
    }

    /// What SB3 logs for this algorithm, under its tags, such as `train/critic_loss`.
    pub fn metrics(&self) -> impl Iterator<Item = (&'static str, f64)> + use<> {
        self.metrics.iter()
    }
}
