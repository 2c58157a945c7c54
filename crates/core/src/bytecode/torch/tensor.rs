//! A tensor whose batch size is not known, and how it lies in the steps of a trace.
//!
//! No operation may reach from one row of the batch to another. So a tensor is described by its shape
//! for a batch of one, and by where the batch lies in that. A step always has the batch as its first
//! axis. If torch has it elsewhere, or merged with another axis, the tensor is *lifted*: its step has an
//! axis for the batch in front of the whole shape.

use ckpt_nn::Shape;

use super::recorder::Origin;
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::{Flow, Stop, refuse};
use crate::error::{Error, ErrorKind};
use crate::recovered::{Number, Op};

/// The dtypes that are told apart, in the order of promotion. A step holds them all as float32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::bytecode) enum Element {
    Bool,
    /// An integer narrow enough to overflow.
    Byte,
    Long,
    Float,
    Double,
}

/// The axis `axis` is `outer` blocks, each of which holds the batch.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Batch {
    pub axis: usize,
    pub outer: usize,
}

#[derive(Clone)]
pub(super) struct Tensor {
    pub step: usize,
    /// For a batch of one.
    pub sizes: Vec<usize>,
    pub batch: Option<Batch>,
    pub element: Element,
}

/// A size as the user's code gives it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Size {
    Fixed(usize),
    /// This many times the batch size.
    Batches(usize),
    /// `-1`
    Free,
}

impl Element {
    pub fn is_float(self) -> bool {
        self >= Self::Float
    }
}

impl Batch {
    pub fn at(axis: usize) -> Self {
        Self { axis, outer: 1 }
    }

    pub fn moved_to(self, axis: usize) -> Self {
        Self { axis, ..self }
    }
}

pub(super) fn is_lifted(sizes: &[usize], batch: Option<Batch>) -> bool {
    batch.is_some_and(|batch| batch.axis > 0 || sizes[0] > 1)
}

/// The shape of the step.
pub(super) fn layout(sizes: &[usize], batch: Option<Batch>, is_lifted: bool) -> Vec<Option<usize>> {
    let skipped = usize::from(batch.is_some() && !is_lifted);
    let sizes = sizes.iter().skip(skipped).copied().map(Some);
    batch.map(|_| None).into_iter().chain(sizes).collect()
}

impl Tensor {
    pub fn rank(&self) -> usize {
        self.sizes.len()
    }

    pub fn count(&self) -> usize {
        self.sizes.iter().product()
    }

    /// How many axes its step has in front of its own.
    pub fn offset(&self) -> usize {
        is_lifted(&self.sizes, self.batch).into()
    }

    pub fn has_batch_at(&self, axis: usize) -> bool {
        self.batch.is_some_and(|batch| batch.axis == axis)
    }

    pub fn size(&self, axis: usize) -> Size {
        if self.has_batch_at(axis) {
            Size::Batches(self.sizes[axis])
        } else {
            Size::Fixed(self.sizes[axis])
        }
    }

    pub fn shape(&self) -> Vec<Size> {
        (0..self.rank()).map(|axis| self.size(axis)).collect()
    }

    pub fn typed(self, element: Element) -> Self {
        Self { element, ..self }
    }
}

pub(super) const ACROSS_ROWS: &str =
    "works across the rows of the batch, so an action would depend on other observations";

impl Machine<'_, '_> {
    /// A refusal of the operation that is running. `why` goes on from "which".
    pub(super) fn misuse<T>(&self, why: &str) -> Flow<T> {
        refuse(format!("uses `{}`, which {why}", self.torch.operation))
    }

    pub(super) fn recorded<T>(&self, result: Result<T, Error>) -> Flow<T> {
        result.map_err(|error| match error.kind() {
            ErrorKind::Limit => error.into(),
            _ => Stop::Refused(format!("uses `{}`, where {error}", self.torch.operation)),
        })
    }

    pub(super) fn record(&mut self, op: Op, inputs: &[Option<usize>]) -> Flow<usize> {
        self.charge(4 + inputs.len())?;
        let step = self.torch.recorder.record(op, inputs);
        self.recorded(step)
    }

    pub(super) fn origin(&self, x: &Tensor) -> &Origin {
        self.torch.recorder.origin(x.step)
    }

    /// The tensor that `step` is, whether or not it needs to be lifted.
    pub(super) fn tensor_at(
        &mut self,
        step: usize,
        batch: Option<Batch>,
        is_lifted: bool,
        element: Element,
    ) -> Flow<Tensor> {
        let sizes = self.torch.recorder.shape(step)[usize::from(is_lifted)..].to_vec();
        self.reshaped(
            &Tensor {
                step,
                sizes: Vec::new(),
                batch,
                element,
            },
            sizes,
            batch,
        )
    }

    /// An operation that leaves the batch where it is. `others` are further inputs.
    pub(super) fn step_on(
        &mut self,
        op: Op,
        x: &Tensor,
        others: &[Option<&Tensor>],
    ) -> Flow<Tensor> {
        let inputs: Vec<_> = [Some(x)]
            .iter()
            .chain(others)
            .map(|input| input.map(|x| x.step))
            .collect();
        let step = self.record(op, &inputs)?;
        self.tensor_at(step, x.batch, x.offset() == 1, x.element)
    }

