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
    ReturnStd "rollout/return_std",
    DeltaStd "train/delta_std",
    StepSize "train/step_size",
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

/// What one call of [`Trainer::update`](crate::Trainer::update) gave.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Update {
    /// Environment steps so far, those before the resume included.
    pub num_timesteps: u64,
    /// The mean raw reward of the last episodes, by default 100.
    pub mean_reward: Option<f64>,
    metrics: Metrics,
}

impl Update {
    pub(super) fn new(num_timesteps: u64, metrics: Metrics) -> Self {
        Self {
            num_timesteps,
            mean_reward: metrics.get(Metric::EpisodeReward),
            metrics,
        }
    }

    /// What SB3 logs for this algorithm, under its tags, such as `train/critic_loss`.
    pub fn metrics(&self) -> impl Iterator<Item = (&'static str, f64)> + use<> {
        self.metrics.iter()
    }
}
