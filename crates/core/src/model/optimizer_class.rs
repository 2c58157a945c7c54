//! What each of torch's optimizers takes, and what it expects to find in its saved state.

use super::domain::Domain;
use super::{ClassName, Map, Optimizer, ParameterState, Value};

/// A keyword of the constructor, which every parameter group then holds.
struct Argument {
    key: &'static str,
    default: Default,
}

#[derive(Clone, Copy)]
enum Default {
    Number(f64),
    Decays(f64, f64),
    Pair(f64, f64),
    /// A flag, which torch adds to a saved group that lacks it.
    Off,
}

pub(crate) struct OptimizerClass {
    pub name: &'static str,
    arguments: &'static [Argument],
    /// The state of every parameter that has had an update.
    state: &'static [&'static str],
    /// An argument, and the state that is there while it is true or above 0.
    optional_state: &'static [(&'static str, &'static str)],
}

const fn number(key: &'static str, default: f64) -> Argument {
    Argument {
        key,
        default: Default::Number(default),
    }
}

const fn flag(key: &'static str) -> Argument {
    Argument {
        key,
        default: Default::Off,
    }
}

const BETAS: Argument = Argument {
    key: "betas",
    default: Default::Decays(0.9, 0.999),
};
const EPS: Argument = number("eps", 1e-8);
const NO_DECAY: Argument = number("weight_decay", 0.0);
const MOMENTS: &[&str] = &["step", "exp_avg", "exp_avg_sq"];
const AMSGRAD: &[(&str, &str)] = &[("amsgrad", "max_exp_avg_sq")];
const RMS_ARGUMENTS: &[Argument] = &[
    EPS,
    NO_DECAY,
    number("alpha", 0.99),
    number("momentum", 0.0),
    flag("centered"),
];
const RMS_OPTIONS: &[(&str, &str)] = &[("momentum", "momentum_buffer"), ("centered", "grad_avg")];

/// Flags on how torch computes, which its classes have gained over the releases.
const FLAGS: [&str; 6] = [
    "foreach",
    "maximize",
    "capturable",
    "differentiable",
    "fused",
    "decoupled_weight_decay",
];

const fn class(
    name: &'static str,
    arguments: &'static [Argument],
    state: &'static [&'static str],
) -> OptimizerClass {
    OptimizerClass {
        name,
        arguments,
        state,
        optional_state: &[],
    }
}

const CLASSES: &[OptimizerClass] = &[
    OptimizerClass {
        optional_state: AMSGRAD,
        ..class("Adam", &[EPS, NO_DECAY, BETAS, flag("amsgrad")], MOMENTS)
    },
    OptimizerClass {
        optional_state: AMSGRAD,
        ..class(
            "AdamW",
            &[EPS, number("weight_decay", 0.01), BETAS, flag("amsgrad")],
            MOMENTS,
        )
    },
    OptimizerClass {
        optional_state: RMS_OPTIONS,
        ..class("RMSprop", RMS_ARGUMENTS, &["step", "square_avg"])
    },
    OptimizerClass {
        optional_state: RMS_OPTIONS,
        ..class("RMSpropTFLike", RMS_ARGUMENTS, &["step", "square_avg"])
    },
    class(
        "SGD",
        &[
            NO_DECAY,
            number("momentum", 0.0),
            number("dampening", 0.0),
            flag("nesterov"),
        ],
        &[],
    ),
    class(
        "Adamax",
        &[EPS, NO_DECAY, BETAS],
        &["step", "exp_avg", "exp_inf"],
    ),
    class(
        "NAdam",
        &[EPS, NO_DECAY, BETAS, number("momentum_decay", 0.004)],
        &["step", "mu_product", "exp_avg", "exp_avg_sq"],
    ),
    class("RAdam", &[EPS, NO_DECAY, BETAS], MOMENTS),
    class(
        "Adadelta",
        &[number("eps", 1e-6), NO_DECAY, number("rho", 0.9)],
        &["step", "square_avg", "acc_delta"],
    ),
    class(
        "Adagrad",
        &[
            number("eps", 1e-10),
            NO_DECAY,
            number("lr_decay", 0.0),
            number("initial_accumulator_value", 0.0),
        ],
        &["step", "sum"],
    ),
    class(
        "ASGD",
        &[
            NO_DECAY,
            number("lambd", 1e-4),
            number("alpha", 0.75),
            number("t0", 1e6),
        ],
        &["step", "eta", "mu", "ax"],
    ),
    class(
        "Rprop",
        &[
            Argument {
                key: "etas",
                default: Default::Pair(0.5, 1.2),
            },
            Argument {
                key: "step_sizes",
                default: Default::Pair(1e-6, 50.0),
            },
        ],
        &["step", "prev", "step_size"],
    ),
];

