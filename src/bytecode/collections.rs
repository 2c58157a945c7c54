//! Items of lists, tuples, sets, dicts and ranges, and iteration over them.

use super::instruction::Collection::{Dict, List, Set, Tuple};
use super::machine::Machine;
use super::run::Exit;
use super::stop::{Flow, Stop, refuse};
use super::value::{Arguments, Iter, Object, Value};
use crate::schedule::{Op, python_index};

impl Machine<'_, '_> {
    pub fn len(&mut self, value: Value) -> Flow<usize> {
        Ok(match self.object(value).as_deref() {
            Some(Object::Items(Dict, items)) => items.len() / 2,
            Some(Object::Items(_, items) | Object::Array(items) | Object::Instance(_, _, Some(items))) => items.len(),
            Some(Object::Str(text)) => self.charge(text.len() / 16).map(|()| text.chars().count())?,
            Some(&Object::Range([start, stop, step])) => usize::try_from((stop - start + step - step.signum()) / step).unwrap_or(0),
            _ => return self.cannot("takes the length of", value),
        })
    }

    /// The item at `position` of a sequence, or the key there of a dict.
    fn nth(&mut self, sequence: Value, position: usize) -> Flow<Option<Value>> {
        Ok(match self.object(sequence).as_deref() {
            Some(Object::Items(Dict, items)) => items.get(2 * position).copied(),
            Some(Object::Items(List | Tuple, items) | Object::Array(items) | Object::Instance(_, _, Some(items))) => {
                items.get(position).copied()
            }
            Some(Object::Items(Set, items)) if items.len() < 2 => items.get(position).copied(),
            Some(&Object::Range([start, _, step])) => (position < self.len(sequence)?).then(|| Value::int(start + step * position as i128)),
            _ => return self.cannot("goes through", sequence),
        })
    }

    pub fn item(&mut self, owner: Value, key: Value) -> Flow<Value> {
        let object = self.object(owner);
        match (object.as_deref(), self.object(key).as_deref()) {
            (Some(Object::Items(Dict, items)), _) => self.position(items, 2, key)?.map(|at| items[at + 1]).ok_or(Stop::Raises),
            (Some(Object::Instance(..)), _) if let Some(method) = self.special_method(owner, "__getitem__")? => {
                self.call(method, [key].into())
            }
            (Some(Object::Instance(_, _, None) | Object::Items(Set, _)), _) => self.cannot("indexes", owner),
            (_, Some(Object::Slice(bounds))) => self.slice(owner, *bounds),
            (Some(Object::Array(items)), Some(Object::Array(mask))) if items.len() == mask.len() => {
                let mut kept = Vec::new();
                for (&item, &test) in items.iter().zip(mask) {
                    if !self.sample(test)?.is_bool() {
                        return self.cannot("indexes with", key);
                    }
                    kept.extend(self.truth(test)?.then_some(item));
                }
                self.make(Object::Array(kept))
            }
            // A table of numbers stays a lookup, where anything else takes a path for each index.
            (Some(Object::Items(_, items) | Object::Array(items)), _)
                if matches!(key, Value::Symbol(_)) && !items.is_empty() && items.iter().all(|item| item.is_number()) =>
            {
                self.compute(Op::Pick, &[&[key], &items[..]].concat())
            }
            _ => {
                let position = self.index(owner, key)?;
                self.nth(owner, position)?.ok_or(Stop::Raises)
            }
        }
    }

    /// The position that `key` means in a sequence. Raises outside it.
    pub fn index(&mut self, sequence: Value, key: Value) -> Flow<usize> {
        let len = self.len(sequence)?;
        if !key.is_number() {
            return self.cannot("indexes with", key);
        }
        if self.test(Op::Ge, key, Value::int(len))? || self.test(Op::Lt, key, Value::int(-(len as i128)))? {
            return Err(Stop::Raises);
        }
        python_index(self.integer(key)?, len).ok_or(Stop::Raises)
    }

    fn slice(&mut self, owner: Value, [start, stop, step]: [Value; 3]) -> Flow<Value> {
        let items = self.collect(owner)?;
        let len = items.len() as i128;
        let step = if step == Value::None { 1 } else { self.integer(step)? };
        let (first, last) = if step > 0 { (0, len) } else { (-1, len - 1) };
        let mut bound = |value: Value, default: i128| {
            if value == Value::None {
                return Ok::<_, Stop>(default);
            }
            let low = self.compute(Op::Max, &[value, Value::int(-len - 1)])?;
            let index = self.compute(Op::Min, &[low, Value::int(len)]).and_then(|clamped| self.integer(clamped))?;
            Ok(if index < 0 { index + len } else { index }.clamp(first, last))
        };
        let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
        let picked: Vec<_> = match step {
            0 => return Err(Stop::Raises),
            1.. => (bound(start, first)?..bound(stop, last)?).step_by(stride).map(|at| items[at as usize]).collect(),
            _ => {
                let (from, to) = (bound(start, last)?, bound(stop, first)?);
                (to + 1..=from).rev().step_by(stride).map(|at| items[at as usize]).collect()
            }
        };
        match self.object(owner).as_deref() {
            Some(Object::Array(_)) => self.make(Object::Array(picked)),
            Some(Object::Items(List, _)) => self.list(picked),
            _ => self.tuple(picked),
        }
    }

