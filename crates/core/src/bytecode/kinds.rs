//! Proves that a value is of a kind that the table of signatures names.

use super::instruction::Collection;
use super::machine::Machine;
use super::stop::Flow;
use super::types::Type;
use super::value::{Object, Value};
use crate::bytecode::signatures::Kind;
use crate::schedule::Op;

impl Machine<'_, '_> {
    /// `value` as the function receives it, if it is of one of `kinds`.
    pub fn admit(&mut self, value: Value, kinds: &[Kind]) -> Flow<Option<Value>> {
        for &kind in kinds {
            let passed = match kind {
                Kind::Number | Kind::Integer => self.unboxed(value),
                Kind::Sequence | Kind::Iterable | Kind::Pairs => {
                    self.torch_collection(value)?.unwrap_or(value)
                }
                _ => value,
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
