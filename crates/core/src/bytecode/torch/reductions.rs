//! Reductions, softmax and matrix products.

use super::table::Call;
use super::tensor::{ACROSS_ROWS, Element, Size, Tensor};
use crate::bytecode::machine::Machine;
use crate::bytecode::stop::Flow;
use crate::bytecode::value::Value;
use crate::recovered::{Binary, Op, Unary};

/// torch gives a norm of 0 the gradient 0, where the root has none. So what is under the root is kept above this.
const SMALLEST_SQUARE: f64 = 1e-30;

impl Machine<'_, '_> {
    /// `op` over `axes`, which stay with size 1.
    pub(super) fn reduce_tensor(
        &mut self,
        op: fn(Vec<usize>) -> Op,
        x: &Tensor,
        axes: &[usize],
    ) -> Flow<Tensor> {
        let sorted = (0..x.rank()).filter(|axis| axes.contains(axis));
        let sorted = sorted
            .map(|axis| self.free_axis(x, axis))
            .collect::<Flow<Vec<_>>>()?;
        if sorted.is_empty() {
            Ok(x.clone())
        } else {
            self.step_on(op(sorted), x, &[])
        }
    }

    pub(super) fn mean_over(&mut self, x: &Tensor, axes: &[usize]) -> Flow<Tensor> {
        let sum = self.reduce_tensor(Op::Sum, x, axes)?;
        self.with_number(Binary::Div, &sum, (x.count() / sum.count()) as f64)
    }

    fn root(&mut self, squares: &Tensor) -> Flow<Tensor> {
        let positive = self.clamp(squares, SMALLEST_SQUARE, f64::INFINITY)?;
        let root = self.map(Unary::Sqrt, &positive)?;
        let is_zero = self.logical_not(squares)?;
        self.choose(&is_zero, squares, &root)
    }

    fn norm(&mut self, x: &Tensor, order: f64, axes: &[usize]) -> Flow<Tensor> {
        let terms = if order == 2.0 {
            self.combine(Binary::Mul, x, x)?
        } else {
            self.map(Unary::Abs, x)?
        };
        match order {
            1.0 => self.reduce_tensor(Op::Sum, &terms, axes),
            2.0 => self
                .reduce_tensor(Op::Sum, &terms, axes)
                .and_then(|sum| self.root(&sum)),
            f64::INFINITY => self.reduce_tensor(Op::Amax, &terms, axes),
            _ => self.misuse("has an order other than 1, 2 and infinity"),
        }
    }

    /// `greatest` of `x`, or what corresponds to it for the least.
    fn extreme_of(
        &mut self,
        x: &Tensor,
        is_least: bool,
        greatest: impl FnOnce(&mut Self, &Tensor) -> Flow<Tensor>,
    ) -> Flow<Tensor> {
        if !is_least {
            return greatest(self, x);
        }
        let negated = self.map(Unary::Neg, x)?;
        let result = greatest(self, &negated)?;
        self.map(Unary::Neg, &result)
    }

    pub(super) fn max_along(&mut self, x: &Tensor, axis: usize) -> Flow<Tensor> {
        self.step_on(
            Op::Max {
                axis: self.free_axis(x, axis)?,
            },
            x,
            &[],
        )
    }

    fn position_of_extreme(&mut self, x: &Tensor, axis: usize, is_least: bool) -> Flow<Tensor> {
        let last = x.rank() - 1;
        let mut moved = self.move_axis(x, axis, last)?;
        if is_least {
            moved = self.map(Unary::Neg, &moved)?;
        }
        let index = self.step_on(Op::Argmax, &moved, &[])?;
        Ok(self.move_axis(&index, last, axis)?.typed(Element::Long))
    }

