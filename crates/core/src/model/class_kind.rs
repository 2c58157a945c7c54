//! The classes of SB3, torch, numpy and Gymnasium that a checkpoint can name, and what each is for.

use super::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClassKind {
    /// A class that a checkpoint refers to and never instantiates.
    Role(Role),
    /// A class whose instances are nothing but their attributes.
    Record(RecordKind),
    Space(SpaceKind),
    TorchDType(DType),
    NumpyScalarType(DType),
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpaceKind {
    Box,
    Discrete,
    MultiDiscrete,
    MultiBinary,
    Dict,
    Tuple,
    Text,
    Sequence,
    Graph,
    OneOf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Policy(Family, Extractor),
    Extractor(Extractor),
    Activation,
    Optimizer,
    RolloutBuffer,
    /// What the HER wrapper of SB3 before 1.1 wrapped.
    Algorithm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    ActorCritic,
    Maskable,
    Recurrent,
    Dqn,
    QrDqn,
    Sac,
    Tqc,
    CrossQ,
    Td3,
    Ars,
    ArsLinear,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extractor {
    Flatten,
    Cnn,
    Combined,
    /// Ours, which builds a description.
    Recovered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    Noise,
    Namespace,
    Moments,
    VecNormalize,
    ReplayBuffer,
}

const ACTIVATIONS: &[&str] = &[
    "CELU",
    "ELU",
    "GELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Mish",
    "PReLU",
    "RReLU",
    "ReLU",
    "ReLU6",
    "SELU",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softmin",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Tanh",
    "Tanhshrink",
];

const OPTIMIZERS: &[&str] = &[
    "ASGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "Rprop",
    "SGD",
];

impl SpaceKind {
    const ALL: [Self; 10] = [
        Self::Box,
        Self::Discrete,
        Self::MultiDiscrete,
        Self::MultiBinary,
        Self::Dict,
        Self::Tuple,
        Self::Text,
        Self::Sequence,
        Self::Graph,
        Self::OneOf,
    ];

    /// The defining module under `gymnasium.spaces`, and the class.
    pub fn path(self) -> (&'static str, &'static str) {
        match self {
            Self::Box => ("box", "Box"),
            Self::Discrete => ("discrete", "Discrete"),
            Self::MultiDiscrete => ("multi_discrete", "MultiDiscrete"),
            Self::MultiBinary => ("multi_binary", "MultiBinary"),
            Self::Dict => ("dict", "Dict"),
            Self::Tuple => ("tuple", "Tuple"),
            Self::Text => ("text", "Text"),
            Self::Sequence => ("sequence", "Sequence"),
            Self::Graph => ("graph", "Graph"),
            Self::OneOf => ("oneof", "OneOf"),
        }
    }
}

impl Extractor {
    pub fn class(self) -> &'static str {
        match self {
            Self::Flatten => "FlattenExtractor",
            Self::Cnn => "NatureCNN",
            Self::Combined => "CombinedExtractor",
            Self::Recovered => "Extractor",
        }
    }
}

impl Family {
    /// Our policy that takes a description of its trunk, for an on-policy family.
    pub fn trunk_policy(self) -> &'static str {
        match self {
            Self::Maskable => "MaskableActorCriticPolicy",
            Self::Recurrent => "RecurrentActorCriticPolicy",
            _ => "ActorCriticPolicy",
        }
    }

    pub fn is_on_policy(self) -> bool {
        matches!(self, Self::ActorCritic | Self::Maskable | Self::Recurrent)
    }
}

impl ClassKind {
    /// Only the exact pair of module and name counts.
    pub fn of(module: &str, name: &str) -> Option<Self> {
        match module.split_once('.').unwrap_or((module, "")) {
            _ if module.ends_with('.') => None,
            ("numpy", "") if name == "bool_" => Some(Self::NumpyScalarType(DType::Bool)),
            ("numpy", "") => DType::named(name)
                .filter(|dtype| dtype.is_numpy())
                .map(Self::NumpyScalarType),
            ("torch", "") if name == "device" => Some(Self::Device),
            ("torch", "") => DType::named(name).map(Self::TorchDType),
            ("torch", inner) => torch_role(inner, name).map(Self::Role),
            ("gym" | "gymnasium", inner) => space(inner, name).map(Self::Space),
            ("stable_baselines3", inner) => sb3_record(inner, name)
                .map(Self::Record)
                .or_else(|| sb3_role(inner, name).map(Self::Role)),
            ("sb3_contrib", inner) => contrib_role(inner, name).map(Self::Role),
            ("ckpt_migrate", "networks") => own_role(name).map(Self::Role),
            ("argparse", "") if name == "Namespace" => Some(Self::Record(RecordKind::Namespace)),
            ("types", "") if name == "SimpleNamespace" => Some(Self::Record(RecordKind::Namespace)),
            _ => None,
        }
    }
}

fn own_role(name: &str) -> Option<Role> {
    let mut families = [Family::ActorCritic, Family::Maskable, Family::Recurrent].into_iter();
    Some(match name {
        "Extractor" => Role::Extractor(Extractor::Recovered),
        "Activation" => Role::Activation,
        _ => Role::Policy(
            families.find(|family| family.trunk_policy() == name)?,
            Extractor::Flatten,
        ),
    })
}

