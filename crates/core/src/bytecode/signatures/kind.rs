//! The kinds of argument that the table of signatures names.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Any,
    None,
    /// A number of Python's or numpy's.
    Scalar,
    /// A scalar, or an array without axes, which is passed on as its number.
    Number,
    /// A number that Python takes as an index.
    Integer,
    /// Python's `True` or `False`.
    Flag,
    /// What numpy makes an array of two axes at most.
    Numeric,
    /// What numpy makes an array of one axis.
    Row,
    /// A row that does not depend on progress.
    Constants,
    /// A row that never falls, and has no NaN.
    Rising,
    /// A row that never rises, and has no NaN.
    Falling,
    /// A row of booleans.
    Flags,
    Ndarray,
    Dtype,
    /// `'left'` or `'right'`
    Side,
    /// A list or tuple of numbers and functions.
    Pieces,
    Text,
    /// A formatted string or an exception.
    Formatted,
    /// The name of an attribute.
    Name,
    List,
    Tuple,
    Set,
    Dict,
    /// A dict's keys, values or items.
    View,
    Sequence,
    Iterable,
    /// An iterable of keys with their values.
    Pairs,
    Iterator,
    Function,
    /// A class, or a tuple of them.
    Class,
    /// The class of a warning.
    Warning,
    Instance,
    Module,
    /// `sys.stdout` or `sys.stderr`
    Stream,
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "any" => Self::Any,
            "none" => Self::None,
            "scalar" => Self::Scalar,
            "number" => Self::Number,
            "integer" => Self::Integer,
            "flag" => Self::Flag,
            "numeric" => Self::Numeric,
            "row" => Self::Row,
            "constants" => Self::Constants,
            "rising" => Self::Rising,
            "falling" => Self::Falling,
            "flags" => Self::Flags,
            "ndarray" => Self::Ndarray,
            "dtype" => Self::Dtype,
            "side" => Self::Side,
            "pieces" => Self::Pieces,
            "text" => Self::Text,
            "formatted" => Self::Formatted,
            "name" => Self::Name,
            "list" => Self::List,
            "tuple" => Self::Tuple,
            "set" => Self::Set,
            "dict" => Self::Dict,
            "view" => Self::View,
            "sequence" => Self::Sequence,
            "iterable" => Self::Iterable,
            "pairs" => Self::Pairs,
            "iterator" => Self::Iterator,
            "function" => Self::Function,
            "class" => Self::Class,
            "warning" => Self::Warning,
            "instance" => Self::Instance,
            "module" => Self::Module,
            "stream" => Self::Stream,
            _ => return None,
        })
    }
}
