//! `x[...]`, and assignment to it.

use std::ops::Range;

use super::recorder::Origin;
use super::tensor::{Element, Size, Tensor};
use crate::bytecode::instruction::Collection;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::{Flow, Stop};
use crate::bytecode::value::{Object, Value};
use crate::recovered::{Binary, Op};
use crate::schedule::python_index;

/// What an index picks, as far as that is known beforehand.
#[derive(Clone)]
pub(super) struct Selection {
    /// For each axis that is not taken whole, the positions along it.
    positions: Vec<(usize, Vec<usize>)>,
    /// That of the result, which has lost and gained axes of size 1.
    shape: Vec<Size>,
}

/// One part of an index.
enum Part {
    NewAxis,
    Ellipsis,
    Integer(i64),
    Slice([Value; 3]),
    /// A list, an array or a tensor.
    Advanced(Tensor),
}

impl Machine<'_, '_> {
    pub(super) fn slice_along(
        &mut self,
        x: &Tensor,
        axis: usize,
        range: Range<usize>,
    ) -> Flow<Tensor> {
        let op = Op::Slice {
            axis: self.free_axis(x, axis)?,
            start: range.start,
            stop: range.end,
        };
        if range == (0..x.sizes[axis]) {
            Ok(x.clone())
        } else {
            self.step_on(op, x, &[])
        }
    }

    /// One position of an axis, which is taken out.
    pub(super) fn select_at(&mut self, x: &Tensor, axis: usize, index: usize) -> Flow<Tensor> {
        let slice = self.slice_along(x, axis, index..index + 1)?;
        self.squeeze(&slice, &[axis])
    }

    /// `len` positions along an axis.
    pub(super) fn take_each(
        &mut self,
        x: &Tensor,
        axis: usize,
        len: usize,
        position: impl Fn(usize) -> usize,
    ) -> Flow<Tensor> {
        self.charge(len / 16)?;
        if len == 0 {
            return self.misuse("gives a tensor without numbers");
        }
        let start = position(0);
        if (0..len).all(|at| position(at) == start + at) {
            return self.slice_along(x, axis, start..start + len);
        }
        let indices = self.tabulated(&[len], Element::Long, |at| position(at) as f64)?;
        self.gather(x, axis, &indices)
    }

    /// The axes of `indices` take the place of `axis`.
    pub(super) fn gather(&mut self, x: &Tensor, axis: usize, indices: &Tensor) -> Flow<Tensor> {
        let op = Op::Gather {
            axis: self.free_axis(x, axis)?,
        };
        let step = self.record(op, &[Some(x.step), Some(indices.step)])?;
        let (batch, offset) = match x.batch {
            Some(batch) if batch.axis > axis => (
                Some(batch.moved_to(batch.axis + indices.rank() - 1)),
                x.offset(),
            ),
            Some(batch) => (Some(batch), x.offset()),
            None => (indices.batch, indices.offset()),
        };
        self.tensor_at(step, batch, offset == 1, x.element)
    }

    fn index_parts(&mut self, key: Value) -> Flow<Vec<Part>> {
        let items = match self.object(key).as_deref() {
            Some(Object::Items(Collection::Tuple, items)) => items.clone(),
            _ => vec![key],
        };
        let part = |item: Value| {
            Ok(match self.object(item).as_deref() {
                None if item == Value::None => Part::NewAxis,
                None if item.as_constant().is_some_and(|number| !number.is_bool()) => {
                    Part::Integer(self.whole(item)?)
                }
                Some(Object::Foreign(name)) if name.ends_with("Ellipsis") => Part::Ellipsis,
                Some(Object::Slice(bounds)) => Part::Slice(*bounds),
                Some(Object::Items(..) | Object::Range(_) | Object::Array(_)) => {
                    let indices = self.tensor_of_data(item)?;
                    // torch reads a short list of lists as a tuple.
                    if indices.rank() > 1 {
                        return self.cannot("indexes a tensor with", item);
                    }
                    Part::Advanced(indices)
                }
                _ if self.is_tensor(item) => Part::Advanced(self.tensor(item)?),
                _ => return self.cannot("indexes a tensor with", item),
            })
        };
        items.into_iter().map(part).collect()
    }

