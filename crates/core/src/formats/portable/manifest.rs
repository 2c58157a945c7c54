//! The shape of `manifest.json`. Its JSON Schema is generated from these types, comments included.

use super::item::{Class, Item, ScheduleRecord};
use super::space::SpaceRecord;
use super::wire::{Table, wire};
use crate::environment::Environment;
use crate::lowering::network::Network;
use crate::model::Origin;

wire! {
    #[doc = "A Stable-Baselines3 checkpoint without code. A string that stands for a tensor \
             names one in state.safetensors."]
    pub(super) struct Manifest {
        /// Always `ckpt-migrate`.
        pub format: String,
        /// A reader must refuse a version that it does not know.
        pub version: u64,
        /// The name of the class in SB3 or sb3-contrib.
        pub algorithm: String,
        pub policy_class: Class,
        pub policy_kwargs: Table<Item>,
        pub observation_space: SpaceRecord,
        pub action_space: SpaceRecord,
        /// What the four fields above amount to, or null for a user's own policy class.
        pub network: Option<Network>,
        pub schedules: Table<ScheduleRecord>,
        pub progress: Progress,
        /// Every other attribute of the model, under SB3's name.
        pub attributes: Table<Item>,
        /// From policy_kwargs, or else SB3's default.
        pub optimizer_class: Class,
        /// The parameter groups of each optimizer.
        pub optimizers: Table<Vec<Group>>,
        #[doc = "For each optimizer of a user's class that saves more than `state` and \
                 `param_groups`, the rest."]
        #[serde(default, skip_serializing_if = "Table::is_empty")]
        pub optimizer_extras: Table<Table<Item>>,
        /// Tensors outside the policy, such as `log_ent_coef`.
        pub variables: Table<String>,
        /// The tensors of each further module that a subclass of the algorithm saved.
        pub modules: Table<Table<String>>,
        pub lstm_states: Option<LstmStates>,
        pub statistics: Option<Statistics>,
        /// What the agent was trained on. Never a permission to import anything.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub environment: Option<Environment>,
        #[doc = "For each safetensors file, the float16 and float64 tensors whose last axis is a \
                 real and an imaginary part."]
        pub complex: Table<Vec<String>>,
        /// What the original file says of the software that saved it.
        pub saved_by: Table<String>,
        /// Each edit and allowed class that has changed the checkpoint. Never a permission.
        pub history: Vec<String>,
        /// The input and the settings of the run that saved it, so that only that run goes on from it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub origin: Option<Origin>,
    }

    pub(super) struct Progress {
        pub num_timesteps: u64,
        pub total_timesteps: Item,
        /// The argument that the schedules were last given.
        pub remaining: Item,
        pub n_updates: u64,
    }

    pub(super) struct Group {
        pub settings: Table<Item>,
        /// In the order of torch's `parameters()`.
        pub parameters: Vec<Parameter>,
    }

    pub(super) struct Parameter {
        /// Its name in policy.safetensors or in `variables`, where that can be proved.
        pub name: Option<String>,
        pub state: Table<Item>,
    }

    /// The hidden and the cell state of each.
    pub(super) struct LstmStates {
        pub actor: [String; 2],
        pub critic: [String; 2],
    }

    /// SB3's VecNormalize.
    pub(super) struct Statistics {
        pub observation_space: SpaceRecord,
        pub action_space: SpaceRecord,
        pub observations: Vec<Moments>,
        pub returns: Moments,
        pub norm_obs: bool,
        pub norm_reward: bool,
        pub training: bool,
        pub clip_obs: Item,
        /// A tensor with a bound for each element, which then takes the place of `clip_obs`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub clip_obs_by_element: Option<String>,
        pub clip_reward: Item,
        pub gamma: Item,
        pub epsilon: Item,
        pub attributes: Table<Item>,
        /// A user's own subclass.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub class: Option<Class>,
    }

    pub(super) struct Moments {
        /// The entry of a dict observation, or null for the whole.
        pub key: Option<String>,
        pub mean: String,
        pub var: String,
        pub count: Item,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_committed_schema_is_current() {
        let schema =
            serde_json::to_string_pretty(&schemars::schema_for!(super::Manifest)).unwrap() + "\n";
        let path = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../docs/manifest.schema.json"
        );
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &schema).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == schema,
            "run the tests with UPDATE_DOCS=1"
        );
    }
}