    /// The numbers of `step` under another shape.
    pub(super) fn step_as(&mut self, step: usize, layout: Vec<Option<usize>>) -> Flow<usize> {
        let source = self.torch.recorder.before_reshape(step);
        for candidate in [step, source] {
            let shape = self.torch.recorder.shape(candidate);
            if shape
                .iter()
                .copied()
                .eq(layout.iter().map(|size| size.unwrap_or(1)))
            {
                return Ok(candidate);
            }
        }
        self.record(Op::Reshape(layout), &[Some(source)])
    }

    /// The caller has proved that the rows stay apart.
    pub(super) fn reshaped(
        &mut self,
        x: &Tensor,
        sizes: Vec<usize>,
        batch: Option<Batch>,
    ) -> Flow<Tensor> {
        let step = self.step_as(x.step, layout(&sizes, batch, is_lifted(&sizes, batch)))?;
        Ok(Tensor {
            step,
            sizes,
            batch,
            element: x.element,
        })
    }

    pub(super) fn constant(
        &mut self,
        sizes: &[usize],
        values: Vec<f32>,
        element: Element,
    ) -> Flow<Tensor> {
        self.charge(values.len() / 16)?;
        let values = values.into_iter().map(Number).collect();
        let step = self.record(
            Op::Constant {
                shape: sizes.to_vec(),
                values,
            },
            &[],
        )?;
        self.tensor_at(step, None, false, element)
    }

    pub(super) fn scalar(&mut self, value: f64) -> Flow<Tensor> {
        self.constant(&[], vec![value as f32], Element::Float)
    }

    /// A constant whose number at each flat position `number` gives.
    pub(super) fn tabulated(
        &mut self,
        sizes: &[usize],
        element: Element,
        number: impl Fn(usize) -> f64,
    ) -> Flow<Tensor> {
        let count = sizes.iter().copied().fold(1, usize::saturating_mul);
        self.reserve(count / 4)?;
        self.constant(
            sizes,
            (0..count).map(|at| number(at) as f32).collect(),
            element,
        )
    }

    /// A tensor of which only the shape is known. That is enough for a trial pass, or for a value that
    /// the saved one replaces. `why` goes on from "which", and is reported if an action needs the value.
    pub(super) fn unknown(&mut self, like: &Tensor, why: &str) -> Flow<Tensor> {
        let why = format!(
            "{} uses `{}`, which {why}",
            self.place(),
            self.torch.operation
        );
        let sizes = layout(&like.sizes, like.batch, like.offset() == 1);
        let sizes: Vec<_> = sizes.into_iter().map(|size| size.unwrap_or(1)).collect();
        self.charge(8)?;
        let shape = Shape::new(&sizes, like.batch.is_some()).map_err(Error::from);
        let step = shape.and_then(|shape| self.torch.recorder.unknown(shape, why.into()));
        Ok(Tensor {
            step: self.recorded(step)?,
            ..like.clone()
        })
    }

    /// The numbers of a tensor that is the same in every call.
    pub(super) fn values(&mut self, x: &Tensor) -> Flow<Vec<f32>> {
        let values = match self.origin(x) {
            Origin::Constant => self.torch.recorder.values(x.step),
            _ => Ok(None),
        };
        self.recorded(values)?.map_or_else(|| refuse(ON_VALUES), Ok)
    }

    /// The axis of the step for the tensor's `axis`, which may not hold the batch.
    pub(super) fn free_axis(&self, x: &Tensor, axis: usize) -> Flow<usize> {
        if x.has_batch_at(axis) {
            self.misuse(ACROSS_ROWS)
        } else {
            Ok(axis + x.offset())
        }
    }

    /// For a layer that works on the last `count` axes.
    pub(super) fn require_free_axes(&self, x: &Tensor, count: usize) -> Flow<()> {
        let Some(first) = x.rank().checked_sub(count) else {
            return self.misuse("gets too few axes");
        };
        (first..x.rank()).try_for_each(|axis| self.free_axis(x, axis).map(drop))
    }

    /// Runs `op` on operands that broadcast, apart from their last `own` axes.
    pub(super) fn broadcast_step(
        &mut self,
        op: Op,
        operands: &[&Tensor],
        own: usize,
        element: Element,
    ) -> Flow<Tensor> {
        let rank = operands.iter().map(|x| x.rank()).max().unwrap_or(0);
        let padded = |x: &Tensor| [vec![1; rank - x.rank()], x.sizes.clone()].concat();
        let mut batches = operands.iter().filter_map(|x| {
            let batch = x.batch?;
            Some((
                batch.moved_to(batch.axis + rank - x.rank()),
                x.sizes[batch.axis],
            ))
        });
        let first = batches.next();
        let batch = first.map(|(batch, _)| batch);
        let is_broadcast = |axis| axis + own < rank;
        let fits_fixed = |x: &&Tensor| {
            x.batch.is_some()
                || batch.is_none_or(|batch| !is_broadcast(batch.axis) || padded(x)[batch.axis] == 1)
        };
        if batches.any(|other| Some(other) != first) || !operands.iter().all(fits_fixed) {
            return self.misuse(ACROSS_ROWS);
        }
        let is_lifted = first.is_some_and(|(batch, size)| batch.axis > 0 || size > 1);
        let mut steps = Vec::new();
        for x in operands {
            steps.push(Some(match x.batch {
                Some(_) => self.step_as(x.step, layout(&padded(x), batch, is_lifted))?,
                None => x.step,
            }));
        }
        let step = self.record(op, &steps)?;
        self.tensor_at(step, batch, is_lifted, element)
    }
}

pub(super) const ON_VALUES: &str =
    "lets Python depend on the values of a tensor, which cannot be followed";
