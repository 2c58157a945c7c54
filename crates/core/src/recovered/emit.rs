//! From the steps of a trace to the nodes of a tensor graph.

use ckpt_nn::layers::{ACTIVATIONS, Affine, Conv2d, Momentum, Running};
use ckpt_nn::{Activation, DType, Graph, NodeId, Reduction, Shape, Window};

use super::{Binary, Cell, Op, Trace, Unary};
use crate::error::{Error, Result};
use crate::text::shortened;

fn require(holds: bool, what: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::invalid(what))
    }
}

impl Trace {
    /// The node of each step. `tensors` has one for each tensor that a step reads.
    pub(crate) fn emit(
        &self,
        graph: &mut Graph,
        inputs: &[NodeId],
        tensors: &[Option<NodeId>],
    ) -> Result<Vec<NodeId>> {
        let missing = || Error::invalid("it reads something that is not there");
        let mut nodes: Vec<NodeId> = Vec::new();
        for (position, step) in self.steps.iter().enumerate() {
            let mut emit = || {
                let earlier = |at: usize| nodes.get(at).copied().ok_or_else(missing);
                let operands = step
                    .inputs
                    .iter()
                    .map(|input| input.map(earlier).transpose());
                match (&step.op, &operands.collect::<Result<Vec<_>>>()?[..]) {
                    (&Op::Input(at), []) => inputs.get(at).copied().ok_or_else(missing),
                    (&Op::Tensor(at), []) => tensors.get(at).copied().flatten().ok_or_else(missing),
                    (op, operands) => op.emit(graph, operands),
                }
            };
            let node = emit().map_err(|error| error.within(format_args!("step {position}")))?;
            nodes.push(node);
        }
        Ok(nodes)
    }

    /// The nodes that it returns, from those of [`emit`](Self::emit).
    pub(crate) fn returned(&self, nodes: &[NodeId]) -> Result<Vec<NodeId>> {
        let returned: Option<_> = self
            .outputs
            .iter()
            .map(|&at| nodes.get(at).copied())
            .collect();
        returned.ok_or_else(|| Error::invalid("an output is no step"))
    }
}

fn shape_of(sizes: &[Option<usize>]) -> Result<Shape> {
    require(
        sizes.iter().skip(1).all(Option::is_some),
        "the batch must be the first axis",
    )?;
    let plain: Vec<_> = sizes.iter().map(|size| size.unwrap_or(1)).collect();
    Ok(Shape::new(&plain, sizes.first() == Some(&None))?)
}

impl Op {
    /// Any operation but an input or a tensor.
    pub(crate) fn emit(&self, graph: &mut Graph, inputs: &[Option<NodeId>]) -> Result<NodeId> {
        let mut weights = inputs.iter().skip(1).flatten();
        let takes_weights = matches!(
            self,
            Self::Linear | Self::Conv2d { .. } | Self::LayerNorm { .. } | Self::BatchNorm { .. }
        );
        require(
            !takes_weights || weights.all(|&weight| !graph.shape(weight).is_batched()),
            "a layer's weight depends on the observation",
        )?;
        Ok(match (self, inputs) {
            (Self::Constant { shape, values }, []) => {
                let values: Vec<_> = values.iter().map(|value| value.0).collect();
                graph.constant(shape, &values)?
            }
            (Self::Binary(function), &[Some(a), Some(b)]) => {
                let result = graph.binary(function.kernel(), a, b)?;
                graph.cast(result, DType::Float)?
            }
            (Self::Where, &[Some(condition), Some(a), Some(b)]) => graph.select(condition, a, b)?,
            (&Self::Concat { axis }, [_, ..]) if !inputs.contains(&None) => {
                let parts: Vec<_> = inputs.iter().flatten().copied().collect();
                let is_batched = |part: &NodeId| graph.shape(*part).is_batched();
                require(
                    parts.iter().all(is_batched) || !parts.iter().any(is_batched),
                    "only some of the parts have a batch",
                )?;
                graph.concat(&parts, axis)?
            }
            (&Self::Gather { axis }, &[Some(x), Some(indices)]) => {
                graph.gather(x, axis, indices)?
            }
            (Self::Linear, &[Some(x), Some(weight), bias]) => {
                require(graph.shape(weight).len() == 2, "the weight is no matrix")?;
                graph.linear(x, weight, bias)?
            }
            (Self::Matmul, &[Some(a), Some(b)]) => graph.matmul(a, b)?,
            (
                &Self::Conv2d {
                    stride,
                    dilation,
                    padding,
                    groups,
                },
                &[Some(x), Some(weight), bias],
            ) => {
                let layer = Conv2d {
                    stride,
                    dilation,
                    padding,
                    groups,
                };
                graph.conv2d(x, weight, bias, layer)?
            }
            (&Self::LayerNorm { axes, epsilon }, &[Some(x), weight, bias]) => {
                graph.layer_norm(x, axes, epsilon.0, Affine { weight, bias })?
            }
            (
                &Self::BatchNorm {
                    axis,
                    epsilon,
                    momentum,
                    training,
                },
                &[Some(x), Some(mean), Some(variance), weight, bias, batches],
            ) => {
                require(
                    momentum.is_some() || batches.is_some(),
                    "it has no momentum and no counter",
                )?;
                let running = Running {
                    mean,
                    variance,
                    batches,
                };
                let affine = Affine { weight, bias };
                let momentum =
                    momentum.map_or(Momentum::Cumulative, |share| Momentum::Share(share.0));
                if training {
                    graph.batch_norm(x, axis, (running, momentum), epsilon.0, affine)?
                } else {
                    graph.normalize(x, axis, running, epsilon.0, affine)?
                }
            }
            (Self::Recurrent(cell), _) => cell.emit(graph, inputs)?,
            (_, &[Some(x)]) => self.emit_unary(graph, x)?,
            _ => return Err(wrong_inputs()),
        })
    }

