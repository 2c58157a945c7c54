//! Iterators. Each is as lazy as Python's, since an item that is never asked for cannot raise.

use super::binding::wrong_arguments;
use super::instruction::Collection::{List, Tuple};
use super::machine::Machine;
use super::run::Exit;
use super::stop::{Flow, refuse};
use super::types::Type;
use super::value::{Arguments, Iter, Object, Value};
use crate::bytecode::signatures::Kind;
use crate::schedule::Op;

impl Machine<'_, '_> {
    pub fn make_iterator(&mut self, name: &str, args: &[Value]) -> Flow<Value> {
        let state = match (name, args) {
            ("iter", &[items]) => return self.iterate(items),
            ("reversed", &[sequence]) => Iter::Reversed(sequence, self.len(sequence)?),
            ("enumerate", &[items, start]) => {
                let start = self.converted(start, Type::Int)?;
                let counter = self.make(Object::Iterator(Iter::Count(start, Value::int(1))))?;
                Iter::Zip(vec![counter, self.iterate(items)?])
            }
            ("zip", &[iterables]) => Iter::Zip(self.iterate_all(iterables)?),
            ("map", &[function, first, others]) => Iter::Map(
                function,
                [vec![self.iterate(first)?], self.iterate_all(others)?].concat(),
            ),
            ("filter", &[test, items]) => Iter::Filter(test, self.iterate(items)?),
            // Whether a boolean is counted as an integer depends on the step.
            ("itertools.count", &[start, step]) if !self.possible_types(start)?.has(Type::Bool) => {
                Iter::Count(start, step)
            }
            ("itertools.takewhile", &[test, items]) => Iter::While(test, self.iterate(items)?),
            ("itertools.accumulate", &[items]) => Iter::Accumulate(self.iterate(items)?, None),
            ("itertools.pairwise", &[items]) => Iter::Pairwise(self.iterate(items)?, None),
            ("itertools.chain", &[iterables]) => Iter::Chain(self.iterate_all(iterables)?.into()),
            _ => return wrong_arguments(name),
        };
        self.make(Object::Iterator(state))
    }

    fn iterate_all(&mut self, iterables: Value) -> Flow<Vec<Value>> {
        self.collect(iterables)?
            .into_iter()
            .map(|iterable| self.iterate(iterable))
            .collect()
    }

    pub fn iterate(&mut self, iterable: Value) -> Flow<Value> {
        let iterable = self.torch_collection(iterable)?.unwrap_or(iterable);
        if self.is_of_kind(iterable, Kind::Iterator)? {
            return Ok(iterable);
        }
        if !self.is_of_kind(iterable, Kind::Iterable)? {
            return self.cannot("goes through", iterable);
        }
        let len = self.len(iterable)?;
        self.make(Object::Iterator(Iter::Over {
            collection: iterable,
            position: 0,
            len,
        }))
    }

    pub fn collect(&mut self, iterable: Value) -> Flow<Vec<Value>> {
        if let Some(Object::Items(List | Tuple, items)) = self.object(iterable).as_deref() {
            self.charge(items.len() / 4)?;
            return Ok(items.clone());
        }
        let iterator = self.iterate(iterable)?;
        let mut items = Vec::new();
        while let Some(item) = self.next(iterator)? {
            self.reserve(1)?;
            items.push(item);
        }
        Ok(items)
    }

    pub fn next(&mut self, iterator: Value) -> Flow<Option<Value>> {
        let Object::Iterator(state) = self.object_mut(iterator, "an iterator")? else {
            return refuse("steps something that is not an iterator");
        };
        let mut state = std::mem::replace(state, Iter::Running);
        let item = self.nested(|machine| machine.advance(&mut state))?;
        *self.object_mut(iterator, "an iterator")? =
            Object::Iterator(if item.is_some() { state } else { Iter::Ended });
        Ok(item)
    }

    fn advance(&mut self, state: &mut Iter) -> Flow<Option<Value>> {
        match state {
            Iter::Ended | Iter::Reversed(_, 0) => Ok(None),
            Iter::Running => refuse("steps an iterator from within itself"),
            Iter::Over {
                collection,
                position,
                len,
            } => {
                // Python allows that only for a list.
                if self.len(*collection)? != *len && !self.is_of_kind(*collection, Kind::List)? {
                    return refuse("changes a collection while it goes through it");
                }
                *position += 1;
                self.nth(*collection, *position - 1)
            }
            Iter::Reversed(sequence, remaining) => {
                *remaining -= 1;
                self.nth(*sequence, *remaining)
            }
            Iter::Count(next, step) => {
                let after = self.compute(Op::Add, &[*next, *step])?;
                Ok(Some(std::mem::replace(next, after)))
            }
            Iter::Zip(iterators) => {
                let Some(items) = self.next_of_each(iterators)? else {
                    return Ok(None);
                };
                self.tuple(items).map(Some)
            }
            Iter::Map(function, iterators) => {
                let Some(positional) = self.next_of_each(iterators)? else {
                    return Ok(None);
                };
                self.call(
                    *function,
                    Arguments {
                        positional,
                        keywords: Vec::new(),
                    },
                )
                .map(Some)
            }
            Iter::Filter(test, iterator) => {
                while let Some(item) = self.next(*iterator)? {
                    if self.passes(*test, item)? {
                        return Ok(Some(item));
                    }
                }
                Ok(None)
            }
            Iter::While(test, iterator) => match self.next(*iterator)? {
                Some(item) if self.passes(*test, item)? => Ok(Some(item)),
                _ => Ok(None),
            },
            Iter::Accumulate(iterator, total) => {
                let Some(item) = self.next(*iterator)? else {
                    return Ok(None);
                };
                *total = Some(total.map_or(Ok(item), |total| self.binary(Op::Add, total, item))?);
                Ok(*total)
            }
            Iter::Pairwise(iterator, previous) => {
                let first = if previous.is_some() {
                    *previous
                } else {
                    self.next(*iterator)?
                };
                *previous = self.next(*iterator)?;
                let Some((first, second)) = first.zip(*previous) else {
                    return Ok(None);
                };
                self.tuple(vec![first, second]).map(Some)
            }
            Iter::Chain(iterators) => {
                while let Some(&iterator) = iterators.front() {
                    if let Some(item) = self.next(iterator)? {
                        return Ok(Some(item));
                    }
                    iterators.pop_front();
                }
                Ok(None)
            }
            Iter::Generator(frame) => match self.run(frame)? {
                Exit::Yielded(item) => Ok(Some(item)),
                Exit::Returned(_) => Ok(None),
            },
        }
    }

    /// Without a test, the item's own truth counts.
    fn passes(&mut self, test: Value, item: Value) -> Flow<bool> {
        let verdict = if test == Value::None {
            item
        } else {
            self.call(test, [item].into())?
        };
        self.truth(verdict)
    }

    fn next_of_each(&mut self, iterators: &[Value]) -> Flow<Option<Vec<Value>>> {
        let mut items = Vec::new();
        for &iterator in iterators {
            let Some(item) = self.next(iterator)? else {
                return Ok(None);
            };
            items.push(item);
        }
        Ok(if items.is_empty() { None } else { Some(items) })
    }
}
