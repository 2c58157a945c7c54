//! What would not fit the environment that the agent meets again: its bounds, and its statistics.

use super::{Finding, Rule};
use crate::base::Result;
use crate::model::{Checkpoint, DType, Space, Statistics, Tensor, Value, keys, numbers_text};

impl Checkpoint {
    pub(super) fn old_bounds(&self) -> Result<Option<Finding>> {
        const OLD_CARTPOLE: [f32; 4] = [4.8, f32::MAX, 0.418_879_03, f32::MAX];
        let Space::Box { low, high } = &self.observation_space else {
            return Ok(None);
        };
        if low.dtype() != DType::F32 || low.shape() != [4] {
            return Ok(None);
        }
        if high.to_f32()? != OLD_CARTPOLE || low.to_f32()? != OLD_CARTPOLE.map(|bound| -bound) {
            return Ok(None);
        }
        let message = "has the bounds of CartPole before Gymnasium 1.0. If this is CartPole, its \
                       3.4e38 has since become infinity";
        let mut finding = Finding::kept(Rule::ObservationBounds, "observation_space", message);
        for (side, sign) in [("low", -1.0), ("high", 1.0)] {
            let bounds = OLD_CARTPOLE.map(|bound| {
                sign * if bound == f32::MAX {
                    f32::INFINITY
                } else {
                    bound
                }
            });
            let text = numbers_text(&Tensor::from_f32(&[4], &bounds)?, bounds.len());
            finding = finding.with("--set", format!("observation_space.{side}={text}"));
        }
        Ok(Some(finding))
    }

    /// `VecNormalize` counts each step that the model does, and a few resets besides.
    pub(super) fn other_count(&self, statistics: &Statistics) -> Option<Finding> {
        let counts = statistics
            .observations
            .iter()
            .chain([&statistics.returns])
            .map(|moments| moments.count);
        let seen = counts.fold(0.0, f64::max);
        let trained = self.progress.num_timesteps as f64;
        let environments = self
            .attributes
            .get(keys::N_ENVS.name)
            .and_then(Value::as_f64)
            .unwrap_or(1.0);
        let slack = 0.05 * trained + 4.0 * environments;
        // Frozen statistics may be older than the model.
        let is_too_few =
            seen < trained - slack && (statistics.training || seen <= 4.0 * environments);
        if !is_too_few && seen <= trained + slack {
            return None;
        }
        let message = format!(
            "have seen {seen:.0} steps and the model {trained}, so they may be from another run \
             or another point of it"
        );
        Some(Finding::kept(
            Rule::StatisticsMismatch,
            "statistics",
            message,
        ))
    }
}
