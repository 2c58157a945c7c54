//! The one table of names that a pickle may use, and what each means.
//!
//! Names are exact pairs of module and name. Anything absent here is a finding.

use super::{Call, Graph, Id};
use crate::bytecode::signatures;
use crate::model::{ClassKind, DType, RecordKind, Role, SpaceKind};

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

/// The parts of a callable: what cloudpickle builds functions and classes from, and ready-made
/// schedules.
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

impl From<ClassKind> for Known {
    fn from(kind: ClassKind) -> Self {
        match kind {
            ClassKind::Role(role) => Self::Class(role),
            ClassKind::Record(kind) => Self::Record(kind),
            ClassKind::Space(kind) => Self::Space(kind),
            ClassKind::TorchDType(dtype) => Self::TorchDType(dtype),
            ClassKind::NumpyScalarType(dtype) => Self::NumpyScalarType(dtype),
            ClassKind::Device => Self::Device,
        }
    }
}

impl Known {
    /// The narrowest place in which the name may appear.
    pub fn place(self) -> Place {
        match self {
            Self::Code(_) => Place::Schedule,
            Self::OrderedDict
            | Self::DefaultDict
            | Self::Bytes
            | Self::Encode
            | Self::PlainType => Place::Torch,
            Self::NumpyDType
            | Self::NumpyScalar
            | Self::NdArray
            | Self::Reconstruct
            | Self::FromBuffer => Place::Torch,
            Self::RebuildTensor | Self::RebuildTypedTensor | Self::RebuildParameter => Place::Torch,
            Self::Storage(_) | Self::TorchDType(_) | Self::TorchSize | Self::Device => Place::Torch,
            _ => Place::Data,
        }
    }

    /// Whether the pickle itself may call the name.
    pub fn is_callable(self) -> bool {
        !matches!(
            self,
            Self::PlainType
                | Self::NumpyScalarType(_)
                | Self::Storage(_)
                | Self::TorchDType(_)
                | Self::Class(_)
                | Self::Code(Code::Pure)
        )
    }
}

impl Graph {
    /// What the name at `id` means.
    pub fn known(&self, id: Id) -> Option<Known> {
        match &self[id] {
            super::Node::Name(name) => name.2,
            _ => None,
        }
    }

    /// The call at `id`, if it is to a known name.
    pub fn known_call(&self, id: Id) -> Option<(Known, &Call)> {
        let call = self.call(id)?;
        Some((self.known(call.callee)?, call))
    }
}

pub(crate) fn lookup(module: &str, name: &str) -> Option<Known> {
    if let Some(kind) = ClassKind::of(module, name) {
        return Some(kind.into());
    }
    let known = match module.split_once('.').unwrap_or((module, "")) {
        _ if module.ends_with('.') => None,
        ("numpy", inner) => numpy(inner, name),
        ("torch", inner) => torch(inner, name),
        // gym 0.22 to 0.25 wrapped numpy's generator in a class of their own.
        ("gym", "utils.seeding")
            if matches!(
                name,
                "RandomNumberGenerator" | "RandomNumberGenerator._generator_ctor"
            ) =>
        {
            Some(Known::RandomState)
        }
        ("stable_baselines3", inner) => sb3(inner, name),
        ("sb3_contrib", "common.recurrent.type_aliases") if name == "RNNStates" => {
            Some(Known::RnnStates)
        }
        ("cloudpickle", "cloudpickle" | "cloudpickle_fast") => cloudpickle(name).map(Known::Code),
        _ => standard(module, name),
    };
    if known.is_none() && signatures::lookup(module, name).is_some() {
        return Some(Known::Code(Code::Pure));
    }
    known
}

