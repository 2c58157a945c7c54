//! Which optimizers SB3 builds for a checkpoint, and of which class.

use super::optimizer_class::OptimizerClass;
use super::{Checkpoint, ClassName, Map, Value, keys};

pub const ENTROPY: &str = "ent_coef_optimizer";

impl Checkpoint {
    /// The optimizers without which SB3 does not load it.
    #[doc(hidden)]
    pub fn needed_optimizers(&self) -> Vec<&'static str> {
        let mut needed = self.algorithm.optimizers().to_vec();
        if self.learns_entropy() {
            needed.push(ENTROPY);
        }
        needed
    }

    /// The class that SB3 builds for the optimizer `key`.
    #[doc(hidden)]
    pub fn class_of_optimizer(&self, key: &str) -> ClassName {
        if key == ENTROPY {
            ClassName::literal("torch.optim.adam", "Adam")
        } else {
            self.optimizer_class()
        }
    }

    pub(crate) fn optimizer_arguments(&self) -> Map<Value> {
        self.policy_kwargs
            .get(keys::OPTIMIZER_KWARGS.name)
            .cloned()
            .and_then(Value::into_map)
            .unwrap_or_default()
    }

    /// Whether the optimizer `key` may have been saved by the class that SB3 would build for it.
    #[doc(hidden)]
    pub fn is_state_of_its_class(&self, key: &str) -> bool {
        let class = OptimizerClass::of(&self.class_of_optimizer(key));
        class
            .zip(self.optimizers.get(key))
            .is_none_or(|(class, optimizer)| class.misfit(optimizer).is_none())
    }
}
