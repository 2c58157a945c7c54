//! The operations that only move numbers: reshaping, permuting, repeating, joining and padding.

use super::table::Call;
use super::tensor::{ACROSS_ROWS, Batch, Element, Size, Tensor, is_lifted, layout};
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::Flow;
use crate::bytecode::value::Value;
use crate::recovered::{Binary, Op};

impl Size {
    /// For a batch of one. A free size counts as 1.
    fn count(self) -> usize {
        match self {
            Self::Fixed(count) | Self::Batches(count) => count,
            Self::Free => 1,
        }
    }

    /// That of several axes that are merged.
    pub(super) fn product(sizes: &[Self]) -> Self {
        let count = sizes
            .iter()
            .map(|size| size.count())
            .fold(1, usize::saturating_mul);
        if sizes.iter().any(|size| matches!(size, Self::Batches(_))) {
            Self::Batches(count)
        } else {
            Self::Fixed(count)
        }
    }
}

impl Machine<'_, '_> {
    pub(super) fn reshape(&mut self, x: &Tensor, wanted: &[Size]) -> Flow<Tensor> {
        let known = Size::product(wanted).count();
        let free: Vec<_> = (0..wanted.len())
            .filter(|&axis| wanted[axis] == Size::Free)
            .collect();
        let mut sizes: Vec<_> = wanted.iter().map(|size| size.count()).collect();
        match free[..] {
            [] if known == x.count() => {}
            [axis] if x.count().checked_rem(known) == Some(0) => sizes[axis] = x.count() / known,
            _ => return self.misuse(&format!("cannot give {:?} the shape {sizes:?}", x.sizes)),
        }
        let named: Vec<_> = (0..wanted.len())
            .filter(|&axis| matches!(wanted[axis], Size::Batches(_)))
            .collect();
        let batch = match (x.batch, &named[..], &free[..]) {
            (None, [], _) => None,
            (Some(old), &[axis], _) | (Some(old), [], &[axis]) => {
                // As many blocks must lie outside the batch as before.
                let blocks = x.sizes[..old.axis].iter().product::<usize>() * old.outer;
                let before: usize = sizes[..axis].iter().product();
                if !blocks.is_multiple_of(before) || !sizes[axis].is_multiple_of(blocks / before) {
                    return self.misuse(ACROSS_ROWS);
                }
                Some(Batch {
                    axis,
                    outer: blocks / before,
                })
            }
            _ => return self.misuse("works only for one batch size"),
        };
        self.reshaped(x, sizes, batch)
    }

    /// Puts other sizes in place of some axes.
    pub(super) fn respan(
        &mut self,
        x: &Tensor,
        axes: std::ops::Range<usize>,
        sizes: &[Size],
    ) -> Flow<Tensor> {
        let mut shape = x.shape();
        shape.splice(axes, sizes.iter().copied());
        self.reshape(x, &shape)
    }

    pub(super) fn merge_axes(&mut self, x: &Tensor, first: usize, last: usize) -> Flow<Tensor> {
        let Some(merged) = x.shape().get(first..=last).map(Size::product) else {
            return self.misuse("gets too few axes");
        };
        self.respan(x, first..last + 1, &[merged])
    }

    pub(super) fn unsqueeze(&mut self, x: &Tensor, axis: usize) -> Flow<Tensor> {
        self.respan(x, axis..axis, &[Size::Fixed(1)])
    }

    /// Takes out those of `axes` that have the size 1.
    pub(super) fn squeeze(&mut self, x: &Tensor, axes: &[usize]) -> Flow<Tensor> {
        if axes.iter().any(|&axis| x.size(axis) == Size::Batches(1)) {
            return self.misuse("drops the batch's axis when there is one observation");
        }
        let kept = (0..x.rank()).filter(|axis| !axes.contains(axis) || x.sizes[*axis] > 1);
        self.reshape(x, &kept.map(|axis| x.size(axis)).collect::<Vec<_>>())
    }

    pub(super) fn permute(&mut self, x: &Tensor, axes: &[usize]) -> Flow<Tensor> {
        if axes.len() != x.rank() || !(0..x.rank()).all(|axis| axes.contains(&axis)) {
            return self.misuse("needs each axis once");
        }
        let batch = x
            .batch
            .and_then(|old| Some(old.moved_to(axes.iter().position(|&axis| axis == old.axis)?)));
        if axes.iter().filter(|&&axis| x.sizes[axis] > 1).is_sorted() {
            return self.reshaped(x, axes.iter().map(|&axis| x.sizes[axis]).collect(), batch);
        }
        if x.offset() == 0 && batch == x.batch {
            return self.step_on(Op::Permute(axes.to_vec()), x, &[]);
        }
        let lifted = self.step_as(x.step, layout(&x.sizes, x.batch, true))?;
        let axes = [0].into_iter().chain(axes.iter().map(|axis| axis + 1));
        let step = self.record(Op::Permute(axes.collect()), &[Some(lifted)])?;
        self.tensor_at(step, batch, true, x.element)
    }

