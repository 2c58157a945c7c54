//! Items of lists, tuples, sets, dicts and ranges.

use super::instruction::Collection::{Dict, List, Set, Tuple};
use super::machine::Machine;
use super::stop::{Flow, Stop, refuse};
use super::types::Type;
use super::value::{Array, Object, Value, ViewOf};
use crate::bytecode::signatures::Kind;
use crate::schedule::{Op, python_index};

impl Machine<'_, '_> {
    pub fn len(&mut self, value: Value) -> Flow<usize> {
        Ok(match self.object(value).as_deref() {
            Some(Object::Items(Dict, items)) => items.len() / 2,
            Some(Object::Items(_, items)) => items.len(),
            Some(Object::Instance(class, _, Some(items))) if self.is_named_tuple(*class)? => {
                items.len()
            }
            Some(Object::Array(array)) if !array.shape.is_empty() => array.shape[0],
            Some(&Object::View(dict, _)) => self.len(dict)?,
            Some(Object::Str(text)) => {
                self.charge(text.len() / 16)?;
                text.chars().count()
            }
            Some(&Object::Range([start, stop, step])) => {
                usize::try_from((stop - start + step - step.signum()) / step).unwrap_or(0)
            }
            _ => return self.cannot("takes the length of", value),
        })
    }

    /// The item at `position` of a sequence, or the key there of a dict.
    pub fn nth(&mut self, sequence: Value, position: usize) -> Flow<Option<Value>> {
        if position >= self.len(sequence)? {
            return Ok(None);
        }
        Ok(match self.object(sequence).as_deref() {
            Some(Object::Items(Dict, items)) => items.get(2 * position).copied(),
            Some(Object::Items(List | Tuple, items) | Object::Instance(_, _, Some(items))) => {
                items.get(position).copied()
            }
            Some(Object::Items(Set, items)) if items.len() < 2 => items.get(position).copied(),
            Some(Object::Array(array)) => self.element(array, position)?,
            Some(&Object::View(dict, part)) => self.nth_entry(dict, part, position)?,
            Some(&Object::Range([start, _, step])) => {
                Some(Value::int(start + step * position as i128))
            }
            _ => return self.cannot("goes through", sequence),
        })
    }

    fn nth_entry(&mut self, dict: Value, part: ViewOf, position: usize) -> Flow<Option<Value>> {
        let object = self.object(dict);
        let Some(Object::Items(Dict, items)) = object.as_deref() else {
            return self.cannot("goes through", dict);
        };
        let Some(&[key, value]) = items.as_chunks().0.get(position) else {
            return Ok(None);
        };
        Ok(Some(match part {
            ViewOf::Keys => key,
            ViewOf::Values => value,
            ViewOf::Items => self.tuple(vec![key, value])?,
        }))
    }

    pub fn item(&mut self, owner: Value, key: Value) -> Flow<Value> {
        if matches!(self.object(owner).as_deref(), Some(Object::Instance(..)))
            && let Some(method) = self.special_method(owner, "__getitem__")?
        {
            return self.call(method, [key].into());
        }
        if let Some(item) = self.torch_subscript(owner, key)? {
            return Ok(item);
        }
        match (self.object(owner).as_deref(), self.object(key).as_deref()) {
            (Some(Object::Items(Dict, items)), _) => {
                self.require_hashable(key)?;
                let position = self.position(items, 2, key)?.ok_or(Stop::Raises)?;
                Ok(items[position + 1])
            }
            _ if !self.is_of_kind(owner, Kind::Sequence)? => self.cannot("indexes", owner),
            (_, Some(Object::Slice(bounds))) => self.slice(owner, *bounds),
            (Some(Object::Array(array)), _) => self.array_item(owner, array, key),
            (Some(Object::Items(_, items)), _) => self.indexed(owner, items, key),
            _ => self.indexed(owner, &[], key),
        }
    }

    /// A table of numbers stays a lookup, where anything else takes a path for each index.
    fn indexed(&mut self, owner: Value, items: &[Value], key: Value) -> Flow<Value> {
        let key = self.unboxed(key);
        if matches!(key, Value::Symbol(_))
            && !items.is_empty()
            && items.iter().all(|item| item.is_number())
        {
            self.require_index(key)?;
            return self.compute(Op::Pick, &[&[key], items].concat());
        }
        let len = self.len(owner)?;
        let position = self.position_among(len, key)?;
        self.nth(owner, position)?.ok_or(Stop::Raises)
    }