    /// The result with its axes kept.
    fn reduced(&mut self, x: &Tensor, axes: &[usize], call: &Call) -> Flow<Tensor> {
        let is_least = call.name.ends_with("min") || call.name == "all";
        let greatest = |machine: &mut Self, x: &Tensor| machine.reduce_tensor(Op::Amax, x, axes);
        match (call.name, axes) {
            ("sum", _) => Ok(self
                .reduce_tensor(Op::Sum, x, axes)?
                .typed(x.element.max(Element::Long))),
            ("mean", _) => self.mean_over(x, axes),
            ("max" | "min", &[axis]) if call.given("dim").is_some() => {
                self.extreme_of(x, is_least, |machine, x| machine.max_along(x, axis))
            }
            ("max" | "min" | "amax" | "amin", _) => self.extreme_of(x, is_least, greatest),
            ("any" | "all", _) => self
                .cast_tensor(x, Element::Bool)
                .and_then(|x| self.extreme_of(&x, is_least, greatest)),
            ("argmax" | "argmin", &[axis]) => self.position_of_extreme(x, axis, is_least),
            ("logsumexp", _) => {
                let shift = greatest(self, x)?;
                let shift = self.step_on(Op::Detach, &shift, &[])?;
                let shift = self.clamp(&shift, f32::MIN.into(), f32::MAX.into())?;
                let shifted = self.combine(Binary::Sub, x, &shift)?;
                let powers = self.map(Unary::Exp, &shifted)?;
                let sum = self.reduce_tensor(Op::Sum, &powers, axes)?;
                let logarithm = self.map(Unary::Log, &sum)?;
                self.combine(Binary::Add, &logarithm, &shift)
            }
            ("std" | "var", _) => {
                let correction = self.real(call.given("correction").unwrap_or(call["unbiased"]))?;
                let mean = self.mean_over(x, axes)?;
                let centred = self.combine(Binary::Sub, x, &mean)?;
                let squares = self.combine(Binary::Mul, &centred, &centred)?;
                let sum = self.reduce_tensor(Op::Sum, &squares, axes)?;
                let freedom = (x.count() / sum.count()) as f64 - correction;
                let variance = self.with_number(Binary::Div, &sum, freedom.max(0.0))?;
                if call.name == "std" {
                    self.root(&variance)
                } else {
                    Ok(variance)
                }
            }
            ("norm", _) if axes.len() > 1 && call.given("ord").is_some() => {
                self.misuse("is the norm of a matrix")
            }
            ("norm", _) => {
                let order = call
                    .given("p")
                    .or(call.given("ord"))
                    .map_or(Ok(2.0), |order| self.real(order))?;
                self.norm(x, order, axes)
            }
            ("prod", _) => {
                let product = self.values(x)?.into_iter().product();
                self.constant(
                    &vec![1; x.rank()],
                    vec![product],
                    x.element.max(Element::Long),
                )
            }
            _ => self.misuse("goes over several axes"),
        }
    }

    pub(super) fn call_reduction(&mut self, call: &Call) -> Flow<Value> {
        let x = self.tensor(call["input"])?;
        let dim = call.given("dim");
        if dim.is_some_and(|dim| dim.as_constant().is_some_and(|number| number.is_bool())) {
            return self.misuse("gets a flag for its axis");
        }
        if let Some(other) = dim.filter(|&dim| self.is_tensor(dim)) {
            let other = self.tensor(other)?;
            let result = self.operation_on(call.name, &x, &other)?;
            return result
                .map_or_else(|| self.misuse("gets a tensor for its axis"), Ok)
                .and_then(|result| self.new_variable(result));
        }
        let mut axes = dim.map_or(Ok(Vec::new()), |dims| self.axes(dims, x.rank()))?;
        if axes.is_empty() {
            axes.extend(0..x.rank());
        }
        let keeps_axes = call["keepdim"] != Value::Null && self.truth(call["keepdim"])?;
        let mut results = Vec::new();
        if axes.iter().any(|&axis| x.has_batch_at(axis)) {
            // A check may still look at it.
            let sizes = (0..x.rank()).map(|axis| {
                if axes.contains(&axis) {
                    1
                } else {
                    x.sizes[axis]
                }
            });
            results.push(self.unknown(
                &Tensor {
                    sizes: sizes.collect(),
                    batch: None,
                    ..x.clone()
                },
                ACROSS_ROWS,
            )?);
        } else {
            results.push(self.reduced(&x, &axes, call)?);
        }
        if let ("max" | "min", Some(_), &[axis]) = (call.name, dim, &axes[..]) {
            results.push(if x.has_batch_at(axis) {
                results[0].clone()
            } else {
                self.position_of_extreme(&x, axis, call.name == "min")?
            });
        }
        let mut values = Vec::new();
        for result in results {
            let result = if keeps_axes {
                result
            } else {
                self.squeeze(&result, &axes)?
            };
            values.push(self.new_variable(result)?);
        }
        match values[..] {
            [only] if call.owner == "numpy.ndarray" => self.plain_number(only),
            [only] => Ok(only),
            _ => self.tuple(values),
        }
    }