    pub(super) fn transpose(&mut self, x: &Tensor, a: usize, b: usize) -> Flow<Tensor> {
        if a.max(b) >= x.rank() {
            return self.misuse("gets too few axes");
        }
        let mut axes: Vec<_> = (0..x.rank()).collect();
        axes.swap(a, b);
        self.permute(x, &axes)
    }

    pub(super) fn move_axis(&mut self, x: &Tensor, from: usize, to: usize) -> Flow<Tensor> {
        let mut axes: Vec<_> = (0..x.rank()).filter(|&axis| axis != from).collect();
        axes.insert(to, from);
        self.permute(x, &axes)
    }

    pub(super) fn expand(&mut self, x: &Tensor, wanted: &[Size]) -> Flow<Tensor> {
        let Some(added) = wanted.len().checked_sub(x.rank()) else {
            return self.misuse("gets too many axes");
        };
        let x = self.respan(x, 0..0, &vec![Size::Fixed(1); added])?;
        let mut sizes = x.sizes.clone();
        let mut batch = x.batch;
        for (axis, &size) in wanted.iter().enumerate() {
            match (x.size(axis), size) {
                (own, size) if own == size || size == Size::Free => continue,
                (Size::Fixed(1), Size::Fixed(_)) => {}
                (Size::Fixed(1), Size::Batches(_)) if batch.is_none() => {
                    batch = Some(Batch::at(axis))
                }
                (Size::Fixed(_), Size::Fixed(_)) => {
                    return self.misuse("gets shapes that do not broadcast");
                }
                _ => return self.misuse(ACROSS_ROWS),
            }
            sizes[axis] = size.count();
        }
        if (&sizes, batch) == (&x.sizes, x.batch) {
            return Ok(x);
        }
        let step = self.record(
            Op::Expand(layout(&sizes, batch, is_lifted(&sizes, batch))),
            &[Some(x.step)],
        )?;
        Ok(Tensor {
            step,
            sizes,
            batch,
            element: x.element,
        })
    }

    /// Repeats the whole of an axis, or with `each` every item of it.
    fn repeat_along(&mut self, x: &Tensor, axis: usize, times: Size, each: bool) -> Flow<Tensor> {
        let new = axis + usize::from(each);
        let spread = self.unsqueeze(x, new)?;
        let mut sizes = spread.shape();
        sizes[new] = times;
        let repeated = self.expand(&spread, &sizes)?;
        self.merge_axes(&repeated, axis, axis + 1)
    }

    pub(super) fn concat(&mut self, parts: &[Tensor], axis: usize) -> Flow<Tensor> {
        let Some(first) = parts.first().filter(|first| axis < first.rank()) else {
            return self.misuse("gets no tensor with that axis");
        };
        if parts.iter().any(|part| part.rank() != first.rank()) {
            return self.misuse("gets tensors with different numbers of axes");
        }
        if parts
            .iter()
            .any(|part| (part.batch, part.offset()) != (first.batch, first.offset()))
        {
            return self.misuse(ACROSS_ROWS);
        }
        let axis = self.free_axis(first, axis)?;
        let others: Vec<_> = parts[1..].iter().map(Some).collect();
        if others.is_empty() {
            return Ok(first.clone());
        }
        let element = parts
            .iter()
            .map(|part| part.element)
            .fold(first.element, Element::max);
        Ok(self
            .step_on(Op::Concat { axis }, first, &others)?
            .typed(element))
    }

    pub(super) fn stack(&mut self, parts: &[Tensor], axis: usize) -> Flow<Tensor> {
        if parts.iter().any(|part| part.rank() < axis) {
            return self.misuse("gets tensors with different numbers of axes");
        }
        let parts = parts
            .iter()
            .map(|part| self.unsqueeze(part, axis))
            .collect::<Flow<Vec<_>>>()?;
        self.concat(&parts, axis)
    }

    pub(super) fn call_joining(&mut self, call: &Call) -> Flow<Tensor> {
        let parts = self.tensors(call["tensors"])?;
        let rank = parts.first().map_or(0, Tensor::rank);
        match call.name {
            "hstack" => self.concat(&parts, usize::from(rank > 1)),
            "stack" => self
                .axis(call["dim"], rank + 1)
                .and_then(|axis| self.stack(&parts, axis)),
            _ => self
                .axis(call["dim"], rank)
                .and_then(|axis| self.concat(&parts, axis)),
        }
    }