    fn emit_unary(&self, graph: &mut Graph, x: NodeId) -> Result<NodeId> {
        let shape = graph.shape(x);
        Ok(match self {
            Self::FullLike(value) => {
                let value = graph.scalar(value.0)?;
                graph.expand(value, shape)?
            }
            Self::Unary(function) => graph.unary(function.kernel(), x)?,
            Self::Clamp([low, high]) => {
                require(low.0 <= high.0, "the bounds are not in order")?;
                graph.clamp(x, low.0, high.0)?
            }
            Self::Activation {
                function,
                arguments,
            } => {
                let has =
                    |name: &String, known: &[(&str, f64)]| known.iter().any(|(own, _)| own == name);
                let is_elementwise =
                    !function.ends_with("max") && !matches!(&**function, "Softmin" | "RReLU");
                let fits = ACTIVATIONS.iter().any(|(class, known)| {
                    class == function
                        && is_elementwise
                        && arguments.keys().all(|name| has(name, known))
                });
                require(
                    fits,
                    &format!(
                        "there is no such activation as `{}`",
                        shortened(function, 40)
                    ),
                )?;
                graph.activation(
                    function,
                    |name| arguments.get(name).map(|value| value.0.into()),
                    x,
                )?
            }
            Self::Detach => graph.stop_gradient(x)?,
            Self::Reshape(sizes) => {
                let new = shape_of(sizes)?;
                require(
                    new.is_batched() == shape.is_batched(),
                    "it mixes the rows of the batch",
                )?;
                graph.reshape_to(x, new)?
            }
            Self::Expand(sizes) => graph.expand(x, shape_of(sizes)?)?,
            Self::Permute(axes) => graph.permute(x, axes)?,
            &Self::Slice { axis, start, stop } => graph.slice(x, axis, start..stop)?,
            &Self::Pad { axis, sides, value } => {
                shape.check_axis(axis)?;
                graph.pad(x, axis, sides, value.0)?
            }
            Self::Sum(axes) | Self::Amax(axes) => {
                require(
                    !axes.is_empty() && axes.is_sorted_by(|a, b| a < b),
                    "the axes must rise",
                )?;
                axes.iter().try_for_each(|&axis| shape.check_axis(axis))?;
                let reduction = if let Self::Sum(_) = self {
                    Reduction::Sum
                } else {
                    Reduction::Max
                };
                graph.reduce(reduction, x, axes.iter().copied())?
            }
            &Self::Max { axis } => graph.max_along(x, axis)?,
            Self::Argmax => {
                let index = graph.argmax(x)?;
                graph.cast(index, DType::Float)?
            }
            &Self::Softmax { axis } => graph.softmax(x, axis)?,
            &Self::LogSoftmax { axis } => graph.log_softmax(x, axis)?,
            &Self::MaxPool2d {
                kernel,
                stride,
                dilation,
                padding,
            } => graph.max_pool2d(
                x,
                Window {
                    kernel,
                    stride,
                    dilation,
                },
                padding,
            )?,
            Self::Average { axis, windows } => {
                let is_sound = |&[start, stop, divisor]: &[usize; 3]| start < stop && divisor > 0;
                require(windows.iter().all(is_sound), "a window is empty")?;
                let windows = windows
                    .iter()
                    .map(|&[start, stop, divisor]| (start..stop, divisor));
                graph.average_along(x, *axis, &windows.collect::<Vec<_>>())?
            }
            Self::Dropout { rate, shared } => {
                require(
                    (0.0..1.0).contains(&rate.0),
                    "the rate is not from 0 to below 1",
                )?;
                let mask = shared
                    .iter()
                    .try_fold(shape, |mask, &axis| mask.with_size(axis, 1))?;
                graph.dropout(x, rate.0, mask)?
            }
            _ => return Err(wrong_inputs()),
        })
    }
}