    fn array_item(&mut self, owner: Value, array: &Array, key: Value) -> Flow<Value> {
        let index = self.unboxed(key);
        match self.object(index).as_deref() {
            Some(Object::Array(mask))
                if mask.dtype == Type::NpBool && mask.shape == array.shape[..1] =>
            {
                let positions = self.true_positions(&mask.items)?;
                self.selection(array, &positions)
            }
            Some(Object::Items(Tuple, pair))
                if array.shape.len() == 2
                    && pair.len() == 2
                    && pair.iter().all(|part| part.is_number()) =>
            {
                let row = self.item(owner, pair[0])?;
                self.item(row, pair[1])
            }
            // To numpy a boolean is a mask, which adds an axis.
            None if index.is_number() && !self.are_all(&[index], Type::is_bool)? => self.indexed(
                owner,
                if array.shape.len() == 1 {
                    &array.items
                } else {
                    &[]
                },
                index,
            ),
            _ => self.cannot("indexes an array with", key),
        }
    }

    /// The position that `index` means among `len` items. Raises outside them.
    pub fn position_among(&mut self, len: usize, index: Value) -> Flow<usize> {
        let index = self.unboxed(index);
        if !index.is_number() {
            return self.cannot("indexes with", index);
        }
        if self.test(Op::Ge, index, Value::int(len))?
            || self.test(Op::Lt, index, Value::int(-(len as i128)))?
        {
            return Err(Stop::Raises);
        }
        python_index(self.integer(index)?, len).ok_or(Stop::Raises)
    }

    fn slice(&mut self, owner: Value, [start, stop, step]: [Value; 3]) -> Flow<Value> {
        let len = self.len(owner)? as i128;
        let step = if step == Value::None {
            1
        } else {
            self.integer(step)?
        };
        if step == 0 {
            return Err(Stop::Raises);
        }
        let (first, last) = if step > 0 { (0, len) } else { (len - 1, -1) };
        let limits = (first.min(last), first.max(last));
        let start = self
            .slice_bound(start, len)?
            .map_or(first, |bound| bound.clamp(limits.0, limits.1));
        let stop = self
            .slice_bound(stop, len)?
            .map_or(last, |bound| bound.clamp(limits.0, limits.1));
        let step = step.clamp(-len - 1, len + 1);
        let count = usize::try_from((stop - start + step - step.signum()) / step).unwrap_or(0);
        self.reserve(count)?;
        let positions: Vec<usize> = (0..count)
            .map(|taken| (start + step * taken as i128) as usize)
            .collect();
        match self.object(owner).as_deref() {
            Some(Object::Array(array)) => self.selection(array, &positions),
            Some(Object::Items(List, items)) => {
                self.list(positions.iter().map(|&position| items[position]).collect())
            }
            Some(Object::Items(_, items) | Object::Instance(_, _, Some(items))) => {
                self.tuple(positions.iter().map(|&position| items[position]).collect())
            }
            Some(&Object::Range([origin, _, stride])) => {
                // Through `range`, which keeps the bounds small enough to compute with.
                let bounds = [start, stop]
                    .map(|position| origin.saturating_add(stride.saturating_mul(position)));
                self.range(&[bounds[0], bounds[1], stride.saturating_mul(step)].map(Value::int))
            }
            _ => self.cannot("slices", owner),
        }
    }

    /// Counted from the start. It is clamped first, so that one that depends on progress takes few
    /// paths.
    fn slice_bound(&mut self, bound: Value, len: i128) -> Flow<Option<i128>> {
        if bound == Value::None {
            return Ok(None);
        }
        self.require_index(bound)?;
        let raised = self.compute(Op::Max, &[bound, Value::int(-len - 1)])?;
        let clamped = self.compute(Op::Min, &[raised, Value::int(len)])?;
        let index = self.integer(clamped)?;
        Ok(Some(if index < 0 { index + len } else { index }))
    }

    /// A key of a dict or a member of a set.
    fn require_hashable(&mut self, key: Value) -> Flow<()> {
        match self.object(key).as_deref() {
            None | Some(Object::Str(_) | Object::Member(..) | Object::Function(_)) => Ok(()),
            Some(Object::Items(Tuple, items)) => items
                .iter()
                .try_for_each(|&item| self.nested(|machine| machine.require_hashable(item))),
            _ => self.cannot("takes for a key", key),
        }
    }

    pub fn set_item(&mut self, owner: Value, key: Value, value: Value) -> Flow<()> {
        if self.set_torch_item(owner, key, value)? {
            return Ok(());
        }
        self.object_mut(owner, "an item of a collection")?;
        let position = match self.object(owner).as_deref() {
            Some(Object::Items(Dict, _)) => None,
            Some(Object::Items(List, items)) => Some(self.position_among(items.len(), key)?),
            _ => return self.cannot("sets an item of", owner),
        };
        match position {
            Some(position) => self.items_mut(owner).map(|items| items[position] = value),
            None => self.add_all(owner, &[key, value]),
        }
    }