impl OptimizerClass {
    /// `None` for a user's own.
    pub fn of(class: &ClassName) -> Option<&'static Self> {
        if class.is_users() {
            return None;
        }
        CLASSES.iter().find(|known| known.name == class.name())
    }

    /// `None` if the constructor has no such keyword.
    pub fn domain_of(&self, key: &str) -> Option<Domain> {
        let Some(argument) = self.arguments.iter().find(|argument| argument.key == key) else {
            let is_torchs = self.name != "RMSpropTFLike";
            return if is_torchs && FLAGS.contains(&key) {
                Some(Domain::Flag)
            } else {
                None
            };
        };
        Some(match argument.default {
            Default::Number(_) => Domain::NotNegative,
            Default::Decays(..) => Domain::Decays,
            Default::Pair(..) => Domain::Pair,
            Default::Off => Domain::Flag,
        })
    }

    pub fn defaults(&self) -> impl Iterator<Item = (&'static str, Value)> {
        self.arguments.iter().map(|argument| {
            let value = match argument.default {
                Default::Number(number) => number.into(),
                Default::Decays(first, second) | Default::Pair(first, second) => {
                    Value::Tuple(vec![first.into(), second.into()])
                }
                Default::Off => false.into(),
            };
            (argument.key, value)
        })
    }

    /// The first argument that an update would look for in vain.
    fn missing_setting(&self, settings: &Map<Value>) -> Option<&'static str> {
        let needed = self
            .arguments
            .iter()
            .filter(|argument| !matches!(argument.default, Default::Off));
        needed
            .map(|argument| argument.key)
            .find(|key| !settings.contains(key))
    }

    /// Why this class could not resume from the state in `optimizer`.
    pub fn misfit(&self, optimizer: &Optimizer) -> Option<String> {
        for group in &optimizer.groups {
            let missing_state = || {
                group
                    .parameters
                    .iter()
                    .find_map(|parameter| self.missing_state(&group.settings, parameter))
            };
            if let Some(key) = self.missing_setting(&group.settings).or_else(missing_state) {
                return Some(format!(
                    "it lacks the `{key}` of {}, so another optimizer or other arguments made it",
                    self.name
                ));
            }
            if let Some(betas) = group
                .settings
                .get("betas")
                .filter(|betas| !Domain::Decays.contains(betas))
            {
                return Some(format!(
                    "its `betas` are {betas}, and must be {}",
                    Domain::Decays.describe()
                ));
            }
        }
        None
    }

    fn missing_state(
        &self,
        settings: &Map<Value>,
        parameter: &ParameterState,
    ) -> Option<&'static str> {
        if parameter.state.is_empty() && !self.starts_with_state() {
            return None;
        }
        let in_use = self
            .optional_state
            .iter()
            .filter(|(argument, _)| settings.get(argument).and_then(Value::as_bool) == Some(true));
        let mut needed = self
            .state
            .iter()
            .copied()
            .chain(in_use.map(|(_, key)| *key));
        needed.find(|key| !parameter.state.contains(key))
    }

    /// Adagrad makes its state in the constructor, where the others wait for the first update.
    pub fn starts_with_state(&self) -> bool {
        self.name == "Adagrad"
    }
}
