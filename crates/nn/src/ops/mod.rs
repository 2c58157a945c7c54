//! The operations. Each is defined in one place: its shape rule, its derivatives as further
//! operations, its plain loop, and the methods of [`Graph`] that build it.
//!
//! `CONTRIBUTING.md` says how to add one.

mod activation;
mod binary;
mod convolution;
mod elementwise;
mod gather;
mod layout;
mod linear;
mod lstm;
mod matmul;
mod pooling;
mod reduce;
mod select;
mod slice;
mod softmax;
mod source;
mod unary;

pub use activation::ActivationGradient;
pub use ckpt_kernels::{Activation, Binary, Unary};
pub use convolution::{Convolution, ConvolutionInputGradient, ConvolutionWeightGradient};
pub use gather::{Gather, OneHot, ScatterAdd};
pub use layout::{Expand, Permute, Reshape, StopGradient};
pub use linear::{Linear, Outer};
pub use lstm::{Lstm, LstmGradient};
pub use matmul::MatMul;
pub use pooling::{MaxPool, MaxPoolGather, MaxPoolScatter};
pub use reduce::{ArgMax, Reduce, Reduction};
pub use select::{Cast, Select};
pub use slice::{Concat, Pad, Slice};
pub use softmax::Softmax;
pub use source::{BatchSize, Constant, DropoutMask, Input, Parameter};

use crate::error::{Error, Result, ensure};
use crate::graph::{Graph, NodeId};
use crate::shape::{DType, Index, Shape, Type};

/// What defines an operation.
pub trait Operation: std::fmt::Debug {
    /// The type of its result, or why the inputs do not fit.
    fn output(&self, inputs: &[Type]) -> Result<Type>;

    /// The gradient with respect to one input, given `dy` for the result. It may keep the axes along
    /// which the input was broadcast. `None` stands for no gradient at all.
    fn gradient(&self, _graph: &mut Graph, _at: &At, _dy: NodeId) -> Result<Option<NodeId>> {
        Err(Error::Unsupported(format!("{self:?} has no gradient")))
    }

    /// One input's share of the result's tangent, given that input's `tangent`.
    fn jvp(&self, _graph: &mut Graph, _at: &At, _tangent: NodeId) -> Result<Option<NodeId>> {
        Err(Error::Unsupported(format!(
            "{self:?} has no Jacobian-vector product"
        )))
    }

    /// The plain loop, against which the consumers are tested. `y` has this `shape`.
    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()>;
}

/// Where a derivative is taken.
pub struct At {
    pub inputs: Vec<NodeId>,
    pub output: NodeId,
    /// The position of the input that varies.
    pub input: usize,
}

impl At {
    /// The input that varies.
    fn x(&self) -> NodeId {
        self.inputs[self.input]
    }

    /// The inputs, with `tangent` for the one that varies.
    fn with(&self, tangent: NodeId) -> Vec<NodeId> {
        let mut inputs = self.inputs.clone();
        inputs[self.input] = tangent;
        inputs
    }
}

/// A tensor's numbers, with the batch at its real size.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub values: &'a [f32],
    pub shape: Shape,
}

impl View<'_> {
    fn at(&self, index: &Index) -> f32 {
        self.values[self.shape.offset(index)]
    }
}

/// Fills `y` with a function of each index.
fn fill(shape: &Shape, y: &mut [f32], value: impl Fn(Index) -> f32) -> Result<()> {
    for (y, index) in y.iter_mut().zip(shape.indices()) {
        *y = value(index);
    }
    Ok(())
}

/// The inputs, if there are `N`.
fn exactly<const N: usize>(inputs: &[Type]) -> Result<[Type; N]> {
    let wrong = |_| Error::Invalid(format!("expected {N} inputs, not {}", inputs.len()));
    inputs.try_into().map_err(wrong)
}

/// The shapes of the inputs, if there are `N` and all are floats.
fn floats<const N: usize>(inputs: &[Type]) -> Result<[Shape; N]> {
    ensure!(
        inputs.iter().all(|input| input.dtype == DType::Float),
        "the operation takes only floats"
    );
    Ok(exactly(inputs)?.map(|input| input.shape))
}

macro_rules! operations {
    ($($name:ident)*) => {
        /// Every operation. No match on it has a wildcard, so the compiler finds each consumer of a new one.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Op {
            $($name($name),)*
        }

        $(impl From<$name> for Op {
            fn from(op: $name) -> Self {
                Self::$name(op)
            }
        })*

        impl Op {
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];

            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => stringify!($name),)*
                }
            }

            fn definition(&self) -> &dyn Operation {
                match self {
                    $(Self::$name(op) => op,)*
                }
            }
        }
    };
}

operations! {
    Input Parameter Constant BatchSize DropoutMask
    Unary Activation ActivationGradient Binary Select Cast
    Reshape StopGradient Permute Expand Slice Pad Concat Gather ScatterAdd OneHot
    Reduce ArgMax Softmax
    Linear Outer MatMul
    Convolution ConvolutionInputGradient ConvolutionWeightGradient
    MaxPool MaxPoolGather MaxPoolScatter
    Lstm LstmGradient
}

impl Operation for Op {
    fn output(&self, inputs: &[Type]) -> Result<Type> {
        self.definition().output(inputs)
    }

    fn gradient(&self, graph: &mut Graph, at: &At, dy: NodeId) -> Result<Option<NodeId>> {
        self.definition().gradient(graph, at, dy)
    }

    fn jvp(&self, graph: &mut Graph, at: &At, tangent: NodeId) -> Result<Option<NodeId>> {
        self.definition().jvp(graph, at, tangent)
    }

    fn reference(&self, inputs: &[View], shape: &Shape, y: &mut [f32]) -> Result<()> {
        self.definition().reference(inputs, shape, y)
    }
}

/// The pattern of the operations that only training has, and that the exports refuse.
macro_rules! only_in_training {
    () => {
        Op::Parameter(_)
            | Op::DropoutMask(_)
            | Op::ActivationGradient(_)
            | Op::ScatterAdd(_)
            | Op::Outer(_)
            | Op::ConvolutionInputGradient(_)
            | Op::ConvolutionWeightGradient(_)
            | Op::MaxPoolGather(_)
            | Op::MaxPoolScatter(_)
            | Op::Lstm(_)
            | Op::LstmGradient(_)
    };
}
pub(crate) use only_in_training;

impl Op {
    pub(crate) fn cannot_export(&self) -> Error {
        Error::Unsupported(format!(
            "{} is an operation of training, and cannot be exported",
            self.name()
        ))
    }
}