    pub fn set_item(&mut self, owner: Value, key: Value, value: Value) -> Flow<()> {
        self.object_mut(owner, "an item of a collection")?;
        let position = match self.object(owner).as_deref() {
            Some(Object::Items(Dict, _)) => None,
            Some(Object::Items(List, _)) => Some(self.index(owner, key)?),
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
            if self.equals(items[at], key)? {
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
        let kind = if let Some(Object::Items(kind, _)) = self.object(collection).as_deref() { *kind } else { List };
        let items = match kind {
            Dict => self.entries(source)?.into_iter().flat_map(|(key, value)| [key, value]).collect(),
            Set => self.members(source)?,
            List | Tuple => self.collect(source)?,
        };
        self.add_all(collection, &items)
    }

    /// The keys and values of a dict, or of an iterable of pairs.
    pub fn entries(&mut self, source: Value) -> Flow<Vec<(Value, Value)>> {
        if let Some(Object::Items(Dict, items)) = self.object(source).as_deref() {
            self.charge(items.len())?;
            return Ok(items.as_chunks().0.iter().map(|&[key, value]| (key, value)).collect());
        }
        let pairs = self.collect(source)?;
        pairs
            .into_iter()
            .map(|pair| if let [key, value] = self.collect(pair)?[..] { Ok((key, value)) } else { Err(Stop::Raises) })
            .collect()
    }

    pub fn contains(&mut self, container: Value, item: Value) -> Flow<bool> {
        match (self.object(container).as_deref(), self.text(item)) {
            (Some(Object::Str(text)), Some(part)) => self.charge(text.len() / 4).map(|()| text.contains(&*part)),
            (Some(Object::Items(kind, items)), _) => Ok(self.position(items, if *kind == Dict { 2 } else { 1 }, item)?.is_some()),
            (Some(&Object::Range([start, stop, step @ (1..)])), _) if item.is_number() => {
                let offset = self.compute(Op::Sub, &[item, Value::int(start)])?;
                let rest = self.compute(Op::Mod, &[offset, Value::int(step)])?;
                Ok(self.test(Op::Ge, item, Value::int(start))? && self.test(Op::Lt, item, Value::int(stop))? && !self.truth(rest)?)
            }
            (Some(Object::Array(items)), _) => Ok(self.position(items, 1, item)?.is_some()),
            _ => self.cannot("searches", container),
        }
    }

    pub fn iterate(&mut self, iterable: Value) -> Flow<Value> {
        if let Some(Object::Iterator(_)) = self.object(iterable).as_deref() {
            Ok(iterable)
        } else {
            self.make(Object::Iterator(Iter::Over(iterable, 0)))
        }
    }

    pub fn collect(&mut self, iterable: Value) -> Flow<Vec<Value>> {
        if let Some(Object::Items(List | Tuple, items) | Object::Array(items)) = self.object(iterable).as_deref() {
            return self.charge(items.len() / 4).map(|()| items.clone());
        }
        let (iterator, mut items) = (self.iterate(iterable)?, Vec::new());
        while let Some(item) = self.next(iterator)? {
            self.reserve(1)?;
            items.push(item);
        }
        Ok(items)
    }

    /// Like [`Self::collect`], for callers to whom the order means nothing, so that a set will do.
    pub fn members(&mut self, iterable: Value) -> Flow<Vec<Value>> {
        match self.object(iterable).as_deref() {
            Some(Object::Items(Set, items)) => self.charge(items.len()).map(|()| items.clone()),
            _ => self.collect(iterable),
        }
    }

    pub fn next(&mut self, iterator: Value) -> Flow<Option<Value>> {
        let Object::Iterator(state) = self.object_mut(iterator, "an iterator")? else {
            return refuse("steps something that is not an iterator");
        };
        let mut state = std::mem::replace(state, Iter::Generator(None));
        let item = self.nested(|machine| machine.advance(&mut state))?;
        *self.object_mut(iterator, "an iterator")? = Object::Iterator(state);
        Ok(item)
    }

    fn advance(&mut self, state: &mut Iter) -> Flow<Option<Value>> {
        match state {
            Iter::Over(sequence, position) => {
                *position += 1;
                self.nth(*sequence, *position - 1)
            }
            Iter::Count(next, step) => {
                let after = self.compute(Op::Add, &[*next, *step])?;
                Ok(Some(std::mem::replace(next, after)))
            }
            Iter::Zip(iterators) => self.next_of_each(iterators)?.map(|items| self.tuple(items)).transpose(),
            Iter::Map(function, iterators) => self
                .next_of_each(iterators)?
                .map(|positional| self.call(*function, Arguments { positional, keywords: Vec::new() }))
                .transpose(),
            Iter::Filter(test, iterator) => {
                while let Some(item) = self.next(*iterator)? {
                    let verdict = if *test == Value::None { item } else { self.call(*test, [item].into())? };
                    if self.truth(verdict)? {
                        return Ok(Some(item));
                    }
                }
                Ok(None)
            }
            Iter::While(test, iterator) => match iterator.map(|iterator| self.next(iterator)).transpose()?.flatten() {
                Some(item) if self.call(*test, [item].into()).and_then(|verdict| self.truth(verdict))? => Ok(Some(item)),
                _ => Ok(iterator.take().and(None)),
            },
            Iter::Generator(slot) => match slot.as_mut().map(|frame| self.run(frame)).transpose()? {
                Some(Exit::Yielded(item)) => Ok(Some(item)),
                _ => Ok(slot.take().and(None)),
            },
        }
    }

    fn next_of_each(&mut self, iterators: &[Value]) -> Flow<Option<Vec<Value>>> {
        let items: Option<Vec<_>> =
            iterators.iter().map(|&iterator| self.next(iterator).transpose()).collect::<Option<Flow<_>>>().transpose()?;
        Ok(items.filter(|items| !items.is_empty()))
    }
}