    /// The functions whose result may share the memory of their input.
    pub(super) fn call_view(&mut self, x: &Tensor, call: &Call) -> Flow<Option<Tensor>> {
        let rank = x.rank();
        let result = match call.name {
            "view" | "reshape" => self
                .sizes(call["shape"])
                .and_then(|sizes| self.reshape(x, &sizes)),
            "view_as" | "reshape_as" => self
                .tensor(call["other"])
                .and_then(|other| self.reshape(x, &other.shape())),
            "expand" | "broadcast_to" => self
                .sizes(call["size"])
                .and_then(|sizes| self.expand(x, &sizes)),
            "expand_as" => self
                .tensor(call["other"])
                .and_then(|other| self.expand(x, &other.shape())),
            "flatten" if rank == 0 || call.owner == "numpy.ndarray" => {
                self.reshape(x, &[Size::Free])
            }
            "flatten" => {
                let (first, last) = (
                    self.axis(call["start_dim"], rank)?,
                    self.axis(call["end_dim"], rank)?,
                );
                self.merge_axes(x, first, last.max(first))
            }
            "unflatten" => {
                let (axis, sizes) = (self.axis(call["dim"], rank)?, self.sizes(call["sizes"])?);
                self.respan(x, axis..axis + 1, &sizes)
            }
            "squeeze" => {
                let axes = call
                    .given("dim")
                    .map_or(Ok((0..rank).collect()), |dims| self.axes(dims, rank))?;
                self.squeeze(x, &axes)
            }
            "unsqueeze" | "expand_dims" => self
                .axis(call["dim"], rank + 1)
                .and_then(|axis| self.unsqueeze(x, axis)),
            "permute" => self
                .axes(call["dims"], rank)
                .and_then(|axes| self.permute(x, &axes)),
            "transpose" if call.owner.starts_with("numpy") => {
                let axes = call
                    .given("axes")
                    .map_or(Ok(Vec::new()), |axes| self.axes(axes, rank))?;
                self.permute(
                    x,
                    &if axes.is_empty() {
                        (0..rank).rev().collect()
                    } else {
                        axes
                    },
                )
            }
            "transpose" | "swapaxes" => {
                let (a, b) = (
                    self.axis(call["dim0"], rank)?,
                    self.axis(call["dim1"], rank)?,
                );
                self.transpose(x, a, b)
            }
            "t" => self.permute(x, &(0..rank).rev().collect::<Vec<_>>()),
            "movedim" | "moveaxis" => {
                let (from, to) = (
                    self.axis(call["source"], rank)?,
                    self.axis(call["destination"], rank)?,
                );
                self.move_axis(x, from, to)
            }
            "narrow" => {
                let axis = self.axis(call["dim"], rank)?;
                let (start, len) = (
                    self.axis(call["start"], x.sizes[axis])?,
                    self.natural(call["length"])?,
                );
                self.slice_along(x, axis, start..start + len)
            }
            "select" => {
                let axis = self.axis(call["dim"], rank)?;
                self.axis(call["index"], x.sizes[axis])
                    .and_then(|index| self.select_at(x, axis, index))
            }
            "contiguous" => Ok(x.clone()),
            "detach" => self.step_on(Op::Detach, x, &[]),
            _ => return Ok(None),
        };
        result.map(Some)
    }

