//! What would not fit the environment that the agent meets again: its bounds, and its statistics.

use super::{Finding, Rule};
use crate::model::evidence::Fit;
use crate::model::{Checkpoint, Statistics};

impl Checkpoint {
    pub(super) fn old_bounds(&self) -> Option<Finding> {
        self.has_old_cartpole_space()
            .then(Finding::old_cartpole_space)
    }

    /// For statistics that have seen other steps than the model, unless they are proved anyway.
    pub(super) fn other_count(&self, statistics: &Statistics) -> Option<Finding> {
        let evidence = self.evidence();
        evidence.surplus_steps(statistics)?;
        let message = format!(
            "have seen {:.0} steps and the model {}, so they may be from another run or another \
             point of it",
            statistics.steps_seen(),
            self.progress.num_timesteps
        );
        let is_proved = matches!(evidence.fit(statistics), Fit::Proved(_));
        (!is_proved).then(|| Finding::kept(Rule::StatisticsMismatch, "statistics", message))
    }
}

impl Finding {
    pub(crate) fn old_cartpole_space() -> Self {
        let message =
            "has the bounds of CartPole before Gymnasium 1.0; its 3.4e38 becomes today's infinity";
        Self::changed(Rule::ObservationBounds, "observation_space", message)
    }
}