    /// The positions that a slice takes, unless that is all of them in order.
    fn slice_positions(
        &mut self,
        x: &Tensor,
        axis: usize,
        bounds: [Value; 3],
    ) -> Flow<Option<Vec<usize>>> {
        if bounds == [Value::None; 3] {
            return Ok(None);
        }
        self.free_axis(x, axis)?;
        let size = x.sizes[axis] as i64;
        let mut bound = |value, default| -> Flow<usize> {
            let index = if value == Value::None {
                default
            } else {
                self.whole(value)?
            };
            Ok((if index < 0 { index + size } else { index }).clamp(0, size) as usize)
        };
        let range = bound(bounds[0], 0)?..bound(bounds[1], size)?;
        let step = if bounds[2] == Value::None {
            1
        } else {
            self.positive(bounds[2])?
        };
        self.reserve(range.len() / 16)?;
        Ok(Some(range.step_by(step).collect()))
    }

    /// Also the advanced index, with its axis in the selection's result, where the selection leaves that axis whole.
    fn selection_of(
        &mut self,
        x: &Tensor,
        parts: Vec<Part>,
    ) -> Flow<(Selection, Option<(usize, Tensor)>)> {
        let consumed = parts
            .iter()
            .filter(|part| !matches!(part, Part::NewAxis | Part::Ellipsis))
            .count();
        let mut skipped = x.rank().checked_sub(consumed).ok_or(Stop::Raises)?;
        let mut selection = Selection {
            positions: Vec::new(),
            shape: Vec::new(),
        };
        let mut advanced = None;
        let mut axis = 0;
        for part in parts.into_iter().chain([Part::Ellipsis]) {
            match part {
                Part::NewAxis => {
                    selection.shape.push(Size::Fixed(1));
                    continue;
                }
                Part::Ellipsis => {
                    selection
                        .shape
                        .extend((axis..axis + skipped).map(|axis| x.size(axis)));
                    axis += std::mem::take(&mut skipped);
                    continue;
                }
                Part::Integer(index) => {
                    self.free_axis(x, axis)?;
                    let position = python_index(index.into(), x.sizes[axis]).ok_or(Stop::Raises)?;
                    selection.positions.push((axis, vec![position]));
                }
                Part::Slice(bounds) => {
                    let positions = self.slice_positions(x, axis, bounds)?;
                    selection.shape.push(
                        positions
                            .as_ref()
                            .map_or(x.size(axis), |list| Size::Fixed(list.len())),
                    );
                    selection
                        .positions
                        .extend(positions.map(|list| (axis, list)));
                }
                Part::Advanced(indices) => {
                    if advanced.replace((selection.shape.len(), indices)).is_some() {
                        return self.misuse("has several lists or tensors in one index");
                    }
                    selection.shape.push(x.size(axis));
                }
            }
            axis += 1;
        }
        Ok((selection, advanced))
    }

    /// The positions that a constant list of indices or a mask takes among `size`.
    fn constant_positions(&mut self, indices: &Tensor, size: usize) -> Flow<Vec<usize>> {
        let values = self.values(indices)?;
        match indices.element {
            Element::Bool if indices.sizes == [size] => {
                Ok((0..size).filter(|&at| values[at] != 0.0).collect())
            }
            Element::Long => values
                .iter()
                .map(|&index| python_index(index as i128, size).ok_or(Stop::Raises))
                .collect(),
            _ => self.misuse("has an index that is neither whole numbers nor a mask of one axis"),
        }
    }

    fn selected(&mut self, x: &Tensor, selection: &Selection) -> Flow<Tensor> {
        let mut result = x.clone();
        for (axis, positions) in &selection.positions {
            result = self.take_each(&result, *axis, positions.len(), |at| positions[at])?;
        }
        self.reshape(&result, &selection.shape)
    }

