//! Optimizer state, kept by position.

use super::{Map, Tensor, Value};

/// The `state_dict` of a torch optimizer.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Optimizer {
    /// Its parameter groups. SB3's own policies have one.
    pub groups: Vec<ParameterGroup>,
    /// What a user's own optimizer saves beside `state` and `param_groups`.
    pub extras: Map<Value>,
}

/// Parameters that share their settings.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ParameterGroup {
    /// `lr`, `betas`, `eps` and the like.
    pub settings: Map<Value>,
    /// In the order of the policy's `parameters()`.
    pub parameters: Vec<ParameterState>,
}

/// What an optimizer remembers about one parameter.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ParameterState {
    /// The parameter's name among the checkpoint's tensors, where that can be proved. Files record
    /// only positions.
    pub name: Option<String>,
    /// `step`, `exp_avg` and the like. Empty before the first update.
    pub state: Map<Value>,
}

impl ParameterState {
    /// The tensor under `key`, such as `exp_avg`.
    pub fn tensor(&self, key: &str) -> Option<&Tensor> {
        if let Some(Value::Tensor(tensor)) = self.state.get(key) {
            Some(tensor)
        } else {
            None
        }
    }

    /// How many updates it has had. Old torch saves an integer and new torch a tensor.
    pub fn steps(&self) -> Option<f64> {
        match self.tensor("step") {
            Some(tensor) => tensor.to_f64().ok()?.first().copied(),
            None => self.state.get("step")?.as_f64(),
        }
    }

    /// The first state tensor that is neither a scalar nor of this shape.
    pub(crate) fn misfit(&self, shape: &[usize]) -> Option<(&str, &Tensor)> {
        let tensors = self
            .state
            .names()
            .filter_map(|key| Some((key, self.tensor(key)?)));
        tensors.into_iter().find(|(key, tensor)| {
            *key != "step" && !tensor.shape().is_empty() && tensor.shape() != shape
        })
    }
}

impl Optimizer {
    /// The parameters of all groups, in order.
    pub fn parameters(&self) -> impl Iterator<Item = &ParameterState> {
        self.groups.iter().flat_map(|group| &group.parameters)
    }

    /// The parameters of all groups, to change.
    pub fn parameters_mut(&mut self) -> impl Iterator<Item = &mut ParameterState> {
        self.groups
            .iter_mut()
            .flat_map(|group| &mut group.parameters)
    }
}
