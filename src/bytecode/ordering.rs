//! `min`, `max`, `sorted` and `bisect`.

use super::builtins::wrong_arguments;
use super::machine::Machine;
use super::stop::{Flow, Stop};
use super::value::{Arguments, Value};
use crate::schedule::Op;

impl Machine<'_, '_> {
    fn key_of(&mut self, key: Option<Value>, item: Value) -> Flow<Value> {
        key.filter(|&key| key != Value::None).map_or(Ok(item), |key| self.call(key, [item].into()))
    }

    /// With a key, ties go by position, so a set will not do.
    fn candidates(&mut self, iterable: Value, key: Option<Value>) -> Flow<Vec<Value>> {
        if key.is_some() { self.collect(iterable) } else { self.members(iterable) }
    }

    pub fn extreme(&mut self, name: &str, mut arguments: Arguments) -> Flow<Value> {
        let (key, default) = (arguments.take("key"), arguments.take("default"));
        let items = match arguments.only_positional(name)? {
            &[iterable] => self.candidates(iterable, key)?,
            several => several.to_vec(),
        };
        let Some((&first, rest)) = items.split_first() else { return default.ok_or(Stop::Raises) };
        if key.is_none() && items.iter().all(|item| item.is_number()) {
            return self.fold(if name == "min" { Op::Min } else { Op::Max }, first, rest);
        }
        let keys = items.iter().map(|&item| self.key_of(key, item)).collect::<Flow<Vec<_>>>()?;
        Ok(items[self.best(if name == "min" { Op::Lt } else { Op::Gt }, &keys)?])
    }

    /// The position of the first of `keys` that no other beats.
    pub fn best(&mut self, beats: Op, keys: &[Value]) -> Flow<usize> {
        self.charge(keys.len())?;
        (1..keys.len()).try_fold(0, |best, at| Ok(if self.test(beats, keys[at], keys[best])? { at } else { best }))
    }

    /// A stable insertion sort, as any stable sort gives Python's result.
    pub fn sorted(&mut self, mut arguments: Arguments) -> Flow<Vec<Value>> {
        let (key, reverse) = (arguments.take("key"), arguments.take("reverse").unwrap_or(Value::None));
        let &[iterable] = arguments.only_positional("sorted")? else { return wrong_arguments("sorted") };
        let before = if self.truth(reverse)? { Op::Gt } else { Op::Lt };
        let (mut keys, mut items) = (Vec::new(), Vec::new());
        for item in self.candidates(iterable, key)? {
            let own = self.key_of(key, item)?;
            let at = self.search(0..keys.len(), |machine, at| machine.test(before, own, keys[at]))?;
            self.charge((keys.len() - at) / 8)?;
            keys.insert(at, own);
            items.insert(at, item);
        }
        Ok(items)
    }

    pub fn bisect(&mut self, name: &str, mut arguments: Arguments) -> Flow<Value> {
        let key = arguments.take("key");
        let &[items, x] = arguments.only_positional(name)? else { return wrong_arguments(name) };
        let items = self.collect(items)?;
        self.insertion_point(&items, x, name != "bisect_left", key).map(Value::int)
    }

    pub fn insertion_point(&mut self, items: &[Value], x: Value, after_equals: bool, key: Option<Value>) -> Flow<usize> {
        self.search(0..items.len(), |machine, at| {
            let item = machine.key_of(key, items[at])?;
            if after_equals { machine.test(Op::Lt, x, item) } else { machine.test(Op::Lt, item, x).map(|is_less| !is_less) }
        })
    }

    /// Probes the same positions as Python's `bisect`, so that it agrees even on a list that is not sorted.
    fn search(&mut self, mut range: std::ops::Range<usize>, mut goes_left: impl FnMut(&mut Self, usize) -> Flow<bool>) -> Flow<usize> {
        while !range.is_empty() {
            self.charge(1)?;
            let middle = range.start.midpoint(range.end);
            range = if goes_left(self, middle)? { range.start..middle } else { middle + 1..range.end };
        }
        Ok(range.start)
    }
}
