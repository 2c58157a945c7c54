//! The kinds of argument that the table of signatures names, and the proof that a value is of one.

use super::instruction::Collection;
use super::machine::Machine;
use super::stop::Flow;
use super::types::Type;
use super::value::{Object, Value};
use crate::schedule::Op;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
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

impl Machine<'_, '_> {
    /// `value` as the function receives it, if it is of one of `kinds`.
    pub fn admit(&mut self, value: Value, kinds: &[Kind]) -> Flow<Option<Value>> {
        for &kind in kinds {
            let passed = if matches!(kind, Kind::Number | Kind::Integer) {
                self.unboxed(value)
            } else {
                value
            };
            if self.is_of_kind(passed, kind)? {
                return Ok(Some(passed));
            }
        }
        Ok(None)
    }

    pub fn is_of_kind(&mut self, value: Value, kind: Kind) -> Flow<bool> {
        Ok(match (kind, self.object(value).as_deref()) {
            (Kind::Any, _) => value != Value::Null,
            (Kind::None, _) => value == Value::None,
            (Kind::Scalar | Kind::Number, _) => value.is_number(),
            (Kind::Integer, _) => value.is_number() && self.type_of(value)?.is_index(),
            (Kind::Flag, _) => value.is_number() && self.type_of(value)? == Type::Bool,
            (Kind::Numeric, _) => self.shape_of(value)?.is_some(),
            (Kind::Row, _) => self.shape_of(value)?.is_some_and(|shape| shape.len() == 1),
            (Kind::Constants | Kind::Rising | Kind::Falling | Kind::Flags, _) => {
                self.is_of_kind(value, Kind::Row)? && self.is_row_of_kind(value, kind)?
            }
            (Kind::Dtype, _) => self.dtype_named(value).is_some(),
            (Kind::Side, Some(Object::Str(text))) => matches!(&**text, "left" | "right"),
            (Kind::Stream, Some(Object::Module(name))) => {
                matches!(&**name, "sys.stdout" | "sys.stderr")
            }
            (Kind::Function, _) => self.is_callable(value)? == Some(true),
            (Kind::Warning, None) => {
                matches!(value, Value::Native(name) if name.ends_with("Warning"))
            }
            (Kind::Class, None) => matches!(value, Value::Native(_)),
            (Kind::Sequence | Kind::Iterable | Kind::Pairs, Some(Object::Array(array))) => {
                !array.shape.is_empty()
            }
            (
                Kind::Sequence | Kind::Iterable | Kind::Pairs | Kind::Tuple,
                Some(&Object::Instance(class, _, Some(_))),
            ) => self.is_named_tuple(class)?,
            (Kind::Ndarray, Some(Object::Array(_)))
            | (Kind::Text | Kind::Name, Some(Object::Str(_)))
            | (
                Kind::List | Kind::Sequence | Kind::Pieces,
                Some(Object::Items(Collection::List, _)),
            )
            | (
                Kind::Tuple | Kind::Sequence | Kind::Pieces | Kind::Class,
                Some(Object::Items(Collection::Tuple, _)),
            )
            | (Kind::Set, Some(Object::Items(Collection::Set, _)))
            | (Kind::Dict, Some(Object::Items(Collection::Dict, _)))
            | (Kind::Formatted, Some(Object::Opaque))
            | (Kind::View, Some(Object::View(..)))
            | (Kind::Sequence, Some(Object::Range(_)))
            | (
                Kind::Iterable | Kind::Pairs,
                Some(Object::Items(..) | Object::View(..) | Object::Range(_) | Object::Iterator(_)),
            )
            | (Kind::Iterator, Some(Object::Iterator(_)))
            | (Kind::Class, Some(Object::Class(_)))
            | (Kind::Instance, Some(Object::Instance(..)))
            | (Kind::Module, Some(Object::Module(_))) => true,
            _ => false,
        })
    }

    fn is_row_of_kind(&mut self, row: Value, kind: Kind) -> Flow<bool> {
        let array = self.array_of(row)?;
        let order = match kind {
            Kind::Flags => return Ok(array.dtype == Type::NpBool),
            Kind::Constants => {
                return Ok(array
                    .items
                    .iter()
                    .all(|item| matches!(item, Value::Number(_))));
            }
            Kind::Rising => Op::Le,
            _ => Op::Ge,
        };
        if let [only] = array.items[..] {
            return Ok(!self.is_nan(only)?);
        }
        for pair in array.items.windows(2) {
            if !self.test(order, pair[0], pair[1])? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