fn torch_role(module: &str, name: &str) -> Option<Role> {
    let is_optimizer_module =
        module == "optim" || module.strip_prefix("optim.") == Some(&name.to_lowercase());
    match (module, name) {
        ("nn.modules.activation", _) if ACTIVATIONS.contains(&name) => Some(Role::Activation),
        ("nn.modules.linear", "Identity") => Some(Role::Activation),
        _ if is_optimizer_module && OPTIMIZERS.contains(&name) => Some(Role::Optimizer),
        _ => None,
    }
}

fn space(module: &str, name: &str) -> Option<SpaceKind> {
    let kind = SpaceKind::ALL
        .into_iter()
        .find(|kind| kind.path().1 == name)?;
    let (defining_module, _) = kind.path();
    if module == "spaces" || module.strip_prefix("spaces.") == Some(defining_module) {
        Some(kind)
    } else {
        None
    }
}

/// One of a family's three policy classes, which differ in their default extractor.
fn policy(family: Family, name: &str, classes: [&str; 3]) -> Option<Role> {
    let extractors = [Extractor::Flatten, Extractor::Cnn, Extractor::Combined];
    let position = classes.iter().position(|class| *class == name)?;
    Some(Role::Policy(family, extractors[position]))
}

fn off_policy(family: Family, name: &str, base: &str) -> Option<Role> {
    policy(family, name, [base, "CnnPolicy", "MultiInputPolicy"])
}

fn sb3_role(module: &str, name: &str) -> Option<Role> {
    Some(match (module, name) {
        ("common.policies", _) => policy(
            Family::ActorCritic,
            name,
            [
                "ActorCriticPolicy",
                "ActorCriticCnnPolicy",
                "MultiInputActorCriticPolicy",
            ],
        )?,
        ("dqn.policies", _) => off_policy(Family::Dqn, name, "DQNPolicy")?,
        ("sac.policies", _) => off_policy(Family::Sac, name, "SACPolicy")?,
        ("td3.policies", _) => off_policy(Family::Td3, name, "TD3Policy")?,
        ("common.torch_layers", "FlattenExtractor") => Role::Extractor(Extractor::Flatten),
        ("common.torch_layers", "NatureCNN") => Role::Extractor(Extractor::Cnn),
        ("common.torch_layers", "CombinedExtractor") => Role::Extractor(Extractor::Combined),
        ("common.sb2_compat.rmsprop_tf_like", "RMSpropTFLike") => Role::Optimizer,
        ("common.buffers", "RolloutBuffer" | "DictRolloutBuffer") => Role::RolloutBuffer,
        ("sac.sac", "SAC") | ("td3.td3", "TD3") | ("ddpg.ddpg", "DDPG") | ("dqn.dqn", "DQN") => {
            Role::Algorithm
        }
        _ => return None,
    })
}

fn sb3_record(module: &str, name: &str) -> Option<RecordKind> {
    Some(match (module, name) {
        ("common.buffers", "ReplayBuffer" | "DictReplayBuffer" | "NStepReplayBuffer")
        | ("her.her_replay_buffer", "HerReplayBuffer") => RecordKind::ReplayBuffer,
        (
            "common.noise",
            "NormalActionNoise" | "OrnsteinUhlenbeckActionNoise" | "VectorizedActionNoise",
        ) => RecordKind::Noise,
        ("common.running_mean_std", "RunningMeanStd") => RecordKind::Moments,
        ("common.vec_env.vec_normalize", "VecNormalize") => RecordKind::VecNormalize,
        _ => return None,
    })
}

fn contrib_role(module: &str, name: &str) -> Option<Role> {
    Some(match (module, name) {
        ("common.maskable.policies", _) => policy(
            Family::Maskable,
            name,
            [
                "MaskableActorCriticPolicy",
                "MaskableActorCriticCnnPolicy",
                "MaskableMultiInputActorCriticPolicy",
            ],
        )?,
        ("common.recurrent.policies", _) => policy(
            Family::Recurrent,
            name,
            [
                "RecurrentActorCriticPolicy",
                "RecurrentActorCriticCnnPolicy",
                "RecurrentMultiInputActorCriticPolicy",
            ],
        )?,
        ("qrdqn.policies", _) => off_policy(Family::QrDqn, name, "QRDQNPolicy")?,
        ("tqc.policies", _) => off_policy(Family::Tqc, name, "TQCPolicy")?,
        ("crossq.policies", _) => off_policy(Family::CrossQ, name, "CrossQPolicy")?,
        ("ars.policies", "ARSPolicy") => Role::Policy(Family::Ars, Extractor::Flatten),
        ("ars.policies", "ARSLinearPolicy") => Role::Policy(Family::ArsLinear, Extractor::Flatten),
        ("common.maskable.buffers", "MaskableRolloutBuffer" | "MaskableDictRolloutBuffer")
        | ("common.recurrent.buffers", "RecurrentRolloutBuffer" | "RecurrentDictRolloutBuffer") => {
            Role::RolloutBuffer
        }
        ("tqc.tqc", "TQC") | ("qrdqn.qrdqn", "QRDQN") => Role::Algorithm,
        _ => return None,
    })
}
