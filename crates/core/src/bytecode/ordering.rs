//! `min`, `max`, `sorted` and `bisect`.

use super::binding::wrong_arguments;
use super::machine::Machine;
use super::stop::{Flow, Stop};
use super::value::Value;
use crate::bytecode::signatures::Kind;
use crate::schedule::Op;

impl Machine<'_, '_> {
    fn key_of(&mut self, key: Value, item: Value) -> Flow<Value> {
        if is_no_key(key) {
            Ok(item)
        } else {
            self.call(key, [item].into())
        }
    }

    /// A set will do only where its order cannot show: without a key, whose ties go by position,
    /// and without NaN.
    pub fn candidates(&mut self, iterable: Value, key: Value) -> Flow<Vec<Value>> {
        if !is_no_key(key) || !self.is_of_kind(iterable, Kind::Set)? {
            return self.collect(iterable);
        }
        let members = self.members(iterable)?;
        for &member in &members {
            self.require_order(member)?;
        }
        Ok(members)
    }

    /// NaN is neither above nor below anything, so where it ends up depends on the algorithm.
    fn require_order(&mut self, value: Value) -> Flow<()> {
        let value = self.unboxed(value);
        if value.is_number() && self.is_nan(value)? {
            return Err(Stop::Unmodelled(
                "sorts NaN, which cannot be followed".to_owned(),
            ));
        }
        if self.is_of_kind(value, Kind::Sequence)? {
            for item in self.collect(value)? {
                self.nested(|machine| machine.require_order(item))?;
            }
        }
        Ok(())
    }

    pub fn extreme(&mut self, name: &str, args: &[Value]) -> Flow<Value> {
        let (items, key, default) = match *args {
            [iterable, key, default] => (self.candidates(iterable, key)?, key, default),
            [first, second, others, key] => (
                [vec![first, second], self.collect(others)?].concat(),
                key,
                Value::Null,
            ),
            _ => return wrong_arguments(name),
        };
        let Some((&first, rest)) = items.split_first() else {
            return default.if_given().ok_or(Stop::Raises);
        };
        if is_no_key(key) && items.iter().all(|item| item.is_number()) {
            return self.fold(if name == "min" { Op::Min } else { Op::Max }, first, rest);
        }
        let keys = items
            .iter()
            .map(|&item| self.key_of(key, item))
            .collect::<Flow<Vec<_>>>()?;
        Ok(items[self.best(if name == "min" { Op::Lt } else { Op::Gt }, &keys)?])
    }

    /// The position of the first of `keys` that no other beats.
    pub fn best(&mut self, beats: Op, keys: &[Value]) -> Flow<usize> {
        self.charge(keys.len())?;
        (1..keys.len()).try_fold(0, |best, at| {
            Ok(if self.test(beats, keys[at], keys[best])? {
                at
            } else {
                best
            })
        })
    }

    /// A stable insertion sort, as any stable sort gives Python's result.
    pub fn sorted(
        &mut self,
        unsorted: Vec<Value>,
        key: Value,
        is_reversed: bool,
    ) -> Flow<Vec<Value>> {
        let before = if is_reversed { Op::Gt } else { Op::Lt };
        let mut keys = Vec::new();
        let mut items = Vec::new();
        for item in unsorted {
            let own = self.key_of(key, item)?;
            self.require_order(own)?;
            let at = self.search(0..keys.len(), |machine, at| {
                machine.test(before, own, keys[at])
            })?;
            self.charge((keys.len() - at) / 8)?;
            keys.insert(at, own);
            items.insert(at, item);
        }
        Ok(items)
    }

    pub fn bisect(&mut self, name: &str, args: &[Value]) -> Flow<Value> {
        let &[items, x, ref key @ ..] = args else {
            return wrong_arguments(name);
        };
        let items = self.collect(items)?;
        let key = key.first().copied().unwrap_or(Value::None);
        self.insertion_point(&items, x, name != "bisect.bisect_left", key)
            .map(Value::int)
    }

    pub fn insertion_point(
        &mut self,
        items: &[Value],
        x: Value,
        after_equals: bool,
        key: Value,
    ) -> Flow<usize> {
        self.search(0..items.len(), |machine, at| {
            let item = machine.key_of(key, items[at])?;
            if after_equals {
                machine.test(Op::Lt, x, item)
            } else {
                machine.test(Op::Lt, item, x).map(|is_less| !is_less)
            }
        })
    }

    /// Probes the same positions as Python's `bisect`, so that it agrees even on a list that is not
    /// sorted.
    fn search(
        &mut self,
        mut range: std::ops::Range<usize>,
        mut goes_left: impl FnMut(&mut Self, usize) -> Flow<bool>,
    ) -> Flow<usize> {
        while !range.is_empty() {
            self.charge(1)?;
            let middle = range.start.midpoint(range.end);
            range = if goes_left(self, middle)? {
                range.start..middle
            } else {
                middle + 1..range.end
            };
        }
        Ok(range.start)
    }
}

fn is_no_key(key: Value) -> bool {
    matches!(key, Value::None | Value::Null)
}
