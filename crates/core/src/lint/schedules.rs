//! Schedules that are missing, always zero or without a value.

use super::{Finding, Rule};
use crate::Remedy;
use crate::model::{Checkpoint, Value, keys};

impl Checkpoint {
    pub(super) fn wrong_schedules(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        let replace =
            |finding: Finding, key: &str| Self::suggest_constant(Some(self), key, finding);
        for &key in self.algorithm.schedules() {
            match self.schedules.get(key) {
                None if !self.is_refused(key) => {
                    found.push(replace(
                        Finding::refused(Rule::UnsupportedValue, key, "is missing"),
                        key,
                    ));
                }
                Some(schedule) if schedule.as_constant() == Some(0.0) && key != "delta_std" => {
                    found.push(replace(
                        Finding::kept(
                            Rule::ZeroLearningRate,
                            key,
                            "is always 0, so training would change nothing",
                        ),
                        key,
                    ));
                }
                _ => {}
            }
        }
        for (key, _) in self
            .schedules
            .iter()
            .filter(|(_, schedule)| [1.0, 0.5, 0.0].iter().all(|&at| schedule.at(at).is_err()))
        {
            found.push(replace(
                Finding::refused(
                    Rule::NonFinite,
                    key,
                    "has no real value at progress 1, 0.5 or 0",
                ),
                key,
            ));
        }
        found
    }

    /// Gives `finding` a constant for the schedule `key` as its remedy, and says where that comes
    /// from.
    #[doc(hidden)]
    pub fn suggest_constant(checkpoint: Option<&Self>, key: &str, finding: Finding) -> Finding {
        let last_rate = checkpoint.and_then(Self::last_rate);
        let (value, origin) = match (key, last_rate) {
            (keys::schedule::LEARNING_RATE, Some(rate)) => {
                (rate, "the optimizer's last rate, as a constant")
            }
            (keys::schedule::LEARNING_RATE, None) => (3e-4, "only a common value, not the file's"),
            ("delta_std", _) => (0.05, "only SB3's default, not the file's value"),
            _ => (0.2, "only SB3's default clip range, not the file's value"),
        };
        let value = Value::Float(value);
        finding
            .with_caveat(format!("the suggested {value} is {origin}"))
            .with(Remedy::set(key, value))
    }

    /// To three digits, unless it has decayed to nothing.
    fn last_rate(&self) -> Option<f64> {
        let (_, optimizer) = self.optimizers.iter().next()?;
        let rate = optimizer.groups.first()?.settings.get("lr")?.as_f64()?;
        if rate.is_normal() && rate > 1e-7 {
            format!("{rate:.2e}").parse().ok()
        } else {
            None
        }
    }
}