    pub(super) fn tensor_item(&mut self, owner: Value, key: Value) -> Flow<Value> {
        let x = self.tensor(owner)?;
        let parts = self.index_parts(key)?;
        let (selection, advanced) = self.selection_of(&x, parts)?;
        let result = self.selected(&x, &selection)?;
        let Some((axis, mut indices)) = advanced else {
            return self.new_view(owner, result, Some(selection));
        };
        if self.is_numpy_tensor(owner) {
            return self.cannot("indexes an array with", key);
        }
        let size = result.sizes[axis];
        if *self.origin(&indices) == Origin::Constant || indices.element != Element::Long {
            let positions = self.constant_positions(&indices, size)?;
            let sizes = if indices.element == Element::Bool {
                vec![positions.len()]
            } else {
                indices.sizes
            };
            indices = self.tabulated(&sizes, Element::Long, |at| positions[at] as f64)?;
        } else {
            let is_negative = self.with_number(Binary::Less, &indices, 0.0)?;
            let from_end = self.with_number(Binary::Add, &indices, size as f64)?;
            indices = self.choose(&is_negative, &from_end, &indices)?;
        }
        let result = self.gather(&result, axis, &indices)?;
        self.new_variable(result)
    }

    pub(super) fn set_tensor_item(&mut self, owner: Value, key: Value, value: Value) -> Flow<()> {
        let x = self.tensor(owner)?;
        let parts = self.index_parts(key)?;
        if let [Part::Advanced(mask)] = &parts[..]
            && (mask.element, &mask.sizes) == (Element::Bool, &x.sizes)
        {
            let filled = self.masked_fill(&x, mask, value)?;
            return self.assign(owner, filled);
        }
        let (mut selection, advanced) = self.selection_of(&x, parts)?;
        let mut new = self.operand_tensor(value)?;
        new = self.cast_tensor(&new, x.element)?;
        if let Some((axis, indices)) = advanced {
            let inner = self.selected(&x, &selection)?;
            let positions = self.constant_positions(&indices, inner.sizes[axis])?;
            if indices.rank() != 1 || self.is_numpy_tensor(owner) {
                return self.cannot("indexes a tensor with", key);
            }
            let mut shape = selection.shape.clone();
            shape[axis] = Size::Fixed(positions.len());
            new = self.with_selection(
                &inner,
                &Selection {
                    positions: vec![(axis, positions)],
                    shape,
                },
                &new,
            )?;
            selection.shape = inner.shape();
        }
        let whole = self.with_selection(&x, &selection, &new)?;
        self.assign(owner, whole)
    }

    /// `x`, with `new` in the place of what `selection` picks.
    pub(super) fn with_selection(
        &mut self,
        x: &Tensor,
        selection: &Selection,
        new: &Tensor,
    ) -> Flow<Tensor> {
        let extra = new.rank().saturating_sub(selection.shape.len());
        let new = self.squeeze(new, &Vec::from_iter(0..extra))?;
        let new = self.expand(&new, &selection.shape)?;
        let mut nested = vec![x.clone()];
        for (axis, positions) in &selection.positions {
            nested.push(self.take_each(
                &nested[nested.len() - 1].clone(),
                *axis,
                positions.len(),
                |at| positions[at],
            )?);
        }
        let innermost = nested.pop().map_or_else(Vec::new, |part| part.shape());
        let mut result = self.reshape(&new, &innermost)?;
        for ((axis, positions), old) in selection.positions.iter().zip(nested).rev() {
            result = self.replaced_along(&old, *axis, positions, result)?;
        }
        Ok(result.typed(x.element))
    }

    fn replaced_along(
        &mut self,
        old: &Tensor,
        axis: usize,
        positions: &[usize],
        new: Tensor,
    ) -> Flow<Tensor> {
        let size = old.sizes[axis];
        if positions.windows(2).all(|pair| pair[1] == pair[0] + 1) {
            let (start, stop) = (positions[0], positions[0] + positions.len());
            let before = (start > 0)
                .then(|| self.slice_along(old, axis, 0..start))
                .transpose()?;
            let after = (stop < size)
                .then(|| self.slice_along(old, axis, stop..size))
                .transpose()?;
            return self.concat(
                &Vec::from_iter([before, Some(new), after].into_iter().flatten()),
                axis,
            );
        }
        self.reserve(size / 16)?;
        let mut sources: Vec<_> = (0..size).collect();
        for (at, &position) in positions.iter().enumerate() {
            if std::mem::replace(&mut sources[position], size + at) >= size {
                return self.misuse("writes to one place twice");
            }
        }
        let both = self.concat(&[old.clone(), new], axis)?;
        self.take_each(&both, axis, size, |at| sources[at])
    }
}