    /// The functions that copy their input into another arrangement.
    pub(super) fn call_rearranging(&mut self, x: &Tensor, call: &Call) -> Flow<Option<Tensor>> {
        let rank = x.rank();
        let mut result = x.clone();
        match call.name {
            "clone" => {}
            "copy" if !call.is_in_place => {}
            "repeat" => {
                let counts = self.sizes(call["repeats"])?;
                result = self.respan(
                    x,
                    0..0,
                    &vec![Size::Fixed(1); counts.len().saturating_sub(rank)],
                )?;
                for (axis, times) in counts
                    .into_iter()
                    .enumerate()
                    .filter(|(_, times)| *times != Size::Fixed(1))
                {
                    result = self.repeat_along(&result, axis, times, false)?;
                }
            }
            "repeat_interleave" => match self.sizes(call["repeats"])?[..] {
                [times] => {
                    result = self
                        .axis(call["dim"], rank)
                        .and_then(|axis| self.repeat_along(x, axis, times, true))?
                }
                _ => return self.misuse("repeats each item another number of times"),
            },
            "flip" => {
                for axis in self.axes(call["dims"], rank)? {
                    result = self.flip(&result, axis)?;
                }
            }
            "roll" => {
                for (shift, axis) in self
                    .listed(call["shifts"])?
                    .into_iter()
                    .zip(self.axes(call["dims"], rank)?)
                {
                    let (size, shift) = (x.sizes[axis] as i64, self.whole(shift)?);
                    result = self.take_each(&result, axis, x.sizes[axis], |at| {
                        (at as i64 - shift).rem_euclid(size) as usize
                    })?;
                }
            }
            "index_select" => {
                let (axis, indices) = (self.axis(call["dim"], rank)?, self.tensor(call["index"])?);
                let indices = self.reshape(&indices, &[Size::Free])?;
                result = self.gather(x, axis, &indices)?;
            }
            "pad" => {
                let sides = self
                    .listed(call["pad"])?
                    .into_iter()
                    .map(|side| self.whole(side))
                    .collect::<Flow<Vec<_>>>()?;
                let value = call
                    .given("value")
                    .map_or(Ok(0.0), |value| self.real(value))?;
                let mode = self.text_argument(call["mode"])?;
                for (&sides, axis) in sides.as_chunks().0.iter().zip((0..rank).rev()) {
                    result = self.pad(&result, axis, sides, &mode, value)?;
                }
            }
            "one_hot" => {
                let classes = self.positive(call["num_classes"])?;
                let (column, all) = (
                    self.unsqueeze(x, rank)?,
                    self.tabulated(&[classes], Element::Long, |at| at as f64)?,
                );
                result = self
                    .combine(Binary::Equal, &column, &all)?
                    .typed(Element::Long);
            }
            _ => return Ok(None),
        }
        Ok(Some(result))
    }

    pub(super) fn flip(&mut self, x: &Tensor, axis: usize) -> Flow<Tensor> {
        let size = x.sizes[axis];
        self.take_each(x, axis, size, |at| size - 1 - at)
    }

    pub(super) fn pad(
        &mut self,
        x: &Tensor,
        axis: usize,
        sides: [i64; 2],
        mode: &str,
        value: f64,
    ) -> Flow<Tensor> {
        let size = x.sizes[axis] as i64;
        let [before, after] = sides;
        if sides == [0, 0] {
            return Ok(x.clone());
        }
        if mode == "constant" {
            let kept = self.slice_along(
                x,
                axis,
                (-before).max(0) as usize..(size + after.min(0)).max(0) as usize,
            )?;
            let sides = sides.map(|side| side.max(0) as usize);
            return self.step_on(
                Op::Pad {
                    axis: self.free_axis(x, axis)?,
                    sides,
                    value: value.into(),
                },
                &kept,
                &[],
            );
        }
        let source = |at: i64| match mode {
            "replicate" => at.clamp(0, size - 1),
            "circular" => at.rem_euclid(size),
            _ => size - 1 - (size - 1 - at.abs()).abs(),
        };
        let fits = match mode {
            "replicate" | "circular" => true,
            "reflect" => before.max(after) < size,
            _ => false,
        };
        if !fits || before.min(after) < 0 {
            return self.misuse(&format!("cannot pad by {sides:?} in that mode"));
        }
        self.take_each(x, axis, (before + size + after) as usize, |at| {
            source(at as i64 - before) as usize
        })
    }

    /// `chunk`, `split` and `unbind`, as a tuple of views.
    pub(super) fn call_splitting(&mut self, call: &Call) -> Flow<Value> {
        let x = self.tensor(call["input"])?;
        let axis = self.axis(call["dim"], x.rank())?;
        let size = x.sizes[axis];
        self.reserve(size)?;
        let evenly = |len: usize| {
            (0..size)
                .step_by(len)
                .map(|start| len.min(size - start))
                .collect()
        };
        let given = call
            .given("split_size")
            .unwrap_or(call["split_size_or_sections"]);
        let lens: Vec<usize> = match call.name {
            "unbind" => evenly(1),
            "chunk" => evenly(size.div_ceil(self.positive(call["chunks"])?)),
            _ if given.is_number() => evenly(self.positive(given)?),
            _ => self.naturals(given)?,
        };
        let mut parts = Vec::new();
        let mut start = 0;
        for len in lens {
            let mut part = self.slice_along(&x, axis, start..start + len)?;
            if call.name == "unbind" {
                part = self.squeeze(&part, &[axis])?;
            }
            parts.push(self.new_view(call["input"], part, None)?);
            start += len;
        }
        self.tuple(parts)
    }
}