fn standard(module: &str, name: &str) -> Option<Known> {
    Some(
        match (
            if module == "__builtin__" {
                "builtins"
            } else {
                module
            },
            name,
        ) {
            ("collections", "OrderedDict") => Known::OrderedDict,
            ("collections", "defaultdict") => Known::DefaultDict,
            ("collections", "deque") => Known::Deque,
            ("builtins", "set") => Known::Set,
            ("builtins", "frozenset") => Known::FrozenSet,
            ("builtins", "bytes" | "bytearray") => Known::Bytes,
            ("builtins", "complex") => Known::Complex,
            ("builtins", "range" | "xrange") => Known::Range,
            (
                "builtins",
                "object" | "int" | "float" | "bool" | "str" | "list" | "tuple" | "dict",
            ) => Known::PlainType,
            ("_codecs", "encode") => Known::Encode,
            ("copyreg" | "copy_reg", "_reconstructor") => Known::Reconstructor,
            (
                "pathlib" | "pathlib._local",
                "PosixPath" | "WindowsPath" | "PurePosixPath" | "PureWindowsPath",
            ) => Known::Path,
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
            | (
                "enum",
                "Enum.__new__"
                | "Enum._generate_next_value_"
                | "StrEnum._generate_next_value_"
                | "Enum.__reduce_ex__",
            )
            | ("enum", "Enum.__repr__" | "Enum.__str__" | "Enum.__format__" | "StrEnum.__new__")
            | (
                "dataclasses",
                "Field" | "MISSING" | "_MISSING_TYPE" | "_FIELD_BASE" | "_DataclassParams"
                | "_AutoDocstring",
            )
            | ("dataclasses", "_HAS_DEFAULT_FACTORY_CLASS" | "_replace" | "FrozenInstanceError")
            | (
                "typing",
                "Any" | "Callable" | "Union" | "Optional" | "Literal" | "List" | "Tuple" | "Dict"
                | "Sequence",
            ) => Known::Code(Code::Metadata),
            _ => return None,
        },
    )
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
        "_empty_cell_value"
        | "_get_dataclass_field_type_sentinel"
        | "_make_typevar"
        | "_create_parametrized_type_hint" => Code::Metadata,
        _ => return None,
    })
}

fn numpy(module: &str, name: &str) -> Option<Known> {
    Some(match (module, name) {
        ("", "dtype") => Known::NumpyDType,
        ("", "ndarray") => Known::NdArray,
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
        | (
            "random.bit_generator" | "random._bit_generator",
            "SeedSequence" | "__pyx_unpickle_SeedSequence",
        ) => Known::RandomState,
        _ => return None,
    })
}

fn torch(module: &str, name: &str) -> Option<Known> {
    Some(match (module, name) {
        ("_utils", "_rebuild_tensor" | "_rebuild_tensor_v2") => Known::RebuildTensor,
        ("_utils", "_rebuild_tensor_v3") => Known::RebuildTypedTensor,
        ("_utils", "_rebuild_parameter") => Known::RebuildParameter,
        ("storage", "_load_from_bytes") => Known::LoadFromBytes,
        ("storage" | "", "UntypedStorage") => Known::Storage(DType::U8),
        ("", "from_numpy") => Known::FromNumpy,
        ("distributions.transforms", "ComposeTransform") => Known::Code(Code::Composition),
        ("", "Size") => Known::TorchSize,
        ("" | "cuda", _) if name.ends_with("Storage") => Known::Storage(DType::of_storage(name)?),
        _ => return None,
    })
}

fn sb3(module: &str, name: &str) -> Option<Known> {
    Some(match (module, name) {
        ("common.type_aliases", "TrainFreq") => Known::TrainFreq,
        ("common.type_aliases", "TrainFrequencyUnit") => Known::TrainFreqUnit,
        ("her.goal_selection_strategy", "GoalSelectionStrategy") => Known::GoalStrategy,
        ("common.utils", "FloatSchedule") => Known::Code(Code::FloatSchedule),
        ("common.utils", "ConstantSchedule") => Known::Code(Code::ConstantSchedule),
        ("common.utils", "LinearSchedule") => Known::Code(Code::LinearSchedule),
        _ => return None,
    })
}

/// Whether a name starts a program or runs text as code. Other libraries' pickles do name
/// `functools` and the like.
pub(crate) fn is_hostile(module: &str, name: &str) -> bool {
    let package = module.split('.').next().unwrap_or(module);
    matches!(
        package,
        "os" | "posix" | "nt" | "subprocess" | "runpy" | "pty" | "shutil" | "webbrowser"
    ) && name != "stat_result"
        || matches!(module, "builtins" | "__builtin__")
            && matches!(name, "eval" | "exec" | "compile" | "open" | "__import__")
}