    pub fn items_mut(&mut self, collection: Value) -> Flow<&mut Vec<Value>> {
        match self.object_mut(collection, "a collection")? {
            Object::Items(_, items) => Ok(items),
            _ => refuse("adds to something that is not a collection"),
        }
    }

    /// Where `key` is among every `stride`-th of `items`.
    pub fn position(&mut self, items: &[Value], stride: usize, key: Value) -> Flow<Option<usize>> {
        for at in (0..items.len()).step_by(stride) {
            if self.is_same_item(items[at], key)? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// Appends items, or puts in keys and values in turn.
    pub fn add_all(&mut self, collection: Value, new: &[Value]) -> Flow<()> {
        self.reserve(new.len())?;
        let stride = match self.object(collection).as_deref() {
            Some(Object::Items(Dict, _)) => 2,
            Some(Object::Items(Set, _)) => 1,
            _ => 0,
        };
        if stride == 0 {
            return self.items_mut(collection).map(|items| items.extend(new));
        }
        for entry in new.chunks_exact(stride) {
            self.require_hashable(entry[0])?;
            let found = match self.object(collection).as_deref() {
                Some(Object::Items(_, items)) => self.position(items, stride, entry[0])?,
                _ => None,
            };
            let items = self.items_mut(collection)?;
            match found {
                Some(at) => items[at + 1..at + stride].copy_from_slice(&entry[1..]),
                None => items.extend(entry),
            }
        }
        Ok(())
    }

    pub fn extend(&mut self, collection: Value, source: Value) -> Flow<()> {
        let kind = if let Some(Object::Items(kind, _)) = self.object(collection).as_deref() {
            *kind
        } else {
            List
        };
        let items = match kind {
            Dict => self
                .entries(source)?
                .into_iter()
                .flat_map(|(key, value)| [key, value])
                .collect(),
            Set => self.members(source)?,
            List | Tuple => self.collect(source)?,
        };
        self.add_all(collection, &items)
    }

    /// The keys and values of a dict, or of an iterable of pairs.
    pub fn entries(&mut self, source: Value) -> Flow<Vec<(Value, Value)>> {
        let source = self.torch_collection(source)?.unwrap_or(source);
        if let Some(Object::Items(Dict, items)) = self.object(source).as_deref() {
            self.charge(items.len())?;
            return Ok(items
                .as_chunks()
                .0
                .iter()
                .map(|&[key, value]| (key, value))
                .collect());
        }
        let pairs = self.collect(source)?;
        pairs
            .into_iter()
            .map(|pair| {
                if let [key, value] = self.collect(pair)?[..] {
                    Ok((key, value))
                } else {
                    Err(Stop::Raises)
                }
            })
            .collect()
    }

    pub fn contains(&mut self, container: Value, item: Value) -> Flow<bool> {
        let container = self.torch_collection(container)?.unwrap_or(container);
        match (self.object(container).as_deref(), self.text(item)) {
            (Some(Object::Str(text)), Some(part)) => {
                self.charge(text.len() / 4)?;
                Ok(text.contains(&*part))
            }
            (Some(Object::Items(List | Tuple, items)), _) => {
                Ok(self.position(items, 1, item)?.is_some())
            }
            (Some(Object::Items(kind, items)), _) => {
                self.require_hashable(item)?;
                Ok(self
                    .position(items, if *kind == Dict { 2 } else { 1 }, item)?
                    .is_some())
            }
            (Some(&Object::View(dict, ViewOf::Keys)), _) => self.contains(dict, item),
            (Some(Object::View(_, ViewOf::Values) | Object::Instance(_, _, Some(_))), _) => {
                let items = self.collect(container)?;
                Ok(self.position(&items, 1, item)?.is_some())
            }
            (Some(&Object::Range([start, stop, step @ (1..)])), _) if item.is_number() => {
                let offset = self.compute(Op::Sub, &[item, Value::int(start)])?;
                let rest = self.compute(Op::Mod, &[offset, Value::int(step)])?;
                Ok(self.test(Op::Ge, item, Value::int(start))?
                    && self.test(Op::Lt, item, Value::int(stop))?
                    && !self.truth(rest)?)
            }
            (Some(Object::Array(_)), _) if item.is_number() => {
                let matches = self.broadcast(Op::Eq, &[container, item])?;
                let matches = self.array_of(matches)?;
                Ok(!self.true_positions(&matches.items)?.is_empty())
            }
            _ => self.cannot("searches", container),
        }
    }

    /// Like [`Self::collect`], for callers to whom the order means nothing, so that a set will do.
    pub fn members(&mut self, iterable: Value) -> Flow<Vec<Value>> {
        match self.object(iterable).as_deref() {
            Some(Object::Items(Set, items)) => {
                self.charge(items.len())?;
                Ok(items.clone())
            }
            _ => self.collect(iterable),
        }
    }
}
