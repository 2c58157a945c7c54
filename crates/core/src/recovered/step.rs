//! One step of a trace. Every value is float32, and a batch is the first axis.

use std::collections::BTreeMap;

use super::records;
use crate::text::python_float;

/// The positions of the running mean, the running variance and the counter among batch norm's inputs.
pub(super) const BATCH_NORM_STATE: [usize; 3] = [1, 2, 5];

/// A float32. JSON has no infinity and no NaN, so those are the strings `inf`, `-inf` and `nan`.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "Spelled", into = "Spelled")]
pub struct Number(pub f32);

records! {
    #[serde(untagged)]
    enum Spelled {
        Finite(f32),
        Other(String),
    }

    pub struct Step {
        pub op: Op,
        /// The positions of earlier steps. `null` is an optional input that is left out.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub inputs: Vec<Option<usize>>,
    }

    /// In a shape, `null` stands for the batch.
    pub enum Op {
        /// The input at this position.
        Input(usize),
        /// The tensor at this position of the state dict.
        Tensor(usize),
        Constant { shape: Vec<usize>, values: Vec<Number> },
        FullLike(Number),
        Unary(Unary),
        /// Of two inputs, which broadcast. A comparison gives 1 or 0.
        Binary(Binary),
        Clamp([Number; 2]),
        /// By its class in `torch.nn`.
        Activation {
            function: String,
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            arguments: BTreeMap<String, Number>,
        },
        /// Of a condition and two values.
        Where,
        Detach,
        Reshape(Vec<Option<usize>>),
        Expand(Vec<Option<usize>>),
        Permute(Vec<usize>),
        Slice { axis: usize, start: usize, stop: usize },
        Pad { axis: usize, sides: [usize; 2], value: Number },
        Concat { axis: usize },
        /// `numpy.take`, of a value and indices.
        Gather { axis: usize },
        /// It keeps its axes, as do all reductions.
        Sum(Vec<usize>),
        Amax(Vec<usize>),
        /// `torch.max`, whose gradient goes to the first of the greatest.
        Max { axis: usize },
        /// Along the last axis.
        Argmax,
        Softmax { axis: usize },
        LogSoftmax { axis: usize },
        /// Of a value, a weight and an optional bias.
        Linear,
        Matmul,
        /// Of images, a weight and an optional bias.
        Conv2d { stride: [usize; 2], dilation: [usize; 2], padding: [[usize; 2]; 2], groups: usize },
        MaxPool2d { kernel: [usize; 2], stride: [usize; 2], dilation: [usize; 2], padding: [[usize; 2]; 2] },
        /// Each window is a start, a stop, and the divisor of its sum.
        Average { axis: usize, windows: Vec<[usize; 3]> },
        /// Over this many last axes, of a value and an optional weight and bias.
        LayerNorm { axes: usize, epsilon: Number },
        /// Of a value, the running mean and variance, and an optional weight, bias and counter.
        /// Without a momentum, the running statistics are the mean over all batches.
        BatchNorm { axis: usize, epsilon: Number, momentum: Option<Number>, training: bool },
        /// Along the `shared` axes, numbers are dropped together.
        Dropout { rate: Number, shared: Vec<usize> },
        /// One layer in one direction, of `[..., steps, features]`, `weight_ih`, `weight_hh`, two optional
        /// biases, and the first states as `[..., 1, hidden]`. It gives each step's hidden state, and after
        /// those an LSTM's last cell state.
        Recurrent(Cell),
    }

    #[derive(Copy)]
    pub enum Unary { Neg, Abs, Sign, Floor, Round, Sqrt, Exp, Log, Sin, Cos, Atan, Erf }

    #[derive(Copy)]
    pub enum Binary { Add, Sub, Mul, Div, Pow, Max, Min, Less, Equal }

    #[derive(Copy)]
    pub enum Cell { Lstm, Gru, RnnTanh, RnnRelu }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.0.is_nan() && other.0.is_nan()
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self(value as f32)
    }
}

impl From<Number> for Spelled {
    fn from(Number(value): Number) -> Self {
        if value.is_finite() {
            Self::Finite(value)
        } else {
            Self::Other(python_float(value.into()))
        }
    }
}

impl TryFrom<Spelled> for Number {
    type Error = &'static str;

    fn try_from(spelled: Spelled) -> Result<Self, Self::Error> {
        Ok(Self(match spelled {
            Spelled::Finite(value) => value,
            Spelled::Other(text) if text == "inf" => f32::INFINITY,
            Spelled::Other(text) if text == "-inf" => f32::NEG_INFINITY,
            Spelled::Other(text) if text == "nan" => f32::NAN,
            Spelled::Other(_) => return Err("expected a number"),
        }))
    }
}

impl Step {
    pub(crate) fn input(&self, position: usize) -> Option<usize> {
        self.inputs.get(position).copied().flatten()
    }
}

impl Op {
    #[doc(hidden)]
    pub fn updates_state(&self) -> bool {
        matches!(self, Self::BatchNorm { training: true, .. })
    }

    #[doc(hidden)]
    pub fn is_random(&self) -> bool {
        matches!(self, Self::Dropout { .. })
    }
}

impl Cell {
    pub(crate) fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
            Self::RnnTanh | Self::RnnRelu => 1,
        }
    }

    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Lstm => "LSTM",
            Self::Gru => "GRU",
            Self::RnnTanh | Self::RnnRelu => "RNN",
        }
    }
}