fn wrong_inputs() -> Error {
    Error::invalid("it has the wrong inputs")
}

impl Cell {
    fn emit(self, graph: &mut Graph, inputs: &[Option<NodeId>]) -> Result<NodeId> {
        let &[
            Some(x),
            Some(weight_ih),
            Some(weight_hh),
            bias_ih,
            bias_hh,
            Some(mut hidden),
            cell,
        ] = inputs
        else {
            return Err(wrong_inputs());
        };
        let shape = graph.shape(x);
        let [steps, features] = shape.last()?;
        let size = graph.shape(hidden).width();
        let gates = self.gates() * size;
        let has_shape = |node: NodeId, wanted: Shape| graph.shape(node) == wanted;
        let state = shape.with_last(2, &[1, size])?;
        let bias = Shape::fixed(&[gates])?;
        require(
            has_shape(weight_ih, Shape::fixed(&[gates, features])?)
                && has_shape(weight_hh, Shape::fixed(&[gates, size])?)
                && [bias_ih, bias_hh]
                    .into_iter()
                    .flatten()
                    .all(|node| has_shape(node, bias))
                && [hidden]
                    .into_iter()
                    .chain(cell)
                    .all(|node| has_shape(node, state))
                && bias_ih.is_some() == bias_hh.is_some()
                && cell.is_some() == (self == Self::Lstm),
            &format!("the weights and states of a recurrent layer do not fit {shape}"),
        )?;

        let input_bias = match bias_ih.zip(bias_hh) {
            Some((a, b)) if self != Self::Gru => Some(graph.plus(a, b)?),
            _ => bias_ih,
        };
        let time = shape.len() - 2;
        let mut cell = cell;
        let mut outputs = Vec::new();
        for step in 0..steps {
            // The input is sliced rather than its share of the gates, whose gradient is wider.
            let input = graph.slice(x, time, step..step + 1)?;
            let share = graph.linear(input, weight_ih, input_bias)?;
            hidden = match (self, &mut cell) {
                (_, Some(cell)) => {
                    [hidden, *cell] = graph.lstm_step(share, weight_hh, [hidden, *cell])?;
                    hidden
                }
                (Self::Gru, _) => graph.gru_step(share, weight_hh, bias_hh, hidden)?,
                _ => {
                    let recurrent = graph.linear(hidden, weight_hh, None)?;
                    let sum = graph.plus(share, recurrent)?;
                    let function = if self == Self::RnnTanh {
                        Activation::Tanh
                    } else {
                        Activation::ReLU
                    };
                    graph.activate(function, sum)?
                }
            };
            outputs.push(hidden);
        }
        outputs.extend(cell);
        Ok(graph.concat(&outputs, time)?)
    }
}

impl Unary {
    fn kernel(self) -> ckpt_nn::Unary {
        use ckpt_nn::Unary as Kernel;
        match self {
            Self::Neg => Kernel::Neg,
            Self::Abs => Kernel::Abs,
            Self::Sign => Kernel::Sign,
            Self::Floor => Kernel::Floor,
            Self::Round => Kernel::Round,
            Self::Sqrt => Kernel::Sqrt,
            Self::Exp => Kernel::Exp,
            Self::Log => Kernel::Log,
            Self::Sin => Kernel::Sin,
            Self::Cos => Kernel::Cos,
            Self::Atan => Kernel::Atan,
            Self::Erf => Kernel::Erf,
        }
    }
}

impl Binary {
    fn kernel(self) -> ckpt_nn::Binary {
        use ckpt_nn::Binary as Kernel;
        match self {
            Self::Add => Kernel::Add,
            Self::Sub => Kernel::Sub,
            Self::Mul => Kernel::Mul,
            Self::Div => Kernel::Div,
            Self::Pow => Kernel::Pow,
            Self::Max => Kernel::Max,
            Self::Min => Kernel::Min,
            Self::Less => Kernel::Less,
            Self::Equal => Kernel::Equal,
        }
    }
}

/// What computing `outputs` costs for one row: the numbers that it makes, and its multiplications.
pub(crate) fn work(graph: &Graph, outputs: &[NodeId]) -> [usize; 2] {
    use ckpt_nn::ops::Op;
    let mut total = [0_usize; 2];
    for id in graph.leading_to(outputs) {
        let node = &graph[id];
        let input = |position: usize| graph.shape(node.inputs[position]);
        let terms = match &node.op {
            Op::Parameter(_) => continue,
            Op::Linear(_) | Op::MatMul(_) => input(0).width(),
            Op::Convolution(_) => input(1).count() / input(1).width(),
            Op::MaxPool(pool) => pool.0.kernel.iter().product(),
            _ => 1,
        };
        total[0] = total[0].saturating_add(node.shape.count());
        total[1] = total[1].saturating_add(node.shape.count().saturating_mul(terms));
    }
    total
}