    pub(super) fn softmax(&mut self, x: &Tensor, axis: usize) -> Flow<Tensor> {
        self.step_on(
            Op::Softmax {
                axis: self.free_axis(x, axis)?,
            },
            x,
            &[],
        )
    }

    /// The functions that work along one axis, and keep it.
    pub(super) fn call_along_axis(&mut self, x: &Tensor, call: &Call) -> Flow<Option<Tensor>> {
        if !matches!(
            call.name,
            "softmax" | "softmin" | "log_softmax" | "normalize" | "glu"
        ) {
            return Ok(None);
        }
        let implicit = Value::int(u8::from(!matches!(x.rank(), 0 | 1 | 3)));
        let axis = self.axis(call.given("dim").unwrap_or(implicit), x.rank())?;
        let result = match call.name {
            "softmax" => self.softmax(x, axis),
            "softmin" => self
                .map(Unary::Neg, x)
                .and_then(|negated| self.softmax(&negated, axis)),
            "log_softmax" => self.step_on(
                Op::LogSoftmax {
                    axis: self.free_axis(x, axis)?,
                },
                x,
                &[],
            ),
            "normalize" => {
                let (order, least) = (self.real(call["p"])?, self.real(call["eps"])?);
                let norm = self.norm(x, order, &[axis])?;
                let norm = self.clamp(&norm, least, f64::INFINITY)?;
                self.combine(Binary::Div, x, &norm)
            }
            _ => {
                let size = x.sizes[axis];
                let (value, gate) = (
                    self.slice_along(x, axis, 0..size / 2)?,
                    self.slice_along(x, axis, size / 2..size)?,
                );
                let gate = self.activate("Sigmoid", &gate)?;
                self.combine(Binary::Mul, &value, &gate)
            }
        };
        result.map(Some)
    }

    pub(super) fn matmul(&mut self, a: &Tensor, b: &Tensor) -> Flow<Tensor> {
        if a.rank().min(b.rank()) == 0 {
            return self.misuse("gets too few axes");
        }
        let left = if a.rank() == 1 {
            self.unsqueeze(a, 0)?
        } else {
            a.clone()
        };
        let right = if b.rank() == 1 {
            self.unsqueeze(b, 1)?
        } else {
            b.clone()
        };
        self.free_axis(&left, left.rank() - 1)?;
        self.free_axis(&right, right.rank() - 2)?;
        let product = self.broadcast_step(Op::Matmul, &[&left, &right], 2, a.element)?;
        let added = [(a, product.rank() - 2), (b, product.rank() - 1)].into_iter();
        self.squeeze(
            &product,
            &Vec::from_iter(
                added
                    .filter(|(factor, _)| factor.rank() == 1)
                    .map(|(_, axis)| axis),
            ),
        )
    }

    /// The operands are spread over all the labels, multiplied and summed.
    pub(super) fn einsum(&mut self, call: &Call) -> Flow<Tensor> {
        let equation = self.text_argument(call["equation"])?.replace(' ', "");
        let operands = self.tensors(call["operands"])?;
        let is_plain = |labels: &str| {
            labels.len() <= 8
                && labels.char_indices().all(|(at, label)| {
                    label.is_ascii_alphabetic() && labels.find(label) == Some(at)
                })
        };
        let split = equation.split_once("->").filter(|(inputs, output)| {
            let ranks = operands.iter().map(Tensor::rank);
            is_plain(output)
                && inputs.split(',').all(is_plain)
                && inputs.split(',').map(str::len).eq(ranks)
        });
        let Some((inputs, output)) = split else {
            return self.misuse("has an equation without `->`, or with `...` or a diagonal");
        };
        let labels: indexmap::IndexSet<_> = output
            .chars()
            .chain(inputs.chars().filter(|&label| label != ','))
            .collect();
        let mut product = self.scalar(1.0)?;
        for (own, x) in inputs.split(',').zip(&operands) {
            let axes: Vec<_> = labels.iter().map(|&label| own.find(label)).collect();
            let sorted = self.permute(x, &Vec::from_iter(axes.iter().flatten().copied()))?;
            let sizes: Vec<_> = axes
                .iter()
                .map(|axis| axis.map_or(Size::Fixed(1), |axis| x.size(axis)))
                .collect();
            let spread = self.reshape(&sorted, &sizes)?;
            product = self.combine(Binary::Mul, &spread, &product)?;
        }
        let summed: Vec<_> = (output.len()..labels.len()).collect();
        let sum = self.reduce_tensor(Op::Sum, &product, &summed)?;
        self.squeeze(&sum, &summed)
    }
}
