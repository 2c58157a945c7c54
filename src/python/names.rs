//! The one table of names that a pickle may use, and what each means.
//!
//! Names are exact pairs of module and name. Anything absent here is a finding.

use super::pickle::{Call, Graph, Id};
use crate::model::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Known {
    OrderedDict,
    DefaultDict,
    Deque,
    Set,
    FrozenSet,
    /// `bytes` and `bytearray`.
    Bytes,
    /// `_codecs.encode`, which is how protocols 0 to 2 spell bytes.
    Encode,
    /// `copyreg._reconstructor`, which is how protocols 0 and 1 spell an instance.
    Reconstructor,
    Complex,
    Range,
    Path,
    /// A builtin type that is only ever named: a base class, a default factory, an annotation.
    PlainType,

    NumpyDType,
    NumpyScalarType(DType),
    NumpyScalar,
    NdArray,
    Reconstruct,
    FromBuffer,
    RandomState,

    RebuildTensor,
    /// `_rebuild_tensor_v3`, which names its dtype.
    RebuildTypedTensor,
    RebuildParameter,
    Storage(DType),
    TorchDType(DType),
    TorchSize,
    Device,
    LoadFromBytes,
    FromNumpy,

    Space(SpaceKind),
    /// A class that a checkpoint refers to and never instantiates.
    Class(Role),
    /// A class whose instances are nothing but their attributes.
    Record(RecordKind),
    TrainFreq,
    TrainFreqUnit,
    GoalStrategy,
    RnnStates,

    Code(Code),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SpaceKind {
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
pub(crate) enum Role {
    Policy(Family, Extractor),
    Extractor(Extractor),
    Activation,
    Optimizer,
    RolloutBuffer,
    /// What the HER wrapper of SB3 before 1.1 wrapped.
    Algorithm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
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
pub(crate) enum Extractor {
    Flatten,
    Cnn,
    Combined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordKind {
    Noise,
    Namespace,
    Moments,
    VecNormalize,
    ReplayBuffer,
}

/// The parts of a callable: what cloudpickle builds functions and classes from, and ready-made schedules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    BuiltinType,
    MakeFunction,
    MakeSkeletonFunction,
    FillFunction,
    SetFunctionState,
    MakeCell,
    MakeClass,
    MakeEnum,
    SetClassState,
    Import,
    EmbeddedModule,
    GetAttr,
    Ufunc,
    StaticMethod,
    ClassMethod,
    Property,
    Partial,
    /// torch's `ComposeTransform`, which calls its parts in turn.
    Composition,
    Slice,
    /// `logging.getLogger`, which is how a logger is pickled.
    Logger,
    FloatSchedule,
    ConstantSchedule,
    LinearSchedule,
    ZooSchedule,
    /// Annotations and dataclass bookkeeping, which the pickle may build and no schedule may use.
    Metadata,
    /// A function that a schedule may call, and the pickle may only name.
    Pure,
}

/// The kinds of pickle, each of which admits more names than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    /// A `.pth` member, or a storage inside `data`.
    Torch,
    /// A value of `data`, or a pickle file.
    Data,
    /// Inside a callable.
    Schedule,
}

impl Known {
    /// The narrowest place in which the name may appear.
    pub fn place(self) -> Place {
        match self {
            Self::Code(_) => Place::Schedule,
            Self::OrderedDict | Self::DefaultDict | Self::Bytes | Self::Encode | Self::PlainType => Place::Torch,
            Self::NumpyDType | Self::NumpyScalar | Self::NdArray | Self::Reconstruct | Self::FromBuffer => Place::Torch,
            Self::RebuildTensor | Self::RebuildTypedTensor | Self::RebuildParameter => Place::Torch,
            Self::Storage(_) | Self::TorchDType(_) | Self::TorchSize | Self::Device => Place::Torch,
            _ => Place::Data,
        }
    }

    /// Whether the pickle itself may call the name.
    pub fn is_callable(self) -> bool {
        !matches!(
            self,
            Self::PlainType | Self::NumpyScalarType(_) | Self::Storage(_) | Self::TorchDType(_) | Self::Class(_) | Self::Code(Code::Pure)
        )
    }
}

impl Graph {
    /// What the name at `id` means.
    pub fn known(&self, id: Id) -> Option<Known> {
        self.name(id).and_then(|(module, name)| lookup(module, name))
    }

    /// The call at `id`, if it is to a known name.
    pub fn known_call(&self, id: Id) -> Option<(Known, &Call)> {
        let call = self.call(id)?;
        Some((self.known(call.callee)?, call))
    }
}

pub(crate) fn lookup(module: &str, name: &str) -> Option<Known> {
    let known = match module.split_once('.').unwrap_or((module, "")) {
        _ if module.ends_with('.') => None,
        ("numpy", inner) => numpy(inner, name),
        ("torch", inner) => torch(inner, name),
        // gym 0.22 to 0.25 wrapped numpy's generator in a class of their own.
        ("gym", "utils.seeding") if matches!(name, "RandomNumberGenerator" | "RandomNumberGenerator._generator_ctor") => {
            Some(Known::RandomState)
        }
        ("gym" | "gymnasium", inner) => space(inner, name).map(Known::Space),
        ("stable_baselines3", inner) => sb3(inner, name),
        ("sb3_contrib", inner) => contrib(inner, name),
        ("cloudpickle", "cloudpickle" | "cloudpickle_fast") => cloudpickle(name).map(Known::Code),
        _ => standard(module, name),
    };
    known.or_else(|| crate::python::bytecode::is_pure(module, name).then_some(Known::Code(Code::Pure)))
}

fn standard(module: &str, name: &str) -> Option<Known> {
    Some(match (if module == "__builtin__" { "builtins" } else { module }, name) {
        ("collections", "OrderedDict") => Known::OrderedDict,
        ("collections", "defaultdict") => Known::DefaultDict,
        ("collections", "deque") => Known::Deque,
        ("builtins", "set") => Known::Set,
        ("builtins", "frozenset") => Known::FrozenSet,
        ("builtins", "bytes" | "bytearray") => Known::Bytes,
        ("builtins", "complex") => Known::Complex,
        ("builtins", "range" | "xrange") => Known::Range,
        ("builtins", "object" | "int" | "float" | "bool" | "str" | "list" | "tuple" | "dict") => Known::PlainType,
        ("_codecs", "encode") => Known::Encode,
        ("copyreg" | "copy_reg", "_reconstructor") => Known::Reconstructor,
        ("pathlib" | "pathlib._local", "PosixPath" | "WindowsPath" | "PurePosixPath" | "PureWindowsPath") => Known::Path,
        ("argparse", "Namespace") | ("types", "SimpleNamespace") => Known::Record(RecordKind::Namespace),
        ("builtins", "getattr") => Known::Code(Code::GetAttr),
        ("builtins", "staticmethod") => Known::Code(Code::StaticMethod),
        ("builtins", "classmethod") => Known::Code(Code::ClassMethod),
        ("builtins", "property") => Known::Code(Code::Property),
        ("builtins", "slice") => Known::Code(Code::Slice),
        ("logging", "getLogger") => Known::Code(Code::Logger),
        ("functools", "partial") => Known::Code(Code::Partial),
        ("rl_zoo3.utils", "SimpleLinearSchedule") => Known::Code(Code::ZooSchedule),
        ("builtins", "type" | "frozendict" | "Ellipsis" | "NotImplemented")
        | ("_operator" | "operator", "getitem" | "or_" | "itemgetter")
        | ("_thread", "get_ident")
        | ("abc", "ABC" | "ABCMeta")
        | ("collections.abc", "Callable" | "Sequence" | "Mapping" | "Iterable")
        | ("collections" | "_collections", "_tuplegetter")
        | ("types", "GenericAlias" | "UnionType")
        | ("enum", "Enum" | "IntEnum" | "StrEnum" | "EnumMeta" | "EnumType")
        | ("enum", "Enum.__new__" | "Enum._generate_next_value_" | "StrEnum._generate_next_value_" | "Enum.__reduce_ex__")
        | ("enum", "Enum.__repr__" | "Enum.__str__" | "Enum.__format__" | "StrEnum.__new__")
        | ("dataclasses", "Field" | "MISSING" | "_MISSING_TYPE" | "_FIELD_BASE" | "_DataclassParams" | "_AutoDocstring")
        | ("dataclasses", "_HAS_DEFAULT_FACTORY_CLASS" | "_replace" | "FrozenInstanceError")
        | ("typing", "Any" | "Callable" | "Union" | "Optional" | "Literal" | "List" | "Tuple" | "Dict" | "Sequence") => {
            Known::Code(Code::Metadata)
        }
        _ => return None,
    })
}

fn cloudpickle(name: &str) -> Option<Code> {
    Some(match name {
        "_builtin_type" => Code::BuiltinType,
        "_make_function" => Code::MakeFunction,
        "_make_skel_func" => Code::MakeSkeletonFunction,
        "_fill_function" => Code::FillFunction,
        "_function_setstate" => Code::SetFunctionState,
        "_make_cell" | "_make_empty_cell" => Code::MakeCell,
        "_make_skeleton_class" => Code::MakeClass,
        "_make_skeleton_enum" => Code::MakeEnum,
        "_class_setstate" | "_rehydrate_skeleton_class" => Code::SetClassState,
        "subimport" => Code::Import,
        "dynamic_subimport" => Code::EmbeddedModule,
        "_empty_cell_value" | "_get_dataclass_field_type_sentinel" | "_make_typevar" | "_create_parametrized_type_hint" => Code::Metadata,
        _ => return None,
    })
}

fn numpy(module: &str, name: &str) -> Option<Known> {
    Some(match (module, name) {
        ("", "dtype") => Known::NumpyDType,
        ("", "ndarray") => Known::NdArray,
        ("", "bool_") => Known::NumpyScalarType(DType::Bool),
        ("", _) => Known::NumpyScalarType(DType::named(name).filter(|dtype| dtype.is_numpy())?),
        ("core.multiarray" | "_core.multiarray", "scalar") => Known::NumpyScalar,
        ("core.multiarray" | "_core.multiarray", "_reconstruct") => Known::Reconstruct,
        ("core.numeric" | "_core.numeric", "_frombuffer") => Known::FromBuffer,
        ("core" | "_core", "_ufunc_reconstruct") => Known::Code(Code::Ufunc),
        ("random._pickle", "__randomstate_ctor" | "__generator_ctor" | "__bit_generator_ctor")
        | ("random", "__RandomState_ctor")
        | ("random.mtrand", "RandomState")
        | ("random._generator", "Generator")
        | ("random._pcg64", "PCG64" | "PCG64DXSM")
        | ("random._mt19937", "MT19937")
        | ("random._philox", "Philox")
        | ("random._sfc64", "SFC64")
        | ("random.bit_generator" | "random._bit_generator", "SeedSequence" | "__pyx_unpickle_SeedSequence") => Known::RandomState,
        _ => return None,
    })
}

const ACTIVATIONS: &[&str] = &[
    "CELU", "ELU", "GELU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU", "LogSigmoid", "LogSoftmax", "Mish", "PReLU",
    "RReLU", "ReLU", "ReLU6", "SELU", "SiLU", "Sigmoid", "Softmax", "Softmin", "Softplus", "Softshrink", "Softsign", "Tanh", "Tanhshrink",
];

const OPTIMIZERS: &[&str] = &["ASGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "Rprop", "SGD"];

fn torch(module: &str, name: &str) -> Option<Known> {
    Some(match (module, name) {
        ("_utils", "_rebuild_tensor" | "_rebuild_tensor_v2") => Known::RebuildTensor,
        ("_utils", "_rebuild_tensor_v3") => Known::RebuildTypedTensor,
        ("_utils", "_rebuild_parameter") => Known::RebuildParameter,
        ("storage", "_load_from_bytes") => Known::LoadFromBytes,
        ("storage" | "", "UntypedStorage") => Known::Storage(DType::U8),
        ("", "from_numpy") => Known::FromNumpy,
        ("distributions.transforms", "ComposeTransform") => Known::Code(Code::Composition),
        ("", "device") => Known::Device,
        ("", "Size") => Known::TorchSize,
        ("" | "cuda", _) if name.ends_with("Storage") => Known::Storage(DType::of_storage(name)?),
        ("", _) => Known::TorchDType(DType::named(name)?),
        ("nn.modules.activation", _) if ACTIVATIONS.contains(&name) => Known::Class(Role::Activation),
        ("nn.modules.linear", "Identity") => Known::Class(Role::Activation),
        (_, _) if OPTIMIZERS.contains(&name) && (module == "optim" || module == format!("optim.{}", name.to_lowercase())) => {
            Known::Class(Role::Optimizer)
        }
        _ => return None,
    })
}

fn space(module: &str, name: &str) -> Option<SpaceKind> {
    let kind = SpaceKind::ALL.into_iter().find(|kind| kind.path().1 == name)?;
    (module == "spaces" || module.strip_prefix("spaces.") == Some(kind.path().0)).then_some(kind)
}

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

/// One of a family's three policy classes, which differ in their default extractor.
fn policy(family: Family, name: &str, classes: [&str; 3]) -> Option<Known> {
    let extractors = [Extractor::Flatten, Extractor::Cnn, Extractor::Combined];
    let position = classes.iter().position(|class| *class == name)?;
    Some(Known::Class(Role::Policy(family, extractors[position])))
}

fn off_policy(family: Family, name: &str, base: &str) -> Option<Known> {
    policy(family, name, [base, "CnnPolicy", "MultiInputPolicy"])
}

fn sb3(module: &str, name: &str) -> Option<Known> {
    Some(match (module, name) {
        ("common.policies", _) => {
            policy(Family::ActorCritic, name, ["ActorCriticPolicy", "ActorCriticCnnPolicy", "MultiInputActorCriticPolicy"])?
        }
        ("dqn.policies", _) => off_policy(Family::Dqn, name, "DQNPolicy")?,
        ("sac.policies", _) => off_policy(Family::Sac, name, "SACPolicy")?,
        ("td3.policies", _) => off_policy(Family::Td3, name, "TD3Policy")?,
        ("common.torch_layers", "FlattenExtractor") => Known::Class(Role::Extractor(Extractor::Flatten)),
        ("common.torch_layers", "NatureCNN") => Known::Class(Role::Extractor(Extractor::Cnn)),
        ("common.torch_layers", "CombinedExtractor") => Known::Class(Role::Extractor(Extractor::Combined)),
        ("common.sb2_compat.rmsprop_tf_like", "RMSpropTFLike") => Known::Class(Role::Optimizer),
        ("common.buffers", "RolloutBuffer" | "DictRolloutBuffer") => Known::Class(Role::RolloutBuffer),
        ("common.buffers", "ReplayBuffer" | "DictReplayBuffer" | "NStepReplayBuffer") | ("her.her_replay_buffer", "HerReplayBuffer") => {
            Known::Record(RecordKind::ReplayBuffer)
        }
        ("sac.sac", "SAC") | ("td3.td3", "TD3") | ("ddpg.ddpg", "DDPG") | ("dqn.dqn", "DQN") => Known::Class(Role::Algorithm),
        ("common.noise", "NormalActionNoise" | "OrnsteinUhlenbeckActionNoise" | "VectorizedActionNoise") => {
            Known::Record(RecordKind::Noise)
        }
        ("common.running_mean_std", "RunningMeanStd") => Known::Record(RecordKind::Moments),
        ("common.vec_env.vec_normalize", "VecNormalize") => Known::Record(RecordKind::VecNormalize),
        ("common.type_aliases", "TrainFreq") => Known::TrainFreq,
        ("common.type_aliases", "TrainFrequencyUnit") => Known::TrainFreqUnit,
        ("her.goal_selection_strategy", "GoalSelectionStrategy") => Known::GoalStrategy,
        ("common.utils", "FloatSchedule") => Known::Code(Code::FloatSchedule),
        ("common.utils", "ConstantSchedule") => Known::Code(Code::ConstantSchedule),
        ("common.utils", "LinearSchedule") => Known::Code(Code::LinearSchedule),
        _ => return None,
    })
}

fn contrib(module: &str, name: &str) -> Option<Known> {
    Some(match (module, name) {
        ("common.maskable.policies", _) => policy(
            Family::Maskable,
            name,
            ["MaskableActorCriticPolicy", "MaskableActorCriticCnnPolicy", "MaskableMultiInputActorCriticPolicy"],
        )?,
        ("common.recurrent.policies", _) => policy(
            Family::Recurrent,
            name,
            ["RecurrentActorCriticPolicy", "RecurrentActorCriticCnnPolicy", "RecurrentMultiInputActorCriticPolicy"],
        )?,
        ("qrdqn.policies", _) => off_policy(Family::QrDqn, name, "QRDQNPolicy")?,
        ("tqc.policies", _) => off_policy(Family::Tqc, name, "TQCPolicy")?,
        ("crossq.policies", _) => off_policy(Family::CrossQ, name, "CrossQPolicy")?,
        ("ars.policies", "ARSPolicy") => Known::Class(Role::Policy(Family::Ars, Extractor::Flatten)),
        ("ars.policies", "ARSLinearPolicy") => Known::Class(Role::Policy(Family::ArsLinear, Extractor::Flatten)),
        ("common.maskable.buffers", "MaskableRolloutBuffer" | "MaskableDictRolloutBuffer")
        | ("common.recurrent.buffers", "RecurrentRolloutBuffer" | "RecurrentDictRolloutBuffer") => Known::Class(Role::RolloutBuffer),
        ("common.recurrent.type_aliases", "RNNStates") => Known::RnnStates,
        ("tqc.tqc", "TQC") | ("qrdqn.qrdqn", "QRDQN") => Known::Class(Role::Algorithm),
        _ => return None,
    })
}

/// Whether a name that is not known reaches the system.
///
/// Safety never rests on this list: it only sharpens a finding, and keeps `--allow` from being offered.
pub(crate) fn is_dangerous(module: &str, name: &str) -> bool {
    const PACKAGES: &[&str] = &[
        "os", "posix", "nt", "subprocess", "sys", "socket", "shutil", "runpy", "importlib", "ctypes", "pty", "pickle", "_pickle",
        "marshal", "code", "webbrowser", "urllib", "http", "requests", "pip", "pdb", "bdb", "timeit", "multiprocessing", "asyncio", "io",
        "_io", "pkgutil", "pydoc", "cloudpickle", "dill", "operator", "_operator", "functools", "types", "_posixsubprocess",
    ];
    const BUILTINS: &[&str] = &["eval", "exec", "compile", "open", "__import__", "breakpoint", "input", "getattr", "setattr", "globals"];
    let package = module.split('.').next().unwrap_or(module);
    PACKAGES.contains(&package)
        || matches!(module, "builtins" | "__builtin__") && BUILTINS.contains(&name)
        || matches!(package, "torch" | "numpy") && name.trim_start_matches('_').starts_with("load")
        || name.split('.').any(|part| part.starts_with("__") || matches!(part, "os" | "sys" | "subprocess"))
}

/// Whether a name starts a program or runs text as code. Other libraries' pickles do name `functools` and the like.
pub(crate) fn is_hostile(module: &str, name: &str) -> bool {
    let package = module.split('.').next().unwrap_or(module);
    matches!(package, "os" | "posix" | "nt" | "subprocess" | "runpy" | "pty" | "shutil" | "webbrowser") && name != "stat_result"
        || matches!(module, "builtins" | "__builtin__") && matches!(name, "eval" | "exec" | "compile" | "open" | "__import__")
}
